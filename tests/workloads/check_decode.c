/* Decoding: several steps' logits against a float64 model that keeps rings of its own. */
#include <math.h>

#include "check.h"
#include "workloads/decode/llama.h"

enum {
    STEPS = 4,
    LAYERS = 2
};

struct reference_layer {
    double *attention_gain, *q, *k, *v, *out, *mlp_gain, *gate, *up, *down, *keys, *values;
};

struct reference {
    struct model_sizes sizes;
    int context;
    double *embedding, *gain, *head;
    struct reference_layer layers[LAYERS];
    double *x, *normed, *q, *mixed, *gate, *up, *logits; /* for one sequence */
};

static double *halves_download(struct check *check, struct llama *llama, const fp16 *from,
                               size_t count)
{
    return check_download(check, &llama->stream, NORM_FP16, from, count);
}

/* First makes the gains differ from 1, which would hide faults. */
static double *gain_download(struct check *check, struct llama *llama, fp16 *gain)
{
    int hidden = llama->sizes.hidden;

    LAUNCH(&llama->stream, fill_normal, grid_by_element(hidden), .halves = gain, .count = hidden,
           .mean = 1, .deviation = 0.3f, .seed = random_next(&check->random));
    return halves_download(check, llama, gain, hidden);
}

static void reference_open(struct reference *reference, struct check *check, struct llama *llama)
{
    size_t hidden = llama->sizes.hidden, vocabulary = llama->sizes.vocabulary;
    size_t wide = LLAMA_MLP_FACTOR * hidden, ring = hidden * llama->sizes.batch * llama->context;

    *reference = (struct reference){
        .sizes = llama->sizes,
        .context = llama->context,
        .embedding = halves_download(check, llama, llama->embedding, vocabulary * hidden),
        .gain = gain_download(check, llama, llama->gain),
        .head = halves_download(check, llama, llama->head, vocabulary * hidden),
        .x = check_memory(check, hidden, sizeof(double)),
        .normed = check_memory(check, hidden, sizeof(double)),
        .q = check_memory(check, hidden, sizeof(double)),
        .mixed = check_memory(check, hidden, sizeof(double)),
        .gate = check_memory(check, wide, sizeof(double)),
        .up = check_memory(check, wide, sizeof(double)),
        .logits = check_memory(check, vocabulary, sizeof(double)),
    };
    for (int i = 0; i < LAYERS; i++) {
        const struct llama_layer *layer = &llama->layers[i];

        reference->layers[i] = (struct reference_layer){
            .attention_gain = gain_download(check, llama, layer->attention_gain),
            .q = halves_download(check, llama, layer->q, hidden * hidden),
            .k = halves_download(check, llama, layer->k, hidden * hidden),
            .v = halves_download(check, llama, layer->v, hidden * hidden),
            .out = halves_download(check, llama, layer->out, hidden * hidden),
            .mlp_gain = gain_download(check, llama, layer->mlp_gain),
            .gate = halves_download(check, llama, layer->gate, wide * hidden),
            .up = halves_download(check, llama, layer->up, wide * hidden),
            .down = halves_download(check, llama, layer->down, wide * hidden),
            .keys = halves_download(check, llama, layer->keys, ring),
            .values = halves_download(check, llama, layer->values, ring),
        };
    }
}

static void normalise(const struct reference *r, const double *gain)
{
    reference_norm(r->normed, NORM_RMS, r->x, gain, NULL, r->sizes.hidden, RMS_NORM_EPSILON);
}

static void layer_advance(const struct reference *r, const struct reference_layer *layer,
                          size_t sequence, size_t slot)
{
    int hidden = r->sizes.hidden, wide = LLAMA_MLP_FACTOR * hidden;
    size_t width = hidden / r->sizes.heads;

    normalise(r, layer->attention_gain);
    reference_linear(r->q, r->normed, layer->q, NULL, hidden, hidden);
    for (size_t start = 0; start < (size_t)hidden; start += width) {
        double *keys = layer->keys + (sequence * hidden + start) * r->context;
        double *values = layer->values + (sequence * hidden + start) * r->context;

        reference_linear(keys + slot * width, r->normed, layer->k + start * hidden, NULL, hidden,
                         width);
        reference_linear(values + slot * width, r->normed, layer->v + start * hidden, NULL, hidden,
                         width);
        reference_attend(r->mixed + start, r->q + start, keys, values, width, r->context, width);
    }
    /* The residual stream goes in as the bias. */
    reference_linear(r->x, r->mixed, layer->out, r->x, hidden, hidden);
    normalise(r, layer->mlp_gain);
    reference_linear(r->gate, r->normed, layer->gate, NULL, hidden, wide);
    reference_linear(r->up, r->normed, layer->up, NULL, hidden, wide);
    for (int i = 0; i < wide; i++)
        r->gate[i] *= r->up[i] / (1 + exp(-r->gate[i]));
    reference_linear(r->x, r->gate, layer->down, r->x, wide, hidden);
}

