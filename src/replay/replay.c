/* Chooses which settings are on the GPU together, and takes them through their rounds. */
#include "replay/replay.h"

#include "base/number.h"
#include "base/time.h"
#include "replay/caveats.h"
#include "replay/rank.h"
#include "replay/room.h"
#include "replay/transcript.h"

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

struct session {
    const struct model *model;
    const struct replay_options *options;
    struct warnings *warnings;
    enum repertoire repertoire;
    struct survey *survey; /* shared */
    int64_t process_bytes;
    uint32_t rounds;
    /* The baseline, which stays, and then the batch. */
    struct trial trials[1 + BATCH_PROCESSES];
    size_t trial_count;
};

/* The graph to replay for SETTING, for the caller to free. */
static struct graph *graph_make(const struct session *session, const struct setting *setting,
                                struct error *err)
{
    return rank_graph_new(setting, session->model, session->options->rank, session->warnings, err);
}

/* A mistake in any setting is reported before the GPU is needed, and before its time is spent. */
static int settings_check(const struct session *session, const struct setting *settings,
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

static int trial_add(struct session *session, const struct setting *setting, struct error *err)
{
    struct graph *graph = graph_make(session, setting, err);

    session->trials[session->trial_count].repertoire = session->repertoire;
    return graph ? trial_open(&session->trials[session->trial_count++], session->model, graph,
                              session->survey, err)
                 : -1;
}

static bool batch_overflows(const struct session *session)
{
    int64_t processes = 0, commands = 0;

    for (size_t i = 0; i < session->trial_count; i++) {
        processes += session->trials[i].plan->processes.count;
        commands += session->trials[i].graph->commands.count;
    }
    return processes > MIN(BATCH_PROCESSES, session->survey->free_bytes / session->process_bytes) ||
           commands > BATCH_COMMANDS;
}

/* Opens trials for as many of the first COUNT settings as fit, and for one at least. */
static int batch_fill(struct session *session, const struct setting *settings, size_t count,
                      struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (trial_add(session, &settings[i], err))
            return -1;
        if (i && batch_overflows(session)) {
            trials_close(&session->trials[--session->trial_count], 1);
            break;
        }
    }
    return 0;
}

/* A round of each trial. Every other pass goes backwards, so that a steady drift cancels. */
static int pass_run(struct session *session, bool backwards, struct error *err)
{
    bool exclusive = session->survey->exclusive;

    for (size_t i = 0; i < session->trial_count; i++) {
        struct trial *trial = &session->trials[backwards ? session->trial_count - 1 - i : i];

        if ((exclusive && trials_start(trial, 1, err)) || trial_measure(trial, err))
            return -1;
        if (exclusive)
            trials_stop(trial, 1);
    }
    return 0;
}

/* The count of rounds does not depend on their scatter, which would bias the intervals. */
static int batch_run(struct session *session, struct error *err)
{
    if (!session->survey->exclusive && trials_start(session->trials, session->trial_count, err))
        return -1;

    int64_t start_ns = time_now_ns();

    if (pass_run(session, false, err))
        return -1;

    int64_t pass_ns = time_now_ns() - start_ns;

    if (!session->rounds)
        session->rounds = CLAMP(BATCH_NS / pass_ns, FEWEST_ROUNDS, MOST_ROUNDS);
    if ((session->rounds - 1) * (double)pass_ns > 3 * BATCH_NS)
        diagnostic_print("%u more rounds of %s each", session->rounds - 1,
                         duration_show(pass_ns).text);
    for (uint32_t round = 1; round < session->rounds; round++) {
        if (pass_run(session, round % 2, err))
            return -1;
    }
    return 0;
}

static int batch_answer(struct session *session, struct answer *answer, struct error *err)
{
    const struct trial *baseline = session->trials;
    const struct summary *partners =
        baseline->rounds.items + baseline->rounds.count - session->rounds;

    for (struct trial *trial = session->trials + 1; trial < session->trials + session->trial_count;
         trial++) {
        struct outcome outcome;

        outcome_of_rounds(&outcome, partners, trial->rounds.items, session->rounds,
                          &trial->intervals);
        if (array_push(&answer->changed, outcome))
            return error_memory(err);
        caveats_add(session->warnings, trial, false);
    }
    return 0;
}

