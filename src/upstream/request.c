#include "upstream/request.h"

#include "entries/namespaces.h"
#include "store/counters.h"
#include "system/clock.h"
#include "upstream/events.h"
#include "upstream/link.h"
#include "upstream/names.h"
#include "upstream/script_text.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    /* With the handle's own interval and a request's time, this stays under a second. */
    CATCH_UP_MS = 500,
    RETRY_MS = 1000,
    SAME_CALL_MS = 100, /* the most from a catching up to a change of the same call */
    OWN_KEYS = 5,
    MOST_WORDS = 3 + OWN_KEYS + 2 * UNSENT_EVENTS + 5,
};

/* The steps of a request must not start another. */
static _Thread_local bool is_requesting;

static _Thread_local struct {
    int64_t spent_ns;
    int64_t catch_up_ns, caught_up_at_ns; /* of a catching up that no request has followed */
} timeout;

void timeout_resume(int64_t spent_ns)
{
    timeout.spent_ns = spent_ns;
    timeout.catch_up_ns = 0;
}

void timeout_restart(void)
{
    timeout_resume(0);
}

void timeout_start_change(void)
{
    bool is_same_call =
        clock_ns(CLOCK_MONOTONIC) - timeout.caught_up_at_ns < SAME_CALL_MS * NS_PER_MS;
    timeout_resume(is_same_call ? timeout.catch_up_ns : 0);
}

int64_t timeout_spent_ns(void)
{
    return timeout.spent_ns;
}

struct tally {
    const sekali_key *key;
    sekali_counter counter;
};

static sekali_result add_one(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct tally *tally = argument;
    static const char keyless[] = "(upstream)";
    count(store,
          tally->key ? key_space(store, tally->key)
                     : namespace_claim(store, keyless, strlen(keyless)),
          tally->counter);
    return SEKALI_OK;
}

void upstream_count(sekali *cache, const sekali_key *key, sekali_counter counter)
{
    handle_run(cache, add_one, &(struct tally){key, counter});
}

void upstream_note_trouble(sekali *cache, const sekali_key *key, const char *why)
{
    struct upstream *upstream = handle_upstream(cache);
    const sekali_options *options = handle_options(cache);
    char text[SEKALI_TEXT_SIZE];
    upstream_count(cache, key, SEKALI_UPSTREAM_TROUBLE);
    if (!options->log || atomic_exchange(&upstream->has_told, true))
        return;
    snprintf(text, sizeof text, "upstream %s: %s", upstream->address.host, why);
    options->log(options->context, SEKALI_UNREACHABLE, text);
}

/* A time from before a reboot may lie ahead, and is then long ago. */
static uint64_t ms_since(uint64_t then_ms)
{
    return (uint64_t)clock_ms(CLOCK_BOOTTIME) - then_ms;
}

static bool is_skipped(uint64_t failed_ms)
{
    return failed_ms && ms_since(failed_ms) < RETRY_MS;
}

/* The unsent events, and room for the names of those that concern a key. */
struct backlog {
    struct unsent unsent;
    struct names names[UNSENT_EVENTS];
};

struct exchange {
    uint64_t began_ms;
    bool checks_server;
    struct backlog *backlog; /* NULL if nothing is unsent */
    struct news news;
};

/* Of those who come after a failure, one in each RETRY_MS tries the server again. */
static sekali_result prepare(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct exchange *exchange = argument;
    struct upstream_state *state = &store->control->upstream;
    uint64_t failed_ms = state->failed_ms;
    exchange->began_ms = (uint64_t)clock_ms(CLOCK_BOOTTIME);
    if (failed_ms &&
        (is_skipped(failed_ms) ||
         !atomic_compare_exchange_strong(&state->failed_ms, &failed_ms, exchange->began_ms)))
        return SEKALI_UNREACHABLE;
    exchange->news.asked_from = state->position;
    /* Twice a second, since a proxy can change servers under a link that stays open. */
    exchange->checks_server = exchange->began_ms / CATCH_UP_MS != state->heard_ms / CATCH_UP_MS;
    if (!unsent_exist(store))
        return SEKALI_OK;
    if (!exchange->backlog && !(exchange->backlog = malloc(sizeof *exchange->backlog)))
        return SEKALI_NO_MEMORY;
    unsent_read(store, &exchange->backlog->unsent);
    return SEKALI_OK;
}

