/* Puts a producer's rows in their final order. */
#include <string.h>

#include "base/number.h"
#include "trace/capture/capture.h"
#include "trace/communication.h"
#include "trace/order.h"
#include "trace/samples.h"

struct row_sort_key {
    int64_t start_ns;
    uint32_t index;
};

_Static_assert(!offsetof(struct call, start_ns) && !offsetof(struct op, start_ns),
               "rows_sort() reads the start from a row's first bytes");

static int key_compare(const void *left, const void *right)
{
    const struct row_sort_key *a = left, *b = right;

    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
                                      : COMPARE(a->index, b->index);
}

/* Moves row keys[i].index to place i, cycle by cycle, so that no second copy is needed. */
static void rows_permute(char *rows, uint32_t count, size_t size, struct row_sort_key *keys)
{
    union {
        struct call call;
        struct op op;
    } held;

    for (uint32_t start = 0; start < count; start++) {
        uint32_t at = start;

        memcpy(&held, rows + start * size, size);
        while (keys[at].index != at) {
            uint32_t from = keys[at].index;

            memcpy(rows + at * size, from == start ? (char *)&held : rows + from * size, size);
            keys[at].index = at;
            at = from;
        }
    }
}

/* Sorts calls or ops by start. Returns each old row's new index, or */
static uint32_t *rows_sort(void *rows, uint32_t count, size_t size)
{
    struct row_sort_key *keys = zeroed_new(count, sizeof *keys);
    uint32_t *moved = indexes_new(count);
    bool sorted = true;

    for (uint32_t i = 0; i < count; i++) {
        memcpy(&keys[i].start_ns, (char *)rows + i * size, sizeof keys[i].start_ns);
        keys[i].index = i;
        sorted = sorted && (!i || keys[i - 1].start_ns <= keys[i].start_ns);
    }
    if (!sorted)
        qsort(keys, count, sizeof *keys, key_compare);
    for (uint32_t i = 0; i < count; i++)
        moved[keys[i].index] = i;
    rows_permute(rows, count, size, keys);
    free(keys);
    return moved;
}

/* An index that is out of range stays so, for trace_check() to report. */
static void renumber(uint32_t *index, const uint32_t *moved, uint32_t count)
{
    if (*index < count)
        *index = moved[*index];
}

static void calls_sort(struct trace *trace)
{
    uint32_t count = trace->calls.count;
    uint32_t *moved = rows_sort(trace->calls.items, count, sizeof(struct call));

    array_each (call, &trace->calls)
        renumber(&call->record, moved, count);
    array_each (op, &trace->ops) {
        renumber(&op->call, moved, count);
        if (op->call < count && trace->calls.items[op->call].stream == NONE)
            trace->calls.items[op->call].stream = op->stream;
    }
    free(moved);
}

static void ops_sort(struct trace *trace)
{
    uint32_t count = trace->ops.count;
    uint32_t *moved = rows_sort(trace->ops.items, count, sizeof(struct op));

    array_each (edge, &trace->edges) {
        renumber(&edge->src, moved, count);
        renumber(&edge->dst, moved, count);
    }
    if (trace->capture)
        array_each (captured_op, &trace->capture->captured_ops)
            renumber(&captured_op->op, moved, count);
    free(moved);
}

static int annotation_compare(const void *left, const void *right)
{
    const struct annotation *a = left, *b = right;

    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    if (a->end_ns != b->end_ns)
        return COMPARE(b->end_ns, a->end_ns);
    return a->thread != b->thread ? COMPARE(a->thread, b->thread) : COMPARE(a->name, b->name);
}

int trace_finish(struct trace *trace, struct error *err)
{
    calls_sort(trace);
    ops_sort(trace);
    array_sort(&trace->annotations, annotation_compare);
    samples_sort(trace);
    edges_sort(trace);
    if (trace_check(trace, err))
        return -1;
    trace_mark_communication(trace);
    trace_derive_edges(trace);
    return 0;
}
