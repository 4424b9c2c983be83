/* The type Memoized: what Cache.memoize() turns a function into.
 *
 * A hit on plain arguments runs no Python code. All that takes thought is in a plan, which the
 * recipe (sekali._memoize.Recipe) makes on the first call and again whenever the plan's guards
 * fail. A plan never changes, and a call keeps the one that it started with.
 */
#include "binding.h"

#include <structmember.h>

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

static PyObject *current_plan(Memoized *memoized)
{
    PyObject *plan;
    Py_BEGIN_CRITICAL_SECTION(memoized);
    plan = Py_XNewRef(memoized->plan);
    Py_END_CRITICAL_SECTION();
    int holds = plan ? guards_hold((Guards *)PyTuple_GET_ITEM(plan, PLAN_GUARDS)) : 0;
    if (holds == 1)
        return plan;
    Py_XDECREF(plan);
    plan = holds < 0 ? NULL : PyObject_CallMethod(memoized->recipe, "plan", NULL);
    if (plan && (!PyTuple_Check(plan) || PyTuple_GET_SIZE(plan) != PLAN_SIZE)) {
        PyErr_SetString(PyExc_TypeError, "a recipe must return a Plan");
        Py_CLEAR(plan);
    }
    Py_BEGIN_CRITICAL_SECTION(memoized);
    Py_XSETREF(memoized->plan, Py_XNewRef(plan));
    Py_END_CRITICAL_SECTION();
    return plan;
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
    call->plan = current_plan((Memoized *)self);
    int status = call->plan ? key_call(call, arguments) : -1;
    watch_muted--;
    if (status < 0)
        Py_CLEAR(call);
    return call;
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
    if (!call)
        return NULL;
    PyThreadState *thread = enter_library();
    sekali_result result = sekali_forget(call->store->handle, call->key);
    leave_library(thread);
    PyObject *answer = removal_answer(call->store, call->name_space, result, call->caller_level);
    Py_DECREF(call);
    return answer;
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
