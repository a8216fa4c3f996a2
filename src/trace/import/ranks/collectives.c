/* A collective cannot end on one rank before it has begun on all. So when the earliest unmatched op
 * ends, its peers are running. The ops are sorted into families, outside which they can have no
 * peer, and each family is swept in order of end. This follows the order of issue as counting does,
 * but needs no stream for each communicator, and recovers after a lost op or a late start.
 *
 * Where the profile names the group, a family is that group's ops of one kind. Where it does not, a
 * family is all ops of one kernel, and several groups may be running that at once. Those are told
 * apart by their ends, which lie close together within a group.
 *
 * A send, or the root of a broadcast, can leave its data in a buffer and end before its peer
 * begins. No times show such a pair, so it is joined afterwards, by its number or its turn. */
#include "trace/import/ranks/collectives.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/communication.h"

/* Starts the name of a group that was guessed. */
#define UNNAMED "unnamed "

enum {
    /* By how much the clocks of two GPUs may be off: in one host, and after aligning two hosts. */
    HOST_SLACK_NS = 5000,
    CLUSTER_SLACK_NS = 200000,
    /* A receive may end this long after its send, or else as long as the transfer took. */
    DELIVERY_NS = 50000,
    /* Two groups' ends lie further apart than JITTER_NS, and than SEPARATION times their spread. */
    JITTER_NS = 2000,
    SEPARATION = 4,
    GROUPS_EXAMINED = 3,
    /* How many ops for each device are searched for one collective's. */
    LOOKAHEAD = 4,
};

struct member {
    uint64_t family;
    int64_t number; /* the producer's for its collective, or 0 */
    int64_t start_ns, end_ns;
    int64_t next_end_ns; /* of the next member on its device, or far beyond the trace */
    uint32_t op, device, host;
    uint32_t leader; /* the first member of its collective, or NONE */
    uint32_t size;   /* of a leader's collective */
    bool buffered;
};

struct family {
    struct member *members; /* by number, then end */
    uint32_t count, devices;
    bool guessed, in_pairs;
    bool time_sliced; /* some of its devices take turns on one GPU */
    bool strict;      /* only members that end together are peers */
};

struct matcher {
    struct trace *trace;
    ARRAY(struct member) members;
    ARRAY(struct collective) matched;
    uint32_t *latest;     /* by device: the member that was last visited, for each pass to use */
    struct map groups;    /* from the devices of a guessed group to its name */
    struct map sequences; /* from a group's name to the count of its collectives */
    struct anomaly_counts *anomalies;
};

static const struct collective *member_collective(const struct matcher *matcher,
                                                  const struct member *member)
{
    return &matcher->trace->collectives.items[matcher->trace->ops.items[member->op].collective];
}

void collectives_describe(struct trace *trace)
{
    struct map kinds = {0};

    array_each (op, &trace->ops) {
        if (!op_is_collective(op))
            continue;
        if (op->collective == NONE) {
            op->collective = trace->collectives.count;
            array_push(&trace->collectives, (struct collective){0});
        }
        if (map_get(&kinds, op->name, 0) == NONE)
            map_put(&kinds, op->name, 0, kernel_collective_kind(trace_name(trace, op->name)));
        if (!trace->collectives.items[op->collective].kind)
            trace->collectives.items[op->collective].kind = map_get(&kinds, op->name, 0);
    }
    map_free(&kinds);
}

bool collective_is_guessed(const struct trace *trace, const struct collective *collective)
{
    return !collective->group || text_starts(trace_name(trace, collective->group), UNNAMED);
}

/* NCCL runs an all-to-all in its kernel for sends and receives. The range around the launch, which
 * NCCL or PyTorch makes, tells them apart. */
static void all_to_alls_find(struct trace *trace)
{
    bool *inside = zeroed_new(trace->calls.count, sizeof *inside);

    array_each (range, &trace->annotations) {
        const char *name = trace_name(trace, range->name);

        if (!text_starts(name, "nccl") ||
            collective_kind_find(name, strlen(name)) != COLLECTIVE_ALL_TO_ALL)
            continue;
        for (uint32_t i = trace_call_at(trace, range->start_ns);
             i < trace->calls.count && trace->calls.items[i].start_ns < range->end_ns; i++)
            inside[i] |= annotation_holds(range, &trace->calls.items[i]);
    }
    array_each (op, &trace->ops)
        if (op->collective != NONE && op->call != NONE && inside[op->call] &&
            trace->collectives.items[op->collective].kind == COLLECTIVE_SEND_RECV)
            trace->collectives.items[op->collective].kind = COLLECTIVE_ALL_TO_ALL;
    free(inside);
}

