/* JAX learns from host functions that GPU work is done, and its threads sleep outside CUDA until
 * one has run. A trace shows only a pause between two calls, as it does for work.
 *
 * So the pauses that come at one place in the program are judged together. They are waits if they
 * end soon after a host function could run, and certainly so if their ends follow it as its time
 * varies. A thread that works long after it wakes shows neither. Its pause is still taken for a
 * wait if another thread woke meanwhile and launched the function, as JAX's do to fetch a result.
 */
#include "model/graph/build/host_function_waits.h"

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "trace/host_functions.h"

#define LEAST_PAUSE_NS (50 * NS_PER_US)

enum {
    LEAST_PAUSES = 4,    /* at one place; fewer may end soon by chance */
    SHORT_RATIO = 4,     /* by which a pause exceeds a lag that is short */
    SPREAD_RATIO = 3,    /* by which the lengths of pauses vary more than lags that are steady */
    MOST_FUNCTIONS = 16, /* the latest, that one pause is taken to wait for */
};

enum wait_evidence {
    EVIDENCE_NONE,
    EVIDENCE_LIKELY,
    EVIDENCE_CERTAIN,
};

struct host_function {
    int64_t reached_ns;
    uint32_t process, call;
    uint32_t pause; /* its thread's latest before the launch, or NONE */
};

/* A long gap, before whose end the thread could have waited for some functions. */
struct thread_pause {
    int64_t start_ns, end_ns;
    uint32_t call;       /* that ends it */
    uint32_t first, end; /* the functions that came due since its thread's previous pause */
    uint32_t place;      /* or NONE, if none of them came due in the pause itself */
};

/* The pauses of one thread between the same two kinds of call. Threads without steps count as one,
 * as those of a pool take turns. */
struct pause_place {
    time_array lengths_ns;
    time_array lags_ns;    /* from the latest function to the end of the pause */
    time_array periods_ns; /* from that function to the next, if more were still to run */
    uint32_t relayed;      /* pauses in which a thread that was woken launched a function */
    enum wait_evidence evidence;
};

struct paused_thread {
    uint32_t latest, pause; /* its latest call and pause, or NONE */
    uint32_t due;           /* the first function that none of its pauses has */
    int64_t drained_ns;     /* its process's, as of its latest call */
    bool has_steps;
};

struct paused_process {
    uint32_t due;               /* its first function that cannot have run yet */
    int64_t drained_ns;         /* when all that have been launched are due */
    int64_t stepped_drained_ns; /* the same, as of `stepped_ns` */
    int64_t stepped_ns;         /* the end of the latest call by a thread with steps */
};

struct pause_search {
    const struct trace *trace;
    ARRAY(struct host_function) functions; /* by process, then time */
    ARRAY(struct thread_pause) pauses;
    ARRAY(struct pause_place) places;
    struct map place_index;
    uint32_t *function_of; /* for each call, or NONE */
    struct paused_thread *threads;
    struct paused_process *processes;
};

static int function_compare(const void *left, const void *right)
{
    const struct host_function *a = left, *b = right;

    if (a->process != b->process)
        return COMPARE(a->process, b->process);
    return a->reached_ns != b->reached_ns ? COMPARE(a->reached_ns, b->reached_ns)
                                          : COMPARE(a->call, b->call);
}

static void functions_list(struct pause_search *search)
{
    const struct trace *trace = search->trace;
    int64_t *reached_ns = NULL;

    array_each (call, &trace->calls) {
        uint32_t index = array_index(&trace->calls, call);

        if (!call_launches_host_function(trace, call))
            continue;
        reached_ns = reached_ns ?: reached_times_new(trace);
        array_push(&search->functions,
                   (struct host_function){MAX(reached_ns[index], call->end_ns),
                                          trace->threads.items[call->thread].process, index, NONE});
    }
    array_sort(&search->functions, function_compare);
    free(reached_ns);
}

