/* Chooses which settings are on the GPU together, and takes them through their rounds. */
#include "replay/replay.h"

#include "base/number.h"
#include "base/time.h"
#include "gpu/phase.h"
#include "gpu/room.h"
#include "replay/plan/rank.h"
#include "replay/run/bounds.h"
#include "replay/run/caveats.h"
#include "replay/run/transcript.h"

/* Unless told otherwise, a batch runs as many rounds as fit this time, within the limits below. */
#define BATCH_NS (3 * NS_PER_S)

/* The GPU memory to allow for a process: its context and its buffers. */
#define PROCESS_BYTES (INT64_C(3) << 29)

enum {
    FEWEST_ROUNDS = 3,
    MOST_ROUNDS = 20,
    /* A batch is the settings that alternate with the baseline at one time. */
    BATCH_PROCESSES = 16,
    BATCH_COMMANDS = 8000000,
};

struct replay_session {
    const struct model *model;
    const struct replay_options *options;
    struct warnings *warnings;
    struct binding_options bindings;
    struct crop crop;
    struct gpu_costs *costs;
    struct replay_bounds bounds;
    int64_t process_bytes;
    uint32_t rounds;
    /* The baseline, which stays, and then the batch. */
    struct replay_run runs[1 + BATCH_PROCESSES];
    size_t run_count;
};

/* The graph to replay for SETTING, for the caller to free. */
static struct graph *graph_make(const struct replay_session *session, const struct setting *setting,
                                struct error *err)
{
    return rank_graph_new(setting, session->model, session->options->rank, session->warnings, err);
}

/* A mistake in any setting is reported before the GPU is needed, and before its time is spent. */
static int settings_check(const struct replay_session *session, const struct setting *settings,
                          size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        struct graph *graph = graph_make(session, &settings[i], err);

        if (!graph)
            return -1;
        graph_free(graph);
    }
    return 0;
}

static int run_add(struct replay_session *session, const struct setting *setting, struct error *err)
{
    struct graph *graph = graph_make(session, setting, err);

    session->runs[session->run_count].options = session->bindings;
    session->runs[session->run_count].crop =
        session->bindings.mode == KERNEL_MODE_STAND_INS ? NULL : &session->crop;
    return graph ? replay_run_open(&session->runs[session->run_count++], session->model, graph,
                                   session->costs, err)
                 : -1;
}

static bool batch_overflows(const struct replay_session *session)
{
    int64_t processes = 0, commands = 0;

    for (size_t i = 0; i < session->run_count; i++) {
        processes += session->runs[i].plan->processes.count;
        commands += session->runs[i].graph->commands.count;
    }
    return processes > MIN(BATCH_PROCESSES, session->costs->free_bytes / session->process_bytes) ||
           commands > BATCH_COMMANDS;
}

/* Opens runs for as many of the first COUNT settings as fit, and for one at least. */
static int batch_fill(struct replay_session *session, const struct setting *settings, size_t count,
                      struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (run_add(session, &settings[i], err))
            return -1;
        if (i && batch_overflows(session)) {
            replay_runs_close(&session->runs[--session->run_count], 1);
            break;
        }
    }
    return 0;
}

static bool runs_take_turns(const struct replay_session *session)
{
    return session->costs->exclusive && session->run_count > 1;
}

/* A round of each run. Every other pass goes backwards, so that a steady drift cancels. */
static int pass_run(struct replay_session *session, bool backwards, struct error *err)
{
    bool exclusive = runs_take_turns(session);

    for (size_t i = 0; i < session->run_count; i++) {
        struct replay_run *run = &session->runs[backwards ? session->run_count - 1 - i : i];

        if (exclusive && replay_runs_start(run, 1, err))
            return -1;
        phase_enter("timing a round");
        if (replay_run_measure(run, err))
            return -1;
        if (exclusive)
            replay_runs_stop(run, 1);
    }
    return 0;
}

/* The count of rounds does not depend on their scatter, which would bias the intervals. */
static int batch_run(struct replay_session *session, struct error *err)
{
    if (!runs_take_turns(session) && replay_runs_start(session->runs, session->run_count, err))
        return -1;

    int64_t start_ns = time_now_ns();

    if (pass_run(session, false, err))
        return -1;

    int64_t pass_ns = time_now_ns() - start_ns;

    if (!session->rounds)
        session->rounds = CLAMP(BATCH_NS / pass_ns, FEWEST_ROUNDS, MOST_ROUNDS);
    if ((session->rounds - 1) * (double)pass_ns > 3 * BATCH_NS) {
        phase_leave();
        diagnostic_print("%u more rounds of %s each", session->rounds - 1,
                         duration_show(pass_ns).text);
    }
    for (uint32_t round = 1; round < session->rounds; round++) {
        if (pass_run(session, round % 2, err))
            return -1;
    }
    return 0;
}

static int batch_answer(struct replay_session *session, struct answer *answer, struct error *err)
{
    const struct replay_run *baseline = session->runs;
    const struct summary *partners =
        baseline->rounds.items + baseline->rounds.count - session->rounds;

    for (struct replay_run *run = session->runs + 1; run < session->runs + session->run_count;
         run++) {
        struct outcome outcome;

        outcome_of_rounds(&outcome, partners, run->rounds.items, session->rounds, &run->intervals);
        if (replay_bounds_widen(&outcome, &session->bounds, session->model, baseline, run, err))
            return -1;
        array_push(&answer->changed, outcome);
        caveats_add(session->warnings, run, false);
    }
    return 0;
}

