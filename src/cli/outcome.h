/* Turns the library's results into messages and exit statuses. */
#ifndef SEKALI_CLI_OUTCOME_H
#define SEKALI_CLI_OUTCOME_H

#include <stdbool.h>

#include "allocate.h"
#include "sekali.h"

/* The store's path, to follow -s in a command that is printed. The buffer is static. */
const char *store_word(const sekali *cache);

/* Says "cannot ACTION: CAUSE". Returns the exit status. */
int report_trouble(sekali *cache, const char *action, sekali_result result);

/* Ends a subcommand: flushes its output, reports any trouble and closes the handle. Whoever gives
 * SEKALI_INTERRUPTED has said why, or has lost the output. Returns the exit status. */
int conclude(sekali *cache, const char *action, sekali_result result);

/* Warns of a namespace that the store has not seen, since a typo would look like an empty one.
 * Returns true if it may have entries all the same, among the pooled namespaces. */
bool warn_if_unknown(sekali *cache, const char *name_space);

/* For --max-size, which only a new store obeys. */
void warn_if_other_size(sekali *cache, uint64_t max_size);

/* As conclude(), for a hit, or for a miss that exits 1 silently. */
int conclude_lookup(sekali *cache, const char *action, sekali_result result);

/* For trouble that did not keep the subcommand from its work. */
void warn_of_trouble(sekali *cache);

#endif
