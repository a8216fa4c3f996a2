/* The allocator reports each block that it hands out or takes back to a function in libc10, for
 * PyTorch's profiler, whether or not that is on. It calls that from libc10_cuda, so this preloaded
 * library can stand in between. That takes no Python, and no knowledge of any C++ object.
 *
 * Time is counted in nodes: a block belongs to those that were made while it was in use. */
#include "record/inject/plan/blocks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <search.h>
#include <string.h>

#include "base/map.h"
#include "base/number.h"
#include "record/inject/streams.h"

/* c10::reportMemoryUsageToProfiler(void *, int64_t, size_t, size_t, c10::Device) */
#define REPORT_SYMBOL "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

enum {
    DEVICE_TYPE_CUDA = 1,
    FREED_LIMIT = 1 << 20, /* of blocks that are remembered */
};

struct torch_device {
    int8_t type, index;
};

/* SIZE_BYTES is negative for a block that is freed. */
typedef void usage_report(void *address, int64_t size_bytes, size_t allocated_bytes,
                          size_t reserved_bytes, struct torch_device device);
usage_report usage_interpose __asm__(REPORT_SYMBOL);

/* It was in use when each node was made whose number is from `born` and below `died`. */
struct timed_block {
    uint64_t address, end;
    uint32_t born, died;
};
typedef ARRAY(struct timed_block) timed_block_array;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool following;
static struct {
    void *in_use;            /* a tree of blocks, by address */
    timed_block_array freed; /* that have seen a node made, by `died` */
    struct map node_numbers; /* of the handles of captured nodes */
    uint32_t now;            /* the next node's number */
    uint32_t horizon;        /* nodes below it have blocks that are forgotten; NONE if all may */
} history;

static int block_compare(const void *left, const void *right)
{
    return COMPARE(((const struct timed_block *)left)->address,
                   ((const struct timed_block *)right)->address);
}

static void oldest_forget(void)
{
    timed_block_array *freed = &history.freed;
    uint32_t half = freed->count / 2;

    history.horizon = MAX(history.horizon, freed->items[half].died);
    freed->count -= half;
    memmove(freed->items, freed->items + half, freed->count * sizeof *freed->items);
}

static int block_free(uint64_t address)
{
    struct timed_block key = {.address = address};
    struct timed_block **found = tfind(&key, &history.in_use, block_compare);

    if (!found)
        return 0;

    struct timed_block *block = *found;

    tdelete(&key, &history.in_use, block_compare);
    block->died = history.now;
    if (history.freed.count == FREED_LIMIT)
        oldest_forget();

    int rc = block->born < block->died ? array_try_push(&history.freed, *block) : 0;

    free(block);
    return rc;
}

static int block_allocate(uint64_t address, uint64_t size_bytes)
{
    struct timed_block *block = malloc(sizeof *block);

    if (!block)
        return -1;
    *block = (struct timed_block){address, address + size_bytes, history.now, NONE};
    if (tsearch(block, &history.in_use, block_compare))
        return 0; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
    free(block);
    return -1;
}

static void usage_note(uint64_t address, int64_t size_bytes)
{
    pthread_mutex_lock(&mutex);
    if (block_free(address) || (size_bytes > 0 && block_allocate(address, (uint64_t)size_bytes)))
        history.horizon = NONE;
    pthread_mutex_unlock(&mutex);
}

/* Python loads PyTorch out of the global scope, so only the CALLER's own libraries show libc10. */
static usage_report *report_find(const void *caller)
{
    usage_report *report = dlsym(RTLD_NEXT, REPORT_SYMBOL);
    Dl_info object;
    void *library = !report && dladdr(caller, &object)
                        ? dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;

    return library ? (usage_report *)dlsym(library, REPORT_SYMBOL) : report;
}

void usage_interpose(void *address, int64_t size_bytes, size_t allocated_bytes,
                     size_t reserved_bytes, struct torch_device device)
{
    static usage_report *_Atomic next;
    usage_report *report = next;

    if (!report)
        next = report = report_find(__builtin_return_address(0));
    if (following && device.type == DEVICE_TYPE_CUDA)
        usage_note((uintptr_t)address, size_bytes);
    if (report)
        report(address, size_bytes, allocated_bytes, reserved_bytes, device);
}

