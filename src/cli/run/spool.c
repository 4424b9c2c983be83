/* Turns standard input into a file, which is then both hashed and given to the command. No byte
 * that was read is lost when the file cannot be made or written. */
#include "spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io.h"
#include "signals.h"

enum {
    /* Up to here the file is in RAM, so that a small input never touches a disk. */
    IN_MEMORY_BYTES = 1024 * 1024
};

typedef struct spool {
    int file;
    const char *unsaved; /* read, and not in the file */
    size_t unsaved_size;
    bool ended;
} spool;

static char buffer[IN_MEMORY_BYTES];

/* A whole regular file needs no copy, and the store may remember its digest. */
static bool adopt_file(void)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0 || !S_ISREG(input.st_mode) || !input.st_blocks ||
        lseek(STDIN_FILENO, 0, SEEK_CUR) != 0)
        return false;
    int file = open(STDIN_PATH, O_RDONLY);
    if (file < 0)
        return false;
    lseek(STDIN_FILENO, 0, SEEK_END);
    move_descriptor(file, STDIN_FILENO);
    return true;
}

static bool read_more(spool *state)
{
    state->unsaved = buffer;
    state->unsaved_size = 0;
    while (!state->ended && state->unsaved_size < sizeof buffer) {
        ssize_t size = read_some(STDIN_FILENO, buffer + state->unsaved_size,
                                 sizeof buffer - state->unsaved_size);
        if (size < 0)
            return false;
        state->unsaved_size += (size_t)size;
        state->ended = size == 0;
    }
    return true;
}

static bool save(spool *state)
{
    if (state->file < 0) {
        const char *directory = getenv("TMPDIR");
        state->file = state->ended ? memfd_create("stdin", 0)
                                   : open(directory && *directory ? directory : "/tmp",
                                          O_TMPFILE | O_RDWR, S_IRUSR | S_IWUSR);
        if (state->file < 0)
            return false;
        fchmod(state->file, S_IRUSR | S_IWUSR); /* else it is executable, which is in its digest */
    }
    signals_ignore_failed_writes();
    size_t written = write_all(state->file, state->unsaved, state->unsaved_size);
    signals_release();
    state->unsaved += written;
    state->unsaved_size -= written;
    return !state->unsaved_size;
}

static void copy_to_stdout(int source)
{
    static char block[IO_BLOCK_BYTES];
    ssize_t size;
    while ((size = read_some(source, block, sizeof block)) > 0)
        if (write_all(STDOUT_FILENO, block, (size_t)size) < (size_t)size)
            _exit(EXIT_FAILURE);
}

/* A process feeds the command what was read so far, and then the rest. */
static bool stream(const spool *state)
{
    int ends[2];
    pid_t feeder = pipe(ends) == 0 ? fork() : -1;
    if (feeder < 0)
        return false;
    if (feeder == 0) {
        close(ends[0]);
        close(STDERR_FILENO);
        move_descriptor(ends[1], STDOUT_FILENO);
        if (lseek(state->file, 0, SEEK_SET) == 0)
            copy_to_stdout(state->file);
        write_all(STDOUT_FILENO, state->unsaved, state->unsaved_size);
        if (!state->ended)
            copy_to_stdout(STDIN_FILENO);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    move_descriptor(ends[0], STDIN_FILENO);
    return true;
}

spool_outcome spool_stdin(reason *why)
{
    if (adopt_file())
        return SPOOLED;
    /* With descriptors this short, read nothing: there might be no way to hand it on. */
    int spare[2];
    if (pipe(spare) != 0) {
        because(why, "cannot keep standard input: %s", strerror(errno));
        return SPOOL_STREAMED;
    }
    spool state = {.file = -1};
    bool readable;
    while ((readable = read_more(&state)) && save(&state) && !state.ended)
        ;
    int error = errno;
    close(spare[0]);
    close(spare[1]);
    if (readable && !state.unsaved_size && state.file >= 0) {
        lseek(state.file, 0, SEEK_SET);
        move_descriptor(state.file, STDIN_FILENO);
        return SPOOLED;
    }
    because(why, "cannot %s standard input: %s", readable ? "keep" : "read", strerror(error));
    bool streamed = readable && stream(&state);
    close_descriptor(&state.file);
    return streamed ? SPOOL_STREAMED : SPOOL_LOST;
}
