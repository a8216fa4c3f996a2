#include "workloads/train/gpt.h"

#include <math.h>

#include "base/number.h"
#include "workloads/blas.h"

enum {
    TENSOR_ALIGNMENT = 64, /* floats; cuBLAS is fastest on whole 256 bytes */
    LOSS_THREADS = 1024,
};

static const float WEIGHT_DEVIATION = 0.02f;

static struct gpu_stream *stream_last(struct gpt *gpt)
{
    return &gpt->streams[gpt->options.streams - 1];
}

static void stages_open(struct gpt *gpt, struct workload_gpu *gpu)
{
    const struct gpt_options *options = &gpt->options;
    const struct model_sizes *model = &options->sizes;
    struct stage_sizes sizes = {options->sequence, model->batch / options->microbatches,
                                model->hidden, model->heads, model->vocabulary};
    int count = gpt->stage_count, others = options->streams - 1;

    for (int i = 0; i < options->streams; i++)
        stream_open(&gpt->streams[i], gpu);
    for (int i = 0; i < count; i++) {
        /* The loss counts as one more stage, which the last stream has. */
        struct gpu_stream *stream = &gpt->streams[others ? 1 + i * others / (count + 1) : 0];
        enum stage_kind kind = i % 2 ? STAGE_ATTENTION : STAGE_MLP;

        if (i == 0 || i == count - 1)
            kind = i ? STAGE_HEAD : STAGE_EMBEDDING;
        if (kind != STAGE_EMBEDDING && !stream->blas)
            blas_attach(stream);
        stage_open(&gpt->stages[i], kind, &sizes, options->microbatches, stream);
    }
}

static int64_t tensor_room(const struct train_tensor *tensor)
{
    return DIVIDE_UP(tensor->count, TENSOR_ALIGNMENT) * TENSOR_ALIGNMENT;
}

static float *zeros_new(struct gpu_stream *stream, int64_t count)
{
    float *zeros = gpu_memory(stream->gpu, count * sizeof *zeros);

    stream_fill(stream, zeros, 0, count * sizeof *zeros);
    return zeros;
}

static void tensors_open(struct gpt *gpt, uint32_t seed)
{
    struct gpu_stream *stream = &gpt->streams[0];
    int64_t start = 0;

    for (int i = 0; i < gpt->stage_count * ROLES; i++)
        gpt->parameter_count += tensor_room(&gpt->stages[i / ROLES].tensors[i % ROLES]);
    gpt->parameters = zeros_new(stream, gpt->parameter_count);
    gpt->gradients = zeros_new(stream, gpt->parameter_count);
    gpt->means = zeros_new(stream, gpt->parameter_count);
    gpt->squares = zeros_new(stream, gpt->parameter_count);
    for (int i = 0; i < gpt->stage_count * ROLES && !gpu_status(stream->gpu); i++) {
        enum tensor_role role = i % ROLES;
        struct train_tensor *tensor = &gpt->stages[i / ROLES].tensors[role];
        bool gain = role == ROLE_NORM_GAIN;
        bool bias = role == ROLE_NORM_BIAS || role == ROLE_WIDEN_BIAS || role == ROLE_NARROW_BIAS;

        if (!tensor->count)
            continue;
        tensor->values = gpt->parameters + start;
        tensor->gradient = gpt->gradients + start;
        start += tensor_room(tensor);
        if (!bias)
            LAUNCH(stream, fill_normal, grid_by_element(tensor->count), .floats = tensor->values,
                   .count = tensor->count, .mean = gain, .deviation = gain ? 0 : WEIGHT_DEVIATION,
                   .seed = bits_mix(seed) + i);
    }
}

