/* Each op's time alone. An op that ran alone took it. For the others, a rerun gives an estimate,
 * and ops of one name and shape then correct each other: they show how far the model overrates or
 * underrates what neighbours do to them, and the least disturbed count most. */
#include <math.h>

#include "base/number.h"
#include "model/sim/rerun.h"

enum {
    ROUNDS = 2
};

/* Standard deviations, of logarithms. */
#define TIMING_NOISE 0.005 /* of a duration */
#define DRIFT 0.04         /* of the same work's duration, with clocks and caches */
#define MODEL_ERROR 0.4    /* of an estimate, as a part of what it took off the recorded time */
#define RESPONSE_DOUBT 0.7 /* of a demand's response, before its ops are looked at */

/* Steps repeat the same situations, so further ops than these say nothing new. */
#define INDEPENDENT_OPS 30.0

#define LEAST_RESPONSE_CHANGE 0.05
#define MOST_RESPONSE_CHANGE 2.0

/* Sums over the ops of a demand. x is `slowed`, and y the logarithm of the estimate. */
struct family {
    double count, x, y, xx, xy, yy;
    double weight, weighted_y, doubt;
};

/* Cuts off the time in which an op overlapped the one before it, and links each stream's ops. */
static int stays_init(struct stay *stays, uint32_t *firsts, struct model *model)
{
    uint32_t *lasts = indexes_new(model->graph->streams.count);

    if (!lasts)
        return -1;
    array_each (command, &model->graph->commands) {
        if (command->kind != COMMAND_LAUNCH)
            continue;

        uint32_t i = command->subject, previous = lasts[command->stream];
        const struct op *op = &model->trace->ops.items[i];
        struct stay *stay = &stays[i];

        *stay = (struct stay){op->start_ns, op->end_ns, .stream = command->stream, .next = NONE};
        if (previous == NONE) {
            firsts[stay->stream] = i;
        } else {
            stays[previous].next = i;
            stay->start_ns = MAX(op->start_ns, stays[previous].end_ns);
            stay->end_ns = MAX(op->end_ns, stay->start_ns);
            model->fit->ops[i].lead_ns = (float)(stay->start_ns - op->start_ns);
        }
        stay->alone_ns = (double)(stay->end_ns - stay->start_ns);
        lasts[command->stream] = i;
    }
    free(lasts);
    return 0;
}

/* Marks the ops that overlap or adjoin another stream's on their card. The trace's order is that of
 * the recorded starts, so it is those that are compared. */
static int company_mark(struct model *model, const struct stay *stays, bool *any)
{
    const struct trace *trace = model->trace;
    uint32_t *lasting = indexes_new(trace->devices.count); /* the op that ends last, so far */

    if (!lasting)
        return -1;
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t *other = &lasting[op_gpu(trace, op)];

        if (*other != NONE && stays[*other].stream != stays[i].stream) {
            int64_t after_ns = op->start_ns - stays[*other].end_ns;
            uint8_t flags = (after_ns < 0 ? TRAIT_ACCOMPANIED : 0) |
                            (after_ns < stay_prompt_ns(&stays[i]) ? TRAIT_NEIGHBOURED : 0);

            model->fit->ops[i].flags |= flags;
            model->fit->ops[*other].flags |= flags;
            *any |= flags;
        }
        if (*other == NONE || stays[i].end_ns > stays[*other].end_ns)
            *other = i;
    }
    free(lasting);
    return 0;
}

enum {
    MOST_ENGINES = 8,
    LARGE_COPY_BYTES = 1 << 20,
};

/* Counts the copies that ran at once in each direction. */
static int engines_count(struct model *model)
{
    const struct trace *trace = model->trace;
    struct fit *fit = model->fit;
    int64_t(*free_ns)[COPY_UNITS][MOST_ENGINES] = zeroed_new(trace->devices.count, sizeof *free_ns);

    if (!free_ns)
        return -1;
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t unit = fit->demands.items[fit->ops[i].demand].unit, engine = 0;

        if (unit >= COPY_UNITS)
            continue;

        uint32_t *count = &fit->gpus[op_gpu(trace, op)].engines[unit];
        int64_t *engines_ns = free_ns[op_gpu(trace, op)][unit];
        /* An engine takes the next copy while the last bytes of one are under way. */
        int64_t middle_ns = op->start_ns + (op->end_ns - op->start_ns) / 2;

        while (engine < *count && engine + 1 < MOST_ENGINES && engines_ns[engine] > middle_ns)
            engine++;
        *count = MAX(*count, engine + 1);
        engines_ns[engine] = op->end_ns;
    }
    free(free_ns);
    return 0;
}

