/* The type Guards: a quick proof that what a fingerprint was taken from has not changed.
 *
 * A guard remembers which objects sat in one mutable place. It owns references to them, so an equal
 * address means the same object. Guards fail more often than fingerprints change, never less.
 * Where Python has no GIL, a holder is locked while it is read.
 */
#include "binding.h"

typedef enum {
    GUARD_ITEM,      /* holder[key] is `expected`, which is NULL for no such item */
    GUARD_ATTRIBUTE, /* the same for an attribute, with no __getattr__ */
    GUARD_CELL,
    GUARD_FUNCTION, /* `key` is its code, and `expected` its defaults */
    GUARD_KEYWORD_DEFAULTS,
    GUARD_LIST, /* `expected` is a copy, here and for the next two */
    GUARD_DICT,
    GUARD_SET,
    GUARD_CALL, /* holder() is true */
} GuardKind;

typedef struct {
    GuardKind kind;
    PyObject *holder;
    PyObject *key;
    PyObject *expected;
    uint64_t version; /* of a dict, when it last held */
} Guard;

struct Guards {
    PyObject ob_base;
    Guard *items;
    size_t count;
    size_t capacity;
};

/* A number that changes with the dict, or 0 where Python keeps none. */
static uint64_t dict_version(PyObject *dict)
{
#if PY_VERSION_HEX < 0x030C0000
    return ((PyDictObject *)dict)->ma_version_tag;
#else
    (void)dict;
    return 0;
#endif
}

static int add_guard(Guards *guards, GuardKind kind, PyObject *holder, PyObject *key,
                     PyObject *expected)
{
    if (guards->count == guards->capacity) {
        size_t capacity = 2 * guards->capacity + 8;
        Guard *items = PyMem_Realloc(guards->items, capacity * sizeof *items);
        if (!items) {
            PyErr_NoMemory();
            return -1;
        }
        guards->items = items;
        guards->capacity = capacity;
    }
    guards->items[guards->count++] =
        (Guard){kind, Py_NewRef(holder), Py_XNewRef(key), Py_XNewRef(expected), 0};
    return 0;
}

/* Consumes `copy`, which is NULL after a failure. */
static int add_copy(Guards *guards, GuardKind kind, PyObject *holder, PyObject *copy)
{
    int status = copy ? add_guard(guards, kind, holder, NULL, copy) : -1;
    Py_XDECREF(copy);
    return status;
}

static int watch_cell(Guards *guards, PyObject *cell)
{
    PyObject *contents = PyCell_Get(cell);
    int status = add_guard(guards, GUARD_CELL, cell, NULL, contents);
    Py_XDECREF(contents);
    return status;
}

static int watch_function(Guards *guards, PyObject *function)
{
    if (add_guard(guards, GUARD_FUNCTION, function, PyFunction_GET_CODE(function),
                  PyFunction_GET_DEFAULTS(function)) < 0)
        return -1;
    PyObject *defaults = PyFunction_GET_KW_DEFAULTS(function);
    if (add_guard(guards, GUARD_KEYWORD_DEFAULTS, function, NULL, defaults) < 0)
        return -1;
    return defaults ? guards_watch(guards, defaults) : 0;
}

int guards_watch(Guards *guards, PyObject *object)
{
    if (PyList_Check(object))
        return add_copy(guards, GUARD_LIST, object, PyList_AsTuple(object));
    if (PyDict_Check(object))
        return add_copy(guards, GUARD_DICT, object, PyDict_Copy(object));
    if (PySet_CheckExact(object))
        return add_copy(guards, GUARD_SET, object, PySequence_Tuple(object));
    if (PyCell_Check(object))
        return watch_cell(guards, object);
    if (PyFunction_Check(object))
        return watch_function(guards, object);
    if (PyType_Check(object) && ((PyTypeObject *)object)->tp_dict)
        return guards_watch(guards, ((PyTypeObject *)object)->tp_dict);
    return 0;
}

/* ---- Checks ---- */

static bool list_holds(PyObject *list, PyObject *copy)
{
    Py_ssize_t size = PyList_GET_SIZE(list);
    return size == PyTuple_GET_SIZE(copy) &&
           (size == 0 || memcmp(PySequence_Fast_ITEMS(list), PySequence_Fast_ITEMS(copy),
                                (size_t)size * sizeof(PyObject *)) == 0);
}

static bool dict_holds(PyObject *dict, PyObject *copy)
{
    if (PyDict_GET_SIZE(dict) != PyDict_GET_SIZE(copy))
        return false;
    PyObject *key, *value, *old_key, *old_value;
    Py_ssize_t position = 0, old_position = 0;
    while (PyDict_Next(dict, &position, &key, &value))
        if (!PyDict_Next(copy, &old_position, &old_key, &old_value) || key != old_key ||
            value != old_value)
            return false;
    return true;
}

static int set_holds(PyObject *set, PyObject *copy)
{
    PyObject *members = PySequence_List(set);
    int holds = members ? list_holds(members, copy) : -1;
    Py_XDECREF(members);
    return holds;
}

static bool holds_when_locked(bool (*check)(PyObject *holder, PyObject *copy), const Guard *guard)
{
    bool holds;
    Py_BEGIN_CRITICAL_SECTION(guard->holder);
    holds = check(guard->holder, guard->expected);
    Py_END_CRITICAL_SECTION();
    return holds;
}

