#include "workloads/decode/trial.h"

#include "base/child.h"
#include "workloads/decode/llama.h"

enum {
    READBACK_PERIOD = 10 /* steps */
};

struct decoder {
    struct llama llama;
    CUgraphExec graph; /* or NULL */
    int32_t *tokens;   /* on the host */
    int steps;
    uint32_t checksum;
};

static void decoder_forward(void *context)
{
    struct decoder *decoder = context;
    struct lane *lane = &decoder->llama.lane;

    if (decoder->graph)
        GPU(lane->gpu, cuGraphLaunch, decoder->graph, lane->stream);
    else
        llama_forward(&decoder->llama);
}

static void decoder_step(void *context)
{
    struct decoder *decoder = context;
    struct llama *llama = &decoder->llama;

    range_open("forward");
    decoder_forward(decoder);
    range_close();
    if (++decoder->steps % READBACK_PERIOD)
        return;
    range_open("readback");
    lane_copy(&llama->lane, decoder->tokens, llama->tokens, llama->sizes.batch * sizeof(int32_t));
    if (!lane_finish(&llama->lane))
        for (int i = 0; i < llama->sizes.batch; i++)
            decoder->checksum = bits_mix(decoder->checksum + decoder->tokens[i] + 1);
    range_close();
}

/* Runs one step as well. */
static void decoder_capture(struct decoder *decoder, struct team *team)
{
    struct lane *lane = &decoder->llama.lane;

    range_open("capture");
    decoder_forward(decoder);
    /* Another thread's set-up may wait for the whole GPU, which would spoil a capture. */
    if (!lane_finish(lane) && !team_line_up(team, lane->gpu->err))
        decoder->graph = lane_capture(lane, decoder_forward, decoder);
    range_close();
}

static int worker_decode(struct team *team, int index, void *context, struct error *err)
{
    struct trial *trial = context;
    const struct decode_options *options = trial->options;
    struct decoder decoder = {0};
    struct stepper stepper = {decoder_step, &decoder, &decoder.llama.lane, team, index};
    struct gpu gpu = {0};
    int rc = -1;

    if (gpu_count(options->devices, err) < 0 || gpu_open(&gpu, index % options->devices, err) ||
        llama_open(&decoder.llama, &gpu, &options->sizes, options->context, options->run.seed))
        goto done;
    decoder.tokens = gpu_host_memory(&gpu, options->sizes.batch * sizeof *decoder.tokens);
    if (options->graph)
        decoder_capture(&decoder, team);
    if (timing_measure(&trial->timing, &stepper))
        goto done;
    trial->checksums[index] = decoder.checksum;
    rc = team_line_up(team, err); /* cleaning up would slow those that are still being timed */
done:
    gpu_close(&gpu);
    return rc;
}

int trial_run(struct trial *trial, const struct decode_options *options, enum team_kind kind,
              int workers, struct error *err)
{
    *trial = (struct trial){.options = options, .kind = kind};
    trial->checksums = shared_new(TEAM_MAX * sizeof *trial->checksums);
    if (!trial->checksums)
        return error_memory(err);
    /* Loading the driver is not thread-safe, and unlike starting it, it is harmless to a fork. */
    if (driver_load(err) || timing_open(&trial->timing, &options->run, workers, err) ||
        team_run(kind, workers, worker_decode, trial, err))
        return -1;
    for (int i = 0; i < workers; i++)
        if (figures_compute(&trial->workers[i], &trial->timing, i, 1, err))
            return -1;
    return figures_compute(&trial->total, &trial->timing, 0, workers, err);
}

void trial_close(struct trial *trial)
{
    timing_close(&trial->timing);
    shared_free(trial->checksums);
}
