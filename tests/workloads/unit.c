/* What needs no driver: the norm kernels' launch shapes, the stress test's graphs, and workers. */
#include <signal.h>

#include "kernels/norm.h"
#include "support/unit.h"
#include "workloads/dag/dag.h"
#include "workloads/workers.h"

static _Alignas(NORM_PACK_BYTES) char somewhere[2 * NORM_PACK_BYTES];

static struct norm_args norm_args_make(enum norm_type type, int64_t rows, int hidden)
{
    return (struct norm_args){.type = type,
                              .rows = rows,
                              .hidden = hidden,
                              .x = somewhere,
                              .gain = somewhere,
                              .out = somewhere};
}

static void shape_require_fit(const struct norm_args *args, bool aligned)
{
    struct norm_shape shape;
    struct error err = {0};

    require_ok(!norm_shape_choose(args, &shape, &err), &err);

    int threads = shape.row_threads, pack = NORM_PACK_BYTES / norm_type_bytes(args->type);
    int held = shape.width > 1 ? NORM_THREAD_PACKS * pack : NORM_THREAD_SINGLES;

    require(shape.width == (aligned && args->hidden % pack == 0 ? pack : 1));
    require(threads * held >= args->hidden);
    require(threads % 32 == 0 || 32 % threads == 0);
    require(threads * shape.block_rows % 32 == 0 && threads * shape.block_rows <= NORM_THREADS_MAX);
    require(shape.blocks * shape.block_rows >= args->rows);
    require((shape.blocks - 1) * shape.block_rows < args->rows);
}

static void every_size_has_a_shape_that_covers_it(void **state)
{
    static const int64_t row_counts[] = {0, 1, 9, 13, 17, 33, 100, 1000, 65537, INT32_MAX};

    (void)state;
    for (enum norm_type type = 0; type < NORM_TYPES; type++)
        for (int hidden = 1; hidden <= NORM_HIDDEN_MAX; hidden++)
            for (size_t i = 0; i < LENGTH(row_counts); i++) {
                struct norm_args args = norm_args_make(type, row_counts[i], hidden);

                shape_require_fit(&args, true);
                args.bias = somewhere + norm_type_bytes(type);
                shape_require_fit(&args, false);
            }
}

static void shape_require_refusal(struct norm_args args, const char *reason)
{
    struct norm_shape shape;
    struct error err = {0};

    require(norm_shape_choose(&args, &shape, &err) && err.status == STATUS_INPUT);
    assert_contains(err.text, reason);
}

static void impossible_norms_are_refused(void **state)
{
    struct norm_args args = norm_args_make(NORM_FP32, 1, 8);

    (void)state;
    shape_require_refusal(norm_args_make(NORM_FP32, 1, 0), "hidden size");
    shape_require_refusal(norm_args_make(NORM_FP32, 1, NORM_HIDDEN_MAX + 1), "hidden size");
    shape_require_refusal(norm_args_make(NORM_FP32, -1, 8), "rows");
    shape_require_refusal(norm_args_make(NORM_FP32, INT64_MAX, 8), "more than a grid");
    shape_require_refusal(norm_args_make(NORM_TYPES, 1, 8), "type");
    args.sum = somewhere + 2;
    shape_require_refusal(args, "aligned");
    args.gain = NULL;
    shape_require_refusal(args, "required");
}

static struct dag dag_make(struct dag_options options)
{
    struct dag dag;
    struct error err = {0};

    require_ok(!dag_generate(&dag, &options, &err), &err);
    return dag;
}

