/* No op changes its stream, so libraries keep their workspaces and allocators their pools. Instead,
 * when a group's next call is on another stream than its latest, that one signals and this one
 * waits. This only adds order, from earlier calls to later ones, so the program computes nothing
 * that it could not have computed before.
 *
 * Added order can deadlock work that waits for later work: collectives that ranks issue in
 * different orders, a kernel that spins on a flag, a host function that waits for the host. Not all
 * of that can be recognised, and a wait for an event cannot be taken back. So the signal is a
 * counter in host memory, and a watchdog ends all waits for it by writing to it, once it has stood
 * still.
 *
 * Nothing is added while a stream capture is open, as the watchdog could not free a graph. */
#include "record/inject/live/merge.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/driver.h"
#include "record/inject/live/cost.h"
#include "record/inject/own_thread.h"
#include "record/inject/streams.h"
#include "record/inject/watch.h"
#include "trace/trace.h"

#define WATCH_TICK_NS (50 * NS_PER_MS)
#define RELEASE_TICK_NS NS_PER_MS
#define COUNTERS_BYTES (MERGE_LIMIT * sizeof(uint32_t))

struct merge_stream {
    CUstream handle;
    int64_t id;
    uint32_t group; /* NONE before its first op, and if it stays apart */
    pid_t owner;    /* the only thread that can name a per-thread default stream */
    enum stream_kind kind;
    bool has_run;
};

struct merge_group {
    uint32_t size;
    uint32_t latest; /* the stream of its latest call; NONE if that has signalled, or before any */
    _Atomic uint32_t signals;

    /* The watchdog's: what the counter last held, and since when. */
    uint32_t seen;
    int64_t seen_ns;
};

/* Never freed, so that the watchdog needs no lock. */
struct merge_context {
    struct merge_context *next;
    _Atomic(CUcontext) context; /* NULL once it is destroyed */
    _Atomic uint32_t *counters; /* for each group, the signals that the GPU has got to */
    CUdeviceptr counters_address;
    ARRAY(struct merge_stream) streams;
    struct map stream_index;
    uint32_t streams_run;
    bool blocking_used; /* since the legacy stream's latest call */
    struct merge_group groups[MERGE_LIMIT];
};

static struct merges *merges; /* NULL unless there are any */
static _Atomic(struct merge_context *) contexts;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint32_t captures_beginning; /* which captures_any() does not count yet */

static const char *option_name(void)
{
    return merges->folded ? "--streams" : "--merge";
}

/* The program goes on as it is. */
static void merge_refuse(const char *reason)
{
    spool_fail("%s cannot be made live: %s", option_name(), reason);
}

/* The watchdog */

/* A signal that was queued earlier may set a counter back, so releasing is done again and again. */
static bool group_watch(struct merge_group *group, _Atomic uint32_t *counter, bool releasing)
{
    uint32_t signals = group->signals, reached = *counter;
    int64_t now_ns = time_now_ns();

    if (releasing)
        *counter = signals;
    if (reached == signals || reached != group->seen || !group->seen_ns) {
        group->seen = reached;
        group->seen_ns = now_ns;
    }
    return releasing || now_ns - group->seen_ns > MERGE_PATIENCE_S * NS_PER_S;
}

static void *watchdog_run(void *unused)
{
    uint32_t group_count = merges->folded ?: merges->count;

    for (bool releasing = false;; time_sleep(releasing ? RELEASE_TICK_NS : WATCH_TICK_NS)) {
        for (struct merge_context *state = contexts; state; state = state->next)
            for (uint32_t i = 0; i < group_count; i++)
                releasing = group_watch(&state->groups[i], &state->counters[i], releasing);
        if (releasing && !spool_failed())
            spool_fail("%s cannot be made live: the merged streams stood still for %d s, as they "
                       "do if work on one waits for later work on another, so they were separated "
                       "again",
                       option_name(), MERGE_PATIENCE_S);
    }
    return unused;
}

bool merge_attach(void)
{
    struct rules *rules = rules_get();

    if (!rules || !merges_any(&rules->merges))
        return true;
    merges = &rules->merges;
    if (own_thread_start(watchdog_run, "weir-watchdog")) {
        merge_refuse("the thread that guards against deadlocks could not be started");
        return false;
    }
    return watch_always(CUPTI_DRIVER_TRACE_CBID_cuStreamDestroy_v2);
}

/* Contexts and streams */

