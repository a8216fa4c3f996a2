/* A tight loop shows what recording costs each call only roughly, as a program's own work and
 * CUPTI's evict each other from the CPU's caches. The program's steps from before the recording say
 * what it costs them in all. The estimate still decides how that is shared among the calls.
 *
 * A step's time is no sum of host times: the GPU hides some of them. So the factor is found by
 * simulating, and a step that the GPU limits leaves the estimate alone. */
#include "model/sim/anchor.h"

#include <math.h>

#include "base/number.h"
#include "model/sim/simulate.h"
#include "trace/pace.h"

/* Beyond these factors the program itself has changed, as when a data loader's queue runs dry. */
#define LEAST_SCALE 0.25
#define MOST_SCALE 3.0

/* The pace is taken to be at least this uncertain, and is not used if it is more so than that. */
#define LEAST_ERROR 0.005
#define MOST_ERROR 0.05

enum {
    BISECTIONS = 8
};

struct pace_fit {
    struct trace *trace;
    uint32_t *estimates_ns; /* for each call */
    int64_t *watch_ns;      /* for each call, what the recorder cost it in the timed steps */
};

/* The timed steps were themselves slowed a little, as the recorder watched their calls. That part
 * of the cost is left in while they are the reference. */
static void overhead_scale(const struct pace_fit *anchor, double scale, bool watched)
{
    array_each (call, &anchor->trace->calls) {
        uint32_t index = array_index(&anchor->trace->calls, call);
        double estimate_ns = anchor->estimates_ns[index];
        int64_t kept_ns = watched ? anchor->watch_ns[index] : 0;

        call->overhead_ns = (uint32_t)CLAMP(estimate_ns * scale - (double)kept_ns, 0, UINT32_MAX);
    }
}

/* The median step with the estimate times SCALE; NAN on failure. It never grows with SCALE. */
static double step_simulate(const struct pace_fit *anchor, double scale, struct error *err)
{
    struct summary summary;

    overhead_scale(anchor, scale, true);

    struct model *model = model_new(anchor->trace, &(struct model_options){0}, NULL, err);
    bool failed = !model || simulate_summary(&summary, model, model->graph, err);

    model_free(model);
    return failed ? NAN : (double)summary.step_p50_ns;
}

/* The factor nearest to 1 that meets the pace; NAN if none does. */
static double scale_find(const struct pace_fit *anchor, double pace_ns, double error_ns,
                         struct error *err)
{
    double miss_ns = step_simulate(anchor, 1, err) - pace_ns;

    if (fabs(miss_ns) <= error_ns)
        return 1;

    double side = miss_ns > 0 ? 1 : -1, short_of = 1, enough = side > 0 ? MOST_SCALE : LEAST_SCALE;
    double least_miss_ns = side * (step_simulate(anchor, enough, err) - pace_ns);

    if (!(least_miss_ns <= error_ns))
        return NAN;

    double allowed_ns = MAX(least_miss_ns, 0) + LEAST_ERROR * pace_ns / 2;

    for (int i = 0; i < BISECTIONS; i++) {
        double middle = (short_of + enough) / 2;
        bool meets = side * (step_simulate(anchor, middle, err) - pace_ns) <= allowed_ns;

        *(meets ? &enough : &short_of) = middle;
    }
    return enough;
}

static int64_t meta_time_ns(const struct trace *trace, const char *key)
{
    const char *text = trace_meta(trace, key);
    int64_t time_ns;

    return text && integer_parse(text, 0, TRACE_TIME_LIMIT_NS, &time_ns) ? time_ns : 0;
}

/* A server's waits for requests are in its pace, and in no simulated step. */
static bool has_idle_time(const struct trace *trace)
{
    array_each (step, &trace->steps)
        if (step->idle_ns)
            return true;
    return false;
}

static int64_t *watch_costs_new(const struct trace *trace)
{
    int64_t *costs_ns = zeroed_new(trace->calls.count, sizeof *costs_ns);
    int64_t call_ns = meta_time_ns(trace, META_PACE_WATCH_NS);

    for (uint32_t i = 0; i < trace->calls.count; i++)
        costs_ns[i] = call_ns;
    array_each (op, &trace->ops)
        if (op->call != NONE && trace->calls.items[op->call].role == CALL_GRAPH_LAUNCH)
            costs_ns[op->call] += CUPTI_NODE_NS;
    return costs_ns;
}

int overhead_anchor(struct trace *trace, struct error *err)
{
    double pace_ns = (double)meta_time_ns(trace, META_PACE_NS);
    double error_ns = (double)meta_time_ns(trace, META_PACE_ERROR_NS);

    if (pace_ns <= 0 || error_ns > MOST_ERROR * pace_ns || has_idle_time(trace))
        return 0;

    struct pace_fit anchor = {trace, zeroed_new(trace->calls.count, sizeof *anchor.estimates_ns),
                              watch_costs_new(trace)};

    for (uint32_t i = 0; i < trace->calls.count; i++)
        anchor.estimates_ns[i] = trace->calls.items[i].overhead_ns;

    double scale = scale_find(&anchor, pace_ns, MAX(error_ns, LEAST_ERROR * pace_ns), err);
    bool found = !err->status && !isnan(scale);

    overhead_scale(&anchor, found ? scale : 1, false);
    free(anchor.watch_ns);
    free(anchor.estimates_ns);
    if (found)
        trace_set_meta(trace, META_OVERHEAD_SCALE, "%.3f", scale);
    return err->status ? -1 : 0;
}
