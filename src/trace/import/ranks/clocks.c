/* The ops of a collective end at nearly the same time, so their distance is the offset between
 * their clocks. The ranks of a group issue its collectives in the same order, but their profiles
 * may begin at different ones. So each rank's series of ops is slid along the group's longest
 * series until it fits. The surest offsets then join the clocks in a spanning tree.
 *
 * Ranks that run the same loop keep a steady distance even if they are no peers, and they share
 * each other's delays through any collective of the job. So no times can prove that two ops are
 * peers, and where the profile does not say that they are, a clock moves only if the user asks for
 * that.
 */
#include "trace/import/ranks/clocks.h"

#include "base/number.h"
#include "base/stats.h"
#include "trace/import/ranks/collectives.h"

enum {
    SLIDE_LIMIT = 64, /* collectives by which two profiles' beginnings may differ */
    SLIDES = 2 * SLIDE_LIMIT + 1,
    SLIDE_ADVANTAGE = 8, /* how many times better a slide must fit than its rival */
    SAMPLE_LIMIT = 256,  /* pairs of ops that judge one slide */
    SAMPLE_LEAST = 6,
    JITTER_NS = 1000,
    TOGETHER_NS = 25000, /* the ends of one collective's ops are this close, or keep as steady */
};

struct series_op {
    uint64_t group; /* its name; for a guessed one, its kernel's in the upper half */
    uint32_t device;
    const struct op *op;
};

/* One device's ops in one group, by start. */
struct op_series {
    const struct series_op *ops;
    uint32_t count;
};

/* Op i of a series goes with op i + slide of the group's longest. It ends `lead_ns` before that,
 * give or take `spread_ns`, which is INT64_MAX if the pairs are too few or of unlike kernels. */
struct series_fit {
    int64_t lead_ns, spread_ns;
    bool overlap; /* nearly all pairs ran together, by the clocks as they are */
};

#define NO_FIT ((struct series_fit){.spread_ns = INT64_MAX})

/* Clock `to` must be shifted by `lead_ns` more than clock `from`. */
struct clock_offset {
    int64_t lead_ns;
    double uncertainty;
    uint32_t from, to;
};

struct aligner {
    const struct trace *trace;
    ARRAY(struct series_op) ops;
    ARRAY(struct op_series) series; /* group by group, the longest first */
    ARRAY(struct clock_offset) offsets;
};

static const struct collective *op_collective(const struct trace *trace, const struct op *op)
{
    return &trace->collectives.items[op->collective];
}

static int op_compare(const void *left, const void *right)
{
    const struct series_op *a = left, *b = right;

    if (a->group != b->group)
        return COMPARE(a->group, b->group);
    if (a->device != b->device)
        return COMPARE(a->device, b->device);
    return COMPARE(a->op->start_ns, b->op->start_ns) ?: COMPARE(a->op, b->op);
}

static int series_compare(const void *left, const void *right)
{
    const struct op_series *a = left, *b = right;

    if (a->ops->group != b->ops->group)
        return COMPARE(a->ops->group, b->ops->group);
    return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(a->ops, b->ops);
}

/* The stages of a pipeline share each other's delays, at a steady distance, so that no times can
 * prove which of their ops are peers. */
static bool may_hide_pipeline(const struct trace *trace)
{
    array_each (collective, &trace->collectives)
        if (collective->kind == COLLECTIVE_SEND_RECV && collective_is_guessed(trace, collective))
            return true;
    return false;
}

static void series_list(struct aligner *aligner, bool guesses)
{
    const struct trace *trace = aligner->trace;
    bool only_named = !guesses || may_hide_pipeline(trace);

    array_each (op, &trace->ops) {
        if (op->collective == NONE)
            continue;

        const struct collective *collective = op_collective(trace, op);
        bool guessed = collective_is_guessed(trace, collective);
        struct series_op listed = {guessed ? (uint64_t)op->name << 32 : collective->group,
                                   trace->streams.items[op->stream].device, op};

        if (guessed ? !only_named
                    : collective->kind != COLLECTIVE_SEND_RECV || collective->ranks == 2)
            array_push(&aligner->ops, listed);
    }
    array_sort(&aligner->ops, op_compare);
    array_each (op, &aligner->ops) {
        if (op == aligner->ops.items || op->group != op[-1].group || op->device != op[-1].device)
            array_push(&aligner->series, (struct op_series){.ops = op});
        aligner->series.items[aligner->series.count - 1].count++;
    }
    array_sort(&aligner->series, series_compare);
}

