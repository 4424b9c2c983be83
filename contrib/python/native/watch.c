/* The type Watch: one computation's list of found inputs, and the rule for whose list an access
 * goes to.
 *
 * Python code works for the watch in its context variable, so other threads and tasks do not count.
 * Libraries read on threads of their own, and what those do goes to every open watch.
 *
 * `registry` guards the list of open watches; reports hold it for reading. The GIL guards `holds`.
 */
#include "watch.h"

#include <fcntl.h>
#include <pthread.h>
#include <structmember.h>
#include <sys/stat.h>

enum { KNOWN_FILES = 256, FIRST_OWN_DESCRIPTOR = 3 };

struct Watch {
    PyObject ob_base;
    sekali_inputs *inputs;
    Watch *enclosing; /* held; never passive */
    Watch *heir;      /* held; its list encloses this one's */
    Watch *next_open;
    int holds;
    bool is_open, is_freed;
    uint64_t newest_thread; /* the id of the last Python thread state at the start */
    /* A passive watch is never open. It sees no access, and inherits what the cache is asked. */
    bool is_passive, is_listening;
    bool is_stored; /* with the result, and not only for the enclosing computation */
    bool covers_world, covers_programs, counts_all_threads;
    bool saw_outside, asked_directory, lists_environment;
    PyObject *clock_sites;                     /* set of (code, instruction offset) */
    PyObject *variables;                       /* dict of those read from the environment */
    _Atomic uint64_t known_files[KNOWN_FILES]; /* hashes of those that need no further report */
};

typedef void Report(Watch *watch, const void *event);

atomic_int open_watches;
_Thread_local int watch_muted;

static pthread_rwlock_t registry = PTHREAD_RWLOCK_INITIALIZER;
static Watch *first_open;
static int listening_watches;

/* ---- Whose access it is ---- */

/* A context's variables are an immutable tree that only its own thread can replace. Traversing it
 * touches no reference count, so unlike PyContextVar_Get() it needs no GIL. */
static int find_watch(PyObject *object, void *found)
{
    if (Py_IS_TYPE(object, &watch_type)) {
        *(Watch **)found = (Watch *)object;
        return 1;
    }
    if (strncmp(Py_TYPE(object)->tp_name, "hamt", 4) != 0 ||
        Py_TYPE(object)->tp_flags & Py_TPFLAGS_HEAPTYPE)
        return 0;
    return Py_TYPE(object)->tp_traverse(object, find_watch, found);
}

static Watch *any_watch_of_context(const PyThreadState *thread)
{
    Watch *watch = NULL;
    if (thread && thread->context)
        Py_TYPE(thread->context)->tp_traverse(thread->context, find_watch, &watch);
    return watch;
}

static Watch *watch_of_context(const PyThreadState *thread)
{
    Watch *watch = any_watch_of_context(thread);
    return watch && watch->is_passive ? watch->enclosing : watch;
}

static Watch *nearest_open(Watch *watch)
{
    while (watch && !watch->is_open)
        watch = watch->enclosing;
    return watch;
}

/* Of a thread that works for no open watch. A library's thread gets a new, unmarked state each
 * time that it calls Python. */
static bool also_counts(const Watch *watch, const PyThreadState *thread, const Watch *marked)
{
    return !thread || watch->counts_all_threads || (!marked && thread->id > watch->newest_thread);
}

static void deliver(Report *report, const void *event)
{
    int error = errno;
    watch_muted++;
    pthread_rwlock_rdlock(&registry);
    /* At exit, Python frees the states of threads that are still running. */
    const PyThreadState *thread = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    Watch *marked = watch_of_context(thread), *own = nearest_open(marked);
    if (own)
        report(own, event);
    for (Watch *watch = own ? NULL : first_open; watch; watch = watch->next_open)
        if (also_counts(watch, thread, marked))
            report(watch, event);
    pthread_rwlock_unlock(&registry);
    watch_muted--;
    errno = error;
}

