#include "survey.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "allocate.h"
#include "message.h"
#include "owner.h"
#include "store_name.h"

static int add_store(void *context, const sekali_store_info *store)
{
    store_list *list = context;
    list->items = grown(list->items, list->count, sizeof *list->items);
    named_store *added = &list->items[list->count++];
    snprintf(added->path, sizeof added->path, "%s", store->path);
    snprintf(added->name, sizeof added->name, "%s", store->name);
    snprintf(added->owner, sizeof added->owner, "%s", store->owner);
    added->uid = store->uid;
    return 0;
}

sekali_result list_stores(store_list *list)
{
    *list = (store_list){0};
    return sekali_list_stores(add_store, list);
}

/* NULL unless the path is that of one of this user's named stores. */
static const char *own_name_in(const char *path)
{
    char directory[sizeof USER_DIRECTORY "4294967295/"];
    int length = snprintf(directory, sizeof directory, USER_DIRECTORY "%u/", geteuid());
    return strncmp(path, directory, length) ? NULL : path + length;
}

static int stop_at_namesake(void *name, const sekali_store_info *store)
{
    return store->uid != geteuid() && !strcmp(store->name, name);
}

bool has_namesake(const char *path)
{
    const char *name = own_name_in(path);
    return name && sekali_list_stores(stop_at_namesake, (void *)name) == SEKALI_INTERRUPTED;
}

void suggest_stores(const char *path)
{
    const char *name = own_name_in(path);
    store_list stores;
    if (!name)
        return;
    /* Whoever named no store may have meant any. */
    bool only_namesakes = strcmp(name, "default") != 0 && has_namesake(path);
    list_stores(&stores);
    for (size_t i = 0; i < stores.count; i++) {
        const named_store *store = &stores.items[i];
        char word[SEKALI_WORD_SIZE(SURVEY_NAME_SIZE)];
        /* A bare name means a store of the user who typed the command, and one with a colon in it
         * would be taken for USER:NAME. */
        bool is_bare = store->uid == geteuid() && !has_changed_user() && !strchr(store->name, ':');
        if (strcmp(store->path, path) != 0 && (!only_namesakes || !strcmp(store->name, name)))
            say("there is another store; choose it with -s %s%s%s", is_bare ? "" : store->owner,
                is_bare ? "" : ":", sekali_format_word(store->name, word, sizeof word));
    }
    free(stores.items);
}

int run_in_child(int (*work)(const char *store, void *context), const char *store, void *context,
                 int output)
{
    int status;
    fflush(stdout);
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0)
        _exit(output >= 0 && dup2(output, STDOUT_FILENO) < 0 ? EXIT_FAILURE : work(store, context));
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) {
        say("cannot start a process for %s: %m", store);
        return EXIT_FAILURE;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

bool store_is_unused(sekali *cache)
{
    sekali_stats *stats;
    bool is_unused = sekali_stats_read(cache, NULL, &stats) == SEKALI_OK && !stats->namespace_count;
    sekali_stats_free(stats);
    return is_unused;
}

static int count_finding(void *count, const sekali_finding *finding)
{
    (void)finding;
    ++*(unsigned *)count;
    return 0;
}

unsigned count_findings(sekali *cache, const char *name_space)
{
    unsigned count = 0;
    sekali_list_findings(cache, name_space, count_finding, &count);
    return count;
}

void read_store(sekali *cache, const char *name_space, store_reading *reading)
{
    sekali_stats *stats;
    memset(reading, 0, offsetof(store_reading, rows));
    snprintf(reading->path, sizeof reading->path, "%s", sekali_path(cache));
    reading->status = sekali_stats_read(cache, name_space, &stats);
    if (reading->status != SEKALI_OK) {
        sekali_status_text(cache, reading->trouble);
        return;
    }
    reading->size_bytes = stats->size_bytes;
    reading->max_size_bytes = stats->max_size_bytes;
    memcpy(reading->totals, stats->counters, sizeof reading->totals);
    for (size_t i = 0; i < stats->namespace_count; i++, reading->row_count++) {
        snprintf(reading->rows[i].name, SURVEY_NAME_SIZE, "%s", stats->namespaces[i].name);
        memcpy(reading->rows[i].counters, stats->namespaces[i].counters, sizeof reading->totals);
        reading->findings += reading->rows[i].findings =
            count_findings(cache, stats->namespaces[i].name);
    }
    sekali_stats_free(stats);
}

typedef struct shared_reading {
    const char *name_space;
    store_reading reading;
} shared_reading;

static int read_as_owner(const char *store, void *context)
{
    shared_reading *shared = context;
    read_store(open_as_owner(store), shared->name_space, &shared->reading);
    return EXIT_SUCCESS;
}

void read_store_in_child(const char *path, const char *name_space, store_reading *reading)
{
    shared_reading *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memset(reading, 0, offsetof(store_reading, rows));
    reading->status = SEKALI_UNUSABLE;
    snprintf(reading->trouble, sizeof reading->trouble, "store %s: it could not be read", path);
    if (shared == MAP_FAILED)
        return;
    shared->name_space = name_space;
    if (run_in_child(read_as_owner, path, shared, -1) == EXIT_SUCCESS)
        *reading = shared->reading;
    munmap(shared, sizeof *shared);
}
