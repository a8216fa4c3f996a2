#include "support/unit.h"

#include <unistd.h>

#include "base/random.h"
#include "support/sketch.h"
#include "trace/callname.h"
#include "trace/demangle.h"
#include "trace/store/database.h"
#include "trace/store/store.h"

/* Frees TRACE, and checks its edges, written as "src-kind-dst" with the ops' names. */
static void assert_edges(struct trace *trace, const char *want)
{
    char got[256] = "";

    array_each (edge, &trace->edges)
        snprintf(got + strlen(got), sizeof got - strlen(got), "%s%s-%s-%s", *got ? " " : "",
                 trace_name(trace, trace->ops.items[edge->src].name), edge_kind_names[edge->kind],
                 trace_name(trace, trace->ops.items[edge->dst].name));
    trace_free(trace);
    assert_string_equal(got, want);
}

/* Streams 0 to 2, with `a` on the first, which `c` on the last awaits through the idle second. */
static struct trace *relay_sketch(void)
{
    struct sketch sketch = sketch_new();

    for (int i = 0; i < 3; i++)
        sketch_stream(&sketch, 0, 7 + i, STREAM_NON_BLOCKING);
    sketch_kernel(&sketch, 0, "a", 1, 100000);

    uint32_t after_a = sketch_record(&sketch, 0);
    int64_t start_ns = sketch.now_ns;

    sketch_kernel(&sketch, 0, "b", 1, 100000);
    sketch_range(&sketch, "middle", start_ns);
    sketch_wait(&sketch, 1, after_a);
    sketch_wait(&sketch, 2, sketch_record(&sketch, 1));
    sketch_kernel(&sketch, 2, "c", 1, 1000);
    return sketch_finish(&sketch);
}

static void a_wait_binds_to_its_record(void **state)
{
    (void)state;
    assert_edges(relay_sketch(), "a-event-c");
}

static void the_legacy_stream_orders_only_blocking_streams(void **state)
{
    struct sketch sketch = sketch_new();
    uint32_t legacy = sketch_stream(&sketch, 0, 7, STREAM_LEGACY);
    uint32_t blocking = sketch_stream(&sketch, 0, 8, STREAM_BLOCKING);
    uint32_t apart = sketch_stream(&sketch, 0, 9, STREAM_NON_BLOCKING);

    (void)state;
    sketch_kernel(&sketch, blocking, "a", 1, 1000);
    sketch_kernel(&sketch, apart, "x", 1, 1000);
    sketch_kernel(&sketch, legacy, "b", 1, 1000);
    sketch_kernel(&sketch, apart, "y", 1, 1000);
    sketch_kernel(&sketch, blocking, "c", 1, 1000);
    sketch_kernel(&sketch, blocking, "d", 1, 1000);
    assert_edges(sketch_finish(&sketch), "a-legacy-b b-legacy-c");
}

static void a_host_wait_orders_later_launches(void **state)
{
    struct sketch sketch = sketch_new();

    (void)state;
    for (int i = 0; i < 3; i++)
        sketch_stream(&sketch, 0, 7 + i, STREAM_NON_BLOCKING);
    sketch_kernel(&sketch, 0, "a", 1, 50000);
    sketch_kernel(&sketch, 1, "b", 1, 1000);
    sketch_sync(&sketch, 0);
    sketch_kernel(&sketch, 2, "c", 1, 1000);
    sketch_kernel(&sketch, 2, "d", 1, 1000);
    sketch_sync(&sketch, NONE);
    sketch_kernel(&sketch, 0, "e", 1, 1000);
    assert_edges(sketch_finish(&sketch), "a-host-c b-host-e d-host-e");
}

