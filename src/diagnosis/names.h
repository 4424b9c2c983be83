/* The text of field names, kept once for all namespaces and found by id. */
#ifndef SEKALI_DIAGNOSIS_NAMES_H
#define SEKALI_DIAGNOSIS_NAMES_H

#include "diagnosis/block.h"

/* Never 0. */
uint32_t names_id(const char *name, size_t size);

/* The name as it is shown: a long one is cut short, with a suffix that keeps it distinct. */
void names_shorten(const char *name, size_t size, char text[DIAGNOSIS_NAME_SIZE]);

/* Keeps the name if there is room, or at another name's cost if `insist`. */
void names_keep(struct block *block, const char *name, size_t size, bool insist);

/* False, with a placeholder in `text`, for a name that was never kept or has been overwritten. */
bool names_read(struct block *block, uint32_t id, char text[DIAGNOSIS_NAME_SIZE]);

#endif
