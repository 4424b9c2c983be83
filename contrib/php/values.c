/* Turns PHP values into bytes and back. A string is its own bytes, and an integer its digits. All
 * else goes through PHP's serializer, followed by the layout of its classes if it has any. A value
 * that would not come back as it went in is refused, without a warning or an exception that the
 * application could see. */
#include "php_sekali.h"

#include <ext/standard/php_var.h>
#include <zend_smart_str.h>

#define MISSING_CLASS_FUNCTION "Sekali\\refuse_missing_class"
#define MISSING_CLASS_SETTING "unserialize_callback_func"

#if PHP_VERSION_ID >= 80600
typedef zend_string function_name;
#define OUR_HANDLER() zend_string_init_interned(ZEND_STRL(MISSING_CLASS_FUNCTION), false)
#define CONFIGURED_HANDLER() zend_ini_str(ZEND_STRL(MISSING_CLASS_SETTING), false)
#else
typedef char function_name;
static char missing_class_function[] = MISSING_CLASS_FUNCTION;
#define OUR_HANDLER() missing_class_function
#define CONFIGURED_HANDLER() INI_STR(MISSING_CLASS_SETTING)
#endif

enum { LAYOUT_TEXT_SIZE = sizeof "#0123456789abcdef" };

/* The serializer's state and settings, which the application must neither affect nor see change. */
struct surroundings {
    int error_reporting;
    int handled_errors;
    zend_long precision;
    function_name *missing_class_handler;
    unsigned lock;
    unsigned serialize_level;
    unsigned unserialize_level;
    struct php_serialize_data *serialize_data;
    struct php_unserialize_data *unserialize_data;
};

static struct surroundings current_surroundings(void)
{
    return (struct surroundings){
        .error_reporting = EG(error_reporting),
        .handled_errors = EG(user_error_handler_error_reporting),
        .precision = PG(serialize_precision),
        .missing_class_handler = PG(unserialize_callback_func),
        .lock = BG(serialize_lock),
        .serialize_level = BG(serialize).level,
        .unserialize_level = BG(unserialize).level,
        .serialize_data = BG(serialize).data,
        .unserialize_data = BG(unserialize).data,
    };
}

static void set_surroundings(const struct surroundings *wanted)
{
    EG(error_reporting) = wanted->error_reporting;
    EG(user_error_handler_error_reporting) = wanted->handled_errors;
    PG(serialize_precision) = wanted->precision;
    PG(unserialize_callback_func) = wanted->missing_class_handler;
    BG(serialize_lock) = wanted->lock;
    BG(serialize).level = wanted->serialize_level;
    BG(unserialize).level = wanted->unserialize_level;
    BG(serialize).data = wanted->serialize_data;
    BG(unserialize).data = wanted->unserialize_data;
}

static void restore_surroundings(struct surroundings outer)
{
    /* An ini_set() in __wakeup() may have freed the name that was saved. */
    if (PG(unserialize_callback_func) != OUR_HANDLER())
        outer.missing_class_handler = CONFIGURED_HANDLER();
    set_surroundings(&outer);
}

typedef bool converter(zval *value, void *bytes, char why[SEKALI_TEXT_SIZE]);

/* Runs `convert` in silence, with exact floats, with a missing class as an error, and apart from
 * any serialize() in progress, whose back references would otherwise leak into ours. */
static bool convert_alone(converter *convert, zval *value, void *bytes, char why[SEKALI_TEXT_SIZE])
{
    const struct surroundings outer = current_surroundings();
    set_surroundings(&(struct surroundings){
        .error_reporting = outer.error_reporting & E_FATAL_ERRORS,
        .precision = -1,
        .missing_class_handler = OUR_HANDLER(),
    });
    volatile bool converted = false;
    zend_try
    {
        converted = convert(value, bytes, why);
    }
    zend_catch
    {
        restore_surroundings(outer);
        zend_bailout();
    }
    zend_end_try();
    restore_surroundings(outer);

    if (!EG(exception))
        return converted;
    if (!ext_is_exit(EG(exception))) {
        ext_describe_exception(EG(exception), why);
        zend_clear_exception();
    }
    return false;
}

static bool describe_layout(const char *text, size_t size, char suffix[LAYOUT_TEXT_SIZE],
                            char why[SEKALI_TEXT_SIZE])
{
    uint64_t layout;
    if (!ext_check_serialized(text, size, &layout, why))
        return false;
    if (layout)
        snprintf(suffix, LAYOUT_TEXT_SIZE, "#%016" PRIx64, layout);
    return true;
}

