/* Keys change only the monitor's state; the next frame shows the result. */
#include "input.h"

#include "allocate.h"

#include <curses.h>
#include <limits.h>
#include <wctype.h>

#define CONTROL(letter) ((letter) & 0x1f)

enum {
    ESCAPE = 0x1b,
    DELETE = 0x7f,
    ON_STORE = ON_LIST | ON_NAMESPACE,
    ON_SCREENS = ON_STORE | ON_STORES | ON_HELP,
    ON_ALL = ON_SCREENS | ON_FILTER,
};

static void move_pages(struct monitor *monitor, int pages)
{
    monitor_move(monitor, (long)pages * monitor->page_lines);
}

static void move_lines(struct monitor *monitor, int count)
{
    monitor_move(monitor, count);
}

static void open_selected(struct monitor *monitor, int unused)
{
    (void)unused;
    monitor_open_selected(monitor);
}

static void toggle_stores(struct monitor *monitor, int unused)
{
    (void)unused;
    monitor->wants_stores = !monitor->wants_stores;
    monitor->request = REQUEST_SAMPLE;
}

/* A store that was named leads to the list; one that was chosen there comes after it. */
static void leave_stores(struct monitor *monitor)
{
    if (monitor->wants_stores && !monitor->is_from_list)
        toggle_stores(monitor, 0);
}

static void go_back(struct monitor *monitor, int unused)
{
    (void)unused;
    if (monitor->helping)
        monitor->helping = false;
    else if (monitor->stores.count)
        leave_stores(monitor);
    else if (monitor->opened)
        monitor_close_namespace(monitor);
    else if (monitor->filter[0])
        monitor->filter[0] = 0;
    else if (monitor->tab != TAB_NAMESPACES)
        monitor->tab = TAB_NAMESPACES;
    else if (monitor->is_from_list)
        toggle_stores(monitor, 0);
}

static void switch_tab(struct monitor *monitor, int step)
{
    monitor_close_namespace(monitor);
    monitor->tab = (monitor->tab + TAB_COUNT + step) % TAB_COUNT;
}

/* A step of 0 reverses the order. The cursor goes to the new head of the table. */
static void change_order(struct monitor *monitor, int step)
{
    monitor->sort_column = (monitor->sort_column + COLUMN_COUNT + step) % COLUMN_COUNT;
    monitor->sort_reversed = step == 0 && !monitor->sort_reversed;
    free(monitor->selected);
    monitor->selected = NULL;
    monitor->lists[TAB_NAMESPACES].cursor = 0;
}

static void type_filter(struct monitor *monitor, int typing)
{
    monitor->typing_filter = typing;
}

static void erase_filter(struct monitor *monitor, int letters)
{
    size_t length = wcslen(monitor->filter);
    monitor->filter[length > (size_t)letters ? length - letters : 0] = 0;
}

static void drop_filter(struct monitor *monitor, int unused)
{
    (void)unused;
    monitor->filter[0] = 0;
    monitor->typing_filter = false;
}

static void extend_filter(struct monitor *monitor, wchar_t letter)
{
    size_t length = wcslen(monitor->filter);
    if (length < FILTER_LENGTH) {
        monitor->filter[length] = letter;
        monitor->filter[length + 1] = 0;
    }
}

static void toggle_pause(struct monitor *monitor, int unused)
{
    (void)unused;
    monitor->paused = !monitor->paused;
}

static void change_interval(struct monitor *monitor, int direction)
{
    static const int64_t steps_ms[] = {
        SHORTEST_INTERVAL_MS, 250, 500, 1000, 2000, 5000, 10000, 30000, LONGEST_INTERVAL_MS};
    for (size_t i = 0; i < COUNT_OF(steps_ms); i++) {
        int64_t step_ms = steps_ms[direction > 0 ? i : COUNT_OF(steps_ms) - 1 - i];
        if ((step_ms - monitor->interval_ms) * direction > 0) {
            monitor->interval_ms = step_ms;
            return;
        }
    }
}

static void toggle_help(struct monitor *monitor, int unused)
{
    (void)unused;
    monitor->helping = !monitor->helping;
    monitor->help_scroll = 0;
}

static void repaint(struct monitor *monitor, int unused)
{
    (void)unused;
    monitor->repaint = true;
}

static void quit(struct monitor *monitor, int unused)
{
    (void)unused;
    monitor->request = REQUEST_QUIT;
}

#define FN FUNCTION_KEY
#define NO_HINT 0, NULL, NULL

