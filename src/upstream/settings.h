/* Which server a handle uses, and how. */
#ifndef SEKALI_UPSTREAM_SETTINGS_H
#define SEKALI_UPSTREAM_SETTINGS_H

#include "upstream/address.h"
#include "upstream/record.h"
#include "upstream/tls.h"

struct upstream {
    struct address address;
    struct trust *trust; /* NULL without TLS */
    struct secret secret;
    int64_t timeout_ns;
    _Atomic bool has_told; /* of the present trouble */
};

/* `given` unless it is NULL, else the variable, else "". Leading spaces are left out. */
const char *setting(const char *given, const char *variable);

/* Fills in zeroed settings. Clear them even if it fails. */
bool settings_read(struct upstream *upstream, const sekali_options *options,
                   char why[SEKALI_TEXT_SIZE]);
void settings_clear(struct upstream *upstream);

#endif
