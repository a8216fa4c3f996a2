#include "record/convert/losses.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"

#define OPLESS "launch_without_op"
#define RIVAL_ADVICE                                                                               \
    "another user of CUPTI, such as torch.profiler or jax.profiler, takes the records that weir "  \
    "needs: record the program with its own profiler off"

/* Launches that must have made an op; a copy of no bytes makes none. -1 when out of memory. */
static int64_t opless_count(const struct source *source)
{
    const struct trace *trace = source->trace;
    uint32_t first_call = source->first_call;
    bool *has_op = zeroed_new(trace->calls.count - first_call, sizeof *has_op);
    int64_t count = 0;

    if (!has_op)
        return -1;
    for (uint32_t i = source->first_op; i < trace->ops.count; i++)
        if (trace->ops.items[i].call != NONE)
            has_op[trace->ops.items[i].call - first_call] = true;
    for (uint32_t i = first_call; i < trace->calls.count; i++)
        count += !has_op[i - first_call] && call_is_kernel(trace, &trace->calls.items[i]) &&
                 !source_is_stuck(source, trace->calls.items[i].correlation);
    free(has_op);
    return count;
}

static int cut_note(struct trace *trace, const char *reason, struct warnings *warnings)
{
    warnings_add(warnings, "the trace was cut short: %s", reason);
    if (!trace_meta(trace, META_CUT) && trace_set_meta(trace, META_CUT, "%s", reason))
        return -1;
    return trace_add_anomaly(trace, "cut", 1, reason);
}

static int tally_note(const struct source *source, int64_t opless, struct warnings *warnings)
{
    const struct spool_header *header = &source->spool->header;
    const struct {
        const char *kind;
        uint64_t count;
        bool warn;
        const char *detail;
    } counts[] = {
        {"dropped_record", header->dropped, true,
         "records were dropped by CUPTI, which ran out of room: record a shorter window"},
        {"untimed_op", header->untimed, true,
         "ops are left out because CUPTI had no times for them: they had not ended, or it ran out "
         "of room on the GPU"},
        {"damaged_record", source->tally.unsound, true,
         "records or chunks of a spool were damaged, and are left out"},
        {OPLESS, opless, false, "kernel launches whose op was not recorded"},
        {"op_without_call", source->tally.callless, false,
         "ops that no recorded call launched, such as the driver's own"},
        {"op_tied_by_order", source->tally.reordered, false,
         "ops that were tied to their calls by order and time, as CUPTI gave all calls of their "
         "thread one id"},
        {"op_not_tied", source->tally.untied, true,
         "ops have no call, and so no range, step or wait, as CUPTI gave all calls of their thread "
         "one id when an earlier window closed: restart the program, and record it in one window"},
        {"call_without_stream", source->tally.placeless, true,
         "event records and waits order nothing, as their stream could not be told"},
        {"unmodelled_call", source->tally.unmodelled, true,
         "calls order work by host functions, memory values, launch attributes, contexts or other "
         "processes; that order is not in the trace"},
        {"unfinished_range", source->tally.unfinished_ranges, false,
         "ranges that were open when recording ended; they end with the last call"},
    };

    for (size_t i = 0; i < LENGTH(counts); i++) {
        int64_t count = (int64_t)MIN(counts[i].count, UINT32_MAX);

        if (count && counts[i].warn)
            warnings_add(warnings, "%" PRId64 " %s", count, counts[i].detail);
        if (trace_add_anomaly(source->trace, counts[i].kind, count, counts[i].detail))
            return -1;
    }
    return 0;
}

static void steps_note(const struct source *source, struct warnings *warnings)
{
    const struct spool_header *header = &source->spool->header;
    const struct control *control = source->control;

    if (control->mode != WINDOW_STEPS || source->trace->ops.count == source->first_op)
        return;
    if (!header->steps_seen)
        warnings_add(warnings,
                     "no steps were found in process %" PRId64 ", so all of it is recorded: name "
                     "what begins a step with --step",
                     header->pid);
    else if (header->steps_seen < control->skip + control->steps)
        warnings_add(warnings, "process %" PRId64 " made only %u steps in all", header->pid,
                     header->steps_seen);
}

int losses_note(const struct source *source, uint32_t window, struct warnings *warnings)
{
    const struct spool_header *header = &source->spool->header;
    struct trace *trace = source->trace;
    int64_t opless = opless_count(source);
    bool took_part = trace->calls.count > source->first_call;
    char reason[1024] = "";

    if (opless < 0)
        return -1;
    if (header->problem_claimed)
        snprintf(reason, sizeof reason, "recording failed in process %" PRId64 ": %s", header->pid,
                 header->problem);
    else if (took_part && header->drained < window)
        snprintf(reason, sizeof reason,
                 "process %" PRId64 " (%s) was killed, crashed or replaced itself, and its last "
                 "moment is missing",
                 header->pid, header->program);
    else if ((uint64_t)opless > header->dropped + header->untimed)
        warnings_add(warnings, "%" PRId64 " kernels were launched but not recorded; " RIVAL_ADVICE,
                     opless);
    steps_note(source, warnings);
    if (*reason && cut_note(trace, reason, warnings))
        return -1;
    return took_part || source->tally.unsound ? tally_note(source, opless, warnings) : 0;
}

int losses_note_absent(struct trace *trace, const struct control *control,
                       struct warnings *warnings)
{
    char reason[256];

    if (!control->spool_errno)
        return 0;
    snprintf(reason, sizeof reason, "a process is missing, as it could not write a spool: %s",
             strerror(control->spool_errno));
    return cut_note(trace, reason, warnings);
}

int emptiness_explain(const struct trace *trace, const spool_array *spools,
                      const struct control *control, struct warnings *warnings, struct error *err)
{
    uint32_t most_steps = 0;
    bool opened = false;

    array_each (spool, spools) {
        if (spool->header.problem_claimed) {
            return error_set(err, STATUS_MISSING, "nothing was recorded: %s",
                             spool->header.problem);
        }
        most_steps = MAX(most_steps, spool->header.steps_seen);
        opened = opened || spool->header.opened;
    }
    if (control->spool_errno)
        return error_system(err, control->spool_errno,
                            "nothing was recorded, as no spool could be written (--spool or TMPDIR "
                            "names another folder)");
    array_each (anomaly, &trace->anomalies) {
        if (!strcmp(trace_name(trace, anomaly->kind), OPLESS) && !trace_meta(trace, META_CUT)) {
            return error_set(err, STATUS_MISSING, "nothing was recorded: " RIVAL_ADVICE);
        }
    }
    if (!spools->count || (control->mode == WINDOW_WHOLE && !trace->calls.count))
        warnings_add(warnings, "no trace: the program used no GPU");
    else if (control->mode == WINDOW_STEPS && most_steps <= control->skip)
        warnings_add(warnings, "no trace: the program made %u steps, and --skip is %u", most_steps,
                     control->skip);
    else if (control->mode == WINDOW_PROFILER && !opened)
        warnings_add(warnings, "no trace: the program never called cudaProfilerStart()");
    else
        warnings_add(warnings, "no trace: no work on a GPU was recorded");
    return 0;
}
