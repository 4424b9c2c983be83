/* sekali get, put, add and del: single values.
 * A put that fails never leaves the older value to be served. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "key_operands.h"
#include "listed_key.h"
#include "message.h"
#include "outcome.h"
#include "owner.h"
#include "subcommands.h"

enum { READ_BYTES = 128 << 10 };

static int print_value(const sekali_value *value)
{
    if (value->tag != SEKALI_TAG_RAW && value->tag != SEKALI_TAG_INTEGER) {
        say("the value is %s, and get prints only raw bytes",
            value->tag == SEKALI_TAG_PICKLE    ? "a Python pickle"
            : value->tag == SEKALI_TAG_PHP     ? "serialized by PHP"
            : value->tag == SEKALI_TAG_COMMAND ? "a result of 'sekali run'"
                                               : "in an unknown encoding");
        return EXIT_FAILURE;
    }
    if (value->size)
        fwrite(value->data, 1, value->size, stdout);
    return finish_output(EXIT_SUCCESS);
}

static int get_main(int argc, char **argv)
{
    arguments given = parse_arguments(&get_subcommand, argc, argv, NULL);
    sekali_key *key = parse_key(&get_subcommand, &given);
    sekali *cache = open_to_use(&given, SEKALI_OPEN_EXISTING);
    sekali_report report = SEKALI_REPORT_INIT;
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.report = &report;
    sekali_value value = SEKALI_VALUE_INIT;

    sekali_result result = sekali_get_with(cache, key, &policy, &value);
    int status = EXIT_FAILURE;
    if (result == SEKALI_HIT)
        status = print_value(&value);
    else if (result != SEKALI_MISS && sekali_status(cache) != SEKALI_NO_STORE)
        status = report_trouble(cache, "get the value", report.trouble ? report.trouble : result);
    sekali_value_free(&value);
    sekali_key_free(key);
    sekali_close(cache);
    return status;
}

/* Reads standard input to its end. Returns 0 or an errno: EFBIG as soon as it passes `limit`. */
static int read_input(const struct stat *input, uint64_t limit, sekali_value *value)
{
    if (S_ISREG(input->st_mode) && input->st_size - lseek(STDIN_FILENO, 0, SEEK_CUR) > (off_t)limit)
        return EFBIG;
    if (isatty(STDIN_FILENO))
        say("type the value, then Ctrl-D");
    char block[READ_BYTES];
    for (ssize_t size; (size = read(STDIN_FILENO, block, sizeof block)) != 0;) {
        if (size < 0)
            return errno;
        if (value->size + size > limit)
            return EFBIG;
        if (sekali_value_append(value, block, size) != SEKALI_OK)
            return ENOMEM;
    }
    return 0;
}

/* sekali_put() would count it, but only after the whole value had been read. */
static void count_too_large(sekali *cache, sekali_key *key)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.flags = SEKALI_FORCE | SEKALI_UNCOUNTED;
    policy.wait_ms = 0;
    sekali_value unused = SEKALI_VALUE_INIT;
    sekali_flight *flight = NULL;
    sekali_begin(cache, key, &policy, &unused, &flight);
    sekali_decline(flight, SEKALI_TOO_LARGE);
    sekali_value_free(&unused);
}

static int refuse_input(sekali *cache, sekali_key *key, int error, bool replaces)
{
    char limit[SEKALI_UNIT_TEXT_SIZE];
    if (error == EFBIG)
        say("cannot store the value: it is too large, over %s, which is half the store's limit; "
            "to double that, run: sekali resize -s %s %" PRIu64 "M",
            sekali_format_size(sekali_max_value_size(cache), limit), store_word(cache),
            4 * sekali_max_value_size(cache) >> 20);
    else
        say("cannot read standard input: %s", strerror(error));
    if (!replaces)
        return EXIT_FAILURE;
    sekali_result result = sekali_delete(cache, key);
    if (error == EFBIG)
        count_too_large(cache, key);
    return result == SEKALI_OK ? EXIT_FAILURE
                               : report_trouble(cache, "remove the older value", result);
}

