/* Memory of each kind. As in the real driver, small allocations are neighbours in one granule, and
 * the address of a freed one comes back. With FAKE_CUDA_MEMORY=heap, neither is so. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fake.h"

enum {
    ALIGNMENT_BYTES = 512,
    JUNK = 0xa5,
    JUNK_LIMIT_BYTES = 8 << 20, /* beyond it, junk would take too long */
    NAN_BYTE = 0xff,            /* in every floating-point type */
    NAN_LIMIT_BYTES = 16 << 20, /* a larger allocation, such as a workspace, is not filled */
};

static ARRAY(struct allocation *) allocations;

static size_t rounded_up(size_t size_bytes, size_t unit_bytes)
{
    return DIVIDE_UP(size_bytes, unit_bytes) * unit_bytes;
}

CUdeviceptr fake_space_reserve(CUdeviceptr hint, size_t size_bytes)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *space = mmap((void *)hint, size_bytes, PROT_NONE, flags, -1, 0);

    if (space == MAP_FAILED)
        return 0;
    if (!((CUdeviceptr)space % FAKE_GRANULE_BYTES))
        return (CUdeviceptr)space;
    munmap(space, size_bytes);
    space = mmap(NULL, size_bytes + FAKE_GRANULE_BYTES, PROT_NONE, flags, -1, 0);
    return space == MAP_FAILED ? 0 : rounded_up((CUdeviceptr)space, FAKE_GRANULE_BYTES);
}

void fake_space_open(CUdeviceptr address, size_t size_bytes)
{
    must(address && !mprotect((void *)address, size_bytes, PROT_READ | PROT_WRITE));
    memset((void *)address, JUNK, MIN(size_bytes, JUNK_LIMIT_BYTES));
}

static CUdeviceptr space_take(const struct allocation *wanted)
{
    static struct {
        CUdeviceptr next, end;
    } spares[MEMORY_DEVICE + 1][SOURCE_MAPPED];
    __auto_type spare = &spares[wanted->memory][wanted->source];
    size_t size_bytes = rounded_up(wanted->size_bytes, ALIGNMENT_BYTES);

    if (size_bytes > spare->end - spare->next) {
        size_t granules_bytes = rounded_up(size_bytes, FAKE_GRANULE_BYTES);

        spare->next = fake_space_reserve(0, granules_bytes);
        spare->end = spare->next + granules_bytes;
        fake_space_open(spare->next, granules_bytes);
        fake_allocation_add((struct allocation){
            .address = spare->next, .size_bytes = granules_bytes, .source = SOURCE_RESERVED});
    }
    spare->next += size_bytes;
    return spare->next - size_bytes;
}

struct allocation *fake_allocation_add(struct allocation allocation)
{
    struct allocation *added = fake_new(sizeof *added);

    *added = allocation;
    added->context = fake_current;
    if (!added->address)
        added->address = space_take(added);
    fake_push(&allocations, added);
    return added;
}

void fake_allocation_remove(const struct allocation *allocation)
{
    uint32_t kept = 0;

    array_each (one, &allocations) {
        if (*one != allocation)
            allocations.items[kept++] = *one;
    }
    allocations.count = kept;
}

struct allocation *fake_allocation_at(CUdeviceptr address)
{
    for (uint32_t i = allocations.count; i--;) {
        if (address - allocations.items[i]->address < allocations.items[i]->size_bytes)
            return allocations.items[i];
    }
    return NULL;
}

/* Only mappings may be crossed. */
enum memory fake_memory_at(CUdeviceptr address, size_t size_bytes)
{
    const struct allocation *first = fake_allocation_at(address), *last = first;

    if (!first)
        return address ? MEMORY_PAGEABLE : MEMORY_INVALID;
    while (address + size_bytes > last->address + last->size_bytes) {
        last = fake_allocation_at(last->address + last->size_bytes);
        if (!last || first->source != SOURCE_MAPPED || last->source != SOURCE_MAPPED ||
            !last->memory)
            return MEMORY_INVALID;
    }
    return first->memory;
}

static void leaks_check(void)
{
    array_each (one, &allocations) {
        if ((*one)->source == SOURCE_DRIVER) {
            fprintf(stderr, "fake driver: %zu bytes were never freed\n", (*one)->size_bytes);
            _exit(EXIT_FAILURE);
        }
    }
}

/* 0 if the host has too little. */
static CUdeviceptr heap_take(size_t size_bytes)
{
    static bool checks_leaks;
    void *memory;

    if (!checks_leaks)
        checks_leaks = !atexit(leaks_check);
    if (posix_memalign(&memory, ALIGNMENT_BYTES, size_bytes))
        return 0;
    if (size_bytes <= NAN_LIMIT_BYTES)
        memset(memory, NAN_BYTE, size_bytes);
    return (CUdeviceptr)memory;
}

static ARRAY(struct allocation) freed; /* stays empty with heap memory */

static CUresult allocate(CUdeviceptr *address, size_t size_bytes, enum memory memory)
{
    struct allocation wanted = {.size_bytes = size_bytes, .memory = memory};

    if (!fake_current || !size_bytes)
        return fake_current ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_CONTEXT;
    if (size_bytes > FAKE_MEMORY_BYTES ||
        (fake_heap_memory && !(wanted.address = heap_take(size_bytes))))
        return CUDA_ERROR_OUT_OF_MEMORY;
    array_each (old, &freed) {
        if (old->memory == memory && old->size_bytes >= size_bytes) {
            wanted.address = old->address;
            *old = freed.items[--freed.count];
            break;
        }
    }
    *address = fake_allocation_add(wanted)->address;
    return CUDA_SUCCESS;
}

