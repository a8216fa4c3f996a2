/* Waits that no data needs. Each is taken out of every step, and stays out if the captured steps
 * are as safe without it and without those before it. So all that are found can go together. */
#include "base/number.h"
#include "base/text.h"
#include "model/races/inquest.h"
#include "model/unseen.h"

struct candidate {
    uint32_t command;  /* its latest in the capture, or NONE */
    uint32_t captured; /* how many it has there */
    uint32_t group;    /* in the list of needless waits, or NONE */
};

struct pruning {
    const struct inquest *inquest;
    struct graph *graph;          /* without the waits that were found so far */
    struct candidate *candidates; /* for each role */
    uint32_t *records;            /* for each event, its command */
    bool *watched; /* for each deed: the host may rely on the time at which it learns of its end */
    struct map traits, groups;
    index_array rivals;
};

static void candidates_list(struct pruning *pruning)
{
    const struct inquest *inquest = pruning->inquest;

    for (uint32_t role = 0; role < inquest->role_count; role++)
        pruning->candidates[role] = (struct candidate){.command = NONE, .group = NONE};
    for (uint32_t i = 0; i < inquest->graph->commands.count; i++) {
        const struct command *command = &inquest->graph->commands.items[i];

        if (command->kind == COMMAND_RECORD)
            pruning->records[command->subject] = i;
        if (inquest->roles[i] == NONE || command->kind == COMMAND_LAUNCH)
            continue;

        struct candidate *candidate = &pruning->candidates[inquest->roles[i]];

        if (inquest_captured(inquest, i)) {
            candidate->command = i;
            candidate->captured++;
        }
    }
}

/* The host waits for the ops whose memory it goes on to use or to free. A wait for the first op of
 * a race may be how another thread follows that. */
static void watched_mark(struct pruning *pruning)
{
    const struct capture *capture = pruning->inquest->capture;

    array_each (deed, &capture->deeds)
        pruning->watched[array_index(&capture->deeds, deed)] =
            deed->kind == DEED_OPAQUE || (deed->kind == DEED_COPY && !deed->to.address);
    array_each (touch, &capture->touches) {
        uint32_t region = capture_region_at(capture, touch->address);

        if (region != NONE && (capture->regions.items[region].kind == REGION_PINNED ||
                               capture->regions.items[region].after == NONE))
            pruning->watched[touch->deed] = true;
    }
    array_each (race, &pruning->inquest->races->races)
        array_each (wait, &race->waits)
            pruning->watched[wait->first] = true;
}

static bool pair_needs_order(const struct inquest *inquest, uint32_t first, uint32_t second)
{
    const struct deed *deeds = inquest->capture->deeds.items;
    struct conflict conflict;

    if (precedence_holds(inquest->precedence, first, second) &&
        (deeds[first].kind == DEED_OPAQUE || deeds[second].kind == DEED_OPAQUE ||
         conflict_between(&conflict, &inquest->layout, first, second)))
        return true;
    return inquest_may_meet_later(inquest, first, second);
}

/* Whether the graph still has all the order that is needed. Returns 1, 0, or -1 on failure. */
static int graph_is_safe(struct pruning *pruning, struct error *err)
{
    const struct inquest *inquest = pruning->inquest;
    struct precedence *precedence = precedence_new(pruning->graph, err);
    int safe = precedence ? 1 : -1;

    for (uint32_t deed = 0; safe > 0 && deed < inquest->capture->deeds.count; deed++) {
        if (precedence_rivals(precedence, deed, &pruning->rivals))
            safe = error_memory(err);
        else if (pruning->watched[deed])
            safe = precedence_awaited_ns(precedence, deed) ==
                   precedence_awaited_ns(inquest->precedence, deed);
        for (uint32_t i = 0; safe > 0 && i < pruning->rivals.count; i++)
            safe = !pair_needs_order(inquest, pruning->rivals.items[i], deed);
    }
    precedence_free(precedence);
    return safe;
}

