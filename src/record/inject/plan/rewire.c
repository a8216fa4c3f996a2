#include "record/inject/plan/rewire.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/cubin.h"
#include "base/digest.h"
#include "record/inject/capture/code.h"
#include "record/inject/files.h"
#include "record/inject/local.h"
#include "record/inject/plan/blocks.h"
#include "record/inject/plan/detach.h"
#include "record/inject/plan/fallback.h"
#include "record/inject/plan/scratch.h"
#include "record/inject/watch.h"
#include "record/inject/writer.h"
#include "record/plan/match.h"

#define CALLBACK(function) CUPTI_DRIVER_TRACE_CBID_##function

enum {
    /* If more than one node in this many differs, it is another graph, and not stray padding. */
    NODES_PER_DIFFERING = 10
};

/* An executable graph that is rewired, or whose outline was asked for. */
struct followed_graph {
    CUgraphExec executable;
    uint32_t outline_number; /* in the name of its file; or NONE */
    bool is_rewired;
    outline_edge_array edges;
    struct scratch *scratch;
    struct fallback fallback;
};

static struct plan_request *request;
static outline_array plan;
static _Atomic bool has_textures;
static struct map matched; /* has the indexes of the plan's graphs that have been seen */
static _Atomic bool all_matched;

/* The driver is called under this, so no resource callback may take it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(struct followed_graph) followed;

static pthread_mutex_t resource_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map loaded_code; /* has the digests of the name and the code of each kernel */
static ARRAY(CUcontext) destroyed_contexts;

/* Of this thread's call in progress, if that takes a source graph. */
static _Thread_local struct {
    struct source_graph source;
    struct followed_graph graph;
    enum graph_fate fate;
    uint32_t differing_nodes; /* from those of the plan, if it matches */
} pending;

static bool symbol_note(void *unused, const struct symbol *symbol)
{
    (void)unused;
    return symbol->kind != SYMBOL_KERNEL ||
           !map_try_put(&loaded_code, digest_of(symbol->name, strlen(symbol->name)).low,
                        digest_of(symbol->code, symbol->code_bytes).low, 0);
}

void rewire_code_loaded(const CUpti_ModuleResourceData *module)
{
    if (!plan.count || !module->pCubin)
        return;
    pthread_mutex_lock(&resource_mutex);
    cubin_visit(module->pCubin, module->cubinSize, symbol_note, NULL);
    pthread_mutex_unlock(&resource_mutex);
}

void rewire_context_destroying(CUcontext context)
{
    pthread_mutex_lock(&resource_mutex);
    if (request && array_try_push(&destroyed_contexts, context))
        spool_fail("out of memory");
    pthread_mutex_unlock(&resource_mutex);
}

static void contexts_settle(void)
{
    pthread_mutex_lock(&resource_mutex);
    array_each (context, &destroyed_contexts)
        scratch_context_destroying(*context);
    destroyed_contexts.count = 0;
    pthread_mutex_unlock(&resource_mutex);
}

/* A kernel that was compiled anew under its old name may write what it only read before. */
static bool code_matches(const struct source_graph *source)
{
    bool matches = true;

    for (uint32_t i = 0; matches && i < source->outline.nodes.count; i++) {
        const struct outline_node *node = &source->outline.nodes.items[i];

        if (node->kind != CAPTURED_OP_KERNEL || node->keeps_order)
            continue;
        kernel_resolve(source->params[i].kernel, &(CUfunction){0}, &(CUmodule){0});
        pthread_mutex_lock(&resource_mutex);
        matches = map_get(&loaded_code, node->name, node->code) != NONE;
        pthread_mutex_unlock(&resource_mutex);
    }
    return matches;
}

static bool plan_match_within(struct source_graph *source, uint32_t most_differing)
{
    array_each (planned, &plan) {
        pending.differing_nodes = outline_match(planned, &source->outline, most_differing);
        if (pending.differing_nodes == NONE || !code_matches(source))
            continue;
        all_matched = !map_try_put(&matched, array_index(&plan, planned), 0, 0) &&
                      matched.count == plan.count;
        return true;
    }
    return false;
}

static bool plan_match(struct source_graph *source)
{
    return plan_match_within(source, 0) ||
           plan_match_within(source, source->outline.nodes.count / NODES_PER_DIFFERING);
}

