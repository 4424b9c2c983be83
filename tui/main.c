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
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

static const subcommand top = {
    .name = "top",
    .summary = TOP_SUMMARY,
    .details = "With no store named, it opens the only one, or lists them. Press ? for the keys.\n"
               "Without a terminal, it measures for one interval and prints one snapshot.\n",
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

/* The store that is watched, and how it was chosen. */
struct choice {
    sekali *cache;
    const char *store;
    bool is_undecided; /* the user has named none, and chosen none */
    char path[PATH_MAX];
};

static void reopen(struct choice *choice, struct monitor *monitor)
{
    sekali *cache = open_as_owner(choice->store);
    sekali_close(choice->cache);
    choice->cache = cache;
    monitor->path = sekali_path(cache);
}

static void choose(struct choice *choice, const char *path, struct monitor *monitor)
{
    snprintf(choice->path, sizeof choice->path, "%s", path);
    choice->store = choice->path;
    choice->is_undecided = monitor->has_chosen = false;
    monitor_offer_stores(monitor, (struct store_summaries){0});
    reopen(choice, monitor);
}

/* With no store named, the only one is opened. A name that matches none gets the list too. */
static void look_for_stores(struct choice *choice, struct monitor *monitor)
{
    bool is_missing = !choice->is_undecided && !strchr(choice->store, '/') &&
                      sekali_status(choice->cache) == SEKALI_NO_STORE;
    bool was_choosing = monitor->stores.count > 0;
    monitor_offer_stores(monitor, choice->is_undecided || is_missing ? stores_summarize()
                                                                     : (struct store_summaries){0});
    if (choice->is_undecided && monitor->stores.count == 1 && !was_choosing)
        choose(choice, monitor->stores.items[0].path, monitor);
}

static void refresh(struct choice *choice, struct monitor *monitor)
{
    look_for_stores(choice, monitor);
    /* Another user's store may appear while root waits for it. */
    if (geteuid() == 0 && sekali_status(choice->cache) == SEKALI_UNTRUSTED)
        reopen(choice, monitor);
    refresh_model(choice->cache, monitor);
}

static void take_keys(struct monitor *monitor)
{
    for (int key, x, y; !monitor->quitting && !monitor->has_chosen && (key = terminal_key(&x, &y));)
        if (key == TERMINAL_CLICK)
            input_click(monitor, x, y);
        else
            input_press(monitor, key);
}

static void watch(struct choice *choice, struct monitor *monitor)
{
    refresh(choice, monitor);
    do {
        take_keys(monitor);
        bool due = monitor->has_chosen || seconds_to_next_sample(monitor) <= 0;
        if (monitor->has_chosen) {
            choose(choice, monitor->stores.items[monitor->store_list.cursor].path, monitor);
            model_free(&monitor->model);
            memset(&monitor->model, 0, sizeof monitor->model);
        }
        if (due)
            refresh(choice, monitor);
        if (monitor->opened && (due || !monitor->fields.count)) {
            sample_free_fields(&monitor->fields);
            monitor->fields = sample_take_fields(choice->cache, monitor->opened);
        }
        draw(monitor);
    } while (!monitor->quitting && terminal_wait(seconds_to_next_sample(monitor)));
}

/* A snapshot is of the default store if there is one, since nobody is there to choose. */
static int snapshot(struct choice *choice, struct monitor *monitor)
{
    if (sekali_status(choice->cache) == SEKALI_NO_STORE)
        look_for_stores(choice, monitor);
    int status = print_snapshot(choice->cache, monitor);
    for (size_t i = 0; i < monitor->stores.count; i++)
        say("there is a store '%s'; choose it with --store", monitor->stores.items[i].label);
    return status;
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    setlocale(LC_COLLATE, "");
    top_settings settings = {DEFAULT_INTERVAL_MS};
    arguments given = parse_arguments(&top, argc, argv, &settings);
    if (settings.interval_ms < SHORTEST_INTERVAL_MS || settings.interval_ms > LONGEST_INTERVAL_MS)
        usage_error(&top, "--interval must be from 100ms to 1m");

    struct choice choice = {.store = given.store ? given.store : getenv("SEKALI_STORE")};
    choice.is_undecided = !choice.store || !*choice.store;
    choice.cache = open_as_owner(given.store);
    if (sekali_status(choice.cache) == SEKALI_INVALID)
        usage_error(&top, "%s", sekali_status_text(choice.cache, (char[SEKALI_TEXT_SIZE]){0}));

    struct monitor monitor;
    monitor_init(&monitor, sekali_path(choice.cache), given.name_space);
    monitor.interval_ms = settings.interval_ms;
    int status = EXIT_SUCCESS;
    if (terminal_open()) {
        watch(&choice, &monitor);
        terminal_close();
    } else {
        status = snapshot(&choice, &monitor);
    }
    monitor_free(&monitor);
    sekali_close(choice.cache);
    return status;
}
