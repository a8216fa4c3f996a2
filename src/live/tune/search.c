/* The list scheduler proposes layouts, and a replay of the real kernels judges them. Each is
 * verified before it is timed, as a wrong pointer could spoil the others' rounds. */
#include "base/number.h"
#include "base/text.h"
#include "live/tune/tuning.h"
#include "model/whatif/spread/schedule.h"
#include "model/whatif/verdict.h"
#include "record/plan/conflicts.h"
#include "record/plan/wiring.h"
#include "replay/replay.h"
#include "replay/verify/verify.h"

/* Branches, and what an edge between two must gain. The widest goes first, as it relocates most. */
static const struct layout_limits {
    uint32_t width;
    int64_t price_ns;
} limits[] = {{PLAN_BRANCH_LIMIT, 500}, {4, 500}, {4, 4000}, {2, 500}};

enum {
    NODE_GAP_NS = 1000,
    SUSPECT_LIMIT = 4, /* of kernels whose values are held in place, before all values are */
};

/* What a layout must gain over a narrower one, which takes less memory. */
#define WORTH_MORE_BRANCHES 1.01

struct plan_layout {
    struct tuned_graph *graphs; /* as the tuning's, but they borrow their launches */
    struct rewiring rewiring;
    struct verification verification;
};

struct plan_search {
    struct tuning *tuning;
    struct verifier verifier;
    struct verification baseline;
    ARRAY(struct plan_layout) layouts; /* that have passed */
    uint32_t suspects;
};

/* The scheduler numbers captured ops, which here are the nodes of one graph. */
static void scheduler_input_fill(struct sched_graph *input, struct fork_regions *regions,
                                 const struct conflict_finder *finder, const struct model *model,
                                 uint32_t first_op)
{
    const struct trace *trace = model->trace;
    node_conflict_array conflicts = {0};

    for (uint32_t i = 0; i < input->captured_op_count; i++) {
        uint32_t op = trace->capture->captured_ops.items[first_op + i].op;

        regions->next[i] = finder->places[i].next;
        if (regions->next[i] == NONE)
            array_push(&regions->captured,
                       (struct fork_region){finder->places[i].region, i, 0, NONE});
        input->of_captured_ops[i].duration_ns =
            graph_recorded_task(model->graph, op)->duration_ns + NODE_GAP_NS;
        input->of_captured_ops[i].room = sched_room_of(trace, &trace->ops.items[op]);
    }
    memory_check(node_conflicts_find(&conflicts, finder, finder->movable));
    array_each (conflict, &conflicts) {
        struct index_slice *needs = &input->of_captured_ops[conflict->to].needs;

        if (!needs->count++)
            needs->first = input->needs.count;
        array_push(&input->needs, conflict->from);
    }
    array_free(&conflicts);
}

static void branches_assign(struct tuned_graph *graph, const struct model *model,
                            struct layout_limits limit)
{
    uint32_t count = graph->node_count;
    struct conflict_finder finder = {0};
    struct fork_regions regions = {.next = indexes_new(count)};
    struct sched_graph input = {&regions, count, zeroed_new(count, sizeof(struct sched_node)),
                                .widths = indexes_new(1)};
    struct stream_schedule schedule = {0};

    *input.widths = limit.width;
    memory_check(conflict_finder_open(&finder, &graph->outline));
    scheduler_input_fill(&input, &regions, &finder, model, *graph->launches.items);
    schedule_build(&schedule, &input, limit.price_ns);
    for (uint32_t i = 0; i < count; i++) {
        graph->outline.nodes.items[i].branch = (uint16_t)schedule.placements[i].branch;
        graph->branches = MAX(graph->branches, schedule.placements[i].branch + 1);
    }
    schedule_free(&schedule);
    sched_graph_free(&input);
    fork_regions_free(&regions);
    conflict_finder_free(&finder);
}

static int edge_compare(const void *left, const void *right)
{
    const struct rewired_edge *a = left, *b = right;

    return a->to != b->to ? COMPARE(a->to, b->to) : COMPARE(a->from, b->from);
}

static int relocation_compare(const void *left, const void *right)
{
    const struct relocation *a = left, *b = right;

    return a->captured_op != b->captured_op ? COMPARE(a->captured_op, b->captured_op)
                                            : COMPARE(a->address, b->address);
}

static void launch_rewire(struct rewiring *rewiring, const struct outline *outline,
                          const struct wiring *wiring, uint32_t first)
{
    uint32_t *namers = indexes_new(outline->buffers.count); /* the latest node for each */

    rewiring->launch_sizes[first] = outline->nodes.count;
    array_each (edge, &wiring->edges)
        array_push(&rewiring->edges, (struct rewired_edge){first + edge->from, first + edge->to,
                                                           edge->kind != OUTLINE_EDGE_FULL});
    for (uint32_t node = 0; node < outline->nodes.count; node++) {
        outline_each_word(word, outline, &outline->nodes.items[node])
        {
            if (word->buffer == NONE || wiring->offsets[word->buffer] == NOT_RELOCATED ||
                namers[word->buffer] == node)
                continue;

            const struct outline_buffer *buffer = &outline->buffers.items[word->buffer];
            struct relocation relocation = {
                buffer->address, (int64_t)(buffer->end - buffer->address),
                rewiring->relocated_bytes + wiring->offsets[word->buffer], first + node};

            array_push(&rewiring->relocations, relocation);
            namers[word->buffer] = node;
        }
    }
    free(namers);
}

