/* The fields of Cache.fetch, get, put and delete.
 *
 * Types that the other languages have are added as those add them, so the keys agree. Any other
 * value is an object of type "python". A file cannot be an item of a group, so a marker keeps its
 * place and the file follows as the field NAME[0], NAME[1] and so on.
 */
#include "binding.h"

#define MAX_GROUP_DEPTH 64

typedef struct {
    Request *request;
    sekali_key *key;
    const char *name;
    PyObject *reducer;
    PyObject *paths; /* list of the files met inside groups; NULL for none */
    int depth;
} Field;

static int add_value(Field *field, PyObject *value);

const char *name_text(PyObject *name, const char *role)
{
    if (!PyUnicode_Check(name)) {
        PyErr_Format(PyExc_TypeError, "%s must be a str, not %s", role, Py_TYPE(name)->tp_name);
        return NULL;
    }
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(name, &size);
    if (text && strlen(text) != (size_t)size) {
        PyErr_Format(PyExc_ValueError, "%s cannot contain a NUL character", role);
        return NULL;
    }
    return text;
}

static int defer_path(Field *field, PyObject *path)
{
    if (!field->paths && !(field->paths = PyList_New(0)))
        return -1;
    return PyList_Append(field->paths, path);
}

static int add_file(Field *field, PyObject *value)
{
    PyObject *path;
    if (!PyUnicode_FSConverter(value, &path))
        return -1;
    int status = 0;
    field->request->has_files = true;
    if (field->depth == 0) {
        sekali_key_file(field->key, field->name, PyBytes_AS_STRING(path));
    } else {
        sekali_key_object(field->key, field->name, "file");
        sekali_key_end(field->key);
        status = defer_path(field, path);
    }
    Py_DECREF(path);
    return status;
}

static int add_python_object(Field *field, PyObject *value)
{
    Encoder encoder;
    encoder_init(&encoder, field->reducer);
    encoder.probing = false;
    int status = encoder_add(&encoder, value);
    sekali_key_object(field->key, field->name, "python");
    sekali_key_bytes(field->key, field->name, encoder.data, encoder.size);
    sekali_key_end(field->key);
    PyObject *path;
    Py_ssize_t position = 0;
    while (status == 0 && encoder.paths && PyDict_Next(encoder.paths, &position, &path, NULL))
        status = defer_path(field, path);
    encoder_clear(&encoder);
    return status;
}

static int add_items(Field *field, PyObject *items)
{
    int status = 0;
    for (Py_ssize_t index = 0; status == 0 && index < PyTuple_GET_SIZE(items); index++)
        status = add_value(field, PyTuple_GET_ITEM(items, index));
    return status;
}

static int add_group(Field *field, PyObject *group)
{
    if (field->depth == MAX_GROUP_DEPTH) {
        PyErr_Format(PyExc_ValueError, "it is nested more than %d deep", MAX_GROUP_DEPTH);
        return -1;
    }
    bool is_map = PyDict_CheckExact(group);
    PyObject *items = is_map ? PyDict_Items(group) : PySequence_Tuple(group);
    if (!items)
        return -1;
    field->depth++;
    int status = 0;
    if (is_map) {
        sekali_key_map(field->key, field->name);
        for (Py_ssize_t index = 0; status == 0 && index < PyList_GET_SIZE(items); index++)
            status = add_items(field, PyList_GET_ITEM(items, index));
    } else {
        sekali_key_list(field->key, field->name);
        status = add_items(field, items);
    }
    sekali_key_end(field->key);
    field->depth--;
    Py_DECREF(items);
    return status;
}

/* False for a value that the library has no type for. */
static bool add_scalar(sekali_key *key, const char *name, PyObject *value)
{
    if (PyLong_CheckExact(value)) {
        int overflow;
        long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (overflow)
            return false;
        sekali_key_int(key, name, number);
    } else if (PyUnicode_CheckExact(value)) {
        Py_ssize_t size;
        const char *text = PyUnicode_AsUTF8AndSize(value, &size);
        if (!text) {
            PyErr_Clear(); /* lone surrogates have no UTF-8 */
            return false;
        }
        sekali_key_strn(key, name, text, (size_t)size);
    } else if (PyBytes_CheckExact(value)) {
        sekali_key_bytes(key, name, PyBytes_AS_STRING(value), (size_t)PyBytes_GET_SIZE(value));
    } else if (PyFloat_CheckExact(value)) {
        sekali_key_float(key, name, PyFloat_AS_DOUBLE(value));
    } else if (PyBool_Check(value)) {
        sekali_key_bool(key, name, value == Py_True);
    } else if (value == Py_None) {
        sekali_key_null(key, name);
    } else {
        return false;
    }
    return true;
}

static int add_value(Field *field, PyObject *value)
{
    if (add_scalar(field->key, field->name, value))
        return 0;
    if (PyList_CheckExact(value) || PyTuple_CheckExact(value) || PyDict_CheckExact(value))
        return add_group(field, value);
    if (PyObject_HasAttrString((PyObject *)Py_TYPE(value), "__fspath__"))
        return add_file(field, value);
    return add_python_object(field, value);
}

static int add_field(Request *request, const char *name, PyObject *value, PyObject *reducer)
{
    Field field = {request, request->key, name, reducer, NULL, 0};
    int status = add_value(&field, value);
    for (Py_ssize_t index = 0; status == 0 && field.paths && index < PyList_GET_SIZE(field.paths);
         index++) {
        PyObject *numbered = PyBytes_FromFormat("%s[%zd]", field.name, index);
        if (numbered)
            add_path(field.key, PyBytes_AS_STRING(numbered), PyList_GET_ITEM(field.paths, index));
        status = numbered ? 0 : -1;
        Py_XDECREF(numbered);
    }
    request->has_files |= field.paths != NULL;
    Py_XDECREF(field.paths);
    return status < 0 ? reject_field(request, field.name) : 0;
}

int add_fields(Request *request, PyObject *fields, PyObject *reducer)
{
    if (PyUnicode_Check(fields)) {
        PyObject *text = PyUnicode_FromObject(fields);
        int status = text ? add_field(request, "key", text, reducer) : -1;
        Py_XDECREF(text);
        return status;
    }
    if (!PyDict_Check(fields)) {
        PyErr_Format(PyExc_TypeError, "fields must be a dict or a str, not %s",
                     Py_TYPE(fields)->tp_name);
        return -1;
    }
    PyObject *name, *value, *items = walkable(fields);
    Py_ssize_t position = 0;
    int status = items ? 0 : -1;
    while (status == 0 && !request->rejected && PyDict_Next(items, &position, &name, &value)) {
        Py_INCREF(name);
        Py_INCREF(value);
        const char *text = name_text(name, "a field's name");
        status = text ? add_field(request, text, value, reducer) : -1;
        Py_DECREF(name);
        Py_DECREF(value);
    }
    Py_XDECREF(items);
    return status;
}

void add_tags(sekali_key *key, PyObject *tags)
{
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(tags); index++) {
        PyObject *tag = PyTuple_GET_ITEM(tags, index);
        sekali_key_tag(key, PyBytes_AS_STRING(tag), (size_t)PyBytes_GET_SIZE(tag));
    }
}