static int dict_guard_holds(Guard *guard)
{
    uint64_t version = dict_version(guard->holder);
    if (version && version == guard->version)
        return true;
    bool holds = guard->kind == GUARD_ITEM
                     ? PyDict_GetItem(guard->holder, guard->key) == guard->expected
                     : holds_when_locked(dict_holds, guard);
    if (holds && version)
        guard->version = version;
    return holds;
}

/* A new reference; NULL without an exception if there is no such attribute. */
static PyObject *plain_attribute(PyObject *holder, PyObject *name)
{
    PyObject *value = PyObject_GenericGetAttr(holder, name);
    if (!value && PyErr_ExceptionMatches(PyExc_AttributeError))
        PyErr_Clear();
    return value;
}

/* Consumes `found`. */
static int is_expected(PyObject *found, PyObject *expected)
{
    int holds = !found && PyErr_Occurred() ? -1 : found == expected;
    Py_XDECREF(found);
    return holds;
}

static int guard_holds(Guard *guard)
{
    PyObject *holder = guard->holder;
    switch (guard->kind) {
    case GUARD_ITEM:
    case GUARD_DICT:
        return dict_guard_holds(guard);
    case GUARD_ATTRIBUTE:
        return is_expected(plain_attribute(holder, guard->key), guard->expected);
    case GUARD_CELL:
        return PyCell_GET(holder) == guard->expected;
    case GUARD_FUNCTION:
        return PyFunction_GET_CODE(holder) == guard->key &&
               PyFunction_GET_DEFAULTS(holder) == guard->expected;
    case GUARD_KEYWORD_DEFAULTS:
        return PyFunction_GET_KW_DEFAULTS(holder) == guard->expected;
    case GUARD_LIST:
        return holds_when_locked(list_holds, guard);
    case GUARD_SET:
        return set_holds(holder, guard->expected);
    case GUARD_CALL:
        return is_expected(PyObject_CallNoArgs(holder), Py_True);
    }
    return false;
}

int guards_hold(Guards *guards)
{
    int holds = 1;
    for (size_t index = 0; holds == 1 && index < guards->count; index++)
        holds = guard_holds(&guards->items[index]);
    if (holds < 0 && PyErr_ExceptionMatches(PyExc_Exception)) {
        PyErr_Clear();
        return 0;
    }
    return holds;
}

/* ---- The type ---- */

static PyObject *none_unless_failed(int status)
{
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *method_watch(PyObject *self, PyObject *object)
{
    return none_unless_failed(guards_watch((Guards *)self, object));
}

static PyObject *method_require(PyObject *self, PyObject *check)
{
    return none_unless_failed(add_guard((Guards *)self, GUARD_CALL, check, NULL, NULL));
}

static PyObject *method_item(PyObject *self, PyObject *args)
{
    PyObject *dict, *key, *fallback;
    if (!PyArg_ParseTuple(args, "O!OO", &PyDict_Type, &dict, &key, &fallback))
        return NULL;
    PyObject *value;
    Py_BEGIN_CRITICAL_SECTION(dict);
    value = Py_XNewRef(PyDict_GetItem(dict, key));
    Py_END_CRITICAL_SECTION();
    int status = add_guard((Guards *)self, GUARD_ITEM, dict, key, value);
    PyObject *result = status < 0 ? NULL : Py_NewRef(value ? value : fallback);
    Py_XDECREF(value);
    return result;
}

static PyObject *method_attribute(PyObject *self, PyObject *args)
{
    PyObject *holder, *name;
    if (!PyArg_ParseTuple(args, "OU", &holder, &name))
        return NULL;
    PyObject *value = plain_attribute(holder, name);
    int status =
        PyErr_Occurred() ? -1 : add_guard((Guards *)self, GUARD_ATTRIBUTE, holder, name, value);
    Py_XDECREF(value);
    return none_unless_failed(status);
}

static PyObject *method_hold(PyObject *self, PyObject *Py_UNUSED(args))
{
    int holds = guards_hold((Guards *)self);
    return holds < 0 ? NULL : PyBool_FromLong(holds);
}

static int guards_traverse(PyObject *self, visitproc visit, void *arg)
{
    const Guards *guards = (Guards *)self;
    for (size_t index = 0; index < guards->count; index++) {
        Py_VISIT(guards->items[index].holder);
        Py_VISIT(guards->items[index].key);
        Py_VISIT(guards->items[index].expected);
    }
    return 0;
}

static int guards_clear(PyObject *self)
{
    Guards *guards = (Guards *)self;
    while (guards->count > 0) {
        Guard guard = guards->items[--guards->count];
        Py_DECREF(guard.holder);
        Py_XDECREF(guard.key);
        Py_XDECREF(guard.expected);
    }
    return 0;
}

static void guards_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    guards_clear(self);
    PyMem_Free(((Guards *)self)->items);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef guards_methods[] = {
    {"watch", method_watch, METH_O, "Guard a list, dict, set, cell, function or class."},
    {"item", method_item, METH_VARARGS, "Guard one item of a dict; return it or the fallback."},
    {"attribute", method_attribute, METH_VARARGS, "Guard one attribute."},
    {"require", method_require, METH_O, "Guard that a callable returns True."},
    {"hold", method_hold, METH_NOARGS, "Whether all is as it was."},
    {NULL, NULL, 0, NULL},
};

PyTypeObject guards_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sekali._native.Guards",
    .tp_basicsize = sizeof(Guards),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = guards_dealloc,
    .tp_traverse = guards_traverse,
    .tp_clear = guards_clear,
    .tp_methods = guards_methods,
};
