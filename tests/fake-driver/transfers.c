/* Copies and sets. Each becomes the most general of its kind, as in a graph. */
#include <string.h>

#include "fake.h"

static size_t extent_bytes(const CUDA_MEMCPY3D *copy, size_t pitch, size_t height)
{
    return ((copy->Depth - 1) * height + copy->Height - 1) * pitch + copy->WidthInBytes;
}

static bool copy_is_sound(const CUDA_MEMCPY3D *copy, enum memory *from, enum memory *to)
{
    *from = fake_memory_at(copy->srcDevice, extent_bytes(copy, copy->srcPitch, copy->srcHeight));
    *to = fake_memory_at(copy->dstDevice, extent_bytes(copy, copy->dstPitch, copy->dstHeight));
    return *from && *to;
}

static void copy_run(struct work *work, struct stamp times)
{
    const CUDA_MEMCPY3D *copy = &work->copy;
    enum memory from, to;

    (void)times;
    if (!copy_is_sound(copy, &from, &to))
        fake_sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
    for (size_t z = 0; !fake_sticky && z < copy->Depth; z++) {
        for (size_t y = 0; y < copy->Height; y++)
            memmove((char *)copy->dstDevice + (z * copy->dstHeight + y) * copy->dstPitch,
                    (const char *)copy->srcDevice + (z * copy->srcHeight + y) * copy->srcPitch,
                    copy->WidthInBytes);
    }
}

static CUresult transfer_submit(CUstream stream, struct work *work, size_t size_bytes,
                                enum memory slower, bool blocking)
{
    static const size_t bytes_per_ns[] = {[MEMORY_PAGEABLE] = FAKE_HOST_BYTES_PER_NS / 5,
                                          [MEMORY_PINNED] = FAKE_HOST_BYTES_PER_NS,
                                          [MEMORY_MANAGED] = FAKE_DEVICE_BYTES_PER_NS,
                                          [MEMORY_DEVICE] = FAKE_DEVICE_BYTES_PER_NS};

    work->busy_ns = FAKE_COPY_NS + (int64_t)(size_bytes / bytes_per_ns[slower]);
    return fake_submit(stream, work, blocking);
}

static void carried_run(struct work *work, struct stamp times)
{
    copy_run(work, times);
    free((void *)work->copy.srcDevice);
}

/* A small upload from pageable memory travels with its command, and so need not block. */
static bool upload_carry(struct work *work, CUstream handle)
{
    CUDA_MEMCPY3D *copy = &work->copy;
    CUstream stream = fake_stream(handle);

    if (copy->WidthInBytes > FAKE_CARRIED_BYTES || copy->Height * copy->Depth > 1 || !stream ||
        stream->context != fake_current || stream->capture)
        return false;

    void *bytes = malloc(copy->WidthInBytes);

    must(bytes);
    copy->srcDevice = (CUdeviceptr)memcpy(bytes, (const void *)copy->srcDevice, copy->WidthInBytes);
    work->effect = carried_run;
    return true;
}

static bool type_suits(CUmemorytype type, enum memory memory)
{
    return type == CU_MEMORYTYPE_UNIFIED ||
           (type == CU_MEMORYTYPE_HOST && memory != MEMORY_DEVICE) ||
           (type == CU_MEMORYTYPE_DEVICE && memory != MEMORY_PAGEABLE);
}

/* With pageable memory it is slower, and mostly blocks. */
static CUresult copy_submit(CUDA_MEMCPY3D copy, CUstream stream, bool blocking)
{
    size_t size_bytes = copy.WidthInBytes * copy.Height * copy.Depth;
    enum memory from, to;

    if (copy.srcXInBytes || copy.srcY || copy.srcZ || copy.dstXInBytes || copy.dstY || copy.dstZ)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!size_bytes)
        return CUDA_SUCCESS;
    if (copy.srcMemoryType == CU_MEMORYTYPE_HOST)
        copy.srcDevice = (CUdeviceptr)copy.srcHost;
    if (copy.dstMemoryType == CU_MEMORYTYPE_HOST)
        copy.dstDevice = (CUdeviceptr)copy.dstHost;
    if (!copy_is_sound(&copy, &from, &to) || !type_suits(copy.srcMemoryType, from) ||
        !type_suits(copy.dstMemoryType, to) ||
        (size_bytes > copy.WidthInBytes && MIN(copy.srcPitch, copy.dstPitch) < copy.WidthInBytes) ||
        (copy.Depth > 1 && MIN(copy.srcHeight, copy.dstHeight) < copy.Height))
        return CUDA_ERROR_INVALID_VALUE;

    struct work work = {.type = CU_GRAPH_NODE_TYPE_MEMCPY, .effect = copy_run, .copy = copy};

    fake_log("copy bytes=%zu%s", size_bytes, MIN(from, to) == MEMORY_PAGEABLE ? " pageable" : "");
    if (MIN(from, to) == MEMORY_PAGEABLE && !blocking)
        blocking = to != MEMORY_DEVICE || !upload_carry(&work, stream);
    return transfer_submit(stream, &work, size_bytes, MIN(from, to), blocking);
}

/* Of BYTES, between two ends whose types are HOST, DEVICE or UNIFIED. */
#define LINE(to_type, to, from_type, from, bytes)                                                  \
    ((CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_##from_type,                                   \
                     .srcHost = (const void *)(from),                                              \
                     .srcDevice = (CUdeviceptr)(from),                                             \
                     .dstMemoryType = CU_MEMORYTYPE_##to_type,                                     \
                     .dstHost = (void *)(to),                                                      \
                     .dstDevice = (CUdeviceptr)(to),                                               \
                     .WidthInBytes = (bytes),                                                      \
                     .Height = 1,                                                                  \
                     .Depth = 1})

