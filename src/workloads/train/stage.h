/* The stages of a GPT-2-style model, forward and backward, in fp32.
 *
 * The model is a chain: the embedding, an attention and an MLP stage for each layer, and the head.
 * After the embedding, each stage adds its predecessor's branch to the residual stream, normalises
 * the sum and widens it; attention and MLP then mix that, and narrow it into their own branch.
 *
 * Rows go by position first and by sequence second. The heads of all sequences then lie at one
 * stride, so batched products read and write them in place, with no transposing kernels.
 * Errors stick, as in gpu.h. */
#pragma once

#include "workloads/gpu.h"

#define LAYER_NORM_EPSILON 1e-5f

enum stage_kind {
    STAGE_EMBEDDING,
    STAGE_ATTENTION,
    STAGE_MLP,
    STAGE_HEAD
};

/* Weights are [outputs][inputs]. Attention's wide outputs are [heads][q, k, v][width]. */
enum tensor_role {
    ROLE_TOKENS,
    ROLE_POSITIONS,
    ROLE_NORM_GAIN,
    ROLE_NORM_BIAS,
    ROLE_WIDEN_WEIGHT,
    ROLE_WIDEN_BIAS,
    ROLE_NARROW_WEIGHT,
    ROLE_NARROW_BIAS,
    ROLES
};

struct train_tensor {
    int64_t count; /* 0 if the stage has none in this role */
    float *values, *gradient;
};

/* The sizes of one microbatch. */
struct stage_sizes {
    int sequence, batch, hidden, heads, vocabulary;
};

/* What a forward pass leaves for the next stage and for the backward pass. */
struct activations {
    float *sum, *mean, *rstd, *normed;
    float *wide; /* of the head: the logits, which the loss turns into their gradient */
    float *attention, *mixed;
    float *branch;
};

struct pipeline_stage {
    enum stage_kind kind;
    struct stage_sizes sizes;
    int rows, wide_columns, mixed_columns;
    struct gpu_stream *stream; /* runs both passes */
    struct train_tensor tensors[ROLES];
    struct activations *activations;                  /* for each microbatch */
    float *d_normed, *d_wide, *d_attention, *d_mixed; /* shared by the microbatches */
};

/* Allocates all but the tensors, of which it sets only the counts. */
void stage_open(struct pipeline_stage *stage, enum stage_kind kind, const struct stage_sizes *sizes,
                int microbatches, struct gpu_stream *stream);

/* One microbatch on its way through the stages. */
struct microbatch {
    int index;
    const int32_t *tokens; /* [sequence][batch] */
    float *d_residual;     /* [rows][hidden], which each stage's backward pass updates in place */
};

/* STAGE is an element of the chain's array: it reads the activations of the one before it. */
void stage_forward(const struct pipeline_stage *stage, const struct microbatch *microbatch);

/* Adds to the gradients of the stage's tensors. */
void stage_backward(const struct pipeline_stage *stage, const struct microbatch *microbatch);

/* Adds each column of VALUES to its element of SUMS. */
void columns_add(struct gpu_stream *stream, float *sums, const float *values, int rows,
                 int columns);
