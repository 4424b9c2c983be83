/* Runs the command for a miss, and stores its result only if it is whole and the key accounts for
 * it. A run that failed hands the flight to one waiter. A result that is merely not to be
 * kept lets them all go ahead, since theirs would fare the same. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "child.h"
#include "found.h"
#include "io.h"
#include "job.h"
#include "outputs.h"
#include "signals.h"

typedef enum storing {
    STORED,
    UNSTORED,           /* as is ordinary, so only -v tells of it */
    UNSTORED_NOTEWORTHY /* the user is told unasked */
} storing;

static sekali_flight *take_flight(job *self)
{
    sekali_flight *flight = self->flight;
    self->flight = NULL;
    sekali_flight_note(flight, self->trouble.text);
    return flight;
}

static void release_waiters(void *context)
{
    sekali_flight_note(((job *)context)->flight, "the command read standard input");
    sekali_decline(take_flight(context), SEKALI_OK);
}

static bool succeeded(const job *self, const child *command, reason *why)
{
    if (command->exec_error)
        return because(why, "the command did not start");
    if (command->write_error)
        return because(why, "its output was cut off");
    if (WIFSIGNALED(command->wait_status))
        return because(why, "the command died of signal %d", WTERMSIG(command->wait_status));
    if (signals_interrupted())
        return because(why, "the command was sent a signal");
    int status = WEXITSTATUS(command->wait_status);
    return self->settings->kept_status[status] ||
           because(why, "exit status %d is not in --cache-exit", status);
}

static bool is_to_be_kept(const child *command, const watch_ending *ending, reason *why)
{
    if (command->input.use == STDIN_READ)
        return because(why, "the command read standard input; key on it with --stdin");
    if (command->input.use == STDIN_UNKNOWN)
        return because(why, "the command may have read standard input; use --stdin or </dev/null");
    if (ending->examined_input)
        return because(why, "the command examined standard input; key on it with --stdin");
    if (ending->disturbance.text[0])
        return because(why, "%s", ending->disturbance.text);
    if (child_left_writers(command))
        return because(why, "a background process still holds the command's output");
    return !ending->left_processes || because(why, "it left a background process running");
}

/* To --verify, another interleaving of the same two streams is no difference. */
static const sekali_value *bytes_to_commit(job *self, sekali_value *fresh)
{
    record parsed;
    fresh->tag = SEKALI_TAG_COMMAND;
    bool same = self->report.verifying && job_recall(self) &&
                record_parse(fresh, self->settings->outputs.count, &parsed) &&
                record_same_result(&parsed, &self->hit);
    return same ? &self->value : fresh;
}

static sekali_result commit(job *self, child *command, sekali_inputs *inputs)
{
    record_writer *writer = &command->record;
    if (command->input.use == STDIN_ENDED)
        record_add(writer, (record_item){.kind = ITEM_SAW_END_OF_INPUT});
    record_add(writer, (record_item){ITEM_EXIT, .number = WEXITSTATUS(command->wait_status)});
    if (writer->trouble) {
        sekali_decline(take_flight(self),
                       writer->trouble == SEKALI_TOO_LARGE ? SEKALI_TOO_LARGE : SEKALI_OK);
        return writer->trouble;
    }
    const sekali_value *bytes = bytes_to_commit(self, &writer->bytes);
    if (inputs)
        return sekali_commit_with(take_flight(self), inputs,
                                  &(sekali_buffer){bytes->data, bytes->size}, 1,
                                  SEKALI_TAG_COMMAND);
    return sekali_commit(take_flight(self), bytes->data, bytes->size, SEKALI_TAG_COMMAND);
}

static storing judge_commit(job *self, sekali_result result)
{
    char size[SEKALI_UNIT_TEXT_SIZE];
    switch (result) {
    case SEKALI_OK:
        return STORED;
    case SEKALI_SUPERSEDED:
        because(&self->trouble, "%s", sekali_describe(result));
        return UNSTORED;
    case SEKALI_INPUT_CHANGED:
        because(&self->trouble, "a declared input changed while it ran");
        return UNSTORED;
    case SEKALI_TOO_LARGE:
        because(&self->trouble, "the result is over %s; see sekali resize",
                sekali_format_size(sekali_max_value_size(self->cache), size));
        return UNSTORED_NOTEWORTHY;
    default:
        job_note_trouble(self, result);
        return UNSTORED_NOTEWORTHY;
    }
}

