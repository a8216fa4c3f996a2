/* From the events of a PyTorch profile to the rows of a draft. */
#include <inttypes.h>
#include <stdio.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/import/bounds.h"
#include "trace/import/kineto.h"
#include "trace/import/ranks/collectives.h"

enum {
    PROCESS = 0,
    NS_DECIMALS = 3 /* the file counts microseconds */
};

static bool token_holds(const struct token *token, const char *part)
{
    return token->size && memmem(token->text, token->size, part, strlen(part));
}

/* An id of CUPTI's, which writes "none" as -1 or as 32 ones. */
static int64_t id_get(const struct event *event, enum argument argument)
{
    int64_t id = token_integer(&event->args[argument], 0, INT64_MAX, UNKNOWN);

    return id == UINT32_MAX ? UNKNOWN : id;
}

static int64_t correlation_get(const struct event *event)
{
    return token_integer(&event->args[ARG_CORRELATION], 0, INT64_MAX, 0);
}

static int64_t tid_get(const struct event *event)
{
    int64_t tid = 0;

    /* A thread that has a name in place of a number gets a number from that. */
    if (event->tid.size && !token_scaled(&event->tid, 0, &tid))
        tid = (uint32_t)hash_bytes(event->tid.text, event->tid.size);
    return tid;
}

/* The process takes its id from its first call, and until then from any host event. */
static uint32_t thread_get(struct kineto *kineto, const struct event *event)
{
    struct process *process = &kineto->draft->trace->processes.items[PROCESS];
    bool is_call = event->category == CATEGORY_CALL;

    if (is_call || !kineto->has_pid) {
        int64_t pid = token_integer(&event->pid, INT64_MIN, INT64_MAX, 0);

        if (!kineto->pid_is_sure)
            process->pid = pid;
        kineto->draft->flaws.counts[FLAW_OTHER_PROCESS] += pid != process->pid;
        kineto->has_pid = true;
        kineto->pid_is_sure = is_call;
    }
    return draft_thread(kineto->draft, PROCESS, tid_get(event));
}

/* The arguments name the device and the stream; failing them, the row that the op is drawn in. */
static uint32_t stream_get(struct kineto *kineto, const struct event *event)
{
    static const char prefix[] = "stream ";
    struct token row = event->tid;

    if (row.size > strlen(prefix) && !memcmp(row.text, prefix, strlen(prefix))) {
        row.text += strlen(prefix);
        row.size -= strlen(prefix);
    }

    int64_t ordinal = token_integer(&event->args[ARG_DEVICE], 0, INT32_MAX, UNKNOWN);
    int64_t id = token_integer(&event->args[ARG_STREAM], 0, INT64_MAX, UNKNOWN);

    if (ordinal == UNKNOWN)
        ordinal = token_integer(&event->pid, 0, INT32_MAX, UNKNOWN);
    if (id == UNKNOWN)
        id = token_integer(&row, 0, INT64_MAX, UNKNOWN);
    kineto->draft->flaws.counts[FLAW_NO_STREAM] += ordinal == UNKNOWN || id == UNKNOWN;
    return draft_stream(kineto->draft, draft_device(kineto->draft, PROCESS, MAX(ordinal, 0)),
                        token_integer(&event->args[ARG_CONTEXT], 0, UINT32_MAX, 0), MAX(id, 0));
}

static struct shape kernel_shape(const struct event *event)
{
    struct shape shape = {
        .registers = token_integer(&event->args[ARG_REGISTERS], 0, UINT32_MAX, 0),
        .shared_bytes = token_integer(&event->args[ARG_SHARED_BYTES], 0, UINT32_MAX, 0),
        .priority = token_integer(&event->args[ARG_PRIORITY], INT16_MIN, INT16_MAX, 0),
    };

    memcpy(shape.grid, event->grid, sizeof shape.grid);
    memcpy(shape.block, event->block, sizeof shape.block);
    return shape;
}

static int64_t bytes_get(const struct event *event)
{
    return token_integer(&event->args[ARG_BYTES], 0, INT64_MAX,
                         token_integer(&event->args[ARG_SIZE], 0, INT64_MAX, 0));
}

/* From a name such as "Memcpy HtoD (Pageable -> Device)", where A is an array on the device. */
static enum direction direction_get(const struct token *name)
{
    const char *to = name->size > 3 ? memmem(name->text + 1, name->size - 2, "to", 2) : NULL;