/* The ranks of a reduction or a gather use equally many blocks; senders and receivers need not. */
static uint64_t family_of(const struct trace *trace, const struct op *op)
{
    const struct collective *collective = &trace->collectives.items[op->collective];
    bool symmetric = collective->kind == COLLECTIVE_ALL_REDUCE ||
                     collective->kind == COLLECTIVE_ALL_GATHER ||
                     collective->kind == COLLECTIVE_REDUCE_SCATTER;

    if (!collective_is_guessed(trace, collective))
        return (uint64_t)collective->group << 32 | collective->kind << 1 | 1;
    return (uint64_t)op->name << 32 |
           (symmetric ? trace->shapes.items[op->shape].grid[0] : collective->kind) << 1;
}

static int member_compare(const void *left, const void *right)
{
    const struct member *a = left, *b = right;

    if (a->family != b->family)
        return COMPARE(a->family, b->family);
    if (a->number != b->number)
        return COMPARE(a->number, b->number);
    return a->end_ns != b->end_ns ? COMPARE(a->end_ns, b->end_ns) : COMPARE(a->op, b->op);
}

static void members_list(struct matcher *matcher)
{
    const struct trace *trace = matcher->trace;

    array_each (op, &trace->ops) {
        if (op->collective == NONE)
            continue;

        const struct collective *collective = &trace->collectives.items[op->collective];
        struct member member = {
            .family = family_of(trace, op),
            .number = collective->flags & COLLECTIVE_NUMBERED ? collective->sequence : 0,
            .start_ns = op->start_ns,
            .end_ns = op->end_ns,
            .next_end_ns = 4 * TRACE_TIME_LIMIT_NS,
            .op = array_index(&trace->ops, op),
            .device = trace->streams.items[op->stream].device,
            .host = trace->processes.items[op_process(trace, op)].host,
        };

        array_push(&matcher->members, member);
    }
    array_sort(&matcher->members, member_compare);
}

static void latest_clear(struct matcher *matcher, const struct family *family)
{
    for (uint32_t i = 0; i < family->count; i++)
        matcher->latest[family->members[i].device] = NONE;
}

/* The family that starts at FIRST. */
static struct family family_take(struct matcher *matcher, struct member *first)
{
    const struct member *end = matcher->members.items + matcher->members.count;
    struct map gpus = {0};
    struct family family = {
        .members = first,
        .guessed = collective_is_guessed(matcher->trace, member_collective(matcher, first)),
    };

    while (first + family.count < end && first[family.count].family == first->family)
        family.count++;
    latest_clear(matcher, &family);
    for (uint32_t i = 0; i < family.count; i++) {
        uint32_t *latest = &matcher->latest[first[i].device];

        uint32_t gpu = matcher->trace->devices.items[first[i].device].gpu;

        if (*latest == NONE) {
            family.devices++;
            family.time_sliced |= map_get(&gpus, gpu, 0) != NONE;
            map_put(&gpus, gpu, 0, true);
        } else {
            first[*latest].next_end_ns = first[i].end_ns;
        }
        *latest = i;
    }
    map_free(&gpus);
    return family;
}

/* Whether OTHER, which ends no earlier than LEADER, was running when that ended. It may just miss
 * it, as clocks differ, unless it fits the leader's successor better. */
static bool ran_together(const struct member *leader, const struct member *other)
{
    int64_t slack_ns =
        leader->host && leader->host == other->host ? HOST_SLACK_NS : CLUSTER_SLACK_NS;

    return other->start_ns <= leader->end_ns ||
           (other->start_ns <= leader->end_ns + slack_ns &&
            other->end_ns - leader->end_ns < leader->next_end_ns - other->end_ns);
}

/* Members that end one after another. */
struct cluster {
    int64_t last_start_ns, first_end_ns, last_end_ns;
    uint32_t size;
};

static void cluster_add(struct cluster *cluster, const struct member *member)
{
    if (!cluster->size++)
        *cluster = (struct cluster){member->start_ns, member->end_ns, .size = 1};
    cluster->last_start_ns = MAX(cluster->last_start_ns, member->start_ns);
    cluster->last_end_ns = member->end_ns;
}

static bool cluster_is_tight(const struct cluster *cluster, int64_t gap_ns)
{
    return SEPARATION * (cluster->last_end_ns - cluster->first_end_ns) + JITTER_NS < gap_ns;
}

