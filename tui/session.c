/* Root becomes a store's owner for good before it reads the store. So the screen of another user's
 * store is run by a child process, and its parent takes over again for the list of stores. */
#include "session.h"

#include "input.h"
#include "terminal.h"
#include "view.h"

#include "message.h"
#include "owner.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

static void open_store(struct session *session)
{
    sekali *earlier = session->cache;
    session->cache = open_to_inspect(session->store);
    session->monitor.path = sekali_path(session->cache);
    sekali_close(earlier);
}

void session_init(struct session *session, const char *store, const char *only_namespace)
{
    *session = (struct session){.store = store && *store ? store : NULL};
    monitor_init(&session->monitor, NULL, only_namespace);
    open_store(session);
}

void session_free(struct session *session)
{
    monitor_free(&session->monitor);
    sekali_close(session->cache);
}

static void choose_store(struct session *session, const char *path)
{
    snprintf(session->chosen_path, sizeof session->chosen_path, "%s", path);
    session->store = session->chosen_path;
    session->monitor.wants_stores = false;
    monitor_offer_stores(&session->monitor, (struct store_summaries){0});
    monitor_forget_store(&session->monitor);
    open_store(session);
}

/* Whether the store's name may have been meant for another user's store. */
static bool is_doubtful_name(const struct session *session)
{
    if (strchr(session->store, '/'))
        return false;
    return sekali_status(session->cache) == SEKALI_NO_STORE ||
           (has_namesake(sekali_path(session->cache)) && store_is_unused(session->cache));
}

/* With no store named, the only one is opened at once. */
static void update_store_list(struct session *session)
{
    struct monitor *monitor = &session->monitor;
    bool was_shown = monitor->stores.count > 0;
    bool is_wanted = monitor->wants_stores || !session->store || is_doubtful_name(session);
    monitor_offer_stores(monitor, is_wanted ? stores_summarize() : (struct store_summaries){0});
    monitor->wants_stores &= monitor->stores.count > 0;
    if (!session->store && monitor->stores.count == 1 && !was_shown)
        choose_store(session, monitor->stores.items[0].path);
}

static void take_sample(struct session *session)
{
    monitor_update(&session->monitor, sample_take(session->cache, session->monitor.only_namespace));
}

static void refresh(struct session *session)
{
    struct monitor *monitor = &session->monitor;
    if (session->is_child && monitor->wants_stores)
        terminal_return_to_parent();
    update_store_list(session);
    while (!monitor->stores.count && would_change_user(session->store)) {
        if (terminal_fork() == TERMINAL_IN_CHILD) {
            session->is_child = true;
            become_owner(session->store);
            terminal_end_with_parent();
            open_store(session);
        } else {
            monitor->wants_stores = monitor->repaint = true;
            update_store_list(session);
        }
    }
    take_sample(session);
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

static void take_keys(struct monitor *monitor)
{
    for (int key, x, y; monitor->request == REQUEST_NONE && (key = terminal_key(&x, &y));)
        if (key == TERMINAL_CLICK)
            input_click(monitor, x, y);
        else
            input_press(monitor, key);
}

void session_watch(struct session *session)
{
    struct monitor *monitor = &session->monitor;
    refresh(session);
    do {
        take_keys(monitor);
        if (monitor->request == REQUEST_QUIT)
            return;
        if (monitor->request == REQUEST_OPEN_STORE) {
            choose_store(session, monitor->stores.items[monitor->store_list.cursor].path);
            monitor->is_from_list = true;
        }
        bool is_due = monitor->request != REQUEST_NONE || seconds_to_next_sample(monitor) <= 0;
        monitor->request = REQUEST_NONE;
        if (is_due)
            refresh(session);
        if (monitor->opened && (is_due || !monitor->fields.count)) {
            sample_free_fields(&monitor->fields);
            monitor->fields = sample_take_fields(session->cache, monitor->opened);
        }
        draw(monitor);
    } while (terminal_wait(seconds_to_next_sample(monitor)));
}

/* Nobody is there to choose, so with no store named this is of the default store if there is one.
 */
int session_print_snapshot(struct session *session)
{
    struct monitor *monitor = &session->monitor;
    if (!session->store && sekali_status(session->cache) == SEKALI_NO_STORE)
        update_store_list(session);
    become_owner(session->store);
    open_store(session);
    take_sample(session);
    if (monitor->model.has_store) {
        int64_t ms = monitor->interval_ms;
        nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
        take_sample(session);
    }
    if (!monitor->model.has_store) {
        say("%s", monitor->model.sample.trouble);
        if (monitor->model.sample.status == SEKALI_NO_STORE)
            suggest_stores(monitor->path);
        return EXIT_FAILURE;
    }
    struct canvas canvas = view_snapshot(monitor);
    canvas_print(&canvas, stdout);
    canvas_free(&canvas);
    return finish_output(EXIT_SUCCESS);
}
