#include "store/log_read.h"

uint64_t log_skip_gap(const struct store *store, uint64_t position)
{
    for (unsigned i = 0; i < store->file_count; i++) {
        const struct table_header *header = &store->files[i].header;
        if (position >= header->previous_end || i == 0)
            position = max_u64(position, header->first_block * store->block_bytes);
    }
    return position;
}

uint64_t log_end(const struct store *store)
{
    return log_skip_gap(store, store->control->ledger.end);
}

bool log_may_have_moved(const struct store *store, uint64_t position, uint64_t end)
{
    return position > end - end % store->block_bytes && log_end(store) != end;
}
