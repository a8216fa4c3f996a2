/* Precedence and conflicts on random programs, against the oracle and a check of every byte. */
#include "support/unit.h"

#include "base/random.h"
#include "model/graph/conflict.h"
#include "support/options.h"
#include "support/oracle.h"
#include "support/random_trace.h"
#include "support/sketch.h"
#include "support/sketch_capture.h"
#include "support/sketch_model.h"

enum {
    SEEDS = 60,
    SPAN_BYTES = 48, /* of the accesses, and again of the relocated memory */
};

/* What a captured op does to each byte. */
struct bytes {
    uint8_t access[2 * SPAN_BYTES];
    bool exact[2 * SPAN_BYTES];
};

static struct model *model_draw(uint64_t seed)
{
    struct trace *trace = random_trace(seed);
    uint32_t skipped = seed % 2 && trace->steps.count > 2;

    sketch_capture(trace, skipped, trace->steps.count - 2 * skipped);
    sketch_random_mem_accesses(trace, seed, SPAN_BYTES);
    return sketch_model(trace);
}

static void relocations_draw(struct graph *graph, uint64_t seed)
{
    struct random random = {seed};

    for (uint32_t captured_op = 0; captured_op < graph->trace->capture->captured_ops.count;
         captured_op++) {
        for (int half = 0; half < 2; half++) {
            struct relocation move = {
                .address = SKETCH_DEVICE + (half ? 0 : 24) + random_below(&random, 12),
                .size_bytes = 1 + random_below(&random, 12),
                .offset = (half ? 24 : 0) + random_below(&random, 12),
                .captured_op = captured_op,
            };

            if (!random_below(&random, 2))
                array_push(&graph->relocations, move);
        }
    }
}

static struct bytes bytes_of(const struct graph *graph, uint32_t captured_op)
{
    struct bytes bytes = {0};

    array_each (mem_access, &graph->trace->capture->mem_accesses) {
        for (int64_t i = 0; mem_access->captured_op == captured_op && i < mem_access->size_bytes;
             i++) {
            uint64_t address = mem_access->address + i, at = address - SKETCH_DEVICE;

            array_each (move, &graph->relocations)
                if (move->captured_op == captured_op &&
                    address - move->address < (uint64_t)move->size_bytes)
                    at = SPAN_BYTES + move->offset + (address - move->address);
            bytes.access[at] = mem_access->access;
            bytes.exact[at] = mem_access->exact;
        }
    }
    return bytes;
}

/* Whether A does something to the byte that B's doings disturb. */
static bool disturbed(const struct bytes *a, const struct bytes *b, int at)
{
    bool looks = a->access[at] & ACCESS_READ && !(a->access[at] & ACCESS_ATOMIC && a->exact[at]);

    return (a->access[at] && b->access[at] & ACCESS_WRITE) ||
           (looks && b->access[at] & ACCESS_ATOMIC);
}

static struct conflict bytes_compare(const struct bytes *a, const struct bytes *b, bool exact)
{
    struct conflict conflict = {.exact = exact};

    for (int at = 2 * SPAN_BYTES; at--;) {
        if ((!disturbed(a, b, at) && !disturbed(b, a, at)) ||
            (exact && !(a->exact[at] && b->exact[at])))
            continue;
        conflict.address = at < SPAN_BYTES ? SKETCH_DEVICE + at : ADDRESS_LIMIT + at - SPAN_BYTES;
        conflict.size_bytes++;
        conflict.first_access |= a->access[at];
        conflict.second_access |= b->access[at];
    }
    return conflict;
}

static bool conflict_check(const conflict_array *found, const struct bytes *bytes, uint32_t first,
                           uint32_t second)
{
    struct conflict wanted = bytes_compare(&bytes[first], &bytes[second], true);

    if (!wanted.size_bytes)
        wanted = bytes_compare(&bytes[first], &bytes[second], false);
    array_each (conflict, found) {
        if (conflict->first == first && conflict->second == second) {
            assert_int_equal(conflict->address, wanted.address);
            assert_int_equal(conflict->size_bytes, wanted.size_bytes);
            assert_int_equal(conflict->first_access, wanted.first_access);
            assert_int_equal(conflict->second_access, wanted.second_access);
            assert_int_equal(conflict->exact, wanted.exact);
            return true;
        }
    }
    assert_int_equal(wanted.size_bytes, 0);
    return false;
}

