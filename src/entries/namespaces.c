/* The gate keeps two processes from giving one name two rows. */
#include "entries/namespaces.h"

#include "entries/cutoffs.h"
#include "store/counters.h"
#include "store/gate.h"
#include "store/markers.h"

#include <time.h>

enum { IDLE_SECONDS = 2 };

/* The empty row that has been idle for longest, or SPACE_POOLED. */
static unsigned find_idle(const struct store *store, uint32_t now)
{
    bool is_computing[SPACES] = {false};
    sekali_flight_info flight;
    for (uint32_t position = 0; position < markers_count(store); position++)
        if (marker_is_pending(store, position))
            is_computing[marker_describe(store, position, &flight) % SPACES] = true;
    unsigned idlest = SPACE_POOLED;
    int32_t longest = IDLE_SECONDS - 1;
    for (unsigned space = 0; space < SEKALI_MAX_NAMESPACES; space++) {
        int32_t idle = (int32_t)(now - store->control->space_names[space].used_at);
        if (idle > longest && !is_computing[space] && !gauge_read(store, space, SEKALI_ENTRIES)) {
            idlest = space;
            longest = idle;
        }
    }
    return idlest;
}

static unsigned reuse(const struct store *store, const char *name, size_t size, uint32_t now)
{
    unsigned space = namespace_claim(store, name, size);
    if (space != SPACE_POOLED)
        return space;
    space = find_idle(store, now);
    if (space == SPACE_POOLED) {
        store->control->no_idle_space_at = now;
        return space;
    }
    /* The gauge can be off by an entry, which must not pass to the new name. */
    cutoffs_clear(store, space, space + 1);
    namespace_replace(store, space, name, size);
    return space;
}

unsigned namespace_claim_or_reuse(struct store *store, const char *name, size_t size)
{
    unsigned space = namespace_claim(store, name, size);
    if (space != SPACE_POOLED ||
        (size == strlen(SEKALI_POOLED_NAMESPACE) && !memcmp(name, SEKALI_POOLED_NAMESPACE, size)))
        return space;
    uint32_t now = (uint32_t)time(NULL);
    struct writer writer = {.store = store};
    if (store->control->no_idle_space_at == now || gate_is_mine(store) ||
        gate_enter(&writer) != SEKALI_OK)
        return space;
    space = reuse(store, name, size, now);
    gate_leave(&writer);
    return space;
}

unsigned key_space(struct store *store, const sekali_key *key)
{
    size_t size;
    const char *name = key_namespace(key, &size);
    return namespace_claim_or_reuse(store, name, size);
}

uint64_t namespace_hash_of_shown(const struct store *store, const char *name)
{
    if (!name)
        return ALL_NAMESPACES;
    unsigned space = namespace_find(store, name);
    return space < SPACE_POOLED ? store->control->space_hashes[space]
                                : namespace_hash(name, strlen(name));
}

sekali_result namespace_clear(const struct store *store, uint64_t hash)
{
    if (hash == ALL_NAMESPACES)
        return cutoffs_clear(store, 0, SPACES);
    const struct control *control = store->control;
    bool may_be_pooled = control->space_names[SPACE_POOLED].ready;
    for (unsigned space = 0; space < SPACE_POOLED; space++) {
        if (control->space_hashes[space] != hash)
            continue;
        cutoffs_clear(store, space, space + 1);
        may_be_pooled &= control->space_names[space].was_reused != 0;
    }
    if (hash == namespace_hash(SEKALI_POOLED_NAMESPACE, strlen(SEKALI_POOLED_NAMESPACE)))
        cutoffs_clear(store, SPACE_POOLED, SPACE_POOLED + 1);
    else if (may_be_pooled)
        cutoffs_invalidate(store, TAG_OF_UNKNOWN_NAMESPACE);
    return cutoffs_invalidate(store, tag_of_namespace(hash));
}
