/* Turns the command's system calls into reports to its list of inputs. */
#ifndef SEKALI_WATCH_OBSERVER_H
#define SEKALI_WATCH_OBSERVER_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "calls.h"
#include "listener.h"
#include "sekali.h"

typedef struct inherited_file {
    int descriptor;
    struct stat file;
    bool is_keyed; /* an argument names it, so its content is in the key */
} inherited_file;

typedef struct observer {
    sekali_inputs *inputs;
    const char *store_path;
    sekali_value inherited; /* of inherited_file: descriptors above 2 that the command gets */
    sekali_value servers;   /* of the addresses that it listens on; see network.c */
    bool has_spoken;        /* it told the user of a privileged program */
    pid_t python_thread;    /* the last one that was found to run Python, or 0 */

    /* Of the call in hand. */
    const notification *call;
    int64_t covering_ttl_ms; /* of a nested run that made it, or negative */
} observer;

/* Lists the descriptors that a child would inherit. */
void observer_find_inherited(observer *self, char *const *words);

/* Looks at one call, which has not yet been carried out. */
void observer_see(observer *self, const notification *seen, int64_t covering_ttl_ms);

/* After the last call. */
void observer_finish(observer *self);

/* For the files of this folder. */

void observer_reject(observer *self, const char *format, ...) __attribute__((format(printf, 2, 3)));
void observer_outside(observer *self, const char *verb, const char *object);

/* As process_read(), but where we are not allowed to, nothing is stored. */
bool observer_read(observer *self, uint64_t address, void *data, size_t size);

/* Reports a path as the calling thread means it. `directory` may be AT_FDCWD. The result is the
 * same file for us, or empty. */
void observer_report(observer *self, unsigned access, int directory, const char *path,
                     char ours[PATH_MAX]);

/* Rejects the run if this descriptor of the calling thread is an inherited one. */
void observer_check_descriptor(observer *self, int descriptor);

void observe_program(observer *self, const char *typed, const char *path);
void observe_network(observer *self, const call *row);
void observe_unused_servers(observer *self);

#endif
