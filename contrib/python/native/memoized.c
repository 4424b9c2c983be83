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
    PLAN_ENV,
    PLAN_REDUCER,
    PLAN_SNAPSHOT,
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
    PyObject *dict;
    PyObject *weak_references;
} Memoized;

typedef struct {
    Memoized *memoized;
    Arguments arguments;
    PyObject *plan;
    PyObject *parameters; /* borrowed from the plan */
    PyObject *bound;
    Encoder encoder; /* holds the arguments' encodings, one after another */
    Request request;
} Call;

typedef PyObject *Action(Call *call);

static PyObject *plan_item(const Call *call, int item)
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
static int bind(Call *call)
{
    int fits = 0;
    for (int item = PLAN_PARAMETERS; fits == 0 && item <= PLAN_ANY_PARAMETERS; item++) {
        call->parameters = plan_item(call, item);
        fits = bind_arguments(call->parameters, plan_item(call, PLAN_IGNORED), &call->arguments,
                              &call->bound);
    }
    return fits == 1 ? 0 : -1;
}

/* The name of the field for an argument, or NULL if the key leaves it out. */
static const char *argument_field(const Call *call, Py_ssize_t index)
{
    PyObject *field = PyTuple_GET_ITEM(PyTuple_GET_ITEM(call->parameters, index), PARAMETER_FIELD);
    return field != Py_None && PyTuple_GET_ITEM(call->bound, index) ? PyBytes_AS_STRING(field)
                                                                    : NULL;
}

/* Files are numbered by name, since a set gives them in any order. */
static int add_argument_files(sekali_key *key, const char *field, PyObject *path_set)
{
    PyObject *paths = PyDict_Keys(path_set);
    int status = paths ? PyList_Sort(paths) : -1;
    for (Py_ssize_t index = 0; status == 0 && index < PyList_GET_SIZE(paths); index++) {
        PyObject *name = index == 0 ? PyBytes_FromFormat("%s (file)", field)
                                    : PyBytes_FromFormat("%s (file %zd)", field, index + 1);
        if (name)
            add_path(key, PyBytes_AS_STRING(name), PyList_GET_ITEM(paths, index));
        status = name ? 0 : -1;
        Py_XDECREF(name);
    }
    Py_XDECREF(paths);
    return status;
}

static int add_arguments(Call *call)
{
    Encoder *encoder = &call->encoder;
    sekali_key *key = call->request.key;
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(call->bound); index++) {
        const char *field = argument_field(call, index);
        if (!field)
            continue;
        size_t start = encoder->size;
        if (encoder_add(encoder, PyTuple_GET_ITEM(call->bound, index)) < 0 ||
            (encoder->paths && add_argument_files(key, field, encoder->paths) < 0))
            return reject_field(&call->request, field);
        sekali_key_bytes(key, field, encoder->data + start, encoder->size - start);
    }
    if (plan_item(call, PLAN_WRAPPED) == Py_True)
        sekali_key_int(key, POSITIONAL_FIELD, call->arguments.positional);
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

static int build_key(Call *call)
{
    sekali_key *key = call->request.key;
    PyObject *code = plan_item(call, PLAN_CODE);
    if (!PyBytes_Check(code)) {
        PyErr_SetObject(PyExc_TypeError, code);
        return reject_field(&call->request, CODE_FIELD);
    }
    /* As text, since release 0.1.0 gave it as bytes, and its results may be stale. */
    sekali_key_strn(key, CODE_FIELD, PyBytes_AS_STRING(code), (size_t)PyBytes_GET_SIZE(code));
    add_files_and_env(key, plan_item(call, PLAN_FILES), plan_item(call, PLAN_ENV));
    return bind(call) < 0 ? -1 : add_arguments(call);
}

/* ---- The computation ---- */

static PyObject *run_function(void *context)
{
    const Call *call = context;
    return PyObject_Vectorcall(call->memoized->function, call->arguments.values,
                               (size_t)call->arguments.positional, call->arguments.keywords);
}

