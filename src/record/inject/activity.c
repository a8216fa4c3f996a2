#include "record/inject/activity.h"

#include <pthread.h>
#include <string.h>

#include "record/inject/cupti/clients.h"
#include "record/inject/cupti/program_buffers.h"
#include "record/inject/profiler.h"
#include "record/inject/writer.h"
#include "trace/trace.h"

/* Small, since one unfinished op holds its whole buffer back, and a crash loses what is held. */
enum {
    BUFFER_BYTES = 64 << 10
};

/* Refusing a buffer crashes CUPTI before 12.9. Once memory has run out, these serve until the
 * failure has stopped the recording. */
static _Alignas(8) uint8_t spares[32][BUFFER_BYTES];
static uint32_t spares_lent;

/* The SYNCHRONIZATION and CUDA_EVENT kinds would more than double the cost of recording; the
 * callbacks give the same links. */
static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                           CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                           CUPTI_ACTIVITY_KIND_MEMSET};

struct loan {
    uint8_t *buffer;
    uint64_t serial;
};

/* CUPTI holds its own locks around these callbacks, so neither mutex is held while flushing. */
static pthread_mutex_t loans_mutex = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(struct loan) loans;
static uint64_t loans_made;

static pthread_mutex_t writer_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct writer writer;
static uint32_t current_window;
/* Records come late, so they are taken until the first flush after they were last asked for. Any
 * after that are for the program's own profiler. */
static bool asking, taking;

/* Each CUPTI writes its own newest structures. Those of CUDA 12.0 are a prefix of all later. */
#define OP_FROM(activity, op_kind)                                                                 \
    ((struct spool_op){.record.type = SPOOL_OP,                                                    \
                       .kind = (op_kind),                                                          \
                       .start_ns = (activity)->start,                                              \
                       .end_ns = (activity)->end,                                                  \
                       .node = (activity)->graphNodeId,                                            \
                       .place = {(activity)->contextId, (activity)->streamId},                     \
                       .device = (activity)->deviceId,                                             \
                       .correlation = (activity)->correlationId,                                   \
                       .channel = (activity)->channelID})

static struct spool_op kernel_read(const CUpti_ActivityKernel9 *kernel)
{
    struct spool_op op = OP_FROM(kernel, OP_KERNEL);

    op.name = spool_name(kernel->name ? kernel->name : "");
    memcpy(op.grid, (uint32_t[]){kernel->gridX, kernel->gridY, kernel->gridZ}, sizeof op.grid);
    memcpy(op.block, (uint16_t[]){kernel->blockX, kernel->blockY, kernel->blockZ}, sizeof op.block);
    memcpy(op.cluster, (uint8_t[]){kernel->clusterX, kernel->clusterY, kernel->clusterZ},
           sizeof op.cluster);
    op.shared_bytes = kernel->staticSharedMemory + kernel->dynamicSharedMemory;
    op.registers = kernel->registersPerThread;
    if (kernel->launchType == CUPTI_ACTIVITY_LAUNCH_TYPE_COOPERATIVE_SINGLE_DEVICE ||
        kernel->launchType == CUPTI_ACTIVITY_LAUNCH_TYPE_COOPERATIVE_MULTI_DEVICE)
        op.shape_flags = SHAPE_COOPERATIVE;
    return op;
}

static enum direction direction_of(CUpti_ActivityMemcpyKind kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
        return DIRECTION_HTOD;
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
        return DIRECTION_DTOH;
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
        return DIRECTION_HTOH;
    case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP:
        return DIRECTION_PEER;
    default:
        return DIRECTION_DTOD;
    }
}

static struct spool_op copy_read(const CUpti_ActivityMemcpy5 *copy)
{
    struct spool_op op = OP_FROM(copy, OP_COPY);

    op.bytes = copy->bytes;
    op.direction = direction_of(copy->copyKind);
    if (copy->srcKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ||
        copy->dstKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)
        op.shape_flags = SHAPE_PAGEABLE;
    return op;
}

static struct spool_op peer_copy_read(const CUpti_ActivityMemcpyPtoP4 *copy)
{
    struct spool_op op = OP_FROM(copy, OP_COPY);

