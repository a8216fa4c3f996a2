/* Training: the loss against a float64 model, every tensor's gradient against that model's finite
 * differences, and AdamW against its definition. */
#include <math.h>
#include <string.h>

#include "check.h"
#include "workloads/train/gpt.h"

static const char *const stage_names[] = {"embedding", "attention", "mlp", "head"};
static const char *const role_names[ROLES] = {"tokens",        "positions",    "norm gain",
                                              "norm bias",     "widen weight", "widen bias",
                                              "narrow weight", "narrow bias"};

struct reference {
    struct gpt *gpt;
    const int32_t *batch;
    double *parameters;              /* laid out as the GPU's */
    double *x, *wide;                /* for each position of one sequence */
    double *normed, *mixed, *narrow; /* for one position */
};

static double *tensor_of(const struct reference *reference, const struct pipeline_stage *stage,
                         enum tensor_role role)
{
    const struct train_tensor *tensor = &stage->tensors[role];

    return tensor->count ? reference->parameters + (tensor->values - reference->gpt->parameters)
                         : NULL;
}

static void position_mix(const struct reference *reference, const struct pipeline_stage *stage,
                         int position)
{
    const double *first = reference->wide, *own = first + (size_t)position * stage->wide_columns;
    ptrdiff_t width = stage->sizes.hidden / stage->sizes.heads;

    for (int i = 0; stage->kind == STAGE_MLP && i < stage->wide_columns; i++)
        reference->mixed[i] =
            own[i] / 2 * (1 + tanh(sqrt(2 / M_PI) * (own[i] + 0.044715 * pow(own[i], 3))));
    for (ptrdiff_t head = 0; stage->kind == STAGE_ATTENTION && head < stage->sizes.heads; head++)
        reference_attend(reference->mixed + head * width, own + 3 * head * width,
                         first + (3 * head + 1) * width, first + (3 * head + 2) * width,
                         stage->wide_columns, position + 1, width);
}

/* Positions go in order, so that each finds the keys and values of those before it. */
static void position_advance(const struct reference *reference, const struct pipeline_stage *stage,
                             int position)
{
    int hidden = stage->sizes.hidden;
    double *x = reference->x + (size_t)position * hidden;

    reference_norm(reference->normed, NORM_LAYER, x, tensor_of(reference, stage, ROLE_NORM_GAIN),
                   tensor_of(reference, stage, ROLE_NORM_BIAS), hidden, LAYER_NORM_EPSILON);
    reference_linear(reference->wide + (size_t)position * stage->wide_columns, reference->normed,
                     tensor_of(reference, stage, ROLE_WIDEN_WEIGHT),
                     tensor_of(reference, stage, ROLE_WIDEN_BIAS), hidden, stage->wide_columns);
    if (stage->kind == STAGE_HEAD)
        return;
    position_mix(reference, stage, position);
    reference_linear(reference->narrow, reference->mixed,
                     tensor_of(reference, stage, ROLE_NARROW_WEIGHT),
                     tensor_of(reference, stage, ROLE_NARROW_BIAS), stage->mixed_columns, hidden);
    for (int i = 0; i < hidden; i++)
        x[i] += reference->narrow[i];
}

static double sequence_loss(const struct reference *reference, int sequence)
{
    const struct gpt *gpt = reference->gpt;
    const struct gpt_options *options = &gpt->options;
    const double *table = tensor_of(reference, gpt->stages, ROLE_TOKENS);
    const double *positions = tensor_of(reference, gpt->stages, ROLE_POSITIONS);
    size_t hidden = options->sizes.hidden, vocabulary = options->sizes.vocabulary;
    double loss = 0;

    if (!table || !positions)
        return NAN;
    for (int at = 0; at < options->sequence; at++) {
        int32_t token = reference->batch[gpt_batch_index(options, sequence, at, false)];

        for (size_t i = 0; i < hidden; i++)
            reference->x[at * hidden + i] = table[token * hidden + i] + positions[at * hidden + i];
    }
    for (int stage = 1; stage < gpt->stage_count; stage++)
        for (int at = 0; at < options->sequence; at++)
            position_advance(reference, &gpt->stages[stage], at);
    for (int at = 0; at < options->sequence; at++) {
        const double *logits = reference->wide + at * vocabulary;
        double total = 0;

        for (size_t i = 0; i < vocabulary; i++)
            total += exp(logits[i]);
        loss += log(total) - logits[reference->batch[gpt_batch_index(options, sequence, at, true)]];
    }
    return loss / options->sequence;
}

static double reference_loss(const struct reference *reference)
{
    int batch = reference->gpt->options.sizes.batch;
    double loss = 0;

    for (int sequence = 0; sequence < batch; sequence++)
        loss += sequence_loss(reference, sequence) / batch;
    return loss;
}

