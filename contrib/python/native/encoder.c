/* A short string of bytes that stands for a Python value, by content and never by address.
 *
 * Each value is a tag and a body that shows where it ends, so different values never give the same
 * bytes. A body past CONDENSE_BYTES is replaced by its SHA-256 and remembered, which keeps the walk
 * linear when objects are shared, while a shared object and its copy still encode alike. A cycle
 * is a numbered reference to an object that is being visited, and that object ends with the number.
 *
 * Plain built-ins are handled here. For anything else the reducer returns (fixed, state, paths):
 * two values to encode in its place, of which only `state` may name files by its strings, and the
 * files that it stands for.
 */
#include "binding.h"

#include <limits.h>
#include <pthread.h>

#define CONDENSE_BYTES 256
#define UNLOCKED_HASH_BYTES (64 << 10) /* hashing this much is worth releasing the GIL for */
#define LONG_TEXT 4096 /* from this length, a str or bytes that is shared is hashed once */
#define MAX_DEPTH 2000
#define SHALLOW_DEPTH 16
#define SPARE_STACK_BYTES (48 << 10) /* for the reducer, and for raising the error */

enum {
    TAG_NONE = 'N',
    TAG_TRUE = 'T',
    TAG_FALSE = 'F',
    TAG_INT = 'i',
    TAG_BIG_INT = 'I',
    TAG_FLOAT = 'f',
    TAG_STR = '0', /* plus the bytes in a character: 1, 2 or 4 */
    TAG_BYTES = 'b',
    TAG_BUFFER = 'B',
    TAG_TUPLE = 't',
    TAG_LIST = 'l',
    TAG_DICT = 'd',
    TAG_SET = 's',
    TAG_FROZENSET = 'z',
    TAG_OBJECT = 'o',
    TAG_END = ')',
    TAG_LABELLED_END = ']',
    TAG_REFERENCE = '^',
    TAG_DIGEST = '#',
};

typedef struct Visit {
    PyObject *object;
    struct Visit *outer;
    uint64_t label; /* 0 until something inside refers back to it */
    int depth;
} Visit;

static int encode(Encoder *encoder, PyObject *value);

/* ---- Output ---- */

static int grow(Encoder *encoder, size_t needed)
{
    bool was_inline = encoder->data == encoder->inline_data;
    char *data = PyMem_Realloc(was_inline ? NULL : encoder->data, 2 * needed);
    if (!data) {
        PyErr_NoMemory();
        return -1;
    }
    if (was_inline)
        memcpy(data, encoder->inline_data, encoder->size);
    encoder->data = data;
    encoder->capacity = 2 * needed;
    return 0;
}

static inline int emit(Encoder *encoder, char tag, const void *body, size_t size)
{
    size_t needed = encoder->size + 1 + size;
    if (needed > encoder->capacity && grow(encoder, needed) < 0)
        return -1;
    encoder->data[encoder->size] = tag;
    memcpy(encoder->data + encoder->size + 1, body, size);
    encoder->size = needed;
    return 0;
}

static int emit_tag(Encoder *encoder, char tag)
{
    return emit(encoder, tag, "", 0);
}

/* Emits the digest of `data` in place of everything from `start` on. */
static int emit_digest(Encoder *encoder, size_t start, const void *data, size_t size)
{
    unsigned char digest[SEKALI_DIGEST_SIZE];
    sekali_key *key = take_key("python");
    PyThreadState *thread = size >= UNLOCKED_HASH_BYTES ? PyEval_SaveThread() : NULL;
    sekali_key_bytes(key, "data", data, size);
    sekali_result result = sekali_key_digest(key, digest);
    if (thread)
        PyEval_RestoreThread(thread);
    give_back_key(key);
    if (result != SEKALI_OK) {
        PyErr_NoMemory();
        return -1;
    }
    encoder->size = start;
    return emit(encoder, TAG_DIGEST, digest, sizeof digest);
}

