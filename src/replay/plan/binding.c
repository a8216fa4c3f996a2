#include "replay/plan/binding.h"

#include <assert.h>
#include <math.h>

#include "base/number.h"
#include "base/time.h"
#include "model/graph/captured_match.h"
#include "model/graph/dependencies.h"
#include "trace/order.h"

/* The share of their time by which the kernels of the other steps may differ without a warning. */
#define NOTICEABLE_DRIFT 0.1
/* The share of the timed ops' durations from which stand-ins among real kernels get a warning. */
#define NOTICEABLE_STAND_INS 0.01

#define REPEATED_NS NS_PER_S

/* The captured ops that the ops of a step match. */
struct step_captured_ops {
    uint32_t first, end; /* 0 and 0 if there are none */
    bool has_ops, captured;
    bool has_others;     /* ops that are not captured */
    bool disordered;     /* they do not follow each other as in the capture */
    uint32_t repetition; /* that it is part of, counting from 1; or 0 */
};

static void step_captured_ops_add(struct step_captured_ops *step, uint32_t captured_op, bool own)
{
    step->has_ops = true;
    step->has_others |= !own;
    if (captured_op == NONE)
        return;
    step->captured |= own;
    step->disordered |= step->end && captured_op != step->end;
    step->first = step->end ? step->first : captured_op;
    step->end = captured_op + 1;
}

/* For each step of TRACE. */
static struct step_captured_ops *step_captured_ops_new(const struct trace *trace,
                                                       const uint32_t *matches)
{
    struct step_captured_ops *steps = zeroed_new(trace->steps.count, sizeof *steps);
    struct launches launches = {0};

    launches_index(&launches, trace);
    for (uint32_t i = 0; i < launches.first[trace->calls.count]; i++) {
        uint32_t op = launches.ops[i], captured_op = matches[op];

        if (trace->ops.items[op].step != NONE)
            step_captured_ops_add(&steps[trace->ops.items[op].step], captured_op,
                                  captured_op != NONE &&
                                      trace->capture->captured_ops.items[captured_op].op == op);
    }
    launches_free(&launches);
    return steps;
}

/* The one worker that has steady steps, or NONE. Several cannot repeat their steps: they may hand
 * each other memory, and one's restore would stop the others in steps that are timed. */
static uint32_t sole_worker(const struct graph *graph)
{
    uint32_t worker = NONE;

    array_each (command, &graph->commands) {
        const struct step *step = command->step < graph->trace->steps.count
                                      ? &graph->trace->steps.items[command->step]
                                      : NULL;

        if (!step || !(step->flags & STEP_STEADY))
            continue;
        if (worker != NONE && worker != step->thread)
            return NONE;
        worker = step->thread;
    }
    return worker;
}

static uint32_t captured_op_step(const struct trace *trace, uint32_t captured_op)
{
    return captured_op < trace->capture->captured_ops.count
               ? trace->ops.items[trace->capture->captured_ops.items[captured_op].op].step
               : NONE;
}

/* Whether STEP does all that one captured step did. */
static bool is_whole(const struct trace *trace, const struct step_captured_ops *steps,
                     const struct step_captured_ops *step)
{
    uint32_t model = step->end ? captured_op_step(trace, step->first) : NONE;

    return model != NONE && !step->disordered && steps[model].first == step->first &&
           steps[model].end == step->end;
}

/* A repetition starts with the earliest captured step that later ones match, after a step without
 * real ops. */
static void repetitions_find(struct step_captured_ops *steps, const struct graph *graph)
{
    const struct trace *trace = graph->trace;
    uint32_t worker = sole_worker(graph), start = NONE, count = 0, last_captured = 0;
    const struct step_captured_ops *previous = NULL;

    for (uint32_t i = 0; i < trace->steps.count; i++) {
        if (steps[i].captured)
            last_captured = i;
        else if (trace->steps.items[i].thread == worker && is_whole(trace, steps, &steps[i]))
            start = MIN(start, steps[i].first);
    }
    for (uint32_t i = last_captured; i < trace->steps.count; i++) {
        struct step_captured_ops *step = &steps[i];

        if (trace->steps.items[i].thread != worker || !step->has_ops)
            continue;
        if (previous && !previous->captured && is_whole(trace, steps, step)) {
            if (!previous->repetition && step->first == start)
                step->repetition = ++count;
            else if (previous->repetition && step->first == previous->end)
                step->repetition = count;
        }
        previous = step;
    }
}

