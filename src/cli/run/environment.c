#include "environment.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "paths.h"

/* What shells, terminals and service managers set for their own purposes, and what differs between
 * two sessions of one user. A "*" can only end a name. docs/run.md has this list. */
static const char bookkeeping[][sizeof "DBUS_SESSION_BUS_ADDRESS"] = {
    "_",
    "SHLVL",
    "PWD",
    "OLDPWD",
    "PS1",
    "PROMPT_COMMAND",
    "SEKALI_*",
    "SSH_*",
    "TMUX*",
    "STY",
    "WINDOW",
    "WINDOWID",
    "GPG_TTY",
    "TERM_SESSION_ID",
    "ITERM_*",
    "KITTY_*",
    "WEZTERM_*",
    "ALACRITTY_*",
    "KONSOLE_*",
    "GNOME_TERMINAL_*",
    "VSCODE_*",
    "WT_SESSION",
    "WSL_INTEROP",
    "ZELLIJ*",
    "STARSHIP_*",
    "ATUIN_*",
    "XDG_SESSION_*",
    "XDG_VTNR",
    "DBUS_SESSION_BUS_ADDRESS",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "SYSTEMD_EXEC_PID",
    "MANAGERPID",
    "MEMORY_PRESSURE_*",
    "TRIGGER_*",
    "HYPERFINE_*",
};

static bool is_bookkeeping(const char *name, size_t size)
{
    for (size_t i = 0; i < sizeof bookkeeping / sizeof *bookkeeping; i++) {
        const char *listed = bookkeeping[i];
        if (listed[0] != name[0])
            continue;
        size_t stem = strcspn(listed, "*");
        if ((listed[stem] ? size >= stem : size == stem) && !strncmp(name, listed, stem))
            return true;
    }
    return false;
}

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

/* A bare "_" is a common placeholder, so that name counts only after a "$". */
static bool word_names(const char *word, const char *name, size_t size)
{
    for (const char *at = word; (at = memmem(at, strlen(at), name, size)); at++) {
        char before = at > word ? at[-1] : '\0';
        if (!is_name_character(at[size]) &&
            (size > 1 ? !is_name_character(before) : before == '$' || before == '{'))
            return true;
    }
    return false;
}

static bool is_ignored(const text_list *patterns, const char *variable, size_t size)
{
    char name[NAME_MAX + 1];
    if (!patterns->count || size >= sizeof name)
        return false;
    *(char *)mempcpy(name, variable, size) = '\0';
    for (size_t i = 0; i < patterns->count; i++)
        if (fnmatch(patterns->items[i], name, 0) == 0)
            return true;
    return false;
}

/* Shells show this name for the working directory, if it leads there through a symlink. */
static bool is_alias_of_directory(const char *name)
{
    char path[PATH_MAX];
    struct stat named, actual;
    return getcwd(path, sizeof path) && strcmp(name, path) != 0 && stat(name, &named) == 0 &&
           stat(".", &actual) == 0 && same_inode(&named, &actual);
}

bool environment_counts(const run_settings *settings, const char *variable)
{
    size_t size = strcspn(variable, "=");
    if (!size || !variable[size] || is_ignored(&settings->ignored_variables, variable, size))
        return false;
    if (!is_bookkeeping(variable, size) || (!settings->any_cwd && !strncmp(variable, "PWD=", 4) &&
                                            is_alias_of_directory(variable + 4)))
        return true;
    for (char *const *word = settings->common.operands; *word; word++)
        if (word_names(*word, variable, size))
            return true;
    return false;
}
