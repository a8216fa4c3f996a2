#include "workloads/train/stage.h"

#include <math.h>

#include "base/number.h"
#include "workloads/blas.h"

enum {
    EMBED_THREADS = 256
};

/* ROWS rows of COLUMNS floats, or NULL for no columns. */
static float *rows_new(const struct pipeline_stage *stage, int64_t columns)
{
    return columns ? gpu_memory(stage->stream->gpu, sizeof(float) * stage->rows * columns) : NULL;
}

static void tensors_size(struct pipeline_stage *stage)
{
    struct train_tensor *tensors = stage->tensors;
    int64_t hidden = stage->sizes.hidden;

    if (stage->kind == STAGE_EMBEDDING) {
        tensors[ROLE_TOKENS].count = stage->sizes.vocabulary * hidden;
        tensors[ROLE_POSITIONS].count = stage->sizes.sequence * hidden;
        return;
    }
    tensors[ROLE_NORM_GAIN].count = tensors[ROLE_NORM_BIAS].count = hidden;
    tensors[ROLE_WIDEN_WEIGHT].count = stage->wide_columns * hidden;
    if (stage->kind == STAGE_HEAD)
        return;
    tensors[ROLE_WIDEN_BIAS].count = stage->wide_columns;
    tensors[ROLE_NARROW_WEIGHT].count = hidden * stage->mixed_columns;
    tensors[ROLE_NARROW_BIAS].count = hidden;
}

void stage_open(struct pipeline_stage *stage, enum stage_kind kind, const struct stage_sizes *sizes,
                int microbatches, struct gpu_stream *stream)
{
    int hidden = sizes->hidden;
    const struct {
        int64_t normed, wide, attention, mixed, branch;
    } columns_of[] =
        {
            [STAGE_EMBEDDING] = {.branch = hidden},
            [STAGE_ATTENTION] = {hidden, 3L * hidden, (int64_t)sizes->heads * sizes->sequence,
                                 hidden, hidden},
            [STAGE_MLP] = {hidden, 4L * hidden, 0, 4L * hidden, hidden},
            [STAGE_HEAD] = {.normed = hidden, .wide = sizes->vocabulary},
        },
      columns = columns_of[kind];

    *stage = (struct pipeline_stage){.kind = kind,
                                     .sizes = *sizes,
                                     .rows = sizes->sequence * sizes->batch,
                                     .wide_columns = columns.wide,
                                     .mixed_columns = columns.mixed,
                                     .stream = stream};
    tensors_size(stage);
    stage->d_normed = rows_new(stage, columns.normed);
    stage->d_wide = rows_new(stage, kind == STAGE_HEAD ? 0 : columns.wide);
    stage->d_attention = rows_new(stage, columns.attention);
    stage->d_mixed = rows_new(stage, columns.mixed);
    stage->activations = gpu_host_memory(stream->gpu, microbatches * sizeof *stage->activations);
    for (int i = 0; stage->activations && i < microbatches; i++)
        stage->activations[i] = (struct activations){
            .sum = rows_new(stage, columns.normed),
            .mean = rows_new(stage, columns.normed > 0),
            .rstd = rows_new(stage, columns.normed > 0),
            .normed = rows_new(stage, columns.normed),
            .wide = rows_new(stage, columns.wide),
            .attention = rows_new(stage, columns.attention),
            .mixed = rows_new(stage, columns.mixed),
            .branch = rows_new(stage, columns.branch),
        };
}

static struct launch_grid grid_by_column(int columns)
{
    return (struct launch_grid){DIVIDE_UP(columns, COLUMN_TILE), COLUMN_TILE, COLUMN_TILE};
}

void columns_add(struct gpu_stream *stream, float *sums, const float *values, int rows, int columns)
{
    LAUNCH(stream, column_sums, grid_by_column(columns), .sums = sums, .values = values,
           .rows = rows, .columns = columns);
}

struct linear {
    const struct train_tensor *weight, *bias;
    int inputs, outputs;
};

static struct linear linear_widening(const struct pipeline_stage *stage)
{
    return (struct linear){&stage->tensors[ROLE_WIDEN_WEIGHT], &stage->tensors[ROLE_WIDEN_BIAS],
                           stage->sizes.hidden, stage->wide_columns};
}

static struct linear linear_narrowing(const struct pipeline_stage *stage)
{
    return (struct linear){&stage->tensors[ROLE_NARROW_WEIGHT], &stage->tensors[ROLE_NARROW_BIAS],
                           stage->mixed_columns, stage->sizes.hidden};
}

