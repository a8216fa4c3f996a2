#include "report/folded.h"

#include <inttypes.h>

#include "base/text.h"
#include "model/analysis/sites/costs.h"

static const char *separator_escape(uint32_t code)
{
    return code == ';' ? "," : NULL;
}

static void frame_print(FILE *out, const struct trace *trace, const struct stack_frame *frame)
{
    fputc(';', out);
    text_print_escaped(out, trace_name(trace, frame->function), separator_escape);
    if (!frame->file)
        return;
    fputs(" (", out);
    text_print_escaped(out, trace_name(trace, frame->file), separator_escape);
    if (frame->line)
        fprintf(out, ":%u", frame->line);
    fputc(')', out);
}

static void stack_print(FILE *out, const struct trace *trace, const char *root, uint32_t stack,
                        int64_t time_ns)
{
    index_array frames = {0};

    if (!time_ns)
        return;
    for (; stack < trace->frames.count; stack = trace->frames.items[stack].caller)
        array_push(&frames, stack);
    fputs(root, out);
    if (!frames.count)
        fputs(";(no line)", out);
    while (frames.count)
        frame_print(out, trace, &trace->frames.items[frames.items[--frames.count]]);
    fprintf(out, " %" PRId64 "\n", time_ns);
    array_free(&frames);
}

void folded_print(FILE *out, const struct trace *trace)
{
    struct site_cost *costs = stack_costs_new(trace, &(struct cost_scope){.until_ns = INT64_MAX});

    for (uint32_t stack = 0; stack <= trace->frames.count; stack++) {
        stack_print(out, trace, "GPU", stack, costs[stack].gpu_ns);
        stack_print(out, trace, "host", stack, costs[stack].host_ns);
        stack_print(out, trace, "waiting", stack, costs[stack].wait_ns);
    }
    free(costs);
}

bool folded_is_file(const char *path)
{
    static const char *const starts[] = {"GPU;*", "host;*", "waiting;*"};
    FILE *file = fopen(path, "re");
    char head[16];
    bool is = file && fgets(head, sizeof head, file) && IS_LISTED(starts, head);

    if (file)
        fclose(file);
    return is;
}
