#include "cli/question.h"

#include "cli/kernels.h"
#include "model/simulate.h"
#include "model/verdict.h"
#include "trace/store.h"

enum {
    OPTION_JSON = 0x1100,
    OPTION_STAND_IN,
    OPTION_VERIFY,
    OPTION_RANK,
    OPTION_ROUNDS,
    OPTION_CHANGE, /* plus an enum change_kind */
};

enum {
    ROUNDS_LIMIT = 10000
};

static const struct argp_option common_options[] = {
    {"json", OPTION_JSON, NULL, 0, "Print the results as one JSON object", 0},
    {0},
};

static const struct argp_option output_options[] = {
    {"output", 'o', "FILE", 0, "Write the changed run as a trace, which every command reads", 0},
    {0},
};

static const struct argp_option change_options[] = {
    {NULL, 0, NULL, 0, "Changes, which combine:", 1},
    {"streams", OPTION_CHANGE + CHANGE_STREAMS, "N", 0,
     "Run on N streams a device: fold the recorded ones, or spread what is independent", 0},
    {"merge", OPTION_CHANGE + CHANGE_MERGE, "A,B,...", 0, "Make these streams one", 0},
    {"independent", OPTION_CHANGE + CHANGE_INDEPENDENT, "SEL", 0,
     "Your word that these ranges do not depend on each other, for --streams to spread", 0},
    {"delay", OPTION_CHANGE + CHANGE_DELAY, "SEL=TIME", 0, "Wait this long before each match", 0},
    {"scale", OPTION_CHANGE + CHANGE_SCALE, "SEL=FACTOR", 0, "Multiply the matches' durations", 0},
    {"graph", OPTION_CHANGE + CHANGE_GRAPH, NULL, 0, "Launch each step as a CUDA graph", 0},
    {"workers", OPTION_CHANGE + CHANGE_WORKERS, "N", 0, "Run N copies of the worker", 0},
    {"as", OPTION_CHANGE + CHANGE_AS, "KIND", 0,
     "What those workers are: threads, gil-threads or processes", 0},
    {"devices", OPTION_CHANGE + CHANGE_DEVICES, "N", 0, "Spread those workers over N GPUs", 0},
    {"queues", OPTION_CHANGE + CHANGE_QUEUES, "N", 0,
     "Use N hardware queues, as CUDA_DEVICE_MAX_CONNECTIONS does", 0},
    {"priority", OPTION_CHANGE + CHANGE_PRIORITY, "SEL=P", 0,
     "Give the matches' streams this priority; lower runs first", 0},
    {"drop-sync", OPTION_CHANGE + CHANGE_DROP_SYNC, "SEL", 0, "Remove these host waits", 0},
    {"pin", OPTION_CHANGE + CHANGE_PIN, "SEL", 0, "Make these copies use pinned memory", 0},
    {"no-pdl", OPTION_CHANGE + CHANGE_NO_PDL, NULL, 0,
     "Let no kernel start before its stream's previous one ends", 0},
    {NULL, 0, NULL, 0,
     "SEL is kernel:GLOB, range:GLOB, stream:ID, device:N, rank:N, call:GLOB, host or "
     "sql:CONDITION, or several joined by &.",
     2},
    {0},
};

static const struct argp_option replay_options[] = {
    {"stand-in", OPTION_STAND_IN, NULL, 0,
     "Replay stand-ins that take each kernel's time and share of the SMs, even if the trace has a "
     "capture",
     0},
    {"rank", OPTION_RANK, "N", 0, "Replay only this rank of a distributed job", 0},
    {"rounds", OPTION_ROUNDS, "N", 0,
     "Time N rounds of each setting; more rounds narrow the bounds", 0},
    {0},
};

static const struct argp_option verify_options[] = {
    {"verify", OPTION_VERIFY, NULL, 0,
     "Check that the captured steps leave the program's own memory, bit for bit", 0},
    {0},
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct question *question = state->input;
    struct error err = {0};

    switch (key) {
    case OPTION_JSON:
        question->json = true;
        return 0;
    case OPTION_STAND_IN:
        question->replay_option = "--stand-in";
        question->stand_in = true;
        return 0;
    case OPTION_VERIFY:
        question->replay_option = "--verify";
        question->verify = true;
        return 0;
    case OPTION_RANK:
        question->replay_option = "--rank";
        question->replay.rank = (int32_t)cli_integer(state, "--rank", arg, 0, INT32_MAX);
        return 0;
    case OPTION_ROUNDS:
        question->replay_option = "--rounds";
        question->replay.rounds = (uint32_t)cli_integer(state, "--rounds", arg, 1, ROUNDS_LIMIT);
        return 0;
    default:
        if (key < OPTION_CHANGE || key >= OPTION_CHANGE + CHANGE_KINDS)
            return ARGP_ERR_UNKNOWN;
        if (setting_add(&question->setting, key - OPTION_CHANGE, arg, &err))
            return cli_refuse(state, &err);
        return 0;
    }
}

