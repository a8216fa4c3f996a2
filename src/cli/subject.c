#include "cli/subject.h"

#include "cli/restart.h"
#include "footprint/footprint.h"
#include "trace/capture/amend.h"
#include "trace/store.h"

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

static int footprints_make(struct subject *subject, bool amend, struct error *err)
{
    struct error refusal = {0};

    if (footprints_find(subject->trace, &subject->warnings, err))
        return -1;
    if (amend && capture_amend(subject->trace, &refusal))
        warnings_add(&subject->warnings,
                     "the footprints could not be added to %s (%s), and last for this run only: "
                     "`weir footprints TRACE -o COPY` keeps them",
                     subject->path, refusal.text);
    return 0;
}

int footprints_need(struct subject *subject, const char *output, struct error *err)
{
    const struct trace *trace = subject->trace;

    if (capture_need(trace, err) ||
        (!trace->capture->has_footprints && cli_make_room(trace->capture, err)))
        return -1;

    struct outfile *out = output ? subject_output_open(subject, output, err) : NULL;
    bool failed = (output && !out) ||
                  (!trace->capture->has_footprints && footprints_make(subject, !output, err)) ||
                  footprints_doubt(trace, &subject->warnings, err) ||
                  (out && trace_save(trace, out, err));

    outfile_close(out);
    return failed ? -1 : 0;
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