static struct series_fit fit_measure(const struct op_series *longest,
                                     const struct op_series *series, int64_t slide, size_t least)
{
    int64_t first = MAX(0, -slide), end = MIN(series->count, (int64_t)longest->count - slide);
    int64_t leads_ns[SAMPLE_LIMIT];
    size_t count = 0, alike = 0, together = 0;

    for (int64_t i = first; i < end; i += (end - first) / SAMPLE_LIMIT + 1) {
        const struct op *own = series->ops[i].op, *other = longest->ops[i + slide].op;

        alike += own->name == other->name;
        together += own->start_ns <= other->end_ns && other->start_ns <= own->end_ns;
        leads_ns[count++] = other->end_ns - own->end_ns;
    }
    if (count < least || 10 * alike < 9 * count || (least > 1 && 2 * (end - first) < series->count))
        return NO_FIT;

    int64_t lead_ns = times_median(leads_ns, count);

    for (size_t i = 0; i < count; i++)
        leads_ns[i] = llabs(leads_ns[i] - lead_ns);
    times_sort(leads_ns, count);
    return (struct series_fit){lead_ns, times_percentile(leads_ns, count, 0.75) + JITTER_NS,
                               10 * together >= 9 * count};
}

/* Fills FITS for the slides 0, 1, -1, 2 and so on. Returns the first that is about the best. */
static const struct series_fit *slides_measure(const struct op_series *longest,
                                               const struct op_series *series,
                                               struct series_fit fits[SLIDES])
{
    const struct series_fit *best = fits;

    for (int turn = 0; turn < SLIDES; turn++) {
        fits[turn] = fit_measure(longest, series, turn % 2 ? (turn + 1) / 2 : -turn / 2,
                                 turn ? SAMPLE_LEAST : 1);
        if (fits[turn].spread_ns < best->spread_ns / 2)
            best = &fits[turn];
    }
    return best;
}

/* For known peers. A regular program fits almost as well when slid by a whole step. Of such slides
 * the likeliest leaves the clocks as they are, and the next has the profiles begin together. */
static struct series_fit slide_choose(const struct op_series *longest,
                                      const struct op_series *series)
{
    struct series_fit fits[SLIDES];
    const struct series_fit *best = slides_measure(longest, series, fits);

    for (const struct series_fit *fit = fits; fit < fits + SLIDES; fit++)
        if (fit->spread_ns != INT64_MAX && fit->spread_ns / 2 <= best->spread_ns &&
            llabs(fit->lead_ns) <= TOGETHER_NS)
            return *fit;
    return fits->spread_ns / SLIDE_ADVANTAGE <= best->spread_ns ? *fits : *best;
}

/* For ranks that may be no peers. Their ends must keep a distance that is steady in one slide and
 * in no other, which takes irregular intervals that both share. */
static struct series_fit slide_prove(const struct op_series *longest,
                                     const struct op_series *series)
{
    struct series_fit fits[SLIDES];
    const struct series_fit *best = slides_measure(longest, series, fits);

    if (series->count < 2 * SAMPLE_LEAST || best->spread_ns > TOGETHER_NS)
        return NO_FIT;
    for (const struct series_fit *fit = fits; fit < fits + SLIDES; fit++)
        if (fit != best && fit->spread_ns / SLIDE_ADVANTAGE < best->spread_ns)
            return NO_FIT;
    return *best;
}

/* The place in SERIES of the op that has the number of OP, or NONE. */
static uint32_t number_find(const struct trace *trace, const struct op_series *series,
                            const struct op *op)
{
    for (uint32_t i = 0; i < series->count; i++) {
        const struct collective *other = op_collective(trace, series->ops[i].op);

        if (other->flags & COLLECTIVE_NUMBERED &&
            other->sequence == op_collective(trace, op)->sequence)
            return i;
    }
    return NONE;
}

