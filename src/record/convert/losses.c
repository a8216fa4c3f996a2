#include "record/convert/losses.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"

#define OPLESS "launch_without_op"
#define OTHER_PROFILER_ADVICE                                                                      \
    "another user of CUPTI, such as jax.profiler, takes the records that weir "                    \
    "needs: record the program with its own profiler off"

/* Launches that must have made an op; a copy of no bytes makes none. */
static int64_t opless_count(const struct source *source)
{
    const struct trace *trace = source->trace;
    uint32_t first_call = source->first_call;
    bool *has_op = zeroed_new(trace->calls.count - first_call, sizeof *has_op);
    int64_t count = 0;

    for (uint32_t i = source->first_op; i < trace->ops.count; i++)
        if (trace->ops.items[i].call != NONE)
            has_op[trace->ops.items[i].call - first_call] = true;
    for (uint32_t i = first_call; i < trace->calls.count; i++)
        count += !has_op[i - first_call] && call_is_kernel(trace, &trace->calls.items[i]) &&
                 !source_is_stuck(source, trace->calls.items[i].correlation);
    free(has_op);
    return count;
}

static void cut_note(struct trace *trace, const char *reason, struct warnings *warnings)
{
    warnings_add(warnings, "the trace was cut short: %s", reason);
    if (!trace_meta(trace, META_CUT))
        trace_set_meta(trace, META_CUT, "%s", reason);
    trace_add_anomaly(trace, "cut", 1, reason);
}

static void counts_note(const struct source *source, int64_t opless, struct warnings *warnings)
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
        {"damaged_record", source->losses.unsound, true,
         "records or blocks of them were damaged on disk, and are left out"},
        {OPLESS, opless, false, "kernel launches whose op was not recorded"},
        {"op_without_call", source->losses.callless, false,
         "ops that no recorded call launched, such as the driver's own"},
        {"op_tied_by_order", source->losses.reordered, false,
         "ops that were tied to their calls by order and time, as CUPTI gave all calls of their "
         "thread one id"},
        {"op_not_tied", source->losses.untied, true,
         "ops have no call, and so no range, step or wait, as CUPTI gave all calls of their thread "
         "one id when an earlier window closed: restart the program, and record it in one window"},
        {"call_without_stream", source->losses.placeless, true,
         "event records and waits order nothing, as their stream could not be told"},
        {"unmodelled_call", source->losses.unmodelled, true,
         "calls may order work in ways that the trace lacks, such as through memory values, launch "
         "attributes, prefetches, contexts or other processes"},
        {"host_function", source->losses.host_functions, false,
         "host functions were launched; the waits of threads for them are inferred from the times"},
        {"value_wait", source->losses.value_waits, false,
         "waits for a memory value, each taken to wait for the latest write of it by a stream"},
        {"compiling_loop", header->compiling, true,
         "process loaded new GPU code in step after step for as long as it was recorded, so its "
         "step time includes compiling; steps that repeat earlier shapes can be much faster"},
        {"unknown_python", header->python_unknown, true,
         "process has no source lines, as its Python is not a release from 3.10 to 3.14 with the "
         "GIL"},
        {"unfinished_range", source->losses.unfinished_ranges, false,
         "ranges that were open when recording ended; they end with the last call"},
    };

    for (size_t i = 0; i < LENGTH(counts); i++) {
        int64_t count = (int64_t)MIN(counts[i].count, UINT32_MAX);

        if (count)
            warnings_add_if(counts[i].warn, warnings, "%" PRId64 " %s", count, counts[i].detail);
        trace_add_anomaly(source->trace, counts[i].kind, count, counts[i].detail);
    }
}

static void steps_note(const struct source *source, struct warnings *warnings)
{
    const struct spool_header *header = &source->spool->header;
    const struct control *control = source->control;

    if (!window_counts_steps(control) || source->trace->ops.count == source->first_op)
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

void losses_note(const struct source *source, uint32_t window, struct warnings *warnings)
{
    const struct spool_header *header = &source->spool->header;
    struct trace *trace = source->trace;
    int64_t opless = opless_count(source);
    bool took_part = trace->calls.count > source->first_call;
    char reason[1024] = "";

    if (header->problem_claimed)
        snprintf(reason, sizeof reason, "recording failed in process %" PRId64 ": %s", header->pid,
                 header->problem);
    else if (took_part && header->drained < window)
        snprintf(reason, sizeof reason,
                 "process %" PRId64 " (%s) was killed, crashed or replaced itself, and its last "
                 "moment is missing",
                 header->pid, header->program);
    else if ((uint64_t)opless > header->dropped + header->untimed)
        warnings_add(warnings,
                     "%" PRId64 " kernels were launched but not recorded; " OTHER_PROFILER_ADVICE,
                     opless);
    if (source->losses.addr2line_errno && source->control->stacks == STACKS_NATIVE)
        warnings_add(warnings,
                     "launch sites stay addresses, as addr2line could not be run (%s): it comes "
                     "with binutils",
                     strerror(source->losses.addr2line_errno));
    steps_note(source, warnings);
    if (*reason)
        cut_note(trace, reason, warnings);
    if (took_part || source->losses.unsound)
        counts_note(source, opless, warnings);
}

void losses_note_absent(struct trace *trace, const struct control *control,
                        struct warnings *warnings)
{
    char reason[256];

    if (!control->spool_errno)
        return;
    snprintf(reason, sizeof reason, "a process is missing, as it could not write a spool: %s",
             strerror(control->spool_errno));
    cut_note(trace, reason, warnings);
}

int emptiness_explain(const struct trace *trace, const spool_array *spools,
                      const struct control *control, struct warnings *warnings, struct error *err)
{
    uint32_t most_steps = 0;
    bool opened = false, cut = false;

    array_each (spool, spools) {
        if (spool->header.problem_claimed) {
            return error_set(err, STATUS_MISSING, "nothing was recorded: %s",
                             spool->header.problem);
        }
        most_steps = MAX(most_steps, spool->header.steps_seen);
        opened = opened || spool->header.opened;
        cut = cut || spool->header.from_ns;
    }
    if (control->spool_errno)
        return error_system(err, control->spool_errno,
                            "nothing was recorded, as no spool could be written (--spool or TMPDIR "
                            "names another folder)");
    array_each (anomaly, &trace->anomalies) {
        if (!strcmp(trace_name(trace, anomaly->kind), OPLESS) && !trace_meta(trace, META_CUT)) {
            return error_set(err, STATUS_MISSING, "nothing was recorded: " OTHER_PROFILER_ADVICE);
        }
    }
    if (!spools->count || (control->mode == WINDOW_WHOLE && !trace->calls.count && !cut))
        warnings_add(warnings, "no trace: the program used no GPU");
    else if (control->mode == WINDOW_STEPS && most_steps <= control->skip)
        warnings_add(warnings, "no trace: the program made %u steps, and --skip is %u", most_steps,
                     control->skip);
    else if (control->mode == WINDOW_STEADY && !opened)
        warnings_add(warnings,
                     "no trace: the program ended %s; `weir record -o TRACE -- PROGRAM` records "
                     "all of it",
                     most_steps ? "before its steps were steady and timed, which takes about 20"
                                : "and showed no loop of steps");
    else if (control->mode == WINDOW_PROFILER && !opened)
        warnings_add(warnings, "no trace: the program never called cudaProfilerStart()");
    else
        warnings_add(warnings, "no trace: no work on a GPU was recorded");
    return 0;
}
