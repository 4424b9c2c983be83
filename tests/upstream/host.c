/* One process of a host. It makes the call that each line of its input names, and prints the
 * result, and then the value if there is one. A line is a verb and NAME=VALUE words. */
#include "sekali.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_WORDS = 16 };

static char *words[MOST_WORDS];
static sekali *cache;
static sekali_key *key;
static sekali_policy policy;
static sekali_report report = SEKALI_REPORT_INIT;
static sekali_value value = SEKALI_VALUE_INIT, given = SEKALI_VALUE_INIT;
static sekali_flight *flight;
static sekali_inputs *inputs;
static bool has_waited;

static const char *text(const char *name, const char *otherwise)
{
    size_t size = strlen(name);
    for (char **word = words + 1; *word; word++) {
        if (!strncmp(*word, name, size) && (*word)[size] == '=')
            return *word + size + 1;
    }
    return otherwise;
}

static int64_t number(const char *name, int64_t otherwise)
{
    return text(name, NULL) ? strtoll(text(name, ""), NULL, 10) : otherwise;
}

static bool is(const char *verb)
{
    return !strcmp(words[0], verb);
}

static int tell_of_wait(void *context, const sekali_flight_info *owner, double seconds)
{
    (void)context, (void)owner, (void)seconds;
    if (!has_waited)
        puts("waiting");
    has_waited = true;
    return (int)number("impatient", 0);
}

static void tell_of_trouble(void *context, sekali_result trouble, const char *message)
{
    (void)context, (void)trouble;
    fprintf(stderr, "%s\n", message);
}

static int is_usable(void *context, const sekali_value *found)
{
    (void)context;
    const char *refused = text("refuse", "");
    return found->size != strlen(refused) || memcmp(found->data, refused, found->size) != 0;
}

static void prepare(void)
{
    sekali_key_reset(key, text("space", "test"));
    sekali_key_str(key, "key", text("key", "k"));
    if (text("tag", NULL))
        sekali_key_tag(key, text("tag", ""), strlen(text("tag", "")));
    policy = (sekali_policy)SEKALI_POLICY_INIT;
    policy.ttl_ms = number("ttl", SEKALI_FOREVER);
    policy.stale_ms = number("stale", 0);
    policy.wait_ms = number("wait", SEKALI_FOREVER);
    policy.flags = (number("force", 0) ? SEKALI_FORCE : 0) |
                   (number("existing", 0) ? SEKALI_EXISTING : 0) |
                   (number("evictable", 0) ? SEKALI_EVICTABLE : 0);
    policy.tag = (sekali_tag)number("type", SEKALI_TAG_RAW);
    policy.report = &report;
    policy.waiting = tell_of_wait;
    policy.usable = text("refuse", NULL) ? is_usable : NULL;
    policy.used_by = is("get") ? inputs : NULL;
    has_waited = false;
    value.size = given.size = 0;
    for (int64_t left = number("times", 1); left > 0; left--)
        sekali_value_append(&given, text("value", ""), strlen(text("value", "")));
}

static void *begin_and_exit(void *result)
{
    *(sekali_result *)result = sekali_begin(cache, key, &policy, &value, &flight);
    return NULL;
}

static sekali_result give_number(sekali_result result, const int64_t *found)
{
    char digits[24];
    sekali_value_append(&value, digits,
                        (size_t)snprintf(digits, sizeof digits, "%" PRId64, *found));
    return result;
}

static sekali_result commit(void)
{
    sekali_buffer bytes = {given.data, given.size};
    sekali_result result = inputs ? sekali_commit_with(flight, inputs, &bytes, 1, policy.tag)
                                  : sekali_commit_buffers(flight, &bytes, 1, policy.tag);
    sekali_inputs_free(inputs);
    inputs = NULL;
    return result;
}

static sekali_result call_on_flight(void)
{
    sekali_result result = SEKALI_OK;
    pthread_t thread;
    if (is("begin"))
        return sekali_begin(cache, key, &policy, &value, &flight);
    if (is("commit"))
        return commit();
    if (is("record"))
        inputs = sekali_inputs_new(NULL);
    else if (is("abandon"))
        sekali_abandon(flight);
    else if (is("begin_in_thread") && !pthread_create(&thread, NULL, begin_and_exit, &result))
        pthread_join(thread, NULL);
    else if (!is("fork"))
        abort();
    else if (fork() == 0) /* the child lives until the input ends */
        _exit((int)read(STDIN_FILENO, &result, 1));
    return result;
}

static sekali_result call(void)
{
    int64_t found = 0;
    if (is("get"))
        return sekali_get_with(cache, key, &policy, &value);
    if (is("put"))
        return sekali_put(cache, key, given.data, given.size, &policy);
    if (is("add"))
        return sekali_add(cache, key, given.data, given.size, &policy);
    if (is("increment"))
        return give_number(sekali_increment(cache, key, number("by", 1), &policy, &found), &found);
    if (is("ttl"))
        return give_number(sekali_ttl(cache, key, NULL, &found), &found);
    if (is("touch"))
        return sekali_touch(cache, key, &policy);
    if (is("remove"))
        return sekali_remove(cache, key,
                             given.size ? &(sekali_buffer){given.data, given.size} : NULL, NULL);
    if (is("clear"))
        return sekali_clear(cache, text("space", NULL));
    if (is("invalidate"))
        return sekali_invalidate(cache, text("tag", ""), strlen(text("tag", "")));
    return call_on_flight();
}

int main(void)
{
    char line[1024];
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.log = tell_of_trouble;
    cache = sekali_open(NULL, &options);
    key = sekali_key_new("");
    setlinebuf(stdout);
    while (fgets(line, sizeof line, stdin)) {
        char *rest = line;
        for (size_t i = 0; i + 1 < MOST_WORDS; i++)
            words[i] = strsep(&rest, " \n");
        prepare();
        sekali_result result = call();
        for (int64_t left = number("repeat", 1); left > 1; left--) {
            value.size = 0;
            result = call();
        }
        printf("%d %d %.*s\n", result, value.tag, (int)value.size,
               value.size ? (char *)value.data : "");
    }
    sekali_value_free(&value);
    sekali_value_free(&given);
    sekali_key_free(key);
    sekali_close(cache);
    return 0;
}
