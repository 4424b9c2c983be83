/* Only /etc/passwd is read: the command is linked statically, and the users of a container's store
 * can be given by number. */
#include "store_name.h"

#include <limits.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "help.h"

bool parse_uid(const char *text, char end, uid_t *uid)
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