/* For numbered collectives: the first of one series is somewhere in the other. */
static struct series_fit slide_count(const struct trace *trace, const struct op_series *longest,
                                     const struct op_series *series)
{
    uint32_t ahead = number_find(trace, longest, series->ops->op);
    uint32_t behind = number_find(trace, series, longest->ops->op);

    if (ahead == NONE && behind == NONE)
        return NO_FIT;
    return fit_measure(longest, series, ahead != NONE ? ahead : -(int64_t)behind, 1);
}

static struct series_fit series_fit(const struct trace *trace, const struct op_series *longest,
                                    const struct op_series *series)
{
    const struct collective *collective = op_collective(trace, series->ops->op);

    /* A small send is buffered, and may end long before its receive does. */
    if (collective_is_guessed(trace, collective) || collective->kind == COLLECTIVE_SEND_RECV)
        return slide_prove(longest, series);
    if (collective->flags & op_collective(trace, longest->ops->op)->flags & COLLECTIVE_NUMBERED)
        return slide_count(trace, longest, series);
    return slide_choose(longest, series);
}

/* Ranks also end apart on one clock, over a slow network or where they share a GPU. A distance that
 * varies is therefore blamed on the clocks only if the ops could not be peers without that. */
static bool lead_is_offset(const struct series_fit *fit)
{
    return llabs(fit->lead_ns) > fit->spread_ns && (fit->spread_ns <= TOGETHER_NS || !fit->overlap);
}

static void offsets_measure(struct aligner *aligner, const uint32_t *clocks)
{
    const struct device *devices = aligner->trace->devices.items;
    const struct op_series *longest = NULL;

    array_each (series, &aligner->series) {
        if (!longest || longest->ops->group != series->ops->group)
            longest = series;

        struct clock_offset offset = {.from = clocks[devices[longest->ops->device].process],
                                      .to = clocks[devices[series->ops->device].process]};
        struct series_fit fit =
            offset.from == offset.to ? NO_FIT : series_fit(aligner->trace, longest, series);

        if (fit.spread_ns == INT64_MAX)
            continue;
        offset.lead_ns = lead_is_offset(&fit) ? fit.lead_ns : 0;
        /* A few ops can agree by chance. */
        offset.uncertainty = (double)fit.spread_ns / series->count / series->count;
        array_push(&aligner->offsets, offset);
    }
}

static int offset_compare(const void *left, const void *right)
{
    const struct clock_offset *a = left, *b = right;

    if (a->uncertainty != b->uncertainty)
        return COMPARE(a->uncertainty, b->uncertainty);
    return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to, b->to);
}

/* Joins the sets of clocks at an offset's two ends. A set is named by its first clock, which stays.
 */
static void offset_apply(const struct clock_offset *offset, uint32_t *sets, uint32_t count,
                         int64_t *shifts_ns)
{
    uint32_t kept = MIN(sets[offset->from], sets[offset->to]),
             moved = MAX(sets[offset->from], sets[offset->to]);
    int64_t error_ns = shifts_ns[offset->from] + offset->lead_ns - shifts_ns[offset->to];
    int64_t shift_ns = moved == sets[offset->to] ? error_ns : -error_ns;

    for (uint32_t clock = 0; kept != moved && clock < count; clock++) {
        if (sets[clock] == moved) {
            sets[clock] = kept;
            shifts_ns[clock] =
                CLAMP(shifts_ns[clock] + shift_ns, -TRACE_TIME_LIMIT_NS, TRACE_TIME_LIMIT_NS);
        }
    }
}

void clocks_find_shifts(const struct trace *trace, const uint32_t *clocks, uint32_t count,
                        bool guesses, int64_t *shifts_ns)
{
    struct aligner aligner = {.trace = trace};
    uint32_t *sets = indexes_new(count);

    series_list(&aligner, guesses);
    offsets_measure(&aligner, clocks);
    array_sort(&aligner.offsets, offset_compare);
    for (uint32_t clock = 0; clock < count; clock++) {
        sets[clock] = clock;
        shifts_ns[clock] = 0;
    }
    array_each (offset, &aligner.offsets)
        offset_apply(offset, sets, count, shifts_ns);
    array_free(&aligner.ops);
    array_free(&aligner.series);
    array_free(&aligner.offsets);
    free(sets);
}