/* NULL unless one that is in use begins at ADDRESS. */
static struct allocation *allocation_from(CUdeviceptr address, enum source source)
{
    struct allocation *one = fake_allocation_at(address);

    return one && one->address == address && one->source == source && !one->freed_on ? one : NULL;
}

static CUresult release(CUdeviceptr address, enum source source, bool pinned)
{
    const struct allocation *allocation = allocation_from(address, source);

    if (!allocation || (allocation->memory == MEMORY_PINNED) != pinned)
        return CUDA_ERROR_INVALID_VALUE;

    CUresult result = fake_context_drain(fake_current);

    if (result)
        return result;
    if (source == SOURCE_DRIVER && fake_heap_memory)
        free((void *)address);
    else if (source == SOURCE_DRIVER)
        fake_push(&freed, *allocation);
    fake_allocation_remove(allocation);
    return CUDA_SUCCESS;
}

DRIVER(cuMemAlloc, dptr, bytesize)
{
    return allocate(p->dptr, p->bytesize, MEMORY_DEVICE);
}

DRIVER(cuMemAllocManaged, dptr, bytesize, flags)
{
    return allocate(p->dptr, p->bytesize, MEMORY_MANAGED);
}

DRIVER(cuMemFree, dptr)
{
    return release(p->dptr, SOURCE_DRIVER, false);
}

DRIVER(cuMemHostAlloc, pp, bytesize, Flags)
{
    return allocate((CUdeviceptr *)p->pp, p->bytesize, MEMORY_PINNED);
}

DRIVER(cuMemFreeHost, p)
{
    return release((CUdeviceptr)p->p, SOURCE_DRIVER, true);
}

/* Only the allocations that fill their granules go. */
DRIVER(cuDevicePrimaryCtxReset, dev)
{
    fake_cupti_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, NULL);
    for (uint32_t i = allocations.count; i--;) {
        const struct allocation *one = allocations.items[i];

        if (one->source == SOURCE_DRIVER && !fake_heap_memory &&
            !(one->size_bytes % FAKE_GRANULE_BYTES)) {
            must(!mprotect((void *)one->address, one->size_bytes, PROT_NONE));
            fake_allocation_remove(one);
        }
    }
    return CUDA_SUCCESS;
}

/* It is taken for the last user's. */
DRIVER(cuDevicePrimaryCtxRelease, dev)
{
    fake_cupti_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, NULL);
    fake_sticky = CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return CUDA_SUCCESS;
}

DRIVER(cuMemHostRegister, p, bytesize, Flags)
{
    if (fake_memory_at((CUdeviceptr)p->p, p->bytesize) != MEMORY_PAGEABLE)
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    fake_allocation_add((struct allocation){.address = (CUdeviceptr)p->p,
                                            .size_bytes = p->bytesize,
                                            .memory = MEMORY_PINNED,
                                            .source = SOURCE_REGISTERED});
    return fake_current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

DRIVER(cuMemHostUnregister, p)
{
    return release((CUdeviceptr)p->p, SOURCE_REGISTERED, true);
}

DRIVER(cuMemHostGetDevicePointer, pdptr, p, Flags)
{
    *p->pdptr = (CUdeviceptr)p->p;
    return fake_memory_at(*p->pdptr, 1) == MEMORY_PINNED ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* A block comes back at once, but only to the stream that freed it. */
DRIVER(cuMemAllocAsync, dptr, bytesize, hStream)
{
    CUstream stream = fake_stream(p->hStream);

    if (!stream || stream->capture)
        return stream ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_INVALID_HANDLE;
    array_each (one, &allocations) {
        if ((*one)->freed_on == stream && (*one)->size_bytes >= p->bytesize) {
            (*one)->freed_on = NULL;
            *p->dptr = (*one)->address;
            return CUDA_SUCCESS;
        }
    }

    const struct allocation wanted = {
        .size_bytes = p->bytesize, .memory = MEMORY_DEVICE, .source = SOURCE_POOL};

    *p->dptr = fake_allocation_add(wanted)->address;
    return CUDA_SUCCESS;
}

DRIVER(cuMemFreeAsync, dptr, hStream)
{
    struct allocation *allocation = allocation_from(p->dptr, SOURCE_POOL);

    return allocation && (allocation->freed_on = fake_stream(p->hStream))
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
}

/* NULL for memory that the program does not have from the driver. */
static const struct allocation *allocation_in_use(CUdeviceptr address)
{
    const struct allocation *allocation = fake_allocation_at(address);

    return allocation && allocation->memory && !allocation->freed_on ? allocation : NULL;
}

DRIVER(cuMemGetAddressRange, pbase, psize, dptr)
{
    const struct allocation *allocation = allocation_in_use(p->dptr);

    if (allocation && p->pbase)
        *p->pbase = allocation->address;
    if (allocation && p->psize)
        *p->psize = allocation->size_bytes;
    return allocation ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

DRIVER(cuPointerGetAttribute, data, attribute, ptr)
{
    const struct allocation *one = allocation_in_use(p->ptr);

    if (!one)
        return CUDA_ERROR_INVALID_VALUE;
    switch (p->attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)p->data =
            one->memory == MEMORY_PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)p->data = one->memory == MEMORY_MANAGED;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)p->data = fake_gpu_of(one->context);
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)p->data = p->ptr;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)p->data = one->address;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)p->data = one->size_bytes;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}

/* It moves nothing, but takes its place on the stream. */
DRIVER(cuMemPrefetchAsync_v2, devPtr, count, location, flags, hStream)
{
    return fake_memory_at(p->devPtr, p->count) == MEMORY_MANAGED
               ? fake_submit(p->hStream, FAKE_NO_WORK, false)
               : CUDA_ERROR_INVALID_VALUE;
}
