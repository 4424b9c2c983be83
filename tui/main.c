/* sekali-top: reads its options, then runs the live screen or prints one snapshot. */
#include "input.h"
#include "terminal.h"
#include "view.h"

#include "message.h"
#include "options.h"
#include "owner.h"
#include "top_options.h"

#include <locale.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

static const subcommand top = {
    .name = "top",
    .summary = TOP_SUMMARY,
    .details = "Press ? for the keys. Without a terminal, it measures for one interval and\n"
               "prints one snapshot.\n",
    .options = top_options,
};

static void refresh_model(sekali *cache, struct monitor *monitor)
{
    monitor_update(monitor, sample_take(cache, monitor->only_namespace));
}

static int print_snapshot(sekali *cache, struct monitor *monitor)
{
    refresh_model(cache, monitor);
    if (monitor->model.has_store) {
        int64_t ms = monitor->interval_ms;
        nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
        refresh_model(cache, monitor);
    }
    if (!monitor->model.has_store) {
        say("%s", monitor->model.sample.trouble);
        return EXIT_FAILURE;
    }
    struct canvas canvas = view_snapshot(monitor);
    canvas_print(&canvas, stdout);
    canvas_free(&canvas);
    return finish_output(EXIT_SUCCESS);
}

/* A long interval delays neither the first rates nor the sight of a new store. */
static double seconds_to_next_sample(const struct monitor *monitor)
{
    int64_t interval_ms = monitor->interval_ms;
    if (monitor->paused)
        return LONGEST_INTERVAL_MS / 1000.0;
    if (!monitor->model.intervals)
        interval_ms = MIN(interval_ms, DEFAULT_INTERVAL_MS);
    return monitor->model.sample.time_seconds + (double)interval_ms / 1000 - sample_clock_seconds();
}

static void draw(struct monitor *monitor)
{
    struct canvas canvas = terminal_canvas();
    view_screen(&canvas, monitor);
    terminal_show(&canvas, monitor->repaint);
    monitor->repaint = false;
    canvas_free(&canvas);
}

/* Another user's store may appear while root waits for it. */
static void become_owner_if_needed(sekali **cache, const char *store, struct monitor *monitor)
{
    if (geteuid() != 0 || sekali_status(*cache) != SEKALI_UNTRUSTED)
        return;
    sekali *owned = open_as_owner(store);
    sekali_close(*cache);
    *cache = owned;
    monitor->path = sekali_path(owned);
}

static void watch(sekali **cache, const char *store, struct monitor *monitor)
{
    refresh_model(*cache, monitor);
    do {
        for (int key; !monitor->quitting && (key = terminal_key());)
            input_press(monitor, key);
        bool due = seconds_to_next_sample(monitor) <= 0;
        if (due) {
            become_owner_if_needed(cache, store, monitor);
            refresh_model(*cache, monitor);
        }
        if (monitor->opened && (due || !monitor->fields.count)) {
            sample_free_fields(&monitor->fields);
            monitor->fields = sample_take_fields(*cache, monitor->opened);
        }
        draw(monitor);
    } while (!monitor->quitting && terminal_wait(seconds_to_next_sample(monitor)));
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    setlocale(LC_COLLATE, "");
    top_settings settings = {DEFAULT_INTERVAL_MS};
    arguments given = parse_arguments(&top, argc, argv, &settings);
    if (settings.interval_ms < SHORTEST_INTERVAL_MS || settings.interval_ms > LONGEST_INTERVAL_MS)
        usage_error(&top, "--interval must be from 100ms to 1m");

    sekali *cache = open_as_owner(given.store);
    if (sekali_status(cache) == SEKALI_INVALID)
        usage_error(&top, "%s", sekali_status_text(cache, (char[SEKALI_TEXT_SIZE]){0}));

    struct monitor monitor;
    monitor_init(&monitor, sekali_path(cache), given.name_space);
    monitor.interval_ms = settings.interval_ms;
    int status = EXIT_SUCCESS;
    if (terminal_open()) {
        watch(&cache, given.store, &monitor);
        terminal_close();
    } else {
        status = print_snapshot(cache, &monitor);
    }
    monitor_free(&monitor);
    sekali_close(cache);
    return status;
}
