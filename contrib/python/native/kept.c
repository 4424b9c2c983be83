/* Values that nothing can change are kept decoded in the library's local table, and each later hit
 * gives the same object. */
#include "binding.h"

#define DEEPEST_KEPT 8
#define LARGEST_KEPT (4 << 20)

/* About the memory that it takes, or 0 if any part of it could be changed. */
static size_t immutable_bytes(PyObject *value, int depth)
{
    const PyTypeObject *type = Py_TYPE(value);
    size_t bytes = (size_t)type->tp_basicsize + 2 * sizeof(void *);
    if (value == Py_None || PyBool_Check(value) || PyFloat_CheckExact(value))
        return bytes;
    if (PyBytes_CheckExact(value))
        return bytes + (size_t)PyBytes_GET_SIZE(value);
    if (PyUnicode_CheckExact(value))
        return bytes + (size_t)PyUnicode_GET_LENGTH(value) * PyUnicode_KIND(value);
    if (PyLong_CheckExact(value)) {
        int overflow;
        PyLong_AsLongLongAndOverflow(value, &overflow);
        return overflow ? 0 : bytes + sizeof(long long);
    }
    if (!PyTuple_CheckExact(value) || depth == DEEPEST_KEPT)
        return 0;
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(value); index++) {
        size_t item = immutable_bytes(PyTuple_GET_ITEM(value, index), depth + 1);
        bytes += item + sizeof(PyObject *);
        /* Shared tuples could make the walk endless, and the table has no room past this. */
        if (item == 0 || bytes > LARGEST_KEPT)
            return 0;
    }
    return bytes;
}

static void *keep(void *context, const sekali_value *Py_UNUSED(buffer), size_t *bytes)
{
    const Hit *hit = context;
    *bytes = hit->value && !hit->is_framed ? immutable_bytes(hit->value, 0) : 0;
    return *bytes ? Py_NewRef(hit->value) : NULL;
}

static void release(void *kept)
{
    Py_DECREF((PyObject *)kept);
}

static sekali_keeper keeper = {.keep = keep, .release = release};

/* Only the GIL keeps it to one thread at a time. */
sekali_keeper *const value_keeper = HAS_GIL ? &keeper : NULL;
