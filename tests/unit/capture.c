/* What needs no GPU of a capture's life: its data flow, its like steps, its pace and its bindings,
 * and the judgement of a verification. */
#include "model/graph/captured_match.h"
#include "model/graph/step_match.h"
#include "model/sim/model.h"
#include "replay/verify/verify_state.h"
#include "support/sketch.h"
#include "support/sketch_capture.h"
#include "support/unit.h"

enum {
    STEPS = 8,
    FIRST = 2, /* of the two that are captured */
    GAP_NS = 10000,
    PAUSE_NS = 50000000,
    SPAN_BYTES = 24,
};

/* Steps of `load`, then `left` and `right` on a stream each, then `sum`. One has an `extra`. */
static struct trace *forks_sketch(void)
{
    struct sketch sketch = sketch_new();
    uint32_t main = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);
    uint32_t side = sketch_stream(&sketch, 0, 8, STREAM_NON_BLOCKING);
    int64_t from_ns = 0, until_ns = 0;

    for (int step = 0; step < STEPS; step++) {
        from_ns = step == FIRST ? sketch.now_ns : from_ns;
        sketch.now_ns += step == FIRST || step == FIRST + 2 ? PAUSE_NS : GAP_NS;
        until_ns = step == FIRST + 2 ? sketch.now_ns : until_ns;

        int64_t start_ns = sketch.now_ns;

        sketch_kernel(&sketch, main, "load", 1, 1000);
        sketch_wait(&sketch, side, sketch_record(&sketch, main));
        sketch_kernel(&sketch, main, "left", 1, 1000);
        sketch_kernel(&sketch, side, "right", 1, 1000);
        sketch_wait(&sketch, main, sketch_record(&sketch, side));
        sketch_kernel(&sketch, main, "sum", 1, 1000);
        if (step == STEPS - 2)
            sketch_op(&sketch, side, OP_SET, "extra", &(struct shape){.bytes = 4}, 1000);
        sketch_range(&sketch, "step", start_ns);
    }

    struct trace *trace = sketch_finish(&sketch);

    trace_set_meta(trace, META_CAPTURE_FROM_NS, "%lld", (long long)from_ns);
    trace_set_meta(trace, META_CAPTURE_UNTIL_NS, "%lld", (long long)until_ns);
    sketch_capture(trace, FIRST, 2);
    return trace;
}

static bool captured_ops_collide(const struct capture *capture, uint32_t first, uint32_t second)
{
    array_each (a, &capture->mem_accesses)
        array_each (b, &capture->mem_accesses)
            if (a->captured_op == first && b->captured_op == second &&
                (mem_access_writes(a) || mem_access_writes(b)) &&
                a->address < b->address + b->size_bytes && b->address < a->address + a->size_bytes)
                return true;
    return false;
}

static void dependences_order_all_collisions_and_nothing_else(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(300); seed++) {
        struct trace *trace = forks_sketch();
        const struct capture *capture = trace->capture;
        dependence_array dependences = {0};
        uint32_t ancestors[32] = {0};

        sketch_random_mem_accesses(trace, seed, SPAN_BYTES);
        dependences_find(&dependences, capture);
        array_each (each, &dependences) {
            assert_true(each->src < each->dst &&
                        captured_ops_collide(capture, each->src, each->dst));
            ancestors[each->dst] |= ancestors[each->src] | 1U << each->src;
        }
        for (uint32_t later = 0; later < capture->captured_ops.count; later++)
            for (uint32_t earlier = 0; earlier < later; earlier++)
                assert_true(!captured_ops_collide(capture, earlier, later) ||
                            ancestors[later] >> earlier & 1);
        array_free(&dependences);
        trace_free(trace);
    }
}

static void steps_take_the_captured_ones_in_turn(void **state)
{
    struct trace *trace = forks_sketch();
    uint32_t *matches = captured_ops_match(trace);

    (void)state;
    require(matches);
    array_each (op, &trace->ops)
        assert_int_equal(matches[array_index(&trace->ops, op)],
                         sketch_captured_op(trace, trace_name(trace, op->name), op->step % 2));
    free(matches);
    trace_free(trace);
}

static void an_extra_item_shifts_only_those_with_its_key(void **state)
{
    static const char *const steps[] = {"abab", "acbbab"};
    static const uint32_t matches[] = {0, NONE, 1, 3, 2, NONE};
    struct step_matcher matcher = {0};

    (void)state;
    for (uint32_t step = 0; step < LENGTH(steps); step++) {
        for (uint32_t i = 0; steps[step][i]; i++) {
            uint32_t position = step_matcher_next(&matcher, step, (uint64_t)steps[step][i]);

            require(position != NONE);
            step_matcher_put(&matcher, position, step, i);
            assert_int_equal(step_matcher_get(&matcher, position, 0), step ? matches[i] : i);
        }
    }
    assert_int_equal(matcher.position_count, 6);
    step_matcher_free(&matcher);
}

