/* How long ops took to start once all that they waited for had happened, in the recording. */
#include "base/number.h"
#include "base/stats.h"
#include "model/sim/fit.h"
#include "model/sim/queues.h"

enum {
    /* A cause counts as the only one if the others came this much earlier. */
    CLEAR_NS = 20000,
    LEAST_SAMPLES = 3,
    MOST_SAMPLES = 4096,
    /* The GPU's timestamps and the host's may disagree by this much. */
    CLOCK_NOISE_NS = 1000,
};

/* The recorded state of a stream, as of a command. */
struct track {
    int64_t end_ns, event_ns;
    int64_t held_ns; /* until when another stream last held it up in their queue */
    uint32_t launched, newest;
    uint32_t pending, oldest; /* of the launches that had not ended as the newest returned */
    uint32_t blocker;         /* the one whose end makes a place for the next */
};

struct walk {
    struct model *model;
    struct queues queues;
    struct track *tracks;
    int64_t *threads_ns, *events_ns, *tokens_ns, *devices_ns, *queues_ns;
    uint32_t *later;   /* for each op, the next on its stream */
    int64_t graph_ns;  /* when the graph launch that it is in returned, or NEVER */
    bool contradicted; /* a guess about a queue was, and has been mended */
};

static int64_t *times_new(size_t count, int64_t time_ns)
{
    int64_t *times = zeroed_new(count, sizeof *times);

    for (size_t i = 0; times && i < count; i++)
        times[i] = time_ns;
    return times;
}

/* When the stream's launch queue has a place for COMMAND. The queue is at least as deep as the
 * number of launches that it was seen to hold. */
static int64_t place_note(struct walk *walk, const struct command *command)
{
    const struct trace *trace = walk->model->trace;
    const struct op *ops = trace->ops.items, *op = &ops[command->subject];
    struct track *track = &walk->tracks[command->stream];
    uint32_t *depth = &walk->model->fit->gpus[op_gpu(trace, op)].queue_depth;
    int64_t returned_ns = trace->calls.items[command->call].end_ns;

    if (track->launched++)
        walk->later[track->newest] = command->subject;
    else
        track->oldest = track->blocker = command->subject;
    track->newest = command->subject;
    for (track->pending++; track->pending > 1 && ops[track->oldest].end_ns <= returned_ns;
         track->pending--)
        track->oldest = walk->later[track->oldest];
    if (track->pending > *depth) {
        *depth = track->pending;
        walk->contradicted = true;
    }
    if (track->launched <= *depth)
        return LONG_AGO_NS;

    int64_t free_ns = ops[track->blocker].end_ns;

    track->blocker = walk->later[track->blocker];
    return free_ns;
}

/* Leaves in the op's latencies how long after each of its three causes it started. */
static void launch_note(struct walk *walk, const struct command *command, struct track *track,
                        int64_t returned_ns)
{
    const struct trace *trace = walk->model->trace;
    const struct op *op = &trace->ops.items[command->subject];
    float *latencies_ns = walk->model->fit->ops[command->subject].latencies_ns;
    int64_t start_ns = MAX(op->start_ns, track->end_ns);
    int64_t *device_ns =
        &walk->devices_ns[walk->model->graph->streams.items[command->stream].device];

    latencies_ns[LATENCY_LAUNCH] = (float)(start_ns - returned_ns);
    latencies_ns[LATENCY_STREAM] = (float)(start_ns - track->end_ns);
    latencies_ns[LATENCY_EVENT] =
        (float)(start_ns - (track->event_ns > track->end_ns ? track->event_ns : LONG_AGO_NS));
    track->end_ns = MAX(op->end_ns, start_ns);
    *device_ns = MAX(*device_ns, track->end_ns);
}