/* It gets its name only when whole, as the launcher reads while the program runs. */
static void outline_save(const struct outline *outline, uint32_t number)
{
    char path[PATH_MAX], partial[PATH_MAX];

    folder_file_path(path, OUTLINE_FILE_FORMAT, getpid(), number);
    folder_file_path(partial, OUTLINE_FILE_FORMAT ".partial", getpid(), number);

    FILE *out = fopen(partial, "we");

    if (out)
        outlines_write(out, outline, 1);
    if (!out || (ferror(out) | fclose(out)) || rename(partial, path))
        spool_fail("cannot write %s", path);
}

static void outline_mark_updated(struct followed_graph *graph)
{
    outline_array saved = {0};
    struct error err = {0};
    char path[PATH_MAX];

    if (graph->outline_number == NONE)
        return;
    folder_file_path(path, OUTLINE_FILE_FORMAT, getpid(), graph->outline_number);
    if (outlines_read(&saved, path, &err))
        spool_fail("%s", err.text);
    array_each (outline, &saved) {
        outline->updated = true;
        outline_save(outline, graph->outline_number);
    }
    graph->outline_number = NONE;
    outlines_free(&saved);
}

static struct followed_graph *followed_find(CUgraphExec executable)
{
    array_each (graph, &followed)
        if (graph->executable == executable)
            return graph;
    return NULL;
}

static void followed_free(struct followed_graph *graph)
{
    array_free(&graph->edges);
    scratch_release(graph->scratch);
    fallback_free(&graph->fallback);
    *graph = (struct followed_graph){.outline_number = NONE};
}

static void followed_forget(CUgraphExec executable)
{
    struct followed_graph *graph = followed_find(executable);

    if (!graph)
        return;
    followed_free(graph);
    *graph = followed.items[--followed.count];
}

static void pending_restore(void)
{
    struct error err = {0};

    if (source_graph_restore(&pending.source, &err))
        spool_fail("a CUDA graph could not be changed back, so results may be wrong: %s", err.text);
}

static void pending_clear(void)
{
    pending_restore();
    source_graph_free(&pending.source);
    followed_free(&pending.graph);
}

static void failure_note(const struct error *err)
{
    if (!atomic_exchange(&request->has_failure, true))
        snprintf(request->failure, sizeof request->failure, "%.500s", err->text);
}

/* For an instantiation, or for an update of the rewired graph OLD, which must keep its edges. */
static enum graph_fate pending_rewire(const struct followed_graph *old, struct wiring *wiring,
                                      struct error *err)
{
    struct source_graph *source = &pending.source;
    struct followed_graph *graph = &pending.graph;

    if (wiring_make(wiring, &source->outline) || (!old && array_try_reserve(&followed, 1)) ||
        array_try_append(&graph->edges, &wiring->edges)) {
        error_memory(err);
        return FATE_FAILED;
    }
    if (old && !(outline_edges_equal(&old->edges, &wiring->edges) &&
                 scratch_suits(old->scratch, &source->outline, wiring)))
        return FATE_UNMATCHED;
    if (!old && wiring->relocated_bytes &&
        !(graph->scratch = scratch_take(&source->outline, wiring, err)))
        return FATE_FAILED;
    if (fallback_prepare(&graph->fallback, source, err) ||
        source_graph_change(source, wiring, scratch_base((old ?: graph)->scratch), err))
        return FATE_FAILED;
    graph->is_rewired = true;
    return FATE_REWIRED;
}

static void pending_begin(CUgraph handle, const struct followed_graph *old)
{
    static uint32_t outline_count;
    struct wiring wiring = {0};
    struct error err = {0};

    contexts_settle();
    pending.fate = has_textures ? FATE_TEXTURES : source_graph_read(&pending.source, handle, &err);
    if (pending.fate == FATE_UNMATCHED && request->wants_outlines && !old)
        outline_save(&pending.source.outline, pending.graph.outline_number = outline_count++);
    if (pending.fate == FATE_UNMATCHED && plan_match(&pending.source))
        pending.fate = pending_rewire(old, &wiring, &err);
    if (pending.fate == FATE_FAILED) {
        failure_note(&err);
        pending_clear();
        scratch_trim();
    }
    wiring_free(&wiring);
}

