/* Writes a run as a trace, so that every command can read a prediction or a replay. Its calls, its
 * ops and its ranges are each worked out in a file of their own, from this shared state. */
#pragma once

#include "model/sim/run.h"

struct run_writer {
    const struct run *run;
    const struct graph *graph;
    const struct trace *recorded;
    struct trace *trace; /* being written: its ops stand in the tasks' order until it is finished */
    int64_t shift_ns;    /* from the run's times to the trace's */
    /* For each thread: the recorded one that it is or copies, or NONE. */
    uint32_t *origins;
    /* For each command: the call that shows it, or NONE. */
    uint32_t *calls;
};

/* Each needs the one before it. */
void writer_add_calls(struct run_writer *writer);
void writer_add_ops(struct run_writer *writer);
void writer_add_ranges(struct run_writer *writer); /* and moves the steps */

/* The recorded call that COMMAND came from or stands beside, or NULL. */
static inline const struct call *writer_source(const struct run_writer *writer,
                                               const struct command *command)
{
    return command->call == NONE ? NULL : &writer->recorded->calls.items[command->call];
}

static inline struct interval writer_shift(const struct run_writer *writer,
                                           struct interval interval)
{
    return (struct interval){interval.start_ns + writer->shift_ns,
                             interval.end_ns + writer->shift_ns};
}
