/* An export imports back as the same trace, row for row. */
#include <stdio.h>
#include <unistd.h>

#include "base/random.h"
#include "support/sketch.h"
#include "support/unit.h"
#include "trace/export/export.h"
#include "trace/export/extension.h"
#include "trace/import/import.h"

static struct trace *round_trip(const struct trace *trace)
{
    char path[] = "/tmp/weir-export-XXXXXX.json.gz";
    struct error err = {0};
    int fd = mkstemps(path, strlen(".json.gz"));

    require(fd >= 0);
    close(fd);

    struct outfile *out = outfile_open(path, NULL, &err);

    require_ok(out && !trace_export(trace, EXPORT_ALL_RANKS, out, &err), &err);
    outfile_close(out);

    struct trace *back = trace_import((const char *[]){path, NULL}, NULL, &err);

    unlink(path);
    require_ok(back, &err);
    return back;
}

static void table_compare(const struct stored_table *table, struct rows before, struct rows after)
{
    assert_int_equal(before.count, after.count);
    for (size_t row = 0; row < before.count; row++) {
        for (int i = 0; i < table->column_count; i++) {
            int64_t old, new;

            column_get(&table->columns[i], before.items + row * table->row_bytes, &old);
            column_get(&table->columns[i], after.items + row * table->row_bytes, &new);
            if (old != new)
                fail_msg("%s %zu differs in %s", table->name, row, table->columns[i].name);
        }
    }
}

/* Frees TRACE, and returns a bit for each kind of edge that it had. */
static unsigned round_trip_check(struct trace *trace)
{
    struct trace *back = round_trip(trace);
    unsigned kinds = 0;

    for (const struct stored_table *table = stored_tables; table->name; table++)
        if (strcmp(table->name, "stored_meta") != 0)
            table_compare(table, stored_rows(trace, table), stored_rows(back, table));
    for (uint32_t name = 0; name < names_count(&trace->names); name++)
        assert_string_equal(trace_name(trace, name), trace_name(back, name));
    array_each (meta, &trace->meta)
        assert_string_equal(trace_meta(back, trace_name(trace, meta->key)),
                            trace_name(trace, meta->value));
    array_each (edge, &trace->edges)
        kinds |= 1U << edge->kind;
    trace_free(trace);
    trace_free(back);
    return kinds;
}

/* A diamond whose two middle nodes overlap on one stream. */
static void graph_launch(struct sketch *sketch, uint32_t stream)
{
    static const uint32_t diamond[][2] = {{0, 1}, {0, 2}, {1, 3}, {2, 3}};
    struct trace *trace = sketch->trace;
    uint32_t first = sketch_kernel(sketch, stream, "node", 1, 3000);
    struct op node = trace->ops.items[first];

    trace->calls.items[node.call].role = CALL_GRAPH_LAUNCH;
    trace->ops.items[first].node = 0;
    for (node.node = 1; node.node < 4; node.node++) {
        node.start_ns += node.node == 2 ? 0 : 3000;
        node.end_ns = node.start_ns + 3000;
        array_push(&trace->ops, node);
    }
    for (size_t i = 0; i < LENGTH(diamond); i++)
        array_push(&trace->edges,
                   (struct edge){first + diamond[i][0], first + diamond[i][1], EDGE_GRAPH});
    sketch->stream_ready_ns.items[stream] = node.end_ns;
}

/* Calls at random on a legacy, a blocking and a non-blocking stream, which FIRST starts. */
static void work_add(struct sketch *sketch, struct random *random, uint32_t first)
{
    const struct shape copy = {.bytes = INT64_MAX, .direction = DIRECTION_DTOH};
    int64_t start_ns = sketch->now_ns;

    for (int i = 0; i < 60; i++) {
        uint32_t stream = first + random_below(random, 3), choice = random_below(random, 10);

        if (choice < 2)
            sketch_wait(sketch, stream, sketch_record(sketch, first + random_below(random, 3)));
        if (choice == 0)
            sketch->trace->calls.items[sketch->trace->calls.count - 1].flags = CALL_INFERRED;
        if (choice == 2)
            sketch_sync(sketch, stream);
        if (choice == 3)
            graph_launch(sketch, stream);
        if (choice == 4)
            sketch_op(sketch, stream, random_below(random, OP_KINDS), "\"<\n\\\x01 名", &copy, 0);
        sketch_kernel(sketch, stream, "kernel", 1 + choice, random_below(random, 20000));
        if (choice == 5)
            sketch_range(sketch, "range", start_ns + random_below(random, SKETCH_CALL_NS));
    }
}

static void random_traces_come_back(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(10); seed++) {
        struct random random = {seed};
        struct sketch sketch = sketch_new();

        for (uint32_t process = 0; process < 3; process++) {
            if (process)
                sketch.thread = sketch_thread(&sketch, sketch_process(&sketch, process, 0));
            /* As in containers, the processes have one pid, and their streams the same ids. */
            sketch.trace->processes.items[process].pid = 1;
            sketch.now_ns = 0;
            for (enum stream_kind kind = 0; kind < STREAM_KINDS; kind++)
                sketch_stream(&sketch, process, 7 + kind, kind);
            work_add(&sketch, &random, 3 * process);
        }
        array_push(&sketch.trace->edges, (struct edge){0, sketch.trace->ops.count - 1, EDGE_DATA});
        assert_int_equal(round_trip_check(sketch_finish(&sketch)), (1 << EDGE_KINDS) - 1);
    }
}

static void extreme_times_and_ops_without_calls_come_back(void **state)
{
    struct sketch sketch = sketch_new();
    struct op op = OP_BLANK;

    (void)state;
    op.stream = sketch_stream(&sketch, 0, -INT64_MAX, STREAM_LEGACY);
    op.start_ns = -TRACE_TIME_LIMIT_NS;
    op.end_ns = TRACE_TIME_LIMIT_NS - 1;
    for (int i = 0; i < 300; i++)
        array_push(&sketch.trace->ops, op);
    sketch.now_ns = TRACE_TIME_LIMIT_NS - 9999;
    sketch_kernel(&sketch, op.stream, "last", 1, 1);
    round_trip_check(sketch_finish(&sketch));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_traces_come_back),
        cmocka_unit_test(extreme_times_and_ops_without_calls_come_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
