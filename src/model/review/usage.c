/* What each card and stream did within the scope's time. */
#include "base/number.h"
#include "model/review/parts.h"

/* Streams that overlap for less of the busy time than this do so only at their edges. */
#define SERIAL_OVERLAP 0.01
/* In a chain, this share of the changes of stream are ordered. */
#define CHAIN_ORDERED 0.9

/* Measures a union of intervals that come in order of start. */
struct cover {
    int64_t until_ns, total_ns;
};

/* The unions that make up a usage. */
struct meter {
    uint32_t ops;
    struct cover busy, work[WORKS];
    struct cover with_compute[WORKS]; /* of that work and compute together */
};

struct card {
    struct meter meter;
    timeset shared;       /* when several streams ran */
    uint32_t last, other; /* the op that ends last, and the same among the other streams; or NONE */
    uint32_t place;       /* in the review, or NONE */
    uint32_t switches, ordered_switches;
};

struct lane {
    struct meter meter;
    struct cover overlap;
};

enum work op_work(const struct trace *trace, const struct op *op)
{
    if (op->kind == OP_COPY || op->kind == OP_SET)
        return WORK_COPY;
    return op_communicates(trace, op) ? WORK_COMMUNICATION : WORK_COMPUTE;
}

static void cover_add(struct cover *cover, const timeset *time, const struct op *op)
{
    /* Until something is counted, what came before lies outside TIME and cannot matter. */
    int64_t from_ns = cover->total_ns ? MAX(op->start_ns, cover->until_ns) : op->start_ns;

    if (from_ns >= op->end_ns)
        return;
    cover->total_ns += timeset_within(time, from_ns, op->end_ns);
    cover->until_ns = op->end_ns;
}

static void meter_add(struct meter *meter, const timeset *time, const struct op *op, enum work work)
{
    meter->ops++;
    cover_add(&meter->busy, time, op);
    cover_add(&meter->work[work], time, op);
}

static struct usage meter_read(const struct meter *meter, const timeset *time, int64_t overlap_ns)
{
    struct usage usage = {
        .ops = meter->ops,
        .busy_ns = meter->busy.total_ns,
        .idle_ns = timeset_length(time) - meter->busy.total_ns,
        .overlap_ns = overlap_ns,
    };

    for (int work = 0; work < WORKS; work++)
        usage.work_ns[work] = meter->work[work].total_ns;
    return usage;
}

/* Whether OP waits for the op SOURCE. *EDGE keeps the place among the edges, so ask in order. */
static bool has_edge(const struct trace *trace, uint32_t *edge, uint32_t source, uint32_t op)
{
    const struct edge *edges = trace->edges.items;

    for (; *edge < trace->edges.count && edges[*edge].dst <= op; ++*edge)
        if (edges[*edge].dst == op && edges[*edge].src == source && edges[*edge].kind != EDGE_DATA)
            return true;
    return false;
}

/* Notes where the op INDEX ran beside another stream's. */
static int card_follow(struct card *card, const struct op *ops, uint32_t index)
{
    const struct op *op = &ops[index];
    bool switched = card->last != NONE && ops[card->last].stream != op->stream;
    uint32_t beside = switched ? card->last : card->other;

    if (card->last == NONE || op->end_ns > ops[card->last].end_ns) {
        card->other = beside;
        card->last = index;
    } else if (switched && (card->other == NONE || op->end_ns > ops[card->other].end_ns)) {
        card->other = index;
    }
    return beside == NONE
               ? 0
               : timeset_add(&card->shared, op->start_ns, MIN(op->end_ns, ops[beside].end_ns));
}

static bool op_is_within(const timeset *time, const struct op *op)
{
    return timeset_within(time, op->start_ns, MAX(op->end_ns, op->start_ns + 1)) > 0;
}

static int ops_sweep(const struct review *review, struct card *cards, struct lane *lanes)
{
    const struct trace *trace = review->trace;
    const timeset *time = &review->scope.time;
    uint32_t edge = 0;

    array_each (op, &trace->ops) {
        struct card *card = &cards[op_gpu(trace, op)];
        uint32_t index = array_index(&trace->ops, op);

        if (!review->scope.ops[index] && !op_is_within(time, op))
            continue;

        enum work work = op_work(trace, op);

        meter_add(&card->meter, time, op, work);
        meter_add(&lanes[op->stream].meter, time, op, work);
        for (enum work other = WORK_COPY; other < WORKS; other++)
            if (work == other || work == WORK_COMPUTE)
                cover_add(&card->meter.with_compute[other], time, op);
        if (card->last != NONE && trace->ops.items[card->last].stream != op->stream) {
            card->switches++;
            card->ordered_switches += has_edge(trace, &edge, card->last, index);
        }
        if (card_follow(card, trace->ops.items, index))
            return -1;
    }
    for (uint32_t i = 0; i < trace->devices.count; i++) {
        timeset shared = cards[i].shared;

        cards[i].shared = (timeset){0};

        int rc = timeset_intersect(&cards[i].shared, &shared, time);

        array_free(&shared);
        if (rc)
            return -1;
    }
    array_each (op, &trace->ops)
        cover_add(&lanes[op->stream].overlap, &cards[op_gpu(trace, op)].shared, op);
    return 0;
}

