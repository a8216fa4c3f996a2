#include "record/pickup.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/time.h"
#include "record/process.h"

static void absence_explain(const struct order *order, uint32_t window, struct warnings *warnings)
{
    if (*order->problem)
        warnings_add(warnings, "no capture: %.*s", (int)sizeof order->problem, order->problem);
    else if (order->claimed_window == window)
        warnings_add(warnings, "no capture: the program or its window ended in the middle of it");
    else if (order->steps != ORDER_WHOLE_WINDOW && order->steps_seen)
        warnings_add(warnings,
                     "no capture: it was to begin after %u steps, and there were only %u; "
                     "--capture-after says when",
                     order->after, order->steps_seen);
    else if (order->steps != ORDER_WHOLE_WINDOW)
        warnings_add(warnings, "no capture: no steps were seen while the program ran; name what "
                               "begins one with --step, or give --capture=all");
    else
        warnings_add(warnings, "no capture: nothing was launched in the window, or its steps were "
                               "found too late; name what begins one with --step");
}

void capture_pick_up(struct manifest *manifest, const char *folder, uint32_t window,
                     const struct order *order, bool scratch, struct warnings *warnings)
{
    struct error err = {0};
    char path[PATH_MAX];

    while (order && order->finishing && process_lives(order->pid))
        time_sleep(10 * NS_PER_MS);
    snprintf(path, sizeof path, "%s/" MANIFEST_FILE_FORMAT, folder, window);
    if (access(path, F_OK)) {
        if (order)
            absence_explain(order, window, warnings);
        return;
    }
    if (!manifest_read(manifest, path, &err)) {
        manifest->capture->home = scratch ? CHUNKS_IN_SCRATCH : CHUNKS_IN_SPOOL;
        if (asprintf(&manifest->capture->path, "%s/" HOARD_FILE_FORMAT, folder,
                     (int)manifest->pid) >= 0)
            return;
        manifest->capture->path = NULL;
        error_memory(&err);
    }
    warnings_add(warnings, "no capture: %s", err.text);
    manifest_free(manifest);
}
