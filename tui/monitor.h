/* The monitor's whole state: the model, and what the user has chosen to see of it.
 *
 * The lists point into the model, so monitor_arrange() follows every change to the model, the
 * filter or the order. A list's cursor is within the list, or 0 if that is empty. */
#ifndef TUI_MONITOR_H
#define TUI_MONITOR_H

#include "columns.h"
#include "model.h"
#include "stores.h"

#include <wchar.h>

enum {
    FILTER_LENGTH = 64,
    SHORTEST_INTERVAL_MS = 100,
    DEFAULT_INTERVAL_MS = 1000,
    LONGEST_INTERVAL_MS = 60000,
};

enum tab {
    TAB_NAMESPACES, /* lists struct row */
    TAB_FINDINGS,   /* struct finding */
    TAB_MISSES,     /* struct miss */
    TAB_FLIGHTS,    /* struct flight */
    TAB_COUNT
};

enum screen_kind { SCREEN_LIST, SCREEN_NAMESPACE, SCREEN_STORES, SCREEN_HELP };

/* What a key has asked for that the monitor cannot do by itself. */
enum request {
    REQUEST_NONE,
    REQUEST_QUIT,
    REQUEST_OPEN_STORE, /* the one at the cursor of the list of stores */
    REQUEST_SAMPLE,     /* now, since `wants_stores` has changed */
};

struct item {
    const char *name_space;
    const void *subject;
};

struct list {
    struct item *items;
    size_t count;
    size_t cursor;
    size_t top; /* the first item on the screen; the view keeps the cursor in sight */
};

/* A part of a line that can be clicked. */
struct target {
    int y, left, right;
    enum target_kind { TARGET_KEY, TARGET_TAB, TARGET_COLUMN, TARGET_ITEM } kind;
    int number; /* of the key, tab, column or item */
};

struct monitor {
    const char *path;
    const char *only_namespace; /* or NULL */
    struct model model;

    enum tab tab;
    struct list lists[TAB_COUNT];
    char *selected; /* the namespace that the table's cursor follows, once it was moved */
    enum column_id sort_column;
    bool sort_reversed;
    wchar_t filter[FILTER_LENGTH + 1];
    bool typing_filter;

    struct store_summaries stores; /* while there are any, the user is choosing among them */
    struct list store_list;
    bool wants_stores; /* the user has asked for that list */
    bool is_from_list; /* the watched store was chosen there */

    struct target *targets; /* as last drawn */
    size_t target_count;

    char *opened; /* a namespace, or NULL */
    struct field_sample fields;
    bool helping;
    long namespace_scroll; /* in lines; the view keeps these two within the page */
    long help_scroll;
    int page_lines; /* of one Page Down, as last drawn */

    int64_t interval_ms;
    bool paused;
    bool repaint; /* the next frame, whole */
    enum request request;
};

void monitor_init(struct monitor *monitor, const char *path, const char *only_namespace);
void monitor_free(struct monitor *monitor);

/* Takes over the sample. */
void monitor_update(struct monitor *monitor, struct sample sample);
void monitor_arrange(struct monitor *monitor);

/* Takes over the stores. */
void monitor_offer_stores(struct monitor *monitor, struct store_summaries stores);

void monitor_add_target(struct monitor *monitor, struct target target);

/* The list that has the cursor. */
struct list *monitor_list(struct monitor *monitor);

enum screen_kind monitor_screen(const struct monitor *monitor);
bool monitor_sorts_descending(const struct monitor *monitor);

/* Moves the cursor, or scrolls the page. */
void monitor_move(struct monitor *monitor, long lines);

/* Forgets the watched store, and keeps the sort order and the interval. */
void monitor_forget_store(struct monitor *monitor);

void monitor_open_selected(struct monitor *monitor);
void monitor_close_namespace(struct monitor *monitor);

#endif
