/* The layout of LMDB's pages, which only the tests know. */
#ifndef FAULTS_LMDB_LAYOUT_H
#define FAULTS_LMDB_LAYOUT_H

#include <lmdb.h>

enum {
    PAGE_TXN_BYTES = MDB_VERSION_MAJOR >= 1 ? 8 : 0,
    PAGE_FLAGS_AT = PAGE_TXN_BYTES + 10,
    PAGE_LOWER_AT = PAGE_TXN_BYTES + 12,
    PAGE_UPPER_AT = PAGE_TXN_BYTES + 14,
    PAGE_SPAN_AT = PAGE_LOWER_AT, /* of an overflow page */
    PAGE_POINTERS_AT = PAGE_TXN_BYTES + 16,
    /* Lower, upper and the pointers count from here. */
    PAGE_BASE = MDB_VERSION_MAJOR >= 1 ? PAGE_POINTERS_AT : 0,

    META_VERSION_AT = PAGE_POINTERS_AT + 4,
    META_FREE_ROOT_AT = PAGE_POINTERS_AT + 64,
    META_ROOT_AT = PAGE_POINTERS_AT + 112,
    META_TXN_AT = PAGE_POINTERS_AT + 128,
    META_BYTES = META_TXN_AT + 8,

    BRANCH_FLAG = 1,
    OVERFLOW_FLAG = 4,
};

#endif