static void queue_note(struct walk *walk, const struct command *command)
{
    const struct trace *trace = walk->model->trace;
    struct track *track = &walk->tracks[command->stream];
    uint32_t queue = walk->queues.of_stream[command->stream];

    if (queue == NONE || walk->graph_ns != NEVER || !command_queues(walk->model->graph, command))
        return;

    int64_t own_ns = MAX(track->end_ns, track->event_ns), *passed_ns = &walk->queues_ns[queue];

    if (*passed_ns > own_ns)
        track->held_ns = *passed_ns;
    if (command->kind == COMMAND_LAUNCH &&
        trace->ops.items[command->subject].start_ns + CLOCK_NOISE_NS < track->held_ns &&
        track->held_ns > track->end_ns) {
        walk->model->fit
            ->unshared_queues[walk->model->graph->streams.items[command->stream].device] = true;
        walk->contradicted = true;
    }
    track->event_ns = MAX(track->event_ns, *passed_ns);
    *passed_ns = MAX(*passed_ns, own_ns);
}

/* When the host's wait in COMMAND is over. A launch takes its place in the queue. */
static int64_t wait_note(struct walk *walk, const struct command *command)
{
    switch (command->kind) {
    case COMMAND_LAUNCH:
        return command_takes_place(command) ? place_note(walk, command) : LONG_AGO_NS;
    case COMMAND_EVENT_SYNC:
        return walk->events_ns[command->subject];
    case COMMAND_STREAM_SYNC:
        return MAX(walk->tracks[command->stream].end_ns, walk->tracks[command->stream].event_ns);
    case COMMAND_DEVICE_SYNC:
        return walk->devices_ns[walk->model->graph->streams.items[command->stream].device];
    case COMMAND_TAKE:
        return walk->tokens_ns[command->subject];
    default:
        return LONG_AGO_NS;
    }
}

/* Follows the graph as the engine would, but with the ops at their recorded times. */
static void commands_follow(struct walk *walk)
{
    const struct graph *graph = walk->model->graph;

    array_each (command, &graph->commands) {
        int64_t *now_ns = &walk->threads_ns[command->thread];
        int64_t free_ns = wait_note(walk, command);

        *now_ns = MAX(*now_ns + command->gap_ns, free_ns) + command->cost_ns;
        *now_ns = MIN(*now_ns, 2 * TRACE_TIME_LIMIT_NS);
        switch (command->kind) {
        case COMMAND_GRAPH_BEGIN:
        case COMMAND_GRAPH_END:
            walk->graph_ns = command->kind == COMMAND_GRAPH_BEGIN ? *now_ns : NEVER;
            break;
        case COMMAND_GIVE:
            walk->tokens_ns[command->subject] = *now_ns;
            break;
        case COMMAND_RECORD:
            walk->events_ns[command->subject] =
                MAX(walk->tracks[command->stream].end_ns, walk->tracks[command->stream].event_ns);
            break;
        case COMMAND_STREAM_WAIT:
            walk->tracks[command->stream].event_ns =
                MAX(walk->tracks[command->stream].event_ns, walk->events_ns[command->subject]);
            queue_note(walk, command);
            break;
        case COMMAND_LAUNCH:
            if (walk->graph_ns != NEVER)
                walk->model->fit->ops[command->subject].flags |= TRAIT_IN_GRAPH;
            queue_note(walk, command);
            launch_note(walk, command, &walk->tracks[command->stream], *now_ns);
            break;
        default:
            break;
        }
    }
}