static int copy_rates_find(struct model *model)
{
    const struct trace *trace = model->trace;
    struct fit *fit = model->fit;
    uint32_t(*counts)[COPY_UNITS] = zeroed_new(trace->devices.count, sizeof *counts);

    if (!counts)
        return -1;
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        const struct shape *shape = &trace->shapes.items[op->shape];
        uint32_t unit = fit->demands.items[fit->ops[i].demand].unit;

        if (unit >= COPY_UNITS || shape->bytes < LARGE_COPY_BYTES || op->end_ns == op->start_ns ||
            shape->flags & SHAPE_PAGEABLE || fit->ops[i].flags & TRAIT_ACCOMPANIED ||
            copy_is_captured(trace, op))
            continue;

        double rate = (double)shape->bytes * NS_PER_S / (double)(op->end_ns - op->start_ns);
        double *mean = &fit->gpus[op_gpu(trace, op)].copy_bytes_per_s[unit];

        *mean += (rate - *mean) / ++counts[op_gpu(trace, op)][unit];
    }
    free(counts);
    return 0;
}

static double logarithm(double duration_ns)
{
    return log(MAX(duration_ns, 1));
}

/* The variance of STAY's estimate. */
static double doubt_of(const struct stay *stay)
{
    double taken = logarithm((double)(stay->end_ns - stay->start_ns)) - logarithm(stay->alone_ns);

    return MODEL_ERROR * MODEL_ERROR * taken * taken;
}

static void families_sum(struct family *families, const struct model *model,
                         const struct stay *stays)
{
    const struct fit *fit = model->fit;

    for (uint32_t i = 0; i < fit->demands.count; i++)
        families[i] = (struct family){0};
    for (uint32_t i = 0; i < model->trace->ops.count; i++) {
        struct family *family = &families[fit->ops[i].demand];
        double x = fit->ops[i].slowed, y = logarithm(stays[i].alone_ns);
        double doubt = doubt_of(&stays[i]), weight = 1 / (doubt + DRIFT * DRIFT);

        family->count++;
        family->x += x;
        family->y += y;
        family->xx += x * x;
        family->xy += x * y;
        family->yy += y * y;
        family->weight += weight;
        family->weighted_y += weight * y;
        family->doubt += doubt;
    }
}

/* If estimates rise with how much the ops were slowed, they were slowed more than the model says.
 * The slope of that line, weighed against the doubt about it, is by how much. */
static void responses_learn(struct fit *fit, const struct family *families)
{
    for (uint32_t i = 0; i < fit->demands.count; i++) {
        const struct family *sums = &families[i];
        double n = sums->count;
        double xx = sums->xx - sums->x * sums->x / n, xy = sums->xy - sums->x * sums->y / n;
        double yy = sums->yy - sums->y * sums->y / n;

        if (n < 3 || xx < 1e-9)
            continue;

        double noise = MAX((yy - xy * xy / xx) / (n - 2), TIMING_NOISE * TIMING_NOISE) *
                       MAX(n / INDEPENDENT_OPS, 1);
        double slope = xy / (xx + noise / (RESPONSE_DOUBT * RESPONSE_DOUBT));

        fit->demands.items[i].response *=
            CLAMP(1 + slope, LEAST_RESPONSE_CHANGE, MOST_RESPONSE_CHANGE);
    }
}

/* What a measurement of OP says of its stay. */
static double measured_ns(const struct model *model, uint32_t op)
{
    double alone_ns = (double)MIN(model->trace->ops.items[op].alone_ns, TRACE_TIME_LIMIT_NS);

    return MAX(alone_ns - MIN(model->fit->ops[op].lead_ns, PROLOGUE_NS), 0);
}

/* Draws each estimate towards its family's, as far as the family's scatter can be put down to
 * doubtful estimates and not to unlike work. */
