#include "process.h"

#include "facts.h"
#include "found.h"
#include "key/sha256.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

static bool add_user(struct buffer *facts)
{
    return facts_add_number(facts, getuid()) && facts_add_number(facts, geteuid());
}

static bool add_groups(struct buffer *facts)
{
    int count = getgroups(0, NULL);
    size_t size = (size_t)count * sizeof(gid_t);
    if (count < 0 || !buffer_reserve(facts, size + 1) ||
        getgroups(count, (gid_t *)facts->data) != count)
        return false;
    facts->size = size;
    return facts_add_number(facts, getgid()) && facts_add_number(facts, getegid());
}

static bool add_limits(struct buffer *facts)
{
    struct rlimit limits[RLIMIT_RTTIME + 1] = {0};
    for (int resource = 0; resource <= RLIMIT_RTTIME; resource++)
        getrlimit(resource, &limits[resource]);
    return buffer_append(facts, limits, sizeof limits);
}

static bool add_host(struct buffer *facts)
{
    struct utsname host = {0};
    return uname(&host) == 0 && buffer_append(facts, &host, sizeof host);
}

static bool add_processors(struct buffer *facts)
{
    cpu_set_t usable;
    CPU_ZERO(&usable);
    sched_getaffinity(0, sizeof usable, &usable);
    return facts_add_number(facts, CPU_COUNT(&usable));
}

/* The names are part of the stored format. */
static const struct {
    unsigned bit;
    const char *name;
    bool (*add)(struct buffer *facts);
} kinds[] = {
    {SEKALI_PROCESS_USER, "user", add_user},
    {SEKALI_PROCESS_GROUPS, "groups", add_groups},
    {SEKALI_PROCESS_LIMITS, "resource limits", add_limits},
    {SEKALI_PROCESS_HOST, "host name or kernel", add_host},
    {SEKALI_PROCESS_PROCESSORS, "number of processors", add_processors},
};

bool process_facts(const char *name, unsigned char digest[SEKALI_DIGEST_SIZE])
{
    struct buffer facts = {0};
    bool known = false;
    for (size_t at = 0; at < sizeof kinds / sizeof *kinds; at++)
        if (strcmp(kinds[at].name, name) == 0)
            known = kinds[at].add(&facts);
    if (known)
        key_sha256(facts.data, facts.size, digest);
    free(facts.data);
    return known;
}

void sekali_inputs_process(sekali_inputs *inputs, unsigned facts)
{
    unsigned char digest[SEKALI_DIGEST_SIZE];
    for (size_t at = 0; at < sizeof kinds / sizeof *kinds; at++) {
        const char *name = kinds[at].name;
        if (!(facts & kinds[at].bit))
            continue;
        if (process_facts(name, digest))
            list_add_item(inputs, (struct item){FOUND_PROCESS, 0, name, digest, sizeof digest});
        else
            sekali_inputs_reject(inputs, sekali_describe(SEKALI_NO_MEMORY));
    }
}
