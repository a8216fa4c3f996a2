/* The frame of a PyTorch profile: the array of events, and the header before or after it. */
#include "trace/import/kineto.h"

#include <stddef.h>

#include "trace/export/extension.h"
#include "trace/import/events.h"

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

static int name_read(struct kineto *kineto, uint32_t *name)
{
    struct token value;

    lexer_value(kineto->lexer, &value);
    *name = value.kind == TOKEN_STRING ? token_name(&value, &kineto->draft->trace->names) : 0;
    return *name == NONE ? error_memory(kineto->draft->err) : 0;
}

static int property_read(struct kineto *kineto, const struct token *key, struct device *device)
{
    struct lexer *lexer = kineto->lexer;

    for (size_t i = 0; i < LENGTH(properties); i++) {
        if (token_is(key, properties[i].key)) {
            uint32_t count = integer_read(lexer, 0, UINT32_MAX, 0);

            memcpy((char *)device + properties[i].offset, &count, sizeof count);
            return 0;
        }
    }
    if (token_is(key, "name"))
        return name_read(kineto, &device->name);
    if (token_is(key, "id"))
        device->ordinal = integer_read(lexer, 0, INT32_MAX, device->ordinal);
    else if (token_is(key, "totalGlobalMem"))
        device->memory_bytes = integer_read(lexer, 0, INT64_MAX, 0);
    else
        lexer_skip(lexer);
    return 0;
}

/* Steps into the next value if it starts with BRACKET, and else past it. */
static bool enter_or_skip(struct lexer *lexer, char bracket)
{
    if (lexer_enter(lexer, bracket))
        return true;
    lexer_skip(lexer);
    return false;
}

static int devices_read(struct kineto *kineto)
{
    struct lexer *lexer = kineto->lexer;

    if (!enter_or_skip(lexer, '['))
        return 0;
    while (lexer_item(lexer)) {
        struct device device = {.ordinal = kineto->devices.count};
        struct token key;

        if (!enter_or_skip(lexer, '{'))
            continue;
        while (lexer_key(lexer, &key))
            if (property_read(kineto, &key, &device))
                return -1;
        if (array_push(&kineto->devices, device))
            return error_memory(kineto->draft->err);
    }
    return 0;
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
    struct event event;

    while (lexer_item(kineto->lexer)) {
        enum event_outcome outcome = event_read(kineto->lexer, kineto_event_parse, &event);

        if (outcome == EVENT_READ && kineto_event_add(kineto, &event))
            return -1;
        kineto->draft->flaws.counts[FLAW_UNREADABLE_EVENT] += outcome == EVENT_LOST;
    }
    return 0;
}

static int member_read(struct kineto *kineto, const struct token *key)
{
    struct lexer *lexer = kineto->lexer;
    struct process *process = kineto->draft->trace->processes.items;

    if (token_is(key, "traceEvents")) {
        kineto->has_events_key = true;
        return lexer_expect(lexer, '[') ? events_read(kineto) : 0;
    }
    if (token_is(key, "deviceProperties") || token_is(key, "computeProperties"))
        return devices_read(kineto);
    if (token_is(key, "host_name"))
        return name_read(kineto, &process->host);
    kineto->draft->flaws.counts[FLAW_REORDERED_EXPORT] += token_is(key, EXTENSION_KEY);
    if (token_is(key, "distributedInfo"))
        rank_read(lexer, process);
    else if (token_is(key, "baseTimeNanoseconds"))
        kineto->draft->base_ns = integer_read(lexer, 0, INT64_MAX, 0);
    else
        lexer_skip(lexer);
    return 0;
}

static int frame_read(struct kineto *kineto)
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
static int devices_describe(struct kineto *kineto)
{
    struct map by_ordinal = {0};
    int rc = 0;

    array_each (described, &kineto->devices)
        rc |= map_put(&by_ordinal, described->ordinal, 0, array_index(&kineto->devices, described));
    array_each (device, &kineto->draft->trace->devices) {
        if (!kineto->devices.count)
            break;

        uint32_t index = map_get(&by_ordinal, device->ordinal, 0);
        struct device described = kineto->devices.items[index == NONE ? 0 : index];

        kineto->draft->flaws.counts[FLAW_ASSUMED_DEVICE] += index == NONE;
        described.ordinal = device->ordinal;
        described.gpu = device->gpu;
        *device = described;
    }
    map_free(&by_ordinal);
    return rc;
}

static void labels_apply(struct kineto *kineto)
{
    struct trace *trace = kineto->draft->trace;

    array_each (label, &kineto->labels) {
        uint32_t thread = draft_find_thread(kineto->draft, 0, label->tid);

        if (label->pid != trace->processes.items->pid)
            continue;
        if (label->tid == UNKNOWN)
            trace->processes.items->program = label->name;
        else if (thread != NONE)
            trace->threads.items[thread].name = label->name;
    }
}

static enum kineto_outcome outcome_judge(struct kineto *kineto)
{
    struct draft *draft = kineto->draft;
    const struct lexer *lexer = kineto->lexer;
    bool eventless = !kineto->event_count && !kineto->has_events_key;

    if (lexer->fault && (lexer->fault != FAULT_CUT || !kineto->event_count)) {
        /* A log may begin with a bracket, or hold a value on each line. A fault inside an object
         * is more likely damage. */
        bool is_log =
            eventless && lexer->fault == FAULT_SYNTAX && lexer->depth <= (kineto->is_array ? 1 : 0);

        lexer_fail(lexer);
        return is_log ? KINETO_FOREIGN : KINETO_FAILED;
    }
    if (eventless) {
        error_set(draft->err, STATUS_INPUT,
                  "it is JSON, but not a PyTorch profile: it has no traceEvents");
        return KINETO_FOREIGN;
    }
    labels_apply(kineto);
    if (devices_describe(kineto) || events_flaws_count(lexer, &draft->flaws, draft->trace)) {
        error_memory(draft->err);
        return KINETO_FAILED;
    }
    return KINETO_READ;
}

enum kineto_outcome kineto_read(struct draft *draft, struct lexer *lexer)
{
    struct kineto kineto = {.draft = draft, .lexer = lexer};
    enum kineto_outcome outcome = KINETO_FAILED;

    if (draft_process(draft, 0) != NONE && !frame_read(&kineto))
        outcome = outcome_judge(&kineto);
    array_free(&kineto.labels);
    array_free(&kineto.devices);
    map_free(&kineto.groups);
    return outcome;
}
