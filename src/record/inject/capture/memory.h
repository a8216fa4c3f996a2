/* The program's allocations, and their contents. The caller keeps other threads out. */
#pragma once

#include "kernels/driver.h"
#include "record/inject/capture/hoard.h"

struct allocation {
    uint64_t address;
    int64_t size_bytes;
    CUcontext context;     /* that made it */
    uint8_t kind;          /* enum region_kind */
    bool outlives_context; /* as what is mapped or comes from a pool does */

    /* During a capture. */
    bool used, written; /* of pinned memory: a deed names it; one that may write it does */
    uint32_t module, name;
    const _Atomic bool *unloaded; /* of a variable: whether its module is */
    struct bundle before, after;
};
typedef ARRAY(struct allocation) allocation_array;

struct memory {
    allocation_array live; /* by address */
    /* What else a capture has met: freed allocations, those of graphs, and modules' variables. */
    allocation_array others;
    bool capturing;
};

/* Each returns -1 when out of memory. */
int memory_add(struct memory *memory, struct allocation allocation);
int memory_remove(struct memory *memory, uint64_t address, int64_t size_bytes);

/* The live allocation that holds ADDRESS, or NULL. */
struct allocation *memory_find(const struct memory *memory, uint64_t address);

/* Forgets all that a capture has added. */
void memory_settle(struct memory *memory);