    if (!to || !to[-1] || !to[2] || !strchr("HDAP", to[-1]) || !strchr("HDAP", to[2]))
        return DIRECTION_NONE;
    if (to[-1] == 'P')
        return DIRECTION_PEER;
    if (to[-1] == 'H')
        return to[2] == 'H' ? DIRECTION_HTOH : DIRECTION_HTOD;
    return to[2] == 'H' ? DIRECTION_DTOH : DIRECTION_DTOD;
}

/* Names the group of a collective's op. Groups of different ranks may share a name. */
static int group_set(struct kineto *kineto, const struct event *event, struct op *op)
{
    struct trace *trace = kineto->draft->trace;
    const struct token *kind = &event->args[ARG_COLLECTIVE];
    uint32_t name = token_name(&event->args[ARG_GROUP], &trace->names);
    uint32_t ranks = token_name(&event->args[ARG_GROUP_RANKS], &trace->names);
    bool pairwise = token_is(kind, "send") || token_is(kind, "recv");
    char *text;

    if (name == NONE || ranks == NONE)
        return -1;
    if (!name && !ranks)
        return 0;
    op->collective = map_get(&kineto->groups, name, (uint64_t)ranks << 1 | pairwise);
    if (op->collective != NONE)
        return 0;
    if (asprintf(&text, "%s%s%s%s", trace_name(trace, name), name && ranks ? " " : "",
                 trace_name(trace, ranks), pairwise ? PAIRWISE_SUFFIX : "") < 0)
        return -1;

    struct collective collective = {.group = names_add(&trace->names, text)};

    free(text);
    op->collective = trace->collectives.count;
    if (collective.group == NONE || array_push(&trace->collectives, collective))
        return -1;
    return map_put(&kineto->groups, name, (uint64_t)ranks << 1 | pairwise, op->collective);
}

static int op_add(struct kineto *kineto, const struct event *event, int64_t start_ns,
                  int64_t end_ns)
{
    struct op op = OP_BLANK;
    struct shape shape = {0};

    op.start_ns = start_ns;
    op.end_ns = end_ns;
    op.correlation = correlation_get(event);
    op.name = token_name(&event->name, &kineto->draft->trace->names);
    op.stream = stream_get(kineto, event);
    if (event->category == CATEGORY_KERNEL) {
        op.kind = OP_KERNEL;
        shape = kernel_shape(event);
        if (group_set(kineto, event, &op))
            return error_memory(kineto->draft->err);
    } else {
        op.kind = event->category == CATEGORY_COPY ? OP_COPY : OP_SET;
        shape.bytes = bytes_get(event);
    }
    if (op.kind == OP_COPY) {
        shape.direction = direction_get(&event->name);
        shape.flags = token_holds(&event->name, "Pageable") ? SHAPE_PAGEABLE : 0;
    }
    return draft_add_op(kineto->draft, op, &shape);
}

/* ROCm logs the shape with the call. */
static int launch_shape_add(struct kineto *kineto, const struct event *event, int64_t correlation)
{
    struct shape shape = kernel_shape(event);

    shape.bytes = bytes_get(event);
    if (!correlation || (!shape.grid[0] && !shape.bytes))
        return 0;
    /* This function takes its grid in threads. */
    for (int i = 0; i < 3 && token_is(&event->name, "hipExtModuleLaunchKernel"); i++)
        if (shape.block[i])
            shape.grid[i] = DIVIDE_UP(shape.grid[i], shape.block[i]);
    return draft_add_launch_shape(kineto->draft, PROCESS, correlation, &shape);
}

static int call_add(struct kineto *kineto, const struct event *event, int64_t start_ns,
                    int64_t end_ns)
{
    struct call call = CALL_BLANK;

    call.start_ns = start_ns;
    call.end_ns = end_ns;
    call.correlation = correlation_get(event);
    call.name = token_name(&event->name, &kineto->draft->trace->names);
    call.thread = thread_get(kineto, event);
    if (draft_add_call(kineto->draft, call, false))
        return -1;
    if (!event->grid[0] && !event->args[ARG_BYTES].size && !event->args[ARG_SIZE].size)
        return 0;
    return launch_shape_add(kineto, event, call.correlation);
}

