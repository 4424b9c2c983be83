/* Starting a thread that none of the application's signals reaches. */
#ifndef SEKALI_THREAD_H
#define SEKALI_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* `attributes` may be NULL. */
static inline bool thread_start(pthread_t *thread, const pthread_attr_t *attributes,
                                void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error == 0;
}

#endif
