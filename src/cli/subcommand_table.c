#include "subcommand_table.h"

#include <string.h>

#include "subcommands.h"

const subcommand *const subcommands[] = {
    &run_subcommand,
    &get_subcommand,
    &put_subcommand,
    &add_subcommand,
    &del_subcommand,
    &increment_subcommand,
    &touch_subcommand,
    &ttl_subcommand,
    &clear_subcommand,
    &invalidate_subcommand,
    &ls_subcommand,
    &stores_subcommand,
    &stats_subcommand,
    &top_subcommand,
    &doctor_subcommand,
    &prune_subcommand,
    &resize_subcommand,

    NULL,
};

const subcommand *find_subcommand(const char *name)
{
    for (const subcommand *const *command = subcommands; *command; command++)
        if (!strcmp(name, (*command)->name))
            return *command;
    return NULL;
}
