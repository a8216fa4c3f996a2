/* --pin SEL: pageable copies run at the GPU's pinned rate, and asynchronous ones stop blocking the
 * host. */
#include <string.h>

#include "base/number.h"
#include "base/time.h"
#include "model/whatif/rewrite.h"

/* Makes the copy that COMMAND launches pinned, if it is pageable. */
static bool copy_pin(struct rewrite *rewrite, struct command *command)
{
    struct task *task = &rewrite->graph->tasks.items[command->operand];
    const struct shape *shape = task_shape(rewrite->graph, task);
    const struct gpu_profile *gpu = rewrite_gpu(rewrite, command->stream);
    bool uploads = shape->direction == DIRECTION_HTOD;
    int64_t bytes_per_s = uploads ? gpu->upload_bytes_per_s : gpu->download_bytes_per_s;

    if (task->kind != OP_COPY || !(shape->flags & SHAPE_PAGEABLE) ||
        (!uploads && shape->direction != DIRECTION_DTOH))
        return false;

    double pinned_ns = gpu->copy_latency_ns + (double)shape->bytes * NS_PER_S / MAX(bytes_per_s, 1);

    if (shape->bytes && pinned_ns < (double)task->duration_ns)
        task->duration_ns = (int64_t)pinned_ns;
    task->flags |= TASK_PINNED;
    if (!(command->flags & COMMAND_IMPLICIT))
        command->cost_ns = gpu->launch_ns;
    return true;
}

/* An asynchronous call blocks only because its memory is pageable; a synchronous one always does.
 */
int pin_apply(struct rewrite *rewrite, const struct change *change)
{
    const struct selection *selection = &rewrite->selection;
    const struct trace *trace = rewrite->trace;
    bool *pinned = zeroed_new(trace->calls.count, sizeof *pinned);
    bool any = false, freed = false, still_blocks = false;

    array_each (command, &rewrite->graph->commands) {
        bool selected = selection->ops ? command_matches(rewrite, command) > 0
                                       : command->kind == COMMAND_LAUNCH && command->call != NONE &&
                                             selection->calls[command->call];

        if (!selected || !copy_pin(rewrite, command))
            continue;
        any = true;
        if (command->call != NONE)
            pinned[command->call] = true;
    }
    array_each (command, &rewrite->graph->commands) {
        if (!command_syncs(command) || !pinned[command->call])
            continue;
        if (strstr(trace_name(trace, trace->calls.items[command->call].name), "Async")) {
            command_drop(command);
            freed = true;
        } else {
            still_blocks = true;
        }
    }
    free(pinned);
    if (!any)
        warnings_add(rewrite->warnings, "--pin changes nothing: '%s' has no pageable copy",
                     change->selector);
    if (freed)
        warnings_add(rewrite->warnings, "pinned copies return before they end, so the program must "
                                        "wait for one before it touches its buffer");
    if (still_blocks)
        warnings_add(rewrite->warnings,
                     "synchronous copies block the host even when pinned; --drop-sync on their "
                     "calls makes them asynchronous");
    return 0;
}
