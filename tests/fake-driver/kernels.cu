/* weir's own kernels and the test programs', compiled for the CPU. Their threads run one after
 * another. */
#include <stdint.h>
#include <string.h>

#include <utility>

#include "base/embed.h"
#include "kernels.h"

#define __global__
#define __device__
#define __constant__
#define __half uint16_t

template <typename T> static T load(const T *from)
{
    return *static_cast<T *>(fake_access(from, sizeof(T), FAKE_READ));
}

template <typename T> static void store(T *to, T value)
{
    *static_cast<T *>(fake_access(to, sizeof(T), FAKE_WRITE)) = value;
}

template <typename T> static T add(T *to, T value)
{
    T *sum = static_cast<T *>(fake_access(to, sizeof(T), FAKE_ATOMIC));

    return std::exchange(*sum, *sum + value);
}

#define GLOBAL(name) static_cast<decltype(+name)>(fake_global(#name))
#define dawdle() /* blocks run in random order */
#define __ffs __builtin_ffs
#define atomicAdd(to, value) __sync_fetch_and_add(to, value)
#define atomicOr(to, value) __sync_fetch_and_or(to, value)
#define atomicCAS(to, old, value) __sync_val_compare_and_swap(to, old, value)

#include "kernels/marks.cu"
#include "kernels/patches.cu"
#include "kernels/ranges.cu"
#include "kernels/workloads/workload_args.h"
#include "programs/graphed.cu"
#include "programs/toy.cu"
#include "tiles.cuh"

#include "programs/accesses.cu"

/* As in kernels/workloads/workload.cu, with accesses that a patch can see. */
static void dag_node(dag_node_args args)
{
    const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;

    if (i < args.count)
        store(args.out + i,
              dag_word(args.salt, i, args.a ? load(args.a + i) : 0, args.b ? load(args.b + i) : 0));
}

namespace three
{
#define FACTOR 3
#include "programs/times.cu"
#undef FACTOR
} // namespace three

namespace five
{
#define FACTOR 5
#include "programs/times.cu"
} // namespace five

extern "C" {
EMBED(times3_fatbin, "times3.fatbin");
extern const char times3_fatbin[];
}

template <typename... Types, size_t... I>
static void apply(void (*kernel)(Types...), void **arguments, std::index_sequence<I...>)
{
    kernel(*static_cast<Types *>(arguments[I])...);
}

template <typename... Types> static void apply(void (*kernel)(Types...), void **arguments)
{
    apply(kernel, arguments, std::index_sequence_for<Types...>());
}

template <auto kernel> static void code(void **arguments)
{
    apply(kernel, arguments);
}

/* clang-format off */
#define WEIR_KERNELS(X) \
    X(weir_marks_collect) X(weir_marks_clear) X(weir_outputs_save) X(weir_outputs_restore) \
    X(weir_outputs_poison) X(weir_outputs_judge) X(weir_outputs_compare) \
    X(weir_ranges_hash) X(weir_ranges_copy) X(weir_ranges_poison)
/* clang-format on */
#define KERNEL(name) {#name, code<name>},

fake_code *fake_code_find(const char *name, const void *cubin, size_t size_bytes)
{
    static const struct {
        const char *name;
        fake_code *code;
    } kernels[] = {TOY_KERNELS(KERNEL) ACCESS_KERNELS(KERNEL) GRAPHED_KERNELS(KERNEL)
                       WEIR_KERNELS(KERNEL) KERNEL(dag_node)};

    if (!strcmp(name, TIMES_NAME))
        return memmem(times3_fatbin, times3_fatbin_end - times3_fatbin, cubin, size_bytes)
                   ? code<three::times>
                   : code<five::times>;
    for (const auto &kernel : kernels) {
        if (!strcmp(name, kernel.name))
            return kernel.code;
    }
    return nullptr;
}

fake_patch *fake_patch_find(const char *name)
{
    return strcmp(name, "weir_patch_access") ? nullptr : weir_patch_access;
}
