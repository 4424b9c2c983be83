/* The table of nodes, and the reports that are not about paths. */
#include "list.h"

#include "facts.h"
#include "system/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

enum { FIRST_BUCKETS = 64 };

sekali_inputs *sekali_inputs_new(sekali_inputs *enclosing)
{
    sekali_inputs *inputs = calloc(1, sizeof *inputs);
    if (!inputs) {
        sekali_inputs_reject(enclosing, sekali_describe(SEKALI_NO_MEMORY));
        return NULL;
    }
    pthread_mutex_init(&inputs->lock, NULL);
    inputs->enclosing = enclosing;
    inputs->end = &inputs->first;
    inputs->expires_ms = SEKALI_FOREVER;
    inputs->root = getcwd(NULL, 0);
    if (!inputs->root)
        key_fail(&inputs->error, SEKALI_INPUTS_UNKNOWN, "the working directory has no path");
    return inputs;
}

void sekali_inputs_free(sekali_inputs *inputs)
{
    if (!inputs)
        return;
    if (inputs->outside[0] && !inputs->outside_is_covered)
        sekali_inputs_outside(inputs->enclosing, inputs->outside);
    for (struct node *node = inputs->first, *next; node; node = next) {
        next = node->next;
        free(node->seen.data);
        free(node);
    }
    pthread_mutex_destroy(&inputs->lock);
    free(inputs->buckets);
    free(inputs->root);
    free(inputs->ignored.data);
    free(inputs->restored.data);
    free(inputs->others.data);
    free(inputs->tags.data);
    free(inputs);
}

static struct node **bucket_of(const sekali_inputs *inputs, const char *path)
{
    return &inputs->buckets[XXH3_64bits(path, strlen(path)) & (inputs->bucket_count - 1)];
}

static void link_node(sekali_inputs *inputs, struct node *node)
{
    struct node **bucket = bucket_of(inputs, node->path);
    node->next_in_bucket = *bucket;
    *bucket = node;
}

static bool make_room(sekali_inputs *inputs)
{
    if (inputs->node_count >= SEKALI_MAX_FOUND_PATHS)
        return key_fail(&inputs->error, SEKALI_INPUT_TOO_LARGE, "it used more than %d paths",
                        SEKALI_MAX_FOUND_PATHS);
    if (inputs->node_count < inputs->bucket_count)
        return true;
    size_t count = inputs->bucket_count ? 4 * inputs->bucket_count : FIRST_BUCKETS;
    struct node **buckets = calloc(count, sizeof(struct node *));
    if (!buckets)
        return key_fail_memory(&inputs->error);
    free(inputs->buckets);
    inputs->buckets = buckets;
    inputs->bucket_count = count;
    for (struct node *node = inputs->first; node; node = node->next)
        link_node(inputs, node);
    return true;
}

struct node *list_find(const sekali_inputs *inputs, const char *path)
{
    struct node *node = inputs->buckets ? *bucket_of(inputs, path) : NULL;
    while (node && strcmp(node->path, path) != 0)
        node = node->next_in_bucket;
    return node;
}

struct node *list_node(sekali_inputs *inputs, struct node *parent, const char *path)
{
    struct node *node = list_find(inputs, path);
    if (node || !make_room(inputs))
        return node;
    size_t size = strlen(path) + 1;
    if (!(node = calloc(1, sizeof *node + size))) {
        key_fail_memory(&inputs->error);
        return NULL;
    }
    memcpy(node->path, path, size);
    node->parent = parent;
    node->is_ignored = patterns_match(&inputs->ignored, path);
    facts_status(path, &node->before);
    if (S_ISLNK(node->before.st_mode))
        facts_of_link(path, node->digest);
    link_node(inputs, node);
    *inputs->end = node;
    inputs->end = &node->next;
    inputs->node_count++;
    return node;
}

bool is_same_file(const struct stat *before, const struct stat *now)
{
    return before->st_mode == now->st_mode && same_stat_hash(stamp_of(before), stamp_of(now));
}

void node_look(struct node *node, struct stat *now)
{
    enum { TRIED = SEKALI_PATH_REPLACE | SEKALI_PATH_MOVE_IN };
    const struct stat *before = &node->before;
    facts_status(node->path, now);
    if (!before->st_mode || !(node->access & TRIED) || node->later_access)
        return;
    /* A directory's stamp moves with its names, which have nodes of their own. */
    if (is_same_file(before, now) || (S_ISDIR(before->st_mode) && before->st_mode == now->st_mode &&
                                      before->st_ino == now->st_ino))
        node->access =
            (node->access & ~TRIED) | SEKALI_PATH_PROBE |
            (S_ISREG(now->st_mode) ? SEKALI_PATH_EDIT : 0); /* in case it is still to come */
}

