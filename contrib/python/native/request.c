/* Lookups and stores for a key that has been built.
 *
 * The GIL is released around every library call that can block or hash a file. Trouble in the cache
 * becomes a warning, never an exception. A flight ends before any warning is given, since a warning
 * can run the application's code.
 */
#include "binding.h"

#include <sys/mman.h>

#define POOLED_KEYS 4
#define HUGE_PAGE_BYTES ((uintptr_t)2 << 20)

PyObject *cache_warning;

static sekali_key *key_pool[POOLED_KEYS];
static int pooled_keys;

sekali_key *take_key(const char *name_space)
{
    if (pooled_keys == 0)
        return sekali_key_new(name_space);
    sekali_key *key = key_pool[--pooled_keys];
    sekali_key_reset(key, name_space);
    return key;
}

void give_back_key(sekali_key *key)
{
    if (key && pooled_keys < POOLED_KEYS)
        key_pool[pooled_keys++] = key;
    else
        sekali_key_free(key);
}

/* ---- Trouble ---- */

/* Clears the pending exception and returns it, unless it is one that asks the program to stop. */
static PyObject *take_error(void)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return error;
}

/* Warns once for each store, namespace and topic. Consumes `message`, which may be NULL. */
static int warn(Request *request, const char *topic, PyObject *message)
{
    if (message && sekali_is_disabled()) {
        Py_DECREF(message); /* the user asked for it */
        return 0;
    }
    PyObject *mark = message ? Py_BuildValue("yy", request->name_space, topic) : NULL;
    int status = mark ? PySet_Contains(request->store->warned, mark) : -1;
    if (status == 0)
        status = PySet_Add(request->store->warned, mark) < 0
                     ? -1
                     : PyErr_WarnFormat(cache_warning, request->caller_level,
                                        "%s is not cached: %U", request->name_space, message);
    Py_XDECREF(mark);
    Py_XDECREF(message);
    return status < 0 ? -1 : 0;
}

int reject_field(Request *request, const char *field)
{
    PyObject *error = take_error();
    if (!error)
        return -1;
    PyObject *message = PyUnicode_FromFormat("cannot fingerprint '%s': %S", field, error);
    Py_DECREF(error);
    PyObject *reason = message ? PyUnicode_AsEncodedString(message, NULL, "replace") : NULL;
    if (reason)
        sekali_key_reject(request->key, PyBytes_AS_STRING(reason));
    Py_XDECREF(reason);
    request->rejected = true;
    return warn(request, field, message);
}

static PyObject *bypass_reason(Request *request, sekali_result trouble)
{
    char text[SEKALI_TEXT_SIZE];
    if (sekali_key_status(request->key) != SEKALI_OK)
        return PyUnicode_DecodeFSDefault(sekali_key_status_text(request->key));
    if (sekali_status(request->store->handle) != SEKALI_OK)
        return PyUnicode_DecodeFSDefault(sekali_status_text(request->store->handle, text));
    return PyUnicode_FromString(sekali_describe(trouble));
}

/* ---- Hits ---- */

typedef struct {
    sekali_value buffer;
    PyObject *bytes;         /* that holds the buffer, if it is Python's memory */
    PyObject *value;         /* decoded; NULL after a hit means that an exception is pending */
    PyThreadState *released; /* while the GIL is not held */
} Landing;

/* Most of a large hit would otherwise go on faulting in its fresh memory, 4 KiB at a time. */
static void prefer_huge_pages(char *data, size_t size)
{
    size_t lead = -(uintptr_t)data % HUGE_PAGE_BYTES;
    if (size >= lead + HUGE_PAGE_BYTES)
        madvise(data + lead, (size - lead) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
}

static void *resize_bytes(sekali_value *buffer, size_t capacity)
{
    Landing *landing = (Landing *)buffer;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)capacity);
    if (!bytes) {
        PyErr_Clear();
        return NULL;
    }
    prefer_huge_pages(PyBytes_AS_STRING(bytes), capacity);
    if (landing->bytes)
        memcpy(PyBytes_AS_STRING(bytes), buffer->data, Py_MIN(buffer->size, capacity));
    Py_XSETREF(landing->bytes, bytes);
    return PyBytes_AS_STRING(bytes);
}

