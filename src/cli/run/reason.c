/* Formats reasons. */
#include "reason.h"

#include <stdarg.h>
#include <stdio.h>

bool because(reason *why, const char *format, ...)
{
    if (why->text[0])
        return false;
    va_list values;
    va_start(values, format);
    vsnprintf(why->text, sizeof why->text, format, values);
    va_end(values);
    return false;
}
