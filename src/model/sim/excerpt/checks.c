/* An excerpt is chosen before the question is known. These check that it can answer that. */
#include <math.h>

#include "base/number.h"
#include "model/graph/gaps.h"
#include "model/graph/select.h"
#include "model/sim/excerpt.h"

/* What a selector names in a trace. The times are weighted, and leave out what is in no step. */
struct selected {
    uint64_t *signatures; /* for each step */
    double time_ns;
    double all_ns; /* of all ops, calls or gaps, whichever it names */
};

static void selected_add(struct selected *selected, const struct trace *trace, uint32_t step,
                         uint32_t name, int64_t time_ns, double share)
{
    if (step == NONE)
        return;
    selected->all_ns += (double)time_ns * step_weight(trace, step);
    selected->time_ns += (double)time_ns * step_weight(trace, step) * share;
    selected->signatures[step] += share > 0 ? hash_mix(name + 1) : 0;
}

static void calls_add(struct selected *selected, const struct trace *trace,
                      const struct selection *selection)
{
    int64_t *starts_ns = selection->gaps ? gap_starts_new(trace) : NULL;

    for (uint32_t i = 0; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];
        int64_t time_ns = starts_ns ? call->start_ns - starts_ns[i] : call->end_ns - call->start_ns;

        selected_add(selected, trace, call->step, call->name, time_ns,
                     selection->gap_shares ? selection->gap_shares[i] : (float)selection->calls[i]);
    }
    free(starts_ns);
}

/* False if SELECTOR is refused. Free SELECTED's signatures either way. */
static bool selected_find(struct selected *selected, const struct trace *trace,
                          const char *selector)
{
    struct selection selection;
    bool found = !selection_find(&selection, trace, selector, &(struct error){0});

    *selected = (struct selected){.signatures = zeroed_new(trace->steps.count, sizeof(uint64_t))};
    if (found && selection.calls)
        calls_add(selected, trace, &selection);
    for (uint32_t i = 0; found && selection.ops && i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];

        selected_add(selected, trace, op->step, op->name, op->end_ns - op->start_ns,
                     selection.ops[i]);
    }
    selection_free(&selection);
    return found;
}

static bool times_agree(const struct selected *part, const struct selected *whole, double factor)
{
    double part_ns = part->all_ns + part->time_ns * (factor - 1);
    double whole_ns = whole->all_ns + whole->time_ns * (factor - 1);

    return fabs(part->time_ns - whole->time_ns) <= EXCERPT_TOLERANCE * whole->all_ns &&
           fabs(part_ns - whole_ns) <= EXCERPT_MARGIN * whole_ns + 1;
}

bool excerpt_covers_selector(const struct trace *excerpt, const char *selector, double factor)
{
    struct selected part, whole = {0};
    bool covers = selected_find(&part, excerpt, selector) &&
                  selected_find(&whole, excerpt->excerpt.whole, selector) &&
                  times_agree(&part, &whole, factor);

    for (uint32_t i = 0; covers && i < excerpt->steps.count; i++)
        covers =
            whole.signatures[i] == part.signatures[excerpt->excerpt.steps.items[i].representative];
    free(part.signatures);
    free(whole.signatures);
    return covers;
}

/* The backlog is the time by which the GPU is behind the host. Over the whole loop it can change
 * only as much as it does over the excerpt, but a change within a representative is counted for
 * each stretch that it stands for. Backlog that is used up without having been built hides a pause
 * that would show. Backlog that is built and never used might have fed a GPU that was left waiting.
 */
int excerpt_check_run(const struct run *run, const struct graph *graph, struct error *err)
{
    const struct trace *trace = graph->trace;
    int64_t ops_end_ns = 0, backlog_ns = 0;
    double gained_ns = 0, starved_ns = 0, time_ns = 0;

    for (uint32_t i = 0; trace->excerpt.whole && i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        double weight = step_weight(trace, command->step);

        if (command->kind == COMMAND_LAUNCH) {
            int64_t end_ns = MAX(ops_end_ns, run->tasks[command->operand].end_ns);

            if (time_ns > 0) /* up to the first such representative, nothing is left out */
                starved_ns += weight * (double)MAX(run->commands[i].start_ns - ops_end_ns, 0);
            time_ns += weight > 1 ? weight * (double)(end_ns - ops_end_ns) : 0;
            ops_end_ns = end_ns;
        }
        if (command->step != NONE && (command_enqueues(command) || command_syncs(command))) {
            int64_t now_ns = MAX(ops_end_ns - run->commands[i].end_ns, 0);

            gained_ns += fmax(weight - 1, 0) * (double)(now_ns - backlog_ns);
            backlog_ns = now_ns;
        }
    }
    if (fmax(-gained_ns, fmin(gained_ns, starved_ns)) <= EXCERPT_TOLERANCE * time_ns)
        return 0;
    return error_set(err, STATUS_UNDECIDED, "the steps depend on each other too much to skip any");
}
