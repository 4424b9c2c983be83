/* What a process is told about itself. Storing and checking both ask here. */
#ifndef SEKALI_INPUTS_PROCESS_H
#define SEKALI_INPUTS_PROCESS_H

#include "sekali.h"

#include <stdbool.h>

/* The data of a FOUND_PROCESS. False if the name is unknown, or memory runs out. */
bool process_facts(const char *name, unsigned char digest[SEKALI_DIGEST_SIZE]);

#endif
