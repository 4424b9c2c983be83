/* Builds a command's key. The store keeps field names, so only the name of a file or variable ever
 * becomes one. Only --field values are typed as text, so no field can pass for another. */
#include "command_key.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "environment.h"
#include "io.h"
#include "script_name.h"
#include "stdin_watch.h"

typedef enum field_kind { FIELD_VARIABLE, FIELD_VALUE, FIELD_GLOB, FIELD_FILE } field_kind;

typedef struct taken_name {
    field_kind kind;
    char text[];
} taken_name;

typedef struct builder {
    const run_settings *settings;
    command_key built;
    void *names; /* a search tree of taken_name */
} builder;

static void out_of_memory(builder *state)
{
    sekali_key_reject(state->built.key, sekali_describe(SEKALI_NO_MEMORY));
}

static bool is_one_of(const char *text, const char *const *choices)
{
    for (; *choices; choices++)
        if (!strcmp(text, *choices))
            return true;
    return false;
}

static bool is_reserved(const char *name)
{
    static const char *const reserved[] = {
        "cwd", "program", "stdin", "outputs", "cache-exit", "stdin file", "umask", "ignore", NULL};
    return is_one_of(name, reserved) ||
           (!strncmp(name, "arg", 3) && name[3] && !name[3 + strspn(name + 3, "0123456789")]);
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(((const taken_name *)one)->text, ((const taken_name *)other)->text);
}

/* A name for a field, or NULL if that input is in the key already. A name that is taken gets a
 * prefix. For paths it is "./" or "/", so that the name still stands for the same file. */
static const char *claim_name(builder *state, field_kind kind, const char *prefix, const char *text,
                              size_t size)
{
    taken_name *name = malloc(sizeof *name + strlen(prefix) + size + 1), **found = NULL;
    if (name) {
        name->kind = kind;
        *(char *)mempcpy(stpcpy(name->text, prefix), text, size) = '\0';
        if (!is_reserved(name->text) && !(found = tsearch(name, &state->names, compare_names))) {
            free(name);
            name = NULL;
        }
    }
    if (!name) {
        out_of_memory(state);
        return NULL;
    }
    if (found && *found == name)
        return name->text; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
    const char *other = NULL;
    if (!found || (*found)->kind != kind || kind == FIELD_VALUE) {
        prefix = kind == FIELD_VALUE ? "--field " : name->text[0] == '/' ? "/" : "./";
        other = claim_name(state, kind, prefix, name->text, strlen(name->text));
    }
    free(name);
    return other;
}

static const char *claim_path(builder *state, field_kind kind, const char *path)
{
    return claim_name(state, kind, "", path, strlen(path));
}

static void add_text(sekali_key *key, const char *name, const char *text)
{
    sekali_key_bytes(key, name, text, strlen(text));
}

static void add_file(builder *state, const char *path)
{
    const char *name = claim_path(state, FIELD_FILE, path);
    if (name)
        sekali_key_file(state->built.key, name, path);
}

/* An installed program can be large, on a filesystem where digests cannot be remembered. Its stamp
 * costs nothing more, and moves whenever it is replaced or written. */
static bool is_installed(const char *word)
{
    return !strchr(word, '/') || !strncmp(word, "/usr/", 5) || !strncmp(word, "/bin/", 5);
}

static void add_program(builder *state, const program *executable)
{
    sekali_key *key = state->built.key;
    const char *word = state->settings->common.operands[0];
    sekali_key_list(key, "program");
    add_text(key, NULL, word);
    if (!state->settings->declared_only) {
        add_text(key, NULL, executable->path); /* its content is found with the rest */
    } else if (is_installed(word)) {
        const struct stat *stamp = &executable->stamp;
        int64_t numbers[] = {(int64_t)stamp->st_ino, stamp->st_size, stamp->st_mtim.tv_sec,
                             stamp->st_ctim.tv_sec, stamp->st_ctim.tv_nsec};
        add_text(key, NULL, executable->path);
        sekali_key_bytes(key, NULL, numbers, sizeof numbers);
        let_timestamps_pass(stamp->st_ctim);
        state->built.stamped = executable;
    }
    sekali_key_end(key);
    if (state->settings->declared_only && !state->built.stamped)
        add_file(state, word);
}

static void add_words(sekali_key *key, char *const *words)
{
    char name[sizeof "arg2147483647"];
    for (unsigned index = 1; words[index]; index++) {
        /* By hand, since loading printf() would show in the time of a hit. */
        char *start = name + sizeof name;
        *--start = '\0';
        for (unsigned rest = index; rest; rest /= 10)
            *--start = (char)('0' + rest % 10);
        add_text(key, memcpy(start - 3, "arg", 3), words[index]);
    }
}

static void add_directory(sekali_key *key)
{
    char *directory = getcwd(NULL, 0);
    if (directory)
        add_text(key, "cwd", directory);
    else
        sekali_key_reject(key, "the working directory has no path");
    free(directory);
}

