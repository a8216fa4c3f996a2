#include "replay/footprint/pass.h"

#include "base/child.h"
#include "gpu/cuda/gpu_context.h"
#include "gpu/cuda/replay_memory.h"
#include "gpu/phase.h"
#include "replay/footprint/cuda/maps.h"
#include "replay/footprint/cuda/sanitizer.h"

struct pass {
    const struct pass_order *order;
    struct gpu_context gpu;
    struct access_marker marker;
    struct maps maps;
    struct loaded_capture *loaded;
    mem_access_array marked; /* by the latest kernel, at this process's addresses */
    mem_access_array moved;  /* the same at the program's */
    mem_access_array seen;   /* by the patches, settled */
};

static int kernels_patch(struct pass *pass, struct error *err)
{
    const struct capture *capture = pass->order->trace->capture;

    phase_enter("instrumenting the kernels");
    if (sanitizer_prepare(pass->gpu.context, err))
        return -1;
    for (uint32_t i = 0; i < capture->functions.count; i++, child_pulse())
        if (driver_has(cu.cuFuncLoad) &&
            CU(err, cuFuncLoad, loaded_capture_function(pass->loaded, i)))
            return -1;
    pass->maps.bulk_seen = true;
    for (uint32_t i = 0; i < capture->modules.count; i++, child_pulse())
        if (sanitizer_patch(loaded_capture_module(pass->loaded, i), &pass->maps.bulk_seen, err))
            return -1;
    return 0;
}

/* Each is called for a kernel in place of its launch. */
typedef int kernel_visit(struct pass *pass, uint32_t captured_op, struct error *err);

static int kernel_observe(struct pass *pass, uint32_t captured_op, struct error *err)
{
    const struct trace *trace = pass->order->trace;
    uint32_t op = trace->capture->captured_ops.items[captured_op].op;

    pass->order->status->running = captured_op;
    if (loaded_capture_launch(pass->loaded, captured_op, NULL, (struct launch_options){0}, err))
        return -1;
    if (marker_collect(&pass->marker, captured_op, &pass->marked, NULL, err)) {
        error_prefix(err, "at op %u (%.100s)", op, trace_op_name(trace, op));
        return -1;
    }
    pass->order->status->running = NONE;
    pass->moved.count = 0;
    array_each (mem_access, &pass->marked)
        mem_accesses_add_shifted(&pass->moved, *mem_access, &pass->maps.to_program);
    mem_accesses_settle(&pass->moved);
    array_append(&pass->seen, &pass->moved);
    return maps_observe(&pass->maps, captured_op, &pass->marked, err);
}

static int kernel_probe(struct pass *pass, uint32_t captured_op, struct error *err)
{
    return maps_probe(&pass->maps, captured_op, &pass->seen, err);
}

static int captured_op_run(struct pass *pass, uint32_t index, kernel_visit *visit,
                           CUdeviceptr marks, struct error *err)
{
    const struct captured_op *captured_op = &pass->order->trace->capture->captured_ops.items[index];

    if (captured_op->kind == CAPTURED_OP_OPAQUE || pass->order->spared[index])
        return 0;
    if (captured_op->kind != CAPTURED_OP_KERNEL)
        return loaded_capture_launch(pass->loaded, index, NULL, (struct launch_options){0}, err);
    if (sanitizer_direct(loaded_capture_function(pass->loaded, captured_op->function), marks, err))
        return -1;
    return visit(pass, index, err);
}

/* What the ops after a nondeterministic one touch may depend on its results, so they get the
 * program's. *PENDING is a captured op of the current call that has checkpoints, or NONE. */
static int checkpoints_follow(const struct pass *pass, uint32_t captured_op, uint32_t *pending,
                              struct error *err)
{
    const struct trace *trace = pass->order->trace;
    const struct capture *capture = trace->capture;
    const struct captured_op *captured_ops = capture->captured_ops.items;

