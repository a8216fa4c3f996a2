#include "trace/export/tracks.h"

enum {
    MOST_DEPTH = 255,      /* slices that overlap deeper than this share the last track */
    FIRST_SPARE = 1 << 24, /* above the numbers that Linux gives out */
};

/* The scope of pids. That of a tid is its pid. */
#define PIDS UINT64_MAX

struct track_assigner {
    struct tracks *tracks;
    const struct trace *trace;
    uint32_t *first[TRACK_KINDS]; /* for each owner, its first track or NONE */
    struct map taken;             /* (scope, number) */
    uint32_t spare;
};

bool slices_next(struct slices *slices)
{
    const struct trace *trace = slices->trace;
    const uint32_t *at = slices->passed;
    const int64_t starts_ns[SLICE_KINDS] = {
        at[SLICE_RANGE] < trace->annotations.count
            ? trace->annotations.items[at[SLICE_RANGE]].start_ns
            : INT64_MAX,
        at[SLICE_CALL] < trace->calls.count ? trace->calls.items[at[SLICE_CALL]].start_ns
                                            : INT64_MAX,
        at[SLICE_OP] < trace->ops.count ? trace->ops.items[at[SLICE_OP]].start_ns : INT64_MAX,
    };

    slices->kind = SLICE_RANGE;
    for (enum slice_kind kind = SLICE_CALL; kind < SLICE_KINDS; kind++)
        if (starts_ns[kind] < starts_ns[slices->kind])
            slices->kind = kind;
    if (starts_ns[slices->kind] == INT64_MAX)
        return false;
    slices->index = slices->passed[slices->kind]++;
    return true;
}

/* Takes WANTED within SCOPE if it can be had, else a spare number. */
static uint32_t number_claim(struct track_assigner *assigner, uint64_t scope, int64_t wanted)
{
    while (wanted < 0 || wanted > INT32_MAX || map_get(&assigner->taken, scope, wanted) != NONE)
        wanted = assigner->spare++;
    map_put(&assigner->taken, scope, wanted, 0);
    return (uint32_t)wanted;
}

static void pids_claim(struct track_assigner *assigner)
{
    const struct trace *trace = assigner->trace;
    uint32_t *processes = assigner->tracks->process_pids, *devices = assigner->tracks->device_pids;

    for (uint32_t i = 0; i < trace->processes.count; i++)
        processes[i] = number_claim(assigner, PIDS, trace->processes.items[i].pid);
    for (uint32_t i = 0; i < trace->devices.count; i++)
        devices[i] = number_claim(assigner, PIDS, trace->devices.items[i].ordinal);
}

/* Returns the new track's index, or */
static uint32_t track_add(struct track_assigner *assigner, enum track_kind kind, uint32_t owner,
                          uint32_t depth)
{
    const struct trace *trace = assigner->trace;
    struct tracks *tracks = assigner->tracks;
    uint32_t pid;
    int64_t wanted = -1;

    if (kind == TRACK_THREAD) {
        pid = tracks->process_pids[trace->threads.items[owner].process];
        wanted = trace->threads.items[owner].tid;
    } else if (kind == TRACK_STREAM) {
        pid = tracks->device_pids[trace->streams.items[owner].device];
        wanted = trace->streams.items[owner].id;
    } else {
        pid = tracks->device_pids[owner];
    }

    uint32_t tid = number_claim(assigner, pid, wanted);
    struct track track = {(int32_t)pid, (int32_t)tid, kind, owner, depth, .next = NONE};

    array_push(&tracks->all, track);
    return tracks->all.count - 1;
}

/* Only on the host does a slice within another belong under it. */
static bool track_has_room(struct track *track, int64_t start_ns, int64_t end_ns)
{
    time_array *open = &track->open_ns;

    while (open->count && open->items[open->count - 1] <= start_ns)
        open->count--;
    return !open->count || (track->kind == TRACK_THREAD && end_ns <= open->items[open->count - 1]);
}

