/* graphed STEPS [WORD...]: a model for `weir tune`, which prints a hash of all its results.
 *
 * Each layer has branches that could run side by side, and is captured as one chain. Its memory
 * comes from an allocator that reuses blocks and reports them, as PyTorch's does.
 *
 * One of these gives the branches something to share. They touch different bytes of it, unless the
 * inputs are `wild`. With `forked`, the program puts them on streams of their own all the same.
 *
 *   cache     a paged KV cache, through block tables
 *   experts   tokens, which are routed to them
 *   flag      a flag that is written on overflow
 *   first     a flag that is read, and written at the first overflow
 *   indirect  rows, through a table of pointers
 *   doubtful  a row that is read, and written on overflow, which a plan assumes not to happen
 *
 * The other words:
 *
 *   unpooled      each buffer is an allocation of CUDA's
 *   unreported    the allocator keeps its blocks to itself
 *   reversed      it hands out its blocks from the other end
 *   kept          the result's block is freed during the capture, and read all the same
 *   two           the steps launch two graphs in turn, which share the pool
 *   other         the kernels get another number
 *   aliased       two branches write one buffer
 *   padded        some arguments differ from run to run, and hold stale copies of a pointer
 *   structs       the same kernels, whose arguments are the same in each run
 *   stray         with that, a struct of each layer's first branch has another unused field
 *   strays        the same in each branch
 *   programmatic  each launch is a programmatic dependent one
 *   copies        the branches have a copy and a memset
 *   beside        a further kernel runs on a second stream, beside the first layer
 *   chained       each branch needs the one before it
 *   hidden        a kernel has a pointer in a second form too
 *   rebuilt       the kernels have other code, and their module has a variable
 *   hosted        the graph has a host function
 *   textured      the program has a texture object
 *   timed         it also prints the mean time of a step
 *   eager         there is no graph
 *   set           half way, a node gets arguments that make it need another branch
 *   busy          another stream has work all the time
 *   restless      the same before each step
 *   queried       it looks the function for that up as the CUDA runtime does
 *   update        half way, the graph is captured again and updated from that
 *   revise        the same with another number. If the update fails, it is instantiated anew
 */
#include "graphed.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/embed.h"
#include "base/map.h"
#include "base/number.h"
#include "base/time.h"
#include "program.h"

EMBED(graphed_fatbin, "graphed.fatbin");
EMBED(rebuilt_fatbin, "graphed_rebuilt.fatbin");
extern const char graphed_fatbin[], rebuilt_fatbin[];

enum {
    LAYERS = 2,
    BRANCHES = 3,
    ROW_BYTES = ROW_WORDS * sizeof(uint32_t),
    POOL_ROWS = 64,
    SHARED_ROWS = BRANCHES,
};

struct torch_device {
    int8_t type, index;
};

static char **words;
static CUmodule module;
static CUstream stream, sides[BRANCHES];
static CUdeviceptr pool, input, shared, row_pointers, controls[BRANCHES], spare;
static bool taken[POOL_ROWS];

static bool has(const char *word)
{
    for (char **given = words; *given; given++)
        if (!strcmp(*given, word))
            return true;
    return false;
}

static CUdeviceptr memory_new(size_t size_bytes)
{
    CUdeviceptr address;

    MUST(cuMemAlloc, &address, size_bytes);
    MUST(cuMemsetD8Async, address, 0, size_bytes, stream);
    return address;
}

