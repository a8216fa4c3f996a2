/* Races as JSON. doc/races.md lists the keys. */
#include <inttypes.h>

#include "base/json.h"
#include "report/races.h"
#include "trace/stacks.h"

static const char *const uncertainty_names[UNCERTAINTIES] = {
    NULL, "conservative", "opaque", "freed", "threads", "unmodelled", "flag"};
static const char *const replay_names[RACE_REPLAYS] = {"not_replayed", "same", "changed",
                                                       "faulted"};

/* Writes null for NONE. */
static void index_write(struct json *json, const char *key, uint32_t index)
{
    if (index == NONE)
        json_string(json, key, NULL);
    else
        json_integer(json, key, index);
}

static void stream_write(struct json *json, const char *key, const struct trace *trace,
                         uint32_t stream)
{
    if (stream == NONE)
        json_string(json, key, NULL);
    else
        json_integer(json, key, trace->streams.items[stream].id);
}

static uint32_t op_index(const struct trace *trace, uint32_t captured)
{
    return captured == NONE ? NONE : trace->capture->captured_ops.items[captured].op;
}

static void ranges_write(struct json *json, const struct races_report *report, uint32_t call)
{
    const struct trace *trace = report->trace;
    uint32_t enclosing[RANGE_DEPTH];

    json_open_array(json, "ranges");
    for (uint32_t i = ranges_around(&report->races->ranges, call, enclosing); i--;)
        json_string(json, NULL, trace_name(trace, trace->annotations.items[enclosing[i]].name));
    json_close_array(json);
}

static void frame_write(struct json *json, const char *file, uint32_t line, const char *function)
{
    json_open_object(json, NULL);
    json_string(json, "file", file);
    index_write(json, "line", line ? line : NONE);
    json_string(json, "function", function);
    json_close_object(json);
}

static void stack_write(struct json *json, const struct capture *capture, uint32_t captured)
{
    uint32_t end = capture_first_frame(capture, captured + 1);

    json_open_array(json, "stack");
    for (uint32_t i = capture_first_frame(capture, captured); i < end; i++) {
        const struct frame *frame = &capture->frames.items[i];

        frame_write(json, capture_name(capture, frame->file), frame->line,
                    capture_name(capture, frame->function));
    }
    json_close_array(json);
}

static void side_write(struct json *json, const char *key, const struct races_report *report,
                       uint32_t captured, uint8_t access)
{
    const struct trace *trace = report->trace;

    if (captured == NONE) {
        json_string(json, key, NULL);
        return;
    }

    const struct op *op = &trace->ops.items[op_index(trace, captured)];

    json_open_object(json, key);
    json_integer(json, "op", op_index(trace, captured));
    json_string(json, "name", trace_name(trace, op->name));
    stream_write(json, "stream", trace, op->stream);
    index_write(json, "step", op->step == NONE ? NONE : trace->steps.items[op->step].number);
    ranges_write(json, report, op->call);
    stack_write(json, trace->capture, captured);
    json_open_array(json, "access");
    for (size_t bit = 0; bit < LENGTH(access_names); bit++)
        if (access >> bit & 1)
            json_string(json, NULL, access_names[bit]);
    json_close_array(json);
    json_close_object(json);
}

static void pairs_write(struct json *json, const char *key, const struct trace *trace,
                        const captured_pair_array *pairs)
{
    json_open_array(json, key);
    array_each (pair, pairs) {
        json_open_array(json, NULL);
        index_write(json, NULL, op_index(trace, pair->first));
        index_write(json, NULL, op_index(trace, pair->second));
        json_close_array(json);
    }
    json_close_array(json);
}

static void replay_write(struct json *json, const struct race *race)
{
    json_open_object(json, "replay");
    json_string(json, "result", replay_names[race->replay]);
    if (race->replay != RACE_NOT_REPLAYED)
        json_integer(json, "delay_ns", race->replay_delay_ns);
    if (race->replay == RACE_SAME || race->replay == RACE_CHANGED) {
        json_integer(json, "written_bytes", race->verification.written_bytes);
        json_integer(json, "checked_bytes", race->verification.checked_bytes);
        json_integer(json, "differing_bytes", race->verification.differing_bytes);
        index_write(json, "op", race->replay == RACE_CHANGED ? race->verification.op : NONE);
    }
    json_close_object(json);
}

