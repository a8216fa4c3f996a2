/* Applies a setting's changes in one fixed order, so that the order of options means nothing. */
#include "model/changes/rewrite.h"
#include "trace/capture/capture.h"

#define EVERY_SETTING CHANGE_KINDS

/* Times first, while commands are as recorded. --independent makes its streams before they get
 * priorities, which merged and other new streams take over. A graph captures the result of all
 * that, and workers are copies of the whole. */
static const struct pass {
    enum change_kind kind; /* or EVERY_SETTING */
    bool once;             /* for all changes of its kind together */
    int (*apply)(struct rewrite *rewrite, const struct change *change);
} passes[] = {
    {CHANGE_PIN, false, pin_apply},
    {CHANGE_SCALE, false, scale_apply},
    {CHANGE_NO_PDL, false, no_pdl_apply},
    {CHANGE_DROP_SYNC, false, drop_sync_apply},
    {CHANGE_INDEPENDENT, true, independent_prove},
    {CHANGE_PRIORITY, false, priority_apply},
    {CHANGE_MERGE, false, merge_apply},
    {CHANGE_STREAMS, false, streams_apply},
    {CHANGE_DELAY, false, delay_apply},
    {EVERY_SETTING, true, glances_apply},
    {CHANGE_GRAPH, false, capture_apply},
    {CHANGE_QUEUES, false, queues_apply},
    {CHANGE_WORKERS, false, workers_apply},
};

static int combination_check(const struct setting *setting, struct error *err)
{
    bool has_workers = setting_find(setting, CHANGE_WORKERS);

    if (has_workers && !setting_find(setting, CHANGE_AS))
        return error_set(err, STATUS_INPUT,
                         "--workers needs --as threads, gil-threads (for Python) or processes");
    if (!has_workers && (setting_find(setting, CHANGE_AS) || setting_find(setting, CHANGE_DEVICES)))
        return error_set(err, STATUS_INPUT, "--as and --devices need --workers N");
    if (setting_find(setting, CHANGE_INDEPENDENT) && !setting_find(setting, CHANGE_STREAMS))
        return error_set(err, STATUS_INPUT,
                         "--independent needs --streams N, to say how far to spread the work");
    return setting_check_single(setting, err);
}

static int passes_run(struct rewrite *rewrite)
{
    const struct setting *setting = rewrite->setting;

    for (const struct pass *pass = passes; pass < passes + LENGTH(passes); pass++) {
        if (pass->kind == EVERY_SETTING && pass->apply(rewrite, NULL))
            return -1;
        array_each (change, &setting->changes) {
            if (change->kind != pass->kind ||
                (pass->once && change != setting_find(setting, pass->kind)))
                continue;
            if (pass->apply(rewrite, change)) {
                error_prefix(rewrite->err, "%s", change_option(change->kind));
                return -1;
            }
        }
    }
    if (setting->changes.count && graph_check(rewrite->graph, rewrite->err))
        return -1;
    if (setting_find(setting, CHANGE_MERGE) || setting_find(setting, CHANGE_STREAMS) ||
        setting_find(setting, CHANGE_GRAPH))
        return deadlock_check(rewrite);
    return 0;
}

static struct graph *graph_rewrite(const struct setting *setting, const struct model *model,
                                   struct arrangement *arrangement, struct warnings *warnings,
                                   struct error *err)
{
    struct rewrite rewrite = {setting, model, model->trace, NULL, warnings, err, NULL, arrangement};

    if (combination_check(setting, err) || !(rewrite.graph = graph_copy(model->graph, err)))
        return NULL;
    if (passes_run(&rewrite)) {
        graph_free(rewrite.graph);
        rewrite.graph = NULL;
    }
    free(rewrite.homes);
    return rewrite.graph;
}

struct graph *setting_apply(const struct setting *setting, const struct model *model,
                            struct warnings *warnings, struct error *err)
{
    return graph_rewrite(setting, model, NULL, warnings, err);
}

int arrangement_find(struct arrangement *arrangement, const struct setting *setting,
                     const struct model *model, struct error *err)
{
    if (!trace_has_footprints(model->trace) ||
        !(setting_find(setting, CHANGE_INDEPENDENT) || setting_spreads(setting, model)))
        return 0;

    struct graph *graph = graph_rewrite(setting, model, arrangement, NULL, err);
    int rc = graph ? 0 : -1;

    graph_free(graph);
    return rc;
}
