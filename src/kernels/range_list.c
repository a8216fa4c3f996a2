#include "kernels/range_list.h"

#include <assert.h>

#include "base/embed.h"
#include "base/number.h"

extern const char ranges_fatbin[];
EMBED(ranges_fatbin, "ranges.fatbin");

enum {
    RANGE_LIMIT_BYTES = 1 << 20,
    BLOCK_BYTES = 64 << 10, /* that one block is given of a range of average size */
};

int range_list_add(struct range_list *list, uint64_t address, uint64_t other, int64_t size_bytes,
                   uint32_t slot)
{
    for (int64_t done = 0; done < size_bytes; done += RANGE_LIMIT_BYTES) {
        struct gpu_range range = {address + (uint64_t)done, other + (uint64_t)done,
                                  (uint32_t)MIN(size_bytes - done, RANGE_LIMIT_BYTES), slot};

        if (array_try_push(&list->ranges, range))
            return -1;
    }
    return 0;
}

static int kernels_load(struct range_list *list, struct error *err)
{
    static const char *const names[] = {"weir_ranges_hash", "weir_ranges_copy",
                                        "weir_ranges_poison"};
    CUmodule module;

    if (CU(err, cuModuleLoadData, &module, ranges_fatbin))
        return -1;
    for (int i = RANGE_KERNELS; i--;)
        if (CU(err, cuModuleGetFunction, &list->kernels[i], module, names[i]))
            return -1;
    return 0;
}

static size_t ranges_bytes(const struct range_list *list)
{
    return list->ranges.count * sizeof *list->ranges.items;
}

/* It doubles, so that a list which grows is seldom moved. */
static int room_make(struct range_list *list, size_t size_bytes, struct error *err)
{
    if (size_bytes <= list->room_bytes)
        return 0;
    if (list->room_bytes && CU(err, cuMemFree, list->on_gpu))
        return -1;
    list->room_bytes = 0;
    if (CU(err, cuMemAlloc, &list->on_gpu, 2 * size_bytes))
        return -1;
    list->room_bytes = 2 * size_bytes;
    return 0;
}

int range_list_upload(struct range_list *list, uint32_t sum_count, CUstream stream,
                      struct error *err)
{
    list->sum_count = sum_count;
    if ((!list->kernels[0] && kernels_load(list, err)) ||
        room_make(list, ranges_bytes(list) + sum_count * sizeof(uint64_t), err) ||
        (list->ranges.count && CU(err, cuMemcpyAsync, list->on_gpu, (CUdeviceptr)list->ranges.items,
                                  ranges_bytes(list), stream)))
        return -1;
    return range_list_collect(list, NULL, stream, err);
}

int range_list_launch(const struct range_list *list, enum range_kernel kernel, uint32_t first,
                      uint32_t end, CUstream stream, struct error *err)
{
    struct range_arguments arguments = {list->on_gpu + first * sizeof(struct gpu_range),
                                        list->on_gpu + ranges_bytes(list)};
    uint64_t size_bytes = 0;

    assert(first <= end && end <= list->ranges.count);
    if (first == end)
        return 0;
    for (uint32_t i = first; i < end; i++)
        size_bytes += list->ranges.items[i].size_bytes;
    return CU(err, cuLaunchKernel, list->kernels[kernel], end - first,
              (unsigned)(size_bytes / (end - first) / BLOCK_BYTES + 1), 1, RANGE_THREADS, 1, 1, 0,
              stream, (void *[]){&arguments}, NULL);
}

int range_list_collect(const struct range_list *list, uint64_t *sums, CUstream stream,
                       struct error *err)
{
    CUdeviceptr on_gpu = list->on_gpu + ranges_bytes(list);
    size_t size_bytes = list->sum_count * sizeof *sums;

    if (size_bytes &&
        ((sums && CU(err, cuMemcpyAsync, (CUdeviceptr)sums, on_gpu, size_bytes, stream)) ||
         CU(err, cuMemsetD8Async, on_gpu, 0, size_bytes, stream)))
        return -1;
    return CU(err, cuStreamSynchronize, stream);
}