static const char *kind_name(const struct race *race)
{
    if (!race_has_host(race))
        return "ops";
    if (race->conflict.second_access == ACCESS_READ)
        return "host_read";
    return race->conflict.first_access == ACCESS_READ ? "host_rewrite" : "host_write";
}

static void host_write(struct json *json, const struct trace *trace, const struct race *race)
{
    if (!race_has_host(race)) {
        json_string(json, "host", NULL);
        return;
    }
    json_open_object(json, "host");
    json_open_array(json, "stack");
    for (uint32_t at = frame_shown(trace, race->host ? race->host->stack : NONE); at != NONE;
         at = frame_shown_next(trace, at)) {
        const struct stack_frame *frame = &trace->frames.items[at];

        frame_write(json, trace_name(trace, frame->file), frame->line,
                    trace_name(trace, frame->function));
    }
    json_close_array(json);
    json_close_object(json);
}

static void race_write(struct json *json, const struct races_report *report,
                       const struct race *race)
{
    const struct races *races = report->races;
    const struct conflict *conflict = &race->conflict;
    bool shares = race->fixed_with != NONE;
    char address[32];

    snprintf(address, sizeof address, "%#" PRIx64, conflict->address);
    json_open_object(json, NULL);
    json_integer(json, "number", array_index(&races->races, race) + 1);
    json_string(json, "kind", kind_name(race));
    json_string(json, "doubt", uncertainty_names[race->uncertainty]);
    side_write(json, "first", report, conflict->first, conflict->first_access);
    side_write(json, "second", report, conflict->second, conflict->second_access);
    host_write(json, report->trace, race);
    json_string(json, "address", address);
    json_integer(json, "bytes", conflict->size_bytes);
    json_integer(json, "pairs", race->pair_count);
    pairs_write(json, "ops", report->trace, &race->pairs);
    if (race->flips)
        json_integer(json, "delay_ns", race->delay_ns);
    else
        json_string(json, "delay_ns", NULL);
    replay_write(json, race);
    json_open_object(json, "fix");
    index_write(json, "with", shares ? race->fixed_with + 1 : NONE);
    pairs_write(json, "waits", report->trace,
                &(shares ? &races->races.items[race->fixed_with] : race)->waits);
    if (race->analysed)
        json_integer(json, "cost_ns", race->cost_ns);
    else
        json_string(json, "cost_ns", NULL);
    json_close_object(json);
    json_close_object(json);
}

static void races_write(struct json *json, const char *key, const struct races_report *report,
                        uint32_t from, uint32_t until)
{
    json_open_array(json, key);
    for (uint32_t i = from; i < until; i++)
        race_write(json, report, &report->races->races.items[i]);
    json_close_array(json);
}

static void wait_write(struct json *json, const struct races_report *report,
                       const struct needless_wait *wait)
{
    const struct call *call = &report->trace->calls.items[wait->call];

    json_open_object(json, NULL);
    json_integer(json, "call", wait->call);
    json_string(json, "name", trace_name(report->trace, call->name));
    stream_write(json, "stream", report->trace,
                 call->role == CALL_STREAM_WAIT ? call->stream : NONE);
    stream_write(json, "for_stream", report->trace, wait->source);
    ranges_write(json, report, wait->call);
    json_integer(json, "count", wait->count);
    json_integer(json, "gain_ns", wait->gain_ns);
    json_close_object(json);
}

void races_print_json(const struct races_report *report, FILE *out)
{
    const struct races *races = report->races;
    struct json json = {.out = out};

    json_open_object(&json, NULL);
    json_string(&json, "engine", "simulate");
    json_integer(&json, "captured_steps", races->steps);
    json_integer(&json, "captured_ops", report->trace->capture->captured_ops.count);
    json_integer(&json, races->per_step ? "step_ns" : "span_ns", races->pace_ns);
    races_write(&json, "races", report, 0, races->certain);
    races_write(&json, "possible", report, races->certain, races->races.count);
    json_open_array(&json, "needless_waits");
    array_each (wait, &races->needless)
        wait_write(&json, report, wait);
    json_close_array(&json);
    json_open_array(&json, "unchecked");
    array_each (text, &races->unchecked.texts)
        json_string(&json, NULL, *text);
    json_close_array(&json);
    json_string(&json, "not_replayed", report->no_replay);
    json_warnings(&json, report->warnings);
    json_close_object(&json);
}