static bool has_item(const struct buffer *list, const struct item *wanted)
{
    struct items items = items_in(list->data, list->size);
    for (struct item item; items_next(&items, &item);)
        if (item.kind == wanted->kind && item.size == wanted->size &&
            strcmp(item.name, wanted->name) == 0 && memcmp(item.data, wanted->data, item.size) == 0)
            return true;
    return false;
}

void list_add_item(sekali_inputs *inputs, struct item item)
{
    for (; inputs; inputs = inputs->enclosing) {
        pthread_mutex_lock(&inputs->lock);
        if (!has_item(&inputs->others, &item) && !items_add(&inputs->others, item))
            key_fail_memory(&inputs->error);
        pthread_mutex_unlock(&inputs->lock);
    }
}

static void use_store(sekali_inputs *inputs, uint64_t store, enum store_use use)
{
    for (; inputs; inputs = inputs->enclosing) {
        pthread_mutex_lock(&inputs->lock);
        inputs->store = inputs->store_use != STORE_UNUSED && inputs->store != store ? 0 : store;
        inputs->store_use = use > inputs->store_use ? use : inputs->store_use;
        pthread_mutex_unlock(&inputs->lock);
    }
}

void list_use_store(sekali_inputs *inputs, uint64_t store)
{
    use_store(inputs, store, STORE_CHECKS_IT);
}

void list_add_tags(sekali_inputs *inputs, uint64_t store, struct tags tags)
{
    bool has_callers_tag = false;
    for (size_t i = 0; i < tags.count; i++)
        has_callers_tag |= !tag_is_of_namespace(tags.hashes[i]);
    if (tags.count > 0)
        use_store(inputs, store, has_callers_tag ? STORE_CHECKS_IT : STORE_MAY_CLEAR_IT);
    for (; inputs && tags.count > 0; inputs = inputs->enclosing) {
        pthread_mutex_lock(&inputs->lock);
        tags_add(&inputs->tags, tags, &inputs->error);
        pthread_mutex_unlock(&inputs->lock);
    }
}

sekali_result list_give_tags(sekali_inputs *inputs, uint64_t store, sekali_key *key)
{
    pthread_mutex_lock(&inputs->lock);
    if (inputs->store_use == STORE_MAY_CLEAR_IT && inputs->store != store)
        list_note_outside(inputs, "used ", "a result of another store");
    if (inputs->store_use == STORE_CHECKS_IT && inputs->store != store)
        key_fail(&inputs->error, SEKALI_INPUTS_UNKNOWN,
                 "it used a tag or a value of another store");
    /* Its own namespace is cleared without a tag, and must not end itself as a dependent. */
    struct tags tags = tags_in(&inputs->tags);
    uint64_t own = tags.count ? key_namespace_tag(key) : 0;
    for (size_t i = 0; i < tags.count; i++) {
        if (tags.hashes[i] != own && tags.hashes[i] != tag_of_dependents(own))
            key_add_tags(key, (struct tags){&tags.hashes[i], 1});
    }
    sekali_result result = inputs->error.status;
    pthread_mutex_unlock(&inputs->lock);
    return result == SEKALI_OK ? sekali_key_status(key) : result;
}

void sekali_inputs_variable(sekali_inputs *inputs, const char *name, const char *value)
{
    unsigned char digest[SEKALI_DIGEST_SIZE];
    size_t size = facts_of_variable(value, digest);
    list_add_item(inputs, (struct item){FOUND_VARIABLE, 0, name, digest, size});
}

void list_note_outside(sekali_inputs *inputs, const char *verb, const char *object)
{
    if (!inputs->outside[0])
        snprintf(inputs->outside, sizeof inputs->outside, "%s%.200s", verb, object);
}

/* The enclosing list hears of it when this one is freed, unless a TTL has covered it by then. */
void sekali_inputs_outside(sekali_inputs *inputs, const char *what)
{
    if (!inputs)
        return;
    pthread_mutex_lock(&inputs->lock);
    list_note_outside(inputs, "", *what ? what : "used the outside world");
    pthread_mutex_unlock(&inputs->lock);
}