/* The next SIZE unmatched members from *AT on, or fewer. Moves *AT past them. */
static struct cluster cluster_take(const struct family *family, uint32_t *at, uint32_t size)
{
    struct cluster cluster = {0};

    for (; *at < family->count && cluster.size < size; ++*at)
        if (family->members[*at].leader == NONE)
            cluster_add(&cluster, &family->members[*at]);
    return cluster;
}

/* Whether OWN is a whole group, and the member AT begins another. The groups of one kind of
 * parallelism are equally large, and each ends a like time after its own last member has begun.
 * Ranks of one group that merely end later, as those of another host may, show neither. */
static bool group_is_complete(const struct family *family, const struct cluster *own, uint32_t at)
{
    int64_t gap_ns = family->members[at].end_ns - own->last_end_ns;

    if (own->size < 2 || family->devices % own->size || !cluster_is_tight(own, gap_ns))
        return false;
    for (uint32_t i = 0; i < MIN(family->devices / own->size - 1, GROUPS_EXAMINED); i++) {
        struct cluster other = cluster_take(family, &at, own->size);
        int64_t longer_ns =
            (other.first_end_ns - other.last_start_ns) - (own->first_end_ns - own->last_start_ns);

        if (other.size < own->size || !cluster_is_tight(&other, gap_ns))
            return false;
        if (!i && other.last_start_ns > own->first_end_ns)
            return true;
        if (!i && llabs(longer_ns) >= gap_ns)
            return false;
    }
    return true;
}

static bool delivery_is_late(const struct member *first, const struct member *second)
{
    int64_t transfer_ns = first->end_ns - MAX(first->start_ns, second->start_ns);

    return second->end_ns - first->end_ns > MAX(transfer_ns, DELIVERY_NS);
}

static void peers_gather(struct matcher *matcher, const struct family *family, uint32_t first)
{
    struct member *leader = &family->members[first];
    uint32_t most = family->in_pairs ? 2 : family->devices;
    uint32_t end = MIN(family->count, first + 1 + (uint64_t)LOOKAHEAD * family->devices);
    struct cluster cluster = {0};

    for (uint32_t at = first; at < end && cluster.size < most; at++) {
        struct member *member = &family->members[at];

        if (member->number != leader->number)
            break;
        if (member->leader != NONE || matcher->latest[member->device] == first ||
            !ran_together(leader, member))
            continue;
        if (family->strict && member->end_ns - leader->end_ns > DELIVERY_NS)
            break;
        if (family->in_pairs ? delivery_is_late(leader, member)
                             : family->guessed && group_is_complete(family, &cluster, at))
            break;
        member->leader = matcher->latest[member->device] = first;
        cluster_add(&cluster, member);
    }
    leader->size = cluster.size;
}

static void family_sweep(struct matcher *matcher, const struct family *family)
{
    latest_clear(matcher, family);
    for (uint32_t i = 0; i < family->count; i++) {
        family->members[i].leader = NONE;
        family->members[i].size = 0;
    }
    for (uint32_t i = 0; i < family->count; i++)
        if (family->members[i].leader == NONE)
            peers_gather(matcher, family, i);
}

/* Whether nine tenths of a swept family's members are in collectives of one size above 1. */
static bool sizes_agree(const struct family *family)
{
    uint64_t *members = zeroed_new(family->devices + 1, sizeof *members), most = 0;

    for (uint32_t i = 0; i < family->count; i++) {
        uint32_t size = family->members[i].size;

        members[size] += size;
        most = size > 1 ? MAX(most, members[size]) : most;
    }
    free(members);
    return 10 * most >= 9 * (uint64_t)family->count;
}

/* One kernel serves all-to-alls, which join the same ranks every time, and a pipeline's sends and
 * receives, during which other ranks are waiting in that kernel for something else. Ranks that take
 * turns on a GPU nearly always overlap, peers or not, so there an irregular result means nothing.
 */
static void family_match(struct matcher *matcher, struct family *family)
{
    family_sweep(matcher, family);
    if (family->devices <= 2 || sizes_agree(family))
        return;
    family->in_pairs = member_collective(matcher, family->members)->kind == COLLECTIVE_SEND_RECV;
    family->strict = family->guessed && family->time_sliced;
    if (family->in_pairs || family->strict)
        family_sweep(matcher, family);
}

static bool kind_has_root(enum collective_kind kind)
{
    return kind == COLLECTIVE_BROADCAST || kind == COLLECTIVE_REDUCE;
}

