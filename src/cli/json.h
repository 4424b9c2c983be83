/* JSON output, through Jansson. A failed allocation ends the command. */
#ifndef SEKALI_CLI_JSON_H
#define SEKALI_CLI_JSON_H

#include <jansson.h>

/* Of the documents. It changes only if a member goes or changes its meaning. */
enum { DOCUMENT_VERSION = 1 };

/* A string of users' bytes. */
json_t *text_to_json(const char *text);

/* These take over `value`. The name may be users' bytes. */
void put_member(json_t *object, const char *name, json_t *value);
void add_item(json_t *array, json_t *value);

/* Prints it in ASCII, so that no name can act on a terminal, and frees it. */
void print_json(json_t *value);

/* The same, and a newline. */
void print_document(json_t *document);

#endif
