#include "record/launcher/record.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/cpu_contention.h"
#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "record/convert/convert.h"
#include "record/launcher/collect.h"
#include "record/launcher/folder.h"
#include "record/launcher/locate.h"
#include "record/launcher/notices.h"
#include "record/launcher/probe.h"
#include "record/launcher/process.h"
#include "record/launcher/remote.h"

#define NEVER INT64_MAX
#define CHECK_NS (100 * NS_PER_MS)
/* A job's other processes may be only starting when the first is done with its steps. */
#define LATECOMER_NS NS_PER_S
#define END_GRACE_NS (10 * NS_PER_S)

struct launcher {
    const struct record_options *options;
    char recorder[PATH_MAX];
    struct folder folder;
    struct program program;
    uint32_t windows; /* opened so far */
    bool open, probed;
    bool ended_by_us;
    int64_t open_at_ns, close_at_ns, check_at_ns;
    struct notices notices;
    struct cpu_contention host;
    int listener;
    int waiting; /* the client that wants to hear when the window has closed, or -1 */
    struct error failure;
};

int record_set_marker(struct record_options *options, const char *selector, struct error *err)
{
    /* The recorder sees kernels' mangled names, within which only a part can be matched. */
    static const struct {
        const char *prefix, *padding;
        enum step_marker marker;
    } kinds[] = {{"range:", "", MARKER_RANGE},
                 {"kernel:", "*", MARKER_KERNEL},
                 {"call:", "", MARKER_CALL},
                 {"at:", "", MARKER_AT},
                 {"func:", "", MARKER_FUNC}};
    struct control *control = &options->control;

    for (size_t i = 0; i < LENGTH(kinds) && !strchr(selector, '&'); i++) {
        if (!strncasecmp(selector, kinds[i].prefix, strlen(kinds[i].prefix)) &&
            strlen(selector) < sizeof control->pattern) {
            control->marker = kinds[i].marker;
            snprintf(control->pattern, sizeof control->pattern, "%s%s%s", kinds[i].padding,
                     selector + strlen(kinds[i].prefix), kinds[i].padding);
            return 0;
        }
    }
    return error_set(err, STATUS_INPUT,
                     "to find steps in a running program, --step takes one range:, kernel:, call:, "
                     "at: or func: term");
}

static void host_note(struct trace *trace, const struct cpu_contention *host)
{
    if (host->cpus)
        trace_set_meta(trace, CONTENTION_CPUS_KEY, "%" PRId64, host->cpus);
    for (int i = 0; i < CONTENTION_COUNTS && host->percent[i]; i++)
        trace_set_meta(trace, cpu_contention_keys[i], "%" PRId64, host->percent[i]);
}

/* Returns where the trace went: "" if there was nothing to put in one, NULL on failure. */
static const char *window_store(const struct record_options *options, spool_array *spools,
                                const struct folder *folder, const struct cpu_contention *host,
                                uint32_t window, struct error *err)
{
    struct warnings warnings = {0};
    struct manifest manifest = {0};
    struct trace *trace = NULL;
    const char *path = NULL;

    /* Later windows share chunks with this one. */
    capture_collect(&manifest, folder->path, window, folder->capture,
                    !folder->keep && folder->control->mode != WINDOW_WAIT, &warnings);

    if (folder->control->markers_ignored)
        warnings_add(&warnings, "weir.window() is ignored, as this command chose its own window: "
                                "plain `weir record` follows it");

    int rc = spools_convert(&trace, spools, folder->control, window, &manifest, &warnings, err);

    if (!rc && trace)
        host_note(trace, host);
    if (!rc) {
        warnings_print(&warnings);
        path = trace ? options->store(options->context, trace, window, err) : "";
    }
    warnings_free(&warnings);
    manifest_free(&manifest);
    trace_free(trace);
    return path;
}

static void cost_measure(struct launcher *launcher, const spool_array *spools)
{
    struct error err = {0};

    array_each (spool, spools) {
        if (launcher->probed || launcher->options->keep_overhead || !spool->header.opened)
            continue;
        launcher->probed = true;
        if (probe_measure(&launcher->folder.control->cost, launcher->recorder,
                          spool->header.cupti_path, &err))
            diagnostic_print("warning: the recorder's own cost could not be measured, so answers "
                             "will include it: %s",
                             err.text);
    }
}

static bool program_signal(struct launcher *launcher, const spool_array *spools, int number)
{
    bool lives = !launcher->program.ended;

    if (lives)
        kill(launcher->program.pid, number);
    array_each (spool, spools) {
        pid_t pid = (pid_t)spool->header.pid;

        if (!spool->header.ended && pid > 1 && pid != launcher->program.pid && process_lives(pid)) {
            kill(pid, number);
            lives = true;
        }
    }
    return lives;
}

