#include "shake/print.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "base/time.h"
#include "report/shorten.h"

enum {
    IGNORED_SHOWN = 10
};

static const char *const verdict_names[] = {"steady", "exposed", "unsteady"};
static const char *const symptom_names[] = {"none", "hang", "status", "check", "output"};

/* The distinct lines of which something is ignored. */
static int ignored_collect(struct names *ignored, const struct expectation *expectation)
{
    char shown[256];

    array_each (line, &expectation->lines)
        if (expectation_ignores(expectation, line, shown) && names_add(ignored, shown) == NONE)
            return -1;
    return 0;
}

/* The name of the op that CALL launched first, or else the call's. */
static const char *launch_name(const struct trace *trace, uint32_t call)
{
    array_each (op, &trace->ops)
        if (op->call == call && trace->calls.items[call].role == CALL_LAUNCH)
            return trace_name(trace, op->name);
    return trace_name(trace, trace->calls.items[call].name);
}

/* The command that repeats the failure, for the caller to free; NULL when out of memory. */
static char *command_make(const struct shake *shake, const struct shake_options *options)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    fputs(options->no_pdl ? "weir shake --no-pdl" : "weir shake", out);
    array_each (hold, &shake->holds) {
        fputs(" --delay ", out);
        text_print_quoted(out, hold_show(hold).text);
    }
    if (options->program.check) {
        fputs(" --check ", out);
        text_print_quoted(out, options->program.check);
    }
    if (options->program.timeout_ns)
        fprintf(out, " --timeout %" PRId64 "ms", options->program.timeout_ns / NS_PER_MS);
    fputs(" --", out);
    for (char *const *word = options->program.argv; *word; word++) {
        fputc(' ', out);
        text_print_quoted(out, *word);
    }
    if (!fclose(out))
        return text;
    free(text);
    return NULL;
}

static void line_print(FILE *out, const char *label, const char *text)
{
    fputs(label, out);
    text_print(out, text);
    fputc('\n', out);
}

static void symptom_print(const struct symptom *symptom, FILE *out)
{
    if (symptom->kind == SYMPTOM_HANG)
        fputs("It hung, and was killed.\n", out);
    else if (symptom->kind == SYMPTOM_STATUS)
        fprintf(out, "It ended with status %d, not %d.\n", symptom->status,
                symptom->expected_status);
    else if (symptom->kind == SYMPTOM_CHECK)
        fprintf(out, "The check ended with status %d.\n", symptom->status);
    else
        fputs("Its output differed.\n", out);
    if (*symptom->deviation.expected)
        line_print(out, "  expected: ", symptom->deviation.expected);
    if (*symptom->deviation.printed)
        line_print(out, "  printed:  ", symptom->deviation.printed);
    if (symptom->kind != SYMPTOM_OUTPUT && *symptom->errors) {
        fputs("Its last words:\n", out);
        text_print_lines(out, symptom->errors);
        fputs(text_ends(symptom->errors, "\n") ? "" : "\n", out);
    }
}

static void hold_print(const struct hold *hold, const struct shake *shake, FILE *out)
{
    const struct trace *trace = shake->trace;
    uint32_t call = hold_call(hold, &shake->terrain);
    const char *joint = "    in ";

    fprintf(out, "  %s %s before launch %" PRId64, duration_show(hold->duration_ns).text,
            hold->on_host ? "on the host" : "on the GPU", hold->first);
    if (hold->last != hold->first)
        fprintf(out, " and each up to %" PRId64, hold->last);
    fprintf(out, " on stream %" PRId64, hold->stream);
    line_print(out, ": ", name_shorten(launch_name(trace, call), SHORT_NAME_WIDTH).text);
    array_each (range, &trace->annotations) {
        if (annotation_holds(range, &trace->calls.items[call])) {
            fputs(joint, out);
            text_print(out, trace_name(trace, range->name));
            joint = " > ";
        }
    }
    fputs(joint[1] == '>' ? "\n" : "", out);
}

static bool launches_overlap(const struct trace *trace)
{
    array_each (shape, &trace->shapes)
        if (shape->flags & SHAPE_PROGRAMMATIC)
            return true;
    return false;
}

static const char *diagnosis(const struct shake *shake)
{
    if (shake->serial.failed)
        return "It fails also when one op runs at a time, so the order between streams is not the "
               "only cause.";
    if (shake->needs_serial)
        return "It passes when one op runs at a time, so this is a matter of order. `weir races` "
               "can name the ops.";
    if (shake->verdict == SHAKE_UNSTEADY)
        return "It did not fail serialised. If it fails often enough for that to tell, the cause "
               "is one of order: try more runs.";
    if (!shake->no_pdl.failed && launches_overlap(shake->trace))
        return "It passes without overlapping launches: look at the kernels that are launched as "
               "programmatic dependents.";
    return "It passes when one op runs at a time, so this is a matter of order: something that "
           "needs the delayed work does not wait for it.";
}

static void rate_print(FILE *out, const char *label, struct rate rate)
{
    if (rate.runs)
        fprintf(out, "  %-24s %u of %u\n", label, rate.failed, rate.runs);
}

