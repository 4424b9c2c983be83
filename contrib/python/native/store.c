/* The type Store: a handle of the library, with the calls behind sekali.Cache.
 *
 * The handle closes only when the object dies, so no call can outlive it.
 */
#include "binding.h"

#define MICROSECONDS_PER_SECOND 1e6
#define CALLER_OF_CACHE_METHOD 2

/* The arguments of the operations on one key. Tags may follow. */
enum { NAMESPACE, FIELDS, REDUCER, POLICY, OPERAND, ARGUMENT_COUNT };

typedef PyObject *Operation(Request *request, PyObject *operand);

int parse_policy(PyObject *numbers, sekali_policy *policy)
{
    if (!PyTuple_Check(numbers) || PyTuple_GET_SIZE(numbers) != 5) {
        PyErr_SetString(PyExc_TypeError,
                        "a policy is (ttl, stale, wait, verify, whether a TTL was given)");
        return -1;
    }
    *policy = (sekali_policy)SEKALI_POLICY_INIT;
    policy->ttl_ms = PyLong_AsLongLong(PyTuple_GET_ITEM(numbers, 0));
    policy->stale_ms = PyLong_AsLongLong(PyTuple_GET_ITEM(numbers, 1));
    policy->wait_ms = PyLong_AsLongLong(PyTuple_GET_ITEM(numbers, 2));
    policy->verify = PyFloat_AsDouble(PyTuple_GET_ITEM(numbers, 3));
    policy->flags = SEKALI_SPAWNS; /* any function may wait for a child that asks for its key */
    if (PyTuple_GET_ITEM(numbers, 4) == Py_True)
        policy->flags |= SEKALI_OUTSIDE_IS_CONSTANT;
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *operate(PyObject *self, PyObject *const *args, Py_ssize_t count,
                         Operation *operation)
{
    if (count != ARGUMENT_COUNT &&
        (count != ARGUMENT_COUNT + 1 || !PyTuple_Check(args[ARGUMENT_COUNT])))
        return PyErr_Format(PyExc_TypeError, "expected %d arguments", ARGUMENT_COUNT);
    sekali_policy policy;
    const char *name_space = name_text(args[NAMESPACE], "a namespace");
    if (!name_space || parse_policy(args[POLICY], &policy) < 0)
        return NULL;
    Request *request = request_new((Store *)self, args[NAMESPACE], name_space, &policy);
    if (!request)
        return NULL;
    request->caller_level = CALLER_OF_CACHE_METHOD;
    watch_muted++;
    int status = add_fields(request, args[FIELDS], args[REDUCER]);
    watch_muted--;
    if (count > ARGUMENT_COUNT)
        add_tags(request->key, args[ARGUMENT_COUNT]);
    PyObject *result = status < 0 ? NULL : operation(request, args[OPERAND]);
    Py_DECREF(request);
    return result;
}

static PyObject *fetch_operation(Request *request, PyObject *callable)
{
    if (!PyCallable_Check(callable))
        return PyErr_Format(PyExc_TypeError, "compute must be callable, not %s",
                            Py_TYPE(callable)->tp_name);
    return request_fetch(request, callable, &(Arguments){0});
}

static PyObject *prepare_operation(Request *request, PyObject *Py_UNUSED(operand))
{
    return Py_NewRef(request);
}

static PyObject *store_prepare(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    return operate(self, args, count, prepare_operation);
}

static PyObject *store_fetch(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    return operate(self, args, count, fetch_operation);
}

static PyObject *store_get(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    return operate(self, args, count, request_get);
}

static PyObject *store_put(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    return operate(self, args, count, request_put);
}

static PyObject *store_delete(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    return operate(self, args, count, request_delete);
}

static PyObject *store_add(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    return operate(self, args, count, request_add);
}

static PyObject *store_increment(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    return operate(self, args, count, request_increment);
}

static PyObject *store_touch(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    return operate(self, args, count, request_touch);
}

static PyObject *store_remove(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    return operate(self, args, count, request_remove);
}

static PyObject *store_ttl(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    return operate(self, args, count, request_ttl);
}

static PyObject *store_clear(PyObject *self, PyObject *name)
{
    const char *name_space = name == Py_None ? NULL : name_text(name, "a namespace");
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *thread = enter_library();
    sekali_result result = sekali_clear(((Store *)self)->handle, name_space);
    leave_library(thread);
    return removal_answer((Store *)self, name_space ? name_space : "everything", result,
                          CALLER_OF_CACHE_METHOD);
}

static PyObject *store_invalidate(PyObject *self, PyObject *args)
{
    const char *tag;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &tag, &size))
        return NULL;
    PyThreadState *thread = enter_library();
    sekali_result result = sekali_invalidate(((Store *)self)->handle, tag, (size_t)size);
    leave_library(thread);
    return removal_answer((Store *)self, tag, result, CALLER_OF_CACHE_METHOD);
}

