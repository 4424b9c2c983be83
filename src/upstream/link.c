/* `links_mutex` guards the list, and each link's descriptor, `is_taken` and `taker`. */
#include "upstream/link.h"

#include "system/clock.h"
#include "system/host.h"
#include "upstream/record.h"
#include "upstream/resolve.h"
#include "upstream/script.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_PRESENCES = 128,
    MOST_REPLY_ITEMS = 16,
    MOST_REPLY_BYTES = LARGEST_SHARED + (2 << 20), /* with the events and the tags */
    READ_BYTES = 16384,
};

#if HIREDIS_MAJOR >= 1
typedef size_t item_count;
#else
typedef int item_count;
#endif

static pthread_mutex_t links_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct link *links;

void command_add(struct command *command, const void *data, size_t size)
{
    command->words[command->count] = size ? data : "";
    command->sizes[command->count++] = size;
}

void command_add_text(struct command *command, const char *text)
{
    command_add(command, text, strlen(text));
}

void command_add_number(struct command *command, int64_t number)
{
    char *text = command->numbers[command->count];
    command_add(command, text,
                (size_t)snprintf(text, sizeof *command->numbers, "%" PRId64, number));
}

static void lock_links(void)
{
    pthread_mutex_lock(&links_mutex);
}

static void unlock_links(void)
{
    pthread_mutex_unlock(&links_mutex);
}

static bool owns_descriptor(const struct link *link)
{
    struct stat status;
    return link->fd >= 0 && fstat(link->fd, &status) == 0 && S_ISSOCK(status.st_mode) &&
           status.st_ino == link->inode;
}

static void hang_up(struct link *link)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (owns_descriptor(link))
        close(link->fd);
    link->fd = -1;
    pthread_setcancelstate(cancel_state, NULL);
}

/* A child's copy of a socket would mix up the replies, and keep a dead owner's claim alive. */
static void hang_up_in_child(void)
{
    for (struct link *link = links; link; link = link->next)
        hang_up(link);
    unlock_links();
}

static void hook_into_process(void)
{
    pthread_atfork(lock_links, unlock_links, hang_up_in_child);
}

static void remove_link(struct link **place)
{
    struct link *link = *place;
    *place = link->next;
    hang_up(link);
    redisReaderFree(link->reader);
    free(link);
}

void link_close(struct link *link)
{
    if (!link)
        return;
    lock_links();
    struct link **place = &links;
    while (*place != link)
        place = &(*place)->next;
    remove_link(place);
    unlock_links();
}

void links_close_all(const struct address *address)
{
    lock_links();
    for (struct link **place = &links; *place;) {
        if ((*place)->address == address)
            remove_link(place);
        else
            place = &(*place)->next;
    }
    unlock_links();
}

void links_abandon_thread(void)
{
    lock_links();
    for (struct link *link = links; link; link = link->next) {
        if (link->is_taken && pthread_equal(link->taker, pthread_self()))
            hang_up(link);
    }
    unlock_links();
}

bool links_are_crowded(void)
{
    unsigned count = 0;
    lock_links();
    for (const struct link *link = links; link; link = link->next)
        count += link->role == LINK_PRESENCE && link->fd >= 0;
    unlock_links();
    return count >= MOST_PRESENCES;
}

void link_give_back(struct link *link)
{
    if (!link)
        return;
    lock_links();
    link->is_taken = false;
    unlock_links();
}

/* The server says nothing unasked, so a socket that can be read has been closed. A presence is not
 * looked at, since the script says if it is gone. */
static bool is_usable(const struct link *link)
{
    if (link->role == LINK_PRESENCE)
        return link->fd >= 0;
    return owns_descriptor(link) && poll(&(struct pollfd){link->fd, POLLIN, 0}, 1, 0) == 0;
}

struct link *link_take_idle(const struct address *address, enum link_role role)
{
    for (;;) {
        lock_links();
        struct link *link = links;
        while (link && (link->is_taken || link->address != address || link->role != role))
            link = link->next;
        if (link) {
            link->is_taken = true;
            link->taker = pthread_self();
        }
        unlock_links();
        if (!link || is_usable(link))
            return link;
        link_close(link);
    }
}

static bool fail(struct attempt *attempt, const char *why)
{
    snprintf(attempt->why, sizeof attempt->why, "%s", why);
    return false;
}

/* What is ready counts even past the deadline, since it may be this process that was held up. */
static bool await(const struct link *link, short event, struct attempt *attempt)
{
    for (;;) {
        int64_t left_ns = attempt->deadline_ns - clock_ns(CLOCK_MONOTONIC);
        left_ns = left_ns > 0 ? left_ns : 0;
        struct timespec left = {left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND};
        int ready = ppoll(&(struct pollfd){link->fd, event, 0}, 1, &left, NULL);
        if (ready >= 0 || errno != EINTR)
            return ready > 0 || fail(attempt, "it did not answer in time");
    }
}

static bool send_command(const struct link *link, struct command *command, struct attempt *attempt)
{
    char *bytes;
    long long size = redisFormatCommandArgv(&bytes, command->count, command->words, command->sizes);
    if (size < 0)
        return fail(attempt, strerror(ENOMEM));
    bool is_well = true;
    for (long long done = 0; is_well && done < size;) {
        ssize_t sent = send(link->fd, bytes + done, (size_t)(size - done), MSG_NOSIGNAL);
        if (sent >= 0)
            done += sent;
        else
            is_well =
                errno == EAGAIN ? await(link, POLLOUT, attempt) : fail(attempt, strerror(errno));
    }
    redisFreeCommand(bytes);
    return is_well;
}

