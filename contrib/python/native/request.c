/* The type Request: one use of one key. A hit stays in C. After a miss, sekali._computation watches
 * the function and ends the flight through the methods here.
 *
 * The GIL is released around every library call that can block or hash a file, and no call of the
 * library is watched. Trouble in the cache becomes a warning, never an exception.
 */
#include "binding.h"

#include <structmember.h>

#define POOLED_KEYS 4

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

PyThreadState *enter_library(void)
{
    watch_muted++;
    return PyEval_SaveThread();
}

void leave_library(PyThreadState *thread)
{
    PyEval_RestoreThread(thread);
    watch_muted--;
}

PyObject *call_python(const char *module_name, const char *function, Request *request,
                      PyObject *argument)
{
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
    if (!module)
        return PyErr_Format(PyExc_ImportError, "%s is not loaded", module_name);
    return PyObject_CallMethod(module, function, "OO", request, argument);
}

Request *request_new(Store *store, PyObject *name, const char *text, const sekali_policy *policy)
{
    Request *request = PyObject_New(Request, &request_type);
    if (!request)
        return NULL;
    memset(&request->store, 0, offsetof(Request, encoder) - offsetof(Request, store));
    request->store = (Store *)Py_NewRef(store);
    request->name = Py_NewRef(name);
    request->name_space = text;
    request->key = take_key(text);
    request->user = watch_hold_current();
    request->heir = watch_hold_heir();
    request->policy = *policy;
    request->policy.flags |= SEKALI_MAP;
    request->policy.used_by = watch_inputs(request->heir);
    request->caller_level = 1;
    encoder_init(&request->encoder, NULL);
    return request;
}

/* ---- Trouble ---- */

/* Warns once for each store, namespace and topic. Consumes `message`, which may be NULL. */
static int warn_once(Request *request, const char *topic, PyObject *message)
{
    if (message && sekali_is_disabled()) {
        Py_DECREF(message); /* the user asked for it */
        return 0;
    }
    PyObject *mark = message ? Py_BuildValue("yy", request->name_space, topic) : NULL;
    int status = mark ? PySet_Contains(request->store->warned, mark) : -1;
    watch_muted++;
    if (status == 0)
        status = PySet_Add(request->store->warned, mark) < 0
                     ? -1
                     : PyErr_WarnFormat(cache_warning, request->caller_level, "%U", message);
    watch_muted--;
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

static PyObject *bypass_reason(Request *request, sekali_result trouble)
{
    char text[SEKALI_TEXT_SIZE];
    if (sekali_key_status(request->key) != SEKALI_OK)
        return PyUnicode_DecodeFSDefault(sekali_key_status_text(request->key));
    PyThreadState *thread = enter_library();
    sekali *handle = request->store->handle;
    const char *reason = sekali_status(handle) == SEKALI_OK ? sekali_describe(trouble)
                                                            : sekali_status_text(handle, text);
    leave_library(thread);
    return PyUnicode_DecodeFSDefault(reason);
}

static int warn_of_trouble(Request *request, const char *topic, sekali_result trouble)
{
    if (request->rejected)
        return 0;
    return warn(request, topic, bypass_reason(request, trouble));
}

int warn_of_failure(Request *request, sekali_result trouble)
{
    if (request->rejected)
        return 0;
    PyObject *reason = bypass_reason(request, trouble);
    PyObject *message =
        reason ? PyUnicode_FromFormat("a call on %s failed: %U", request->name_space, reason)
               : NULL;
    Py_XDECREF(reason);
    return warn_once(request, sekali_describe(trouble), message);
}

/* Gives the warning that Python code has left for the end of the call, when no flight is held. */
int give_warning(Request *request)
{
    if (request->notice && warn_once(request, "(notice)", Py_NewRef(request->notice)) < 0)
        return -1;
    if (request->outcome == SEKALI_BYPASS)
        return warn_of_trouble(request, "(bypass)", SEKALI_BYPASS);
    if (!request->warning || request->warning == Py_None)
        return 0;
    return warn(request, "(result)", Py_NewRef(request->warning));
}

/* ---- Hits ---- */

/* What cannot be decoded is a miss. */
static int decode(void *context, const sekali_value *Py_UNUSED(buffer))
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
    PyEval_RestoreThread(hit->released);
    int raised = PyErr_CheckSignals();
    PyEval_SaveThread();
    return raised;
}

