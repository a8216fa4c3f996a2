/* More streams change no result: checked on random programs, in all their steps, against the
 * oracle. */
#include "support/unit.h"

#include "base/map.h"
#include "base/random.h"
#include "model/graph/captured_match.h"
#include "model/graph/hidden_order.h"
#include "support/options.h"
#include "support/oracle.h"
#include "support/random_trace.h"
#include "support/sketch.h"
#include "support/sketch_capture.h"
#include "support/sketch_model.h"

enum {
    SEEDS = 100,
    STEPS = 5,
    MOST_OPS = 24, /* in a step */
    /* Memory is blocks of units, and the interpreter keeps one number for each unit. */
    UNIT_BYTES = 256,
    BLOCK_UNITS = 4,
    BLOCKS = 12,
    UNITS = BLOCKS * BLOCK_UNITS,
};

static struct graph *changed(const struct model *model, const char *options)
{
    struct error err = {0};
    struct graph *graph = graph_with_options(model, options, NULL, &err);

    require_ok(graph, &err);
    return graph;
}

static bool captured_ops_conflict(const struct capture *capture, uint32_t first, uint32_t second)
{
    array_each (a, &capture->mem_accesses)
        for (uint32_t i = capture_first_mem_access(capture, second);
             a->captured_op == first && i < capture_first_mem_access(capture, second + 1); i++) {
            const struct mem_access *b = &capture->mem_accesses.items[i];

            if ((mem_access_writes(a) || mem_access_writes(b)) &&
                a->address < b->address + b->size_bytes && b->address < a->address + a->size_bytes)
                return true;
        }
    return false;
}

/* Returns how many pairs lost their order. */
static uint32_t needed_order_is_kept(const struct model *model, const char *options, uint64_t seed)
{
    const struct trace *trace = model->trace;
    struct graph *graph = changed(model, options);
    struct oracle *before = oracle_new(model->graph), *after = oracle_new(graph);
    uint32_t *likes = captured_ops_match(trace), lost = 0;

    require(likes);
    for (uint32_t a = 0; a < trace->ops.count; a++) {
        for (uint32_t b = 0; b < trace->ops.count; b++) {
            if (!oracle_orders(before, a, b) || oracle_orders(after, a, b))
                continue;
            if (likes[a] == NONE || likes[b] == NONE ||
                trace->ops.items[a].step != trace->ops.items[b].step ||
                call_hides_order(trace, &trace->calls.items[trace->ops.items[a].call]) ||
                captured_ops_conflict(trace->capture, likes[a], likes[b]))
                fail_msg("seed %lu, %s: op %u no longer precedes %u", seed, options, a, b);
            lost++;
        }
    }
    free(likes);
    oracle_free(before);
    oracle_free(after);
    graph_free(graph);
    return lost;
}

static void only_order_that_no_data_needs_is_lost(void **state)
{
    uint32_t lost = 0, overtaken = 0;

    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(SEEDS); seed++) {
        struct trace *trace = random_trace(seed);

        sketch_capture(trace, 0, seed % 2 ? trace->steps.count : 1);
        /* The whole trace then decides what pays, and not only the steps that are alike. */
        array_each (step, &trace->steps)
            step->flags = 0;
        sketch_random_mem_accesses(trace, seed, 4096);
        /* A graph with a host node in it must stay as it is. */
        trace_add_anomaly(trace, "unmodelled_node", seed % 4 == 1, "");

        struct model *model = sketch_model(trace);

        lost += needed_order_is_kept(model, "--streams 40 --scale kernel:*=50", seed);
        lost += needed_order_is_kept(model, "--streams 40 --graph --delay kernel:k*=1us", seed);
        lost += needed_order_is_kept(model, "--streams 40 --merge 10,11,12 --scale host=0", seed);
        overtaken += needed_order_is_kept(model, "--own-stream sql:id%3=0", seed);
        overtaken += needed_order_is_kept(model, "--own-stream sql:id%2=1 --streams 1", seed);
        overtaken += needed_order_is_kept(model, "--own-stream sql:id%3=0 --graph", seed);
        sketch_model_free(model);
    }
    assert_true(lost > SEEDS);
    assert_true(overtaken > SEEDS);
}

/* Some steps have an op that no captured one is like, and some programs a host wait. */
static struct trace *one_stream_trace(struct random *random, uint32_t op_count)
{
    struct sketch sketch = sketch_new();
    uint32_t sync = random_below(random, 3 * op_count);

    sketch_stream(&sketch, 0, 1, STREAM_NON_BLOCKING);
    for (uint32_t step = 0; step < STEPS; step++) {
        int64_t start_ns = sketch.now_ns;
        uint32_t stranger = step % 3 ? NONE : random_below(random, op_count);

        for (uint32_t i = 0; i < op_count; i++) {
            if (i == sync)
                sketch_sync(&sketch, 0);
            if (i == stranger)
                sketch_kernel(&sketch, 0, "stranger", 1, 1000);
            sketch_kernel(&sketch, 0, "kernel", 1, 50000 + hash_mix(op_count + i) % 400000);
        }
        sketch_range(&sketch, "step", start_ns);
    }
    return sketch_finish(&sketch);
}

/* The first third of the blocks are weights. An op mostly reads those or its predecessor's result,
 * and writes all of another block. */
