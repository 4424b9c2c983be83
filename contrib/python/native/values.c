/* Stored bytes as Python values: `bytes` as they are, an integer as its digits, and all else as a
 * pickle. sekali._values packs them, and unpacks the pickles that come framed with buffers or
 * conditions.
 */
#include "binding.h"

#include <sys/mman.h>

#define PICKLE_START 0x80
#define HUGE_PAGE_BYTES ((uintptr_t)2 << 20)

/* Owns a hit's bytes, which are a private mapping if they are many, and lends them to arrays. */
typedef struct {
    PyObject ob_base;
    sekali_value value;
} Memory;

static PyObject *pickle_loads;

static int memory_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    const sekali_value *value = &((Memory *)self)->value;
    return PyBuffer_FillInfo(view, self, value->size ? value->data : "", (Py_ssize_t)value->size, 0,
                             flags);
}

static void memory_dealloc(PyObject *self)
{
    sekali_value_free(&((Memory *)self)->value);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject memory_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sekali._native.Memory",
    .tp_basicsize = sizeof(Memory),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = memory_dealloc,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = memory_get_buffer},
};

int values_init(void)
{
    PyObject *pickle = PyImport_ImportModule("pickle");
    pickle_loads = pickle ? PyObject_GetAttrString(pickle, "loads") : NULL;
    Py_XDECREF(pickle);
    return pickle_loads ? PyType_Ready(&memory_type) : -1;
}

PyObject *take_memory(sekali_value *value)
{
    Memory *memory = PyObject_New(Memory, &memory_type);
    if (memory) {
        memory->value = *value;
        *value = (sekali_value)SEKALI_VALUE_INIT;
    }
    return (PyObject *)memory;
}

/* Most of a large copy would otherwise go on faulting in its fresh memory, 4 KiB at a time. */
static PyObject *new_bytes(size_t size)
{
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    char *data = bytes ? PyBytes_AS_STRING(bytes) : NULL;
    size_t lead = -(uintptr_t)data % HUGE_PAGE_BYTES;
    if (data && size >= lead + HUGE_PAGE_BYTES)
        madvise(data + lead, (size - lead) & -HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return bytes;
}

void *resize_bytes(sekali_value *value, size_t capacity)
{
    Hit *hit = (Hit *)value;
    PyObject *bytes = new_bytes(capacity);
    if (!bytes) {
        PyErr_Clear();
        return NULL;
    }
    if (hit->bytes)
        memcpy(PyBytes_AS_STRING(bytes), value->data, Py_MIN(value->size, capacity));
    Py_XSETREF(hit->bytes, bytes);
    return PyBytes_AS_STRING(bytes);
}

static PyObject *unpack_raw(const Hit *hit)
{
    const sekali_value *value = &hit->buffer;
    if (hit->bytes && (size_t)PyBytes_GET_SIZE(hit->bytes) == value->size)
        return Py_NewRef(hit->bytes);
    PyObject *bytes = new_bytes(value->size);
    if (bytes && value->size)
        memcpy(PyBytes_AS_STRING(bytes), value->data, value->size);
    return bytes;
}

static PyObject *parse_integer(const sekali_value *value)
{
    PyObject *digits = PyBytes_FromStringAndSize(value->data, (Py_ssize_t)value->size);
    PyObject *number = digits ? PyNumber_Long(digits) : NULL;
    Py_XDECREF(digits);
    return number;
}

PyObject *unpack_value(Hit *hit)
{
    Request *request = hit->request;
    sekali_value *value = &hit->buffer;
    if (request->gave_bytes)
        *request->gave_bytes = value->tag == SEKALI_TAG_RAW;
    if (value->tag == SEKALI_TAG_RAW)
        return unpack_raw(hit);
    if (value->tag == SEKALI_TAG_INTEGER)
        return parse_integer(value);
    if (value->tag != SEKALI_TAG_PICKLE || value->size == 0)
        return PyErr_Format(PyExc_ValueError, "the value is in another language's encoding");
    hit->is_framed = *(const unsigned char *)value->data != PICKLE_START;
    PyObject *memory = hit->bytes
                           ? PyByteArray_FromStringAndSize(value->data, (Py_ssize_t)value->size)
                           : take_memory(value);
    if (!memory)
        return NULL;
    PyObject *result = hit->is_framed ? call_python("sekali._values", "unpack", request, memory)
                                      : PyObject_CallOneArg(pickle_loads, memory);
    Py_DECREF(memory);
    return result;
}

void release_parts(Parts *parts)
{
    while (parts->count > 0)
        PyBuffer_Release(&parts->views[--parts->count]);
    PyMem_Free(parts->views);
    PyMem_Free(parts->buffers);
}

static int view_buffers(PyObject *packed, Parts *parts)
{
    bool is_pickle = PyList_CheckExact(packed);
    size_t count = is_pickle ? (size_t)PyList_GET_SIZE(packed) : 1;
    *parts =
        (Parts){PyMem_Calloc(count, sizeof(Py_buffer)), PyMem_Calloc(count, sizeof(sekali_buffer)),
                0, 0, is_pickle ? SEKALI_TAG_PICKLE : SEKALI_TAG_RAW};
    if (!parts->views || !parts->buffers)
        PyErr_NoMemory();
    for (; parts->views && parts->buffers && parts->count < count; parts->count++) {
        Py_buffer *view = &parts->views[parts->count];
        PyObject *part = is_pickle ? PyList_GET_ITEM(packed, parts->count) : packed;
        if (PyObject_GetBuffer(part, view, PyBUF_ANY_CONTIGUOUS) < 0)
            break;
        parts->buffers[parts->count] = (sekali_buffer){view->buf, (size_t)view->len};
        parts->bytes += (uint64_t)view->len;
    }
    if (!PyErr_Occurred())
        return 0;
    release_parts(parts);
    return -1;
}

int view_parts(PyObject *packed, Parts *parts)
{
    if (!PyLong_CheckExact(packed))
        return view_buffers(packed, parts);
    char text[sizeof "-9223372036854775808"];
    long long number = PyLong_AsLongLong(packed);
    PyObject *digits =
        PyErr_Occurred() ? NULL : PyBytes_FromStringAndSize(text, sprintf(text, "%lld", number));
    int status = digits ? view_buffers(digits, parts) : -1;
    Py_XDECREF(digits);
    parts->tag = SEKALI_TAG_INTEGER;
    return status;
}

int pack_parts(Request *request, PyObject *value, Parts *parts)
{
    PyObject *packed = PyBytes_CheckExact(value)
                           ? Py_NewRef(value)
                           : call_python("sekali._values", "pack", request, value);
    int status = !packed ? -1 : packed == Py_None ? 0 : view_parts(packed, parts) < 0 ? -1 : 1;
    Py_XDECREF(packed);
    return status;
}
