/* The handles that a worker keeps from one request to the next. A store that a Cache object uses
 * is never closed. */
#include "php_sekali.h"

/* Bounds the descriptors and mappings of a worker that serves many sites. */
enum { MAX_IDLE_STORES = 32 };

const char *ext_absolute_path(const char *path, char buffer[MAXPATHLEN])
{
    /* A thread-safe PHP has its own idea of the directory, which the library cannot see. */
    if (path[0] == '/')
        return path;
    if (!VCWD_GETCWD(buffer, MAXPATHLEN))
        return NULL;
    strlcat(buffer, "/", MAXPATHLEN);
    return strlcat(buffer, path, MAXPATHLEN) < MAXPATHLEN ? buffer : NULL;
}

static void note_trouble(void *context, sekali_result trouble, const char *message)
{
    (void)trouble;
    struct ext_store *store = context;
    strlcpy(store->trouble, message, sizeof store->trouble);
}

static struct ext_store *open_store(const char *name, uid_t owner, uint64_t max_size)
{
    size_t name_size = strlen(name) + 1;
    struct ext_store *store = pecalloc(1, sizeof *store + name_size, true);
    memcpy(store->name, name, name_size);
    store->owner = owner;
    store->max_size = max_size;

    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = max_size;
    options.flags = SEKALI_G(fault_guard) ? 0 : SEKALI_OPEN_NO_FAULT_GUARD;
    options.log = note_trouble;
    options.context = store;
    store->handle = sekali_open(name, &options);
    return store;
}

static void close_first(struct ext_store **link)
{
    struct ext_store *store = *link;
    *link = store->next;
    sekali_close(store->handle);
    pefree(store, true);
}

static void close_surplus(void)
{
    size_t idle = 0;
    for (struct ext_store **link = &SEKALI_G(stores); *link;) {
        if ((*link)->users == 0 && ++idle > MAX_IDLE_STORES)
            close_first(link);
        else
            link = &(*link)->next;
    }
}

static struct ext_store *unlink_match(const char *name, uid_t owner, uint64_t max_size)
{
    for (struct ext_store **link = &SEKALI_G(stores); *link; link = &(*link)->next) {
        struct ext_store *store = *link;
        if (store->owner == owner && store->max_size == max_size && !strcmp(store->name, name)) {
            *link = store->next;
            return store;
        }
    }
    return NULL;
}

struct ext_store *ext_store_acquire(const char *name, uint64_t max_size)
{
    /* A worker must not inherit what its master opened as another user, as when preloading. */
    uid_t owner = geteuid();
    struct ext_store *store = unlink_match(name, owner, max_size);
    if (!store) {
        close_surplus();
        store = open_store(name, owner, max_size);
    }
    store->next = SEKALI_G(stores);
    SEKALI_G(stores) = store;
    store->users++;
    return store;
}

void ext_store_release(struct ext_store *store)
{
    store->users--;
}

void ext_close_stores(struct ext_store *first)
{
    while (first)
        close_first(&first);
}
