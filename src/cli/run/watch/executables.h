#ifndef SEKALI_WATCH_EXECUTABLES_H
#define SEKALI_WATCH_EXECUTABLES_H

#include "observing.h"

void observe_program(observer *self, const char *typed, const char *path);

#endif
