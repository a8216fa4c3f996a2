/* The arguments of weir-workload's kernels. This is read as C and as CUDA.
 *
 * Pointers are device addresses, and matrices are row-major. Each kernel says how it is launched:
 * with a thread for each element, or with a warp or a block for each row. None uses atomics, so all
 * repeat bit for bit. */
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define EVERYWHERE __host__ __device__
#else
#define EVERYWHERE
#endif

#ifdef __cplusplus
typedef __half fp16;
#else
typedef uint16_t fp16;
#endif

/* Scrambles bits. No two values give the same result. */
EVERYWHERE static inline uint32_t bits_mix(uint32_t bits)
{
    bits = (bits ^ bits >> 16) * 0x7feb352dU;
    bits = (bits ^ bits >> 15) * 0x846ca68bU;
    return bits ^ bits >> 16;
}

/* By element. Fills whichever of the two arrays is not NULL. */
struct fill_normal_args {
    float *floats;
    fp16 *halves;
    int64_t count;
    float mean, deviation;
    uint32_t seed;
};

/* Training. Row r holds position r / batch of sequence r % batch. Gradients of parameters are added
 * to what is there. */

/* By element of `out`. */
struct embed_args {
    float *out; /* [rows][hidden] */
    const int32_t *tokens;
    const float *table, *positions;
    int rows, batch, hidden;
};

/* A block for each row. */
struct embed_tokens_backward_args {
    float *d_table;
    const float *d_out;
    const int32_t *tokens;
    int rows, hidden;
};

/* By element of `d_positions`. */
struct embed_positions_backward_args {
    float *d_positions; /* [sequence][hidden] */
    const float *d_out;
    int sequence, batch, hidden;
};

/* By element. Adds in place, and writes the GELU of the sum to `gelu` unless that is NULL. */
struct bias_add_args {
    float *x, *gelu;
    const float *bias;
    int64_t count;
    int columns;
};

/* By element. */
struct gelu_backward_args {
    float *d_x;
    const float *d_out, *x;
    int64_t count;
};

/* A warp for each row, in place. Row r sees the columns up to r % sequence; the others become 0. */
struct causal_softmax_args {
    float *scores; /* [rows][sequence] */
    int64_t rows;
    int sequence;
};

/* A warp for each row. Turns the gradient of `weights` into that of the scores, in place. */
struct softmax_backward_args {
    float *gradient;
    const float *weights;
    int64_t rows;
    int columns;
};

/* A block of COLUMN_TILE by COLUMN_TILE threads for each COLUMN_TILE columns. Adds each column of
 * `values` to `sums`. With `x`, it also adds values * (x - mean) * rstd to `normed_sums`: these two
 * are the gradients of a layer norm's bias and gain. */
enum {
    COLUMN_TILE = 32
};
struct column_sums_args {
    float *sums, *normed_sums;
    const float *values, *x, *mean, *rstd;
    int rows, columns;
};

/* A warp for each row. d_x becomes the gradient through the norm, plus `d_bypass` unless that is
 * NULL; the two may be the same. */
struct layer_norm_backward_args {
    float *d_x;
    const float *d_out, *d_bypass, *x, *mean, *rstd, *gain;
    int rows, hidden;
};

/* A block for each row. Writes the row's loss times `scale`, and replaces the logits by the
 * gradient of that. */
struct cross_entropy_args {
    float *logits, *losses;
    const int32_t *targets;
    int vocabulary;
    float scale;
};

/* By element. Also clears the gradients. */
struct adamw_args {
    float *parameters, *gradients, *means, *squares;
    int64_t count;
    float rate, decay, epsilon;
    float beta1, beta2, correction1, correction2; /* a correction is 1 - beta ^ step */
};

/* Decoding. Row r is sequence r. */

/* By element of `out`. */
struct gather_rows_args {
    fp16 *out;
    const fp16 *table;
    const int32_t *tokens;
    int rows, hidden;
};

/* A block for each head of each sequence. Puts k and v into the rings at `slot`, then attends to
 * the whole of them. */
struct ring_attention_args {
    fp16 *out;           /* [heads][width], as are q, k and v */
    fp16 *keys, *values; /* [heads][context][width] */
    float *scratch;      /* [heads][context] */
    const fp16 *q, *k, *v;
    const int32_t *slot;
    int context, width;
};

/* By element. `gate` becomes silu(gate) * up. */
struct silu_gate_args {
    fp16 *gate;
    const fp16 *up;
    int64_t count;
};

/* A block for each row. Picks the first of the largest logits, and moves `slot` on. */
struct next_tokens_args {
    int32_t *tokens, *slot;
    const fp16 *logits;
    int vocabulary, context;
};

/* The stress test. */

/* By element. An input that is NULL counts as zeros. */
struct dag_node_args {
    uint32_t *out;
    const uint32_t *a, *b;
    uint32_t count, salt;
};

/* Changing any one argument changes the result, so one stale read reaches the end of a graph. */
EVERYWHERE static inline uint32_t dag_word(uint32_t salt, uint32_t index, uint32_t a, uint32_t b)
{
    return bits_mix(bits_mix(bits_mix(salt + index) + a) + b);
}
