#include "model/whatif/live.h"

#include <string.h>

#include "base/text.h"

int term_check_live(const struct term *term, struct error *err)
{
    switch (term->kind) {
    case TERM_KERNEL:
    case TERM_RANGE:
    case TERM_STREAM:
    case TERM_DEVICE:
    case TERM_RANK:
    case TERM_CALL:
    case TERM_HOST:
        return 0;
    default:
        return error_set(err, STATUS_INPUT, "%s needs a trace, and a running program has none",
                         term_prefixes[term->kind]);
    }
}

stream_name_array change_streams(const struct change *change)
{
    char *copy = text_copy(change->value);
    stream_name_array names = {0};

    for (char *rest = copy; rest;) {
        struct stream_name name;

        stream_name_parse(&name, strsep(&rest, ","), &(struct error){0}); /* it was accepted */
        array_push(&names, name);
    }
    free(copy);
    return names;
}

static int stream_check(const struct stream_name *name, struct error *err)
{
    if (name->any_pid)
        return 0;
    return error_set(err, STATUS_INPUT, "each run has new process ids, so write * for the process");
}

static int selector_check_live(const char *selector, struct error *err)
{
    struct terms terms = {0};
    int rc = terms_parse(&terms, selector, err);

    array_each (term, &terms.list) {
        rc = rc ?: term_check_live(term, err);
        if (!rc && term->kind == TERM_STREAM)
            rc = stream_check(&term->stream, err);
    }
    terms_free(&terms);
    return rc;
}

static int streams_check_live(const struct change *change, struct error *err)
{
    stream_name_array names = change_streams(change);
    int rc = 0;

    array_each (name, &names)
        rc = rc ?: stream_check(name, err);
    array_free(&names);
    return rc;
}

static int change_check_live(const struct change *change, const struct setting *setting,
                             struct error *err)
{
    const struct change_type *type = &change_types[change->kind];

    if (!type->live)
        return error_set(err, STATUS_INPUT,
                         "it needs a change to the program's code; `weir simulate` and `weir "
                         "replay` say what that would gain");
    if (change->kind == CHANGE_AS && strcmp(change->value, "processes") != 0)
        return error_set(err, STATUS_INPUT, "a program can be copied only as processes");
    if (change->kind == CHANGE_AS && !setting_find(setting, CHANGE_WORKERS))
        return error_set(err, STATUS_INPUT, "it needs --workers N");
    if (change->kind == CHANGE_WORKERS && !setting_find(setting, CHANGE_AS))
        return error_set(err, STATUS_INPUT, "it needs --as processes");
    if (type->value == VALUE_STREAMS)
        return streams_check_live(change, err);
    return change->selector ? selector_check_live(change->selector, err) : 0;
}

int setting_check_live(const struct setting *setting, struct error *err)
{
    array_each (change, &setting->changes) {
        const char *option = change_types[change->kind].option;

        if (change->list_length > 1)
            return error_set(err, STATUS_INPUT, "%s takes one value here", option);
        if (change_check_live(change, setting, err)) {
            error_prefix(err, "%s cannot be made live", option);
            return -1;
        }
    }
    return 0;
}

static bool launches_graphs(const struct trace *trace)
{
    array_each (call, &trace->calls)
        if (call->role == CALL_GRAPH_LAUNCH)
            return true;
    return false;
}

/* The engines change the streams inside a CUDA graph too, and a running program's stay as they are.
 */
bool setting_runs_live(const struct setting *setting, const struct model *model)
{
    bool changes_streams = setting_find(setting, CHANGE_STREAMS) ||
                           setting_find(setting, CHANGE_MERGE) ||
                           setting_find(setting, CHANGE_PRIORITY);

    return setting->changes.count && model->trace->steps.count > 1 &&
           !setting_check_live(setting, &(struct error){0}) && !setting_spreads(setting, model) &&
           !(changes_streams && launches_graphs(model->trace));
}
