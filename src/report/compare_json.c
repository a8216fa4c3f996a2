/* A comparison as JSON. doc/report.md lists the keys. */
#include "base/json.h"
#include "report/breakdown.h"

static void estimate_write(struct json *json, const char *key, struct estimate estimate)
{
    json_open_object(json, key);
    json_real(json, "value", estimate.value);
    json_real(json, "low", estimate.low);
    json_real(json, "high", estimate.high);
    json_close_object(json);
}

static void spendings_write(struct json *json, const double values[SPENDINGS])
{
    for (int part = 0; part < SPENDINGS; part++)
        json_real(json, spending_names[part], values[part]);
}

static void side_write(struct json *json, const struct comparison *comparison, int index,
                       const char *path)
{
    const struct compared_side *side = &comparison->sides[index];

    json_open_object(json, index ? "b" : "a");
    json_string(json, "trace", path);
    json_integer(json, "steps", side->steps);
    json_integer(json, "workers", side->workers);
    json_integer(json, "processes", side->processes);
    json_integer(json, "overhead_ns", side->data->overhead_ns);
    json_integer(json, "recorded_step_ns", breakdown_step_ns(side->data->recorded));
    json_real(json, "steady_step_ns", side->steady_step_ns);
    json_integer(json, "warm_up_ns", side->warm_up_ns);
    estimate_write(json, "steps_per_s", side->steps_per_s);
    estimate_write(json, "step_ns", side->step_ns);
    estimate_write(json, "step_p50_ns", side->p50_ns);
    estimate_write(json, "step_p95_ns", side->p95_ns);
    estimate_write(json, "step_p99_ns", side->p99_ns);
    if (comparison->several) {
        json_open_object(json, "host_step_ns");
        spendings_write(json, side->spent_ns);
        json_close_object(json);
    }
    json_open_array(json, "ranges_only_here");
    array_each (range, &comparison->only[index])
        json_string(json, NULL, range->name);
    json_close_array(json);
    json_close_object(json);
}

static void differences_write(struct json *json, const char *key,
                              const difference_array *differences, bool counted)
{
    json_open_array(json, key);
    array_each (difference, differences) {
        json_open_object(json, NULL);
        json_string(json, "name", difference->name);
        json_real(json, "a_ns", difference->time_ns[0]);
        json_real(json, "b_ns", difference->time_ns[1]);
        if (counted) {
            json_real(json, "a_ops", difference->count[0]);
            json_real(json, "b_ops", difference->count[1]);
        }
        json_close_object(json);
    }
    json_close_array(json);
}

void comparison_print_json(FILE *out, const struct comparison *comparison,
                           const char *const paths[2], const struct warnings *warnings)
{
    struct json json = {.out = out};

    json_open_object(&json, NULL);
    json_string(&json, "verdict", judgement_names[comparison->judgement]);
    json_real(&json, "threshold", comparison->threshold);
    json_boolean(&json, "idle_counted", comparison->with_idle);
    estimate_write(&json, "throughput_ratio", comparison->ratio);
    side_write(&json, comparison, 0, paths[0]);
    side_write(&json, comparison, 1, paths[1]);
    if (comparison->several) {
        json_boolean(&json, "contention", comparison->contended >= 0);
        json_open_object(&json, "steps_per_s_change");
        spendings_write(&json, comparison->by_spending_per_s);
        json_real(&json, "workers", comparison->by_workers_per_s);
        json_close_object(&json);
    }
    differences_write(&json, "causes", &comparison->causes, false);
    differences_write(&json, "ops", &comparison->ops, true);
    differences_write(&json, "ranges", &comparison->ranges, true);
    differences_write(&json, "functions", &comparison->functions, true);
    json_warnings(&json, warnings);
    json_close_object(&json);
}
