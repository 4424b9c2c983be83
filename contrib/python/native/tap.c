/* The type Tap: stands in for a function of Python's library, and costs next to nothing while no
 * computation is watched. During one it calls `replacement(original, ...)`, or with no replacement,
 * calls the original unwatched. One that `follows_threads` acts for passive watches too.
 */
#include "watch.h"

typedef struct {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    PyObject *original;
    PyObject *replacement; /* bound to the original; NULL for none */
    int follows_threads;
    PyObject *dict;
} Tap;

static PyObject *tap_call(PyObject *self, PyObject *const *args, size_t count, PyObject *names)
{
    const Tap *tap = (Tap *)self;
    if (tap->replacement) {
        bool acts = tap->follows_threads ? watch_has_heirs() : watch_is_on();
        return PyObject_Vectorcall(acts ? tap->replacement : tap->original, args, count, names);
    }
    watch_muted++;
    PyObject *result = PyObject_Vectorcall(tap->original, args, count, names);
    watch_muted--;
    return result;
}

static PyObject *tap_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *original, *replacement = Py_None;
    int follows_threads = false;
    if (!PyArg_ParseTuple(args, "O|Op", &original, &replacement, &follows_threads))
        return NULL;
    Tap *tap = (Tap *)type->tp_alloc(type, 0);
    if (!tap)
        return NULL;
    tap->vectorcall = tap_call;
    tap->follows_threads = follows_threads;
    tap->original = Py_NewRef(original);
    if (replacement != Py_None && !(tap->replacement = PyMethod_New(replacement, original)))
        Py_CLEAR(tap);
    return (PyObject *)tap;
}

static PyObject *tap_get(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static void tap_dealloc(PyObject *self)
{
    Py_XDECREF(((Tap *)self)->original);
    Py_XDECREF(((Tap *)self)->replacement);
    Py_XDECREF(((Tap *)self)->dict);
    Py_TYPE(self)->tp_free(self);
}

static PyGetSetDef tap_properties[] = {
    {"__dict__", PyObject_GenericGetDict, NULL, NULL, NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

PyTypeObject tap_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sekali._native.Tap",
    .tp_basicsize = sizeof(Tap),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_new = tap_new,
    .tp_dealloc = tap_dealloc,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Tap, vectorcall),
    .tp_dictoffset = offsetof(Tap, dict),
    .tp_descr_get = tap_get,
    .tp_getset = tap_properties,
};
