/* The descriptor from which the filter's calls are taken and answered. */
#ifndef SEKALI_WATCH_LISTENER_H
#define SEKALI_WATCH_LISTENER_H

#include <stdbool.h>
#include <stdint.h>

#include "seccomp_abi.h"

typedef struct seccomp_notif notification;

/* From the child, which has the filter by now. A negative listener sends errno instead. */
bool listener_send(int socket, int listener);

/* The listener, or -1 with errno set. */
int listener_receive(int socket);

bool listener_take(int listener, notification *taken);

/* Lets a call go on. */
void listener_resume(int listener, uint64_t id);

/* Ends a call without carrying it out. A negative result is an errno. */
void listener_answer(int listener, uint64_t id, long result);

/* Gives the caller a copy of our descriptor. Returns its number there, or -1. */
int listener_give(int listener, uint64_t id, int descriptor);

/* Whether the last process under the filter has ended, or does within that time. */
bool listener_is_unused(int listener, int timeout_ms);

#endif
