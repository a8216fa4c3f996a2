/* For a build without a CUDA toolkit. */
#include "record/launcher/probe.h"

int probe_measure(struct recording_cost *cost, const char *recorder, const char *cupti,
                  struct error *err)
{
    (void)cost, (void)recorder, (void)cupti;
    return error_set(err, STATUS_MISSING, "this weir was built without a CUDA toolkit");
}
