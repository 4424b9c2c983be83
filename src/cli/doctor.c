/* sekali doctor: prints the library's findings. It exits 0 only if it looked and found none. */
#include <inttypes.h>
#include <stdlib.h>

#include "all_stores.h"
#include "escape.h"
#include "json.h"
#include "message.h"
#include "outcome.h"
#include "owner.h"
#include "subcommands.h"

typedef struct examination {
    bool json, all_stores;
    const char *name_space;
    unsigned count;
    json_t *findings;
} examination;

static void put_ratio(json_t *object, const char *name, double ratio)
{
    if (ratio >= 0)
        put_member(object, name, json_real(ratio));
}

static json_t *finding_to_json(const sekali_finding *finding)
{
    json_t *object = json_object();
    put_member(object, "namespace", text_to_json(finding->name_space));
    put_member(object, "kind", text_to_json(finding->kind));
    put_member(object, "message", text_to_json(finding->message));
    put_member(object, "advice", text_to_json(finding->advice));
    if (finding->command)
        put_member(object, "command", text_to_json(finding->command));
    if (finding->field_count) {
        json_t *fields = json_array();
        for (size_t i = 0; i < finding->field_count; i++)
            add_item(fields, text_to_json(finding->fields[i]));
        put_member(object, "fields", fields);
    }
    put_ratio(object, "hit_ratio", finding->hit_ratio);
    put_ratio(object, "hit_ratio_without", finding->hit_ratio_without);
    return object;
}

static void print_paragraph(const char *label, const char *text)
{
    char *safe = allocated(escape_copy(text, KEEP_PRINTABLE));
    print_wrapped(safe, printf("  %-9s", label));
    free(safe);
}

static int take_finding(void *context, const sekali_finding *finding)
{
    examination *exam = context;
    exam->count++;
    if (exam->json) {
        add_item(exam->findings, finding_to_json(finding));
        return 0;
    }
    char *name = allocated(escape_copy(finding->name_space, KEEP_PRINTABLE));
    printf("%s%s: %s\n", exam->count > 1 ? "\n" : "", name, finding->kind);
    free(name);
    print_paragraph("Found:", finding->message);
    print_paragraph("To do:", finding->advice);
    /* On one line however long, so that it can be pasted. */
    if (finding->command)
        printf("  %-9s%s\n", "Run:", finding->command);
    return 0;
}

/* The lookups tell a healthy cache from one that nothing uses. */
static sekali_result print_all_clear(sekali *cache, const examination *exam)
{
    const char *name_space = exam->name_space;
    sekali_stats *stats;
    sekali_result result = sekali_stats_read(cache, name_space, &stats);
    if (result != SEKALI_OK)
        return result;
    uint64_t lookups = stats->counters[SEKALI_LOOKUPS];
    if (lookups)
        printf("No findings, with %.1f%% hits in %" PRIu64 " lookup%s.\n",
               100.0 * stats->counters[SEKALI_HITS] / lookups, lookups, lookups == 1 ? "" : "s");
    else
        puts("No findings, and no lookups yet.");
    if (!exam->all_stores && store_is_unused(cache) && has_namesake(sekali_path(cache)))
        suggest_stores(sekali_path(cache));
    sekali_stats_free(stats);
    return SEKALI_OK;
}

static int examine(const char *store, void *settings)
{
    examination exam = *(const examination *)settings;
    sekali *cache = open_as_owner(store);
    if (exam.all_stores && sekali_status(cache) == SEKALI_NO_STORE)
        return conclude(cache, "examine the store", SEKALI_OK);
    if (!exam.all_stores)
        warn_if_unknown(cache, exam.name_space);
    exam.findings = json_array();
    sekali_result result = sekali_list_findings(cache, exam.name_space, take_finding, &exam);
    if (result == SEKALI_OK && exam.json)
        print_document(
            json_pack("{si sO}", "version", DOCUMENT_VERSION, "findings", exam.findings));
    else if (result == SEKALI_OK && !exam.count)
        result = print_all_clear(cache, &exam);
    json_decref(exam.findings);
    if (result == SEKALI_OK)
        warn_of_trouble(cache);
    int status = conclude(cache, "examine the store", result);
    return exam.count ? EXIT_FAILURE : status;
}

static int doctor_main(int argc, char **argv)
{
    examination exam = {0};
    arguments given = parse_arguments(&doctor_subcommand, argc, argv, &exam);
    exam.name_space = given.name_space;
    return exam.all_stores ? for_all_stores(&doctor_subcommand, &given, exam.json, examine, &exam)
                           : examine(given.store, &exam);
}

static const option_spec doctor_options[] = {
    {0, "json", NULL, OPTION_FLAG, offsetof(examination, json), "print the findings as JSON"},
    ALL_STORES_OPTION(examination),
    {0},
};

const subcommand doctor_subcommand = {
    .name = "doctor",
    .summary = "say where the cache is useless, and why",
    .details = "Exits 1 if there are findings, or if the store cannot be examined.\n",
    .options = doctor_options,
    .main = doctor_main,
};
