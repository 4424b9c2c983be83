#ifndef SEKALI_WATCH_DESCRIPTORS_H
#define SEKALI_WATCH_DESCRIPTORS_H

#include "observing.h"

/* Lists the descriptors that a child would inherit. */
void observer_find_inherited(observer *self, char *const *words);

/* Rejects the run if this descriptor of the caller is an inherited one. */
void observer_check_descriptor(observer *self, int descriptor);
void observe_descriptor_call(observer *self, const call *row);

#endif
