/* Applies a setting: runs its changes in the order of whatif.def, and checks the result. */
#include "model/graph/deadlock.h"
#include "model/graph/ready_queries.h"
#include "model/whatif/rewiring.h"
#include "model/whatif/rewrite.h"
#include "trace/capture/capture.h"

const struct change_type change_types[CHANGE_KINDS] = {
#define WHATIF(kind, function, name, syntax, help, ...)                                            \
    [CHANGE_##kind] = {.apply = (function), .option = "--" name, .argument = (syntax), __VA_ARGS__},
#include "model/whatif/whatif.def"
#undef WHATIF
};

/* Applies the setting's changes of KIND. */
static int kind_apply(struct rewrite *rewrite, enum change_kind kind)
{
    const struct change_type *type = &change_types[kind];

    if (type->joins_ops && rewrite->setting->keeps_ops_apart)
        return 0;
    array_each (change, &rewrite->setting->changes) {
        if (change->kind != kind)
            continue;
        if ((type->selects && !type->applies_once &&
             rewrite_select(rewrite, change, type->selects == SELECTS_CALLS)) ||
            type->apply(rewrite, change)) {
            error_prefix(rewrite->err, "%s", type->option);
            return -1;
        }
        if (type->applies_once)
            break;
    }
    return 0;
}

/* Every setting gets this, once its streams are final and before they are captured. */
static void ready_queries_relax(struct rewrite *rewrite)
{
    if (graph_relax_ready_queries(rewrite->graph) && rewrite->setting->changes.count)
        warnings_note(rewrite->warnings,
                      "event queries that succeeded at once are taken for an allocator's, which "
                      "never waits for them; a host that would poll until they succeed is slower");
}

/* Fills ORDER with all kinds, as in whatif.def. Spreading places each op by its own footprint, so
 * with it, the kinds that join ops come after --streams. */
static void order_find(enum change_kind order[CHANGE_KINDS], const struct rewrite *rewrite)
{
    bool spreads = setting_spreads(rewrite->setting, rewrite->model);
    size_t count = 0;

    for (enum change_kind kind = 0; kind < CHANGE_KINDS; kind++) {
        if (!(spreads && kind < CHANGE_STREAMS && change_types[kind].joins_ops))
            order[count++] = kind;
        for (enum change_kind late = 0; spreads && kind == CHANGE_STREAMS && late < kind; late++)
            if (change_types[late].joins_ops)
                order[count++] = late;
    }
    assert(count == CHANGE_KINDS);
}

static int changes_apply(struct rewrite *rewrite)
{
    const struct setting *setting = rewrite->setting;
    enum change_kind order[CHANGE_KINDS];
    bool may_deadlock = false;

    array_each (change, &setting->changes) {
        if (change->list_length > 1)
            return error_set(rewrite->err, STATUS_INPUT,
                             "%s takes one value here; `weir sweep` tries lists",
                             change_types[change->kind].option);
        may_deadlock |= change_types[change->kind].may_deadlock;
    }
    if (setting->rewiring)
        rewiring_apply(setting->rewiring, rewrite->graph);
    order_find(order, rewrite);
    for (size_t i = 0; i < CHANGE_KINDS; i++) {
        if (order[i] == CHANGE_GRAPH)
            ready_queries_relax(rewrite);
        if (kind_apply(rewrite, order[i]))
            return -1;
    }
    if (!settings_change_nothing(setting, 1) && graph_check(rewrite->graph, rewrite->err))
        return -1;
    return may_deadlock ? deadlock_check(rewrite->graph, rewrite->model->graph, rewrite->warnings,
                                         rewrite->err)
                        : 0;
}

static struct graph *graph_rewrite(const struct setting *setting, const struct model *model,
                                   struct stream_layout *layout, struct warnings *warnings,
                                   struct error *err)
{
    struct rewrite rewrite = {
        .setting = setting,
        .model = model,
        .trace = model->trace,
        .graph = graph_copy(model->graph),
        .warnings = setting->estimate == ESTIMATE_BEST ? warnings : NULL,
        .err = err,
        .layout = layout,
    };
    int rc = changes_apply(&rewrite);

    rewrite_free(&rewrite);
    if (!rc)
        return rewrite.graph;
    graph_free(rewrite.graph);
    return NULL;
}

struct graph *setting_apply(const struct setting *setting, const struct model *model,
                            struct warnings *warnings, struct error *err)
{
    return graph_rewrite(setting, model, NULL, warnings, err);
}

int layout_find(struct stream_layout *layout, const struct setting *setting,
                const struct model *model, struct error *err)
{
    if (!trace_has_footprints(model->trace) ||
        !(setting_find(setting, CHANGE_INDEPENDENT) || setting_spreads(setting, model)))
        return 0;

    struct graph *graph = graph_rewrite(setting, model, layout, NULL, err);
    int rc = graph ? 0 : -1;

    graph_free(graph);
    return rc;
}
