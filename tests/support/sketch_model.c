#include "support/sketch_model.h"

#include "model/graph/steps/steps.h"

struct model *sketch_model(struct trace *trace)
{
    struct error err = {0};
    struct model *model = NULL;

    if (trace->steps.count || !steps_find(trace, NULL, NULL, &err))
        model = model_new(trace, &(struct model_options){0}, NULL, &err);
    if (!model) {
        fprintf(stderr, "%s\n", err.text);
        abort();
    }
    return model;
}

void sketch_model_free(struct model *model)
{
    struct trace *trace = (struct trace *)model->trace;

    model_free(model);
    trace_free(trace);
}
