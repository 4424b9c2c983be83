/* The calls on one key: fetch, get, put, delete and explain. */
#include "binding.h"

/* ---- Hits ---- */

int decode_hit(void *context, const sekali_value *Py_UNUSED(buffer))
{
    Hit *hit = context;
    if (hit->released)
        PyEval_RestoreThread(hit->released);
    hit->value = unpack_value(hit);
    bool is_usable = hit->value || !PyErr_ExceptionMatches(PyExc_Exception);
    if (!is_usable)
        PyErr_Clear();
    if (hit->released)
        PyEval_SaveThread();
    return is_usable;
}

static int check_signals(void *context, const sekali_flight_info *Py_UNUSED(flight),
                         double Py_UNUSED(waited_seconds))
{
    const Hit *hit = context;
    hit->request->has_waited = true;
    PyEval_RestoreThread(hit->released);
    int raised = PyErr_CheckSignals();
    PyEval_SaveThread();
    return raised;
}

/* After SEKALI_HIT and SEKALI_INTERRUPTED, `*value` is the caller's result: the value, or NULL with
 * an exception. */
static sekali_result look_up(Request *request, Lookup how, PyObject **value)
{
    sekali *handle = request->store->handle;
    Hit hit = {.request = request, .buffer = SEKALI_VALUE_INIT};
    sekali_policy policy = request->policy;
    policy.usable = decode_hit;
    policy.waiting = check_signals;
    policy.context = &hit;
    if (how == LOOKUP_TRY) {
        if (request->gave_bytes && *request->gave_bytes)
            hit.buffer.resize = resize_bytes;
        policy.keeper = value_keeper;
        watch_muted++;
        request->outcome = sekali_try(handle, request->key, &policy, &hit.buffer);
        watch_muted--;
        if (request->outcome == SEKALI_HIT && value_keeper && value_keeper->found)
            hit.value = Py_NewRef(value_keeper->found);
    } else {
        if (how == LOOKUP_BEGIN && policy.verify > 0) {
            request->report = (sekali_report)SEKALI_REPORT_INIT;
            policy.report = &request->report;
        }
        hit.released = enter_library();
        request->outcome =
            how == LOOKUP_BEGIN
                ? sekali_begin(handle, request->key, &policy, &hit.buffer, &request->flight)
                : sekali_get_with(handle, request->key, &policy, &hit.buffer);
        leave_library(hit.released);
        request->is_verifying = policy.report && policy.report->verifying;
    }
    sekali_value_free(&hit.buffer);
    Py_XDECREF(hit.bytes);
    *value = hit.value;
    return request->outcome;
}

/* The call that this one waited for may have written a file that an argument names. Its result is
 * then under the key that these arguments give now. */
static sekali_result look_up_again(Request *request, PyObject **value)
{
    Request *again = key_call_again(request);
    if (again)
        again->policy.flags |= SEKALI_UNCOUNTED;
    sekali_result result = again ? look_up(again, LOOKUP_GET, value) : SEKALI_INTERRUPTED;
    Py_XDECREF(again);
    if (result == SEKALI_HIT)
        request_decline(request, SEKALI_SUPERSEDED);
    return result;
}

bool request_is_served(Request *request, Lookup how, PyObject **value)
{
    sekali_result result = look_up(request, how, value);
    if (result == SEKALI_MISS && request->has_waited && request->plan)
        result = look_up_again(request, value);
    if (*value && request->store->has_notice &&
        give_notice(request->store, request->caller_level) < 0)
        Py_CLEAR(*value);
    return result == SEKALI_HIT || result == SEKALI_INTERRUPTED;
}

/* ---- Misses ---- */

static PyObject *call_unwatched(PyObject *object, const char *method, PyObject *argument)
{
    watch_muted++;
    PyObject *result = PyObject_CallMethod(object, method, argument ? "(O)" : "", argument);
    watch_muted--;
    return result;
}

