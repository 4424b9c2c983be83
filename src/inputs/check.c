/* One lstat() for each path comes first, and files are hashed only if all of those agree. */
#include "check.h"

#include "digests.h"
#include "facts.h"
#include "hard_links.h"
#include "patterns.h"
#include "process.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct checking {
    struct check *check;
    struct buffer facts;
    struct buffer ignored, left_out; /* patterns; the second also has the restored paths */
    struct buffer expected;          /* of struct item, one for each of `files` */
    struct scan files;
    struct hard_links links;
    struct viewpoint view;
    struct key_error error;
    char root[PATH_MAX]; /* empty until it is needed */
};

static const char *root_of(struct checking *state)
{
    if (!state->root[0] && !getcwd(state->root, sizeof state->root))
        strcpy(state->root, "/");
    return state->root;
}

static bool differs(struct checking *state, const char *before, const char *name, const char *after)
{
    snprintf(state->check->why, sizeof state->check->why, "%s%.400s%s", before,
             path_shown(name, root_of(state)), after);
    bool is_change = !strcmp(after, " changed") && (!*before || *before == '$');
    state->check->changed_name_size = is_change ? strlen(state->check->why) - strlen(after) : 0;
    return false;
}

static bool is_subset(const struct buffer *names, const struct item *item)
{
    size_t known = 0;
    for (size_t at = 0; at < names->size; at += SEKALI_DIGEST_SIZE) {
        while (known + SEKALI_DIGEST_SIZE <= item->size &&
               memcmp(item->data + known, names->data + at, SEKALI_DIGEST_SIZE) != 0)
            known += SEKALI_DIGEST_SIZE;
        if (known + SEKALI_DIGEST_SIZE > item->size)
            return false;
    }
    return true;
}

/* Both hold the facts of a FOUND_KIND: the mode, and then the owner. */
static bool may_be_restored_over(const struct item *item, const struct buffer *facts,
                                 mode_t present)
{
    uint64_t left;
    if (item->size != facts->size)
        return false;
    memcpy(&left, item->data, sizeof left);
    left = le64toh(left);
    if (memcmp(item->data + sizeof left, facts->data + sizeof left, item->size - sizeof left) != 0)
        return false;
    return present == left ||
           (item->flags & ITEM_SETS_MODE && S_ISREG(present) && present & S_IWUSR);
}

static bool facts_agree(struct checking *state, const struct item *item, const struct stat *now)
{
    const struct buffer *facts = &state->facts;
    state->view.ignored = item->kind == FOUND_NAMES ? &state->ignored : &state->left_out;
    if (!facts_of(item, now, &state->view, &state->facts))
        return false;
    if (item->kind == FOUND_KIND && item->flags & ITEM_RESTORED)
        return may_be_restored_over(item, facts, now->st_mode) &&
               (S_ISDIR(now->st_mode) || now->st_nlink == 1);
    if (item->kind == FOUND_NAMES)
        return is_subset(facts, item);
    size_t digest_size = item->kind == FOUND_CONTENT ? SEKALI_DIGEST_SIZE : 0;
    if (digest_size && item->flags & ITEM_RESTORED)
        return item->size >= digest_size;
    return item->size == facts->size + digest_size &&
           (!facts->size || memcmp(item->data, facts->data, facts->size) == 0);
}

static void note_time(struct check *check, const struct item *item, const struct stat *now)
{
    int64_t modified = nanoseconds(now->st_mtim);
    if (!S_ISREG(now->st_mode) || item->flags & ITEM_RESTORED)
        return;
    if (!(item->flags & ITEM_OUTPUT) && modified > check->newest_input_ns)
        check->newest_input_ns = modified;
    if (item->flags & ITEM_OUTPUT && modified < check->oldest_output_ns)
        check->oldest_output_ns = modified;
}

static bool check_path(struct checking *state, const struct item *item)
{
    struct stat now;
    facts_status(item->name, &now);
    if (!now.st_mode && item->flags & ITEM_RESTORED)
        return true;
    if (!facts_agree(state, item, &now)) {
        bool is_listing = item->kind == FOUND_LISTING || item->kind == FOUND_NAMES;
        if (item->kind == FOUND_ABSENT || item->kind == FOUND_EXISTENCE || !now.st_mode)
            return differs(state, "", item->name, now.st_mode ? " appeared" : " is gone");
        return differs(state, is_listing ? "the names in " : "", item->name, " changed");
    }
    if (item->kind == FOUND_EXISTENCE || item->kind == FOUND_XATTRS)
        return true;
    note_time(state->check, item, &now);
    return (hard_links_note(&state->links, item, &now) &&
            (item->kind != FOUND_CONTENT ||
             (scan_add_file(&state->files, item->name, &now) &&
              buffer_append(&state->expected, item, sizeof *item)))) ||
           differs(state, "no memory to check ", item->name, "");
}

static bool check_variable(struct checking *state, const struct item *item)
{
    unsigned char digest[SEKALI_DIGEST_SIZE];
    size_t size = facts_of_variable(getenv(item->name), digest);
    return (size == item->size && memcmp(digest, item->data, size) == 0) ||
           differs(state, "$", item->name, " changed");
}

static bool check_process(struct checking *state, const struct item *item)
{
    unsigned char digest[SEKALI_DIGEST_SIZE];
    return (item->size == sizeof digest && process_facts(item->name, digest) &&
            memcmp(digest, item->data, sizeof digest) == 0) ||
           differs(state, "the ", item->name, " changed");
}