/* Returns the first track of OWNER that has room, or */
static uint32_t slice_place(struct track_assigner *assigner, enum track_kind kind, uint32_t owner,
                            int64_t start_ns, int64_t end_ns)
{
    uint32_t at = assigner->first[kind][owner];

    if (at == NONE)
        at = assigner->first[kind][owner] = track_add(assigner, kind, owner, 0);
    for (;;) {
        struct track *track = &assigner->tracks->all.items[at];

        if (track_has_room(track, start_ns, end_ns) || track->depth == MOST_DEPTH) {
            array_push(&track->open_ns, end_ns);
            return at;
        }

        uint32_t next = track->next;

        if (next == NONE)
            next = track_add(assigner, kind, owner, track->depth + 1);
        assigner->tracks->all.items[at].next = next;
        at = next;
    }
}

/* The stream whose device shows that CALL waits, or NONE. */
static uint32_t sync_stream(const struct trace *trace, const struct call *call)
{
    if (call->role != CALL_STREAM_WAIT && !call_waits(call))
        return NONE;
    return call->stream == NONE && call->record != NONE ? trace->calls.items[call->record].stream
                                                        : call->stream;
}

static uint32_t call_place(struct track_assigner *assigner, uint32_t index)
{
    const struct call *call = &assigner->trace->calls.items[index];
    uint32_t stream = sync_stream(assigner->trace, call);

    if (stream != NONE) {
        uint32_t device = assigner->trace->streams.items[stream].device;

        assigner->tracks->of_sync[index] =
            slice_place(assigner, TRACK_SYNC, device, call->start_ns, call->end_ns);
    }
    return slice_place(assigner, TRACK_THREAD, call->thread, call->start_ns, call->end_ns);
}

static void slices_place(struct track_assigner *assigner)
{
    const struct trace *trace = assigner->trace;

    for (struct slices at = {.trace = trace}; slices_next(&at);) {
        uint32_t track;

        if (at.kind == SLICE_RANGE) {
            const struct annotation *range = &trace->annotations.items[at.index];

            track =
                slice_place(assigner, TRACK_THREAD, range->thread, range->start_ns, range->end_ns);
        } else if (at.kind == SLICE_OP) {
            const struct op *op = &trace->ops.items[at.index];

            track = slice_place(assigner, TRACK_STREAM, op->stream, op->start_ns, op->end_ns);
        } else {
            track = call_place(assigner, at.index);
        }
        assigner->tracks->of_slice[at.kind][at.index] = track;
    }
}

void tracks_assign(struct tracks *tracks, const struct trace *trace)
{
    struct track_assigner assigner = {.tracks = tracks, .trace = trace, .spare = FIRST_SPARE};

    tracks->of_slice[SLICE_RANGE] = indexes_new(trace->annotations.count);
    tracks->of_slice[SLICE_CALL] = indexes_new(trace->calls.count);
    tracks->of_slice[SLICE_OP] = indexes_new(trace->ops.count);
    tracks->of_sync = indexes_new(trace->calls.count);
    tracks->process_pids = indexes_new(trace->processes.count);
    tracks->device_pids = indexes_new(trace->devices.count);
    assigner.first[TRACK_THREAD] = indexes_new(trace->threads.count);
    assigner.first[TRACK_STREAM] = indexes_new(trace->streams.count);
    assigner.first[TRACK_SYNC] = indexes_new(trace->devices.count);
    pids_claim(&assigner);
    slices_place(&assigner);
    for (int kind = 0; kind < TRACK_KINDS; kind++)
        free(assigner.first[kind]);
    map_free(&assigner.taken);
}

void tracks_free(struct tracks *tracks)
{
    array_each (track, &tracks->all)
        array_free(&track->open_ns);
    array_free(&tracks->all);
    for (int kind = 0; kind < SLICE_KINDS; kind++)
        free(tracks->of_slice[kind]);
    free(tracks->of_sync);
    free(tracks->process_pids);
    free(tracks->device_pids);
}
