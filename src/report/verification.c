#include "report/verification.h"

#include <inttypes.h>

#include "report/format/shorten.h"
#include "report/format/wording.h"

enum {
    INDENT = 2
};

/* Rounded down, so that 100% means all. */
static double share_percent(int64_t part, int64_t whole)
{
    return whole ? (double)(int64_t)(1000 * (double)part / (double)whole) / 10 : 0;
}

static void difference_print(const struct verification *verification, const struct trace *trace,
                             FILE *out)
{
    const struct capture *capture = trace->capture;
    const struct op *op = &trace->ops.items[verification->op];
    const struct region *region =
        &capture->regions.items[capture_region_at(capture, verification->address)];

    if (verification->inputs_differ) {
        paragraph_print(out, INDENT,
                        "Op %u, %s on stream %" PRId64 ", reads other bytes than it does on one "
                        "stream, so this schedule lacks a wait.",
                        verification->op,
                        name_shorten(trace_op_name(trace, verification->op), SHORT_NAME_WIDTH).text,
                        trace->streams.items[op->stream].id);
        return;
    }
    paragraph_print(
        out, INDENT,
        "The first op to leave wrong bytes is %u, %s on stream %" PRId64 ": at byte %" PRIu64
        " of the %s that it wrote at 0x%" PRIx64 " (%s memory%s%s).",
        verification->op,
        name_shorten(trace_op_name(trace, verification->op), SHORT_NAME_WIDTH).text,
        trace->streams.items[op->stream].id, verification->address - verification->buffer,
        size_show(verification->buffer_bytes).text, verification->buffer,
        region_kind_names[region->kind], region->name ? ": " : "",
        capture_name(capture, region->name));
    if (!verification->serial_differs)
        paragraph_print(out, INDENT,
                        "On one stream the result is right, so this schedule lacks a wait.");
    else
        paragraph_print(
            out, INDENT,
            "On one stream it differs too, so the schedule is not the cause: the program "
            "lost a race while it was captured, or does something that a capture does not hold%s.",
            verification->after_atomics ? ", or the order of its atomic updates differs" : "");
}

static void omissions_print(const struct verification *verification, const struct trace *trace,
                            FILE *out)
{
    if (verification->received_bytes)
        paragraph_print(out, INDENT,
                        "Not counted: %s that collectives received, and that the replay takes from "
                        "the capture.",
                        size_show(verification->received_bytes).text);
    if (verification->stand_in_bytes)
        paragraph_print(out, INDENT, "Not checked: %s that depend on stand-ins.",
                        size_show(verification->stand_in_bytes).text);
    if (verification->varying_bytes)
        paragraph_print(
            out, INDENT,
            "Not checked: %s that come from nondeterministic kernels, the first of which is "
            "op %u, %s.",
            size_show(verification->varying_bytes).text, verification->varying_op,
            name_shorten(trace_op_name(trace, verification->varying_op), SHORT_NAME_WIDTH).text);
    if (verification->unsaved_bytes)
        paragraph_print(out, INDENT,
                        "Not checked: %s whose last values the capture lacks, as the host changed "
                        "them or they were freed inside a graph or with their module.",
                        size_show(verification->unsaved_bytes).text);
    if (verification->unchanged_bytes)
        paragraph_print(out, INDENT,
                        "Not checked: %s that ops update in place, or only may write, and that "
                        "ended as they began.",
                        size_show(verification->unchanged_bytes).text);
}

static void verification_print(const struct verification *verification, const char *changes,
                               const struct trace *trace, FILE *out)
{
    struct shown written = size_show(verification->written_bytes);
    double percent = share_percent(verification->checked_bytes, verification->written_bytes);
    const char *schedule = *changes ? changes : "The recorded schedule";
    int64_t wrong_bytes = verification->differing_bytes + verification->unexplained_bytes;

    if (wrong_bytes)
        paragraph_print(out, 0,
                        "%s FAILED verification: %s of the %s written differ from the program's "
                        "(%.1f%% checked).",
                        schedule, size_show(wrong_bytes).text, written.text, percent);
    else if (!verification_passed(verification))
        paragraph_print(
            out, 0,
            "%s is NOT verified: no byte was found to differ, but only %.1f%% of the %s "
            "written could be checked.",
            schedule, percent, written.text);
    else
        paragraph_print(out, 0,
                        "%s is verified bit for bit: %.1f%% of the %s written were checked.",
                        schedule, percent, written.text);
    if (verification->differing_bytes)
        difference_print(verification, trace, out);
    if (verification->unexplained_bytes)
        paragraph_print(out, INDENT,
                        "No captured op is known to write %s of them, from 0x%" PRIx64
                        " on: the capture may lack an op.",
                        size_show(verification->unexplained_bytes).text,
                        verification->unexplained_address);
    omissions_print(verification, trace, out);
}

void verifications_print(const struct prediction *prediction, FILE *out)
{
    const struct answer *answer = prediction->answer;

    for (uint32_t row = 0; row < answer->verifications.count; row++) {
        char *changes = row_changes(prediction->settings, row);

        if (!row || *changes)
            verification_print(&answer->verifications.items[row], changes, prediction->model->trace,
                               out);
        free(changes);
    }
    if (answer->verifications.count)
        fputc('\n', out);
}

static void json_op(struct json *json, const char *key, const struct trace *trace, uint32_t op)
{
    if (op == NONE) {
        json_string(json, key, NULL);
        return;
    }
    json_open_object(json, key);
    json_integer(json, "id", op);
    json_string(json, "name", trace_op_name(trace, op));
    json_close_object(json);
}

void json_verification(struct json *json, const char *key, const struct prediction *prediction,
                       uint32_t row)
{
    if (row >= prediction->answer->verifications.count)
        return;

    const struct verification *verification = &prediction->answer->verifications.items[row];
    const struct trace *trace = prediction->model->trace;

    json_open_object(json, key);
    json_boolean(json, "passed", verification_passed(verification));
    json_integer(json, "written_bytes", verification->written_bytes);
    json_integer(json, "checked_bytes", verification->checked_bytes);
    json_integer(json, "received_bytes", verification->received_bytes);
    json_integer(json, "stand_in_bytes", verification->stand_in_bytes);
    json_integer(json, "varying_bytes", verification->varying_bytes);
    json_op(json, "varying_op", trace, verification->varying_op);
    json_integer(json, "unsaved_bytes", verification->unsaved_bytes);
    json_integer(json, "unchanged_bytes", verification->unchanged_bytes);
    json_integer(json, "differing_bytes", verification->differing_bytes);
    json_integer(json, "unexplained_bytes", verification->unexplained_bytes);
    json_op(json, "op", trace, verification->op);
    if (verification->op != NONE) {
        json_integer(json, "address", (int64_t)verification->address);
        json_integer(json, "buffer_address", (int64_t)verification->buffer);
        json_integer(json, "buffer_bytes", verification->buffer_bytes);
        json_boolean(json, "serial_differs", verification->serial_differs);
    }
    json_close_object(json);
}
