/* What the files of the extension share.
 *
 * Every function here needs the GIL, or where Python has none, an attached thread state. A Request
 * belongs to one thread at a time. Unless it says otherwise, a function that fails returns -1 or
 * NULL with a Python exception set.
 */
#ifndef SEKALI_PYTHON_BINDING_H
#define SEKALI_PYTHON_BINDING_H

#include "watch.h"

/* For method tables, whose flags say what the real signature is. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

#ifdef Py_GIL_DISABLED
#define HAS_GIL false
#else
#define HAS_GIL true
#endif

/* A list or dict whose items may be borrowed: itself, or a copy if other threads run meanwhile. */
static inline PyObject *walkable(PyObject *container)
{
    if (HAS_GIL)
        return Py_NewRef(container);
    return PyDict_Check(container) ? PyDict_Copy(container) : PyList_AsTuple(container);
}

/* ---- store.c ---- */

typedef struct {
    PyObject ob_base;
    sekali *handle;
    PyObject *warned; /* set of the (namespace, topic) pairs that have had their warning */
    /* What the library has logged, until a call gives it as a warning. */
    char notice[2 * SEKALI_TEXT_SIZE];
    atomic_flag notice_is_taken; /* from before it is written until it has been read */
    atomic_bool has_notice;
} Store;

extern PyTypeObject store_type;

/* Reads the tuple that sekali._policy.policy() makes. */
int parse_policy(PyObject *numbers, sekali_policy *policy);

/* ---- guards.c ---- */

typedef struct Guards Guards;
extern PyTypeObject guards_type;

int guards_watch(Guards *guards, PyObject *object);
/* 1 if all that is watched is as it was, else 0. */
int guards_hold(Guards *guards);

/* ---- encoder.c ---- */

#define ENCODER_INLINE_BYTES 384

typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    PyObject *reducer; /* borrowed; takes apart what is not a plain built-in */
    Guards *guards;    /* borrowed and optional; told of each mutable container */
    bool probing;      /* strings are tested for naming a file */
    bool met_object;   /* that needed the reducer */
    PyObject *paths;   /* the last value's files, as the keys of a dict; NULL for none */
    PyObject *digests; /* of the large objects met in this value, by address */
    PyObject *probed;  /* set of this value's strings that have been tested; NULL while few */
    size_t probes;
    struct Visit *visit;
    uint64_t labels;
    char inline_data[ENCODER_INLINE_BYTES];
} Encoder;

void encoder_init(Encoder *encoder, PyObject *reducer);
void encoder_clear(Encoder *encoder);
/* Appends a few hundred bytes at most, which stand for the value. */
int encoder_add(Encoder *encoder, PyObject *value);
/* The same, after their number as a uint32_t. */
int encoder_add_sized(Encoder *encoder, PyObject *value);
PyObject *encode_function(PyObject *module, PyObject *args);

/* ---- probes.c ---- */

int encoder_note_path(Encoder *encoder, PyObject *path);
/* Notes the file, if the str names one. */
int encoder_probe(Encoder *encoder, PyObject *text);

/* Adds a file field for bytes, and a pattern field for a subclass of bytes. */
void add_path(sekali_key *key, const char *name, PyObject *path);

/* ---- arguments.c ---- */

/* A call as vectorcall passes it. */
typedef struct {
    PyObject *const *values;
    Py_ssize_t positional;
    PyObject *keywords; /* tuple of names, or NULL */
} Arguments;

/* The items of sekali._memoize.Parameter. */
enum { PARAMETER_NAME, PARAMETER_FIELD, PARAMETER_KIND, PARAMETER_DEFAULT };

PyObject *tuple_of(PyObject *const *values, Py_ssize_t count);

/* Sets `*bound` to a tuple with each parameter's value, or NULL where it has none. Returns 1, or
 * 0 if the arguments do not fit. Keywords in `ignored` go to the dict `*left_out`, and not to
 * **kwargs. */
int bind_arguments(PyObject *parameters, PyObject *ignored, const Arguments *arguments,
                   PyObject **bound, PyObject **left_out);

/* ---- request.c ---- */

typedef struct {
    PyObject ob_base;
    Store *store;
    PyObject *name;
    const char *name_space; /* the text of `name` */
    sekali_key *key;
    sekali_policy policy;
    Watch *user; /* held; the computation that makes this call, or NULL */
    Watch *heir; /* held; whose list inherits from the result */
    sekali_result outcome;
    sekali_flight *flight;
    PyObject *warning, *notice, *refusal;
    uint64_t value_bytes; /* of the value that was offered, for warnings */
    int caller_level;     /* the stack level of the user's code, for warnings */
    bool rejected;        /* by reject_field(), which has given the warning */
    bool has_files, is_verifying, has_waited;

    /* Of a memoized function's call. */
    PyObject *memoized, *plan, *bound, *ignored_keywords;
    PyObject *parameters; /* borrowed from the plan */
    PyObject *files;      /* that files= gives, as (field, path) */
    bool *gave_bytes;     /* whether its last hit did, and so the next one likely will */
    Py_ssize_t positional;
    Encoder encoder; /* holds the arguments' encodings, one after another */

    sekali_report report; /* only while it verifies */
} Request;

extern PyTypeObject request_type;

/* Keys are pooled, since a new one costs allocations. */
sekali_key *take_key(const char *name_space);
void give_back_key(sekali_key *key);

/* For the time of a library call, these release the GIL and stop watching the thread. */
PyThreadState *enter_library(void);
void leave_library(PyThreadState *thread);