/* Each restore comes with the first launch after the step of the last real op before it. */
static void restores_place(struct binding *bindings, const struct graph *graph,
                           const struct step_captured_ops *steps)
{
    uint32_t repetition = 0, real_step = NONE, pause = NONE;

    array_each (command, &graph->commands) {
        if (command->kind != COMMAND_LAUNCH)
            continue;

        uint32_t op = graph->tasks.items[command->operand].op;
        uint32_t step = op == NONE ? NONE : graph->trace->ops.items[op].step;

        if (pause == NONE && step != NONE && step != real_step)
            pause = command->operand;
        if (bindings[command->operand].captured_op == NONE)
            continue;
        if (step != NONE && steps[step].repetition > repetition) {
            assert(pause != NONE);
            repetition = steps[step].repetition;
            bindings[pause].restores = true;
            bindings[pause].restored_to = steps[step].first;
        }
        real_step = step;
        pause = NONE;
    }
}

/* The captured op after those of the first captured step that is steady. */
static uint32_t first_step_end(const struct trace *trace, const struct step_captured_ops *steps)
{
    for (uint32_t i = 0; i < trace->steps.count; i++)
        if (steps[i].captured && trace->steps.items[i].flags & STEP_STEADY)
            return steps[i].end;
    return NONE;
}

static void captured_ops_bind(struct binding *bindings, const struct graph *graph,
                              enum kernel_mode mode, const uint32_t *matches,
                              const struct step_captured_ops *steps)
{
    const struct trace *trace = graph->trace;
    uint32_t end = mode == KERNEL_MODE_FIRST_STEP ? first_step_end(trace, steps) : NONE;

    array_each (task, &graph->tasks) {
        uint32_t index = task->op == NONE ? NONE : matches[task->op];
        const struct captured_op *captured_op =
            index >= end ? NULL : &trace->capture->captured_ops.items[index];

        /* A collective's stand-in can take any time. */
        if (captured_op && captured_op->kind != CAPTURED_OP_OPAQUE &&
            (!(task->flags & TASK_SCALED) ||
             (captured_op->kind == CAPTURED_OP_COLLECTIVE && !(task->flags & TASK_FUSED))) &&
            (captured_op->op == task->op || steps[trace->ops.items[task->op].step].repetition))
            bindings[array_index(&graph->tasks, task)].captured_op = index;
    }
}

/* How well a step serves for timing, the best last. */
enum fitness {
    FIT_STAND_INS,
    FIT_PARTLY_CAPTURED, /* the capture began or ended in the middle of it */
    FIT_CAPTURED,        /* it has another step's pace */
    FIT_REPEATED,
};

/* Each worker is timed in its best steps. */
static void steps_choose(struct graph *graph, const struct binding *bindings,
                         const struct step_captured_ops *steps)
{
    uint8_t *best = zeroed_new(graph->threads.count, sizeof *best);
    uint8_t *fits = zeroed_new(graph->steps.count, sizeof *fits);

    array_each (command, &graph->commands) {
        if (command->kind != COMMAND_LAUNCH || command->step >= graph->trace->steps.count ||
            bindings[command->operand].captured_op == NONE)
            continue;

        const struct step *step = &graph->steps.items[command->step];
        const struct step_captured_ops *own = &steps[command->step];

        fits[command->step] = own->repetition && step_is_typical(step) ? FIT_REPEATED
                              : own->captured && own->has_others       ? FIT_PARTLY_CAPTURED
                                                                       : FIT_CAPTURED;
        best[step->thread] =
            MAX(best[step->thread],
                step->flags & STEP_STEADY ? fits[command->step] : FIT_PARTLY_CAPTURED);
    }
    array_each (step, &graph->steps) {
        if (!best[step->thread])
            continue;

        uint8_t fit = fits[array_index(&graph->steps, step)];

        if (fit < MIN(best[step->thread], FIT_CAPTURED))
            step->flags &= ~STEP_STEADY;
        else if (best[step->thread] != FIT_REPEATED)
            step->flags &= ~STEP_CAPTURED;
    }
    free(best);
    free(fits);
}

