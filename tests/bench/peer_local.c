/* The peers with no server: bare LMDB, a file per key, and memcpy(). */
#define OPENSSL_SUPPRESS_DEPRECATED /* the low-level calls are the fastest */
#include <fcntl.h>
#include <lmdb.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench.h"

static _Thread_local char *copy;

static void make_buffer(void)
{
    require(copy || (copy = malloc(settings.size + 1)), "allocating a buffer");
}

/* ---- LMDB: an integer key from the digest, and the whole digest in front of the value ---- */

static MDB_env *environment;
static MDB_dbi table;
static _Thread_local MDB_txn *reader;

union digest {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    size_t start;
};

static MDB_val lmdb_key(uint32_t id, union digest *digest)
{
    char text[KEY_TEXT_SIZE];
    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, text, key_text(id, text));
    SHA256_Final(digest->bytes, &hash);
    return (MDB_val){sizeof digest->start, &digest->start};
}

static void lmdb_connect(void)
{
    const unsigned flags = MDB_NOSUBDIR | MDB_NOSYNC | MDB_WRITEMAP | MDB_NOTLS;
    MDB_txn *txn;
    make_buffer();
    if (!environment)
        require(!mdb_env_create(&environment) &&
                    !mdb_env_set_mapsize(environment, SEKALI_LARGEST_STORE) &&
                    !mdb_env_open(environment, "lmdb", flags, 0600) &&
                    !mdb_txn_begin(environment, NULL, 0, &txn) &&
                    !mdb_dbi_open(txn, NULL, MDB_INTEGERKEY, &table) && !mdb_txn_commit(txn),
                "opening LMDB");
    require(!mdb_txn_begin(environment, NULL, MDB_RDONLY, &reader), "an LMDB reader");
    mdb_txn_reset(reader);
}

static struct span lmdb_get(uint32_t id)
{
    union digest digest;
    MDB_val key = lmdb_key(id, &digest), found;
    struct span value = {0};
    require(!mdb_txn_renew(reader), "an LMDB read");
    if (!mdb_get(reader, table, &key, &found) &&
        !memcmp(found.mv_data, digest.bytes, sizeof digest.bytes)) {
        value.size = found.mv_size - sizeof digest;
        value.data = memcpy(copy, (char *)found.mv_data + sizeof digest, value.size);
    }
    mdb_txn_reset(reader);
    return value;
}

static void lmdb_put(uint32_t id, struct span value)
{
    union digest digest;
    MDB_val key = lmdb_key(id, &digest), room = {sizeof digest + value.size, NULL};
    MDB_txn *txn;
    require(!mdb_txn_begin(environment, NULL, 0, &txn) &&
                !mdb_put(txn, table, &key, &room, MDB_RESERVE),
            "an LMDB put");
    memcpy(mempcpy(room.mv_data, &digest, sizeof digest), value.data, value.size);
    require(!mdb_txn_commit(txn), "an LMDB commit");
}

const struct peer lmdb_peer = {"lmdb", false, true, NULL, lmdb_connect, lmdb_get, lmdb_put, NULL};

/* ---- Files: named by the key's text in the working directory, and read in three calls ---- */

static _Thread_local char temporary_name[KEY_TEXT_SIZE];

static void file_connect(void)
{
    make_buffer();
    snprintf(temporary_name, sizeof temporary_name, "new.%d", gettid());
}

static struct span file_get(uint32_t id)
{
    char name[KEY_TEXT_SIZE];
    key_text(id, name);
    int file = open(name, O_RDONLY | O_NOATIME);
    if (file < 0)
        return (struct span){0};
    ssize_t size = read(file, copy, settings.size + 1);
    close(file);
    return (struct span){copy, size};
}

static void file_put(uint32_t id, struct span value)
{
    char name[KEY_TEXT_SIZE];
    key_text(id, name);
    int file = open(temporary_name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    require(file >= 0 && write(file, value.data, value.size) == (ssize_t)value.size &&
                !close(file) && !rename(temporary_name, name),
            "writing a file");
}

const struct peer file_peer = {"file", false, false, NULL, file_connect, file_get, file_put, NULL};

/* ---- memcpy: as many values in shared memory, found by their number ---- */

static char *array;

static void array_start(void)
{
    array = shared_memory(settings.keys * settings.size);
}

static struct span array_get(uint32_t id)
{
    return (struct span){memcpy(copy, array + id * settings.size, settings.size), settings.size};
}

static void array_put(uint32_t id, struct span value)
{
    memcpy(array + id * settings.size, value.data, value.size);
}

const struct peer memcpy_peer = {"memcpy",    false,     true,      array_start,
                                 make_buffer, array_get, array_put, NULL};