static PyObject *changed_argument(const Call *call)
{
    const Encoder *before = &call->encoder;
    Encoder after;
    encoder_init(&after, before->reducer);
    const char *changed = NULL;
    for (Py_ssize_t index = 0; !changed && index < PyTuple_GET_SIZE(call->bound); index++) {
        const char *field = argument_field(call, index);
        if (field &&
            (encoder_add(&after, PyTuple_GET_ITEM(call->bound, index)) < 0 ||
             after.size > before->size || memcmp(after.data, before->data, after.size) != 0))
            changed = field;
    }
    encoder_clear(&after);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    PyErr_Clear();
    return changed ? PyUnicode_FromString(changed) : Py_NewRef(Py_None);
}

static PyObject *changed_input(void *context)
{
    const Call *call = context;
    PyObject *plan = current_plan(call->memoized);
    if (!plan)
        return NULL;
    PyObject *changed = plan == call->plan
                            ? Py_NewRef(Py_None)
                            : PyObject_CallMethod(plan_item(call, PLAN_SNAPSHOT), "difference", "O",
                                                  PyTuple_GET_ITEM(plan, PLAN_SNAPSHOT));
    Py_DECREF(plan);
    if (changed == Py_None)
        Py_SETREF(changed, changed_argument(call));
    return changed;
}

/* ---- Calls ---- */

static PyObject *act(PyObject *self, Arguments arguments, Action *action)
{
    Memoized *memoized = (Memoized *)self;
    Call call;
    call.plan = current_plan(memoized);
    if (!call.plan)
        return NULL;
    call.memoized = memoized;
    call.arguments = arguments;
    call.bound = NULL;
    call.request = (Request){.store = memoized->store,
                             .name_space = memoized->name_space_text,
                             .key = take_key(memoized->name_space_text),
                             .policy = memoized->policy,
                             .caller_level = 1};
    encoder_init(&call.encoder, plan_item(&call, PLAN_REDUCER));
    PyObject *result = build_key(&call) < 0 ? NULL : action(&call);
    give_back_key(call.request.key);
    encoder_clear(&call.encoder);
    Py_XDECREF(call.bound);
    Py_DECREF(call.plan);
    return result;
}

static PyObject *fetch(Call *call)
{
    return request_fetch(&call->request, &(Computation){run_function, changed_input, call});
}

static PyObject *refresh(Call *call)
{
    call->request.policy.flags |= SEKALI_FORCE;
    return fetch(call);
}

static PyObject *forget(Call *call)
{
    return request_delete(&call->request);
}

static PyObject *explain(Call *call)
{
    PyObject *facts = request_explain(&call->request);
    return PyObject_CallMethod(call->memoized->recipe, "explanation", "N", facts);
}

static PyObject *memoized_call(PyObject *self, PyObject *const *args, size_t count, PyObject *names)
{
    return act(self, (Arguments){args, PyVectorcall_NARGS(count), names}, fetch);
}

static PyObject *memoized_refresh(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                  PyObject *names)
{
    return act(self, (Arguments){args, count, names}, refresh);
}

static PyObject *memoized_forget(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                 PyObject *names)
{
    return act(self, (Arguments){args, count, names}, forget);
}

static PyObject *memoized_explain(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                  PyObject *names)
{
    return act(self, (Arguments){args, count, names}, explain);
}

/* ---- The type ---- */

static PyObject *memoized_get(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    if (!instance || instance == Py_None)
        return Py_NewRef(self);
    return PyObject_CallMethod(((Memoized *)self)->recipe, "bind", "OO", self, instance);
}

/* Pickled by name, as functions are. */
static PyObject *memoized_reduce(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyObject_GetAttrString(self, "__qualname__");
}

static PyObject *memoized_repr(PyObject *self)
{
    return PyUnicode_FromFormat("<memoized %U>", ((Memoized *)self)->name_space);
}

static PyObject *memoized_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *function, *recipe, *store, *name_space, *numbers;
    sekali_policy policy;
    if (!PyArg_ParseTuple(args, "OOO!UO", &function, &recipe, &store_type, &store, &name_space,
                          &numbers) ||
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
    {"explain", AS_METHOD(memoized_explain), METH_FASTCALL | METH_KEYWORDS,
     "Say whether a call with these arguments would hit, and if not, why."},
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