/* A shell that started the recorded processes would not pass the signal on, so each gets it. */
static void program_end(struct launcher *launcher, const spool_array *spools)
{
    int64_t deadline_ns = time_now_ns() + END_GRACE_NS;

    program_attend(&launcher->program);
    launcher->ended_by_us = !launcher->program.ended;
    for (int number = SIGTERM; program_signal(launcher, spools, number);
         number = time_now_ns() > deadline_ns ? SIGKILL : 0) {
        time_sleep(10 * NS_PER_MS);
        program_attend(&launcher->program);
        if (number == SIGKILL)
            break;
    }
}

static void window_close(struct launcher *launcher, struct reply *reply)
{
    struct folder *folder = &launcher->folder;
    spool_array spools = {0};
    const char *path = NULL;

    launcher->open = false;
    launcher->open_at_ns = launcher->close_at_ns = NEVER;
    if (!folder_set_window(folder, 0, &reply->error) &&
        !spools_list(&spools, folder->path, &reply->error)) {
        if (launcher->options->end_program && !launcher->program.ended)
            program_end(launcher, &spools);
        cost_measure(launcher, &spools);
        if (folder->capture)
            *launcher->options->capture = *folder->capture;
        path = window_store(launcher->options, &spools, folder, &launcher->host, launcher->windows,
                            &reply->error);
    }
    if (path && *path && !realpath(path, reply->trace))
        snprintf(reply->trace, sizeof reply->trace, "%s", path);
    if (path && !folder->keep)
        folder->control->discarded = launcher->windows;
    array_each (spool, &spools) {
        if (path && !folder->keep)
            spool_discard(spool, launcher->windows);
        if (!path && spool->header.opened && !folder->keep) {
            folder->keep = true;
            diagnostic_print("the recording is kept in %s, for `weir record --from-spool`",
                             folder->path);
        }
    }
    spools_free(&spools);
    if (!path)
        error_pass(&launcher->failure, &reply->error);
    if (launcher->waiting >= 0)
        remote_reply(launcher->waiting, reply);
    launcher->waiting = -1;
}

static int window_begin(struct launcher *launcher, int64_t duration_ns, struct error *err)
{
    launcher->open = true;
    launcher->open_at_ns = NEVER;

    int rc = folder_set_window(&launcher->folder, ++launcher->windows, err);

    launcher->close_at_ns = duration_ns ? time_now_ns() + duration_ns : NEVER;
    return rc;
}

static void request_serve(struct launcher *launcher)
{
    struct remote_request request;
    struct reply reply = {0};
    int client = remote_accept(launcher->listener, &request);

    if (client < 0)
        return;
    if (request.action == REQUEST_STOP) {
        if (launcher->open)
            window_close(launcher, &reply);
        else
            error_set(&reply.error, STATUS_INPUT, "no window is open");
    } else if (launcher->options->control.mode != WINDOW_WAIT) {
        error_set(&reply.error, STATUS_INPUT, "the program was not recorded with --wait");
    } else if (launcher->open) {
        error_set(&reply.error, STATUS_INPUT, "a window is open already");
    } else if (!window_begin(launcher, request.duration_ns, &reply.error) && request.duration_ns) {
        launcher->waiting = client;
        return;
    }
    remote_reply(client, &reply);
}

/* A process that shows no loop, such as one that only starts the workers, is not waited for in the
 * steady state's window. */
static bool steps_are_over(const struct control *control, const spool_array *spools)
{
    bool any = false;

    array_each (spool, spools) {
        const struct spool_header *header = &spool->header;
        bool absent = control->mode == WINDOW_STEADY && (!header->steps_seen || header->ended);

        if (!header->steps_done && !absent)
            return false;
        any |= header->steps_done;
    }
    return any;
}

static void spools_check(struct launcher *launcher, int64_t now_ns)
{
    const struct control *control = &launcher->options->control;
    struct error ignored = {0}; /* closing the window will meet it again */
    spool_array spools = {0};

    if (!spools_list(&spools, launcher->folder.path, &ignored))
        notices_print(&launcher->notices, &launcher->folder, &spools, launcher->windows);
    if (window_counts_steps(control))
        launcher->close_at_ns = !ignored.status && steps_are_over(control, &spools)
                                    ? MIN(launcher->close_at_ns, now_ns + LATECOMER_NS)
                                    : NEVER;
    spools_free(&spools);
}

static void deadlines_serve(struct launcher *launcher)
{
    int64_t now_ns = time_now_ns();

    if (now_ns >= launcher->open_at_ns)
        window_begin(launcher, launcher->options->duration_ns, &launcher->failure);
    if (now_ns >= launcher->check_at_ns) {
        if (launcher->open)
            spools_check(launcher, now_ns);
        launcher->check_at_ns = now_ns + CHECK_NS;
    }
    if (now_ns >= launcher->close_at_ns)
        window_close(launcher, &(struct reply){0});
}

