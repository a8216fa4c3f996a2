#include "trace/import/host_events.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/samples.h"
#include "trace/stacks.h"

#define SAMPLE_NS (SHORT_GAP_NS / 3)
#define UNRESOLVED (NONE - 1)
#define BUILT_IN "<built-in "
#define BACKWARD_ENGINE BUILT_IN "method run_backward "

struct open_event {
    struct host_event event;
    uint32_t stack;     /* with this event on top, or UNRESOLVED until that is needed */
    uint32_t operation; /* the name of the innermost operator up to here, or 0 */
    bool python;
};

/* A thread's wait for the backward pass that another runs. */
struct backward_wait {
    int64_t start_ns, end_ns;
    uint32_t process, stack;
};

struct event_sweep {
    const struct names *labels;
    struct trace *trace;
    struct map frames; /* a caller and a label, to the frame */
    ARRAY(struct backward_wait) waits;

    /* Of the thread that is being swept. */
    uint32_t thread;
    bool runs_backward;
    ARRAY(struct open_event) open;
    uint32_t callers;   /* those of the latest outermost event */
    int64_t covered_ns; /* by its calls and samples so far */
};

static bool bytes_start(const char *bytes, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && !memcmp(bytes, prefix, strlen(prefix));
}

/* Functions in C are no frames, and each has an address in its name. */
bool python_event_is_needed(const char *name, size_t size)
{
    return !bytes_start(name, size, BUILT_IN) || bytes_start(name, size, BACKWARD_ENGINE);
}

/* TEXT is "FILE(LINE): FUNCTION". Anything else, as "nn.Module: Linear_0", is kept as a function.
 */
static uint32_t python_frame_add(struct trace *trace, uint32_t caller, const char *text)
{
    struct stack_frame frame = {.caller = caller, .kind = FRAME_SYSTEM};
    const char *close = strstr(text, "): "),
               *open = close ? memrchr(text, '(', close - text) : NULL;

    if (open) {
        frame.file = names_add_bytes(&trace->names, text, open - text);
        frame.line = (uint32_t)MIN(strtoul(open + 1, NULL, 10), INT32_MAX);
        frame.kind = python_frame_kind(trace, trace_name(trace, frame.file), caller);
    }
    frame.function = names_add(&trace->names, open ? close + strlen("): ") : text);
    return trace_add_frame(trace, frame);
}

static uint32_t frame_get(struct event_sweep *sweep, uint32_t caller, uint32_t label, bool python)
{
    struct trace *trace = sweep->trace;
    const char *text = names_get(sweep->labels, label);
    uint64_t key = (uint64_t)label << 1 | python;
    uint32_t frame = map_get(&sweep->frames, caller, key);

    if (frame != NONE)
        return frame;
    frame = python ? python_frame_add(trace, caller, text)
                   : trace_add_frame(
                         trace, (struct stack_frame){.caller = caller,
                                                     .function = names_add(&trace->names, text),
                                                     .kind = FRAME_OPERATOR});
    map_put(&sweep->frames, caller, key, frame);
    return frame;
}

/* The frames in a label of callers go from the inside out, with semicolons between. */
static uint32_t callers_get(struct event_sweep *sweep, uint32_t label)
{
    uint32_t stack = map_get(&sweep->frames, UNRESOLVED, label);

    if (stack != NONE || !label)
        return stack;

    char *text = text_copy(names_get(sweep->labels, label));

    for (bool more = true; more;) {
        char *separator = strrchr(text, ';'), *last = separator ? separator + 1 : text;

        if (*last)
            stack = python_frame_add(sweep->trace, stack, last);
        if ((more = separator))
            *separator = '\0';
    }
    free(text);
    map_put(&sweep->frames, UNRESOLVED, label, stack);
    return stack;
}

/* The stack of the one thread that waits for a backward pass at TIME_NS, or NONE. */
static uint32_t waiter_find(const struct event_sweep *sweep, int64_t time_ns)
{
    const struct backward_wait *waits = sweep->waits.items;
    uint32_t process = sweep->trace->threads.items[sweep->thread].process, stack = NONE;
    uint32_t end =
        LEADING(sweep->waits.count, waits[at].process != process ? waits[at].process < process
                                                                 : waits[at].start_ns <= time_ns);

    for (uint32_t i = end - MIN(end, sweep->trace->threads.count); i < end; i++) {
        if (waits[i].process != process || waits[i].end_ns <= time_ns)
            continue;
        if (stack != NONE && stack != waits[i].stack)
            return NONE;
        stack = waits[i].stack;
    }
    return stack;
}

