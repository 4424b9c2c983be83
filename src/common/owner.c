/* Becomes the owner of a store.
 *
 * Nothing here decides what is trusted. The library judges the path after the change, as it would
 * for the owner, so a planted symlink or a swapped directory is refused. */
#include "owner.h"

#include <errno.h>
#include <grp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "message.h"
#include "store_name.h"

enum { NO_GROUP = 65534 };

static bool has_changed;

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
    has_changed |= user != 0;
}

bool has_changed_user(void)
{
    return has_changed;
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
