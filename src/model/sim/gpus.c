#include "model/sim/gpus.h"

#include <assert.h>

#include "model/sim/occupancy.h"

enum {
    QUIET_SLICES = 512,
    MOST_DOUBLINGS = 30,
};

/* Finds or adds the context of PROCESS on GPU INDEX. */
static uint32_t context_find(struct sim_gpus *gpus, struct map *known, uint32_t index,
                             uint32_t process)
{
    struct sim_gpu *gpu = &gpus->items[index];
    uint32_t context = map_get(known, index, process);

    if (context != NONE)
        return context;
    context = gpus->context_count++;
    map_put(known, index, process, context);
    gpus->contexts[context] = (struct sim_context){.gpu = index, .next = context};
    if (gpu->owner == NONE) {
        gpu->owner = context;
    } else {
        gpu->shared = true;
        gpus->contexts[context].next = gpus->contexts[gpu->owner].next;
        gpus->contexts[gpu->owner].next = context;
    }
    return context;
}

static void gpu_init(struct sim_gpu *gpu, const struct model *model, uint32_t recorded,
                     uint32_t streams)
{
    const struct gpu_profile *profile = &model->gpus[recorded];
    const double *seen = model->fit->gpus[recorded].copy_bytes_per_s;
    /* Copies that are slower than the link leave more of it to those that run the other way. */
    double apart = fmin(seen[UNIT_UPLOAD] ?: INFINITY, (double)profile->upload_bytes_per_s) +
                   fmin(seen[UNIT_DOWNLOAD] ?: INFINITY, (double)profile->download_bytes_per_s);

    gpu->profile = profile;
    gpu->idle_timeout_ns = profile->idle_turn_ns;
    gpu->fit = &model->fit->gpus[recorded];
    gpu->copies = scheduler_new(streams);
    for (int unit = 0; unit < COPY_UNITS; unit++)
        gpu->copies.engines[unit] = MAX(gpu->fit->engines[unit], 1);
    gpu->copies.duplex_slowdown = CLAMP(apart / (double)profile->duplex_bytes_per_s, 1, 2);
}

struct sim_gpus gpus_new(const struct model *model, const struct graph *graph)
{
    uint32_t count = graph->devices.count;
    uint32_t *context_streams = zeroed_new(count, sizeof *context_streams);
    uint32_t *gpu_streams = zeroed_new(count, sizeof *gpu_streams);
    struct map known = {0};
    struct sim_gpus gpus = {.items = zeroed_new(count, sizeof *gpus.items),
                            .contexts = zeroed_new(count, sizeof *gpus.contexts),
                            .count = count,
                            .context_of = indexes_new(count)};

    for (uint32_t i = 0; i < count; i++)
        gpus.items[i] = (struct sim_gpu){
            .owner = NONE, .idle_since_ns = -TRACE_TIME_LIMIT_NS, .slice_due_ns = NEVER};
    array_each (stream, &graph->streams) {
        const struct device *device = &graph->devices.items[stream->device];
        struct sim_gpu *gpu = &gpus.items[device->gpu];
        uint32_t process = model->fit->dropped.time_slicing ? 0 : device->process;
        uint32_t context = context_find(&gpus, &known, device->gpu, process);

        gpus.context_of[stream->device] = context;
        gpu->has_added_process |= gpu->shared && device->process >= graph->trace->processes.count;
        context_streams[context]++;
        gpu_streams[device->gpu]++;
    }
    array_each (device, &graph->devices) {
        uint32_t context = gpus.context_of[array_index(&graph->devices, device)];
        struct sim_gpu *gpu = &gpus.items[device->gpu];

        if (context == NONE || gpus.contexts[context].sms.running)
            continue;
        if (!gpu->profile)
            gpu_init(gpu, model, graph_recorded_gpu(graph, device->gpu), gpu_streams[device->gpu]);

        struct sim_scheduler *sms = &gpus.contexts[context].sms;

        *sms = scheduler_new(context_streams[context]);
        sms->sm_count = occupancy_of(&(struct shape){0}, device).sm_count;
        sms->paused = gpu->owner != context;
    }
    map_free(&known);
    free(context_streams);
    free(gpu_streams);
    return gpus;
}

