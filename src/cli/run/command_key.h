/* The key of one command. */
#ifndef SEKALI_RUN_COMMAND_KEY_H
#define SEKALI_RUN_COMMAND_KEY_H

#include "program.h"
#include "reason.h"
#include "settings.h"

typedef struct command_key {
    sekali_key *key;
    const program *stamped; /* the program, unless it counts by content */
} command_key;

/* Under --stdin, descriptor 0 is a regular file by now. Errors are left in the key. */
command_key command_key_build(const run_settings *settings, const program *executable);

/* After the command: checks the inputs that the library does not know of. */
bool command_key_still_holds(const command_key *built, reason *why);

/* Why a lookup bypassed the cache, if the key is to blame. */
void command_key_explain(const command_key *built, reason *why);

void command_key_free(command_key *built);

#endif
