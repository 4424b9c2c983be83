#include "upstream/server.h"

#include "store/counters.h"
#include "system/clock.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* With the handle's own interval and a request's time, this stays under a second. */
    CATCH_UP_MS = 500,
    RETRY_MS = 1000,
    USUAL_TIMEOUT_MS = 90, /* leaves room for the rest of a call of 100 ms */
    LONGEST_TIMEOUT_MS = 60000,
    SHORTEST_SECRET = 16,
};

enum { WORD_SCRIPT = 1, WORD_POSITION = 7, WORD_SERVER, WORD_UNSENT };
enum { REPLY_LAST, REPLY_EVENTS, REPLY_ANSWER, REPLY_RESULTS };

/* The steps of a request must not start another. */
static _Thread_local bool is_requesting;

/* A request that follows a catching up at once belongs to the same call, and shares its timeout. */
static _Thread_local struct {
    int64_t ended_ns, spent_ns;
} caught_up;

static const char *setting(const char *given, const char *variable)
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

static bool configure(struct upstream *upstream, const char *address, const char *secret, char *why)
{
    const char *wrong = address_parse(address, &upstream->address);
    const char *timeout = setting(NULL, "SEKALI_UPSTREAM_TIMEOUT");
    int64_t timeout_ms = USUAL_TIMEOUT_MS;
    size_t size = strlen(secret);
    while (size > 0 && isspace((unsigned char)secret[size - 1]))
        size--;
    if (wrong)
        return refuse(why, "SEKALI_UPSTREAM", wrong);
    if (size < SHORTEST_SECRET)
        return refuse(why, "SEKALI_UPSTREAM_SECRET",
                      "an upstream needs a secret of 16 characters or more, the same on each host");
    if (*timeout && (sekali_parse_duration(timeout, &timeout_ms) != SEKALI_OK || timeout_ms <= 0 ||
                     timeout_ms > LONGEST_TIMEOUT_MS))
        return refuse(why, "SEKALI_UPSTREAM_TIMEOUT", "write a duration from 1ms to 60s");
    secret_set(&upstream->secret, secret, size);
    upstream->patience_ns = timeout_ms * NS_PER_MS;
    return true;
}

int sekali_has_upstream(void)
{
    return *setting(NULL, "SEKALI_UPSTREAM") != '\0';
}

sekali_result upstream_open(const sekali_options *options, struct upstream **upstream,
                            char why[SEKALI_TEXT_SIZE])
{
    const char *address = setting(options->upstream, "SEKALI_UPSTREAM");
    if (!*address)
        return SEKALI_OK;
    *upstream = calloc(1, sizeof **upstream);
    if (!*upstream) {
        refuse(why, "SEKALI_UPSTREAM", sekali_describe(SEKALI_NO_MEMORY));
        return SEKALI_NO_MEMORY;
    }
    if (configure(*upstream, address, setting(options->upstream_secret, "SEKALI_UPSTREAM_SECRET"),
                  why))
        return SEKALI_OK;
    upstream_close(*upstream);
    *upstream = NULL;
    return SEKALI_INVALID;
}

void upstream_close(struct upstream *upstream)
{
    if (!upstream)
        return;
    links_close_all(&upstream->address);
    explicit_bzero(upstream, sizeof *upstream);
    free(upstream);
}