static void finding_print(const struct shake *shake, const char *command, FILE *out)
{
    if (shake->verdict == SHAKE_EXPOSED)
        fputs("The program fails under delays. ", out);
    else if (shake->needs_serial)
        fputs("The program fails even undisturbed. ", out);
    else
        fputs(
            "The program fails now and then, and no delays were found that make it fail reliably. ",
            out);
    symptom_print(&shake->symptom, out);
    if (shake->holds.count)
        fputs("\nThe fewest delays found to do it:\n", out);
    array_each (hold, &shake->holds)
        hold_print(hold, shake, out);
    fputs("\nRuns that failed:\n", out);
    rate_print(out, "undisturbed", shake->undisturbed);
    rate_print(out, "shaken", shake->shaken);
    rate_print(out, "with these delays", shake->reproduced);
    rate_print(out, "serialised", shake->serial);
    rate_print(out, "no overlapping launches", shake->no_pdl);
    fprintf(out, "\n%s\n", diagnosis(shake));
    if (shake->holds.count)
        line_print(out, "\nTo reproduce it:\n  ", command);
}

int shake_print(const struct shake *shake, const struct shake_options *options, FILE *out,
                struct error *err)
{
    struct names ignored = {0};
    char *command = command_make(shake, options);
    int rc = command && !ignored_collect(&ignored, &shake->expectation) ? 0 : error_memory(err);

    if (!rc && shake->verdict != SHAKE_STEADY)
        finding_print(shake, command, out);
    else if (!rc)
        fprintf(out,
                "No difference in %u shaken runs. That does not prove the program free of races: "
                "only\nthose that change its %s can show.\n",
                shake->shaken.runs,
                options->program.check ? "status or check" : "status or output");
    if (!rc && ignored.texts.count)
        fputs("\nIgnored in the output, as timings or because they vary anyway (*):\n", out);
    for (uint32_t i = 0; !rc && i < ignored.texts.count && i < IGNORED_SHOWN; i++)
        line_print(out, "  ", ignored.texts.items[i]);
    if (!rc && ignored.texts.count > IGNORED_SHOWN)
        fprintf(out, "  and %u more; --json lists all\n", ignored.texts.count - IGNORED_SHOWN);
    names_free(&ignored);
    free(command);
    return rc;
}

static void rate_json(struct json *json, const char *key, struct rate rate)
{
    json_open_object(json, key);
    json_integer(json, "failed", rate.failed);
    json_integer(json, "runs", rate.runs);
    json_close_object(json);
}

static void hold_json(struct json *json, const struct hold *hold, const struct shake *shake)
{
    const struct trace *trace = shake->trace;
    uint32_t call = hold_call(hold, &shake->terrain);

    json_open_object(json, NULL);
    json_string(json, "delay", hold_show(hold).text);
    json_integer(json, "duration_ns", hold->duration_ns);
    json_boolean(json, "on_host", hold->on_host);
    json_integer(json, "stream", hold->stream);
    json_integer(json, "first", hold->first);
    json_integer(json, "last", hold->last);
    json_string(json, "op", launch_name(trace, call));
    json_open_array(json, "ranges");
    array_each (range, &trace->annotations)
        if (annotation_holds(range, &trace->calls.items[call]))
            json_string(json, NULL, trace_name(trace, range->name));
    json_close_array(json);
    json_close_object(json);
}

static void symptom_json(struct json *json, const struct symptom *symptom)
{
    json_open_object(json, "symptom");
    json_string(json, "kind", symptom_names[symptom->kind]);
    json_integer(json, "status", symptom->status);
    json_integer(json, "expected_status", symptom->expected_status);
    json_string(json, "expected", symptom->deviation.expected);
    json_string(json, "printed", symptom->deviation.printed);
    json_close_object(json);
}

int shake_print_json(const struct shake *shake, const struct shake_options *options,
                     const struct warnings *warnings, FILE *out, struct error *err)
{
    struct json json = {.out = out};
    struct names ignored = {0};
    char *command = command_make(shake, options);
    int rc = command && !ignored_collect(&ignored, &shake->expectation) ? 0 : error_memory(err);

    if (!rc) {
        json_open_object(&json, NULL);
        json_string(&json, "verdict", verdict_names[shake->verdict]);
        rate_json(&json, "undisturbed", shake->undisturbed);
        rate_json(&json, "shaken", shake->shaken);
        rate_json(&json, "reproduced", shake->reproduced);
        rate_json(&json, "serial", shake->serial);
        rate_json(&json, "no_pdl", shake->no_pdl);
        if (shake->verdict != SHAKE_STEADY)
            symptom_json(&json, &shake->symptom);
        json_open_array(&json, "delays");
        array_each (hold, &shake->holds)
            hold_json(&json, hold, shake);
        json_close_array(&json);
        json_integer(&json, "queues", process_queues(shake->trace->processes.items));
        json_string(&json, "command", shake->holds.count ? command : NULL);
        json_open_array(&json, "ignored");
        array_each (text, &ignored.texts)
            json_string(&json, NULL, *text);
        json_close_array(&json);
        json_warnings(&json, warnings);
        json_close_object(&json);
    }
    names_free(&ignored);
    free(command);
    return rc;
}
