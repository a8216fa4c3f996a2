/* --merge, and --streams with fewer than there are; model/spread/ has it with more.
 *
 * Commands keep their order and only change streams. A record or a sync on the merged stream covers
 * all that it did before and more, so no dependency is lost; and as the array is an order in which
 * everything could run one at a time, nothing can deadlock within a rank. */
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "model/changes/rewrite.h"
#include "model/select/terms.h"
#include "trace/capture/capture.h"

static uint32_t *identity_new(uint32_t count)
{
    uint32_t *targets = indexes_new(count);

    for (uint32_t i = 0; targets && i < count; i++)
        targets[i] = i;
    return targets;
}

/* The launch stream of the graph launch that COMMAND is part of, or NONE. *OPEN starts as NONE, and
 * is carried from command to command. */
static uint32_t launch_stream_of(const struct command *command, uint32_t *open)
{
    uint32_t stream = command->kind == COMMAND_GRAPH_BEGIN ? command->stream : *open;

    *open = command->kind == COMMAND_GRAPH_END ? NONE : stream;
    return stream;
}

int inner_streams_separate(struct rewrite *rewrite)
{
    struct graph *graph = rewrite->graph;
    uint32_t *owners = indexes_new(graph->streams.count), open = NONE; /* itself, if used outside */
    struct map stand_ins = {0};
    int rc = owners ? 0 : -1;

    array_each (command, &graph->commands) {
        uint32_t launch = launch_stream_of(command, &open);

        if (!rc && command->stream != NONE && (launch == NONE || launch == command->stream))
            owners[command->stream] = command->stream;
    }
    array_each (command, &graph->commands) {
        uint32_t launch = launch_stream_of(command, &open), stream = command->stream;

        if (rc || launch == NONE || stream == launch)
            continue;
        if (owners[stream] == NONE)
            owners[stream] = launch;
        if (owners[stream] == launch)
            continue;
        command->stream = map_get(&stand_ins, launch, stream);
        if (command->stream == NONE) {
            command->stream = graph_add_stream(graph, stream);
            rc =
                command->stream == NONE ? -1 : map_put(&stand_ins, launch, stream, command->stream);
        }
    }
    free(owners);
    map_free(&stand_ins);
    return rc ? error_memory(rewrite->err) : 0;
}

