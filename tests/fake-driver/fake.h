/* A CUDA driver without a GPU, with its CUPTI, Sanitizer and cuBLAS. Put its folder in
 * LD_LIBRARY_PATH.
 *
 * Its GPUs have endless SMs and copy engines. An operation's times are worked out as soon as those
 * of its predecessors are known, and a host that waits sleeps until then. So its times are exact on
 * a busy machine too, as long as the host is ahead.
 *
 * Operations take effect in the order in which they end, and not before the host has waited: a
 * missing wait gives a wrong result. Memory is the host's, and starts out as junk. Handles,
 * contexts, launch shapes and addresses are checked as by the real driver.
 *
 * Modules are real cubins, and their kernels run on the CPU, compiled from the same sources. The
 * threads of weir's own kernels and the test programs' (kernels.cu) run one after another. The
 * workloads' kernels have barriers and shuffles, so their threads run as fibers (block.c). They and
 * cuBLAS's matrix products are in workloads/, which is a library that the driver loads on demand,
 * and the only part that is built with AddressSanitizer. A Sanitizer patch cannot see their
 * accesses, so a patched one is refused, except for dag_node, which kernels.cu has too.
 *
 * The folders cuda-12.0 and cuda-12.4 have the same driver without the functions that came later.
 *
 *   FAKE_CUDA_GPUS=N              how many there are; the default is 1
 *   FAKE_CUDA_ARCH=N              their architecture; the default is 90
 *   FAKE_CUDA_FREE=BYTES          the free memory that they report after the first time
 *   FAKE_CUDA_ORDER=random        operations take effect in any order that streams and events
 *                                 allow, so a missing wait shows whatever their times are
 *   FAKE_CUDA_MEMORY=heap         allocations come from malloc(), where AddressSanitizer guards
 *                                 them; they start out as NaN, and a leak fails the program
 *   FAKE_CUDA_CALLBACKS=prompt    a host function runs when it is due, though nobody waits
 *   FAKE_CUDA_FAULT=HOW:FUNCTION  makes one, such as cuGraphLaunch, `fail`, `hang`, `crash`, be
 *                                 `slow`, or `interrupt` its thread with SIGINT
 *   FAKE_CUDA_EXCLUSIVE=FILE      admits one process at a time, by a lock on FILE
 *   FAKE_CUDA_LOG=FILE            gets a line "PID TID WHAT" for each start, stream, graph, launch
 *   FAKE_CUPTI=taken              subscribing fails, as under another profiler
 *   FAKE_CUPTI=drop               every tenth record is lost, and counted
 *   FAKE_CUPTI=late               a callback runs 2 ms after CUPTI found it to be switched on
 *   FAKE_CUPTI=stuck              all calls of a thread have one correlation id
 *   FAKE_CUPTI=muted              the first thread to launch has one id, and no callbacks
 *   FAKE_CUPTI=stolen             all records are lost in silence
 *   FAKE_CUPTI=newer              some callbacks have the names of later releases' functions,
 *                                 and one is refused as the driver lacks it
 *   FAKE_CUPTI=several            it allows several subscribers, as CUPTI 13.3 does
 *   FAKE_CUPTI=nameless           it has no name for any callback
 *   FAKE_SANITIZER=blind          it patches nothing, in silence
 *   FAKE_SANITIZER=old            it refuses to patch bulk stores
 */
#pragma once

#include "base/array.h"
#include "base/number.h"
#include "entry.h"
#include "kernels.h"
#include "kernels/stand_in.h"
#include "support/must.h"

#define FAKE_MEMORY_BYTES (UINT64_C(80) << 30)

enum {
    FAKE_MOST_GPUS = 8,
    FAKE_SMS = 132,
    FAKE_SHARED_BYTES = 227 << 10,
    FAKE_QUEUE_DEPTH = 1024,
    FAKE_GRANULE_BYTES = 2 << 20,
    FAKE_MOST_PARAMETERS = 16,
    FAKE_MOST_ATTRIBUTES = 4,
    FAKE_ARGUMENT_BYTES = 512,
    FAKE_CARRIED_BYTES = 64 << 10,

    FAKE_LAUNCH_NS = 2000,   /* on the host */
    FAKE_START_NS = 800,     /* of a kernel, before it holds */
    FAKE_KERNEL_NS = 50000,  /* that a wave of a kernel with code holds */
    FAKE_GAP_NS = 1000,      /* between operations on a stream */
    FAKE_GRAPH_GAP_NS = 200, /* and in a graph */
    FAKE_WAVE_NS = 500,      /* between waves */
    FAKE_COPY_NS = 1000,     /* beyond the time for the bytes */
    FAKE_HOST_BYTES_PER_NS = 50,
    FAKE_DEVICE_BYTES_PER_NS = 1000,
};

