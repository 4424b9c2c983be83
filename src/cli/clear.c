/* sekali clear and invalidate: ending many entries at once. */
#include <string.h>

#include "message.h"
#include "outcome.h"
#include "owner.h"
#include "subcommands.h"
#include "survey.h"

/* No failure, so that a deploy script works after a reboot. */
static int conclude_removal(sekali *cache, const char *action, sekali_result result)
{
    if (result == SEKALI_NO_STORE) {
        say("nothing to %s: there is no store at %s", action, sekali_path(cache));
        suggest_stores(sekali_path(cache));
    }
    return conclude(cache, action, result == SEKALI_NO_STORE ? SEKALI_OK : result);
}

static bool has_pooled_namespaces(sekali *cache)
{
    sekali_stats *stats;
    bool has_them = sekali_stats_read(cache, SEKALI_POOLED_NAMESPACE, &stats) == SEKALI_OK &&
                    stats->namespace_count > 0;
    sekali_stats_free(stats);
    return has_them;
}

static int clear_main(int argc, char **argv)
{
    arguments given = parse_arguments(&clear_subcommand, argc, argv, NULL);
    sekali *cache = open_to_use(&given, SEKALI_OPEN_EXISTING);
    if (given.name_space && !sekali_has_upstream() && !has_pooled_namespaces(cache))
        warn_if_unknown(cache, given.name_space);
    return conclude_removal(cache, "clear", sekali_clear(cache, given.name_space));
}

static int invalidate_main(int argc, char **argv)
{
    arguments given = parse_arguments(&invalidate_subcommand, argc, argv, NULL);
    if (!given.operand_count)
        usage_error(&invalidate_subcommand, "invalidate needs one or more tags");
    if (given.name_space)
        usage_error(&invalidate_subcommand, "a tag reaches every namespace, so -n does not apply");
    sekali *cache = open_to_use(&given, SEKALI_OPEN_EXISTING);
    sekali_result result = SEKALI_OK;
    for (char **tag = given.operands; *tag && result == SEKALI_OK; tag++)
        result = sekali_invalidate(cache, *tag, strlen(*tag));
    return conclude_removal(cache, "invalidate", result);
}

const subcommand clear_subcommand = {
    .name = "clear",
    .summary = "end every entry, or with -n those of one namespace",
    .details = "It takes effect at once, also on computations under way. Later writes reuse the\n"
               "RAM, and 'sekali prune' gives it back.\n",
    .main = clear_main,
};

const subcommand invalidate_subcommand = {
    .name = "invalidate",
    .summary = "end every entry that has one of these tags",
    .operands = "TAG...",
    .details = "It takes effect at once, also on computations under way.\n",
    .main = invalidate_main,
};
