/* Notices when another program changes an output while the command runs, which would otherwise pass
 * for the command's own work. inotify tells what happens to each name that the command writes, and
 * whatever none of its calls accounts for was done by someone else. */
#ifndef SEKALI_WATCH_EDITS_H
#define SEKALI_WATCH_EDITS_H

#include "reason.h"

typedef enum edit_kind {
    EDIT_WRITE, /* ends when the file is closed */
    EDIT_ATTRIBUTES,
    EDIT_MOVE_IN,
    EDIT_REMOVE,
    EDIT_KINDS
} edit_kind;

typedef struct edit_watch {
    int notifier; /* -1 until the first write; call edits_read() when it is readable */
    void *names;  /* a search tree */
    int error;    /* an errno, if some event may be lost */
} edit_watch;

/* Before a call of the command. A file that it only opens `in_place` is no output yet. */
void edits_expect(edit_watch *self, const char *path, edit_kind kind, bool in_place);

/* Before a rename: a file that is still open will be closed under its new name. */
void edits_expect_rename(edit_watch *self, const char *from, const char *to);

/* After a nested run has written it, whose calls we do not see. */
void edits_accept(edit_watch *self, const char *path);

void edits_read(edit_watch *self);

/* Ends the watch. Gives a reason if an output in the list may not be the command's work alone. */
void edits_finish(edit_watch *self, sekali_inputs *inputs, reason *why);

#endif
