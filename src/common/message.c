/* Writes messages and paragraphs. A message needs no allocation, so it can report a failed one. */
#include "message.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "escape.h"

enum { MESSAGE_BYTES = 2048, LINE_COLUMNS = 79 };

void vsay(const char *format, va_list values)
{
    char text[MESSAGE_BYTES], safe[ESCAPED_SIZE(MESSAGE_BYTES)];
    int size = vsnprintf(text, sizeof text, format, values);
    fprintf(stderr, "sekali: %s%s\n", escape_text(text, KEEP_PRINTABLE, safe, sizeof safe),
            size >= MESSAGE_BYTES ? "..." : "");
}

void say(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsay(format, values);
    va_end(values);
}

void print_wrapped(const char *text, int indent)
{
    for (int column = indent; *text; text += strspn(text, " ")) {
        int size = (int)strcspn(text, " ");
        if (column > indent && column + 1 + size > LINE_COLUMNS)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", size, text);
        text += size;
    }
    putchar('\n');
}

int finish_output(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    /* A reader that has seen enough, such as head, is no news. */
    if (errno != EPIPE)
        say("cannot write to standard output: %s", strerror(errno));
    return status ? status : EXIT_FAILURE;
}
