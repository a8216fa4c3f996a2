/* A LLaMA-like decode step in fp16, on one stream. Attention sees a ring of the last tokens, which
 * starts with random entries in place of a prompt. Errors stick, as in gpu.h. */
#pragma once

#include "workloads/gpu.h"
#include "workloads/options.h"

#define RMS_NORM_EPSILON 1e-5f

enum {
    LLAMA_MLP_FACTOR = 4 /* the MLP's width over the model's */
};

/* Weights are [outputs][inputs]. */
struct llama_layer {
    fp16 *attention_gain, *q, *k, *v, *out;
    fp16 *mlp_gain, *gate, *up, *down;
    fp16 *keys, *values; /* [batch][heads][context][width] */
};

/* All that it holds belongs to its GPU. */
struct llama {
    struct model_sizes sizes;
    int context;
    struct gpu_stream stream;
    uint32_t next_seed;
    fp16 *embedding, *gain, *head;
    struct llama_layer *layers;
    /* What changes between steps is on the GPU too, so that a graph can repeat a step. */
    int32_t *tokens, *slot;
    /* A step's intermediate results, with a row for each sequence. */
    fp16 *residual, *branch, *normed, *q, *k, *v, *mixed, *gate, *up, *logits;
    float *scores;
};

int llama_open(struct llama *llama, struct workload_gpu *gpu, const struct model_sizes *sizes,
               int context, uint32_t seed);

/* Replaces each of `tokens` by the one that follows it. */
void llama_forward(struct llama *llama);