static void usage_report(CUdeviceptr row, int64_t size_bytes)
{
    void (*report)(CUdeviceptr, int64_t, size_t, size_t, struct torch_device) =
        dlsym(RTLD_DEFAULT, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

    if (report && !has("unreported"))
        report(row, size_bytes, 0, 0, (struct torch_device){1, 0});
}

static CUdeviceptr row_new(void)
{
    CUdeviceptr row;
    size_t index = 0;

    if (has("unpooled")) {
        MUST(cuMemAlloc, &row, ROW_BYTES);
        return row;
    }
    while (taken[has("reversed") ? POOL_ROWS - 1 - index : index])
        expect(++index < POOL_ROWS);
    index = has("reversed") ? POOL_ROWS - 1 - index : index;
    taken[index] = true;
    usage_report(row = pool + index * ROW_BYTES, ROW_BYTES);
    return row;
}

static void row_free(CUdeviceptr row)
{
    if (row - pool >= (size_t)POOL_ROWS * ROW_BYTES || has("forked"))
        return;
    taken[(row - pool) / ROW_BYTES] = false;
    usage_report(row, -(int64_t)ROW_BYTES);
}

static CUfunction function_of(const char *name)
{
    CUfunction function;

    MUST(cuModuleGetFunction, &function, module, name);
    return function;
}

static void launch(CUstream on, const char *name, void **arguments)
{
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                   .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {ROW_PAGES, 1, 1,  PAGE_WORDS, 1,
                             1,         0, on, &attribute, has("programmatic")};

    MUST(cuLaunchKernelEx, &config, function_of(name), arguments, NULL);
}

static CUdeviceptr mix(CUstream on, CUdeviceptr from, uint32_t salt)
{
    CUdeviceptr to = row_new();

    launch(on, "row_mix", (void *[]){&to, &from, &salt});
    return to;
}

/* Frees both. */
static CUdeviceptr join(CUdeviceptr left, CUdeviceptr right)
{
    CUdeviceptr to = row_new();

    launch(stream, "row_join", (void *[]){&to, &left, &right});
    row_free(left);
    row_free(right);
    return to;
}

static void shared_use(CUstream on, int branch, CUdeviceptr row)
{
    void *arguments[] = {has("indirect") ? &row_pointers : &shared, &controls[branch], &row};

    if (has("cache")) {
        launch(on, "cache_append", arguments);
        launch(on, "cache_attend", (void *[]){&row, &controls[branch], &shared});
    }
    if (has("experts") || has("indirect"))
        launch(on, has("experts") ? "expert_apply" : "row_indirect", arguments);
    if (has("flag") || has("first"))
        launch(on, has("flag") ? "overflow_flag" : "overflow_first", arguments);
    if (has("doubtful"))
        launch(on, "overflow_row", arguments);
}

/* Each of these takes ROW, and returns the row that follows from it. */
static CUdeviceptr row_pad(CUstream on, CUdeviceptr row, int branch)
{
    struct padded_arguments arguments = {
        (void *)row_new(), (void *)row, {has("strays") || (has("stray") && !branch)}};

    if (has("padded")) {
        for (size_t i = 0; i < LENGTH(arguments.unused); i++)
            arguments.unused[i] = hash_mix((uint64_t)getpid() + i) % 3 ? hash_mix(getpid()) : 0;
        arguments.unused[hash_mix(getpid()) % LENGTH(arguments.unused)] = row;
    }
    launch(on, "row_padded", (void *[]){&arguments});
    row_free(row);
    return (CUdeviceptr)arguments.to;
}

static CUdeviceptr row_hide(CUstream on, CUdeviceptr row)
{
    CUdeviceptr to = row_new(), inverted = ~row;

    launch(on, "row_hidden", (void *[]){&to, &row, &inverted});
    row_free(row);
    return to;
}

static CUdeviceptr row_copy(CUstream on, CUdeviceptr row)
{
    CUdeviceptr to = row_new();

    MUST(cuMemsetD32Async, to, 7, ROW_WORDS, on);
    MUST(cuMemcpyAsync, to + ROW_BYTES / 2, row, ROW_BYTES / 2, on);
    row_free(row);
    return to;
}

static CUdeviceptr row_deepen(CUstream on, CUdeviceptr row, uint32_t salt)
{
    if (has("hidden"))
        return row_hide(on, row);

    CUdeviceptr to = mix(on, row, salt);

    row_free(row);
    return to;
}

static CUdeviceptr branch_issue(int branch, CUdeviceptr from, uint32_t salt)
{
    CUstream on = has("forked") ? sides[branch] : stream;
    CUdeviceptr row = row_deepen(on, mix(on, from, salt + branch), salt);

    shared_use(on, branch, row);
    row = has("padded") || has("structs") ? row_pad(on, row, branch) : row;
    row = has("copies") ? row_copy(on, row) : row;
    if (branch < 2) {
        CUdeviceptr to = has("aliased") ? spare : spare + (size_t)(branch * ROW_BYTES);

        launch(on, "row_mix", (void *[]){&to, &row, &salt});
    }
    return row_deepen(on, row, salt);
}

static CUdeviceptr layer_issue(CUdeviceptr from, uint32_t salt)
{
    CUdeviceptr rows[BRANCHES];

    for (int i = 0; has("forked") && i < BRANCHES; i++)
        follow(sides[i], stream);
    for (int i = 0; i < BRANCHES; i++)
        rows[i] = branch_issue(i, i && has("chained") ? rows[i - 1] : from, salt);
    for (int i = 0; has("forked") && i < BRANCHES; i++)
        follow(stream, sides[i]);
    row_free(from);
    return join(join(rows[2], rows[1]), rows[0]);
}

static void nothing_do(void *unused)
{
    (void)unused;
}

static CUdeviceptr model_issue(uint32_t salt)
{
    CUdeviceptr row = mix(stream, input, salt), aside = 0;

    if (has("beside")) {
        follow(*sides, stream);
        aside = mix(*sides, input, salt);
    }
    for (int layer = 0; layer < LAYERS; layer++) {
        row = layer_issue(row, salt);
        if (aside && !layer) {
            follow(stream, *sides);
            row = join(row, aside);
        }
    }
    if (has("hosted"))
        MUST(cuLaunchHostFunc, stream, nothing_do, NULL);
    if (has("kept")) {
        row_free(row);
        launch(stream, "row_mix", (void *[]){&spare, &input, &salt});
    }
    return row;
}

struct model {
    CUgraph graph;
    CUgraphExec executable;
    CUdeviceptr result;
};

static void model_capture(struct model *model, uint32_t salt)
{
    MUST(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    model->result = model_issue(salt);
    MUST(cuStreamEndCapture, stream, &model->graph);
    row_free(model->result);
}

static void model_update(struct model *model, uint32_t salt)
{
    CUgraphExecUpdateResultInfo result;

    model_capture(model, salt);
    if (!DRIVERS(cuGraphExecUpdate)(model->executable, model->graph, &result))
        return;
    MUST(cuGraphExecDestroy, model->executable);
    MUST(cuGraphInstantiateWithFlags, &model->executable, model->graph, 0);
}

/* The first layer's last branch now starts from what the first branch leaves in `spare`. */
static void model_set(const struct model *model)
{
    enum {
        NODE = 9
    };
    CUgraphNode nodes[NODE + 1];
    CUDA_KERNEL_NODE_PARAMS params;
    size_t count = LENGTH(nodes);

    MUST(cuGraphGetNodes, model->graph, nodes, &count);
    MUST(cuGraphKernelNodeGetParams, nodes[NODE], &params);
    params.kernelParams = (void *[]){params.kernelParams[0], &spare, params.kernelParams[2]};
    if (!has("queried")) {
        MUST(cuGraphExecKernelNodeSetParams, model->executable, nodes[NODE], &params);
        return;
    }

    __typeof__(cuGetProcAddress_v2) *lookup = driver_find("cuGetProcAddress_v2");
    __typeof__(cuGraphExecKernelNodeSetParams) *set = NULL;

    expect(!lookup("cuGetProcAddress", (void **)&lookup, 12000, 0, NULL));
    expect(!lookup("cuGraphExecKernelNodeSetParams", (void **)&set, 12000, 0, NULL));
    expect(!set(model->executable, nodes[NODE], &params));
}

/* A block table, the routes of tokens, a value to check or the index of a row. */
static uint32_t control_word(int branch, uint32_t word, uint64_t random)
{
    bool wild = has("wild");

    if (has("cache"))
        return (word + (uint32_t)(wild ? random % SHARED_ROWS : (uint64_t)branch) * ROW_PAGES) %
               (SHARED_ROWS * ROW_PAGES);
    if (has("experts"))
        return wild ? hash_mix(random + word) % 2 : word % BRANCHES == (uint32_t)branch;
    if (has("indirect"))
        return wild ? random % SHARED_ROWS : (uint32_t)branch;
    return wild && random % 2 ? OVERFLOW_WORD : 0;
}

static void inputs_upload(uint64_t step)
{
    uint32_t row[ROW_WORDS];

    for (uint32_t i = 0; i < ROW_WORDS; i++)
        row[i] = (uint32_t)hash_mix(step * ROW_WORDS + i);
    MUST(cuMemcpyHtoDAsync, input, row, sizeof row, stream);
    for (int branch = 0; branch < BRANCHES; branch++) {
        for (uint32_t i = 0; i < ROW_WORDS; i++)
            row[i] = control_word(branch, i, hash_mix(step * BRANCHES + (uint64_t)branch));
        MUST(cuMemcpyHtoDAsync, controls[branch], row, sizeof row, stream);
    }
    if (has("first"))
        MUST(cuMemsetD32Async, shared, 0, 1, stream);
}

static uint64_t results_hash(CUdeviceptr result)
{
    static uint32_t rows[1 + SHARED_ROWS][ROW_WORDS];

    MUST(cuMemcpyDtoHAsync, rows[0], result, ROW_BYTES, stream);
    MUST(cuMemcpyDtoHAsync, rows[1], shared, (size_t)SHARED_ROWS * ROW_BYTES, stream);
    MUST(cuStreamSynchronize, stream);
    return hash_bytes(rows, sizeof rows);
}

static void texture_make(void)
{
    CUDA_RESOURCE_DESC resource = {
        .resType = CU_RESOURCE_TYPE_LINEAR,
        .res.linear = {input, CU_AD_FORMAT_UNSIGNED_INT32, 1, ROW_BYTES}};

    MUST(cuTexObjectCreate, &(CUtexObject){0}, &resource,
         &(CUDA_TEXTURE_DESC){.flags = CU_TRSF_READ_AS_INTEGER}, NULL);
}

static void program_start(void)
{
    CUdeviceptr rows[SHARED_ROWS];

    cuda_start();
    MUST(cuModuleLoadData, &module, has("rebuilt") ? rebuilt_fatbin : graphed_fatbin);
    stream = stream_new(CU_STREAM_NON_BLOCKING, 0);
    pool = memory_new((size_t)POOL_ROWS * ROW_BYTES);
    input = memory_new(ROW_BYTES);
    shared = memory_new((size_t)SHARED_ROWS * ROW_BYTES);
    spare = memory_new((size_t)2 * ROW_BYTES);
    row_pointers = memory_new(sizeof rows);
    for (size_t i = 0; i < BRANCHES; i++) {
        sides[i] = stream_new(CU_STREAM_NON_BLOCKING, 0);
        controls[i] = memory_new(ROW_BYTES);
        rows[i] = shared + i * ROW_BYTES;
    }
    /* To the allocator, these are two buffers. */
    usage_report(spare, ROW_BYTES);
    usage_report(spare + ROW_BYTES, ROW_BYTES);
    MUST(cuMemcpyHtoDAsync, row_pointers, rows, sizeof rows, stream);
    MUST(cuStreamSynchronize, stream);
    if (has("textured"))
        texture_make();
}

int main(int argc, char **argv)
{
    struct model models[2] = {0};
    int64_t steps = 0;
    uint64_t hash = 0;

    expect(argc > 1 && integer_parse(argv[1], 1, INT32_MAX, &steps));
    words = argv + 2;
    program_start();

    uint32_t salt = has("other") ? 200 : 100;
    int count = has("eager") ? 0 : has("two") ? 2 : 1;

    for (int i = 0; i < count; i++) {
        model_capture(&models[i], salt + 10 * i);
        MUST(cuGraphInstantiateWithFlags, &models[i].executable, models[i].graph, 0);
    }

    int64_t start_ns = time_now_ns();

    for (int64_t step = 0; step < steps; step++) {
        if ((step == steps / 2 && has("set")) || has("restless"))
            model_set(models);
        if (step == steps / 2 && (has("update") || has("revise")))
            model_update(models, salt + has("revise"));
        if (!step && has("busy"))
            expect(!delay_launch(delay, stream_new(CU_STREAM_NON_BLOCKING, 0), 5 * NS_PER_S,
                                 &(struct error){0}));
        inputs_upload((uint64_t)step);
        for (int i = 0; i < MAX(count, 1); i++) {
            if (count)
                MUST(cuGraphLaunch, models[i].executable, stream);
            else
                row_free(models->result = model_issue(salt));
            hash = hash_mix(hash) + results_hash(models[i].result);
        }
    }
    printf("%016" PRIx64 "\n", hash);
    if (has("timed"))
        printf("step: %.4f ms\n", (double)(time_now_ns() - start_ns) / (double)(steps * NS_PER_MS));
    return 0;
}