/* The distance of GOT from the logits that follow TOKEN, as a share of their length. */
static double logits_error(const struct reference *r, int sequence, int step, size_t token,
                           const double *got)
{
    double errors = 0, squares = 0;

    for (int i = 0; i < r->sizes.hidden; i++)
        r->x[i] = r->embedding[token * r->sizes.hidden + i];
    for (int i = 0; i < LAYERS; i++)
        layer_advance(r, &r->layers[i], sequence, step % r->context);
    normalise(r, r->gain);
    reference_linear(r->logits, r->normed, r->head, NULL, r->sizes.hidden, r->sizes.vocabulary);
    for (int i = 0; i < r->sizes.vocabulary; i++) {
        errors += pow(got[i] - r->logits[i], 2);
        squares += pow(r->logits[i], 2);
    }
    return sqrt(errors / squares);
}

static void step_check(struct check *check, struct llama *llama, const struct reference *reference,
                       int step)
{
    size_t batch = llama->sizes.batch, vocabulary = llama->sizes.vocabulary;
    int32_t *before = check_memory(check, 2 * batch, sizeof *before), *after = before + batch;

    stream_copy(&llama->stream, before, llama->tokens, batch * sizeof *before);
    llama_forward(llama);
    stream_copy(&llama->stream, after, llama->tokens, batch * sizeof *after);

    const double *logits = halves_download(check, llama, llama->logits, batch * vocabulary);

    for (size_t sequence = 0; sequence < batch; sequence++, logits += vocabulary) {
        double error = logits_error(reference, sequence, step, before[sequence], logits);
        int32_t best = 0;

        for (size_t token = 0; token < vocabulary; token++)
            best = logits[token] > logits[best] ? (int32_t)token : best;
        check_expect(check, error < 1e-2, "hidden %d, step %d, sequence %zu: logits off by %g",
                     llama->sizes.hidden, step, sequence, error);
        check_expect(check, after[sequence] == best, "hidden %d, step %d: token %d, not %d",
                     llama->sizes.hidden, step, after[sequence], best);
    }
}

static void normal_check(struct check *check, const double *values, int count)
{
    double mean = 0, variance = 0, margin = 6 / sqrt(count);

    for (int i = 0; i < count; i++) {
        mean += values[i] / count;
        variance += values[i] * values[i] / count;
    }
    check_expect(check, fabs(mean) < margin && fabs(variance - 1) < margin,
                 "fill_normal: mean %g and variance %g", mean, variance);
}

void check_decode(struct check *check)
{
    static const struct {
        struct model_sizes sizes;
        int context;
    } models[] = {
        {{.hidden = 24, .layers = LAYERS, .heads = 3, .batch = 3, .vocabulary = 2100}, 3},
        {{.hidden = 67, .layers = LAYERS, .heads = 1, .batch = 2, .vocabulary = 19}, 70},
        {{.hidden = 512, .layers = LAYERS, .heads = 8, .batch = 8, .vocabulary = 4000}, 64},
    };

    for (size_t i = 0; i < (check->thorough ? LENGTH(models) : 2); i++) {
        const struct model_sizes *sizes = &models[i].sizes;
        struct llama llama;
        struct reference reference;

        if (llama_open(&llama, &check->gpu, sizes, models[i].context, 1))
            return;
        reference_open(&reference, check, &llama);
        normal_check(check, reference.embedding, sizes->vocabulary * sizes->hidden);
        for (int step = 0; step < STEPS; step++)
            step_check(check, &llama, &reference, step);
    }
}
