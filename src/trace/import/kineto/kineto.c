/* A profile is an array of events, with a header before or after it. The first half of this file
 * turns one event into rows, and the second reads the document around the events. */
#include "trace/import/kineto/kineto.h"

#include <inttypes.h>
#include <stddef.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/export/extension.h"
#include "trace/import/json/events.h"
#include "trace/import/kineto/collective.h"
#include "trace/import/kineto/event.h"
#include "trace/import/kineto/processes.h"
#include "trace/import/limits.h"
#include "trace/import/xla.h"

enum {
    NS_DECIMALS = 3 /* the file counts microseconds */
};

/* A name that a metadata event gave. */
struct kineto_label {
    int64_t pid, tid; /* the tid is UNKNOWN for a process */
    uint32_t process, name;
};

struct kineto {
    struct import_builder *builder;
    struct lexer *lexer;
    ARRAY(struct kineto_label) labels;
    ARRAY(struct device) devices; /* that the header describes */
    int64_t event_count;          /* with a phase */
    struct kineto_processes processes;
    transfer_array transfers;
    struct xla xla;
    bool has_events_key, is_array;
};

static bool token_holds(const struct token *token, const char *part)
{
    return token->size && memmem(token->text, token->size, part, strlen(part));
}

/* An id of CUPTI's, which writes "none" as -1 or as 32 ones. */
static int64_t id_get(const struct kineto_event *event, enum kineto_argument argument)
{
    int64_t id = token_integer(&event->args[argument], 0, INT64_MAX, UNKNOWN);

    return id == UINT32_MAX ? UNKNOWN : id;
}

static int64_t correlation_get(const struct kineto_event *event)
{
    return token_integer(&event->args[ARG_CORRELATION], 0, INT64_MAX, 0);
}

static int64_t tid_get(const struct kineto_event *event)
{
    int64_t tid = 0;

    /* A thread that has a name in place of a number gets a number from that. */
    if (event->tid.size && !token_scaled(&event->tid, 0, &tid))
        tid = (uint32_t)hash_bytes(event->tid.text, event->tid.size);
    return tid;
}

static uint32_t process_get(struct kineto *kineto, const struct kineto_event *event)
{
    return kineto_process_get(&kineto->processes, &event->pid);
}

static uint32_t thread_get(struct kineto *kineto, const struct kineto_event *event)
{
    uint32_t process = process_get(kineto, event);

    kineto_process_name(&kineto->processes, process, &event->pid, event->category == CATEGORY_CALL);
    return builder_thread(kineto->builder, process, tid_get(event));
}

/* The arguments name the device and the stream; failing them, the row that the op is drawn in. A
 * graph's node that was moved to another row, as with graph_lanes="all", keeps its stream apart. */
static uint32_t stream_get(struct kineto *kineto, const struct kineto_event *event)
{
    static const char prefix[] = "stream ";
    struct token row = event->tid;

    if (row.size > strlen(prefix) && !memcmp(row.text, prefix, strlen(prefix))) {
        row.text += strlen(prefix);
        row.size -= strlen(prefix);
    }

    int64_t ordinal = token_integer(&event->args[ARG_DEVICE], 0, INT32_MAX, UNKNOWN);
    int64_t id = token_integer(&event->args[ARG_ORIGINAL_STREAM], 0, INT64_MAX,
                               token_integer(&event->args[ARG_STREAM], 0, INT64_MAX, UNKNOWN));

    if (ordinal == UNKNOWN)
        ordinal = kineto_pid(&event->pid, INT32_MAX);
    if (id == UNKNOWN)
        id = token_integer(&row, 0, INT64_MAX, UNKNOWN);
    kineto->builder->anomalies.counts[ANOMALY_NO_STREAM] += ordinal == UNKNOWN || id == UNKNOWN;
    return builder_stream(
        kineto->builder,
        builder_device(kineto->builder, process_get(kineto, event), MAX(ordinal, 0)),
        token_integer(&event->args[ARG_CONTEXT], 0, UINT32_MAX, 0), MAX(id, 0));
}

static struct shape kernel_shape(const struct kineto_event *event)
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

