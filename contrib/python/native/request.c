/* The type Request: one use of one key. A hit stays in C. After a miss, sekali._computation watches
 * the function and ends the flight through the methods here.
 *
 * The GIL is released around every library call that can block or hash a file, and no call of the
 * library is watched.
 */
#include "binding.h"

#include <structmember.h>

#define POOLED_KEYS 4

static sekali_key *_Atomic key_pool[POOLED_KEYS];

sekali_key *take_key(const char *name_space)
{
    for (size_t slot = 0; slot < POOLED_KEYS; slot++) {
        sekali_key *key = key_pool[slot] ? atomic_exchange(&key_pool[slot], NULL) : NULL;
        if (key) {
            sekali_key_reset(key, name_space);
            return key;
        }
    }
    return sekali_key_new(name_space);
}

void give_back_key(sekali_key *key)
{
    for (size_t slot = 0; key && slot < POOLED_KEYS; slot++)
        key = atomic_exchange(&key_pool[slot], key);
    if (key)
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
    PyObject *module = PyMapping_GetItemString(PyImport_GetModuleDict(), module_name);
    PyObject *result =
        module ? PyObject_CallMethod(module, function, "OO", request, argument) : NULL;
    Py_XDECREF(module);
    return result;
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
    watch_hold_users(&request->user, &request->heir);
    request->policy = *policy;
    request->policy.flags |= SEKALI_MAP;
    request->policy.used_by = watch_inputs(request->heir);
    request->caller_level = 1;
    encoder_init(&request->encoder, NULL);
    return request;
}

/* ---- Ending a flight ---- */

static sekali_flight *take_flight(Request *request)
{
    sekali_flight *flight = request->flight;
    request->flight = NULL;
    return flight;
}

void request_abandon(Request *request)
{
    if (!request->flight)
        return;
    PyThreadState *thread = enter_library();
    sekali_abandon(take_flight(request));
    leave_library(thread);
}

void request_decline(Request *request, sekali_result why)
{
    sekali_flight *flight = take_flight(request);
    PyThreadState *thread = enter_library();
    sekali_decline(flight, why);
    leave_library(thread);
}

static PyObject *method_commit(PyObject *self, PyObject *args)
{
    Request *request = (Request *)self;
    PyObject *packed, *watch = NULL;
    Parts parts;
    if (!PyArg_ParseTuple(args, "O|O!", &packed, &watch_type, &watch) ||
        view_parts(packed, &parts) < 0)
        return NULL;
    sekali_inputs *inputs = watch_inputs((Watch *)watch);
    sekali_flight *flight = take_flight(request);
    PyThreadState *thread = enter_library();
    sekali_result result =
        watch ? sekali_commit_with(flight, inputs, parts.buffers, parts.count, parts.tag)
              : sekali_commit_buffers(flight, parts.buffers, parts.count, parts.tag);
    leave_library(thread);
    request->value_bytes = parts.bytes;
    release_parts(&parts);
    bool is_about_inputs = inputs && sekali_inputs_status(inputs) != SEKALI_OK;
    /* The other failures pass by themselves, and are counted. */
    if (!is_about_inputs && result != SEKALI_TOO_LARGE && result != SEKALI_INPUT_CHANGED)
        Py_RETURN_NONE;
    const char *option = result == SEKALI_NEEDS_TTL ? "ttl"
                         : result == SEKALI_APPENDS ? "ignore_files"
                                                    : "";
    return Py_BuildValue("sN", option,
                         is_about_inputs
                             ? PyUnicode_DecodeFSDefault(sekali_inputs_status_text(inputs))
                             : describe_trouble(request, result));
}

static PyObject *method_decline(PyObject *self, PyObject *input_changed)
{
    request_decline((Request *)self, input_changed == Py_True ? SEKALI_INPUT_CHANGED : SEKALI_OK);
    Py_RETURN_NONE;
}

/* ---- The steps of a fetch, for Python ---- */

/* (value,) for a hit, or else None. */
static PyObject *step(PyObject *self, Lookup how)
{
    PyObject *value;
    if (!request_is_served((Request *)self, how, &value))
        Py_RETURN_NONE;
    return value ? Py_BuildValue("(N)", value) : NULL;
}

static PyObject *method_try(PyObject *self, PyObject *Py_UNUSED(args))
{
    return step(self, LOOKUP_TRY);
}

static PyObject *method_begin(PyObject *self, PyObject *args)
{
    int forces = false;
    if (!PyArg_ParseTuple(args, "|p", &forces))
        return NULL;
    if (forces)
        ((Request *)self)->policy.flags |= SEKALI_FORCE;
    return step(self, LOOKUP_BEGIN);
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
    request_abandon((Request *)self);
    Py_RETURN_NONE;
}

static PyObject *method_fall_back(PyObject *self, PyObject *Py_UNUSED(args))
{
    Request *request = (Request *)self;
    Hit hit = {.request = request, .buffer = SEKALI_VALUE_INIT};
    sekali_flight *flight = take_flight(request);
    PyThreadState *thread = enter_library();
    sekali_result result = sekali_fall_back(flight, &hit.buffer);
    leave_library(thread);
    bool is_stale = result == SEKALI_HIT && decode_hit(&hit, NULL);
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
    request_abandon(request);
    give_back_key(request->key);
    encoder_clear(&request->encoder);
    watch_release(request->user);
    watch_release(request->heir);
    Py_XDECREF(request->warning);
    Py_XDECREF(request->notice);
    Py_XDECREF(request->refusal);
    Py_XDECREF(request->ignored_keywords);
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
    {"commit", method_commit, METH_VARARGS, "None, or (the option that would help, the trouble)."},
    {"decline", method_decline, METH_O, NULL},
    {"abandon", method_abandon, METH_NOARGS, NULL},
    {"fall_back", method_fall_back, METH_NOARGS, "Abandon; (value,) if there is a stale one."},
    {"tag", method_tag, METH_VARARGS, "Gives a tag to the result of a watch."},
    {"stored", method_stored, METH_NOARGS, "The bytes of the key's pickle, or None."},
    {"identity", method_identity, METH_NOARGS, "Equal for equal keys; None if that takes I/O."},
    {"warn", method_warn, METH_NOARGS, NULL},
    {"arguments", request_arguments, METH_NOARGS, "A dict of the call's arguments by name."},
    {"changed_arguments", request_changed_arguments, METH_NOARGS, "A list of their names."},
    {"renew_key", request_renew_key, METH_O, "Move the flight to the key as it is now."},
    {NULL, NULL, 0, NULL},
};

static PyMemberDef request_members[] = {
    {"warning", T_OBJECT, offsetof(Request, warning), 0, "Why the result is not stored."},
    {"notice", T_OBJECT, offsetof(Request, notice), 0, "Any other warning."},
    {"refusal", T_OBJECT, offsetof(Request, refusal), 0, "Why a stored value does not suit."},
    {"ignored_keywords", T_OBJECT, offsetof(Request, ignored_keywords), READONLY, NULL},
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
