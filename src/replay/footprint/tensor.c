#include "replay/footprint/tensor.h"

#include "base/number.h"

double tensor_extent_bytes(const struct tensor *tensor)
{
    double extent = (double)tensor->row_bytes;

    for (const struct axis *axis = tensor->axes; axis < tensor->axes + TENSOR_AXES; axis++)
        extent += axis->count ? (double)(axis->count - 1) * (double)axis->stride_bytes : 0;
    return extent;
}

static int axis_compare(const void *left, const void *right)
{
    const struct axis *a = left, *b = right;

    return a->stride_bytes != b->stride_bytes ? COMPARE(a->stride_bytes, b->stride_bytes)
                                              : COMPARE(a->count, b->count);
}

static void row_widen(struct tensor *tensor, struct axis axis)
{
    tensor->row_bytes += (axis.count - 1) * axis.stride_bytes;
}

void tensor_simplify(struct tensor *tensor)
{
    struct tensor old = *tensor;
    int kept = 0;

    *tensor = (struct tensor){.address = old.address, .row_bytes = old.row_bytes};
    qsort(old.axes, TENSOR_AXES, sizeof *old.axes, axis_compare);
    for (const struct axis *axis = old.axes; axis < old.axes + TENSOR_AXES; axis++) {
        if (axis->count > 1 && axis->stride_bytes <= tensor->row_bytes)
            row_widen(tensor, *axis);
        else if (axis->count > 1)
            tensor->axes[kept++] = *axis;
    }
}

static double rows_count(const struct tensor *tensor)
{
    double count = 1;

    for (int i = 0; i < TENSOR_AXES; i++)
        count *= (double)MAX(tensor->axes[i].count, 1);
    return count;
}

void mem_accesses_add_tensor(mem_access_array *mem_accesses, struct tensor tensor,
                             struct mem_access like)
{
    for (tensor_simplify(&tensor); rows_count(&tensor) > RANGE_LIMIT; tensor_simplify(&tensor)) {
        row_widen(&tensor, tensor.axes[0]);
        tensor.axes[0].count = 0;
        like.exact = false;
    }
    like.size_bytes = tensor.row_bytes;
    for (int64_t row = 0, count = (int64_t)rows_count(&tensor); row < count; row++) {
        like.address = tensor.address;
        for (int64_t i = 0, rest = row; rest; rest /= tensor.axes[i++].count)
            like.address += (uint64_t)(rest % tensor.axes[i].count * tensor.axes[i].stride_bytes);
        array_push(mem_accesses, like);
    }
}
