/* The type Memoized: what Cache.memoize() turns a function into.
 *
 * A hit on plain arguments runs no Python code. All that takes thought is in a plan, which the
 * recipe (sekali._memoize.Recipe) makes on the first call and again whenever the plan's guards
 * fail. A plan never changes, and a call keeps the one that it started with.
 */
#include "binding.h"

#include <structmember.h>

#define CODE_FIELD "(code)"
#define POSITIONAL_FIELD "(positional)"

/* The items of sekali._memoize.Plan. */
enum {
    PLAN_GUARDS,
    PLAN_CODE,
    PLAN_PARAMETERS,
    PLAN_ANY_PARAMETERS,
    PLAN_IGNORED,
    PLAN_WRAPPED,
    PLAN_FILES,
    PLAN_FIND_FILES,
    PLAN_ENV,
    PLAN_REDUCER,
    PLAN_SNAPSHOT,
    PLAN_NAME,
    PLAN_MUTATED,
    PLAN_IGNORED_FILES,
    PLAN_SIZE
};

typedef struct {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    PyObject *function;
    PyObject *recipe;
    PyObject *plan;
    PyObject *name_space;
    const char *name_space_text;
    Store *store;
    sekali_policy policy;
    int is_async;
    bool gave_bytes;
    PyObject *dict;
    PyObject *weak_references;
} Memoized;

static PyObject *plan_item(const Request *call, int item)
{
    return PyTuple_GET_ITEM(call->plan, item);
}

/* ---- The key ---- */

static PyObject *current_plan(Memoized *memoized)
{
    PyObject *plan = Py_XNewRef(memoized->plan);
    int holds = plan ? guards_hold((Guards *)PyTuple_GET_ITEM(plan, PLAN_GUARDS)) : 0;
    if (holds == 1)
        return plan;
    Py_XDECREF(plan);
    plan = holds < 0 ? NULL : PyObject_CallMethod(memoized->recipe, "plan", NULL);
    if (plan && (!PyTuple_Check(plan) || PyTuple_GET_SIZE(plan) != PLAN_SIZE)) {
        PyErr_SetString(PyExc_TypeError, "a recipe must return a Plan");
        Py_CLEAR(plan);
    }
    if (plan)
        Py_XSETREF(memoized->plan, Py_NewRef(plan));
    return plan;
}

/* Arguments that do not fit are keyed as given: a decorator may accept them, and otherwise the
 * function raises its own TypeError. */
