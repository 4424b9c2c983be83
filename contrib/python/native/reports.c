/* Turns what the hooks see into items of the watches' lists. */
#include "watch.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { FIRST_OWN_DESCRIPTOR = 3 };

typedef struct {
    unsigned access;
    int directory;
    const char *path;
} PathEvent;

typedef struct {
    Outside kind;
    const char *what, *name;
} OutsideEvent;

static bool path_of_descriptor(int descriptor, char path[PATH_MAX])
{
    char link[sizeof "/proc/self/fd/-2147483648"];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    path[size > 0 ? size : 0] = '\0';
    return size > 0;
}

static void report_path(Watch *watch, const void *argument)
{
    const PathEvent *event = argument;
    char directory[PATH_MAX];
    bool is_at = event->directory >= 0 && event->path[0] != '/';
    if (is_at && !path_of_descriptor(event->directory, directory))
        sekali_inputs_reject(watch->inputs, "it used a descriptor that /proc does not show");
    else
        sekali_inputs_path(watch->inputs, event->access | SEKALI_PATH_BY_PYTHON,
                           is_at ? directory : NULL, event->path);
}

void watch_path(unsigned access, int directory, const char *path)
{
    if (watch_is_on() && path && *path)
        watch_deliver(report_path, &(PathEvent){access, directory, path});
}

static void report_variable(Watch *watch, const void *name)
{
    sekali_inputs_variable(watch->inputs, name, getenv(name));
}

void watch_variable(const char *name)
{
    if (watch_is_on() && *name && !strchr(name, '='))
        watch_deliver(report_variable, name);
}

void watch_note_outside(Watch *watch, Outside kind, const char *what)
{
    for (; watch; watch = watch->enclosing) {
        watch->saw_outside = true;
        if (watch->covers_programs && kind == OUTSIDE_PROGRAM)
            return;
        if (watch->is_stored || !watch->covers_world)
            sekali_inputs_outside(watch->inputs, what);
        if (watch->covers_world)
            return;
    }
}

static void report_outside(Watch *watch, const void *argument)
{
    const OutsideEvent *event = argument;
    char text[SEKALI_TEXT_SIZE];
    snprintf(text, sizeof text, "%s%s", event->what, event->name);
    watch_note_outside(watch, event->kind, text);
}

void watch_outside(Outside kind, const char *what, const char *name)
{
    if (watch_is_on())
        watch_deliver(report_outside, &(OutsideEvent){kind, what, name ? name : ""});
}

/* Whether the watch has met the file before. It has now. */
static bool meet_file(Watch *watch, const struct stat *status)
{
    uint64_t hash = status->st_ino * UINT64_C(0x9e3779b97f4a7c15) + status->st_dev;
    return atomic_exchange(&watch->known_files[status->st_ino % KNOWN_FILES], hash) == hash;
}

static void report_own_descriptor(Watch *watch, const void *descriptor)
{
    struct stat status;
    if (fstat(*(const int *)descriptor, &status) == 0)
        meet_file(watch, &status);
}

void watch_own_descriptor(int descriptor)
{
    if (watch_is_on())
        watch_deliver(report_own_descriptor, &descriptor);
}

/* An SQLite reader in WAL mode may touch nothing but the locks of the log's index. */
static void report_open_file(Watch *watch, int descriptor)
{
    char path[PATH_MAX];
    if (!path_of_descriptor(descriptor, path)) {
        sekali_inputs_reject(watch->inputs, "it used a descriptor that /proc does not show");
        return;
    }
    char *suffix = strrchr(path, '-');
    if (suffix && strcmp(suffix, "-shm") == 0) {
        memcpy(suffix, "-wal", sizeof "-wal");
        sekali_inputs_path(watch->inputs, SEKALI_PATH_READ, NULL, path);
        *suffix = '\0';
    }
    /* The kernel's own files were judged under the names that they were opened by. */
    if (strncmp(path, "/proc/", 6) != 0 && strncmp(path, "/sys/", 5) != 0)
        sekali_inputs_path(watch->inputs, SEKALI_PATH_READ | SEKALI_PATH_BY_PYTHON, NULL, path);
}

typedef struct {
    int descriptor;
    bool reads;
} DescriptorEvent;

static void report_descriptor(Watch *watch, const void *argument)
{
    const DescriptorEvent *event = argument;
    struct stat status;
    if (event->descriptor == STDIN_FILENO) {
        watch_note_outside(watch, OUTSIDE_WORLD, "read standard input");
        return;
    }
    if (fstat(event->descriptor, &status) != 0)
        return;
    bool is_file = S_ISREG(status.st_mode) && event->reads && status.st_nlink > 0;
    if (!(is_file || S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode)) ||
        meet_file(watch, &status))
        return;
    if (is_file)
        report_open_file(watch, event->descriptor);
    else if (S_ISSOCK(status.st_mode))
        watch_note_outside(watch, OUTSIDE_WORLD, "used a connection");
    else
        watch_note_outside(watch, OUTSIDE_PROGRAM, "used another process");
}

void watch_descriptor(int descriptor, bool reads)
{
    if (watch_is_on() && (reads || descriptor >= FIRST_OWN_DESCRIPTOR))
        watch_deliver(report_descriptor, &(DescriptorEvent){descriptor, reads});
}

static void report_clock(Watch *watch, const void *site)
{
    if (!site || PySet_Add(watch->clock_sites, (PyObject *)site) < 0)
        sekali_inputs_reject(watch->inputs, sekali_describe(SEKALI_NO_MEMORY));
}

void watch_clock(void)
{
    PyFrameObject *frame = PyErr_Occurred() ? NULL : PyEval_GetFrame();
    PyObject *watches = frame ? watches_function(NULL, NULL) : NULL;
    if (!watches)
        return;
    PyObject *site = Py_BuildValue("Ni", PyFrame_GetCode(frame), PyFrame_GetLasti(frame));
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(watches); index++)
        report_clock((Watch *)PyList_GET_ITEM(watches, index), site);
    PyErr_Clear();
    Py_XDECREF(site);
    Py_DECREF(watches);
}

static void report_directory_use(Watch *watch, const void *Py_UNUSED(event))
{
    for (; watch; watch = watch->enclosing) {
        watch->asked_directory = true;
        sekali_inputs_anchor(watch->inputs, SEKALI_ANCHOR_BOTH);
    }
}

void watch_working_directory(void)
{
    if (watch_is_on())
        watch_deliver(report_directory_use, NULL);
}