    if (capture_first_checkpoint(capture, captured_op) <
        capture_first_checkpoint(capture, captured_op + 1))
        *pending = captured_op;
    if (*pending == NONE || captured_op + 1 == capture->captured_ops.count ||
        trace->ops.items[captured_ops[captured_op + 1].op].call ==
            trace->ops.items[captured_ops[captured_op].op].call)
        return 0;

    int rc = replay_memory_load_checkpoints(loaded_capture_memory(pass->loaded), *pending, err);

    *pending = NONE;
    return rc;
}

/* Runs the captured ops before END, with the patches setting MARKS. */
static int captured_ops_run(struct pass *pass, uint32_t end, kernel_visit *visit, CUdeviceptr marks,
                            struct error *err)
{
    uint32_t pending = NONE;

    phase_enter(visit == kernel_observe ? "finding footprints" : "refining footprints");
    for (uint32_t i = 0; i < end; i++, child_pulse()) {
        phase_progress(i, end);
        if (captured_op_run(pass, i, visit, marks, err) ||
            checkpoints_follow(pass, i, &pending, err))
            return -1;
    }
    return CU(err, cuCtxSynchronize);
}

static void findings_give(struct pass *pass, mem_access_array *mem_accesses)
{
    pass->order->status->unprobed = pass->maps.unprobed.count - pass->maps.probed;
    pass->order->status->cramped = pass->marker.cramped || pass->maps.cramped;
    array_append(mem_accesses, &pass->seen);
    maps_give(&pass->maps, mem_accesses);
}

/* Where the Sanitizer API does not work, it may say nothing and leave the kernels as they are. */
static int blindness_check(struct pass *pass, struct error *err)
{
    const struct capture *capture = pass->order->trace->capture;

    if (pass->seen.count || pass->maps.any_used)
        return 0;
    for (uint32_t i = 0; i < capture->captured_ops.count; i++)
        if (capture->captured_ops.items[i].kind == CAPTURED_OP_KERNEL && !pass->order->spared[i])
            mem_accesses_add_arguments(&pass->moved, capture, i, ACCESS_READ);
    if (!pass->moved.count)
        return 0;
    return error_set(err, STATUS_MISSING,
                     "the Sanitizer API saw no kernel touch any memory. Does `compute-sanitizer` "
                     "work on this machine?");
}

static int backup_consider(struct pass *pass, struct error *err)
{
    for (uint32_t i = 0; i < pass->order->trace->capture->functions.count; i++)
        if (pass->order->code->uses[i] & USES_MAPS)
            return loaded_capture_back_up(pass->loaded, true, err);
    return 0;
}

int pass_observe(struct pass **made, const struct pass_order *order, mem_access_array *mem_accesses,
                 struct error *err)
{
    const struct trace *trace = order->trace;
    struct pass *pass = *made = zeroed_new(1, sizeof *pass);

    pass->order = order;
    if (driver_load(err) || sanitizer_open(err) || gpu_context_open(&pass->gpu, 0, err) ||
        !(pass->loaded = loaded_capture_open(trace, NULL, err)) ||
        marker_open(&pass->marker, trace->capture, err))
        return -1;
    maps_open(&pass->maps, trace, order->code, pass->loaded, &pass->marker);
    if (kernels_patch(pass, err) || backup_consider(pass, err) ||
        captured_ops_run(pass, trace->capture->captured_ops.count, kernel_observe, pass->marker.on,
                         err) ||
        blindness_check(pass, err))
        return -1;
    findings_give(pass, mem_accesses);
    return 0;
}

int pass_probe(struct pass *pass, mem_access_array *mem_accesses, struct error *err)
{
    const index_array *unprobed = &pass->maps.unprobed;

    if (loaded_capture_restore(pass->loaded, err) ||
        captured_ops_run(pass, unprobed->items[unprobed->count - 1] + 1, kernel_probe,
                         pass->marker.off, err))
        return -1;
    findings_give(pass, mem_accesses);
    return 0;
}

int pass_check(struct error *err)
{
    return sanitizer_open(err);
}
