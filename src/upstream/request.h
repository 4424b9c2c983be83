/* Requests to the script on the server. Each also delivers the store's unsent events, and brings
 * the store up to date. After a failure, all of the store's processes skip the server for a while.
 */
#ifndef SEKALI_UPSTREAM_REQUEST_H
#define SEKALI_UPSTREAM_REQUEST_H

#include "key/key.h"
#include "upstream/protocol.h"

struct request {
    sekali *cache;
    const sekali_key *key;   /* whose namespace counts any trouble; may be NULL */
    const struct key_id *id; /* NULL if it concerns no key */
    const char *operation;
    struct arguments arguments;
    sekali_buffer subject; /* the event of a change, or the tags of a read */
    sekali_buffer body;    /* of a value */

    /* Of the reply. */
    uint64_t last;        /* the number of the latest event */
    int64_t now;          /* on the server's clock */
    sekali_buffer result; /* an entry, or a counter's sum */
    void *reply;
};

/* The result is valid until the request is ended. */
enum answer request_send(struct request *request);
void request_end(struct request *request);

/* For a request whose result is not needed. */
enum answer request_send_and_end(struct request *request);

/* Catches up, if the store has not heard from the server lately. False if this thread is within a
 * request, and so cannot. */
bool keep_up(sekali *cache);

/* The requests of one public call share one timeout. A lookup restarts it. A change starts it after
 * its first steps in the store, and is charged for the catching up that those may have done. */
void timeout_restart(void);
void timeout_start_change(void);

/* To carry the timeout from a lookup to its commit. */
int64_t timeout_spent_ns(void);
void timeout_resume(int64_t spent_ns);

void upstream_count(sekali *cache, const sekali_key *key, sekali_counter counter);

/* Counts it, and tells the application unless it has been told of trouble that still lasts. */
void upstream_note_trouble(sekali *cache, const sekali_key *key, const char *why);

#endif
