/* --no-pdl: turns off programmatic dependent launch, by which a kernel starts before the previous
 * one on its stream has ended. */
#include "model/whatif/rewrite.h"

int no_pdl_apply(struct rewrite *rewrite, const struct change *change)
{
    bool any = false;

    (void)change;
    array_each (task, &rewrite->graph->tasks) {
        any |= task->flags & TASK_OVERLAPPED;
        task->flags &= ~TASK_OVERLAPPED;
    }
    if (!any)
        warnings_add(rewrite->warnings,
                     "--no-pdl changes nothing: no op overlaps the one before it on its stream");
    return 0;
}
