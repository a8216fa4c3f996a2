#include "cli/common/input.h"

#include "cli/common/restart.h"
#include "model/sim/excerpt.h"
#include "replay/footprint/footprint.h"
#include "trace/capture/amend.h"
#include "trace/import/ranks/collectives.h"
#include "trace/store/store.h"

enum {
    OPTION_STEP = 0x1000,
    OPTION_KEEP_OVERHEAD,
    OPTION_GPU_PROFILE,
    OPTION_COMM,
    OPTION_ALL_STEPS,
};

enum {
    EXCERPT_FROM_OPS = 250000 /* fewer are simulated in a moment */
};

static const struct argp_option options[] = {
    {"step", OPTION_STEP, "SEL", .doc = CLI_STEP_HELP},
    {"keep-overhead", OPTION_KEEP_OVERHEAD, NULL, 0,
     "Answer for the program as it ran under the profiler, without subtracting what that cost", 0},
    {"gpu-profile", OPTION_GPU_PROFILE, "FILE", 0,
     "The GPU's costs, from `weir calibrate`, in place of the built-in ones", 0},
    {"comm", OPTION_COMM, "GLOB", 0, "Take these kernels for collectives too; may be repeated", 0},
    {"all-steps", OPTION_ALL_STEPS, NULL, 0,
     "Simulate every step of a long trace, and not only some of those that are alike", 0},
    {0},
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct input *input = state->input;
    struct error err = {0};

    switch (key) {
    case OPTION_STEP:
        input->step = arg;
        return 0;
    case OPTION_KEEP_OVERHEAD:
        input->options.keep_overhead = true;
        return 0;
    case OPTION_GPU_PROFILE:
        input->options.gpu_profile = arg;
        return 0;
    case OPTION_ALL_STEPS:
        input->all_steps = true;
        return 0;
    case OPTION_COMM:
        if (input->comm_count == MOST_COMM_GLOBS) {
            error_set(&err, STATUS_INPUT, "give --comm at most %d times", MOST_COMM_GLOBS);
            return cli_refuse(state, &err);
        }
        input->comm[input->comm_count++] = arg;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static error_t argument_parse(int key, char *arg, struct argp_state *state)
{
    struct input *input = state->input;
    struct error err = {0};

    if (key == ARGP_KEY_NO_ARGS) {
        error_set(&err, STATUS_INPUT, "name a trace, or a profile from PyTorch or Nsight Systems");
        return cli_refuse(state, &err);
    }
    if (key != ARGP_KEY_ARG)
        return option_parse(key, arg, state);
    if (input->path) {
        error_set(&err, STATUS_INPUT, "'%s' is a second trace: `weir import` joins several in one",
                  arg);
        return cli_refuse(state, &err);
    }
    input->path = arg;
    return 0;
}

const struct argp input_options_argp = {.options = options, .parser = option_parse};
const struct argp input_argp = {.options = options, .parser = argument_parse};

int input_record(const struct input *input, struct recording *recording, enum recording_need need,
                 bool json, struct error *err)
{
    const struct recording_request request = {need, input->step, input->options.keep_overhead,
                                              json};

    return recording_run(recording, &request, err);
}

int input_read(struct input *input, struct error *err)
{
    if (input->trace)
        return 0;
    input->trace = cli_read_trace(input->path, input->step, &input->warnings, err);
    return input->trace ? collectives_declare(input->trace, input->comm, input->comm_count, err)
                        : -1;
}

int input_load(struct input *input, struct error *err)
{
    if (input_read(input, err))
        return -1;
    input->model = model_new(input->trace, &input->options, &input->warnings, err);
    if (input->model)
        return 0;
    error_prefix(err, "%s", input->path);
    return -1;
}

static void model_close(struct input *input)
{
    model_free(input->model);
    trace_free(input->excerpt);
    input->model = NULL;
    input->excerpt = NULL;
}

/* Whether QUESTION got its answer from an excerpt. If not, INPUT is left without a model. */
static bool excerpt_ask(struct input *input, input_question *question, void *context)
{
    if (input->all_steps || input->trace->ops.count < EXCERPT_FROM_OPS ||
        !(input->excerpt = excerpt_new(input->trace)))
        return false;

    struct warnings earlier = {0};
    struct error failure = {0};

    warnings_merge(&earlier, &input->warnings, "");
    input->model = model_new(input->excerpt, &input->options, &input->warnings, &failure);
    if (input->model && !question(context, &failure)) {
        warnings_note(&input->warnings,
                      "%u steps were simulated in place of all %u; --all-steps simulates each",
                      excerpt_count_representatives(input->excerpt), input->trace->steps.count);
        warnings_free(&earlier);
        return true;
    }
    warnings_free(&input->warnings);
    input->warnings = earlier;
    warnings_note(&input->warnings, "every step was simulated: %s", failure.text);
    model_close(input);
    return false;
}

int input_ask(struct input *input, input_question *question, void *context, struct error *err)
{
    if (input_read(input, err))
        return -1;
    if (excerpt_ask(input, question, context))
        return 0;
    return input_load(input, err) ?: question(context, err);
}

struct outfile *input_output_open(const struct input *input, const char *path,
                                  enum output_format format, struct error *err)
{
    return output_open(path, format,
                       (const char *[]){input->path, input->options.gpu_profile, NULL}, err);
}

static int footprints_make(struct input *input, bool amend, struct error *err)
{
    struct error refusal = {0};

    if (footprints_find(input->trace, &input->warnings, err))
        return -1;
    if (amend && capture_amend(input->trace, &refusal))
        warnings_add(&input->warnings,
                     "the footprints could not be added to %s (%s), and last for this run only: "
                     "`weir footprints TRACE -o COPY` keeps them",
                     input->path, refusal.text);
    return 0;
}

int footprints_need(struct input *input, const char *output, struct error *err)
{
    const struct trace *trace = input->trace;

    if (capture_need(trace, err) ||
        (!trace->capture->has_footprints && cli_make_room(trace->capture, err)))
        return -1;

    struct outfile *out = output ? input_output_open(input, output, OUTPUT_TRACE, err) : NULL;
    bool failed = (output && !out) ||
                  (!trace->capture->has_footprints && footprints_make(input, !output, err));

    if (!failed)
        footprints_warn(trace, &input->warnings);
    failed = failed || (out && trace_save(trace, out, err));
    outfile_close(out);
    return failed ? -1 : 0;
}

void input_close(struct input *input)
{
    fflush(stdout); /* on a terminal, warnings stand below the results */
    warnings_print(&input->warnings);
    warnings_free(&input->warnings);
    model_close(input);
    trace_free(input->trace);
    input->trace = NULL;
}
