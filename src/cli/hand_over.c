/* Only in the static command.
 *
 * glibc finds names through modules that it loads, and OpenSSL loads its providers, which a static
 * program cannot do safely. So where the upstream needs either, the command becomes sekali-dynamic,
 * which is the same program linked to shared libraries. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "upstream/settings.h"

/* glibc gives a constructor the arguments of main(). If this returns, the library says why. */
__attribute__((constructor)) static void hand_over(int argc, char **argv)
{
    (void)argc;
    struct address address;
    char path[PATH_MAX + sizeof DYNAMIC_COMMAND];
    if (address_parse(setting(NULL, "SEKALI_UPSTREAM"), &address) ||
        (!address.is_tls && address.kind != HOST_NAME) || !realpath("/proc/self/exe", path))
        return;
    memcpy(strrchr(path, '/') + 1, DYNAMIC_COMMAND, sizeof DYNAMIC_COMMAND);
    execv(path, argv);
}
