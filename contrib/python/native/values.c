/* Python values as stored bytes: `bytes` as they are, and all else as a pickle. */
#include "binding.h"

#define PICKLE_PROTOCOL 5

static PyObject *pickle_dumps;
static PyObject *pickle_loads;

int values_init(void)
{
    PyObject *pickle = PyImport_ImportModule("pickle");
    if (!pickle)
        return -1;
    pickle_dumps = PyObject_GetAttrString(pickle, "dumps");
    pickle_loads = pickle_dumps ? PyObject_GetAttrString(pickle, "loads") : NULL;
    Py_DECREF(pickle);
    return pickle_loads ? 0 : -1;
}

PyObject *pack_value(PyObject *value, sekali_tag *tag)
{
    if (PyBytes_CheckExact(value)) {
        *tag = SEKALI_TAG_RAW;
        return Py_NewRef(value);
    }
    *tag = SEKALI_TAG_PICKLE;
    return PyObject_CallFunction(pickle_dumps, "Oi", value, PICKLE_PROTOCOL);
}

static PyObject *unpickle_memory(const sekali_value *buffer)
{
    char *data = buffer->size ? buffer->data : "";
    PyObject *view = PyMemoryView_FromMemory(data, (Py_ssize_t)buffer->size, PyBUF_READ);
    PyObject *value = view ? PyObject_CallOneArg(pickle_loads, view) : NULL;
    Py_XDECREF(view);
    return value;
}

PyObject *unpack_value(const sekali_value *buffer, PyObject *holder)
{
    Py_ssize_t size = (Py_ssize_t)buffer->size;
    bool is_exact = holder && PyBytes_GET_SIZE(holder) == size;
    if (buffer->tag == SEKALI_TAG_RAW)
        return is_exact ? Py_NewRef(holder) : PyBytes_FromStringAndSize(buffer->data, size);
    if (buffer->tag == SEKALI_TAG_PICKLE)
        return is_exact ? PyObject_CallOneArg(pickle_loads, holder) : unpickle_memory(buffer);
    PyErr_SetString(PyExc_ValueError, "the value is in another language's encoding");
    return NULL;
}
