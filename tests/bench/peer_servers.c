/* Redis and memcached, each started here on a unix socket with no TCP port, and gone with the
 * driver. The client library's reply is the caller's copy of the value. */
#include <hiredis.h>
#include <libmemcached/memcached.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "bench.h"

#define MEMCACHED_SOCKET "./memcached.socket"

enum { START_UP_MS = 10000, ARGUMENT_SIZE = 32 };

static void serve(const char *const command[], const char *socket_path)
{
    if (!fork_bound()) {
        /* Beside a lone client, a server answers sooner than from a CPU that has to wake. */
        if (!strcmp(settings.workers, "1"))
            pin(0);
        execvp(command[0], (char *const *)command);
        fail(command[0]);
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", socket_path);
    int probe = socket(AF_UNIX, SOCK_STREAM, 0);
    for (int waited = 0; connect(probe, (struct sockaddr *)&address, sizeof address); waited++) {
        require(waited < START_UP_MS, command[0]);
        sleep_ns(MILLISECOND_NS);
    }
    close(probe);
}

static _Thread_local redisContext *redis;

static void redis_start(void)
{
    char limit[ARGUMENT_SIZE];
    snprintf(limit, sizeof limit, "%ju", (uintmax_t)settings.limit);
    serve((const char *[]){"redis-server", "--port", "0", "--unixsocket", REDIS_SOCKET, "--save",
                           "", "--logfile", "/dev/null", "--maxmemory", limit, "--maxmemory-policy",
                           "allkeys-lfu", NULL},
          REDIS_SOCKET);
}

static void redis_connect(void)
{
    redis = redisConnectUnix(REDIS_SOCKET);
    require(redis && !redis->err, "connecting to Redis");
    redis->reader->maxbuf = 0; /* keep the buffer between large replies */
}

/* Takes the place of the last reply. */
static const redisReply *keep(redisReply *reply)
{
    static _Thread_local redisReply *last;
    freeReplyObject(last);
    require(reply && reply->type != REDIS_REPLY_ERROR, reply ? reply->str : redis->errstr);
    return last = reply;
}

static struct span redis_get(uint32_t id)
{
    char key[KEY_TEXT_SIZE];
    const redisReply *reply = keep(redisCommand(redis, "GET %b", key, key_text(id, key)));
    return (struct span){reply->str, reply->len};
}

static void redis_put(uint32_t id, struct span value)
{
    char key[KEY_TEXT_SIZE];
    keep(redisCommand(redis, "SET %b %b", key, key_text(id, key), value.data, value.size));
}

static void redis_miss(uint32_t id, struct span value)
{
    char key[KEY_TEXT_SIZE];
    key_text(id, key);
    require(!redis_get(id).data, "a miss in Redis");
    require(keep(redisCommand(redis, "SET lock:%s 1 NX PX 5000", key))->str, "a lock in Redis");
    redis_put(id, value);
    keep(redisCommand(redis, "DEL lock:%s", key));
}

const struct peer redis_peer = {"redis",       true,      false,     redis_start,
                                redis_connect, redis_get, redis_put, redis_miss};

static _Thread_local memcached_st *client;

static void memcached_start(void)
{
    char limit[ARGUMENT_SIZE], largest[ARGUMENT_SIZE];
    snprintf(limit, sizeof limit, "-m%ju", (uintmax_t)settings.limit >> 20);
    snprintf(largest, sizeof largest, "-I%jum", (uintmax_t)(settings.size >> 20) + 1);
    /* It insists on a user when it is root, and ignores the option otherwise. */
    serve((const char *[]){"memcached", "-s", MEMCACHED_SOCKET, "-uroot", limit, largest, NULL},
          MEMCACHED_SOCKET);
}

static void memcached_join(void)
{
    client = memcached_create(NULL);
    require(client && !memcached_server_add_unix_socket(client, MEMCACHED_SOCKET),
            "connecting to memcached");
}

static struct span memcached_read(uint32_t id)
{
    static _Thread_local char *last;
    char key[KEY_TEXT_SIZE];
    size_t size;
    memcached_return_t result;
    free(last);
    last = memcached_get(client, key, key_text(id, key), &size, NULL, &result);
    require(last || result == MEMCACHED_NOTFOUND, memcached_strerror(client, result));
    return (struct span){last, size};
}

static void memcached_write(uint32_t id, struct span value)
{
    char key[KEY_TEXT_SIZE];
    memcached_return_t result =
        memcached_set(client, key, key_text(id, key), value.data, value.size, 0, 0);
    /* At a small limit it may have no slab for a size, which then simply misses. */
    require(result == MEMCACHED_SUCCESS || result == MEMCACHED_SERVER_MEMORY_ALLOCATION_FAILURE,
            memcached_strerror(client, result));
}

static memcached_return_t note_taken(const memcached_instance_st *server, const char *name,
                                     size_t name_size, const char *value, size_t value_size,
                                     void *taken)
{
    (void)server, (void)value_size;
    if (!strncmp(name, "total_malloced", name_size))
        *(uint64_t *)taken = strtoull(value, NULL, 10);
    return MEMCACHED_SUCCESS;
}

uint64_t memcached_bytes_taken(void)
{
    uint64_t taken = 0;
    require(!memcached_stat_execute(client, "slabs", note_taken, &taken) && taken,
            "reading memcached's statistics");
    return taken;
}

const struct peer memcached_peer = {
    "memcached",    true,           false,           memcached_start,
    memcached_join, memcached_read, memcached_write, NULL};
