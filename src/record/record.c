#include "record/record.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "record/convert/convert.h"
#include "record/folder.h"
#include "record/locate.h"
#include "record/pickup.h"
#include "record/probe.h"
#include "record/process.h"
#include "record/remote.h"
#include "record/stacks.h"

#define NEVER INT64_MAX
#define STEPS_CHECK_NS NS_PER_S

struct session {
    const struct record_options *options;
    char recorder[PATH_MAX];
    struct folder folder;
    struct program program;
    uint32_t windows; /* opened so far */
    bool open, probed;
    bool steps_were_done;
    int64_t open_at_ns, close_at_ns;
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
    } kinds[] = {
        {"range:", "", MARKER_RANGE}, {"kernel:", "*", MARKER_KERNEL}, {"call:", "", MARKER_CALL}};
    struct control *control = &options->control;

    for (size_t i = 0; i < LENGTH(kinds) && !strchr(selector, '&'); i++) {
        if (text_starts(selector, kinds[i].prefix) && strlen(selector) < sizeof control->pattern) {
            control->marker = kinds[i].marker;
            snprintf(control->pattern, sizeof control->pattern, "%s%s%s", kinds[i].padding,
                     selector + strlen(kinds[i].prefix), kinds[i].padding);
            return 0;
        }
    }
    return error_set(
        err, STATUS_INPUT,
        "with --skip, --steps or --capture, --step takes one range:, kernel: or call: term");
}

/* Returns where the trace went: "" if there was nothing to put in one, NULL on failure. */
static const char *window_store(const struct record_options *options, spool_array *spools,
                                const struct folder *folder, uint32_t window, struct error *err)
{
    struct warnings warnings = {0};
    struct manifest manifest = {0};
    struct trace *trace = NULL;
    const char *path = NULL;

    /* Later windows share chunks with this one. */
    capture_pick_up(&manifest, folder->path, window, folder->order,
                    !folder->keep && folder->control->mode != WINDOW_WAIT, &warnings);

    int rc = spools_convert(&trace, spools, folder->control, window, &manifest, &warnings, err);

    if (!rc && trace && stacks_attach(trace, folder->path, &warnings))
        rc = error_memory(err);
    if (!rc) {
        warnings_print(&warnings);
        path = trace ? options->store(options->context, trace, window, err) : "";
    }
    warnings_free(&warnings);
    manifest_free(&manifest);
    trace_free(trace);
    return path;
}

static void cost_measure(struct session *session, const spool_array *spools)
{
    struct error err = {0};

    array_each (spool, spools) {
        if (session->probed || session->options->keep_overhead || !spool->header.opened)
            continue;
        session->probed = true;
        if (probe_measure(&session->folder.control->cost, session->recorder,
                          spool->header.cupti_path, &err))
            diagnostic_print("warning: the recorder's own cost could not be measured, so answers "
                             "will include it: %s",
                             err.text);
    }
}

static void window_close(struct session *session, struct reply *reply)
{
    struct folder *folder = &session->folder;
    spool_array spools = {0};
    const char *path = NULL;

    session->open = false;
    session->open_at_ns = session->close_at_ns = NEVER;
    if (!folder_set_window(folder, 0, &reply->error) &&
        !spools_list(&spools, folder->path, &reply->error)) {
        cost_measure(session, &spools);
        path = window_store(session->options, &spools, folder, session->windows, &reply->error);
    }
    if (path && *path && !realpath(path, reply->trace))
        snprintf(reply->trace, sizeof reply->trace, "%s", path);
    if (path && !folder->keep)
        folder->control->discarded = session->windows;
    array_each (spool, &spools) {
        if (path && !folder->keep)
            spool_discard(spool, session->windows);
        if (!path && spool->header.opened && !folder->keep) {
            folder->keep = true;
            diagnostic_print("the recording is kept in %s, for `weir record --from-spool`",
                             folder->path);
        }
    }
    spools_free(&spools);
    if (!path)
        error_pass(&session->failure, &reply->error);
    if (session->waiting >= 0)
        remote_reply(session->waiting, reply);
    session->waiting = -1;
}

static int window_begin(struct session *session, int64_t duration_ns, struct error *err)
{
    session->open = true;
    session->open_at_ns = NEVER;

    int rc = folder_set_window(&session->folder, ++session->windows, err);

    session->close_at_ns = duration_ns ? time_now_ns() + duration_ns : NEVER;
    return rc;
}