/* Calls function(request, argument) in a module of the package. */
PyObject *call_python(const char *module, const char *function, Request *request,
                      PyObject *argument);

/* With an empty key. `text` is that of `name`. */
Request *request_new(Store *store, PyObject *name, const char *text, const sekali_policy *policy);

void request_abandon(Request *request);
void request_decline(Request *request, sekali_result why);

/* ---- lookup.c ---- */

typedef enum { LOOKUP_TRY, LOOKUP_GET, LOOKUP_BEGIN } Lookup;

/* If true, `*value` is the caller's result: the value, or NULL with an exception. */
bool request_is_served(Request *request, Lookup how, PyObject **value);

/* A policy's `usable`, whose context is a Hit. What cannot be decoded is a miss. */
int decode_hit(void *context, const sekali_value *buffer);

PyObject *request_fetch(Request *request, PyObject *function, const Arguments *arguments);
PyObject *request_get(Request *request, PyObject *fallback);
PyObject *request_put(Request *request, PyObject *value);
PyObject *request_delete(Request *request, PyObject *unused);
/* (hit, reason, age in seconds, compute time in seconds) */
PyObject *request_explain(Request *request);

/* ---- warnings.c. A `level` is that of the user's code on the stack. ---- */

extern PyObject *cache_warning;

/* The `log` of a store's options, which needs no GIL, and the warning that it leads to. */
void take_notice(void *context, sekali_result trouble, const char *message);
int give_notice(Store *store, int level);

/* These warn each time. The second gives whether the removal took effect. */
int warn_of_local_change(Store *store, const char *change, const char *subject, int level);
PyObject *removal_answer(Store *store, const char *subject, sekali_result result, int level);

/* Makes the key unusable because of the pending exception, which `field` caused, and clears it.
 * KeyboardInterrupt and its like stay pending, and give -1. */
int reject_field(Request *request, const char *field);

PyObject *describe_trouble(const Request *request, sekali_result trouble);

/* These warn once for a namespace. The first gives what Python code has left for the end of the
 * call, when no flight is held. */
int give_warning(Request *request);
int warn_of_trouble(Request *request, const char *topic, sekali_result trouble);
int warn_of_failure(Request *request, sekali_result trouble);

/* ---- counters.c ---- */

PyObject *request_add(Request *request, PyObject *value_and_evictable);
PyObject *request_increment(Request *request, PyObject *by_and_create);
PyObject *request_touch(Request *request, PyObject *unused);
PyObject *request_remove(Request *request, PyObject *only_if);
PyObject *request_ttl(Request *request, PyObject *unused);

/* ---- kept.c ---- */

/* Only for lookups that hold the GIL. NULL where Python has none. */
extern sekali_keeper *const value_keeper;

/* ---- values.c ---- */

int values_init(void);

typedef struct {
    Py_buffer *views;
    sekali_buffer *buffers;
    size_t count;
    uint64_t bytes;
    sekali_tag tag;
} Parts;

/* `packed` is from sekali._values.pack(): bytes, an integer, or a list of a pickle's parts. */
int view_parts(PyObject *packed, Parts *parts);
/* 1, or 0 with a warning in the request if the value cannot be stored. */
int pack_parts(Request *request, PyObject *value, Parts *parts);
void release_parts(Parts *parts);

typedef struct {
    sekali_value buffer; /* first, for resize_bytes() */
    Request *request;
    PyObject *bytes;         /* that holds the buffer, if it is Python's memory */
    PyObject *value;         /* decoded; NULL after a hit means that an exception is pending */
    bool is_framed;          /* so it may suit only this call */
    PyThreadState *released; /* while the GIL is not held */
} Hit;

/* Makes a hit land in a bytes object, so that a raw value is copied only once. */
void *resize_bytes(sekali_value *value, size_t capacity);

/* Each may leave the value empty, having taken its bytes. */
PyObject *take_memory(sekali_value *value);
PyObject *unpack_value(Hit *hit);

/* ---- fields.c ---- */

/* A str as a C string that lives as long as it does. `role` names it in the error. */
const char *name_text(PyObject *name, const char *role);

/* Adds a dict of fields in the types that every language shares, or a str as the field "key". */
int add_fields(Request *request, PyObject *fields, PyObject *reducer);

/* `tags` is from sekali._policy.tag_names(). */
void add_tags(sekali_key *key, PyObject *tags);

/* ---- memoized.c ---- */

extern PyTypeObject memoized_type;

/* The items of sekali._memoize.Plan. */
enum {
    PLAN_GUARDS,
    PLAN_CODE,
    PLAN_PARAMETERS,
    PLAN_ANY_PARAMETERS,
    PLAN_IGNORED,
    PLAN_WRAPPED,
    PLAN_FILES,
    PLAN_FIND_FILES,
    PLAN_ENV,
    PLAN_REDUCER,
    PLAN_SNAPSHOT,
    PLAN_NAME,
    PLAN_MUTATED,
    PLAN_IGNORED_FILES,
    PLAN_SETTINGS,
    PLAN_USES_LIBRARIES,
    PLAN_SIZE
};

/* ---- call_key.c ---- */

/* Binds the arguments and builds the key, by the call's plan. */
int key_call(Request *call, const Arguments *arguments);

/* Methods of a Request that a memoized function has made. */
PyObject *request_arguments(PyObject *request, PyObject *unused);
PyObject *request_changed_arguments(PyObject *request, PyObject *unused);
/* The same call, with a key of the files as they are now. */
Request *key_call_again(const Request *call);
PyObject *request_renew_key(PyObject *request, PyObject *prefixes);

#endif