static int emit_data(Encoder *encoder, char tag, const void *data, size_t size)
{
    bool is_short = size < UCHAR_MAX;
    if (emit_tag(encoder, tag) < 0)
        return -1;
    if (is_short)
        return emit(encoder, (char)size, data, size);
    if (emit_tag(encoder, (char)UCHAR_MAX) < 0)
        return -1;
    return emit_digest(encoder, encoder->size, data, size);
}

/* ---- Scalars ---- */

static int encode_str(Encoder *encoder, PyObject *text)
{
    if (PyUnicode_READY(text) < 0 || (encoder->probing && encoder_probe(encoder, text) < 0))
        return -1;
    size_t width = PyUnicode_KIND(text);
    return emit_data(encoder, (char)(TAG_STR + width), PyUnicode_DATA(text),
                     width * (size_t)PyUnicode_GET_LENGTH(text));
}

static int encode_text(Encoder *encoder, PyObject *text)
{
    if (PyUnicode_CheckExact(text))
        return encode_str(encoder, text);
    return emit_data(encoder, TAG_BYTES, PyBytes_AS_STRING(text), (size_t)PyBytes_GET_SIZE(text));
}

static bool is_text(PyObject *value)
{
    return PyUnicode_CheckExact(value) || PyBytes_CheckExact(value);
}

static int encode_int(Encoder *encoder, PyObject *value)
{
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow)
        return emit(encoder, TAG_INT, &number, sizeof number);
    PyObject *digits = PyNumber_ToBase(value, 16);
    if (!digits)
        return -1;
    int status = emit_data(encoder, TAG_BIG_INT, PyUnicode_DATA(digits),
                           (size_t)PyUnicode_GET_LENGTH(digits));
    Py_DECREF(digits);
    return status;
}

static int encode_buffer(Encoder *encoder, PyObject *value)
{
    Py_buffer view;
    if (PyObject_GetBuffer(value, &view, PyBUF_SIMPLE) < 0)
        return -1;
    int status = emit_data(encoder, TAG_BUFFER, view.len ? view.buf : "", (size_t)view.len);
    PyBuffer_Release(&view);
    return status;
}

/* ---- Containers. A reducer may change them meanwhile, so each item is held while in use. ---- */

static int encode_held(Encoder *encoder, PyObject *value)
{
    Py_INCREF(value);
    int status = encode(encoder, value);
    Py_DECREF(value);
    return status;
}

static int encode_sequence(Encoder *encoder, char tag, PyObject *sequence)
{
    int status = emit_tag(encoder, tag);
    for (Py_ssize_t index = 0; status == 0 && index < PySequence_Fast_GET_SIZE(sequence); index++)
        status = encode_held(encoder, PySequence_Fast_GET_ITEM(sequence, index));
    return status;
}

static int encode_dict(Encoder *encoder, PyObject *dict)
{
    PyObject *key, *value;
    Py_ssize_t position = 0;
    int status = emit_tag(encoder, TAG_DICT);
    while (status == 0 && PyDict_Next(dict, &position, &key, &value)) {
        Py_INCREF(value);
        status = encode_held(encoder, key) < 0 ? -1 : encode(encoder, value);
        Py_DECREF(value);
    }
    return status;
}

static int encode_list_or_dict(Encoder *encoder, PyObject *container)
{
    PyObject *items = walkable(container);
    int status = !items                ? -1
                 : PyDict_Check(items) ? encode_dict(encoder, items)
                                       : encode_sequence(encoder, TAG_LIST, items);
    Py_XDECREF(items);
    return status;
}

/* Replaces each member of a list by its encoding. */
static int encode_members(Encoder *encoder, PyObject *members)
{
    size_t start = encoder->size;
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(members); index++) {
        if (encode(encoder, PyList_GET_ITEM(members, index)) < 0)
            return -1;
        PyObject *encoded =
            PyBytes_FromStringAndSize(encoder->data + start, (Py_ssize_t)(encoder->size - start));
        encoder->size = start;
        if (!encoded || PyList_SetItem(members, index, encoded) < 0)
            return -1;
    }
    return 0;
}

