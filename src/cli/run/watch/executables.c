/* What running a program depends on, besides its own file: the kernel opens a script's interpreter
 * and the loader of an ELF file without any call that we could see. */
#include "executables.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "message.h"
#include "program.h"
#include "resolve.h"

enum {
    HEAD_BYTES = 256,    /* of a #! line that the kernel reads */
    MAX_INTERPRETERS = 5 /* in a chain, as in the kernel */
};

static bool loader_of(int file, char path[PATH_MAX])
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    if (pread(file, &header, sizeof header, 0) != sizeof header)
        return false;
    for (unsigned i = 0; i < header.e_phnum; i++) {
        off_t offset = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(file, &segment, sizeof segment, offset) != sizeof segment)
            return false;
        if (segment.p_type != PT_INTERP || segment.p_filesz >= PATH_MAX)
            continue;
        path[segment.p_filesz] = '\0';
        return pread(file, path, segment.p_filesz, (off_t)segment.p_offset) ==
               (ssize_t)segment.p_filesz;
    }
    return false;
}

static bool interpreter_of(int file, char path[PATH_MAX])
{
    char head[HEAD_BYTES + 1] = "";
    if (read(file, head, HEAD_BYTES) < 2)
        return false;
    if (!memcmp(head, ELFMAG, SELFMAG))
        return loader_of(file, path);
    const char *name = head + 2 + strspn(head + 2, " \t");
    *(char *)mempcpy(path, name, strcspn(name, " \t\n")) = '\0';
    return head[0] == '#' && head[1] == '!' && path[0];
}

/* These tell the state of the machine through calls that every program makes, or through none. */
static bool tells_machine_state(const char *name)
{
    static const char *const names[] = {"date", "cal",    "ncal",   "df",
                                        "free", "uptime", "vmstat", "lsattr"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!strcmp(name, names[i]))
            return true;
    return false;
}

static void refuse_privileged(observer *self, const char *path)
{
    observer_reject(self, "%s gains privileges, so it cannot be watched", path);
    if (!self->has_spoken)
        say("%s gains privileges, which may fail while it is watched, and nothing is stored; %s",
            path, USE_DECLARED_ONLY);
    self->has_spoken = true;
}

void observe_program(observer *self, const char *typed, const char *path)
{
    char next[PATH_MAX], ours[PATH_MAX];
    struct stat file;
    for (int depth = 0; depth <= MAX_INTERPRETERS && *path; depth++, path = ours) {
        if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
            return;
        if (!depth && tells_machine_state(basename(typed)))
            observer_outside(self, "ran", basename(typed));
        if (program_gains_privileges(path, &file))
            refuse_privileged(self, path);
        int descriptor = open(path, O_RDONLY | O_CLOEXEC);
        if (descriptor < 0)
            return;
        bool has_next = interpreter_of(descriptor, next);
        close(descriptor);
        if (!has_next)
            return;
        observer_report(self, SEKALI_PATH_READ, AT_FDCWD, next, ours);
    }
}
