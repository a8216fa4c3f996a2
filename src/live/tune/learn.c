/* Footprints are those of one input. So they are trusted only to say whether a node stays inside
 * the buffers that it names, and which of those it merely reads. Even that is doubted wherever some
 * other evidence speaks against it. */
#include <string.h>

#include "base/cubin.h"
#include "base/digest.h"
#include "base/number.h"
#include "base/text.h"
#include "live/tune/tuning.h"
#include "trace/capture/chunk_reader.h"

enum {
    /* A kernel that reads no more than this may be testing a flag or a maximum before it sets it.
     */
    SCALAR_BYTES = 8
};

/* The facts that are kept of a kernel's name, beside the index of each word that it writes through.
 */
#define NAME_KEEPS_ORDER UINT64_MAX

struct graph_learner {
    const struct capture *capture;
    uint64_t *code;     /* for each function, its digest; 0 if it was not found */
    bool *stateful;     /* for each module: it has a variable that kernels may write */
    struct map by_name; /* (name, fact) of any launch, which then holds for all */
    uint32_t module;    /* whose symbols are being visited */
};

static uint64_t name_digest(const struct capture *capture, uint32_t function)
{
    const char *name = capture_name(capture, capture->functions.items[function].name);

    return digest_of(name, strlen(name)).low;
}

/* Any other, such as a collective, has effects that no footprint shows. */
static bool op_is_plain(const struct captured_op *op)
{
    return op->kind == CAPTURED_OP_KERNEL || op->kind == CAPTURED_OP_COPY ||
           op->kind == CAPTURED_OP_SET;
}

static bool node_is_op(const struct outline *outline, const struct outline_node *node,
                       const struct capture *capture, const struct captured_op *op)
{
    const struct outline_word *words = &outline->words.items[node->first_word];

    if (!op_is_plain(op))
        return true;
    if (op->kind != node->kind)
        return false;
    if (op->kind != CAPTURED_OP_KERNEL)
        return true;
    for (uint32_t at = 0, i = 0; at < op->argument_bytes; at += sizeof words->value, i++)
        if (i == node->word_count ||
            memcmp(&words[i].value, captured_op_arguments(capture, op) + at,
                   MIN(sizeof words->value, op->argument_bytes - at)) != 0)
            return false;
    return node->name == name_digest(capture, op->function);
}

static bool launch_is_of(const struct outline *outline, const struct capture *capture,
                         uint32_t first, uint32_t count)
{
    bool same = outline->nodes.count == count;

    for (uint32_t i = 0; same && i < count; i++)
        same = node_is_op(outline, &outline->nodes.items[i], capture,
                          &capture->captured_ops.items[first + i]);
    return same;
}

/* The graph for a launch that no earlier one shares. */
static struct tuned_graph graph_new_for(const struct tuning *tuning, uint32_t first, uint32_t count)
{
    const struct capture *capture = tuning->model->trace->capture;
    struct tuned_graph graph = {.node_count = count,
                                .refusal = tuning->first_run.result.fates[FATE_TEXTURES]
                                               ? REFUSAL_TEXTURES
                                               : REFUSAL_UNSUPPORTED};
    const struct outline *found = NULL;

    array_each (outline, &tuning->first_outlines) {
        if (launch_is_of(outline, capture, first, count))
            found = outline;
        else if (outline->updated && outline->nodes.count == count)
            graph.refusal = REFUSAL_UPDATED;
    }
    if (!found)
        return graph;
    memory_check(outline_copy(&graph.outline, found));
    graph.refusal = found->updated ? REFUSAL_UPDATED : REFUSAL_NONE;
    return graph;
}

static void launch_add(struct tuning *tuning, uint32_t first, uint32_t count)
{
    const struct capture *capture = tuning->model->trace->capture;

    array_each (graph, &tuning->graphs) {
        if (launch_is_of(&graph->outline, capture, first, count)) {
            array_push(&graph->launches, first);
            return;
        }
    }

    struct tuned_graph added = graph_new_for(tuning, first, count);

    array_each (graph, &tuning->graphs)
        if (!added.outline.nodes.count && !graph->outline.nodes.count && graph->node_count == count)
            return;
    array_push(&added.launches, first);
    array_push(&tuning->graphs, added);
}

static void launches_find(struct tuning *tuning)
{
    const struct trace *trace = tuning->model->trace;
    const struct captured_op *ops = trace->capture->captured_ops.items;

    for (uint32_t first = 0, end = 0; first < trace->capture->captured_ops.count; first = end) {
        uint32_t call = trace->ops.items[ops[first].op].call;

        while (end < trace->capture->captured_ops.count &&
               trace->ops.items[ops[end].op].call == call)
            end++;
        if (call != NONE && trace->calls.items[call].role == CALL_GRAPH_LAUNCH)
            launch_add(tuning, first, end - first);
    }
}

static bool symbol_take(void *context, const struct symbol *symbol)
{
    const struct graph_learner *learner = context;
    const struct capture *capture = learner->capture;

    array_each (function, &capture->functions)
        if (function->module == learner->module && symbol->kind == SYMBOL_KERNEL &&
            !strcmp(capture_name(capture, function->name), symbol->name))
            learner->code[array_index(&capture->functions, function)] =
                digest_of(symbol->code, symbol->code_bytes).low;
    return true;
}

