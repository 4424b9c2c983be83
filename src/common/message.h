/* Text for people: messages on standard error, and paragraphs on standard output. */
#ifndef SEKALI_COMMON_MESSAGE_H
#define SEKALI_COMMON_MESSAGE_H

#include <stdarg.h>

/* Writes "sekali: TEXT\n" to standard error in one piece. The whole text is escaped, so pass
 * users' bytes as they are. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
void vsay(const char *format, va_list values) __attribute__((format(printf, 1, 0)));

/* Prints safe text and a newline, folded for 80 columns. The cursor is at `indent` already. */
void print_wrapped(const char *text, int indent);

/* Flushes standard output. Returns `status`, or a failure if output was lost. */
int finish_output(int status);

#endif