static error_t common_parse(int key, char *arg, struct argp_state *state)
{
    struct question *question = state->input;

    if (key != ARGP_KEY_INIT)
        return option_parse(key, arg, state);
    state->child_inputs[0] = &question->subject;
    return 0;
}

const struct argp question_argp = {
    .options = common_options,
    .parser = common_parse,
    .children = (const struct argp_child[]){{.argp = &subject_argp}, {0}},
};
const struct argp question_changes_argp = {.options = change_options, .parser = option_parse};
const struct argp question_replay_argp = {.options = replay_options, .parser = option_parse};
const struct argp question_verify_argp = {.options = verify_options, .parser = option_parse};

static const struct argp_child one_children[] = {
    {.argp = &question_argp},
    {.argp = &question_changes_argp},
    {0},
};

static error_t one_parse(int key, char *arg, struct argp_state *state)
{
    struct question *question = state->input;

    if (key == ARGP_KEY_INIT)
        question_share(state, one_children, question);
    else if (key == 'o')
        question->output = arg;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

const struct argp question_one_argp = {
    .options = output_options,
    .parser = one_parse,
    .children = one_children,
};

void question_share(struct argp_state *state, const struct argp_child *children,
                    struct question *question)
{
    for (size_t i = 0; children[i].argp; i++)
        state->child_inputs[i] = question;
}

/* Without a capture, applying the setting says what else would do. */
static int spreading_prepare(struct question *question, struct error *err)
{
    struct subject *subject = &question->subject;

    array_each (setting, &question->settings)
        if (subject->trace->capture && setting_spreads(setting, subject->model))
            return footprints_need(subject, NULL, err);
    return 0;
}

int question_simulate(struct question *question, bool want_trace, struct error *err)
{
    struct subject *subject = &question->subject;

    if (spreading_prepare(question, err) ||
        simulate_settings(&question->answer, subject->model, question->settings.items,
                          question->settings.count, want_trace, &subject->warnings, err))
        return -1;
    answer_review(&question->answer, subject->model, &subject->warnings);
    return 0;
}

int question_replay(struct question *question, bool want_trace, struct error *err)
{
    struct subject *subject = &question->subject;

    question->replay.want_trace = want_trace;
    if (kernels_choose(question, err) || spreading_prepare(question, err))
        return -1;
    if ((question->replay.real && kernels_prepare(question, err)) ||
        replay_settings(&question->answer, subject->model, question->settings.items,
                        question->settings.count, &question->replay, &subject->warnings, err))
        return kernels_fail(question, err);
    answer_review(&question->answer, subject->model, &subject->warnings);
    return 0;
}

static int run_save(const struct question *question, struct outfile *out, struct error *err)
{
    struct trace *trace = question->answer.trace;
    char *changes = setting_text(question->settings.items);
    bool failed = !changes || trace_set_meta(trace, "changes", "%s", changes);

    free(changes);
    return failed ? error_memory(err) : trace_save(trace, out, err);
}

static int answer_one(struct question *question, question_engine *engine, struct error *err)
{
    struct outfile *out = NULL;
    int rc = -1;

    if (setting_expand(&question->setting, &question->settings, err))
        return -1;
    if (question->settings.count != 1)
        return error_set(err, STATUS_INPUT, "give each change one value: `weir sweep` takes lists");
    if (question->output) {
        out = subject_output_open(&question->subject, question->output, err);
        if (!out)
            return -1;
    }
    if (!subject_load(&question->subject, err) && !engine(question, out, err) &&
        !(out && run_save(question, out, err)))
        rc = question_print(question, question->json ? prediction_print_json : prediction_print,
                            err);
    outfile_close(out);
    return rc;
}

int question_command(const struct argp *argp, question_engine *engine, int argc, char **argv,
                     struct error *err)
{
    struct question question = QUESTION_BLANK;
    int rc = cli_parse(argp, argc, argv, 0, &question, err);

    if (!rc)
        rc = answer_one(&question, engine, err);
    question_close(&question);
    return rc;
}

int question_print(const struct question *question, prediction_printer *printer, struct error *err)
{
    const struct prediction prediction = {
        .model = question->subject.model,
        .answer = &question->answer,
        .settings = question->settings.items,
        .warnings = &question->subject.warnings,
    };

    if (printer(&prediction, stdout, err))
        return -1;
    array_each (verification, &question->answer.verifications)
        if (!verification_passed(verification))
            return STATUS_FINDING;
    return STATUS_OK;
}

void question_close(struct question *question)
{
    answer_free(&question->answer);
    settings_free(&question->settings);
    setting_free(&question->setting);
    subject_close(&question->subject);
}
