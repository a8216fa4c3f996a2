/* The graph: a program as the commands that its host threads issue. Changes rewrite it, and both
 * engines execute it.
 *
 * All threads' commands stand in one array, in an order in which they could have been issued; a
 * thread's list is those with its index. An engine must keep:
 *   - each thread's order, with gap_ns of host work before a command and cost_ns inside it;
 *   - across threads, the array's order of the commands that put something on one stream, a record
 *     before its waits, and a give before its takes (model/graph/issue_order.h works these out);
 *   - on the GPU, each stream's order, and each wait.
 *
 * Events and tokens are numbers, each recorded or given once, earlier in the array than any use.
 *
 * A CUDA graph launch is written as stream capture would see it: GRAPH_BEGIN, then launches,
 * records and stream waits of that thread with no host time, then GRAPH_END, with no other command
 * between. Inside, waits name only records from inside, every other stream starts with a wait and
 * is joined back, and nothing but the launch stream orders the work with what is outside: the other
 * streams serve only launches on that one. The host pays the gap and the cost of GRAPH_BEGIN. */
#pragma once

#include <assert.h>

#include "base/cpu_contention.h"
#include "base/warnings.h"
#include "model/graph/pause_reading.h"
#include "trace/trace.h"

enum command_kind {
    COMMAND_GAP,         /* host time alone, such as a call that orders nothing */
    COMMAND_LAUNCH,      /* of task `operand` on `stream` */
    COMMAND_RECORD,      /* of event `operand` on `stream` */
    COMMAND_STREAM_WAIT, /* `stream` waits for event `operand` */
    COMMAND_EVENT_SYNC,  /* the host waits for event `operand` */
    COMMAND_STREAM_SYNC, /* the host waits for what `stream` has been given */
    COMMAND_DEVICE_SYNC, /* the host waits for what the device of `stream` has been given */
    COMMAND_GIVE,        /* token `operand`: work is handed to another thread, or back */
    COMMAND_TAKE,        /* the thread sleeps until token `operand` is given */
    COMMAND_GRAPH_BEGIN, /* on `stream` */
    COMMAND_GRAPH_END,   /* on the same stream */
    COMMAND_KINDS
};

enum {
    /* No call of its own, and so no cost: the legacy stream's order, the wait inside a blocking
     * copy, a hand-off, the inside of a graph launch. It has a gap only if that must come first. */
    COMMAND_IMPLICIT = 1 << 0,
    COMMAND_POLLED = 1 << 1,  /* a sync that stands for a successful query */
    COMMAND_ADDED = 1 << 2,   /* by a change, which took its cost from the GPU profile */
    COMMAND_GUESSED = 1 << 3, /* its binding was inferred */
    /* Launches an op that had no call. It is implicit, and stands in the gap in which the op was
     * most likely launched; in a process that has no launches, on a thread of its own. */
    COMMAND_INFERRED_LAUNCH = 1 << 4,
    COMMAND_IDLE = 1 << 5, /* its gap is a wait for a request, or for its rank's profiler */
    /* Its thread takes Python's GIL, of which a process has one, and spends the gap holding it. */
    COMMAND_LOCKED = 1 << 6,
    COMMAND_READY_QUERY = 1 << 7, /* a polled event sync whose event was over before it was asked */
    COMMAND_QUEUE_FULL = 1 << 8,  /* its recorded call waited for room in the launch queue */
    COMMAND_WOKEN = 1 << 9,       /* an event sync for a sleep until a host function had run */
    /* A locked command that holds the GIL in its call too. Its thread's next, if any, is locked
     * as well. */
    COMMAND_KEEPS_GIL = 1 << 10,
};

/* How long a Python thread waits for the GIL before its holder must give way. */
#define GIL_SWITCH_INTERVAL_NS INT64_C(5000000)

/* A host wait ends cost_ns after the later of its start and what it waits for. Each call of the
 * trace has one command that is not implicit; implicit ones may name the call too. */
struct command {
    int64_t gap_ns;  /* host work before it */
    int64_t cost_ns; /* host time in the call, without time blocked on the GPU or a full queue */
    uint32_t thread;
    uint32_t stream, operand; /* NONE where its kind has none */
    uint32_t call;            /* in the trace that it came from or stands beside, or NONE */
    uint32_t step;            /* or NONE */
    uint8_t kind;             /* enum command_kind */
    uint16_t flags;
};
typedef ARRAY(struct command) command_array;

enum {
    TASK_SCALED = 1 << 0,     /* its duration was changed, so no real kernel can run it */
    TASK_PINNED = 1 << 1,     /* a pageable copy made pinned */
    TASK_OVERLAPPED = 1 << 2, /* may start before its stream's previous kernel ends */
    TASK_STAND_IN = 1 << 3,   /* a replay has run something else in its place */
    TASK_FUSED = 1 << 4, /* does the work of several ops, of which `op` is one; also TASK_SCALED */
};

/* An op that is yet to run. Exactly one command launches it. What-ifs add, join and renumber tasks,
 * so a task's index says nothing about its op: use `op`, or command_op(). */
struct task {
    int64_t duration_ns; /* alone on the GPU */
    uint32_t op;         /* in the trace, for its name and shape; NONE for a delay that was added */
    uint8_t kind;        /* enum op_kind */
    uint8_t flags;
};

/* In a replay of the real kernels, `captured_op` of the capture finds the bytes from `address` on
 * at `offset` in memory of their own: its pointers to them are changed, if they stand in its
 * arguments at a multiple of 8 or are an end of its copy or set. That memory starts out as poison.
 */
