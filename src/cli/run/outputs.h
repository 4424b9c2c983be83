/* The files and directories that --output declares. */
#ifndef SEKALI_RUN_OUTPUTS_H
#define SEKALI_RUN_OUTPUTS_H

#include "options.h"
#include "paths.h"
#include "reason.h"
#include "record.h"

/* Sorts them, cuts trailing slashes off in place, and drops those that lie inside another. */
void outputs_normalize(text_list *outputs);

/* How the outputs stood before the command. */
typedef struct outputs_before {
    struct timespec moment;
    struct output_root *roots; /* the caller frees it; NULL if memory ran out */
} outputs_before;

outputs_before outputs_note(const text_list *outputs);

/* Adds what the command made to the record. The writer's own trouble is no failure here. */
bool outputs_save(const text_list *outputs, const outputs_before *before, record_writer *writer,
                  reason *why);

/* The names that files have while they are being restored. */
#define RESTORING_PREFIX ".sekali-"

/* From a parsed record. A file that is right is left alone, but dated now if it is older than
 * `newest_input_ns`. False if the command has to run instead. */
bool outputs_restore(const text_list *outputs, record_reader saved, int64_t newest_input_ns,
                     reason *why);

/* Whether outputs_restore() would go ahead. Changes nothing. */
bool outputs_fit(const text_list *outputs, record_reader saved, reason *why);

/* The digest of a file's content, or of the text of a symlink. */
bool output_digest(const char *path, unsigned char digest[SEKALI_DIGEST_SIZE]);

/* Whether it is a symlink with that text. */
bool output_links_to(const char *path, const void *target, size_t size);

#endif
