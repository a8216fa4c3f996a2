#include "replay/plan/templates.h"

#include <string.h>

#include "base/number.h"

enum {
    /* How far the durations of a launch may be from its template's, in all. */
    TOLERANCE_PERCENT = 5,
    /* The templates of one structure that a launch is compared with, the newest first. */
    CANDIDATES = 8,
};

struct template_matcher {
    struct plan *plan;
    const struct graph *graph;
    uint32_t *records;        /* for each event, its command */
    struct map newest;        /* for each hash of a structure, a template */
    index_array older;        /* for each template, the one before it with that hash */
    struct task_timing *sums; /* for each task of a template, over all that it stands for */
};

/* All about a command that a CUDA graph fixes, apart from a duration. */
struct feature {
    uint32_t kind, thread, stream;
    uint32_t operand; /* a task's shape, or how far back an event was recorded */
    uint32_t task_kind, task_flags;
    uint32_t captured_op, marked;
    uint32_t
        collective; /* its arrival flags are in its arguments, so that no two launches are alike */
};

static struct feature feature_of(const struct template_matcher *matcher, uint32_t index)
{
    const struct graph *graph = matcher->graph;
    const struct command *command = &graph->commands.items[index];
    struct feature feature = {.kind = command->kind, command->thread, command->stream};

    if (command->kind == COMMAND_STREAM_WAIT)
        feature.operand = index - matcher->records[command->operand];
    if (command->kind == COMMAND_LAUNCH) {
        const struct task *task = &graph->tasks.items[command->operand];

        feature.operand = task_shape(graph, task) - graph->trace->shapes.items;
        feature.captured_op = plan_binding(matcher->plan, command->operand).captured_op;
        feature.marked = plan_binding(matcher->plan, command->operand).marked;
        feature.task_kind = task->kind;
        feature.task_flags = task->flags;
        feature.collective = task->op == NONE ? NONE : graph->trace->ops.items[task->op].collective;
    }
    return feature;
}

static uint64_t structure_hash(const struct template_matcher *matcher, const struct action *action)
{
    uint64_t hash = 0;

    for (uint32_t i = action->command; i <= action->last; i++) {
        struct feature feature = feature_of(matcher, i);

        hash = hash_mix(hash) + hash_bytes(&feature, sizeof feature);
    }
    return hash;
}

/* The task that command INDEX launches, or NONE. */
static uint32_t task_at(const struct graph *graph, uint32_t index)
{
    const struct command *command = &graph->commands.items[index];

    return command->kind == COMMAND_LAUNCH ? command->operand : NONE;
}

static bool template_suits(const struct template_matcher *matcher, const struct template *template,
                           const struct action *action)
{
    const struct graph *graph = matcher->graph;
    int64_t total_ns = 0, apart_ns = 0;

    if (template->end - template->begin != action->last - action->command)
        return false;
    for (uint32_t i = template->begin, j = action->command; i <= template->end; i++, j++) {
        struct feature ours = feature_of(matcher, i), theirs = feature_of(matcher, j);

        if (memcmp(&ours, &theirs, sizeof ours) != 0)
            return false;
        if (ours.kind == COMMAND_LAUNCH && ours.captured_op == NONE) {
            const struct task_timing *first = &matcher->plan->timings[task_at(graph, i)];
            const struct task_timing *other = &matcher->plan->timings[task_at(graph, j)];

            total_ns += first->duration_ns + first->stall_ns;
            apart_ns += llabs(other->duration_ns - first->duration_ns) +
                        llabs(other->stall_ns - first->stall_ns);
        }
    }
    return apart_ns <= total_ns / 100 * TOLERANCE_PERCENT;
}

static void action_match(struct template_matcher *matcher, struct action *action)
{
    struct plan *plan = matcher->plan;
    uint64_t hash = structure_hash(matcher, action);
    uint32_t newest = map_get(&matcher->newest, hash, 0), candidate = newest;

    for (int i = 0; i < CANDIDATES && candidate < matcher->older.count && action->template == NONE;
         i++) {
        if (template_suits(matcher, &plan->templates.items[candidate], action))
            action->template = candidate;
        candidate = matcher->older.items[candidate];
    }
    if (action->template == NONE) {
        action->template = plan->templates.count;
        array_push(&plan->templates, (struct template){action->command, action->last, 0});
        array_push(&matcher->older, newest);
        map_put(&matcher->newest, hash, 0, action->template);
    }

    struct template *template = &plan->templates.items[action->template];

    for (uint32_t i = template->begin, j = action->command; i <= template->end; i++, j++) {
        uint32_t node = task_at(plan->graph, i), task = task_at(plan->graph, j);

        if (node == NONE)
            continue;
        matcher->sums[node].duration_ns += plan->timings[task].duration_ns;
        matcher->sums[node].gap_ns += plan->timings[task].gap_ns;
        matcher->sums[node].stall_ns += plan->timings[task].stall_ns;
        plan->launches[task].stamp = template->launches; /* for now, which launch this is */
    }
    template->launches++;
}

/* A template's own launch is the first of its thread to use it, and so is filled in first. */
static void action_fill(const struct template_matcher *matcher, const struct action *action)
{
    struct plan *plan = matcher->plan;
    const struct graph *graph = plan->graph;
    const struct template *template = &plan->templates.items[action->template];

    for (uint32_t i = template->begin, j = action->command; i <= template->end; i++, j++) {
        uint32_t node = task_at(graph, i), task = task_at(graph, j);

        if (node == NONE)
            continue;

        struct planned_launch *launch = &plan->launches[task], *first = &plan->launches[node];
        struct context *context = &plan->contexts.items[launch->context];
        uint32_t stream = graph->commands.items[i].stream;

        if (launch != first) {
            launch->work = first->work;
            launch->stamp = first->stamp == NONE ? NONE : first->stamp + launch->stamp;
            continue;
        }

        const struct task_timing *sum = &matcher->sums[task];
        int64_t count = template->launches;
        struct task_timing mean = {sum->duration_ns / count, sum->gap_ns / count,
                                   sum->stall_ns / count, plan->timings[task].wall_clock};
        struct binding binding = plan_binding(plan, task);

        launch->work = work_of_captured_op(graph, &graph->tasks.items[task], binding.captured_op,
                                           mean, true, plan->costs);
        if (launch->work.kind >= TRANSFER_KINDS && !launch->work.priority)
            launch->work.priority =
                CLAMP(graph->streams.items[stream].priority, INT16_MIN, INT16_MAX);
        if (launch->work.kind != WORK_STAND_IN && !binding.marked) {
            launch->stamp = NONE;
            continue;
        }
        launch->stamp = context->stamp_count + 1;
        context->stamp_count += 1 + template->launches;
    }
}

void templates_plan(struct plan *plan)
{
    const struct graph *graph = plan->graph;
    struct template_matcher matcher = {
        .plan = plan,
        .graph = graph,
        .records = indexes_new(graph->event_count),
        .sums = zeroed_new(graph->tasks.count, sizeof *matcher.sums),
    };

    array_each (command, &graph->commands) {
        if (command->kind == COMMAND_RECORD)
            matcher.records[command->operand] = array_index(&graph->commands, command);
    }
    for (uint32_t thread = 0; thread < graph->threads.count; thread++) {
        array_each (action, &plan->threads[thread])
            if (action->last != action->command)
                action_match(&matcher, action);
        array_each (action, &plan->threads[thread]) {
            if (action->template != NONE)
                action_fill(&matcher, action);
        }
    }
    free(matcher.records);
    free(matcher.sums);
    map_free(&matcher.newest);
    array_free(&matcher.older);
}