static void a_join_of_many_streams_has_one_edge_from_each(void **state)
{
    const uint32_t streams = 40;
    struct sketch sketch = sketch_new();

    (void)state;
    for (uint32_t i = 0; i <= streams; i++)
        sketch_stream(&sketch, 0, 7 + i, STREAM_NON_BLOCKING);
    for (uint32_t round = 0; round < 2; round++) {
        for (uint32_t i = 0; i < 2 * streams; i++) {
            uint32_t stream = 1 + (i + 7 * round) % streams;

            sketch_kernel(&sketch, stream, i < streams ? "first" : "last", 1, 1000);
            sketch_wait(&sketch, 0, sketch_record(&sketch, stream));
        }
        sketch_kernel(&sketch, 0, "join", 1, 1000);
    }

    struct trace *trace = sketch_finish(&sketch);

    assert_int_equal(trace->edges.count, 2 * streams);
    array_each (edge, &trace->edges)
        assert_string_equal(trace_name(trace, trace->ops.items[edge->src].name), "last");
    trace_free(trace);
}

static void assert_query(sqlite3 *db, const char *sql, const char *want)
{
    sqlite3_stmt *select;

    require(sqlite3_prepare_v2(db, sql, -1, &select, NULL) == SQLITE_OK);
    require(sqlite3_step(select) == SQLITE_ROW);
    assert_string_equal((const char *)sqlite3_column_text(select, 0), want);
    sqlite3_finalize(select);
}

static void relay_save(char *path)
{
    struct error err = {0};
    struct trace *trace = relay_sketch();

    require(!close(mkstemp(path)));

    struct outfile *out = outfile_open(path, NULL, &err);

    require_ok(out && !trace_save(trace, out, &err), &err);
    outfile_close(out);
    trace_free(trace);
}

/* Two rounds of a kernel on each of STREAMS, with a device sync between them. */
static struct trace *barrier_sketch(uint32_t streams)
{
    struct sketch sketch = sketch_new();

    for (uint32_t i = 0; i < streams; i++)
        sketch_kernel(&sketch, sketch_stream(&sketch, 0, 7 + i, STREAM_NON_BLOCKING), "before", 1,
                      i == 3 ? 1000000 : 1000);
    sketch_sync(&sketch, NONE);
    for (uint32_t i = 0; i < streams; i++)
        sketch_kernel(&sketch, i, "after", 1, 1000);
    return sketch_finish(&sketch);
}

static sqlite3 *database_of(const struct trace *trace)
{
    struct error err = {0};
    sqlite3 *db;

    require(!sqlite3_open(":memory:", &db));
    require_ok(!trace_write(trace, db, &err), &err);
    return db;
}

static void a_wait_for_many_streams_is_stored_once_and_sql_shows_all_its_edges(void **state)
{
    struct trace *trace = barrier_sketch(50);
    sqlite3 *db = database_of(trace);

    (void)state;
    assert_query(db, "select count(*) || ' from ' || group_concat(distinct src) from stored_edge",
                 "49 from 3");
    assert_query(db, "select count(*) from stored_awaited_op", "50");
    assert_query(db, "select count(*) from stored_host_join", "50");
    assert_query(db,
                 "select format('%d %d %s', count(*), count(distinct src * 100 + dst), kind)"
                 " from edge where src < 50 and dst >= 50 and dst != src + 50",
                 "2450 2450 host");
    assert_query(db, "select count(*) from edge", "2450");
    sqlite3_close(db);
    trace_free(trace);
}

static void a_stream_for_each_request_has_one_edge_for_each(void **state)
{
    enum {
        REQUESTS = 100
    };

    (void)state;
    /* Requests follow each other through a device sync on one thread, on a thread for each, and
     * through an idle stream. */
    for (int way = 0; way < 3; way++) {
        struct sketch sketch = sketch_new();
        uint32_t relay = sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);

        for (uint32_t i = 0; i < REQUESTS; i++) {
            uint32_t stream = sketch_stream(&sketch, 0, 8 + i, STREAM_NON_BLOCKING);

            sketch.thread = way == 1 ? sketch_thread(&sketch, 0) : 0;
            if (way == 2)
                sketch_wait(&sketch, stream, sketch_record(&sketch, relay));
            else
                sketch_sync(&sketch, NONE);
            sketch_kernel(&sketch, stream, "request", 1, 1000);
            if (way == 2)
                sketch_wait(&sketch, relay, sketch_record(&sketch, stream));
        }

        struct trace *trace = sketch_finish(&sketch);
        sqlite3 *db = database_of(trace);

        assert_query(db, "select count(*) || ' ' || sum(dst = src + 1) from edge", "99 99");
        sqlite3_close(db);
        trace_free(trace);
    }
}

