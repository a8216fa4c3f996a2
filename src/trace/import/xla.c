/* XLA's events have no category. Each GPU and the host are drawn as processes, which metadata
 * events name before their other events come. A GPU's real work has details; its other
 * rows, such as "XLA Modules" and "Steps", are derived from that work. */
#include "trace/import/xla.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "trace/callname.h"

enum {
    PROCESS = 0,
    TEXT_BYTES = 512, /* of a name or a list of details, as far as it is needed */
};

struct short_text {
    char text[TEXT_BYTES];
};

static struct short_text text_get(const struct token *token)
{
    struct short_text copy;

    snprintf(copy.text, sizeof copy.text, "%.*s", (int)token->size, token->size ? token->text : "");
    return copy;
}

static int64_t pid_get(const struct kineto_event *event)
{
    return token_integer(&event->pid, 0, INT64_MAX, UNKNOWN);
}

void xla_label_add(struct xla *xla, const struct kineto_event *event)
{
    static const char gpu[] = "/device:GPU:";
    struct short_text name = text_get(&event->args[ARG_NAME]);
    const char *ordinal = strstr(name.text, gpu);

    if (!token_is(&event->name, "process_name") ||
        (!strstr(name.text, "/device:") && !strstr(name.text, "/host:")))
        return;
    xla->detected = true;
    trace_set_meta(xla->builder->trace, META_PRODUCER, "xla");
    if (ordinal)
        map_put(&xla->gpus, pid_get(event), 0,
                strtoul(ordinal + strlen(gpu), NULL, 10) & INT32_MAX);
}

/* Reads the COUNT numbers after KEY in DETAILS, such as "regs:16 grid:8,1,1". Missing ones are 0.
 */
static void details_read(const char *details, const char *key, uint32_t *numbers, int count)
{
    const char *found = strstr(details, key);
    char *at = found ? (char *)found + strlen(key) : NULL;

    for (int i = 0; i < count; i++) {
        numbers[i] = at ? strtoul(at, &at, 10) : 0;
        at = at && *at == ',' ? at + 1 : NULL;
    }
}

static struct shape kernel_shape(const char *details)
{
    struct shape shape = {0};
    uint32_t dynamic_bytes;

    details_read(details, "regs:", &shape.registers, 1);
    details_read(details, "static_shared:", &shape.shared_bytes, 1);
    details_read(details, "dynamic_shared:", &dynamic_bytes, 1);
    details_read(details, "grid:", shape.grid, 3);
    details_read(details, "block:", shape.block, 3);
    shape.shared_bytes += dynamic_bytes;
    return shape;
}

/* Of a copy or a set. */
static struct shape transfer_shape(const char *name, const char *details)
{
    static const char *const directions[DIRECTIONS] = {
        [DIRECTION_HTOD] = "MemcpyH2D",
        [DIRECTION_DTOH] = "MemcpyD2H",
        [DIRECTION_DTOD] = "MemcpyD2D",
        [DIRECTION_PEER] = "MemcpyP2P",
    };
    const char *size = strstr(details, "size:") ?: strstr(details, "num_bytes:");
    struct shape shape = {
        .bytes = size ? strtoull(strchr(size, ':') + 1, NULL, 10) & INT64_MAX : 0,
        .flags = strstr(details, ":pageable") ? SHAPE_PAGEABLE : 0,
    };

    for (int i = 0; i < DIRECTIONS; i++)
        if (directions[i] && text_starts(name, directions[i]))
            shape.direction = i;
    return shape;
}

static enum op_kind kind_get(const struct kineto_event *event)
{
    return event->args[ARG_COPY_DETAILS].kind  ? OP_COPY
           : event->args[ARG_SET_DETAILS].kind ? OP_SET
                                               : OP_KERNEL;
}

static int64_t correlation_get(const struct kineto_event *event)
{
    return token_integer(&event->args[ARG_CORRELATION], 0, INT64_MAX, 0);
}

