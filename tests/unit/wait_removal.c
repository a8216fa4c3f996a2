/* The incremental search for needless waits, against the definition: for each trial, all clocks of
 * the changed graph, and a look at every pair of ops. */
#include "support/unit.h"

#include "base/random.h"
#include "model/analysis/races/race_check.h"
#include "model/graph/access_index.h"
#include "model/graph/steps/steps.h"
#include "support/random_trace.h"
#include "support/sketch.h"
#include "support/sketch_capture.h"
#include "support/sketch_model.h"

static bool pair_needs_order(const struct race_check *check, uint32_t first, uint32_t second)
{
    const struct captured_op *ops = check->capture->captured_ops.items;
    struct conflict conflict;

    return happens_before(check->order, first, second) &&
           (ops[first].kind == CAPTURED_OP_OPAQUE || ops[second].kind == CAPTURED_OP_OPAQUE ||
            conflict_between(&conflict, &check->footprints, first, second) ||
            may_conflict_later(check, first, second));
}

static bool graph_is_safe(const struct race_check *check, const struct graph *graph,
                          const int64_t *deadlines_ns)
{
    uint32_t count = check->capture->captured_ops.count;
    struct happens_before *order = happens_before_new(graph);
    bool safe = true;

    for (uint32_t second = 0; safe && second < count; second++) {
        safe = happens_before_awaited_ns(order, second) <= deadlines_ns[second];
        for (uint32_t first = 0; safe && first < count; first++)
            safe = happens_before(order, first, second) || !pair_needs_order(check, first, second);
    }
    happens_before_free(order);
    return safe;
}

/* Steps that are all alike, with far more waits than random_trace() has, on up to three threads. */
static struct trace *waiting_trace(uint64_t seed)
{
    struct sketch sketch = sketch_new();
    uint32_t streams = 2 + seed % 3, threads = 1 + seed / 3 % 3, records[3];

    for (uint32_t i = 1; i < threads; i++)
        sketch_thread(&sketch, 0);
    for (uint32_t i = 0; i < streams; i++)
        sketch_stream(&sketch, 0, 10 + i, STREAM_NON_BLOCKING);
    for (uint32_t i = 0; i < LENGTH(records); i++)
        records[i] = sketch_record(&sketch, i % streams);
    for (int step = 0; step < 4; step++) {
        struct random random = {seed};
        int64_t start_ns = sketch.now_ns;

        for (int i = 0; i < 50; i++) {
            uint32_t stream = random_below(&random, streams), action = random_below(&random, 16);
            uint32_t *record = &records[random_below(&random, LENGTH(records))];

            sketch.thread = random_below(&random, threads);
            if (action < 6)
                sketch_kernel(&sketch, stream, "k", 1, 10000);
            else if (action < 9)
                *record = sketch_record(&sketch, stream);
            else if (action < 13)
                sketch_wait(&sketch, stream, *record);
            else if (action < 14)
                sketch_sync_event(&sketch, *record);
            else
                sketch_sync(&sketch, action == 14 ? stream : NONE);
        }
        sketch.thread = 0;
        sketch_range(&sketch, "step", start_ns);
    }
    return sketch_finish(&sketch);
}

/* Only some ops have accesses, or nearly every wait would be needed. */
static struct model *model_draw(uint64_t seed, struct random *random)
{
    struct trace *trace = seed % 2 ? random_trace(seed) : waiting_trace(seed / 2);

    require(trace->steps.count || !steps_find(trace, NULL, NULL, &(struct error){0}));

    uint32_t skipped = random_below(random, 2) && trace->steps.count > 2, kept = 0;
    uint32_t sparseness = 1 + random_below(random, 12);

    sketch_capture(trace, skipped, trace->steps.count - skipped);
    sketch_random_mem_accesses(trace, seed, 64 << random_below(random, 8));
    array_each (access, &trace->capture->mem_accesses)
        if (!random_below(random, sparseness))
            trace->capture->mem_accesses.items[kept++] = *access;
    trace->capture->mem_accesses.count = kept;
    array_each (op, &trace->capture->captured_ops)
        if (!random_below(random, 150))
            op->kind = CAPTURED_OP_OPAQUE;
    return sketch_model(trace);
}

