/* Checks the test vectors of docs/keys.md through sekali.h alone, so that it can be cross-built. */
#include <sekali.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int failures;

/* Leaves the key reset for the next vector. */
static void expect(sekali_key *key, const char *expected)
{
    unsigned char digest[SEKALI_DIGEST_SIZE] = {0};
    char hex[2 * SEKALI_DIGEST_SIZE + 1];
    sekali_key_digest(key, digest);
    for (size_t at = 0; at < sizeof digest; at++)
        snprintf(hex + 2 * at, 3, "%02x", digest[at]);
    if (strcmp(hex, expected) != 0) {
        fprintf(stderr, "expected %s, got %s (%s)\n", expected, hex, sekali_key_status_text(key));
        failures++;
    }
    sekali_key_reset(key, "t");
}

static void check_values(sekali_key *key)
{
    static char zeros[3000000];
    sekali_key_reset(key, "");
    expect(key, "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d");
    sekali_key_reset(key, "counter");
    sekali_key_int(key, "total", 1042);
    sekali_key_str(key, "design", "retro");
    expect(key, "afbff9e2881dea30d7ee4d96d8d9c9820eef2718ade6c38f876fdb2fd3d9e09f");
    sekali_key_null(key, "a");
    sekali_key_bool(key, "b", 7);
    sekali_key_int(key, "c", -1);
    sekali_key_float(key, "d", 1.5);
    sekali_key_bytes(key, "e", "\0\xff", 2);
    expect(key, "c91e4a1702f20141e7179014f11e7ed826d572cc7ca0a956bee3360628efebb3");
    sekali_key_list(key, "v");
    sekali_key_int(key, NULL, 1);
    sekali_key_map(key, NULL);
    sekali_key_str(key, NULL, "k");
    sekali_key_str(key, NULL, "\xc3\xa9");
    sekali_key_end(key);
    sekali_key_object(key, NULL, "P");
    sekali_key_int(key, NULL, 2);
    sekali_key_end(key);
    sekali_key_end(key);
    expect(key, "1908108c0008d46929bf30a215a7aa7bd771f30095a14bef94db43fdd4053087");
    sekali_key_bytes(key, "v", zeros, sizeof zeros);
    expect(key, "4ba1f9947ec0db41881c0bcec72599abadf196f33677e3e70fd0df42d32506d6");
}

static void check_files(sekali_key *key)
{
    sekali_key_file(key, "v", "missing");
    expect(key, "66655cdd985c7d60d2678782ed0aea1f1411af0cdd6aa42d3c76c144e927ffc7");
    sekali_key_file(key, "v", "tree/a.txt");
    expect(key, "06b31139dbe8e9b13d6fc898739e6cfb391694f91c3847c320eafb0ec22a93b1");
    sekali_key_file(key, "v", "tree");
    expect(key, "5ac44ecbf7edc262362ca5dcffd17443aa7449d2a9075e2b5755cc693225262e");
    sekali_key_glob(key, "v", "tree/*.txt");
    expect(key, "7776f4e2034aceddd2e546b4b097904227b8221237d516f6be34ef052aac08f1");
}

int main(void)
{
    char directory[] = "/tmp/sekali-vectors-XXXXXX";
    FILE *file;
    if (!mkdtemp(directory) || chdir(directory) || mkdir("tree", 0700) ||
        mkdir("tree/empty", 0700) || symlink("a.txt", "tree/link") ||
        !(file = fopen("tree/a.txt", "w")) || fputs("hello\n", file) < 0 || fclose(file)) {
        perror(directory);
        return 1;
    }
    sekali_key *key = sekali_key_new("t");
    check_values(key);
    check_files(key);
    sekali_key_free(key);
    const char *made[] = {"tree/a.txt", "tree/link", "tree/empty", "tree", directory};
    for (size_t at = 0; at < sizeof made / sizeof *made; at++)
        failures += remove(made[at]) != 0;
    return failures > 0;
}
