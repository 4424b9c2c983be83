/* Becomes the owner of a store. The user database is not read: the command is linked statically,
 * and the users of a container's store need not be in it. */
#include "owner.h"

#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "message.h"

sekali *open_as_owner(const char *store)
{
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.flags = SEKALI_OPEN_EXISTING;
    sekali *cache = sekali_open(store, &options);
    struct stat directory;
    if (geteuid() != 0 || lstat(sekali_path(cache), &directory) != 0 ||
        !S_ISDIR(directory.st_mode) || directory.st_uid == 0)
        return cache;

    char *path = strdup(sekali_path(cache));
    sekali_close(cache);
    uid_t user = directory.st_uid;
    gid_t group = directory.st_gid;
    if (!path || setgroups(0, NULL) != 0 || setresgid(group, group, group) != 0 ||
        setresuid(user, user, user) != 0) {
        say("cannot become user %u, who owns the store: %s", user, strerror(errno));
        exit(EXIT_FAILURE);
    }
    cache = sekali_open(path, &options);
    free(path);
    return cache;
}
