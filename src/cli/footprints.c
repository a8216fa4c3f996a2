/* weir footprints: finds and sums up the bytes that a capture's ops touch. */
#include "report/footprints.h"
#include "cli/subject.h"

enum {
    OPTION_JSON = 256
};

struct arguments {
    struct subject subject;
    const char *output;
    bool json;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;

    if (key == 'o')
        arguments->output = arg;
    else if (key == OPTION_JSON)
        arguments->json = true;
    else if (key == ARGP_KEY_ARG && !state->arg_num)
        arguments->subject.path = arg;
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
    struct arguments arguments = {0};
    struct subject *subject = &arguments.subject;

    if (cli_parse(&argp, argc, argv, 0, &arguments, err))
        return -1;
    subject->trace = cli_read_trace(subject->path, NULL, &subject->warnings, err);

    int rc = subject->trace ? footprints_need(subject, arguments.output, err) : -1;

    if (!rc && arguments.json)
        footprints_print_json(stdout, subject->trace, &subject->warnings);
    else if (!rc)
        rc = footprints_print(stdout, subject->trace, err);
    subject_close(subject);
    return rc;
}
