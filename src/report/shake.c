#include "report/shake.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "base/time.h"
#include "report/format/shorten.h"

enum {
    IGNORED_SHOWN = 10
};

static const char *const verdict_names[] = {"steady", "exposed", "unsteady", "unclear"};
static const char *const doubt_names[] = {NULL, "all_ignored", "differed_once", "serial_differs"};
static const char *const symptom_names[] = {"none", "hang", "status", "check", "output"};

/* The distinct lines of which something is ignored. */
static void ignored_collect(struct names *ignored, const struct expectation *expectation)
{
    char shown[256];

    array_each (line, &expectation->lines)
        if (expectation_ignores(expectation, line, shown))
            names_add(ignored, shown);
}

/* The name of the op that CALL launched first, or else the call's. */
static const char *launch_name(const struct trace *trace, uint32_t call)
{
    array_each (op, &trace->ops)
        if (op->call == call && trace->calls.items[call].role == CALL_LAUNCH)
            return trace_name(trace, op->name);
    return trace_name(trace, trace->calls.items[call].name);
}

/* The name of the first node that DELAY holds on its branch, or NULL if no run has told. */
static const char *node_name(const struct shake *shake, const struct shake_delay *delay)
{
    const struct graph_branch *branch = &shake->held[delay->branch - 1];

    return branch->held_node == delay->first ? branch->held_name : NULL;
}

/* The command that repeats the failure, for the caller to free. */
static char *command_make(const struct shake *shake, const struct shake_options *options)
{
    struct text_buffer buffer;
    FILE *out = text_buffer_open(&buffer);

    fputs(options->no_pdl ? "weir shake --no-pdl" : "weir shake", out);
    if (options->program.plan) {
        fputs(" --plan ", out);
        text_print_quoted(out, options->program.plan->path);
    }
    array_each (delay, &shake->delays) {
        fputs(" --delay ", out);
        text_print_quoted(out, shake_delay_show(delay).text);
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
    return text_buffer_close(&buffer);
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
        fputs("The end of its standard error:\n", out);
        text_print_lines(out, symptom->errors);
        fputs(text_ends(symptom->errors, "\n") ? "" : "\n", out);
    }
}

static void branch_delay_print(const struct shake_delay *delay, const struct shake *shake,
                               FILE *out)
{
    const char *name = node_name(shake, delay);

    fprintf(out, "  %s inside CUDA graphs before node %" PRId64,
            duration_show(delay->duration_ns).text, delay->first);
    if (delay->last != delay->first)
        fprintf(out, " and each up to %" PRId64, delay->last);
    fprintf(out, " on branch %u", delay->branch);
    line_print(out, name ? ": " : "", name ? name_shorten(name, SHORT_NAME_WIDTH).text : "");
}

static void delay_print(const struct shake_delay *delay, const struct shake *shake, FILE *out)
{
    const struct trace *trace = shake->trace;
    uint32_t call = shake_delay_call(delay, &shake->sites);
    const char *joint = "    in ";

    fprintf(out, "  %s %s before launch %" PRId64, duration_show(delay->duration_ns).text,
            delay->on_host ? "on the host" : "on the GPU", delay->first);
    if (delay->last != delay->first)
        fprintf(out, " and each up to %" PRId64, delay->last);
    fprintf(out, " on stream %" PRId64, delay->stream);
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
    if (shake->varies_with_order && shake->verdict == SHAKE_UNSTEADY)
        return "That output is the same at any pace when one op runs at a time, so it depends on "
               "the order of the ops, or on the host not waiting for one. `weir races` can name "
               "ops that race. If that output is no result, use --check.";
    if (!shake->serial.runs && !shake->needs_serial && !shake->varies_with_order)
        return "It was not run with one op at a time, so the cause may be other than order.";
    if (shake->needs_serial)
        return "It passes when one op runs at a time, so this is a matter of order. `weir races` "
               "can name the ops.";
    if (shake->verdict == SHAKE_UNSTEADY)
        return "It did not fail serialised. If it fails often enough for that to tell, the cause "
               "is one of order: try more runs.";
    if (shake->no_pdl.runs && !shake->no_pdl.failed && launches_overlap(shake->trace))
        return "It passes without overlapping launches: look at the kernels that are launched as "
               "programmatic dependents.";
    return "It passes when one op runs at a time, so this is a matter of order: something that "
           "needs the delayed work does not wait for it.";
}

static void rate_print(FILE *out, const char *label, struct failure_rate rate)
{
    if (rate.runs)
        fprintf(out, "  %-24s %u of %u\n", label, rate.failed, rate.runs);
}

void shake_print_failure(const struct shake *shake, FILE *out)
{
    if (shake->verdict == SHAKE_EXPOSED)
        fputs("The program fails under delays. ", out);
    else if (shake->varies_with_order)
        fputs("The program's output varies between undisturbed runs, but not when one op runs at a "
              "time. ",
              out);
    else if (shake->needs_serial)
        fputs("The program fails even undisturbed. ", out);
    else
        fputs("The program fails now and then. ", out);
    symptom_print(&shake->symptom, out);
}

