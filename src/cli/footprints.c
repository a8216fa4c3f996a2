/* weir footprints: finds and sums up the bytes that a capture's ops touch. */
#include "report/footprints.h"
#include "cli/common/input.h"

enum {
    OPTION_JSON = 256
};

struct footprints_args {
    struct input input;
    const char *output;
    bool json;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct footprints_args *arguments = state->input;

    if (key == 'o')
        arguments->output = arg;
    else if (key == OPTION_JSON)
        arguments->json = true;
    else if (key == ARGP_KEY_ARG && !state->arg_num)
        arguments->input.path = arg;
    else if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "name a trace that was recorded with --capture");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp argp = {
    .options =
        (const struct argp_option[]){
            {"output", 'o', "FILE", .doc = "Leave TRACE alone, and write it with them to FILE"},
            {"json", OPTION_JSON, .doc = "Print the totals as JSON"},
            {0},
        },
    .parser = option_parse,
    .args_doc = "TRACE",
    .doc = "Find the bytes that each captured op reads and writes, and add them to the trace. This "
           "runs the captured code, once, on this GPU. Commands that need footprints do the same "
           "by themselves.\v"
           "Example:\n"
           "  weir footprints train.sqlite && weir sql train.sqlite footprint",
};

int cmd_footprints(int argc, char **argv, struct error *err)
{
    struct footprints_args arguments = {0};
    struct input *input = &arguments.input;

    if (cli_parse(&argp, argc, argv, 0, &arguments, err))
        return -1;
    input->trace = cli_read_trace(input->path, NULL, &input->warnings, err);

    int rc = input->trace ? footprints_need(input, arguments.output, err) : -1;

    if (!rc && arguments.json)
        footprints_print_json(stdout, input->trace, &input->warnings);
    else if (!rc)
        footprints_print(stdout, input->trace);
    input_close(input);
    return rc;
}
