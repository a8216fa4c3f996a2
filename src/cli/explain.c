/* The analyses, for commands that need nothing else of the model. */
#include "cli/common/cli.h"
#include "model/analysis/critical_path/explanation.h"

struct explanation *cli_explain(const struct trace *trace, struct warnings *warnings,
                                struct error *err)
{
    const struct model_options as_timed = {.keep_overhead = true};
    struct model *model = model_new(trace, &as_timed, warnings, err);
    struct explanation *explanation = model ? explanation_new(model) : NULL;

    model_free(model);
    return explanation;
}
