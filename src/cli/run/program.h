/* The program that the command's first word stands for. */
#ifndef SEKALI_RUN_PROGRAM_H
#define SEKALI_RUN_PROGRAM_H

#include "paths.h"

typedef struct program {
    struct stat stamp;
    char path[PATH_MAX]; /* always has a slash */
} program;

/* Searches as execvp() does. Returns 0 or an errno. */
int program_find(const char *name, program *found);

/* Whether it is setuid or setgid, or has file capabilities. */
bool program_gains_privileges(const char *path, const struct stat *file);

/* Tells the user why it cannot be run, and gives the exit status for that. */
int program_complain(const char *name, int error);

#endif