/* The order of a set depends on the hash seed, so its members' encodings are sorted. */
static int encode_set(Encoder *encoder, char tag, PyObject *set)
{
    PyObject *members = PySequence_List(set);
    if (!members)
        return -1;
    int status = encode_members(encoder, members) < 0 || PyList_Sort(members) < 0
                     ? -1
                     : encode_sequence(encoder, tag, members);
    Py_DECREF(members);
    return status;
}

static int encode_parts(Encoder *encoder, PyObject *parts)
{
    PyObject *fixed, *state, *paths;
    if (!PyArg_ParseTuple(parts, "OOO!", &fixed, &state, &PyTuple_Type, &paths))
        return -1;
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(paths); index++)
        if (encoder_note_path(encoder, PyTuple_GET_ITEM(paths, index)) < 0)
            return -1;
    bool probing = encoder->probing;
    encoder->probing = false;
    int status = emit_tag(encoder, TAG_OBJECT) < 0 ? -1 : encode(encoder, fixed);
    encoder->probing = probing;
    return status < 0 ? -1 : encode(encoder, state);
}

static int encode_contents(Encoder *encoder, PyObject *value)
{
    if (is_text(value))
        return encode_text(encoder, value);
    if (PyTuple_CheckExact(value))
        return encode_sequence(encoder, TAG_TUPLE, value);
    if (PyFrozenSet_CheckExact(value))
        return encode_set(encoder, TAG_FROZENSET, value);
    if (PyList_CheckExact(value) || PyDict_CheckExact(value) || PySet_CheckExact(value)) {
        if (encoder->guards && guards_watch(encoder->guards, value) < 0)
            return -1;
        return PySet_CheckExact(value) ? encode_set(encoder, TAG_SET, value)
                                       : encode_list_or_dict(encoder, value);
    }
    encoder->met_object = true;
    PyObject *parts = PyObject_CallOneArg(encoder->reducer, value);
    int status = parts ? encode_parts(encoder, parts) : -1;
    Py_XDECREF(parts);
    return status;
}

/* ---- Sharing and cycles ---- */

/* The same object encodes differently when its strings are probed. Addresses are even. */
static PyObject *digest_slot(const Encoder *encoder, PyObject *value)
{
    return PyLong_FromSize_t((size_t)value | encoder->probing);
}

/* 1 if the value has been condensed before, and its digest is now emitted. */
static int emit_remembered(Encoder *encoder, PyObject *value)
{
    PyObject *slot = digest_slot(encoder, value);
    if (!slot)
        return -1;
    PyObject *entry = PyDict_GetItem(encoder->digests, slot);
    Py_DECREF(slot);
    if (!entry)
        return 0;
    const char *digest = PyBytes_AS_STRING(PyTuple_GET_ITEM(entry, 0));
    return emit(encoder, TAG_DIGEST, digest, SEKALI_DIGEST_SIZE) < 0 ? -1 : 1;
}

/* The entry holds the object, so that its address is not reused. */
static int remember_last_digest(Encoder *encoder, PyObject *value)
{
    if (!encoder->digests && !(encoder->digests = PyDict_New()))
        return -1;
    PyObject *slot = digest_slot(encoder, value);
    PyObject *entry = Py_BuildValue("y#O", encoder->data + encoder->size - SEKALI_DIGEST_SIZE,
                                    (Py_ssize_t)SEKALI_DIGEST_SIZE, value);
    int status = slot && entry ? PyDict_SetItem(encoder->digests, slot, entry) : -1;
    Py_XDECREF(slot);
    Py_XDECREF(entry);
    return status;
}