/* CUDA does not promise that a download blocks, though it may have. */
static bool follows_download(const struct inquest *inquest, const struct command *sync)
{
    const struct graph *graph = inquest->graph;

    for (uint32_t i = array_index(&graph->commands, sync); i--;) {
        const struct command *command = &graph->commands.items[i];

        if (command->thread == sync->thread && command->kind == COMMAND_LAUNCH)
            return task_shape(graph, &graph->tasks.items[command->subject])->direction ==
                   DIRECTION_DTOH;
    }
    return false;
}

/* Such a wait is more likely misplaced than needless. */
static bool joins_racing_streams(const struct pruning *pruning, const struct command *wait)
{
    const struct inquest *inquest = pruning->inquest;
    uint32_t source = inquest->graph->commands.items[pruning->records[wait->subject]].stream;

    array_each (race, &inquest->races->races)
        if (!race_is_rewrite(race) &&
            inquest_launch(inquest, race->conflict.first)->stream == source &&
            inquest_launch(inquest, race->conflict.second)->stream == wait->stream)
            return true;
    return false;
}

/* The capture must hold what it waits for, and the step that follows it. A call that waits only in
 * passing, as one that frees or allocates memory may, is not there to be removed. */
static bool candidate_can_be_judged(const struct pruning *pruning,
                                    const struct candidate *candidate)
{
    const struct inquest *inquest = pruning->inquest;
    const struct command *command = &inquest->graph->commands.items[candidate->command];
    const char *name = trace_name(inquest->trace, inquest->trace->calls.items[command->call].name);

    if (!text_ends(name, command_syncs(command) ? "Synchronize" : "WaitEvent"))
        return false;
    if (command_syncs(command) ? follows_download(inquest, command)
                               : joins_racing_streams(pruning, command))
        return false;
    if (command_awaits_event(command) &&
        !inquest_captured(inquest, pruning->records[command->subject]))
        return false;
    return candidate->captured > 1 || inquest->trace->steps.count == 1;
}

static int candidate_file(struct pruning *pruning, struct candidate *candidate)
{
    const struct inquest *inquest = pruning->inquest;
    const struct command *commands = inquest->graph->commands.items;
    const struct command *command = &commands[candidate->command];
    struct needless_wait wait = {.call = command->call, .source = NONE};
    uint32_t label = inquest_label(inquest, command->call);

    if (command->kind != COMMAND_DEVICE_SYNC)
        wait.source = command_awaits_event(command)
                          ? commands[pruning->records[command->subject]].stream
                          : command->stream;

    const uint32_t traits[] = {command->kind, command->stream, wait.source, label};
    uint32_t key = traits_number(&pruning->traits, traits, LENGTH(traits));

    if (label == NONE || key == NONE)
        return -1;
    candidate->group = map_get(&pruning->groups, key, 0);
    if (candidate->group == NONE) {
        candidate->group = inquest->races->needless.count;
        if (array_push(&inquest->races->needless, wait) ||
            map_put(&pruning->groups, key, 0, candidate->group))
            return -1;
    }
    inquest->races->needless.items[candidate->group].count++;
    return 0;
}

/* The waits that a call brings about between the legacy stream and the blocking ones go with it. */
static void wait_drop(struct pruning *pruning, uint32_t at, bool dropped)
{
    const struct command *originals = pruning->inquest->graph->commands.items;

    for (uint32_t i = at + 1; i-- && originals[i].call == originals[at].call;) {
        if (i < at && originals[i].kind != COMMAND_STREAM_WAIT)
            break;
        pruning->graph->commands.items[i] = originals[i];
        if (dropped)
            command_drop(&pruning->graph->commands.items[i]);
    }
}

static int role_try(struct pruning *pruning, uint32_t role, struct error *err)
{
    const struct inquest *inquest = pruning->inquest;

    for (uint32_t i = 0; i < pruning->graph->commands.count; i++)
        if (inquest->roles[i] == role)
            wait_drop(pruning, i, true);

    int safe = graph_is_safe(pruning, err);

    if (safe > 0)
        return candidate_file(pruning, &pruning->candidates[role]) ? error_memory(err) : 0;
    for (uint32_t i = 0; i < pruning->graph->commands.count; i++)
        if (inquest->roles[i] == role)
            wait_drop(pruning, i, false);
    return safe;
}

