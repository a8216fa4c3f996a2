#include "record/launcher/collect.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "base/time.h"
#include "record/launcher/process.h"

static void absence_explain(const struct capture_request *request, uint32_t window,
                            struct warnings *warnings)
{
    if (*request->problem)
        warnings_add(warnings, "no capture: %.*s", (int)sizeof request->problem, request->problem);
    else if (request->claimed_window == window)
        warnings_add(warnings, "no capture: the program or its window ended in the middle of it");
    else if (request->declined_bytes)
        warnings_add(warnings,
                     "more streams are not tried, as that needs a capture of the %s in use on the "
                     "GPU; `weir record --capture` makes one",
                     size_show(request->declined_bytes).text);
    else if (request->due_window == window)
        warnings_add(warnings, "no capture: whenever it was due, a CUDA graph was being built");
    else if (request->window_steps && request->window_steps <= request->warm_up_steps)
        warnings_add(warnings,
                     "no capture: it was to begin after %u steps, and there were only %u; "
                     "--capture-after says when",
                     request->warm_up_steps, request->window_steps);
    else if (request->window_steps)
        warnings_add(warnings,
                     "no capture: the program ended after %u steps, before they were steady; "
                     "`weir record --capture --capture-after N` says when to begin",
                     request->window_steps);
    else if (request->steps != CAPTURE_WHOLE_WINDOW)
        warnings_add(warnings, "no capture: no steps were seen in time; name what "
                               "begins one with --step, or use `weir record --capture=all`");
    else
        warnings_add(warnings, "no capture: nothing was launched in the window, or its steps were "
                               "found too late; name what begins one with --step");
}

void capture_collect(struct manifest *manifest, const char *folder, uint32_t window,
                     const struct capture_request *request, bool scratch, struct warnings *warnings)
{
    struct error err = {0};
    char path[PATH_MAX];

    while (request && request->finishing && process_lives(request->pid))
        time_sleep(10 * NS_PER_MS);
    snprintf(path, sizeof path, "%s/" MANIFEST_FILE_FORMAT, folder, window);
    if (access(path, F_OK)) {
        if (request)
            absence_explain(request, window, warnings);
        return;
    }
    if (!manifest_read(manifest, path, &err)) {
        manifest->capture->home = scratch ? CHUNKS_IN_SCRATCH : CHUNKS_IN_SPOOL;
        manifest->capture->path = text_format("%s/" CHUNK_FILE_FORMAT, folder, (int)manifest->pid);
        return;
    }
    warnings_add(warnings, "no capture: %s", err.text);
    manifest_free(manifest);
}
