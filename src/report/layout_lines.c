#include "report/layout_lines.h"

#include "base/number.h"
#include "model/analysis/sites/costs.h"
#include "report/format/site.h"
#include "report/format/table.h"

enum {
    SHOWN_LINES = 24
};

/* That of the op which OP's worker issued before it, or NONE. */
static uint32_t previous_stack(const struct trace *trace, const struct op *op)
{
    const struct call *calls = trace->calls.items;

    for (uint32_t i = op->call; op->stack == NONE && i != NONE && i--;)
        if (call_launches(&calls[i]) && call_worker(&calls[i]) == call_worker(&calls[op->call]))
            return calls[i].stack;
    for (const struct op *other = op; op->stack != NONE && other-- > trace->ops.items;)
        if (other->call == op->call)
            return other->stack;
    return NONE;
}

uint32_t piece_frame(const struct trace *trace, const struct layout_piece *piece)
{
    if (!piece->op_count || piece->op == NONE)
        return NONE;

    const struct stack_frame *frames = trace->frames.items;
    const struct op *op = &trace->ops.items[piece->op];
    uint32_t before = previous_stack(trace, op), found = NONE;

    /* A caller comes before the frames that it calls. */
    for (uint32_t frame = op_stack(trace, op); frame != NONE; frame = frames[frame].caller) {
        while (before != NONE && before > frame)
            before = frames[before].caller;
        if (frames[frame].kind <= FRAME_LIBRARY && (found == NONE || before != frame))
            found = frame;
    }
    return found;
}

bool layout_lines_print(FILE *out, const struct stream_layout *layout, const struct trace *trace)
{
    struct site *sites = sites_find(trace);
    struct site_table lines = {0};
    struct table table = {.columns = "lrr", .indent = "  "};
    bool known = true;

    array_each (piece, &layout->pieces) {
        if (!piece->added_stream || !piece->op_count)
            continue;

        uint32_t frame = piece_frame(trace, piece);

        if (!(known = frame != NONE))
            break;

        struct site site = sites[frame];

        site_table_add(&lines,
                       (struct site){site.library != NONE ? site.library : site.frame, NONE, NONE},
                       NONE, &(struct site_cost){.count = 1, .gpu_ns = piece->duration_ns});
    }
    site_table_close(&lines, cost_in_all_ns);
    for (uint32_t i = 0; known && i < MIN(lines.rows.count, SHOWN_LINES); i++) {
        const struct site_total *line = &lines.rows.items[i];

        if (!i)
            table_cells(&table, "work on a new stream begins at", "times", "GPU time");
        table_cells(&table, frame_show(trace, line->site.frame).text,
                    amount_show((double)line->cost.count).text,
                    duration_show(line->cost.gpu_ns).text);
    }
    table_print(&table, out);
    if (known && lines.rows.count > SHOWN_LINES)
        fprintf(out, "  and at %u more lines\n", lines.rows.count - SHOWN_LINES);
    site_table_free(&lines);
    free(sites);
    return known;
}