void upstream_abandon_thread(void)
{
    links_abandon_thread();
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

void server_count(sekali *cache, const sekali_key *key, sekali_counter counter)
{
    handle_run(cache, add_one, &(struct tally){key, counter});
}

void server_note_trouble(sekali *cache, const sekali_key *key, const char *why)
{
    struct upstream *upstream = handle_upstream(cache);
    const sekali_options *options = handle_options(cache);
    char text[SEKALI_TEXT_SIZE];
    server_count(cache, key, SEKALI_UPSTREAM_TROUBLE);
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

struct exchange {
    uint64_t began_ms;
    struct unsent *unsent; /* NULL if there are none */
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
    if (!unsent_exist(store))
        return SEKALI_OK;
    if (!exchange->unsent && !(exchange->unsent = malloc(sizeof *exchange->unsent)))
        return SEKALI_NO_MEMORY;
    unsent_read(store, exchange->unsent);
    return SEKALI_OK;
}

static sekali_result note_success(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct exchange *exchange = argument;
    if (exchange->unsent)
        unsent_forget(store, exchange->unsent);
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

void request_start(struct request *request, sekali *cache, const sekali_key *key,
                   const struct key_id *id, const char *operation)
{
    static const char digits[] = "0123456789abcdef";
    const char *words[] = {
        "EVALSHA", "", "4", "sekali:state", "sekali:log", request->names[0], request->names[1],
        "",        "", "",  operation};
    char *entry = stpcpy(request->names[0], "sekali:entry:");
    char *claim = stpcpy(request->names[1], "sekali:claim:");
    for (size_t i = 0; id && i < SEKALI_DIGEST_SIZE; i++) {
        *entry++ = *claim++ = digits[id->digest[i] >> 4];
        *entry++ = *claim++ = digits[id->digest[i] & 15];
    }
    *entry = *claim = '\0';
    request->cache = cache;
    request->key = key;
    request->spent_ns = 0;
    request->reply = NULL;
    request->command.count = 0;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        command_add_text(&request->command, words[i]);
}

void request_end(struct request *request)
{
    freeReplyObject(request->reply);
    request->reply = NULL;
}

static const redisReply *item_of(const redisReply *reply, size_t index, int type)
{
    bool exists = reply && reply->type == REDIS_REPLY_ARRAY && index < reply->elements;
    return exists && reply->element[index]->type == type ? reply->element[index] : NULL;
}

int64_t request_number(const struct request *request, size_t index)
{
    const redisReply *item = item_of(request->reply, REPLY_RESULTS + index, REDIS_REPLY_INTEGER);
    return item && item->integer > 0 ? item->integer : 0;
}

sekali_buffer request_bytes(const struct request *request, size_t index)
{
    const redisReply *item = item_of(request->reply, REPLY_RESULTS + index, REDIS_REPLY_STRING);
    return item ? (sekali_buffer){item->str, item->len} : (sekali_buffer){"", 0};
}

static redisReply *call_script(struct link *link, struct command *command,
                               const struct exchange *exchange, struct attempt *attempt)
{
    const struct unsent *unsent = exchange->unsent;
    int count = command->count;
    command->count = WORD_SCRIPT;
    command_add_text(command, link->script);
    command->count = WORD_POSITION;
    command_add_number(command, (int64_t)exchange->news.asked_from);
    command_add_text(command, link->server);
    command_add(command, unsent ? unsent->events : NULL,
                unsent ? unsent->count * sizeof(struct event) : 0);
    command->count = count;
    return link_call(link, command, attempt);
}

static enum answer read_reply(const redisReply *reply, struct news *news)
{
    const redisReply *last = item_of(reply, REPLY_LAST, REDIS_REPLY_INTEGER);
    const redisReply *events = item_of(reply, REPLY_EVENTS, REDIS_REPLY_STRING);
    const redisReply *answer = item_of(reply, REPLY_ANSWER, REDIS_REPLY_INTEGER);
    if (!last || !answer || answer->integer < 0 || answer->integer >= ANSWER_NONE)
        return ANSWER_NONE;
    news->last = (uint64_t)last->integer;
    news->is_whole = events && events->len % sizeof(struct event) == 0 &&
                     news->asked_from + events->len / sizeof(struct event) == news->last;
    if (news->is_whole)
        news->events = (sekali_buffer){events->str, events->len};
    return (enum answer)answer->integer;
}

static enum answer ask(struct request *request, struct exchange *exchange, struct attempt *attempt)
{
    const struct address *address = &handle_upstream(request->cache)->address;
    struct link *link = link_take_idle(address, LINK_REQUESTS);
    redisReply *reply = link ? call_script(link, &request->command, exchange, attempt) : NULL;
    /* A new link loads the script again. */
    if (!link || (reply && reply->type == REDIS_REPLY_ERROR && strstr(reply->str, "NOSCRIPT"))) {
        freeReplyObject(reply);
        link_close(link);
        link = link_open(address, LINK_REQUESTS, attempt);
        reply = link ? call_script(link, &request->command, exchange, attempt) : NULL;
    }
    request->reply = reply;
    enum answer answer = read_reply(reply, &exchange->news);
    if (answer == ANSWER_NONE)
        link_close(link);
    else
        link_give_back(link);
    if (answer == ANSWER_NONE && reply && reply->type != REDIS_REPLY_ERROR)
        strcpy(attempt->why, "its reply is not the script's");
    return answer;
}

struct visit {
    struct attempt attempt;
    int64_t began_ns;
    int cancel_state;
};

static void begin_visit(struct visit *visit, sekali *cache, int64_t spent_ns)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit->cancel_state);
    is_requesting = true;
    visit->began_ns = clock_ns(CLOCK_MONOTONIC);
    if (visit->began_ns - caught_up.ended_ns < NS_PER_MS)
        visit->began_ns -= caught_up.spent_ns;
    caught_up.spent_ns = 0;
    visit->attempt.deadline_ns = visit->began_ns + handle_upstream(cache)->patience_ns - spent_ns;
}

/* Returns how long it took. */
static int64_t end_visit(const struct visit *visit)
{
    is_requesting = false;
    pthread_setcancelstate(visit->cancel_state, NULL);
    return clock_ns(CLOCK_MONOTONIC) - visit->began_ns;
}

enum answer request_send(struct request *request)
{
    sekali *cache = request->cache;
    struct exchange exchange = {0};
    struct visit visit;
    begin_visit(&visit, cache, request->spent_ns);
    sekali_result result = handle_run(cache, prepare, &exchange);
    enum answer answer = ANSWER_NONE;
    if (result != SEKALI_OK)
        strcpy(visit.attempt.why, "it failed a moment ago, and is skipped");
    else if ((answer = ask(request, &exchange, &visit.attempt)) == ANSWER_NONE)
        handle_run(cache, note_failure, NULL);
    else
        handle_run(cache, note_success, &exchange);
    free(exchange.unsent);
    request->last = exchange.news.last;
    request->spent_ns += end_visit(&visit);

    if (answer == ANSWER_FULL)
        server_note_trouble(cache, request->key, "it is full");
    else if (answer == ANSWER_NONE && (result == SEKALI_OK || result == SEKALI_UNREACHABLE))
        server_note_trouble(cache, request->key, visit.attempt.why);
    else if (answer == ANSWER_DONE && request->key)
        handle_upstream(cache)->has_told = false;
    return answer;
}

struct link *server_subscribe(sekali *cache, const sekali_key *key, int64_t *spent_ns)
{
    struct visit visit;
    if (links_are_crowded())
        return NULL;
    begin_visit(&visit, cache, *spent_ns);
    struct link *link = link_open(&handle_upstream(cache)->address, LINK_PRESENCE, &visit.attempt);
    if (!link && clock_ns(CLOCK_MONOTONIC) >= visit.attempt.deadline_ns)
        handle_run(cache, note_failure, NULL);
    *spent_ns += end_visit(&visit);
    if (!link)
        server_note_trouble(cache, key, visit.attempt.why);
    return link;
}

static sekali_result is_current(struct store *store, void *argument, unsigned stripe)
{
    (void)argument;
    (void)stripe;
    const struct upstream_state *state = &store->control->upstream;
    return is_skipped(state->failed_ms) ||
                   (state->position && ms_since(state->heard_ms) < CATCH_UP_MS)
               ? SEKALI_OK
               : SEKALI_MISS;
}

bool upstream_keep_up(sekali *cache)
{
    if (is_requesting)
        return false;
    is_requesting = true;
    bool is_due = handle_run(cache, is_current, NULL) == SEKALI_MISS;
    is_requesting = false;
    if (is_due) {
        struct request request;
        request_start(&request, cache, NULL, NULL, "catch up");
        request_send(&request);
        request_end(&request);
        caught_up.ended_ns = clock_ns(CLOCK_MONOTONIC);
        caught_up.spent_ns = request.spent_ns;
    }
    return true;
}
