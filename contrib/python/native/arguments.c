/* Matches a call's arguments to parameters, as Python will when it makes the call.
 *
 * Parameters come in the order of a signature. One of kind IMPLIED takes no argument.
 */
#include "binding.h"

/* The values of inspect.Parameter's kinds, and one more. */
typedef enum {
    POSITIONAL_ONLY,
    POSITIONAL_OR_KEYWORD,
    VAR_POSITIONAL,
    KEYWORD_ONLY,
    VAR_KEYWORD,
    IMPLIED
} Kind;

static PyObject *parameter_item(PyObject *parameters, Py_ssize_t index, int item)
{
    return PyTuple_GET_ITEM(PyTuple_GET_ITEM(parameters, index), item);
}

static Kind kind_at(PyObject *parameters, Py_ssize_t index)
{
    return (Kind)PyLong_AsLong(parameter_item(parameters, index, PARAMETER_KIND));
}

PyObject *tuple_of(PyObject *const *values, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t index = 0; tuple && index < count; index++)
        PyTuple_SET_ITEM(tuple, index, Py_NewRef(values[index]));
    return tuple;
}

static int bind_positional(PyObject *parameters, const Arguments *arguments, PyObject *bound)
{
    for (Py_ssize_t index = 0; index < arguments->positional; index++) {
        Kind kind = index < PyTuple_GET_SIZE(parameters) ? kind_at(parameters, index) : IMPLIED;
        if (kind > VAR_POSITIONAL)
            return 0;
        if (kind == VAR_POSITIONAL) {
            PyObject *rest = tuple_of(arguments->values + index, arguments->positional - index);
            PyTuple_SET_ITEM(bound, index, rest);
            return rest ? 1 : -1;
        }
        PyTuple_SET_ITEM(bound, index, Py_NewRef(arguments->values[index]));
    }
    return 1;
}

/* Makes the dict if there is none yet. */
static int add_keyword(PyObject **dict, PyObject *name, PyObject *value)
{
    if (!*dict)
        *dict = PyDict_New();
    return *dict && PyDict_SetItem(*dict, name, value) == 0 ? 1 : -1;
}

static int bind_keyword(PyObject *parameters, PyObject *ignored, PyObject *bound,
                        PyObject **left_out, PyObject *name, PyObject *value)
{
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(parameters); index++) {
        Kind kind = kind_at(parameters, index);
        if (kind == VAR_KEYWORD) {
            int is_ignored = PySequence_Contains(ignored, name);
            PyObject **dict = is_ignored ? left_out : &((PyTupleObject *)bound)->ob_item[index];
            return is_ignored < 0 ? -1 : add_keyword(dict, name, value);
        }
        PyObject *candidate = parameter_item(parameters, index, PARAMETER_NAME);
        if ((kind != POSITIONAL_OR_KEYWORD && kind != KEYWORD_ONLY) ||
            (candidate != name && PyUnicode_Compare(candidate, name) != 0))
            continue;
        if (PyTuple_GET_ITEM(bound, index))
            return 0;
        PyTuple_SET_ITEM(bound, index, Py_NewRef(value));
        return 1;
    }
    return 0;
}

static int bind_defaults(PyObject *parameters, PyObject *bound)
{
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(parameters); index++) {
        if (PyTuple_GET_ITEM(bound, index))
            continue;
        PyObject *fallback = parameter_item(parameters, index, PARAMETER_DEFAULT);
        if (fallback == Py_None)
            return 0;
        if (PyTuple_GET_SIZE(fallback) > 0)
            PyTuple_SET_ITEM(bound, index, Py_NewRef(PyTuple_GET_ITEM(fallback, 0)));
    }
    return 1;
}

int bind_arguments(PyObject *parameters, PyObject *ignored, const Arguments *arguments,
                   PyObject **bound, PyObject **left_out)
{
    *bound = PyTuple_New(PyTuple_GET_SIZE(parameters));
    if (!*bound)
        return -1;
    PyObject_GC_UnTrack(*bound); /* gc.get_objects() must not hand out a tuple with gaps */
    int fits = bind_positional(parameters, arguments, *bound);
    Py_ssize_t keyword_count = arguments->keywords ? PyTuple_GET_SIZE(arguments->keywords) : 0;
    for (Py_ssize_t index = 0; fits == 1 && index < keyword_count; index++)
        fits = bind_keyword(parameters, ignored, *bound, left_out,
                            PyTuple_GET_ITEM(arguments->keywords, index),
                            arguments->values[arguments->positional + index]);
    if (fits == 1)
        fits = bind_defaults(parameters, *bound);
    if (fits != 1)
        Py_CLEAR(*bound);
    return fits;
}