static bool add_pattern(struct checking *state, const struct item *item)
{
    char path[PATH_MAX];
    const char *pattern = pattern_floats(item->name) ? item->name : path;
    bool added = path_join(root_of(state), item->name, path) &&
                 buffer_append(&state->left_out, pattern, strlen(pattern) + 1) &&
                 (item->flags & ITEM_RESTORED ||
                  buffer_append(&state->ignored, pattern, strlen(pattern) + 1));
    return added || differs(state, "cannot resolve ", item->name, "");
}

static bool check_item(struct checking *state, const struct item *item)
{
    const struct input_services *services = state->check->services;
    switch (item->kind) {
    case FOUND_VARIABLE:
        return check_variable(state, item);
    case FOUND_PROCESS:
        return check_process(state, item);
    case FOUND_RESULT:
        return services->result_holds(services->keys.cache, item->data, item->size) ||
               differs(state, "a value in the namespace ", item->name, " changed");
    case FOUND_IGNORED:
        return add_pattern(state, item);
    case FOUND_OUTSIDE:
        return state->check->covers_outside ||
               differs(state, "the stored result needs a TTL: it ", item->name, "");
    case FOUND_LISTING:
    case FOUND_EXISTENCE:
    case FOUND_HARD_LINKS:
    case FOUND_ALTERED:
        return true; /* see check_last() */
    default:
        return check_path(state, item);
    }
}

static bool has_digest(const struct item *item, const unsigned char *digest)
{
    return item->kind == FOUND_CONTENT && item->size >= SEKALI_DIGEST_SIZE &&
           memcmp(item->data + item->size - SEKALI_DIGEST_SIZE, digest, SEKALI_DIGEST_SIZE) == 0;
}

/* Whether the file is another variant's product, and the computation is known to replace those. */
static bool is_replaceable(const struct check *check, const struct item *item,
                           const unsigned char *digest)
{
    for (size_t at = 0; item->flags & ITEM_RESTORED && at < check->variant_count; at++) {
        struct items items = check->variants[at];
        for (struct item other; items_next(&items, &other);)
            if (other.flags & ITEM_RESTORED && (other.flags | item->flags) & ITEM_OVERWROTE &&
                has_digest(&other, digest) && strcmp(other.name, item->name) == 0)
                return true;
    }
    return false;
}

static bool check_contents(struct checking *state)
{
    const struct item *expected = (const struct item *)state->expected.data;
    if (state->expected.size && !digests_read(&state->files, state->check->services))
        return differs(state, "", state->error.text, "");
    for (size_t at = 0; at < state->expected.size / sizeof *expected; at++) {
        const unsigned char *digest = entries_of(&state->files)[at].digest;
        if (!has_digest(&expected[at], digest) &&
            !is_replaceable(state->check, &expected[at], digest))
            return differs(state, "", expected[at].name, " changed");
    }
    return true;
}

/* These come last, since a miss that names a file tells the user more. */
static bool check_last(struct checking *state, struct items items)
{
    const char *altered = NULL;
    uint64_t links = 0;
    for (struct item item; items_next(&items, &item);) {
        if ((item.kind == FOUND_LISTING ||
             (item.kind == FOUND_EXISTENCE && !state->check->waited)) &&
            !check_path(state, &item))
            return false;
        if (item.kind == FOUND_ALTERED && !altered)
            altered = item.name;
        if (item.kind == FOUND_HARD_LINKS && item.size == sizeof links)
            memcpy(&links, item.data, sizeof links);
    }
    if (links != hard_links_hash(&state->links))
        return differs(state, "the hard links among ", "its files", " changed");
    return !altered || state->check->waited ||
           differs(state, "the last run looked at ", altered, " and then changed it");
}

enum verdict { HOLDS, DIFFERS, MOVED_MEANWHILE };

static enum verdict check_once(struct check *check, struct items items)
{
    struct checking state;
    memset(&state, 0, offsetof(struct checking, root) + 1);
    state.check = check;
    state.view = facts_viewpoint();
    state.view.root = state.root;
    state.files = (struct scan){.base = AT_FDCWD, .error = &state.error};
    check->newest_input_ns = 0;
    check->oldest_output_ns = INT64_MAX;

    struct items rest = items;
    bool holds = true;
    for (struct item item; holds && items_next(&rest, &item);)
        holds = check_item(&state, &item);
    holds = holds &&
            (rest.next == rest.end || differs(&state, "", "the list of inputs", " is damaged")) &&
            check_contents(&state) && check_last(&state, items);
    free(state.facts.data);
    free(state.ignored.data);
    free(state.left_out.data);
    free(state.expected.data);
    free(state.links.files.data);
    scan_free(&state.files);
    return holds ? HOLDS : state.error.status == SEKALI_INPUT_CHANGED ? MOVED_MEANWHILE : DIFFERS;
}

/* Other hits may be restoring or dating the very files that are hashed here. */
bool check_items(struct check *check, struct items items)
{
    enum { ATTEMPTS = 8 };
    enum verdict verdict = MOVED_MEANWHILE;
    for (int attempt = 0; attempt < ATTEMPTS && verdict == MOVED_MEANWHILE; attempt++)
        verdict = check_once(check, items);
    return verdict == HOLDS;
}

void check_touch_outputs(struct items items)
{
    /* One time for all, so that no output is older than another. */
    struct timespec now[2] = {{.tv_nsec = UTIME_OMIT}};
    clock_gettime(CLOCK_REALTIME, &now[1]);
    for (struct item item; items_next(&items, &item);)
        if (item.kind == FOUND_CONTENT &&
            (item.flags & (ITEM_OUTPUT | ITEM_RESTORED)) == ITEM_OUTPUT)
            utimensat(AT_FDCWD, item.name, now, AT_SYMLINK_NOFOLLOW);
}
