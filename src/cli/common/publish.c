#include "cli/common/publish.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/time.h"
#include "cli/common/output.h"
#include "model/graph/steps/steps.h"
#include "model/sim/anchor.h"
#include "trace/capture/capture.h"
#include "trace/import/ranks/collectives.h"
#include "trace/store/store.h"

int trace_output_check(const char *path, char *const *program, struct error *err)
{
    return output_check(path, OUTPUT_TRACE, (const char *const *)program, err);
}

/* A mistake in --step must not cost the recording. */
static int steps_mark(struct trace *trace, const char *step, struct error *err)
{
    struct warnings warnings = {0};
    struct error refusal = {0};
    int rc = steps_find(trace, step, &warnings, step ? &refusal : err);

    if (rc && step) {
        warnings_add(&warnings, "--step is ignored: %s", refusal.text);
        rc = steps_find(trace, NULL, &warnings, err);
    }
    warnings_print(&warnings);
    warnings_free(&warnings);
    return rc;
}

static void captured_tell(const struct capture *capture)
{
    int64_t size_bytes = 0;

    array_each (chunk, &capture->chunks)
        size_bytes += chunk->size_bytes;
    diagnostic_print("captured %u ops, with %s of code and data that are not zeros or repeats",
                     capture->captured_ops.count, size_show(size_bytes).text);
}

static int file_write(const struct trace *trace, const char *path, char *const *program,
                      struct error *err)
{
    struct outfile *out = output_open(path, OUTPUT_TRACE, (const char *const *)program, err);
    int rc = out ? trace_save(trace, out, err) : -1;

    outfile_close(out);
    return rc;
}

/* Where the disk has no room for the capture, it may have for the timeline. */
static int file_publish(struct trace *trace, const char *path, char *const *program,
                        struct error *err)
{
    struct error refusal = {0};

    if (trace->capture) {
        if (!file_write(trace, path, program, &refusal)) {
            captured_tell(trace->capture);
            return 0;
        }
        diagnostic_print("warning: no capture: %s", refusal.text);
        capture_free(trace->capture);
        trace->capture = NULL;
    }
    return file_write(trace, path, program, err);
}

int trace_publish(struct trace *trace, const char *path, const char *step, char *const *program,
                  struct error *err)
{
    struct error unanchored = {0};

    recording_match_collectives(trace);
    if (steps_mark(trace, step, err))
        return -1;
    if (overhead_anchor(trace, &unanchored))
        diagnostic_print("warning: the recorder's cost is only estimated: %s", unanchored.text);
    if (file_publish(trace, path, program, err))
        return -1;
    diagnostic_print("wrote %s: %u ops, %u streams, %u steps", path, trace->ops.count,
                     trace->streams.count, trace->steps.count);
    return 0;
}

int status_pass_on(int wait_status)
{
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(WTERMSIG(wait_status), SIG_DFL);
    raise(WTERMSIG(wait_status));
    return 128 + WTERMSIG(wait_status);
}
