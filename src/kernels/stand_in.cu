/* Kernels that take another's place: they hold its room on the SMs for its time, and do nothing. */
#include "kernels/stand_in.h"
#include "kernels/timer.cuh"

/* A longer step of the timer means that another process had the GPU. */
constexpr int64_t PREEMPTED_NS = 10000;

/* A warp that only spins can starve the others on its SM, so far from its end it sleeps. */
constexpr int64_t SLEEP_MARGIN_NS = 3000;
constexpr unsigned SLEEP_NS = 250;

/* An arrival flag holds the time in units of this, and wraps. */
constexpr int64_t ARRIVAL_NS = 1024;

/* Registers that a kernel needs besides its ballast. */
constexpr int WORKING_REGISTERS = 8;

/* Never runs. The compiler gives a kernel only the registers that some path through it needs. */
template <int COUNT> __device__ void ballast_carry(volatile uint32_t *words)
{
    uint32_t kept[COUNT];

#pragma unroll
    for (int i = 0; i < COUNT; i++)
        kept[i] = words[i];
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        words[i] = kept[COUNT - 1 - i];
}

/* Matters only in a launch that may overlap its predecessor. A stand-in lets such a successor in
 * only as it ends, like most kernels: sooner, that would take the SMs from other streams. */
__device__ void predecessor_await()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* Returns the time from which to hold. The last peer may have arrived long before it is seen,
 * while this process was preempted. */
__device__ int64_t peers_await(const stand_in_arguments &arguments, int64_t since_ns)
{
    auto *arrivals = reinterpret_cast<volatile uint32_t *>(arguments.barrier);
    auto *gave_up = reinterpret_cast<volatile uint32_t *>(arguments.gave_up);
    uint32_t own = (uint32_t)(since_ns / ARRIVAL_NS) | 1;
    int32_t last = 0;

    arrivals[arguments.arrival] = own;
    __threadfence_system();
    for (uint32_t peer = 0; peer < arguments.arrivals; peer++) {
        uint32_t arrival = own;

        while (peer != arguments.arrival && !(arrival = arrivals[peer]) && !*gave_up) {
            if ((uint64_t)(timer_now_ns() - since_ns) > (uint64_t)arguments.patience_ns)
                *gave_up = 1;
        }
        last = max(last, (int32_t)(arrival - own));
    }

    int64_t now_ns = timer_now_ns();

    return arguments.wall_clock ? min(since_ns + last * ARRIVAL_NS, now_ns) : now_ns;
}

/* Returns the time at which it ended. A real kernel makes no headway while it is preempted, so
 * such time counts only by the wall clock; but every step of the timer counts for something, so
 * this ends. */
__device__ int64_t hold(const stand_in_arguments &arguments, int64_t since_ns)
{
    uint64_t longest_step_ns = arguments.wall_clock ? INT64_MAX : PREEMPTED_NS;

    for (int64_t left_ns = arguments.hold_ns; left_ns > 0;) {
        if (left_ns > SLEEP_MARGIN_NS)
            __nanosleep(SLEEP_NS);

        int64_t now_ns = timer_now_ns();

        left_ns -= (uint64_t)(now_ns - since_ns) < longest_step_ns ? now_ns - since_ns : 1;
        since_ns = now_ns;
    }
    return since_ns;
}

/* Blocks are dispatched in order and hold for equal times, so two plain stores time the grid. */
__device__ void block_lead(const stand_in_arguments &arguments)
{
    auto *stamps = reinterpret_cast<stamp *>(arguments.stamp);
    bool first = blockIdx.x == 0, last = blockIdx.x == gridDim.x - 1;
    int64_t start_ns = timer_now_ns(), since_ns = start_ns;
    unsigned long long launch = 0;

    /* Asked for now and used after the hold, which hides the latency. */
    if (arguments.repeated && (first || last))
        launch = atomicAdd(reinterpret_cast<unsigned long long *>(stamps) + !first, 1);
    if (arguments.arrivals)
        since_ns = peers_await(arguments, start_ns);

    int64_t end_ns = hold(arguments, since_ns);

    stamps += arguments.repeated + launch;
    if (first)
        stamps->start_ns = start_ns;
    if (last)
        stamps->end_ns = end_ns;
}

template <int REGISTERS> __device__ void stand_in(const stand_in_arguments &arguments)
{
    predecessor_await();
    if (arguments.hold_ns < 0)
        ballast_carry<REGISTERS - WORKING_REGISTERS>(reinterpret_cast<uint32_t *>(arguments.stamp));
    else if (threadIdx.x == 0)
        block_lead(arguments);
    __syncthreads(); /* the other warps keep their places, asleep */
}

#define STAND_IN(registers)                                                                        \
    extern "C" __global__ void __maxnreg__(registers)                                              \
        weir_stand_in_##registers(stand_in_arguments arguments)                                    \
    {                                                                                              \
        stand_in<registers>(arguments);                                                            \
    }
STAND_IN_REGISTERS(STAND_IN)
