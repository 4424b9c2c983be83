/* Asks the store, and decides whether what it holds will do for this caller. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "io.h"
#include "job.h"
#include "message.h"
#include "outputs.h"
#include "owner.h"
#include "pipeline.h"
#include "stdin_watch.h"
#include "watch/nested.h"

#define QUIET_WAIT_SECONDS 0.2
#define DEADLOCK_CHECK_SECONDS 0.2
#define LONGEST_CHECK_INTERVAL_SECONDS 2.0

static void show_hashing(void *context, const char *path, uint64_t bytes_done, uint64_t bytes_total)
{
    job *self = context;
    char done[SEKALI_UNIT_TEXT_SIZE], total[SEKALI_UNIT_TEXT_SIZE];
    progress_show(&self->progress, "hashing %s of %s: %s", sekali_format_size(bytes_done, done),
                  sekali_format_size(bytes_total, total), path);
}

static int keep_waiting(void *context, const sekali_flight_info *flight, double waited_seconds)
{
    job *self = context;
    char waited[SEKALI_UNIT_TEXT_SIZE], age[SEKALI_UNIT_TEXT_SIZE];
    if (waited_seconds >= QUIET_WAIT_SECONDS)
        progress_show(&self->progress, "waiting %s for process %" PRId64 ", which began %s ago: %s",
                      sekali_format_duration(waited_seconds, waited), flight->owner_pid,
                      sekali_format_duration(flight->age_seconds, age), flight->name_space);
    if (waited_seconds < self->next_deadlock_check)
        return 0;
    self->next_deadlock_check =
        waited_seconds + MIN(waited_seconds, LONGEST_CHECK_INTERVAL_SECONDS);
    return shares_pipeline_with((pid_t)flight->owner_pid);
}

/* Other trouble is told where it makes the command run uncached. */
static void tell_of_damage(void *context, sekali_result trouble, const char *message)
{
    job *self = context;
    if (trouble == SEKALI_DAMAGED)
        because(&self->damage, "%s", message);
    else if (trouble == SEKALI_UNREACHABLE)
        say("%s", message);
}

void job_open(job *self)
{
    const run_settings *settings = self->settings;
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = self->settings->common.max_size;
    options.hashing = show_hashing;
    options.log = tell_of_damage;
    options.context = self;
    options.flags = settings->explain ? SEKALI_OPEN_EXISTING : 0;
    allow_for_upstream(&options);
    self->outer = nested_join(settings->has_ttl ? settings->ttl_ms : -1);
    self->inherited = self->outer >= 0 ? sekali_inputs_new(NULL) : NULL;
    self->cache = sekali_open(self->settings->common.store, &options);
    self->key = command_key_build(self->settings, &self->executable);
}

void job_close(job *self)
{
    progress_clear(&self->progress);
    sekali_flight_note(self->flight, self->trouble.text);
    sekali_decline(self->flight, SEKALI_OK);
    sekali_close(self->cache);
    command_key_free(&self->key);
    sekali_value_free(&self->value);
    sekali_inputs_free(self->inherited);
    close_descriptor(&self->outer);
    self->inherited = NULL;
    self->flight = NULL;
    self->cache = NULL;
    self->value = (sekali_value)SEKALI_VALUE_INIT;
}

void job_note_trouble(job *self, sekali_result trouble)
{
    char text[SEKALI_TEXT_SIZE];
    command_key_explain(&self->key, &self->trouble);
    because(&self->trouble, "%s",
            sekali_status(self->cache) == SEKALI_OK ? sekali_describe(trouble)
                                                    : sekali_status_text(self->cache, text));
}

/* The times of declared files are not known, and make's recipe may never read a prerequisite. */
static bool has_undated_inputs(const run_settings *settings)
{
    return settings->files.count || settings->globs.count || settings->declared_only ||
           getenv("MAKELEVEL");
}

static sekali_policy policy_of(job *self, unsigned flags)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.ttl_ms = self->settings->ttl_ms;
    policy.stale_ms = self->settings->stale_ms;
    policy.wait_ms = self->settings->wait_ms;
    policy.flags = SEKALI_SPAWNS | flags;
    if (self->settings->has_ttl)
        policy.flags |= SEKALI_OUTSIDE_IS_CONSTANT;
    if (has_undated_inputs(self->settings))
        policy.flags |= SEKALI_TOUCH_OUTPUTS;
    policy.context = self;
    return policy;
}

