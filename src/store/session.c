#include "store/session.h"

#include "system/host.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ANCHOR_BYTES = 1, SESSION_BITS = 31 };

pthread_mutex_t session_mutex = PTHREAD_MUTEX_INITIALIZER;

/* The application may have closed it, and opened a file of its own. So its position is set to the
 * session's number, which no other descriptor has. */
static bool has_descriptor(const struct session *session)
{
    return session->fd > 0 && lseek(session->fd, 0, SEEK_CUR) == session->number;
}

static void keep_descriptor(struct session *session, int fd)
{
    session->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    lseek(fd, session->number, SEEK_SET);
}

/* Returns 0 or an errno. */
static int take_lock(struct store *store, int fd)
{
    struct session *session = &store->session;
    uint32_t number;
    for (;;) {
        number = (uint32_t)host_random() >> (32 - SESSION_BITS);
        struct flock lock = host_byte_lock(number);
        if (number == 0)
            continue;
        if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
            break;
        if (errno != EAGAIN)
            return errno;
    }
    void *anchor = mmap(NULL, ANCHOR_BYTES, PROT_NONE, MAP_SHARED, fd, 0);
    if (anchor == MAP_FAILED)
        return errno;
    madvise(anchor, ANCHOR_BYTES, MADV_DONTFORK);
    session->anchor = anchor;
    session->number = number;
    return 0;
}

/* Returns 0 or an errno. Where the mapping has kept the lock, taking it again fails harmlessly. */
static int start_or_renew(struct store *store)
{
    struct session *session = &store->session;
    struct flock lock = host_byte_lock(session->number);
    int fd = store_open_control(store);
    if (fd < 0)
        return errno;
    int error = 0;
    if (session->number)
        fcntl(fd, F_OFD_SETLK, &lock);
    else
        error = take_lock(store, fd);
    if (!error && store->on_disk) {
        keep_descriptor(session, fd);
        error = session->fd < 0 ? errno : 0;
    }
    close(fd);
    return error;
}

sekali_result session_start(struct store *store)
{
    const struct session *session = &store->session;
    if (session->number && !store->on_disk)
        return SEKALI_OK;
    guard_defer_cancellation();
    pthread_mutex_lock(&session_mutex);
    bool is_whole = session->number && (!store->on_disk || has_descriptor(session));
    int error = is_whole ? 0 : start_or_renew(store);
    pthread_mutex_unlock(&session_mutex);
    errno = error;
    if (error == ENOENT || error == ESTALE)
        return STORE_MOVED;
    return error ? result_of_errno(error) : SEKALI_OK;
}

void session_hand_over(struct store *from, struct store *to)
{
    if (from->generation != to->generation || from->control_file.inode != to->control_file.inode)
        return;
    pthread_mutex_lock(&session_mutex);
    to->session = (struct session){from->session.number, from->session.anchor, from->session.fd};
    from->session.anchor = NULL;
    from->session.fd = 0;
    pthread_mutex_unlock(&session_mutex);
}

void session_end(struct store *store)
{
    if (store->session.anchor)
        munmap(store->session.anchor, ANCHOR_BYTES);
    session_forget(store);
}

void session_forget(struct store *store)
{
    if (has_descriptor(&store->session))
        close(store->session.fd);
    store->session = (struct session){0};
}

bool session_is_alive(const struct store *store, uint32_t session)
{
    if (session == 0)
        return false;
    if (session == store->session.number)
        return true;
    int fd = store_open_control(store);
    if (fd < 0)
        return true;
    bool alive = files_session_is_alive(fd, session);
    close(fd);
    return alive;
}
