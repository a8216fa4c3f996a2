/* weir-workload decode: the counterpart of torch/decode.py, with no interpreter and so without its
 * lock.
 */
#include "workloads/decode/run.h"

static const double CONTENTION_BELOW = 0.95; /* threads' throughput over processes' */

static const char *const kind_names[] = {
    [WORKERS_AS_THREADS] = "threads", [WORKERS_AS_PROCESSES] = "processes", NULL};

enum {
    OPTION_CONTEXT = OPTION_OWN,
    OPTION_GRAPH,
    OPTION_WORKERS,
    OPTION_AS,
    OPTION_DEVICES,
    OPTION_COMPARE,
};

struct decode_arguments {
    struct decode_options decode;
    int workers;
    enum worker_mode kind;
    bool compare;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct decode_arguments *options = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->decode.run;
        state->child_inputs[1] = &options->decode.sizes;
        return 0;
    case OPTION_CONTEXT:
        options->decode.context = option_integer(state, "--context", arg, 1, 1 << 20);
        return 0;
    case OPTION_GRAPH:
        options->decode.graph = true;
        return 0;
    case OPTION_WORKERS:
        options->workers = option_integer(state, "--workers", arg, 1, WORKERS_MAX);
        return 0;
    case OPTION_AS:
        options->kind = option_choice(state, "--as", arg, kind_names);
        return 0;
    case OPTION_DEVICES:
        options->decode.devices = option_integer(state, "--devices", arg, 1, 1024);
        return 0;
    case OPTION_COMPARE:
        options->compare = true;
        return 0;
    case ARGP_KEY_END:
        if (!options->workers)
            options->workers = options->compare ? 2 : 1;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {
    .options =
        (const struct argp_option[]){
            {"context", OPTION_CONTEXT, "N", 0, "Tokens that attention sees", 0},
            {"graph", OPTION_GRAPH, NULL, 0, "Launch each step as one CUDA graph", 0},
            {"workers", OPTION_WORKERS, "N", 0, "Copies of the model, each with a stream", 0},
            {"as", OPTION_AS, "KIND", 0, "threads or processes", 0},
            {"devices", OPTION_DEVICES, "N", 0, "GPUs; worker i uses GPU i mod N", 0},
            {"compare", OPTION_COMPARE, NULL, 0, "Run one worker, N threads and N processes", 0},
            {0},
        },
    .parser = option_parse,
    .doc = "Decodes tokens with a LLaMA-like fp16 model, as one worker, N threads or N processes.\v"
           "Defaults: --hidden 512 --layers 8 --heads 8 --batch 32 --context 64\n"
           "  --vocabulary 32000 --workers 1 (2 with --compare) --as threads --devices 1\n"
           "  --steps 200 --warmup 20 --rounds 1 --seed 1\n\n"
           "Example:\n  weir-workload decode --compare --workers 4",
    .children = (const struct argp_child[]){{.argp = &run_argp}, {.argp = &model_argp}, {0}},
};

static void decode_run_print(const char *title, const struct decode_run *run)
{
    printf("%s: ", title);
    figures_print(&run->total);
    for (int i = 0; i < run->timing.workers; i++) {
        printf("  worker %d on GPU %d: ", i, i % run->options->devices);
        figures_print(&run->workers[i]);
    }
}

/* Writes members of the object that is open. */
static void decode_run_write(const struct decode_run *run, struct json *json)
{
    figures_write(&run->total, json);
    json_string(json, "as", kind_names[run->kind]);
    json_open_array(json, "workers");
    for (int i = 0; i < run->timing.workers; i++) {
        json_open_object(json, NULL);
        figures_write(&run->workers[i], json);
        json_integer(json, "device", i % run->options->devices);
        json_integer(json, "checksum", run->checksums[i]);
        json_close_object(json);
    }
    json_close_array(json);
}

/* In what follows, JSON is NULL for text. */

static void note_report(const char *note, struct json *json)
{
    if (json)
        json_string(json, NULL, note);
    else
        printf("note: %s\n", note);
}

static void notes_report(const struct decode_arguments *options, struct json *json)
{
    bool processes = options->compare || options->kind == WORKERS_AS_PROCESSES;

    if (json)
        json_open_array(json, "notes");
    if (options->decode.devices > 1)
        note_report(NOTE_SEVERAL_GPUS, json);
    if (processes && options->workers > options->decode.devices)
        note_report("this assumes no MPS: processes that share a GPU take turns on it", json);
    if (json)
        json_close_array(json);
}

enum {
    ONE,
    THREADS,
    PROCESSES,
    RUNS
};

static void comparison_report(const struct decode_run runs[RUNS], struct json *json)
{
    static const char *const keys[RUNS] = {"one", "threads", "processes"};
    double threads_over_one = runs[THREADS].total.steps_per_s / runs[ONE].total.steps_per_s;
    double processes_over_one = runs[PROCESSES].total.steps_per_s / runs[ONE].total.steps_per_s;
    double threads_over_processes = threads_over_one / processes_over_one;
    bool contention = threads_over_processes < CONTENTION_BELOW;

    if (json) {
        for (int i = 0; i < RUNS; i++) {
            json_open_object(json, keys[i]);
            decode_run_write(&runs[i], json);
            json_close_object(json);
        }
        json_real(json, "threads_over_one", threads_over_one);
        json_real(json, "processes_over_one", processes_over_one);
        json_real(json, "threads_over_processes", threads_over_processes);
        json_boolean(json, "contention", contention);
        return;
    }
    for (int i = 0; i < RUNS; i++)
        decode_run_print(i == ONE ? "one worker" : keys[i], &runs[i]);
    printf("threads / one worker:   %.2f\n", threads_over_one);
    printf("processes / one worker: %.2f\n", processes_over_one);
    printf("threads / processes:    %.2f\n", threads_over_processes);
    if (contention)
        printf("verdict: contention: threads reach less than %g of processes\n", CONTENTION_BELOW);
    else
        printf("verdict: no contention: threads reach at least %g of processes\n",
               CONTENTION_BELOW);
}

static void results_report(const struct decode_arguments *options,
                           const struct decode_run runs[RUNS], struct json *json)
{
    if (json)
        json_open_object(json, NULL);
    if (options->compare)
        comparison_report(runs, json);
    else if (json)
        decode_run_write(&runs[0], json);
    else
        decode_run_print("total", &runs[0]);
    notes_report(options, json);
    if (json)
        json_close_object(json);
}

/* Without --compare, there is only a first run. */
static int runs_measure(const struct decode_arguments *options, struct decode_run runs[RUNS],
                        struct error *err)
{
    const struct decode_options *decode = &options->decode;

