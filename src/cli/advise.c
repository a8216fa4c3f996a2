/* weir advise */
#include "base/text.h"
#include "cli/question.h"
#include "report/advice.h"

enum {
    OPTION_INDEPENDENT = 0x100,
    OPTION_REPLAY,
};

struct arguments {
    struct question question;
    bool replay;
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
    {.argp = &question_argp},
    {.argp = &question_replay_argp},
    {0},
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct error err = {0};

    switch (key) {
    case ARGP_KEY_INIT:
        question_share(state, children, &arguments->question);
        return 0;
    case OPTION_INDEPENDENT:
        if (setting_add(&arguments->question.setting, CHANGE_INDEPENDENT, arg, &err))
            return cli_refuse(state, &err);
        return 0;
    case OPTION_REPLAY:
        arguments->replay = true;
        return 0;
    case ARGP_KEY_END:
        if (arguments->question.replay_option && !arguments->replay)
            argp_error(state, "%s needs --replay", arguments->question.replay_option);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {
    .options = options,
    .parser = option_parse,
    .args_doc = "TRACE",
    .doc = "Simulates the changes that might help the program in TRACE, and ranks them by their "
           "gain: a CUDA graph, more or fewer streams, more queues, each blocking call removed, "
           "pinned copies, a faster host, and each top kernel made faster."
           "\vExample:\n  weir advise branches.sqlite --independent range:branch",
    .children = children,
};

static void option_print(FILE *out, const char *option, const char *value)
{
    if (value) {
        fprintf(out, " %s ", option);
        text_print_quoted(out, value);
    }
}

/* What makes another command load the same model, for the caller to free; NULL without memory. */
static char *subject_arguments_new(const struct subject *subject)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    fputs(*subject->path == '-' && subject->path[1] ? "./" : "", out);
    text_print_quoted(out, subject->path);
    option_print(out, "--step", subject->step);
    option_print(out, "--gpu-profile", subject->options.gpu_profile);
    fputs(subject->options.keep_overhead ? " --keep-overhead" : "", out);
    if (!fclose(out))
        return text;
    free(text);
    return NULL;
}

static int advice_confirm(struct question *question, const struct advice *advice, struct error *err)
{
    if (!advice->advised) {
        warnings_add(&question->subject.warnings, "nothing was replayed, as nothing is advised");
        return 0;
    }
    if (setting_expand(&advice->ideas.items->setting, &question->settings, err))
        return -1;
    return question_replay(question, false, err);
}

/* The other advice needs no GPU, and so does not fail for want of one. */
static void footprints_try(struct subject *subject)
{
    struct error err = {0};

    if (subject->trace->capture && footprints_need(subject, NULL, &err))
        warnings_add(&subject->warnings, "without footprints, more streams are only a guess: %s",
                     err.text);
}

static int advice_give(struct arguments *arguments, struct advice *advice, struct error *err)
{
    struct question *question = &arguments->question;
    struct subject *subject = &question->subject;

    if (subject_load(subject, err))
        return -1;
    footprints_try(subject);
    if (advice_find(advice, subject->model, &question->setting, &subject->warnings, err) ||
        (arguments->replay && advice_confirm(question, advice, err)))
        return -1;

    char *quoted = subject_arguments_new(subject);
    const struct advice_report report = {
        .model = subject->model,
        .advice = advice,
        .replayed = question->answer.changed.count ? &question->answer : NULL,
        .arguments = quoted,
        .warnings = &subject->warnings,
    };
    int rc = quoted ? (question->json ? advice_print_json : advice_print)(&report, stdout, err)
                    : error_memory(err);

    free(quoted);
    return rc;
}

int cmd_advise(int argc, char **argv, struct error *err)
{
    struct arguments arguments = {.question = QUESTION_BLANK};
    struct advice advice = {0};
    int rc = cli_parse(&argp, argc, argv, 0, &arguments, err);

    if (!rc)
        rc = advice_give(&arguments, &advice, err);
    advice_free(&advice);
    question_close(&arguments.question);
    return rc;
}