typedef enum { TRY, GET, BEGIN } Lookup;

/* After SEKALI_HIT and SEKALI_INTERRUPTED, `*value` is the caller's result: the value, or NULL with
 * an exception. */
static sekali_result look_up(Request *request, Lookup how, PyObject **value)
{
    sekali *handle = request->store->handle;
    Hit hit = {.request = request, .buffer = SEKALI_VALUE_INIT};
    sekali_policy policy = request->policy;
    policy.usable = decode;
    policy.waiting = check_signals;
    policy.context = &hit;
    if (how == TRY) {
        if (request->gave_bytes && *request->gave_bytes)
            hit.buffer.resize = resize_bytes;
        policy.keeper = &value_keeper;
        watch_muted++;
        request->outcome = sekali_try(handle, request->key, &policy, &hit.buffer);
        watch_muted--;
        if (request->outcome == SEKALI_HIT && value_keeper.found)
            hit.value = Py_NewRef(value_keeper.found);
    } else {
        if (how == BEGIN && policy.verify > 0) {
            request->report = (sekali_report)SEKALI_REPORT_INIT;
            policy.report = &request->report;
        }
        hit.released = enter_library();
        request->outcome =
            how == BEGIN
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

static bool is_served(Request *request, Lookup how, PyObject **value)
{
    sekali_result result = look_up(request, how, value);
    return result == SEKALI_HIT || result == SEKALI_INTERRUPTED;
}

/* ---- Misses ---- */

static void abandon(Request *request)
{
    sekali_flight *flight = request->flight;
    request->flight = NULL;
    if (!flight)
        return;
    PyThreadState *thread = enter_library();
    sekali_abandon(flight);
    leave_library(thread);
}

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
    if (is_served(request, TRY, &value) || is_served(request, BEGIN, &value))
        return value;
    value = compute(request, function, arguments);
    abandon(request);
    if (value && give_warning(request) < 0)
        Py_CLEAR(value);
    return value;
}

/* ---- Storing ---- */

static PyObject *method_commit(PyObject *self, PyObject *args)
{
    Request *request = (Request *)self;
    PyObject *packed, *watch = NULL;
    Parts parts;
    if (!PyArg_ParseTuple(args, "O|O!", &packed, &watch_type, &watch) ||
        view_parts(packed, &parts) < 0)
        return NULL;
    sekali_inputs *inputs = watch_inputs((Watch *)watch);
    sekali_flight *flight = request->flight;
    request->flight = NULL;
    PyThreadState *thread = enter_library();
    sekali_result result =
        watch ? sekali_commit_with(flight, inputs, parts.buffers, parts.count, parts.tag)
              : sekali_commit_buffers(flight, parts.buffers, parts.count, parts.tag);
    leave_library(thread);
    release_parts(&parts);
    bool is_about_inputs = inputs && sekali_inputs_status(inputs) != SEKALI_OK;
    /* The other failures pass by themselves, and are counted. */
    if (!is_about_inputs && result != SEKALI_TOO_LARGE && result != SEKALI_INPUT_CHANGED)
        Py_RETURN_NONE;
    return Py_BuildValue("NN", PyBool_FromLong(result == SEKALI_NEEDS_TTL),
                         PyUnicode_DecodeFSDefault(is_about_inputs
                                                       ? sekali_inputs_status_text(inputs)
                                                       : sekali_describe(result)));
}

static PyObject *method_decline(PyObject *self, PyObject *input_changed)
{
    Request *request = (Request *)self;
    sekali_flight *flight = request->flight;
    request->flight = NULL;
    PyThreadState *thread = enter_library();
    sekali_decline(flight, input_changed == Py_True ? SEKALI_INPUT_CHANGED : SEKALI_OK);
    leave_library(thread);
    Py_RETURN_NONE;
}

/* ---- Calls that compute nothing ---- */

PyObject *request_get(Request *request, PyObject *fallback)
{
    PyObject *value;
    if (is_served(request, TRY, &value) || is_served(request, GET, &value))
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
    return PyBool_FromLong(delete_value(request) == SEKALI_OK);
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
    release_parts(&parts);
    if (result != SEKALI_OK && warn_of_trouble(request, "(put)", result) < 0)
        return NULL;
    return PyBool_FromLong(result == SEKALI_OK);
}

/* It decodes the value, as a call would, since that can refuse it. */
PyObject *request_explain(Request *request)
{
    sekali_report report = SEKALI_REPORT_INIT;
    PyObject *value;
    request->policy.report = &report;
    request->policy.flags |= SEKALI_UNCOUNTED | SEKALI_DRY_RUN;
    bool is_hit = is_served(request, GET, &value);
    request->policy.report = NULL;
    if (is_hit && !value)
        return NULL;
    Py_XDECREF(value);
    PyObject *reason = request->outcome == SEKALI_BYPASS ? bypass_reason(request, report.trouble)
                                                         : PyUnicode_DecodeFSDefault(report.why);
    return Py_BuildValue("NNdd", PyBool_FromLong(is_hit), reason, report.age_seconds,
                         report.compute_seconds);
}

/* ---- The steps of a fetch, for Python ---- */

/* (value,) for a hit, or else None. */
static PyObject *step(PyObject *self, Lookup how)
{
    PyObject *value;
    if (!is_served((Request *)self, how, &value))
        Py_RETURN_NONE;
    return value ? Py_BuildValue("(N)", value) : NULL;
}

static PyObject *method_try(PyObject *self, PyObject *Py_UNUSED(args))
{
    return step(self, TRY);
}

static PyObject *method_begin(PyObject *self, PyObject *args)
{
    int forces = false;
    if (!PyArg_ParseTuple(args, "|p", &forces))
        return NULL;
    if (forces)
        ((Request *)self)->policy.flags |=
            SEKALI_FORCE | (((Request *)self)->outcome ? SEKALI_UNCOUNTED : 0);
    return step(self, BEGIN);
}

static PyObject *method_stored(PyObject *self, PyObject *Py_UNUSED(args))
{
    const Request *request = (Request *)self;
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.flags = SEKALI_UNCOUNTED | SEKALI_DRY_RUN;
    PyThreadState *thread = enter_library();
    sekali_result result = sekali_map(request->store->handle, request->key, &policy, &value);
    leave_library(thread);
    PyObject *memory = result == SEKALI_HIT && value.tag == SEKALI_TAG_PICKLE ? take_memory(&value)
                                                                              : Py_NewRef(Py_None);
    sekali_value_free(&value);
    return memory;
}

static PyObject *method_identity(PyObject *self, PyObject *Py_UNUSED(args))
{
    const Request *request = (Request *)self;
    unsigned char digest[SEKALI_DIGEST_SIZE];
    if (request->has_files || sekali_key_digest(request->key, digest) != SEKALI_OK)
        Py_RETURN_NONE;
    return Py_BuildValue("Oy#", request->store, digest, (Py_ssize_t)sizeof digest);
}

static PyObject *method_tag(PyObject *self, PyObject *args)
{
    PyObject *watch;
    const char *tag;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O!y#", &watch_type, &watch, &tag, &size))
        return NULL;
    sekali_inputs_tag(watch_inputs((Watch *)watch), ((Request *)self)->store->handle, tag,
                      (size_t)size);
    Py_RETURN_NONE;
}

static PyObject *method_abandon(PyObject *self, PyObject *Py_UNUSED(args))
{
    abandon((Request *)self);
    Py_RETURN_NONE;
}

static PyObject *method_fall_back(PyObject *self, PyObject *Py_UNUSED(args))
{
    Request *request = (Request *)self;
    Hit hit = {.request = request, .buffer = SEKALI_VALUE_INIT};
    sekali_flight *flight = request->flight;
    request->flight = NULL;
    PyThreadState *thread = enter_library();
    sekali_result result = sekali_fall_back(flight, &hit.buffer);
    leave_library(thread);
    bool is_stale = result == SEKALI_HIT && decode(&hit, NULL);
    sekali_value_free(&hit.buffer);
    return is_stale ? Py_BuildValue("(N)", hit.value) : Py_NewRef(Py_None);
}

static PyObject *method_warn(PyObject *self, PyObject *Py_UNUSED(args))
{
    return give_warning((Request *)self) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *get_is_owner(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(((Request *)self)->flight && ((Request *)self)->outcome == SEKALI_MISS);
}

static PyObject *get_has_ttl(PyObject *self, void *Py_UNUSED(closure))
{
    const sekali_policy *policy = &((Request *)self)->policy;
    return PyBool_FromLong(policy->ttl_ms != SEKALI_FOREVER ||
                           policy->flags & SEKALI_OUTSIDE_IS_CONSTANT);
}

static void request_dealloc(PyObject *self)
{
    Request *request = (Request *)self;
    abandon(request);
    give_back_key(request->key);
    encoder_clear(&request->encoder);
    watch_release(request->user);
    watch_release(request->heir);
    Py_XDECREF(request->warning);
    Py_XDECREF(request->notice);
    Py_XDECREF(request->memoized);
    Py_XDECREF(request->plan);
    Py_XDECREF(request->bound);
    Py_XDECREF(request->files);
    Py_DECREF(request->name);
    Py_DECREF(request->store);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef request_methods[] = {
    {"try_now", method_try, METH_NOARGS, "(value,) if that takes no waiting, or else None."},
    {"begin", method_begin, METH_VARARGS, "(value,), or None when the caller is to compute."},
    {"commit", method_commit, METH_VARARGS, "None, or (whether a TTL would help, the trouble)."},
    {"decline", method_decline, METH_O, NULL},
    {"abandon", method_abandon, METH_NOARGS, NULL},
    {"fall_back", method_fall_back, METH_NOARGS, "Abandon; (value,) if there is a stale one."},
    {"tag", method_tag, METH_VARARGS, "Gives a tag to the result of a watch."},
    {"stored", method_stored, METH_NOARGS, "The bytes of the key's pickle, or None."},
    {"identity", method_identity, METH_NOARGS, "Equal for equal keys; None if that takes I/O."},
    {"warn", method_warn, METH_NOARGS, NULL},
    {"arguments", request_arguments, METH_NOARGS, "A dict of the call's arguments by name."},
    {"changed_arguments", request_changed_arguments, METH_NOARGS, "A list of their names."},
    {"renew_key", request_renew_key, METH_NOARGS, "Build the key again."},
    {NULL, NULL, 0, NULL},
};

static PyMemberDef request_members[] = {
    {"warning", T_OBJECT, offsetof(Request, warning), 0, "Why the result is not stored."},
    {"notice", T_OBJECT, offsetof(Request, notice), 0, "Any other warning."},
    {"wait_ms", T_LONGLONG, offsetof(Request, policy.wait_ms), READONLY, NULL},
    {"memoized", T_OBJECT, offsetof(Request, memoized), READONLY, NULL},
    {"plan", T_OBJECT, offsetof(Request, plan), READONLY, NULL},
    {"files", T_OBJECT, offsetof(Request, files), READONLY, NULL},
    {"heir", T_OBJECT, offsetof(Request, heir), READONLY, NULL},
    {"user", T_OBJECT, offsetof(Request, user), READONLY, NULL},
    {"is_verifying", T_BOOL, offsetof(Request, is_verifying), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};

static PyGetSetDef request_properties[] = {
    {"is_owner", get_is_owner, NULL, NULL, NULL},
    {"has_ttl", get_has_ttl, NULL, NULL, NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

PyTypeObject request_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sekali._native.Request",
    .tp_basicsize = sizeof(Request),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = request_dealloc,
    .tp_methods = request_methods,
    .tp_members = request_members,
    .tp_getset = request_properties,
};