static void request_serve(struct session *session)
{
    struct request request;
    struct reply reply = {0};
    int client = remote_accept(session->listener, &request);

    if (client < 0)
        return;
    if (request.action == REQUEST_STOP) {
        if (session->open)
            window_close(session, &reply);
        else
            error_set(&reply.error, STATUS_INPUT, "no window is open");
    } else if (session->options->control.mode != WINDOW_WAIT) {
        error_set(&reply.error, STATUS_INPUT, "the program was not recorded with --wait");
    } else if (session->open) {
        error_set(&reply.error, STATUS_INPUT, "a window is open already");
    } else if (!window_begin(session, request.duration_ns, &reply.error) && request.duration_ns) {
        session->waiting = client;
        return;
    }
    remote_reply(client, &reply);
}

/* Whether every process has done its steps, now and at the check before: a job's other processes
 * may be only starting. */
static bool steps_are_over(struct session *session)
{
    struct error ignored = {0}; /* closing the window will meet it again */
    spool_array spools = {0};
    bool done = !spools_list(&spools, session->folder.path, &ignored) && spools.count;
    bool were_done = session->steps_were_done;

    array_each (spool, &spools)
        done = done && spool->header.steps_done;
    spools_free(&spools);
    session->steps_were_done = done;
    return done && were_done;
}

static void deadlines_serve(struct session *session)
{
    int64_t now_ns = time_now_ns();

    if (now_ns >= session->open_at_ns)
        window_begin(session, session->options->duration_ns, &session->failure);
    if (now_ns < session->close_at_ns)
        return;
    if (session->options->control.mode == WINDOW_STEPS && !steps_are_over(session))
        session->close_at_ns = now_ns + STEPS_CHECK_NS;
    else
        window_close(session, &(struct reply){0});
}

static void program_follow(struct session *session)
{
    for (program_attend(&session->program); !session->program.ended;
         program_attend(&session->program)) {
        struct pollfd sources[] = {{.fd = session->program.signals, .events = POLLIN},
                                   {.fd = session->listener, .events = POLLIN}};

        deadlines_serve(session);

        int64_t left_ns = MIN(session->open_at_ns, session->close_at_ns) - time_now_ns();

        if (poll(sources, LENGTH(sources), (int)CLAMP(left_ns / NS_PER_MS + 1, 0, 1000)) > 0 &&
            sources[1].revents)
            request_serve(session);
    }
}

static int session_run(struct session *session, int *wait_status, struct error *err)
{
    const struct record_options *options = session->options;
    enum window_mode mode = options->control.mode;

    if (mode == WINDOW_TIMED)
        session->open_at_ns = time_now_ns() + options->after_ns;
    else if (mode != WINDOW_WAIT && window_begin(session, 0, err))
        return -1;
    if (mode == WINDOW_STEPS)
        session->close_at_ns = time_now_ns() + STEPS_CHECK_NS;
    if ((options->rules && folder_add_rules(&session->folder, options->rules, err)) ||
        (options->order && folder_add_order(&session->folder, options->order, err)) ||
        folder_export(&session->folder, session->recorder, err) ||
        program_start(&session->program, options->argv, err))
        return -1;
    if (mode == WINDOW_WAIT)
        diagnostic_print("waiting for `weir start %d`", getpid());
    program_follow(session);
    *wait_status = session->program.wait_status;
    if (options->rules)
        *options->rules = *session->folder.rules;
    /* Signals stay held, so that a second Ctrl-C does not cost the trace. */
    if (session->open)
        window_close(session, &(struct reply){0});
    else if (!session->windows)
        diagnostic_print("no trace: the program ended before a window was opened");
    *err = session->failure;
    return err->status ? -1 : 0;
}

int record_program(const struct record_options *options, int *wait_status, struct error *err)
{
    struct session session = {
        .options = options, .open_at_ns = NEVER, .close_at_ns = NEVER, .waiting = -1};
    struct warnings warnings = {0};
    struct error deaf = {0};

    *wait_status = -1;
    if (getenv("CUDA_INJECTION64_PATH"))
        return error_set(err, STATUS_INPUT,
                         "CUDA_INJECTION64_PATH is set, so another tool is recording already, and "
                         "CUPTI serves only one");
    if (recorder_locate(session.recorder, err))
        return -1;
    folders_report_orphans(&warnings);
    warnings_print(&warnings);
    warnings_free(&warnings);
    /* No signal that can be held leaves the folder behind. */
    program_prepare(&session.program);
    if (folder_create(&session.folder, options->spool_folder, &options->control, err)) {
        program_release(&session.program);
        return -1;
    }

    /* Only --wait cannot do without the socket. */
    bool needed = options->control.mode == WINDOW_WAIT;

    session.listener = remote_listen(needed ? err : &deaf);

    int rc = session.listener < 0 && needed ? -1 : session_run(&session, wait_status, err);

    if (session.listener >= 0)
        close(session.listener);
    folder_close(&session.folder);
    program_release(&session.program);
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
        const char *path = window_store(options, spools, folder, window, err);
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