static int bind(Request *call, const Arguments *arguments)
{
    int fits = 0;
    for (int item = PLAN_PARAMETERS; fits == 0 && item <= PLAN_ANY_PARAMETERS; item++) {
        call->parameters = plan_item(call, item);
        fits = bind_arguments(call->parameters, plan_item(call, PLAN_IGNORED), arguments,
                              &call->bound);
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

static int build_key(Request *call)
{
    PyObject *code = plan_item(call, PLAN_CODE);
    if (!PyTuple_Check(code)) {
        PyErr_SetObject(PyExc_TypeError, code);
        return reject_field(call, CODE_FIELD);
    }
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(code); index++) {
        PyObject *pair = PyTuple_GET_ITEM(code, index), *digest = PyTuple_GET_ITEM(pair, 1);
        sekali_key_bytes(call->key, PyBytes_AS_STRING(PyTuple_GET_ITEM(pair, 0)),
                         PyBytes_AS_STRING(digest), (size_t)PyBytes_GET_SIZE(digest));
    }
    call->has_files = PyTuple_GET_SIZE(call->files) > 0;
    add_files_and_env(call->key, call->files, plan_item(call, PLAN_ENV));
    return add_arguments(call);
}

static int plan_call(Request *call, const Arguments *arguments)
{
    call->plan = current_plan((Memoized *)call->memoized);
    if (!call->plan || bind(call, arguments) < 0)
        return -1;
    call->positional = arguments->positional;
    call->encoder.reducer = plan_item(call, PLAN_REDUCER);
    PyObject *find_files = plan_item(call, PLAN_FIND_FILES);
    call->files = find_files == Py_None ? Py_NewRef(plan_item(call, PLAN_FILES))
                                        : PyObject_CallOneArg(find_files, (PyObject *)call);
    return call->files ? build_key(call) : -1;
}

static Request *prepare(PyObject *self, const Arguments *arguments)
{
    const Memoized *memoized = (Memoized *)self;
    Request *call = request_new(memoized->store, memoized->name_space, memoized->name_space_text,
                                &memoized->policy);
    if (!call)
        return NULL;
    call->memoized = Py_NewRef(self);
    call->gave_bytes = &((Memoized *)self)->gave_bytes;
    watch_muted++;
    int status = plan_call(call, arguments);
    watch_muted--;
    if (status < 0)
        Py_CLEAR(call);
    return call;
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

PyObject *request_renew_key(PyObject *request, PyObject *Py_UNUSED(unused))
{
    Request *call = (Request *)request;
    sekali_key_reset(call->key, call->name_space);
    call->encoder.size = 0;
    return build_key(call) < 0 ? NULL : Py_NewRef(Py_None);
}

/* ---- Calls ---- */

static PyObject *fetch(PyObject *self, const Arguments *arguments, unsigned flags)
{
    const Memoized *memoized = (Memoized *)self;
    if (memoized->is_async) {
        PyObject *start = PyObject_CallMethod(memoized->recipe, "awaitable", "OI", self, flags);
        PyObject *coroutine =
            start ? PyObject_Vectorcall(start, arguments->values, (size_t)arguments->positional,
                                        arguments->keywords)
                  : NULL;
        Py_XDECREF(start);
        return coroutine;
    }
    Request *call = prepare(self, arguments);
    if (!call)
        return NULL;
    call->policy.flags |= flags;
    PyObject *result = request_fetch(call, memoized->function, arguments);
    Py_DECREF(call);
    return result;
}

static PyObject *memoized_call(PyObject *self, PyObject *const *args, size_t count, PyObject *names)
{
    return fetch(self, &(Arguments){args, PyVectorcall_NARGS(count), names}, 0);
}

static PyObject *memoized_refresh(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                  PyObject *names)
{
    return fetch(self, &(Arguments){args, count, names}, SEKALI_FORCE);
}

static PyObject *memoized_prepare(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                  PyObject *names)
{
    return (PyObject *)prepare(self, &(Arguments){args, count, names});
}

static PyObject *memoized_forget(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                 PyObject *names)
{
    Request *call = prepare(self, &(Arguments){args, count, names});
    PyObject *result = call ? request_delete(call, NULL) : NULL;
    Py_XDECREF(call);
    return result;
}

static PyObject *memoized_clear_results(PyObject *self, PyObject *Py_UNUSED(args))
{
    const Memoized *memoized = (Memoized *)self;
    return PyObject_CallMethod((PyObject *)memoized->store, "clear", "O", memoized->name_space);
}

static PyObject *memoized_explain(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                  PyObject *names)
{
    Request *call = prepare(self, &(Arguments){args, count, names});
    PyObject *facts = call ? request_explain(call) : NULL;
    Py_XDECREF(call);
    return facts ? PyObject_CallMethod(((Memoized *)self)->recipe, "explanation", "N", facts)
                 : NULL;
}

/* ---- The type ---- */

static PyObject *memoized_get(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    if (!instance || instance == Py_None)
        return Py_NewRef(self);
    return PyObject_CallMethod(((Memoized *)self)->recipe, "bind", "OO", self, instance);
}

static PyObject *memoized_reduce(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyObject_CallMethod(((Memoized *)self)->recipe, "reduce", "O", self);
}

static PyObject *memoized_copy(PyObject *self, PyObject *Py_UNUSED(args))
{
    return Py_NewRef(self);
}

static PyObject *get_portable(PyObject *self, void *Py_UNUSED(closure))
{
    return PyObject_CallMethod(((Memoized *)self)->recipe, "portable", "O", self);
}

static PyObject *memoized_repr(PyObject *self)
{
    return PyUnicode_FromFormat("<memoized %U>", ((Memoized *)self)->name_space);
}

static PyObject *memoized_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *function, *recipe, *store, *name_space, *numbers;
    sekali_policy policy;
    int is_async;
    if (!PyArg_ParseTuple(args, "OOO!UOp", &function, &recipe, &store_type, &store, &name_space,
                          &numbers, &is_async) ||
        parse_policy(numbers, &policy) < 0)
        return NULL;
    const char *text = name_text(name_space, "a namespace");
    Memoized *memoized = text ? (Memoized *)type->tp_alloc(type, 0) : NULL;
    if (!memoized)
        return NULL;
    memoized->vectorcall = memoized_call;
    memoized->function = Py_NewRef(function);
    memoized->recipe = Py_NewRef(recipe);
    memoized->name_space = Py_NewRef(name_space);
    memoized->name_space_text = text;
    memoized->store = (Store *)Py_NewRef(store);
    memoized->policy = policy;
    memoized->is_async = is_async;
    return (PyObject *)memoized;
}

static int memoized_traverse(PyObject *self, visitproc visit, void *arg)
{
    const Memoized *memoized = (Memoized *)self;
    Py_VISIT(memoized->function);
    Py_VISIT(memoized->recipe);
    Py_VISIT(memoized->plan);
    Py_VISIT(memoized->dict);
    return 0;
}

/* The function and the recipe stay, so the object is callable until it is freed. */
static int memoized_clear(PyObject *self)
{
    Py_CLEAR(((Memoized *)self)->plan);
    Py_CLEAR(((Memoized *)self)->dict);
    return 0;
}

static void memoized_dealloc(PyObject *self)
{
    Memoized *memoized = (Memoized *)self;
    PyObject_GC_UnTrack(self);
    if (memoized->weak_references)
        PyObject_ClearWeakRefs(self);
    memoized_clear(self);
    Py_DECREF(memoized->function);
    Py_DECREF(memoized->recipe);
    Py_DECREF(memoized->name_space);
    Py_DECREF(memoized->store);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef memoized_methods[] = {
    {"refresh", AS_METHOD(memoized_refresh), METH_FASTCALL | METH_KEYWORDS,
     "Compute the result for these arguments afresh, store it and return it."},
    {"forget", AS_METHOD(memoized_forget), METH_FASTCALL | METH_KEYWORDS,
     "Delete the result for these arguments. False if it may still be there."},
    {"clear", memoized_clear_results, METH_NOARGS,
     "End the results for all arguments. False if some may still be served."},
    {"explain", AS_METHOD(memoized_explain), METH_FASTCALL | METH_KEYWORDS,
     "Say whether a call with these arguments would hit, and if not, why."},
    {"_prepare", AS_METHOD(memoized_prepare), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"__copy__", memoized_copy, METH_NOARGS, NULL},
    {"__deepcopy__", memoized_copy, METH_O, NULL},
    {"__reduce__", memoized_reduce, METH_NOARGS, NULL},
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyMemberDef memoized_members[] = {
    {"namespace", T_OBJECT, offsetof(Memoized, name_space), READONLY, "Its name in statistics."},
    {"_recipe", T_OBJECT, offsetof(Memoized, recipe), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};

static PyGetSetDef memoized_properties[] = {
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, NULL, NULL},
    {"_portable", get_portable, NULL, NULL, NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

PyTypeObject memoized_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "sekali.Memoized",
    .tp_doc = "A function whose results are cached. Made by Cache.memoize().",
    .tp_basicsize = sizeof(Memoized),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_new = memoized_new,
    .tp_dealloc = memoized_dealloc,
    .tp_traverse = memoized_traverse,
    .tp_clear = memoized_clear,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Memoized, vectorcall),
    .tp_dictoffset = offsetof(Memoized, dict),
    .tp_weaklistoffset = offsetof(Memoized, weak_references),
    .tp_descr_get = memoized_get,
    .tp_repr = memoized_repr,
    .tp_methods = memoized_methods,
    .tp_members = memoized_members,
    .tp_getset = memoized_properties,
};
