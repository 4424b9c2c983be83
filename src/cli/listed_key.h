/* Keys as `sekali ls` shows them. */
#ifndef SEKALI_CLI_LISTED_KEY_H
#define SEKALI_CLI_LISTED_KEY_H

#include "options.h"

enum { DIGEST_TEXT_SIZE = 2 * SEKALI_DIGEST_SIZE + 1 };

char *format_digest(const unsigned char *digest, char text[DIGEST_TEXT_SIZE]);

/* Exits on wrong usage. */
void check_listed_key(const subcommand *command, const char *hex);

/* As sekali_remove(), for the entry whose key starts with `hex`. If several do, or only the
 * upstream can have it, it says so and gives SEKALI_INTERRUPTED. */
sekali_result remove_listed_key(sekali *cache, const char *name_space, const char *hex);

#endif