/* Of two waits that do the same job, the host's costs more, and so is tried first. */
static int roles_try(struct pruning *pruning, bool of_host, struct error *err)
{
    const struct inquest *inquest = pruning->inquest;

    for (uint32_t role = 0; role < inquest->role_count; role++) {
        const struct candidate *candidate = &pruning->candidates[role];

        if (candidate->command != NONE &&
            command_syncs(&inquest->graph->commands.items[candidate->command]) == of_host &&
            candidate_can_be_judged(pruning, candidate) && role_try(pruning, role, err))
            return -1;
    }
    return 0;
}

static int gain_find(struct pruning *pruning, uint32_t group, struct error *err)
{
    const struct inquest *inquest = pruning->inquest;
    int64_t cost_ns;

    for (uint32_t i = 0; i < pruning->graph->commands.count; i++) {
        pruning->graph->commands.items[i] = inquest->graph->commands.items[i];
        if (inquest->roles[i] != NONE && pruning->candidates[inquest->roles[i]].group == group)
            wait_drop(pruning, i, true);
    }
    if (inquest_cost(inquest, pruning->graph, &cost_ns, err))
        return -1;
    inquest->races->needless.items[group].gain_ns = -cost_ns;
    return 0;
}

static int wait_compare(const void *left, const void *right)
{
    const struct needless_wait *a = left, *b = right;

    return a->gain_ns != b->gain_ns ? COMPARE(b->gain_ns, a->gain_ns) : COMPARE(a->call, b->call);
}

/* Why no wait can be judged, or NULL. */
static const char *obstacle_find(const struct inquest *inquest)
{
    if (inquest->foreign_ops)
        return "some ops of the captured steps have no footprints";
    if (trace_anomaly_count(inquest->trace, "launch_without_op"))
        return "some kernels were not recorded";
    if (trace_hides_order(inquest->trace))
        return "the trace lacks some of the program's order";
    if (inquest->races->steps == 1 && inquest->trace->steps.count > 1)
        return "that takes two captured steps";
    return NULL;
}

static int pruning_run(struct pruning *pruning, struct error *err)
{
    struct races *races = pruning->inquest->races;

    candidates_list(pruning);
    watched_mark(pruning);

    int safe = graph_is_safe(pruning, err);
    const char *obstacle =
        safe ? obstacle_find(pruning->inquest) : "buffers take turns beyond the captured steps";

    if (safe < 0)
        return -1;
    if (obstacle) {
        warnings_add(&races->unchecked, "Which waits are needless: %s", obstacle);
        return 0;
    }
    if (roles_try(pruning, true, err) || roles_try(pruning, false, err))
        return -1;
    for (uint32_t group = 0; group < races->needless.count; group++)
        if (gain_find(pruning, group, err))
            return -1;
    array_sort(&races->needless, wait_compare);
    return 0;
}

int needless_find(const struct inquest *inquest, struct error *err)
{
    struct pruning pruning = {
        .inquest = inquest,
        .graph = graph_copy(inquest->graph, err),
        .candidates = zeroed_new(inquest->role_count, sizeof *pruning.candidates),
        .records = indexes_new(inquest->graph->event_count),
        .watched = zeroed_new(inquest->capture->deeds.count, sizeof *pruning.watched),
    };
    int rc = pruning.graph && pruning.candidates && pruning.records && pruning.watched
                 ? pruning_run(&pruning, err)
                 : error_memory(err);

    graph_free(pruning.graph);
    free(pruning.candidates);
    free(pruning.records);
    free(pruning.watched);
    map_free(&pruning.traits);
    map_free(&pruning.groups);
    array_free(&pruning.rivals);
    return rc;
}