static int64_t now_ms(void)
{
    return clock_ms(CLOCK_BOOTTIME);
}

void sekali_inputs_expire(sekali_inputs *inputs, int64_t ttl_ms)
{
    int64_t expires_ms;
    if (__builtin_add_overflow(now_ms(), ttl_ms, &expires_ms))
        return;
    for (; inputs; inputs = inputs->enclosing) {
        pthread_mutex_lock(&inputs->lock);
        if (expires_ms < inputs->expires_ms)
            inputs->expires_ms = expires_ms;
        pthread_mutex_unlock(&inputs->lock);
    }
}

int64_t sekali_inputs_ttl(sekali_inputs *inputs)
{
    if (!inputs)
        return SEKALI_FOREVER;
    pthread_mutex_lock(&inputs->lock);
    int64_t expires_ms = inputs->expires_ms, now = now_ms();
    pthread_mutex_unlock(&inputs->lock);
    return expires_ms == SEKALI_FOREVER ? SEKALI_FOREVER : expires_ms > now ? expires_ms - now : 0;
}

void sekali_inputs_reject(sekali_inputs *inputs, const char *reason)
{
    for (; inputs; inputs = inputs->enclosing) {
        pthread_mutex_lock(&inputs->lock);
        key_fail(&inputs->error, SEKALI_INPUTS_UNKNOWN, "%s", reason);
        pthread_mutex_unlock(&inputs->lock);
    }
}

static void add_pattern(sekali_inputs *inputs, struct buffer *patterns, const char *pattern)
{
    pthread_mutex_lock(&inputs->lock);
    if (inputs->root && !patterns_add(patterns, inputs->root, pattern))
        key_fail(&inputs->error, SEKALI_INPUTS_UNKNOWN, "cannot resolve %s", pattern);
    pthread_mutex_unlock(&inputs->lock);
}

void sekali_inputs_ignore(sekali_inputs *inputs, const char *pattern)
{
    if (inputs)
        add_pattern(inputs, &inputs->ignored, pattern);
}

void sekali_inputs_restored(sekali_inputs *inputs, const char *path)
{
    if (inputs)
        add_pattern(inputs, &inputs->restored, path);
}

void sekali_inputs_anchor(sekali_inputs *inputs, sekali_anchor anchor)
{
    if (!inputs)
        return;
    pthread_mutex_lock(&inputs->lock);
    inputs->anchor = anchor;
    pthread_mutex_unlock(&inputs->lock);
}

sekali_result sekali_inputs_status(const sekali_inputs *inputs)
{
    return inputs ? inputs->error.status : SEKALI_NO_MEMORY;
}

const char *sekali_inputs_status_text(const sekali_inputs *inputs)
{
    return inputs ? inputs->error.text : sekali_describe(SEKALI_NO_MEMORY);
}

sekali_result sekali_inputs_list(sekali_inputs *inputs, sekali_input_visitor *visit, void *context)
{
    if (!inputs)
        return SEKALI_NO_MEMORY;
    pthread_mutex_lock(&inputs->lock);
    sekali_result result = inputs->error.status;
    for (const struct node *node = inputs->first; node && !result; node = node->next) {
        unsigned python = node->lists_bytecode ? 0 : SEKALI_PATH_BY_PYTHON;
        sekali_input_info info = {node->access & WRITES ? "output" : "path", node->path,
                                  node->access | SEKALI_PATH_NOFOLLOW |
                                      (node->access & SEKALI_PATH_LIST ? python : 0)};
        if (node->access && visit(context, &info))
            result = SEKALI_INTERRUPTED;
    }
    struct tags tags = tags_in(&inputs->tags);
    for (size_t i = 0; i < tags.count && !result; i++) {
        char name[sizeof "0123456789abcdef 0123456789abcdef"];
        snprintf(name, sizeof name, "%" PRIx64 " %" PRIx64, inputs->store, tags.hashes[i]);
        if (visit(context, &(sekali_input_info){"tag", name, 0}))
            result = SEKALI_INTERRUPTED;
    }
    pthread_mutex_unlock(&inputs->lock);
    return result;
}

void sekali_inputs_listed_tag(sekali_inputs *inputs, const char *name)
{
    char *rest;
    uint64_t store = strtoull(name, &rest, 16);
    list_add_tags(inputs, store, (struct tags){&(uint64_t){strtoull(rest, NULL, 16)}, 1});
}