    op.bytes = copy->bytes;
    op.direction = DIRECTION_PEER;
    return op;
}

static struct spool_op set_read(const CUpti_ActivityMemset4 *set)
{
    struct spool_op op = OP_FROM(set, OP_SET);

    op.bytes = set->bytes;
    if (set->memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED)
        op.direction = DIRECTION_HTOH;
    return op;
}

static void activity_write(const CUpti_Activity *activity)
{
    const void *fields = activity;
    struct spool_op op;

    switch (activity->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        op = kernel_read(fields);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        op = copy_read(fields);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        op = peer_copy_read(fields);
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        op = set_read(fields);
        break;
    default:
        return;
    }
    if (op.start_ns <= 0 || op.end_ns < op.start_ns)
        spool->untimed++;
    else
        writer_put(&writer, current_window, &op, sizeof op, NULL);
}

static void CUPTIAPI buffer_lend(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(BUFFER_BYTES);
    pthread_mutex_lock(&loans_mutex);
    if (!*buffer || array_try_push(&loans, (struct loan){*buffer, loans_made++}))
        spool_fail("out of memory");
    if (!*buffer && spares_lent < LENGTH(spares))
        *buffer = spares[spares_lent++];
    pthread_mutex_unlock(&loans_mutex);
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

/* Frees BUFFER, unless it is a spare or one that another user of CUPTI lent. */
static void loan_end(uint8_t *buffer)
{
    pthread_mutex_lock(&loans_mutex);
    array_each (loan, &loans) {
        if (loan->buffer == buffer) {
            *loan = loans.items[--loans.count];
            free(buffer);
            break;
        }
    }
    pthread_mutex_unlock(&loans_mutex);
}

static void CUPTIAPI buffer_take_back(CUcontext context, uint32_t stream, uint8_t *buffer,
                                      size_t size, size_t valid_size)
{
    CUpti_Activity *activity = NULL;
    CUptiResult result;
    size_t dropped = 0;

    (void)size;
    if (!spool)
        return;
    pthread_mutex_lock(&writer_mutex);
    while (!(result = cupti.cuptiActivityGetNextRecord(buffer, valid_size, &activity)))
        if (taking)
            activity_write(activity);
    pthread_mutex_unlock(&writer_mutex);
    program_buffers_copy(buffer, valid_size);
    if (result == CUPTI_ERROR_INVALID_KIND)
        spool->untimed++;
    if (!cupti.cuptiActivityGetNumDroppedRecords(context, stream, &dropped))
        spool->dropped += dropped;
    loan_end(buffer);
}

bool activity_attach(void)
{
    return CUPTI_NEED(cuptiActivityRegisterCallbacks, buffer_lend, buffer_take_back);
}

bool activity_start(uint32_t window)
{
    pthread_mutex_lock(&writer_mutex);
    current_window = window;
    asking = taking = true;
    pthread_mutex_unlock(&writer_mutex);
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (!cupti_check(client_enable_kind(CLIENT_RECORDER, kinds[i], true),
                         "cuptiActivityEnable"))
            return false;
    return true;
}

void activity_stop(void)
{
    for (size_t i = 0; i < LENGTH(kinds); i++)
        cupti_check(client_enable_kind(CLIENT_RECORDER, kinds[i], false), "cuptiActivityDisable");
    pthread_mutex_lock(&writer_mutex);
    asking = false;
    pthread_mutex_unlock(&writer_mutex);
}

void activity_flush(bool force)
{
    CUPTI_NEED(cuptiActivityFlushAll, force ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
    pthread_mutex_lock(&writer_mutex);
    taking = asking;
    pthread_mutex_unlock(&writer_mutex);
}

uint64_t activity_mark(void)
{
    pthread_mutex_lock(&loans_mutex);

    uint64_t mark = loans_made;

    pthread_mutex_unlock(&loans_mutex);
    return mark;
}

bool activity_reached(uint64_t mark)
{
    bool reached = true;

    pthread_mutex_lock(&loans_mutex);
    array_each (loan, &loans)
        reached = reached && loan->serial >= mark;
    pthread_mutex_unlock(&loans_mutex);
    return reached;
}