static void estimates_pool(struct stay *stays, const struct model *model,
                           const struct family *families)
{
    for (uint32_t i = 0; i < model->trace->ops.count; i++) {
        const struct family *sums = &families[model->fit->ops[i].demand];
        struct stay *stay = &stays[i];

        if (!(model->fit->ops[i].flags & TRAIT_NEIGHBOURED))
            continue;

        double doubt = doubt_of(stay), mean = sums->y / sums->count;
        double scatter = sums->yy / sums->count - mean * mean;
        double unlike = MAX(scatter - sums->doubt / sums->count, TIMING_NOISE * TIMING_NOISE);
        double own = unlike / (unlike + doubt);
        double pooled_ns =
            exp(own * logarithm(stay->alone_ns) + (1 - own) * sums->weighted_y / sums->weight);

        pooled_ns =
            doubt > 0 ? MIN(pooled_ns, (double)(stay->end_ns - stay->start_ns)) : stay->alone_ns;
        if (model->trace->ops.items[i].alone_ns > 0)
            pooled_ns = measured_ns(model, i);
        model->fit->ops[i].hurried =
            pooled_ns > stay->alone_ns ? (float)(1 - stay->alone_ns / pooled_ns) : 0;
        stay->alone_ns = pooled_ns;
    }
}

static int stays_estimate(struct stay *stays, const uint32_t *firsts, struct model *model)
{
    struct family *families = zeroed_new(model->fit->demands.count, sizeof *families);
    int rc = families ? 0 : -1;

    for (int round = 0; !rc && round <= ROUNDS; round++) {
        rc = stays_rerun(stays, firsts, model);
        families_sum(families, model, stays);
        if (round < ROUNDS)
            responses_learn(model->fit, families);
        estimates_pool(stays, model, families);
    }
    free(families);
    return rc;
}

/* What a collective's ops were seen to have in common. */
struct gathering {
    int64_t last_start_ns, first_end_ns;
    uint32_t ops;
};

/* An op of a collective works only from when the last of them starts. */
static int collectives_trim(struct stay *stays, struct model *model, struct warnings *warnings)
{
    const struct trace *trace = model->trace;
    struct gathering *gatherings = zeroed_new(trace->collectives.count, sizeof *gatherings);
    uint32_t apart = 0;

    if (!gatherings)
        return -1;
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        if (trace->ops.items[i].collective == NONE)
            continue;

        struct gathering *all = &gatherings[trace->ops.items[i].collective];

        all->last_start_ns =
            all->ops ? MAX(all->last_start_ns, stays[i].start_ns) : stays[i].start_ns;
        all->first_end_ns = all->ops ? MIN(all->first_end_ns, stays[i].end_ns) : stays[i].end_ns;
        all->ops++;
    }
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        uint32_t collective = trace->ops.items[i].collective;
        const struct gathering *all = collective == NONE ? NULL : &gatherings[collective];

        if (!all || all->ops < 2 || model->fit->waived.meetings)
            continue;
        if (all->last_start_ns >= all->first_end_ns) {
            apart++;
            continue;
        }
        model->fit->ops[i].flags |= TRAIT_COLLECTIVE;
        model->fit->ops[i].hurried = 0;
        stays[i].alone_ns = (double)(stays[i].end_ns - all->last_start_ns);
    }
    if (apart)
        warnings_add(
            warnings,
            "%u ops of collectives did not run at the same time as their peers, as happens "
            "when the ranks' clocks disagree; no delay passes through them",
            apart);
    free(gatherings);
    return 0;
}

static void durations_set(struct model *model, const struct stay *stays)
{
    for (uint32_t i = 0; i < model->trace->ops.count; i++) {
        const struct op *op = &model->trace->ops.items[i];
        struct traits *traits = &model->fit->ops[i];
        int64_t alone_ns = (int64_t)(stays[i].alone_ns + 0.5 + MIN(traits->lead_ns, PROLOGUE_NS));

        /* Alone, an op of a collective would only have met nobody. */
        if (op->alone_ns > 0 && !(traits->flags & TRAIT_COLLECTIVE)) {
            alone_ns = MIN(op->alone_ns, TRACE_TIME_LIMIT_NS);
            traits->slowed = 0;
        }
        model->graph->tasks.items[i].duration_ns = alone_ns;
    }
}

int alone_estimate(struct model *model, struct warnings *warnings)
{
    struct stay *stays = zeroed_new(model->trace->ops.count, sizeof *stays);
    uint32_t *firsts = indexes_new(model->graph->streams.count);
    bool neighboured = false;
    int rc = -1;

    if (!stays || !firsts)
        goto done;
    if (stays_init(stays, firsts, model) || company_mark(model, stays, &neighboured) ||
        engines_count(model) || copy_rates_find(model) ||
        (neighboured && stays_estimate(stays, firsts, model)) ||
        collectives_trim(stays, model, warnings))
        goto done;
    durations_set(model, stays);
    rc = 0;
done:
    free(stays);
    free(firsts);
    return rc;
}
