#include "model/whatif/rewrite.h"

#include "base/number.h"
#include "base/stats.h"
#include "base/text.h"
#include "base/time.h"
#include "model/graph/hidden_order.h"

/* An added call costs its program what the launches beside it cost between calls: nothing in C, and
 * microseconds in Python. Longer gaps than this are other work. */
#define CALL_GAP_LIMIT_NS (8 * NS_PER_US)
/* Most gaps may be inside a library call that launches many kernels, as a top-k does, and be
 * shorter than any call from Python. */
#define PYTHON_CALL_NS (5 * NS_PER_US)

enum {
    GAP_SAMPLES = 4096
};

static uint32_t *op_tasks_get(struct rewrite *rewrite)
{
    const struct graph *graph = rewrite->graph;

    if (rewrite->op_tasks)
        return rewrite->op_tasks;
    rewrite->op_tasks = indexes_new(rewrite->trace->ops.count);
    array_each (task, &graph->tasks) {
        if (task->op == NONE)
            continue;
        assert(rewrite->op_tasks[task->op] == NONE); /* workers are copied last */
        rewrite->op_tasks[task->op] = array_index(&graph->tasks, task);
    }
    return rewrite->op_tasks;
}

void rewrite_count_matches(struct rewrite *rewrite)
{
    free(rewrite->matches);
    rewrite->matches = NULL;
    if (!rewrite->selection.ops)
        return;

    const uint32_t *op_tasks = op_tasks_get(rewrite);

    rewrite->matches = zeroed_new(rewrite->graph->tasks.count, sizeof *rewrite->matches);
    for (uint32_t op = 0; op < rewrite->trace->ops.count; op++) {
        assert(op_tasks[op] < rewrite->graph->tasks.count);
        rewrite->matches[op_tasks[op]] += rewrite->selection.ops[op];
    }
}

int rewrite_select(struct rewrite *rewrite, const struct change *change, bool as_calls)
{
    selection_free(&rewrite->selection);
    if (selection_find_as(&rewrite->selection, rewrite->trace, change->selector, as_calls,
                          rewrite->graph->reading, rewrite->err))
        return -1;
    rewrite_count_matches(rewrite);
    return 0;
}

void rewrite_join_tasks(struct rewrite *rewrite, const uint32_t *survivors)
{
    struct graph *graph = rewrite->graph;
    uint32_t *op_tasks = op_tasks_get(rewrite), *numbers = indexes_new(graph->tasks.count);
    uint32_t kept = 0;

    for (uint32_t i = 0; i < graph->tasks.count; i++)
        if (survivors[i] == i)
            graph->tasks.items[numbers[i] = kept++] = graph->tasks.items[i];
    graph->tasks.count = kept;
    array_each (command, &graph->commands) {
        if (command->kind == COMMAND_LAUNCH) {
            command->operand = numbers[command->operand];
            assert(command->operand != NONE);
        }
    }
    for (uint32_t op = 0; op < rewrite->trace->ops.count; op++)
        op_tasks[op] = numbers[survivors[op_tasks[op]]];
    free(numbers);
    rewrite_count_matches(rewrite);
}

void rewrite_free(struct rewrite *rewrite)
{
    selection_free(&rewrite->selection);
    free(rewrite->matches);
    free(rewrite->op_tasks);
    free(rewrite->merged_into);
}

const struct gpu_profile *rewrite_gpu(const struct rewrite *rewrite, uint32_t stream)
{
    const struct graph *graph = rewrite->graph;
    uint32_t gpu = graph->devices.items[graph->streams.items[stream].device].gpu;

    return &rewrite->model->gpus[graph_recorded_gpu(graph, gpu)];
}

int task_set_duration(struct rewrite *rewrite, struct task *task, double duration_ns)
{
    if (duration_ns > TRACE_TIME_LIMIT_NS)
        return error_set(rewrite->err, STATUS_INPUT, "the factor makes something last for years");

    int64_t rounded_ns = (int64_t)(duration_ns + 0.5);

    task->flags |= rounded_ns != task->duration_ns ? TASK_SCALED : 0;
    task->duration_ns = rounded_ns;
    return 0;
}

void rewrite_replace_commands(struct rewrite *rewrite, const command_array *commands)
{
    array_free(&rewrite->graph->commands);
    rewrite->graph->commands = *commands;
}

static bool call_is_from_python(const struct trace *trace, uint32_t call)
{
    const struct stack_frame *frames = trace->frames.items;

    for (uint32_t i = call == NONE ? NONE : trace->calls.items[call].stack; i != NONE;
         i = frames[i].caller)
        if (text_ends(trace_name(trace, frames[i].file), ".py"))
            return true;
    return false;
}

int64_t rewrite_call_gap_ns(const struct rewrite *rewrite, const uint32_t *marks)
{
    const command_array *commands = &rewrite->graph->commands;
    int64_t gaps_ns[GAP_SAMPLES];
    int64_t least_ns = 0;
    size_t count = 0;

    /* A graph would take the gaps away again, and count them as the program's own host work. */
    if (setting_find(rewrite->setting, CHANGE_GRAPH))
        return 0;
    for (uint32_t i = commands->count; i-- && count < GAP_SAMPLES;) {
        const struct command *command = &commands->items[i];

        if (marks[i] == NONE || command->kind != COMMAND_LAUNCH ||
            command->flags & COMMAND_IMPLICIT)
            continue;
        gaps_ns[count++] = command->gap_ns;
        if (!least_ns && call_is_from_python(rewrite->trace, command->call))
            least_ns = PYTHON_CALL_NS;
    }

    int64_t median_ns = times_median(gaps_ns, count);

    return CLAMP(median_ns, least_ns, CALL_GAP_LIMIT_NS);
}

