/* Finds what serialize() and unserialize() would lose without saying so.
 *
 * The value shows resources, which the text has as the number 0. The text shows every class that
 * was written, whatever __sleep() and __serialize() chose. */
#include "php_sekali.h"

#define TOO_DEEP "it is nested more than 4096 deep"

/* ---- The value ---- */

/* Each of these gives the problem, or NULL. */
static const char *value_problem(zval *value, HashTable *seen, int depth);

static const char *table_problem(HashTable *table, HashTable *seen, int depth)
{
    zval *item;
    ZEND_HASH_FOREACH_VAL_IND (table, item) {
        const char *problem = value_problem(item, seen, depth);
        if (problem)
            return problem;
    }
    ZEND_HASH_FOREACH_END();
    return NULL;
}

static bool has_sleep(const zend_class_entry *class)
{
    return zend_hash_exists(&class->function_table, ZSTR_KNOWN(ZEND_STR_SLEEP));
}

/* Such a class is trusted to leave its resources out, and to open them again. */
static bool serializes_itself(const zend_class_entry *class)
{
    return (class->__serialize && class->__serialize->type == ZEND_USER_FUNCTION) ||
           (class->serialize && !class->__serialize) || has_sleep(class);
}

/* A class of PHP's own that keeps its state in C, as SplHeap does, and has no way to save it. */
static bool loses_state(const zend_class_entry *class)
{
    const zend_function *wakeup =
        zend_hash_find_ptr(&class->function_table, ZSTR_KNOWN(ZEND_STR_WAKEUP));
    bool restores = wakeup && (wakeup->type == ZEND_INTERNAL_FUNCTION || has_sleep(class));
    return class->create_object && !class->__serialize && !class->serialize && !restores &&
           !instanceof_function(class, zend_ce_throwable);
}

static const char *object_problem(zend_object *object, HashTable *seen, int depth)
{
    /* The last two are refused later, and may hold the engine's own objects, which have no class.
     */
    if (serializes_itself(object->ce) || object->ce->ce_flags & ZEND_ACC_NOT_SERIALIZABLE ||
        loses_state(object->ce))
        return NULL;
    /* The collector's view includes what containers such as ArrayObject hold. It comes in a shared
     * buffer, which the next object would overwrite. */
    zval *shared;
    int count;
    HashTable *properties = object->handlers->get_gc(object, &shared, &count);
    zval *members = safe_emalloc(count, sizeof *members, 0);
    for (int i = 0; i < count; i++)
        members[i] = shared[i];

    const char *problem = properties ? table_problem(properties, seen, depth) : NULL;
    for (int i = 0; i < count && !problem; i++)
        problem = value_problem(&members[i], seen, depth);
    efree(members);
    return problem;
}

static bool first_visit(const zval *value, HashTable *seen)
{
    /* The low bits of an address are zero, and would crowd the table's buckets. */
    return zend_hash_index_add_empty_element(seen, (uintptr_t)Z_COUNTED_P(value) >> 3) != NULL;
}

static const char *value_problem(zval *value, HashTable *seen, int depth)
{
    /* serialize() has no bound of its own, and would overflow the stack. */
    if (depth > EXT_MAX_DEPTH)
        return TOO_DEEP;
    switch (Z_TYPE_P(value)) {
    case IS_RESOURCE:
        return "it holds a resource";
    case IS_ARRAY:
        return table_problem(Z_ARRVAL_P(value), seen, depth + 1);
    case IS_REFERENCE:
        return first_visit(value, seen) ? value_problem(Z_REFVAL_P(value), seen, depth) : NULL;
    case IS_OBJECT:
        return first_visit(value, seen) ? object_problem(Z_OBJ_P(value), seen, depth + 1) : NULL;
    default:
        return NULL;
    }
}

bool ext_check_value(zval *value, char why[SEKALI_TEXT_SIZE])
{
    HashTable seen;
    zend_hash_init(&seen, 0, NULL, NULL, false);
    const char *problem = value_problem(value, &seen, 0);
    zend_hash_destroy(&seen);
    if (problem)
        strlcpy(why, problem, SEKALI_TEXT_SIZE);
    return !problem;
}

/* ---- The text ---- */

struct span {
    const char *start, *end;
};

struct survey {
    HashTable classes; /* the names met so far */
    struct span whole;
    uint64_t layout;
    bool lacks_property;
    char *why;
};