/* Only the relocations that get verified stay allowed. */
static void graph_lay_out(struct tuned_graph *graph, struct rewiring *rewiring,
                          const struct model *model, struct layout_limits limit)
{
    struct outline *outline = &graph->outline;
    struct wiring wiring = {0};

    branches_assign(graph, model, limit);
    memory_check(wiring_make(&wiring, outline));
    if (outline_edges_equal(&wiring.edges, &outline->edges))
        graph->refusal = REFUSAL_SERIAL;
    for (uint32_t i = 0; i < outline->buffers.count; i++) {
        outline->buffers.items[i].relocatable = wiring.offsets[i] != NOT_RELOCATED;
        graph->relocated_values += outline->buffers.items[i].relocatable;
    }
    for (uint32_t i = 0; !graph->refusal && i < graph->launches.count; i++)
        launch_rewire(rewiring, outline, &wiring, graph->launches.items[i]);
    rewiring->relocated_bytes += graph->relocated_bytes = wiring.relocated_bytes;
    wiring_free(&wiring);
}

static struct plan_layout layout_make(const struct tuning *tuning, struct layout_limits limit)
{
    struct plan_layout layout = {
        .graphs = zeroed_new(tuning->graphs.count, sizeof *layout.graphs),
        .rewiring.keeps_cupti = tuning->first_run.result.keeps_cupti,
        .rewiring.launch_sizes =
            zeroed_new(tuning->model->trace->capture->captured_ops.count, sizeof(uint32_t)),
    };

    for (uint32_t i = 0; i < tuning->graphs.count; i++) {
        struct tuned_graph *graph = &layout.graphs[i];

        *graph = tuning->graphs.items[i];
        memory_check(outline_copy(&graph->outline, &tuning->graphs.items[i].outline));
        if (!graph->refusal)
            graph_lay_out(graph, &layout.rewiring, tuning->model, limit);
    }
    array_sort(&layout.rewiring.edges, edge_compare);
    array_sort(&layout.rewiring.relocations, relocation_compare);
    return layout;
}

static void layout_discard(struct plan_layout *layout, const struct tuning *tuning)
{
    for (uint32_t i = 0; i < tuning->graphs.count; i++)
        outline_free(&layout->graphs[i].outline);
    free(layout->graphs);
    rewiring_free(&layout->rewiring);
}

static bool rewirings_are_equal(const struct rewiring *a, const struct rewiring *b)
{
    bool equal = a->edges.count == b->edges.count && a->relocated_bytes == b->relocated_bytes;

    for (uint32_t i = 0; equal && i < a->edges.count; i++)
        equal = !edge_compare(&a->edges.items[i], &b->edges.items[i]);
    return equal;
}

static bool layout_is_new(const struct plan_search *search, const struct plan_layout *layout)
{
    bool parallel = false;

    for (uint32_t i = 0; i < search->tuning->graphs.count; i++)
        parallel |= !layout->graphs[i].refusal;
    array_each (other, &search->layouts)
        if (rewirings_are_equal(&other->rewiring, &layout->rewiring))
            return false;
    return parallel;
}

/* Holds in place the values that LAYOUT moves and that the kernel of OP uses; for NONE, all values.
 * Returns whether there were any. */
static bool values_pin(struct tuning *tuning, const struct plan_layout *layout, uint32_t op)
{
    const struct trace *trace = tuning->model->trace;
    bool any = false;

    array_each (graph, &tuning->graphs) {
        const struct outline *tried = &layout->graphs[array_index(&tuning->graphs, graph)].outline;

        for (uint32_t i = 0; !graph->refusal && i < graph->node_count; i++) {
            uint32_t own = trace->capture->captured_ops.items[*graph->launches.items + i].op;

            if (op != NONE && trace->ops.items[own].name != trace->ops.items[op].name)
                continue;
            outline_each_word(word, tried, &tried->nodes.items[i])
            {
                if (word->buffer == NONE)
                    continue;
                any |= tried->buffers.items[word->buffer].relocatable;
                graph->outline.buffers.items[word->buffer].relocatable = false;
            }
        }
    }
    return any;
}

/* A kernel may keep a pointer in a form that a relocation misses. Returns whether LAYOUT, which has
 * not passed, is worth trying again with fewer. */
static bool relocations_reduce(struct plan_search *search, const struct plan_layout *layout)
{
    struct tuning *tuning = search->tuning;
    uint32_t op = layout->verification.op;

    if (op != NONE && search->suspects++ < SUSPECT_LIMIT && values_pin(tuning, layout, op)) {
        warnings_add(tuning->warnings,
                     "the values of %.100s stay in place, as it did not verify with relocated ones",
                     trace_op_name(tuning->model->trace, op));
        return true;
    }
    if (!values_pin(tuning, layout, NONE))
        return false;
    warnings_add(tuning->warnings, "no value is relocated, as that did not verify");
    return true;
}