/* A child cannot use CUDA, but may yet free a tensor, and another thread may have had the mutex. */
static void following_stop(void)
{
    following = false;
}

void blocks_attach(void)
{
    following = !pthread_atfork(NULL, NULL, following_stop);
}

static void time_advance(void)
{
    if (++history.now == NONE)
        history.horizon = NONE;
}

/* What was allocated before the capture is then older than its first node. */
void blocks_capture_begun(void)
{
    pthread_mutex_lock(&mutex);
    time_advance();
    pthread_mutex_unlock(&mutex);
}

/* A handle may have been that of an earlier node. */
static void node_note(CUgraphNode node, bool captured)
{
    if (!following)
        return;
    pthread_mutex_lock(&mutex);
    if ((captured || map_get(&history.node_numbers, (uintptr_t)node, 0) != NONE) &&
        map_try_put(&history.node_numbers, (uintptr_t)node, 0, captured ? history.now : NONE))
        history.horizon = NONE;
    if (captured)
        time_advance();
    pthread_mutex_unlock(&mutex);
}

void blocks_node_created(const CUpti_GraphData *data)
{
    node_note(data->node, captures_any());
}

void blocks_node_cloned(const CUpti_GraphData *data)
{
    node_note(data->node, false);
}

void blocks_forget_nodes(void)
{
    pthread_mutex_lock(&mutex);
    map_free(&history.node_numbers);
    pthread_mutex_unlock(&mutex);
}

struct block_gatherer {
    graph_block_array *blocks;
    uint32_t *numbers, count; /* of the graph's nodes */
    bool failed;
};

static void block_gather(struct block_gatherer *gatherer, const struct timed_block *block)
{
    const uint32_t *numbers = gatherer->numbers;
    uint32_t first = LEADING(gatherer->count, numbers[at] < block->born);
    uint32_t end = LEADING(gatherer->count, numbers[at] < block->died);
    struct graph_block gathered = {block->address, block->end, first, end - 1,
                                   block->born >= *numbers && end < gatherer->count};

    gatherer->failed |= first < end && array_try_push(gatherer->blocks, gathered);
}

static struct block_gatherer *walking; /* twalk() takes no context */

static void tree_visit(const void *node, VISIT visit, int depth)
{
    (void)depth;
    if (visit == postorder || visit == leaf)
        block_gather(walking, *(struct timed_block *const *)node);
}

static bool numbers_find(struct block_gatherer *gatherer, const CUgraphNode *nodes)
{
    uint32_t least = history.horizon;

    for (uint32_t i = 0; i < gatherer->count; i++) {
        uint32_t number = gatherer->numbers[i] =
            map_get(&history.node_numbers, (uintptr_t)nodes[i], 0);

        if (number == NONE || number < least)
            return false;
        least = number + 1;
    }
    return true;
}

static int birth_compare(const void *left, const void *right)
{
    const struct graph_block *a = left, *b = right;

    return a->first_node != b->first_node ? COMPARE(a->first_node, b->first_node)
                                          : COMPARE(a->address, b->address);
}

int blocks_of_graph(graph_block_array *blocks, const CUgraphNode *nodes, uint32_t count)
{
    struct block_gatherer gatherer = {blocks, indexes_try_new(count), count, false};
    const timed_block_array *freed = &history.freed;

    if (!gatherer.numbers)
        return -1;
    pthread_mutex_lock(&mutex);
    if (numbers_find(&gatherer, nodes)) {
        walking = &gatherer;
        twalk(history.in_use, tree_visit);
        walking = NULL;
        for (uint32_t i = freed->count; i && freed->items[i - 1].died > *gatherer.numbers; i--)
            block_gather(&gatherer, &freed->items[i - 1]);
    }
    pthread_mutex_unlock(&mutex);
    free(gatherer.numbers);
    array_sort(blocks, birth_compare);
    return gatherer.failed ? -1 : 0;
}