static void op_add(struct import_builder *builder, const struct kineto_event *event,
                   int32_t ordinal, int64_t start_ns, int64_t end_ns)
{
    static const enum kineto_argument arguments[] = {
        [OP_KERNEL] = ARG_KERNEL_DETAILS, [OP_COPY] = ARG_COPY_DETAILS, [OP_SET] = ARG_SET_DETAILS};
    struct op op = OP_BLANK;

    op.kind = kind_get(event);
    if (!event->args[arguments[op.kind]].kind)
        return;

    struct short_text details = text_get(&event->args[arguments[op.kind]]);
    struct shape shape = op.kind == OP_KERNEL
                             ? kernel_shape(details.text)
                             : transfer_shape(text_get(&event->name).text, details.text);

    op.start_ns = start_ns;
    op.end_ns = end_ns;
    op.correlation = correlation_get(event);
    op.name = token_name(&event->name, &builder->trace->names);
    op.stream = builder_stream(builder, builder_device(builder, PROCESS, ordinal), 0,
                               token_integer(&event->tid, 0, INT64_MAX, 0));
    builder_add_op(builder, op, &shape);
}

/* A launch is named after its kernel or copy, and a graph's launch has the graph after a space. */
static uint32_t call_name_get(struct names *names, const struct kineto_event *event)
{
    static const char *const launches[] = {[OP_KERNEL] = "cudaLaunchKernel",
                                           [OP_COPY] = "cudaMemcpyAsync",
                                           [OP_SET] = "cudaMemsetAsync"};
    struct short_text name = text_get(&event->name);

    name.text[strcspn(name.text, " ")] = '\0';

    struct call_name canonical = call_name_canonical(name.text);
    bool of_api = (text_starts(canonical.text, "cuda") || text_starts(canonical.text, "hip")) &&
                  !strpbrk(canonical.text, "_:<(");

    return names_add(names, of_api ? name.text : launches[kind_get(event)]);
}

/* A range of StepTraceAnnotation also gets the name that the step finder knows steps by. */
static void range_add(struct trace *trace, const struct kineto_event *event,
                      struct annotation range)
{
    int64_t step = token_integer(&event->args[ARG_STEP], 0, INT64_MAX, UNKNOWN);
    char name[64];

    range.name = token_name(&event->name, &trace->names);
    array_push(&trace->annotations, range);
    if (step == UNKNOWN)
        return;
    snprintf(name, sizeof name, "ProfilerStep#%" PRId64, step);
    range.name = names_add(&trace->names, name);
    array_push(&trace->annotations, range);
}

static void host_event_add(struct import_builder *builder, const struct kineto_event *event,
                           int64_t start_ns, int64_t end_ns)
{
    uint32_t thread =
        builder_thread(builder, PROCESS, token_integer(&event->tid, INT64_MIN, INT64_MAX, 0));
    bool python = event->name.size && *event->name.text == '$';
    struct call call = CALL_BLANK;

    builder->trace->processes.items[PROCESS].pid = pid_get(event);
    if (!correlation_get(event)) {
        builder_add_host_event(builder, thread, (struct host_event){start_ns, end_ns, 0, 0},
                               python);
        if (!python)
            range_add(builder->trace, event,
                      (struct annotation){start_ns, end_ns, .thread = thread});
        return;
    }
    call.start_ns = start_ns;
    call.end_ns = end_ns;
    call.correlation = correlation_get(event);
    call.name = call_name_get(&builder->trace->names, event);
    call.thread = thread;
    builder_add_call(builder, call, false);
}

void xla_event_add(struct xla *xla, const struct kineto_event *event, int64_t start_ns,
                   int64_t end_ns)
{
    uint32_t ordinal = map_get(&xla->gpus, pid_get(event), 0);

    if (ordinal != NONE)
        op_add(xla->builder, event, (int32_t)ordinal, start_ns, end_ns);
    else
        host_event_add(xla->builder, event, start_ns, end_ns);
}

void xla_free(struct xla *xla)
{
    map_free(&xla->gpus);
}
