#include "footprint/pass.h"

#include "base/child.h"
#include "base/progress.h"
#include "footprint/cuda/backup.h"
#include "footprint/cuda/maps.h"
#include "footprint/cuda/sanitizer.h"
#include "replay/cuda/card.h"

struct pass {
    const struct pass_order *order;
    struct card card;
    struct marker marker;
    struct maps maps;
    struct rig *rig;
    CUdeviceptr backup; /* of the memory before the deeds, for their second run; or 0 */
    touch_array marked; /* by the latest kernel, at this process's addresses */
    touch_array moved;  /* the same at the program's */
    touch_array seen;   /* by the patches, settled */
};

static int kernels_patch(struct pass *pass, struct error *err)
{
    const struct capture *capture = pass->order->trace->capture;

    if (sanitizer_prepare(pass->card.context, err))
        return -1;
    for (uint32_t i = 0; i < capture->functions.count; i++, child_pulse())
        if (cu.cuFuncLoad && CU(err, cuFuncLoad, rig_function(pass->rig, i)))
            return -1;
    pass->maps.bulk_seen = true;
    for (uint32_t i = 0; i < capture->modules.count; i++, child_pulse())
        if (sanitizer_patch(rig_module(pass->rig, i), &pass->maps.bulk_seen, err))
            return -1;
    return 0;
}

/* Each is called for a kernel in place of its launch. */
typedef int kernel_visit(struct pass *pass, uint32_t deed, struct error *err);

static int kernel_observe(struct pass *pass, uint32_t deed, struct error *err)
{
    const struct trace *trace = pass->order->trace;
    uint32_t op = trace->capture->deeds.items[deed].op;

    pass->order->status->running = deed;
    if (rig_launch(pass->rig, deed, NULL, (struct manner){0}, err))
        return -1;
    if (marker_collect(&pass->marker, deed, &pass->marked, NULL, err)) {
        error_prefix(err, "at op %u (%.100s)", op, trace_op_name(trace, op));
        return -1;
    }
    pass->order->status->running = NONE;
    pass->moved.count = 0;
    array_each (touch, &pass->marked)
        if (touches_add_shifted(&pass->moved, *touch, &pass->maps.to_program))
            return error_memory(err);
    if (touches_settle(&pass->moved) || array_append(&pass->seen, &pass->moved))
        return error_memory(err);
    return maps_observe(&pass->maps, deed, &pass->marked, err);
}

static int kernel_try(struct pass *pass, uint32_t deed, struct error *err)
{
    return maps_try(&pass->maps, deed, &pass->seen, err);
}

static int deed_run(struct pass *pass, uint32_t index, kernel_visit *visit, CUdeviceptr marks,
                    struct error *err)
{
    const struct deed *deed = &pass->order->trace->capture->deeds.items[index];

    if (deed->kind == DEED_OPAQUE || pass->order->spared[index])
        return 0;
    if (deed->kind != DEED_KERNEL)
        return rig_launch(pass->rig, index, NULL, (struct manner){0}, err);
    if (sanitizer_direct(rig_function(pass->rig, deed->function), marks, err))
        return -1;
    return visit(pass, index, err);
}

/* Runs the deeds before END, with the patches setting MARKS. */
static int deeds_run(struct pass *pass, uint32_t end, kernel_visit *visit, CUdeviceptr marks,
                     struct error *err)
{
    struct progress progress = progress_new();
    int rc = 0;

    progress.verb = visit == kernel_observe ? "finding" : "refining";
    progress.subject = "footprints";
    for (uint32_t i = 0; !rc && i < end; i++, child_pulse()) {
        progress_update(&progress, i, end);
        rc = deed_run(pass, i, visit, marks, err);
    }
    progress_clear(&progress);
    return rc ? -1 : CU(err, cuCtxSynchronize);
}

static int findings_give(struct pass *pass, touch_array *touches, struct error *err)
{
    pass->order->status->untried = pass->maps.untried.count - pass->maps.tried;
    pass->order->status->cramped = pass->marker.cramped || pass->maps.cramped;
    if (array_append(touches, &pass->seen) || maps_give(&pass->maps, touches))
        return error_memory(err);
    return 0;
}

/* Where the Sanitizer API does not work, it may say nothing and leave the kernels as they are. */
static int blindness_check(struct pass *pass, struct error *err)
{
    const struct capture *capture = pass->order->trace->capture;

    if (pass->seen.count || pass->maps.any_used)
        return 0;
    for (uint32_t i = 0; i < capture->deeds.count; i++)
        if (capture->deeds.items[i].kind == DEED_KERNEL && !pass->order->spared[i] &&
            touches_add_arguments(&pass->moved, capture, i, ACCESS_READ))
            return error_memory(err);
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
            return backup_make(&pass->backup, &pass->maps.to_program, err);
    return 0;
}

int pass_observe(struct pass **made, const struct pass_order *order, touch_array *touches,
                 struct error *err)
{
    const struct trace *trace = order->trace;
    struct pass *pass = *made = zeroed_new(1, sizeof *pass);

    if (!pass)
        return error_memory(err);
    pass->order = order;
    if (driver_load(err) || sanitizer_open(err) || card_open(&pass->card, 0, err) ||
        !(pass->rig = rig_open(trace, NULL, err)) ||
        marker_open(&pass->marker, trace->capture, err) ||
        maps_open(&pass->maps, trace, order->code, pass->rig, &pass->marker, err) ||
        kernels_patch(pass, err) || backup_consider(pass, err) ||
        deeds_run(pass, trace->capture->deeds.count, kernel_observe, pass->marker.on, err) ||
        blindness_check(pass, err))
        return -1;
    return findings_give(pass, touches, err);
}

int pass_try(struct pass *pass, touch_array *touches, struct error *err)
{
    const index_array *untried = &pass->maps.untried;

    if ((pass->backup ? backup_restore(pass->backup, &pass->maps.to_program, err)
                      : rig_restore(pass->rig, err)) ||
        deeds_run(pass, untried->items[untried->count - 1] + 1, kernel_try, pass->marker.off, err))
        return -1;
    return findings_give(pass, touches, err);
}

int pass_check(struct error *err)
{
    return sanitizer_open(err);
}
