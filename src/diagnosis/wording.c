/* Builds sentences in fixed buffers, without cutting a name in two. */
#include "diagnosis/wording.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void wording_list(char list[WORDING_LIST_SIZE], char names[][DIAGNOSIS_NAME_SIZE], size_t count)
{
    char *end = list;
    *end = '\0';
    for (size_t i = 0; i < count; i++) {
        const char *separator = i == 0 ? "" : i + 1 == count ? " and " : ", ";
        const size_t room = list + WORDING_LIST_SIZE - end;
        if (strlen(separator) + strlen(names[i]) + sizeof " and 32 more" > room) {
            (void)snprintf(end, room, " and %zu more", count - i);
            return;
        }
        end = stpcpy(stpcpy(end, separator), names[i]);
    }
}

int wording_compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

void wording_append(char text[SEKALI_TEXT_SIZE], const char *format, ...)
{
    const size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + used, SEKALI_TEXT_SIZE - used, format, arguments);
    va_end(arguments);
}