static uint32_t open_stack(struct event_sweep *sweep)
{
    struct open_event *open = sweep->open.items;
    uint32_t known = sweep->open.count;

    if (!known)
        return NONE;
    while (known && open[known - 1].stack == UNRESOLVED)
        known--;

    uint32_t stack = known                  ? open[known - 1].stack
                     : sweep->runs_backward ? waiter_find(sweep, open->event.start_ns)
                                            : callers_get(sweep, open->event.callers);

    for (; known < sweep->open.count; known++)
        stack = open[known].stack =
            frame_get(sweep, stack, open[known].event.name, open[known].python);
    return stack;
}

/* A call in Python code within an operator, as compiled code makes, is still that operator's. */
static uint32_t call_stack(struct event_sweep *sweep)
{
    uint32_t stack = open_stack(sweep);
    const struct open_event *top = stack == NONE ? NULL : &sweep->open.items[sweep->open.count - 1];

    return top && top->python && top->operation ? frame_get(sweep, stack, top->operation, false)
                                                : stack;
}

/* Between two operators, the thread is taken to be in the call from the user's code that both are
 * in. What they share within that call proves nothing, as it may have returned meanwhile. */
static uint32_t stack_between(struct event_sweep *sweep, uint32_t callers)
{
    uint32_t before = callers_get(sweep, sweep->callers), after = callers_get(sweep, callers);
    const struct stack_frame *frames = sweep->trace->frames.items;

    while (before != after && before != NONE && after != NONE) {
        if (before > after)
            before = frames[before].caller;
        else
            after = frames[after].caller;
    }
    if (before != after)
        return NONE;
    while (after != NONE && frames[after].kind != FRAME_USER && frames[after].caller != NONE &&
           frames[frames[after].caller].kind != FRAME_USER)
        after = frames[after].caller;
    return after;
}

/* The stack changes at TIME_NS, perhaps to an operator with CALLERS. */
static void sample_take(struct event_sweep *sweep, int64_t time_ns, uint32_t callers)
{
    if (time_ns - sweep->covered_ns < SAMPLE_NS)
        return;

    uint32_t stack = sweep->open.count ? open_stack(sweep) : stack_between(sweep, callers);

    if (stack != NONE)
        array_push(&sweep->trace->samples,
                   (struct sample){sweep->covered_ns, time_ns, sweep->thread, stack});
    sweep->covered_ns = time_ns;
}

static void events_close(struct event_sweep *sweep, int64_t time_ns)
{
    for (; sweep->open.count; sweep->open.count--) {
        int64_t end_ns = sweep->open.items[sweep->open.count - 1].event.end_ns;

        if (end_ns > time_ns)
            break;
        sample_take(sweep, end_ns, 0);
    }
}

static void event_open(struct event_sweep *sweep, struct host_event event, bool python)
{
    struct open_event opened = {event, UNRESOLVED, python ? 0 : event.name, python};

    events_close(sweep, event.start_ns);
    sample_take(sweep, event.start_ns, event.callers);
    if (python && text_starts(names_get(sweep->labels, event.name), BACKWARD_ENGINE)) {
        if (!sweep->runs_backward)
            array_push(&sweep->waits,
                       (struct backward_wait){event.start_ns, event.end_ns,
                                              sweep->trace->threads.items[sweep->thread].process,
                                              open_stack(sweep)});
        return;
    }
    if (sweep->open.count) {
        const struct open_event *outer = &sweep->open.items[sweep->open.count - 1];

        opened.event.end_ns = MIN(event.end_ns, outer->event.end_ns);
        opened.operation = opened.operation ?: outer->operation;
    } else {
        sweep->callers = event.callers;
    }
    array_push(&sweep->open, opened);
}

static int event_compare(const void *left, const void *right)
{
    const struct host_event *a = left, *b = right;

    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
                                      : COMPARE(b->end_ns, a->end_ns);
}

/* The next of a thread's events, of each kind. */
struct event_cursor {
    uint32_t framework, python;
};

/* Opens the events that start up to TIME_NS. Of two with the same times, Python's is the outer. */
static void events_open(struct event_sweep *sweep, const struct thread_events *events,
                        struct event_cursor *next, int64_t time_ns)
{
    for (;;) {
        bool more = next->framework < events->framework.count;
        bool python = next->python < events->python.count &&
                      (!more || event_compare(&events->python.items[next->python],
                                              &events->framework.items[next->framework]) <= 0);
        uint32_t *index = python ? &next->python : &next->framework;

        if (!more && !python)
            return;

        struct host_event event = (python ? events->python.items : events->framework.items)[*index];

        if (event.start_ns > time_ns)
            return;
        ++*index;
        if (event.name)
            event_open(sweep, event, python);
    }
}