static sekali_result note_success(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct exchange *exchange = argument;
    if (exchange->backlog)
        unsent_forget(store, &exchange->backlog->unsent);
    sekali_result result = events_apply(store, &exchange->news);
    if (result == SEKALI_OK)
        store->control->upstream.heard_ms = exchange->began_ms;
    store->control->upstream.failed_ms = 0;
    return result;
}

static sekali_result note_failure(struct store *store, void *argument, unsigned stripe)
{
    (void)argument;
    (void)stripe;
    store->control->upstream.failed_ms = (uint64_t)clock_ms(CLOCK_BOOTTIME);
    return SEKALI_OK;
}

static void add_names(struct command *command, const struct key_id *id, struct names *names)
{
    names_of(id, names);
    command_add_text(command, names->entry);
    command_add_text(command, names->claim);
}

/* Only a server that lacks the script is sent its text. */
static redisReply *call_script(struct link *link, const struct request *request,
                               struct backlog *backlog, struct attempt *attempt)
{
    const char *words[MOST_WORDS];
    size_t sizes[MOST_WORDS];
    struct command command = {words, sizes, 0};
    struct names names;
    char key_count[16];
    bool loads = request->arguments.check == CHECK_AFTER_LOADING;
    command_add_text(&command, loads ? "EVAL" : "EVALSHA");
    command_add_text(&command, loads ? SCRIPT_TEXT : SCRIPT_SHA1);
    int count_at = command.count++;
    command_add_text(&command, PREFIX "state");
    command_add_text(&command, PREFIX "log");
    command_add_text(&command, PREFIX "pins");
    add_names(&command, request->id, &names);
    size_t unsent = backlog ? backlog->unsent.count : 0;
    for (size_t i = 0; i < unsent; i++) {
        if (backlog->unsent.events[i].kind == EVENT_KEY)
            add_names(&command, &backlog->unsent.events[i].id, &backlog->names[i]);
    }
    words[count_at] = key_count;
    sizes[count_at] =
        (size_t)snprintf(key_count, sizeof key_count, "%d", command.count - count_at - 1);
    command_add_text(&command, request->operation);
    command_add(&command, &request->arguments,
                offsetof(struct arguments, must_exist) + sizeof(bool));
    command_add(&command, backlog ? backlog->unsent.events : NULL, unsent * sizeof(struct event));
    command_add(&command, request->subject.data, request->subject.size);
    command_add(&command, request->body.data, request->body.size);
    return link_call(link, &command, attempt);
}

static const redisReply *item_of(const redisReply *reply, size_t index, int type)
{
    bool exists = reply->type == REDIS_REPLY_ARRAY && index < reply->elements;
    return exists && reply->element[index]->type == type ? reply->element[index] : NULL;
}

static enum answer read_reply(const redisReply *reply, struct request *request, struct news *news)
{
    const redisReply *answer = item_of(reply, REPLY_ANSWER, REDIS_REPLY_INTEGER);
    const redisReply *last = item_of(reply, REPLY_LAST, REDIS_REPLY_INTEGER);
    const redisReply *now = item_of(reply, REPLY_NOW, REDIS_REPLY_INTEGER);
    const redisReply *result = item_of(reply, REPLY_RESULT, REDIS_REPLY_STRING);
    const redisReply *events = item_of(reply, REPLY_EVENTS, REDIS_REPLY_STRING);
    if (!answer || !last || !now || !result || answer->integer < 0 ||
        answer->integer >= ANSWER_NONE || now->integer < 0)
        return ANSWER_NONE;
    request->last = news->last = (uint64_t)last->integer;
    request->now = now->integer;
    request->result = (sekali_buffer){result->str, result->len};
    size_t size = events ? events->len : 0;
    news->is_whole = size % sizeof(struct event) == 0 &&
                     news->asked_from + size / sizeof(struct event) == news->last;
    if (news->is_whole && events)
        news->events = (sekali_buffer){events->str, size};
    return (enum answer)answer->integer;
}

