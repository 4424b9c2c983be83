/* sekali increment, touch and ttl: a value's number and its time. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "key_operands.h"
#include "outcome.h"
#include "owner.h"
#include "subcommands.h"

typedef struct increment_settings {
    store_settings store;
    const char *by;
} increment_settings;

static int64_t parse_step(const char *text)
{
    char *end;
    errno = 0;
    long long by = strtoll(text, &end, 10);
    if (end == text || *end || errno)
        usage_error(&increment_subcommand, "--by: '%s' is not a whole number of 64 bits", text);
    return by;
}

static int increment_main(int argc, char **argv)
{
    increment_settings settings = {.store.policy = SEKALI_POLICY_INIT, .by = "1"};
    arguments given = parse_arguments(&increment_subcommand, argc, argv, &settings);
    int64_t sum, by = parse_step(settings.by);
    sekali_key *key = parse_key(&increment_subcommand, &given);
    add_tags(key, &settings.store.tags);
    free(settings.store.tags.items);
    sekali *cache = open_to_use(&given, 0);
    warn_if_other_size(cache, given.max_size);
    sekali_result result = sekali_increment(cache, key, by, &settings.store.policy, &sum);
    sekali_key_free(key);
    if (result == SEKALI_OK)
        printf("%" PRId64 "\n", sum);
    return conclude(cache, "increment the value", result);
}

static int touch_main(int argc, char **argv)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.ttl_ms = -1;
    arguments given = parse_arguments(&touch_subcommand, argc, argv, &policy);
    if (policy.ttl_ms < 0)
        usage_error(&touch_subcommand, "touch needs --ttl, which may be 'forever'");
    sekali_key *key = parse_key(&touch_subcommand, &given);
    sekali *cache = open_to_use(&given, SEKALI_OPEN_EXISTING);
    sekali_result result = sekali_touch(cache, key, &policy);
    sekali_key_free(key);
    return conclude_lookup(cache, "touch the value", result);
}

static int ttl_main(int argc, char **argv)
{
    arguments given = parse_arguments(&ttl_subcommand, argc, argv, NULL);
    sekali_key *key = parse_key(&ttl_subcommand, &given);
    sekali *cache = open_to_use(&given, SEKALI_OPEN_EXISTING);
    int64_t left_ms;
    sekali_result result = sekali_ttl(cache, key, NULL, &left_ms);
    sekali_key_free(key);
    if (result == SEKALI_HIT && left_ms == SEKALI_FOREVER)
        puts("forever");
    else if (result == SEKALI_HIT)
        printf("%.3f\n", (double)left_ms / 1000);
    return conclude_lookup(cache, "find the value", result);
}

static const option_spec increment_options[] = {
    {0, "by", "NUMBER", OPTION_TEXT, offsetof(increment_settings, by),
     "what to add, which may be negative (default: 1)"},
    {0, "ttl", "DURATION", OPTION_DURATION, offsetof(increment_settings, store.policy.ttl_ms),
     "how long a new counter lasts (default: for ever)"},
    TAG_OPTION(increment_settings, store.tags),
    {0},
};

const subcommand increment_subcommand = {
    .name = "increment",
    .summary = "add to a counter, and print the sum",
    .operands = KEY_OPERANDS,
    .details = KEY_DETAILS "A counter starts from zero, keeps its first TTL, and is not evicted.\n",
    .options = increment_options,
    .main = increment_main,
};

static const option_spec touch_options[] = {
    {0, "ttl", "DURATION", OPTION_DURATION, offsetof(sekali_policy, ttl_ms),
     "how long the value may be served from now, or \"forever\""},
    {0},
};

const subcommand touch_subcommand = {
    .name = "touch",
    .summary = "give a value a new TTL",
    .operands = KEY_OPERANDS,
    .details = KEY_DETAILS "Exits 1 if the key has no value.\n",
    .options = touch_options,
    .main = touch_main,
};

const subcommand ttl_subcommand = {
    .name = "ttl",
    .summary = "print the seconds that a value has left, or \"forever\"",
    .operands = KEY_OPERANDS,
    .details = KEY_DETAILS "Exits 1 if the key has no value.\n",
    .main = ttl_main,
};
