#include "workloads/dag/execute.h"

#include <string.h>

#include "workloads/gpu.h"

struct placed_node {
    CUevent done;   /* if it is awaited */
    uint32_t *host; /* the source of an upload, or the target of the download */
};

/* The arrays belong to the first GPU. */
struct dag_executor {
    const struct dag *dag;
    uint32_t words;
    struct workload_gpu gpus[DAG_DEVICES_MAX], *current;
    struct gpu_stream streams[DAG_STREAMS_MAX];
    uint32_t **buffers;
    struct placed_node *nodes;
};

static struct workload_gpu *device_enter(struct dag_executor *executor, int device)
{
    struct workload_gpu *gpu = &executor->gpus[device];

    if (gpu != executor->current)
        GPU(gpu, cuCtxSetCurrent, gpu->context);
    executor->current = gpu;
    return gpu;
}

static int executor_open(struct dag_executor *executor, struct error *err)
{
    const struct dag *dag = executor->dag;
    struct workload_gpu *first = &executor->gpus[0];
    size_t size_bytes = executor->words * sizeof(uint32_t);

    for (int device = 0; device < dag->options.devices; device++)
        if (gpu_open(&executor->gpus[device], device, err))
            return -1;
    executor->buffers = gpu_host_memory(first, dag->buffer_devices.count * sizeof(uint32_t *));
    executor->nodes = gpu_host_memory(first, dag->nodes.count * sizeof *executor->nodes);
    if (!executor->buffers || !executor->nodes)
        return -1;
    for (int stream = 0; stream < dag->options.streams; stream++)
        stream_open(&executor->streams[stream],
                    device_enter(executor, dag_stream_device(dag, stream)));
    for (uint32_t i = 0; i < dag->buffer_devices.count; i++)
        executor->buffers[i] =
            gpu_memory(device_enter(executor, dag->buffer_devices.items[i]), size_bytes);
    array_each (node, &dag->nodes) {
        struct placed_node *placed = &executor->nodes[array_index(&dag->nodes, node)];
        struct workload_gpu *gpu = device_enter(executor, dag_stream_device(dag, node->stream));

        if (node->awaited)
            placed->done = gpu_event(gpu, CU_EVENT_DISABLE_TIMING);
        if (node->kind == DAG_PINNED_UPLOAD || node->kind == DAG_DOWNLOAD)
            placed->host = gpu_pinned_memory(gpu, size_bytes);
        if (node->kind == DAG_PAGEABLE_UPLOAD)
            placed->host = gpu_host_memory(gpu, size_bytes);
    }
    return gpu_status(first);
}

static uint32_t *buffer_of(const struct dag_executor *executor, uint32_t buffer)
{
    return buffer == NONE ? NULL : executor->buffers[buffer];
}

static void node_issue(struct dag_executor *executor, uint32_t index, int step)
{
    const struct dag *dag = executor->dag;
    const struct dag_node *node = &dag->nodes.items[index];
    const struct placed_node *placed = &executor->nodes[index];
    struct workload_gpu *gpu = device_enter(executor, dag_stream_device(dag, node->stream));
    struct gpu_stream *stream = &executor->streams[node->stream];
    uint32_t *out = buffer_of(executor, node->output), *a = buffer_of(executor, node->inputs[0]);

    for (uint32_t wait = node->first_wait; wait < node->first_wait + node->wait_count; wait++)
        if (wait != dag->omitted)
            GPU(gpu, cuStreamWaitEvent, stream->handle,
                executor->nodes[dag->waits.items[wait].from].done, 0);
    if (node->kind == DAG_KERNEL)
        LAUNCH(stream, dag_node, grid_by_element(executor->words), .out = out, .a = a,
               .b = buffer_of(executor, node->inputs[1]), .count = executor->words,
               .salt = dag_salt(dag, index, step));
    else
        stream_copy(stream, out ? out : placed->host, a ? a : placed->host,
                    executor->words * sizeof *out);
    if (node->awaited)
        GPU(gpu, cuEventRecord, placed->done, stream->handle);
}

/* Returns the result, or NULL. */
static const uint32_t *step_run(struct dag_executor *executor, int step)
{
    const struct dag *dag = executor->dag;
    uint32_t last = dag->nodes.count - 1;

    for (uint32_t i = 0; i < last; i++)
        if (executor->nodes[i].host)
            dag_upload_fill(dag, i, step, executor->nodes[i].host, executor->words);
    range_open("step");
    for (uint32_t i = 0; i <= last; i++)
        node_issue(executor, i, step);

    int rc = stream_finish(&executor->streams[dag->nodes.items[last].stream]);

    range_close();
    return rc ? NULL : executor->nodes[last].host;
}

int dag_execute(const struct dag *dag, int steps, uint32_t words, struct dag_outcome *outcome,
                struct error *err)
{
    struct dag_executor executor = {.dag = dag, .words = words};
    struct dag_memory expected = {0};
    int rc = -1;

    *outcome = (struct dag_outcome){0};
    if (executor_open(&executor, err) || dag_memory_new(&expected, dag, words, err))
        goto done;
    for (int step = 0; step < steps; step++) {
        const uint32_t *result = step_run(&executor, step);

        if (!result)
            goto done;
        for (uint32_t node = 0; node < dag->nodes.count; node++)
            dag_node_apply(dag, node, step, &expected);
        if (memcmp(result, expected.result, words * sizeof *result) != 0 && !outcome->wrong_steps++)
            outcome->first_wrong_step = step;
        for (uint32_t i = 0; i < words; i++)
            outcome->checksum = bits_mix(outcome->checksum + result[i]);
    }
    rc = 0;
done:
    free(expected.buffers);
    for (int device = dag->options.devices; device--;)
        gpu_close(&executor.gpus[device]);
    return rc;
}
