/* Says in PHP's error log why the cache is not caching. It never raises a warning: a handler could
 * turn that into an exception, and display_errors would write it into the page. */
#include "php_sekali.h"

static void log_line(char *line)
{
    /* Names come from users, who must not be able to forge a line of the log. */
    for (char *byte = line; *byte; byte++) {
        if ((unsigned char)*byte < ' ' || *byte == '\x7f')
            *byte = '?';
    }
    php_log_err(line);
}

void ext_log_trouble(struct ext_store *store)
{
    if (!store->trouble[0])
        return;
    char line[2 * SEKALI_TEXT_SIZE];
    snprintf(line, sizeof line, "sekali: %s", store->trouble);
    store->trouble[0] = '\0';
    log_line(line);
}

static bool is_news(zend_ulong notice)
{
    for (size_t i = 0; i < SEKALI_G(notice_count); i++) {
        if (SEKALI_G(notices)[i] == notice)
            return false;
    }
    if (SEKALI_G(notice_count) == EXT_MAX_NOTICES)
        return false;
    SEKALI_G(notices)[SEKALI_G(notice_count)++] = notice;
    return true;
}

static void log_event(const zend_string *name_space, const char *what, const char *why)
{
    char line[2 * SEKALI_TEXT_SIZE];
    snprintf(line, sizeof line, "sekali: %.200s: %s: %s", ZSTR_VAL(name_space), what, why);
    log_line(line);
}

void ext_log_once(const zend_string *name_space, const char *what, const char *why)
{
    /* The reason is left out of the comparison, since it can name another file each time. */
    if (is_news(zend_hash_func(ZSTR_VAL(name_space), ZSTR_LEN(name_space)) ^
                zend_hash_func(what, strlen(what))))
        log_event(name_space, what, why);
}

char *ext_describe_too_large(const struct ext_store *store, size_t size,
                             char text[SEKALI_TEXT_SIZE])
{
    char given[SEKALI_UNIT_TEXT_SIZE];
    char largest[SEKALI_UNIT_TEXT_SIZE];
    char path[SEKALI_TEXT_SIZE / 2];
    uint64_t limit = SEKALI_SMALLEST_STORE;
    while (limit / 2 < size && limit < SEKALI_LARGEST_STORE)
        limit *= 2;
    snprintf(text, SEKALI_TEXT_SIZE,
             "the value has %s, and the store takes up to %s, which is half its limit; "
             "to store it, run: sekali resize -s %s %" PRIu64 "M",
             sekali_format_size(size, given),
             sekali_format_size(sekali_max_value_size(store->handle), largest),
             sekali_format_word(sekali_path(store->handle), path, sizeof path), limit >> 20);
    return text;
}

void ext_describe_exception(zend_object *exception, char text[SEKALI_TEXT_SIZE])
{
    zval scratch;
    const zval *message = zend_read_property_ex(zend_get_exception_base(exception), exception,
                                                ZSTR_KNOWN(ZEND_STR_MESSAGE), true, &scratch);
    snprintf(text, SEKALI_TEXT_SIZE, "%s: %s", ZSTR_VAL(exception->ce->name),
             Z_TYPE_P(message) == IS_STRING ? Z_STRVAL_P(message) : "");
}

void ext_log_failed_refresh(const zend_string *name_space, zend_object *exception)
{
    char why[SEKALI_TEXT_SIZE];
    ext_describe_exception(exception, why);
    log_event(name_space, "served a stale value, since its refresh threw", why);
    OBJ_RELEASE(exception);
}