/* Real kernels are timed one by one in a run of their own, as that slows them. */
static int trace_keep(struct session *session, struct answer *answer, const struct setting *setting,
                      struct error *err)
{
    const struct trial *last = &session->trials[session->trial_count - 1];

    if (trial_is_real(last)) {
        struct graph *graph = graph_make(session, setting, err);

        answer->trace = graph ? transcript_measure(session->model, graph, session->repertoire,
                                                   session->survey, err)
                              : NULL;
    } else {
        answer->trace = transcript_of(last, err);
    }
    return answer->trace ? 0 : -1;
}

/* A capture that fits on the card only once leaves room for one trial at a time. */
static int survey_take(struct session *session, struct error *err)
{
    struct survey *survey = session->survey = survey_new(session->model->trace, err);

    if (!survey)
        return -1;
    session->process_bytes = PROCESS_BYTES;
    if (session->repertoire != REPERTOIRE_STAND_INS) {
        session->process_bytes += room_bytes(session->model->trace->capture);
        survey->exclusive |= survey->free_bytes < 2 * session->process_bytes;
    }
    return 0;
}

static int session_run(struct session *session, struct answer *answer,
                       const struct setting *settings, size_t count, struct error *err)
{
    const struct setting unchanged = {0};
    struct trial *baseline = session->trials;

    if (settings_check(session, &unchanged, 1, err) ||
        settings_check(session, settings, count, err) || survey_take(session, err) ||
        trial_add(session, &unchanged, err))
        return -1;
    do {
        trials_close(baseline + 1, session->trial_count - 1);
        session->trial_count = 1;
        if (batch_fill(session, settings + answer->changed.count, count - answer->changed.count,
                       err) ||
            batch_run(session, err) || batch_answer(session, answer, err))
            return -1;
    } while (answer->changed.count < count);
    trials_stop(session->trials, session->trial_count);

    answer->kernels = trial_is_real(baseline) ? "real" : "stand-in";
    answer->rounds = session->rounds;
    snprintf(answer->gpu, sizeof answer->gpu, "%s", session->survey->name);
    outcome_of_rounds(&answer->baseline, baseline->rounds.items, baseline->rounds.items,
                      baseline->rounds.count, &baseline->intervals);
    caveats_add(session->warnings, baseline, true);
    if (session->options->want_trace &&
        trace_keep(session, answer, count ? &settings[count - 1] : &unchanged, err))
        return -1;
    return session->options->rank >= 0
               ? summary_of_recorded(&answer->recorded, baseline->graph, err)
               : summary_of_trace(&answer->recorded, session->model->trace, NULL, err);
}

/* Sets *FAULTED if the recorded schedule failed in a round with real ops. */
static int replay_try(struct session session, struct answer *answer, const struct setting *settings,
                      size_t count, bool *faulted, struct error *err)
{
    /* Asked for no change, it has only the baseline to measure. */
    bool unchanged = settings_change_nothing(settings, count);
    int rc = session_run(&session, answer, settings, unchanged ? 0 : count, err);

    if (!rc && unchanged && array_push(&answer->changed, answer->baseline))
        rc = error_memory(err);
    *faulted = session.trials->faulted;
    trials_close(session.trials, session.trial_count);
    shared_free(session.survey);
    return rc;
}

int replay_settings(struct answer *answer, const struct model *model,
                    const struct setting *settings, size_t count,
                    const struct replay_options *options, struct warnings *warnings,
                    struct error *err)
{
    struct session session = {
        .model = model,
        .options = options,
        .warnings = warnings,
        .repertoire = options->real ? REPERTOIRE_LOOPED : REPERTOIRE_STAND_INS,
        .rounds = options->rounds,
    };
    struct error first = {0};
    bool faulted;

    answer->engine = "replay";
    if (!replay_try(session, answer, settings, count, &faulted, &first))
        return 0;
    if (!faulted)
        return error_pass(err, &first);
    /* The program's addresses may repeat over more steps than were captured. */
    answer->changed.count = 0;
    session.repertoire = REPERTOIRE_CAPTURED;
    if (replay_try(session, answer, settings, count, &faulted, err)) {
        error_prefix(err, "the captured ops fail");
        return -1;
    }
    warnings_add(warnings,
                 "the captured steps fail when they are repeated, so only they were timed; a "
                 "capture of more steps times more. The failure: %s",
                 first.text);
    return 0;
}
