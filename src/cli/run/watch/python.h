#ifndef SEKALI_WATCH_PYTHON_H
#define SEKALI_WATCH_PYTHON_H

#include "observing.h"

/* Gives `access`, with SEKALI_PATH_BY_PYTHON where that applies. */
unsigned observe_python(observer *self, unsigned access, const char *path);

#endif
