/* Becomes the owner of a store. Only /etc/passwd is read, and only for a name: the command is
 * linked statically, and the users of a container's store need not be in it.
 *
 * Nothing here decides what is trusted. The library judges the path after the change, as it would
 * for the owner, so a planted symlink or a swapped directory is refused. */
#include "owner.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "message.h"

enum { NO_GROUP = 65534 };

/* The number at the start of `text`, which `end` must follow. */
static bool parse_uid(const char *text, char end, uid_t *uid)
{
    size_t digits = strspn(text, "0123456789");
    unsigned long long number = strtoull(text, NULL, 10);
    *uid = (uid_t)number;
    return digits > 0 && text[digits] == end && number < UINT32_MAX;
}

static bool find_user(const char *name, size_t size, uid_t *uid, char meant[LOGIN_NAME_MAX])
{
    FILE *file = fopen("/etc/passwd", "re");
    if (!file)
        return false;
    const struct passwd *user;
    while ((user = fgetpwent(file)) &&
           (strlen(user->pw_name) != size || strncmp(user->pw_name, name, size) != 0))
        if (strlen(user->pw_name) == size && !strncasecmp(user->pw_name, name, size))
            snprintf(meant, LOGIN_NAME_MAX, "%s", user->pw_name);
    if (user)
        *uid = user->pw_uid;
    fclose(file);
    return user != NULL;
}

const char *resolve_store(const subcommand *command, const char *store)
{
    static char path[PATH_MAX];
    const char *colon = store && !strchr(store, '/') ? strchr(store, ':') : NULL;
    if (!colon)
        return store;
    int size = (int)(colon - store);
    char meant[LOGIN_NAME_MAX] = "";
    uid_t uid;
    if (!parse_uid(store, ':', &uid) && !find_user(store, size, &uid, meant)) {
        if (meant[0])
            usage_error(command, "there is no user '%.*s'; did you mean '%s'?", size, store, meant);
        usage_error(command, "/etc/passwd has no user '%.*s'; write USER:NAME or UID:NAME", size,
                    store);
    }
    if (!colon[1] || colon[1] == ' ' || !strcmp(colon, ":.") || !strcmp(colon, ":.."))
        usage_error(command, "'%s' needs a store's name right after the colon", store);
    if (geteuid() != 0 && geteuid() != uid)
        usage_error(command, "only root can use another user's store, such as '%s'", store);
    if (snprintf(path, sizeof path, USER_DIRECTORY "%u/%s", uid, colon + 1) >= (int)sizeof path)
        usage_error(command, "the store's name is too long");
    return path;
}

/* The user that root must become for this store, or 0. */
static uid_t other_owner(const char *store, struct stat *directory)
{
    const char *path = store ? store : getenv("SEKALI_STORE");
    /* A bare name means root's own store, even if somebody else has put a directory in its place.
     */
    if (!path || !strchr(path, '/') || geteuid() != 0)
        return 0;
    uid_t user;
    (void)stat(path, directory);
    /* A named store is its user's, even if it is missing or a stranger has made it. */
    if (strncmp(path, USER_DIRECTORY, strlen(USER_DIRECTORY)) != 0 ||
        !parse_uid(path + strlen(USER_DIRECTORY), '/', &user))
        user = directory->st_uid;
    return user;
}

bool would_change_user(const char *store)
{
    return other_owner(store, &(struct stat){0}) != 0;
}

void become_owner(const char *store)
{
    struct stat directory = {0};
    uid_t user = other_owner(store, &directory);
    /* `chown USER` leaves root's group on a directory, and the user is not in it. */
    gid_t group = directory.st_gid && directory.st_uid == user ? directory.st_gid : NO_GROUP;
    if (user != 0 && (setgroups(0, NULL) != 0 || setresgid(group, group, group) != 0 ||
                      setresuid(user, user, user) != 0)) {
        say("cannot become user %u, who owns the store: %s", user, strerror(errno));
        exit(EXIT_FAILURE);
    }
}

sekali *open_to_inspect(const char *store)
{
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.flags = SEKALI_OPEN_EXISTING;
    options.upstream = ""; /* looking at a store must not make it follow a server */
    return sekali_open(store, &options);
}

sekali *open_as_owner(const char *store)
{
    become_owner(store);
    return open_to_inspect(store);
}

static void tell_of_upstream(void *context, sekali_result trouble, const char *message)
{
    (void)context;
    if (trouble == SEKALI_UNREACHABLE)
        say("%s", message);
}

void allow_for_upstream(sekali_options *options)
{
    if (!sekali_has_upstream())
        return;
    options->flags &= ~(unsigned)SEKALI_OPEN_EXISTING;
    options->log = options->log ? options->log : tell_of_upstream;
}

sekali *open_to_use(const arguments *given, unsigned flags)
{
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = given->max_size;
    options.flags = flags;
    allow_for_upstream(&options);
    become_owner(given->store);
    return sekali_open(given->store, &options);
}
