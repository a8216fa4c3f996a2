/* A report_data as JSON. doc/report.md lists the keys. */
#include "base/json.h"
#include "model/graph/steps/steps.h"
#include "report/breakdown.h"
#include "report/findings.h"
#include "report/sites.h"

static const struct process *process_of(const struct trace *trace, uint32_t device)
{
    return &trace->processes.items[trace->devices.items[device].process];
}

static void process_write(struct json *json, const struct process *process)
{
    json_integer(json, "pid", process->pid);
    if (process->rank < 0)
        json_string(json, "rank", NULL);
    else
        json_integer(json, "rank", process->rank);
}

static void usage_write(struct json *json, const struct usage *usage)
{
    json_integer(json, "ops", usage->ops);
    json_integer(json, "busy_ns", usage->busy_ns);
    json_integer(json, "idle_ns", usage->idle_ns);
    json_integer(json, "compute_ns", usage->work_ns[WORK_COMPUTE]);
    json_integer(json, "copy_ns", usage->work_ns[WORK_COPY]);
    json_integer(json, "communication_ns", usage->work_ns[WORK_COMMUNICATION]);
    json_integer(json, "overlap_ns", usage->overlap_ns);
}

static void gpu_write(struct json *json, const struct trace *trace, const struct gpu_usage *gpu)
{
    const struct device *device = &trace->devices.items[gpu->device];

    json_open_object(json, NULL);
    json_integer(json, "gpu", device->gpu);
    json_integer(json, "device", device->ordinal);
    json_string(json, "name", trace_name(trace, device->name));
    process_write(json, process_of(trace, gpu->device));
    json_integer(json, "processes", gpu->processes);
    json_integer(json, "time_ns", gpu->time_ns);
    json_real(json, "steps", gpu->turns);
    usage_write(json, &gpu->usage);
    json_integer(json, "copy_hidden_ns", gpu->hidden_ns[WORK_COPY]);
    json_integer(json, "communication_hidden_ns", gpu->hidden_ns[WORK_COMMUNICATION]);
    json_integer(json, "communication_exposed_ns", gpu_exposed_ns(gpu));
    json_integer(json, "communication_wait_ns", gpu->peer_wait_ns);
    json_boolean(json, "lacks_peers", gpu->lacks_peers);
    json_boolean(json, "serial", gpu_is_serial(gpu));
    json_boolean(json, "chain", gpu_is_chain(gpu));
    json_open_object(json, "idle_by_cause_ns");
    for (int cause = 0; cause < CAUSES; cause++)
        json_integer(json, cause_names[cause], gpu->idle_cause_ns[cause]);
    json_close_object(json);
    json_open_array(json, "streams");
    array_each (used, &gpu->streams) {
        const struct stream *stream = &trace->streams.items[used->stream];

        json_open_object(json, NULL);
        json_integer(json, "stream", stream->id);
        json_integer(json, "pid", process_of(trace, stream->device)->pid);
        usage_write(json, &used->usage);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

/* What a list of tallies says besides names and times. */
enum {
    WITH_COUNT = 1 << 0,
    WITH_SHORT_NAME = 1 << 1,
    WITH_BYTES = 1 << 2,
    WITH_IDLE = 1 << 3,
};

static void tallies_write(struct json *json, const char *key, const tally_array *tallies, int with)
{
    struct short_name *shorts =
        tallies_shorten(tallies, with & WITH_SHORT_NAME ? tallies->count : 0, name_shorten);

    json_open_array(json, key);
    array_each (tally, tallies) {
        json_open_object(json, NULL);
        json_string(json, "name", tally->name);
        if (with & WITH_SHORT_NAME)
            json_string(json, "short_name", shorts[array_index(tallies, tally)].text);
        if (with & WITH_COUNT)
            json_integer(json, "count", tally->count);
        json_integer(json, "time_ns", tally->time_ns);
        if (with & WITH_BYTES)
            json_integer(json, "bytes", tally->bytes);
        if (with & WITH_IDLE)
            json_integer(json, "gpu_idle_ns", tally->idle_ns);
        json_close_object(json);
    }
    json_close_array(json);
    free(shorts);
}

static void spread_write(struct json *json, const char *key, const struct time_distribution *spread)
{
    json_open_object(json, key);
    json_integer(json, "count", spread->count);
    json_integer(json, "total_ns", spread->total_ns);
    json_integer(json, "p50_ns", spread->p50_ns);
    json_integer(json, "p95_ns", spread->p95_ns);
    json_integer(json, "p99_ns", spread->p99_ns);
    json_integer(json, "max_ns", spread->max_ns);
    json_close_object(json);
}

static void pace_write(struct json *json, const struct breakdown *breakdown)
{
    const struct time_distribution *steps = &breakdown->steps;

    json_integer(json, "time_ns", breakdown_time_ns(breakdown));
    json_integer(json, "steps", steps->count);
    json_integer(json, "workers", breakdown->scope.workers);
    json_integer(json, "step_ns", breakdown_step_ns(breakdown));
    json_integer(json, "step_p50_ns", steps->p50_ns);
    json_integer(json, "step_p95_ns", steps->p95_ns);
    json_integer(json, "step_p99_ns", steps->p99_ns);
    json_real(json, "steps_per_s", breakdown->steps_per_s);
    json_real(json, "job_steps_per_s", breakdown->job_steps_per_s);
    json_string(json, "pace", pace_names[breakdown->pace]);
}

static void path_write(struct json *json, const struct breakdown *breakdown)
{
    json_open_object(json, "critical_path");
    json_open_object(json, "by_part_ns");
    for (int part = 0; part < PARTS; part++)
        json_integer(json, part_names[part], breakdown->path_ns[part]);
    json_close_object(json);
    for (int work = 0; work < WORKS; work++)
        tallies_write(json, part_names[work], &breakdown->path_ops[work],
                      WITH_COUNT | WITH_SHORT_NAME);
    tallies_write(json, "calls", &breakdown->path_calls, WITH_COUNT);
    tallies_write(json, "ranges", &breakdown->path_ranges, 0);
    json_close_object(json);
}

static void holdups_write(struct json *json, const struct breakdown *breakdown)
{
    json_open_object(json, "held_up");
    for (int cause = CAUSE_QUEUE; cause < CAUSES; cause++) {
        json_open_object(json, cause_names[cause]);
        json_integer(json, "count", breakdown->held[cause].count);
        json_integer(json, "time_ns", breakdown->held[cause].time_ns);
        json_close_object(json);
    }
    json_close_object(json);
}

static void transfers_write(struct json *json, const struct breakdown *breakdown)
{
    json_open_array(json, "collectives");
    for (int kind = 0; kind < COLLECTIVE_KINDS; kind++) {
        const struct transfer_total *total = &breakdown->transfers[kind];

        if (!total->count)
            continue;
        json_open_object(json, NULL);
        json_string(json, "kind", kind ? collective_kind_names[kind] : NULL);
        json_integer(json, "count", total->count);
        json_integer(json, "lacking_peers", total->incomplete);
        json_integer(json, "time_ns", total->time_ns);
        json_real(json, "bus_bytes_per_s", transfer_bytes_per_s(total));
        json_close_object(json);
    }
    json_close_array(json);
}

static void other_loops_write(struct json *json, const struct trace *trace)
{
    struct other_loop loops[OTHER_LOOP_LIMIT];
    uint32_t count = steps_other_loops(loops, trace);

    json_open_array(json, "other_loops");
    for (uint32_t i = 0; i < count; i++) {
        json_open_object(json, NULL);
        json_real(json, "per_step", loops[i].per_step);
        json_string(json, "step", loops[i].selector);
        json_close_object(json);
    }
    json_close_array(json);
}

static void whole_write(struct json *json, const struct breakdown *breakdown)
{
    const struct trace *trace = breakdown->trace;
    const struct summary *summary = &breakdown->summary;

    json_integer(json, "span_ns", summary->span_ns);
    json_integer(json, "between_requests_ns", summary->idle_ns);
    json_open_array(json, "other_steps");
    for (uint32_t i = 0; i < summary->group_count; i++) {
        json_open_object(json, NULL);
        json_string(json, "name", trace_name(trace, summary->groups[i].name));
        json_integer(json, "steps", summary->groups[i].steps);
        json_integer(json, "ops", summary->groups[i].ops);
        json_integer(json, "step_ns", summary->groups[i].step_ns);
        json_close_object(json);
    }
    json_close_array(json);
    other_loops_write(json, trace);
    json_open_array(json, "anomalies");
    array_each (anomaly, &trace->anomalies) {
        json_open_object(json, NULL);
        json_string(json, "kind", trace_name(trace, anomaly->kind));
        json_integer(json, "count", anomaly->count);
        json_string(json, "detail", trace_name(trace, anomaly->detail));
        json_close_object(json);
    }
    json_close_array(json);
}

static void unprofiled_write(struct json *json, const struct report_data *report_data)
{
    if (!report_data->unprofiled) {
        json_string(json, "unprofiled", NULL);
        return;
    }
    json_open_object(json, "unprofiled");
    json_integer(json, "overhead_ns", report_data->overhead_ns);
    json_boolean(json, "estimated", report_data->estimated);
    json_real(json, "doubt", report_data->margin);
    pace_write(json, report_data->unprofiled);
    json_close_object(json);
}

void breakdown_print_json(FILE *out, const struct report_data *report_data,
                          const struct breakdown_layout *layout, const struct warnings *warnings)
{
    const struct breakdown *breakdown = report_data->recorded;
    const struct trace *trace = breakdown->trace;
    struct json json = {.out = out};

    json_open_object(&json, NULL);
    json_string(&json, "trace", layout->path);
    json_string(&json, "producer", trace_meta(trace, META_PRODUCER));
    pace_write(&json, breakdown);
    unprofiled_write(&json, report_data);
    json_open_array(&json, "devices");
    array_each (gpu, &breakdown->gpus)
        gpu_write(&json, trace, gpu);
    json_close_array(&json);
    path_write(&json, breakdown);
    spread_write(&json, "gaps_within_streams", &breakdown->gaps_within);
    spread_write(&json, "gaps_across_streams", &breakdown->gaps_across);
    holdups_write(&json, breakdown);
    tallies_write(&json, "ops", &breakdown->ops, WITH_COUNT | WITH_SHORT_NAME);
    tallies_write(&json, "ranges", &breakdown->ranges, WITH_COUNT);
    tallies_write(&json, "pageable_copies", &breakdown->pageable_copies, WITH_COUNT | WITH_BYTES);
    tallies_write(&json, "blocking_calls", &breakdown->blocking_calls, WITH_COUNT | WITH_IDLE);
    sites_write(&json, breakdown);
    transfers_write(&json, breakdown);
    json_open_array(&json, "stragglers");
    array_each (straggler, &breakdown->stragglers) {
        json_open_object(&json, NULL);
        process_write(&json, &trace->processes.items[straggler->process]);
        json_integer(&json, "collectives", straggler->collectives);
        json_integer(&json, "wait_ns", straggler->wait_ns);
        json_string(&json, "reason", lateness_names[straggler->reason]);
        json_integer(&json, "excess_step_ns", straggler->excess_ns);
        json_close_object(&json);
    }
    json_close_array(&json);
    whole_write(&json, breakdown);
    json_warnings(&json, warnings);
    json_close_object(&json);
}
