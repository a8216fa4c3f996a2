#include "report/remedy.h"

#include <stdio.h>

#include "base/text.h"
#include "model/graph/ranges.h"
#include "report/format/shorten.h"
#include "report/format/site.h"
#include "report/format/wording.h"

enum {
    RANGE_NAME_WIDTH = 48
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
    [IDEA_OWN_STREAM] =
        {"Pass async_op=True, and call work.wait() just before the first use of the collective's "
         "tensors; in CUDA, give NCCL a side stream, and fork and join with events.",
         "Unsafe if other steps or ranks use those tensors sooner than the captured ones did."},
    [IDEA_FEWER_STREAMS] = {"Issue the work of several streams on one, and remove the events "
                            "between them.",
                            NULL},
    [IDEA_QUEUES] = {"Set CUDA_DEVICE_MAX_CONNECTIONS=32 in the program's environment.",
                     "Unsafe for programs that count on one queue to order their collectives."},
    [IDEA_DROP_SYNC] =
        {"Keep the value on the GPU (no .item(), .cpu() or print), or read it a step later; in "
         "CUDA, copy with cudaMemcpyAsync and order streams with events.",
         "Unsafe if the host then reads the result, or reuses a buffer that the GPU still needs."},
    [IDEA_PIN] = {"Use pin_memory=True; in CUDA, cudaHostAlloc and cudaMemcpyAsync. With "
                  ".to(device, non_blocking=True) the wait after the copy goes too, which is not "
                  "counted here.",
                  "Unsafe if the host touches the buffer before the copy ends, as the call no "
                  "longer waits for that."},
    [IDEA_FASTER_HOST] = {"Do less between launches, and move data loading to other processes. In "
                          "PyTorch, fuse ops with torch.compile and use torch.inference_mode().",
                          NULL},
    [IDEA_FASTER_RANGE] = {"Do less on the CPU there, or do it ahead of time in another thread or "
                           "process; for a DataLoader, raise num_workers.",
                           NULL},
    [IDEA_FASTER_SITE] = {"Do less on the CPU there, or do it ahead of time in another thread or "
                          "process.",
                          NULL},
    [IDEA_LOAD_AHEAD] = {"Raise the DataLoader's num_workers until it keeps up, and set "
                         "persistent_workers=True if epochs are short.",
                         "This is the most that it can gain: it takes enough free CPU cores, and "
                         "handing a batch over still costs some time."},
    [IDEA_FUSE] = {"Put @torch.compile on the function, or call a library's fused kernel.",
                   "Fused kernels can round differently, and a compiled function has a cost of its "
                   "own for each call, which is not counted here."},
    [IDEA_FASTER_KERNEL] = {"Find its limit with Nsight Compute; try a lower precision, a fused or "
                            "library kernel, or another launch shape.",
                            NULL},
    [IDEA_FASTER_COPY] = {"Copy fewer bytes: use a narrower type and convert on the GPU, or keep "
                          "the data there. Or copy a step ahead, on a stream of its own.",
                          NULL},
    [IDEA_FASTER_COMM] = {"Send fewer bytes, as with bf16 gradients or gradient accumulation; or "
                          "overlap it with compute, and check the links with NCCL_DEBUG=INFO.",
                          NULL},
    [IDEA_BALANCE] = {"Give the ranks equal work: batch by length or tokens, or move layers or "
                      "experts between them. If the work is equal, look for a throttled GPU.",
                      NULL},
    [IDEA_TOGETHER] = {"Make each change as its own entry says.", NULL},
};

static const char *name_or_blank(const struct trace *trace, uint32_t name)
{
    return name == NONE ? "" : trace_name(trace, name);
}

static struct short_name range_show(const struct idea *idea, const struct trace *trace)
{
    const char *name = name_or_blank(trace, idea->range);
    struct names labels = {0};
    uint32_t label = label_add(&labels, name, true);
    struct short_name shown =
        name_cut(idea->numbered ? names_get(&labels, label) : name, RANGE_NAME_WIDTH);

    names_free(&labels);
    return shown;
}

/* The name of IDEA's op or call, with a kernel's told from those in other ideas. */
static struct short_name name_show(const struct advice *advice, const struct idea *idea,
                                   const struct trace *trace)
{
    ARRAY(const char *) names = {0};
    uint32_t own = 0;

    if (idea->kind != IDEA_FASTER_KERNEL)
        return name_shorten(name_or_blank(trace, idea->name), SHORT_NAME_WIDTH);
    array_each (other, &advice->ideas) {
        own = other == idea ? names.count : own;
        if (other->kind == idea->kind)
            array_push(&names, trace_name(trace, other->name));
    }

    struct short_name *shorts =
        names_shorten(names.items, names.count, SHORT_NAME_WIDTH, name_shorten);
    struct short_name shown = shorts[own];

    free(shorts);
    array_free(&names);
    return shown;
}

/* " at train.py:58 in main", with the library's line if the idea has one; or "". */
static struct sentence line_show(const struct idea *idea, const struct trace *trace)
{
    struct sentence text = {0};

    if (idea->site_share > 0 && idea->site.frame != NONE)
        sentence_add(
            &text, " at %s",
            frame_show(trace, idea->site.library != NONE ? idea->site.library : idea->site.frame)
                .text);
    return text;
}

static void title_write(char *title, size_t size, const struct advice *advice,
                        const struct idea *idea, const struct trace *trace)
{
    struct short_name name = name_show(advice, idea, trace);
    struct short_name range = range_show(idea, trace);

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
        if (idea->site_share > 0)
            snprintf(title, size, "Remove the host's wait%s%s%s%s", line_show(idea, trace).text,
                     *range.text ? " within `" : "", range.text, *range.text ? "`" : "");
        else if (idea->name == NONE)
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
    case IDEA_FASTER_RANGE:
        snprintf(title, size, "Halve the host's time in `%s`", range.text);
        break;
    case IDEA_FASTER_SITE:
        snprintf(title, size, "Halve the host's time%s", line_show(idea, trace).text);
        break;
    case IDEA_LOAD_AHEAD:
        snprintf(title, size, "Load the data ahead, so that no step waits for the DataLoader");
        break;
    case IDEA_FUSE:
        snprintf(title, size, "Fuse the elementwise kernels in %s",
                 name_cut(trace_name(trace, idea->name), SHORT_NAME_WIDTH).text);
        break;
    case IDEA_FASTER_COMM:
        snprintf(title, size, "Halve the time in which collectives transfer");
        break;
    case IDEA_OWN_STREAM:
        snprintf(title, size, "Run the collectives beside the work that does not need them");
        break;
    case IDEA_BALANCE:
        snprintf(title, size, "Balance the compute between the ranks");
        break;
    case IDEA_TOGETHER:
        snprintf(title, size, "Make the best %u changes together", idea->count);
        break;
    default:
        snprintf(title, size, "Halve the time of %s", name.text);
    }
}

struct remedy remedy_of(const struct advice *advice, const struct idea *idea,
                        const struct trace *trace)
{
    struct remedy remedy = {.how = remedies[idea->kind].how, .risk = remedies[idea->kind].risk};

    title_write(remedy.title, sizeof remedy.title, advice, idea, trace);
    return remedy;
}
