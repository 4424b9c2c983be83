/* An application of the installed library: it fetches a value twice, and must compute it once. */
#include <sekali.h>
#include <string.h>

/* The library has functions of these names inside. */
int store_attach;
int key_resolve;
int count_computation;

static int draw(void *context, sekali_value *out)
{
    (void)context;
    count_computation++;
    return sekali_value_append(out, "1042", 4) != SEKALI_OK;
}

int main(void)
{
    sekali *cache = sekali_open(NULL, NULL);
    sekali_key *key = sekali_key_new("counter");
    sekali_key_int(key, "total", 1042);
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_result first = sekali_fetch(cache, key, NULL, draw, NULL, &value);
    sekali_result second = sekali_fetch(cache, key, NULL, draw, NULL, &value);
    int right = first == SEKALI_MISS && second == SEKALI_HIT && count_computation == 1 &&
                value.size == 4 && memcmp(value.data, "1042", 4) == 0;
    sekali_value_free(&value);
    sekali_key_free(key);
    sekali_close(cache);
    return !right;
}