int gpt_open(struct gpt *gpt, struct workload_gpu *gpu, const struct gpt_options *options,
             uint32_t seed)
{
    *gpt = (struct gpt){.options = *options, .stage_count = 2 * options->sizes.layers + 2};
    gpt->stages = gpu_host_memory(gpu, gpt->stage_count * sizeof *gpt->stages);
    gpt->microbatches = gpu_host_memory(gpu, options->microbatches * sizeof *gpt->microbatches);
    if (!gpt->stages || !gpt->microbatches)
        return -1;
    stages_open(gpt, gpu);
    tensors_open(gpt, seed);

    size_t column_bytes = sizeof(float) * gpt->stages[0].rows;

    gpt->row_losses = gpu_memory(gpu, column_bytes);
    for (int i = 0; i < options->microbatches; i++)
        gpt->microbatches[i] = (struct microbatch){
            .index = i, .d_residual = gpu_memory(gpu, column_bytes * options->sizes.hidden)};
    return gpu_status(gpu);
}

size_t gpt_batch_length(const struct gpt_options *options)
{
    return (size_t)2 * options->sizes.batch * options->sequence;
}

size_t gpt_batch_index(const struct gpt_options *options, int sequence, int position, bool target)
{
    size_t each = options->sizes.batch / options->microbatches;

    return ((sequence / each * 2 + target) * options->sequence + position) * each + sequence % each;
}

static void loss_forward(struct gpt *gpt, int microbatch, const int32_t *targets, float *loss)
{
    const struct pipeline_stage *head = &gpt->stages[gpt->stage_count - 1];
    struct gpu_stream *stream = stream_last(gpt);

    range_open("loss");
    stream_follow(stream, head->stream);
    LAUNCH(stream, cross_entropy, grid_block_per_row(head->rows, LOSS_THREADS),
           .logits = head->activations[microbatch].wide, .losses = gpt->row_losses,
           .targets = targets, .vocabulary = head->wide_columns,
           .scale = 1.0f / head->rows / gpt->options.microbatches);
    columns_add(stream, loss, gpt->row_losses, head->rows, 1);
    range_close();
}

/* All microbatches go forward before any goes back: a stream keeps its order, so an early backward
 * pass would hold up the forward passes behind it. */
void gpt_forward(struct gpt *gpt, const int32_t *batch, float *loss)
{
    const struct gpt_options *options = &gpt->options;

    stream_follow(gpt->stages[0].stream, &gpt->streams[0]);
    for (int i = 0; i < options->microbatches; i++) {
        int first_sequence = i * gpt->stages[0].sizes.batch;

        gpt->microbatches[i].tokens = batch + gpt_batch_index(options, first_sequence, 0, false);
        range_open("forward");
        for (int s = 0; s < gpt->stage_count; s++) {
            if (s)
                stream_follow(gpt->stages[s].stream, gpt->stages[s - 1].stream);
            stage_forward(&gpt->stages[s], &gpt->microbatches[i]);
        }
        range_close();
        loss_forward(gpt, i, batch + gpt_batch_index(options, first_sequence, 0, true), loss);
    }
}

void gpt_backward(struct gpt *gpt)
{
    for (int i = 0; i < gpt->options.microbatches; i++) {
        struct gpu_stream *previous = stream_last(gpt);

        range_open("backward");
        for (int s = gpt->stage_count; s--;) {
            stream_follow(gpt->stages[s].stream, previous);
            stage_backward(&gpt->stages[s], &gpt->microbatches[i]);
            previous = gpt->stages[s].stream;
        }
        range_close();
    }
    stream_follow(&gpt->streams[0], gpt->stages[0].stream);
}

void gpt_update(struct gpt *gpt, float learning_rate)
{
    const float beta1 = 0.9f, beta2 = 0.999f;

    gpt->updates++;
    range_open("optimizer");
    LAUNCH(&gpt->streams[0], adamw, grid_by_element(gpt->parameter_count),
           .parameters = gpt->parameters, .gradients = gpt->gradients, .means = gpt->means,
           .squares = gpt->squares, .count = gpt->parameter_count, .rate = learning_rate,
           .decay = 0.01f, .epsilon = 1e-8f, .beta1 = beta1, .beta2 = beta2,
           .correction1 = 1 - pow(beta1, gpt->updates),
           .correction2 = 1 - pow(beta2, gpt->updates));
    range_close();
}