    if (!options->compare)
        return decode_run_measure(&runs[0], decode, options->kind, options->workers, err);
    /* Processes come first, as the others start CUDA in this one. */
    if (decode_run_measure(&runs[PROCESSES], decode, WORKERS_AS_PROCESSES, options->workers, err) ||
        decode_run_measure(&runs[ONE], decode, WORKERS_AS_THREADS, 1, err))
        return -1;
    return decode_run_measure(&runs[THREADS], decode, WORKERS_AS_THREADS, options->workers, err);
}

int workload_decode(int argc, char **argv, struct error *err)
{
    struct decode_arguments options = {
        .decode = {
            .run = {.steps = 200, .warmup = 20, .rounds = 1, .seed = 1},
            .sizes = {.hidden = 512, .layers = 8, .heads = 8, .batch = 32, .vocabulary = 32000},
            .context = 64,
            .devices = 1,
        }};
    struct decode_run runs[RUNS] = {0};
    bool failed =
        options_parse(&argp, argc, argv, &options, err) || runs_measure(&options, runs, err);

    if (!failed)
        results_report(&options, runs,
                       options.decode.run.json ? &(struct json){.out = stdout} : NULL);
    for (int i = 0; i < RUNS; i++)
        decode_run_close(&runs[i]);
    return failed ? -1 : STATUS_OK;
}
