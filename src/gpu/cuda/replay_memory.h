/* A capture's memory on a GPU, in a child process. Nothing is given back before that is stopped.
 *
 * Reading gigabytes from the trace is the slow part of a replay. So it is done on all cores, and
 * only once: what the steps change is put back from a copy on the GPU, if there is room for one. */
#pragma once

#include "kernels/driver.h"
#include "trace/capture/chunk_reader.h"

enum {
    /* On a GPU that is shared, each wait costs a time slice; so one serves many chunks. */
    BATCH_CHUNKS = 64
};

/* A chunk of a blob, and where it belongs here. */
struct chunk_place {
    CUdeviceptr address;
    uint32_t chunk; /* NONE for zeros */
    uint32_t size_bytes;
    bool continues; /* the same allocation holds the bytes before it, so one copy may span both */
};
typedef ARRAY(struct chunk_place) chunk_place_array;

/* Appends the chunks of BLOB, for ADDRESS on: the capture's pieces that are WANTED, or for NULL
 * all. */
void chunk_places_add(chunk_place_array *places, const struct capture *capture, uint32_t blob,
                      CUdeviceptr address, const bool *wanted);

struct replay_memory {
    const struct capture *capture;
    struct chunk_reader_pool *readers;
    CUdeviceptr *addresses;     /* where each region begins here */
    void **first_values;        /* for each variable that has no `before`, its module's */
    char *buffer;               /* pinned, for a batch of chunks */
    chunk_place_array changing; /* what the steps may change, as it was before them */
    bool shows_progress;
    CUdeviceptr backup; /* of those chunks, or 0 */
};

/* Maps the device regions of CAPTURE at their addresses, and allocates the pinned ones. Do this
 * before anything else takes addresses. */
int replay_memory_open(struct replay_memory *memory, const struct capture *capture,
                       struct error *err);

/* Finds the variables in the capture's loaded MODULES, and fills all memory. */
int replay_memory_fill(struct replay_memory *memory, const CUmodule *modules, struct error *err);

/* Where the program's ADDRESS is here; itself if it lies in no region that has moved. */
CUdeviceptr replay_memory_address(const struct replay_memory *memory, uint64_t address);

/* The rest need an idle GPU, and leave it so. */

/* Before any captured op has run: makes the copy, unless it would take over half of the free
 * memory. With ALL, and room for that, all memory is put back from now on, whatever the program
 * changed. */
int replay_memory_back_up(struct replay_memory *memory, bool all, struct error *err);

/* Puts back what the captured steps may have changed. */
int replay_memory_restore(const struct replay_memory *memory, struct error *err);

int replay_memory_upload(const struct replay_memory *memory, const chunk_place_array *places,
                         struct error *err);

/* Puts the memory that the checkpoints of CAPTURED_OP hold in its place. */
int replay_memory_load_checkpoints(const struct replay_memory *memory, uint32_t captured_op,
                                   struct error *err);
