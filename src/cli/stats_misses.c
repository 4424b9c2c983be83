/* `sekali stats --misses`: the latest misses and bypasses. */
#include <stdio.h>
#include <stdlib.h>

#include "allocate.h"
#include "escape.h"
#include "json.h"
#include "stats_forms.h"

static int add_miss(void *misses, const sekali_miss_info *miss)
{
    add_item(misses,
             json_pack("{so sf so sb so}", "namespace", text_to_json(miss->name_space),
                       "age_seconds", miss->age_seconds, "compute_seconds",
                       miss->compute_seconds >= 0 ? json_real(miss->compute_seconds) : json_null(),
                       "bypassed", miss->bypassed, "why", text_to_json(miss->why)));
    return 0;
}

static int print_miss(void *count, const sekali_miss_info *miss)
{
    cell age, took;
    char *name = allocated(escape_copy(miss->name_space, KEEP_PRINTABLE));
    char *why = allocated(escape_copy(miss->why, KEEP_PRINTABLE));
    if (!(*(unsigned *)count)++)
        printf("%8s %8s  NAMESPACE: WHY\n", "AGO", "TOOK");
    printf("%8s %8s  %s: %s\n", sekali_format_duration(miss->age_seconds, age),
           miss->compute_seconds >= 0 ? sekali_format_duration(miss->compute_seconds, took) : "-",
           name, why);
    free(name);
    free(why);
    return 0;
}

sekali_result print_misses(sekali *cache, const char *name_space, bool json)
{
    if (json) {
        json_t *misses = allocated(json_array());
        sekali_result result = sekali_list_misses(cache, name_space, add_miss, misses);
        if (result == SEKALI_OK)
            print_document(json_pack("{si sO}", "version", DOCUMENT_VERSION, "misses", misses));
        json_decref(misses);
        return result;
    }
    unsigned count = 0;
    sekali_result result = sekali_list_misses(cache, name_space, print_miss, &count);
    if (result == SEKALI_OK && !count)
        puts("No recent misses.");
    return result;
}