static PyObject *store_path(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyUnicode_DecodeFSDefault(sekali_path(((Store *)self)->handle));
}

static PyObject *store_status(PyObject *self, PyObject *Py_UNUSED(args))
{
    sekali *handle = ((Store *)self)->handle;
    char text[SEKALI_TEXT_SIZE];
    PyThreadState *thread = enter_library();
    sekali_result status = sekali_status(handle);
    sekali_status_text(handle, text);
    leave_library(thread);
    return Py_BuildValue("NN", PyBool_FromLong(status == SEKALI_OK),
                         PyUnicode_DecodeFSDefault(text));
}

static PyObject *counters_as_dict(const uint64_t *counters)
{
    PyObject *dict = PyDict_New();
    for (int index = 0; dict && index < SEKALI_COUNTER_COUNT; index++) {
        const sekali_counter_info *info = sekali_counter_describe((sekali_counter)index);
        PyObject *number =
            info->unit == SEKALI_UNIT_MICROSECONDS
                ? PyFloat_FromDouble((double)counters[index] / MICROSECONDS_PER_SECOND)
                : PyLong_FromUnsignedLongLong(counters[index]);
        if (!number || PyDict_SetItemString(dict, info->name, number) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(number);
    }
    return dict;
}

static PyObject *store_stats(PyObject *self, PyObject *args)
{
    const char *name_space;
    if (!PyArg_ParseTuple(args, "z", &name_space))
        return NULL;
    sekali_stats *stats;
    PyThreadState *thread = enter_library();
    sekali_result result = sekali_stats_read(((Store *)self)->handle, name_space, &stats);
    leave_library(thread);
    if (result != SEKALI_OK)
        return PyDict_New();
    PyObject *counters = counters_as_dict(stats->counters);
    sekali_stats_free(stats);
    return counters;
}

static PyObject *store_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *location;
    unsigned long long max_size;
    sekali_options options = SEKALI_OPTIONS_INIT;
    if (!PyArg_ParseTuple(args, "OK|zz", &location, &max_size, &options.upstream,
                          &options.upstream_secret))
        return NULL;
    PyObject *encoded = NULL;
    if (location != Py_None && !PyUnicode_FSConverter(location, &encoded))
        return NULL;
    Store *store = (Store *)type->tp_alloc(type, 0);
    if (store && (store->warned = PySet_New(NULL))) {
        options.max_size = max_size;
        options.log = take_notice;
        options.context = store;
        PyThreadState *thread = enter_library();
        store->handle = sekali_open(encoded ? PyBytes_AS_STRING(encoded) : NULL, &options);
        leave_library(thread);
        if (store->has_notice && sekali_status(store->handle) == SEKALI_INVALID)
            store->has_notice = false; /* each call tells of a wrong setting */
        if (give_notice(store, CALLER_OF_CACHE_METHOD) < 0)
            Py_CLEAR(store);
    } else {
        Py_CLEAR(store);
    }
    Py_XDECREF(encoded);
    return (PyObject *)store;
}

static void store_dealloc(PyObject *self)
{
    watch_muted++;
    sekali_close(((Store *)self)->handle);
    watch_muted--;
    Py_XDECREF(((Store *)self)->warned);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef store_methods[] = {
    {"fetch", AS_METHOD(store_fetch), METH_FASTCALL, NULL},
    {"prepare", AS_METHOD(store_prepare), METH_FASTCALL, NULL},
    {"get", AS_METHOD(store_get), METH_FASTCALL, NULL},
    {"put", AS_METHOD(store_put), METH_FASTCALL, NULL},
    {"delete", AS_METHOD(store_delete), METH_FASTCALL, NULL},
    {"add", AS_METHOD(store_add), METH_FASTCALL, NULL},
    {"increment", AS_METHOD(store_increment), METH_FASTCALL, NULL},
    {"touch", AS_METHOD(store_touch), METH_FASTCALL, NULL},
    {"remove", AS_METHOD(store_remove), METH_FASTCALL, NULL},
    {"ttl", AS_METHOD(store_ttl), METH_FASTCALL, NULL},
    {"clear", store_clear, METH_O, NULL},
    {"invalidate", store_invalidate, METH_VARARGS, NULL},
    {"path", store_path, METH_NOARGS, NULL},
    {"status", store_status, METH_NOARGS, NULL},
    {"stats", store_stats, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

PyTypeObject store_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sekali._native.Store",
    .tp_basicsize = sizeof(Store),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = store_new,
    .tp_dealloc = store_dealloc,
    .tp_methods = store_methods,
};