static bool stack_is_low(void)
{
    static _Thread_local void *lowest;
    pthread_attr_t attributes;
    size_t size;
    if (!lowest && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
    return (uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest < SPARE_STACK_BYTES;
}

static int encode_visited(Encoder *encoder, PyObject *value)
{
    Visit visit = {value, encoder->visit, 0, encoder->visit ? encoder->visit->depth + 1 : 0};
    if (visit.depth == MAX_DEPTH || (visit.depth >= SHALLOW_DEPTH && stack_is_low())) {
        PyErr_SetString(PyExc_RecursionError, "it is nested too deeply");
        return -1;
    }
    size_t start = encoder->size;
    encoder->visit = &visit;
    int status = encode_contents(encoder, value);
    encoder->visit = visit.outer;
    if (status == 0)
        status = visit.label ? emit(encoder, TAG_LABELLED_END, &visit.label, sizeof visit.label)
                             : emit_tag(encoder, TAG_END);
    if (status < 0 || (encoder->size - start <= CONDENSE_BYTES && !is_text(value)))
        return status;
    if (emit_digest(encoder, start, encoder->data + start, encoder->size - start) < 0)
        return -1;
    return visit.outer ? remember_last_digest(encoder, value) : 0;
}

static int encode_composite(Encoder *encoder, PyObject *value)
{
    for (Visit *visit = encoder->visit; visit; visit = visit->outer) {
        if (visit->object != value)
            continue;
        if (!visit->label)
            visit->label = ++encoder->labels;
        return emit(encoder, TAG_REFERENCE, &visit->label, sizeof visit->label);
    }
    int remembered = encoder->digests ? emit_remembered(encoder, value) : 0;
    if (remembered)
        return remembered < 0 ? -1 : 0;
    /* A long walk stays interruptible. */
    if (encoder->visit && PyErr_CheckSignals() < 0)
        return -1;
    return encode_visited(encoder, value);
}

static int encode(Encoder *encoder, PyObject *value)
{
    if (PyLong_CheckExact(value))
        return encode_int(encoder, value);
    if (is_text(value) && PyObject_Length(value) < LONG_TEXT)
        return encode_text(encoder, value);
    if (PyFloat_CheckExact(value)) {
        double number = PyFloat_AS_DOUBLE(value);
        return emit(encoder, TAG_FLOAT, &number, sizeof number);
    }
    if (value == Py_None)
        return emit_tag(encoder, TAG_NONE);
    if (PyBool_Check(value))
        return emit_tag(encoder, value == Py_True ? TAG_TRUE : TAG_FALSE);
    if (PyPickleBuffer_Check(value))
        return encode_buffer(encoder, value);
    return encode_composite(encoder, value);
}

/* ---- Entry points ---- */

void encoder_init(Encoder *encoder, PyObject *reducer)
{
    memset(encoder, 0, offsetof(Encoder, inline_data));
    encoder->data = encoder->inline_data;
    encoder->capacity = sizeof encoder->inline_data;
    encoder->reducer = reducer;
    encoder->probing = true;
}

void encoder_clear(Encoder *encoder)
{
    if (encoder->data != encoder->inline_data)
        PyMem_Free(encoder->data);
    Py_XDECREF(encoder->paths);
}

int encoder_add(Encoder *encoder, PyObject *value)
{
    Py_CLEAR(encoder->paths);
    encoder->labels = encoder->probes = 0;
    int status = encode(encoder, value);
    Py_CLEAR(encoder->digests);
    Py_CLEAR(encoder->probed);
    return status;
}

int encoder_add_sized(Encoder *encoder, PyObject *value)
{
    uint32_t size = 0;
    size_t start = encoder->size + sizeof size;
    if (emit(encoder, 0, &size, sizeof size - 1) < 0 || encoder_add(encoder, value) < 0)
        return -1;
    size = (uint32_t)(encoder->size - start);
    memcpy(encoder->data + start - sizeof size, &size, sizeof size);
    return 0;
}

PyObject *encode_function(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *value, *reducer, *guards = NULL;
    if (!PyArg_ParseTuple(args, "OO|O!", &value, &reducer, &guards_type, &guards))
        return NULL;
    Encoder encoder;
    encoder_init(&encoder, reducer);
    encoder.guards = (Guards *)guards;
    encoder.probing = false;
    PyObject *encoded = encoder_add(&encoder, value) < 0
                            ? NULL
                            : PyBytes_FromStringAndSize(encoder.data, (Py_ssize_t)encoder.size);
    encoder_clear(&encoder);
    return encoded;
}
