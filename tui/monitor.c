/* Filters and sorts the lists, and keeps the selection on its namespace while they change. */
#include "monitor.h"

#include "allocate.h"
#include "wide.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <wctype.h>

void monitor_init(struct monitor *monitor, const char *path, const char *only_namespace)
{
    *monitor = (struct monitor){
        .path = path,
        .only_namespace = only_namespace,
        .sort_column = COLUMN_LOOKUPS,
        .page_lines = 1,
        .interval_ms = DEFAULT_INTERVAL_MS,
    };
}

void monitor_free(struct monitor *monitor)
{
    monitor_close_namespace(monitor);
    for (enum tab tab = 0; tab < TAB_COUNT; tab++)
        free(monitor->lists[tab].items);
    free(monitor->selected);
    free(monitor->stores.items);
    free(monitor->targets);
    model_free(&monitor->model);
}

enum screen_kind monitor_screen(const struct monitor *monitor)
{
    if (monitor->helping)
        return SCREEN_HELP;
    return monitor->stores.count ? SCREEN_STORES : monitor->opened ? SCREEN_NAMESPACE : SCREEN_LIST;
}

void monitor_offer_stores(struct monitor *monitor, struct store_summaries stores)
{
    struct list *list = &monitor->store_list;
    const char *selected = list->count ? monitor->stores.items[list->cursor].path : monitor->path;
    size_t cursor = 0;
    for (size_t i = 0; i < stores.count; i++)
        if (strcmp(stores.items[i].path, selected) == 0)
            cursor = i;
    free(monitor->stores.items);
    monitor->stores = stores;
    list->count = stores.count;
    list->cursor = cursor;
}

void monitor_add_target(struct monitor *monitor, struct target target)
{
    monitor->targets = grown(monitor->targets, monitor->target_count, sizeof target);
    monitor->targets[monitor->target_count++] = target;
}

struct list *monitor_list(struct monitor *monitor)
{
    return monitor->stores.count ? &monitor->store_list : &monitor->lists[monitor->tab];
}

bool monitor_sorts_descending(const struct monitor *monitor)
{
    return (monitor->sort_column != COLUMN_NAME) != monitor->sort_reversed;
}

static wchar_t *to_lower_case(wchar_t *text)
{
    for (wchar_t *letter = text; *letter; letter++)
        *letter = (wchar_t)towlower((wint_t)*letter);
    return text;
}

/* The filter is matched against the name as it is shown, escapes included. */
static bool passes_filter(const struct monitor *monitor, const char *name)
{
    if (!monitor->filter[0])
        return true;
    wchar_t filter[COUNT_OF(monitor->filter)];
    wmemcpy(filter, monitor->filter, COUNT_OF(filter));
    wchar_t *shown = wide_from(name);
    bool passes = wcsstr(to_lower_case(shown), to_lower_case(filter)) != NULL;
    free(shown);
    return passes;
}

