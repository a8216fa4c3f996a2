#include "replay/run/shm.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/number.h"
#include "base/time.h"

enum {
    /* For threads to notice that the round has begun, or that the clock has skipped. */
    NOTICE_NS = 100 * NS_PER_US,
};

static uint32_t cpu_count(void)
{
    cpu_set_t cpus;

    return sched_getaffinity(0, sizeof cpus, &cpus) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                    : CPU_COUNT(&cpus);
}

struct replay_shm *replay_shm_new(const struct plan *plan)
{
    const struct graph *graph = plan->graph;
    struct replay_shm *shm = shared_new(sizeof *shm);
    size_t page_bytes = sysconf(_SC_PAGESIZE);

    shm->thread_state_count = graph->threads.count;
    for (uint32_t i = 0; i < graph->threads.count; i++)
        shm->active_count += plan->threads[i].count > 0;
    shm->crowded = shm->active_count > cpu_count();
    atomic_flag_clear(&shm->busy);
    /* Each skip leads to the end of one long gap or call. */
    array_each (command, &graph->commands)
        shm->skip_capacity += (command->gap_ns > NOTICE_NS) + (command->cost_ns > NOTICE_NS);
    shm->arrivals_bytes =
        (plan->arrival_count * sizeof *shm->arrivals / page_bytes + 1) * page_bytes;

    shm->skips = shared_new(shm->skip_capacity * sizeof *shm->skips);
    shm->thread_states = shared_new(shm->thread_state_count * sizeof *shm->thread_states);
    shm->graph_calls_ns = shared_new(plan->templates.count * sizeof *shm->graph_calls_ns);
    shm->unlockings = shared_new(graph->processes.count * sizeof *shm->unlockings);
    shm->arrivals = shared_new(shm->arrivals_bytes);
    shm->run.commands = shared_new(graph->commands.count * sizeof *shm->run.commands);
    shm->run.tasks = shared_new(graph->tasks.count * sizeof *shm->run.tasks);
    return shm;
}

void replay_shm_free(struct replay_shm *shm)
{
    if (!shm)
        return;
    shared_free(shm->skips);
    shared_free(shm->thread_states);
    shared_free(shm->graph_calls_ns);
    shared_free(shm->unlockings);
    shared_free(shm->arrivals);
    shared_free(shm->run.commands);
    shared_free(shm->run.tasks);
    shared_free(shm);
}

void replay_shm_reset(struct replay_shm *shm)
{
    shm->arrived = shm->resting = shm->skip_count = 0;
    shm->origin_ns = shm->skipped_ns = shm->restoring_ns = 0;
    for (uint32_t i = 0; i < shm->thread_state_count; i++)
        shm->thread_states[i] = (struct thread_state){.rest.until_ns = NEVER};
    memset(shm->arrivals, 0, shm->arrivals_bytes);
}

void replay_shm_enter(struct replay_shm *shm)
{
    if (++shm->arrived == shm->active_count)
        shm->origin_ns = time_now_ns() + NOTICE_NS;
    while (!shm->origin_ns)
        sched_yield();
}

int64_t replay_shm_now_ns(const struct replay_shm *shm)
{
    return time_now_ns() - shm->origin_ns + shm->skipped_ns;
}

int64_t replay_shm_time_ns(const struct replay_shm *shm, int64_t host_ns)
{
    uint32_t low = 0, high = shm->skip_count;

    while (low < high) {
        uint32_t middle = low + (high - low) / 2;

        if (shm->skips[middle].host_ns <= host_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return host_ns - shm->origin_ns + (low ? shm->skips[low - 1].total_ns : 0);
}

bool replay_shm_wait_is_over(const struct replay_shm *shm, const struct wait *wait)
{
    return wait->counter ? *wait->counter > wait->value : replay_shm_now_ns(shm) >= wait->until_ns;
}

static void shm_lock(struct replay_shm *shm)
{
    while (atomic_flag_test_and_set(&shm->busy))
        sched_yield();
}

/* With the lock held and all threads at rest. The skip is dated half a notice ahead, well clear of
 * any work before or after it, as the GPU's times are only known to a few microseconds. */
static void clock_skip(struct replay_shm *shm)
{
    int64_t until_ns = NEVER;

    for (const struct thread_state *thread_state = shm->thread_states;
         thread_state < shm->thread_states + shm->thread_state_count; thread_state++) {
        if (thread_state->rest.counter && replay_shm_wait_is_over(shm, &thread_state->rest))
            return;
        until_ns = MIN(until_ns, thread_state->rest.until_ns);
    }

    int64_t host_ns = time_now_ns(), now_ns = replay_shm_now_ns(shm);

    if (until_ns == NEVER || until_ns - now_ns - NOTICE_NS < NOTICE_NS ||
        shm->skip_count == shm->skip_capacity)
        return;
    shm->skipped_ns += until_ns - now_ns - NOTICE_NS;
    shm->skips[shm->skip_count++] = (struct skip){host_ns + NOTICE_NS / 2, shm->skipped_ns};
}

void replay_shm_rest(struct replay_shm *shm, uint32_t thread, const struct wait *wait)
{
    shm_lock(shm);
    shm->thread_states[thread].rest = *wait;
    if (++shm->resting == shm->active_count)
        clock_skip(shm);
    atomic_flag_clear(&shm->busy);
}

void replay_shm_rise(struct replay_shm *shm)
{
    shm_lock(shm);
    shm->resting--;
    atomic_flag_clear(&shm->busy);
}
