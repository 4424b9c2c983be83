/* Turns a PHP array into a key, and defines Sekali\File and Sekali\Bytes. It runs no PHP code and
 * takes no PHP memory. What it cannot fingerprint exactly, it rejects. */
#include "php_sekali.h"

#include <zend_enum.h>

static zend_class_entry *file_class;
static zend_class_entry *bytes_class;

static void add_value(sekali_key *key, const char *name, zval *value);

static ZEND_COLD void reject(sekali_key *key, const char *name, const char *problem,
                             const char *detail)
{
    char reason[SEKALI_TEXT_SIZE];
    snprintf(reason, sizeof reason, "field \"%.200s\" %s%s", name, problem, detail);
    sekali_key_reject(key, reason);
}

/* Items carry their field's name, which only a rejection uses. */
static void add_array(sekali_key *key, const char *name, HashTable *items)
{
    bool is_list = zend_array_is_list(items);
    if (is_list)
        sekali_key_list(key, name);
    else
        sekali_key_map(key, name);

    zend_ulong index;
    zend_string *label;
    zval *item;
    ZEND_HASH_FOREACH_KEY_VAL (items, index, label, item) {
        /* The library's bound on depth also ends an array that holds itself. */
        if (sekali_key_status(key) != SEKALI_OK)
            return;
        if (label)
            sekali_key_strn(key, name, ZSTR_VAL(label), ZSTR_LEN(label));
        else if (!is_list)
            sekali_key_int(key, name, (zend_long)index);
        add_value(key, name, item);
    }
    ZEND_HASH_FOREACH_END();
    sekali_key_end(key);
}

static zend_never_inline void add_file(sekali_key *key, const char *name, zend_string *file)
{
    char buffer[MAXPATHLEN];
    const char *path = ext_absolute_path(ZSTR_VAL(file), buffer);
    /* To the library, phar://app/font.ttf would be a file that stays missing for ever. */
    if (!path || ZSTR_LEN(file) == 0 || ext_has_nul(file) || strstr(ZSTR_VAL(file), "://"))
        reject(key, name, "is not the path of a local file: ", ZSTR_VAL(file));
    else if (php_check_open_basedir_ex(path, false) != 0)
        reject(key, name, "is outside open_basedir: ", ZSTR_VAL(file));
    else
        sekali_key_file(key, name, path);
}

/* Other objects can depend on what their properties do not show: a database row, a handle. */
static void add_object(sekali_key *key, const char *name, zend_object *object)
{
    const zend_class_entry *class = object->ce;
    const zval *wrapped = OBJ_PROP_NUM(object, 0);
    if (class->ce_flags & ZEND_ACC_ENUM) {
        sekali_key_object(key, name, ZSTR_VAL(class->name));
        sekali_key_str(key, name, Z_STRVAL_P(zend_enum_fetch_case_name(object)));
        sekali_key_end(key);
    } else if (class == file_class && Z_TYPE_P(wrapped) == IS_STRING) {
        add_file(key, name, Z_STR_P(wrapped));
    } else if (class == bytes_class && Z_TYPE_P(wrapped) == IS_STRING) {
        sekali_key_bytes(key, name, Z_STRVAL_P(wrapped), Z_STRLEN_P(wrapped));
    } else {
        reject(key, name, "holds an object of class ", ZSTR_VAL(class->name));
    }
}

static void add_value(sekali_key *key, const char *name, zval *value)
{
    ZVAL_DEREF(value);
    switch (Z_TYPE_P(value)) {
    case IS_LONG:
        sekali_key_int(key, name, Z_LVAL_P(value));
        break;
    case IS_STRING:
        sekali_key_strn(key, name, Z_STRVAL_P(value), Z_STRLEN_P(value));
        break;
    case IS_DOUBLE:
        sekali_key_float(key, name, Z_DVAL_P(value));
        break;
    case IS_TRUE:
    case IS_FALSE:
        sekali_key_bool(key, name, Z_TYPE_P(value) == IS_TRUE);
        break;
    case IS_NULL:
        sekali_key_null(key, name);
        break;
    case IS_ARRAY:
        add_array(key, name, Z_ARRVAL_P(value));
        break;
    case IS_OBJECT:
        add_object(key, name, Z_OBJ_P(value));
        break;
    default:
        reject(key, name, "holds a ", zend_zval_type_name(value));
    }
}