static int code_digest(struct graph_learner *learner, struct error *err)
{
    const struct capture *capture = learner->capture;
    struct chunk_reader_pool *readers = chunk_reader_pool_open(capture, err);
    char **images = readers ? module_images_read(readers, err) : NULL;
    int rc = images ? 0 : -1;

    for (; !rc && learner->module < capture->modules.count; learner->module++)
        cubin_visit(
            images[learner->module],
            (size_t)capture->blobs.items[capture->modules.items[learner->module].code].size_bytes,
            symbol_take, learner);
    module_images_free(images);
    chunk_reader_pool_close(readers);
    return rc;
}

/* A variable of zeros is no table, and so is there to be written. The empty objects of C++
 * libraries, which are in a namespace, take one byte. */
static bool variable_is_blank(const struct capture *capture, const struct region *variable)
{
    if (variable->size_bytes == 1 && text_starts(capture_name(capture, variable->name), "_ZN"))
        return false;
    for (int64_t at = 0; variable->before != NONE && at < variable->size_bytes; at += CHUNK_BYTES)
        if (blob_chunk(capture, variable->before, at) != NONE)
            return false;
    return true;
}

/* Any kernel of a module may reach its variables, though it did not this time. */
static void stateful_modules_find(struct graph_learner *learner)
{
    const struct capture *capture = learner->capture;

    array_each (region, &capture->regions)
        if (region->kind == REGION_GLOBAL && variable_is_blank(capture, region))
            learner->stateful[region->module] = true;
    array_each (access, &capture->mem_accesses) {
        uint32_t region = capture_region_at(capture, access->address);

        if (region != NONE && capture->regions.items[region].kind == REGION_GLOBAL)
            learner->stateful[capture->regions.items[region].module] = true;
    }
}

/* One launch of one node. */
struct node_run {
    struct outline *outline;
    uint32_t node;
    const struct mem_access *accesses, *accesses_end;
};

static const struct outline_buffer *named_buffer_at(const struct node_run *run, uint64_t address)
{
    const struct outline *outline = run->outline;

    outline_each_word(word, outline, &outline->nodes.items[run->node])
    {
        const struct outline_buffer *buffer =
            word->buffer == NONE ? NULL : &outline->buffers.items[word->buffer];

        if (buffer && buffer->address <= address && address < buffer->end)
            return buffer;
    }
    return NULL;
}

/* A read through a tensor map is inexact, but its descriptor bounds it. So are scattered writes
 * that were joined into one range. Where nothing bounds an access, the footprint has reads and
 * writes of the whole allocation. */
static bool access_is_guess(const struct mem_access *access, const struct outline_buffer *buffer,
                            const struct capture *capture)
{
    uint32_t region = capture_region_at(capture, access->address);
    bool one_way = access->access == ACCESS_READ || access->access == ACCESS_WRITE;

    return !access->exact &&
           (!one_way || buffer->kind != BUFFER_BLOCK || region == NONE ||
            (uint64_t)capture->regions.items[region].size_bytes == buffer->end - buffer->address);
}

/* Returns whether the node is known to stay inside the buffers that it names. If it touches a block
 * without naming it, as after that was freed, the block's value has to stay where it is. */
static bool accesses_place(const struct node_run *run, const struct capture *capture)
{
    uint64_t low = UINT64_MAX, high = 0; /* around what it touches outside the blocks it names */
    bool inside = true;

    for (const struct mem_access *access = run->accesses; access < run->accesses_end; access++) {
        for (uint64_t at = access->address; at < mem_access_end(access);) {
            const struct outline_buffer *buffer = named_buffer_at(run, at);

            inside &= buffer && !access_is_guess(access, buffer, capture);
            if (access->exact && (!buffer || buffer->kind != BUFFER_BLOCK)) {
                low = MIN(low, at);
                high = MAX(high, mem_access_end(access));
            }
            at = buffer ? buffer->end : UINT64_MAX;
        }

        bool region_ends = access + 1 == run->accesses_end ||
                           (low < high && capture_region_at(capture, access[1].address) !=
                                              capture_region_at(capture, low));

        if (!region_ends || low >= high)
            continue;
        array_each (buffer, &run->outline->buffers)
            if (buffer->first_node <= run->node && buffer->address < high && low < buffer->end)
                buffer->relocatable = false;
        low = UINT64_MAX, high = 0;
    }
    return inside;
}

/* A byte is put down to the nearest pointer at or below it. Any write to the buffer counts for all
 * pointers into it. */
