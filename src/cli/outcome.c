/* Reports how a subcommand ended. Trouble is never silent, and never exits 0. */
#include "outcome.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "message.h"
#include "options.h"
#include "spelling.h"
#include "survey.h"

const char *store_word(const sekali *cache)
{
    static char word[SEKALI_WORD_SIZE(PATH_MAX)];
    return sekali_format_word(sekali_path(cache), word, sizeof word);
}

void warn_if_other_size(sekali *cache, uint64_t max_size)
{
    char size[SEKALI_UNIT_TEXT_SIZE];
    uint64_t largest = max_size ? sekali_max_value_size(cache) : 0;
    if (largest && largest != max_size / 2)
        say("the store keeps its limit of %s; to change it, run: sekali resize -s %s %" PRIu64,
            sekali_format_size(2 * largest, size), store_word(cache), max_size);
}

void warn_of_trouble(sekali *cache)
{
    char text[SEKALI_TEXT_SIZE];
    if (sekali_status(cache) != SEKALI_OK)
        say("%s", sekali_status_text(cache, text));
}

int report_trouble(sekali *cache, const char *action, sekali_result result)
{
    char text[SEKALI_TEXT_SIZE];
    sekali_result status = sekali_status(cache);
    say("cannot %s: %s", action,
        status != SEKALI_OK ? sekali_status_text(cache, text) : sekali_describe(result));
    if (status == SEKALI_NO_STORE)
        suggest_stores(sekali_path(cache));
    return status == SEKALI_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}

int conclude(sekali *cache, const char *action, sekali_result result)
{
    int status = finish_output(result == SEKALI_OK ? EXIT_SUCCESS : EXIT_FAILURE);
    if (result != SEKALI_OK && result != SEKALI_INTERRUPTED)
        status = report_trouble(cache, action, result);
    sekali_close(cache);
    return status;
}

int conclude_lookup(sekali *cache, const char *action, sekali_result result)
{
    if (result == SEKALI_MISS || result == SEKALI_NO_STORE)
        result = SEKALI_INTERRUPTED;
    return conclude(cache, action, result == SEKALI_HIT ? SEKALI_OK : result);
}

bool warn_if_unknown(sekali *cache, const char *name_space)
{
    sekali_stats *stats;
    if (!name_space || sekali_stats_read(cache, name_space, &stats) != SEKALI_OK)
        return false;
    bool is_known = stats->namespace_count > 0;
    sekali_stats_free(stats);
    if (is_known || sekali_stats_read(cache, NULL, &stats) != SEKALI_OK)
        return false;

    spelling guess = {.typed = name_space, .typed_size = strlen(name_space)};
    for (size_t i = 0; i < stats->namespace_count; i++)
        spelling_consider(&guess, stats->namespaces[i].name);
    bool has_pool = stats->namespace_count > SEKALI_MAX_NAMESPACES;
    if (has_pool)
        say("cannot single out '%s': namespaces after the first %d are pooled as '%s'", name_space,
            SEKALI_MAX_NAMESPACES, SEKALI_POOLED_NAMESPACE);
    else if (guess.best)
        say("the store has no namespace '%s'; did you mean '%s'?", name_space, guess.best);
    else
        say("the store has no namespace '%s'", name_space);
    sekali_stats_free(stats);
    return has_pool;
}