struct command command_added(const struct rewrite *rewrite, const struct command *beside,
                             enum command_kind kind, uint32_t stream, uint32_t event,
                             int64_t gap_ns, bool in_graph)
{
    const struct gpu_profile *gpu = rewrite_gpu(rewrite, stream);
    struct command added = command_implicit(beside, kind, stream, event);

    if (!in_graph) {
        added.flags = 0;
        added.gap_ns = gap_ns;
        added.cost_ns = kind == COMMAND_RECORD ? gpu->record_ns : gpu->stream_wait_ns;
    }
    added.flags |= COMMAND_ADDED;
    return added;
}

bool command_is_unbound_sync(const struct graph *graph, const struct command *command)
{
    if (command->kind != COMMAND_GAP || command->flags & COMMAND_IMPLICIT || command->call == NONE)
        return false;

    enum call_role role = graph->trace->calls.items[command->call].role;

    return role == CALL_EVENT_SYNC || role == CALL_STREAM_SYNC;
}

bool command_hides_order(const struct graph *graph, const struct command *command)
{
    const struct trace *trace = graph->trace;
    const struct call *call = command->call == NONE ? NULL : &trace->calls.items[command->call];
    bool has_no_op = command->kind == COMMAND_GAP && !(command->flags & COMMAND_IMPLICIT);

    return call && ((has_no_op && call_launches(call)) || call_hides_order(trace, call));
}

uint32_t *identity_new(uint32_t count)
{
    uint32_t *indexes = indexes_new(count);

    for (uint32_t i = 0; i < count; i++)
        indexes[i] = i;
    return indexes;
}

/* The launch stream of the graph launch that COMMAND is part of, or NONE. *OPEN starts as NONE, and
 * is carried from command to command. */
static uint32_t launch_stream_of(const struct command *command, uint32_t *open)
{
    uint32_t stream = command->kind == COMMAND_GRAPH_BEGIN ? command->stream : *open;

    *open = command->kind == COMMAND_GRAPH_END ? NONE : stream;
    return stream;
}

void inner_streams_separate(struct graph *graph)
{
    uint32_t *owners = indexes_new(graph->streams.count), open = NONE; /* itself, if used outside */
    struct map replacements = {0};

    array_each (command, &graph->commands) {
        uint32_t launch = launch_stream_of(command, &open);

        if (command->stream != NONE && (launch == NONE || launch == command->stream))
            owners[command->stream] = command->stream;
    }
    array_each (command, &graph->commands) {
        uint32_t launch = launch_stream_of(command, &open), stream = command->stream;

        if (launch == NONE || stream == launch)
            continue;
        if (owners[stream] == NONE)
            owners[stream] = launch;
        if (owners[stream] == launch)
            continue;
        command->stream = map_get(&replacements, launch, stream);
        if (command->stream == NONE) {
            command->stream = graph_add_stream(graph, stream);
            map_put(&replacements, launch, stream, command->stream);
        }
    }
    free(owners);
    map_free(&replacements);
}

/* deadlock_check() covers the collectives whose peers are in the trace. This warns of the others.
 */
static void lone_collectives_warn(struct rewrite *rewrite, const uint32_t *targets)
{
    const struct graph *graph = rewrite->graph;
    const struct trace *trace = rewrite->trace;
    uint32_t *sources = indexes_new(graph->streams.count);
    uint32_t *members = zeroed_new(trace->collectives.count, sizeof *members);

    array_each (op, &trace->ops)
        if (op->collective != NONE)
            members[op->collective]++;
    array_each (command, &graph->commands) {
        if (command_op(graph, command) == NONE)
            continue;

        const struct op *op = &trace->ops.items[command_op(graph, command)];
        uint32_t *source = &sources[targets[command->stream]];

        if (op->collective == NONE ? !op_communicates(op) : members[op->collective] > 1)
            continue;
        if (*source != NONE && *source != command->stream) {
            warnings_add(rewrite->warnings,
                         "collectives of different streams now share one, which deadlocks unless "
                         "every rank issues them in the same order; import all ranks together to "
                         "have that checked");
            break;
        }
        *source = command->stream;
    }
    free(sources);
    free(members);
}

void streams_move(struct rewrite *rewrite, const uint32_t *outer, const uint32_t *inner)
{
    uint32_t open = NONE;

    lone_collectives_warn(rewrite, inner);
    array_each (command, &rewrite->graph->commands) {
        uint32_t launch = launch_stream_of(command, &open), stream = command->stream;

        if (stream != NONE)
            command->stream = launch == NONE                   ? outer[stream]
                              : inner[stream] == inner[launch] ? outer[launch]
                                                               : inner[stream];
    }
    inner_streams_separate(rewrite->graph);
}
