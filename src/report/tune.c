#include "report/tune.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "model/analysis/sites/costs.h"
#include "report/format/figures.h"
#include "report/format/shorten.h"
#include "report/format/site.h"
#include "report/format/table.h"
#include "report/layout_lines.h"
#include "report/verification.h"

enum {
    SHOWN_KERNELS = 8
};

static const char *const result_names[] = {
    [TUNING_KEPT] = "kept",
    [TUNING_NO_GRAPHS] = "no_graphs",
    [TUNING_ALL_SERIAL] = "left_alone",
    [TUNING_UNVERIFIED] = "unverified",
    [TUNING_DIFFERED] = "differed",
    [TUNING_NO_GAIN] = "no_gain",
};

static const char *const refusals[GRAPH_REFUSALS] = {
    [REFUSAL_UNSUPPORTED] = "it has nodes that a plan cannot order",
    [REFUSAL_TEXTURES] = "its process has textures or surfaces",
    [REFUSAL_UPDATED] = "the program updates it",
    [REFUSAL_UNSTEADY] = "it differs from run to run",
    [REFUSAL_SERIAL] = "by whole buffers, no two of its nodes are worth overlapping",
};

static const char *const assumptions[] = {
    "A kernel that only read a buffer never writes it.",
    "A kernel that stayed inside the buffers that it names always does.",
    "No two addresses are the same memory, and no uninitialised bytes affect a result.",
    "No kernel hangs because another one takes a part of the GPU.",
};

struct graph_tally {
    uint32_t ordered, loose; /* nodes that keep their order; whose arguments are not all compared */
    bool has_blocks;
};

static struct graph_tally graph_tally_of(const struct outline *outline)
{
    struct graph_tally tally = {0};

    array_each (node, &outline->nodes) {
        bool loose = node->padded;

        outline_each_word(word, outline, node) loose |= word->ignored != 0;
        tally.loose += loose;
        tally.ordered += node->keeps_order != 0;
    }
    array_each (buffer, &outline->buffers)
        tally.has_blocks |= buffer->kind == BUFFER_BLOCK;
    return tally;
}

static int layout_read(struct stream_layout *layout, const struct tuning *tuning, struct error *err)
{
    const struct model *model = tuning->model;
    struct graph *graph =
        setting_apply(&(struct setting){.rewiring = &tuning->rewiring}, model, NULL, err);

    if (!graph)
        return -1;
    layout_describe(layout, graph, model->graph->streams.count);
    graph_free(graph);
    return 0;
}

static bool piece_is_aside(const struct layout_piece *piece)
{
    return piece->added_stream && piece->op_count;
}

/* For a program without Python's stacks. */
static void kernels_print(FILE *out, const struct stream_layout *layout, const struct trace *trace)
{
    struct site_table kernels = {0};
    struct table table = {.columns = "lrr", .indent = "  "};

    array_each (piece, &layout->pieces)
        if (piece_is_aside(piece))
            site_table_add(&kernels, (struct site){NONE, NONE, NONE},
                           trace->ops.items[piece->op].name,
                           &(struct site_cost){.count = 1, .gpu_ns = piece->duration_ns});
    site_table_close(&kernels, cost_in_all_ns);
    table_cells(&table, "work on a new stream begins with", "times", "GPU time");
    for (uint32_t i = 0; i < MIN(kernels.rows.count, SHOWN_KERNELS); i++) {
        const struct site_total *row = &kernels.rows.items[i];

        table_cells(
            &table, name_shorten(names_get(&trace->names, row->name), SHORT_NAME_WIDTH).text,
            amount_show((double)row->cost.count).text, duration_show(row->cost.gpu_ns).text);
    }
    table_print(&table, out);
    site_table_free(&kernels);
}

static void graphs_print(const struct tuning *tuning, FILE *out)
{
    struct table table = {.columns = "rrrrrrl", .indent = "  "};

    table_cells(&table, "graph", "nodes", "keep order", "branches", "relocated", "added memory",
                "buffers");
    array_each (graph, &tuning->graphs) {
        struct graph_tally tally = graph_tally_of(&graph->outline);
        bool known = graph->outline.nodes.count, planned = !graph->refusal && !tuning->result;

        table_cell(&table, "%u", array_index(&tuning->graphs, graph) + 1);
        table_cell(&table, "%u", graph->node_count);
        table_cells(&table, known ? amount_show(tally.ordered).text : "-",
                    planned ? amount_show(graph->branches).text : "-",
                    planned ? amount_show(graph->relocated_values).text : "-",
                    planned ? size_show(graph->relocated_bytes).text : "-",
                    !known             ? "-"
                    : tally.has_blocks ? "PyTorch's blocks"
                                       : "CUDA's allocations");
    }
    fputc('\n', out);
    table_print(&table, out);
    array_each (graph, &tuning->graphs)
        if (graph->refusal)
            paragraph_print(out, 0, "Graph %u is left alone: %s.",
                            array_index(&tuning->graphs, graph) + 1, refusals[graph->refusal]);
}