/* Has the lone member EARLY lead the COUNT members from LATE on, which are a collective. */
static void buffered_join(const struct family *family, uint32_t early, uint32_t late,
                          uint32_t count)
{
    struct member *members = family->members;

    for (uint32_t i = late; i < late + count; i++)
        if (members[i].device == members[early].device)
            return;
    for (uint32_t i = late; i < late + count; i++)
        members[i].leader = early;
    members[late].size = 0;
    members[early].size += count;
    members[early].buffered = true;
}

static void buffered_join_by_number(const struct family *family)
{
    const struct member *members = family->members;

    for (uint32_t first = 0, end = 0; first < family->count; first = end) {
        while (end < family->count && members[end].number == members[first].number)
            end++;

        uint32_t others = end - first - 1;

        if (members[first].number && others && members[first + 1].size == others)
            buffered_join(family, first, first + 1, others);
    }
}

/* Transfers in one direction arrive in order, and where a pair has met, no earlier send is pending.
 * A receive with no send before it shows that clocks are apart or that a send is missing. Then each
 * receive would get its predecessor's send, so none gets any. */
static void buffered_join_in_turn(const struct family *family, const struct op *ops)
{
    const struct member *members = family->members;
    index_array sends = {0}, pairs = {0};
    bool in_turn = true;

    for (uint32_t i = 0, pending = 0; in_turn && i < family->count; i++) {
        if (members[i].size != 1) {
            pending = sends.count;
        } else if (ops[members[i].op].flags & OP_SENDS) {
            array_push(&sends, i);
        } else if ((in_turn = pending < sends.count)) {
            array_push(&pairs, sends.items[pending++]);
            array_push(&pairs, i);
        }
    }
    for (uint32_t i = 0; in_turn && i < pairs.count; i += 2)
        buffered_join(family, pairs.items[i], pairs.items[i + 1], 1);
    array_free(&sends);
    array_free(&pairs);
}

static void buffered_find(const struct matcher *matcher, const struct family *family)
{
    enum collective_kind kind = member_collective(matcher, family->members)->kind;

    if (family->guessed || (kind != COLLECTIVE_SEND_RECV && !kind_has_root(kind)))
        return;
    buffered_join_by_number(family);
    if (family->devices == 2)
        buffered_join_in_turn(family, matcher->trace->ops.items);
}

/* The name of the guessed group whose devices have the hash DEVICES. */
static uint32_t group_name(struct matcher *matcher, uint64_t devices)
{
    uint32_t name = map_get(&matcher->groups, devices, 0);
    char text[32];

    if (name == NONE) {
        snprintf(text, sizeof text, UNNAMED "%zu", matcher->groups.count);
        name = names_add(&matcher->trace->names, text);
        map_put(&matcher->groups, devices, 0, name);
    }
    return name;
}

static void anomalies_count(struct matcher *matcher, const struct family *family,
                            const struct member *leader)
{
    if (leader->size > 1)
        matcher->anomalies->counts[ANOMALY_GUESSED_GROUP] += family->guessed;
    else if (family->devices > 1 && !kind_has_root(member_collective(matcher, leader)->kind))
        matcher->anomalies->counts[ANOMALY_UNMATCHED_COLLECTIVE]++;
}

/* Adds a swept family's collectives, and makes each member's leader the index of its own. */
static void family_store(struct matcher *matcher, const struct family *family)
{
    uint64_t *devices = zeroed_new(family->count, sizeof *devices);

    for (uint32_t i = 0; i < family->count; i++)
        devices[family->members[i].leader] += hash_mix(family->members[i].device + 1);
    for (uint32_t i = 0; i < family->count; i++) {
        struct member *member = &family->members[i];
        struct collective own = *member_collective(matcher, member);

        if (member->size) {
            if (family->guessed)
                own.group = group_name(matcher, devices[i]);
            if (family->guessed || family->in_pairs)
                own.ranks = member->size > 1 ? member->size : 0;
            anomalies_count(matcher, family, member);
            member->leader = matcher->matched.count;
            array_push(&matcher->matched, own);
        } else {
            struct collective *shared =
                &matcher->matched.items[family->members[member->leader].leader];

            shared->bytes = MAX(shared->bytes, own.bytes);
            member->leader = array_index(&matcher->matched, shared);
        }
    }
    free(devices);
}

