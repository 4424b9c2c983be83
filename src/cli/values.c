/* sekali get, put and del: single values, under keys typed as NAME=VALUE.
 * A put that fails never leaves the older value to be served, if the store can be written. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "message.h"
#include "outcome.h"
#include "subcommands.h"

#define KEY_OPERANDS "NAME=VALUE..."
#define KEY_DETAILS                                                                                \
    "The key is the namespace and the fields, in any order. NAME=VALUE is a text\n"                \
    "field, and NAME:=42 an integer field.\n"

enum { READ_BYTES = 128 << 10 };

static int64_t parse_integer(const subcommand *command, const char *field, const char *digits)
{
    char *end;
    errno = 0;
    long long number = strtoll(digits, &end, 10);
    if (end == digits || *end || isspace((unsigned char)*digits))
        usage_error(command, "'%s': ':=' needs a whole number; for text, use '='", field);
    if (errno == ERANGE)
        usage_error(command, "'%s': the number does not fit in 64 bits; for text, use '='", field);
    return number;
}

/* Cuts `field` short at the end of its name. */
static void add_field(const subcommand *command, sekali_key *key, char *field)
{
    char *equals = strchr(field, '=');
    if (!equals)
        usage_error(command, "'%s' is not a field; write NAME=VALUE or NAME:=INTEGER%s", field,
                    command == &put_subcommand ? ", and give the value on standard input" : "");
    bool is_integer = equals > field && equals[-1] == ':';
    char *name_end = equals - is_integer;
    if (name_end == field)
        usage_error(command, "the field '%s' has no name", field);
    int64_t number = is_integer ? parse_integer(command, field, equals + 1) : 0;
    *name_end = '\0';
    if (is_integer)
        sekali_key_int(key, field, number);
    else
        sekali_key_str(key, field, equals + 1);
}

static sekali_key *parse_key(const subcommand *command, const arguments *given)
{
    if (!given->operand_count)
        usage_error(command, "%s needs a key: one or more NAME=VALUE", command->name);
    sekali_key *key = allocated(sekali_key_new(given->name_space ? given->name_space : "default"));
    for (char **field = given->operands; *field; field++)
        add_field(command, key, *field);
    unsigned char digest[SEKALI_DIGEST_SIZE];
    if (sekali_key_digest(key, digest) != SEKALI_OK)
        usage_error(command, "%s", sekali_key_status_text(key));
    return key;
}

static sekali *open_store(const arguments *given, unsigned flags)
{
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = given->max_size;
    options.flags = flags;
    return sekali_open(given->store, &options);
}

static int print_value(const sekali_value *value)
{
    if (value->tag != SEKALI_TAG_RAW) {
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
    sekali *cache = open_store(&given, SEKALI_OPEN_EXISTING);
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

static int refuse_input(sekali *cache, sekali_key *key, int error)
{
    char limit[SEKALI_UNIT_TEXT_SIZE];
    if (error == EFBIG)
        say("cannot store the value: it is too large, over %s, which is half the store's limit; "
            "see 'sekali resize'",
            sekali_format_size(sekali_max_value_size(cache), limit));
    else
        say("cannot read standard input: %s", strerror(error));
    sekali_result result = sekali_delete(cache, key);
    if (error == EFBIG)
        count_too_large(cache, key);
    return result == SEKALI_OK ? EXIT_FAILURE
                               : report_trouble(cache, "remove the older value", result);
}

static int put_main(int argc, char **argv)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    arguments given = parse_arguments(&put_subcommand, argc, argv, &policy);
    sekali_key *key = parse_key(&put_subcommand, &given);
    /* Before the store is opened, which could reuse a closed descriptor 0. */
    struct stat input;
    int error = fstat(STDIN_FILENO, &input) == 0 ? 0 : errno;
    sekali *cache = open_store(&given, 0);
    warn_if_other_size(cache, given.max_size);
    sekali_value value = SEKALI_VALUE_INIT;

    int status = EXIT_SUCCESS;
    uint64_t limit = sekali_max_value_size(cache);
    if (!limit) {
        status = report_trouble(cache, "store the value", SEKALI_UNUSABLE);
        sekali_delete(cache, key);
    } else if (error || (error = read_input(&input, limit, &value))) {
        status = refuse_input(cache, key, error);
    } else {
        sekali_result result = sekali_put(cache, key, value.data, value.size, &policy);
        if (result != SEKALI_OK)
            status = report_trouble(cache, "store the value", result);
    }
    sekali_value_free(&value);
    sekali_key_free(key);
    sekali_close(cache);
    return status;
}

static int del_main(int argc, char **argv)
{
    arguments given = parse_arguments(&del_subcommand, argc, argv, NULL);
    sekali_key *key = parse_key(&del_subcommand, &given);
    sekali *cache = open_store(&given, SEKALI_OPEN_EXISTING);
    sekali_result result = sekali_delete(cache, key);
    sekali_key_free(key);
    return conclude(cache, "delete the value", result == SEKALI_NO_STORE ? SEKALI_OK : result);
}

const subcommand get_subcommand = {
    .name = "get",
    .summary = "print the value of a key",
    .operands = KEY_OPERANDS,
    .details = KEY_DETAILS "Exits 1 on a miss.\n",
    .main = get_main,
};

static const option_spec put_options[] = {
    {0, "ttl", "DURATION", OPTION_DURATION, offsetof(sekali_policy, ttl_ms),
     "how long the value may be served (default: for ever)"},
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

const subcommand del_subcommand = {
    .name = "del",
    .summary = "remove the value of a key",
    .operands = KEY_OPERANDS,
    .details = KEY_DETAILS "Exits 1 if the key may still have a value.\n",
    .main = del_main,
};
