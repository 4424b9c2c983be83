/* The subcommands. Each is defined beside its code. */
#ifndef SEKALI_CLI_SUBCOMMANDS_H
#define SEKALI_CLI_SUBCOMMANDS_H

#include "options.h"

extern const subcommand run_subcommand;
extern const subcommand get_subcommand, put_subcommand, add_subcommand, del_subcommand;
extern const subcommand increment_subcommand, touch_subcommand, ttl_subcommand;
extern const subcommand clear_subcommand, invalidate_subcommand;
extern const subcommand ls_subcommand, stats_subcommand, top_subcommand, doctor_subcommand;
extern const subcommand stores_subcommand, prune_subcommand, resize_subcommand;

#endif
