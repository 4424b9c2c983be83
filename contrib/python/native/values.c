/* Stored bytes as Python values: `bytes` as they are, and all else as a pickle. sekali._values
 * packs them, and unpacks the pickles that come framed with buffers or conditions.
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

PyObject *unpack_value(Hit *hit)
{
    Request *request = hit->request;
    sekali_value *value = &hit->buffer;
    if (request->gave_bytes)
        *request->gave_bytes = value->tag == SEKALI_TAG_RAW;
    if (value->tag == SEKALI_TAG_RAW)
        return unpack_raw(hit);
    if (value->tag != SEKALI_TAG_PICKLE || value->size == 0)
        return PyErr_Format(PyExc_ValueError, "the value is in another language's encoding");
    bool is_framed = *(const unsigned char *)value->data != PICKLE_START;
    PyObject *memory = hit->bytes
                           ? PyByteArray_FromStringAndSize(value->data, (Py_ssize_t)value->size)
                           : take_memory(value);
    if (!memory)
        return NULL;
    PyObject *result = is_framed ? call_python("sekali._values", "unpack", request, memory)
                                 : PyObject_CallOneArg(pickle_loads, memory);
    Py_DECREF(memory);
    return result;
}
