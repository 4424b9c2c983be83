/* The sekali command: picks the subcommand. Nothing else happens before it starts, since the
 * start-up is most of a `sekali run` hit. */
#include <string.h>

#include "subcommands.h"

int main(int argc, char **argv)
{
    if (argc > 1 && &run_subcommand && !strcmp(argv[1], run_subcommand.name))
        return run_subcommand.main(argc - 1, argv + 1);
    usage_error(NULL, "no subcommand was given");
}