static void program_follow(struct launcher *launcher)
{
    for (program_attend(&launcher->program); !launcher->program.ended;
         program_attend(&launcher->program)) {
        struct pollfd sources[] = {{.fd = launcher->program.signals, .events = POLLIN},
                                   {.fd = launcher->listener, .events = POLLIN}};

        deadlines_serve(launcher);

        int64_t next_ns = MIN(launcher->open_at_ns, launcher->close_at_ns);
        int64_t left_ns = MIN(next_ns, launcher->check_at_ns) - time_now_ns();

        if (poll(sources, LENGTH(sources), (int)CLAMP(left_ns / NS_PER_MS + 1, 0, 1000)) > 0 &&
            sources[1].revents)
            request_serve(launcher);
    }
}

static int launcher_run(struct launcher *launcher, int *wait_status, struct error *err)
{
    const struct record_options *options = launcher->options;
    enum window_mode mode = options->control.mode;

    if (mode == WINDOW_TIMED)
        launcher->open_at_ns = time_now_ns() + options->after_ns;
    else if (mode != WINDOW_WAIT && window_begin(launcher, 0, err))
        return -1;
    launcher->folder.control->follows_markers = mode == WINDOW_WHOLE || mode == WINDOW_PROFILER;
    launcher->program.stdout_to_stderr = options->stdout_to_stderr;
    if ((options->rules && folder_add_rules(&launcher->folder, options->rules, err)) ||
        (options->capture && folder_add_capture(&launcher->folder, options->capture, err)) ||
        plan_job_give(options->plan, &launcher->folder, err) ||
        folder_export(&launcher->folder, launcher->recorder, err) ||
        program_start(&launcher->program, options->argv, err))
        return -1;
    if (mode == WINDOW_WAIT)
        diagnostic_print("waiting for `weir start %d`", getpid());
    program_follow(launcher);
    *wait_status = launcher->ended_by_us ? 0 : launcher->program.wait_status;
    if (options->rules)
        *options->rules = *launcher->folder.rules;
    plan_job_collect(options->plan, &launcher->folder, &launcher->failure);
    /* Signals stay held, so that a second Ctrl-C does not cost the trace. */
    if (launcher->open)
        window_close(launcher, &(struct reply){0});
    else if (!launcher->windows)
        diagnostic_print("no trace: the program ended before a window was opened");
    *err = launcher->failure;
    return err->status ? -1 : 0;
}

int record_program(const struct record_options *options, int *wait_status, struct error *err)
{
    struct launcher launcher = {
        .options = options, .open_at_ns = NEVER, .close_at_ns = NEVER, .waiting = -1};
    struct warnings warnings = {0};
    struct error deaf = {0};

    *wait_status = -1;
    if (recorder_check_alone(err) || recorder_locate(launcher.recorder, err))
        return -1;
    folders_report_orphans(&warnings);
    warnings_print(&warnings);
    warnings_free(&warnings);
    /* Once the program runs, this would slow it. */
    if (!options->keep_overhead)
        launcher.host = cpu_contention_measure();
    /* No signal that can be held leaves the folder behind. */
    program_prepare(&launcher.program);
    if (folder_create(&launcher.folder, options->spool_folder, &options->control, err)) {
        program_release(&launcher.program);
        return -1;
    }

    /* Only --wait cannot do without the socket. */
    bool needed = options->control.mode == WINDOW_WAIT;

    launcher.listener = remote_listen(needed ? err : &deaf);

    int rc = launcher.listener < 0 && needed ? -1 : launcher_run(&launcher, wait_status, err);

    if (launcher.listener >= 0)
        close(launcher.listener);
    folder_close(&launcher.folder);
    program_release(&launcher.program);
    return rc;
}

static int windows_recover(const struct record_options *options, spool_array *spools,
                           const struct folder *folder, struct error *err)
{
    uint32_t window = 1;
    bool stored = false;

    array_each (spool, spools)
        window = MAX(window, spool->header.opened);
    if (window <= folder->control->discarded)
        return error_set(err, STATUS_INPUT,
                         "the trace of %s was written already: delete the folder", folder->path);
    while (window > folder->control->discarded) {
        const char *path =
            window_store(options, spools, folder, &(struct cpu_contention){0}, window, err);
        uint32_t earlier = 0;

        if (!path)
            return -1;
        stored = stored || *path;
        array_each (spool, spools) {
            earlier = MAX(earlier, spool_window_before(spool, window));
            /* A header's losses are those of its last window. */
            if (spool->header.opened == window) {
                spool->header.dropped = spool->header.untimed = 0;
                spool->header.problem_claimed = 0;
            }
        }
        window = earlier;
    }
    return stored ? 0 : error_set(err, STATUS_INPUT, "%s holds no GPU work", folder->path);
}

int record_recover(const struct record_options *options, struct error *err)
{
    struct control control;
    spool_array spools = {0};
    struct folder folder = {.control = &control, .keep = true};
    int rc = -1;

    snprintf(folder.path, sizeof folder.path, "%s", options->spool_folder);
    if (!folder_read_control(folder.path, &control, err) && !spools_list(&spools, folder.path, err))
        rc = windows_recover(options, &spools, &folder, err);
    spools_free(&spools);
    return rc;
}
