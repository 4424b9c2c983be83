/* The key of one call of a memoized function, from its plan and its arguments. */
#include "binding.h"

#include <langinfo.h>
#include <locale.h>

#define CODE_FIELD "(code)"
#define SETTINGS_FIELD "(settings)"
#define POSITIONAL_FIELD "(positional)"

static PyObject *plan_item(const Request *call, int item)
{
    return PyTuple_GET_ITEM(call->plan, item);
}

/* Arguments that do not fit are keyed as given: a decorator may accept them, and otherwise the
 * function raises its own TypeError. */
static int bind(Request *call, const Arguments *arguments)
{
    int fits = 0;
    for (int item = PLAN_PARAMETERS; fits == 0 && item <= PLAN_ANY_PARAMETERS; item++) {
        call->parameters = plan_item(call, item);
        fits = bind_arguments(call->parameters, plan_item(call, PLAN_IGNORED), arguments,
                              &call->bound, &call->ignored_keywords);
    }
    return fits == 1 ? 0 : -1;
}

/* The name of the field for an argument, or NULL if the key leaves it out. */
static const char *argument_field(const Request *call, Py_ssize_t index)
{
    PyObject *field = PyTuple_GET_ITEM(PyTuple_GET_ITEM(call->parameters, index), PARAMETER_FIELD);
    return field != Py_None && PyTuple_GET_ITEM(call->bound, index) ? PyBytes_AS_STRING(field)
                                                                    : NULL;
}

/* Files are numbered by name, since a set gives them in any order. Among several strings, the key
 * must also say which are the files. */
static int add_argument_files(Request *call, const char *field)
{
    PyObject *paths = PyDict_Keys(call->encoder.paths);
    int status = paths ? PyList_Sort(paths) : -1;
    call->has_files = true;
    for (Py_ssize_t index = 0; status == 0 && index < PyList_GET_SIZE(paths); index++) {
        PyObject *path = PyList_GET_ITEM(paths, index);
        PyObject *name = index == 0 ? PyBytes_FromFormat("%s (file)", field)
                                    : PyBytes_FromFormat("%s (file %zd)", field, index + 1);
        if (name)
            add_path(call->key, PyBytes_AS_STRING(name), path);
        if (name && call->encoder.probes > 1) {
            Py_SETREF(name, PyBytes_FromFormat("%s (name %zd)", field, index + 1));
            if (name)
                sekali_key_str(call->key, PyBytes_AS_STRING(name), PyBytes_AS_STRING(path));
        }
        status = name ? 0 : -1;
        Py_XDECREF(name);
    }
    Py_XDECREF(paths);
    return status;
}

static int add_arguments(Request *call)
{
    Encoder *encoder = &call->encoder;
    sekali_key *key = call->key;
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(call->bound); index++) {
        const char *field = argument_field(call, index);
        if (!field)
            continue;
        size_t start = encoder->size + sizeof(uint32_t);
        if (encoder_add_sized(encoder, PyTuple_GET_ITEM(call->bound, index)) < 0 ||
            (encoder->paths && add_argument_files(call, field) < 0))
            return reject_field(call, field);
        sekali_key_bytes(key, field, encoder->data + start, encoder->size - start);
    }
    if (plan_item(call, PLAN_WRAPPED) == Py_True)
        sekali_key_int(key, POSITIONAL_FIELD, call->positional);
    return 0;
}

/* Both are tuples of (field, bytes). */
static void add_files_and_env(sekali_key *key, PyObject *files, PyObject *env)
{
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(files); index++) {
        PyObject *pair = PyTuple_GET_ITEM(files, index);
        add_path(key, PyBytes_AS_STRING(PyTuple_GET_ITEM(pair, 0)), PyTuple_GET_ITEM(pair, 1));
    }
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(env); index++) {
        PyObject *pair = PyTuple_GET_ITEM(env, index);
        sekali_key_str(key, PyBytes_AS_STRING(PyTuple_GET_ITEM(pair, 0)),
                       getenv(PyBytes_AS_STRING(PyTuple_GET_ITEM(pair, 1))));
    }
}

/* A tuple of (field, digest), or the text of why there is none, which `subject` is blamed for. */
static int add_digests(Request *call, PyObject *digests, const char *subject)
{
    if (!PyTuple_Check(digests)) {
        PyErr_SetObject(PyExc_TypeError, digests);
        return reject_field(call, subject);
    }
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(digests); index++) {
        PyObject *pair = PyTuple_GET_ITEM(digests, index), *digest = PyTuple_GET_ITEM(pair, 1);
        sekali_key_bytes(call->key, PyBytes_AS_STRING(PyTuple_GET_ITEM(pair, 0)),
                         PyBytes_AS_STRING(digest), (size_t)PyBytes_GET_SIZE(digest));
    }
    return 0;
}

/* Even format() and open() follow the locale, so it counts for every function. */
static void add_locale(sekali_key *key)
{
    static const struct {
        const char *field, *usual;
        nl_item item;
    } parts[] = {
        {"(LC_CTYPE)", "UTF-8", CODESET},
        {"(LC_COLLATE)", "C", _NL_LOCALE_NAME(LC_COLLATE)},
        {"(LC_MESSAGES)", "C", _NL_LOCALE_NAME(LC_MESSAGES)},
        {"(LC_MONETARY)", "C", _NL_LOCALE_NAME(LC_MONETARY)},
        {"(LC_NUMERIC)", "C", _NL_LOCALE_NAME(LC_NUMERIC)},
        {"(LC_TIME)", "C", _NL_LOCALE_NAME(LC_TIME)},
    };
    for (size_t index = 0; index < Py_ARRAY_LENGTH(parts); index++) {
        const char *value = nl_langinfo(parts[index].item);
        if (strcmp(value, parts[index].usual) != 0)
            sekali_key_str(key, parts[index].field, value);
    }
}

