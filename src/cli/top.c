/* sekali top: starts the monitor, which is a program of its own so that `run` does not load
 * ncurses. It is the one beside this executable, so the two are always of one release. */
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "allocate.h"
#include "message.h"
#include "subcommands.h"
#include "top_options.h"

static int top_main(int argc, char **argv)
{
    (void)argc;
    char *self = realpath("/proc/self/exe", NULL);
    if (!self) {
        say("cannot find the monitor through /proc/self/exe: %s; start sekali-top itself",
            strerror(errno));
        return EXIT_FAILURE;
    }
    if (asprintf(&argv[0], "%s/sekali-top", dirname(self)) < 0)
        allocated(NULL);
    free(self);
    execv(argv[0], argv);
    say("cannot start the monitor %s: %s", argv[0], strerror(errno));
    free(argv[0]);
    return EXIT_FAILURE;
}

const subcommand top_subcommand = {
    .name = "top",
    .summary = TOP_SUMMARY,
    .options = top_options,
    .main = top_main,
};
