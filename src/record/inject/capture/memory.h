/* The program's allocations, and their contents. The caller keeps other threads out. */
#pragma once

#include "kernels/driver.h"
#include "record/inject/capture/chunk_writer.h"

struct allocation {
    uint64_t address;
    int64_t size_bytes;
    CUcontext context;     /* that made it */
    uint8_t kind;          /* enum region_kind */
    bool outlives_context; /* as what is mapped or comes from a pool does */
    bool mapped;           /* by cuMemMap(), which gives no access yet */
    bool registered;       /* pinned memory that the program allocated itself */
    bool unwritable;       /* and that may be mapped read-only, or be a device's */
    bool nccls; /* NCCL's own, whose changes no replay repeats, so that it has no `after` */

    /* During a capture. */
    bool used, written; /* of pinned memory: a captured op names it; one that may write it does */
    uint32_t module, name;
    const _Atomic bool *unloaded;      /* of a variable: whether its module is */
    struct spooled_blob before, after; /* the second is saved at the end, or when it is freed */
    int64_t freed_ns;                  /* or 0 */
    uint64_t spared_start, spared_end; /* once freed: around the bytes that are not in use again */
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
