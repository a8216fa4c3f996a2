#include "workloads/decode/run.h"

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
    struct gpu_stream *stream = &decoder->llama.stream;

    if (decoder->graph)
        GPU(stream->gpu, cuGraphLaunch, decoder->graph, stream->handle);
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
    stream_copy(&llama->stream, decoder->tokens, llama->tokens,
                llama->sizes.batch * sizeof(int32_t));
    if (!stream_finish(&llama->stream))
        for (int i = 0; i < llama->sizes.batch; i++)
            decoder->checksum = bits_mix(decoder->checksum + decoder->tokens[i] + 1);
    range_close();
}

/* Runs one step as well. */
static void decoder_capture(struct decoder *decoder, struct worker_group *group)
{
    struct gpu_stream *stream = &decoder->llama.stream;

    range_open("capture");
    decoder_forward(decoder);
    /* Another thread's set-up may wait for the whole GPU, which would spoil a capture. */
    if (!stream_finish(stream) && !workers_barrier(group, stream->gpu->err))
        decoder->graph = stream_capture(stream, decoder_forward, decoder);
    range_close();
}

static int worker_decode(struct worker_group *group, int index, void *context, struct error *err)
{
    struct decode_run *run = context;
    const struct decode_options *options = run->options;
    struct decoder decoder = {0};
    struct step_runner runner = {decoder_step, &decoder, &decoder.llama.stream, group, index};
    struct workload_gpu gpu = {0};
    int rc = -1;

    if (gpu_count(options->devices, err) < 0 || gpu_open(&gpu, index % options->devices, err) ||
        llama_open(&decoder.llama, &gpu, &options->sizes, options->context, options->run.seed))
        goto done;
    decoder.tokens = gpu_host_memory(&gpu, options->sizes.batch * sizeof *decoder.tokens);
    if (options->graph)
        decoder_capture(&decoder, group);
    if (timing_measure(&run->timing, &runner))
        goto done;
    run->checksums[index] = decoder.checksum;
    rc = workers_barrier(group, err); /* cleaning up would slow those that are still being timed */
done:
    gpu_close(&gpu);
    return rc;
}

int decode_run_measure(struct decode_run *run, const struct decode_options *options,
                       enum worker_mode kind, int workers, struct error *err)
{
    *run = (struct decode_run){.options = options, .kind = kind};
    run->checksums = shared_new(WORKERS_MAX * sizeof *run->checksums);
    timing_open(&run->timing, &options->run, workers);
    /* Loading the driver is not thread-safe, and unlike starting it, it is harmless to a fork. */
    if (driver_load(err) || workers_run(kind, workers, worker_decode, run, err))
        return -1;
    for (int i = 0; i < workers; i++)
        figures_compute(&run->workers[i], &run->timing, i, 1);
    figures_compute(&run->total, &run->timing, 0, workers);
    return 0;
}

void decode_run_close(struct decode_run *run)
{
    timing_close(&run->timing);
    shared_free(run->checksums);
}