/* PHP turns the name "7" into the number 7; this turns it back. */
static zend_never_inline void add_numbered(sekali_key *key, zend_long number, zval *value)
{
    char digits[MAX_LENGTH_OF_LONG + 1];
    add_value(key, zend_print_long_to_buf(digits + sizeof digits - 1, number), value);
}

static void add_fields(sekali_key *key, HashTable *fields)
{
    zend_ulong index;
    zend_string *name;
    zval *value;
    ZEND_HASH_FOREACH_KEY_VAL (fields, index, name, value) {
        if (!name)
            add_numbered(key, (zend_long)index, value);
        else if (UNEXPECTED(ext_has_nul(name)))
            reject(key, ZSTR_VAL(name), "has a NUL byte in its name", "");
        else
            add_value(key, ZSTR_VAL(name), value);
    }
    ZEND_HASH_FOREACH_END();
}

static void add_tag(void *key, const char *tag, size_t size)
{
    sekali_key_tag(key, tag, size);
}

sekali_key *ext_key(const struct ext_call *call)
{
    sekali_key *key = SEKALI_G(key);
    if (EXPECTED(key))
        sekali_key_reset(key, ZSTR_VAL(call->name_space));
    else
        key = SEKALI_G(key) = sekali_key_new(ZSTR_VAL(call->name_space));
    /* The library's names end at a NUL, so "a\0b" would be taken for "a\0c". */
    if (UNEXPECTED(ext_has_nul(call->name_space)))
        sekali_key_reject(key, "the namespace has a NUL byte");
    if (call->fields)
        add_fields(key, call->fields);
    else
        sekali_key_strn(key, "key", ZSTR_VAL(call->text), ZSTR_LEN(call->text));
    if (call->tags)
        ext_each_tag(call->tags, add_tag, key);
    return key;
}

/* The constructor of both classes: its one argument goes into their one property. */
static ZEND_NAMED_FUNCTION(wrap_string)
{
    zend_string *text;
    if (zend_parse_parameters(ZEND_NUM_ARGS(), "S", &text) == FAILURE)
        RETURN_THROWS();
    zend_class_entry *class = Z_OBJCE_P(ZEND_THIS);
    const zend_string *property = class->properties_info_table[0]->name;
    zend_update_property_str(class, Z_OBJ_P(ZEND_THIS), ZSTR_VAL(property), ZSTR_LEN(property),
                             text);
}

/* clang-format off */
ZEND_BEGIN_ARG_INFO_EX(file_signature, 0, 0, 1)
    ZEND_ARG_TYPE_INFO(0, path, IS_STRING, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_INFO_EX(bytes_signature, 0, 0, 1)
    ZEND_ARG_TYPE_INFO(0, data, IS_STRING, 0)
ZEND_END_ARG_INFO()

static const zend_function_entry file_methods[] = {
    ZEND_FENTRY(__construct, wrap_string, file_signature, ZEND_ACC_PUBLIC)
    ZEND_FE_END
};

static const zend_function_entry bytes_methods[] = {
    ZEND_FENTRY(__construct, wrap_string, bytes_signature, ZEND_ACC_PUBLIC)
    ZEND_FE_END
};
/* clang-format on */

static zend_class_entry *register_wrapper(const char *name, const char *property,
                                          const zend_function_entry *methods)
{
    zend_class_entry outline;
    INIT_CLASS_ENTRY_EX(outline, name, strlen(name), methods);
    zend_class_entry *class = zend_register_internal_class(&outline);
    class->ce_flags |= ZEND_ACC_FINAL | ZEND_ACC_NO_DYNAMIC_PROPERTIES;

    zval unset;
    ZVAL_UNDEF(&unset);
    zend_declare_typed_property(class, zend_string_init_interned(property, strlen(property), true),
                                &unset, ZEND_ACC_PUBLIC | ZEND_ACC_READONLY, NULL,
                                (zend_type)ZEND_TYPE_INIT_MASK(MAY_BE_STRING));
    return class;
}

void ext_register_fields(void)
{
    file_class = register_wrapper("Sekali\\File", "path", file_methods);
    bytes_class = register_wrapper("Sekali\\Bytes", "data", bytes_methods);
}
