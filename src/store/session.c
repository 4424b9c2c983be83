#include "store/session.h"

#include "system/host.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ANCHOR_BYTES = 1, SESSION_BITS = 31 };

pthread_mutex_t session_mutex = PTHREAD_MUTEX_INITIALIZER;

static struct flock lock_for(uint32_t session)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = session, .l_len = 1};
}

/* Returns 0 or an errno. */
static int take_lock(struct store *store, int fd)
{
    uint32_t session;
    for (;;) {
        session = (uint32_t)host_random() >> (32 - SESSION_BITS);
        struct flock lock = lock_for(session);
        if (session == 0)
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
    store->session_anchor = anchor;
    store->session = session;
    return 0;
}

sekali_result session_start(struct store *store)
{
    if (store->session)
        return SEKALI_OK;
    int error = 0;
    pthread_mutex_lock(&session_mutex);
    if (!store->session) {
        int fd = store_open_control(store);
        error = fd < 0 ? errno : take_lock(store, fd);
        if (fd >= 0)
            close(fd);
    }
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
    to->session = from->session;
    to->session_anchor = from->session_anchor;
    from->session_anchor = NULL;
    pthread_mutex_unlock(&session_mutex);
}

void session_end(struct store *store)
{
    if (store->session_anchor)
        munmap(store->session_anchor, ANCHOR_BYTES);
    session_forget(store);
}

void session_forget(struct store *store)
{
    store->session = 0;
    store->session_anchor = NULL;
}

bool session_holds_lock(int control_fd, uint32_t session)
{
    struct flock lock = lock_for(session);
    return session != 0 && (fcntl(control_fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK);
}

bool session_is_alive(const struct store *store, uint32_t session)
{
    if (session == 0)
        return false;
    if (session == store->session)
        return true;
    int fd = store_open_control(store);
    if (fd < 0)
        return true;
    bool alive = session_holds_lock(fd, session);
    close(fd);
    return alive;
}
