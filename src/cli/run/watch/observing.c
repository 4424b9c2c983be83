#include "observing.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "processes.h"

void observer_reject(observer *self, const char *format, ...)
{
    char text[SEKALI_TEXT_SIZE];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    sekali_inputs_reject(self->inputs, text);
}

void observer_outside(observer *self, const char *verb, const char *object)
{
    char text[SEKALI_TEXT_SIZE];
    snprintf(text, sizeof text, "%s %.400s", verb, object);
    if (self->covering_ttl_ms >= 0)
        sekali_inputs_expire(self->inputs, self->covering_ttl_ms);
    else
        sekali_inputs_outside(self->inputs, text);
}

bool observer_allowed(observer *self, bool succeeded)
{
    if (!succeeded && errno != EFAULT && errno != ENAMETOOLONG && errno != ESRCH && errno != ENOENT)
        observer_reject(self, "process %d cannot be watched: %s", caller(self), strerror(errno));
    return succeeded;
}

bool observer_read(observer *self, uint64_t address, void *data, size_t size)
{
    return observer_allowed(self, process_read(caller(self), address, data, size));
}

const char *observer_program(observer *self)
{
    char path[PATH_MAX];
    if (self->program_thread != caller(self)) {
        process_link(caller(self), "exe", path);
        snprintf(self->program, sizeof self->program, "%s", basename(path));
        self->program_thread = caller(self);
    }
    return self->program;
}
