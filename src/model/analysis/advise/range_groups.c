#include "model/analysis/advise/range_groups.h"

#include "model/graph/ranges.h"
#include "model/graph/steps/marks.h"

struct range_group *range_groups_new(const struct trace *trace)
{
    uint32_t count = names_count(&trace->names);
    struct range_group *groups = zeroed_new(count, sizeof *groups);
    struct range_group *by_label = zeroed_new(count + 1, sizeof *by_label);
    uint32_t *labels = indexes_new(count);
    struct names pool = {0};

    array_each (range, &trace->annotations) {
        const char *name = trace_name(trace, range->name);
        bool fresh = labels[range->name] == NONE;

        if (fresh)
            labels[range->name] = label_add(&pool, name, true);

        struct range_group *group = &by_label[labels[range->name]];

        if (!group->instances++)
            *group = (struct range_group){range->name, 1, false, range_marks_step(name)};
        group->numbered |= group->first != range->name;
    }
    array_each (step, &trace->steps)
        if (labels[step->name] != NONE)
            by_label[labels[step->name]].marks_step = true;
    for (uint32_t i = 0; i < count; i++)
        if (labels[i] != NONE)
            groups[i] = by_label[labels[i]];
    names_free(&pool);
    free(labels);
    free(by_label);
    return groups;
}
