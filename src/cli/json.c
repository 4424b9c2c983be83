/* Builds and prints JSON. Jansson takes only valid UTF-8, so other bytes are escaped first. */
#include "json.h"

#include <stdlib.h>

#include "allocate.h"
#include "escape.h"

/* Fewer digits than a double has, so that 0.1 is not shown as 0.10000000000000001. */
enum { SIGNIFICANT_DIGITS = 15, INDENT_COLUMNS = 2 };

json_t *text_to_json(const char *text)
{
    char *valid = allocated(escape_copy(text, KEEP_UNICODE));
    json_t *string = allocated(json_string(valid));
    free(valid);
    return string;
}

void put_member(json_t *object, const char *name, json_t *value)
{
    char *valid = allocated(escape_copy(name, KEEP_UNICODE));
    if (json_object_set_new(object, valid, value) != 0)
        allocated(NULL);
    free(valid);
}

void add_item(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) != 0)
        allocated(NULL);
}

void print_json(json_t *value)
{
    size_t flags = JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_INDENT(INDENT_COLUMNS) |
                   JSON_REAL_PRECISION(SIGNIFICANT_DIGITS);
    char *text = allocated(json_dumps(value, flags));
    fputs(text, stdout);
    free(text);
    json_decref(value);
}

void print_document(json_t *document)
{
    print_json(document);
    putchar('\n');
}
