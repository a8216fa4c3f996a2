#include "trace/import/flaws.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *kind, *detail;
} descriptions[FLAWS] = {
    [FLAW_CUT] = {"cut_short", "files that end early, read up to the cut"},
    [FLAW_UNREADABLE_EVENT] = {"unreadable_event", "events that could not be made out, left out"},
    [FLAW_BAD_TEXT] = {"bad_text", "strings with control characters or bad UTF-8, kept"},
    [FLAW_BARE_BACKSLASH] = {"bare_backslash", "strings with bare backslashes, kept"},
    [FLAW_BARE_QUOTE] = {"bare_quote", "strings with unescaped quotes, kept"},
    [FLAW_BAD_NUMBER] = {"bad_number", "values that are inf, nan or missing, ignored"},
    [FLAW_BAD_TIME] = {"bad_time", "events with no time or an absurd one, left out"},
    [FLAW_ZERO_TIME] = {"zero_time", "events at time 0 among later ones, left out"},
    [FLAW_NEGATIVE_DURATION] = {"negative_duration", "events that end before they start, left out"},
    [FLAW_NO_STREAM] = {"no_stream", "ops with no device or stream, put on number 0"},
    [FLAW_NO_NAME] = {"no_name", "rows whose name is missing, kept"},
    [FLAW_OVERLONG_OP] = {"overlong_op", "ops that outlast their stream's next op, marked suspect"},
    [FLAW_OTHER_PROCESS] = {"other_process", "calls of a second process, taken as the first one's"},
    [FLAW_REORDERED_EXPORT] =
        {"reordered_export", "exports whose key \"weir\" is not first, read as a PyTorch profile"},
    [FLAW_UNKNOWN_CATEGORY] = {"unknown_category", "events of an unknown category, left out"},
    [FLAW_OPEN_RANGE] = {"open_range", "ranges that never end, left out"},
    [FLAW_CALL_TWICE] = {"call_twice", "calls logged by both runtime and driver, kept once"},
    [FLAW_OP_WITHOUT_CALL] = {"op_without_call", "ops whose launch is not in the profile"},
    [FLAW_OP_BEFORE_CALL] = {"op_before_call", "ops that start before their launch: clocks differ"},
    [FLAW_WAIT_WITHOUT_CALL] = {"wait_without_call", "stream waits with no call, given one"},
    [FLAW_INFERRED_WAIT] = {"inferred_wait", "stream waits whose source was inferred"},
    [FLAW_UNBOUND_WAIT] = {"unbound_wait", "stream waits with no source found; they order nothing"},
    [FLAW_INFERRED_SYNC] = {"inferred_sync", "host waits whose stream or event was inferred"},
    [FLAW_UNBOUND_SYNC] = {"unbound_sync", "host waits with no source found; they order nothing"},
    [FLAW_ADDED_RECORD] = {"added_record", "event records that were not logged, added as calls"},
    [FLAW_INFERRED_GRAPH] = {"inferred_graph", "graph launches whose edges were inferred"},
    [FLAW_ASSUMED_DEVICE] = {"assumed_device", "undescribed devices, taken to be like the first"},
    [FLAW_GUESSED_RANK] = {"guessed_rank", "processes with no rank, numbered in the order given"},
    [FLAW_GUESSED_GROUP] = {"guessed_group", "collectives with no group, matched by stream"},
    [FLAW_UNMATCHED_COLLECTIVE] = {"unmatched_collective", "collective ops with no peer in time"},
    [FLAW_SHIFTED_CLOCK] = {"shifted_clock", "files whose clock was aligned on collectives"},
};

int flaws_store(const struct flaws *flaws, struct trace *trace)
{
    for (int i = 0; i < FLAWS; i++)
        if (trace_add_anomaly(trace, descriptions[i].kind, flaws->counts[i],
                              descriptions[i].detail))
            return -1;
    return 0;
}

void flaws_warn(const struct flaws *flaws, const char *name, struct warnings *warnings)
{
    char list[2048] = "";

    for (int i = FLAW_CUT + 1; i < FLAWS_OF_DAMAGE; i++) {
        size_t used = strlen(list);

        if (flaws->counts[i])
            snprintf(list + used, sizeof list - used, "%s%s (%" PRId64 ")", used ? "; " : "",
                     descriptions[i].detail, flaws->counts[i]);
    }
    if (*list)
        warnings_add(warnings, "%s is damaged: %s", name, list);
}
