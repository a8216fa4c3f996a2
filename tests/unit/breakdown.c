#include <stdio.h>

#include "base/random.h"
#include "report/breakdown.h"
#include "support/random_trace.h"
#include "support/sketch.h"
#include "support/sketch_model.h"
#include "support/unit.h"

/* About as much as the model takes without refusing the trace. */
#define FAR_NS (TRACE_TIME_LIMIT_NS / 100)

struct studied {
    struct model *model;
    struct report_data report_data;
};

static int64_t tallies_sum_ns(const tally_array *tallies)
{
    int64_t sum_ns = 0;

    array_each (tally, tallies)
        sum_ns += tally->time_ns;
    return sum_ns;
}

/* The time of the scope in which at least LEAST streams of the GPU of USAGE ran, found the slow
 * way. */
static int64_t running_ns(const struct breakdown *breakdown, const struct gpu_usage *usage,
                          int least)
{
    const struct trace *trace = breakdown->trace;
    timeset set = {0};

    array_each (a, &trace->ops) {
        for (const struct op *b = trace->ops.items; b <= a; b++) {
            uint32_t gpu = trace->devices.items[usage->device].gpu;

            if ((least == 1 ? a == b : a->stream != b->stream) &&
                trace_stream_device(trace, a->stream)->gpu == gpu &&
                trace_stream_device(trace, b->stream)->gpu == gpu)
                timeset_add(&set, a->start_ns, a->end_ns < b->end_ns ? a->end_ns : b->end_ns);
        }
    }

    int64_t time_ns = timeset_common(&set, &breakdown->scope.time);

    array_free(&set);
    return time_ns;
}

static void review_check(const struct breakdown *breakdown)
{
    int64_t time_ns = timeset_length(&breakdown->scope.time), path_ns = 0;

    for (int part = 0; part < PARTS; part++)
        path_ns += breakdown->path_ns[part];
    assert_int_equal(path_ns, time_ns);
    assert_int_equal(tallies_sum_ns(&breakdown->path_ranges), time_ns);
    array_each (gpu, &breakdown->gpus) {
        int64_t idle_ns = 0;

        for (int cause = 0; cause < CAUSES; cause++)
            idle_ns += gpu->idle_cause_ns[cause];
        assert_int_equal(idle_ns, gpu->usage.idle_ns);
        assert_int_equal(gpu->usage.busy_ns, running_ns(breakdown, gpu, 1));
        assert_int_equal(gpu->usage.overlap_ns, running_ns(breakdown, gpu, 2));
    }
}

static struct studied studied_new(struct trace *trace, const struct scope_options *scope, FILE *out)
{
    const struct breakdown_layout layout = {"trace", scope, BREAKDOWN_ROWS};
    struct studied it = {.model = sketch_model(trace)};
    struct error err = {0};

    require_ok(!report_data_build(&it.report_data, it.model, scope, NULL, &err), &err);
    review_check(it.report_data.recorded);
    breakdown_print(out, &it.report_data, &layout);
    breakdown_print_json(out, &it.report_data, &layout, &(struct warnings){0});
    return it;
}

static void studied_free(struct studied *it)
{
    report_data_free(&it->report_data);
    sketch_model_free(it->model);
}

static void comparison_check(const struct studied *a, const struct studied *b, FILE *out)
{
    struct comparison comparison = {0};
    struct error err = {0};

    require_ok(!comparison_make(&comparison, &a->report_data, &b->report_data,
                                &(struct comparison_options){.threshold = 0.05}, NULL, &err),
               &err);
    comparison_print(out, &comparison, (const char *[]){"a", "b"}, BREAKDOWN_ROWS);

    double a_per_s = comparison.sides[0].steps_per_s.value,
           b_per_s = comparison.sides[1].steps_per_s.value;
    double sum_per_s = comparison.by_workers_per_s;

    for (int part = 0; part < SPENDINGS; part++) {
        sum_per_s += comparison.by_spending_per_s[part];
        assert_true(comparison.sides[0].spent_ns[part] >= 0);
    }
    assert_true(!comparison.several ||
                fabs(sum_per_s - (b_per_s - a_per_s)) <= 1e-6 * (a_per_s + b_per_s));
    comparison_free(&comparison);
}

/* Gives the ops of TRACE no duration, or times that lie days apart. */
static struct trace *times_spoil(struct trace *trace, uint64_t seed)
{
    struct random random = {seed};
    struct error err = {0};

    array_each (op, &trace->ops) {
        if (seed % 2)
            op->start_ns = (int64_t)(random_next(&random) % FAR_NS) - FAR_NS;
        op->end_ns = op->start_ns + (seed % 4 == 1 ? FAR_NS / 10 : 0);
    }
    require_ok(!trace_finish(trace, &err), &err);
    return trace;
}

static void everything_adds_up(void **state)
{
    const struct scope_options scopes[] = {{0},
                                           {.whole = true},
                                           {.range = "branch"},
                                           {.by_step = true, .first_step = 1, .last_step = 1}};
    FILE *out = tmpfile();

    (void)state;
    require(out);
    for (uint64_t seed = 0; seed < seeds_wanted(120); seed++) {
        struct studied a = studied_new(random_trace(seed), &scopes[seed % LENGTH(scopes)], out);
        struct studied b = studied_new(random_trace(seed + 1000), &scopes[0], out);

        comparison_check(&a, &b, out);
        studied_free(&a);
        studied_free(&b);
    }
    fclose(out);
}

static void absurd_times_overflow_nothing(void **state)
{
    const struct scope_options steady = {0};
    FILE *out = tmpfile();

    (void)state;
    require(out);
    for (uint64_t seed = 0; seed < seeds_wanted(40); seed++) {
        struct studied it = studied_new(times_spoil(random_trace(seed), seed), &steady, out);

        comparison_check(&it, &it, out);
        studied_free(&it);
    }
    fclose(out);
}

static void a_migration_follows_nothing(void **state)
{
    struct sketch sketch = sketch_new();
    uint32_t stream = sketch_stream(&sketch, 0, 0, STREAM_NON_BLOCKING);
    struct op migration = OP_BLANK;
    struct error err = {0};

    (void)state;
    migration.kind = OP_COPY;
    migration.flags = OP_MIGRATION;
    migration.stream = stream;
    for (int64_t i = 0; i < 2; i++) {
        migration.start_ns = i * 1000000;
        migration.end_ns = migration.start_ns + 1000;
        array_push(&sketch.trace->ops, migration);
    }

    struct studied it = {.model = sketch_model(sketch_finish(&sketch))};

    require_ok(!report_data_build(&it.report_data, it.model, &(struct scope_options){.whole = true},
                                  NULL, &err),
               &err);
    assert_int_equal(it.report_data.recorded->gaps_within.count, 0);
    assert_int_equal(it.report_data.recorded->held[CAUSE_UNKNOWN].count, 0);
    studied_free(&it);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(everything_adds_up),
        cmocka_unit_test(absurd_times_overflow_nothing),
        cmocka_unit_test(a_migration_follows_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
