/* The handles that a worker keeps from one request to the next. A store that a Cache object uses
 * is never closed. */
#include "php_sekali.h"

/* Bounds the descriptors and mappings of a worker that serves many sites. */
enum { MAX_IDLE_STORES = 32 };

char *ext_absolute_path(char *path, char buffer[MAXPATHLEN])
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

static char *copy_text(const char *text)
{
    return text ? pestrdup(text, true) : NULL;
}

static struct ext_store *open_store(const struct ext_settings *settings)
{
    struct ext_store *store = pecalloc(1, sizeof *store, true);
    store->settings = *settings;
    store->settings.name = copy_text(settings->name);
    store->settings.upstream = copy_text(settings->upstream);
    store->settings.upstream_secret = copy_text(settings->upstream_secret);

    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = settings->max_size;
    options.upstream = settings->upstream;
    options.upstream_secret = settings->upstream_secret;
    options.flags =
        SEKALI_OPEN_ONE_THREAD | (SEKALI_G(fault_guard) ? 0 : SEKALI_OPEN_NO_FAULT_GUARD);
    options.log = note_trouble;
    options.context = store;
    store->handle = sekali_open(settings->name, &options);
    return store;
}

static void close_first(struct ext_store **link)
{
    struct ext_store *store = *link;
    *link = store->next;
    sekali_close(store->handle);
    pefree(store->settings.name, true);
    pefree(store->settings.upstream, true);
    pefree(store->settings.upstream_secret, true);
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

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_settings(const struct ext_settings *a, const struct ext_settings *b)
{
    return a->user == b->user && a->max_size == b->max_size && same_text(a->name, b->name) &&
           same_text(a->upstream, b->upstream) && same_text(a->upstream_secret, b->upstream_secret);
}

static struct ext_store *unlink_match(const struct ext_settings *settings)
{
    for (struct ext_store **link = &SEKALI_G(stores); *link; link = &(*link)->next) {
        struct ext_store *store = *link;
        if (same_settings(&store->settings, settings)) {
            *link = store->next;
            return store;
        }
    }
    return NULL;
}

struct ext_store *ext_store_acquire(const struct ext_settings *settings)
{
    struct ext_store *store = unlink_match(settings);
    if (!store) {
        close_surplus();
        store = open_store(settings);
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
