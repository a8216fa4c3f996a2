/* Checks of weir-workload's kernels against float64 references, on a GPU or on the fake driver.
 * A check goes on after a mismatch, so that one run names all that is wrong. */
#pragma once

#include "base/random.h"
#include "formats.h"
#include "workloads/gpu.h"

struct check {
    struct workload_gpu gpu;
    struct random random;
    bool thorough; /* adds cases that are too slow to emulate */
    int passed, failed;
};

void check_norm(struct check *check);
void check_train(struct check *check);
void check_decode(struct check *check);

/* Counts a result, and describes it if it is not GOOD. Write comparisons so that NaN fails. */
void check_expect(struct check *check, bool good, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Zeroed host memory that belongs to the GPU. Aborts after any error. */
void *check_memory(struct check *check, size_t count, size_t item_bytes);

/* Evenly spread from -1 to 1. */
double check_random(struct check *check);

/* Waits for STREAM, and returns COUNT values of TYPE from the GPU, in check_memory(). */
double *check_download(struct check *check, struct gpu_stream *stream, enum norm_type type,
                       const void *from, size_t count);

/* Parts of the reference models. */

/* out = weight * x + bias, for weight[outputs][inputs]. BIAS may be NULL. */
void reference_linear(double *out, const double *x, const double *weight, const double *bias,
                      int inputs, int outputs);

struct row_statistics {
    double mean, rstd;
};

/* BIAS may be NULL. */
struct row_statistics reference_norm(double *out, enum norm_kind kind, const double *x,
                                     const double *gain, const double *bias, int hidden,
                                     double epsilon);

/* One query's attention to COUNT keys and values, which are STRIDE apart. */
void reference_attend(double *out, const double *q, const double *keys, const double *values,
                      size_t stride, int count, int width);