static unsigned long long instantiation_flags(uint32_t callback, const void *arguments)
{
    const cuGraphInstantiateWithParams_params *with_params = arguments;

    if (callback == CALLBACK(cuGraphInstantiateWithFlags))
        return ((const cuGraphInstantiateWithFlags_params *)arguments)->flags;
    if (callback == CALLBACK(cuGraphInstantiateWithParams) ||
        callback == CALLBACK(cuGraphInstantiateWithParams_ptsz))
        return with_params->instantiateParams ? with_params->instantiateParams->flags : 0;
    return 0;
}

/* Every way to instantiate starts with the same two arguments. A graph that a kernel launches has
 * no launch that its fallback could follow. */
static void instantiation_begin(uint32_t callback, const cuGraphInstantiateWithFlags_params *call)
{
    unsigned long long flags = instantiation_flags(callback, call);

    pending_clear();
    pending.fate = FATE_UNSUPPORTED;
    if (!(flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH))
        pending_begin(call->hGraph, NULL);
    pending.graph.fallback.flags = flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
}

static void added_bytes_note(void)
{
    int64_t total_bytes = scratch_total_bytes(), most_bytes = request->added_bytes;

    while (most_bytes < total_bytes &&
           !atomic_compare_exchange_weak(&request->added_bytes, &most_bytes, total_bytes))
        continue;
}

static void instantiation_end(const cuGraphInstantiateWithFlags_params *call, CUresult result)
{
    struct followed_graph *graph = &pending.graph;

    if (result && graph->is_rewired)
        spool_fail("a rewired CUDA graph could not be instantiated: error %d", result);
    if (!result) {
        /* The handle may have been that of a graph which went with its context. */
        struct followed_graph *stale = followed_find(*call->phGraphExec);

        if (stale)
            stale->executable = NULL;
        graph->executable = *call->phGraphExec;
        request->fates[pending.fate]++;
        request->differing_nodes += graph->is_rewired ? pending.differing_nodes : 0;
        added_bytes_note();
    }
    if (!result && (graph->is_rewired || graph->outline_number != NONE)) {
        if (array_try_push(&followed, *graph))
            spool_fail("out of memory");
        else
            *graph = (struct followed_graph){0};
    }
    pending_clear();
}

static void update_begin(const cuGraphExecUpdate_v2_params *call)
{
    const struct followed_graph *old = followed_find(call->hGraphExec);

    pending_clear();
    if (old && old->is_rewired && !old->fallback.executable)
        pending_begin(call->hGraph, old);
}

/* An update from a graph that was not rewired fails, as its edges differ, and programs answer that
 * by instantiating it. If it has the very edges of the plan, they are now the program's own. */
static void update_end(const cuGraphExecUpdate_v2_params *call, CUresult result)
{
    struct followed_graph *old = followed_find(call->hGraphExec);
    struct error err = {0};

    if (old)
        outline_mark_updated(old);
    if (old && old->is_rewired && result) {
        request->refused_updates++;
    } else if (old && pending.graph.is_rewired) {
        fallback_swap_clones(&old->fallback, &pending.graph.fallback);
    } else if (old) {
        if (fallback_end(&old->fallback, old->executable, &err))
            spool_fail("an updated CUDA graph lacks nodes, so results may be wrong: %s", err.text);
        followed_forget(old->executable);
    }
    pending_clear();
}

/* Every function that sets a node starts with the executable graph. */
static void node_set(uint32_t callback, const cuGraphNodeSetEnabled_params *call)
{
    struct followed_graph *graph = followed_find(call->hGraphExec);
    struct error err = {0};

    if (graph)
        outline_mark_updated(graph);
    if (!graph || !graph->is_rewired)
        return;
    if (!graph->fallback.executable) {
        request->restored++;
        watch_always(CALLBACK(cuGraphLaunch));
        watch_always(CALLBACK(cuGraphLaunch_ptsz));
    }
    if (fallback_follow(&graph->fallback, graph->executable, callback, call, &err))
        spool_fail("the program changed a rewired CUDA graph, which could not go back to its own "
                   "order, so results may be wrong: %s",
                   err.text);
}

