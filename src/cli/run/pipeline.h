/* Finds out when waiting would deadlock a pipeline, as in `rev | cut -f1 | rev`. */
#ifndef SEKALI_RUN_PIPELINE_H
#define SEKALI_RUN_PIPELINE_H

#include <stdbool.h>
#include <sys/types.h>

/* Whether a chain of pipes leads from our output to its input, or from its output to ours. */
bool shares_pipeline_with(pid_t other);

#endif