/* Adds the layout for LIMIT, if it is new. Returns 1 if it or the program's own order does not
 * pass, which ends the search: the footprints have missed something. */
static int layout_try(struct plan_search *search, struct layout_limits limit, struct error *err)
{
    struct tuning *tuning = search->tuning;

    for (bool again = true; again;) {
        struct plan_layout layout = layout_make(tuning, limit);
        struct setting setting = {.rewiring = &layout.rewiring};
        bool is_new = layout_is_new(search, &layout);
        int rc = is_new ? verifier_check(&search->verifier, &layout.verification, &setting,
                                         tuning->warnings, err)
                        : 0;

        if (!rc && is_new && verification_passed(&layout.verification)) {
            array_push(&search->layouts, layout);
            return 0;
        }
        if (!rc && is_new)
            rc = verifier_check(&search->verifier, &search->baseline, &(struct setting){0},
                                tuning->warnings, err);
        again = !rc && is_new && verification_passed(&search->baseline) &&
                relocations_reduce(search, &layout);
        if (!rc && is_new && !again) {
            bool unverified = !verification_passed(&search->baseline);

            tuning->result = unverified ? TUNING_UNVERIFIED : TUNING_DIFFERED;
            array_push(&tuning->answer.verifications,
                       unverified ? search->baseline : layout.verification);
            rc = 1;
        }
        layout_discard(&layout, tuning);
        if (rc)
            return rc;
    }
    return 0;
}

/* One that is surely faster beats any that may not be. */
static uint32_t best_find(const struct answer *answer)
{
    uint32_t best = answer->changed.count - 1;

    for (uint32_t i = best; i--;) {
        struct gain gain = outcome_gain(&answer->changed.items[i]);
        struct gain other = outcome_gain(&answer->changed.items[best]);
        bool faster = gain_verdict(gain) == VERDICT_FASTER;

        if (faster != (gain_verdict(other) == VERDICT_FASTER)
                ? faster
                : gain.value > other.value * WORTH_MORE_BRANCHES)
            best = i;
    }
    return best;
}

static void layout_adopt(struct tuning *tuning, struct plan_layout *layout)
{
    array_each (graph, &tuning->graphs) {
        struct tuned_graph *laid_out = &layout->graphs[array_index(&tuning->graphs, graph)];
        struct tuned_graph old = *graph;

        *graph = *laid_out;
        *laid_out = old;
    }
    tuning->rewiring = layout->rewiring;
    layout->rewiring = (struct rewiring){0};
    array_push(&tuning->answer.verifications, layout->verification);
}

static int layouts_time(struct plan_search *search, struct error *err)
{
    struct tuning *tuning = search->tuning;
    struct answer *answer = &tuning->answer;
    const struct replay_options options = {.rank = -1, .rounds = tuning->rounds, .real = true};
    struct setting settings[LENGTH(limits)] = {0};

    tuning->tried = search->layouts.count;
    for (uint32_t i = 0; i < tuning->tried; i++)
        settings[i].rewiring = &search->layouts.items[i].rewiring;
    diagnostic_print("timing %u layout%s", tuning->tried, plural(tuning->tried));
    if (replay_settings(answer, tuning->model, settings, tuning->tried, &options, tuning->warnings,
                        err))
        return -1;

    uint32_t best = best_find(answer);

    *answer->changed.items = answer->changed.items[best];
    answer->changed.count = 1;
    layout_adopt(tuning, &search->layouts.items[best]);

    struct gain gain = outcome_gain(answer->changed.items);

    tuning->result = gain_verdict(gain) == VERDICT_FASTER ? TUNING_KEPT
                     : gain.value > GAIN_WORTH_A_CHANGE   ? TUNING_UNCLEAR
                                                          : TUNING_NO_GAIN;
    return 0;
}

int layouts_search(struct tuning *tuning, struct error *err)
{
    struct plan_search search = {
        .tuning = tuning,
        .verifier = {.model = tuning->model, .reference = VERIFY_PROGRAM, .rank = -1}};
    int rc = 0;

    if (tuning->branches)
        rc = layout_try(&search, (struct layout_limits){tuning->branches, limits->price_ns}, err);
    for (size_t i = 0; !rc && !tuning->branches && i < LENGTH(limits); i++)
        rc = layout_try(&search, limits[i], err);
    verifier_close(&search.verifier);
    if (!rc && search.layouts.count && tuning->branches) {
        layout_adopt(tuning, search.layouts.items);
        tuning->result = TUNING_KEPT;
    } else if (!rc && search.layouts.count) {
        rc = layouts_time(&search, err);
    } else if (!rc) {
        tuning->result = TUNING_ALL_SERIAL;
        array_each (graph, &tuning->graphs)
            graph->refusal = graph->refusal ?: REFUSAL_SERIAL;
    }
    array_each (layout, &search.layouts)
        layout_discard(layout, tuning);
    array_free(&search.layouts);
    return rc < 0 ? -1 : 0;
}
