/* Standard input without --stdin: passed on, and watched to learn whether the command used it. */
#ifndef SEKALI_RUN_STDIN_WATCH_H
#define SEKALI_RUN_STDIN_WATCH_H

#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

typedef enum stdin_use {
    STDIN_UNUSED,
    STDIN_ENDED, /* the command may have seen end-of-file, and nothing else */
    STDIN_READ,
    STDIN_UNKNOWN
} stdin_use;

typedef struct stdin_watch {
    stdin_use use;
    int child_end; /* to become the command's standard input, or -1 to leave it ours */
    int feed_end;
    size_t lent; /* bytes copied to the command's pipe that are still in ours */
    bool is_socket;
    off_t offset; /* of a file, else -1 */
    int notifier; /* inotify, on a file that is not in the key */
} stdin_watch;

/* For input that needs no watching, since it is in the key. */
#define STDIN_UNWATCHED                                                                            \
    ((stdin_watch){.child_end = -1, .feed_end = -1, .offset = -1, .notifier = -1})

/* Whether a command would get end-of-file at once. Consumes nothing. */
bool stdin_is_empty(void);

/* Whether it is a file at its start, as after `<FILE`. A command can use that without reading it,
 * as `wc -c` does, so its content belongs in the key. Past the start, it is some loop's input. */
bool stdin_is_whole_file(void);

/* What is typed cannot be in the key, so a terminal gives way to /dev/null. */
void stdin_withhold_terminal(void);

stdin_watch stdin_watch_start(void);

/* While the command runs: what to poll for, and what to do when it comes. */
struct pollfd stdin_watch_event(const stdin_watch *watch);
void stdin_watch_step(stdin_watch *watch);

/* After this, `use` is final. */
void stdin_watch_finish(stdin_watch *watch);

#endif
