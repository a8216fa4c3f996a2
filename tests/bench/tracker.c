/* Feeds the calls of each TRACE to step trackers, with and without kernel names, and prints for
 * each worker when its tracker decided, whether it cut where the reader does, and what it cost,
 * with the reading of the trace's calls and the final search. */
#include <stdio.h>
#include <time.h>

#include "model/graph/steps/steps.h"
#include "support/tracking.h"
#include "trace/import/import.h"
#include "trace/store/store.h"

static void worker_print(struct trace *trace, uint32_t thread, bool with_names)
{
    clock_t start = clock();
    struct tracking run = tracking_run(trace, thread, with_names);
    double cost_ns = 1e9 * (double)(clock() - start) / CLOCKS_PER_SEC;

    printf("%8lld %5s %6u %7u %6d %6d %7u %6u %7u %6u %10.0f\n",
           (long long)trace->threads.items[thread].tid, with_names ? "yes" : "no", run.steps,
           run.counted, (int)run.known_after, (int)run.steady_after, run.revisions, run.begun,
           run.matched, run.missed, cost_ns / (run.launches ?: 1));
}

int main(int argc, char **argv)
{
    puts("  thread names  steps counted  known steady revised  begun matched missed  ns/launch");
    for (int i = 1; i < argc; i++) {
        struct error err = {0};
        struct trace *trace = trace_is_stored(argv[i])
                                  ? trace_load(argv[i], &err)
                                  : trace_import((const char *[]){argv[i], NULL}, NULL, &err);

        if (trace)
            trace->annotations.count = 0;
        if (!trace || steps_find(trace, NULL, NULL, &err)) {
            fprintf(stderr, "%s\n", err.text);
            trace_free(trace);
            return 1;
        }
        printf("%s (%s)\n", argv[i], trace_meta(trace, META_STEP_SOURCE));
        array_each (step, &trace->steps)
            for (int with_names = 1; !step->number && with_names >= 0; with_names--)
                worker_print(trace, step->thread, with_names);
        trace_free(trace);
    }
    return 0;
}
