/* The CPU time that an explanation and a breakdown take, for growing traces. */
#include <stdio.h>
#include <time.h>

#include "base/time.h"
#include "model/analysis/breakdown/breakdown.h"
#include "support/sketch.h"
#include "support/sketch_model.h"

/* Steps that fork to STREAMS branches of four kernels, join, and wait for the GPU. */
static struct trace *trace_make(uint32_t ops, uint32_t streams)
{
    struct sketch sketch = sketch_new();

    for (uint32_t i = 0; i < streams; i++)
        sketch_stream(&sketch, 0, i, STREAM_NON_BLOCKING);
    while (sketch.trace->ops.count < ops) {
        int64_t start_ns = sketch.now_ns;
        uint32_t fork = sketch_record(&sketch, 0);

        for (uint32_t stream = 1; stream < streams; stream++) {
            sketch_wait(&sketch, stream, fork);
            for (int i = 0; i < 4; i++)
                sketch_kernel(&sketch, stream, "branch", 1, 20 * NS_PER_US);
            sketch_wait(&sketch, 0, sketch_record(&sketch, stream));
        }
        sketch_kernel(&sketch, 0, "join", 1, 20 * NS_PER_US);
        sketch_sync(&sketch, 0);
        sketch_range(&sketch, "step", start_ns);
    }
    return sketch_finish(&sketch);
}

static double ns_each(clock_t since, uint32_t count)
{
    return (double)(clock() - since) / CLOCKS_PER_SEC * NS_PER_S / count;
}

int main(void)
{
    static const uint32_t cases[][2] = {{100000, 8}, {1000000, 8}, {1000000, 256}, {4000000, 8}};
    struct error err = {0};

    puts("     ops  streams  explanation  breakdown, with its explanation (ns an op)");
    for (size_t i = 0; i < LENGTH(cases) && !err.status; i++) {
        struct model *model = sketch_model(trace_make(cases[i][0], cases[i][1]));
        uint32_t ops = model->trace->ops.count;
        clock_t since = clock();

        explanation_free(explanation_new(model));

        double explanation_ns = ns_each(since, ops);

        since = clock();
        breakdown_free(breakdown_new(model, &(struct scope_options){0}, &err));
        printf("%8u  %7u  %11.0f  %6.0f\n", ops, cases[i][1], explanation_ns, ns_each(since, ops));
        sketch_model_free(model);
    }
    if (err.status)
        fprintf(stderr, "%s\n", err.text);
    return (int)err.status;
}
