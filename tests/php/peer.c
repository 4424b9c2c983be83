/* A C program on the store that the PHP tests use.
 *
 *   waiters   prints how many callers wait for a computation
 *   misses    prints the reason for each recent miss
 *   put TAG   stores stdin under a key that has every type of field
 */
#include <sekali.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int add_waiters(void *total, const sekali_flight_info *flight)
{
    *(unsigned *)total += flight->waiters;
    return 0;
}

static sekali_result print_waiters(sekali *cache)
{
    unsigned total = 0;
    sekali_result result = sekali_list_flights(cache, NULL, add_waiters, &total);
    printf("%u\n", total);
    return result;
}

static int print_miss(void *unused, const sekali_miss_info *miss)
{
    (void)unused;
    return puts(miss->why) < 0;
}

static sekali_result put(sekali *cache, sekali_tag tag)
{
    sekali_key *key = sekali_key_new("every type");
    sekali_key_str(key, "text", "caf\u00e9");
    sekali_key_bytes(key, "bytes", "\0\xff", 2);
    sekali_key_int(key, "7", -7);
    sekali_key_float(key, "float", 0.5);
    sekali_key_bool(key, "bool", 1);
    sekali_key_null(key, "null");
    sekali_key_file(key, "file", "input.txt");
    sekali_key_list(key, "list");
    sekali_key_int(key, NULL, 1);
    sekali_key_map(key, NULL);
    sekali_key_str(key, NULL, "a");
    sekali_key_bool(key, NULL, 0);
    sekali_key_int(key, NULL, 5);
    sekali_key_str(key, NULL, "b");
    sekali_key_end(key);
    sekali_key_end(key);

    char value[BUFSIZ];
    size_t size = fread(value, 1, sizeof value, stdin);
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.tag = tag;
    sekali_result result = sekali_put(cache, key, value, size, &policy);
    sekali_key_free(key);
    return result;
}

int main(int argc, char **argv)
{
    sekali *cache = sekali_open(NULL, NULL);
    sekali_result result = SEKALI_INVALID;
    if (argc == 2 && !strcmp(argv[1], "waiters"))
        result = print_waiters(cache);
    else if (argc == 2 && !strcmp(argv[1], "misses"))
        result = sekali_list_misses(cache, NULL, print_miss, NULL);
    else if (argc == 3 && !strcmp(argv[1], "put"))
        result = put(cache, (sekali_tag)strtol(argv[2], NULL, 10));
    sekali_close(cache);
    return result != SEKALI_OK;
}
