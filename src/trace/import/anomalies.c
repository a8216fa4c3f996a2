#include "trace/import/anomalies.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *kind, *detail;
} descriptions[ANOMALY_KINDS] = {
    [ANOMALY_CUT] = {"cut_short", "files that end early, read up to the cut"},
    [ANOMALY_UNREADABLE_EVENT] = {"unreadable_event",
                                  "events that could not be made out, left out"},
    [ANOMALY_BAD_TEXT] = {"bad_text", "strings with control characters or bad UTF-8, kept"},
    [ANOMALY_BARE_BACKSLASH] = {"bare_backslash", "strings with bare backslashes, kept"},
    [ANOMALY_BARE_QUOTE] = {"bare_quote", "strings with unescaped quotes, kept"},
    [ANOMALY_BAD_NUMBER] = {"bad_number", "values that are inf, nan or missing, ignored"},
    [ANOMALY_BAD_TIME] = {"bad_time", "events with no time or an absurd one, left out"},
    [ANOMALY_ZERO_TIME] = {"zero_time", "events at time 0 among later ones, left out"},
    [ANOMALY_NEGATIVE_DURATION] = {"negative_duration",
                                   "events that end before they start, left out"},
    [ANOMALY_NO_STREAM] = {"no_stream", "ops with no device or stream, put on number 0"},
    [ANOMALY_NO_NAME] = {"no_name", "rows whose name is missing, kept"},
    [ANOMALY_OVERLONG_OP] =
        {"overlong_op", "ops that outlast their stream's next op, so their times are in doubt"},
    [ANOMALY_LOST_OP] = {"lost_op", "launches whose op is missing, so the GPU looks too idle"},
    [ANOMALY_OTHER_PROCESS] = {"other_process",
                               "calls of a second process, taken as the first one's"},
    [ANOMALY_REORDERED_EXPORT] =
        {"reordered_export", "exports whose key \"weir\" is not first, read as a PyTorch profile"},
    [ANOMALY_UNKNOWN_CATEGORY] = {"unknown_category", "events of an unknown category, left out"},
    [ANOMALY_OPEN_RANGE] = {"open_range", "ranges that never end, left out"},
    [ANOMALY_CALL_TWICE] = {"call_twice", "calls logged by both runtime and driver, kept once"},
    [ANOMALY_OP_WITHOUT_CALL] = {"op_without_call", "ops whose launch is not in the profile"},
    [ANOMALY_UNFINISHED_LAUNCH] = {"unfinished_launch",
                                   "launches whose op had not run when the profile ended"},
    [ANOMALY_OP_BEFORE_CALL] = {"op_before_call",
                                "ops that start before their launch: clocks differ"},
    [ANOMALY_WAIT_WITHOUT_CALL] = {"wait_without_call", "stream waits with no call, given one"},
    [ANOMALY_INFERRED_WAIT] = {"inferred_wait", "waits between streams whose event was inferred"},
    [ANOMALY_UNBOUND_WAIT] = {"unbound_wait",
                              "waits between streams for unknown work, which what-ifs ignore"},
    [ANOMALY_INFERRED_SYNC] = {"inferred_sync", "host waits whose stream or event was inferred"},
    [ANOMALY_UNBOUND_SYNC] = {"unbound_sync",
                              "host waits for unknown work, which what-ifs cannot shorten"},
    [ANOMALY_ADDED_RECORD] = {"added_record", "event records that were not logged, added as calls"},
    [ANOMALY_INFERRED_GRAPH] = {"inferred_graph",
                                "graph launches whose dependencies were inferred"},
    [ANOMALY_ASSUMED_DEVICE] = {"assumed_device",
                                "undescribed devices, taken to be like the first"},
    [ANOMALY_GUESSED_RANK] = {"guessed_rank",
                              "processes with no rank, numbered in the order given"},
    [ANOMALY_GUESSED_GROUP] = {"guessed_group",
                               "collectives with no group, matched by their times"},
    [ANOMALY_UNMATCHED_COLLECTIVE] = {"unmatched_collective",
                                      "collective ops with no peer in time"},
    [ANOMALY_SHIFTED_CLOCK] = {"shifted_clock", "hosts whose clock was aligned on collectives"},
};

const char *anomaly_name(enum anomaly_kind kind)
{
    return descriptions[kind].kind;
}

bool anomaly_is_routine(const char *kind)
{
    for (int i = ANOMALY_DAMAGE_KINDS; i < ANOMALY_ROUTINE_END; i++)
        if (!strcmp(kind, descriptions[i].kind))
            return true;
    return false;
}

void anomalies_store(const struct anomaly_counts *anomalies, struct trace *trace)
{
    for (int i = 0; i < ANOMALY_KINDS; i++)
        trace_add_anomaly(trace, descriptions[i].kind, anomalies->counts[i],
                          descriptions[i].detail);
}

void anomalies_warn(const struct anomaly_counts *anomalies, const char *name,
                    struct warnings *warnings)
{
    char list[2048] = "";

    for (int i = ANOMALY_CUT + 1; i < ANOMALY_DAMAGE_KINDS; i++) {
        size_t used = strlen(list);

        if (anomalies->counts[i])
            snprintf(list + used, sizeof list - used, "%s%s (%" PRId64 ")", used ? "; " : "",
                     descriptions[i].detail, anomalies->counts[i]);
    }
    if (*list)
        warnings_add(warnings, "%s is damaged: %s", name, list);
}