/* devices.c */

struct CUctx_st {
    CUstream legacy;
    ARRAY(CUstream) streams;
};

extern struct CUctx_st fake_contexts[FAKE_MOST_GPUS];
extern _Thread_local CUcontext fake_current;
extern _Thread_local uint32_t fake_correlation; /* of the call that is running */
extern CUresult fake_sticky;                    /* what every call returns once a kernel failed */

/* FAKE_CUDA_ORDER=random, FAKE_CUDA_MEMORY=heap and FAKE_CUDA_CALLBACKS=prompt. */
extern bool fake_random_order, fake_heap_memory, fake_prompt_callbacks;

/* False if this thread holds it already. */
bool fake_lock(void);
void fake_unlock(void);

/* FAKE_CUDA_ARCH. */
int fake_architecture(void);

/* On CUPTI's clock, which is the GPU's too. */
int64_t fake_now_ns(void);

/* Lets go of the lock meanwhile. */
void fake_sleep_until(int64_t until_ns);

void fake_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory that is never freed, so that a stale handle can be refused. */
void *fake_new(size_t size_bytes);

#define fake_push(array, ...) array_push(array, __VA_ARGS__)

static inline int fake_gpu_of(CUcontext context)
{
    return (int)(context - fake_contexts);
}

/* memory.c */

/* From the slowest to copy. */
enum memory {
    MEMORY_INVALID, /* freed, only reserved, or running past the end of an allocation */
    MEMORY_PAGEABLE,
    MEMORY_PINNED,
    MEMORY_MANAGED,
    MEMORY_DEVICE,
};

enum source {
    SOURCE_DRIVER,
    SOURCE_POOL,
    SOURCE_REGISTERED,
    SOURCE_MODULE,
    SOURCE_RESERVED,
    SOURCE_MAPPED,
};

struct allocation {
    CUdeviceptr address;
    size_t size_bytes;
    enum memory memory;
    enum source source;
    CUcontext context;
    CUstream freed_on; /* for a block that is back in its pool, where work may still use it */
};

/* The newest allocation that holds ADDRESS, or NULL. */
struct allocation *fake_allocation_at(CUdeviceptr address);
enum memory fake_memory_at(CUdeviceptr address, size_t size_bytes);

/* In the current context. An address of 0 gets new memory. */
struct allocation *fake_allocation_add(struct allocation allocation);
void fake_allocation_remove(const struct allocation *allocation);

/* Address space without access, at HINT if that is free. SIZE_BYTES is a count of granules. */
CUdeviceptr fake_space_reserve(CUdeviceptr hint, size_t size_bytes);

/* Gives access to reserved space, and fills it with junk. */
void fake_space_open(CUdeviceptr address, size_t size_bytes);

/* mappings.c */

/* Notes which addresses the process has, for cuInit(). */
void fake_space_note_taken(void);

/* modules.c */

struct CUfunc_st {
    CUmodule module; /* NULL for a CUkernel, which stands for a function in each context */
    CUlibrary library;
    const char *name;
    fake_code *code, *fiber_code; /* from kernels.cu and from workloads/; either may be NULL */
    void *patch_data;
    int registers; /* of a stand-in, else 0 */
    int attributes[CU_FUNC_ATTRIBUTE_MAX];
    struct {
        size_t offset, size_bytes;
    } parameters[FAKE_MOST_PARAMETERS];
    size_t parameter_count, argument_bytes;
};

struct global {
    const char *name;
    struct allocation *allocation;
};

struct CUmod_st {
    CUcontext context; /* NULL once it is unloaded */
    uint32_t id;
    ARRAY(CUfunction) functions;
    ARRAY(struct global) globals;
    fake_patch *planned_patch, *patch;
};

/* The function that HANDLE stands for in the current context; a CUkernel's is loaded if need be. */
CUresult fake_function_resolve(CUfunction *function, CUfunction handle);

/* NULL if MODULE has none of that name. */
const struct allocation *fake_global_find(CUmodule module, const char *name);

/* cubin.c */

/* Fills MODULE from IMAGE, a cubin or a fatbin, and gives the cubin. Without a context in MODULE,
 * it reads only the functions. */
CUresult fake_cubin_read(CUmodule module, const void *image, CUpti_ModuleResourceData *cubin);

/* launches.c and transfers.c */

