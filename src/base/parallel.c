#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

#include "base/array.h"
#include "base/number.h"

struct job_queue {
    parallel_job *job;
    void *context;
    pthread_mutex_t lock; /* for the rest */
    size_t next, end;     /* a failure moves the end to its index */
    struct error err;
};

static bool queue_take(struct job_queue *queue, size_t *index)
{
    pthread_mutex_lock(&queue->lock);
    *index = queue->next++;

    bool taken = *index < queue->end;

    pthread_mutex_unlock(&queue->lock);
    return taken;
}

static void *queue_drain(void *argument)
{
    struct job_queue *queue = argument;

    for (size_t index; queue_take(queue, &index);) {
        struct error err = {0};

        if (!queue->job(queue->context, index, &err))
            continue;
        pthread_mutex_lock(&queue->lock);
        if (index < queue->end) {
            queue->end = index;
            queue->err = err;
        }
        pthread_mutex_unlock(&queue->lock);
    }
    return NULL;
}

size_t cores_count(void)
{
    cpu_set_t cores;

    return sched_getaffinity(0, sizeof cores, &cores) ? 1 : (size_t)CPU_COUNT(&cores);
}

int parallel_run(parallel_job *job, void *context, size_t count, size_t thread_limit,
                 struct error *err)
{
    struct job_queue queue = {job, context, PTHREAD_MUTEX_INITIALIZER, .end = count};
    size_t cores = cores_count(), wanted = MIN(MIN(cores, thread_limit), count), started = 0;
    pthread_t *threads = zeroed_new(wanted, sizeof *threads);

    /* This thread works too, so without memory or threads the jobs only take longer. */
    while (threads && started + 1 < wanted &&
           !pthread_create(&threads[started], NULL, queue_drain, &queue))
        started++;
    queue_drain(&queue);
    while (started)
        pthread_join(threads[--started], NULL);
    free(threads);
    return queue.end < count ? error_pass(err, &queue.err) : 0;
}
