#ifndef SEKALI_WATCH_HABITS_H
#define SEKALI_WATCH_HABITS_H

#include "observing.h"

/* The SEKALI_PATH_* bits that this program adds to an access. */
unsigned habits_of_caller(observer *self, unsigned access, const char *path);

#endif