/* Hints are shown in this order, and the last ones are left out on a narrow screen. */
// clang-format off
const struct binding bindings[] = {
    {{'q', 'Q', FN(KEY_F(10))}, quit, 0, ON_SCREENS,
     "q F10", "Quit", ON_SCREENS, "q", "quit"},
    {{'?', 'h', FN(KEY_F(1))}, toggle_help, 0, ON_SCREENS,
     "? h F1", "Show or hide this help", ON_STORE, "?", "help"},
    {{'\r', '\n', FN(KEY_ENTER)}, open_selected, 0, ON_LIST | ON_STORES,
     "Enter", "Open the selected namespace or store", ON_LIST | ON_STORES, "Enter", "open"},
    {{ESCAPE, DELETE, FN(KEY_BACKSPACE)}, go_back, 0, ON_SCREENS,
     "Esc Backspace", "Go back, or clear the filter", ON_NAMESPACE | ON_HELP, "Esc", "back"},
    {{'\t'}, switch_tab, 1, ON_STORE,
     "Tab", "Next list: namespaces, findings, recent misses, computations in flight", ON_LIST, "Tab", "list"},
    {{FN(KEY_BTAB)}, switch_tab, -1, ON_STORE,
     "Shift-Tab", "Previous list", NO_HINT},
    {{'j', FN(KEY_DOWN)}, move_lines, 1, ON_ALL,
     "Down j", "Move down", ON_NAMESPACE | ON_HELP, "j k", "scroll"},
    {{'k', FN(KEY_UP)}, move_lines, -1, ON_ALL,
     "Up k", "Move up", NO_HINT},
    {{' ', FN(KEY_NPAGE)}, move_pages, 1, ON_ALL,
     "PgDn Space", "Move a page down", NO_HINT},
    {{'b', FN(KEY_PPAGE)}, move_pages, -1, ON_ALL,
     "PgUp b", "Move a page up", NO_HINT},
    {{'g', FN(KEY_HOME)}, move_lines, -SHRT_MAX, ON_ALL,
     "Home g", "Go to the top", NO_HINT},
    {{'G', FN(KEY_END)}, move_lines, SHRT_MAX, ON_ALL,
     "End G", "Go to the bottom", NO_HINT},
    {{'/', FN(KEY_F(4))}, type_filter, true, ON_LIST,
     "/ F4", "Filter the lists by a part of the namespace", ON_LIST, "/", "filter"},
    {{'>', 's', FN(KEY_RIGHT), FN(KEY_F(6))}, change_order, 1, ON_TABLE,
     "Right > s F6", "Sort by the next column", ON_TABLE, "< >", "sort"},
    {{'<', FN(KEY_LEFT)}, change_order, -1, ON_TABLE,
     "Left <", "Sort by the previous column", NO_HINT},
    {{'r'}, change_order, 0, ON_TABLE,
     "r", "Reverse the order", NO_HINT},
    {{'o', FN(KEY_F(2))}, toggle_stores, 0, ON_STORE | ON_STORES,
     "o F2", "Show or hide the list of stores, to open another", ON_LIST, "o", "stores"},
    {{'p'}, toggle_pause, 0, ON_STORE,
     "p", "Pause or resume the display", ON_STORE, "p", "pause"},
    {{'+', '='}, change_interval, 1, ON_STORE,
     "+ =", "Lengthen the refresh interval", ON_STORE, "+ -", "interval"},
    {{'-'}, change_interval, -1, ON_STORE,
     "-", "Shorten the refresh interval", NO_HINT},
    {{CONTROL('l')}, repaint, 0, ON_ALL,
     "Ctrl-L", "Redraw the screen", NO_HINT},

    {{'\r', '\n', FN(KEY_ENTER)}, type_filter, false, ON_FILTER,
     "Enter", "In the filter: keep it", ON_FILTER, "Enter", "keep"},
    {{ESCAPE}, drop_filter, 0, ON_FILTER,
     "Esc", "In the filter: drop it", ON_FILTER, "Esc", "drop"},
    {{DELETE, '\b', FN(KEY_BACKSPACE)}, erase_filter, 1, ON_FILTER,
     "Backspace", "In the filter: erase a letter", NO_HINT},
    {{CONTROL('u')}, erase_filter, FILTER_LENGTH, ON_FILTER,
     "Ctrl-U", "In the filter: erase all", NO_HINT},
};
// clang-format on

const size_t binding_count = COUNT_OF(bindings);

unsigned input_context(const struct monitor *monitor)
{
    if (monitor->typing_filter)
        return ON_FILTER;
    unsigned context = 1U << monitor_screen(monitor);
    return context == ON_LIST && monitor->tab == TAB_NAMESPACES ? context | ON_TABLE : context;
}

static const struct binding *find_binding(unsigned context, int key)
{
    for (const struct binding *binding = bindings; binding < bindings + binding_count; binding++)
        for (int i = 0; i < KEYS_PER_BINDING && binding->keys[i]; i++)
            if (binding->keys[i] == key && (binding->works_on & context))
                return binding;
    return NULL;
}

void input_press(struct monitor *monitor, int key)
{
    const struct binding *binding = find_binding(input_context(monitor), key);
    if (monitor->typing_filter && key > 0 && iswprint((wint_t)key))
        extend_filter(monitor, key);
    else if (binding)
        binding->action(monitor, binding->argument);
    monitor_arrange(monitor);
}

static void activate(struct monitor *monitor, struct target target)
{
    long lines = target.number - (long)monitor_list(monitor)->cursor;
    switch (target.kind) {
    case TARGET_KEY:
        input_press(monitor, target.number);
        break;
    case TARGET_TAB:
        switch_tab(monitor, target.number - (int)monitor->tab);
        break;
    case TARGET_COLUMN:
        change_order(monitor, target.number - (int)monitor->sort_column);
        break;
    case TARGET_ITEM:
        if (lines)
            monitor_move(monitor, lines);
        else
            monitor_open_selected(monitor);
        break;
    }
}

void input_click(struct monitor *monitor, int x, int y)
{
    for (size_t i = 0; i < monitor->target_count; i++) {
        struct target target = monitor->targets[i];
        if (y == target.y && x >= target.left && x < target.right) {
            activate(monitor, target);
            break;
        }
    }
    monitor_arrange(monitor);
}
