#include "entries/worth.h"

#include "store/log.h"

#include <math.h>

enum {
    LEVELS_A_DOUBLING = 4,
    LEAST_WORTH_LOG2 = -48,
    FADE_DIVISOR = 10,
    MOST_IDLE_LAPS = 63,
};

static const float COSTLY_SECONDS = 0.5F;
/* Any miss costs about this much, which also drowns the noise in short measurements. */
static const float LEAST_COST_SECONDS = 100e-6F;
static const float KEPT_SHARE = 0.8F;

unsigned worth_first_uses(const struct head *head, unsigned earlier_uses)
{
    return (unsigned)max_u64(earlier_uses, head->compute_seconds >= COSTLY_SECONDS ? ONE_USE : 0);
}

unsigned worth_level(const struct head *head)
{
    if (head->uses == 0)
        return 0;
    float cost = LEAST_COST_SECONDS + ldexpf(head->compute_seconds, -(int)head->idle_laps);
    float worth = (float)head->uses / ONE_USE * cost / (float)head_footprint(head);
    float level = (log2f(worth) - LEAST_WORTH_LOG2) * LEVELS_A_DOUBLING;
    return level >= WORTH_LEVELS ? WORTH_LEVELS - 1 : level >= 1 ? (unsigned)level : 1;
}

void worth_age(struct head *head, bool was_hit_lately)
{
    head->uses -= head->uses / FADE_DIVISOR;
    head->idle_laps = was_hit_lately ? 0 : min_u64(head->idle_laps + 1, MOST_IDLE_LAPS);
}

void worth_follow_laps(const struct store *store)
{
    struct worth_histogram *histogram = &store->control->worth;
    uint64_t start = log_start(store);
    if (start >= histogram->lap_start && start < histogram->lap_end &&
        histogram->lap_end <= log_end(store))
        return;
    memcpy(histogram->last_bytes, histogram->bytes, sizeof histogram->bytes);
    memset(histogram->bytes, 0, sizeof histogram->bytes);
    histogram->lap_start = start;
    histogram->lap_end = log_end(store);
    histogram->file_bytes = (float)store->control->ledger.value_file_bytes;
    histogram->met_file_bytes = 0;
}

void worth_note(const struct store *store, const struct head *head, unsigned level)
{
    struct worth_histogram *histogram = &store->control->worth;
    histogram->bytes[level] += (float)head_footprint(head);
    histogram->met_file_bytes += head_has_file(head) ? (float)head->size : 0;
}

/* What this lap has yet to meet is taken to be like the last lap. */
struct threshold worth_threshold(const struct store *store, uint64_t store_bytes)
{
    const struct worth_histogram *histogram = &store->control->worth;
    float files_ahead = fmaxf(histogram->file_bytes - histogram->met_file_bytes, 0);
    float ahead = ((float)(histogram->lap_end - log_start(store)) + files_ahead) /
                  ((float)(histogram->lap_end - histogram->lap_start) + histogram->file_bytes);
    float room = KEPT_SHARE * (float)store_bytes;
    for (unsigned level = WORTH_LEVELS - 1; level > 0; level--) {
        float bytes = histogram->bytes[level] + ahead * histogram->last_bytes[level];
        if (bytes > room)
            return (struct threshold){level, room / bytes};
        room -= bytes;
    }
    return (struct threshold){1, 1};
}

/* The check differs each time that the entry is written, so it serves as a random number. */
bool worth_passes(struct threshold threshold, const struct head *head, unsigned level)
{
    return level > threshold.level ||
           (level == threshold.level && (float)head->check <= threshold.share * 0x1p32F);
}
