#include "workloads/decode/llama.h"

#include <math.h>

#include "base/random.h"
#include "workloads/blas.h"

enum {
    ATTENTION_THREADS = 64,
    ARGMAX_THREADS = 1024
};

static fp16 *normal_new(struct llama *llama, int64_t count, float mean, float deviation)
{
    fp16 *values = gpu_memory(llama->stream.gpu, count * sizeof *values);

    LAUNCH(&llama->stream, fill_normal, grid_by_element(count), .halves = values, .count = count,
           .mean = mean, .deviation = deviation, .seed = llama->next_seed++);
    return values;
}

static fp16 *weight_new(struct llama *llama, int inputs, int outputs)
{
    return normal_new(llama, (int64_t)inputs * outputs, 0, 1 / sqrtf(inputs));
}

static fp16 *rows_new(struct llama *llama, int columns)
{
    return gpu_memory(llama->stream.gpu, sizeof(fp16) * llama->sizes.batch * columns);
}

static void layer_open(struct llama *llama, struct llama_layer *layer)
{
    int hidden = llama->sizes.hidden, wide = LLAMA_MLP_FACTOR * hidden;
    int64_t ring = (int64_t)llama->sizes.batch * llama->context * hidden;

    layer->attention_gain = normal_new(llama, hidden, 1, 0);
    layer->q = weight_new(llama, hidden, hidden);
    layer->k = weight_new(llama, hidden, hidden);
    layer->v = weight_new(llama, hidden, hidden);
    layer->out = weight_new(llama, hidden, hidden);
    layer->mlp_gain = normal_new(llama, hidden, 1, 0);
    layer->gate = weight_new(llama, hidden, wide);
    layer->up = weight_new(llama, hidden, wide);
    layer->down = weight_new(llama, wide, hidden);
    layer->keys = normal_new(llama, ring, 0, 1);
    layer->values = normal_new(llama, ring, 0, 1);
}

static void state_open(struct llama *llama, uint32_t seed)
{
    struct workload_gpu *gpu = llama->stream.gpu;
    struct random random = {seed};
    size_t tokens_bytes = llama->sizes.batch * sizeof(int32_t);
    int32_t *first_tokens = gpu_host_memory(gpu, tokens_bytes);

    for (int i = 0; first_tokens && i < llama->sizes.batch; i++)
        first_tokens[i] = (int32_t)random_below(&random, llama->sizes.vocabulary);
    llama->tokens = gpu_memory(gpu, tokens_bytes);
    llama->slot = gpu_memory(gpu, sizeof *llama->slot);
    stream_copy(&llama->stream, llama->tokens, first_tokens, tokens_bytes);
    stream_fill(&llama->stream, llama->slot, 0, sizeof *llama->slot);
}

int llama_open(struct llama *llama, struct workload_gpu *gpu, const struct model_sizes *sizes,
               int context, uint32_t seed)
{
    int hidden = sizes->hidden;

    *llama = (struct llama){.sizes = *sizes, .context = context, .next_seed = bits_mix(seed)};
    stream_open(&llama->stream, gpu);
    blas_attach(&llama->stream);
    llama->embedding = normal_new(llama, (int64_t)sizes->vocabulary * hidden, 0, 1);
    llama->gain = normal_new(llama, hidden, 1, 0);
    llama->head = weight_new(llama, hidden, sizes->vocabulary);
    llama->layers = gpu_host_memory(gpu, sizes->layers * sizeof *llama->layers);
    for (int i = 0; llama->layers && i < sizes->layers; i++)
        layer_open(llama, &llama->layers[i]);
    state_open(llama, seed);
    llama->residual = rows_new(llama, hidden);
    llama->branch = rows_new(llama, hidden);
    llama->normed = rows_new(llama, hidden);
    llama->q = rows_new(llama, hidden);
    llama->k = rows_new(llama, hidden);
    llama->v = rows_new(llama, hidden);
    llama->mixed = rows_new(llama, hidden);
    llama->gate = rows_new(llama, LLAMA_MLP_FACTOR * hidden);
    llama->up = rows_new(llama, LLAMA_MLP_FACTOR * hidden);
    llama->logits = rows_new(llama, sizes->vocabulary);
    llama->scores = gpu_memory(gpu, sizeof(float) * sizes->batch * sizes->heads * context);
    return gpu_status(gpu);
}