/* Real kernels are timed one by one in a run of their own, as that slows them. */
static int trace_keep(struct replay_session *session, struct answer *answer,
                      const struct setting *setting, struct error *err)
{
    const struct replay_run *last = &session->runs[session->run_count - 1];

    if (replay_run_is_real(last)) {
        struct graph *graph = graph_make(session, setting, err);

        answer->trace = graph ? transcript_measure(session->model, graph, session->bindings.mode,
                                                   session->costs, err)
                              : NULL;
    } else {
        answer->trace = transcript_of(last, err);
    }
    return answer->trace ? 0 : -1;
}

/* A capture that fits on the GPU only once leaves room for one run at a time. Its steps are
 * repeated only if there is also room for a copy of what they change, as a restore from the trace
 * takes seconds. AT_ONCE is how many runs should run side by side. */
static int costs_take(struct replay_session *session, int at_once, struct error *err)
{
    const struct trace *trace = session->model->trace;
    struct gpu_costs *costs = session->costs = gpu_costs_new(trace, err);

    if (!costs)
        return -1;
    session->process_bytes = PROCESS_BYTES;
    if (session->bindings.mode == KERNEL_MODE_STAND_INS)
        return 0;
    session->process_bytes += room_bytes(trace->capture);
    costs->exclusive |= costs->free_bytes < at_once * session->process_bytes;

    /* A process makes its copy only in half of the memory that is free. */
    int64_t backup_bytes = 2 * room_backup_bytes(trace->capture);

    costs->cramped = costs->free_bytes <
                     (costs->exclusive ? 1 : at_once) * (session->process_bytes + backup_bytes);
    session->bindings.repeated = !costs->cramped;
    if (!costs->cramped)
        session->process_bytes += backup_bytes;
    return 0;
}

/* Takes from the unchanged graph what holds for all settings. */
static int baseline_examine(struct replay_session *session, struct answer *answer,
                            struct error *err)
{
    struct graph *graph = graph_make(session, &(struct setting){0}, err);
    int rc = 0;

    if (!graph)
        return -1;
    session->crop = bindings_crop(graph, session->bindings);
    if (session->options->rank >= 0)
        rc = summary_of_recorded(&answer->recorded, graph, err);
    else
        summary_of_trace(&answer->recorded, session->model->trace, NULL);
    graph_free(graph);
    return rc;
}

static int session_run(struct replay_session *session, struct answer *answer,
                       const struct setting *settings, size_t count, struct error *err)
{
    const struct setting unchanged = {0};
    struct replay_run *baseline = session->runs;

    if (settings_check(session, &unchanged, 1, err) ||
        settings_check(session, settings, count, err) || costs_take(session, count ? 2 : 1, err) ||
        baseline_examine(session, answer, err) || run_add(session, &unchanged, err) ||
        replay_bounds_init(&session->bounds, session->model, baseline, err))
        return -1;
    do {
        replay_runs_close(baseline + 1, session->run_count - 1);
        session->run_count = 1;
        if (batch_fill(session, settings + answer->changed.count, count - answer->changed.count,
                       err) ||
            batch_run(session, err) || batch_answer(session, answer, err))
            return -1;
    } while (answer->changed.count < count);
    replay_runs_stop(session->runs, session->run_count);

    answer->kernels = replay_run_is_real(baseline) ? "real" : "stand-in";
    answer->rounds = session->rounds;
    snprintf(answer->gpu, sizeof answer->gpu, "%s", session->costs->name);
    outcome_of_rounds(&answer->baseline, baseline->rounds.items, baseline->rounds.items,
                      baseline->rounds.count, &baseline->intervals);
    if (replay_bounds_widen(&answer->baseline, &session->bounds, session->model, baseline, baseline,
                            err))
        return -1;
    caveats_add(session->warnings, baseline, true);
    if (session->options->want_trace &&
        trace_keep(session, answer, count ? &settings[count - 1] : &unchanged, err))
        return -1;
    return 0;
}

/* Sets *FAULTED if the recorded schedule failed in a round with real ops. */
static int replay_try(struct replay_session session, struct answer *answer,
                      const struct setting *settings, size_t count, bool *faulted,
                      struct error *err)
{
    /* Asked for no change, it has only the baseline to measure. */
    bool unchanged = settings_change_nothing(settings, count);
    int rc = session_run(&session, answer, settings, unchanged ? 0 : count, err);

    if (!rc && unchanged)
        array_push(&answer->changed, answer->baseline);
    *faulted = session.runs->faulted;
    replay_runs_close(session.runs, session.run_count);
    free(session.costs);
    phase_leave();
    return rc;
}

int replay_settings(struct answer *answer, const struct model *model,
                    const struct setting *settings, size_t count,
                    const struct replay_options *options, struct warnings *warnings,
                    struct error *err)
{
    struct replay_session session = {
        .model = model,
        .options = options,
        .warnings = warnings,
        .bindings.mode = options->real ? KERNEL_MODE_CAPTURED : KERNEL_MODE_STAND_INS,
        .rounds = options->rounds,
    };
    struct error first = {0};
    bool faulted;

    answer->engine = "replay";
    if (!replay_try(session, answer, settings, count, &faulted, &first))
        return 0;
    if (!faulted)
        return error_pass(err, &first);
    answer->changed.count = 0;
    session.bindings.mode = KERNEL_MODE_FIRST_STEP;
    if (replay_try(session, answer, settings, count, &faulted, err)) {
        error_prefix_kind(err, ERROR_CAPTURE, "the captured ops fail");
        return -1;
    }
    warnings_add(warnings,
                 "only the first captured step runs its real kernels, as a later one fails on its "
                 "results, which may be nondeterministic or come from stand-ins: %s",
                 first.text);
    return 0;
}
