/* weir advise */
#include "base/text.h"
#include "cli/common/text_output.h"
#include "cli/common/whatif_args.h"
#include "model/whatif/predict.h"
#include "report/advice.h"

enum {
    OPTION_INDEPENDENT = 0x100,
    OPTION_REPLAY,
};

struct advise_args {
    struct whatif_args whatif;
    struct recording recording;
    bool replay;
    struct advice advice;
};

static const struct argp_option options[] = {
    {"independent", OPTION_INDEPENDENT, "SEL", 0,
     "Your word that these ranges do not depend on each other, so that they may go on more streams "
     "(default: ask a capture's footprints; without one, guess from ranges that repeat)",
     0},
    {"replay", OPTION_REPLAY, NULL, 0, "Also measure the first advice on this machine's GPU", 0},
    {0},
};

static const struct argp_child children[] = {
    {.argp = &whatif_argp},
    {.argp = &whatif_replay_argp},
    {.argp = &recording_output_argp},
    {0},
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct advise_args *arguments = state->input;
    struct error err = {0};

    switch (key) {
    case ARGP_KEY_INIT:
        whatif_share(state, children, &arguments->whatif);
        state->child_inputs[2] = &arguments->recording;
        return 0;
    case OPTION_INDEPENDENT:
        if (setting_add(&arguments->whatif.setting, CHANGE_INDEPENDENT, arg, &err))
            return cli_refuse(state, &err);
        return 0;
    case OPTION_REPLAY:
        arguments->replay = true;
        return 0;
    case ARGP_KEY_END:
        if (arguments->whatif.replay_option && !arguments->replay)
            argp_error(state, "%s needs --replay", arguments->whatif.replay_option);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {
    .options = options,
    .parser = option_parse,
    .args_doc = "TRACE" RECORDING_ARGS_DOC,
    .doc = "Simulates the changes that might help the program in TRACE, and ranks them by their "
           "gain: a CUDA graph, more or fewer streams, more queues, each blocking call removed, "
           "pinned copies, and half the time for the host, its costliest ranges, the top kernels "
           "and copies, and communication. Then it tries the best of them together."
           "\vExamples:\n  weir advise -- python train.py\n  weir advise branches.sqlite "
           "--independent range:branch",
    .children = children,
};

static void option_print(FILE *out, const char *option, const char *value)
{
    if (value) {
        fprintf(out, " %s ", option);
        text_print_quoted(out, value);
    }
}

/* What makes another command load the same model, for the caller to free. */
static char *input_arguments_new(const struct input *input)
{
    struct text_buffer buffer;
    FILE *out = text_buffer_open(&buffer);

    fputs(*input->path == '-' && input->path[1] ? "./" : "", out);
    text_print_quoted(out, input->path);
    option_print(out, "--step", input->step);
    option_print(out, "--gpu-profile", input->options.gpu_profile);
    fputs(input->options.keep_overhead ? " --keep-overhead" : "", out);
    return text_buffer_close(&buffer);
}

static int advice_confirm(struct whatif_args *whatif, const struct advice *advice,
                          struct error *err)
{
    if (!advice->advised) {
        warnings_add(&whatif->input.warnings, "nothing was replayed, as nothing is advised");
        return 0;
    }
    if (setting_expand(&advice->ideas.items->setting, &whatif->settings, err))
        return -1;
    return whatif_replay(whatif, false, err);
}

/* The other advice needs no GPU, and so does not fail for want of one. */
static void footprints_try(struct input *input)
{
    struct error err = {0};

    if (input->trace->capture && footprints_need(input, NULL, &err))
        warnings_add(&input->warnings, "without footprints, more streams are only a guess: %s",
                     err.text);
}

static int advice_ask(void *context, struct error *err)
{
    struct advise_args *arguments = context;
    struct input *input = &arguments->whatif.input;
    struct advice *advice = &arguments->advice;

    advice_free(advice);
    *advice = (struct advice){0};
    footprints_try(input);
    if (setting_check_excerpt(&arguments->whatif.setting, input->model, err) ||
        advice_find(advice, input->model, &arguments->whatif.setting, &input->warnings, err))
        return -1;
    array_each (idea, &advice->ideas)
        if (idea->state != IDEA_REFUSED && setting_check_excerpt(&idea->setting, input->model, err))
            return -1;
    return 0;
}

static int advice_give(struct advise_args *arguments, struct error *err)
{
    struct whatif_args *whatif = &arguments->whatif;
    struct input *input = &whatif->input;
    const struct advice *advice = &arguments->advice;

    input->all_steps |= arguments->replay;
    if (input_ask(input, advice_ask, arguments, err) ||
        (arguments->replay && advice_confirm(whatif, advice, err)))
        return -1;

    char *quoted = input_arguments_new(input);
    const struct advice_report report = {
        .model = input->model,
        .advice = advice,
        .replayed = whatif->answer.changed.count ? &whatif->answer : NULL,
        .arguments = quoted,
        .warnings = &input->warnings,
    };
    FILE *text = text_output(whatif->json);

    if (text)
        advice_print(&report, text);
    if (whatif->json)
        advice_print_json(&report, stdout);
    free(quoted);
    return 0;
}

int cmd_advise(int argc, char **argv, struct error *err)
{
    struct advise_args arguments = {.whatif = WHATIF_ARGS_BLANK};
    int rc = recording_parse(&arguments.recording, &argp, argc, argv, &arguments, err)
                 ?: recording_settle(&arguments.recording, err);

    if (!rc && recording_is_due(&arguments.recording))
        rc = input_record(&arguments.whatif.input, &arguments.recording, RECORDING_PACE_AND_CAPTURE,
                          arguments.whatif.json, err);
    else if (!rc)
        rc = advice_give(&arguments, err);
    advice_free(&arguments.advice);
    whatif_close(&arguments.whatif);
    return rc;
}