static void add_stdin(sekali_key *key, const char *name)
{
    /* Without /proc, every input would be the same missing file. */
    if (access(STDIN_PATH, F_OK) == 0)
        sekali_key_file(key, name, STDIN_PATH);
    else
        sekali_key_reject(key, "standard input cannot be hashed without /proc");
}

static void add_declared(builder *state)
{
    const run_settings *settings = state->settings;
    sekali_key *key = state->built.key;
    const char *name;
    for (size_t i = 0; i < settings->variables.count; i++) {
        const char *variable = settings->variables.items[i], *value = getenv(variable);
        if (!(name = claim_name(state, FIELD_VARIABLE, "$", variable, strlen(variable))))
            continue;
        if (value)
            add_text(key, name, value);
        else
            sekali_key_null(key, name);
    }
    for (size_t i = 0; i < settings->fields.count; i++) {
        const char *field = settings->fields.items[i];
        size_t size = strcspn(field, "=");
        if ((name = claim_name(state, FIELD_VALUE, "", field, size)))
            sekali_key_str(key, name, field + size + 1);
    }
    for (size_t i = 0; i < settings->globs.count; i++)
        if ((name = claim_path(state, FIELD_GLOB, settings->globs.items[i])))
            sekali_key_glob(key, name, settings->globs.items[i]);
    for (size_t i = 0; i < settings->files.count; i++)
        add_file(state, settings->files.items[i]);
}

static void add_outputs(builder *state)
{
    const text_list *outputs = &state->settings->outputs;
    sekali_key *key = state->built.key;
    sekali_key_list(key, "outputs");
    for (size_t i = 0; i < outputs->count; i++)
        add_text(key, NULL, outputs->items[i]);
    sekali_key_end(key);
    for (size_t i = 0; i < outputs->count; i++)
        sekali_key_exclude(key, outputs->items[i]);
}

/* The first of two variables with one name is the one that programs see. */
static void add_environment(builder *state)
{
    const char *name;
    for (char *const *variable = environ; *variable; variable++) {
        size_t size = strcspn(*variable, "=");
        if (environment_counts(state->settings, *variable) &&
            (name = claim_name(state, FIELD_VARIABLE, "$", *variable, size)))
            add_text(state->built.key, name, *variable + size + 1);
    }
}

/* What a watched command gets from us without a call that names a path. */
static void add_watched(builder *state)
{
    const run_settings *settings = state->settings;
    sekali_key *key = state->built.key;
    mode_t mask = umask(0);
    umask(mask);
    sekali_key_int(key, "umask", mask);
    sekali_key_list(key, "ignore");
    for (size_t i = 0; i < settings->ignored.count; i++)
        add_text(key, NULL, settings->ignored.items[i]);
    sekali_key_end(key);
    add_environment(state);
    for (char *const *word = settings->common.operands; *word; word++)
        if (descriptor_named_by(*word) > STDERR_FILENO)
            add_file(state, strchr(*word, '/'));
}

command_key command_key_build(const run_settings *settings, const program *executable)
{
    char *const *words = settings->common.operands;
    const char *name_space = settings->common.name_space;
    char script[SCRIPT_NAME_SIZE];
    sekali_key *key = sekali_key_new(name_space ? name_space : script_name(words, script));
    builder state = {.settings = settings, .built = {.key = key}};

    add_words(key, words);
    add_tags(key, &settings->tags);
    if (!settings->any_cwd)
        add_directory(key);
    if (settings->key_on_stdin)
        add_stdin(key, "stdin");
    else if (stdin_is_whole_file())
        add_stdin(key, "stdin file");
    /* Else a failure that one caller chose to keep would be served to all. */
    if (memchr(settings->kept_status + 1, true, EXIT_STATUS_COUNT - 1))
        sekali_key_bytes(key, "cache-exit", settings->kept_status, sizeof settings->kept_status);
    if (settings->outputs.count)
        add_outputs(&state);
    add_declared(&state);
    add_program(&state, executable);
    for (size_t i = 0; i < settings->ignored.count; i++)
        sekali_key_exclude(key, settings->ignored.items[i]);
    if (!settings->declared_only)
        add_watched(&state);

    tdestroy(state.names, free);
    return state.built;
}

bool command_key_still_holds(const command_key *built, reason *why)
{
    struct stat now;
    if (built->stamped &&
        (stat(built->stamped->path, &now) != 0 || !same_stamp(&built->stamped->stamp, &now)))
        return because(why, "%s changed while it ran", built->stamped->path);
    return true;
}

void command_key_explain(const command_key *built, reason *why)
{
    if (sekali_key_status(built->key) != SEKALI_OK)
        because(why, "%s", sekali_key_status_text(built->key));
}

void command_key_free(command_key *built)
{
    sekali_key_free(built->key);
    *built = (command_key){0};
}
