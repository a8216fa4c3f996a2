/* weir-workload train: the counterpart of torch/train.py. */
#include "base/number.h"
#include "base/random.h"
#include "workloads/timing.h"
#include "workloads/train/gpt.h"

enum {
    BATCHES = 16,   /* in host memory, used in turn */
    ALPHABET = 256, /* the data counts through this many tokens, which is quickly learnt */
};

enum {
    OPTION_SEQUENCE = OPTION_OWN,
    OPTION_STREAMS,
    OPTION_MICROBATCHES,
    OPTION_PREFETCH,
    OPTION_LEARNING_RATE,
};

struct train_arguments {
    struct run_options run;
    struct gpt_options gpt;
    bool prefetch;
    double learning_rate;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct train_arguments *options = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->run;
        state->child_inputs[1] = &options->gpt.sizes;
        return 0;
    case OPTION_SEQUENCE:
        options->gpt.sequence = option_integer(state, "--sequence", arg, 1, 65536);
        return 0;
    case OPTION_STREAMS:
        options->gpt.streams = option_integer(state, "--streams", arg, 1, GPT_STREAMS_MAX);
        return 0;
    case OPTION_MICROBATCHES:
        options->gpt.microbatches = option_integer(state, "--microbatches", arg, 1, 4096);
        return 0;
    case OPTION_PREFETCH:
        options->prefetch = true;
        return 0;
    case OPTION_LEARNING_RATE:
        if (!real_parse(arg, 0, 1, &options->learning_rate))
            argp_error(state, "--learning-rate takes a number from 0 to 1");
        return 0;
    case ARGP_KEY_END:
        if (options->gpt.sizes.batch % options->gpt.microbatches)
            argp_error(state, "--batch must be a multiple of --microbatches");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {
    .options =
        (const struct argp_option[]){
            {"sequence", OPTION_SEQUENCE, "N", 0, "Tokens in a sequence", 0},
            {"streams", OPTION_STREAMS, "N", 0, "Streams, from 1 to 16", 0},
            {"microbatches", OPTION_MICROBATCHES, "N", 0,
             "Split the batch, so that groups of layers work at the same time", 0},
            {"prefetch", OPTION_PREFETCH, NULL, 0, "Upload the next batch during this step", 0},
            {"learning-rate", OPTION_LEARNING_RATE, "RATE", 0, "Of AdamW", 0},
            {0},
        },
    .parser = option_parse,
    .doc = "Trains a GPT-2-style model in fp32 on one GPU. Data and the optimiser use the first "
           "stream, groups of layers are chained over the others, and the loss uses the last.\v"
           "Defaults: --hidden 512 --layers 6 --heads 8 --batch 8 --sequence 128\n"
           "  --vocabulary 32000 --streams 1 --microbatches 1 --learning-rate 3e-4\n"
           "  --steps 30 --warmup 5 --rounds 1 --seed 1\n\n"
           "Example:\n  weir-workload train --streams 4 --microbatches 4 --prefetch",
    .children = (const struct argp_child[]){{.argp = &run_argp}, {.argp = &model_argp}, {0}},
};

struct trainer {
    const struct train_arguments *options;
    struct gpt gpt;
    int32_t *host_batches; /* BATCHES of them, pinned */
    int32_t *batches[2];   /* on the GPU: this step's and the next one's */
    float *losses;         /* on the GPU, for each step */
    int step;
};

static void batches_make(const struct train_arguments *options, int32_t *batches)
{
    const struct gpt_options *gpt = &options->gpt;
    struct random random = {options->run.seed};
    int alphabet = MIN(ALPHABET, gpt->sizes.vocabulary);

    for (int i = 0; i < BATCHES; i++) {
        int32_t *batch = batches + i * gpt_batch_length(gpt);

        for (int sequence = 0; sequence < gpt->sizes.batch; sequence++) {
            int start = (int)random_below(&random, alphabet);

            for (int at = 0; at < gpt->sequence; at++) {
                batch[gpt_batch_index(gpt, sequence, at, false)] = (start + at) % alphabet;
                batch[gpt_batch_index(gpt, sequence, at, true)] = (start + at + 1) % alphabet;
            }
        }
    }
}

static void batch_upload(struct trainer *trainer, int step)
{
    size_t length = gpt_batch_length(&trainer->options->gpt);

    range_open("data");
    stream_copy(&trainer->gpt.streams[0], trainer->batches[step % 2],
                trainer->host_batches + step % BATCHES * length, length * sizeof(int32_t));
    range_close();
}

static void trainer_step(void *context)
{
    struct trainer *trainer = context;
    bool prefetch = trainer->options->prefetch;
    int step = trainer->step++;

    if (!prefetch || !step)
        batch_upload(trainer, step);
    gpt_forward(&trainer->gpt, trainer->batches[step % 2], trainer->losses + step);
    /* The first stream is free until the backward pass ends, and the last update has outlasted
     * every reader of the other buffer. */
    if (prefetch)
        batch_upload(trainer, step + 1);
    gpt_backward(&trainer->gpt);
    gpt_update(&trainer->gpt, trainer->options->learning_rate);
}

/* Returns the losses of all STEPS in host memory that belongs to the GPU, or NULL. */
static const float *train(struct workload_gpu *gpu, const struct train_arguments *options,
                          struct step_timing *timing, int steps)
{
    size_t batch_bytes = gpt_batch_length(&options->gpt) * sizeof(int32_t);
    size_t losses_bytes = steps * sizeof(float);
    float *losses = gpu_host_memory(gpu, losses_bytes);
    struct trainer trainer = {
        .options = options,
        .host_batches = gpu_pinned_memory(gpu, BATCHES * batch_bytes),
        .batches = {gpu_memory(gpu, batch_bytes), gpu_memory(gpu, batch_bytes)},
        .losses = gpu_memory(gpu, losses_bytes),
    };
    struct gpu_stream *stream = &trainer.gpt.streams[0];

