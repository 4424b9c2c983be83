/* Watching what a computation does. Nothing here needs the GIL, unless it says so. Where Python has
 * no GIL, that stands for an attached thread state. */
#ifndef SEKALI_PYTHON_WATCH_H
#define SEKALI_PYTHON_WATCH_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <sekali.h>
#include <stdatomic.h>
#include <stdbool.h>

#ifndef Py_BEGIN_CRITICAL_SECTION /* before Python 3.13 */
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

/* ---- watch.c ---- */

enum { KNOWN_FILES = 256 };

typedef struct Watch Watch;
struct Watch {
    PyObject ob_base;
    sekali_inputs *inputs;
    Watch *enclosing; /* held; never passive */
    Watch *heir;      /* held; its list encloses this one's */
    Watch *next_open;
    atomic_int holds;
    bool is_open, is_freed;
    uint64_t newest_thread; /* the id of the last Python thread state at the start */
    bool is_passive;        /* it sees no access, and only inherits what the cache is asked */
    bool is_stored;         /* with the result, and not only for the enclosing computation */
    bool covers_world, covers_programs, counts_all_threads;
    bool saw_outside, used_cache, asked_directory;
    PyObject *clock_sites;                     /* set of (code, instruction offset) */
    PyObject *notes;                           /* what the taps have seen */
    _Atomic uint64_t known_files[KNOWN_FILES]; /* hashes of those that need no further report */
};
extern PyTypeObject watch_type;

extern atomic_int active_watches, passive_watches; /* that are open */
/* Above zero, what this thread does is the cache's own business, and no input. */
extern _Thread_local int watch_muted;

static inline bool watch_is_on(void)
{
    return atomic_load_explicit(&active_watches, memory_order_relaxed) > 0 && !watch_muted;
}

static inline bool watch_has_heirs(void)
{
    return watch_is_on() ||
           (atomic_load_explicit(&passive_watches, memory_order_relaxed) > 0 && !watch_muted);
}

/* Calls `report` for each computation that this thread works for, and keeps errno. */
typedef void Report(Watch *watch, const void *event);
void watch_deliver(Report *report, const void *event);

/* These need the GIL. A held watch keeps its list, even after its computation has ended. */
int watch_init(PyObject *module);
PyObject *watches_function(PyObject *module, PyObject *args);
/* Holds the computation that this thread works for, and the innermost one, which may be passive.
 * Either may be NULL. */
void watch_hold_users(Watch **user, Watch **heir);
void watch_release(Watch *watch);
sekali_inputs *watch_inputs(const Watch *watch);

/* ---- reports.c ---- */

typedef enum { OUTSIDE_WORLD, OUTSIDE_PROGRAM } Outside;

/* Each reports to the computations that this thread works for, and keeps errno. */
void watch_path(unsigned access, int directory, const char *path);
void watch_variable(const char *name);
void watch_outside(Outside kind, const char *what, const char *name);
void watch_own_descriptor(int descriptor);
void watch_descriptor(int descriptor, bool reads);
void watch_working_directory(void);
void watch_clock(void); /* needs the GIL */

/* Tells one computation, and those around it up to one whose options cover it. */
void watch_note_outside(Watch *watch, Outside kind, const char *what);

/* ---- observe.c ---- */

PyObject *observe_function(PyObject *module, PyObject *args);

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
