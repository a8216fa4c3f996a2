#include "workloads/blas.h"

#include <cublas_v2.h>
#include <dlfcn.h>
#include <pthread.h>

#define QUOTE(text) #text
#define TEXT_OF(macro) QUOTE(macro)
#define LIBRARY "libcublas.so." TEXT_OF(CUBLAS_VER_MAJOR)

enum {
    WORKSPACE_BYTES = 32 << 20 /* what cuBLAS wants on Hopper */
};

#define FUNCTIONS(X)                                                                               \
    X(cublasCreate_v2)                                                                             \
    X(cublasDestroy_v2)                                                                            \
    X(cublasGemmEx)                                                                                \
    X(cublasGemmStridedBatchedEx)                                                                  \
    X(cublasGetStatusString)                                                                       \
    X(cublasSetStream_v2)                                                                          \
    X(cublasSetWorkspace_v2)

static struct {
#define MEMBER(function) __typeof__(function) *(function);
    FUNCTIONS(MEMBER)
    struct error failure;
} blas;

static void library_load(void)
{
    static const char *const paths[] = {LIBRARY, CUDA_ROOT "/lib64/" LIBRARY,
                                        CUDA_ROOT "/lib/" LIBRARY,
                                        "/usr/local/cuda/lib64/" LIBRARY};
    void *library = NULL;

    for (size_t i = 0; i < LENGTH(paths) && !library; i++)
        library = dlopen(paths[i], RTLD_NOW);
    if (!library) {
        error_set(&blas.failure, STATUS_MISSING,
                  "cannot load " LIBRARY ": put its folder in LD_LIBRARY_PATH (%s)", dlerror());
        return;
    }
#define FIND(function)                                                                             \
    blas.function = dlsym(library, #function);                                                     \
    if (!blas.function)                                                                            \
        error_set(&blas.failure, STATUS_MISSING, LIBRARY " lacks " #function);
    FUNCTIONS(FIND)
}

static int status_check(struct workload_gpu *gpu, const char *function, cublasStatus_t status)
{
    return status ? error_set(gpu->err, STATUS_MISSING, "%s failed: %s", function,
                              blas.cublasGetStatusString(status))
                  : 0;
}

#define BLAS(gpu, function, ...)                                                                   \
    (gpu_status(gpu) ? error_result() : status_check(gpu, #function, blas.function(__VA_ARGS__)))

static void handle_release(void *handle)
{
    blas.cublasDestroy_v2(handle);
}

void blas_attach(struct gpu_stream *stream)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct workload_gpu *gpu = stream->gpu;
    void *workspace = gpu_memory(gpu, WORKSPACE_BYTES);
    cublasHandle_t handle;

    if (!workspace)
        return;
    pthread_once(&once, library_load);
    if (blas.failure.status)
        *gpu->err = blas.failure;
    if (BLAS(gpu, cublasCreate_v2, &handle))
        return;
    stream->blas = gpu_own(gpu, handle, handle_release);
    /* In this order: setting the stream forgets the workspace. */
    BLAS(gpu, cublasSetStream_v2, handle, stream->handle);
    BLAS(gpu, cublasSetWorkspace_v2, handle, workspace, WORKSPACE_BYTES);
}

static cublasOperation_t operation_of(const struct matrix *matrix)
{
    return matrix->transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

void blas_multiply(struct gpu_stream *stream, const struct product *product)
{
    /* cuBLAS is column-major, and so sees each matrix transposed: it computes out' = b' * a'. */
    const struct matrix *left = &product->b, *right = &product->a, *out = &product->out;
    cudaDataType type = product->half ? CUDA_R_16F : CUDA_R_32F;
    float keep = product->accumulate;

    if (product->batches == 1)
        BLAS(stream->gpu, cublasGemmEx, stream->blas, operation_of(left), operation_of(right),
             product->columns, product->rows, product->inner, &product->scale, left->data, type,
             left->row_stride, right->data, type, right->row_stride, &keep, (void *)out->data, type,
             out->row_stride, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    else
        BLAS(stream->gpu, cublasGemmStridedBatchedEx, stream->blas, operation_of(left),
             operation_of(right), product->columns, product->rows, product->inner, &product->scale,
             left->data, type, left->row_stride, left->batch_stride, right->data, type,
             right->row_stride, right->batch_stride, &keep, (void *)out->data, type,
             out->row_stride, out->batch_stride, product->batches, CUBLAS_COMPUTE_32F,
             CUBLAS_GEMM_DEFAULT);
}

struct product product_linear(void *out, const void *x, const void *weight, int rows, int inputs,
                              int outputs)
{
    return (struct product){.out = {.data = out, .row_stride = outputs},
                            .a = {.data = x, .row_stride = inputs},
                            .b = {.data = weight, .row_stride = inputs, .transposed = true},
                            .rows = rows,
                            .inner = inputs,
                            .columns = outputs,
                            .batches = 1,
                            .scale = 1};
}