DRIVER(cuMemcpyAsync, dst, src, ByteCount, hStream)
{
    return copy_submit(LINE(UNIFIED, p->dst, UNIFIED, p->src, p->ByteCount), p->hStream, false);
}

DRIVER(cuMemcpyHtoDAsync, dstDevice, srcHost, ByteCount, hStream)
{
    return copy_submit(LINE(DEVICE, p->dstDevice, HOST, p->srcHost, p->ByteCount), p->hStream,
                       false);
}

DRIVER(cuMemcpyDtoHAsync, dstHost, srcDevice, ByteCount, hStream)
{
    return copy_submit(LINE(HOST, p->dstHost, DEVICE, p->srcDevice, p->ByteCount), p->hStream,
                       false);
}

DRIVER(cuMemcpyHtoD, dstDevice, srcHost, ByteCount)
{
    return copy_submit(LINE(DEVICE, p->dstDevice, HOST, p->srcHost, p->ByteCount), NULL, true);
}

DRIVER(cuMemcpyDtoH, dstHost, srcDevice, ByteCount)
{
    return copy_submit(LINE(HOST, p->dstHost, DEVICE, p->srcDevice, p->ByteCount), NULL, true);
}

/* It acts as if it were on the legacy streams of all three contexts. */
DRIVER(cuMemcpyPeer, dstDevice, dstContext, srcDevice, srcContext, ByteCount)
{
    const CUstream own = fake_current->legacy;
    const CUstream peers[] = {p->srcContext->legacy, p->dstContext->legacy};

    for (size_t i = 0; i < LENGTH(peers); i++)
        fake_stream_queue(
            own, FAKE_NO_WORK,
            fake_marks_of(fake_stream_queue(peers[i], FAKE_NO_WORK, (index_array){0})));

    CUresult result =
        copy_submit(LINE(DEVICE, p->dstDevice, DEVICE, p->srcDevice, p->ByteCount), NULL, false);

    for (size_t i = 0; i < LENGTH(peers); i++)
        fake_stream_queue(peers[i], FAKE_NO_WORK, fake_marks_of(own->tail));
    return result;
}

DRIVER(cuMemcpy2DAsync, pCopy, hStream)
{
#define SAME(field) .field = p->pCopy->field
#define END(end)                                                                                   \
    SAME(end##XInBytes), SAME(end##Y), SAME(end##MemoryType), SAME(end##Host), SAME(end##Device),  \
        SAME(end##Pitch)
    const CUDA_MEMCPY3D copy = {END(src), END(dst), SAME(WidthInBytes), SAME(Height), .Depth = 1};

    return copy_submit(copy, p->hStream, false);
}

DRIVER(cuMemcpy3DAsync, pCopy, hStream)
{
    return copy_submit(*p->pCopy, p->hStream, false);
}

static enum memory set_memory(const CUDA_MEMSET_NODE_PARAMS *set)
{
    return fake_memory_at(set->dst, (set->height - 1) * set->pitch + set->width * set->elementSize);
}

static void set_run(struct work *work, struct stamp times)
{
    const CUDA_MEMSET_NODE_PARAMS *set = &work->set;

    (void)times;
    if (set_memory(set) < MEMORY_PINNED)
        fake_sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
    for (size_t y = 0; !fake_sticky && y < set->height; y++) {
        char *row = (char *)set->dst + y * set->pitch;

        if (set->elementSize == 1)
            memset(row, (int)set->value, set->width);
        for (size_t x = 0; set->elementSize > 1 && x < set->width; x++)
            memcpy(row + x * set->elementSize, &set->value, set->elementSize);
    }
}

static CUresult set_submit(CUDA_MEMSET_NODE_PARAMS set, CUstream stream, bool blocking)
{
    struct work work = {.type = CU_GRAPH_NODE_TYPE_MEMSET, .effect = set_run, .set = set};
    size_t row_bytes = set.width * set.elementSize;

    if (!row_bytes || !set.height)
        return CUDA_SUCCESS;
    if (set_memory(&set) < MEMORY_PINNED || (set.dst | set.pitch) % set.elementSize ||
        (set.height > 1 && set.pitch < row_bytes))
        return CUDA_ERROR_INVALID_VALUE;
    return transfer_submit(stream, &work, row_bytes * set.height, set_memory(&set), blocking);
}

#define SETS(bits, value)                                                                          \
    DRIVER(cuMemsetD##bits##Async, dstDevice, value, N, hStream)                                   \
    {                                                                                              \
        const CUDA_MEMSET_NODE_PARAMS set = {p->dstDevice, 0, p->value, sizeof p->value, p->N, 1}; \
                                                                                                   \
        return set_submit(set, p->hStream, false);                                                 \
    }                                                                                              \
    DRIVER(cuMemsetD2D##bits##Async, dstDevice, dstPitch, value, Width, Height, hStream)           \
    {                                                                                              \
        const CUDA_MEMSET_NODE_PARAMS set = {p->dstDevice,    p->dstPitch, p->value,               \
                                             sizeof p->value, p->Width,    p->Height};             \
                                                                                                   \
        return set_submit(set, p->hStream, false);                                                 \
    }

SETS(8, uc)
SETS(16, us)
SETS(32, ui)

DRIVER(cuMemsetD8, dstDevice, uc, N)
{
    const CUDA_MEMSET_NODE_PARAMS set = {p->dstDevice, 0, p->uc, sizeof p->uc, p->N, 1};

    return set_submit(set, NULL, set_memory(&set) == MEMORY_PINNED);
}
