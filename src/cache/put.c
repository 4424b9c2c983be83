#include "cache/put.h"

#include "cache/handle.h"
#include "entries/namespaces.h"
#include "entries/remove.h"
#include "store/counters.h"
#include "system/copy_piece.h"

#include <stdlib.h>

struct put {
    const sekali_key *key;
    struct new_entry *new_entry;
    sekali_cause cause;
};

void put_count_unstored(const struct store *store, unsigned space, sekali_result why)
{
    if (why == SEKALI_TOO_LARGE)
        count(store, space, SEKALI_UNSTORED_TOO_LARGE);
    else if (why == SEKALI_INPUT_CHANGED)
        count(store, space, SEKALI_UNSTORED_INPUT_CHANGED);
    else if (why == SEKALI_OK || why == SEKALI_NEEDS_TTL || why == SEKALI_EDITS_INPUT ||
             why == SEKALI_APPENDS || why == SEKALI_INPUTS_UNKNOWN)
        count(store, space, SEKALI_UNSTORED_DECLINED);
    else if (why != SEKALI_SUPERSEDED)
        count(store, space, SEKALI_UNSTORED_TROUBLE);
}

static sekali_result write_entry(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct put *put = argument;
    struct head *head = &put->new_entry->head;
    size_t size;
    const char *name = key_namespace(put->key, &size);
    /* Reusing a row now would void a result whose version was taken before. */
    head->space =
        head->is_computed ? namespace_claim(store, name, size) : key_space(store, put->key);
    if (head->space == SPACE_POOLED)
        new_entry_set_namespace_tag(put->new_entry, key_namespace_tag(put->key));
    sekali_result result = entry_write(store, put->new_entry);
    struct diagnosis_subject subject = namespace_subject(store, head->space);
    /* A writer that stalled may have lost its row, and no clear would find its entry there. */
    if (result == SEKALI_OK && !subject.pooled &&
        namespace_claim(store, name, size) != head->space) {
        entry_remove_version(&(struct writer){.store = store}, head, GHOST_OTHER);
        return SEKALI_BUSY;
    }
    if (result == SEKALI_TOO_LARGE)
        diagnosis_note_too_large(&subject, head->size);
    if (result == SEKALI_OK) {
        struct diagnosis_result stored = {head->value_sum, head->size, put->cause,
                                          put->new_entry->origin};
        count(store, head->space, SEKALI_STORED);
        diagnosis_note_result(&subject, put->key, &stored);
    } else if (result < 0 && result != SEKALI_DAMAGED) {
        put_count_unstored(store, head->space, result);
    }
    return result;
}

bool buffers_are_valid(const sekali_buffer *buffers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!buffers || (!buffers[i].data && buffers[i].size > 0))
            return false;
    }
    return true;
}

static sekali_result run_put(sekali *cache, struct put *put)
{
    sekali_result result = handle_run_writer(cache, write_entry, put);
    if (result == SEKALI_OK)
        handle_note_health(cache);
    return result;
}

/* The caller's memory is never read under the guard, where a fault would pass for damage to the
 * store. A value for the log is copied first, and one for a file is read by the kernel. */
sekali_result put_entry(sekali *cache, const sekali_key *key, struct new_entry *new_entry,
                        sekali_cause cause)
{
    enum { STACK_BYTES = 4096 };
    unsigned char on_stack[STACK_BYTES];
    struct put put = {key, new_entry, cause};
    size_t size = new_entry->head.size;
    unsigned char *copy = size <= sizeof on_stack ? on_stack : NULL;
    if (head_has_file(&new_entry->head) || (!copy && !(copy = malloc(size))))
        return run_put(cache, &put);
    for (size_t i = 0, done = 0; i < new_entry->buffer_count; done += new_entry->buffers[i++].size)
        copy_piece(copy + done, new_entry->buffers[i].data, new_entry->buffers[i].size);
    struct new_entry copied = *new_entry;
    copied.buffers = &(sekali_buffer){copy, size};
    copied.buffer_count = 1;
    put.new_entry = &copied;
    sekali_result result = run_put(cache, &put);
    if (copy != on_stack)
        free(copy);
    return result;
}

static sekali_result read_largest(struct store *store, void *largest, unsigned stripe)
{
    (void)stripe;
    *(uint64_t *)largest = entry_largest_value(store);
    return SEKALI_OK;
}

uint64_t sekali_max_value_size(sekali *cache)
{
    uint64_t largest = 0;
    handle_run(cache, read_largest, &largest);
    return largest;
}
