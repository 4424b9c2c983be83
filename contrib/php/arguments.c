/* Durations and tags, as PHP programmers write them. */
#include "php_sekali.h"

#include <math.h>

void ext_call_function(const char *name, zval *result, uint32_t count, zval *arguments)
{
    zend_function *function = zend_hash_str_find_ptr(EG(function_table), name, strlen(name));
    if (result)
        ZVAL_NULL(result);
    if (function && !EG(exception))
        zend_call_known_function(function, NULL, NULL, result, count, arguments, NULL);
}

/* A deadline minus the time is often negative, and then means that no time is left. */
static int64_t seconds_to_ms(double seconds)
{
    double ms = seconds * 1000;
    if (ms >= (double)SEKALI_FOREVER)
        return SEKALI_FOREVER;
    return ms > 0 ? (int64_t)ms : 0;
}

/* NAN if PHP cannot tell. */
static double timestamp_of(zval *date)
{
    zval arguments[2];
    zval text;
    ZVAL_COPY_VALUE(&arguments[0], date);
    ZVAL_STRING(&arguments[1], "U.u");
    ext_call_function("date_format", &text, 2, arguments);
    double seconds = Z_TYPE(text) == IS_STRING ? zval_get_double(&text) : NAN;
    zval_ptr_dtor(&text);
    zval_ptr_dtor(&arguments[1]);
    return seconds;
}

/* Months and days differ in length, so an interval is measured from now. */
static double seconds_until(zval *given, bool is_interval)
{
    zval arguments[2];
    ext_call_function("date_create", &arguments[0], 0, NULL);
    double now = timestamp_of(&arguments[0]);
    ZVAL_COPY_VALUE(&arguments[1], given);
    if (is_interval)
        ext_call_function("date_add", NULL, 2, arguments);
    double then = timestamp_of(&arguments[is_interval ? 0 : 1]);
    zval_ptr_dtor(&arguments[0]);
    return then - now + 1e-6; /* so that rounding errors take no millisecond off */
}

static bool is_a(const zval *value, const char *lower_case_name)
{
    const zend_class_entry *class =
        zend_hash_str_find_ptr(CG(class_table), lower_case_name, strlen(lower_case_name));
    return Z_TYPE_P(value) == IS_OBJECT && instanceof_function(Z_OBJCE_P(value), class);
}

/* NAN for what is neither a number, an interval nor a time. */
static double seconds_of(zval *given)
{
    if (Z_TYPE_P(given) == IS_LONG || Z_TYPE_P(given) == IS_DOUBLE)
        return zval_get_double(given);
    bool is_interval = is_a(given, "dateinterval");
    return is_interval || is_a(given, "datetimeinterface") ? seconds_until(given, is_interval)
                                                           : NAN;
}

bool ext_convert_duration(zval *given, uint32_t position, int64_t *ms)
{
    bool is_text = Z_TYPE_P(given) == IS_STRING;
    if (is_text && !ext_has_nul(Z_STR_P(given)) &&
        sekali_parse_duration(Z_STRVAL_P(given), ms) == SEKALI_OK)
        return true;
    double seconds = seconds_of(given);
    if (!isnan(seconds)) {
        *ms = seconds_to_ms(seconds);
        return true;
    }
    zend_argument_error(
        is_text || Z_TYPE_P(given) == IS_DOUBLE ? zend_ce_value_error : zend_ce_type_error,
        position,
        "must be a number of seconds, a duration such as \"1h30m\", a DateInterval or a DateTime");
    return false;
}

static bool check_tag(zval *tag, uint32_t position)
{
    ZVAL_DEREF(tag);
    if (Z_TYPE_P(tag) == IS_STRING || Z_TYPE_P(tag) == IS_LONG)
        return true;
    zend_argument_type_error(position, "must hold only strings and integers as tags, %s given",
                             zend_zval_type_name(tag));
    return false;
}

bool ext_check_tags(zval *tags, uint32_t position)
{
    if (Z_TYPE_P(tags) != IS_ARRAY)
        return check_tag(tags, position);
    zval *tag;
    ZEND_HASH_FOREACH_VAL(Z_ARRVAL_P(tags), tag)
    {
        if (!check_tag(tag, position))
            return false;
    }
    ZEND_HASH_FOREACH_END();
    return true;
}

static void visit_tag(zval *tag, ext_tag_visitor *visit, void *context)
{
    ZVAL_DEREF(tag);
    if (Z_TYPE_P(tag) == IS_STRING) {
        visit(context, Z_STRVAL_P(tag), Z_STRLEN_P(tag));
    } else if (Z_TYPE_P(tag) == IS_LONG) {
        char digits[MAX_LENGTH_OF_LONG + 1];
        const char *text = zend_print_long_to_buf(digits + sizeof digits - 1, Z_LVAL_P(tag));
        visit(context, text, strlen(text));
    }
}

void ext_each_tag(zval *tags, ext_tag_visitor *visit, void *context)
{
    if (Z_TYPE_P(tags) != IS_ARRAY) {
        visit_tag(tags, visit, context);
        return;
    }
    zval *tag;
    ZEND_HASH_FOREACH_VAL(Z_ARRVAL_P(tags), tag)
    {
        visit_tag(tag, visit, context);
    }
    ZEND_HASH_FOREACH_END();
}

bool ext_each_tag_argument(zend_execute_data *execute_data, ext_tag_visitor *visit, void *context)
{
    zval *arguments;
    uint32_t count;
    /* An argument with an unknown name is refused, since ignoring it would invalidate nothing. */
    if (zend_parse_parameters(ZEND_NUM_ARGS(), "*", &arguments, &count) == FAILURE)
        return false;
    for (uint32_t at = 0; at < count; at++) {
        if (!ext_check_tags(&arguments[at], at + 1))
            return false;
    }
    for (uint32_t at = 0; at < count; at++)
        ext_each_tag(&arguments[at], visit, context);
    return true;
}