/* A launch may wait for room in its queue, so it is made without the mutex. */
static void launch_begin(const struct driver_hook *hook, const cuGraphLaunch_params *call)
{
    CUstream stream = call->hStream ?: hook->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    struct error err = {0};

    pthread_mutex_lock(&mutex);

    const struct followed_graph *graph = call->hGraph ? followed_find(call->hGraph) : NULL;
    CUgraphExec own_order = graph ? graph->fallback.executable : NULL;

    pthread_mutex_unlock(&mutex);
    if (own_order && CU(&err, cuGraphLaunch, own_order, stream))
        spool_fail("a CUDA graph could not be launched, so results may be wrong: %s", err.text);
}

static bool callback_makes_texture(uint32_t callback)
{
    return callback == CALLBACK(cuTexObjectCreate) || callback == CALLBACK(cuSurfObjectCreate);
}

static bool callback_is_followed(uint32_t callback)
{
    return callback_sets_node(callback) || callback_makes_texture(callback) ||
           callback == CALLBACK(cuGraphExecDestroy);
}

static void call_follow(uint32_t callback, uint8_t action, const CUpti_CallbackData *call)
{
    bool enters = call->callbackSite == CUPTI_API_ENTER;
    CUresult result = enters ? CUDA_SUCCESS : *(const CUresult *)call->functionReturnValue;
    const void *arguments = call->functionParams;

    if (action == HOOK_INSTANTIATE && enters)
        instantiation_begin(callback, arguments);
    else if (action == HOOK_INSTANTIATE)
        instantiation_end(arguments, result);
    else if (action == HOOK_GRAPH_UPDATE && enters)
        update_begin(arguments);
    else if (action == HOOK_GRAPH_UPDATE)
        update_end(arguments, result);
    else if (callback == CALLBACK(cuGraphExecDestroy) && enters)
        followed_forget(((const cuGraphExecDestroy_params *)arguments)->hGraphExec);
    else if (callback_sets_node(callback) && !enters && !result)
        node_set(callback, arguments);
    else if (callback_makes_texture(callback))
        has_textures = true;
}

void rewire_observe(uint32_t callback, const CUpti_CallbackData *call, CUpti_ApiCallbackSite site)
{
    struct local *local = request && call->callbackSite == site ? local_get() : NULL;

    if (!local || local->busy)
        return;

    const struct driver_hook *hook = hook_of(callback);
    uint8_t action = hook ? hook->action : HOOK_CALL;
    bool enters = site == CUPTI_API_ENTER;

    local->busy = true;
    if (action == HOOK_CAPTURE_BEGIN && !enters) {
        blocks_capture_begun();
    } else if (hook && hook->role == CALL_GRAPH_LAUNCH && enters && request->restored) {
        launch_begin(hook, call->functionParams);
    } else if (hook && hook->role == CALL_GRAPH_LAUNCH && !enters) {
        detach_graph_launched();
    } else if (hook && hook_waits(hook) && !enters) {
        detach_consider(call->context, all_matched);
    } else if (action == HOOK_INSTANTIATE || action == HOOK_GRAPH_UPDATE ||
               callback_is_followed(callback)) {
        detach_check_guard();
        pthread_mutex_lock(&mutex);
        call_follow(callback, action, call);
        pthread_mutex_unlock(&mutex);
    }
    local->busy = false;
}

static bool callbacks_watch(void)
{
    static const CUpti_CallbackId resources[] = {CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
                                                 CUPTI_CBID_RESOURCE_MODULE_LOADED};

    for (size_t i = 0; i < LENGTH(resources); i++)
        if (!callback_switch(CUPTI_CB_DOMAIN_RESOURCE, resources[i], true))
            return false;
    for (uint32_t callback = 0; callback < CALLBACK_LIMIT; callback++)
        if (callback_is_followed(callback) && !watch_always(callback))
            return false;
    return true;
}

bool rewire_attach(void)
{
    struct plan_request *mapped = folder_file_map(PLAN_REQUEST_FILE, sizeof *mapped);
    struct error err = {0};
    char path[PATH_MAX];

    if (!mapped)
        return true;
    folder_file_path(path, PLAN_FILE);
    if (!driver_has(cu.cuFuncGetParamInfo))
        error_set(&err, STATUS_MISSING, "a plan needs a driver for CUDA 12.4 or later");
    if (err.status || outlines_read(&plan, path, &err)) {
        spool_fail("%s", err.text);
        outlines_free(&plan);
        return false;
    }
    if (!callbacks_watch() || !detach_prepare(mapped))
        return false;
    blocks_attach();
    request = mapped;
    return true;
}