/* With its peers in the trace, deadlock_check() decides. Without them nothing can. */
static int lone_collectives_warn(struct rewrite *rewrite, const uint32_t *targets)
{
    const struct graph *graph = rewrite->graph;
    const struct trace *trace = rewrite->trace;
    uint32_t *sources = indexes_new(graph->streams.count);
    uint32_t *members = zeroed_new(trace->collectives.count, sizeof *members);
    int rc = sources && members ? 0 : error_memory(rewrite->err);

    array_each (op, &trace->ops)
        if (!rc && op->collective != NONE)
            members[op->collective]++;
    array_each (command, &graph->commands) {
        if (rc || command->kind != COMMAND_LAUNCH)
            continue;

        const struct op *op = &trace->ops.items[command->subject];
        uint32_t *source = &sources[targets[command->stream]];

        if (op->collective == NONE ? !op_communicates(trace, op) : members[op->collective] > 1)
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
    return rc;
}

/* Moves each command to its stream's target: INNER's inside graph launches, where whatever joins
 * the launch stream follows that to its target in OUTER. */
static int streams_move(struct rewrite *rewrite, const uint32_t *outer, const uint32_t *inner)
{
    uint32_t open = NONE;

    if (lone_collectives_warn(rewrite, inner))
        return -1;
    array_each (command, &rewrite->graph->commands) {
        uint32_t launch = launch_stream_of(command, &open), stream = command->stream;

        if (stream != NONE)
            command->stream = launch == NONE                   ? outer[stream]
                              : inner[stream] == inner[launch] ? outer[launch]
                                                               : inner[stream];
    }
    return inner_streams_separate(rewrite);
}

/* Sets each recorded stream that LIST names to the first that it names on its device, in FIRSTS. */
static int names_resolve(uint32_t *firsts, struct rewrite *rewrite, const char *list)
{
    const struct trace *trace = rewrite->trace;
    uint32_t *of_device = indexes_new(trace->devices.count);
    int rc = of_device ? 0 : error_memory(rewrite->err);

    for (const char *at = list; !rc && *at; at += strcspn(at, ","), at += *at == ',') {
        char text[80];
        struct term term = {.kind = TERM_STREAM, .text = text};
        bool any = false;

        snprintf(text, sizeof text, "%.*s", (int)strcspn(at, ","), at);
        rc = stream_name_parse(&term.stream, text, rewrite->err) ||
                     stream_name_check(&term.stream, trace, rewrite->err)
                 ? -1
                 : 0;
        for (uint32_t i = 0; !rc && i < trace->streams.count; i++) {
            uint32_t *first = &of_device[trace->streams.items[i].device];

            if (stream_name_matches(&term.stream, trace, i)) {
                firsts[i] = *first = *first == NONE ? i : *first;
                any = true;
            }
        }
        if (!rc && !any)
            rc = term_fail(&term, trace, rewrite->err);
    }
    free(of_device);
    return rc;
}

/* A name with wildcards may reach devices that have only one of the streams. */
static int partners_check(const uint32_t *firsts, struct rewrite *rewrite, const char *list)
{
    uint32_t devices = 0, partners = 0;

    for (uint32_t i = 0; i < rewrite->trace->streams.count; i++) {
        devices += firsts[i] == i;
        partners += firsts[i] != NONE && firsts[i] != i;
    }
    if (devices > 1 && (!partners || !strchr(list, '*')))
        return error_set(rewrite->err, STATUS_INPUT,
                         "the streams %s are not all of one process and device", list);
    return partners ? 0 : error_set(rewrite->err, STATUS_INPUT, "%s names only one stream", list);
}

/* An earlier merge may have emptied a named stream, and inside a graph launch the ops of one may
 * run on any. So this merges the streams that the named streams' commands are on by now. */
static void targets_find(uint32_t *outer, uint32_t *inner, const uint32_t *firsts,
                         struct rewrite *rewrite)
{
    struct graph *graph = rewrite->graph;
    const struct trace *trace = rewrite->trace;
    uint32_t open = NONE;

    for (uint32_t i = 0; i < trace->streams.count; i++) {
        if (firsts[i] == NONE)
            continue;

        uint32_t from = rewrite->homes[i], to = rewrite->homes[firsts[i]];
        int32_t *priority = &graph->streams.items[to].priority;

        outer[from] = inner[from] = to;
        *priority = MIN(*priority, graph->streams.items[from].priority);
    }
    array_each (command, &graph->commands) {
        if (launch_stream_of(command, &open) == NONE || command->kind != COMMAND_LAUNCH)
            continue;

        uint32_t first = firsts[trace->ops.items[command->subject].stream];

        if (first != NONE)
            inner[command->stream] = rewrite->homes[first];
    }
    for (uint32_t i = 0; i < trace->streams.count; i++)
        rewrite->homes[i] = outer[rewrite->homes[i]];
}

int merge_apply(struct rewrite *rewrite, const struct change *change)
{
    uint32_t count = rewrite->graph->streams.count;
    uint32_t *firsts = indexes_new(count), *outer = identity_new(count),
             *inner = identity_new(count);
    int rc = 0;

    if (!rewrite->homes)
        rewrite->homes = identity_new(rewrite->trace->streams.count);
    if (!firsts || !outer || !inner || !rewrite->homes)
        rc = error_memory(rewrite->err);
    else if (names_resolve(firsts, rewrite, change->value) ||
             partners_check(firsts, rewrite, change->value))
        rc = -1;
    if (!rc) {
        targets_find(outer, inner, firsts, rewrite);
        rc = streams_move(rewrite, outer, inner);
    }
    free(firsts);
    free(outer);
    free(inner);
    return rc;
}

/* Lists each device's streams in order of their first op, by where GRAPH runs it or, if RECORDED,
 * by where it ran. Returns the most that any device has; NONE when out of memory. */
static uint32_t streams_list(index_array *lists, const struct graph *graph, bool recorded)
{
    bool *listed = zeroed_new(graph->streams.count, sizeof *listed);
    uint32_t most = listed ? 0 : NONE;

    for (uint32_t i = 0; i < graph->devices.count; i++)
        lists[i].count = 0;
    array_each (command, &graph->commands) {
        if (most == NONE || command->kind != COMMAND_LAUNCH)
            continue;

        const struct op *op = &graph->trace->ops.items[command->subject];
        uint32_t stream = recorded ? op->stream : command->stream;
        index_array *list = &lists[graph->streams.items[stream].device];

        if (!listed[stream] && !(op->flags & OP_MIGRATION)) {
            listed[stream] = true;
            most = array_push(list, stream) ? NONE : MAX(most, list->count);
        }
    }
    free(listed);
    return most;
}

/* Each device's streams. */
struct census {
    index_array *lists; /* of those in use */
    uint32_t device_count;
    uint32_t used, most; /* on the busiest device: now, and now or as recorded */
};

/* Returns -1 when out of memory. Free CENSUS either way. */
static int census_take(struct census *census, const struct graph *graph)
{
    if (!(census->lists = zeroed_new(graph->devices.count, sizeof *census->lists)))
        return -1;
    census->device_count = graph->devices.count;

    uint32_t recorded = streams_list(census->lists, graph, true);

    census->used = streams_list(census->lists, graph, false);
    census->most = MAX(recorded, census->used);
    return census->most == NONE ? -1 : 0;
}

static void census_free(struct census *census)
{
    for (uint32_t i = 0; i < census->device_count; i++)
        array_free(&census->lists[i]);
    free(census->lists);
}

bool setting_spreads(const struct setting *setting, const struct model *model)
{
    const struct change *change = setting_find(setting, CHANGE_STREAMS);
    struct census census = {0};
    bool spreads =
        change && !setting_find(setting, CHANGE_INDEPENDENT) &&
        (census_take(&census, model->graph) || change_value(change).number > census.most);

    census_free(&census);
    return spreads;
}

static int streams_fold(struct rewrite *rewrite, uint32_t wanted, const struct census *census)
{
    if (wanted >= census->used) {
        warnings_add(rewrite->warnings,
                     "--streams %u changes nothing: no device has more streams than that", wanted);
        return 0;
    }

    uint32_t *targets = identity_new(rewrite->graph->streams.count);

    if (!targets)
        return error_memory(rewrite->err);
    for (const index_array *list = census->lists; list < census->lists + census->device_count;
         list++)
        for (uint32_t i = 0; i < list->count; i++)
            targets[list->items[i]] = list->items[i % wanted];

    int rc = streams_move(rewrite, targets, targets);

    free(targets);
    return rc;
}

static int streams_add(struct rewrite *rewrite, uint32_t wanted, const struct census *census)
{
    const struct trace *trace = rewrite->trace;
    const struct capture *capture = trace->capture;

    if (trace->capture_damage)
        return capture_need(trace, rewrite->err);
    if (!trace_has_footprints(trace))
        return error_set(rewrite->err, STATUS_INPUT,
                         "the program used %u stream%s, and the trace does not say which of its "
                         "work could be spread over %u. Record it with `weir record --capture`; or "
                         "mark pieces that do not depend on each other with NVTX or "
                         "record_function ranges, and name them with --independent range:NAME",
                         census->most, plural(census->most), wanted);

    uint32_t device =
        trace->streams.items[trace->ops.items[capture->deeds.items->op].stream].device;
    uint32_t others = 0;

    for (uint32_t i = 0; i < census->device_count; i++)
        others += i != device && census->lists[i].count;
    if (others)
        warnings_add(rewrite->warnings,
                     "--streams %u adds streams only on the device that was captured", wanted);
    return spread_apply(rewrite, wanted - census->lists[device].count);
}

int streams_apply(struct rewrite *rewrite, const struct change *change)
{
    if (setting_find(rewrite->setting, CHANGE_INDEPENDENT))
        return 0;

    uint32_t wanted = (uint32_t)change_value(change).number;
    struct census census = {0};
    int rc = census_take(&census, rewrite->graph)
                 ? error_memory(rewrite->err)
                 : (wanted > census.most ? streams_add : streams_fold)(rewrite, wanted, &census);

    census_free(&census);
    return rc;
}