void gpus_free(struct sim_gpus *gpus)
{
    for (uint32_t i = 0; i < gpus->count; i++) {
        scheduler_free(&gpus->items[i].copies);
        scheduler_free(&gpus->contexts[i].sms);
    }
    free(gpus->items);
    free(gpus->contexts);
    free(gpus->context_of);
}

/* The next context in the ring that has work, or NONE. */
static uint32_t context_waiting(const struct sim_gpus *gpus, const struct sim_gpu *gpu)
{
    for (uint32_t i = gpus->contexts[gpu->owner].next; i != gpu->owner; i = gpus->contexts[i].next)
        if (gpus->contexts[i].sms.op_count)
            return i;
    return NONE;
}

/* Slices in which nothing ends grow longer, and their switches too, so that an op of any length
 * takes a bounded number of them. */
static int64_t stretched_ns(const struct sim_gpu *gpu, int64_t time_ns)
{
    return time_ns << MIN(gpu->quiet_slices / QUIET_SLICES, MOST_DOUBLINGS);
}

static int64_t slice_due_ns(const struct sim_gpus *gpus, const struct sim_gpu *gpu, int64_t now_ns)
{
    int64_t end_ns = gpu->slice_start_ns + stretched_ns(gpu, gpu->profile->time_slice_ns);

    if (gpu->switching)
        return gpu->slice_start_ns;
    if (context_waiting(gpus, gpu) == NONE)
        return NEVER;
    if (!gpus->contexts[gpu->owner].sms.op_count)
        end_ns = MIN(end_ns, gpu->idle_since_ns + gpu->idle_timeout_ns);
    return MAX(end_ns, now_ns);
}

int64_t gpus_next_event_ns(struct sim_gpus *gpus, uint32_t index, int64_t now_ns)
{
    struct sim_gpu *gpu = &gpus->items[index];
    const struct sim_scheduler *sms = &gpus->contexts[gpu->owner].sms;

    if (gpu->shared) {
        if (sms->op_count)
            gpu->idle_since_ns = NEVER;
        else if (gpu->idle_since_ns == NEVER)
            gpu->idle_since_ns = now_ns;
        gpu->slice_due_ns = slice_due_ns(gpus, gpu, now_ns);
    }
    return MIN(MIN(sms->due_ns, gpu->copies.due_ns), gpu->slice_due_ns);
}

static void slice_start(struct sim_gpus *gpus, struct sim_gpu *gpu, int64_t now_ns)
{
    gpu->switching = false;
    gpu->slice_start_ns = now_ns;
    gpu->idle_since_ns = NEVER;
    scheduler_pause(&gpus->contexts[gpu->owner].sms, false, now_ns);
}

struct execution *gpus_advance(struct sim_gpus *gpus, uint32_t index, int64_t now_ns)
{
    struct sim_gpu *gpu = &gpus->items[index];
    struct sim_scheduler *sms = &gpus->contexts[gpu->owner].sms;

    if (sms->due_ns <= now_ns) {
        gpu->quiet_slices = 0;
        return scheduler_advance(sms);
    }
    if (gpu->copies.due_ns <= now_ns)
        return scheduler_advance(&gpu->copies);
    if (gpu->switching) {
        slice_start(gpus, gpu, now_ns);
    } else {
        scheduler_pause(sms, true, now_ns);
        gpu->owner = context_waiting(gpus, gpu);
        assert(gpu->owner != NONE);
        gpu->switching = true;
        gpu->slice_start_ns = now_ns + stretched_ns(gpu, gpu->profile->switch_ns);
        gpu->quiet_slices++;
    }
    return NULL;
}

struct execution *gpus_take_at_barrier(struct sim_gpus *gpus, uint32_t index)
{
    struct sim_gpu *gpu = &gpus->items[index];
    struct sim_scheduler *scheduler =
        gpu->copies.at_barrier ? &gpu->copies : &gpus->contexts[gpu->owner].sms;
    struct execution *op = scheduler->at_barrier;

    if (op)
        scheduler->at_barrier = op->next;
    return op;
}

void gpus_switch_to(struct sim_gpus *gpus, uint32_t context, int64_t now_ns)
{
    struct sim_gpu *gpu = &gpus->items[gpus->contexts[context].gpu];

    assert(gpus->contexts[context].sms.paused);
    scheduler_pause(&gpus->contexts[gpu->owner].sms, true, now_ns);
    gpu->owner = context;
    gpu->quiet_slices = 0;
    slice_start(gpus, gpu, now_ns);
}