/* A real op needs a marker unless another real op of its step waits for it, directly or not. */
static void marks_place(struct binding *bindings, const struct graph *graph, bool every)
{
    const struct command *commands = graph->commands.items;
    struct dep_graph deps = dep_graph_build(graph);
    bool *awaited = zeroed_new(graph->commands.count, sizeof *awaited);

    for (uint32_t i = graph->commands.count; i--;) {
        if (commands[i].kind == COMMAND_LAUNCH &&
            bindings[commands[i].operand].captured_op != NONE) {
            bindings[commands[i].operand].marked = every || !awaited[i];
            awaited[i] = true;
        }
        dep_each (edge, &deps, i)
            if (edge->kind != DEP_COLLECTIVE && commands[edge->from].step == commands[i].step)
                awaited[edge->from] |= awaited[i];
    }
    free(awaited);
    dep_graph_free(&deps);
}

struct binding *bindings_new(struct graph *graph, struct binding_options options)
{
    struct binding *bindings = zeroed_new(graph->tasks.count, sizeof *bindings);

    for (uint32_t i = 0; i < graph->tasks.count; i++)
        bindings[i].captured_op = NONE;
    if (options.mode == KERNEL_MODE_STAND_INS)
        return bindings;

    uint32_t *matches = captured_ops_match(graph->trace);
    struct step_captured_ops *steps = step_captured_ops_new(graph->trace, matches);

    if (options.repeated)
        repetitions_find(steps, graph);
    captured_ops_bind(bindings, graph, options.mode, matches, steps);
    restores_place(bindings, graph, steps);
    steps_choose(graph, bindings, steps);
    marks_place(bindings, graph, options.detailed);
    free(matches);
    free(steps);
    return bindings;
}

struct crop bindings_crop(const struct graph *graph, struct binding_options options)
{
    if (options.mode == KERNEL_MODE_STAND_INS || sole_worker(graph) == NONE)
        return (struct crop){INT64_MIN, INT64_MAX};

    const struct trace *trace = graph->trace;
    uint32_t *matches = captured_ops_match(trace), repetition = 0;
    struct step_captured_ops *steps = step_captured_ops_new(trace, matches);
    struct crop crop = crop_of_capture(trace);
    int64_t from_ns = INT64_MAX;

    if (options.repeated)
        repetitions_find(steps, graph);
    for (uint32_t i = 0; i < trace->steps.count; i++) {
        const struct step *step = &trace->steps.items[i];

        if (!steps[i].repetition)
            continue;
        from_ns = MIN(from_ns, step->start_ns);
        if (steps[i].repetition != repetition && step->start_ns - from_ns > REPEATED_NS)
            break;
        repetition = steps[i].repetition;
        crop.until_ns = MAX(crop.until_ns, step->end_ns);
    }
    free(matches);
    free(steps);
    return crop;
}

static void opaque_judge(struct warnings *warnings, const struct trace *trace)
{
    const struct capture *capture = trace->capture;
    struct map counts = {0};

    array_each (captured_op, &capture->captured_ops)
        if (captured_op->kind == CAPTURED_OP_OPAQUE)
            map_put(&counts, captured_op->reason, 0, map_get(&counts, captured_op->reason, 0) + 1);
    array_each (captured_op, &capture->captured_ops) {
        uint32_t more = captured_op->kind == CAPTURED_OP_OPAQUE
                            ? map_get(&counts, captured_op->reason, 0)
                            : NONE;

        if (more == NONE)
            continue;
        warnings_add(warnings, "%s run as stand-ins: %u of the captured ops, such as %.100s",
                     capture_name(capture, captured_op->reason), more + 1,
                     trace_op_name(trace, captured_op->op));
        map_put(&counts, captured_op->reason, 0, NONE);
    }
    map_free(&counts);
}

