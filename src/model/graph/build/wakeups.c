/* A helper sleeps until its owner hands it work, and the owner until the helper is done.
 *
 * Threads with no steps, such as a prefetcher, a watchdog or a main thread that joins its workers,
 * wait for things that no trace shows. Were their pauses work, they would hold every prediction to
 * the recorded pace. So after a long pause they follow the workers; and a worker starts after the
 * set-up that such a thread did. */
#include "model/graph/build/wakeups.h"

#include "base/time.h"

#define LONG_PAUSE_NS (100 * NS_PER_US)

struct sleeping_thread {
    uint32_t latest;     /* call */
    index_array helpers; /* that have worked for it since */
    bool has_steps;
};

struct wakeup_search {
    const struct trace *trace;
    wakeup_array *wakeups;
    struct sleeping_thread *threads;
    uint32_t *leaders; /* for each process, the latest call of the others and of the workers */
    struct map bursts; /* (helper, owner) to the helper's latest call, until the owner wakes */
};

static void handoff_add(struct wakeup_search *search, uint32_t call, uint32_t source)
{
    if (source != NONE)
        array_push(search->wakeups, (struct wakeup){.call = call, .source = source});
}

static void helper_visit(struct wakeup_search *search, const struct call *call, uint32_t index)
{
    struct sleeping_thread *owner = &search->threads[call->owner];

    if (map_get(&search->bursts, call->thread, call->owner) == NONE) {
        array_push(&owner->helpers, call->thread);
        handoff_add(search, index, owner->latest);
    }
    map_put(&search->bursts, call->thread, call->owner, index);
}

static void helpers_await(struct wakeup_search *search, const struct call *call, uint32_t index)
{
    index_array *helpers = &search->threads[call->thread].helpers;

    array_each (helper, helpers) {
        handoff_add(search, index, map_get(&search->bursts, *helper, call->thread));
        map_put(&search->bursts, *helper, call->thread, NONE);
    }
    helpers->count = 0;
}

static void leader_follow(struct wakeup_search *search, const struct call *call, uint32_t index,
                          uint32_t leader)
{
    const struct call *calls = search->trace->calls.items;
    const struct sleeping_thread *thread = &search->threads[call->thread];

    if (leader == NONE || calls[leader].thread == call->thread)
        return;
    if (thread->latest != NONE &&
        (thread->has_steps || call->start_ns - calls[thread->latest].end_ns < LONG_PAUSE_NS ||
         calls[leader].start_ns < calls[thread->latest].end_ns))
        return;
    array_push(search->wakeups, (struct wakeup){.call = index,
                                                .source = leader,
                                                .at_start = calls[leader].end_ns > call->start_ns,
                                                .follows = !thread->has_steps});
}

static void call_visit(struct wakeup_search *search, uint32_t index)
{
    const struct call *call = &search->trace->calls.items[index];
    uint32_t process = search->trace->threads.items[call->thread].process;
    uint32_t *leaders = &search->leaders[2 * (size_t)process];
    bool has_steps = search->threads[call_worker(call)].has_steps;
    bool helps = call_worker(call) != call->thread;

    helpers_await(search, call, index);
    if (helps)
        helper_visit(search, call, index);
    else
        leader_follow(search, call, index, leaders[!has_steps]);
    leaders[has_steps] = search->threads[call->thread].latest = index;
}

void wakeups_find(wakeup_array *wakeups, const struct trace *trace)
{
    if (trace->threads.count < 2)
        return;

    struct wakeup_search search = {
        .trace = trace,
        .wakeups = wakeups,
        .threads = zeroed_new(trace->threads.count, sizeof *search.threads),
        .leaders = indexes_new(2 * (size_t)trace->processes.count),
    };

    for (uint32_t i = 0; i < trace->threads.count; i++)
        search.threads[i].latest = NONE;
    for (uint32_t i = 0; i < trace->steps.count; i++)
        search.threads[trace->steps.items[i].thread].has_steps = true;
    for (uint32_t i = 0; i < trace->calls.count; i++)
        call_visit(&search, i);
    for (uint32_t i = 0; i < trace->threads.count; i++)
        array_free(&search.threads[i].helpers);
    free(search.threads);
    free(search.leaders);
    map_free(&search.bursts);
}
