/* Requests to the script on the server. Each also delivers the store's unsent events, and brings
 * the store up to date. After a failure, all of the store's processes skip the server for a while.
 */
#ifndef SEKALI_UPSTREAM_SERVER_H
#define SEKALI_UPSTREAM_SERVER_H

#include "upstream/link.h"
#include "upstream/record.h"
#include "upstream/upstream.h"

struct upstream {
    struct address address;
    struct secret secret;
    int64_t patience_ns;
    _Atomic bool has_told; /* of the present trouble */
};

enum answer {
    ANSWER_DONE,
    ANSWER_ABSENT,
    ANSWER_PRESENT,
    ANSWER_CLAIMED,
    ANSWER_TAKEN, /* by a living owner */
    ANSWER_UNSUBSCRIBED,
    ANSWER_FULL,
    ANSWER_NOT_A_COUNTER,
    ANSWER_NONE, /* the server failed, or was skipped */
};

struct request {
    sekali *cache;
    const sekali_key *key; /* whose namespace counts any trouble; may be NULL */
    int64_t spent_ns;      /* of the call's patience */
    struct command command;
    char names[2][sizeof "sekali:entry:" + 2 * (size_t)SEKALI_DIGEST_SIZE];
    redisReply *reply;
    uint64_t last; /* the number of the latest event, as of the reply */
};

/* Add the operation's arguments to the command, send it, and end it. `id` may be NULL. */
void request_start(struct request *request, sekali *cache, const sekali_key *key,
                   const struct key_id *id, const char *operation);
enum answer request_send(struct request *request);
void request_end(struct request *request);

/* The results that follow the answer. One that is missing or of another type is 0, or empty. */
int64_t request_number(const struct request *request, size_t index);
sekali_buffer request_bytes(const struct request *request, size_t index);

/* A new presence, or NULL. Its time is added to `*spent_ns`. */
struct link *server_subscribe(sekali *cache, const sekali_key *key, int64_t *spent_ns);

void server_count(sekali *cache, const sekali_key *key, sekali_counter counter);

/* Counts it, and tells the application unless it has been told of trouble that still lasts. */
void server_note_trouble(sekali *cache, const sekali_key *key, const char *why);

#endif
