/* The list of what a watched command uses: how it starts, and how it is told to the user. */
#ifndef SEKALI_RUN_FOUND_H
#define SEKALI_RUN_FOUND_H

#include "reason.h"
#include "settings.h"

/* An empty list that knows the options. */
sekali_inputs *found_start(const run_settings *settings);

/* Once the command has ended with this result: adds the inputs that its calls could not show, and
 * decides where a run in another directory is to look. */
void found_finish(sekali_inputs *inputs, const run_settings *settings, const sekali_value *result);

/* Why the list kept the result out, and what mends that. */
void found_explain(const sekali_inputs *inputs, reason *why);

#endif