/* A sum, since the order of the properties does not matter. Their names show their visibility. */
static uint64_t layout_of(const zend_class_entry *class)
{
    uint64_t class_hash = zend_string_hash_val(class->name);
    uint64_t layout = class_hash;
    for (int slot = 0; slot < class->default_properties_count; slot++) {
        const zend_property_info *property = class->properties_info_table[slot];
        if (!property)
            continue;
        uint64_t hash =
            (zend_string_hash_val(property->name) ^ class_hash) * UINT64_C(0x9e3779b97f4a7c15);
        layout += hash ^ hash >> 32;
    }
    return layout;
}

/* Whether an object would come back with a typed property unset, as far as the text shows. */
static bool lacks_property(const zend_class_entry *class, struct span text)
{
    if (class->__unserialize || class->unserialize ||
        zend_hash_str_exists(&class->function_table, ZEND_STRL("__wakeup")))
        return false;
    for (int slot = 0; slot < class->default_properties_count; slot++) {
        const zend_property_info *property = class->properties_info_table[slot];
        if (!property || Z_TYPE(class->default_properties_table[slot]) != IS_UNDEF)
            continue;
        zend_string *quoted = zend_string_concat3("\"", 1, ZSTR_VAL(property->name),
                                                  ZSTR_LEN(property->name), "\";", 2);
        bool is_there = zend_memnstr(text.start, ZSTR_VAL(quoted), ZSTR_LEN(quoted), text.end);
        zend_string_release(quoted);
        if (!is_there)
            return true;
    }
    return false;
}

static bool note_class(struct survey *survey, struct span span)
{
    size_t length = (size_t)(span.end - span.start);
    if (!zend_hash_str_add_empty_element(&survey->classes, span.start, length))
        return true;
    zend_string *name = zend_string_init(span.start, length, false);
    const zend_class_entry *class = zend_lookup_class(name);
    bool is_whole = class && !loses_state(class);
    if (is_whole && survey->whole.start)
        survey->lacks_property |= lacks_property(class, survey->whole);
    if (is_whole)
        survey->layout += layout_of(class);
    else
        snprintf(survey->why, SEKALI_TEXT_SIZE,
                 class ? "serialize() leaves out the content of a %s" : "class %s is not found",
                 ZSTR_VAL(name));
    zend_string_release(name);
    return is_whole;
}

/* Takes `:3:"abc"` or `:3:{abc}` from the start of `text`. */
static bool take_counted(struct span *text, struct span *content)
{
    size_t length = 0;
    const char *at = text->start + 1;
    for (; at < text->end && *at >= '0' && *at <= '9' && length < SIZE_MAX / 16; at++)
        length = length * 10 + (size_t)(*at - '0');
    if (text->end - at < 3 || *at != ':' || length > (size_t)(text->end - at - 3))
        return false;
    *content = (struct span){at + 2, at + 2 + length};
    text->start = content->end + 1;
    return true;
}

/* It passes over what it does not know, so it also reads what a Serializable wrote, which is
 * usually the output of serialize() too. */
static bool survey_text(struct survey *survey, struct span text, int depth)
{
    struct span content;
    while (text.start < text.end && depth <= EXT_MAX_DEPTH) {
        char mark = *text.start++;
        depth += (mark == '{') - (mark == '}');
        bool is_object = mark == 'O' || mark == 'C';
        if ((!is_object && mark != 's' && mark != 'E') || *text.start != ':' ||
            !take_counted(&text, &content) || !is_object || content.start[-1] != '"')
            continue;
        if (!note_class(survey, content) || (mark == 'C' && take_counted(&text, &content) &&
                                             !survey_text(survey, content, depth + 1)))
            return false;
    }
    if (depth > EXT_MAX_DEPTH)
        strlcpy(survey->why, TOO_DEEP, SEKALI_TEXT_SIZE);
    return depth <= EXT_MAX_DEPTH;
}

bool ext_check_serialized(const char *text, size_t size, uint64_t *layout,
                          char why[SEKALI_TEXT_SIZE])
{
    struct survey survey = {.whole = {layout ? NULL : text, text + size}};
    survey.why = why;
    zend_hash_init(&survey.classes, 0, NULL, NULL, false);
    bool is_whole = survey_text(&survey, (struct span){text, text + size}, 0);
    zend_hash_destroy(&survey.classes);
    if (layout)
        *layout = survey.layout;
    if (survey.lacks_property)
        strlcpy(why, "a class in it has gained a property", SEKALI_TEXT_SIZE);
    return is_whole && !survey.lacks_property;
}