/* Plain code on plain arguments cannot reach a library's settings. */
static int add_settings(Request *call)
{
    add_locale(call->key);
    if (!call->encoder.met_object && plan_item(call, PLAN_USES_LIBRARIES) != Py_True)
        return 0;
    PyObject *digests = PyObject_CallNoArgs(plan_item(call, PLAN_SETTINGS));
    int status =
        digests ? add_digests(call, digests, SETTINGS_FIELD) : reject_field(call, SETTINGS_FIELD);
    Py_XDECREF(digests);
    return status;
}

static int build_key(Request *call)
{
    call->has_files = PyTuple_GET_SIZE(call->files) > 0;
    add_files_and_env(call->key, call->files, plan_item(call, PLAN_ENV));
    int status = add_digests(call, plan_item(call, PLAN_CODE), CODE_FIELD);
    if (status == 0 && !call->rejected)
        status = add_arguments(call);
    return status == 0 && !call->rejected ? add_settings(call) : status;
}

int key_call(Request *call, const Arguments *arguments)
{
    if (bind(call, arguments) < 0)
        return -1;
    call->positional = arguments->positional;
    call->encoder.reducer = plan_item(call, PLAN_REDUCER);
    PyObject *find_files = plan_item(call, PLAN_FIND_FILES);
    call->files = find_files == Py_None ? Py_NewRef(plan_item(call, PLAN_FILES))
                                        : PyObject_CallOneArg(find_files, (PyObject *)call);
    return call->files ? build_key(call) : -1;
}

/* ---- After the computation ---- */

PyObject *request_arguments(PyObject *request, PyObject *Py_UNUSED(unused))
{
    const Request *call = (Request *)request;
    PyObject *arguments = PyDict_New();
    for (Py_ssize_t index = 0; arguments && call->bound && index < PyTuple_GET_SIZE(call->bound);
         index++) {
        PyObject *name =
            PyTuple_GET_ITEM(PyTuple_GET_ITEM(call->parameters, index), PARAMETER_NAME);
        PyObject *value = PyTuple_GET_ITEM(call->bound, index);
        if (value && PyDict_SetItem(arguments, name, value) < 0)
            Py_CLEAR(arguments);
    }
    return arguments;
}

/* 1 if the argument no longer encodes as it did. The old encodings have their sizes before them. */
static int has_changed(const Request *call, PyObject *value, size_t *offset)
{
    Encoder after;
    uint32_t size;
    memcpy(&size, call->encoder.data + *offset, sizeof size);
    const char *before = call->encoder.data + *offset + sizeof size;
    *offset += sizeof size + size;
    encoder_init(&after, call->encoder.reducer);
    after.probing = false;
    int changed = encoder_add(&after, value) < 0 || after.size != size ||
                  memcmp(after.data, before, size) != 0;
    encoder_clear(&after);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return -1;
    PyErr_Clear();
    return changed;
}

PyObject *request_changed_arguments(PyObject *request, PyObject *Py_UNUSED(unused))
{
    const Request *call = (Request *)request;
    PyObject *names = PyList_New(0);
    size_t offset = 0;
    for (Py_ssize_t index = 0; names && offset < call->encoder.size; index++) {
        if (!argument_field(call, index))
            continue;
        PyObject *name =
            PyTuple_GET_ITEM(PyTuple_GET_ITEM(call->parameters, index), PARAMETER_NAME);
        int changed = has_changed(call, PyTuple_GET_ITEM(call->bound, index), &offset);
        if (changed < 0 || (changed && PyList_Append(names, name) < 0))
            Py_CLEAR(names);
    }
    return names;
}

Request *key_call_again(const Request *call)
{
    Request *again = request_new(call->store, call->name, call->name_space, &call->policy);
    if (!again)
        return NULL;
    again->memoized = Py_NewRef(call->memoized);
    again->plan = Py_NewRef(call->plan);
    again->bound = Py_NewRef(call->bound);
    again->files = Py_NewRef(call->files);
    again->ignored_keywords = Py_XNewRef(call->ignored_keywords);
    again->parameters = call->parameters;
    again->positional = call->positional;
    again->encoder.reducer = call->encoder.reducer;
    watch_muted++;
    if (build_key(again) < 0)
        Py_CLEAR(again);
    watch_muted--;
    return again;
}

/* `prefixes` is a tuple of bytes. */
PyObject *request_renew_key(PyObject *request, PyObject *prefixes)
{
    const Py_ssize_t count = PyTuple_Size(prefixes);
    const char **texts = count < 0 ? NULL : PyMem_New(const char *, (size_t)count);
    if (!texts)
        return count < 0 ? NULL : PyErr_NoMemory();
    for (Py_ssize_t index = 0; index < count; index++)
        texts[index] = PyBytes_AS_STRING(PyTuple_GET_ITEM(prefixes, index));
    Request *again = key_call_again((Request *)request);
    if (again) {
        PyThreadState *thread = enter_library();
        sekali_flight_move(((Request *)request)->flight, again->key, texts, (size_t)count);
        leave_library(thread);
        Py_DECREF(again);
    }
    PyMem_Free((void *)texts);
    return again ? Py_NewRef(Py_None) : NULL;
}
