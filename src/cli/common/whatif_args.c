#include "cli/common/whatif_args.h"

#include <string.h>

#include "cli/common/restart.h"
#include "cli/common/text_output.h"
#include "model/whatif/predict.h"
#include "model/whatif/verdict.h"
#include "replay/real_kernels.h"
#include "trace/store/store.h"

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
#define WHATIF(kind, function, name, argument, help, ...)                                          \
    {name, OPTION_CHANGE + CHANGE_##kind, argument, 0, help, 0},
#include "model/whatif/whatif.def"
#undef WHATIF
    {NULL, 0, NULL, 0,
     "SEL is kernel:GLOB, range:GLOB, at:FILE:LINE, func:GLOB, operator:GLOB, stream:ID, device:N, "
     "rank:N, call:GLOB, host, comm or sql:CONDITION, or several joined by &.",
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
    struct whatif_args *whatif = state->input;
    struct error err = {0};

    switch (key) {
    case OPTION_JSON:
        whatif->json = true;
        return 0;
    case OPTION_STAND_IN:
        whatif->replay_option = "--stand-in";
        whatif->replay.stand_in = true;
        return 0;
    case OPTION_VERIFY:
        whatif->replay_option = "--verify";
        whatif->replay.verify = true;
        return 0;
    case OPTION_RANK:
        whatif->replay_option = "--rank";
        whatif->replay.rank = (int32_t)cli_integer(state, "--rank", arg, 0, INT32_MAX);
        return 0;
    case OPTION_ROUNDS:
        whatif->replay_option = "--rounds";
        whatif->replay.rounds = (uint32_t)cli_integer(state, "--rounds", arg, 1, ROUNDS_LIMIT);
        return 0;
    default:
        if (key < OPTION_CHANGE || key >= OPTION_CHANGE + CHANGE_KINDS)
            return ARGP_ERR_UNKNOWN;
        if (setting_add(&whatif->setting, key - OPTION_CHANGE, arg, &err))
            return cli_refuse(state, &err);
        return 0;
    }
}

static error_t common_parse(int key, char *arg, struct argp_state *state)
{
    struct whatif_args *whatif = state->input;

    if (key != ARGP_KEY_INIT)
        return option_parse(key, arg, state);
    state->child_inputs[0] = &whatif->input;
    return 0;
}

const struct argp whatif_argp = {
    .options = common_options,
    .parser = common_parse,
    .children = (const struct argp_child[]){{.argp = &input_argp}, {0}},
};
const struct argp whatif_changes_argp = {.options = change_options, .parser = option_parse};
const struct argp whatif_replay_argp = {.options = replay_options, .parser = option_parse};
const struct argp whatif_verify_argp = {.options = verify_options, .parser = option_parse};

const struct argp *whatif_live_argp(void)
{
    static struct argp_option options[LENGTH(change_options)];
    static const struct argp argp = {.options = options, .parser = option_parse};

    memcpy(options, change_options, sizeof options);
    for (struct argp_option *option = options; option->doc; option++) {
        if (option->name && !change_types[option->key - OPTION_CHANGE].live)
            option->flags |= OPTION_HIDDEN;
        if (!option->name && option != options)
            option->doc = "SEL is kernel:GLOB, range:GLOB, stream:ID, device:N, rank:N, call:GLOB "
                          "or host, or several joined by &.";
    }
    return &argp;
}

static const struct argp_child one_children[] = {
    {.argp = &whatif_argp},
    {.argp = &whatif_changes_argp},
    {0},
};

static error_t one_parse(int key, char *arg, struct argp_state *state)
{
    struct whatif_args *whatif = state->input;

    if (key == ARGP_KEY_INIT)
        whatif_share(state, one_children, whatif);
    else if (key == 'o')
        whatif->output = arg;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

const struct argp whatif_one_argp = {
    .options = output_options,
    .parser = one_parse,
    .children = one_children,
};

void whatif_share(struct argp_state *state, const struct argp_child *children,
                  struct whatif_args *whatif)
{
    for (size_t i = 0; children[i].argp; i++)
        state->child_inputs[i] = whatif;
}

/* Without a capture, applying the setting says what else would do. */
static int spreading_prepare(struct whatif_args *whatif, struct error *err)
{
    struct input *input = &whatif->input;

    array_each (setting, &whatif->settings)
        if (input->trace->capture &&
            (setting_spreads(setting, input->model) || setting_find(setting, CHANGE_OWN_STREAM)))
            return footprints_need(input, NULL, err);
    return 0;
}

static int settings_simulate(struct whatif_args *whatif, bool want_trace, struct error *err)
{
    struct input *input = &whatif->input;

    if (spreading_prepare(whatif, err) ||
        simulate_settings(&whatif->answer, input->model, whatif->settings.items,
                          whatif->settings.count, want_trace, &input->warnings, err))
        return -1;
    answer_add_warnings(&whatif->answer, input->model, &input->warnings);
    return 0;
}

static int settings_ask(void *context, struct error *err)
{
    struct whatif_args *whatif = context;

    answer_free(&whatif->answer);
    whatif->answer = (struct answer){0};
    array_each (setting, &whatif->settings)
        if (setting_check_excerpt(setting, whatif->input.model, err))
            return -1;
    return settings_simulate(whatif, false, err);
}

int whatif_simulate(struct whatif_args *whatif, bool want_trace, struct error *err)
{
    if (want_trace)
        return input_load(&whatif->input, err) ?: settings_simulate(whatif, true, err);
    return input_ask(&whatif->input, settings_ask, whatif, err);
}

static int settings_replay(struct whatif_args *whatif, struct error *err)
{
    struct input *input = &whatif->input;
    const setting_array *settings = &whatif->settings;
    setting_array all = settings_with_extremes(settings->items, settings->count);
    int rc = replay_settings(&whatif->answer, input->model, all.items, all.count, &whatif->replay,
                             &input->warnings, err);

    array_free(&all);
    if (rc)
        return -1;
    answer_fold_extremes(&whatif->answer, settings->items, settings->count);
    return alternatives_cover(&whatif->answer, input->model, settings->items, settings->count, err);
}

static int kernels_prepare(struct whatif_args *whatif, struct error *err)
{
    struct input *input = &whatif->input;

    if (cli_make_room(input->trace->capture, err) || spreading_prepare(whatif, err) ||
        (real_kernels_need_footprints(&whatif->replay, &whatif->settings) &&
         footprints_need(input, NULL, err)))
        return -1;
    return real_kernels_prepare(&whatif->answer, input->model, &whatif->settings, &whatif->replay,
                                &input->warnings, err);
}

int whatif_replay(struct whatif_args *whatif, bool want_trace, struct error *err)
{
    struct input *input = &whatif->input;
    struct replay_options *options = &whatif->replay;

    options->want_trace = want_trace;
    if (!input->model && input_load(input, err))
        return -1;
    if (real_kernels_choose(options, input->trace, &whatif->settings, &input->warnings, err) ||
        (options->real ? kernels_prepare : spreading_prepare)(whatif, err) ||
        settings_replay(whatif, err)) {
        size_t length = strlen(err->text);

        if (options->real && err->kind == ERROR_CAPTURE)
            snprintf(err->text + length, sizeof err->text - length,
                     "; --stand-in replays without the capture");
        return -1;
    }
    answer_add_warnings(&whatif->answer, input->model, &input->warnings);
    return 0;
}

static int run_save(const struct whatif_args *whatif, struct outfile *out, struct error *err)
{
    struct trace *trace = whatif->answer.trace;
    char *changes = setting_text(whatif->settings.items);

    trace_set_meta(trace, "changes", "%s", changes);
    free(changes);
    return trace_save(trace, out, err);
}

static int answer_one(struct whatif_args *whatif, whatif_engine *engine, struct error *err)
{
    struct outfile *out = NULL;
    int rc = -1;

    if (setting_expand(&whatif->setting, &whatif->settings, err))
        return -1;
    if (whatif->settings.count != 1)
        return error_set(err, STATUS_INPUT, "give each change one value: `weir sweep` takes lists");
    if (whatif->output) {
        out = input_output_open(&whatif->input, whatif->output, OUTPUT_TRACE, err);
        if (!out)
            return -1;
    }
    if (!engine(whatif, out, err) && !(out && run_save(whatif, out, err)))
        rc = whatif_print(whatif, prediction_print, prediction_print_json, err);
    outfile_close(out);
    return rc;
}

int whatif_command(const struct argp *argp, whatif_engine *engine, int argc, char **argv,
                   struct error *err)
{
    struct whatif_args whatif = WHATIF_ARGS_BLANK;
    int rc = cli_parse(argp, argc, argv, 0, &whatif, err);

    if (!rc)
        rc = answer_one(&whatif, engine, err);
    whatif_close(&whatif);
    return rc;
}

int whatif_print(const struct whatif_args *whatif, prediction_printer *print_text,
                 prediction_printer *print_json, struct error *err)
{
    const struct prediction prediction = {
        .model = whatif->input.model,
        .answer = &whatif->answer,
        .settings = whatif->settings.items,
        .warnings = &whatif->input.warnings,
    };
    FILE *text = text_output(whatif->json);

    if ((text && print_text(&prediction, text, err)) ||
        (whatif->json && print_json(&prediction, stdout, err)))
        return -1;
    array_each (verification, &whatif->answer.verifications)
        if (!verification_passed(verification))
            return STATUS_FINDING;
    return STATUS_OK;
}

void whatif_close(struct whatif_args *whatif)
{
    answer_free(&whatif->answer);
    settings_free(&whatif->settings);
    setting_free(&whatif->setting);
    input_close(&whatif->input);
}