/* Every op has a grid of its own, and one kernel of the last step is another variant. Steps that
 * differ further have no exact matches left. */
static void kernels_that_drift_match_by_their_place(void **state)
{
    struct trace *trace = forks_sketch();
    uint32_t variant = names_add(&trace->names, "left_variant");

    (void)state;
    array_each (op, &trace->ops) {
        struct shape shape = trace->shapes.items[op->shape];

        shape.grid[0] = 1 + array_index(&trace->ops, op);
        op->shape = trace->shapes.count;
        array_push(&trace->shapes, shape);
    }

    uint32_t *before = captured_ops_match(trace);

    array_each (op, &trace->ops)
        if (op->step == STEPS - 1 && !strcmp(trace_name(trace, op->name), "left"))
            op->name = variant;

    uint32_t *after = captured_ops_match(trace);

    require(before && after);
    array_each (op, &trace->ops) {
        uint32_t i = array_index(&trace->ops, op);
        const char *name = op->name == variant ? "left" : trace_name(trace, op->name);

        assert_int_equal(after[i], before[i]);
        assert_int_equal(
            after[i], op->step == STEPS - 2 ? NONE : sketch_captured_op(trace, name, op->step % 2));
    }
    free(before);
    free(after);
    trace_free(trace);
}

static int64_t host_ns(const struct graph *graph, uint32_t step)
{
    int64_t sum_ns = 0;

    array_each (command, &graph->commands)
        sum_ns += command->step == step ? command->gap_ns + command->cost_ns : 0;
    return sum_ns;
}

static void the_pauses_are_flagged_and_left_out(void **state)
{
    struct trace *trace = forks_sketch();
    struct error err = {0};
    struct model *kept =
        model_new(trace, &(struct model_options){.keep_overhead = true}, NULL, &err);
    struct model *model = model_new(trace, &(struct model_options){0}, NULL, &err);

    (void)state;
    require_ok(kept && model, &err);
    array_each (step, &trace->steps) {
        assert_int_equal(!!(step->flags & STEP_CAPTURED),
                         step->number >= FIRST && step->number <= FIRST + 2);
        assert_int_equal(step->idle_ns, 0);
    }
    assert_true(host_ns(kept->graph, FIRST) > PAUSE_NS);
    assert_int_equal(host_ns(model->graph, FIRST), host_ns(model->graph, 1));
    assert_int_equal(host_ns(model->graph, FIRST + 2), host_ns(model->graph, 1));
    model_free(kept);
    model_free(model);
    trace_free(trace);
}

static void a_repetition_follows_a_restore_and_steps_of_stand_ins(void **state)
{
    struct trace *trace = forks_sketch();
    struct error err = {0};

    (void)state;
    for (int looped = 0; looped < 2; looped++) {
        struct binding_options options = {KERNEL_MODE_CAPTURED, .repeated = looped};
        struct graph *graph = graph_build(trace, NULL, &err);

        require_ok(graph, &err);

        struct binding *bindings = bindings_new(graph, options);

        array_each (op, &trace->ops) {
            struct binding binding = bindings[array_index(&trace->ops, op)];
            bool repeats = looped && op->step >= FIRST + 4;
            bool real = (op->step / 2 == FIRST / 2 || repeats) && op->kind == OP_KERNEL;
            bool first = !strcmp(trace_name(trace, op->name), "load");

            assert_int_equal(binding.captured_op != NONE, real);
            assert_int_equal(binding.restores, looped && first && op->step == FIRST + 2);
            assert_int_equal(binding.marked, real && !strcmp(trace_name(trace, op->name), "sum"));
        }
        assert_int_equal(graph->steps.items[1].flags, 0);
        assert_int_equal(graph->steps.items[FIRST].flags,
                         STEP_STEADY | (looped ? STEP_CAPTURED : 0));
        free(bindings);
        graph_free(graph);
    }
    trace_free(trace);
}

/* Buffers of 8 bytes: `load` writes 0; `left` and `right` read it, and write 1 and update 2; `sum`
 * reads 2 and writes 3. All is as it should be until a test says otherwise. */
static struct {
    struct trace *trace;
    struct graph *graph;
    struct verify_state state;
} fixture;

static uint64_t buffer(int index)
{
    return SKETCH_DEVICE + 8 * (uint64_t)index;
}

