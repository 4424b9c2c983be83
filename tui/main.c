/* sekali-top: reads its options, then runs the live screen or prints one snapshot. */
#include "session.h"
#include "terminal.h"

#include "options.h"
#include "top_options.h"

#include <locale.h>
#include <stdlib.h>

static const subcommand top = {
    .name = "top",
    .summary = TOP_SUMMARY,
    .details = "With no store named, it opens the only one, or lists them. Press ? for the keys.\n"
               "Without a terminal, it measures for one interval and prints one snapshot.\n",
    .options = top_options,
};

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    setlocale(LC_COLLATE, "");
    top_settings settings = {DEFAULT_INTERVAL_MS};
    arguments given = parse_arguments(&top, argc, argv, &settings);
    if (settings.interval_ms < SHORTEST_INTERVAL_MS || settings.interval_ms > LONGEST_INTERVAL_MS)
        usage_error(&top, "--interval must be from 100ms to 1m");

    struct session session;
    session_init(&session, given.store ? given.store : getenv("SEKALI_STORE"), given.name_space);
    session.monitor.interval_ms = settings.interval_ms;
    if (sekali_status(session.cache) == SEKALI_INVALID)
        usage_error(&top, "%s", sekali_status_text(session.cache, (char[SEKALI_TEXT_SIZE]){0}));

    int status = EXIT_SUCCESS;
    if (terminal_open()) {
        session_watch(&session);
        terminal_close();
    } else {
        status = session_print_snapshot(&session);
    }
    session_free(&session);
    return status;
}