/* What cannot be decoded is a miss. */
static int decode(void *context, const sekali_value *buffer)
{
    Landing *landing = context;
    landing->value = unpack_value(buffer, landing->bytes);
    if (landing->value || !PyErr_ExceptionMatches(PyExc_Exception))
        return true;
    PyErr_Clear();
    return false;
}

static int decode_with_gil(void *context, const sekali_value *buffer)
{
    PyEval_RestoreThread(((Landing *)context)->released);
    int usable = decode(context, buffer);
    PyEval_SaveThread();
    return usable;
}

static int check_signals(void *context, const sekali_flight_info *Py_UNUSED(flight),
                         double Py_UNUSED(waited_seconds))
{
    PyEval_RestoreThread(((Landing *)context)->released);
    int raised = PyErr_CheckSignals();
    PyEval_SaveThread();
    return raised;
}

/* The hit lands in a bytes object, so a raw value is copied only once. */
static sekali_result look_up_at_once(Request *request, PyObject **value)
{
    Landing landing = {.buffer = {.resize = resize_bytes}};
    request->policy.usable = decode;
    request->policy.context = &landing;
    sekali_result result =
        sekali_try(request->store->handle, request->key, &request->policy, &landing.buffer);
    request->policy.context = NULL;
    Py_XDECREF(landing.bytes);
    *value = landing.value;
    return result;
}

/* The hit lands in the library's memory. Python's would need the GIL in the middle of a read, while
 * the thread that has the GIL may be waiting for that read to end. */
static sekali_result look_up_unlocked(Request *request, sekali_flight **flight, PyObject **value)
{
    sekali *handle = request->store->handle;
    Landing landing = {.buffer = SEKALI_VALUE_INIT};
    sekali_policy policy = request->policy;
    policy.usable = decode_with_gil;
    policy.waiting = check_signals;
    policy.context = &landing;
    landing.released = PyEval_SaveThread();
    sekali_result result =
        flight ? sekali_begin(handle, request->key, &policy, &landing.buffer, flight)
               : sekali_get_with(handle, request->key, &policy, &landing.buffer);
    sekali_value_free(&landing.buffer);
    PyEval_RestoreThread(landing.released);
    *value = landing.value;
    return result;
}

/* With `flight`, it waits for or claims the computation. After SEKALI_HIT and SEKALI_INTERRUPTED,
 * `*value` is the caller's result: the value, or NULL with an exception. */
static sekali_result look_up(Request *request, sekali_flight **flight, PyObject **value)
{
    if (!(request->policy.flags & SEKALI_FORCE) && look_up_at_once(request, value) == SEKALI_HIT)
        return SEKALI_HIT;
    return look_up_unlocked(request, flight, value);
}

static int warn_of_bypass(Request *request)
{
    if (request->rejected)
        return 0;
    return warn(request, "(bypass)", bypass_reason(request, SEKALI_BYPASS));
}

/* ---- Misses ---- */

static void decline(sekali_flight *flight, sekali_result why)
{
    PyThreadState *thread = PyEval_SaveThread();
    sekali_decline(flight, why);
    PyEval_RestoreThread(thread);
}

static void abandon(sekali_flight *flight)
{
    PyThreadState *thread = PyEval_SaveThread();
    sekali_abandon(flight);
    PyEval_RestoreThread(thread);
}

static int warn_of_unpicklable(Request *request)
{
    PyObject *error = take_error();
    if (!error)
        return -1;
    PyObject *message = PyUnicode_FromFormat("cannot pickle the value: %S", error);
    Py_DECREF(error);
    return warn(request, "(pickle)", message);
}

