#include "cli/subject.h"

enum {
    OPTION_STEP = 0x1000,
    OPTION_KEEP_OVERHEAD,
    OPTION_GPU_PROFILE,
};

static const struct argp_option options[] = {
    {"step", OPTION_STEP, "SEL", .doc = CLI_STEP_HELP},
    {"keep-overhead", OPTION_KEEP_OVERHEAD, NULL, 0,
     "Answer for the program as it ran under the profiler, without subtracting what that cost", 0},
    {"gpu-profile", OPTION_GPU_PROFILE, "FILE", 0,
     "The GPU's costs, from `weir calibrate`, in place of the built-in ones", 0},
    {0},
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct subject *subject = state->input;

    switch (key) {
    case OPTION_STEP:
        subject->step = arg;
        return 0;
    case OPTION_KEEP_OVERHEAD:
        subject->options.keep_overhead = true;
        return 0;
    case OPTION_GPU_PROFILE:
        subject->options.gpu_profile = arg;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static error_t argument_parse(int key, char *arg, struct argp_state *state)
{
    struct subject *subject = state->input;
    struct error err = {0};

    if (key == ARGP_KEY_NO_ARGS) {
        error_set(&err, STATUS_INPUT, "name a trace, or a profile from PyTorch or Nsight Systems");
        return cli_refuse(state, &err);
    }
    if (key != ARGP_KEY_ARG)
        return option_parse(key, arg, state);
    if (subject->path) {
        error_set(&err, STATUS_INPUT, "'%s' is a second trace: `weir import` joins several in one",
                  arg);
        return cli_refuse(state, &err);
    }
    subject->path = arg;
    return 0;
}

const struct argp subject_options_argp = {.options = options, .parser = option_parse};
const struct argp subject_argp = {.options = options, .parser = argument_parse};

int subject_load(struct subject *subject, struct error *err)
{
    subject->trace = cli_read_trace(subject->path, subject->step, &subject->warnings, err);
    if (!subject->trace)
        return -1;
    subject->model = model_new(subject->trace, &subject->options, &subject->warnings, err);
    if (subject->model)
        return 0;
    error_prefix(err, "%s", subject->path);
    return -1;
}

struct outfile *subject_output_open(const struct subject *subject, const char *path,
                                    struct error *err)
{
    return cli_output_open(
        path, (const char *[]){subject->path, subject->options.gpu_profile, NULL}, err);
}

void subject_close(struct subject *subject)
{
    fflush(stdout); /* on a terminal, warnings stand below the results */
    warnings_print(&subject->warnings);
    warnings_free(&subject->warnings);
    model_free(subject->model);
    trace_free(subject->trace);
    subject->model = NULL;
    subject->trace = NULL;
}
