/* What NCCL's kernels do: which communicator, how many bytes, to whom, and in which buffers.
 *
 * NCCL puts an NVTX range around each of its calls, with a payload that gives all of this but the
 * buffers. It launches the kernel within that range; or for the calls of a group, within that of
 * ncclGroupEnd(). So a thread keeps its calls until then, and its launches are theirs. The buffers
 * come from nccl_interpose.c, where the program links NCCL as a shared library.
 *
 * All the functions are for the calling thread. */
#pragma once

#include "kernels/driver.h"
#include "record/inject/payloads.h"

struct local;

enum nccl_function {
    NCCL_ALL_REDUCE,
    NCCL_ALL_GATHER,
    NCCL_REDUCE_SCATTER,
    NCCL_ALL_TO_ALL,
    NCCL_BROADCAST,
    NCCL_REDUCE,
    NCCL_GATHER,
    NCCL_SCATTER,
    NCCL_SEND,
    NCCL_RECV,
    /* These move no data. */
    NCCL_GROUP_START,
    NCCL_GROUP_END,
    NCCL_COMM_INIT,
    NCCL_MEM_ALLOC,
    NCCL_OTHER,
};

/* What the program passed to NCCL, and what NCCL says of that communicator. */
struct nccl_arguments {
    uint64_t send, receive;
    CUstream stream; /* NULL if they were not seen */
    int32_t rank, ranks;
};

struct nccl_call {
    struct nccl_payload payload; /* with the rank and the size, where those are known */
    struct nccl_arguments arguments;
    uint32_t number;  /* in its communicator or direction, from 1; 0 if that is not known */
    uint8_t function; /* enum nccl_function */
};

/* The bytes that CALL reads at `arguments.send`, and those that it writes at `arguments.receive`;
 * -1 if that is not known. */
int64_t nccl_call_read_bytes(const struct nccl_call *call);
int64_t nccl_call_written_bytes(const struct nccl_call *call);

/* The calls that one launch serves: those among COUNT that have the communicator of the first. */
struct nccl_launch {
    const struct nccl_call *calls;
    uint32_t count; /* 0 if the launch is none of NCCL's, or cannot be told from another's */
};

static inline bool nccl_launch_has(const struct nccl_launch *launch, const struct nccl_call *call)
{
    return call->payload.communicator == launch->calls->payload.communicator &&
           call->payload.rank == launch->calls->payload.rank;
}

/* The calls behind a kernel that is being launched on STREAM, or for NULL on any. */
struct nccl_launch nccl_launch_of(const struct local *local, CUstream stream);

/* Writes what that kernel does, for the op that has CORRELATION, or those of a graph's NODE. */
void nccl_launch_write(struct local *local, CUstream stream, uint32_t correlation);
void nccl_node_write(uint64_t node);

/* For the ranges of NCCL's domain. DATA may be NULL. */
void nccl_range_begin(const char *name, const struct payload_data *data);
void nccl_range_end(const struct payload_data *data);

/* Gives the next range its call's ARGUMENTS; NULL once that call has returned. */
void nccl_arguments_set(const struct nccl_arguments *arguments);

/* Whether the allocation that is being made is one that NCCL keeps for itself. */
bool nccl_is_allocating(void);