/* Gives some ops a deadline, at or after the time that the host waited for them. */
static int64_t *deadlines_draw(const struct race_check *check, struct wait_removal *removal,
                               struct random *random)
{
    int64_t *deadlines_ns = zeroed_new(check->capture->captured_ops.count, sizeof *deadlines_ns);

    for (uint32_t op = 0; op < check->capture->captured_ops.count; op++) {
        int64_t awaited_ns = happens_before_awaited_ns(check->order, op);

        deadlines_ns[op] = INT64_MAX;
        if (awaited_ns != INT64_MAX && !random_below(random, 10)) {
            deadlines_ns[op] = awaited_ns + (random_below(random, 2) ? 20 * SKETCH_CALL_NS : 0);
            wait_removal_require_awaited(removal, op, deadlines_ns[op], true);
        }
    }
    return deadlines_ns;
}

static index_array waits_shuffle(const struct race_check *check, struct random *random)
{
    index_array waits = {0};

    for (uint32_t i = 0; i < check->graph->commands.count; i++) {
        if (check->positions[i] == NONE || check->graph->commands.items[i].kind == COMMAND_LAUNCH)
            continue;

        uint32_t other = random_below(random, waits.count + 1);

        array_push(&waits, i);
        waits.items[waits.count - 1] = waits.items[other];
        waits.items[other] = i;
    }
    return waits;
}

static void each_trial_agrees_with_the_definition(void **state)
{
    uint32_t verdicts[2] = {0};

    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(200); seed++) {
        struct random random = {seed};
        struct model *model = model_draw(seed, &random);
        struct races races = {0};
        struct race_check check;
        struct error err = {0};

        require_ok(!race_check_init(&check, &races, model, &err), &err);

        struct graph *graph = graph_copy(model->graph);
        struct wait_removal *removal = wait_removal_new(model->graph);
        int64_t *deadlines_ns = deadlines_draw(&check, removal, &random);
        index_array waits = waits_shuffle(&check, &random), trial = {0};

        needed_order_require(&check, removal);
        while (waits.count) {
            trial.count = 0;
            for (uint32_t left = 1 + random_below(&random, 3); left && waits.count; left--)
                array_push(&trial, waits.items[--waits.count]);
            array_each (wait, &trial)
                command_drop(&graph->commands.items[*wait]);

            bool safe = graph_is_safe(&check, graph, deadlines_ns);

            if (wait_removal_try(removal, &trial) != safe)
                fail_msg("seed %d, with %u waits left", (int)seed, waits.count);
            verdicts[safe]++;
            array_each (wait, &trial)
                if (!safe)
                    graph->commands.items[*wait] = model->graph->commands.items[*wait];
        }
        array_free(&waits);
        array_free(&trial);
        free(deadlines_ns);
        wait_removal_free(removal);
        graph_free(graph);
        race_check_free(&check);
        races_free(&races);
        sketch_model_free(model);
    }
    assert_true(verdicts[false] > 500 && verdicts[true] > 500);
}

static void the_index_finds_the_last_conflict(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(40); seed++) {
        struct model *model = model_draw(seed, &(struct random){seed});
        struct footprint_table footprints = {0};
        uint32_t count = model->trace->capture->captured_ops.count;
        uint32_t *expected = zeroed_new(count, sizeof *expected);
        index_array ops = {0};

        footprint_table_build(&footprints, model->graph);
        for (uint32_t op = 0; op < count; op += 2)
            array_push(&ops, op);

        struct access_index *index = access_index_new(&footprints, &ops);

        array_each (op, &ops) {
            access_index_add(index, *op, *op + 1);
            for (uint32_t other = 0; other < count; other++) {
                if (conflict_between(&(struct conflict){0}, &footprints, *op, other))
                    expected[other] = *op + 1;
                assert_int_equal(access_index_last_conflict(index, other), expected[other]);
            }
        }
        access_index_free(index);
        array_free(&ops);
        free(expected);
        footprint_table_free(&footprints);
        sketch_model_free(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_trial_agrees_with_the_definition),
        cmocka_unit_test(the_index_finds_the_last_conflict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