/* ---- Reports ---- */

typedef struct {
    unsigned access;
    int directory;
    const char *path;
} PathEvent;

typedef struct {
    Outside kind;
    const char *what, *name;
} OutsideEvent;

static bool path_of_descriptor(int descriptor, char path[PATH_MAX])
{
    char link[sizeof "/proc/self/fd/-2147483648"];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    path[size > 0 ? size : 0] = '\0';
    return size > 0;
}

static void report_path(Watch *watch, const void *argument)
{
    const PathEvent *event = argument;
    char directory[PATH_MAX];
    bool is_at = event->directory >= 0 && event->path[0] != '/';
    if (is_at && !path_of_descriptor(event->directory, directory))
        sekali_inputs_reject(watch->inputs, "it used a descriptor that /proc does not show");
    else
        sekali_inputs_path(watch->inputs, event->access | SEKALI_PATH_BY_PYTHON,
                           is_at ? directory : NULL, event->path);
}

void watch_path(unsigned access, int directory, const char *path)
{
    if (watch_is_on() && path && *path)
        deliver(report_path, &(PathEvent){access, directory, path});
}

static void report_outside(Watch *watch, const void *argument)
{
    const OutsideEvent *event = argument;
    char text[SEKALI_TEXT_SIZE];
    snprintf(text, sizeof text, "%s%s", event->what, event->name);
    for (; watch; watch = watch->enclosing) {
        watch->saw_outside = true;
        if (watch->covers_programs && event->kind == OUTSIDE_PROGRAM)
            return;
        if (watch->is_stored || !watch->covers_world)
            sekali_inputs_outside(watch->inputs, text);
        if (watch->covers_world)
            return;
    }
}

void watch_outside(Outside kind, const char *what, const char *name)
{
    if (watch_is_on())
        deliver(report_outside, &(OutsideEvent){kind, what, name ? name : ""});
}

/* Whether the watch has met the file before. It has now. */
static bool meet_file(Watch *watch, const struct stat *status)
{
    uint64_t hash = status->st_ino * UINT64_C(0x9e3779b97f4a7c15) + status->st_dev;
    return atomic_exchange(&watch->known_files[status->st_ino % KNOWN_FILES], hash) == hash;
}

static void report_own_descriptor(Watch *watch, const void *descriptor)
{
    struct stat status;
    if (fstat(*(const int *)descriptor, &status) == 0)
        meet_file(watch, &status);
}

void watch_own_descriptor(int descriptor)
{
    if (watch_is_on())
        deliver(report_own_descriptor, &descriptor);
}

/* An SQLite reader in WAL mode may touch nothing but the locks of the log's index. */
static void report_open_file(Watch *watch, int descriptor)
{
    char path[PATH_MAX];
    if (!path_of_descriptor(descriptor, path)) {
        sekali_inputs_reject(watch->inputs, "it used a descriptor that /proc does not show");
        return;
    }
    char *suffix = strrchr(path, '-');
    if (suffix && strcmp(suffix, "-shm") == 0) {
        memcpy(suffix, "-wal", sizeof "-wal");
        sekali_inputs_path(watch->inputs, SEKALI_PATH_READ, NULL, path);
        *suffix = '\0';
    }
    /* The kernel's own files were judged under the names that they were opened by. */
    if (strncmp(path, "/proc/", 6) != 0 && strncmp(path, "/sys/", 5) != 0)
        sekali_inputs_path(watch->inputs, SEKALI_PATH_READ | SEKALI_PATH_BY_PYTHON, NULL, path);
}

typedef struct {
    int descriptor;
    bool reads;
} DescriptorEvent;