/* This is done at a context's first call, when nothing runs that registering could wait for. The
 * memory is ours, and so outlives the context. */
static int counters_make(struct merge_context *state, struct error *err)
{
    void *counters =
        mmap(NULL, COUNTERS_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (counters == MAP_FAILED)
        return error_memory(err);
    state->counters = counters;
    if (CU(err, cuMemHostRegister, counters, COUNTERS_BYTES, CU_MEMHOSTREGISTER_DEVICEMAP))
        return -1;
    return CU(err, cuMemHostGetDevicePointer, &state->counters_address, counters, 0);
}

static struct merge_context *context_get(CUcontext context, struct error *err)
{
    struct merge_context *state = contexts;

    while (state && state->context != context)
        state = state->next;
    if (state)
        return state;
    state = calloc(1, sizeof *state);
    if (state ? counters_make(state, err) : error_memory(err)) {
        free(state);
        return NULL;
    }
    for (uint32_t i = 0; i < MERGE_LIMIT; i++)
        state->groups[i].latest = NONE;
    state->context = context;
    state->next = contexts;
    contexts = state;
    return state;
}

void merge_context_destroying(CUcontext context)
{
    for (struct merge_context *state = contexts; state; state = state->next)
        if (state->context == context)
            state->context = NULL;
}

static struct merge_stream *stream_get(struct merge_context *state, CUstream handle, int64_t id,
                                       struct error *err)
{
    uint32_t index = map_get(&state->stream_index, 0, id);
    struct merge_stream stream = {.handle = handle, .id = id, .group = NONE};
    unsigned flags = 0;

    if (index != NONE)
        return &state->streams.items[index];
    if (handle == CU_STREAM_PER_THREAD)
        stream.owner = gettid();
    else if (handle != CU_STREAM_LEGACY && CU(err, cuStreamGetFlags, handle, &flags))
        return NULL;
    stream.kind = handle == CU_STREAM_LEGACY       ? STREAM_LEGACY
                  : flags & CU_STREAM_NON_BLOCKING ? STREAM_NON_BLOCKING
                                                   : STREAM_BLOCKING;
    index = state->streams.count;
    if (array_try_push(&state->streams, stream) ||
        map_try_put(&state->stream_index, 0, id, index)) {
        error_memory(err);
        return NULL;
    }
    return &state->streams.items[index];
}

/* STREAM, of DEVICE, runs its first op. */
static void group_join(struct merge_context *state, struct merge_stream *stream, int64_t device)
{
    stream->has_run = true;
    if (merges->folded)
        stream->group = state->streams_run++ % merges->folded;
    for (struct merge_member *member = merges->members; member < merges->members + merges->count;
         member++) {
        if (member->stream == stream->id && (member->device < 0 || member->device == device)) {
            stream->group = member->group;
            member->used = true;
        }
    }
    if (stream->group != NONE)
        state->groups[stream->group].size++;
}

/* Ordering */

static CUdeviceptr counter_address(const struct merge_context *state, uint32_t group)
{
    return state->counters_address + group * sizeof(uint32_t);
}

/* Has the group's latest stream count up when it has done its work so far. A signal on the legacy
 * stream would also come between blocking streams, with an order that the watchdog cannot undo. */
static int group_signal(struct merge_context *state, uint32_t index, struct error *err)
{
    struct merge_group *group = &state->groups[index];
    const struct merge_stream *latest = &state->streams.items[group->latest];

    group->latest = NONE;
    if (latest->owner && latest->owner != gettid())
        return error_set(err, STATUS_INPUT,
                         "stream %" PRId64 " is a per-thread default stream, which other threads "
                         "cannot wait for",
                         latest->id);
    if (latest->kind == STREAM_LEGACY && state->blocking_used)
        return error_set(err, STATUS_INPUT,
                         "waiting for the legacy default stream would also wait for a blocking "
                         "stream that is not merged with it");
    if (CU(err, cuStreamWriteValue32, latest->handle, counter_address(state, index),
           group->signals + 1, CU_STREAM_WRITE_VALUE_DEFAULT))
        return -1;
    group->signals++;
    return 0;
}

/* CUDA itself orders the legacy stream with blocking ones. */
static bool are_ordered(const struct merge_stream *a, const struct merge_stream *b)
{
    return (a->kind == STREAM_LEGACY || b->kind == STREAM_LEGACY) &&
           a->kind != STREAM_NON_BLOCKING && b->kind != STREAM_NON_BLOCKING;
}

static int group_switch(struct merge_context *state, const struct merge_stream *stream,
                        struct error *err)
{
    struct merge_group *group = &state->groups[stream->group];
    uint32_t index = array_index(&state->streams, stream);
    bool pending = group->latest != NONE;

    if (group->latest == index || (!pending && !group->signals)) {
        group->latest = index;
        return 0;
    }
    merges->switches++;
    live_cost.switches++;
    if (!pending || !are_ordered(&state->streams.items[group->latest], stream)) {
        if ((pending && group_signal(state, stream->group, err)) ||
            CU(err, cuStreamWaitValue32, stream->handle, counter_address(state, stream->group),
               group->signals, CU_STREAM_WAIT_VALUE_GEQ))
            return -1;
        live_cost.spent_ns += ADDED_OP_NS;
    }
    group->latest = index;
    return 0;
}

/* A query must not queue work, or a loop that polls two streams would never find one idle. */
static int call_order(const struct driver_hook *hook, const CUpti_CallbackData *call,
                      CUstream handle, const struct pending_call *pending, struct error *err)
{
    if (hook->role == CALL_STREAM_QUERY)
        return 0;
    if (hook->role == CALL_GRAPH_LAUNCH && merges->folded &&
        rules_get()->branches[MIN(merges->folded, GRAPH_BRANCH_LIMIT - 1)].nodes)
        return error_set(err, STATUS_INPUT, "the program has a CUDA graph with parallel branches");

    struct merge_context *state = context_get(call->context, err);
    struct merge_stream *stream = state ? stream_get(state, handle, pending->stream, err) : NULL;

    if (!stream)
        return -1;
    if (pending->op && !stream->has_run)
        group_join(state, stream, pending->device);
    if (stream->group != NONE && group_switch(state, stream, err))
        return -1;
    if (stream->kind != STREAM_NON_BLOCKING)
        state->blocking_used = stream->kind == STREAM_BLOCKING;
    return 0;
}

/* Calls that wait for the whole device come with the legacy stream, and put nothing on it. */
void merge_order(const struct driver_hook *hook, const CUpti_CallbackData *call, CUstream stream,
                 const struct pending_call *pending)
{
    struct error err = {0};

    if (!merges || pending->stream < 0 ||
        (hook->stream_at == ARGUMENT_DEFAULT_STREAM && !pending->op))
        return;
    pthread_mutex_lock(&mutex);
    if (!spool_failed() && !captures_beginning && !captures_any() &&
        call_order(hook, call, stream, pending, &err))
        merge_refuse(err.text);
    pthread_mutex_unlock(&mutex);
}

/* Takes the signal now from the groups whose latest stream is HANDLE, or for NULL from all. That
 * needs their context, as the legacy stream's handle means that of the current one. */
static int groups_close(struct merge_context *state, CUstream handle, CUcontext current,
                        struct error *err)
{
    for (uint32_t i = 0; i < (merges->folded ?: merges->count) && !err->status; i++) {
        struct merge_group *group = &state->groups[i];

        if (group->latest == NONE ||
            (handle && state->streams.items[group->latest].handle != handle))
            continue;
        if (group->size == 1) {
            group->latest = NONE;
        } else if (!CU(err, cuCtxSetCurrent, state->context)) {
            group_signal(state, i, err);
            CU(err, cuCtxSetCurrent, current);
        }
    }
    return err->status ? -1 : 0;
}

void merge_observe(uint32_t callback, const struct driver_hook *hook,
                   const CUpti_CallbackData *call)
{
    bool captures = hook && hook->action == HOOK_CAPTURE_BEGIN;
    bool entering = call->callbackSite == CUPTI_API_ENTER;
    CUstream destroyed = callback == CUPTI_DRIVER_TRACE_CBID_cuStreamDestroy_v2
                             ? ((const cuStreamDestroy_v2_params *)call->functionParams)->hStream
                             : NULL;

    if (!merges || (!captures && !destroyed))
        return;

    struct error err = {0}; /* too large to clear in every call */
    CUcontext current;

    pthread_mutex_lock(&mutex);
    if (captures)
        captures_beginning += entering ? 1 : -1;
    if (entering && !spool_failed() && !cu.cuCtxGetCurrent(&current))
        for (struct merge_context *state = contexts; state; state = state->next)
            if (state->context && groups_close(state, destroyed, current, &err))
                merge_refuse(err.text);
    pthread_mutex_unlock(&mutex);
}
