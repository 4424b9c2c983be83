/* The named stores of all users. */
#ifndef SEKALI_STORES_H
#define SEKALI_STORES_H

#include "sekali.h"

/* Passes on the result of a removal. If the handle's named store is missing or has never held a
 * value while another user has one of that name, it gives SEKALI_OTHER_OWNER instead. */
sekali_result stores_check_removal(sekali *cache, sekali_result result);

#endif
