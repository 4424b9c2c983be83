#ifndef SEKALI_WATCH_NETWORK_H
#define SEKALI_WATCH_NETWORK_H

#include "observing.h"

void observe_network(observer *self, const call *row);
void observe_unused_servers(observer *self);

#endif
