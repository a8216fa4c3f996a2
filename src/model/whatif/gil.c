#include "model/whatif/gil.h"

#include <math.h>

#include "base/number.h"

enum {
    OWN_SAMPLES = 8,    /* a gap with as many has a share of its own */
    LEAST_SAMPLES = 20, /* fewer say too little about all the others */

    /* A gap releases the GIL several times where the graph has one, as for each view and each
     * tensor that PyTorch frees. So a thread that takes it soon after another has not slipped in
     * between, but has slept for it. Among more than two, nearly every release finds a sleeper to
     * wake. Both times are from launch-bound PyTorch threads in virtual machines. */
    PAIR_HANDOVER_NS = 11000,
    CROWD_HANDOVER_NS = 18000,
};

struct gil_tally {
    double samples, held;
};

struct gil_hold {
    int64_t held_ns; /* without a break, until the end of its thread's latest command */
    bool kept;       /* that did not release it */
    bool waited;     /* that waited for the GPU */
};

struct gil_marker {
    const struct graph *graph;
    /* For each call: both it and the one before hold the GIL, so the code between may never release
     * it. Such gaps have a tally of their own. */
    bool *enclosed;
    struct gil_tally short_gaps[2]; /* by `enclosed` */
    bool sampled;
    struct gil_hold *holds; /* for each thread */
    command_array commands; /* the result */
    double all_ns, held_ns; /* of the steady steps */
};

/* Only the steady steps of the worker's own thread count. Helpers run native code, and set-up is
 * mostly spent outside the interpreter. */
static bool runs_python(const struct graph *graph, uint32_t step, uint32_t thread)
{
    return step != NONE && graph->steps.items[step].flags & STEP_STEADY &&
           graph->steps.items[step].thread == thread;
}

static void samples_tally(struct gil_marker *marker)
{
    const struct trace *trace = marker->graph->trace;
    bool *held_before = zeroed_new(trace->threads.count, sizeof *held_before);
    double samples = 0;

    array_each (call, &trace->calls) {
        bool holds = call->flags & CALL_HOLDS_GIL, enclosed = holds && held_before[call->thread];

        marker->enclosed[array_index(&trace->calls, call)] = enclosed;
        held_before[call->thread] = holds;
        if (!runs_python(marker->graph, call->step, call->thread) ||
            !step_is_typical(&trace->steps.items[call->step]))
            continue;
        samples += call->gil_samples;
        if (call->gil_samples < OWN_SAMPLES) {
            marker->short_gaps[enclosed].samples += call->gil_samples;
            marker->short_gaps[enclosed].held += MIN(call->gil_held, call->gil_samples);
        }
    }
    marker->sampled = samples >= LEAST_SAMPLES;
    free(held_before);
}

/* The part of COMMAND's gap that holds the GIL. A captured step has another step's gaps, which its
 * own samples say nothing about. */
static double gap_share(const struct gil_marker *marker, const struct command *command)
{
    const struct trace *trace = marker->graph->trace;
    const struct call *call = command->call == NONE ? NULL : &trace->calls.items[command->call];
    const struct gil_tally *tally = &marker->short_gaps[call && marker->enclosed[command->call]];

    if (command->flags & COMMAND_IDLE)
        return 0;
    if (call && call->gil_samples >= OWN_SAMPLES && !(command->flags & COMMAND_ADDED) &&
        step_is_typical(&marker->graph->steps.items[command->step]))
        return MIN((double)call->gil_held / call->gil_samples, 1);
    return tally->samples >= LEAST_SAMPLES ? tally->held / tally->samples : 1;
}

/* Whether the thread has the GIL in COMMAND's call. Where that was not seen, launches and waits
 * release it, as PyTorch's do. A graph launch and a hand-off always do. */
static bool call_holds(const struct gil_marker *marker, const struct command *command)
{
    if (command->kind > COMMAND_DEVICE_SYNC)
        return false;
    if (command->call != NONE && !(command->flags & COMMAND_ADDED)) {
        if (marker->graph->trace->calls.items[command->call].flags & CALL_HOLDS_GIL)
            return true;
        if (marker->sampled && !(command->flags & COMMAND_IMPLICIT))
            return false;
    }
    return command->kind != COMMAND_LAUNCH && !command_syncs(command);
}

/* Ends the hold on the GIL that the latest call of BESIDE's thread kept, if it did. */
static void hold_end(struct gil_marker *marker, const struct command *beside)
{
    struct command release = command_implicit(beside, COMMAND_GAP, NONE, NONE);

    release.flags |= COMMAND_LOCKED;
    if (marker->holds[beside->thread].kept)
        array_push(&marker->commands, release);
    marker->holds[beside->thread] = (struct gil_hold){0};
}

/* A thread that has held the GIL for Python's switch interval offers it to the others. A wait for
 * the GPU may have taken as long. */
static void command_emit(struct gil_marker *marker, struct command command)
{
    struct gil_hold *hold = &marker->holds[command.thread];

    if (!(command.flags & COMMAND_LOCKED) || !hold->kept ||
        hold->held_ns >= GIL_SWITCH_INTERVAL_NS || hold->waited)
        hold_end(marker, &command);
    *hold = (struct gil_hold){hold->held_ns + command.gap_ns + command.cost_ns,
                              command.flags & COMMAND_KEEPS_GIL, command_syncs(&command)};
    array_push(&marker->commands, command);
}

/* The part of the gap that does not hold the GIL comes first. */
static void command_mark(struct gil_marker *marker, struct command command)
{
    struct command released = command_implicit(&command, COMMAND_GAP, NONE, NONE);
    int64_t held_ns = llround((double)command.gap_ns * gap_share(marker, &command));
    bool holds = call_holds(marker, &command) &&
                 (held_ns || command.cost_ns || marker->holds[command.thread].kept);

    marker->all_ns += (double)(command.gap_ns + command.cost_ns);
    if (held_ns || holds) {
        released.gap_ns = command.gap_ns - held_ns;
        released.flags |= command.flags & (COMMAND_IDLE | COMMAND_ADDED);
        if (released.gap_ns)
            command_emit(marker, released);
        command.gap_ns = held_ns;
        command.flags &= ~COMMAND_IDLE;
        command.flags |= COMMAND_LOCKED | (holds ? COMMAND_KEEPS_GIL : 0);
        marker->held_ns += (double)(held_ns + (holds ? command.cost_ns : 0));
    }
    command_emit(marker, command);
}

double gil_mark(struct rewrite *rewrite, uint32_t workers)
{
    struct graph *graph = rewrite->graph;
    struct gil_marker marker = {
        .graph = graph,
        .enclosed = zeroed_new(graph->trace->calls.count, sizeof *marker.enclosed),
        .holds = zeroed_new(graph->threads.count, sizeof *marker.holds),
    };
    bool in_graph = false;

    samples_tally(&marker);
    array_each (command, &graph->commands) {
        if (!in_graph && runs_python(graph, command->step, command->thread))
            command_mark(&marker, *command);
        else
            command_emit(&marker, *command);
        in_graph = command_leaves_graph_open(command, in_graph);
    }
    rewrite_replace_commands(rewrite, &marker.commands);
    graph->gil_guessed = !marker.sampled;
    graph->gil_handover_ns = workers > 2 ? CROWD_HANDOVER_NS : PAIR_HANDOVER_NS;
    free(marker.enclosed);
    free(marker.holds);
    return marker.all_ns > 0 ? marker.held_ns / marker.all_ns : 1;
}