/* Compares the slopes along a random direction, which any wrong element of the gradient upsets. */
static void tensor_check(struct check *check, const struct reference *reference, double loss,
                         int stage_index, enum tensor_role role)
{
    const double step = 1e-8;
    struct gpt *gpt = reference->gpt;
    const struct pipeline_stage *stage = &gpt->stages[stage_index];
    int64_t count = stage->tensors[role].count;
    double *values = tensor_of(reference, stage, role);
    double slope = 0, squares = 0;

    if (!values)
        return;

    double *kept = memcpy(check_memory(check, count, sizeof *kept), values, count * sizeof *kept);
    const double *gradient =
        check_download(check, gpt->streams, NORM_FP32, stage->tensors[role].gradient, count);

    for (int64_t i = 0; i < count; i++) {
        double direction = check_random(check) < 0 ? -1 : 1;

        values[i] += step * direction;
        slope += gradient[i] * direction;
        squares += gradient[i] * gradient[i];
    }

    double difference = (reference_loss(reference) - loss) / step;

    memcpy(values, kept, count * sizeof *values);
    check_expect(check, fabs(slope - difference) <= 1e-3 * sqrt(squares) && squares > 0,
                 "hidden %d, stage %d (%s), %s: slope %g, but finite differences give %g",
                 stage->sizes.hidden, stage_index, stage_names[stage->kind], role_names[role],
                 slope, difference);
}

/* Two updates, the second with the gradients that the first has cleared. */
static void update_check(struct check *check, struct gpt *gpt, const double *before)
{
    const double rate = 0.01;
    int64_t count = gpt->parameter_count;
    const double *gradients = check_download(check, gpt->streams, NORM_FP32, gpt->gradients, count);
    int64_t wrong = 0;

    gpt_update(gpt, rate);
    gpt_update(gpt, rate);

    const double *after = check_download(check, gpt->streams, NORM_FP32, gpt->parameters, count);

    for (int64_t i = 0; i < count; i++) {
        double value = before[i], mean = 0, square = 0;

        for (int step = 1; step <= 2; step++) {
            double gradient = step == 1 ? gradients[i] : 0;

            mean = 0.9 * mean + 0.1 * gradient;
            square = 0.999 * square + 0.001 * gradient * gradient;
            value -= rate * (0.01 * value + mean / (1 - pow(0.9, step)) /
                                                (sqrt(square / (1 - pow(0.999, step))) + 1e-8));
        }
        wrong += !(fabs(after[i] - value) <= 2e-6);
    }
    check_expect(check, !wrong, "AdamW: %ld of %ld parameters are wrong", wrong, count);
}

/* Moves every parameter far from its start, where gains of 1 and biases of 0 would hide faults. */
static void parameters_scatter(struct check *check, struct gpt *gpt)
{
    float *values = check_memory(check, gpt->parameter_count, sizeof *values);
    size_t size_bytes = gpt->parameter_count * sizeof *values;

    stream_copy(gpt->streams, values, gpt->parameters, size_bytes);
    stream_finish(gpt->streams);
    for (int64_t i = 0; i < gpt->parameter_count; i++)
        values[i] += 2 * check_random(check) / sqrt(gpt->options.sizes.hidden);
    stream_copy(gpt->streams, gpt->parameters, values, size_bytes);
}

static void model_check(struct check *check, const struct gpt_options *options)
{
    size_t length = gpt_batch_length(options), hidden = options->sizes.hidden;
    int32_t *batch = check_memory(check, length, sizeof *batch);
    int32_t *gpu_batch = gpu_memory(&check->gpu, length * sizeof *batch);
    float *gpu_loss = gpu_memory(&check->gpu, sizeof *gpu_loss);
    struct gpt gpt;

    if (gpt_open(&gpt, &check->gpu, options, 1))
        return;
    for (size_t i = 0; i < length; i++)
        batch[i] = (int32_t)random_below(&check->random, options->sizes.vocabulary);
    parameters_scatter(check, &gpt);
    stream_copy(gpt.streams, gpu_batch, batch, length * sizeof *batch);
    stream_fill(gpt.streams, gpu_loss, 0, sizeof *gpu_loss);
    gpt_forward(&gpt, gpu_batch, gpu_loss);
    gpt_backward(&gpt);

    struct reference reference = {
        .gpt = &gpt,
        .batch = batch,
        .parameters =
            check_download(check, gpt.streams, NORM_FP32, gpt.parameters, gpt.parameter_count),
        .x = check_memory(check, options->sequence * hidden, sizeof(double)),
        .wide = check_memory(check, options->sequence * (4 * hidden + options->sizes.vocabulary),
                             sizeof(double)),
        .normed = check_memory(check, hidden, sizeof(double)),
        .mixed = check_memory(check, 4 * hidden, sizeof(double)),
        .narrow = check_memory(check, hidden, sizeof(double)),
    };
    double got = *check_download(check, gpt.streams, NORM_FP32, gpu_loss, 1);
    double want = reference_loss(&reference);

    check_expect(check, fabs(got - want) <= 1e-5 * want, "hidden %zu: loss %.7g, not %.7g", hidden,
                 got, want);
    for (int i = 0; i < gpt.stage_count * ROLES; i++)
        tensor_check(check, &reference, want, i / ROLES, i % ROLES);
    update_check(check, &gpt, reference.parameters);
}

void check_train(struct check *check)
{
    /* Between them, each size is once larger than the warp or block that loops over it. */
    static const struct gpt_options models[] = {
        {{.hidden = 12, .layers = 2, .heads = 3, .batch = 4, .vocabulary = 11}, 35, 2, 4},
        {{.hidden = 34, .layers = 1, .heads = 2, .batch = 3, .vocabulary = 1030}, 3, 1, 1},
        {{.hidden = 264, .layers = 1, .heads = 4, .batch = 4, .vocabulary = 50}, 8, 2, 16},
        {{.hidden = 32, .layers = 1, .heads = 2, .batch = 4, .vocabulary = 300}, 128, 1, 3},
    };

    for (size_t i = 0; i < (check->thorough ? LENGTH(models) : 2); i++)
        model_check(check, &models[i]);
}