static void offer(struct monitor *monitor, enum tab tab, const char *name, const void *subject)
{
    struct list *list = &monitor->lists[tab];
    if (!passes_filter(monitor, name))
        return;
    list->items = grown(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = (struct item){name, subject};
}

/* Rows without data go last in both directions; ties are in order of name. */
static int compare_rows(const void *first, const void *second, void *context)
{
    const struct monitor *monitor = context;
    const struct item *a = first, *b = second;
    int direction = monitor_sorts_descending(monitor) ? -1 : 1;
    int by_name = strcoll(a->name_space, b->name_space);
    if (monitor->sort_column == COLUMN_NAME)
        return direction * by_name;
    double x = column_value(monitor->sort_column, &monitor->model, a->subject);
    double y = column_value(monitor->sort_column, &monitor->model, b->subject);
    int order = isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : direction * ((x > y) - (x < y));
    return order ? order : by_name;
}

/* The busiest namespace's come first, since the overview may have room for only a few. */
static int compare_findings(const void *first, const void *second, void *context)
{
    const struct model *model = &((const struct monitor *)context)->model;
    const struct item *a = first, *b = second;
    const struct row *row_a = model_find(model, a->name_space);
    const struct row *row_b = model_find(model, b->name_space);
    uint64_t x = row_a ? row_a->counters[SEKALI_LOOKUPS] : 0;
    uint64_t y = row_b ? row_b->counters[SEKALI_LOOKUPS] : 0;
    int order = x != y ? (x < y) - (x > y) : strcoll(a->name_space, b->name_space);
    return order ? order : (a->subject > b->subject) - (a->subject < b->subject);
}

static int compare_flights(const void *first, const void *second, void *unused)
{
    (void)unused;
    const struct flight *a = ((const struct item *)first)->subject;
    const struct flight *b = ((const struct item *)second)->subject;
    return (a->age_seconds < b->age_seconds) - (a->age_seconds > b->age_seconds);
}

static void sort(struct monitor *monitor, enum tab tab,
                 int (*compare)(const void *, const void *, void *))
{
    struct list *list = &monitor->lists[tab];
    if (list->count)
        qsort_r(list->items, list->count, sizeof *list->items, compare, monitor);
}

static void place_cursors(struct monitor *monitor)
{
    struct list *table = &monitor->lists[TAB_NAMESPACES];
    for (size_t i = 0; monitor->selected && i < table->count; i++)
        if (strcmp(table->items[i].name_space, monitor->selected) == 0)
            table->cursor = i;
    for (struct list *list = monitor->lists; list < monitor->lists + TAB_COUNT; list++)
        list->cursor = list->count ? MIN(list->cursor, list->count - 1) : 0;
}

void monitor_arrange(struct monitor *monitor)
{
    const struct model *model = &monitor->model;
    const struct sample *sample = &model->sample;
    for (enum tab tab = 0; tab < TAB_COUNT; tab++)
        monitor->lists[tab].count = 0;
    for (size_t i = 0; i < model->row_count; i++)
        offer(monitor, TAB_NAMESPACES, model->rows[i]->name, model->rows[i]);
    for (size_t i = 0; i < sample->finding_count; i++)
        offer(monitor, TAB_FINDINGS, sample->findings[i].name_space, &sample->findings[i]);
    for (size_t i = 0; i < sample->flight_count; i++)
        offer(monitor, TAB_FLIGHTS, sample->flights[i].name_space, &sample->flights[i]);
    for (size_t i = 0; i < sample->miss_count; i++)
        offer(monitor, TAB_MISSES, sample->misses[i].name_space, &sample->misses[i]);
    sort(monitor, TAB_NAMESPACES, compare_rows);
    sort(monitor, TAB_FINDINGS, compare_findings);
    sort(monitor, TAB_FLIGHTS, compare_flights);
    place_cursors(monitor);
}

void monitor_update(struct monitor *monitor, struct sample sample)
{
    model_update(&monitor->model, sample);
    monitor_arrange(monitor);
}

static void move_cursor(struct monitor *monitor, long lines)
{
    struct list *list = monitor_list(monitor);
    if (!list->count)
        return;
    list->cursor = (size_t)MAX(0, MIN((long)list->cursor + lines, (long)list->count - 1));
    if (list == &monitor->lists[TAB_NAMESPACES]) {
        free(monitor->selected);
        monitor->selected = allocated(strdup(list->items[list->cursor].name_space));
    }
}

void monitor_move(struct monitor *monitor, long lines)
{
    switch (monitor_screen(monitor)) {
    case SCREEN_LIST:
    case SCREEN_STORES:
        move_cursor(monitor, lines);
        break;
    case SCREEN_NAMESPACE:
        monitor->namespace_scroll += lines;
        break;
    case SCREEN_HELP:
        monitor->help_scroll += lines;
        break;
    }
}

void monitor_forget_store(struct monitor *monitor)
{
    monitor_close_namespace(monitor);
    model_free(&monitor->model);
    memset(&monitor->model, 0, sizeof monitor->model);
    monitor->tab = TAB_NAMESPACES;
    monitor->filter[0] = 0;
    monitor->paused = false;
    monitor_arrange(monitor);
}

void monitor_open_selected(struct monitor *monitor)
{
    const struct list *list = &monitor->lists[monitor->tab];
    if (monitor->stores.count)
        monitor->request = REQUEST_OPEN_STORE;
    if (monitor->stores.count || !list->count)
        return;
    monitor_close_namespace(monitor);
    move_cursor(monitor, 0);
    monitor->opened = allocated(strdup(list->items[list->cursor].name_space));
}

void monitor_close_namespace(struct monitor *monitor)
{
    free(monitor->opened);
    monitor->opened = NULL;
    monitor->namespace_scroll = 0;
    sample_free_fields(&monitor->fields);
}
