/* What needs no GPU of a capture's life: its data flow, its like steps, its pace and its roles, and
 * the judgement of a verification. */
#include "model/likeness.h"
#include "model/model.h"
#include "replay/audit.h"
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

    require(!trace_set_meta(trace, META_CAPTURE_FROM_NS, "%lld", (long long)from_ns) &&
            !trace_set_meta(trace, META_CAPTURE_UNTIL_NS, "%lld", (long long)until_ns));
    sketch_capture(trace, FIRST, 2);
    return trace;
}

static bool deeds_collide(const struct capture *capture, uint32_t first, uint32_t second)
{
    array_each (a, &capture->touches)
        array_each (b, &capture->touches)
            if (a->deed == first && b->deed == second && (touch_writes(a) || touch_writes(b)) &&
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

        sketch_random_touches(trace, seed, SPAN_BYTES);
        require(!dependences_find(&dependences, capture));
        array_each (each, &dependences) {
            assert_true(each->src < each->dst && deeds_collide(capture, each->src, each->dst));
            ancestors[each->dst] |= ancestors[each->src] | 1U << each->src;
        }
        for (uint32_t later = 0; later < capture->deeds.count; later++)
            for (uint32_t earlier = 0; earlier < later; earlier++)
                assert_true(!deeds_collide(capture, earlier, later) ||
                            ancestors[later] >> earlier & 1);
        array_free(&dependences);
        trace_free(trace);
    }
}

static void steps_take_the_captured_ones_in_turn(void **state)
{
    struct trace *trace = forks_sketch();
    uint32_t *likenesses = likenesses_find(trace);

    (void)state;
    require(likenesses);
    array_each (op, &trace->ops)
        assert_int_equal(likenesses[array_index(&trace->ops, op)],
                         sketch_deed(trace, trace_name(trace, op->name), op->step % 2));
    free(likenesses);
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

static void real_ops_begin_with_the_capture_and_each_step_is_timed_once(void **state)
{
    struct trace *trace = forks_sketch();
    struct error err = {0};

    (void)state;
    for (enum repertoire repertoire = REPERTOIRE_CAPTURED; repertoire <= REPERTOIRE_LOOPED;
         repertoire++) {
        struct graph *graph = graph_build(trace, NULL, &err);
        struct role *roles = graph ? roles_new(graph, repertoire, false, &err) : NULL;
        uint32_t end = repertoire == REPERTOIRE_LOOPED ? STEPS : FIRST + 2;

        require_ok(roles, &err);
        array_each (op, &trace->ops) {
            struct role role = roles[array_index(&trace->ops, op)];
            bool real = op->step >= FIRST && op->step < end && op->kind == OP_KERNEL;

            assert_int_equal(role.deed != NONE, real);
            assert_int_equal(role.marked, real && !strcmp(trace_name(trace, op->name), "sum"));
        }
        assert_int_equal(graph->steps.items[1].flags, 0);
        assert_int_equal(graph->steps.items[FIRST].flags,
                         STEP_STEADY | (end == STEPS ? STEP_CAPTURED : 0));
        free(roles);
        graph_free(graph);
    }
    trace_free(trace);
}

/* Buffers of 8 bytes: `load` writes 0; `left` and `right` read it, and write 1 and update 2; `sum`
 * reads 2 and writes 3. All is as it should be until a test says otherwise. */
static struct {
    struct trace *trace;
    struct graph *graph;
    struct audit audit;
} court;

static uint64_t buffer(int index)
{
    return SKETCH_DEVICE + 8 * (uint64_t)index;
}

static int court_open(void **state)
{
    struct trace *trace = court.trace = forks_sketch();
    struct error err = {0};

    (void)state;
    sketch_touches(trace, "load", ACCESS_WRITE, buffer(0), 8);
    sketch_touches(trace, "left", ACCESS_READ, buffer(0), 8);
    sketch_touches(trace, "left", ACCESS_WRITE, buffer(1), 8);
    sketch_touches(trace, "right", ACCESS_READ, buffer(0), 8);
    sketch_touches(trace, "right", ACCESS_ATOMIC, buffer(2), 8);
    sketch_touches(trace, "sum", ACCESS_READ, buffer(2), 8);
    sketch_touches(trace, "sum", ACCESS_WRITE, buffer(3), 8);
    court.audit = (struct audit){0};
    court.graph = graph_build(trace, NULL, &err);
    require_ok(court.graph && !audit_open(&court.audit, trace, false, &err), &err);
    require(court.audit.parcels.count == 4);
    for (int i = 0; i < 4; i++)
        court.audit.serial[0][i].hash = court.audit.serial[1][i].hash =
            court.audit.scheduled[i].hash = 1;
    return 0;
}

static int court_close(void **state)
{
    (void)state;
    audit_close(&court.audit);
    graph_free(court.graph);
    trace_free(court.trace);
    return 0;
}

static struct verification verdict(void)
{
    struct verification verification;
    struct error err = {0};

    require_ok(!audit_judge(&verification, &court.audit, court.graph, &err), &err);
    return verification;
}

static const char *name_of(uint32_t op)
{
    return trace_name(court.trace, court.trace->ops.items[op].name);
}

static void only_what_is_written_first_is_poisoned(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++)
        assert_int_equal(parcel_is_poisoned(&court.audit, &court.audit.parcels.items[i]), i != 2);
    assert_int_equal(verdict().checked_bytes, 32);
}

static void the_earliest_wrong_writer_is_named(void **state)
{
    (void)state;
    court.audit.scheduled[3].hash = court.audit.scheduled[1].hash = 2;

    struct verification found = verdict();

    assert_false(verification_passed(&found));
    assert_string_equal(name_of(found.op), "left");
    assert_int_equal(found.buffer, buffer(1));
}

static void what_varies_excuses_its_users_and_no_race_beside_them(void **state)
{
    (void)state;
    court.audit.serial[1][3].hash = court.audit.scheduled[3].hash = court.audit.scheduled[2].hash =
        2;

    struct verification found = verdict();

    assert_true(verification_passed(&found));
    assert_int_equal(found.varying_bytes, 16);
    assert_string_equal(name_of(found.varying_op), "right");
    court.audit.scheduled[1].hash = 2;
    assert_int_equal(verdict().differing_bytes, 8);
}

static void bytes_that_no_run_changes_prove_nothing(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++)
        court.audit.initial[i].hash = 1;

    struct verification found = verdict();

    assert_int_equal(found.written_bytes, 32);
    assert_false(verification_passed(&found));
}

static void a_stand_in_takes_its_users_out(void **state)
{
    (void)state;
    court.audit.real[sketch_deed(court.trace, "right", 0)] = false;
    court.audit.scheduled[3].hash = 2;
    assert_int_equal(verdict().stand_in_bytes, 16);
    assert_int_equal(verdict().differing_bytes, 0);
}

#define JUDGED(test) cmocka_unit_test_setup_teardown(test, court_open, court_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dependences_order_all_collisions_and_nothing_else),
        cmocka_unit_test(steps_take_the_captured_ones_in_turn),
        cmocka_unit_test(the_pauses_are_flagged_and_left_out),
        cmocka_unit_test(real_ops_begin_with_the_capture_and_each_step_is_timed_once),
        JUDGED(only_what_is_written_first_is_poisoned),
        JUDGED(the_earliest_wrong_writer_is_named),
        JUDGED(what_varies_excuses_its_users_and_no_race_beside_them),
        JUDGED(bytes_that_no_run_changes_prove_nothing),
        JUDGED(a_stand_in_takes_its_users_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
