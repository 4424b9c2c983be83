/* Python's bytecode stands for its source, so it is neither input nor output. */
#include "python.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool concerns_python(const char *path, unsigned access)
{
    const char *dot = strrchr(path, '.');
    return access & SEKALI_PATH_LIST || strstr(path, "__pycache__") ||
           (access & SEKALI_PATH_STAT && dot && !strcmp(dot, ".py"));
}

static bool is_python(observer *self)
{
    const char *name = observer_program(self);
    return !strncmp(name, "python", strlen("python")) || !strncmp(name, "pypy", strlen("pypy"));
}

/* Python takes bytecode for current if its source has the same size and whole second. After an edit
 * within that second it runs the old code, so the source's content does not explain the result. */
static void check_bytecode(observer *self, const char *path)
{
    struct {
        uint32_t magic, flags, seconds, size;
    } header;
    char source[PATH_MAX];
    struct stat compiled, edited;
    const char *folder = strstr(path, "/__pycache__/"), *name = basename(path);
    if (!folder)
        return;
    snprintf(source, sizeof source, "%.*s/%.*s.py", (int)(folder - path), path,
             (int)strcspn(name, "."), name);
    if (stat(path, &compiled) != 0 || stat(source, &edited) != 0 ||
        edited.st_mtim.tv_sec != compiled.st_mtim.tv_sec ||
        edited.st_mtim.tv_nsec <= compiled.st_mtim.tv_nsec)
        return;
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return;
    if (read(file, &header, sizeof header) == sizeof header &&
        le32toh(header.seconds) == (uint32_t)edited.st_mtim.tv_sec &&
        le32toh(header.size) == (uint32_t)edited.st_size) {
        sekali_inputs_path(self->inputs, SEKALI_PATH_READ, NULL, path);
        sekali_inputs_path(self->inputs, SEKALI_PATH_STAT | SEKALI_PATH_TIMES, NULL, source);
    }
    close(file);
}

unsigned observe_python(observer *self, unsigned access, const char *path)
{
    if (concerns_python(path, access) && is_python(self))
        access |= SEKALI_PATH_BY_PYTHON;
    if (access & SEKALI_PATH_BY_PYTHON && access & SEKALI_PATH_READ)
        check_bytecode(self, path);
    return access;
}