static void report_descriptor(Watch *watch, const void *argument)
{
    const DescriptorEvent *event = argument;
    struct stat status;
    if (event->descriptor == STDIN_FILENO) {
        report_outside(watch, &(OutsideEvent){OUTSIDE_WORLD, "read standard input", ""});
        return;
    }
    if (fstat(event->descriptor, &status) != 0)
        return;
    bool is_file = S_ISREG(status.st_mode) && event->reads && status.st_nlink > 0;
    if (!(is_file || S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode)) ||
        meet_file(watch, &status))
        return;
    if (is_file)
        report_open_file(watch, event->descriptor);
    else if (S_ISSOCK(status.st_mode))
        report_outside(watch, &(OutsideEvent){OUTSIDE_WORLD, "used a connection", ""});
    else
        report_outside(watch, &(OutsideEvent){OUTSIDE_PROGRAM, "used another process", ""});
}

void watch_descriptor(int descriptor, bool reads)
{
    if (watch_is_on() && (reads || descriptor >= FIRST_OWN_DESCRIPTOR))
        deliver(report_descriptor, &(DescriptorEvent){descriptor, reads});
}

void watch_clock(void)
{
    Watch *watch = nearest_open(watch_of_context(PyGILState_GetThisThreadState()));
    PyFrameObject *frame = watch && !PyErr_Occurred() ? PyEval_GetFrame() : NULL;
    if (!frame)
        return;
    PyObject *site = Py_BuildValue("Ni", PyFrame_GetCode(frame), PyFrame_GetLasti(frame));
    if (!site || PySet_Add(watch->clock_sites, site) < 0) {
        PyErr_Clear();
        sekali_inputs_reject(watch->inputs, sekali_describe(SEKALI_NO_MEMORY));
    }
    Py_XDECREF(site);
}

static void before_fork(void)
{
    watch_outside(OUTSIDE_PROGRAM, "started a process", NULL);
}

/* Another thread may have held any of the locks, so the child leaves the lists alone. */
static void forget_after_fork(void)
{
    for (Watch *watch = first_open; watch; watch = watch->next_open) {
        watch->is_open = false;
        watch->inputs = NULL;
    }
    registry = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    first_open = NULL;
    open_watches = 0;
}

/* ---- Lifetime ---- */

static Watch *hold(Watch *watch)
{
    if (watch) {
        watch->holds++;
        Py_INCREF(watch);
    }
    return watch;
}

Watch *watch_hold_current(void)
{
    return hold(watch_is_on() ? nearest_open(watch_of_context(PyThreadState_Get())) : NULL);
}

Watch *watch_hold_heir(void)
{
    bool may_have_one = watch_is_on() || (listening_watches > 0 && !watch_muted);
    Watch *watch = may_have_one ? any_watch_of_context(PyThreadState_Get()) : NULL;
    while (watch && !watch->is_open && !watch->is_listening)
        watch = watch->heir;
    return hold(watch);
}

static void drop_hold(Watch *watch)
{
    for (; watch && --watch->holds == 0; watch = watch->heir) {
        sekali_inputs_free(watch->inputs);
        watch->inputs = NULL;
        drop_hold(watch->enclosing);
    }
}

void watch_release(Watch *watch)
{
    drop_hold(watch);
    Py_XDECREF(watch);
}

sekali_inputs *watch_inputs(const Watch *watch)
{
    return watch ? watch->inputs : NULL;
}

static PyObject *watch_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                           PyObject *Py_UNUSED(keywords))
{
    Watch *watch = (Watch *)type->tp_alloc(type, 0);
    if (watch && (!(watch->clock_sites = PySet_New(NULL)) || !(watch->variables = PyDict_New())))
        Py_CLEAR(watch);
    return (PyObject *)watch;
}

static PyObject *watch_open(PyObject *self, PyObject *Py_UNUSED(args))
{
    Watch *watch = (Watch *)self;
    if (watch->newest_thread)
        return PyErr_Format(PyExc_RuntimeError, "a watch opens once");
    watch->enclosing = watch_hold_current();
    watch->heir = watch_hold_heir();
    watch->inputs = sekali_inputs_new(watch_inputs(watch->heir));
    watch->holds = 1;
    watch->newest_thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get())->id;
    if (watch->is_passive) {
        watch->is_listening = true;
        listening_watches++;
        Py_RETURN_NONE;
    }
    pthread_rwlock_wrlock(&registry);
    watch->is_open = true;
    watch->next_open = first_open;
    first_open = watch;
    open_watches++;
    pthread_rwlock_unlock(&registry);
    Py_RETURN_NONE;
}

