/* The extension's life cycle. Start-up opens nothing: it runs in php-fpm's master, which may be
 * root while its workers are not. */
#include "php_sekali.h"

#include <ext/standard/info.h>
#include <zend_observer.h>

ZEND_DECLARE_MODULE_GLOBALS(sekali)

PHP_INI_BEGIN()
STD_PHP_INI_BOOLEAN("sekali.fault_guard", "1", PHP_INI_SYSTEM, OnUpdateBool, fault_guard,
                    zend_sekali_globals, sekali_globals)
PHP_INI_END()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(refuse_missing_class_signature, 0, 1, IS_NEVER, 0)
ZEND_ARG_TYPE_INFO(0, class, IS_STRING, 0)
ZEND_END_ARG_INFO()

/* PHP takes its handler of missing classes only by name, so this has to be a PHP function. */
static ZEND_FUNCTION(refuse_missing_class)
{
    zend_string *name;
    if (zend_parse_parameters(ZEND_NUM_ARGS(), "S", &name) == SUCCESS)
        zend_throw_error(NULL, "Class \"%s\" not found", ZSTR_VAL(name));
}

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(refresh_stale_values_signature, 0, 0, IS_VOID, 0)
ZEND_END_ARG_INFO()

/* The same goes for a shutdown function. */
static ZEND_FUNCTION(refresh_stale_values)
{
    ZEND_PARSE_PARAMETERS_NONE();
    ext_run_refreshes();
}

/* clang-format off */
static const zend_function_entry functions[] = {
    ZEND_NS_FE("Sekali", refresh_stale_values, refresh_stale_values_signature)
    ZEND_NS_FE("Sekali", refuse_missing_class, refuse_missing_class_signature)
    ZEND_FE_END
};
/* clang-format on */

/* A fatal error never unwinds a suspended Fiber, and shutdown functions may take their time. */
static void on_error(int type, zend_string *file, uint32_t line, zend_string *message)
{
    (void)file, (void)line, (void)message;
    if ((type & E_FATAL_ERRORS) && !SEKALI_G(inside_library))
        ext_abandon_flights();
}

static PHP_GINIT_FUNCTION(sekali)
{
#ifdef ZTS
    ZEND_TSRMLS_CACHE_UPDATE();
#endif
    *sekali_globals = (zend_sekali_globals){
        .keeper = {.keep = ext_keep_result, .release = ext_release_kept},
        .request = 1,
    };
}

static PHP_GSHUTDOWN_FUNCTION(sekali)
{
    ext_close_stores(sekali_globals->stores);
    sekali_key_free(sekali_globals->key);
    ext_free_released(sekali_globals);
    /* Another thread may be ending this one's globals, so the release must not look for them. */
    sekali_globals->keeper.release = free;
    sekali_keeper_clear(&sekali_globals->keeper);
}

static PHP_MINIT_FUNCTION(sekali)
{
    REGISTER_INI_ENTRIES();
    ext_register_cache();
    ext_register_fields();
    /* An observer cannot be removed, and a module loaded by dl() goes with the request. */
    if (type == MODULE_PERSISTENT)
        zend_observer_error_register(on_error);
    return SUCCESS;
}

static PHP_MSHUTDOWN_FUNCTION(sekali)
{
    UNREGISTER_INI_ENTRIES();
    return SUCCESS;
}

static PHP_RINIT_FUNCTION(sekali)
{
    ext_free_released(ZEND_MODULE_GLOBALS_BULK(sekali));
    return SUCCESS;
}

static PHP_RSHUTDOWN_FUNCTION(sekali)
{
    ext_drop_refreshes();
    return SUCCESS;
}

static ZEND_MODULE_POST_ZEND_DEACTIVATE_D(sekali)
{
    SEKALI_G(refreshes) = NULL; /* in case a fatal error stopped the above */
    ext_free_computations();
    return SUCCESS;
}

static PHP_MINFO_FUNCTION(sekali)
{
    php_info_print_table_start();
    php_info_print_table_row(2, "Library version", sekali_version());
    php_info_print_table_end();
    DISPLAY_INI_ENTRIES();
}

static zend_module_entry sekali_module_entry = {
    STANDARD_MODULE_HEADER,
    "sekali",
    functions,
    PHP_MINIT(sekali),
    PHP_MSHUTDOWN(sekali),
    PHP_RINIT(sekali),
    PHP_RSHUTDOWN(sekali),
    PHP_MINFO(sekali),
    SEKALI_VERSION,
    PHP_MODULE_GLOBALS(sekali),
    PHP_GINIT(sekali),
    PHP_GSHUTDOWN(sekali),
    ZEND_MODULE_POST_ZEND_DEACTIVATE_N(sekali),
    STANDARD_MODULE_PROPERTIES_EX,
};

#ifdef ZTS
ZEND_TSRMLS_CACHE_DEFINE()
#endif

ZEND_DLEXPORT zend_module_entry *get_module(void);
ZEND_GET_MODULE(sekali)
