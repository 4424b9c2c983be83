/* Watching what a computation does. Nothing here needs the GIL, unless it says so. */
#ifndef SEKALI_PYTHON_WATCH_H
#define SEKALI_PYTHON_WATCH_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <sekali.h>
#include <stdatomic.h>
#include <stdbool.h>

/* ---- watch.c ---- */

typedef struct Watch Watch;
extern PyTypeObject watch_type;

extern atomic_int open_watches;
/* Above zero, what this thread does is the cache's own business, and no input. */
extern _Thread_local int watch_muted;

static inline bool watch_is_on(void)
{
    return atomic_load_explicit(&open_watches, memory_order_relaxed) > 0 && !watch_muted;
}

typedef enum { OUTSIDE_WORLD, OUTSIDE_PROGRAM } Outside;

/* Each reports to the computations that this thread works for, and keeps errno. */
void watch_path(unsigned access, int directory, const char *path);
void watch_outside(Outside kind, const char *what, const char *name);
void watch_own_descriptor(int descriptor);
void watch_descriptor(int descriptor, bool reads);
void watch_working_directory(void);
void watch_clock(void); /* needs the GIL */

/* These need the GIL. A held watch keeps its list, even after its computation has ended. */
int watch_init(PyObject *module);
PyObject *watches_function(PyObject *module, PyObject *args);
Watch *watch_hold_current(void);
Watch *watch_hold_heir(void); /* the innermost one, which may be passive */
void watch_release(Watch *watch);
sekali_inputs *watch_inputs(const Watch *watch);

/* ---- hooks.c ---- */

typedef struct {
    const char *name;
    void (*function)(void);
} Hook;

extern const Hook hooks[]; /* ends with a NULL name */

/* ---- interpose.c ---- */

/* Needs the GIL. Hooks the libraries that were loaded since the last call, and returns a list of
 * those that use a hooked function. */
PyObject *interpose_function(PyObject *module, PyObject *skipped);

/* ---- tap.c ---- */

extern PyTypeObject tap_type;

#endif
