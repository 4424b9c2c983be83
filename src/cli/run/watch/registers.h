/* The system call at which a traced thread has stopped for a signal. The only code that depends on
 * the processor. */
#ifndef SEKALI_WATCH_REGISTERS_H
#define SEKALI_WATCH_REGISTERS_H

#include <linux/seccomp.h>
#include <stdbool.h>
#include <sys/types.h>

#if defined __x86_64__ || defined __aarch64__
#define REGISTERS_ARE_KNOWN true
#else
#define REGISTERS_ARE_KNOWN false
#endif

/* The kernel's own error numbers, which only a tracer sees. */
enum {
    ERESTARTSYS = 512, /* becomes EINTR if a handler without SA_RESTART runs */
    ERESTARTNOINTR = 513,
    ERESTARTNOHAND = 514 /* becomes EINTR if any handler runs */
};

typedef enum call_state {
    NOT_IN_CALL,
    CALL_INTERRUPTED, /* it fails with EINTR, unless the handler has SA_RESTART */
    CALL_RETURNED     /* its first argument may be lost */
} call_state;

typedef struct stopped_call {
    call_state state;
    struct seccomp_data data; /* but for `arch` */
    long result;
} stopped_call;

stopped_call registers_read_call(pid_t thread);

/* Has an interrupted call begin again after the handler, whatever its flags. False if that can be
 * done only from inside the handler: step into it, and then use registers_restart_in_handler(). */
bool registers_restart(pid_t thread);
void registers_restart_in_handler(pid_t thread, const struct seccomp_data *interrupted);

/* For a call that has returned EINTR. It does nothing where the first argument is lost. */
void registers_restart_unless_handled(pid_t thread);

#endif
