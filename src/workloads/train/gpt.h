/* A GPT-2-style model, spread over streams.
 *
 * The first stream has the data and the optimiser. The stages are chained over the other streams,
 * and the last has the loss. All that touches a stage's gradients runs on its one stream in a fixed
 * order, so the number of streams does not change a bit of the results. Errors stick, as in gpu.h.
 */
#pragma once

#include "workloads/options.h"
#include "workloads/train/stage.h"

enum {
    GPT_STREAMS_MAX = 16
};

struct gpt_options {
    struct model_sizes sizes;
    int sequence;
    int microbatches; /* divides the batch */
    int streams;
};

/* Points into itself, so it cannot move. All that it holds belongs to its GPU. */
struct gpt {
    struct gpt_options options;
    struct gpu_stream streams[GPT_STREAMS_MAX];
    struct pipeline_stage *stages;
    int stage_count;
    struct microbatch *microbatches;
    float *row_losses;
    /* All tensors, one after another, and what AdamW keeps for them. */
    float *parameters, *gradients, *means, *squares;
    int64_t parameter_count;
    int updates;
};

/* Allocates the model, and queues its random weights on the first stream. */
int gpt_open(struct gpt *gpt, struct workload_gpu *gpu, const struct gpt_options *options,
             uint32_t seed);

/* A batch is [microbatches][inputs, targets][sequence][sequences in a microbatch]. These give its
 * length, and the index of an input or a target in it. */
size_t gpt_batch_length(const struct gpt_options *options);
size_t gpt_batch_index(const struct gpt_options *options, int sequence, int position, bool target);

/* Starts after the first stream's work, and adds the batch's mean loss to *LOSS. Both are on the
 * GPU, and BATCH must stay as it is until the backward pass is done. */
void gpt_forward(struct gpt *gpt, const int32_t *batch, float *loss);

/* Adds to the gradients. The first stream's next work comes after both passes. */
void gpt_backward(struct gpt *gpt);

/* A step of AdamW with PyTorch's defaults, on the first stream. It clears the gradients. */
void gpt_update(struct gpt *gpt, float learning_rate);
