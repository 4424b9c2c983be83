/* Fills $SEKALI_STORE in ways that the command cannot, or not quickly.
 *
 *   seed entries COUNT           small raw values, in the namespace "bulk"
 *   seed laps COUNT              passes over 6 MB of values, storing those that miss
 *   seed tagged TAG              one value with that tag, under k=v
 *   seed found FILE              a value with that found input; exits 0 only on a hit
 *   seed visits NAMESPACE FIELD  lookups whose FIELD never repeats and changes nothing
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sekali.h"

enum { VISITS = 2000, VISITS_PER_TOTAL = 2, COMPUTE_FAILED = 1 };
enum { LAP_VALUES = 600, LAP_VALUE_BYTES = 10000 };

static int put_entries(sekali *cache, sekali_key *key, long count)
{
    for (long i = 0; i < count; i++) {
        sekali_key_reset(key, "bulk");
        sekali_key_int(key, "i", i);
        if (sekali_put(cache, key, &i, sizeof i, NULL) != SEKALI_OK)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static int run_laps(sekali *cache, sekali_key *key, long count)
{
    static char bytes[LAP_VALUE_BYTES];
    sekali_value value = SEKALI_VALUE_INIT;
    int failures = 0;
    for (long i = 0; i < count * LAP_VALUES; i++) {
        sekali_key_reset(key, "laps");
        sekali_key_int(key, "i", i % LAP_VALUES);
        snprintf(bytes, sizeof bytes, "%ld", i % LAP_VALUES);
        if (sekali_get(cache, key, &value) != SEKALI_HIT)
            failures += sekali_put(cache, key, bytes, sizeof bytes, NULL) != SEKALI_OK;
    }
    sekali_value_free(&value);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int put_tagged(sekali *cache, sekali_key *key, long tag)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.tag = (sekali_tag)tag;
    sekali_key_str(key, "k", "v");
    return sekali_put(cache, key, "encoded", strlen("encoded"), &policy) != SEKALI_OK;
}

static int compute_from_file(sekali *cache, sekali_key *key, const char *path)
{
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_flight *flight;
    sekali_key_reset(key, "found");
    sekali_result result = sekali_begin(cache, key, NULL, &value, &flight);
    sekali_value_free(&value);
    if (result == SEKALI_HIT)
        return EXIT_SUCCESS;
    sekali_inputs *inputs = sekali_inputs_new(NULL);
    sekali_inputs_path(inputs, SEKALI_PATH_READ, NULL, path);
    sekali_commit_with(flight, inputs, &(sekali_buffer){path, strlen(path)}, 1, SEKALI_TAG_RAW);
    sekali_inputs_free(inputs);
    return EXIT_FAILURE;
}

static int draw(void *total, sekali_value *out)
{
    return sekali_value_append(out, total, sizeof(int)) == SEKALI_OK ? 0 : COMPUTE_FAILED;
}

static int visit(sekali *cache, sekali_key *key, const char *name_space, const char *field)
{
    sekali_value image = SEKALI_VALUE_INIT;
    int failures = 0;
    for (int i = 0; i < VISITS; i++) {
        int total = i / VISITS_PER_TOTAL;
        sekali_key_reset(key, name_space);
        sekali_key_int(key, "total", total);
        sekali_key_int(key, field, i);
        failures += sekali_fetch(cache, key, NULL, draw, &total, &image) != SEKALI_MISS;
    }
    sekali_value_free(&image);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    sekali *cache = sekali_open(NULL, NULL);
    sekali_key *key = sekali_key_new("default");
    int status = EXIT_FAILURE;
    if (argc == 3 && !strcmp(argv[1], "entries"))
        status = put_entries(cache, key, strtol(argv[2], NULL, 10));
    else if (argc == 3 && !strcmp(argv[1], "found"))
        status = compute_from_file(cache, key, argv[2]);
    else if (argc == 3 && !strcmp(argv[1], "laps"))
        status = run_laps(cache, key, strtol(argv[2], NULL, 10));
    else if (argc == 3 && !strcmp(argv[1], "tagged"))
        status = put_tagged(cache, key, strtol(argv[2], NULL, 10));
    else if (argc == 4 && !strcmp(argv[1], "visits"))
        status = visit(cache, key, argv[2], argv[3]);
    sekali_key_free(key);
    sekali_close(cache);
    return status;
}
