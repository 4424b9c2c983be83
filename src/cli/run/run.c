/* Answers one `sekali run`: replays a hit, computes a miss, or steps aside. It writes at most one
 * line of its own about the cache, and one about a missing input. */
#include "run.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "compat.h"
#include "io.h"
#include "job.h"
#include "message.h"
#include "outcome.h"
#include "signals.h"
#include "spool.h"
#include "stdin_watch.h"

#define IMPURE "the result differs from the stored one, so an input is missing from the key"

static char *time_spent(const job *self, char text[SEKALI_UNIT_TEXT_SIZE])
{
    return sekali_format_duration(monotonic_seconds() - self->started, text);
}

/* Becomes the command, so that it runs just as it would without the cache. */
static int step_aside(job *self)
{
    char **words = self->settings->common.operands;
    if (self->settings->explain)
        return job_explain(self);
    job_close(self);
    signals_ignore_failed_writes();
    if (self->settings->verbose || !sekali_is_disabled())
        say("%s: %s", self->settings->verbose ? "BYPASS" : "running uncached", self->trouble.text);
    signals_release();
    if (!self->settings->key_on_stdin && !sekali_is_disabled())
        stdin_withhold_terminal();
    execvp(self->executable.path, words);
    return program_complain(self->executable.path, errno);
}

/* The caller's input is not the refresh's to take, but a file that is in the key can be reopened.
 * A result that holds for any input is replaced by another such: one byte shows if that is so. */
static void replace_stdin_for_refresh(const job *self)
{
    int ends[2];
    if (self->settings->key_on_stdin)
        return;
    int file = stdin_is_whole_file() ? open(STDIN_PATH, O_RDONLY) : -1;
    if (file >= 0) {
        move_descriptor(file, STDIN_FILENO);
        return;
    }
    redirect_to_null(STDIN_FILENO);
    if (self->hit.saw_end_of_input || pipe(ends) != 0)
        return;
    write_all(ends[1], "\n", 1);
    close(ends[1]);
    move_descriptor(ends[0], STDIN_FILENO);
}

/* It keeps none of the caller's descriptors, so no reader or lock waits for it. */
static void refresh_in_background(job *self)
{
    computed result;
    if (fork() != 0)
        return;
    setsid();
    job_close(self);
    closefrom(STDERR_FILENO + 1);
    redirect_to_null(STDOUT_FILENO);
    redirect_to_null(STDERR_FILENO);
    replace_stdin_for_refresh(self);
    job_open(self);
    if (job_claim_refresh(self))
        job_compute(self, &result);
    job_close(self);
    _exit(EXIT_SUCCESS);
}

static int replay(const record *hit)
{
    record_reader streams = hit->streams;
    for (record_item item; record_next(&streams, &item);) {
        int target = item.kind == ITEM_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
        if (write_all(target, item.data, item.size) == item.size)
            continue;
        if (errno == EPIPE)
            return EXIT_SIGNAL_BASE + SIGPIPE;
        if (target == STDOUT_FILENO)
            return complain_of_stdout(errno);
    }
    return hit->exit_status;
}

static void tell_of_hit(const job *self)
{
    const sekali_report *report = &self->report;
    char age[SEKALI_UNIT_TEXT_SIZE], saved[SEKALI_UNIT_TEXT_SIZE], spent[SEKALI_UNIT_TEXT_SIZE];
    signals_ignore_failed_writes();
    if (report->coalesced)
        say("HIT: waited for another process (%s)", time_spent(self, spent));
    else
        say("HIT: %sstored %s ago, saved %s (%s)", report->stale ? "stale, refreshing; " : "",
            sekali_format_duration(report->age_seconds, age),
            sekali_format_duration(report->compute_seconds, saved), time_spent(self, spent));
}

static _Noreturn void answer_hit(job *self)
{
    if (self->report.stale)
        refresh_in_background(self);
    int status = replay(&self->hit);
    if (self->settings->verbose)
        tell_of_hit(self);
    /* The kernel takes the store down faster than sekali_close() does. */
    _exit(status);
}

static const char *cause_of_miss(const job *self)
{
    if (self->refusal.text[0])
        return self->refusal.text;
    if (self->damage.text[0])
        return self->damage.text;
    if (self->report.impure)
        return "--verify: " IMPURE;
    if (self->report.verifying)
        return self->trouble.text[0] ? "--verify" : "--verify: the result is the same";
    return self->settings->force ? "--force" : self->report.why;
}

static void tell_of_miss(const job *self, const computed *result)
{
    const char *trouble = self->trouble.text;
    char spent[SEKALI_UNIT_TEXT_SIZE];
    if (self->settings->verbose)
        say("MISS: %s%s%s (%s)", cause_of_miss(self), *trouble ? "; not stored: " : "", trouble,
            time_spent(self, spent));
    else if (self->report.impure)
        say(IMPURE);
    else if (result->noteworthy)
        say("not stored: %s", trouble);
    else if (self->damage.text[0])
        say("%s", self->damage.text);
}

static int answer_miss(job *self)
{
    computed result;
    const char *missing = sekali_key_missing_file(self->key.key);
    if (self->settings->verbose)
        warn_if_other_size(self->cache, self->settings->common.max_size);
    /* A mistyped input would make every later run a hit. */
    if (missing)
        say("the input '%s' matches no file", missing);
    if (!self->settings->declared_only &&
        program_gains_privileges(self->executable.path, &self->executable.stamp))
        because(&self->trouble, "%s gains privileges, so it cannot be watched; see --declared-only",
                self->executable.path);
    if (self->trouble.text[0] || !job_compute(self, &result))
        return step_aside(self);
    tell_of_miss(self, &result);
    return signals_exit_like(result.wait_status);
}

int run_command(const run_settings *settings)
{
    const char *word = settings->common.operands[0];
    job self = {
        .settings = settings, .started = settings->verbose ? monotonic_seconds() : 0, .outer = -1};
    plug_standard_streams();
    int error = program_find(word, &self.executable);
    if (error)
        return program_complain(word, error);
    if (sekali_is_disabled()) {
        because(&self.trouble, "SEKALI_DISABLE is set");
        return step_aside(&self);
    }

    spool_outcome spooled = settings->key_on_stdin ? spool_stdin(&self.trouble) : SPOOLED;
    if (spooled == SPOOL_LOST) {
        say("%s", self.trouble.text);
        return EXIT_OWN_FAILURE;
    }
    if (spooled == SPOOL_STREAMED)
        return step_aside(&self);

    job_open(&self);
    if (settings->explain)
        return job_explain(&self);
    sekali_result result = job_look_up(&self);
    if (result == SEKALI_HIT)
        answer_hit(&self);
    return result == SEKALI_MISS ? answer_miss(&self) : step_aside(&self);
}
