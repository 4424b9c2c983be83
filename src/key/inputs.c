/* File fields are refused, so calls that have one bypass the cache. */
#include "layout.h"

bool key_read_inputs(sekali_key *key, const struct key_services *services)
{
    (void)services;
    return key_fail(&key->input_error, SEKALI_INPUT_UNREADABLE, "file fields are not supported");
}

bool key_check_inputs(sekali_key *key, const struct key_services *services)
{
    return key_read_inputs(key, services);
}