static int fixture_open(void **state)
{
    struct trace *trace = fixture.trace = forks_sketch();
    struct error err = {0};

    (void)state;
    sketch_mem_accesses(trace, "load", ACCESS_WRITE, buffer(0), 8);
    sketch_mem_accesses(trace, "left", ACCESS_READ, buffer(0), 8);
    sketch_mem_accesses(trace, "left", ACCESS_WRITE, buffer(1), 8);
    sketch_mem_accesses(trace, "right", ACCESS_READ, buffer(0), 8);
    sketch_mem_accesses(trace, "right", ACCESS_ATOMIC, buffer(2), 8);
    sketch_mem_accesses(trace, "sum", ACCESS_READ, buffer(2), 8);
    sketch_mem_accesses(trace, "sum", ACCESS_WRITE, buffer(3), 8);
    fixture.state = (struct verify_state){0};
    fixture.graph = graph_build(trace, NULL, &err);
    require_ok(fixture.graph, &err);
    verify_state_open(&fixture.state, trace, false);
    require(fixture.state.ranges.count == 4);
    for (int i = 0; i < 4; i++)
        fixture.state.serial[i].hash = fixture.state.scheduled[i].hash = 1;
    return 0;
}

static int fixture_close(void **state)
{
    (void)state;
    verify_state_close(&fixture.state);
    graph_free(fixture.graph);
    trace_free(fixture.trace);
    return 0;
}

static struct verification verdict(void)
{
    struct verification verification;

    verify_state_plan(&fixture.state, fixture.graph);
    verify_state_judge(&verification, &fixture.state);
    return verification;
}

static const char *name_of(uint32_t op)
{
    return trace_name(fixture.trace, fixture.trace->ops.items[op].name);
}

/* Tells that the runs on one stream disagree on what the kernels with NAMES write, in both steps.
 * Returns whether that asks for another plan. */
static bool runs_disagree(const char *const *names)
{
    bool *differs = zeroed_new(verify_state_slot_count(&fixture.state), sizeof *differs),
         replan = false;

    require(differs);
    for (; *names; names++)
        for (uint32_t step = 0; step < 2; step++)
            differs[verify_state_output_slot(
                &fixture.state, sketch_captured_op(fixture.trace, *names, step))] = true;
    verify_state_plan(&fixture.state, NULL);
    verify_state_note_differences(&fixture.state, differs, &replan);
    free(differs);
    return replan;
}

static void only_what_is_written_first_is_poisoned(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++)
        assert_int_equal(verify_range_is_poisoned(&fixture.state, &fixture.state.ranges.items[i]),
                         i != 2);
    assert_int_equal(verdict().checked_bytes, 32);
}

static void the_earliest_wrong_writer_is_named(void **state)
{
    (void)state;
    fixture.state.scheduled[3].hash = fixture.state.scheduled[1].hash = 2;

    struct verification found = verdict();

    assert_false(verification_passed(&found));
    assert_string_equal(name_of(found.op), "left");
    assert_int_equal(found.buffer, buffer(1));
}

static void what_varies_excuses_its_users_and_no_race_beside_them(void **state)
{
    (void)state;
    assert_false(runs_disagree((const char *[]){"right", "sum", NULL}));
    fixture.state.scheduled[3].hash = fixture.state.scheduled[2].hash = 2;

    struct verification found = verdict();

    assert_true(verification_passed(&found));
    assert_int_equal(found.varying_bytes, 16);
    assert_string_equal(name_of(found.varying_op), "right");
    fixture.state.scheduled[1].hash = 2;
    assert_int_equal(verdict().differing_bytes, 8);
}

static void bytes_that_no_run_changes_prove_nothing(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++)
        fixture.state.initial[i].hash = 1;

    struct verification found = verdict();

    assert_int_equal(found.written_bytes, 32);
    assert_false(verification_passed(&found));
}

static void a_stand_in_takes_its_users_out(void **state)
{
    (void)state;
    fixture.state.real[sketch_captured_op(fixture.trace, "right", 0)] = false;
    fixture.state.scheduled[3].hash = 2;
    assert_int_equal(verdict().stand_in_bytes, 16);
    assert_int_equal(verdict().differing_bytes, 0);
}

#define JUDGED(test) cmocka_unit_test_setup_teardown(test, fixture_open, fixture_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dependences_order_all_collisions_and_nothing_else),
        cmocka_unit_test(steps_take_the_captured_ones_in_turn),
        cmocka_unit_test(an_extra_item_shifts_only_those_with_its_key),
        cmocka_unit_test(kernels_that_drift_match_by_their_place),
        cmocka_unit_test(the_pauses_are_flagged_and_left_out),
        cmocka_unit_test(a_repetition_follows_a_restore_and_steps_of_stand_ins),
        JUDGED(only_what_is_written_first_is_poisoned),
        JUDGED(the_earliest_wrong_writer_is_named),
        JUDGED(what_varies_excuses_its_users_and_no_race_beside_them),
        JUDGED(bytes_that_no_run_changes_prove_nothing),
        JUDGED(a_stand_in_takes_its_users_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