/* Also writes the GELU of OUT, unless that is NULL. */
static void linear_forward(const struct pipeline_stage *stage, struct linear linear, float *out,
                           float *gelu, const float *x)
{
    int64_t count = (int64_t)stage->rows * linear.outputs;
    struct product product =
        product_linear(out, x, linear.weight->values, stage->rows, linear.inputs, linear.outputs);

    blas_multiply(stage->stream, &product);
    if (linear.bias->count)
        LAUNCH(stage->stream, bias_add, grid_by_element(count), .x = out, .gelu = gelu,
               .bias = linear.bias->values, .count = count, .columns = linear.outputs);
}

/* Given FORWARD, out = scale * a * b, and the gradient of out, these compute those of a and of b.
 * Each gradient is laid out as its matrix is. */

static void product_backward_a(struct gpu_stream *stream, struct product forward, float *d_a,
                               const float *d_out)
{
    struct product backward = forward;

    backward.out = forward.a;
    backward.out.data = d_a;
    backward.a = forward.out;
    backward.a.data = d_out;
    backward.b = matrix_transposed(forward.b);
    backward.inner = forward.columns;
    backward.columns = forward.inner;
    blas_multiply(stream, &backward);
}

static void product_backward_b(struct gpu_stream *stream, struct product forward, float *d_b,
                               const float *d_out, bool accumulate)
{
    struct product backward = forward;
    struct matrix gradient = forward.out;
    /* A result cannot be written transposed, so that takes (a' * d_out)' = d_out' * a. */
    bool transposed = forward.b.transposed;

    gradient.data = d_out;
    backward.out = forward.b;
    backward.out.data = d_b;
    backward.a = matrix_transposed(transposed ? gradient : forward.a);
    backward.b = transposed ? forward.a : gradient;
    backward.rows = transposed ? forward.columns : forward.inner;
    backward.inner = forward.rows;
    backward.columns = transposed ? forward.inner : forward.columns;
    backward.accumulate = accumulate;
    blas_multiply(stream, &backward);
}

static void linear_backward(const struct pipeline_stage *stage, struct linear linear, float *d_x,
                            const float *d_out, const float *x)
{
    struct product forward =
        product_linear(NULL, x, linear.weight->values, stage->rows, linear.inputs, linear.outputs);

    product_backward_a(stage->stream, forward, d_x, d_out);
    product_backward_b(stage->stream, forward, linear.weight->gradient, d_out, true);
    if (linear.bias->count)
        columns_add(stage->stream, linear.bias->gradient, d_out, stage->rows, linear.outputs);
}

/* The two products of attention, each batched over all heads of all sequences. */
struct attention {
    struct product score, mix;
    ptrdiff_t k_at, v_at; /* in a head's part of a wide row, which starts with q */
    int64_t rows;         /* of scores */
};

static struct attention attention_plan(const struct pipeline_stage *stage,
                                       const struct activations *own)
{
    int sequence = stage->sizes.sequence, width = stage->sizes.hidden / stage->sizes.heads;
    int heads = stage->sizes.batch * stage->sizes.heads;
    struct matrix q = {own->wide, heads * 3 * width, 3L * width, false}, k = q, v = q;
    struct matrix scores = {own->attention, sequence, (int64_t)sequence * sequence, false};
    struct attention plan = {.k_at = width, .v_at = 2L * width, .rows = (int64_t)heads * sequence};

    k.data = own->wide + plan.k_at;
    v.data = own->wide + plan.v_at;
    plan.score = (struct product){.out = scores,
                                  .a = q,
                                  .b = matrix_transposed(k),
                                  .rows = sequence,
                                  .inner = width,
                                  .columns = sequence,
                                  .batches = heads,
                                  .scale = 1 / sqrtf(width)};
    plan.mix = (struct product){.out = {own->mixed, heads * width, width, false},
                                .a = scores,
                                .b = v,
                                .rows = sequence,
                                .inner = sequence,
                                .columns = width,
                                .batches = heads,
                                .scale = 1};
    return plan;
}

static void attention_forward(const struct pipeline_stage *stage, const struct activations *own)
{
    struct attention plan = attention_plan(stage, own);

    blas_multiply(stage->stream, &plan.score);
    LAUNCH(stage->stream, causal_softmax, grid_warp_per_row(plan.rows), .scores = own->attention,
           .rows = plan.rows, .sequence = stage->sizes.sequence);
    blas_multiply(stage->stream, &plan.mix);
}

static void attention_backward(const struct pipeline_stage *stage, const struct activations *own)
{
    struct attention plan = attention_plan(stage, own);
    struct gpu_stream *stream = stage->stream;

    product_backward_a(stream, plan.mix, stage->d_attention, stage->d_mixed);
    product_backward_b(stream, plan.mix, stage->d_wide + plan.v_at, stage->d_mixed, false);
    LAUNCH(stream, softmax_backward, grid_warp_per_row(plan.rows), .gradient = stage->d_attention,
           .weights = own->attention, .rows = plan.rows, .columns = stage->sizes.sequence);
    product_backward_a(stream, plan.score, stage->d_wide, stage->d_attention);
    product_backward_b(stream, plan.score, stage->d_wide + plan.k_at, stage->d_attention, false);
}