/* Real kernels keep the shapes that they were captured with, whatever step they run in. */
static void drift_judge(struct warnings *warnings, const struct trace *trace,
                        const uint32_t *matches)
{
    double own_ns = 0, captured_ns = 0;
    bool drifts = false;

    array_each (op, &trace->ops) {
        uint32_t captured_op = matches[array_index(&trace->ops, op)];

        if (captured_op == NONE || op->kind != OP_KERNEL || op->step == NONE ||
            !step_is_typical(&trace->steps.items[op->step]))
            continue;

        const struct op *captured =
            &trace->ops.items[trace->capture->captured_ops.items[captured_op].op];

        drifts |= op->shape != captured->shape;
        own_ns += (double)(op->end_ns - op->start_ns);
        captured_ns += (double)(captured->end_ns - captured->start_ns);
    }
    if (drifts && fabs(own_ns - captured_ns) > NOTICEABLE_DRIFT * captured_ns)
        warnings_add(warnings,
                     "kernels change shape from step to step, and are replayed with the captured "
                     "shapes: in the other steps they took %.2f times as long",
                     own_ns / MAX(captured_ns, 1));
}

/* A short trace has no steps to spare, and that is no news. */
static void repetitions_judge(struct warnings *warnings, const struct graph *graph,
                              const struct binding *bindings, const bool *real)
{
    const struct trace *trace = graph->trace;
    uint32_t captured = 0, later = 0;

    for (uint32_t i = 0; i < graph->tasks.count; i++)
        if (bindings[i].restores)
            return;
    array_each (step, &trace->steps) {
        captured += real[array_index(&trace->steps, step)];
        later += captured && step_is_typical(step);
    }
    if (later > 3 * captured)
        warnings_add(
            warnings,
            "only the captured steps are timed, as %s; `record --capture=N` captures more "
            "of them",
            sole_worker(graph) == NONE
                ? "the steps of several workers cannot be repeated safely"
                : "the later ones launch other ops, or the GPU has no room to repeat them");
}

void bindings_judge(struct warnings *warnings, const struct graph *graph,
                    const struct binding *bindings)
{
    const struct trace *trace = graph->trace;
    uint32_t *matches = captured_ops_match(trace);
    bool *real = zeroed_new(graph->steps.count, sizeof *real);
    uint32_t unlike = 0, counted = 0, example = NONE;
    double unlike_ns = 0, counted_ns = 0;

    opaque_judge(warnings, trace);
    drift_judge(warnings, trace, matches);
    array_each (command, &graph->commands)
        if (command->kind == COMMAND_LAUNCH && command->step != NONE)
            real[command->step] |= bindings[command->operand].captured_op != NONE;
    repetitions_judge(warnings, graph, bindings, real);
    array_each (command, &graph->commands) {
        if (command->kind != COMMAND_LAUNCH || command->step == NONE || !real[command->step] ||
            !step_is_typical(&graph->steps.items[command->step]))
            continue;

        const struct task *task = &graph->tasks.items[command->operand];

        counted++;
        counted_ns += (double)task->duration_ns;
        if (task->kind != OP_KERNEL || matches[task->op] != NONE)
            continue;
        unlike_ns += (double)task->duration_ns;
        if (!unlike++)
            example = task->op;
    }
    if (unlike)
        warnings_add_if(unlike_ns > NOTICEABLE_STAND_INS * counted_ns, warnings,
                        "kernels that the capture lacks run as stand-ins: %u of the %u ops "
                        "of the timed steps, such as %.100s",
                        unlike, counted, trace_op_name(trace, example));
    free(matches);
    free(real);
}