/* Replaces the trace's collectives, in the order of their first ops. */
static void collectives_replace(struct matcher *matcher)
{
    struct trace *trace = matcher->trace;
    uint32_t *places = indexes_new(matcher->matched.count);

    array_each (member, &matcher->members) {
        struct op *op = &trace->ops.items[member->op];

        op->collective = member->leader;
        op->flags = (op->flags & ~OP_BUFFERED) | (member->buffered ? OP_BUFFERED : 0);
    }
    trace->collectives.count = 0;
    array_each (op, &trace->ops) {
        if (op->collective == NONE)
            continue;
        if (places[op->collective] == NONE) {
            struct collective collective = matcher->matched.items[op->collective];
            uint32_t last = map_get(&matcher->sequences, collective.group, 0);
            uint32_t sequence = last == NONE ? 0 : last + 1;

            map_put(&matcher->sequences, collective.group, 0, sequence);
            if (!(collective.flags & COLLECTIVE_NUMBERED))
                collective.sequence = sequence;
            places[op->collective] = trace->collectives.count;
            array_push(&trace->collectives, collective);
        }
        op->collective = places[op->collective];
    }
    free(places);
}

void collectives_match(struct trace *trace, struct anomaly_counts *anomalies)
{
    struct matcher matcher = {
        .trace = trace, .latest = indexes_new(trace->devices.count), .anomalies = anomalies};

    collectives_describe(trace);
    all_to_alls_find(trace);
    members_list(&matcher);
    array_reserve(&matcher.matched, matcher.members.count);
    for (uint32_t first = 0; first < matcher.members.count;) {
        struct family family = family_take(&matcher, &matcher.members.items[first]);

        family_match(&matcher, &family);
        buffered_find(&matcher, &family);
        family_store(&matcher, &family);
        first += family.count;
    }
    collectives_replace(&matcher);
    array_free(&matcher.members);
    array_free(&matcher.matched);
    free(matcher.latest);
    map_free(&matcher.groups);
    map_free(&matcher.sequences);
}

void recording_match_collectives(struct trace *trace)
{
    const char *producer = trace_meta(trace, META_PRODUCER);
    struct anomaly_counts anomalies = {0};
    uint32_t device = NONE;

    if (trace->collectives.count || !producer || strcmp(producer, "record") != 0)
        return;
    array_each (op, &trace->ops) {
        if (!op_is_collective(op))
            continue;
        if (device != NONE && device != trace->streams.items[op->stream].device) {
            collectives_match(trace, &anomalies);
            anomalies_store(&anomalies, trace);
            return;
        }
        device = trace->streams.items[op->stream].device;
    }
}

int collectives_declare(struct trace *trace, const char *const *globs, size_t count,
                        struct error *err)
{
    struct anomaly_counts anomalies = {0};

    for (const char *const *glob = globs; glob < globs + count; glob++) {
        bool *named = zeroed_new(names_count(&trace->names), sizeof *named), any = false;

        for (uint32_t i = 0; i < names_count(&trace->names); i++)
            named[i] = text_matches(*glob, trace_name(trace, i));
        array_each (op, &trace->ops) {
            if (op->kind == OP_KERNEL && named[op->name]) {
                op->flags |= OP_COMMUNICATION | OP_MEETS_PEERS;
                any = true;
            }
        }
        free(named);
        if (!any)
            return error_set(err, STATUS_INPUT, "--comm: no kernel's whole name matches '%s'",
                             *glob);
    }
    if (count)
        collectives_match(trace, &anomalies);
    return 0;
}

/* Profiles seldom begin and end at the same collective, so a few ops without peers are normal. */
void collectives_warn(const struct trace *trace, struct warnings *warnings)
{
    int64_t unmatched = trace_anomaly_count(trace, anomaly_name(ANOMALY_UNMATCHED_COLLECTIVE));
    int64_t ops = 0;
    bool guessed = false;

    array_each (op, &trace->ops) {
        if (op->collective == NONE)
            continue;
        ops++;
        guessed |= collective_is_guessed(trace, &trace->collectives.items[op->collective]);
    }
    if (unmatched * 20 > ops)
        warnings_add(
            warnings,
            "%" PRId64 " of %" PRId64 " ops of collectives ran beside no peer, so no delay "
            "passes through them: sends may be buffered, ranks missing or on one GPU, or "
            "hosts' clocks apart%s",
            unmatched, ops, guessed ? ", which `weir import --guess-clocks` may mend" : "");
    if (trace->devices.count > 2 && trace_anomaly_count(trace, anomaly_name(ANOMALY_GUESSED_GROUP)))
        warnings_add(warnings, "the trace does not name the groups of its collectives, so these "
                               "were matched by their times; groups that run in step count as one");
}