static int note_add(struct kineto *kineto, const struct event *event, int64_t start_ns,
                    int64_t end_ns)
{
    struct sync_note note = SYNC_NOTE_BLANK;

    note.process = PROCESS;
    note.correlation = correlation_get(event);
    note.start_ns = start_ns;
    note.end_ns = end_ns;
    note.ordinal = token_integer(&event->args[ARG_DEVICE], 0, INT32_MAX,
                                 token_integer(&event->pid, 0, INT32_MAX, UNKNOWN));
    note.context = token_integer(&event->args[ARG_CONTEXT], 0, UINT32_MAX, 0);
    note.stream = id_get(event, ARG_STREAM);
    note.event = id_get(event, ARG_EVENT);
    note.source_stream = id_get(event, ARG_SOURCE_STREAM);
    note.source_correlation = id_get(event, ARG_SOURCE_CORRELATION);
    note.is_stream_wait = token_is(&event->name, "Stream Wait Event");
    return array_push(&kineto->draft->notes, note) ? error_memory(kineto->draft->err) : 0;
}

/* Until 2022 ranges were logged as operators. PyTorch's own have a # in their name, and of the
 * oldest operators all but the backward ones have a namespace. */
static bool is_range(const struct event *event)
{
    const struct token *name = &event->name;

    if (event->category == CATEGORY_OPERATOR)
        return token_holds(name, "#") && !token_holds(name, "::");
    if (event->category == CATEGORY_OLD_OPERATOR)
        return !token_holds(name, "::") && !token_holds(name, "Backward") &&
               !token_is(&event->pid, "CUDA functions");
    return event->category == CATEGORY_RANGE;
}

static int host_event_add(struct kineto *kineto, const struct event *event, int64_t start_ns,
                          int64_t end_ns)
{
    struct draft *draft = kineto->draft;
    struct annotation range = {start_ns, end_ns, .thread = thread_get(kineto, event)};

    if (draft_add_logged(draft, range.thread, start_ns, event->category == CATEGORY_PYTHON))
        return -1;
    if (!is_range(event))
        return 0;
    range.name = token_name(&event->name, &draft->trace->names);
    return draft_add_range(draft, range);
}

static int label_add(struct kineto *kineto, const struct event *event)
{
    bool of_thread = token_is(&event->name, "thread_name");

    if (!of_thread && !token_is(&event->name, "process_name"))
        return 0;

    struct label label = {
        .pid = token_integer(&event->pid, INT64_MIN, INT64_MAX, UNKNOWN),
        .tid = of_thread ? tid_get(event) : UNKNOWN,
        .name = token_name(&event->args[ARG_NAME], &kineto->draft->trace->names),
    };

    if (label.name == NONE || array_push(&kineto->labels, label))
        return error_memory(kineto->draft->err);
    return 0;
}

static bool times_get(struct draft *draft, const struct event *event, int64_t *start_ns,
                      int64_t *end_ns)
{
    int64_t duration_ns;

    if (token_scaled(&event->start, NS_DECIMALS, start_ns) &&
        token_scaled(&event->duration, NS_DECIMALS, &duration_ns) &&
        !__builtin_add_overflow(*start_ns, duration_ns, end_ns))
        return draft_accepts(draft, *start_ns, *end_ns);
    draft->flaws.counts[FLAW_BAD_TIME]++;
    return false;
}

int kineto_event_add(struct kineto *kineto, const struct event *event)
{
    struct draft *draft = kineto->draft;
    int64_t start_ns, end_ns;

    if (event->name.size > LIMIT_NAME_BYTES)
        return error_set(draft->err, STATUS_INPUT,
                         "line %" PRId64 ": an event's name is longer than the limit of %d MiB",
                         lexer_line(kineto->lexer), LIMIT_NAME_BYTES >> 20);
    kineto->event_count += event->phase.kind == TOKEN_STRING;
    draft->flaws.counts[FLAW_UNREADABLE_EVENT] +=
        event->phase.kind != TOKEN_STRING && event->start.kind;
    if (token_is(&event->phase, "M"))
        return label_add(kineto, event);
    if (!token_is(&event->phase, "X") || event->category == CATEGORY_IGNORED)
        return 0;
    if (event->category == CATEGORY_UNKNOWN) {
        draft->flaws.counts[FLAW_UNKNOWN_CATEGORY]++;
        return 0;
    }
    if (!times_get(draft, event, &start_ns, &end_ns))
        return 0;
    switch (event->category) {
    case CATEGORY_KERNEL:
    case CATEGORY_COPY:
    case CATEGORY_SET:
        return op_add(kineto, event, start_ns, end_ns);
    case CATEGORY_CALL:
        return call_add(kineto, event, start_ns, end_ns);
    case CATEGORY_SYNC:
        return note_add(kineto, event, start_ns, end_ns);
    default:
        return host_event_add(kineto, event, start_ns, end_ns);
    }
}