static void captured_op_invent(struct trace *trace, uint32_t captured_op, struct random *random,
                               uint32_t *result)
{
    uint32_t weights = BLOCKS / 3, written = weights + random_below(random, BLOCKS - weights);
    uint32_t read = random_below(random, 2)
                        ? *result
                        : random_below(random, random_below(random, 4) ? weights : BLOCKS);
    uint32_t blocks[] = {written, read};

    for (uint32_t i = 0; i < (read == written ? 1U : 2U); i++) {
        uint32_t odd = random_below(random, 24), first = odd == 0, count = BLOCK_UNITS - (odd < 3);
        uint64_t base = SKETCH_DEVICE + (uint64_t)blocks[i] * BLOCK_UNITS * UNIT_BYTES;
        unsigned access = i ? ACCESS_READ : ACCESS_WRITE | (read == written ? ACCESS_READ : 0);

        sketch_mem_access(trace, captured_op, access | (odd == 3 ? SKETCH_CONSERVATIVE : 0),
                          base + (uint64_t)first * UNIT_BYTES, (int64_t)count * UNIT_BYTES);
        sketch_pointer(trace, captured_op, base);
    }
    *result = written;
}

static struct model *program_new(uint64_t seed)
{
    struct random random = {seed};
    uint32_t op_count = 8 + random_below(&random, MOST_OPS - 8);
    struct trace *trace = one_stream_trace(&random, op_count);

    sketch_capture(trace, 1, 2);
    for (uint32_t step = 0; step < 2; step++) {
        struct random same = random;
        uint32_t result = 0;

        for (uint32_t i = 0; i < op_count; i++)
            captured_op_invent(trace, step * op_count + i, &same, &result);
    }
    return sketch_model(trace);
}

struct machine {
    const struct graph *graph;
    uint64_t units[UNITS * (1 + 4 * MOST_OPS)]; /* the program's, and then the relocated ones */
};

static uint64_t *unit_at(struct machine *machine, uint32_t captured_op, uint64_t address)
{
    uint64_t offset = address - SKETCH_DEVICE;

    array_each (relocation, &machine->graph->relocations)
        if (relocation->captured_op == captured_op &&
            address - relocation->address < (uint64_t)relocation->size_bytes)
            offset =
                (uint64_t)UNITS * UNIT_BYTES + relocation->offset + (address - relocation->address);
    require(offset < (uint64_t)UNITS * UNIT_BYTES + machine->graph->relocated_bytes &&
            offset / UNIT_BYTES < LENGTH(machine->units));
    return &machine->units[offset / UNIT_BYTES];
}

/* Returns a hash of what CAPTURED_OP read. A conservative write leaves every other unit as it is.
 */
static uint64_t captured_op_run(struct machine *machine, uint32_t captured_op)
{
    const struct capture *capture = machine->graph->trace->capture;
    uint64_t seen = captured_op;

    for (unsigned access = ACCESS_READ; access <= ACCESS_WRITE; access++) {
        array_each (mem_access, &capture->mem_accesses) {
            for (int64_t at = 0; mem_access->captured_op == captured_op &&
                                 mem_access->access & access && at < mem_access->size_bytes;
                 at += UNIT_BYTES) {
                uint64_t *unit = unit_at(machine, captured_op, mem_access->address + at);

                if (access == ACCESS_READ)
                    seen = hash_mix(seen ^ *unit);
                else if (mem_access->exact || at / UNIT_BYTES % 2)
                    *unit = seen + at;
            }
        }
    }
    return seen;
}

/* Runs GRAPH's ops in a random order that it allows, and notes in SEEN what each read. */
static void graph_run(uint64_t *seen, const struct graph *graph, struct random *random)
{
    struct machine machine = {.graph = graph};
    struct oracle *oracle = oracle_new(graph);
    uint32_t *likes = captured_ops_match(graph->trace), count = graph->trace->ops.count;
    bool ran[STEPS * (MOST_OPS + 1)] = {0};

    require(likes);
    for (uint32_t left = count; left; left--) {
        uint32_t op = random_below(random, count);

        while (ran[op])
            op = (op + 1) % count;
        for (uint32_t earlier = op; earlier--;)
            op = !ran[earlier] && oracle_orders(oracle, earlier, op) ? earlier : op;
        ran[op] = true;
        seen[op] = likes[op] == NONE ? 0 : captured_op_run(&machine, likes[op]);
    }
    free(likes);
    oracle_free(oracle);
}

static void every_op_reads_what_it_read_on_one_stream(void **state)
{
    static const char *const settings[] = {"--streams 2", "--streams 5", "--streams 3 --graph"};
    uint32_t relocating = 0;

    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(SEEDS); seed++) {
        struct model *model = program_new(seed);
        struct random random = {seed};
        uint64_t wanted[STEPS * (MOST_OPS + 1)] = {0}, seen[LENGTH(wanted)] = {0};

        graph_run(wanted, model->graph, &random);
        for (size_t i = 0; i < LENGTH(settings); i++) {
            struct graph *graph = changed(model, settings[i]);

            for (int run = 0; run < 4; run++) {
                graph_run(seen, graph, &random);
                if (memcmp(seen, wanted, sizeof seen) != 0)
                    fail_msg("seed %lu, %s: an op read something else", seed, settings[i]);
            }
            relocating += graph->relocations.count > 0;
            graph_free(graph);
        }
        sketch_model_free(model);
    }
    assert_true(relocating > SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_order_that_no_data_needs_is_lost),
        cmocka_unit_test(every_op_reads_what_it_read_on_one_stream),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
