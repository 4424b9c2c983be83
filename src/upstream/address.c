#include "upstream/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>

enum { USUAL_PORT = 6379, LAST_PORT = 65535, LAST_DATABASE = 65535 };

struct span {
    const char *start, *end;
};

static size_t size_of(struct span span)
{
    return (size_t)(span.end - span.start);
}

static bool skip(struct span *span, const char *prefix)
{
    size_t size = strlen(prefix);
    bool has_it = size_of(*span) >= size && strncasecmp(span->start, prefix, size) == 0;
    span->start += has_it ? size : 0;
    return has_it;
}

/* Takes what comes before the first of these characters, or all. */
static struct span take_until(struct span *span, const char *characters)
{
    const char *start = span->start;
    while (span->start < span->end && !strchr(characters, *span->start))
        span->start++;
    return (struct span){start, span->start};
}

/* Decodes %XX. A "%" that begins no such code stands for itself. */
static bool decode(struct span span, char *out, size_t room)
{
    size_t size = 0;
    for (const char *at = span.start; at < span.end; at++) {
        char character = *at;
        if (character == '%' && span.end - at > 2 && isxdigit((unsigned char)at[1]) &&
            isxdigit((unsigned char)at[2])) {
            character = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        if (character == '\0' || size + 1 == room)
            return false;
        out[size++] = character;
    }
    return true;
}

static bool parse_number(struct span span, unsigned most, unsigned *number)
{
    *number = 0;
    for (const char *at = span.start; at < span.end; at++) {
        *number = *number * 10 + (unsigned)(*at - '0');
        if (!isdigit((unsigned char)*at) || *number > most)
            return false;
    }
    return size_of(span) > 0;
}

static const char *parse_credentials(struct span text, struct address *address)
{
    struct span user = take_until(&text, ":");
    if (!skip(&text, ":"))
        return "write user:password@, or :password@ where there is no user";
    return decode(user, address->user, sizeof address->user) &&
                   decode(text, address->password, sizeof address->password)
               ? NULL
               : "the user or the password is too long, or holds a NUL";
}

static enum host_kind kind_of(const char *host)
{
    struct in6_addr number;
    if (inet_pton(AF_INET, host, &number) == 1)
        return HOST_IPV4;
    return inet_pton(AF_INET6, host, &number) == 1 ? HOST_IPV6 : HOST_NAME;
}

static const char *parse_server(struct span text, struct address *address)
{
    bool is_bracketed = skip(&text, "[");
    struct span host = take_until(&text, is_bracketed ? "]" : ":/");
    for (const char *at = host.start; at < host.end; at++) {
        if (!isalnum((unsigned char)*at) && !strchr(".-_:", *at))
            return "the host's name has a character that no name has";
    }
    if (size_of(host) == 0 || (is_bracketed && !skip(&text, "]")) ||
        !decode(host, address->host, sizeof address->host))
        return "the host is missing or malformed; an IPv6 address goes in [ ]";
    address->kind = kind_of(address->host);
    if (skip(&text, ":") &&
        (!parse_number(take_until(&text, "/"), LAST_PORT, &address->port) || address->port == 0))
        return "the port is not a number from 1 to 65535";
    if (size_of(text) > 0 &&
        (!skip(&text, "/") ||
         (size_of(text) > 0 && !parse_number(text, LAST_DATABASE, &address->database))))
        return "only a database's number, such as /2, may follow the host and the port";
    return NULL;
}

const char *address_parse(const char *text, struct address *address)
{
    struct span rest = {text, text + strlen(text)};
    *address = (struct address){.port = USUAL_PORT};
    while (rest.start < rest.end && isspace((unsigned char)*rest.start))
        rest.start++;
    while (rest.start < rest.end && isspace((unsigned char)rest.end[-1]))
        rest.end--;
    /* Other clients take a password there, which messages would show as part of the path or host.
     */
    if (strcasestr(text, "?password=") || strcasestr(text, "&password="))
        return "a password goes before the host, as in redis://:password@host";
    if (skip(&rest, "unix://")) {
        address->kind = HOST_PATH;
        if (memchr(rest.start, '?', size_of(rest)))
            return "a socket's path takes no options; write a ? in its name as %3F";
        return *rest.start == '/' &&
                       decode(rest, address->host, sizeof((struct sockaddr_un){0}).sun_path)
                   ? NULL
                   : "a socket's path is absolute, as in unix:///run/redis.sock, and under 108 "
                     "bytes";
    }
    address->is_tls = skip(&rest, "rediss://") || skip(&rest, "valkeys://");
    if (!address->is_tls && !skip(&rest, "redis://") && !skip(&rest, "valkey://"))
        return "write redis://[user:password@]host[:port][/db], rediss:// for TLS, or unix://PATH";
    const char *at = memrchr(rest.start, '@', size_of(rest));
    const char *wrong = at ? parse_credentials((struct span){rest.start, at}, address) : NULL;
    return wrong ? wrong : parse_server((struct span){at ? at + 1 : rest.start, rest.end}, address);
}