static bool serialize(zval *value, void *bytes, char why[SEKALI_TEXT_SIZE])
{
    smart_str *text = bytes;
    if (!ext_check_value(value, why))
        return false;
    php_serialize_data_t state = php_var_serialize_init();
    php_var_serialize(text, value, &state);
    php_var_serialize_destroy(state);
    smart_str_0(text);
    char suffix[LAYOUT_TEXT_SIZE] = "";
    if (EG(exception) || !describe_layout(ZSTR_VAL(text->s), ZSTR_LEN(text->s), suffix, why))
        return false;
    smart_str_appends(text, suffix);
    return true;
}

/* Far cheaper than parsing the text. Both marks of an object, O and C, are followed by ':'. */
static bool may_hold_objects(const char *text, size_t size)
{
    return zend_memnstr(text, ZEND_STRL("O:"), text + size) ||
           zend_memnstr(text, ZEND_STRL("C:"), text + size);
}

/* Gives where the serialized text ends, or NULL if its classes are not as they were. */
static const char *check_layout(const char *text, size_t size, char why[SEKALI_TEXT_SIZE])
{
    char suffix[LAYOUT_TEXT_SIZE] = "";
    if (!may_hold_objects(text, size))
        return text + size;
    /* A value from a format 1 store has no layout after it. */
    if (text[size - 1] == '}')
        return ext_check_serialized(text, size, NULL, why) ? text + size : NULL;
    if (!describe_layout(text, size, suffix, why))
        return NULL;
    size_t length = strlen(suffix);
    if (length <= size && memcmp(text + size - length, suffix, length) == 0)
        return text + size - length;
    strlcpy(why, "the properties of a class in it have changed", SEKALI_TEXT_SIZE);
    return NULL;
}

static bool unserialize(zval *value, void *bytes, char why[SEKALI_TEXT_SIZE])
{
    const sekali_value *stored = bytes;
    const unsigned char *next = stored->data;
    const unsigned char *end = (const unsigned char *)check_layout(stored->data, stored->size, why);
    if (!end)
        return false;
    php_unserialize_data_t state = php_var_unserialize_init();
    php_var_unserialize_set_max_depth(state, EXT_MAX_DEPTH);
    bool whole = php_var_unserialize(value, &next, end, &state) && next == end;
    php_var_unserialize_destroy(state); /* calls __wakeup() and __unserialize() */
    if (!whole)
        strlcpy(why, "unserialize() fails", SEKALI_TEXT_SIZE);
    return whole;
}

zend_string *ext_encode(zval *value, sekali_tag *tag, char why[SEKALI_TEXT_SIZE])
{
    if (Z_TYPE_P(value) == IS_STRING || Z_TYPE_P(value) == IS_LONG) {
        *tag = Z_TYPE_P(value) == IS_STRING ? SEKALI_TAG_RAW : SEKALI_TAG_INTEGER;
        return zval_get_string(value);
    }
    *tag = SEKALI_TAG_PHP;
    smart_str bytes = {0};
    if (convert_alone(serialize, value, &bytes, why))
        return bytes.s;
    smart_str_free(&bytes);
    return NULL;
}

static bool decode_integer(const sekali_value *stored, zval *result, char why[SEKALI_TEXT_SIZE])
{
    zend_long number;
    if (is_numeric_string(stored->data, stored->size, &number, NULL, false) == IS_LONG) {
        ZVAL_LONG(result, number);
        return true;
    }
    /* PHP reads the least integer as a float. */
    if (strcmp(stored->data, "-" LONG_MIN_DIGITS) == 0) {
        ZVAL_LONG(result, ZEND_LONG_MIN);
        return true;
    }
    strlcpy(why, "it is not one of PHP's integers", SEKALI_TEXT_SIZE);
    return false;
}

bool ext_decode(const sekali_value *stored, zval *result, char why[SEKALI_TEXT_SIZE])
{
    if (stored->tag == SEKALI_TAG_INTEGER)
        return decode_integer(stored, result, why);
    if (stored->tag != SEKALI_TAG_PHP) {
        strlcpy(why, "it is in another language's encoding", SEKALI_TEXT_SIZE);
        return false;
    }
    if (!convert_alone(unserialize, result, (void *)stored, why)) {
        zval_ptr_dtor(result);
        ZVAL_NULL(result);
        return false;
    }
    if (Z_ISREF_P(result))
        zend_unwrap_reference(result);
    return true;
}
