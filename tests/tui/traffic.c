/* Makes lookups for the monitor to watch, in the store that the environment names:
 *
 *   traffic healthy COUNT NAMESPACE...   ten keys in each, over and over
 *   traffic mouse COUNT NAMESPACE...     keys with a field that never changes the value
 *   traffic hold 1 NAMESPACE             one computation, which lasts until the end of input
 */
#include "sekali.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct request {
    const char *mode;
    long page;
};

static int compute(void *context, sekali_value *out)
{
    const struct request *request = context;
    if (strcmp(request->mode, "hold") == 0) {
        puts("computing");
        fflush(stdout);
        while (getchar() != EOF) {
        }
    }
    return sekali_value_append(out, &request->page, sizeof request->page);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return EXIT_FAILURE;
    sekali *cache = sekali_open(NULL, NULL);
    sekali_key *key = sekali_key_new("");
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.wait_ms = SEKALI_FOREVER;
    int mouse = strcmp(argv[1], "mouse") == 0, failed = 0;
    for (long i = 0, count = strtol(argv[2], NULL, 10); i < count; i++) {
        for (char **name = argv + 3; *name; name++) {
            struct request request = {argv[1], mouse ? i - (i + 1) / 5 : i % 10};
            sekali_key_reset(key, *name);
            sekali_key_int(key, "page", request.page);
            if (mouse)
                sekali_key_int(key, "mouse", i);
            sekali_result result = sekali_fetch(cache, key, &policy, compute, &request, &value);
            failed |= result != SEKALI_HIT && result != SEKALI_MISS;
        }
    }
    sekali_value_free(&value);
    sekali_key_free(key);
    sekali_close(cache);
    return failed;
}
