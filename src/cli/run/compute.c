/* Runs the command for a miss, and stores its result only if it is whole and the key accounts for
 * it. A run that was cut short hands the flight to one waiter. A result that is merely not to be
 * kept lets them all go ahead, since theirs would fare the same. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "child.h"
#include "io.h"
#include "job.h"
#include "outputs.h"
#include "signals.h"

static sekali_flight *take_flight(job *self)
{
    sekali_flight *flight = self->flight;
    self->flight = NULL;
    return flight;
}

static void release_waiters(void *context)
{
    sekali_decline(take_flight(context), SEKALI_OK);
}

static bool ran_to_its_end(const child *command, reason *why)
{
    if (command->exec_error)
        return because(why, "the command did not start");
    if (command->write_error)
        return because(why, "its output was cut off");
    if (WIFSIGNALED(command->wait_status))
        return because(why, "the command died of signal %d", WTERMSIG(command->wait_status));
    return !signals_interrupted() || because(why, "the command was sent a signal");
}

static bool is_to_be_kept(const job *self, const child *command, reason *why)
{
    int status = WEXITSTATUS(command->wait_status);
    if (!self->settings->kept_status[status])
        return because(why, "exit status %d is not in --cache-exit", status);
    if (command->input.use == STDIN_READ)
        return because(why, "the command read standard input; key on it with --stdin");
    if (command->input.use == STDIN_UNKNOWN)
        return because(why, "the command may have read standard input; use --stdin or </dev/null");
    return !child_left_writers(command) ||
           because(why, "a background process still holds the command's output");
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

static sekali_result commit(job *self, child *command)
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
    return sekali_commit(take_flight(self), bytes->data, bytes->size, SEKALI_TAG_COMMAND);
}

/* Returns whether there is trouble that the user should hear of unasked. */
static bool store(job *self, child *command, const outputs_before *before)
{
    reason *why = &self->trouble;
    if (!ran_to_its_end(command, why)) {
        sekali_abandon(take_flight(self));
        return false;
    }
    if (!is_to_be_kept(self, command, why))
        return false;
    if (!outputs_save(&self->settings->outputs, before, &command->record, why))
        return true;
    if (!command_key_still_holds(&self->key, why)) {
        sekali_decline(take_flight(self), SEKALI_INPUT_CHANGED);
        return false;
    }
    char size[SEKALI_UNIT_TEXT_SIZE];
    sekali_result result = commit(self, command);
    switch (result) {
    case SEKALI_OK:
        return false;
    case SEKALI_SUPERSEDED:
        return because(why, "%s", sekali_describe(result));
    case SEKALI_INPUT_CHANGED:
        return because(why, "an input changed; if the command writes it, declare it with --output");
    case SEKALI_TOO_LARGE:
        because(why, "the result is over %s; see sekali resize",
                sekali_format_size(sekali_max_value_size(self->cache), size));
        return true;
    default:
        job_note_trouble(self, result);
        return true;
    }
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
    bool started = child_run(&command);
    int error = errno;
    stdin_watch_finish(&command.input);
    if (started)
        result->noteworthy = store(self, &command, &before);
    else
        because(&self->trouble, "cannot record the command: %s", strerror(error));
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