static void close_watch(Watch *watch)
{
    listening_watches -= watch->is_listening;
    watch->is_listening = false;
    if (!watch->is_open)
        return;
    pthread_rwlock_wrlock(&registry);
    Watch **link = &first_open;
    while (*link != watch)
        link = &(*link)->next_open;
    *link = watch->next_open;
    watch->is_open = false;
    open_watches--;
    pthread_rwlock_unlock(&registry);
}

static PyObject *watch_close(PyObject *self, PyObject *Py_UNUSED(args))
{
    close_watch((Watch *)self);
    Py_RETURN_NONE;
}

static PyObject *watch_free_list(PyObject *self, PyObject *Py_UNUSED(args))
{
    Watch *watch = (Watch *)self;
    close_watch(watch);
    if (watch->holds && !watch->is_freed)
        drop_hold(watch);
    watch->is_freed = true;
    Py_RETURN_NONE;
}

static void watch_dealloc(PyObject *self)
{
    Watch *watch = (Watch *)self;
    Py_DECREF(watch_free_list(self, NULL));
    Py_XDECREF(watch->enclosing);
    Py_XDECREF(watch->heir);
    Py_XDECREF(watch->clock_sites);
    Py_XDECREF(watch->variables);
    Py_TYPE(self)->tp_free(self);
}

/* ---- For Python ---- */

static PyObject *method_path(PyObject *self, PyObject *args)
{
    unsigned access;
    const char *path;
    if (!PyArg_ParseTuple(args, "Iy", &access, &path))
        return NULL;
    sekali_inputs_path(((Watch *)self)->inputs, access, NULL, path);
    Py_RETURN_NONE;
}

static PyObject *method_variable(PyObject *self, PyObject *args)
{
    const char *name, *value = NULL;
    if (!PyArg_ParseTuple(args, "y|y", &name, &value))
        return NULL;
    sekali_inputs_variable(((Watch *)self)->inputs, name, value);
    Py_RETURN_NONE;
}

static PyObject *method_outside(PyObject *self, PyObject *args)
{
    const char *what;
    int is_program;
    if (!PyArg_ParseTuple(args, "sp", &what, &is_program))
        return NULL;
    report_outside((Watch *)self,
                   &(OutsideEvent){is_program ? OUTSIDE_PROGRAM : OUTSIDE_WORLD, what, ""});
    Py_RETURN_NONE;
}

static PyObject *with_text(PyObject *self, PyObject *args,
                           void (*call)(sekali_inputs *, const char *))
{
    const char *text;
    if (!PyArg_ParseTuple(args, "y", &text))
        return NULL;
    call(((Watch *)self)->inputs, text);
    Py_RETURN_NONE;
}

static PyObject *method_ignore(PyObject *self, PyObject *args)
{
    return with_text(self, args, sekali_inputs_ignore);
}

static PyObject *method_reject(PyObject *self, PyObject *args)
{
    return with_text(self, args, sekali_inputs_reject);
}

static PyObject *method_expire(PyObject *self, PyObject *args)
{
    long long milliseconds;
    if (!PyArg_ParseTuple(args, "L", &milliseconds))
        return NULL;
    sekali_inputs_expire(((Watch *)self)->inputs, milliseconds);
    Py_RETURN_NONE;
}

static void report_directory_use(Watch *watch, const void *Py_UNUSED(event))
{
    for (; watch; watch = watch->enclosing) {
        watch->asked_directory = true;
        sekali_inputs_anchor(watch->inputs, SEKALI_ANCHOR_BOTH);
    }
}

