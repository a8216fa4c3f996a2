#include "record/inject/matcher.h"

#include <pthread.h>
#include <unistd.h>

#include "base/text.h"
#include "record/inject/files.h"
#include "record/launcher/process.h"
#include "trace/demangle.h"

/* An open range that matches one condition of one rule. */
struct live_range {
    uint64_t id;
    const struct condition *condition;
    const struct local *owner, *helper; /* only compared: their threads may have ended */
    pid_t owner_tid;
    bool spent; /* its first op has had the delay */
};

static struct rules *rules;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(struct live_range) ranges;
static int64_t matches[RULE_LIMIT];
static struct names op_names;
static struct map name_of_function;

static void mutex_take(void)
{
    pthread_mutex_lock(&mutex);
}

static void mutex_give(void)
{
    pthread_mutex_unlock(&mutex);
}

/* Ranges come before CUDA does, and so before a fork whose child records. */
static void rules_map(void)
{
    struct rules *mapped = folder_file_map(RULES_FILE, sizeof *rules);

    if (mapped && !pthread_atfork(mutex_take, mutex_give, mutex_give))
        rules = mapped;
}

struct rules *rules_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, rules_map);
    return rules;
}

void matcher_range_begin(struct local *local, uint64_t id, const char *text)
{
    for (uint32_t i = 0; rules_get() && i < rules->count; i++) {
        const struct rule *rule = &rules->rules[i];

        for (uint32_t j = 0; j < rule->condition_count; j++) {
            const struct condition *condition = &rule->conditions[j];

            if (condition->kind != CONDITION_RANGE ||
                !text_matches(rules->text + condition->pattern, text))
                continue;
            local->marks_ranges = true;
            mutex_take();
            if (array_try_push(&ranges,
                               (struct live_range){id, condition, local, NULL, gettid(), false}) &&
                spool)
                spool_fail("out of memory");
            mutex_give();
        }
    }
}

void matcher_range_end(uint64_t id)
{
    uint32_t kept = 0;

    if (!rules_get())
        return;
    mutex_take();
    array_each (range, &ranges)
        if (range->id != id)
            ranges.items[kept++] = *range;
    ranges.count = kept;
    mutex_give();
}

/* A thread that opens no such ranges itself works for one that sleeps inside one, as PyTorch's
 * backward thread does. */
static bool range_holds(struct live_range *range, const struct local *local)
{
    if (range->owner != local && !range->helper && !local->marks_ranges &&
        process_sleeps(range->owner_tid))
        range->helper = local;
    return range->owner == local || range->helper == local;
}

/* Whether an open range holds LOCAL's calls for CONDITION. *FRESH gets one that is not spent. */
static bool range_find(const struct condition *condition, const struct local *local,
                       struct live_range **fresh)
{
    bool held = false;

    array_each (range, &ranges) {
        if (range->condition == condition && range_holds(range, local)) {
            held = true;
            *fresh = range->spent ? *fresh : range;
        }
    }
    return held;
}

static const char *op_name_of(const struct pending_call *pending)
{
    uint32_t name = map_get(&name_of_function, pending->function, (uintptr_t)pending->op);

    if (name == NONE) {
        name = names_add_demangled(&op_names, pending->op);
        if (name == NONE ||
            map_try_put(&name_of_function, pending->function, (uintptr_t)pending->op, name))
            return pending->op;
    }
    return names_get(&op_names, name);
}

static bool condition_holds(const struct condition *condition, const struct local *local,
                            const struct pending_call *pending, struct live_range **fresh)
{
    const char *pattern = rules->text + condition->pattern;

    switch (condition->kind) {
    case CONDITION_STREAM:
        return pending->stream == condition->number;
    case CONDITION_DEVICE:
        return pending->device == condition->number;
    case CONDITION_RANK:
        return spool->rank == condition->number;
    case CONDITION_PID:
        return spool->pid == condition->number;
    case CONDITION_BRANCH:
        return false;
    case CONDITION_KERNEL:
        return pending->op && text_matches(pattern, op_name_of(pending));
    case CONDITION_CALL:
        return text_matches(pattern, pending->call);
    default:
        return range_find(condition, local, fresh);
    }
}

static bool rule_matches(const struct rule *rule, const struct local *local,
                         const struct pending_call *pending)
{
    struct live_range *fresh = NULL;
    bool ranged = false;

    if (!rule->on_host && !pending->op)
        return false;
    for (uint32_t i = 0; i < rule->condition_count; i++) {
        if (!condition_holds(&rule->conditions[i], local, pending, &fresh))
            return false;
        ranged = ranged || rule->conditions[i].kind == CONDITION_RANGE;
    }
    if (rule->on_host || rule->sets_priority || !ranged)
        return true;
    if (fresh)
        fresh->spent = true;
    return fresh;
}

struct holdup rules_apply(struct local *local, const struct pending_call *pending)
{
    struct holdup holdup = {0};

    mutex_take();
    for (uint32_t i = 0; i < rules->count; i++) {
        struct rule *rule = &rules->rules[i];

        if (matches[i] == rule->last || !rule_matches(rule, local, pending) ||
            ++matches[i] < rule->first)
            continue;
        *(rule->on_host ? &holdup.host_ns : &holdup.gpu_ns) += rule->duration_ns;
        holdup.priority = rule->sets_priority ? rule : holdup.priority;
        rule->applied++;
    }
    mutex_give();
    return holdup;
}
