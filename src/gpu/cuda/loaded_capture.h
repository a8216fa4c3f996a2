/* A capture set up on a GPU, in a child process (base/child.h): its memory, at the program's
 * addresses where it must be, and its code. Nothing is given back before the child is stopped.
 *
 * The parent has checked room_is_free() (gpu/room.h). All functions need the context that was
 * current at loaded_capture_open(). */
#pragma once

#include "kernels/driver.h"
#include "model/graph/graph.h"
#include "trace/capture/capture.h"

struct loaded_capture;

/* Maps the memory of TRACE's capture, loads its modules and functions, and fills the memory as it
 * was before the captured steps. With GRAPH, which may be NULL, the captured ops follow its
 * relocations.
 */
struct loaded_capture *loaded_capture_open(const struct trace *trace, const struct graph *graph,
                                           struct error *err);

/* As replay_memory_back_up(), which makes the next function quick. */
int loaded_capture_back_up(struct loaded_capture *loaded, bool all, struct error *err);

/* Puts back what the captured steps may have changed. The GPU must be idle, and is afterwards. */
int loaded_capture_restore(struct loaded_capture *loaded, struct error *err);

/* How a captured op is launched, beyond what was captured. All zeros launch it in plain stream
 * order. */
struct launch_options {
    int priority;
    bool overlapped; /* a kernel may start before the previous one ends */
    bool pinned;     /* a pageable copy uses pinned memory, as it must in a graph */
};

/* Launches the captured op at INDEX, which is not opaque. Several threads may do so at once. */
int loaded_capture_launch(const struct loaded_capture *loaded, uint32_t index, CUstream stream,
                          struct launch_options options, struct error *err);

/* Runs the captured ops before END on one stream, as far as they are not opaque, and waits for
 * them. */
int loaded_capture_run(const struct loaded_capture *loaded, uint32_t end, struct error *err);

/* The loaded module or function at an index of the capture. */
CUmodule loaded_capture_module(const struct loaded_capture *loaded, uint32_t module);
CUfunction loaded_capture_function(const struct loaded_capture *loaded, uint32_t function);

/* Where the capture's REGION begins here; 0 for a foreign one. */
CUdeviceptr loaded_capture_region_address(const struct loaded_capture *loaded, uint32_t region);

/* Where CAPTURED_OP finds what the program had at ADDRESS. Shortens *SIZE_BYTES to what lies there
 * in one piece, as far as relocations go. */
CUdeviceptr loaded_capture_locate(const struct loaded_capture *loaded, uint32_t captured_op,
                                  uint64_t address, int64_t *size_bytes);

/* Its memory (gpu/cuda/replay_memory.h). */
const struct replay_memory *loaded_capture_memory(const struct loaded_capture *loaded);
