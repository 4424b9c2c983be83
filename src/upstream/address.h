/* The text of SEKALI_UPSTREAM. */
#ifndef SEKALI_UPSTREAM_ADDRESS_H
#define SEKALI_UPSTREAM_ADDRESS_H

#include <stdbool.h>

enum host_kind { HOST_NAME, HOST_IPV4, HOST_IPV6, HOST_PATH };

struct address {
    bool is_tls;
    enum host_kind kind;
    char host[256]; /* or the socket's path */
    unsigned port;
    unsigned database;
    char user[256];
    char password[512];
};

/* NULL, or what is wrong. That never quotes the text, which may hold a password. */
const char *address_parse(const char *text, struct address *address);

#endif