/* How many of EVENTS from *CURSOR on start before END_NS. Steps past them. */
static uint16_t events_count(const host_event_array *events, uint32_t *cursor, int64_t end_ns)
{
    uint32_t first = *cursor;

    while (*cursor < events->count && events->items[*cursor].start_ns < end_ns)
        ++*cursor;
    return MIN(*cursor - first, UINT16_MAX);
}

static void thread_sweep(struct event_sweep *sweep, const struct thread_events *events,
                         const index_array *calls)
{
    struct call *all = sweep->trace->calls.items;
    struct event_cursor opened = {0}, counted = {0};

    if (!calls->count)
        return;
    sweep->open.count = sweep->callers = 0;
    sweep->covered_ns = all[*calls->items].start_ns;
    array_each (index, calls) {
        struct call *call = &all[*index];

        events_open(sweep, events, &opened, call->start_ns);
        events_close(sweep, call->start_ns);
        sample_take(sweep, call->start_ns, 0);
        sweep->covered_ns = MAX(sweep->covered_ns, call->end_ns);
        if (call->stack == NONE)
            call->stack = call_stack(sweep);
        call->framework_events = events_count(&events->framework, &counted.framework, call->end_ns);
        call->python_events = events_count(&events->python, &counted.python, call->end_ns);
    }
    /* It may yet wait for a backward pass. */
    sweep->covered_ns = TRACE_TIME_LIMIT_NS;
    events_open(sweep, events, &opened, all[sweep->trace->calls.count - 1].start_ns);
}

/* Most are in order already, and qsort() would take as much memory again. */
static void events_sort(host_event_array *events)
{
    for (uint32_t i = 1; i < events->count; i++) {
        if (event_compare(&events->items[i - 1], &events->items[i]) > 0) {
            array_sort(events, event_compare);
            return;
        }
    }
}

/* Autograd's thread begins with one of its operators, and not in Python. */
static bool thread_runs_backward(const struct thread_events *events, const struct names *labels)
{
    const struct host_event *first = events->framework.items;

    return events->framework.count && text_starts(names_get(labels, first->name), "autograd::") &&
           (!events->python.count || first->start_ns < events->python.items->start_ns);
}

static int wait_compare(const void *left, const void *right)
{
    const struct backward_wait *a = left, *b = right;

    return a->process != b->process ? COMPARE(a->process, b->process)
                                    : COMPARE(a->start_ns, b->start_ns);
}

void host_events_apply(struct host_events *events, struct trace *trace)
{
    struct event_sweep sweep = {.labels = &events->labels, .trace = trace};
    index_array *calls = zeroed_new(events->threads.count, sizeof *calls);

    array_each (call, &trace->calls)
        array_push(&calls[call->thread], array_index(&trace->calls, call));
    array_each (thread, &events->threads) {
        events_sort(&thread->framework);
        events_sort(&thread->python);
    }
    for (int backward = false; backward <= true; backward++) {
        sweep.runs_backward = backward;
        array_sort(&sweep.waits, wait_compare);
        for (sweep.thread = 0; sweep.thread < events->threads.count; sweep.thread++)
            if (thread_runs_backward(&events->threads.items[sweep.thread], sweep.labels) ==
                backward)
                thread_sweep(&sweep, &events->threads.items[sweep.thread], &calls[sweep.thread]);
    }
    for (uint32_t i = 0; i < events->threads.count; i++)
        array_free(&calls[i]);
    free(calls);
    map_free(&sweep.frames);
    array_free(&sweep.waits);
    array_free(&sweep.open);
    host_events_free(events);
}

static void events_shift(host_event_array *events, int64_t shift_ns)
{
    array_each (event, events) {
        event->start_ns =
            CLAMP(event->start_ns + shift_ns, -TRACE_TIME_LIMIT_NS, TRACE_TIME_LIMIT_NS);
        event->end_ns = CLAMP(event->end_ns + shift_ns, -TRACE_TIME_LIMIT_NS, TRACE_TIME_LIMIT_NS);
    }
}

void host_events_shift(struct host_events *events, int64_t shift_ns)
{
    array_each (thread, &events->threads) {
        events_shift(&thread->framework, shift_ns);
        events_shift(&thread->python, shift_ns);
    }
}

void host_events_free(struct host_events *events)
{
    array_each (thread, &events->threads) {
        array_free(&thread->framework);
        array_free(&thread->python);
    }
    array_free(&events->threads);
    names_free(&events->labels);
}