static storing store(job *self, child *command, const outputs_before *before, sekali_inputs *inputs,
                     const watch_ending *ending)
{
    reason *why = &self->trouble;
    /* This comes first, since it may be why the command failed. */
    bool is_suspect = ending->may_be_harmed && !signals_interrupted();
    if (is_suspect)
        because(why,
                "watching may have let a signal disturb a call, so this result may be wrong; %s",
                USE_DECLARED_ONLY);
    if (!succeeded(self, command, why)) {
        sekali_abandon(take_flight(self));
        return is_suspect ? UNSTORED_NOTEWORTHY : UNSTORED;
    }
    if (is_suspect)
        return UNSTORED_NOTEWORTHY;
    if (!is_to_be_kept(command, ending, why))
        return UNSTORED;
    if (!outputs_save(&self->settings->outputs, before, &command->record, why))
        return UNSTORED_NOTEWORTHY;
    if (!command_key_still_holds(&self->key, why)) {
        sekali_decline(take_flight(self), SEKALI_INPUT_CHANGED);
        return UNSTORED;
    }
    if (inputs)
        found_finish(inputs, self->settings, &command->record.bytes);
    sekali_result result = commit(self, command, inputs);
    if (!inputs || sekali_inputs_status(inputs) == SEKALI_OK)
        return judge_commit(self, result);
    found_explain(inputs, why);
    return result == SEKALI_INPUT_CHANGED ? UNSTORED : UNSTORED_NOTEWORTHY;
}

/* The command's status, unless it is we who failed it. */
static int final_status(const job *self, const child *command)
{
    if (command->exec_error)
        return W_EXITCODE(program_complain(self->executable.path, command->exec_error), 0);
    if (!command->write_error || command->write_error == EPIPE)
        return command->wait_status;
    return W_EXITCODE(complain_of_stdout(command->write_error), 0);
}

/* False if the command has not been started. */
static bool run_child(job *self, child *command, sekali_inputs *inputs, watch_ending *ending)
{
    bool is_watched = !self->settings->declared_only;
    if (inputs)
        command->watch = watcher_new(self->cache, inputs, self->settings, self->outer);
    if (command->watch && !self->settings->key_on_stdin && !stdin_is_whole_file())
        watcher_mind_input(command->watch, &command->input);
    /* The run around us would wait for us to look at each call. */
    if (!is_watched)
        close_descriptor(&self->outer);
    child_outcome outcome = is_watched && !command->watch ? CHILD_UNWATCHABLE : child_run(command);
    int error = errno;
    if (command->watch)
        *ending = watcher_finish(command->watch);
    signals_release();
    if (outcome == CHILD_UNWATCHABLE)
        return because(&self->trouble, "commands cannot be watched here (%s); " USE_DECLARED_ONLY,
                       strerror(error));
    return outcome == CHILD_RAN ||
           because(&self->trouble, "cannot record the command: %s", strerror(error));
}

bool job_compute(job *self, computed *result)
{
    const run_settings *settings = self->settings;
    outputs_before before = outputs_note(&settings->outputs);
    /* A store in passing trouble takes nothing now, but may by the time of the commit. */
    uint64_t limit = sekali_max_value_size(self->cache);
    child command = {.path = self->executable.path,
                     .argv = settings->common.operands,
                     .input = settings->key_on_stdin ? STDIN_UNWATCHED : stdin_watch_start(),
                     .record.limit = limit ? limit : SEKALI_SMALLEST_STORE / 2,
                     .on_read = release_waiters,
                     .context = self};
    sekali_inputs *inputs = settings->declared_only ? NULL : found_start(settings);
    watch_ending ending = {0};
    bool started = run_child(self, &command, inputs, &ending);
    stdin_watch_finish(&command.input);
    result->noteworthy = started &&
                         store(self, &command, &before, inputs, &ending) == UNSTORED_NOTEWORTHY &&
                         !ending.has_spoken;
    sekali_inputs_free(inputs);
    free(before.roots);
    record_discard(&command.record, SEKALI_FAILED);
    job_close(self);
    if (!started)
        return false;

    if (child_left_writers(&command))
        child_relay_in_background(&command);
    signals_ignore_failed_writes();
    result->wait_status = final_status(self, &command);
    return true;
}
