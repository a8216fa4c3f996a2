#include "base/cpu_contention.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/parallel.h"
#include "base/stats.h"
#include "base/time.h"

#define WARM_UP_NS NS_PER_MS
#define TIMED_NS (3 * NS_PER_MS)

/* A program is not this benchmark. Its workers may lose half as much again, and some more to what
 * they share in the driver and the kernel. */
#define MOST_OF_LOSS 1.5
#define MOST_BESIDES 1.2
/* Where more workers run than were measured, each may have a hyperthread of a shared core. */
#define SHARED_CORE_SLOWDOWN 2.0

enum {
    ROUNDS = 5,
    MOST_WORKERS = 1 << CONTENTION_COUNTS,
};

const char *const cpu_contention_keys[] = {CONTENTION_KEY(2), CONTENTION_KEY(4), CONTENTION_KEY(8)};

struct timed_worker {
    pthread_t thread;
    int64_t from_ns; /* when its work begins to count */
    int64_t done;
};

/* Like a framework's code between launches, this has many calls and branches and little data. */
static double piece_do(double value)
{
    char text[64];

    for (int i = 0; i < 4; i++) {
        snprintf(text, sizeof text, "%.*g %s %#x", 6 + i, value + i, "piece", i);
        value = strtod(text, NULL) / 3;
    }
    return value;
}

static void *worker_run(void *argument)
{
    struct timed_worker *worker = argument;
    int64_t done = 0;
    double value = 1;

    for (int64_t now_ns; (now_ns = time_now_ns()) < worker->from_ns + TIMED_NS;) {
        value = piece_do(value);
        done += now_ns >= worker->from_ns;
    }
    worker->done = done;
    return NULL;
}

/* The pieces that COUNT workers do together; 0 if they could not all be started. */
static int64_t round_run(int count)
{
    struct timed_worker workers[MOST_WORKERS];
    int64_t from_ns = time_now_ns() + WARM_UP_NS, done = 0;
    int started = 0;

    for (; started < count; started++) {
        struct timed_worker *one = &workers[started];

        one->from_ns = from_ns;
        if (pthread_create(&one->thread, NULL, worker_run, one))
            break;
    }
    for (int i = 0; i < started; i++) {
        pthread_join(workers[i].thread, NULL);
        done += workers[i].done;
    }
    return started == count ? done : 0;
}

/* A container may see all of its host's CPUs, and get the time of only a few. */
static int64_t cpus_count(void)
{
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    int64_t cpus = (int64_t)cores_count();
    char line[64], *rest = line;

    if (file && fgets(line, sizeof line, file)) {
        int64_t quota = strtoll(line, &rest, 10), period = strtoll(rest, NULL, 10);

        if (quota > 0 && period > 0)
            cpus = CLAMP(quota / period, 1, cpus);
    }
    if (file)
        fclose(file);
    return cpus;
}

/* The counts take turns, so that a change in the host's speed meets them all. */
struct cpu_contention cpu_contention_measure(void)
{
    struct cpu_contention contention = {.cpus = cpus_count()};
    int64_t done[1 + CONTENTION_COUNTS][ROUNDS] = {0};

    for (int round = 0; contention.cpus > 1 && round < ROUNDS; round++)
        for (int i = 0; i <= CONTENTION_COUNTS && 1 << i <= contention.cpus; i++)
            done[i][round] = round_run(1 << i);

    int64_t alone = times_median(done[0], ROUNDS);

    for (int i = 0; alone && i < CONTENTION_COUNTS; i++) {
        int64_t together = times_median(done[1 + i], ROUNDS);

        contention.percent[i] = together ? MAX(100 * (alone << (1 + i)) / together, 100) : 0;
    }
    return contention;
}

/* Where the system puts a worker decides what it shares, and two can fare worse than four. So the
 * upper limit goes by the worst of all counts. */
struct slowdown cpu_contention_slowdown(const struct cpu_contention *contention, uint32_t workers)
{
    double likely = 1, worst = 1, cpus = (double)contention->cpus;
    uint32_t measured = 1;

    for (int i = 0; i < CONTENTION_COUNTS && contention->percent[i]; i++) {
        double factor = (double)contention->percent[i] / 100;

        likely = measured < workers ? factor : likely;
        worst = MAX(worst, factor);
        measured = 2U << i;
    }
    if (!contention->cpus || (measured == 1 && contention->cpus > 1))
        return (struct slowdown){0};

    double most = (1 + MOST_OF_LOSS * (worst - 1)) * MOST_BESIDES, turns = MAX(workers / cpus, 1);

    if (MIN(workers, cpus) > measured)
        most = MAX(most, SHARED_CORE_SLOWDOWN);
    return (struct slowdown){likely * turns, most * turns};
}
