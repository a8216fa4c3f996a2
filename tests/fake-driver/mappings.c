/* The virtual-memory calls. Physical memory is only its size: each mapping has its own bytes. */
#include <sys/mman.h>

#include "fake.h"

struct range {
    CUdeviceptr start, end;
};

static ARRAY(struct range) taken_at_start;

void fake_space_note_taken(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL, *rest;

    must(maps);
    for (size_t size = 0; getline(&line, &size, maps) > 0;) {
        CUdeviceptr start = strtoull(line, &rest, 16);

        fake_push(&taken_at_start, (struct range){start, strtoull(rest + 1, NULL, 16)});
    }
    free(line);
    fclose(maps);
}

/* The real driver never grants what was taken when it started, even once that is free. */
static CUdeviceptr hint_of(CUdeviceptr wanted, size_t size_bytes)
{
    array_each (range, &taken_at_start) {
        if (wanted < range->end && range->start < wanted + size_bytes)
            return 0;
    }
    return wanted;
}

static bool is_whole(size_t bytes)
{
    return !(bytes % FAKE_GRANULE_BYTES);
}

DRIVER(cuMemGetAllocationGranularity, granularity, prop, option)
{
    *p->granularity = FAKE_GRANULE_BYTES;
    return p->prop->type == CU_MEM_ALLOCATION_TYPE_PINNED ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER(cuMemAddressReserve, ptr, size, alignment, addr, flags)
{
    if (!p->size || !is_whole(p->size) || !is_whole(p->addr) || p->flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (!(*p->ptr = fake_space_reserve(hint_of(p->addr, p->size), p->size)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    fake_allocation_add(
        (struct allocation){.address = *p->ptr, .size_bytes = p->size, .source = SOURCE_RESERVED});
    return CUDA_SUCCESS;
}

DRIVER(cuMemAddressFree, ptr, size)
{
    const struct allocation *space = fake_allocation_at(p->ptr);

    if (!space || space->source != SOURCE_RESERVED || space->address != p->ptr ||
        space->size_bytes != p->size)
        return CUDA_ERROR_INVALID_VALUE;
    fake_allocation_remove(space);
    munmap((void *)p->ptr, p->size);
    return CUDA_SUCCESS;
}

DRIVER(cuMemCreate, handle, size, prop, flags)
{
    size_t *size_bytes = fake_new(sizeof *size_bytes);

    *size_bytes = p->size;
    *p->handle = (uintptr_t)size_bytes;
    return p->size && is_whole(p->size) && p->prop->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                   p->prop->location.type == CU_MEM_LOCATION_TYPE_DEVICE && !p->flags
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
}

DRIVER(cuMemRelease, handle)
{
    size_t *size_bytes = (size_t *)p->handle;

    if (!*size_bytes)
        return CUDA_ERROR_INVALID_VALUE;
    *size_bytes = 0;
    return CUDA_SUCCESS;
}

/* It maps all of the memory, within one reservation. */
DRIVER(cuMemMap, ptr, size, offset, handle, flags)
{
    const struct allocation *space = fake_allocation_at(p->ptr);

    if (p->offset || p->size != *(const size_t *)p->handle)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!space || space->source != SOURCE_RESERVED || !is_whole(p->ptr) || p->flags)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t at = 0; at < p->size; at += FAKE_GRANULE_BYTES) {
        if (fake_allocation_at(p->ptr + at) != space)
            return CUDA_ERROR_INVALID_VALUE;
    }
    fake_allocation_add(
        (struct allocation){.address = p->ptr, .size_bytes = p->size, .source = SOURCE_MAPPED});
    return CUDA_SUCCESS;
}

/* The range must be whole mappings. */
static CUresult mappings_visit(CUdeviceptr address, size_t size_bytes,
                               void (*visit)(struct allocation *))
{
    for (CUdeviceptr end = address + size_bytes; address < end;) {
        struct allocation *mapping = fake_allocation_at(address);

        if (!mapping || mapping->source != SOURCE_MAPPED || mapping->address != address ||
            mapping->size_bytes > end - address)
            return CUDA_ERROR_INVALID_VALUE;
        address += mapping->size_bytes;
        visit(mapping);
    }
    return CUDA_SUCCESS;
}

static void mapping_open(struct allocation *mapping)
{
    if (!mapping->memory)
        fake_space_open(mapping->address, mapping->size_bytes);
    mapping->memory = MEMORY_DEVICE;
}

static void mapping_close(struct allocation *mapping)
{
    mprotect((void *)mapping->address, mapping->size_bytes, PROT_NONE);
    fake_allocation_remove(mapping);
}

DRIVER(cuMemSetAccess, ptr, size, desc, count)
{
    if (p->count != 1 || p->desc->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        p->desc->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        return CUDA_ERROR_NOT_SUPPORTED;
    return mappings_visit(p->ptr, p->size, mapping_open);
}

DRIVER(cuMemGetAccess, flags, location, ptr)
{
    const struct allocation *mapping = fake_allocation_at(p->ptr);

    if (!mapping || mapping->source != SOURCE_MAPPED)
        return CUDA_ERROR_INVALID_VALUE;
    *p->flags =
        mapping->memory ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

DRIVER(cuMemUnmap, ptr, size)
{
    return mappings_visit(p->ptr, p->size, mapping_close);
}