static int64_t bytes_get(const struct kineto_event *event)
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

static void op_add(struct kineto *kineto, const struct kineto_event *event, int64_t start_ns,
                   int64_t end_ns)
{
    struct op op = OP_BLANK;
    struct shape shape = {0};

    op.start_ns = start_ns;
    op.end_ns = end_ns;
    op.correlation = correlation_get(event);
    op.name = token_name(&event->name, &kineto->builder->trace->names);
    op.stream = stream_get(kineto, event);
    if (event->category == CATEGORY_KERNEL) {
        op.kind = OP_KERNEL;
        shape = kernel_shape(event);
        kineto_collective_add(kineto->builder->trace, event, &op, &kineto->transfers);
    } else {
        op.kind = event->category == CATEGORY_COPY ? OP_COPY : OP_SET;
        shape.bytes = bytes_get(event);
    }
    if (op.kind == OP_COPY) {
        shape.direction = direction_get(&event->name);
        shape.flags = token_holds(&event->name, "Pageable") ? SHAPE_PAGEABLE : 0;
    }
    builder_add_op(kineto->builder, op, &shape);
}

/* ROCm logs the shape with the call. */
static void launch_shape_add(struct kineto *kineto, const struct kineto_event *event,
                             int64_t correlation)
{
    struct shape shape = kernel_shape(event);

    shape.bytes = bytes_get(event);
    if (!correlation || (!shape.grid[0] && !shape.bytes))
        return;
    /* This function takes its grid in threads. */
    for (int i = 0; i < 3 && token_is(&event->name, "hipExtModuleLaunchKernel"); i++)
        if (shape.block[i])
            shape.grid[i] = DIVIDE_UP(shape.grid[i], shape.block[i]);
    builder_add_launch_shape(kineto->builder, process_get(kineto, event), correlation, &shape);
}

static void call_add(struct kineto *kineto, const struct kineto_event *event, int64_t start_ns,
                     int64_t end_ns)
{
    struct call call = CALL_BLANK;

    call.start_ns = start_ns;
    call.end_ns = end_ns;
    call.correlation = correlation_get(event);
    call.name = token_name(&event->name, &kineto->builder->trace->names);
    call.thread = thread_get(kineto, event);
    builder_add_call(kineto->builder, call, false);
    if (event->grid[0] || event->args[ARG_BYTES].size || event->args[ARG_SIZE].size)
        launch_shape_add(kineto, event, call.correlation);
}

static void sync_add(struct kineto *kineto, const struct kineto_event *event, int64_t start_ns,
                     int64_t end_ns)
{
    struct sync_activity sync = SYNC_ACTIVITY_BLANK;

    sync.process = process_get(kineto, event);
    sync.correlation = correlation_get(event);
    sync.start_ns = start_ns;
    sync.end_ns = end_ns;
    sync.ordinal =
        token_integer(&event->args[ARG_DEVICE], 0, INT32_MAX, kineto_pid(&event->pid, INT32_MAX));
    sync.context = token_integer(&event->args[ARG_CONTEXT], 0, UINT32_MAX, 0);
    sync.stream = id_get(event, ARG_STREAM);
    sync.event = id_get(event, ARG_EVENT);
    sync.source_stream = id_get(event, ARG_SOURCE_STREAM);
    sync.source_correlation = id_get(event, ARG_SOURCE_CORRELATION);
    sync.is_stream_wait = token_is(&event->name, "Stream Wait Event");
    array_push(&kineto->builder->syncs, sync);
}

/* Until 2022 ranges were logged as operators. PyTorch's own have a # in their name, and of the
 * oldest operators all but the backward ones have a namespace. */
static bool is_range(const struct kineto_event *event)
{
    const struct token *name = &event->name;

    if (event->category == CATEGORY_OPERATOR)
        return token_holds(name, "#") && !token_holds(name, "::");
    if (event->category == CATEGORY_OLD_OPERATOR)
        return !token_holds(name, "::") && !token_holds(name, "Backward") &&
               !token_is(&event->pid, "CUDA functions");
    return event->category == CATEGORY_RANGE;
}

