#include "upstream/settings.h"

#include "system/clock.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    USUAL_TIMEOUT_MS = 75, /* a call may take 100 ms, and a busy machine is slow to wake it */
    LONGEST_TIMEOUT_MS = 60000,
    SHORTEST_SECRET = 16,
};

const char *setting(const char *given, const char *variable)
{
    const char *text = given ? given : secure_getenv(variable);
    text = text ? text : "";
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool refuse(char *why, const char *variable, const char *wrong)
{
    snprintf(why, SEKALI_TEXT_SIZE, "%s: %s", variable, wrong);
    return false;
}

static bool read_secret(struct upstream *upstream, const char *secret, char *why)
{
    size_t size = strlen(secret);
    while (size > 0 && isspace((unsigned char)secret[size - 1]))
        size--;
    if (size < SHORTEST_SECRET)
        return refuse(why, "SEKALI_UPSTREAM_SECRET",
                      "an upstream needs a secret of 16 characters or more, the same on each host");
    secret_set(&upstream->secret, secret, size);
    return true;
}

static bool read_timeout(struct upstream *upstream, char *why)
{
    const char *timeout = setting(NULL, "SEKALI_UPSTREAM_TIMEOUT");
    int64_t timeout_ms = USUAL_TIMEOUT_MS;
    if (*timeout && (sekali_parse_duration(timeout, &timeout_ms) != SEKALI_OK || timeout_ms <= 0 ||
                     timeout_ms > LONGEST_TIMEOUT_MS))
        return refuse(why, "SEKALI_UPSTREAM_TIMEOUT", "write a duration from 1ms to 60s");
    upstream->timeout_ns = timeout_ms * NS_PER_MS;
    return true;
}

static bool read_trust(struct upstream *upstream, char *why)
{
    const char *path = setting(NULL, "SEKALI_UPSTREAM_CA");
    struct attempt attempt;
    /* Whoever names an authority believes that the connection is encrypted. */
    if (!upstream->address.is_tls)
        return !*path || upstream->address.kind == HOST_PATH ||
               refuse(why, "SEKALI_UPSTREAM_CA", "only a rediss:// address uses TLS");
    upstream->trust = trust_new(path, &attempt);
    return upstream->trust ||
           refuse(why, *path ? "SEKALI_UPSTREAM_CA" : "SEKALI_UPSTREAM", attempt.why);
}

bool settings_read(struct upstream *upstream, const sekali_options *options,
                   char why[SEKALI_TEXT_SIZE])
{
    const char *wrong =
        address_parse(setting(options->upstream, "SEKALI_UPSTREAM"), &upstream->address);
    if (wrong)
        return refuse(why, "SEKALI_UPSTREAM", wrong);
    return read_secret(upstream, setting(options->upstream_secret, "SEKALI_UPSTREAM_SECRET"),
                       why) &&
           read_timeout(upstream, why) && read_trust(upstream, why);
}

void settings_clear(struct upstream *upstream)
{
    trust_free(upstream->trust);
    explicit_bzero(upstream, sizeof *upstream);
}
