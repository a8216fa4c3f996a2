#include "record/inject/sampler.h"

#include "base/number.h"
#include "base/time.h"
#include "record/inject/own_thread.h"
#include "record/inject/stacks.h"
#include "record/inject/window.h"
#include "record/inject/writer.h"

#define TICK_NS (150 * NS_PER_US)
#define IDLE_TICK_NS (5 * NS_PER_MS)
#define LEAST_GAP_NS (50 * NS_PER_US)
#define LONGEST_INTERVAL_NS (10 * NS_PER_MS)

enum {
    GAP_PARTS = 32,   /* a sample stands for at least this part of its gap so far */
    REST_PER_WORK = 2 /* which keeps this thread to a third of a core */
};

static struct writer writer;
static int64_t sampled_ns[PYTHON_THREAD_LIMIT];

/* A sample stands for the time since the one before, or since the gap began. */
static void thread_sample(struct python_thread *thread, uint32_t window)
{
    int64_t *latest_ns = &sampled_ns[thread - python_threads];
    int64_t since_ns = thread->gap_since_ns, now_ns = time_wall_ns();
    int64_t start_ns = MAX(since_ns, *latest_ns), gap_ns = now_ns - since_ns;

    if (!since_ns || gap_ns < LEAST_GAP_NS ||
        now_ns - start_ns < MIN(gap_ns / GAP_PARTS, LONGEST_INTERVAL_NS))
        return;

    struct spool_sample sample = {.record.type = SPOOL_SAMPLE,
                                  .tid = thread->tid,
                                  .start_ns = MAX(start_ns, now_ns - 2 * LONGEST_INTERVAL_NS),
                                  .end_ns = now_ns,
                                  .frame = stack_of_thread(thread)};

    if (!sample.frame)
        return;
    writer_put(&writer, window, &sample, sizeof sample, NULL);
    *latest_ns = now_ns;
}

static void *sample(void *unused)
{
    while (!spool->ended && !spool_failed()) {
        uint32_t window = window_current();
        int64_t start_ns = time_now_ns();
        bool any = false;

        for (int i = 0; window && i < PYTHON_THREAD_LIMIT; i++) {
            if (python_threads[i].state) {
                if (python_threads[i].gap_since_ns)
                    python_thread_sample_gil(&python_threads[i]);
                thread_sample(&python_threads[i], window);
                any = true;
            }
        }

        int64_t rest_ns = REST_PER_WORK * MIN(time_now_ns() - start_ns, IDLE_TICK_NS);

        time_sleep(any ? MAX(rest_ns, TICK_NS) : IDLE_TICK_NS);
    }
    return unused;
}

/* Without the thread, calls still have their stacks. */
void sampler_attach(void)
{
    if (stacks_see_python())
        own_thread_start(sample, "weir-sampler");
}