/* Returns 1 if it has to be repeated, as the queues have changed. */
static int recording_walk(struct model *model)
{
    const struct graph *graph = model->graph;
    struct walk walk = {.model = model, .graph_ns = NEVER};
    int rc = -1;

    if (queues_find(&walk.queues, model, graph))
        goto done;
    walk.tracks = zeroed_new(graph->streams.count, sizeof *walk.tracks);
    walk.threads_ns = times_new(graph->threads.count, graph->origin_ns);
    walk.events_ns = times_new(graph->event_count, LONG_AGO_NS);
    walk.tokens_ns = times_new(graph->token_count, LONG_AGO_NS);
    walk.devices_ns = times_new(graph->devices.count, LONG_AGO_NS);
    walk.queues_ns = times_new(walk.queues.count, LONG_AGO_NS);
    walk.later = indexes_new(graph->tasks.count);
    if (!walk.tracks || !walk.threads_ns || !walk.events_ns || !walk.tokens_ns ||
        !walk.devices_ns || !walk.queues_ns || !walk.later)
        goto done;
    for (uint32_t i = 0; i < graph->streams.count; i++)
        walk.tracks[i] = (struct track){LONG_AGO_NS, LONG_AGO_NS, .held_ns = LONG_AGO_NS};
    commands_follow(&walk);
    rc = walk.contradicted;
done:
    queues_free(&walk.queues);
    free(walk.tracks);
    free(walk.threads_ns);
    free(walk.events_ns);
    free(walk.tokens_ns);
    free(walk.devices_ns);
    free(walk.queues_ns);
    free(walk.later);
    return rc;
}

/* The cause that, with its typical latency, leaves the least of an op's wait unexplained. */
static int cause_of(const float *observed_ns, const int64_t *typical_ns)
{
    int cause = 0;

    for (int i = 1; i < LATENCIES; i++)
        if (observed_ns[i] - (float)typical_ns[i] < observed_ns[cause] - (float)typical_ns[cause])
            cause = i;
    return cause;
}

static bool cause_is_clear(const float *observed_ns, int cause)
{
    /* An event only counts when it comes after the op before, and so is clear of that. */
    for (int i = 0; i < LATENCIES; i++)
        if (i != cause && observed_ns[i] < observed_ns[cause] + CLEAR_NS &&
            !(cause == LATENCY_EVENT && i == LATENCY_STREAM) &&
            !(cause == LATENCY_LAUNCH && observed_ns[i] > CLEAR_NS / 4.0F))
            return false;
    return observed_ns[cause] < CLEAR_NS && (cause == LATENCY_LAUNCH || observed_ns[cause] >= 0);
}

/* The medians over undisturbed ops, or else what the GPU's profile implies. */
static int typicals_find(struct model *model)
{
    const struct trace *trace = model->trace;
    time_array(*samples)[LATENCIES] = zeroed_new(trace->devices.count, sizeof *samples);
    int rc = samples ? 0 : -1;

    for (uint32_t i = 0; i < trace->devices.count; i++) {
        const struct gpu_profile *gpu = &model->gpus[i];
        int64_t *typical_ns = model->fit->gpus[i].latencies_ns;

        /* The rest of a round trip is the way back to the host. */
        typical_ns[LATENCY_LAUNCH] = MAX(gpu->round_trip_ns - gpu->launch_ns, 0) / 2;
        typical_ns[LATENCY_STREAM] =
            MAX((gpu->kernel_gap_ns + gpu->wide_kernel_gap_ns) / 2 - DURATION_OVERLAP_NS, 0);
        typical_ns[LATENCY_EVENT] = gpu->hop_ns;
    }
    for (uint32_t i = 0; !rc && i < trace->ops.count; i++) {
        const struct traits *traits = &model->fit->ops[i];
        uint32_t gpu = op_gpu(trace, &trace->ops.items[i]);
        int cause = cause_of(traits->latencies_ns, model->fit->gpus[gpu].latencies_ns);

        if (!(traits->flags & (TRAIT_ACCOMPANIED | TRAIT_IN_GRAPH)) && traits->lead_ns <= 0 &&
            trace->ops.items[i].call != NONE && samples[gpu][cause].count < MOST_SAMPLES &&
            cause_is_clear(traits->latencies_ns, cause))
            rc = array_push(&samples[gpu][cause], (int64_t)traits->latencies_ns[cause]);
    }
    for (uint32_t i = 0; samples && i < trace->devices.count; i++) {
        for (int cause = 0; cause < LATENCIES; cause++) {
            time_array *times = &samples[i][cause];
            int64_t *typical_ns = &model->fit->gpus[i].latencies_ns[cause];
            /* The ops that follow a join of many streams show the time of many waits. */
            int64_t most_ns = cause == LATENCY_EVENT ? 2 * *typical_ns : CLEAR_NS;

            if (times->count >= LEAST_SAMPLES) {
                int64_t median_ns = times_median(times->items, times->count);

                *typical_ns = MIN(median_ns, most_ns);
            }
            array_free(times);
        }
    }
    free(samples);
    return rc;
}

