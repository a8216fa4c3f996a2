/* weir races */
#include "report/races.h"

#include "cli/common/input.h"
#include "cli/common/restart.h"
#include "cli/common/text_output.h"
#include "replay/verify/verify.h"

enum {
    OPTION_JSON = 0x100,
    OPTION_LIMIT,
    OPTION_NO_REPLAY,
    OPTION_STRICT,
};

enum {
    DEFAULT_LIMIT = 8
};

struct races_args {
    struct input input;
    struct recording recording;
    const char *output;
    uint32_t limit;
    bool json, no_replay, strict;
};

static const struct argp_option options[] = {
    {"limit", OPTION_LIMIT, "N", 0,
     "Find the delay, replay it and cost the fix for the first N races (default 8); the rest are "
     "listed",
     0},
    {"no-replay", OPTION_NO_REPLAY, NULL, 0, "Do not try the delays on this machine's GPU", 0},
    {"strict", OPTION_STRICT, NULL, 0, "Exit with status 1 for a possible race too", 0},
    {"output", 'o', "FILE", 0,
     "Write the trace with its footprints here, and leave TRACE alone (default for a program: "
     "weir-PID.sqlite)",
     0},
    {"json", OPTION_JSON, NULL, 0, "Print the results as one JSON object", 0},
    {0},
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct races_args *arguments = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->input;
        state->child_inputs[1] = &arguments->recording;
        return 0;
    case OPTION_LIMIT:
        arguments->limit = (uint32_t)cli_integer(state, "--limit", arg, 0, INT32_MAX);
        return 0;
    case OPTION_NO_REPLAY:
        arguments->no_replay = true;
        return 0;
    case OPTION_STRICT:
        arguments->strict = true;
        return 0;
    case OPTION_JSON:
        arguments->json = true;
        return 0;
    case 'o':
        *(arguments->recording.program ? &arguments->recording.output : &arguments->output) = arg;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {
    .options = options,
    .parser = option_parse,
    .args_doc = "TRACE" RECORDING_ARGS_DOC,
    .doc = "Reports the captured ops that touch the same bytes, one of them writing, with nothing "
           "to order them; and the waits that no data needs. TRACE comes from `weir record "
           "--capture`. The first run needs its GPU, and runs its code. The exit status is 1 for a "
           "race."
           "\vExamples:\n  weir races -- python train.py\n"
           "  weir races train.sqlite",
    .children = (const struct argp_child[]){{.argp = &input_argp}, {.argp = &recording_argp}, {0}},
};

/* The races stand without a replay, so WHY only tells why there was none. */
static void races_replay(struct races_args *arguments, struct races *races, struct error *why)
{
    struct input *input = &arguments->input;
    struct verification *verifications = zeroed_new(races->races.count, sizeof *verifications);
    const struct verifier verifier = {
        .model = input->model, .reference = VERIFY_SERIAL, .rank = -1};
    setting_array settings = {0};

    if (!races_list_replays(races, input->trace->capture, &settings, why) && settings.count) {
        if (arguments->no_replay)
            error_set(why, STATUS_INPUT, "--no-replay was given");
        else if (!why->status && !verify_settings(verifications, verifier, settings.items,
                                                  settings.count, &input->warnings, why))
            races_note_replays(races, verifications);
    }
    settings_free(&settings);
    free(verifications);
}

static int races_tell(struct races_args *arguments, struct races *races, struct error *err)
{
    struct input *input = &arguments->input;
    struct error why = {0};

    input->options.stated_order = true;
    if (input_load(input, err))
        return -1;
    /* It may start the command again, so it comes before all other work. */
    if (input->trace->capture && !arguments->no_replay)
        cli_make_room(input->trace->capture, &why);
    if (footprints_need(input, arguments->output, err) ||
        races_find(races, input->model, arguments->limit, err))
        return -1;
    races_replay(arguments, races, &why);

    const struct races_report report = {input->trace, races, why.status ? why.text : NULL,
                                        &input->warnings};
    FILE *text = text_output(arguments->json);

    if (text)
        races_print(&report, text);
    if (arguments->json)
        races_print_json(&report, stdout);
    return races_proven(races) || (arguments->strict && races->races.count) ? STATUS_FINDING
                                                                            : STATUS_OK;
}

int cmd_races(int argc, char **argv, struct error *err)
{
    struct races_args arguments = {.limit = DEFAULT_LIMIT};
    struct races races = {0};
    int rc = recording_parse(&arguments.recording, &argp, argc, argv, &arguments, err)
                 ?: recording_settle(&arguments.recording, err);

    if (!rc && recording_is_due(&arguments.recording))
        rc = input_record(&arguments.input, &arguments.recording, RECORDING_CAPTURE, arguments.json,
                          err);
    else if (!rc)
        rc = races_tell(&arguments, &races, err);
    races_free(&races);
    input_close(&arguments.input);
    return rc;
}
