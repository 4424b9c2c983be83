#ifndef SEKALI_WATCH_POLLS_H
#define SEKALI_WATCH_POLLS_H

#include "observing.h"

void observe_poll(observer *self, const call *row);
void observe_stat_of_stdin(observer *self, const char *path);

#endif
