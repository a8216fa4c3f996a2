/* An NCCL without peers, for the fake driver. It has the ranges, payloads, launches and events of
 * NCCL 2.28, and its binary interface for the calls that move data.
 *
 * Each communicator of a group gets one kernel, which doubles the first call's input into its
 * output. A send goes to NCCL's own memory, and a receive comes from there. Elements are bytes. */
#pragma once

#include <cuda.h>

typedef struct communicator *ncclComm_t;

/* The ranks of a communicator agree on its ID; those of a split are consecutive or STRIDE apart. */
int ncclCommInitRank(ncclComm_t *made, int ranks, uint64_t id, int rank);
int ncclCommSplit(ncclComm_t parent, int ranks, int stride, ncclComm_t *made);
int ncclCommUserRank(ncclComm_t communicator, int *rank);
int ncclCommCount(ncclComm_t communicator, int *ranks);
int ncclMemAlloc(CUdeviceptr *address, size_t size_bytes);

int ncclGroupStart(void);
int ncclGroupEnd(void);

int ncclAllReduce(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op,
                  ncclComm_t communicator, CUstream stream);
int ncclReduceScatter(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op,
                      ncclComm_t communicator, CUstream stream);
int ncclAllGather(CUdeviceptr from, CUdeviceptr to, size_t count, int type, ncclComm_t communicator,
                  CUstream stream);
int ncclBroadcast(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int root,
                  ncclComm_t communicator, CUstream stream);
int ncclSend(CUdeviceptr from, size_t count, int type, int peer, ncclComm_t communicator,
             CUstream stream);
int ncclRecv(CUdeviceptr to, size_t count, int type, int peer, ncclComm_t communicator,
             CUstream stream);
