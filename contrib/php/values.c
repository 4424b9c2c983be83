/* Turns PHP values into bytes and back. A string is its own bytes; all else goes through PHP's
 * serializer. A value that would not come back as it went in is refused, without a warning or an
 * exception that the application could see. */
#include "php_sekali.h"

#include <ext/standard/php_var.h>
#include <zend_exceptions.h>
#include <zend_smart_str.h>

/* The serializer's state and settings, which the application must neither affect nor see change. */
struct surroundings {
    int error_reporting;
    int handled_errors;
    zend_long precision;
    char *missing_class_handler;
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

static char missing_class_function[] = "Sekali\\refuse_missing_class";

static void restore_surroundings(struct surroundings outer)
{
    /* An ini_set() in __wakeup() may have freed the name that was saved. */
    if (PG(unserialize_callback_func) != missing_class_function)
        outer.missing_class_handler = INI_STR("unserialize_callback_func");
    set_surroundings(&outer);
}

/* exit() travels as an exception too, and has to go on. */
static void take_exception(char why[SEKALI_TEXT_SIZE])
{
    zend_object *exception = EG(exception);
    if (zend_is_unwind_exit(exception) || zend_is_graceful_exit(exception))
        return;
    zval scratch;
    const zval *message = zend_read_property_ex(zend_get_exception_base(exception), exception,
                                                ZSTR_KNOWN(ZEND_STR_MESSAGE), true, &scratch);
    snprintf(why, SEKALI_TEXT_SIZE, "%s: %s", ZSTR_VAL(exception->ce->name),
             Z_TYPE_P(message) == IS_STRING ? Z_STRVAL_P(message) : "");
    zend_clear_exception();
}

/* Runs `convert` in silence, with exact floats, with a missing class as an error, and apart from
 * any serialize() in progress, whose back references would otherwise leak into ours. */
static bool convert_alone(bool (*convert)(zval *value, void *bytes), zval *value, void *bytes,
                          char why[SEKALI_TEXT_SIZE])
{
    const struct surroundings outer = current_surroundings();
    set_surroundings(&(struct surroundings){
        .error_reporting = outer.error_reporting & E_FATAL_ERRORS,
        .precision = -1,
        .missing_class_handler = missing_class_function,
    });
    volatile bool converted = false;
    zend_try
    {
        converted = convert(value, bytes);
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
    take_exception(why);
    return false;
}

static bool holds_resource(zval *value, HashTable *seen);

static bool table_holds_resource(HashTable *table, HashTable *seen)
{
    zval *item;
    ZEND_HASH_FOREACH_VAL_IND (table, item) {
        if (holds_resource(item, seen))
            return true;
    }
    ZEND_HASH_FOREACH_END();
    return false;
}

/* Such a class is trusted to leave its resources out, and to open them again. */
static bool serializes_itself(const zend_class_entry *class)
{
    return (class->__serialize && class->__serialize->type == ZEND_USER_FUNCTION) ||
           (class->serialize && !class->__serialize) ||
           zend_hash_exists(&class->function_table, ZSTR_KNOWN(ZEND_STR_SLEEP));
}

static bool object_holds_resource(zend_object *object, HashTable *seen)
{
    if (serializes_itself(object->ce))
        return false;
    /* The collector's view includes what containers such as ArrayObject hold. It comes in a shared
     * buffer, which the next object would overwrite. */
    zval *shared;
    int count;
    HashTable *properties = object->handlers->get_gc(object, &shared, &count);
    zval *members = safe_emalloc(count, sizeof *members, 0);
    for (int i = 0; i < count; i++)
        members[i] = shared[i];

    bool found = properties && table_holds_resource(properties, seen);
    for (int i = 0; i < count && !found; i++)
        found = holds_resource(&members[i], seen);
    efree(members);
    return found;
}

static bool first_visit(const zval *value, HashTable *seen)
{
    /* The low bits of an address are zero, and would crowd the table's buckets. */
    return zend_hash_index_add_empty_element(seen, (uintptr_t)Z_COUNTED_P(value) >> 3) != NULL;
}

/* serialize() writes a resource as the number 0, and says nothing. */
static bool holds_resource(zval *value, HashTable *seen)
{
    switch (Z_TYPE_P(value)) {
    case IS_RESOURCE:
        return true;
    case IS_ARRAY:
        return table_holds_resource(Z_ARRVAL_P(value), seen);
    case IS_REFERENCE:
        return first_visit(value, seen) && holds_resource(Z_REFVAL_P(value), seen);
    case IS_OBJECT:
        return first_visit(value, seen) && object_holds_resource(Z_OBJ_P(value), seen);
    default:
        return false;
    }
}

static bool serialize(zval *value, void *bytes)
{
    php_serialize_data_t state = php_var_serialize_init();
    php_var_serialize(bytes, value, &state);
    php_var_serialize_destroy(state);
    if (EG(exception))
        return false;

    HashTable seen;
    zend_hash_init(&seen, 0, NULL, NULL, false);
    bool faithful = !holds_resource(value, &seen);
    zend_hash_destroy(&seen);
    return faithful;
}

static bool unserialize(zval *value, void *bytes)
{
    const sekali_value *stored = bytes;
    const unsigned char *next = stored->data;
    const unsigned char *end = next + stored->size;
    php_unserialize_data_t state = php_var_unserialize_init();
    bool whole = php_var_unserialize(value, &next, end, &state) && next == end;
    php_var_unserialize_destroy(state); /* calls __wakeup() and __unserialize() */
    return whole;
}

zend_string *ext_encode(zval *value, sekali_tag *tag, char why[SEKALI_TEXT_SIZE])
{
    if (Z_TYPE_P(value) == IS_STRING) {
        *tag = SEKALI_TAG_RAW;
        return zend_string_copy(Z_STR_P(value));
    }
    *tag = SEKALI_TAG_PHP;
    strlcpy(why, "it holds a resource", SEKALI_TEXT_SIZE);
    smart_str bytes = {0};
    if (convert_alone(serialize, value, &bytes, why))
        return bytes.s;
    smart_str_free(&bytes);
    return NULL;
}

bool ext_decode(const sekali_value *stored, zval *result, char why[SEKALI_TEXT_SIZE])
{
    if (stored->tag != SEKALI_TAG_PHP) {
        strlcpy(why, "it is in another language's encoding", SEKALI_TEXT_SIZE);
        return false;
    }
    strlcpy(why, "unserialize() fails", SEKALI_TEXT_SIZE);
    if (!convert_alone(unserialize, result, (void *)stored, why)) {
        zval_ptr_dtor(result);
        ZVAL_NULL(result);
        return false;
    }
    if (Z_ISREF_P(result))
        zend_unwrap_reference(result);
    return true;
}