enum {
    RANDOM_OPS = 128,
    RANDOM_STREAMS = 40,
    RANDOM_THREADS = 2,
};

typedef unsigned __int128 op_set;

/* A random program on two devices, whose ops have their number as their correlation. Fills BEFORE
 * with what precedes each, which it follows through the calls by brute force. */
static struct trace *random_waits_sketch(uint64_t seed, op_set before[RANDOM_OPS])
{
    struct random random = {seed};
    struct sketch sketch = sketch_new();
    op_set streams[RANDOM_STREAMS] = {0}, hosts[RANDOM_THREADS] = {0}, event = 0;
    uint32_t record = NONE, rarity = 1 + random_below(&random, 30);
    uint32_t stream_count = seed % 4 ? RANDOM_STREAMS : 6;

    sketch_thread(&sketch, 0);
    array_push(&sketch.trace->devices, (struct device){.ordinal = 1, .gpu = 1});
    for (uint32_t i = 0; i < stream_count; i++)
        sketch_stream(&sketch, i % 4 == 3, 7 + i, STREAM_NON_BLOCKING);
    for (uint32_t ops = 0; ops < RANDOM_OPS;) {
        uint32_t stream = random_below(&random, stream_count);
        uint32_t action = random_below(&random, 5 * rarity + 8);
        op_set *host = &hosts[sketch.thread = random_below(&random, RANDOM_THREADS)];

        if (action == 0) {
            sketch_sync(&sketch, stream);
            *host |= streams[stream];
        } else if (action == 1) {
            bool all = random_below(&random, 2);

            sketch_sync(&sketch, NONE);
            sketch.trace->calls.items[sketch.trace->calls.count - 1].stream = all ? NONE : stream;
            for (uint32_t i = 0; i < stream_count; i++)
                *host |= all || (i % 4 == 3) == (stream % 4 == 3) ? streams[i] : 0;
        } else if (action <= 3 || record == NONE) {
            record = sketch_record(&sketch, stream);
            event = streams[stream];
        } else if (action == 4) {
            sketch_sync_event(&sketch, record);
            *host |= event;
        } else if (action <= 6) {
            sketch_wait(&sketch, stream, record);
            streams[stream] |= event;
        } else {
            sketch_kernel(&sketch, stream, "k", 1, 1 + random_below(&random, 100000));
            sketch.trace->ops.items[ops].correlation = ops;
            before[ops] = streams[stream] | *host;
            streams[stream] = before[ops] | (op_set)1 << ops;
            ops++;
        }
    }
    return sketch_finish(&sketch);
}

static void the_edges_imply_exactly_the_order_of_the_calls(void **state)
{
    int joined = 0;

    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++) {
        op_set want[RANDOM_OPS], got[RANDOM_OPS] = {0};
        struct trace *trace = random_waits_sketch(seed, want);
        sqlite3 *db = database_of(trace);
        sqlite3_stmt *select;

        require(!sqlite3_prepare_v2(
            db,
            "select a.correlation, b.correlation from edge join stored_op a on a.id = src"
            " join stored_op b on b.id = dst union all select a.correlation, b.correlation"
            " from stored_op a join stored_op b on a.stream = b.stream and a.id < b.id order by 2",
            -1, &select, NULL));
        while (sqlite3_step(select) == SQLITE_ROW) {
            int src = sqlite3_column_int(select, 0);

            got[sqlite3_column_int(select, 1)] |= got[src] | (op_set)1 << src;
        }
        assert_memory_equal(got, want, sizeof want);
        joined += database_has_table(db, "stored_host_join");
        sqlite3_finalize(select);
        sqlite3_close(db);
        trace_free(trace);
    }
    assert_in_range(joined, 20, 80);
}