struct relocation {
    uint64_t address;
    int64_t size_bytes, offset;
    uint32_t captured_op;
};

/* Processes, threads, devices, streams and steps are the trace's, at the same indexes, followed by
 * any that were added. Streams that a change emptied stay. Names are the trace's. */
struct graph {
    const struct trace *trace; /* borrowed */
    ARRAY(struct process) processes;
    ARRAY(struct thread) threads;
    ARRAY(struct device) devices;
    ARRAY(struct stream) streams;
    ARRAY(struct step) steps;
    command_array commands;
    ARRAY(struct task) tasks;
    ARRAY(struct relocation)
    relocations;             /* by captured op; those of a captured op do not overlap */
    bool rewired;            /* a plan has given its CUDA graphs other edges */
    int64_t relocated_bytes; /* the size of the memory that they share out */
    uint32_t event_count, token_count;
    int64_t origin_ns; /* the time in the trace at which every thread starts */
    /* How much added workers slow each other, if that was measured. Host times hold the likely
     * part. */
    struct slowdown worker_slowdown;
    /* From one thread's release of the GIL until another can run with it, on a typical host. */
    int64_t gil_handover_ns;
    bool gil_guessed; /* it has locked commands, and the trace does not say what holds the GIL */
    enum pause_reading reading;
};

/* The graph of TRACE as recorded: tasks have their recorded durations, each op has one task, and
 * the profiler's cost is still in. TRACE needs its steps (model/graph/steps/steps.h), and must
 * outlive the result, which the caller owns. Engines want model_new() in place of this. */
struct graph *graph_build(const struct trace *trace, struct warnings *warnings, struct error *err);

/* The same under any READING; graph_build() takes the likely one. */
struct graph *graph_build_as(const struct trace *trace, enum pause_reading reading,
                             struct warnings *warnings, struct error *err);

/* A graph with the tables of TRACE, and no commands or tasks. */
struct graph *graph_new(const struct trace *trace);

struct graph *graph_copy(const struct graph *graph);

/* Whether A and B, which were rewritten from one graph, have come out the same. O(n). */
bool graphs_are_equal(const struct graph *a, const struct graph *b);

/* Adds a non-blocking stream with an id of its own, and the device and priority of stream LIKE.
 * Returns its index. */
uint32_t graph_add_stream(struct graph *graph, uint32_t like);

/* Fails unless GRAPH keeps the rules above, and all its times add up to less than 2^62 ns. O(n). */
int graph_check(const struct graph *graph, struct error *err);

/* Accepts NULL or a partly built graph. */
void graph_free(struct graph *graph);

/* Whether COMMAND puts something on its stream. */
static inline bool command_enqueues(const struct command *command)
{
    return (command->kind >= COMMAND_LAUNCH && command->kind <= COMMAND_STREAM_WAIT) ||
           command->kind == COMMAND_GRAPH_BEGIN || command->kind == COMMAND_GRAPH_END;
}

/* Whether COMMAND makes the host wait for the GPU. */
static inline bool command_syncs(const struct command *command)
{
    return command->kind >= COMMAND_EVENT_SYNC && command->kind <= COMMAND_DEVICE_SYNC;
}

/* Whether COMMAND waits for the event that is its operand. */
static inline bool command_awaits_event(const struct command *command)
{
    return command->kind == COMMAND_STREAM_WAIT || command->kind == COMMAND_EVENT_SYNC;
}

/* An implicit command with the thread, call and step of BESIDE. */
static inline struct command command_implicit(const struct command *beside, enum command_kind kind,
                                              uint32_t stream, uint32_t operand)
{
    return (struct command){.thread = beside->thread,
                            .stream = stream,
                            .operand = operand,
                            .call = beside->call,
                            .step = beside->step,
                            .kind = kind,
                            .flags = COMMAND_IMPLICIT};
}

/* Leaves only the gap before COMMAND. */
static inline void command_drop(struct command *command)
{
    int64_t gap_ns = command->gap_ns;

    *command = command_implicit(command, COMMAND_GAP, NONE, NONE);
    command->gap_ns = gap_ns;
}

static inline const struct shape *task_shape(const struct graph *graph, const struct task *task)
{
    const struct trace *trace = graph->trace;

    return &trace->shapes.items[task->op == NONE ? 0 : trace->ops.items[task->op].shape];
}

/* The `device.gpu` of the trace that GPU is, or is a copy of: the index of its profile. */
static inline uint32_t graph_recorded_gpu(const struct graph *graph, uint32_t gpu)
{
    return gpu % graph->trace->devices.count;
}

/* The recorded op that COMMAND launches; NONE if it is no launch, or launches an added delay. */
static inline uint32_t command_op(const struct graph *graph, const struct command *command)
{
    return command->kind == COMMAND_LAUNCH ? graph->tasks.items[command->operand].op : NONE;
}

/* The task of OP in GRAPH, which must be as recorded: only there do tasks stand in their ops'
 * order.
 */
static inline struct task *graph_recorded_task(const struct graph *graph, uint32_t op)
{
    assert(graph->tasks.count == graph->trace->ops.count && graph->tasks.items[op].op == op);
    return &graph->tasks.items[op];
}

/* Whether COMMAND launches a delay that a change added. What it delays comes next. */
static inline bool command_launches_delay(const struct graph *graph, const struct command *command)
{
    return command->kind == COMMAND_LAUNCH && graph->tasks.items[command->operand].op == NONE;
}
