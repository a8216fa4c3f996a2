/* weir-workload dag: a scheduler stress test. Its output holds no timings, so correct runs with the
 * same options print the same. */
#include "base/json.h"
#include "base/number.h"
#include "workloads/dag/execute.h"
#include "workloads/gpu.h"
#include "workloads/options.h"

static const char *const shape_names[] = {[DAG_SHAPE_RANDOM] = "random",
                                          [DAG_SHAPE_CHAIN] = "chain",
                                          [DAG_SHAPE_PAIRS] = "pairs",
                                          [DAG_SHAPE_JOINS] = "joins",
                                          [DAG_SHAPE_UPLOADS] = "uploads",
                                          [DAG_SHAPE_ALL] = "all",
                                          NULL};
static const char *const bug_names[] = {
    [DAG_BUG_WAIT] = "wait", [DAG_BUG_STAGING] = "staging", NULL};
static const char *const kind_names[] = {[DAG_KERNEL] = "kernel",
                                         [DAG_PINNED_UPLOAD] = "pinned upload",
                                         [DAG_PAGEABLE_UPLOAD] = "pageable upload",
                                         [DAG_COPY] = "copy",
                                         [DAG_DOWNLOAD] = "download"};

enum {
    OPTION_SEED = OPTION_OWN,
    OPTION_SHAPE,
    OPTION_STREAMS,
    OPTION_NODES,
    OPTION_DEVICES,
    OPTION_BUG,
    OPTION_STEPS,
    OPTION_WORDS,
    OPTION_DRY_RUN,
    OPTION_JSON,
};

struct dag_arguments {
    struct dag_options dag;
    int steps, words;
    bool dry_run, json;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct dag_arguments *options = state->input;