static void a_saved_trace_loads_and_answers_queries(void **state)
{
    char path[] = "/tmp/weir-test-XXXXXX";
    struct error err = {0};

    (void)state;
    relay_save(path);

    struct trace *trace = trace_load(path, &err);
    sqlite3 *db = trace_open_database(path, &err);

    unlink(path);
    require_ok(trace && db, &err);
    assert_query(db,
                 "select format('%s %d %d %d %d', kind, pid, stream, end_ns, block_x) from op"
                 " where name = 'c'",
                 "kernel 100 9 105000 256");
    assert_query(db, "select group_concat(name) from annotation_op join op on id = op_id", "b");
    assert_query(db, "select group_concat(record_id) from call where role = 'stream_wait'", "1,4");
    sqlite3_close(db);
    assert_edges(trace, "a-event-c");
}

static void a_damaged_trace_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {"pragma user_version = 1000", "upgrade weir"},
        {"update stored_op set stream = 3", "op 0 refers to a row"},
        {"update stored_op set duration_ns = -1", "run backwards"},
        {"update stored_op set kind = 256", "row 0 of stored_op"},
        {"update stored_call set record = 4 where id = 3", "earlier event record"},
        {"delete from stored_call where id = 2", "row 2 of stored_call"},
        {"update stored_edge set src = dst", "cycle"},
        {"drop table stored_step", "stored_step"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char path[] = "/tmp/weir-test-XXXXXX";
        struct error err = {0};
        sqlite3 *db;

        relay_save(path);
        require(!sqlite3_open(path, &db) && !sqlite3_exec(db, cases[i][0], NULL, NULL, NULL));
        sqlite3_close(db);
        assert_null(trace_load(path, &err));
        unlink(path);
        assert_contains(err.text, cases[i][1]);
    }
}

static void a_call_has_one_name(void **state)
{
    static const struct {
        const char *spelled, *name;
        enum call_role role;
    } cases[] = {
        {"cuLaunchKernelEx_ptsz", "cudaLaunchKernel", CALL_LAUNCH},
        {"__cudaLaunchKernel_v13000", "cudaLaunchKernel", CALL_LAUNCH},
        {"cudaLaunchKernelExC_v11060", "cudaLaunchKernel", CALL_LAUNCH},
        {"cuMemcpyHtoDAsync_v2_ptsz", "cudaMemcpyAsync", CALL_LAUNCH},
        {"cuMemsetD32_v2", "cudaMemset", CALL_LAUNCH},
        {"cuEventRecordWithFlags", "cudaEventRecord", CALL_RECORD},
        {"cuCtxSynchronize_v2", "cudaDeviceSynchronize", CALL_DEVICE_SYNC},
        {"cuMemAlloc_v2", "cudaMalloc", CALL_OTHER},
        {"cudaLaunchHostFunc", "cudaLaunchHostFunc", CALL_OTHER},
        {"hipExtModuleLaunchKernel", "hipExtModuleLaunchKernel", CALL_LAUNCH},
        {"cube", "cube", CALL_OTHER},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct call_name name = call_name_canonical(cases[i].spelled);

        assert_string_equal(name.text, cases[i].name);
        assert_int_equal(call_name_role(name.text), cases[i].role);
    }
}

static void symbols_are_demangled(void **state)
{
    struct names names = {0};

    (void)state;
    assert_string_equal(names_get(&names, names_add_demangled(&names, "_Z4fillIfEvPT_")),
                        "void fill<float>(float*)");
    assert_string_equal(names_get(&names, names_add_demangled(&names, "_Z9x")), "_Z9x");
    names_free(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_binds_to_its_record),
        cmocka_unit_test(the_legacy_stream_orders_only_blocking_streams),
        cmocka_unit_test(a_host_wait_orders_later_launches),
        cmocka_unit_test(a_join_of_many_streams_has_one_edge_from_each),
        cmocka_unit_test(a_wait_for_many_streams_is_stored_once_and_sql_shows_all_its_edges),
        cmocka_unit_test(a_stream_for_each_request_has_one_edge_for_each),
        cmocka_unit_test(the_edges_imply_exactly_the_order_of_the_calls),
        cmocka_unit_test(a_saved_trace_loads_and_answers_queries),
        cmocka_unit_test(a_damaged_trace_is_refused),
        cmocka_unit_test(a_call_has_one_name),
        cmocka_unit_test(symbols_are_demangled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