static void linear(struct llama *llama, fp16 *out, const fp16 *x, const fp16 *weight, int inputs,
                   int outputs)
{
    struct product product = product_linear(out, x, weight, llama->sizes.batch, inputs, outputs);

    product.half = true;
    blas_multiply(&llama->stream, &product);
}

/* Adds `branch` to the residual stream, or with FIRST starts the stream with it, and leaves the
 * norm of the sum in `normed`. */
static void residual_norm(struct llama *llama, const fp16 *gain, bool first)
{
    stream_norm(&llama->stream, &(struct norm_args){.kind = NORM_RMS,
                                                    .type = NORM_FP16,
                                                    .rows = llama->sizes.batch,
                                                    .hidden = llama->sizes.hidden,
                                                    .epsilon = RMS_NORM_EPSILON,
                                                    .x = llama->branch,
                                                    .residual = first ? NULL : llama->residual,
                                                    .gain = gain,
                                                    .out = llama->normed,
                                                    .sum = llama->residual});
}

static void attention_forward(struct llama *llama, const struct llama_layer *layer)
{
    int hidden = llama->sizes.hidden, heads = llama->sizes.heads;

    range_open("attention");
    residual_norm(llama, layer->attention_gain, layer == llama->layers);
    linear(llama, llama->q, llama->normed, layer->q, hidden, hidden);
    linear(llama, llama->k, llama->normed, layer->k, hidden, hidden);
    linear(llama, llama->v, llama->normed, layer->v, hidden, hidden);
    LAUNCH(&llama->stream, ring_attention,
           grid_block_per_row((int64_t)llama->sizes.batch * heads, ATTENTION_THREADS),
           .out = llama->mixed, .keys = layer->keys, .values = layer->values,
           .scratch = llama->scores, .q = llama->q, .k = llama->k, .v = llama->v,
           .slot = llama->slot, .context = llama->context, .width = hidden / heads);
    linear(llama, llama->branch, llama->mixed, layer->out, hidden, hidden);
    range_close();
}

static void mlp_forward(struct llama *llama, const struct llama_layer *layer)
{
    int hidden = llama->sizes.hidden, wide = LLAMA_MLP_FACTOR * hidden;
    int64_t count = (int64_t)llama->sizes.batch * wide;

    range_open("mlp");
    residual_norm(llama, layer->mlp_gain, false);
    linear(llama, llama->gate, llama->normed, layer->gate, hidden, wide);
    linear(llama, llama->up, llama->normed, layer->up, hidden, wide);
    LAUNCH(&llama->stream, silu_gate, grid_by_element(count), .gate = llama->gate, .up = llama->up,
           .count = count);
    linear(llama, llama->branch, llama->gate, layer->down, wide, hidden);
    range_close();
}

void llama_forward(struct llama *llama)
{
    const struct model_sizes *sizes = &llama->sizes;

    LAUNCH(&llama->stream, gather_rows, grid_by_element((int64_t)sizes->batch * sizes->hidden),
           .out = llama->branch, .table = llama->embedding, .tokens = llama->tokens,
           .rows = sizes->batch, .hidden = sizes->hidden);
    for (int i = 0; i < sizes->layers; i++) {
        attention_forward(llama, &llama->layers[i]);
        mlp_forward(llama, &llama->layers[i]);
    }
    range_open("head");
    residual_norm(llama, llama->gain, false);
    linear(llama, llama->logits, llama->normed, llama->head, sizes->hidden, sizes->vocabulary);
    LAUNCH(&llama->stream, next_tokens, grid_block_per_row(sizes->batch, ARGMAX_THREADS),
           .tokens = llama->tokens, .slot = llama->slot, .logits = llama->logits,
           .vocabulary = sizes->vocabulary, .context = llama->context);
    range_close();
}
