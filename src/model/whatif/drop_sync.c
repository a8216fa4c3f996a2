/* --drop-sync SEL: removes the host waits among the matching calls, including those inside blocking
 * copies. The gaps before them stay. */
#include "base/number.h"
#include "base/text.h"
#include "model/graph/conflict.h"
#include "model/graph/host_order.h"
#include "model/whatif/rewrite.h"
#include "trace/stacks.h"

#define UNSAFE "--drop-sync is not safe: "

/* Warns of an access of the host that only a dropped wait kept behind its op, if there is one. */
static bool host_race_tell(const struct rewrite *rewrite, const struct happens_before *before,
                           const struct happens_before *after)
{
    const struct trace *trace = rewrite->trace;

    array_each (access, &trace->capture->host_accesses) {
        if (happens_before_awaited_ns(before, access->captured_op) > access->time_ns ||
            happens_before_awaited_ns(after, access->captured_op) <= access->time_ns ||
            !host_access_conflict(trace->capture, access))
            continue;

        uint32_t op = trace->capture->captured_ops.items[access->captured_op].op;
        uint32_t at = frame_shown(trace, access->stack);
        char *place = at == NONE
                          ? text_copy("the host")
                          : text_format("%s:%u", trace_name(trace, trace->frames.items[at].file),
                                        trace->frames.items[at].line);

        warnings_add(rewrite->warnings,
                     UNSAFE "%s %s the pinned memory of op %u (%.120s), which may still be running",
                     place, access->access == ACCESS_READ ? "reads" : "writes", op,
                     trace_op_name(trace, op));
        free(place);
        return true;
    }
    return false;
}

static bool op_race_tell(const struct rewrite *rewrite, const struct happens_before *before)
{
    const struct trace *trace = rewrite->trace;
    conflict_array conflicts = {0};

    conflicts_find(&conflicts, rewrite->graph, before, 1);
    array_each (conflict, &conflicts) {
        uint32_t first = trace->capture->captured_ops.items[conflict->first].op;
        uint32_t second = trace->capture->captured_ops.items[conflict->second].op;

        warnings_add(rewrite->warnings, UNSAFE "op %u (%.120s) %s with op %u (%.120s)", second,
                     trace_op_name(trace, second), conflict->exact ? "races" : "may race", first,
                     trace_op_name(trace, first));
    }

    bool found = conflicts.count;

    array_free(&conflicts);
    return found;
}

/* Where no race shows: whether the host may still need a wait. */
static void host_need_tell(const struct rewrite *rewrite, const struct happens_before *before,
                           const struct happens_before *after)
{
    const struct capture *capture = rewrite->trace->capture;
    int64_t *deadlines_ns = host_deadlines_new(capture, before, true);
    int64_t *sync_deadlines_ns = host_deadlines_new(capture, before, false);
    uint32_t late = 0, pinned = 0;

    for (uint32_t i = 0; i < capture->captured_ops.count; i++) {
        bool is_late = happens_before_awaited_ns(after, i) > deadlines_ns[i] ||
                       happens_before_synced_ns(after, i) > sync_deadlines_ns[i];

        late += is_late;
        pinned += is_late && capture->captured_ops.items[i].watched_ns;
    }
    free(deadlines_ns);
    free(sync_deadlines_ns);
    if (late)
        warnings_add(rewrite->warnings,
                     "--drop-sync may not be safe: the host waits later for %u captured op%s whose "
                     "memory it may go on to use%s",
                     late, plural(late),
                     pinned ? "; a capture with `record --watch-host all` can show whether it does"
                            : "");
    else
        warnings_add(rewrite->warnings, "--drop-sync adds no race to the captured steps; `weir "
                                        "races` lists the waits that are needless beyond them too");
}

/* BEFORE is the order with the waits, or NULL if that cannot show whether they are needed. */
static void safety_tell(const struct rewrite *rewrite, const struct happens_before *before)
{
    if (!before) {
        warnings_add(
            rewrite->warnings,
            "--drop-sync is safe only if neither the host nor another stream needs what "
            "the dropped waits waited for; that is checked for waits in a capture with footprints");
        return;
    }

    struct happens_before *after = happens_before_new(rewrite->graph);

    if (!host_race_tell(rewrite, before, after) && !op_race_tell(rewrite, before))
        host_need_tell(rewrite, before, after);
    happens_before_free(after);
}

static bool call_is_captured(const struct trace *trace, uint32_t call)
{
    int64_t from_ns, until_ns, start_ns = trace->calls.items[call].start_ns;

    return trace_capture_times(trace, &from_ns, &until_ns) && from_ns <= start_ns &&
           start_ns < until_ns;
}

int drop_sync_apply(struct rewrite *rewrite, const struct change *change)
{
    if (rewrite->selection.gaps)
        return error_set(rewrite->err, STATUS_INPUT,
                         "it removes calls, and 'host' names their gaps");

    const bool *calls = rewrite->selection.calls;
    /* For each thread: its latest launch or wait is the wait of a copy that still blocks. */
    bool *blocked = zeroed_new(rewrite->graph->threads.count, sizeof *blocked);
    bool dropped = false, captured = false, masked = false;
    struct happens_before *before = rewrite->warnings && trace_has_footprints(rewrite->trace)
                                        ? happens_before_new(rewrite->graph)
                                        : NULL;

    array_each (command, &rewrite->graph->commands) {
        if (command_syncs(command) && calls[command->call]) {
            command_drop(command);
            dropped = true;
            captured = captured || (before && call_is_captured(rewrite->trace, command->call));
            masked |= blocked[command->thread];
        } else if (command_syncs(command) || command->kind == COMMAND_LAUNCH) {
            blocked[command->thread] = command_syncs(command) && command->flags & COMMAND_IMPLICIT;
        }
        /* The wait hid what the call costs. */
        if (command->kind == COMMAND_LAUNCH && !(command->flags & COMMAND_IMPLICIT) &&
            calls[command->call] &&
            rewrite->trace->calls.items[command->call].flags & (CALL_BLOCKS | CALL_DRAINS))
            command->cost_ns =
                MAX(command->cost_ns, rewrite_gpu(rewrite, command->stream)->launch_ns);
    }
    free(blocked);
    if (dropped)
        safety_tell(rewrite, captured ? before : NULL);
    else
        warnings_add(rewrite->warnings, "--drop-sync changes nothing: no call of '%s' waits",
                     change->selector);
    happens_before_free(before);
    if (masked && !setting_find(rewrite->setting, CHANGE_PIN))
        warnings_add(rewrite->warnings,
                     "a copy just before a wait that '%s' drops blocks the host too; --pin frees "
                     "the host from that",
                     change->selector);
    return 0;
}