static void assumptions_print(const struct tuning *tuning, FILE *out)
{
    uint32_t loose = 0;

    fputs("\nFor other inputs than the captured ones, the plan assumes:\n", out);
    for (size_t i = 0; i < LENGTH(assumptions); i++)
        paragraph_print(out, 2, "%s", assumptions[i]);
    array_each (graph, &tuning->graphs)
        loose += graph->refusal ? 0 : graph_tally_of(&graph->outline).loose;
    if (loose)
        paragraph_print(out, 2,
                        "The arguments that differ from run to run, in %u node%s, do not decide "
                        "what is written.",
                        loose, plural(loose));
}

static void command_print(FILE *out, const char *words, const struct tuning *tuning,
                          const char *path)
{
    fprintf(out, "  weir %s --plan ", words);
    text_print_quoted(out, path);
    fputs(" --", out);
    for (char *const *word = tuning->argv; *word; word++) {
        fputc(' ', out);
        text_print_quoted(out, *word);
    }
    fputc('\n', out);
}

static struct shown checked_show(const struct verification *verification)
{
    return share_show((double)verification->checked_bytes, (double)verification->written_bytes);
}

static int plan_print(const struct tuning *tuning, const char *path, FILE *out, struct error *err)
{
    const struct answer *answer = &tuning->answer;
    const struct verification *verification = answer->verifications.items;
    struct stream_layout layout = {0};

    if (layout_read(&layout, tuning, err))
        return -1;
    if (tuning->tried)
        paragraph_print(out, 0,
                        "Steady steps: speed-up %s, from %s to %s. That is the best of %u "
                        "layout%s, timed in %s on %s.",
                        gain_show(outcome_gain(answer->changed.items)).text,
                        duration_show(answer->baseline.summary.step_ns).text,
                        duration_show(answer->changed.items->summary.step_ns).text, tuning->tried,
                        plural(tuning->tried),
                        strcmp(answer->engine, "live") ? "a replay" : "the program itself",
                        answer->gpu);
    else
        paragraph_print(out, 0, "The layout has not been timed.");
    paragraph_print(
        out, 0,
        "It adds %s of memory, and is verified bit for bit: %s of the %s written were checked.",
        size_show(tuning->job.result.added_bytes).text, checked_show(verification).text,
        size_show(verification->written_bytes).text);
    graphs_print(tuning, out);
    fputc('\n', out);
    if (!layout_lines_print(out, &layout, tuning->model->trace))
        kernels_print(out, &layout, tuning->model->trace);
    layout_free(&layout);
    assumptions_print(tuning, out);
    fputs("\nUse it, measure it in the program, or test it on other inputs:\n", out);
    command_print(out, "run", tuning, path);
    command_print(out, "run --compare --end", tuning, path);
    command_print(out, "shake", tuning, path);
    return 0;
}

static void graphing_print(const struct answer *answer, FILE *out)
{
    const struct outcome *graphed = &answer->changed.items[0], *spread = &answer->changed.items[1];

    paragraph_print(out, 0, "The steps launch no CUDA graph, and only graphs can be tuned.");
    paragraph_print(
        out, 0,
        "By simulation, a graph of each step would give a speed-up of %s, from %s to "
        "%s. With tuning after that it would be at most %s, to %s.",
        gain_show(outcome_gain(graphed)).text, duration_show(answer->baseline.summary.step_ns).text,
        duration_show(graphed->summary.step_ns).text, gain_show(outcome_gain(spread)).text,
        duration_show(spread->summary.step_ns).text);
}

static void failure_print(const struct tuning *tuning, FILE *out)
{
    const struct verification *verification = tuning->answer.verifications.items;
    const char *subject = tuning->result == TUNING_UNVERIFIED
                              ? "Even in the program's own order, the captured steps"
                              : "With their nodes side by side, the captured steps";

    if (!verification_failed(verification))
        paragraph_print(out, 0,
                        "%s cannot be verified: only %s of their bytes could be checked. The rest "
                        "comes from collectives or nondeterministic kernels, for example.",
                        subject, checked_show(verification).text);
    else
        paragraph_print(out, 0, "%s FAILED verification%s%s.", subject,
                        verification->op == NONE ? "" : ", first at ",
                        verification->op == NONE
                            ? ""
                            : name_shorten(trace_op_name(tuning->model->trace, verification->op),
                                           SHORT_NAME_WIDTH)
                                  .text);
}