/* Marks the ops with which a process's turn on a card began. */
static int turns_mark(struct model *model)
{
    const struct trace *trace = model->trace;
    uint32_t *openers = indexes_new(trace->devices.count); /* the first op of each card's turn */

    if (!openers)
        return -1;
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *ops = trace->ops.items;
        const struct device *device = trace_stream_device(trace, ops[i].stream);
        uint32_t *opener = &openers[device->gpu];

        if (*opener == NONE) {
            *opener = i;
        } else if (op_process(trace, &ops[*opener]) != device->process) {
            *opener = i;
            model->fit->ops[i].flags |= TRAIT_TURN;
        } else if (ops[i].start_ns - ops[*opener].start_ns < STALL_NS) {
            model->fit->ops[i].flags |= model->fit->ops[*opener].flags & TRAIT_TURN;
        }
    }
    free(openers);
    return 0;
}

/* Turns the observations into latencies. An op keeps the one that it showed, for its cause, and
 * gets typical ones for the others. A wait for room or a turn is the model's to bring about, but
 * ops must come to wait in the order in which they were seen to start. */
static int latencies_assign(struct model *model)
{
    const struct trace *trace = model->trace;
    struct fit *fit = model->fit;
    int64_t(*joined_ns)[UNIT_NONE + 1] = zeroed_new(trace->devices.count, sizeof *joined_ns);

    if (!joined_ns)
        return -1;
    for (uint32_t i = 0; i < trace->devices.count; i++)
        for (int unit = 0; unit <= UNIT_NONE; unit++)
            joined_ns[i][unit] = LONG_AGO_NS;
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        struct traits *traits = &fit->ops[i];
        const int64_t *typical_ns = fit->gpus[op_gpu(trace, op)].latencies_ns;
        int64_t *last_ns = &joined_ns[trace->streams.items[op->stream].device]
                                     [fit->demands.items[traits->demand].unit];
        int cause = cause_of(traits->latencies_ns, typical_ns);
        double unexplained_ns = traits->latencies_ns[cause] - (double)typical_ns[cause];
        double queued_ns = 0;

        if (traits->flags & TRAIT_QUEUED && unexplained_ns > 0)
            queued_ns = CLAMP((double)(op->start_ns - *last_ns - 1), 0, unexplained_ns);
        *last_ns = op->start_ns - (int64_t)queued_ns;
        for (int other = 0; other < LATENCIES; other++)
            if (other != cause)
                traits->latencies_ns[other] =
                    MIN(traits->latencies_ns[other], (float)typical_ns[other]);
        traits->latencies_ns[cause] -= (float)queued_ns;
        if (i && !(traits->flags & TRAITS_HINDERED) && unexplained_ns > STALL_NS)
            fit->stalls_ns = MIN(fit->stalls_ns + (int64_t)unexplained_ns, TRACE_TIME_LIMIT_NS);
    }
    free(joined_ns);
    return 0;
}

int latencies_fit(struct model *model)
{
    int rc;

    for (uint32_t i = 0; i < model->trace->devices.count; i++)
        model->fit->gpus[i].queue_depth = (uint32_t)MAX(model->gpus[i].launch_queue_depth, 1);
    do
        rc = recording_walk(model);
    while (rc == 1);
    return rc || typicals_find(model) || turns_mark(model) || latencies_assign(model) ? -1 : 0;
}