static sekali_result begin(job *self, sekali_policy *policy)
{
    self->report = (sekali_report)SEKALI_REPORT_INIT;
    policy->report = &self->report;
    sekali_result result =
        sekali_begin(self->cache, self->key.key, policy, &self->value, &self->flight);
    progress_clear(&self->progress);
    return result;
}

static bool parse(job *self)
{
    return record_parse(&self->value, self->settings->outputs.count, &self->hit) &&
           self->settings->kept_status[self->hit.exit_status];
}

/* Restoring is part of the test, since only the attempt shows whether it can be done. */
static int take_hit(void *context, const sekali_value *value)
{
    job *self = context;
    (void)value; /* the job's own */
    if (!parse(self))
        return because(&self->refusal, "what is stored is not a result of this command");
    if (self->hit.saw_end_of_input && !self->settings->key_on_stdin && !stdin_is_empty())
        return because(&self->refusal, "the stored result is for empty standard input");
    if (self->settings->explain)
        return outputs_fit(&self->settings->outputs, self->hit.outputs, &self->refusal);
    int64_t newest_ns =
        has_undated_inputs(self->settings) ? INT64_MAX : self->report.newest_input_ns;
    return outputs_restore(&self->settings->outputs, self->hit.outputs, newest_ns, &self->refusal);
}

static void tell_outer_run(job *self, sekali_result result)
{
    const text_list *outputs = &self->settings->outputs;
    nested_tell_inputs(self->inherited);
    for (size_t i = 0; result == SEKALI_HIT && i < outputs->count; i++)
        nested_tell_path(SEKALI_PATH_WRITTEN, outputs->items[i]);
}

sekali_result job_look_up(job *self)
{
    const run_settings *settings = self->settings;
    sekali_policy policy = policy_of(self, settings->force ? SEKALI_FORCE : SEKALI_NO_REFRESH);
    policy.verify = settings->verify;
    policy.waiting = keep_waiting;
    policy.usable = take_hit;
    policy.used_by = self->inherited;
    self->next_deadlock_check = DEADLOCK_CHECK_SECONDS;
    sekali_result result = begin(self, &policy);
    if (result == SEKALI_INTERRUPTED) {
        policy.wait_ms = 0;
        result = begin(self, &policy);
    }
    if (self->outer >= 0)
        tell_outer_run(self, result);
    if (result == SEKALI_HIT || result == SEKALI_MISS)
        return result;
    job_note_trouble(self, result == SEKALI_BYPASS ? self->report.trouble : result);
    return SEKALI_BYPASS;
}

sekali_result job_predict(job *self)
{
    sekali_policy policy = policy_of(self, SEKALI_UNCOUNTED | SEKALI_DRY_RUN);
    self->report = (sekali_report)SEKALI_REPORT_INIT;
    policy.usable = take_hit;
    policy.report = &self->report;
    sekali_result result = sekali_get_with(self->cache, self->key.key, &policy, &self->value);
    if (result == SEKALI_BYPASS && self->report.trouble == SEKALI_NO_STORE)
        because(&self->refusal, "nothing is stored yet");
    else if (result == SEKALI_BYPASS)
        job_note_trouble(self, self->report.trouble);
    else if (self->settings->force)
        because(&self->refusal, "--force");
    return self->refusal.text[0] ? SEKALI_MISS : result;
}

void job_list_inputs(job *self, sekali_input_visitor *visit)
{
    sekali_policy policy = policy_of(self, 0);
    sekali_list_inputs(self->cache, self->key.key, &policy, visit, NULL);
}

bool job_claim_refresh(job *self)
{
    sekali_policy policy = policy_of(self, SEKALI_UNCOUNTED);
    policy.wait_ms = 0;
    return begin(self, &policy) == SEKALI_MISS;
}

bool job_recall(job *self)
{
    sekali_policy policy = policy_of(self, SEKALI_UNCOUNTED | SEKALI_NO_REFRESH | SEKALI_DRY_RUN);
    return sekali_get_with(self->cache, self->key.key, &policy, &self->value) == SEKALI_HIT &&
           parse(self);
}
