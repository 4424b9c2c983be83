#include "api/stores.h"

#include "cache/handle.h"

#include <dirent.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OWNER_SIZE = 64, PASSWD_LINE_SIZE = 1024, USER_PATH_SIZE = 32 };

typedef int store_visitor(void *context, const sekali_store_info *store);

/* Not through getpwuid(), which a static program cannot use. */
static void name_user(uint32_t uid, char name[OWNER_SIZE])
{
    char line[PASSWD_LINE_SIZE];
    struct passwd user, *found;
    snprintf(name, OWNER_SIZE, "%" PRIu32, uid);
    FILE *file = fopen("/etc/passwd", "re");
    if (!file)
        return;
    while (fgetpwent_r(file, &user, line, sizeof line, &found) == 0 && user.pw_uid != uid)
        continue;
    if (found && strlen(user.pw_name) < OWNER_SIZE)
        snprintf(name, OWNER_SIZE, "%s", user.pw_name);
    fclose(file);
}

/* One that root has taken is of no use to the user, which whoever opens it is told. */
static bool is_directory_of(const char *path, uint32_t uid)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           (status.st_uid == uid || status.st_uid == 0);
}

static int is_store_name(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static sekali_result list_users_stores(const char *entry, store_visitor *visit, void *context)
{
    char directory[USER_PATH_SIZE], owner[OWNER_SIZE], path[PATH_MAX];
    uint32_t uid = (uint32_t)strtoul(entry + strlen(USER_DIRECTORY_PREFIX), NULL, 10);
    snprintf(directory, sizeof directory, NAMED_STORES "/" USER_DIRECTORY_PREFIX "%" PRIu32, uid);
    /* Anyone can make a directory of any name here. */
    if (strcmp(directory + sizeof NAMED_STORES, entry) != 0 || !is_directory_of(directory, uid) ||
        (geteuid() != 0 && geteuid() != uid))
        return SEKALI_OK;
    struct dirent **names;
    int count = scandir(directory, &names, is_store_name, versionsort);
    sekali_result result = SEKALI_OK;
    name_user(uid, owner);
    for (int i = 0; i < count; free(names[i++])) {
        snprintf(path, sizeof path, "%s/%s", directory, names[i]->d_name);
        if (result == SEKALI_OK && is_directory_of(path, uid) &&
            visit(context, &(sekali_store_info){path, names[i]->d_name, owner, uid}) != 0)
            result = SEKALI_INTERRUPTED;
    }
    if (count >= 0)
        free(names);
    return result;
}

static int is_users_directory(const struct dirent *entry)
{
    return !strncmp(entry->d_name, USER_DIRECTORY_PREFIX, strlen(USER_DIRECTORY_PREFIX));
}

sekali_result sekali_list_stores(store_visitor *visit, void *context)
{
    if (sekali_is_disabled())
        return SEKALI_DISABLED;
    struct dirent **users;
    int count = scandir(NAMED_STORES, &users, is_users_directory, versionsort);
    if (count < 0)
        return SEKALI_UNUSABLE;
    sekali_result result = SEKALI_OK;
    for (int i = 0; i < count; free(users[i++]))
        if (result == SEKALI_OK)
            result = list_users_stores(users[i]->d_name, visit, context);
    free(users);
    return result;
}

static sekali_result read_stored_count(struct store *store, void *count, unsigned stripe)
{
    (void)stripe;
    *(uint64_t *)count = store->control->ledger.stored;
    return SEKALI_OK;
}

static bool has_held_a_value(sekali *cache)
{
    uint64_t count = 0;
    handle_run(cache, read_stored_count, &count);
    return count > 0;
}

/* The name may be in the form USER:NAME, which only the command understands. */
static bool is_namesake(const char *name, const sekali_store_info *store)
{
    size_t size = strlen(store->owner);
    bool has_owner = !strncmp(name, store->owner, size) && name[size] == ':';
    return store->uid != geteuid() && !strcmp(store->name, has_owner ? name + size + 1 : name);
}

static int refuse_if_namesake(void *cache, const sekali_store_info *store)
{
    char why[SEKALI_TEXT_SIZE], word[LOCATION_WORD_SIZE];
    if (!is_namesake(strrchr(sekali_path(cache), '/') + 1, store))
        return 0;
    snprintf(why, sizeof why,
             "it has never held a value, but %s has a store of that name; run as that user, or "
             "give the command -s %s:%s",
             store->owner, store->owner, sekali_format_word(store->name, word, sizeof word));
    handle_set_status(cache, SEKALI_OTHER_OWNER, why);
    return 1;
}

sekali_result stores_check_removal(sekali *cache, sekali_result result)
{
    if ((result < 0 && result != SEKALI_NO_STORE) || !handle_is_named(cache) ||
        has_held_a_value(cache) || geteuid() != 0)
        return result;
    return sekali_list_stores(refuse_if_namesake, cache) == SEKALI_INTERRUPTED ? SEKALI_OTHER_OWNER
                                                                               : result;
}
