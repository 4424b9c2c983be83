/* The module sekali._native: its types, and the library's parsers. */
#include "binding.h"

#include <sys/mman.h>

static PyObject *parse_size(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *text;
    uint64_t bytes;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    if (sekali_parse_size(text, &bytes) != SEKALI_OK)
        Py_RETURN_NONE;
    return PyLong_FromUnsignedLongLong(bytes);
}

static PyObject *parse_duration(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *text;
    int64_t milliseconds;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    if (sekali_parse_duration(text, &milliseconds) != SEKALI_OK)
        Py_RETURN_NONE;
    return PyLong_FromLongLong(milliseconds);
}

static PyObject *restore_fault_guard(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    sekali_restore_fault_guard();
    Py_RETURN_NONE;
}

/* Not every build of Python has os.memfd_create(). */
static PyObject *memory_file(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    int file = memfd_create(name, MFD_CLOEXEC);
    return file < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(file);
}

static PyMethodDef functions[] = {
    {"interpose", interpose_function, METH_O, "Hook new libraries, but for those with this name."},
    {"observe", observe_function, METH_VARARGS, "Has calls of a built-in told to an observer."},
    {"watches", watches_function, METH_NOARGS, "Those that the calling code works for."},
    {"restore_fault_guard", restore_fault_guard, METH_NOARGS, NULL},
    {"memory_file", memory_file, METH_VARARGS, "The descriptor of a new file with no path."},
    {"encode", encode_function, METH_VARARGS, "A short string of bytes that stands for a value."},
    {"parse_size", parse_size, METH_VARARGS, "Bytes, or None."},
    {"parse_duration", parse_duration, METH_VARARGS, "Milliseconds, or None."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "sekali._native",
    .m_size = -1,
    .m_methods = functions,
};

static int fill_module(PyObject *module)
{
    cache_warning = PyErr_NewExceptionWithDoc(
        "sekali.CacheWarning", "A result was computed but not cached.", PyExc_RuntimeWarning, NULL);
    if (PyModule_AddObjectRef(module, "CacheWarning", cache_warning) < 0 || values_init() < 0 ||
        PyModule_AddType(module, &store_type) < 0 || PyModule_AddType(module, &guards_type) < 0 ||
        PyModule_AddType(module, &memoized_type) < 0 || PyModule_AddType(module, &tap_type) < 0 ||
        PyModule_AddType(module, &request_type) < 0 || watch_init(module) < 0 ||
        PyModule_AddIntConstant(module, "PATH_LIST", SEKALI_PATH_LIST) < 0 ||
        PyModule_AddIntConstant(module, "PATH_NOFOLLOW", SEKALI_PATH_NOFOLLOW) < 0 ||
        PyModule_AddIntConstant(module, "PATH_READ", SEKALI_PATH_READ) < 0 ||
        PyModule_AddIntConstant(module, "PATH_STAT", SEKALI_PATH_STAT) < 0 ||
        PyModule_AddIntConstant(module, "PATH_TIMES", SEKALI_PATH_TIMES) < 0 ||
        PyModule_AddIntConstant(module, "SMALLEST_STORE", SEKALI_SMALLEST_STORE) < 0 ||
        PyModule_AddIntConstant(module, "LARGEST_STORE", SEKALI_LARGEST_STORE) < 0 ||
        PyModule_AddIntConstant(module, "FOREVER", SEKALI_FOREVER) < 0)
        return -1;
    return PyModule_AddStringConstant(module, "VERSION", sekali_version());
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && fill_module(module) < 0)
        Py_CLEAR(module);
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    if (module)
        PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
