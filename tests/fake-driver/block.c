/* Runs the threads of a block as fibers, for kernels with barriers and warp shuffles. They switch
 * with the compiler's own jumps, because swapcontext() makes a system call each time. */
#include <assert.h>
#include <ucontext.h>

#include "fake.h"

/* Callers must assume nothing about such a function, such as which registers it leaves alone. */
#if __has_attribute(noipa)
#define SWITCHES __attribute__((noipa))
#else
#define SWITCHES __attribute__((noinline))
#endif

enum {
    WARP = 32,
    THREADS_MAX = 1024,
    STACK_BYTES = 64 << 10,
    JUMP_WORDS = 5
};
enum state {
    RUNNABLE,
    AT_BARRIER,
    FINISHED
};

static struct fiber {
    void *jump[JUMP_WORDS];
    void *stack; /* NULL until it first runs */
    enum state state;
    unsigned shuffles;
    uint32_t offered[2]; /* in turn, as a thread can be one shuffle ahead of another */
} fibers[THREADS_MAX], *current;

static void *scheduler[JUMP_WORDS];
static fake_code *block_code;
static void **block_arguments;

SWITCHES static void jump_to(void **target)
{
    __builtin_longjmp(target, 1);
}

SWITCHES static void fiber_yield(enum state state)
{
    current->state = state;
    if (!__builtin_setjmp(current->jump))
        jump_to(scheduler);
}

static void fiber_main(void)
{
    for (;;) {
        block_code(block_arguments);
        fiber_yield(FINISHED);
    }
}

SWITCHES static void fiber_start(void)
{
    ucontext_t context;

    current->stack = fake_new(STACK_BYTES);
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = current->stack, .ss_size = STACK_BYTES};
    context.uc_link = NULL;
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

SWITCHES static void fiber_resume(void)
{
    if (__builtin_setjmp(scheduler))
        return;
    if (!current->stack)
        fiber_start();
    jump_to(current->jump);
}

/* Returns the state that its threads end in. The kernels keep a warp together at every shuffle and
 * barrier, as their full masks promise. */
static enum state warp_run(unsigned first)
{
    while (fibers[first].state == RUNNABLE)
        for (unsigned thread = first; thread < first + WARP; thread++) {
            threadIdx = fake_index_at(blockDim, thread);
            current = &fibers[thread];
            fiber_resume();
            assert(current->state == fibers[first].state);
        }
    return fibers[first].state;
}

void fake_block_run(fake_code *code, void **arguments)
{
    unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    enum state state;

    assert(threads % WARP == 0 && threads <= THREADS_MAX);
    block_code = code;
    block_arguments = arguments;
    do {
        for (unsigned thread = 0; thread < threads; thread++) {
            fibers[thread].state = RUNNABLE;
            fibers[thread].shuffles = 0;
        }
        state = warp_run(0);
        for (unsigned first = WARP; first < threads; first += WARP) {
            enum state other = warp_run(first);

            assert(other == state); /* all threads reach a barrier, or none */
        }
    } while (state == AT_BARRIER);
}

void fake_block_barrier(void)
{
    fiber_yield(AT_BARRIER);
}

uint32_t fake_warp_shuffle(uint32_t value, unsigned lane_mask)
{
    unsigned turn = current->shuffles++ % 2;

    current->offered[turn] = value;
    fiber_yield(RUNNABLE);
    return fibers[(current - fibers) ^ lane_mask].offered[turn];
}