static void finding_print(const struct shake *shake, const char *command, FILE *out)
{
    shake_print_failure(shake, out);
    if (shake->verdict == SHAKE_UNSTEADY && !shake->needs_serial)
        fputs("\nNo delays were found that make it fail reliably.\n", out);
    if (shake->delays.count)
        fputs("\nThe fewest delays found to do it:\n", out);
    array_each (delay, &shake->delays)
        (delay->branch ? branch_delay_print : delay_print)(delay, shake, out);
    fputs("\nRuns that failed:\n", out);
    rate_print(out, "undisturbed", shake->undisturbed);
    rate_print(out, "shaken", shake->shaken);
    rate_print(out, "with these delays", shake->reproduced);
    rate_print(out, "serialised", shake->serial);
    rate_print(out, "no overlapping launches", shake->no_pdl);
    fprintf(out, "\n%s\n", diagnosis(shake));
    if (shake->out_of_time)
        fputs("The search for the cause ran out of time. A longer --shrink-time may narrow it.\n",
              out);
    if (shake->delays.count)
        line_print(out, "\nTo reproduce it:\n  ", command);
}

static void doubt_print(const struct shake *shake, FILE *out)
{
    const struct deviation *deviation = &shake->symptom.deviation;

    if (shake->doubt == SHAKE_ALL_IGNORED) {
        fputs("Unclear: no result was checked, because all of the program's output had to be "
              "ignored.\nHave it print a result that is the same in every run, or judge it with "
              "--check. If its\nexit status is enough, use --check true.\n",
              out);
        return;
    }
    fputs(shake->doubt == SHAKE_DIFFERED_ONCE
              ? "Unclear: the output varied between the first undisturbed runs, but in no later "
                "run.\n"
              : "Unclear: the output is the same in every undisturbed run, but differs when one op "
                "runs at a time.\n",
          out);
    if (*deviation->printed)
        line_print(out, "  undisturbed: ", deviation->printed);
    if (*deviation->expected)
        line_print(out, "  serialised:  ", deviation->expected);
    fprintf(out,
            "If that is a result, the program may lose a race %s, which `weir races` can name.\n"
            "If it is not, judge the output with --check.\n",
            shake->doubt == SHAKE_DIFFERED_ONCE ? "now and then" : "every time");
}

void shake_print(const struct shake *shake, const struct shake_options *options, FILE *out)
{
    struct names ignored = {0};
    char *command = command_make(shake, options);

    ignored_collect(&ignored, &shake->expectation);
    if (shake_failed(shake))
        finding_print(shake, command, out);
    else if (shake->verdict == SHAKE_UNCLEAR)
        doubt_print(shake, out);
    else
        fprintf(out,
                "No difference in %u shaken runs. That does not prove the program free of races: "
                "only\nthose that change its %s can show.\n",
                shake->shaken.runs,
                options->program.check           ? "status or check"
                : shake->expectation.lines.count ? "status or output"
                                                 : "exit status");
    if (ignored.texts.count)
        fputs("\nIgnored in the output, as timings or because they vary anyway (*):\n", out);
    for (uint32_t i = 0; i < ignored.texts.count && i < IGNORED_SHOWN; i++)
        line_print(out, "  ", ignored.texts.items[i]);
    if (ignored.texts.count > IGNORED_SHOWN)
        fprintf(out, "  and %u more; --json lists all\n", ignored.texts.count - IGNORED_SHOWN);
    names_free(&ignored);
    free(command);
}

static void rate_json(struct json *json, const char *key, struct failure_rate rate)
{
    json_open_object(json, key);
    json_integer(json, "failed", rate.failed);
    json_integer(json, "runs", rate.runs);
    json_close_object(json);
}

static void delay_json(struct json *json, const struct shake_delay *delay,
                       const struct shake *shake)
{
    const struct trace *trace = shake->trace;
    uint32_t call = shake_delay_call(delay, &shake->sites);

    json_open_object(json, NULL);
    json_string(json, "delay", shake_delay_show(delay).text);
    json_integer(json, "duration_ns", delay->duration_ns);
    json_boolean(json, "on_host", delay->on_host);
    json_integer(json, delay->branch ? "branch" : "stream",
                 delay->branch ? delay->branch : delay->stream);
    json_integer(json, "first", delay->first);
    json_integer(json, "last", delay->last);
    json_string(json, "op", delay->branch ? node_name(shake, delay) : launch_name(trace, call));
    json_open_array(json, "ranges");
    array_each (range, &trace->annotations)
        if (call != NONE && annotation_holds(range, &trace->calls.items[call]))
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

void shake_print_json(const struct shake *shake, const struct shake_options *options,
                      const struct warnings *warnings, FILE *out)
{
    struct json json = {.out = out};
    struct names ignored = {0};
    char *command = command_make(shake, options);

    ignored_collect(&ignored, &shake->expectation);
    json_open_object(&json, NULL);
    json_string(&json, "verdict", verdict_names[shake->verdict]);
    json_string(&json, "doubt", doubt_names[shake->doubt]);
    rate_json(&json, "undisturbed", shake->undisturbed);
    rate_json(&json, "shaken", shake->shaken);
    rate_json(&json, "reproduced", shake->reproduced);
    rate_json(&json, "serial", shake->serial);
    rate_json(&json, "no_pdl", shake->no_pdl);
    json_boolean(&json, "varies_with_order", shake->varies_with_order);
    json_boolean(&json, "out_of_time", shake->out_of_time);
    if (shake->symptom.kind != SYMPTOM_NONE)
        symptom_json(&json, &shake->symptom);
    json_open_array(&json, "delays");
    array_each (delay, &shake->delays)
        delay_json(&json, delay, shake);
    json_close_array(&json);
    json_integer(&json, "queues", process_queues(shake->trace->processes.items));
    json_string(&json, "command", shake->delays.count ? command : NULL);
    json_open_array(&json, "ignored");
    array_each (text, &ignored.texts)
        json_string(&json, NULL, *text);
    json_close_array(&json);
    json_warnings(&json, warnings);
    json_close_object(&json);
    names_free(&ignored);
    free(command);
}