int tuning_print(const struct tuning *tuning, const char *path, FILE *out, struct error *err)
{
    switch (tuning->result) {
    case TUNING_KEPT:
        return plan_print(tuning, path, out, err);
    case TUNING_NO_GRAPHS:
        graphing_print(&tuning->answer, out);
        break;
    case TUNING_ALL_SERIAL:
        paragraph_print(out, 0, "No graph has nodes that can safely run side by side.");
        break;
    case TUNING_NO_GAIN:
        paragraph_print(
            out, 0, "No layout is faster beyond the noise. The best of %u has a speed-up of %s.",
            tuning->tried, gain_show(outcome_gain(tuning->answer.changed.items)).text);
        break;
    default:
        failure_print(tuning, out);
    }
    if (tuning->graphs.count)
        graphs_print(tuning, out);
    fputc('\n', out);
    paragraph_print(out, 0, "So %s is a plan that changes nothing.", path);
    return 0;
}

static void graphs_json(struct json *json, const struct tuning *tuning)
{
    json_open_array(json, "graphs");
    array_each (graph, &tuning->graphs) {
        struct graph_tally tally = graph_tally_of(&graph->outline);
        bool planned = !graph->refusal && !tuning->result;

        json_open_object(json, NULL);
        json_integer(json, "nodes", graph->node_count);
        json_string(json, "left_alone", refusals[graph->refusal]);
        json_boolean(json, "blocks", tally.has_blocks);
        json_integer(json, "ordered_nodes", tally.ordered);
        json_integer(json, "varying_nodes", tally.loose);
        json_integer(json, "branches", planned ? graph->branches : 1);
        json_integer(json, "relocated_values", planned ? graph->relocated_values : 0);
        json_integer(json, "relocated_bytes", planned ? graph->relocated_bytes : 0);
        json_close_object(json);
    }
    json_close_array(json);
}

static void pieces_json(struct json *json, const struct stream_layout *layout,
                        const struct trace *trace)
{
    json_open_array(json, "side_by_side");
    array_each (piece, &layout->pieces) {
        if (!piece_is_aside(piece))
            continue;

        uint32_t frame = piece_frame(trace, piece);

        json_open_object(json, NULL);
        json_string(json, "at", frame == NONE ? NULL : frame_show(trace, frame).text);
        json_string(json, "first_op", trace_op_name(trace, piece->op));
        json_integer(json, "ops", piece->op_count);
        json_integer(json, "duration_ns", piece->duration_ns);
        json_close_object(json);
    }
    json_close_array(json);
}

static void outcome_json(struct json *json, const char *key, const struct outcome *outcome)
{
    json_open_object(json, key);
    json_integer(json, "step_ns", outcome->summary.step_ns);
    json_speedups(json, outcome);
    json_close_object(json);
}

int tuning_print_json(const struct tuning *tuning, const char *path, FILE *out, struct error *err)
{
    const struct answer *answer = &tuning->answer;
    struct stream_layout layout = {0};
    struct json json = {.out = out};

    if (tuning->result == TUNING_KEPT && layout_read(&layout, tuning, err))
        return -1;
    json_open_object(&json, NULL);
    json_string(&json, "plan", path);
    json_string(&json, "result", result_names[tuning->result]);
    if (answer->changed.count) {
        json_string(&json, "engine", answer->engine);
        json_integer(&json, "step_ns", answer->baseline.summary.step_ns);
        outcome_json(&json, "tuned", &answer->changed.items[answer->changed.count - 1]);
    }
    if (tuning->result == TUNING_NO_GRAPHS)
        outcome_json(&json, "graphed", answer->changed.items);
    json_verification(&json, "verification",
                      &(struct prediction){.model = tuning->model, .answer = answer}, 0);
    json_integer(&json, "added_bytes", tuning->job.result.added_bytes);
    graphs_json(&json, tuning);
    pieces_json(&json, &layout, tuning->model->trace);
    json_open_array(&json, "assumptions");
    for (size_t i = 0; i < LENGTH(assumptions); i++)
        json_string(&json, NULL, assumptions[i]);
    json_close_array(&json);
    json_warnings(&json, tuning->warnings);
    json_close_object(&json);
    layout_free(&layout);
    return 0;
}
