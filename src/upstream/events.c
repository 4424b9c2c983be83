#include "upstream/events.h"

#include "entries/namespaces.h"
#include "entries/proof.h"
#include "entries/remove.h"
#include "store/counters.h"
#include "system/clock.h"
#include "system/host.h"

#include <unistd.h>

enum { TURN_MS = 50, TURN_POLL_US = 50, ROWS_FOR_KEYS = 192 };

enum { TICKET_FREE, TICKET_BEING_WRITTEN };

struct event event_of_key(const struct key_id *id)
{
    return (struct event){.kind = EVENT_KEY, .id = *id};
}

struct event event_of_tag(uint64_t hash)
{
    struct event event = {.kind = EVENT_TAG};
    event.tag = hash;
    return event;
}

struct event event_of_namespace(uint64_t hash)
{
    if (hash == ALL_NAMESPACES)
        return (struct event){.kind = EVENT_ALL};
    struct event event = {.kind = EVENT_NAMESPACE};
    event.tag = tag_of_namespace(hash);
    event.namespace_hash = hash;
    return event;
}

/* Remembered digests stay. So do manifests, whose results go. */
static sekali_result drop_all(const struct store *store)
{
    return cutoffs_clear(store, 0, SPACE_INTERNAL);
}

sekali_result event_apply(struct store *store, const struct event *event)
{
    struct writer writer = {.store = store, .skips_syncs = true};
    if (event->spared == proof_origin(store))
        return SEKALI_OK;
    switch (event->kind) {
    case EVENT_KEY:
        return entry_delete(&writer, &event->id, NULL);
    case EVENT_TAG:
        return cutoffs_invalidate(store, event->tag);
    case EVENT_NAMESPACE:
        return namespace_clear(store, event->namespace_hash);
    default:
        return drop_all(store);
    }
}

static void raise_to(_Atomic uint64_t *number, uint64_t least)
{
    for (uint64_t known = *number; known < least;)
        if (atomic_compare_exchange_weak(number, &known, least))
            return;
}

static sekali_result apply_news(struct store *store, const struct news *news)
{
    struct upstream_state *state = &store->control->upstream;
    size_t count = news->events.size / sizeof(struct event);
    sekali_result result = SEKALI_OK;
    if (!news->is_whole || state->position < news->last - count) {
        if (state->position != news->asked_from && state->position >= news->last)
            return SEKALI_OK;
        state->begun = news->last;
        if ((result = drop_all(store)) == SEKALI_OK)
            state->position = news->last;
        return result;
    }
    for (size_t i = 0; i < count && result == SEKALI_OK; i++) {
        uint64_t number = news->last - count + 1 + i;
        struct event event;
        if (number <= state->position)
            continue;
        memcpy(&event, (const char *)news->events.data + i * sizeof event, sizeof event);
        raise_to(&state->begun, number);
        if ((result = event_apply(store, &event)) == SEKALI_OK)
            raise_to(&state->position, number);
    }
    return result == SEKALI_OK ? store_sync(store) : result;
}

/* Callers take turns, or a slow one would end computations that began after the event. A turn runs
 * out, so one that is killed holds up nobody for long. */
sekali_result events_apply(struct store *store, const struct news *news)
{
    struct upstream_state *state = &store->control->upstream;
    if (news->is_whole && state->position >= news->last)
        return SEKALI_OK;
    uint64_t mine;
    for (;; usleep(TURN_POLL_US)) {
        uint64_t other = state->turn_ms;
        mine = (uint64_t)clock_ms(CLOCK_BOOTTIME) + TURN_MS;
        if (mine - other >= TURN_MS &&
            atomic_compare_exchange_strong(&state->turn_ms, &other, mine))
            break;
    }
    sekali_result result = apply_news(store, news);
    atomic_compare_exchange_strong(&state->turn_ms, &mine, 0);
    return result;
}

static struct event read_row(const struct unsent_event *row)
{
    uint64_t words[EVENT_WORDS];
    struct event event;
    for (size_t i = 0; i < EVENT_WORDS; i++)
        words[i] = row->words[i];
    memcpy(&event, words, sizeof event);
    return event;
}

/* An event that is there already gets a new ticket, so a request under way does not forget it. */
static bool write_row(struct unsent_event *row, const uint64_t *words, uint64_t ticket)
{
    uint64_t old = row->ticket;
    bool is_same = old > TICKET_BEING_WRITTEN;
    for (size_t i = 0; is_same && i < EVENT_WORDS; i++)
        is_same = row->words[i] == words[i];
    if (is_same)
        return atomic_compare_exchange_strong(&row->ticket, &old, ticket);
    if (old != TICKET_FREE ||
        !atomic_compare_exchange_strong(&row->ticket, &old, TICKET_BEING_WRITTEN))
        return false;
    for (size_t i = 0; i < EVENT_WORDS; i++)
        row->words[i] = words[i];
    row->ticket = ticket;
    return true;
}

static bool write_event(struct upstream_state *state, struct event event)
{
    uint64_t words[EVENT_WORDS], ticket = host_random() | 2;
    size_t rows = event.kind == EVENT_KEY ? ROWS_FOR_KEYS : UNSENT_EVENTS;
    memcpy(words, &event, sizeof words);
    for (size_t at = 0; at < rows; at++) {
        if (write_row(&state->unsent[at], words, ticket))
            return true;
    }
    return false;
}

void unsent_add(const struct store *store, const struct event *event, const sekali_key *key)
{
    struct upstream_state *state = &store->control->upstream;
    size_t size;
    const char *name = key_namespace(key, &size);
    if (!write_event(state, *event) &&
        !(key && write_event(state, event_of_namespace(namespace_hash(name, size)))))
        state->overflow = host_random();
    state->noted++;
    store_sync(store);
}

bool unsent_exist(const struct store *store)
{
    return store->control->upstream.noted != store->control->upstream.sent;
}

void unsent_read(const struct store *store, struct unsent *unsent)
{
    const struct upstream_state *state = &store->control->upstream;
    unsent->noted = state->noted;
    unsent->overflow = state->overflow;
    unsent->count = 0;
    for (size_t at = 0; at < UNSENT_EVENTS; at++) {
        unsent->tickets[at] = state->unsent[at].ticket;
        if (unsent->tickets[at] > TICKET_BEING_WRITTEN)
            unsent->events[unsent->count++] = read_row(&state->unsent[at]);
    }
    if (unsent->overflow) {
        unsent->events[0] = event_of_namespace(ALL_NAMESPACES);
        unsent->count = 1;
    }
}

void unsent_forget(const struct store *store, const struct unsent *sent)
{
    struct upstream_state *state = &store->control->upstream;
    for (size_t at = 0; at < UNSENT_EVENTS; at++) {
        uint64_t ticket = sent->tickets[at];
        if (ticket > TICKET_BEING_WRITTEN)
            atomic_compare_exchange_strong(&state->unsent[at].ticket, &ticket, TICKET_FREE);
    }
    atomic_compare_exchange_strong(&state->overflow, &(uint64_t){sent->overflow}, 0);
    state->sent = sent->noted;
}
