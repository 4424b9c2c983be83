/* Standard input under --stdin. */
#ifndef SEKALI_RUN_SPOOL_H
#define SEKALI_RUN_SPOOL_H

#include "reason.h"

typedef enum spool_outcome {
    SPOOLED,        /* descriptor 0 is a regular file of our own, at its start */
    SPOOL_STREAMED, /* it could not be kept, and descriptor 0 gives all of it, once */
    SPOOL_LOST      /* the command must not run */
} spool_outcome;

/* Reads it to its end, in bounded memory. */
spool_outcome spool_stdin(reason *why);

#endif