    switch (key) {
    case OPTION_SEED:
        options->dag.seed = option_integer(state, "--seed", arg, 0, INT32_MAX);
        return 0;
    case OPTION_SHAPE:
        options->dag.shape = option_choice(state, "--shape", arg, shape_names);
        return 0;
    case OPTION_STREAMS:
        options->dag.streams = option_integer(state, "--streams", arg, 2, DAG_STREAMS_MAX);
        return 0;
    case OPTION_NODES:
        options->dag.nodes = option_integer(state, "--nodes", arg, 2, 100000);
        return 0;
    case OPTION_DEVICES:
        options->dag.devices = option_integer(state, "--devices", arg, 1, DAG_DEVICES_MAX);
        return 0;
    case OPTION_BUG:
        options->dag.bug = arg ? option_choice(state, "--bug", arg, bug_names) : DAG_BUG_WAIT;
        return 0;
    case OPTION_STEPS:
        options->steps = option_integer(state, "--steps", arg, 1, 1000000);
        return 0;
    case OPTION_WORDS:
        options->words = option_integer(state, "--words", arg, 1, 1 << 24);
        return 0;
    case OPTION_DRY_RUN:
        options->dry_run = true;
        return 0;
    case OPTION_JSON:
        options->json = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {
    .options =
        (const struct argp_option[]){
            {"seed", OPTION_SEED, "N", 0, "Seed of the graph and its data (1)", 0},
            {"shape", OPTION_SHAPE, "SHAPE", 0,
             "random (the default), chain, pairs, joins, uploads or all", 0},
            {"streams", OPTION_STREAMS, "N", 0, "From 2 to 32 (seeded, from 8 to 32)", 0},
            {"nodes", OPTION_NODES, "N", 0,
             "Length of a chain (seeded, from 2 to 1024); rough size of other shapes (128)", 0},
            {"devices", OPTION_DEVICES, "N", 0, "GPUs (2 where there are two, else 1)", 0},
            {"bug", OPTION_BUG, "KIND", OPTION_ARG_OPTIONAL,
             "Leave out any one wait (wait, the default), or one that protects a staging buffer "
             "(staging)",
             0},
            {"steps", OPTION_STEPS, "N", 0, "Runs of the graph, each with new data (5)", 0},
            {"words", OPTION_WORDS, "N", 0, "32-bit words in a buffer (1024)", 0},
            {"dry-run", OPTION_DRY_RUN, NULL, 0, "Print the graph, and use no GPU", 0},
            {"json", OPTION_JSON, NULL, 0, "Print one JSON object, with the graph", 0},
            {0},
        },
    .parser = option_parse,
    .doc = "Runs a seeded graph of kernels and copies over many streams, and checks its result on "
           "the CPU. Exits 1 if that is wrong.\v"
           "Example:\n  weir-workload dag --seed 7 --bug",
};

static void node_print(const struct dag *dag, const struct dag_node *node)
{
    printf("%u: %s on stream %d", array_index(&dag->nodes, node), kind_names[node->kind],
           node->stream);
    for (int i = 0; i < 2; i++)
        if (node->inputs[i] != NONE)
            printf(", reads b%u", node->inputs[i]);
    if (node->output != NONE)
        printf(", writes b%u", node->output);
    for (uint32_t wait = node->first_wait; wait < node->first_wait + node->wait_count; wait++)
        printf(", %s for %u", wait == dag->omitted ? "FAILS TO WAIT" : "waits",
               dag->waits.items[wait].from);
    putchar('\n');
}

/* OUTCOME is NULL for a dry run. */
static void text_report(const struct dag_arguments *options, const struct dag *dag,
                        const struct dag_outcome *outcome)
{
    printf("%s graph, seed %u: %u nodes on %d streams, %u waits, %u buffers\n",
           shape_names[dag->options.shape], dag->options.seed, dag->nodes.count,
           dag->options.streams, dag->waits.count - (dag->omitted != NONE),
           dag->buffer_devices.count);
    if (dag->omitted != NONE)
        printf("bug: node %u does not wait for node %u\n", dag->waits.items[dag->omitted].to,
               dag->waits.items[dag->omitted].from);
    if (dag->options.devices > 1)
        printf("note: %s\n", NOTE_SEVERAL_GPUS);
    if (!outcome)
        array_each (node, &dag->nodes)
            node_print(dag, node);
    else if (outcome->wrong_steps)
        printf("WRONG in %d of %d steps, first in step %d\n", outcome->wrong_steps, options->steps,
               outcome->first_wrong_step);
    else
        printf("correct in %d steps, checksum %08x\n", options->steps, outcome->checksum);
}

static void node_write(struct json *json, const struct dag *dag, const struct dag_node *node)
{
    json_open_object(json, NULL);
    json_string(json, "kind", kind_names[node->kind]);
    json_integer(json, "lane", node->stream);
    json_integer(json, "device", dag_stream_device(dag, node->stream));
    json_open_array(json, "reads");
    for (int i = 0; i < 2; i++)
        if (node->inputs[i] != NONE)
            json_integer(json, NULL, node->inputs[i]);
    json_close_array(json);
    json_open_array(json, "writes");
    if (node->output != NONE)
        json_integer(json, NULL, node->output);
    json_close_array(json);
    json_open_array(json, "waits");
    for (uint32_t wait = node->first_wait; wait < node->first_wait + node->wait_count; wait++)
        if (wait != dag->omitted)
            json_integer(json, NULL, dag->waits.items[wait].from);
    json_close_array(json);
    json_close_object(json);
}

static void json_report(const struct dag_arguments *options, const struct dag *dag,
                        const struct dag_outcome *outcome)
{
    struct json json = {.out = stdout};

    json_open_object(&json, NULL);
    json_string(&json, "shape", shape_names[dag->options.shape]);
    json_integer(&json, "seed", dag->options.seed);
    json_integer(&json, "streams", dag->options.streams);
    json_integer(&json, "devices", dag->options.devices);
    if (outcome) {
        json_integer(&json, "steps", options->steps);
        json_integer(&json, "wrong_steps", outcome->wrong_steps);
        json_integer(&json, "checksum", outcome->checksum);
    }
    if (dag->omitted != NONE) {
        json_open_object(&json, "missing_wait");
        json_integer(&json, "src", dag->waits.items[dag->omitted].from);
        json_integer(&json, "dst", dag->waits.items[dag->omitted].to);
        json_close_object(&json);
    }
    json_open_array(&json, "notes");
    if (dag->options.devices > 1)
        json_string(&json, NULL, NOTE_SEVERAL_GPUS);
    json_close_array(&json);
    json_open_array(&json, "nodes");
    array_each (node, &dag->nodes)
        node_write(&json, dag, node);
    json_close_array(&json);
    json_close_object(&json);
}

static int devices_choose(struct dag_arguments *options, struct error *err)
{
    int count = options->dry_run ? 1 : gpu_count(options->dag.devices, err);

    if (count < 0)
        return -1;
    if (!options->dag.devices)
        options->dag.devices = MIN(count, 2);
    return 0;
}

int workload_dag(int argc, char **argv, struct error *err)
{
    struct dag_arguments options = {
        .dag = {.seed = 1, .bug = DAG_BUG_NONE}, .steps = 5, .words = 1024};
    struct dag dag = {0};
    struct dag_outcome outcome = {0};
    bool failed =
        options_parse(&argp, argc, argv, &options, err) || devices_choose(&options, err) ||
        dag_generate(&dag, &options.dag, err) ||
        (!options.dry_run && dag_execute(&dag, options.steps, options.words, &outcome, err));

    if (!failed)
        (options.json ? json_report : text_report)(&options, &dag,
                                                   options.dry_run ? NULL : &outcome);
    dag_free(&dag);
    if (failed)
        return -1;
    return outcome.wrong_steps ? STATUS_FINDING : STATUS_OK;
}