struct kernel {
    CUfunction function;
    CUlaunchConfig config; /* whose `attrs` is not set */
    CUlaunchAttribute attributes[FAKE_MOST_ATTRIBUTES];
    void *patch_data; /* its function's, at its launch */
    bool packed;      /* its arguments came in one buffer */
    union {
        uint8_t arguments[FAKE_ARGUMENT_BYTES];
        struct stand_in_arguments stand_in;
    };
};

struct work {
    CUgraphNodeType type;
    int64_t lead_ns, busy_ns; /* the time before it starts, and from then on */
    /* NULL if it has none. */
    void (*effect)(struct work *work, struct stamp times);
    union {
        struct kernel kernel;
        CUDA_MEMCPY3D copy; /* with both addresses in `srcDevice` and `dstDevice` */
        CUDA_MEMSET_NODE_PARAMS set;
        CUDA_HOST_NODE_PARAMS host;
    };
};

#define FAKE_NO_WORK (&(const struct work){.type = CU_GRAPH_NODE_TYPE_EMPTY})

/* Fills WORK with a launch of HANDLE, if that is allowed. */
CUresult fake_kernel_prepare(struct work *work, const CUlaunchConfig *config, CUfunction handle,
                             void **pointers, void **extra);

/* Gives KERNEL its arguments, in either form that a launch takes. */
CUresult fake_arguments_take(struct kernel *kernel, void **pointers, void **extra);

/* Points POINTERS at each of KERNEL's arguments. */
void fake_arguments_point(void **pointers, struct kernel *kernel);

/* The index of element AT in a grid or block of SIZE. */
static inline struct fake_index fake_index_at(struct fake_index size, uint32_t at)
{
    return (struct fake_index){at % size.x, at / size.x % size.y, at / size.x / size.y};
}

/* block.c */

/* Runs the block that blockIdx and blockDim describe, which must be whole warps. Each warp goes as
 * far as it can before the next one starts, so a missing barrier gives a wrong result. */
void fake_block_run(fake_code *code, void **arguments);

/* timeline.c */

/* Where an operation runs, and what CUPTI says of it. */
struct origin {
    CUcontext context;
    uint32_t stream, correlation;
    uint64_t node;
};

#define FAKE_PENDING INT64_MAX

/* Runs WORK after the operations with the marks in AFTER, which it takes. Returns its own mark.
 * Mark 0 is in the past. */
uint32_t fake_schedule(const struct work *work, index_array after, struct origin origin);

/* When that operation ends, or FAKE_PENDING while it waits for another process. */
int64_t fake_mark_ns(uint32_t mark);

/* The same, without working out any further times. */
int64_t fake_known_end_ns(uint32_t mark);

/* Waits for that operation, and lets all that had ended by then take effect. */
CUresult fake_await(uint32_t mark);

/* streams.c */

struct CUstream_st {
    CUcontext context; /* NULL once it is destroyed */
    uint32_t id;
    unsigned flags;
    int priority;
    uint32_t tail; /* the mark of its last operation */
    uint32_t queued[FAKE_QUEUE_DEPTH];
    uint64_t queued_count;
    CUgraph capture;
    index_array frontier; /* the nodes that it would capture the next one after */
};

CUstream fake_stream_new(CUcontext context, unsigned flags, int priority);

/* Follows the special handles. NULL if there is no such stream. */
CUstream fake_stream(CUstream handle);

/* Queues WORK after what STREAM has and the operations in AFTER, which it takes. */
uint32_t fake_stream_queue(CUstream stream, const struct work *work, index_array after);

/* Queues or captures WORK on a stream of the current context. With BLOCKING, it returns when the
 * work is done. */
CUresult fake_submit(CUstream handle, const struct work *work, bool blocking);

CUresult fake_event_record(CUevent event, CUstream handle);

/* An array of one, for the functions that take marks. */
index_array fake_marks_of(uint32_t mark);

CUresult fake_context_drain(CUcontext context);

/* signals.c */

/* When a stream's WAIT for a word of memory is over, or FAKE_PENDING. */
int64_t fake_value_reached_ns(const struct work *wait);

/* graphs.c */

/* Adds WORK to the graph that STREAM captures. */
void fake_capture(CUstream stream, const struct work *work);

/* Has the next node that STREAM captures follow NODES too. */
void fake_capture_follow(CUstream stream, const index_array *nodes);

/* cupti.c */

void fake_cupti_call(struct call *call, CUpti_ApiCallbackSite site);
void fake_cupti_resource(CUpti_CallbackId id, void *descriptor);
void fake_cupti_activity(const struct work *work, const struct origin *origin, struct stamp times);