static redisReply *receive(struct link *link, struct attempt *attempt)
{
    char bytes[READ_BYTES];
    void *reply = NULL;
    for (size_t total = 0; !reply;) {
        if (!await(link, POLLIN, attempt))
            return NULL;
        ssize_t size = recv(link->fd, bytes, sizeof bytes, 0);
        if (size <= 0) {
            fail(attempt, size == 0 ? "it closed the connection" : strerror(errno));
            return NULL;
        }
        total += (size_t)size;
        if (total > MOST_REPLY_BYTES ||
            redisReaderFeed(link->reader, bytes, (size_t)size) != REDIS_OK ||
            redisReaderGetReply(link->reader, &reply) != REDIS_OK) {
            fail(attempt, "its reply is malformed or too long");
            return NULL;
        }
    }
    return reply;
}

redisReply *link_call(struct link *link, struct command *command, struct attempt *attempt)
{
    redisReply *reply = send_command(link, command, attempt) ? receive(link, attempt) : NULL;
    /* The rest of an error may repeat the arguments, and so the password. */
    if (reply && reply->type == REDIS_REPLY_ERROR)
        snprintf(attempt->why, sizeof attempt->why, "it refused %s (%.*s)", command->words[0],
                 (int)strspn(reply->str, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), reply->str);
    return reply;
}

/* hiredis would allocate whatever the server announces. */
static void *make_small_array(const redisReadTask *task, item_count count)
{
    const redisReplyObjectFunctions *usual = task->privdata;
    return task->parent || count > MOST_REPLY_ITEMS ? NULL : usual->createArray(task, count);
}

static bool make_socket(struct link *link, int family)
{
    struct stat status;
    lock_links();
    hang_up(link);
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    link->fd = fd;
    if (fd >= 0 && fd <= STDERR_FILENO) {
        link->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(fd);
    }
    if (link->fd >= 0 && fstat(link->fd, &status) == 0)
        link->inode = status.st_ino;
    unlock_links();
    if (link->fd >= 0 && family != AF_UNIX)
        setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return link->fd >= 0;
}

static bool connect_to(struct link *link, const struct sockaddr_storage *address, socklen_t size,
                       struct attempt *attempt)
{
    int error = 0;
    if (!make_socket(link, address->ss_family) ||
        (connect(link->fd, (const struct sockaddr *)address, size) != 0 && errno != EINPROGRESS))
        return fail(attempt, strerror(errno));
    if (!await(link, POLLOUT, attempt))
        return false;
    getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error == 0 || fail(attempt, strerror(error));
}

static bool connect_link(struct link *link, struct attempt *attempt)
{
    struct endpoints endpoints;
    resolve(link->address, attempt->deadline_ns, &endpoints);
    for (unsigned i = 0; i < endpoints.count; i++) {
        if (connect_to(link, &endpoints.addresses[i], endpoints.sizes[i], attempt))
            return true;
    }
    return endpoints.count == 0 && fail(attempt, "its name is unknown, or was not found in time");
}

/* Leaves out the words that are empty. */
static redisReply *say(struct link *link, const char *verb, const char *first, const char *second,
                       struct attempt *attempt)
{
    struct command command = {0};
    command_add_text(&command, verb);
    if (*first)
        command_add_text(&command, first);
    if (*second)
        command_add_text(&command, second);
    return link_call(link, &command, attempt);
}

static bool is_granted(redisReply *reply)
{
    bool granted = reply && reply->type != REDIS_REPLY_ERROR;
    freeReplyObject(reply);
    return granted;
}

/* Copies the hexadecimal name that follows `label`, if the reply has one. */
static redisReply *note_name(redisReply *reply, const char *label, char name[LINK_NAME_SIZE])
{
    const char *at = reply && reply->type == REDIS_REPLY_STRING ? strstr(reply->str, label) : NULL;
    if (at) {
        at += strlen(label);
        snprintf(name, LINK_NAME_SIZE, "%.*s", (int)strspn(at, "0123456789abcdef"), at);
    }
    return reply;
}

static bool greet(struct link *link, struct attempt *attempt)
{
    const struct address *address = link->address;
    char database[16];
    if ((*address->user || *address->password) &&
        !is_granted(say(link, "AUTH", address->user, address->password, attempt)))
        return false;
    if (link->role == LINK_PRESENCE) {
        snprintf(link->channel, sizeof link->channel, "sekali:owner:%016" PRIx64, host_random());
        return is_granted(say(link, "SUBSCRIBE", link->channel, "", attempt));
    }
    snprintf(database, sizeof database, "%u", address->database);
    if (address->database && !is_granted(say(link, "SELECT", database, "", attempt)))
        return false;
    redisReply *info = note_name(say(link, "INFO", "server", "", attempt), "run_id:", link->server);
    if (!info)
        return false;
    freeReplyObject(info);
    return is_granted(
        note_name(say(link, "SCRIPT", "LOAD", UPSTREAM_SCRIPT, attempt), "", link->script));
}

struct link *link_open(const struct address *address, enum link_role role, struct attempt *attempt)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hook_into_process);
    struct link *link = malloc(sizeof *link);
    redisReader *reader = link ? redisReaderCreate() : NULL;
    if (!reader) {
        free(link);
        fail(attempt, strerror(ENOMEM));
        return NULL;
    }
    *link = (struct link){.address = address,
                          .role = role,
                          .is_taken = true,
                          .taker = pthread_self(),
                          .fd = -1,
                          .reader = reader,
                          .builders = *reader->fn};
    link->builders.createArray = make_small_array;
    reader->privdata = reader->fn;
    reader->fn = &link->builders;
    lock_links();
    link->next = links;
    links = link;
    unlock_links();
    if (connect_link(link, attempt) && greet(link, attempt))
        return link;
    link_close(link);
    return NULL;
}
