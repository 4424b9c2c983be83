/* `leases_mutex` guards the list, `has_renewer` and `in_use`. It is never held during a request. */
#include "upstream/leases.h"

#include "system/clock.h"
#include "system/thread.h"
#include "upstream/link.h"
#include "upstream/names.h"

#include <stdlib.h>

/* A quarter of the script's LEASE_MS, so two renewals in a row may fail. */
#define RENEW_NS NS_PER_SECOND

struct lease {
    const struct upstream *upstream;
    struct key_id id;
    struct owner owner;
    pthread_t thread; /* that began the computation */
    int64_t due_ns;
    struct lease *next;
};

static pthread_mutex_t leases_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t renewed = PTHREAD_COND_INITIALIZER;
static struct lease *leases;
static bool has_renewer;
static const struct upstream *in_use; /* by the renewal that is under way */

static void lock_leases(void)
{
    pthread_mutex_lock(&leases_mutex);
}

static void unlock_leases(void)
{
    pthread_mutex_unlock(&leases_mutex);
}

static void remove_lease(struct lease **place)
{
    struct lease *lease = *place;
    *place = lease->next;
    free(lease);
}

/* The claims and their renewer stay with the parent. */
static void forget_in_child(void)
{
    while (leases)
        remove_lease(&leases);
    has_renewer = false;
    in_use = NULL;
    pthread_cond_init(&renewed, NULL);
    unlock_leases();
}

static void hook_into_process(void)
{
    pthread_atfork(lock_leases, unlock_leases, forget_in_child);
}

static void hook_and_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hook_into_process);
    lock_leases();
}

/* It never makes a claim anew, since a removal may be what ended it. */
static void renew(const struct lease *lease)
{
    struct attempt attempt = {.deadline_ns =
                                  clock_ns(CLOCK_MONOTONIC) + lease->upstream->timeout_ns};
    struct command command = {(const char *[5]){0}, (size_t[5]){0}, 0};
    struct names names;
    names_of(&lease->id, &names);
    command_add_text(&command, "EVAL");
    command_add_text(&command, "return redis.call('GET', KEYS[1]) == ARGV[1] and "
                               "redis.call('PEXPIRE', KEYS[1], 4000)");
    command_add_text(&command, "1");
    command_add_text(&command, names.claim);
    command_add(&command, &lease->owner, sizeof lease->owner);
    struct link *link = link_take(lease->upstream, &attempt);
    redisReply *reply = link ? link_call(link, &command, &attempt) : NULL;
    if (reply)
        link_give_back(link);
    else if (link)
        link_close(link);
    freeReplyObject(reply);
}

static struct lease *first_due(void)
{
    struct lease *first = leases;
    for (struct lease *lease = leases; lease; lease = lease->next)
        first = lease->due_ns < first->due_ns ? lease : first;
    return first;
}

/* A new lease is due after all the others, so nothing has to wake it. */
static void *run_renewer(void *unused)
{
    lock_leases();
    for (struct lease *lease; (lease = first_due());) {
        struct lease copy = *lease;
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        bool is_due = copy.due_ns <= now_ns;
        if (is_due) {
            lease->due_ns = now_ns + RENEW_NS;
            in_use = copy.upstream;
        }
        unlock_leases();
        struct timespec due = {copy.due_ns / NS_PER_SECOND, copy.due_ns % NS_PER_SECOND};
        if (is_due)
            renew(&copy);
        else
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        lock_leases();
        in_use = NULL;
        pthread_cond_broadcast(&renewed);
    }
    has_renewer = false;
    unlock_leases();
    return unused;
}

void lease_start(const struct upstream *upstream, const struct key_id *id, struct owner owner)
{
    pthread_t renewer;
    struct lease *lease = malloc(sizeof *lease);
    if (!lease)
        return;
    hook_and_lock();
    *lease = (struct lease){
        upstream, *id, owner, pthread_self(), clock_ns(CLOCK_MONOTONIC) + RENEW_NS, leases};
    leases = lease;
    if (!has_renewer && (has_renewer = thread_start(&renewer, NULL, run_renewer, NULL)))
        pthread_detach(renewer);
    unlock_leases();
}

void lease_end(struct owner owner)
{
    hook_and_lock();
    struct lease **place = &leases;
    while (*place && (*place)->owner.serial != owner.serial)
        place = &(*place)->next;
    if (*place)
        remove_lease(place);
    unlock_leases();
}

void leases_end_for_thread(void)
{
    hook_and_lock();
    for (struct lease **place = &leases; *place;) {
        if (pthread_equal((*place)->thread, pthread_self()))
            remove_lease(place);
        else
            place = &(*place)->next;
    }
    unlock_leases();
}

void leases_end_all(const struct upstream *upstream)
{
    hook_and_lock();
    for (struct lease **place = &leases; *place;) {
        if ((*place)->upstream == upstream)
            remove_lease(place);
        else
            place = &(*place)->next;
    }
    while (in_use == upstream)
        pthread_cond_wait(&renewed, &leases_mutex);
    unlock_leases();
}
