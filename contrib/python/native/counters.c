/* The operations on one key that serve locks, counters and lifetimes. */
#include "binding.h"

/* `answer` is consumed. */
static PyObject *conclude(Request *request, sekali_result result, PyObject *answer)
{
    if (answer && result < SEKALI_OK && warn_of_failure(request, result) < 0)
        Py_CLEAR(answer);
    return answer;
}

PyObject *request_add(Request *request, PyObject *operand)
{
    PyObject *value;
    int is_evictable;
    Parts parts;
    if (!PyArg_ParseTuple(operand, "Op", &value, &is_evictable))
        return NULL;
    int status = pack_parts(request, value, &parts);
    if (status <= 0)
        return status < 0 || give_warning(request) < 0 ? NULL : Py_NewRef(Py_False);
    sekali_value whole = SEKALI_VALUE_INIT;
    request->policy.tag = parts.tag;
    request->policy.flags |= is_evictable ? SEKALI_EVICTABLE : 0;
    PyThreadState *thread = enter_library();
    for (size_t index = 0; index < parts.count; index++)
        sekali_value_append(&whole, parts.buffers[index].data, parts.buffers[index].size);
    sekali_result result = whole.incomplete ? SEKALI_NO_MEMORY
                                            : sekali_add(request->store->handle, request->key,
                                                         whole.data, whole.size, &request->policy);
    leave_library(thread);
    sekali_value_free(&whole);
    request->value_bytes = parts.bytes;
    release_parts(&parts);
    return conclude(request, result, PyBool_FromLong(result == SEKALI_OK));
}

PyObject *request_increment(Request *request, PyObject *operand)
{
    long long by;
    int creates;
    int64_t sum;
    if (!PyArg_ParseTuple(operand, "Lp", &by, &creates))
        return NULL;
    request->policy.flags |= creates ? 0 : SEKALI_EXISTING;
    PyThreadState *thread = enter_library();
    sekali_result result =
        sekali_increment(request->store->handle, request->key, by, &request->policy, &sum);
    leave_library(thread);
    return conclude(request, result,
                    result == SEKALI_OK ? PyLong_FromLongLong(sum) : Py_NewRef(Py_None));
}

PyObject *request_touch(Request *request, PyObject *Py_UNUSED(operand))
{
    PyThreadState *thread = enter_library();
    sekali_result result = sekali_touch(request->store->handle, request->key, &request->policy);
    leave_library(thread);
    return conclude(request, result, PyBool_FromLong(result == SEKALI_HIT));
}

PyObject *request_remove(Request *request, PyObject *only_if)
{
    Parts parts = {0};
    if (only_if != Py_None && view_parts(only_if, &parts) < 0)
        return NULL;
    PyThreadState *thread = enter_library();
    sekali_result result =
        sekali_remove(request->store->handle, request->key, parts.buffers, &request->policy);
    leave_library(thread);
    release_parts(&parts);
    if (result == SEKALI_UNREACHABLE && only_if == Py_None)
        return removal_answer(request->store, request->name_space, result, request->caller_level);
    return conclude(request, result, PyBool_FromLong(result == SEKALI_HIT));
}

PyObject *request_ttl(Request *request, PyObject *Py_UNUSED(operand))
{
    int64_t left_ms;
    PyThreadState *thread = enter_library();
    sekali_result result =
        sekali_ttl(request->store->handle, request->key, &request->policy, &left_ms);
    leave_library(thread);
    if (result != SEKALI_HIT)
        return conclude(request, result, Py_NewRef(Py_None));
    return PyFloat_FromDouble(left_ms == SEKALI_FOREVER ? INFINITY : (double)left_ms / 1000);
}
