#ifndef SEKALI_WATCH_FILE_CALLS_H
#define SEKALI_WATCH_FILE_CALLS_H

#include "observing.h"

void observe_file_call(observer *self, const call *row);

#endif