static void search_prepare(struct pause_search *search)
{
    const struct trace *trace = search->trace;

    search->function_of = indexes_new(trace->calls.count);
    search->threads = zeroed_new(trace->threads.count, sizeof *search->threads);
    search->processes = zeroed_new(trace->processes.count, sizeof *search->processes);
    for (uint32_t i = 0; i < trace->processes.count; i++)
        search->processes[i] =
            (struct paused_process){search->functions.count, INT64_MIN, INT64_MIN, INT64_MIN};
    for (uint32_t i = search->functions.count; i--;) {
        search->function_of[search->functions.items[i].call] = i;
        search->processes[search->functions.items[i].process].due = i;
    }
    for (uint32_t i = 0; i < trace->threads.count; i++)
        search->threads[i] =
            (struct paused_thread){NONE, NONE, .drained_ns = INT64_MIN,
                                   .due = search->processes[trace->threads.items[i].process].due};
    array_each (step, &trace->steps)
        search->threads[step->thread].has_steps = true;
}

/* A wait for all that was launched before it, as for a loss every tenth step, is a place of its
 * own. */
static uint32_t place_find(struct pause_search *search, const struct call *call, bool drains)
{
    const struct trace *trace = search->trace;
    const struct paused_thread *thread = &search->threads[call->thread];
    uint32_t process = trace->threads.items[call->thread].process;
    uint64_t who = thread->has_steps ? call->thread : (uint64_t)trace->threads.count + process;
    uint64_t before = thread->has_steps && thread->latest != NONE
                          ? trace->calls.items[thread->latest].name
                          : NONE;
    uint64_t key = 2 * who + drains, names = before << 32 | call->name;
    uint32_t place = map_get(&search->place_index, key, names);

    if (place >= search->places.count) {
        place = search->places.count;
        map_put(&search->place_index, key, names, place);
        array_push(&search->places, (struct pause_place){0});
    }
    return place;
}

/* A thread without steps idles until one with steps has work for it, so its pause starts then. */
static void pause_add(struct pause_search *search, uint32_t index,
                      const struct paused_process *process)
{
    const struct call *calls = search->trace->calls.items, *call = &calls[index];
    struct paused_thread *thread = &search->threads[call->thread];
    int64_t start_ns = thread->latest == NONE ? calls[0].start_ns : calls[thread->latest].end_ns;

    if (call->start_ns - start_ns < LEAST_PAUSE_NS)
        return;

    struct thread_pause pause = {
        .start_ns = thread->has_steps ? start_ns : MAX(start_ns, process->stepped_ns),
        .end_ns = call->start_ns,
        .call = index,
        .first = process->due - MIN(process->due - thread->due, (uint32_t)MOST_FUNCTIONS),
        .end = process->due,
        .place = NONE,
    };

    thread->due = process->due;
    thread->pause = NONE;
    if (pause.first == pause.end)
        return;

    int64_t reached_ns = search->functions.items[pause.end - 1].reached_ns;

    if (reached_ns > pause.start_ns) {
        bool drains = thread->drained_ns < pause.end_ns &&
                      (thread->has_steps || process->stepped_drained_ns < pause.end_ns);

        pause.place = place_find(search, call, drains);

        struct pause_place *place = &search->places.items[pause.place];

        array_push(&place->lengths_ns, pause.end_ns - pause.start_ns);
        array_push(&place->lags_ns, pause.end_ns - reached_ns);
        if (!drains)
            array_push(&place->periods_ns,
                       search->functions.items[pause.end].reached_ns - reached_ns);
    }
    thread->pause = search->pauses.count;
    array_push(&search->pauses, pause);
}

static void call_visit(struct pause_search *search, uint32_t index)
{
    const struct call *call = &search->trace->calls.items[index];
    uint32_t own = search->trace->threads.items[call->thread].process;
    struct paused_thread *thread = &search->threads[call->thread];
    struct paused_process *process = &search->processes[own];

    for (; process->due < search->functions.count; process->due++) {
        const struct host_function *next = &search->functions.items[process->due];

        if (next->process != own || next->reached_ns >= call->start_ns)
            break;
    }
    pause_add(search, index, process);
    if (search->function_of[index] != NONE) {
        struct host_function *function = &search->functions.items[search->function_of[index]];

        function->pause = thread->pause;
        process->drained_ns = MAX(process->drained_ns, function->reached_ns);
    }
    if (thread->has_steps) {
        process->stepped_ns = MAX(process->stepped_ns, call->end_ns);
        process->stepped_drained_ns = process->drained_ns;
    }
    thread->drained_ns = process->drained_ns;
    thread->latest = index;
}

static int64_t percentile(const time_array *sorted, double share)
{
    return times_percentile(sorted->items, sorted->count, share);
}

static int64_t interquartile_range(const time_array *sorted)
{
    return percentile(sorted, 0.75) - percentile(sorted, 0.25);
}

