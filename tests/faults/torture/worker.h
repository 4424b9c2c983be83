/* One of the torture's processes: threads that use the store at random and check what they get. */
#ifndef TORTURE_WORKER_H
#define TORTURE_WORKER_H

#include "torture/model.h"

#define SMALLEST_LIMIT SEKALI_SMALLEST_STORE
#define LARGEST_LIMIT (3 * SEKALI_SMALLEST_STORE)

/* A store that is made anew has the smallest limit. */
sekali *worker_open(const struct model *model);

/* Returns when the model says that it is over. */
void worker_run(struct model *model, unsigned worker, uint64_t seed);

#endif
