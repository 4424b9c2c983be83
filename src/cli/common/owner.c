/* Becomes the owner of a store. The user database is not read: the command is linked statically,
 * and the users of a container's store need not be in it.
 *
 * Nothing here decides what is trusted. The library judges the path before the change, and again
 * after it as it would for the owner, so a planted symlink or a swapped directory is refused. */
#include "owner.h"

#include <errno.h>
#include <grp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "message.h"

enum { NO_GROUP = 65534 };

/* A bare name means root's own store, so somebody else's directory in its place is a trap. */
static bool names_a_path(const char *store)
{
    const char *chosen = store ? store : getenv("SEKALI_STORE");
    return chosen && strchr(chosen, '/');
}

static void become_owner(const struct stat *directory)
{
    uid_t user = directory->st_uid;
    /* `chown USER` leaves root's group on a directory, and the user is not in it. */
    gid_t group = directory->st_gid ? directory->st_gid : NO_GROUP;
    if (setgroups(0, NULL) != 0 || setresgid(group, group, group) != 0 ||
        setresuid(user, user, user) != 0) {
        say("cannot become user %u, who owns the store: %s", user, strerror(errno));
        exit(EXIT_FAILURE);
    }
}

sekali *open_as_owner(const char *store)
{
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.flags = SEKALI_OPEN_EXISTING;
    options.upstream = ""; /* looking at a store must not make it follow a server */
    sekali *cache = sekali_open(store, &options);
    struct stat directory;
    if (geteuid() != 0 || !names_a_path(store) || stat(sekali_path(cache), &directory) != 0 ||
        directory.st_uid == 0)
        return cache;
    sekali_close(cache);
    become_owner(&directory);
    return sekali_open(store, &options);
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

sekali *open_to_remove(const char *store)
{
    sekali *cache = open_as_owner(store);
    sekali_options options = SEKALI_OPTIONS_INIT;
    if (!sekali_has_upstream())
        return cache;
    sekali_close(cache);
    allow_for_upstream(&options);
    return sekali_open(store, &options);
}
