/* Takes over the entries of a format 1 store in the same directory. */
#ifndef SEKALI_FORMAT1_H
#define SEKALI_FORMAT1_H

#include "store/store.h"

/* Its size limit, or 0 if there is no such store. */
uint64_t format1_size(const struct location *location);

/* One process's try at a pending import. NULL if memory runs out. */
struct import *import_new(void);
void import_free(struct import *import);

/* A step for handle_run(). SEKALI_OK also if another process is at it. */
sekali_result import_step(struct store *store, void *import, unsigned stripe);

/* Whether the step is to be run again. */
bool import_has_more(const struct import *import);

/* Why a format 1 store that is still there was not imported, or SEKALI_OK. Needs a guard. */
sekali_result import_refusal(const struct store *store, char why[SEKALI_TEXT_SIZE]);

#endif
