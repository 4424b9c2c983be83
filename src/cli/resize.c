/* sekali resize: changes the limit of a store that exists. */
#include "outcome.h"
#include "owner.h"
#include "subcommands.h"

static int resize_main(int argc, char **argv)
{
    arguments given = parse_arguments(&resize_subcommand, argc, argv, NULL);
    if (given.operand_count != 1)
        usage_error(&resize_subcommand, "resize needs one size, such as 512M");
    if (given.name_space)
        usage_error(&resize_subcommand, "the limit is the whole store's; a namespace has none");
    uint64_t max_size = parse_store_size(&resize_subcommand, "resize", given.operands[0]);

    sekali *cache = open_as_owner(given.store);
    sekali_result result = sekali_resize(cache, max_size);
    char size[SEKALI_UNIT_TEXT_SIZE];
    if (result == SEKALI_OK)
        printf("The limit is now %s.\n", sekali_format_size(max_size, size));
    return conclude(cache, "resize", result);
}

const subcommand resize_subcommand = {
    .name = "resize",
    .summary = "change the size limit while the store is in use",
    .operands = "SIZE",
    .details = "SIZE is from 4M to 64G. What no longer fits is evicted.\n",
    .main = resize_main,
};