/* The result if node HELD and all that waits for it run last, as under a long delay. */
static uint64_t result_holding(const struct dag *dag, uint32_t held)
{
    struct dag_memory memory;
    struct error err = {0};
    bool stream_late[DAG_STREAMS_MAX] = {0}, *late = zeroed_new(dag->nodes.count, sizeof *late);
    uint64_t result;

    require(late && !dag_memory_new(&memory, dag, 2, &err));
    for (uint32_t i = 0; i < dag->nodes.count; i++) {
        const struct dag_node *node = &dag->nodes.items[i];

        late[i] = i == held || stream_late[node->stream];
        for (uint32_t wait = node->first_wait; wait < node->first_wait + node->wait_count; wait++)
            late[i] |= wait != dag->omitted && late[dag->waits.items[wait].from];
        stream_late[node->stream] = late[i];
    }
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t i = 0; i < dag->nodes.count; i++)
            if (late[i] == pass)
                dag_node_apply(dag, i, 0, &memory);
    memcpy(&result, memory.result, sizeof result);
    free(memory.buffers);
    free(late);
    return result;
}

static void no_delay_changes_a_correct_graph(void **state)
{
    (void)state;
    for (uint32_t seed = 0; seed < 60; seed++) {
        struct dag dag = dag_make((struct dag_options){.seed = seed,
                                                       .shape = seed % (DAG_SHAPE_ALL + 1),
                                                       .bug = DAG_BUG_NONE,
                                                       .streams = 2 + seed % 7,
                                                       .nodes = 60,
                                                       .devices = 1 + seed / 30});
        uint64_t right = result_holding(&dag, NONE);

        for (uint32_t node = 0; node < dag.nodes.count; node++)
            require(result_holding(&dag, node) == right);
        dag_free(&dag);
    }
}

static void one_delay_exposes_every_bug(void **state)
{
    (void)state;
    for (uint32_t seed = 0; seed < 1200; seed++) {
        enum dag_bug bug = seed % 4 ? DAG_BUG_WAIT : DAG_BUG_STAGING;
        struct dag dag = dag_make((struct dag_options){.seed = seed,
                                                       .shape = seed % 5 ? 0 : DAG_SHAPE_ALL,
                                                       .bug = bug,
                                                       .devices = 1 + seed % 3 / 2});

        require(dag.omitted != NONE && dag.options.streams >= 8);
        require(result_holding(&dag, dag.waits.items[dag.omitted].from) !=
                result_holding(&dag, NONE));
        dag_free(&dag);
    }
}

static void kernels_access_only_their_own_device(void **state)
{
    struct dag dag =
        dag_make((struct dag_options){.shape = DAG_SHAPE_ALL, .bug = DAG_BUG_NONE, .devices = 3});

    (void)state;
    array_each (node, &dag.nodes) {
        uint32_t buffers[] = {node->output, node->inputs[0], node->inputs[1]};

        for (int i = 0; i < (node->kind == DAG_COPY ? 1 : 3); i++)
            require(buffers[i] == NONE ||
                    dag.buffer_devices.items[buffers[i]] == dag_stream_device(&dag, node->stream));
    }
    dag_free(&dag);
}

static int last_worker_fails(struct worker_group *group, int index, void *kills, struct error *err)
{
    if (workers_barrier(group, err))
        return -1;
    if (index < 2)
        return workers_barrier(group, err);
    if (kills)
        raise(SIGKILL);
    return error_set(err, STATUS_INPUT, "the cause");
}

static void a_failed_worker_frees_the_others_and_gives_the_cause(void **state)
{
    struct error killed = {0};

    for (enum worker_mode kind = WORKERS_AS_THREADS; kind <= WORKERS_AS_PROCESSES; kind++) {
        struct error err = {0};

        require(workers_run(kind, 3, last_worker_fails, NULL, &err));
        assert_string_equal(err.text, "the cause");
    }
    require(workers_run(WORKERS_AS_PROCESSES, 3, last_worker_fails, state, &killed));
    assert_contains(killed.text, "a worker died");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_has_a_shape_that_covers_it),
        cmocka_unit_test(impossible_norms_are_refused),
        cmocka_unit_test(no_delay_changes_a_correct_graph),
        cmocka_unit_test(one_delay_exposes_every_bug),
        cmocka_unit_test(kernels_access_only_their_own_device),
        cmocka_unit_test(a_failed_worker_frees_the_others_and_gives_the_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
