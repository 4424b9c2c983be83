/* The files that an encoded value stands for: its paths, and its strings that name one. */
#include "binding.h"

#include <limits.h>
#include <sys/stat.h>

#define FEW_PROBES 16
/* A Path that happens to be "/" must not be hashed for hours. */
#define MAX_TREE_FILES 100000
#define MAX_TREE_BYTES (UINT64_C(16) << 30)

void add_path(sekali_key *key, const char *name, PyObject *path)
{
    if (PyBytes_CheckExact(path))
        sekali_key_file_bounded(key, name, PyBytes_AS_STRING(path), MAX_TREE_FILES, MAX_TREE_BYTES);
    else
        sekali_key_glob(key, name, PyBytes_AS_STRING(path));
}

int encoder_note_path(Encoder *encoder, PyObject *path)
{
    if (!PyBytes_Check(path)) {
        PyErr_SetString(PyExc_TypeError, "a reducer's paths must be bytes");
        return -1;
    }
    if (!encoder->paths && !(encoder->paths = PyDict_New()))
        return -1;
    return PyDict_SetItem(encoder->paths, path, Py_None);
}

static int note_if_regular_file(Encoder *encoder, const char *name)
{
    struct stat status;
    if (stat(name, &status) != 0 || !S_ISREG(status.st_mode))
        return 0;
    PyObject *path = PyBytes_FromString(name);
    int noted = path ? encoder_note_path(encoder, path) : -1;
    Py_XDECREF(path);
    return noted;
}

/* pandas and others expand "~/" themselves. */
static int probe_home(Encoder *encoder, const char *rest)
{
    const char *home = getenv("HOME");
    PyObject *path = PyBytes_FromFormat("%s%s", home ? home : "", rest);
    int status = path ? note_if_regular_file(encoder, PyBytes_AS_STRING(path)) : -1;
    Py_XDECREF(path);
    return status;
}

static int probe_name(Encoder *encoder, const char *name, Py_ssize_t size)
{
    if (strlen(name) != (size_t)size)
        return 0;
    if (name[0] == '~' && name[1] == '/' && probe_home(encoder, name + 1) < 0)
        return -1;
    return note_if_regular_file(encoder, name);
}

static int probe(Encoder *encoder, PyObject *text)
{
    Py_ssize_t length = PyUnicode_GET_LENGTH(text);
    if (length == 0 || length >= PATH_MAX)
        return 0;
    if (PyUnicode_IS_ASCII(text))
        return probe_name(encoder, PyUnicode_DATA(text), length);
    PyObject *name = PyUnicode_EncodeFSDefault(text);
    if (!name) {
        if (!PyErr_ExceptionMatches(PyExc_UnicodeError))
            return -1;
        PyErr_Clear();
        return 0;
    }
    int status = probe_name(encoder, PyBytes_AS_STRING(name), PyBytes_GET_SIZE(name));
    Py_DECREF(name);
    return status;
}

/* Records repeat their keys, and a lookup costs far less than a system call. */
int encoder_probe(Encoder *encoder, PyObject *text)
{
    if (++encoder->probes <= FEW_PROBES)
        return probe(encoder, text);
    if (!encoder->probed && !(encoder->probed = PySet_New(NULL)))
        return -1;
    if (PySet_Contains(encoder->probed, text) == 1)
        return 0;
    return probe(encoder, text) < 0 ? -1 : PySet_Add(encoder->probed, text);
}
