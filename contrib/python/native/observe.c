/* Tells Python code of the calls of a built-in function or method, while a computation is watched.
 *
 * A built-in type takes no new attributes, so a Tap cannot stand in for its methods. This changes
 * the entry in its table of methods, which also reaches the references that were taken earlier.
 */
#include "binding.h"

/* Every calling convention of a method has pointer-sized arguments, and no more than these. */
typedef PyObject *Method(PyObject *self, void *second, void *third, void *fourth, void *fifth);

typedef struct {
    PyMethodDef *definition;
    Method *original;
    PyObject *observer;
} Slot;

enum { SLOTS = 24 };
static Slot slots[SLOTS];

static PyObject *positional_arguments(int flags, void *second, void *third)
{
    if (flags & METH_VARARGS)
        return Py_NewRef((PyObject *)second);
    bool is_array = (flags & (METH_FASTCALL | METH_METHOD)) == METH_FASTCALL;
    return tuple_of(second, is_array ? PyVectorcall_NARGS((size_t)third) : 0);
}

/* Calls observer(watches, self, positional arguments, result). A failure's result is None. */
static void tell(const Slot *slot, PyObject *self, void *second, void *third, PyObject *result)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyObject *watches = watches_function(NULL, NULL), *told = NULL;
    watch_muted++;
    if (watches && PyList_GET_SIZE(watches) > 0)
        told =
            PyObject_CallFunction(slot->observer, "OONO", watches, self ? self : Py_None,
                                  positional_arguments(slot->definition->ml_flags, second, third),
                                  result ? result : Py_None);
    watch_muted--;
    for (Py_ssize_t index = 0; watches && !told && index < PyList_GET_SIZE(watches); index++)
        sekali_inputs_reject(((Watch *)PyList_GET_ITEM(watches, index))->inputs,
                             "it could not be watched");
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
    Py_XDECREF(told);
    Py_XDECREF(watches);
    PyErr_Restore(type, error, traceback);
}

#define STAND_IN(number)                                                                           \
    static PyObject *stand_in_##number(PyObject *self, void *second, void *third, void *fourth,    \
                                       void *fifth)                                                \
    {                                                                                              \
        PyObject *result = slots[number].original(self, second, third, fourth, fifth);             \
        if (watch_is_on())                                                                         \
            tell(&slots[number], self, second, third, result);                                     \
        return result;                                                                             \
    }

/* clang-format off */
STAND_IN(0) STAND_IN(1) STAND_IN(2) STAND_IN(3) STAND_IN(4) STAND_IN(5)
STAND_IN(6) STAND_IN(7) STAND_IN(8) STAND_IN(9) STAND_IN(10) STAND_IN(11)
STAND_IN(12) STAND_IN(13) STAND_IN(14) STAND_IN(15) STAND_IN(16) STAND_IN(17)
STAND_IN(18) STAND_IN(19) STAND_IN(20) STAND_IN(21) STAND_IN(22) STAND_IN(23)

static Method *const stand_ins[SLOTS] = {
    stand_in_0, stand_in_1, stand_in_2, stand_in_3, stand_in_4, stand_in_5,
    stand_in_6, stand_in_7, stand_in_8, stand_in_9, stand_in_10, stand_in_11,
    stand_in_12, stand_in_13, stand_in_14, stand_in_15, stand_in_16, stand_in_17,
    stand_in_18, stand_in_19, stand_in_20, stand_in_21, stand_in_22, stand_in_23,
};
/* clang-format on */

static bool take_slot(PyMethodDef *definition, PyObject *observer)
{
    size_t index = 0;
    while (index < SLOTS && slots[index].definition && slots[index].definition != definition)
        index++;
    if (index == SLOTS || slots[index].definition)
        return index < SLOTS;
    slots[index] =
        (Slot){definition, (Method *)(void (*)(void))definition->ml_meth, Py_NewRef(observer)};
    atomic_thread_fence(memory_order_release);
    definition->ml_meth = (PyCFunction)(void (*)(void))stand_ins[index];
    return true;
}

PyObject *observe_function(PyObject *module, PyObject *args)
{
    PyObject *function, *observer;
    if (!PyArg_ParseTuple(args, "OO", &function, &observer))
        return NULL;
    bool is_method = Py_IS_TYPE(function, &PyMethodDescr_Type), is_taken;
    if (!is_method && !PyCFunction_Check(function))
        return PyErr_Format(PyExc_TypeError, "%R is not built in", function);
    (void)module;
    Py_BEGIN_CRITICAL_SECTION(module);
    is_taken = take_slot(is_method ? ((PyMethodDescrObject *)function)->d_method
                                   : ((PyCFunctionObject *)function)->m_ml,
                         observer);
    Py_END_CRITICAL_SECTION();
    return is_taken ? Py_NewRef(Py_None) : PyErr_Format(PyExc_RuntimeError, "too many observers");
}