void watch_working_directory(void)
{
    if (watch_is_on())
        deliver(report_directory_use, NULL);
}

static int append_path(void *list, const sekali_input_info *input)
{
    if (!input->access)
        return 0;
    PyObject *item = Py_BuildValue("yIN", input->name, input->access,
                                   PyBool_FromLong(strcmp(input->kind, "output") == 0));
    int status = item ? PyList_Append(list, item) : -1;
    Py_XDECREF(item);
    return status;
}

/* The collector could run code that reports to the list while that is locked. */
static PyObject *method_paths(PyObject *self, PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    int was_collecting = PyGC_Disable();
    if (list)
        sekali_inputs_list(((Watch *)self)->inputs, append_path, list);
    if (was_collecting)
        PyGC_Enable();
    if (PyErr_Occurred())
        Py_CLEAR(list);
    return list;
}

static PyMethodDef watch_methods[] = {
    {"open", watch_open, METH_NOARGS, "Start, inside the current computation if there is one."},
    {"close", watch_close, METH_NOARGS, "Take no more reports from the hooks."},
    {"free", watch_free_list, METH_NOARGS, "Give up the list."},
    {"path", method_path, METH_VARARGS, NULL},
    {"variable", method_variable, METH_VARARGS, NULL},
    {"outside", method_outside, METH_VARARGS, NULL},
    {"ignore", method_ignore, METH_VARARGS, NULL},
    {"reject", method_reject, METH_VARARGS, NULL},
    {"expire", method_expire, METH_VARARGS, NULL},
    {"paths", method_paths, METH_NOARGS, "(path, access, whether it is written) for each."},
    {NULL, NULL, 0, NULL},
};

static PyMemberDef watch_members[] = {
    {"enclosing", T_OBJECT, offsetof(Watch, enclosing), READONLY, NULL},
    {"clock_sites", T_OBJECT, offsetof(Watch, clock_sites), READONLY, NULL},
    {"variables", T_OBJECT, offsetof(Watch, variables), READONLY, NULL},
    {"saw_outside", T_BOOL, offsetof(Watch, saw_outside), READONLY, NULL},
    {"asked_directory", T_BOOL, offsetof(Watch, asked_directory), READONLY, NULL},
    {"is_stored", T_BOOL, offsetof(Watch, is_stored), 0, NULL},
    {"is_passive", T_BOOL, offsetof(Watch, is_passive), 0, NULL},
    {"covers_world", T_BOOL, offsetof(Watch, covers_world), 0, NULL},
    {"covers_programs", T_BOOL, offsetof(Watch, covers_programs), 0, NULL},
    {"counts_all_threads", T_BOOL, offsetof(Watch, counts_all_threads), 0, NULL},
    {"lists_environment", T_BOOL, offsetof(Watch, lists_environment), 0, NULL},
    {NULL, 0, 0, 0, NULL},
};

PyTypeObject watch_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sekali._native.Watch",
    .tp_basicsize = sizeof(Watch),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = watch_new,
    .tp_dealloc = watch_dealloc,
    .tp_methods = watch_methods,
    .tp_members = watch_members,
};

PyObject *watches_function(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    const PyThreadState *thread = PyThreadState_Get();
    Watch *marked = watch_of_context(thread), *own = nearest_open(marked);
    for (Watch *watch = first_open; list && watch && !watch_muted; watch = watch->next_open)
        if ((own ? watch == own : also_counts(watch, thread, marked)) &&
            PyList_Append(list, (PyObject *)watch) < 0)
            Py_CLEAR(list);
    return list;
}

int watch_init(PyObject *module)
{
    pthread_atfork(before_fork, NULL, forget_after_fork);
    PyObject *variable = PyContextVar_New("sekali", NULL);
    int status = PyModule_AddObjectRef(module, "current_watch", variable);
    Py_XDECREF(variable);
    return status < 0 ? -1 : PyModule_AddType(module, &watch_type);
}
