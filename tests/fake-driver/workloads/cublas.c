/* The part of cuBLAS that the workloads use: column-major matrix products, all in one type. Each is
 * a host function on its stream, so the driver orders and captures it like any other work. */
#include <assert.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <stdlib.h>

#include "workloads/formats.h"

struct operand {
    const void *data;
    int64_t down, across, batch; /* strides */
};

struct gemm {
    struct operand a, b, c;
    int m, n, k, batches;
    float alpha, beta;
    enum norm_type type;
    struct gemm *earlier;
};

struct cublasContext {
    CUstream stream;
    struct gemm *latest; /* All are kept, because a graph may run them again. */
};

const char *cublasGetStatusString(cublasStatus_t status)
{
    return status ? "a fake error" : "success";
}

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    *handle = calloc(1, sizeof **handle);
    return *handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    while (handle->latest) {
        struct gemm *gemm = handle->latest;

        handle->latest = gemm->earlier;
        free(gemm);
    }
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    handle->stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes)
{
    return handle && workspace && workspaceSizeInBytes ? CUBLAS_STATUS_SUCCESS
                                                       : CUBLAS_STATUS_INVALID_VALUE;
}

static struct operand operand_make(const void *data, cublasOperation_t operation, int leading,
                                   int64_t batch)
{
    return operation == CUBLAS_OP_N ? (struct operand){data, 1, leading, batch}
                                    : (struct operand){data, leading, 1, batch};
}

static size_t operand_index(const struct operand *operand, int batch, int row, int column)
{
    return batch * operand->batch + row * operand->down + column * operand->across;
}

static void gemm_element(const struct gemm *gemm, int batch, int row, int column)
{
    size_t a = operand_index(&gemm->a, batch, row, 0),
           b = operand_index(&gemm->b, batch, 0, column);
    size_t c = operand_index(&gemm->c, batch, row, column);
    double sum = 0;

    for (int i = 0; i < gemm->k; i++, a += gemm->a.across, b += gemm->b.down)
        sum += value_load(gemm->type, gemm->a.data, a) * value_load(gemm->type, gemm->b.data, b);
    sum *= gemm->alpha;
    if (gemm->beta != 0)
        sum += gemm->beta * value_load(gemm->type, gemm->c.data, c);
    value_store(gemm->type, (void *)gemm->c.data, c, sum);
}

static void gemm_run(void *data)
{
    const struct gemm *gemm = data;

    for (int batch = 0; batch < gemm->batches; batch++)
        for (int column = 0; column < gemm->n; column++)
            for (int row = 0; row < gemm->m; row++)
                gemm_element(gemm, batch, row, column);
}

static cublasStatus_t gemm_submit(cublasHandle_t handle, const struct gemm *gemm)
{
    struct gemm *kept = malloc(sizeof *kept);

    if (!kept)
        return CUBLAS_STATUS_ALLOC_FAILED;
    *kept = *gemm;
    kept->earlier = handle->latest;
    handle->latest = kept;
    return cuLaunchHostFunc(handle->stream, gemm_run, kept) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                            : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long strideA, const void *B,
                                          cudaDataType Btype, int ldb, long long strideB,
                                          const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo)
{
    struct gemm gemm = {.a = operand_make(A, transa, lda, strideA),
                        .b = operand_make(B, transb, ldb, strideB),
                        .c = operand_make(C, CUBLAS_OP_N, ldc, strideC),
                        .m = m,
                        .n = n,
                        .k = k,
                        .batches = batchCount,
                        .alpha = *(const float *)alpha,
                        .beta = *(const float *)beta,
                        .type = Ctype == CUDA_R_16F ? NORM_FP16 : NORM_FP32};

    assert(Atype == Ctype && Btype == Ctype);
    assert(computeType == CUBLAS_COMPUTE_32F && algo == CUBLAS_GEMM_DEFAULT);
    if (lda < (transa == CUBLAS_OP_N ? m : k) || ldb < (transb == CUBLAS_OP_N ? k : n) || ldc < m)
        return CUBLAS_STATUS_INVALID_VALUE;
    return gemm_submit(handle, &gemm);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo)
{
    return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B,
                                      Btype, ldb, 0, beta, C, Ctype, ldc, 0, 1, computeType, algo);
}