static int store_main(const subcommand *command, int argc, char **argv)
{
    store_settings settings = {.policy = SEKALI_POLICY_INIT};
    arguments given = parse_arguments(command, argc, argv, &settings);
    sekali_key *key = parse_key(command, &given);
    bool replaces = command == &put_subcommand;
    add_tags(key, &settings.tags);
    free(settings.tags.items);
    /* Before the store is opened, which could reuse a closed descriptor 0. */
    struct stat input;
    int error = fstat(STDIN_FILENO, &input) == 0 ? 0 : errno;
    sekali *cache = open_to_use(&given, 0);
    warn_if_other_size(cache, given.max_size);
    sekali_value value = SEKALI_VALUE_INIT;

    int status = EXIT_SUCCESS;
    uint64_t limit = sekali_max_value_size(cache);
    if (!limit) {
        status = report_trouble(cache, "store the value", SEKALI_UNUSABLE);
        if (replaces)
            sekali_delete(cache, key);
    } else if (error || (error = read_input(&input, limit, &value))) {
        status = refuse_input(cache, key, error, replaces);
    } else {
        sekali_result result = (replaces ? sekali_put : sekali_add)(cache, key, value.data,
                                                                    value.size, &settings.policy);
        if (result == SEKALI_HIT)
            status = EXIT_FAILURE;
        else if (result != SEKALI_OK)
            status = report_trouble(cache, "store the value", result);
    }
    sekali_value_free(&value);
    sekali_key_free(key);
    sekali_close(cache);
    return status;
}

static int put_main(int argc, char **argv)
{
    return store_main(&put_subcommand, argc, argv);
}

static int add_main(int argc, char **argv)
{
    return store_main(&add_subcommand, argc, argv);
}

typedef struct del_settings {
    bool must_exist;
    const char *hex;
} del_settings;

static int del_main(int argc, char **argv)
{
    del_settings settings = {0};
    arguments given = parse_arguments(&del_subcommand, argc, argv, &settings);
    if (settings.hex && given.operand_count)
        usage_error(&del_subcommand, "give either --key or the key's fields");
    if (settings.hex)
        check_listed_key(&del_subcommand, settings.hex);
    sekali_key *key = settings.hex ? NULL : parse_key(&del_subcommand, &given);
    sekali *cache = open_to_use(&given, SEKALI_OPEN_EXISTING);
    sekali_result result = settings.hex ? remove_listed_key(cache, given.name_space, settings.hex)
                                        : sekali_remove(cache, key, NULL, NULL);
    sekali_key_free(key);
    bool is_absent = result == SEKALI_MISS || result == SEKALI_NO_STORE;
    return conclude_lookup(cache, "delete the value",
                           is_absent && !settings.must_exist ? SEKALI_HIT : result);
}

const subcommand get_subcommand = {
    .name = "get",
    .summary = "print the value of a key",
    .operands = KEY_OPERANDS,
    .details = KEY_DETAILS "Exits 1 on a miss.\n",
    .main = get_main,
};

static const option_spec put_options[] = {
    {0, "ttl", "DURATION", OPTION_DURATION, offsetof(store_settings, policy.ttl_ms),
     "how long the value may be served (default: for ever)"},
    TAG_OPTION(store_settings, tags),
    {0},
};

const subcommand put_subcommand = {
    .name = "put",
    .summary = "store standard input under a key",
    .operands = KEY_OPERANDS,
    .details = KEY_DETAILS "Exits 1 if the value was not stored.\n",
    .options = put_options,
    .main = put_main,
};

const subcommand add_subcommand = {
    .name = "add",
    .summary = "store standard input unless the key has a value",
    .operands = KEY_OPERANDS,
    .details = KEY_DETAILS "Of callers that add at once, one succeeds. The value is not evicted.\n"
                           "Exits 1 if the value was not stored, silently if the key has one.\n",
    .options = put_options,
    .main = add_main,
};

static const option_spec del_options[] = {
    {0, "existing", NULL, OPTION_FLAG, offsetof(del_settings, must_exist),
     "exit 1, silently, if the key had no value"},
    {0, "key", "HEX", OPTION_TEXT, offsetof(del_settings, hex),
     "remove the entry that 'sekali ls' shows with this key"},
    {0},
};

const subcommand del_subcommand = {
    .name = "del",
    .summary = "remove the value of a key",
    .operands = KEY_OPERANDS,
    .details = KEY_DETAILS "Exits 1 if the key may still have a value.\n",
    .options = del_options,
    .main = del_main,
};
