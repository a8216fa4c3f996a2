#include "trace/samples.h"

#include "base/number.h"

static int sample_compare(const void *left, const void *right)
{
    const struct sample *a = left, *b = right;

    return a->thread != b->thread ? COMPARE(a->thread, b->thread)
                                  : COMPARE(a->start_ns, b->start_ns);
}

void samples_sort(struct trace *trace)
{
    struct sample *kept = NULL;

    array_sort(&trace->samples, sample_compare);
    array_each (sample, &trace->samples) {
        bool touches = kept && kept->thread == sample->thread && kept->end_ns >= sample->start_ns;

        if (touches && kept->stack == sample->stack) {
            kept->end_ns = MAX(kept->end_ns, sample->end_ns);
            continue;
        }
        if (touches)
            kept->end_ns = sample->start_ns;
        kept = kept ? kept + 1 : sample;
        *kept = *sample;
    }
    trace->samples.count = kept ? array_index(&trace->samples, kept) + 1 : 0;
}

/* THREAD's first sample that ends after FROM_NS, if that starts before UNTIL_NS. */
static const struct sample *sample_within(const struct trace *trace, uint32_t thread,
                                          int64_t from_ns, int64_t until_ns)
{
    const struct sample *all = trace->samples.items;
    uint32_t i =
        LEADING(trace->samples.count,
                all[at].thread != thread ? all[at].thread < thread : all[at].end_ns <= from_ns);

    return i < trace->samples.count && all[i].thread == thread && all[i].start_ns < until_ns
               ? &all[i]
               : NULL;
}

bool thread_is_sampled(const struct trace *trace, uint32_t thread)
{
    return sample_within(trace, thread, INT64_MIN, INT64_MAX);
}

uint32_t gap_stack_at(const struct trace *trace, const struct call *call, int64_t time_ns,
                      int64_t *until_ns)
{
    const struct sample *next = sample_within(trace, call->thread, time_ns, call->start_ns);

    if (!next && call->start_ns - time_ns > SHORT_GAP_NS)
        next = sample_within(trace, call->owner, time_ns, call->start_ns);
    if (!next)
        return call->start_ns - time_ns > SHORT_GAP_NS ? NONE : call->stack;

    bool near = next->start_ns - time_ns <= SHORT_GAP_NS;

    *until_ns = MIN(*until_ns, near ? next->end_ns : next->start_ns);
    return near ? next->stack : NONE;
}
