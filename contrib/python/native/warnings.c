/* Trouble in the cache becomes a CacheWarning, never an exception. */
#include "binding.h"

PyObject *cache_warning;

/* Consumes `message`, which may be NULL. */
static int emit_warning(int level, PyObject *message)
{
    int status = message ? 0 : -1;
    watch_muted++;
    if (message && !sekali_is_disabled()) /* the user asked for that */
        status = PyErr_WarnFormat(cache_warning, level, "%U", message);
    watch_muted--;
    Py_XDECREF(message);
    return status;
}

/* ---- Of a store ---- */

/* Other trouble is told by the call that meets it. */
void take_notice(void *context, sekali_result trouble, const char *message)
{
    Store *store = context;
    if ((trouble != SEKALI_UNREACHABLE && (trouble != SEKALI_INVALID || store->handle)) ||
        atomic_flag_test_and_set(&store->notice_is_taken))
        return;
    snprintf(store->notice, sizeof store->notice, "%s%s", message,
             trouble == SEKALI_UNREACHABLE
                 ? "; until it answers, this host caches alone and misses the others' removals"
                 : "");
    store->has_notice = true;
}

int give_notice(Store *store, int level)
{
    if (!atomic_exchange(&store->has_notice, false))
        return 0;
    PyObject *message = PyUnicode_DecodeFSDefault(store->notice);
    atomic_flag_clear(&store->notice_is_taken);
    return emit_warning(level, message);
}

static PyObject *describe(const Store *store, const sekali_key *key, sekali_result trouble)
{
    char text[SEKALI_TEXT_SIZE];
    if (key && sekali_key_status(key) != SEKALI_OK)
        return PyUnicode_DecodeFSDefault(sekali_key_status_text(key));
    PyThreadState *thread = enter_library();
    const char *reason = sekali_status(store->handle) == SEKALI_OK
                             ? sekali_describe(trouble)
                             : sekali_status_text(store->handle, text);
    leave_library(thread);
    return PyUnicode_DecodeFSDefault(reason);
}

int warn_of_local_change(Store *store, const char *change, const char *subject, int level)
{
    if (give_notice(store, level) < 0)
        return -1;
    return emit_warning(level,
                        PyUnicode_FromFormat("%s of %s took effect only on this host: %s", change,
                                             subject, sekali_describe(SEKALI_UNREACHABLE)));
}

PyObject *removal_answer(Store *store, const char *subject, sekali_result result, int level)
{
    int status = 0;
    if (result == SEKALI_UNREACHABLE) {
        status = warn_of_local_change(store, "a removal", subject, level);
    } else if (result == SEKALI_OTHER_OWNER) {
        PyObject *reason = describe(store, NULL, result);
        status = emit_warning(
            level,
            reason ? PyUnicode_FromFormat("a removal of %s failed: %U", subject, reason) : NULL);
        Py_XDECREF(reason);
    }
    return status < 0 ? NULL : PyBool_FromLong(result == SEKALI_OK);
}

/* ---- Of a request ---- */

/* Warns once for each store, namespace and topic. Consumes `message`, which may be NULL. */
static int warn_once(Request *request, const char *topic, PyObject *message)
{
    PyObject *mark = message ? Py_BuildValue("yy", request->name_space, topic) : NULL;
    int status = mark ? PySet_Contains(request->store->warned, mark) : -1;
    if (status == 0)
        status = PySet_Add(request->store->warned, mark) < 0
                     ? -1
                     : emit_warning(request->caller_level, Py_NewRef(message));
    Py_XDECREF(mark);
    Py_XDECREF(message);
    return status < 0 ? -1 : 0;
}

static int warn(Request *request, const char *topic, PyObject *reason)
{
    PyObject *message =
        reason ? PyUnicode_FromFormat("%s is not cached: %U", request->name_space, reason) : NULL;
    Py_XDECREF(reason);
    return warn_once(request, topic, message);
}

int reject_field(Request *request, const char *field)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return -1;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *message = PyUnicode_FromFormat("cannot fingerprint '%s': %S", field, error);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    PyObject *reason = message ? PyUnicode_AsEncodedString(message, NULL, "replace") : NULL;
    if (reason)
        sekali_key_reject(request->key, PyBytes_AS_STRING(reason));
    Py_XDECREF(reason);
    request->rejected = true;
    return warn(request, field, message);
}

/* A store takes values of up to half its limit. */
static PyObject *describe_size(const Request *request)
{
    char size[SEKALI_UNIT_TEXT_SIZE], most[SEKALI_UNIT_TEXT_SIZE], path[SEKALI_TEXT_SIZE];
    PyThreadState *thread = enter_library();
    uint64_t most_bytes = sekali_max_value_size(request->store->handle);
    leave_library(thread);
    uint64_t needed = SEKALI_SMALLEST_STORE;
    while (needed <= 2 * Py_MAX(request->value_bytes + request->value_bytes / 16, most_bytes))
        needed *= 2;
    sekali_format_size(request->value_bytes, size);
    sekali_format_size(most_bytes, most);
    if (request->value_bytes <= most_bytes)
        return PyUnicode_FromFormat("the value has %s, which is more than an upstream takes; "
                                    "use put() for it, and add() only for a lock",
                                    size);
    if (needed > SEKALI_LARGEST_STORE)
        return PyUnicode_FromFormat("the value has %s, and the store takes values of up to %s; "
                                    "write it to a file, and return the path",
                                    size, most);
    return PyUnicode_FromFormat(
        "the value has %s, and the store takes values of up to %s; raise its "
        "limit with: sekali resize -s %s %lluM",
        size, most, sekali_format_word(sekali_path(request->store->handle), path, sizeof path),
        (unsigned long long)(needed >> 20));
}

PyObject *describe_trouble(const Request *request, sekali_result trouble)
{
    return trouble == SEKALI_TOO_LARGE ? describe_size(request)
                                       : describe(request->store, request->key, trouble);
}

int warn_of_trouble(Request *request, const char *topic, sekali_result trouble)
{
    if (request->rejected)
        return 0;
    return warn(request, topic, describe_trouble(request, trouble));
}

int warn_of_failure(Request *request, sekali_result trouble)
{
    if (request->rejected)
        return 0;
    if (give_notice(request->store, request->caller_level) < 0)
        return -1;
    PyObject *reason = describe_trouble(request, trouble);
    PyObject *message =
        reason ? PyUnicode_FromFormat("a call on %s failed: %U", request->name_space, reason)
               : NULL;
    Py_XDECREF(reason);
    return warn_once(request, sekali_describe(trouble), message);
}

int give_warning(Request *request)
{
    if (give_notice(request->store, request->caller_level) < 0)
        return -1;
    if (request->notice && warn_once(request, "(notice)", Py_NewRef(request->notice)) < 0)
        return -1;
    if (request->outcome == SEKALI_BYPASS)
        return warn_of_trouble(request, "(bypass)", SEKALI_BYPASS);
    if (!request->warning || request->warning == Py_None)
        return 0;
    return warn(request, "(result)", Py_NewRef(request->warning));
}