static void host_event_add(struct kineto *kineto, const struct kineto_event *event,
                           int64_t start_ns, int64_t end_ns)
{
    struct import_builder *builder = kineto->builder;
    struct annotation range = {start_ns, end_ns, .thread = thread_get(kineto, event)};
    struct host_event logged = {start_ns, end_ns, 0, 0};
    struct names *labels = &builder->host_events.labels;
    bool python = event->category == CATEGORY_PYTHON, ranges = is_range(event);

    if (python ? python_event_is_needed(event->name.text, event->name.size) : !ranges) {
        logged.name = token_name(&event->name, labels);
        logged.callers = token_name(&event->args[ARG_CALL_STACK], labels);
    }
    builder_add_host_event(builder, range.thread, logged, python);
    if (!ranges)
        return;
    range.name = token_name(&event->name, &builder->trace->names);
    array_push(&builder->trace->annotations, range);
}

static void label_add(struct kineto *kineto, const struct kineto_event *event)
{
    bool of_thread = token_is(&event->name, "thread_name");

    if (!of_thread && !token_is(&event->name, "process_name"))
        return;

    struct kineto_label label = {
        .pid = kineto_pid(&event->pid, INT64_MAX),
        .process = process_get(kineto, event),
        .tid = of_thread ? tid_get(event) : UNKNOWN,
        .name = token_name(&event->args[ARG_NAME], &kineto->builder->trace->names),
    };

    array_push(&kineto->labels, label);
}

static bool times_get(struct import_builder *builder, const struct kineto_event *event,
                      int64_t *start_ns, int64_t *end_ns)
{
    int64_t duration_ns;

    if (token_scaled(&event->start, NS_DECIMALS, start_ns) &&
        token_scaled(&event->duration, NS_DECIMALS, &duration_ns) &&
        !__builtin_add_overflow(*start_ns, duration_ns, end_ns))
        return builder_accepts(builder, *start_ns, *end_ns);
    builder->anomalies.counts[ANOMALY_BAD_TIME]++;
    return false;
}

static int kineto_event_add(struct kineto *kineto, const struct kineto_event *event)
{
    struct import_builder *builder = kineto->builder;
    int64_t start_ns, end_ns;

    if (event->name.size > LIMIT_NAME_BYTES)
        return error_set(builder->err, STATUS_INPUT,
                         "line %" PRId64 ": an event's name is longer than the limit of %d MiB",
                         lexer_line(kineto->lexer), LIMIT_NAME_BYTES >> 20);
    kineto->event_count += event->phase.kind == TOKEN_STRING;
    builder->anomalies.counts[ANOMALY_UNREADABLE_EVENT] +=
        event->phase.kind != TOKEN_STRING && event->start.kind;
    if (token_is(&event->phase, "M")) {
        label_add(kineto, event);
        xla_label_add(&kineto->xla, event);
        return 0;
    }
    if (!token_is(&event->phase, "X") || event->category == CATEGORY_IGNORED)
        return 0;
    if (event->category == CATEGORY_UNKNOWN && !kineto->xla.detected) {
        builder->anomalies.counts[ANOMALY_UNKNOWN_CATEGORY]++;
        return 0;
    }
    if (!times_get(builder, event, &start_ns, &end_ns))
        return 0;
    if (kineto->xla.detected) {
        xla_event_add(&kineto->xla, event, start_ns, end_ns);
        return 0;
    }
    switch (event->category) {
    case CATEGORY_KERNEL:
    case CATEGORY_COPY:
    case CATEGORY_SET:
        op_add(kineto, event, start_ns, end_ns);
        break;
    case CATEGORY_CALL:
        call_add(kineto, event, start_ns, end_ns);
        break;
    case CATEGORY_SYNC:
        sync_add(kineto, event, start_ns, end_ns);
        break;
    default:
        host_event_add(kineto, event, start_ns, end_ns);
    }
    return 0;
}

/* The document: the array of events, and the header. */

/* clang-format off */
#define PROPERTY(key, field) {key, offsetof(struct device, field)}
/* clang-format on */

