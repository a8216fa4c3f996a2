#include "model/analysis/advise/site_hotspots.h"

#include "base/number.h"
#include "base/text.h"
#include "model/analysis/advise/hotspots.h"
#include "model/graph/gaps.h"
#include "trace/paths.h"
#include "trace/samples.h"

/* For each stack, its outermost frame in the DataLoader, or NONE. */
static uint32_t *loader_frames_find(const struct trace *trace)
{
    uint32_t *found = indexes_new(trace->frames.count);

    for (uint32_t i = 0; i < trace->frames.count; i++) {
        const struct stack_frame *frame = &trace->frames.items[i];

        if (frame->caller != NONE && found[frame->caller] != NONE)
            found[i] = found[frame->caller];
        else if (path_matches(DATA_LOADER_FILE, trace_name(trace, frame->file)))
            found[i] = i;
    }
    return found;
}

void long_gaps_by_site(struct site_table *loader, struct site_table *others,
                       const struct trace *trace, const struct site *sites)
{
    uint32_t *loader_frames = loader_frames_find(trace);
    struct gaps gaps = gaps_find(trace, PAUSES_LIKELY);

    array_each (call, &trace->calls) {
        struct gap gap = gap_before(&gaps, call);

        if (call->start_ns - gap.start_ns <= SHORT_GAP_NS || gap.leader != NONE ||
            !step_matters(trace, call->step))
            continue;
        gap_each_part (part, trace, &gap, gap.start_ns) {
            int64_t work_ns = gap_work_ns(&gaps, &gap, part.start_ns, part.end_ns);
            uint32_t stack = part.stack;
            bool loads = stack != NONE && loader_frames[stack] != NONE;
            struct site site =
                site_line(trace, site_of(sites, loads ? loader_frames[stack] : stack));

            if (site.frame != NONE && work_ns)
                site_table_add(
                    loads ? loader : others, site, NONE,
                    &(struct site_cost){.host_ns = work_ns * step_weight(trace, call->step)});
        }
    }
    site_table_close(loader, cost_in_all_ns);
    site_table_close(others, cost_in_all_ns);
    free(loader_frames);
    gaps_free(&gaps);
}

/* The innermost frame of its site, if OP is an elementwise kernel with a launch of its own. */
static uint32_t elementwise_frame(const struct trace *trace, const struct site *sites,
                                  const bool *elementwise, const struct op *op)
{
    const struct call *call = op->call == NONE ? NULL : &trace->calls.items[op->call];
    struct site site = site_of(sites, call ? call->stack : NONE);

    if (!call || call->role != CALL_LAUNCH || !elementwise[op->name] ||
        !step_matters(trace, op->step) || call->owner != NONE)
        return NONE;
    return site.library != NONE ? site.library : site.frame;
}

static int64_t cost_count(const struct site_cost *cost)
{
    return cost->count;
}

struct site_table fusible_by_function(const struct trace *trace, const struct site *sites)
{
    const struct stack_frame *frames = trace->frames.items;
    bool *elementwise = zeroed_new(names_count(&trace->names), sizeof *elementwise);
    uint32_t *previous = indexes_new(trace->streams.count); /* the function of the latest op */
    struct map functions = {0};                             /* each to its first frame here */
    struct site_table table = {0};

    for (uint32_t i = 0; trace->frames.count && i < names_count(&trace->names); i++)
        elementwise[i] = text_matches(ELEMENTWISE_KERNELS, trace_name(trace, i));
    array_each (op, &trace->ops) {
        uint32_t frame = elementwise_frame(trace, sites, elementwise, op), function = NONE;

        if (frame != NONE && frames[frame].function) {
            function = map_get(&functions, frames[frame].file, frames[frame].function);
            if (function == NONE)
                map_put(&functions, frames[frame].file, frames[frame].function, function = frame);
        }
        if (function != NONE && function == previous[op->stream])
            site_table_add(&table, (struct site){function, NONE, NONE}, NONE,
                           &(struct site_cost){.count = step_weight(trace, op->step)});
        previous[op->stream] = function;
    }
    site_table_close(&table, cost_count);
    map_free(&functions);
    free(previous);
    free(elementwise);
    return table;
}

struct site main_site_of_ops(const struct trace *trace, const struct site *sites, uint32_t name,
                             double *share)
{
    struct site_table table = {0};
    double all_ns = 0;

    array_each (op, &trace->ops) {
        bool pageable =
            op->kind == OP_COPY && trace->shapes.items[op->shape].flags & SHAPE_PAGEABLE;

        if ((name == NONE ? !pageable : op->name != name) || !step_matters(trace, op->step))
            continue;

        struct site site = site_of(sites, op_stack(trace, op));
        int64_t time_ns = (op->end_ns - op->start_ns) * step_weight(trace, op->step);

        site_table_add(&table, site.frame == NONE ? site : site_line(trace, site), NONE,
                       &(struct site_cost){.gpu_ns = time_ns});
        all_ns += (double)time_ns;
    }
    site_table_close(&table, cost_in_all_ns);

    struct site_total most =
        table.rows.count ? *table.rows.items : (struct site_total){.site = NO_SITE};

    *share = (double)most.cost.gpu_ns / MAX(all_ns, 1);
    site_table_free(&table);
    return most.site;
}
