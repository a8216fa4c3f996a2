#include "model/sim/model.h"

#include <string.h>

#include "model/graph/build/pace.h"
#include "model/sim/backlog.h"
#include "model/sim/fit.h"
#include "trace/host_functions.h"

static int profiles_choose(struct model *model, const char *path, struct warnings *warnings,
                           struct error *err)
{
    const struct trace *trace = model->trace;
    struct gpu_profile given;

    model->gpus = zeroed_new(trace->devices.count, sizeof *model->gpus);
    if (path && gpu_profile_read(&given, path, err))
        return -1;
    array_each (device, &trace->devices) {
        const char *name = device->name ? trace_name(trace, device->name) : "an unnamed GPU";

        if (path)
            model->gpus[device->gpu] = given;
        else
            gpu_profile_builtin(&model->gpus[device->gpu], name, device);
        gpu_profile_add_host(&model->gpus[device->gpu], trace);
    }
    array_each (stream, &trace->streams) {
        const struct device *device = &trace->devices.items[stream->device];
        const struct gpu_profile *gpu = &model->gpus[device->gpu];

        if (!gpu->measured)
            warnings_note(warnings,
                          "no measured profile for %s: its costs come from the trace and from an "
                          "H100; `weir calibrate` measures them",
                          gpu->name);
        else if (device->name && strcmp(gpu->name, trace_name(trace, device->name)) != 0)
            warnings_add(warnings, "the profile is for %s, but the trace ran on %s", gpu->name,
                         trace_name(trace, device->name));
    }
    return 0;
}

static struct model *model_build(const struct trace *trace, const struct model_options *options,
                                 enum pause_reading reading, struct warnings *warnings,
                                 struct error *err)
{
    struct model *model = zeroed_new(1, sizeof *model);

    model->trace = trace;
    if (profiles_choose(model, options->gpu_profile, warnings, err))
        goto failed;
    model->graph = graph_build_as(trace, reading, warnings, err);
    if (!model->graph || fit_build(model, warnings, err))
        goto failed;
    backlog_remove(model);
    if (options->keep_overhead)
        return model;
    if (overhead_subtract(model, warnings, err))
        goto failed;
    pace_borrow(model->graph, model->fit->removed_ns, warnings);
    return model;
failed:
    model_free(model);
    return NULL;
}

static bool has_host_functions(const struct trace *trace)
{
    array_each (call, &trace->calls)
        if (call_launches_host_function(trace, call))
            return true;
    return false;
}

static int alternative_add(struct model *model, const struct model_options *options,
                           enum pause_reading reading, struct error *err)
{
    struct model *other = model_build(model->trace, options, reading, NULL, err);

    if (!other)
        return -1;
    if (graphs_are_equal(model->graph, other->graph))
        model_free(other);
    else
        array_push(&model->alternatives, other);
    return 0;
}

struct model *model_new(const struct trace *trace, const struct model_options *options,
                        struct warnings *warnings, struct error *err)
{
    if (!trace->ops.count) {
        error_fill(err, STATUS_INPUT, 0, "the trace has no GPU work");
        return NULL;
    }
    if (options->stated_order || !has_host_functions(trace))
        return model_build(trace, options, PAUSES_IGNORED, warnings, err);

    struct model *model = model_build(trace, options, PAUSES_LIKELY, warnings, err);

    if (model && !alternative_add(model, options, PAUSES_AWAKE, err) &&
        !alternative_add(model, options, PAUSES_ASLEEP, err))
        return model;
    model_free(model);
    return NULL;
}

int64_t model_hidden_ns(const struct model *model, const struct task *task)
{
    return task_hidden_ns(model, task);
}

bool model_keeps_time_slices(const struct model *model)
{
    return model->fit->dropped.time_slicing && trace_has_collectives(model->trace);
}

bool model_op_stalls(const struct model *model, uint32_t op)
{
    if (!model->fit)
        return false;

    const struct gpu_fit *gpu =
        &model->fit->gpus[op_gpu(model->trace, &model->trace->ops.items[op])];

    for (int i = 0; i < LATENCIES; i++)
        if (model->fit->ops[op].latencies_ns[i] - (double)gpu->latencies_ns[i] > STALL_NS)
            return true;
    return false;
}

void model_free(struct model *model)
{
    if (!model)
        return;
    array_each (other, &model->alternatives)
        model_free(*other);
    array_free(&model->alternatives);
    fit_free(model->fit);
    graph_free(model->graph);
    free(model->gpus);
    free(model);
}
