/* Copying allocations into the chunk file. The captured context must be current, and its GPU idle.
 */
#pragma once

#include "record/inject/capture/memory.h"

enum snapshot_time {
    SNAPSHOT_BEFORE,
    SNAPSHOT_AFTER
};

/* Whether ALLOCATION can be replayed on the GPU of CONTEXT. */
static inline bool allocation_is_ours(const struct allocation *allocation, CUcontext context)
{
    return allocation->kind == REGION_PINNED ||
           (allocation->kind != REGION_FOREIGN && allocation->context == context);
}

/* Saves one allocation's contents, unless it is not CONTEXT's. One that the driver cannot read is
 * left without them. */
int snapshot_one(struct allocation *allocation, enum snapshot_time when, CUcontext context,
                 struct error *err);

/* Saves all live ones and the modules' variables, and tells the user what that takes. */
int snapshot_all(struct memory *memory, enum snapshot_time when, CUcontext context,
                 struct error *err);

/* The size of the live allocations that are CONTEXT's. */
int64_t snapshot_size_bytes(const struct memory *memory, CUcontext context);

/* CHUNK_BYTES of an allocation, or what is left of it. */
struct chunk_hash {
    uint64_t address, hash;
    uint32_t size_bytes;
    bool opens_allocation;
};
typedef ARRAY(struct chunk_hash) chunk_hash_array;

/* Appends the chunks of CONTEXT's live device memory, by address. The GPU hashes them. */
int snapshot_hash(chunk_hash_array *hashes, const struct memory *memory, CUcontext context,
                  struct error *err);

/* After that, saves a part of one allocation in the empty CONTENTS, which stays so if the driver
 * cannot read it. */
int snapshot_range(struct spooled_blob *contents, uint64_t address, int64_t size_bytes,
                   struct error *err);

/* CONTEXT has been destroyed, and its handle may come back. */
void snapshot_forget(CUcontext context);