/* The counts that describe a device, under each name that they have had. */
static const struct {
    const char *key;
    size_t offset; /* of a uint32_t */
} properties[] = {
    PROPERTY("computeMajor", compute_major),
    PROPERTY("major", compute_major),
    PROPERTY("computeMinor", compute_minor),
    PROPERTY("minor", compute_minor),
    PROPERTY("numSms", sm_count),
    PROPERTY("multiProcessorCount", sm_count),
    PROPERTY("maxThreadsPerMultiprocessor", threads_per_sm),
    PROPERTY("maxThreadsPerMultiProcessor", threads_per_sm),
    PROPERTY("regsPerMultiprocessor", registers_per_sm),
    PROPERTY("sharedMemPerMultiprocessor", shared_bytes_per_sm),
    PROPERTY("maxSharedMemoryPerMultiProcessor", shared_bytes_per_sm),
};

static int64_t integer_read(struct lexer *lexer, int64_t low, int64_t high, int64_t otherwise)
{
    struct token value;

    lexer_value(lexer, &value);
    return token_integer(&value, low, high, otherwise);
}

static uint32_t name_read(struct kineto *kineto)
{
    struct token value;

    lexer_value(kineto->lexer, &value);
    return value.kind == TOKEN_STRING ? token_name(&value, &kineto->builder->trace->names) : 0;
}

static void property_read(struct kineto *kineto, const struct token *key, struct device *device)
{
    struct lexer *lexer = kineto->lexer;

    for (size_t i = 0; i < LENGTH(properties); i++) {
        if (token_is(key, properties[i].key)) {
            uint32_t count = integer_read(lexer, 0, UINT32_MAX, 0);

            memcpy((char *)device + properties[i].offset, &count, sizeof count);
            return;
        }
    }
    if (token_is(key, "name"))
        device->name = name_read(kineto);
    else if (token_is(key, "id"))
        device->ordinal = integer_read(lexer, 0, INT32_MAX, device->ordinal);
    else if (token_is(key, "totalGlobalMem"))
        device->memory_bytes = integer_read(lexer, 0, INT64_MAX, 0);
    else
        lexer_skip(lexer);
}

/* Steps into the next value if it starts with BRACKET, and else past it. */
static bool enter_or_skip(struct lexer *lexer, char bracket)
{
    if (lexer_enter(lexer, bracket))
        return true;
    lexer_skip(lexer);
    return false;
}

static void devices_read(struct kineto *kineto)
{
    struct lexer *lexer = kineto->lexer;

    if (!enter_or_skip(lexer, '['))
        return;
    while (lexer_item(lexer)) {
        struct device device = {.ordinal = kineto->devices.count};
        struct token key;

        if (!enter_or_skip(lexer, '{'))
            continue;
        while (lexer_key(lexer, &key))
            property_read(kineto, &key, &device);
        array_push(&kineto->devices, device);
    }
}

static void rank_read(struct lexer *lexer, struct process *process)
{
    struct token key;

    if (!enter_or_skip(lexer, '{'))
        return;
    while (lexer_key(lexer, &key)) {
        if (token_is(&key, "rank"))
            process->rank = integer_read(lexer, 0, INT32_MAX, -1);
        else
            lexer_skip(lexer);
    }
}

static int events_read(struct kineto *kineto)
{
    struct kineto_event event;

    while (lexer_item(kineto->lexer)) {
        enum event_outcome outcome = event_read(kineto->lexer, kineto_event_parse, &event);

        if (outcome == EVENT_READ && kineto_event_add(kineto, &event))
            return -1;
        kineto->builder->anomalies.counts[ANOMALY_UNREADABLE_EVENT] += outcome == EVENT_LOST;
    }
    return 0;
}