    if (gpt_open(&trainer.gpt, gpu, &options->gpt, options->run.seed))
        return NULL;
    batches_make(options, trainer.host_batches);
    stream_fill(stream, trainer.losses, 0, losses_bytes);
    timing_measure(
        timing, &(struct step_runner){.step = trainer_step, .context = &trainer, .stream = stream});
    stream_copy(stream, losses, trainer.losses, losses_bytes);
    return stream_finish(stream) ? NULL : losses;
}

static void results_print(const struct train_arguments *options, const struct step_figures *figures,
                          const float *losses, int steps)
{
    double tokens_per_s = figures->steps_per_s * options->gpt.sizes.batch * options->gpt.sequence;
    struct json json = {.out = stdout};

    if (!options->run.json) {
        figures_print(figures);
        printf("%.0f tokens/s\nloss %.4f to %.4f\n", tokens_per_s, losses[0], losses[steps - 1]);
        return;
    }
    json_open_object(&json, NULL);
    figures_write(figures, &json);
    json_integer(&json, "streams", options->gpt.streams);
    json_integer(&json, "microbatches", options->gpt.microbatches);
    json_real(&json, "tokens_per_s", tokens_per_s);
    json_real(&json, "first_loss", losses[0]);
    json_real(&json, "last_loss", losses[steps - 1]);
    json_open_array(&json, "losses");
    for (int step = 0; step < steps; step++)
        json_real(&json, NULL, losses[step]);
    json_close_array(&json);
    json_close_object(&json);
}

int workload_train(int argc, char **argv, struct error *err)
{
    struct train_arguments options = {
        .run = {.steps = 30, .warmup = 5, .rounds = 1, .seed = 1},
        .gpt = {.sizes = {.hidden = 512, .layers = 6, .heads = 8, .batch = 8, .vocabulary = 32000},
                .sequence = 128,
                .microbatches = 1,
                .streams = 1},
        .learning_rate = 3e-4,
    };
    struct workload_gpu gpu = {0};
    struct step_timing timing = {0};
    struct step_figures figures;
    int rc = -1;

    if (options_parse(&argp, argc, argv, &options, err) || gpu_open(&gpu, 0, err))
        goto done;
    timing_open(&timing, &options.run, 1);

    int steps = options.run.warmup + options.run.rounds * options.run.steps;
    const float *losses = train(&gpu, &options, &timing, steps);

    if (!losses)
        goto done;
    figures_compute(&figures, &timing, 0, 1);
    results_print(&options, &figures, losses, steps);
    rc = STATUS_OK;
done:
    gpu_close(&gpu);
    timing_close(&timing);
    return rc;
}
