/* The C side of test_interfaces.py: `raw_bytes put|get WRITER` moves a value between the store and
 * standard input or output, and `raw_bytes every-type FILE` puts under a key of every type. */
#include <sekali.h>
#include <stdio.h>
#include <string.h>

static void add_every_type(sekali_key *key, const char *path)
{
    sekali_key_str(key, "str", "Jogjakarta \xc3\xa9");
    sekali_key_bytes(key, "bytes", "a\0b", 3);
    sekali_key_int(key, "int", INT64_MIN);
    sekali_key_float(key, "float", 1.5);
    sekali_key_bool(key, "bool", 1);
    sekali_key_null(key, "null");
    sekali_key_file(key, "file", path);
    sekali_key_map(key, "map");
    sekali_key_str(key, NULL, "sizes");
    sekali_key_list(key, NULL);
    sekali_key_int(key, NULL, 1);
    sekali_key_str(key, NULL, "2");
    sekali_key_end(key);
    sekali_key_end(key);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    sekali *cache = sekali_open(NULL, NULL);
    sekali_key *key = sekali_key_new("shared");
    if (strcmp(argv[1], "every-type") == 0) {
        add_every_type(key, argv[2]);
    } else {
        sekali_key_str(key, "writer", argv[2]);
        sekali_key_int(key, "total", 1042);
    }

    sekali_value value = SEKALI_VALUE_INIT;
    int done;
    if (strcmp(argv[1], "get") == 0) {
        done = sekali_get(cache, key, &value) == SEKALI_HIT &&
               fwrite(value.data, 1, value.size, stdout) == value.size;
    } else {
        char chunk[BUFSIZ];
        for (size_t size; (size = fread(chunk, 1, sizeof chunk, stdin)) > 0;)
            sekali_value_append(&value, chunk, size);
        done = sekali_put(cache, key, value.data, value.size, NULL) == SEKALI_OK;
    }
    sekali_value_free(&value);
    sekali_key_free(key);
    sekali_close(cache);
    return !done;
}