static int member_read(struct kineto *kineto, const struct token *key)
{
    struct lexer *lexer = kineto->lexer;
    struct process *process = kineto->builder->trace->processes.items;

    if (token_is(key, "traceEvents")) {
        kineto->has_events_key = true;
        return lexer_expect(lexer, '[') ? events_read(kineto) : 0;
    }
    kineto->builder->anomalies.counts[ANOMALY_REORDERED_EXPORT] += token_is(key, EXTENSION_KEY);
    if (token_is(key, "deviceProperties") || token_is(key, "computeProperties"))
        devices_read(kineto);
    else if (token_is(key, "host_name"))
        process->host = name_read(kineto);
    else if (token_is(key, "distributedInfo"))
        rank_read(lexer, process);
    else if (token_is(key, "baseTimeNanoseconds"))
        kineto->builder->base_ns = integer_read(lexer, 0, INT64_MAX, 0);
    else
        lexer_skip(lexer);
    return 0;
}

static int document_read(struct kineto *kineto)
{
    struct lexer *lexer = kineto->lexer;
    struct token key;

    kineto->is_array = lexer_enter(lexer, '[');
    if (kineto->is_array) {
        if (events_read(kineto))
            return -1;
    } else if (lexer_expect(lexer, '{')) {
        while (lexer_key(lexer, &key))
            if (member_read(kineto, &key))
                return -1;
    }
    lexer_finish(lexer);
    return 0;
}

/* ROCm numbers the devices of its ops in another way than those of its header. */
static void devices_describe(struct kineto *kineto)
{
    struct map by_ordinal = {0};

    array_each (described, &kineto->devices)
        map_put(&by_ordinal, described->ordinal, 0, array_index(&kineto->devices, described));
    array_each (device, &kineto->builder->trace->devices) {
        if (!kineto->devices.count)
            break;

        uint32_t index = map_get(&by_ordinal, device->ordinal, 0);
        struct device described = kineto->devices.items[index == NONE ? 0 : index];

        kineto->builder->anomalies.counts[ANOMALY_ASSUMED_DEVICE] += index == NONE;
        described.process = device->process;
        described.ordinal = device->ordinal;
        described.gpu = device->gpu;
        *device = described;
    }
    map_free(&by_ordinal);
}

static void labels_apply(struct kineto *kineto)
{
    struct trace *trace = kineto->builder->trace;

    array_each (label, &kineto->labels) {
        uint32_t thread = builder_find_thread(kineto->builder, label->process, label->tid);
        struct process *process = &trace->processes.items[label->process];

        if (label->pid != process->pid)
            continue;
        if (label->tid == UNKNOWN)
            process->program = label->name;
        else if (thread != NONE)
            trace->threads.items[thread].name = label->name;
    }
}

static int document_finish(struct kineto *kineto)
{
    struct import_builder *builder = kineto->builder;
    const struct lexer *lexer = kineto->lexer;
    bool eventless = !kineto->event_count && !kineto->has_events_key;

    if (lexer->fault && (lexer->fault != FAULT_CUT || !kineto->event_count)) {
        /* A log may begin with a bracket, or hold a value on each line. A fault inside an object
         * is more likely damage. */
        bool is_log =
            eventless && lexer->fault == FAULT_SYNTAX && lexer->depth <= (kineto->is_array ? 1 : 0);

        lexer_fail(lexer);
        if (is_log)
            builder->err->kind = ERROR_NOT_A_PROFILE;
        return -1;
    }
    if (eventless)
        return error_set_kind(builder->err, STATUS_INPUT, ERROR_NOT_A_PROFILE,
                              "it is JSON, but not a PyTorch profile: it has no traceEvents");
    kineto_processes_finish(&kineto->processes);
    kineto_transfers_name(builder->trace, &kineto->transfers);
    labels_apply(kineto);
    devices_describe(kineto);
    events_count_repairs(lexer, &builder->anomalies, builder->trace);
    return 0;
}

int kineto_read(struct import_builder *builder, struct lexer *lexer)
{
    struct kineto kineto = {.builder = builder, .lexer = lexer, .xla.builder = builder};

    kineto_processes_start(&kineto.processes, builder);

    int rc = document_read(&kineto) ? -1 : document_finish(&kineto);

    array_free(&kineto.labels);
    array_free(&kineto.devices);
    array_free(&kineto.transfers);
    kineto_processes_free(&kineto.processes);
    xla_free(&kineto.xla);
    return rc;
}
