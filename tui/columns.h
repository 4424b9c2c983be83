/* The columns of the namespace table. One table serves sorting, drawing and the help. */
#ifndef TUI_COLUMNS_H
#define TUI_COLUMNS_H

#include "format.h"
#include "model.h"

enum column_id {
    COLUMN_NAME,
    COLUMN_HIT_RATE,
    COLUMN_MISS_RATE,
    COLUMN_UNIQUE_RATE,
    COLUMN_WRITE_RATE,
    COLUMN_RATIO_NOW,
    COLUMN_RATIO,
    COLUMN_LOOKUPS,
    COLUMN_UNIQUE,
    COLUMN_EXPIRED,
    COLUMN_EVICTED,
    COLUMN_BYPASSED,
    COLUMN_ENTRIES,
    COLUMN_SIZE,
    COLUMN_COMPUTE,
    COLUMN_SAVED,
    COLUMN_FLIGHTS,
    COLUMN_COUNT
};

struct column {
    const char *title;
    int width;
    int rank; /* on a narrow screen, the higher ranks are left out */
    enum style style;
    int argument;
    double (*value)(const struct model *model, const struct row *row, int argument);
    const char *help; /* NULL: `argument` is a counter, and the library describes it */
};

extern const struct column table_columns[COLUMN_COUNT];

/* Not for COLUMN_NAME. */
double column_value(enum column_id id, const struct model *model, const struct row *row);

const char *column_help(enum column_id id);

#endif