static enum pointer_use pointer_use_of(const struct node_run *run,
                                       const struct outline_word *pointer, int64_t *read_bytes)
{
    const struct outline *outline = run->outline;
    const struct outline_buffer *buffer = &outline->buffers.items[pointer->buffer];
    uint64_t reach = buffer->end;
    const struct mem_access *access =
        run->accesses + LEADING((uint32_t)(run->accesses_end - run->accesses),
                                mem_access_end(&run->accesses[at]) <= buffer->address);
    bool written = false;
    int64_t touched_bytes = 0;

    outline_each_word(word, outline,
                      &outline->nodes.items[run->node]) if (word->buffer == pointer->buffer &&
                                                            word->value > pointer->value) reach =
        MIN(reach, word->value);
    for (; access < run->accesses_end && access->address < buffer->end; access++) {
        uint64_t start = MAX(access->address, pointer->value),
                 end = MIN(mem_access_end(access), reach);

        written |= mem_access_writes(access);
        touched_bytes += start < end ? (int64_t)(end - start) : 0;
    }
    *read_bytes = written ? 0 : touched_bytes;
    return !touched_bytes ? POINTER_UNTOUCHED : written ? POINTER_WRITTEN : POINTER_READ;
}

static bool is_only_pointer(const struct node_run *run, const struct outline_word *pointer)
{
    outline_each_word(word, run->outline,
                      &run->outline->nodes.items[run->node]) if (word != pointer &&
                                                                 word->buffer ==
                                                                     pointer->buffer) return false;
    return true;
}

/* WRITTEN has the buffers that earlier nodes of this launch wrote. A value that is read before it
 * is written gets something from its place. */
static void words_learn(struct graph_learner *learner, const struct node_run *run, bool *written)
{
    struct outline *outline = run->outline;
    const struct outline_node *node = &outline->nodes.items[run->node];

    outline_each_word(word, outline, node)
    {
        int64_t read_bytes = 0;
        enum pointer_use use =
            word->buffer == NONE ? POINTER_UNKNOWN : pointer_use_of(run, word, &read_bytes);

        if (use == POINTER_READ && !written[word->buffer])
            outline->buffers.items[word->buffer].relocatable = false;
        if (use == POINTER_WRITTEN)
            written[word->buffer] = true;
        if (use == POINTER_WRITTEN && node->name && is_only_pointer(run, word))
            map_put(&learner->by_name, node->name,
                    array_index(&outline->words, word) - node->first_word, 0);
        if (use == POINTER_READ && read_bytes <= SCALAR_BYTES && node->kind == CAPTURED_OP_KERNEL)
            use = POINTER_WRITTEN;
        /* Launches that disagree count as a write, which is the safest. */
        word->use = word->use == POINTER_UNKNOWN || word->use == use ? use : POINTER_WRITTEN;
    }
}

static void launch_learn(struct graph_learner *learner, struct outline *outline, uint32_t first)
{
    const struct capture *capture = learner->capture;
    const struct mem_access *accesses = capture->mem_accesses.items;
    bool *written = zeroed_new(outline->buffers.count, sizeof *written);

    array_each (node, &outline->nodes) {
        uint32_t index = array_index(&outline->nodes, node);
        const struct captured_op *op = &capture->captured_ops.items[first + index];
        struct node_run run = {outline, index,
                               accesses + capture_first_mem_access(capture, first + index),
                               accesses + capture_first_mem_access(capture, first + index + 1)};
        bool bounded = accesses_place(&run, capture) && op_is_plain(op);

        if (op->kind == CAPTURED_OP_KERNEL) {
            node->code = learner->code[op->function];
            bounded &=
                node->code && !learner->stateful[capture->functions.items[op->function].module];
        }
        node->keeps_order |= !bounded;
        if (!bounded && node->name)
            map_put(&learner->by_name, node->name, NAME_KEEPS_ORDER, 0);
        words_learn(learner, &run, written);
    }
    free(written);
}

/* What a kernel did in one launch, it may do in any. */
static void evidence_pool(const struct graph_learner *learner, struct outline *outline)
{
    array_each (node, &outline->nodes) {
        node->keeps_order |= map_get(&learner->by_name, node->name, NAME_KEEPS_ORDER) != NONE;
        for (uint32_t i = 0; i < node->word_count; i++) {
            struct outline_word *word = &outline->words.items[node->first_word + i];

            if (word->use == POINTER_READ && map_get(&learner->by_name, node->name, i) != NONE)
                word->use = POINTER_WRITTEN;
        }
    }
}

int graphs_learn(struct tuning *tuning, struct error *err)
{
    const struct capture *capture = tuning->model->trace->capture;
    struct graph_learner learner = {
        .capture = capture,
        .code = zeroed_new(capture->functions.count, sizeof *learner.code),
        .stateful = zeroed_new(capture->modules.count, sizeof *learner.stateful),
    };
    int rc = code_digest(&learner, err);

    launches_find(tuning);
    stateful_modules_find(&learner);
    array_each (graph, &tuning->graphs) {
        array_each (buffer, &graph->outline.buffers)
            buffer->relocatable = buffer->first_node != NONE;
        array_each (first, &graph->launches)
            launch_learn(&learner, &graph->outline, *first);
    }
    array_each (graph, &tuning->graphs)
        evidence_pool(&learner, &graph->outline);
    free(learner.code);
    free(learner.stateful);
    map_free(&learner.by_name);
    return rc;
}
