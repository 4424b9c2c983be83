/* Refreshes stale values after php-fpm has sent the response.
 *
 * The key is claimed when the stale value is served, not when the callback runs. So one request
 * refreshes it, and an edit in between keeps out a result made from what the callback captured.
 * The callbacks run as the last shutdown function, while the objects that they use are still whole.
 */
#include "php_sekali.h"

#include <SAPI.h>
#include <zend_closures.h>

struct ext_refresh {
    struct ext_refresh *next;
    struct ext_computation *computation;
    zend_string *name_space;
    zval compute;
    char directory[MAXPATHLEN]; /* PHP leaves the script's before it runs shutdown functions */
};

/* Such a variable may have changed by the end of the request, or be the callback's way to answer.
 */
static bool captures_reference(zval *closure)
{
    const zend_function *function = zend_get_closure_method_def(Z_OBJ_P(closure));
    if (function->type != ZEND_USER_FUNCTION || !function->op_array.static_variables)
        return false;
    HashTable *variables = ZEND_MAP_PTR_GET(function->op_array.static_variables_ptr);
    zval *variable;
    ZEND_HASH_FOREACH_VAL(variables ? variables : function->op_array.static_variables, variable)
    {
        if (Z_ISREF_P(variable))
            return true;
    }
    ZEND_HASH_FOREACH_END();
    return false;
}

bool ext_can_defer(zval *compute)
{
    if (strcmp(sapi_module.name, "fpm-fcgi") != 0 || EG(flags) & EG_FLAGS_IN_SHUTDOWN ||
        !zend_hash_str_exists(EG(function_table), ZEND_STRL("register_shutdown_function")))
        return false;
    if (Z_TYPE_P(compute) == IS_OBJECT && Z_OBJCE_P(compute) == zend_ce_closure)
        return !captures_reference(compute);
    /* A private method is callable only from here. */
    zend_fcall_info_cache callee;
    if (!zend_is_callable_ex(compute, NULL, 0, NULL, &callee, NULL))
        return false;
    uint32_t flags = callee.function_handler->common.fn_flags;
    zend_release_fcall_info_cache(&callee);
    return !(flags & (ZEND_ACC_PRIVATE | ZEND_ACC_PROTECTED));
}

static void run_at_shutdown(void)
{
    zval name;
    ZVAL_STRING(&name, "Sekali\\refresh_stale_values");
    ext_call_function("register_shutdown_function", NULL, 1, &name);
    zval_ptr_dtor(&name);
}

void ext_defer(struct ext_computation *computation, zend_string *name_space, zval *compute)
{
    if (!SEKALI_G(refreshes))
        run_at_shutdown();
    struct ext_refresh *refresh = emalloc(sizeof *refresh);
    refresh->next = SEKALI_G(refreshes);
    refresh->computation = computation;
    refresh->name_space = zend_string_copy(name_space);
    ZVAL_COPY(&refresh->compute, compute);
    if (!VCWD_GETCWD(refresh->directory, sizeof refresh->directory))
        refresh->directory[0] = '\0';
    SEKALI_G(refreshes) = refresh;
}

static void run(struct ext_refresh *refresh)
{
    if (!refresh->computation->flight || VCWD_CHDIR(refresh->directory) != 0)
        return;
    zval result;
    ext_compute(refresh->computation, refresh->name_space, &refresh->compute, &result);
    zval_ptr_dtor(&result);
    zend_object *exception = EG(exception);
    if (exception && !ext_is_exit(exception)) {
        EG(exception) = NULL;
        ext_log_failed_refresh(refresh->name_space, exception);
    }
}

static struct ext_refresh *take_first(void)
{
    struct ext_refresh *refresh = SEKALI_G(refreshes);
    if (refresh)
        SEKALI_G(refreshes) = refresh->next;
    return refresh;
}

static void drop(struct ext_refresh *refresh)
{
    ext_computation_release(refresh->computation);
    zend_string_release(refresh->name_space);
    zval_ptr_dtor(&refresh->compute);
    efree(refresh);
}

void ext_run_refreshes(void)
{
    if (!SEKALI_G(refreshes) || !(EG(flags) & EG_FLAGS_IN_SHUTDOWN))
        return;
    /* Shutdown functions that were registered later may still add to the page. */
    if (!SEKALI_G(refreshes_are_next)) {
        SEKALI_G(refreshes_are_next) = true;
        run_at_shutdown();
        return;
    }
    /* The visitor's next request would wait for the session's lock. */
    ext_call_function("session_write_close", NULL, 0, NULL);
    ext_call_function("fastcgi_finish_request", NULL, 0, NULL);
    /* Output now fails as if the client had gone, which must not end a callback. */
    zval on;
    ZVAL_TRUE(&on);
    ext_call_function("ignore_user_abort", NULL, 1, &on);
    for (struct ext_refresh *refresh; !EG(exception) && (refresh = take_first());) {
        run(refresh);
        drop(refresh);
    }
}

void ext_drop_refreshes(void)
{
    for (struct ext_refresh *refresh; (refresh = take_first());)
        drop(refresh);
    SEKALI_G(refreshes_are_next) = false;
}