static enum answer ask(struct request *request, struct exchange *exchange, struct attempt *attempt)
{
    struct link *link = link_take(handle_upstream(request->cache), attempt);
    if (!link)
        return ANSWER_NONE;
    request->arguments.position = exchange->news.asked_from;
    if (link_is_first_use(link) || exchange->checks_server)
        request->arguments.check = CHECK_SERVER;
    redisReply *reply = call_script(link, request, exchange->backlog, attempt);
    if (reply && reply->type == REDIS_REPLY_ERROR && strstr(reply->str, "NOSCRIPT")) {
        freeReplyObject(reply);
        request->arguments.check = CHECK_AFTER_LOADING;
        reply = call_script(link, request, exchange->backlog, attempt);
    }
    request->reply = reply;
    enum answer answer = reply ? read_reply(reply, request, &exchange->news) : ANSWER_NONE;
    if (answer == ANSWER_NONE && reply && reply->type != REDIS_REPLY_ERROR)
        attempt_fail(attempt, "its reply is not the script's");
    if (answer == ANSWER_NONE)
        link_close(link);
    else
        link_give_back(link);
    return answer;
}

enum answer request_send(struct request *request)
{
    sekali *cache = request->cache;
    struct upstream *upstream = handle_upstream(cache);
    struct exchange exchange = {0};
    struct attempt attempt;
    int cancel_state;
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    attempt.deadline_ns = began_ns + upstream->timeout_ns - timeout.spent_ns;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    is_requesting = true;
    sekali_result result = handle_run(cache, prepare, &exchange);
    enum answer answer = ANSWER_NONE;
    if (result != SEKALI_OK)
        attempt_fail(&attempt, "it failed a moment ago, and is skipped");
    else if ((answer = ask(request, &exchange, &attempt)) == ANSWER_NONE)
        handle_run(cache, note_failure, NULL);
    else
        handle_run(cache, note_success, &exchange);
    free(exchange.backlog);
    is_requesting = false;
    pthread_setcancelstate(cancel_state, NULL);
    timeout_resume(timeout.spent_ns + clock_ns(CLOCK_MONOTONIC) - began_ns);

    if (answer == ANSWER_FULL)
        upstream_note_trouble(cache, request->key, "it is full");
    else if (answer == ANSWER_NONE && (result == SEKALI_OK || result == SEKALI_UNREACHABLE))
        upstream_note_trouble(cache, request->key, attempt.why);
    else if (answer == ANSWER_DONE && request->key)
        upstream->has_told = false;
    return answer;
}

void request_end(struct request *request)
{
    freeReplyObject(request->reply);
    request->reply = NULL;
}

enum answer request_send_and_end(struct request *request)
{
    enum answer answer = request_send(request);
    request_end(request);
    return answer;
}

static sekali_result check_if_due(struct store *store, void *is_due, unsigned stripe)
{
    (void)stripe;
    const struct upstream_state *state = &store->control->upstream;
    bool is_current = state->position && ms_since(state->heard_ms) < CATCH_UP_MS;
    *(bool *)is_due = !is_current && !is_skipped(state->failed_ms);
    return SEKALI_OK;
}

bool keep_up(sekali *cache)
{
    if (is_requesting)
        return false;
    is_requesting = true;
    bool is_due = false;
    handle_run(cache, check_if_due, &is_due);
    is_requesting = false;
    if (is_due) {
        /* What is spent may be an earlier call's, so this one has a whole timeout. */
        int64_t spent_ns = timeout.spent_ns;
        timeout_restart();
        request_send_and_end(&(struct request){cache, .operation = "catch up"});
        timeout.catch_up_ns = timeout.spent_ns;
        timeout.caught_up_at_ns = clock_ns(CLOCK_MONOTONIC);
        timeout.spent_ns += spent_ns;
    }
    return true;
}