void stage_forward(const struct pipeline_stage *stage, const struct microbatch *microbatch)
{
    const struct activations *own = &stage->activations[microbatch->index];
    const struct train_tensor *tensors = stage->tensors;
    int hidden = stage->sizes.hidden;

    if (stage->kind == STAGE_EMBEDDING) {
        LAUNCH(stage->stream, embed, grid_by_element((int64_t)stage->rows * hidden),
               .out = own->branch, .tokens = microbatch->tokens,
               .table = tensors[ROLE_TOKENS].values, .positions = tensors[ROLE_POSITIONS].values,
               .rows = stage->rows, .batch = stage->sizes.batch, .hidden = hidden);
        return;
    }

    const struct activations *before = &stage[-1].activations[microbatch->index];

    stream_norm(stage->stream, &(struct norm_args){.kind = NORM_LAYER,
                                                   .type = NORM_FP32,
                                                   .rows = stage->rows,
                                                   .hidden = hidden,
                                                   .epsilon = LAYER_NORM_EPSILON,
                                                   .x = before->branch,
                                                   .residual = before->sum,
                                                   .gain = tensors[ROLE_NORM_GAIN].values,
                                                   .bias = tensors[ROLE_NORM_BIAS].values,
                                                   .out = own->normed,
                                                   .sum = own->sum,
                                                   .mean = own->mean,
                                                   .rstd = own->rstd});
    linear_forward(stage, linear_widening(stage), own->wide,
                   stage->kind == STAGE_MLP ? own->mixed : NULL, own->normed);
    if (stage->kind == STAGE_ATTENTION)
        attention_forward(stage, own);
    if (stage->kind != STAGE_HEAD)
        linear_forward(stage, linear_narrowing(stage), own->branch, NULL, own->mixed);
}

static void embedding_backward(const struct pipeline_stage *stage,
                               const struct microbatch *microbatch)
{
    const struct stage_sizes *sizes = &stage->sizes;

    LAUNCH(stage->stream, embed_tokens_backward, grid_block_per_row(stage->rows, EMBED_THREADS),
           .d_table = stage->tensors[ROLE_TOKENS].gradient, .d_out = microbatch->d_residual,
           .tokens = microbatch->tokens, .rows = stage->rows, .hidden = sizes->hidden);
    LAUNCH(stage->stream, embed_positions_backward,
           grid_by_element(stage->tensors[ROLE_POSITIONS].count),
           .d_positions = stage->tensors[ROLE_POSITIONS].gradient, .d_out = microbatch->d_residual,
           .sequence = sizes->sequence, .batch = sizes->batch, .hidden = sizes->hidden);
}

static void norm_backward(const struct pipeline_stage *stage, const struct activations *own,
                          float *d_residual)
{
    const struct train_tensor *gain = &stage->tensors[ROLE_NORM_GAIN];
    int hidden = stage->sizes.hidden;

    LAUNCH(stage->stream, column_sums, grid_by_column(hidden),
           .sums = stage->tensors[ROLE_NORM_BIAS].gradient, .normed_sums = gain->gradient,
           .values = stage->d_normed, .x = own->sum, .mean = own->mean, .rstd = own->rstd,
           .rows = stage->rows, .columns = hidden);
    LAUNCH(stage->stream, layer_norm_backward, grid_warp_per_row(stage->rows), .d_x = d_residual,
           .d_out = stage->d_normed, .d_bypass = stage->kind == STAGE_HEAD ? NULL : d_residual,
           .x = own->sum, .mean = own->mean, .rstd = own->rstd, .gain = gain->values,
           .rows = stage->rows, .hidden = hidden);
}

void stage_backward(const struct pipeline_stage *stage, const struct microbatch *microbatch)
{
    const struct activations *own = &stage->activations[microbatch->index];
    int64_t wide_count = (int64_t)stage->rows * stage->wide_columns;

    if (stage->kind == STAGE_EMBEDDING) {
        embedding_backward(stage, microbatch);
        return;
    }
    if (stage->kind != STAGE_HEAD)
        linear_backward(stage, linear_narrowing(stage), stage->d_mixed, microbatch->d_residual,
                        own->mixed);
    if (stage->kind == STAGE_ATTENTION)
        attention_backward(stage, own);
    if (stage->kind == STAGE_MLP)
        LAUNCH(stage->stream, gelu_backward, grid_by_element(wide_count), .d_x = stage->d_wide,
               .d_out = stage->d_mixed, .x = own->wide, .count = wide_count);
    linear_backward(stage, linear_widening(stage), stage->d_normed,
                    stage->kind == STAGE_HEAD ? own->wide : stage->d_wide, own->normed);
    norm_backward(stage, own, microbatch->d_residual);
}