static struct card_usage card_read(const struct card *card, const timeset *time, uint32_t device)
{
    struct card_usage read = {
        .device = device,
        .usage = meter_read(&card->meter, time, timeset_length(&card->shared)),
        .switches = card->switches,
        .ordered_switches = card->ordered_switches,
    };

    for (int work = WORK_COPY; work < WORKS; work++)
        read.hidden_ns[work] = read.usage.work_ns[WORK_COMPUTE] + read.usage.work_ns[work] -
                               card->meter.with_compute[work].total_ns;
    return read;
}

static int stream_compare(const void *left, const void *right)
{
    const struct stream_usage *a = left, *b = right;

    return a->usage.busy_ns != b->usage.busy_ns ? COMPARE(b->usage.busy_ns, a->usage.busy_ns)
                                                : COMPARE(a->stream, b->stream);
}

/* Lists the cards on which the scope's processes have work, with their streams. */
static int cards_list(struct review *review, struct card *cards, const struct lane *lanes,
                      bool *working)
{
    const struct trace *trace = review->trace;
    const timeset *time = &review->scope.time;

    for (uint32_t i = 0; i < trace->streams.count; i++)
        working[trace->streams.items[i].device] |= lanes[i].meter.ops > 0;
    for (uint32_t i = 0; i < trace->devices.count; i++) {
        struct card *card = &cards[trace->devices.items[i].gpu];

        if (!working[i] || !review->scope.processes[trace->devices.items[i].process] ||
            card->place != NONE)
            continue;
        card->place = review->cards.count;
        if (array_push(&review->cards, card_read(card, time, i)))
            return -1;
    }
    for (uint32_t i = 0; i < trace->devices.count; i++)
        if (working[i] && cards[trace->devices.items[i].gpu].place != NONE)
            review->cards.items[cards[trace->devices.items[i].gpu].place].processes++;
    for (uint32_t i = 0; i < trace->streams.count; i++) {
        uint32_t place = cards[trace_stream_device(trace, i)->gpu].place;
        struct stream_usage stream = {i,
                                      meter_read(&lanes[i].meter, time, lanes[i].overlap.total_ns)};

        if (stream.usage.ops && place != NONE &&
            array_push(&review->cards.items[place].streams, stream))
            return -1;
    }
    array_each (card, &review->cards)
        array_sort(&card->streams, stream_compare);
    return 0;
}

int usage_measure(struct review *review, const struct explanation *explanation)
{
    const struct trace *trace = review->trace;
    struct card *cards = zeroed_new(trace->devices.count, sizeof *cards);
    struct lane *lanes = zeroed_new(trace->streams.count, sizeof *lanes);
    bool *working = zeroed_new(trace->devices.count, sizeof *working);
    int rc = -1;

    if (!cards || !lanes || !working)
        goto done;
    for (uint32_t i = 0; i < trace->devices.count; i++)
        cards[i].last = cards[i].other = cards[i].place = NONE;
    if (ops_sweep(review, cards, lanes) || cards_list(review, cards, lanes, working))
        goto done;
    array_each (idle, &explanation->idle)
        if (cards[idle->gpu].place != NONE)
            review->cards.items[cards[idle->gpu].place].idle_cause_ns[idle->cause] +=
                timeset_within(&review->scope.time, idle->start_ns, idle->end_ns);
    rc = 0;
done:
    for (uint32_t i = 0; cards && i < trace->devices.count; i++)
        array_free(&cards[i].shared);
    free(cards);
    free(lanes);
    free(working);
    return rc;
}

bool card_is_serial(const struct card_usage *card)
{
    return card->processes == 1 && card->streams.count > 1 &&
           (double)card->usage.overlap_ns <= SERIAL_OVERLAP * (double)card->usage.busy_ns;
}

bool card_is_chain(const struct card_usage *card)
{
    return card_is_serial(card) && card->ordered_switches >= CHAIN_ORDERED * card->switches;
}
