#include "model/model.h"

#include <string.h>

#include "base/number.h"
#include "model/build/pace.h"
#include "model/sim/fit.h"

static int profiles_choose(struct model *model, const char *path, struct warnings *warnings,
                           struct error *err)
{
    const struct trace *trace = model->trace;
    struct gpu_profile given;

    model->gpus = zeroed_new(trace->devices.count, sizeof *model->gpus);
    if (!model->gpus)
        return error_memory(err);
    if (path && gpu_profile_read(&given, path, err))
        return -1;
    array_each (device, &trace->devices) {
        const char *name = device->name ? trace_name(trace, device->name) : "an unnamed GPU";

        if (path)
            model->gpus[device->gpu] = given;
        else
            gpu_profile_builtin(&model->gpus[device->gpu], name, device);
    }
    array_each (stream, &trace->streams) {
        const struct device *device = &trace->devices.items[stream->device];
        const struct gpu_profile *gpu = &model->gpus[device->gpu];

        if (!gpu->measured)
            warnings_add(warnings,
                         "no measured profile for %s: its costs come from the trace and from an "
                         "H100; `weir calibrate` measures them",
                         gpu->name);
        else if (device->name && strcmp(gpu->name, trace_name(trace, device->name)) != 0)
            warnings_add(warnings, "the profile is for %s, but the trace ran on %s", gpu->name,
                         trace_name(trace, device->name));
    }
    return 0;
}

struct model *model_new(const struct trace *trace, const struct model_options *options,
                        struct warnings *warnings, struct error *err)
{
    if (!trace->ops.count) {
        error_fill(err, STATUS_INPUT, 0, "the trace has no GPU work");
        return NULL;
    }

    struct model *model = zeroed_new(1, sizeof *model);

    if (!model) {
        error_memory(err);
        return NULL;
    }
    model->trace = trace;
    if (profiles_choose(model, options->gpu_profile, warnings, err))
        goto failed;
    model->graph = graph_build(trace, warnings, err);
    if (!model->graph || fit_build(model, warnings, err))
        goto failed;
    if (!options->keep_overhead &&
        (overhead_subtract(model, warnings, err) ||
         pace_borrow(model->graph, model->fit->removed_ns, warnings, err)))
        goto failed;
    return model;
failed:
    model_free(model);
    return NULL;
}

int64_t model_hidden_ns(const struct model *model, const struct task *task)
{
    int64_t lead_ns = task_lead_ns(model, task);

    return MIN(MIN(lead_ns, PROLOGUE_NS), task->duration_ns);
}

void model_free(struct model *model)
{
    if (!model)
        return;
    fit_free(model->fit);
    graph_free(model->graph);
    free(model->gpus);
    free(model);
}
