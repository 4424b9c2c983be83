/* --explain: says what a run would do and why, and lists what the stored result depends on. */
#include <stdio.h>
#include <stdlib.h>

#include "escape.h"
#include "job.h"
#include "message.h"
#include "outcome.h"

static void print_row(const char *label, const char *text)
{
    char *safe = allocated(escape_copy(text, KEEP_PRINTABLE));
    printf("%-9s %s\n", label, safe);
    free(safe);
}

static int print_input(void *context, const sekali_input_info *input)
{
    (void)context;
    print_row(input->kind, input->name);
    return 0;
}

static void print_list(const char *label, const text_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        print_row(label, list->items[i]);
}

int job_explain(job *self)
{
    const run_settings *settings = self->settings;
    char text[ESCAPED_SIZE(SEKALI_TEXT_SIZE)], age[SEKALI_UNIT_TEXT_SIZE];
    sekali_result result = self->trouble.text[0] ? SEKALI_BYPASS : job_predict(self);
    const char *why = result == SEKALI_BYPASS ? self->trouble.text
                      : self->refusal.text[0] ? self->refusal.text
                                              : self->report.why;
    if (result == SEKALI_HIT)
        printf("HIT: %sstored %s ago\n", self->report.stale ? "stale; " : "",
               sekali_format_duration(self->report.age_seconds, age));
    else
        printf("%s: %s\n", result == SEKALI_MISS ? "MISS" : "BYPASS",
               escape_text(why, KEEP_PRINTABLE, text, sizeof text));
    print_list("declared", &settings->files);
    print_list("declared", &settings->globs);
    print_list("restored", &settings->outputs);
    if (result != SEKALI_BYPASS)
        job_list_inputs(self, print_input);
    job_close(self);
    return finish_output(EXIT_SUCCESS);
}
