/* Matrix products through cuBLAS, which is loaded on first use. Errors stick, as in gpu.h. */
#pragma once

#include "workloads/gpu.h"

/* Gives the stream a cuBLAS handle with scratch memory of its own, so that results do not depend on
 * what other streams do. Fails with STATUS_MISSING if the library is not found. */
void blas_attach(struct gpu_stream *stream);

/* A row-major matrix on the GPU, or a batch of them. Strides count elements. */
struct matrix {
    const void *data;
    int row_stride;
    int64_t batch_stride;
    bool transposed; /* the product reads it so */
};

static inline struct matrix matrix_transposed(struct matrix matrix)
{
    matrix.transposed = !matrix.transposed;
    return matrix;
}

/* out[rows][columns] = scale * a[rows][inner] * b[inner][columns], summed in fp32. */
struct product {
    struct matrix out, a, b;
    int rows, inner, columns;
    int batches;
    float scale;
    bool accumulate; /* add to `out` */
    bool half;       /* all three are fp16, not fp32 */
};

void blas_multiply(struct gpu_stream *stream, const struct product *product);

/* The product for out[rows][outputs] = x[rows][inputs] * weight[outputs][inputs]', in fp32. */
struct product product_linear(void *out, const void *x, const void *weight, int rows, int inputs,
                              int outputs);