static int commit(Request *request, sekali_flight *flight, PyObject *value)
{
    sekali_tag tag;
    PyObject *bytes = pack_value(value, &tag);
    if (!bytes) {
        decline(flight, SEKALI_OK);
        return warn_of_unpicklable(request);
    }
    PyThreadState *thread = PyEval_SaveThread();
    sekali_result result =
        sekali_commit(flight, PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes), tag);
    PyEval_RestoreThread(thread);
    Py_DECREF(bytes);
    /* The other failures pass by themselves, and are counted. */
    if (result != SEKALI_TOO_LARGE && result != SEKALI_INPUT_CHANGED)
        return 0;
    return warn(request, "(commit)", PyUnicode_FromString(sekali_describe(result)));
}

static int commit_if_unchanged(Request *request, const Computation *computation,
                               sekali_flight *flight, PyObject *value)
{
    if (!computation->changed_input)
        return commit(request, flight, value);
    PyObject *changed = computation->changed_input(computation->context);
    if (!changed) {
        abandon(flight);
        return -1;
    }
    int status;
    if (changed == Py_None) {
        status = commit(request, flight, value);
    } else {
        decline(flight, SEKALI_INPUT_CHANGED);
        status = warn(request, "(changed)",
                      PyUnicode_FromFormat("%R changed during the call; name in ignore= whatever "
                                           "does not affect the result",
                                           changed));
    }
    Py_DECREF(changed);
    return status;
}

PyObject *request_fetch(Request *request, const Computation *computation)
{
    sekali_flight *flight = NULL;
    PyObject *value = NULL;
    sekali_result result = look_up(request, &flight, &value);
    if (result == SEKALI_HIT || result == SEKALI_INTERRUPTED)
        return value;

    value = computation->run(computation->context);
    if (!value) {
        abandon(flight);
        return NULL;
    }
    int status;
    if (result == SEKALI_MISS) {
        status = commit_if_unchanged(request, computation, flight, value);
    } else {
        decline(flight, SEKALI_OK);
        status = warn_of_bypass(request);
    }
    if (status < 0)
        Py_CLEAR(value);
    return value;
}

/* ---- Calls that compute nothing ---- */

PyObject *request_get(Request *request, PyObject *fallback)
{
    PyObject *value = NULL;
    sekali_result result = look_up(request, NULL, &value);
    if (result == SEKALI_HIT || result == SEKALI_INTERRUPTED)
        return value;
    if (result == SEKALI_BYPASS && warn_of_bypass(request) < 0)
        return NULL;
    return Py_NewRef(fallback);
}

static sekali_result delete_value(Request *request)
{
    PyThreadState *thread = PyEval_SaveThread();
    sekali_result result = sekali_delete(request->store->handle, request->key);
    PyEval_RestoreThread(thread);
    return result;
}

PyObject *request_delete(Request *request)
{
    return PyBool_FromLong(delete_value(request) == SEKALI_OK);
}

PyObject *request_put(Request *request, PyObject *value)
{
    PyObject *bytes = pack_value(value, &request->policy.tag);
    if (!bytes) {
        delete_value(request);
        return warn_of_unpicklable(request) < 0 ? NULL : Py_NewRef(Py_False);
    }
    PyThreadState *thread = PyEval_SaveThread();
    sekali_result result =
        sekali_put(request->store->handle, request->key, PyBytes_AS_STRING(bytes),
                   (size_t)PyBytes_GET_SIZE(bytes), &request->policy);
    PyEval_RestoreThread(thread);
    Py_DECREF(bytes);
    if (result != SEKALI_OK && !request->rejected &&
        warn(request, "(put)", bypass_reason(request, result)) < 0)
        return NULL;
    return PyBool_FromLong(result == SEKALI_OK);
}

PyObject *request_explain(Request *request)
{
    sekali_report report = SEKALI_REPORT_INIT;
    sekali_policy policy = request->policy;
    policy.report = &report;
    PyThreadState *thread = PyEval_SaveThread();
    sekali_result result = sekali_explain(request->store->handle, request->key, &policy);
    PyEval_RestoreThread(thread);
    PyObject *reason = result == SEKALI_HIT || result == SEKALI_MISS
                           ? PyUnicode_DecodeFSDefault(report.why)
                           : bypass_reason(request, report.trouble);
    return Py_BuildValue("NNdd", PyBool_FromLong(result == SEKALI_HIT), reason, report.age_seconds,
                         report.compute_seconds);
}