/* Consumes the pending exception if there is a stale value to serve in its place. */
static PyObject *recover(PyObject *computation)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *stale = call_unwatched(computation, "fail", error);
    PyObject *value = stale && stale != Py_None ? Py_NewRef(PyTuple_GET_ITEM(stale, 0)) : NULL;
    Py_XDECREF(stale);
    PyErr_Restore(type, error, traceback);
    if (value)
        PyErr_Clear();
    return value;
}

/* The function is called from here, so that it has no frame of ours above it. It is watched even
 * if its caller is not, as when a library's import calls it. */
static PyObject *compute(Request *request, PyObject *function, const Arguments *arguments)
{
    PyObject *computation = call_python("sekali._computation", "start", request, Py_None);
    if (!computation)
        return NULL;
    int muted = watch_muted;
    watch_muted = 0;
    PyObject *value = PyObject_Vectorcall(function, arguments->values,
                                          (size_t)arguments->positional, arguments->keywords);
    watch_muted = muted;
    PyObject *finished = value ? call_unwatched(computation, "finish", value) : NULL;
    if (!finished)
        Py_XSETREF(value, recover(computation));
    Py_XDECREF(finished);
    Py_DECREF(computation);
    return value;
}

PyObject *request_fetch(Request *request, PyObject *function, const Arguments *arguments)
{
    PyObject *value;
    if (request_is_served(request, LOOKUP_TRY, &value) ||
        request_is_served(request, LOOKUP_BEGIN, &value))
        return value;
    value = compute(request, function, arguments);
    request_abandon(request);
    if (value && give_warning(request) < 0)
        Py_CLEAR(value);
    return value;
}

/* ---- Calls that compute nothing ---- */

PyObject *request_get(Request *request, PyObject *fallback)
{
    PyObject *value;
    if (request_is_served(request, LOOKUP_TRY, &value) ||
        request_is_served(request, LOOKUP_GET, &value))
        return value;
    return give_warning(request) < 0 ? NULL : Py_NewRef(fallback);
}

static sekali_result delete_value(Request *request)
{
    PyThreadState *thread = enter_library();
    sekali_result result = sekali_delete(request->store->handle, request->key);
    leave_library(thread);
    return result;
}

PyObject *request_delete(Request *request, PyObject *Py_UNUSED(operand))
{
    return removal_answer(request->store, request->name_space, delete_value(request),
                          request->caller_level);
}

PyObject *request_put(Request *request, PyObject *value)
{
    Parts parts;
    int status = pack_parts(request, value, &parts);
    if (status == 0)
        delete_value(request);
    if (status <= 0)
        return status < 0 || give_warning(request) < 0 ? NULL : Py_NewRef(Py_False);
    request->policy.tag = parts.tag;
    PyThreadState *thread = enter_library();
    sekali_result result = sekali_put_buffers(request->store->handle, request->key, parts.buffers,
                                              parts.count, &request->policy);
    leave_library(thread);
    request->value_bytes = parts.bytes;
    release_parts(&parts);
    if (result == SEKALI_UNREACHABLE)
        status = warn_of_local_change(request->store, "a put", request->name_space,
                                      request->caller_level);
    else if (result != SEKALI_OK)
        status = warn_of_trouble(request, "(put)", result);
    return status < 0 ? NULL : PyBool_FromLong(result == SEKALI_OK);
}

/* It decodes the value, as a call would, since that can refuse it. */
PyObject *request_explain(Request *request)
{
    sekali_report report = SEKALI_REPORT_INIT;
    PyObject *value;
    request->policy.report = &report;
    request->policy.flags |= SEKALI_UNCOUNTED | SEKALI_DRY_RUN;
    bool is_hit = request_is_served(request, LOOKUP_GET, &value);
    request->policy.report = NULL;
    if (is_hit && !value)
        return NULL;
    Py_XDECREF(value);
    PyObject *reason = request->outcome == SEKALI_BYPASS ? describe_trouble(request, report.trouble)
                       : !is_hit && request->refusal     ? Py_NewRef(request->refusal)
                                                         : PyUnicode_DecodeFSDefault(report.why);
    return Py_BuildValue("NNdd", PyBool_FromLong(is_hit), reason, report.age_seconds,
                         report.compute_seconds);
}
