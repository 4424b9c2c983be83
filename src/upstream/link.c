/* `idle_mutex` guards the list of idle links. */
#include "upstream/link.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    MOST_REPLY_ITEMS = 16,
    MOST_REPLY_BYTES = LARGEST_SHARED + (2 << 20), /* with the events and the tags */
    READ_BYTES = 16384,
};

#if HIREDIS_MAJOR >= 1
typedef size_t item_count;
#else
typedef int item_count;
#endif

struct link {
    const struct upstream *upstream;
    struct socket socket;
    struct tls *tls; /* NULL without TLS */
    redisReader *reader;
    redisReplyObjectFunctions builders;
    bool is_new;
    struct link *next;
};

static pthread_mutex_t idle_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct link *idle;

void command_add(struct command *command, const void *data, size_t size)
{
    command->words[command->count] = size ? data : "";
    command->sizes[command->count++] = size;
}

void command_add_text(struct command *command, const char *text)
{
    command_add(command, text, strlen(text));
}

static void lock_idle(void)
{
    pthread_mutex_lock(&idle_mutex);
}

static void unlock_idle(void)
{
    pthread_mutex_unlock(&idle_mutex);
}

/* A child that used its parent's sockets would mix up the replies. */
static void hang_up_in_child(void)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    for (struct link *link = idle; link; link = link->next)
        socket_close(&link->socket);
    unlock_idle();
    pthread_setcancelstate(cancel_state, NULL);
}

static void hook_into_process(void)
{
    pthread_atfork(lock_idle, unlock_idle, hang_up_in_child);
}

bool link_is_first_use(struct link *link)
{
    bool is_new = link->is_new;
    link->is_new = false;
    return is_new;
}

void link_close(struct link *link)
{
    tls_free(link->tls);
    socket_close(&link->socket);
    redisReaderFree(link->reader);
    free(link);
}

void link_give_back(struct link *link)
{
    lock_idle();
    link->next = idle;
    idle = link;
    unlock_idle();
}

static struct link *take_idle(const struct upstream *upstream)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hook_into_process);
    lock_idle();
    struct link **place = &idle;
    while (*place && (*place)->upstream != upstream)
        place = &(*place)->next;
    struct link *link = *place;
    if (link)
        *place = link->next;
    unlock_idle();
    return link;
}

void links_close_all(const struct upstream *upstream)
{
    for (struct link *link; (link = take_idle(upstream));)
        link_close(link);
}

static bool send_command(struct link *link, const struct command *command, struct attempt *attempt)
{
    char *bytes;
    long long size = redisFormatCommandArgv(&bytes, command->count, command->words, command->sizes);
    if (size < 0)
        return attempt_fail(attempt, strerror(ENOMEM));
    bool is_sent = link->tls ? tls_send(link->tls, bytes, (size_t)size, attempt)
                             : socket_send(&link->socket, bytes, (size_t)size, attempt);
    redisFreeCommand(bytes);
    return is_sent;
}

static redisReply *receive(struct link *link, struct attempt *attempt)
{
    char bytes[READ_BYTES];
    void *reply = NULL;
    for (size_t total = 0; !reply;) {
        size_t size = link->tls ? tls_receive(link->tls, bytes, sizeof bytes, attempt)
                                : socket_receive(&link->socket, bytes, sizeof bytes, attempt);
        if (size == 0)
            return NULL;
        total += size;
        if (total > MOST_REPLY_BYTES || redisReaderFeed(link->reader, bytes, size) != REDIS_OK ||
            redisReaderGetReply(link->reader, &reply) != REDIS_OK) {
            attempt_fail(attempt, "its reply is malformed or too long");
            return NULL;
        }
    }
    return reply;
}

redisReply *link_call(struct link *link, const struct command *command, struct attempt *attempt)
{
    redisReply *reply = send_command(link, command, attempt) ? receive(link, attempt) : NULL;
    /* The rest of an error may repeat the arguments, and so the password. */
    if (reply && reply->type == REDIS_REPLY_ERROR)
        snprintf(attempt->why, sizeof attempt->why, "it refused %s (%.*s)", command->words[0],
                 (int)strspn(reply->str, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), reply->str);
    return reply;
}

/* Leaves out `first` if it is empty. */
static bool is_granted(struct link *link, const char *verb, const char *first, const char *second,
                       struct attempt *attempt)
{
    struct command command = {(const char *[3]){0}, (size_t[3]){0}, 0};
    command_add_text(&command, verb);
    if (*first)
        command_add_text(&command, first);
    command_add_text(&command, second);
    redisReply *reply = link_call(link, &command, attempt);
    bool granted = reply && reply->type != REDIS_REPLY_ERROR;
    freeReplyObject(reply);
    return granted;
}

static bool connect_link(struct link *link, struct attempt *attempt)
{
    const struct address *address = &link->upstream->address;
    char database[16];
    snprintf(database, sizeof database, "%u", address->database);
    if (!socket_connect(&link->socket, address, attempt))
        return false;
    if (address->is_tls &&
        !(link->tls = tls_start(link->upstream->trust, &link->socket, address, attempt)))
        return false;
    if ((*address->user || *address->password) &&
        !is_granted(link, "AUTH", address->user, address->password, attempt))
        return false;
    return !address->database || is_granted(link, "SELECT", "", database, attempt);
}

/* hiredis would allocate whatever the server announces. */
static void *make_small_array(const redisReadTask *task, item_count count)
{
    const redisReplyObjectFunctions *usual = task->privdata;
    return task->parent || count > MOST_REPLY_ITEMS ? NULL : usual->createArray(task, count);
}

static struct link *open_link(const struct upstream *upstream, struct attempt *attempt)
{
    struct link *link = malloc(sizeof *link);
    redisReader *reader = link ? redisReaderCreate() : NULL;
    if (!reader) {
        free(link);
        attempt_fail(attempt, strerror(ENOMEM));
        return NULL;
    }
    *link = (struct link){upstream, .reader = reader, .builders = *reader->fn, .is_new = true};
    link->builders.createArray = make_small_array;
    reader->privdata = reader->fn;
    reader->fn = &link->builders;
    if (connect_link(link, attempt))
        return link;
    link_close(link);
    return NULL;
}

struct link *link_take(const struct upstream *upstream, struct attempt *attempt)
{
    for (struct link *link; (link = take_idle(upstream)); link_close(link)) {
        if (socket_is_open(&link->socket))
            return link;
    }
    return open_link(upstream, attempt);
}