static bool lags_are_short(const struct pause_place *place, const time_array *sorted)
{
    return SHORT_RATIO * percentile(&place->lags_ns, 0.75) < percentile(sorted, 0.5);
}

static enum wait_evidence times_judge(struct pause_place *place)
{
    time_array *lengths = &place->lengths_ns, *lags = &place->lags_ns,
               *periods = &place->periods_ns;

    if (lags->count < LEAST_PAUSES)
        return EVIDENCE_NONE;
    times_sort(lengths->items, lengths->count);
    times_sort(lags->items, lags->count);
    times_sort(periods->items, periods->count);
    /* While a backlog runs, any pause ends within one period of some function. */
    if (periods->count && !lags_are_short(place, periods))
        return EVIDENCE_NONE;
    if (interquartile_range(lengths) > SPREAD_RATIO * interquartile_range(lags) + LEAST_PAUSE_NS)
        return EVIDENCE_CERTAIN;
    return lags_are_short(place, lengths) ? EVIDENCE_LIKELY : EVIDENCE_NONE;
}

/* Whether another thread woke in PAUSE, and launched a function that came due in it. */
static bool pause_is_relayed(const struct pause_search *search, const struct thread_pause *pause)
{
    for (uint32_t i = pause->first; i < pause->end; i++) {
        uint32_t index = search->functions.items[i].pause;
        const struct thread_pause *other = index == NONE ? NULL : &search->pauses.items[index];

        if (other && other->place != NONE && other->end_ns > pause->start_ns &&
            search->places.items[other->place].evidence)
            return true;
    }
    return false;
}

static void pauses_judge(struct pause_search *search)
{
    array_each (place, &search->places)
        place->evidence = times_judge(place);
    array_each (pause, &search->pauses)
        if (pause->place != NONE)
            search->places.items[pause->place].relayed += pause_is_relayed(search, pause);
    array_each (place, &search->places)
        if (place->relayed >= LEAST_PAUSES && place->relayed > place->lags_ns.count / 2)
            place->evidence = MAX(place->evidence, (enum wait_evidence)EVIDENCE_LIKELY);
}

/* The latest function of a stream stands for its earlier ones. */
static bool function_is_passed(const struct pause_search *search, const struct thread_pause *pause,
                               uint32_t index)
{
    const struct call *calls = search->trace->calls.items;
    const struct host_function *functions = search->functions.items;

    for (uint32_t i = index + 1; i < pause->end; i++)
        if (calls[functions[i].call].stream == calls[functions[index].call].stream)
            return true;
    return false;
}

static void waits_add(host_function_wait_array *waits, const struct pause_search *search,
                      const struct thread_pause *pause, enum pause_reading reading)
{
    enum wait_evidence evidence =
        pause->place == NONE ? EVIDENCE_NONE : search->places.items[pause->place].evidence;

    if (reading != PAUSES_ASLEEP &&
        evidence < (reading == PAUSES_AWAKE ? EVIDENCE_CERTAIN : EVIDENCE_LIKELY))
        return;
    for (uint32_t i = pause->first; i < pause->end; i++) {
        const struct host_function *function = &search->functions.items[i];

        if ((reading == PAUSES_ASLEEP || function->reached_ns > pause->start_ns) &&
            !function_is_passed(search, pause, i))
            array_push(waits, (struct host_function_wait){function->reached_ns, pause->call,
                                                          function->call});
    }
}

static void search_free(struct pause_search *search)
{
    array_each (place, &search->places) {
        array_free(&place->lengths_ns);
        array_free(&place->lags_ns);
        array_free(&place->periods_ns);
    }
    array_free(&search->functions);
    array_free(&search->pauses);
    array_free(&search->places);
    map_free(&search->place_index);
    free(search->function_of);
    free(search->threads);
    free(search->processes);
}

void host_function_waits_find(host_function_wait_array *waits, const struct trace *trace,
                              enum pause_reading reading)
{
    struct pause_search search = {.trace = trace};

    if (reading != PAUSES_IGNORED)
        functions_list(&search);
    if (!search.functions.count)
        return;
    search_prepare(&search);
    for (uint32_t i = 0; i < trace->calls.count; i++)
        call_visit(&search, i);
    pauses_judge(&search);
    array_each (pause, &search.pauses)
        waits_add(waits, &search, pause, reading);
    search_free(&search);
}
