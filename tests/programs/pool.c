/* A library that makes a memset on a thread of its own, as XLA does its copies. It is named as
 * XLA's plugin is, and a copy under another name stands for any other library. */
#include <cuda.h>
#include <pthread.h>

struct pool_task {
    __typeof__(cuCtxSetCurrent) *context_set;
    __typeof__(cuMemsetD8Async) *memset;
    CUcontext context;
    CUdeviceptr buffer;
    size_t size;
};

__attribute__((visibility("default"))) int pool_run(struct pool_task *task);

static void *task_run(void *argument)
{
    struct pool_task *task = argument;

    return task->context_set(task->context) || task->memset(task->buffer, 0, task->size, NULL)
               ? task
               : NULL;
}

/* Returns 0 once TASK is done. */
int pool_run(struct pool_task *task)
{
    pthread_t thread;
    void *failed = NULL;

    return pthread_create(&thread, NULL, task_run, task) || pthread_join(thread, &failed) || failed;
}
