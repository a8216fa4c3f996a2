#include "report/remedy.h"

#include <stdio.h>

#include "base/text.h"
#include "report/shorten.h"
#include "report/wording.h"

enum {
    RANGE_NAME_WIDTH = 32
};

static const struct {
    const char *how, *risk;
} remedies[IDEA_KINDS] = {
    [IDEA_GRAPH] =
        {"Capture the step with torch.cuda.graph() or torch.compile(mode=\"reduce-overhead\"); in "
         "CUDA, with cudaStreamBeginCapture and cudaGraphLaunch.",
         "Unsafe unless each step launches the same work, with the same shapes and addresses, and "
         "the host code between the launches need not run."},
    [IDEA_MORE_STREAMS] =
        {"Run each instance under `with torch.cuda.stream(side):`, with side.wait_stream(main) "
         "before and main.wait_stream(side) after; in CUDA, fork and join with events.",
         "Unsafe if one instance uses what another writes: the trace shows only that they follow "
         "each other. In PyTorch, a tensor that crosses streams needs record_stream()."},
    [IDEA_SPREAD] =
        {"The command below lists which work goes to which stream, and where the waits go.",
         "Unsafe if other steps share data in ways that the captured ones did not. In PyTorch, a "
         "tensor that crosses streams needs record_stream()."},
    [IDEA_FEWER_STREAMS] = {"Issue the work of several streams on one, and remove the events "
                            "between them.",
                            NULL},
    [IDEA_QUEUES] = {"Set CUDA_DEVICE_MAX_CONNECTIONS=32 in the program's environment.",
                     "Unsafe for programs that count on one queue to order their collectives."},
    [IDEA_DROP_SYNC] =
        {"Keep the value on the GPU (no .item(), .cpu() or print), or read it a step later; in "
         "CUDA, copy with cudaMemcpyAsync and order streams with events.",
         "Unsafe if the host then reads the result, or reuses a buffer that the GPU still needs."},
    [IDEA_PIN] = {"Use pin_memory=True and .to(device, non_blocking=True); in CUDA, cudaHostAlloc "
                  "and cudaMemcpyAsync.",
                  "Unsafe if the host touches the buffer before the copy ends, as the call no "
                  "longer waits for that."},
    [IDEA_FASTER_HOST] = {"Do less between launches: fuse ops with torch.compile, use "
                          "torch.inference_mode(), and move data loading to other processes.",
                          "The half is a supposition, to show what such work would be worth."},
    [IDEA_FASTER_KERNEL] = {"Find its limit with Nsight Compute; try a lower precision, a fused or "
                            "library kernel, or another launch shape.",
                            "The half is a supposition, to show what such work would be worth."},
};

static const char *name_or_blank(const struct trace *trace, uint32_t name)
{
    return name == NONE ? "" : trace_name(trace, name);
}

static void title_write(char *title, size_t size, const struct idea *idea,
                        const struct trace *trace)
{
    struct short_name name = name_shorten(name_or_blank(trace, idea->name), SHORT_NAME_WIDTH);
    struct short_name range = name_cut(name_or_blank(trace, idea->range), RANGE_NAME_WIDTH);

    switch (idea->kind) {
    case IDEA_GRAPH:
        snprintf(title, size, "Launch each step as a CUDA graph");
        break;
    case IDEA_MORE_STREAMS:
        if (idea->range == NONE)
            snprintf(title, size, "Spread the independent ranges over %u streams", idea->count);
        else
            snprintf(title, size, "If the `%s` ranges are independent, spread them over %u streams",
                     range.text, idea->count);
        break;
    case IDEA_SPREAD:
        snprintf(title, size, "Spread the work that shares no data over %u streams", idea->count);
        break;
    case IDEA_FEWER_STREAMS:
        snprintf(title, size, "Use only %u stream%s", idea->count, plural(idea->count));
        break;
    case IDEA_QUEUES:
        snprintf(title, size, "Use %u hardware queues", idea->count);
        break;
    case IDEA_DROP_SYNC:
        if (idea->name == NONE)
            snprintf(title, size, "Remove all of the host's waits for the GPU");
        else if (idea->range == NONE)
            snprintf(title, size, "Remove the host's waits in %s", name.text);
        else
            snprintf(title, size, "Remove the host's waits in %s within `%s`", name.text,
                     range.text);
        break;
    case IDEA_PIN:
        snprintf(title, size, "Use pinned memory for the pageable copies");
        break;
    case IDEA_FASTER_HOST:
        snprintf(title, size, "Halve the host's time between calls");
        break;
    default:
        snprintf(title, size, "Halve the time of %s", name.text);
    }
}

struct remedy remedy_of(const struct idea *idea, const struct trace *trace)
{
    struct remedy remedy = {.how = remedies[idea->kind].how, .risk = remedies[idea->kind].risk};

    title_write(remedy.title, sizeof remedy.title, idea, trace);
    return remedy;
}