/* Returns how many conflicts GRAPH has that BASELINE, which may be NULL, does not. */
static uint32_t graph_verify(const struct graph *graph, const struct graph *baseline)
{
    const struct capture *capture = graph->trace->capture;
    struct oracle *oracle = oracle_new(graph);
    struct happens_before *order = happens_before_new(graph);
    struct happens_before *known = baseline ? happens_before_new(baseline) : NULL;
    struct bytes *bytes = zeroed_new(capture->captured_ops.count, sizeof *bytes);
    uint32_t *horizons =
        known ? happens_before_horizons(known, order, capture->captured_ops.count) : NULL;
    conflict_array found = {0};
    uint32_t count = 0;

    conflicts_find(&found, graph, known, NONE);
    for (uint32_t b = 0; b < capture->captured_ops.count; b++) {
        bytes[b] = bytes_of(graph, b);
        for (uint32_t a = 0; a < capture->captured_ops.count; a++) {
            bool ordered = oracle_orders(oracle, capture->captured_ops.items[a].op,
                                         capture->captured_ops.items[b].op);

            assert_int_equal(happens_before(order, a, b), ordered);
            if (known && !ordered && happens_before(known, a, b))
                assert_true(b <= horizons[a]);
            if (a < b && !ordered && (!known || happens_before(known, a, b)))
                count += conflict_check(&found, bytes, a, b);
        }
    }
    assert_int_equal(found.count, count);
    array_free(&found);
    free(bytes);
    free(horizons);
    happens_before_free(known);
    happens_before_free(order);
    oracle_free(oracle);
    return count;
}

static uint32_t seeds_verify(const char *options, bool relocated, bool only_new)
{
    uint32_t count = 0;

    for (uint64_t seed = 0; seed < seeds_wanted(SEEDS); seed++) {
        struct error err = {0};
        struct model *model = model_draw(seed);
        struct graph *graph = graph_with_options(model, options, NULL, &err);

        require_ok(graph, &err);
        if (relocated)
            relocations_draw(graph, seed);
        count += graph_verify(graph, only_new ? model->graph : NULL);
        graph_free(graph);
        sketch_model_free(model);
    }
    return count;
}

static void recorded_graphs_agree_with_brute_force(void **state)
{
    (void)state;
    assert_true(seeds_verify("", false, false) > SEEDS);
}

static void relocations_are_honoured(void **state)
{
    (void)state;
    assert_true(seeds_verify("", true, false) > SEEDS);
}

static void lost_order_shows_as_new_conflicts(void **state)
{
    (void)state;
    assert_true(seeds_verify("--independent kernel:k* --streams 3 --graph", false, true) > SEEDS);
}

static void fewer_streams_break_nothing(void **state)
{
    (void)state;
    assert_int_equal(seeds_verify("--streams 2 --delay kernel:k*=1us", false, true), 0);
}

/* Reverses two launches on one stream: they are ordered, but not as the program had them. */
static void the_wrong_order_is_a_conflict(void **state)
{
    (void)state;

    struct sketch sketch = sketch_new();
    uint32_t stream = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);
    conflict_array found = {0};

    sketch_kernel(&sketch, stream, "write", 1, 1000);
    sketch_kernel(&sketch, stream, "read", 1, 1000);

    struct trace *trace = sketch_finish(&sketch);

    sketch_capture(trace, 0, 1);
    sketch_mem_accesses(trace, "write", ACCESS_WRITE, SKETCH_DEVICE, 64);
    sketch_mem_accesses(trace, "read", ACCESS_READ, SKETCH_DEVICE + 60, 64);

    struct model *model = sketch_model(trace);

    array_each (command, &model->graph->commands)
        command->operand ^= command->kind == COMMAND_LAUNCH;
    conflicts_find(&found, model->graph, NULL, NONE);
    require(found.count == 1);
    assert_int_equal(found.items->size_bytes, 4);
    array_free(&found);
    sketch_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recorded_graphs_agree_with_brute_force),
        cmocka_unit_test(relocations_are_honoured),
        cmocka_unit_test(lost_order_shows_as_new_conflicts),
        cmocka_unit_test(fewer_streams_break_nothing),
        cmocka_unit_test(the_wrong_order_is_a_conflict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
