/* The type Watch: one computation's list of found inputs, and the rule for whose list an access
 * goes to.
 *
 * Python code works for the watch in its context variable, so other threads and tasks do not count.
 * Libraries read on threads of their own, and what those do goes to every open watch.
 *
 * `registry` guards the list of open watches, which has a reference to each. No Python code runs
 * under it.
 */
#include "watch.h"

#include <pthread.h>
#include <structmember.h>

atomic_int active_watches, passive_watches;
_Thread_local int watch_muted;

static pthread_rwlock_t registry = PTHREAD_RWLOCK_INITIALIZER;
static Watch *first_open; /* the newest */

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

static Watch *watch_of_context(const PyThreadState *thread)
{
    Watch *watch = NULL;
    if (thread && thread->context)
        Py_TYPE(thread->context)->tp_traverse(thread->context, find_watch, &watch);
    return watch;
}

static Watch *nearest_active(Watch *watch)
{
    while (watch && (!watch->is_open || watch->is_passive))
        watch = watch->enclosing;
    return watch;
}

/* Of a thread that works for no open watch. A library's thread gets a new, unmarked state each
 * time that it calls Python. */
static bool also_counts(const Watch *watch, const PyThreadState *thread, const Watch *marked)
{
    return !thread || watch->counts_all_threads || (!marked && thread->id > watch->newest_thread);
}

void watch_deliver(Report *report, const void *event)
{
    int error = errno;
    watch_muted++;
    pthread_rwlock_rdlock(&registry);
    /* At exit, Python frees the states of threads that are still running. */
    const PyThreadState *thread = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    Watch *marked = watch_of_context(thread), *own = nearest_active(marked);
    if (own)
        report(own, event);
    for (Watch *watch = own ? NULL : first_open; watch; watch = watch->next_open)
        if (!watch->is_passive && also_counts(watch, thread, marked))
            report(watch, event);
    pthread_rwlock_unlock(&registry);
    watch_muted--;
    errno = error;
}

static bool is_part_of(const Watch *watch, const Watch *whole)
{
    while (watch && watch != whole)
        watch = watch->heir;
    return watch != NULL;
}

/* A result has one heir, so of several computations that a thread may work for, only the newest
 * can be stored. */
static Watch *find_heir(const PyThreadState *thread)
{
    Watch *marked = watch_of_context(thread), *heir = marked;
    while (heir && !heir->is_open)
        heir = heir->heir;
    for (Watch *watch = heir ? NULL : first_open; watch; watch = watch->next_open) {
        if (!also_counts(watch, thread, marked) || is_part_of(heir, watch))
            continue;
        if (heir)
            sekali_inputs_reject(watch->inputs, "a thread that may have worked for it, or for "
                                                "another computation, used the cache");
        else
            heir = watch;
    }
    return heir;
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
    active_watches = passive_watches = 0;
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

void watch_hold_users(Watch **user, Watch **heir)
{
    *user = *heir = NULL;
    if (!watch_has_heirs())
        return;
    pthread_rwlock_rdlock(&registry);
    *heir = hold(find_heir(PyThreadState_Get()));
    *user = hold(nearest_active(*heir));
    pthread_rwlock_unlock(&registry);
    for (Watch *watch = *user; watch; watch = watch->enclosing)
        watch->used_cache = true;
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

static PyObject *watch_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *notes = NULL;
    if (!PyArg_ParseTuple(args, "|O", &notes))
        return NULL;
    Watch *watch = (Watch *)type->tp_alloc(type, 0);
    if (!watch)
        return NULL;
    watch->is_passive = !notes;
    watch->notes = Py_XNewRef(notes);
    if (!(watch->clock_sites = PySet_New(NULL)))
        Py_CLEAR(watch);
    return (PyObject *)watch;
}

/* Without a GIL, the interpreter's list of states cannot be read. */
static uint64_t next_thread_id(void)
{
    PyThreadState *unused = PyThreadState_New(PyInterpreterState_Get());
    if (!unused)
        return PyThreadState_Get()->id;
    uint64_t id = unused->id;
    PyThreadState_Clear(unused);
    PyThreadState_Delete(unused);
    return id;
}

static atomic_int *count_of(const Watch *watch)
{
    return watch->is_passive ? &passive_watches : &active_watches;
}

static PyObject *watch_open(PyObject *self, PyObject *Py_UNUSED(args))
{
    Watch *watch = (Watch *)self;
    if (watch->newest_thread)
        return PyErr_Format(PyExc_RuntimeError, "a watch opens once");
    watch_hold_users(&watch->enclosing, &watch->heir);
    watch->inputs = sekali_inputs_new(watch_inputs(watch->heir));
    watch->holds = 1;
    watch->newest_thread = next_thread_id();
    pthread_rwlock_wrlock(&registry);
    watch->is_open = true;
    watch->next_open = first_open;
    first_open = (Watch *)Py_NewRef(watch);
    ++*count_of(watch);
    pthread_rwlock_unlock(&registry);
    Py_RETURN_NONE;
}

static void close_watch(Watch *watch)
{
    if (!watch->is_open)
        return;
    pthread_rwlock_wrlock(&registry);
    Watch **link = &first_open;
    while (*link != watch)
        link = &(*link)->next_open;
    *link = watch->next_open;
    watch->is_open = false;
    --*count_of(watch);
    pthread_rwlock_unlock(&registry);
    Py_DECREF(watch);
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
    Py_XDECREF(watch->notes);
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
    watch_note_outside((Watch *)self, is_program ? OUTSIDE_PROGRAM : OUTSIDE_WORLD, what);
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
    {"notes", T_OBJECT, offsetof(Watch, notes), READONLY, NULL},
    {"saw_outside", T_BOOL, offsetof(Watch, saw_outside), READONLY, NULL},
    {"used_cache", T_BOOL, offsetof(Watch, used_cache), READONLY, NULL},
    {"asked_directory", T_BOOL, offsetof(Watch, asked_directory), READONLY, NULL},
    {"is_stored", T_BOOL, offsetof(Watch, is_stored), 0, NULL},
    {"covers_world", T_BOOL, offsetof(Watch, covers_world), 0, NULL},
    {"covers_programs", T_BOOL, offsetof(Watch, covers_programs), 0, NULL},
    {"counts_all_threads", T_BOOL, offsetof(Watch, counts_all_threads), 0, NULL},
    {NULL, 0, 0, 0, NULL},
};

PyTypeObject watch_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sekali._native.Watch",
    .tp_doc = "Watch(notes), or Watch() for a passive one.",
    .tp_basicsize = sizeof(Watch),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = watch_new,
    .tp_dealloc = watch_dealloc,
    .tp_methods = watch_methods,
    .tp_members = watch_members,
};

static void append_watch(Watch *watch, const void *list)
{
    PyList_Append((PyObject *)list, (PyObject *)watch);
}

PyObject *watches_function(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    if (list && watch_is_on())
        watch_deliver(append_watch, list);
    if (PyErr_Occurred())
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
