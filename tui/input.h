/* What the keys do. One table gives the bindings, the footer and the help. */
#ifndef TUI_INPUT_H
#define TUI_INPUT_H

#include "monitor.h"

/* A key is a character, or this for one of curses' KEY_ codes, which overlap with characters. */
#define FUNCTION_KEY(code) (-(code))

enum {
    KEYS_PER_BINDING = 4,
    ON_LIST = 1 << SCREEN_LIST,
    ON_NAMESPACE = 1 << SCREEN_NAMESPACE,
    ON_STORES = 1 << SCREEN_STORES,
    ON_HELP = 1 << SCREEN_HELP,
    ON_TABLE = ON_HELP << 1,  /* the list, while it is that of the namespaces */
    ON_FILTER = ON_HELP << 2, /* while the filter is being typed, and then nothing else is */
};

struct binding {
    int keys[KEYS_PER_BINDING];
    void (*action)(struct monitor *monitor, int argument);
    int argument;
    unsigned works_on;
    const char *label; /* the keys' names, for the help */
    const char *help;
    unsigned hinted_on;
    const char *hint_key; /* for the footer */
    const char *hint;
};

extern const struct binding bindings[];
extern const size_t binding_count;

/* The ON_ flags that hold now. */
unsigned input_context(const struct monitor *monitor);

void input_press(struct monitor *monitor, int key);

/* A click on the selected line opens it, and one on the sorted column reverses the order. */
void input_click(struct monitor *monitor, int x, int y);

#endif
