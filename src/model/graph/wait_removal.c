/* Every command keeps its row of clocks. Rows only fall as waits go, so a requirement needs another
 * look only when the row that met it has changed. */
#include "model/graph/wait_removal.h"

#include <assert.h>
#include <string.h>

#include "base/number.h"
#include "model/graph/clock_pass.h"

struct host_wait {
    int64_t end_ns;
    uint32_t command;
    uint32_t latest; /* the highest command among the waits up to this one */
};

/* One of the first `waits` host waits must cover `captured`. */
struct required_wait {
    uint32_t captured, waits;
    uint32_t next; /* that relies on the same wait, or NONE */
    bool queries_count;
};

struct command_state {
    uint32_t previous, next; /* on its thread and no gaps, or NONE */
    uint32_t awaited;        /* the first awaited op that relies on it, or NONE */
    index_array followers;   /* the commands with an edge from it */
};

struct wait_removal {
    struct clock_pass pass;
    uint32_t *row_memory;
    struct command_state *states;       /* for each command */
    uint32_t *launches;                 /* for each captured op, its command */
    uint32_t *required;                 /* for each captured op, the least that its clock may be */
    ARRAY(struct host_wait) host_waits; /* by their ends */
    ARRAY(struct required_wait) awaited;

    /* Of the trial under way. */
    bool *stale; /* for each command: its row must be computed again */
    uint32_t stale_count;
    index_array visited, old_rows;
};

static int host_wait_compare(const void *left, const void *right)
{
    const struct host_wait *a = left, *b = right;

    return a->end_ns != b->end_ns ? COMPARE(a->end_ns, b->end_ns) : COMPARE(a->command, b->command);
}

static void row_compute(struct wait_removal *removal, uint32_t index)
{
    uint32_t previous = removal->states[index].previous, **rows = removal->pass.rows;

    clock_pass_visit(&removal->pass, index, previous == NONE ? NULL : rows[previous], rows[index]);
}

/* PREVIOUS is the latest command of its thread so far. */
static void command_add(struct wait_removal *removal, uint32_t index, uint32_t previous)
{
    struct clock_pass *pass = &removal->pass;
    const struct command *command = &pass->graph->commands.items[index];

    removal->states[index] =
        (struct command_state){.previous = previous, .next = NONE, .awaited = NONE};
    if (previous != NONE)
        removal->states[previous].next = index;
    dep_each (edge, &pass->deps, index)
        if (edge->kind != DEP_COLLECTIVE)
            array_push(&removal->states[edge->from].followers, index);
    pass->rows[index] = removal->row_memory + (index - pass->begin) * pass->row_length;
    row_compute(removal, index);
    if (clock_pass_launched(pass, index) != NONE)
        removal->launches[clock_pass_launched(pass, index)] = index;
    if (command_syncs(command) && command->call != NONE)
        array_push(&removal->host_waits,
                   (struct host_wait){pass->graph->trace->calls.items[command->call].end_ns, index,
                                      index});
}

struct wait_removal *wait_removal_new(const struct graph *graph)
{
    uint32_t captured_count = graph->trace->capture->captured_ops.count;
    struct wait_removal *removal = zeroed_new(1, sizeof *removal);
    struct clock_pass pass = clock_pass_new(graph);
    uint32_t *latest = indexes_new(graph->threads.count);

    *removal = (struct wait_removal){
        .pass = pass,
        .row_memory = zeroed_new((pass.end - pass.begin) * pass.row_length, sizeof(uint32_t)),
        .states = zeroed_new(graph->commands.count, sizeof *removal->states),
        .launches = indexes_new(captured_count),
        .required = zeroed_new(captured_count * pass.width, sizeof *removal->required),
        .stale = zeroed_new(graph->commands.count, sizeof *removal->stale),
    };
    for (uint32_t i = pass.begin; i < pass.end; i++) {
        const struct command *command = &graph->commands.items[i];

        if (command->kind != COMMAND_GAP) {
            command_add(removal, i, latest[command->thread]);
            latest[command->thread] = i;
        }
    }
    free(latest);
    array_sort(&removal->host_waits, host_wait_compare);

    struct host_wait *waits = removal->host_waits.items;

    for (uint32_t i = 1; i < removal->host_waits.count; i++)
        waits[i].latest = MAX(waits[i].latest, waits[i - 1].latest);
    return removal;
}

void wait_removal_free(struct wait_removal *removal)
{
    for (uint32_t i = removal->pass.begin; i < removal->pass.end; i++)
        array_free(&removal->states[i].followers);
    clock_pass_free(&removal->pass);
    free(removal->row_memory);
    free(removal->states);
    free(removal->launches);
    free(removal->required);
    array_free(&removal->host_waits);
    array_free(&removal->awaited);
    free(removal->stale);
    array_free(&removal->visited);
    array_free(&removal->old_rows);
    free(removal);
}

static bool command_covers(const struct clock_pass *pass, uint32_t index, uint32_t captured)
{
    return !pass->dropped[index] &&
           pass->rows[index][pass->chain_of[captured]] > pass->position_of[captured];
}

void wait_removal_require(struct wait_removal *removal, uint32_t first, uint32_t second)
{
    const struct clock_pass *pass = &removal->pass;
    uint32_t *least = &removal->required[second * pass->width + pass->chain_of[first]];

    assert(command_covers(pass, removal->launches[second], first));
    *least = MAX(*least, pass->position_of[first] + 1);
}

/* The command of the last wait that serves AWAITED, or NONE. */
static uint32_t covering_wait_find(const struct wait_removal *removal,
                                   const struct required_wait *awaited)
{
    const struct host_wait *waits = removal->host_waits.items;

    for (uint32_t i = awaited->waits;
         i-- && waits[i].latest > removal->launches[awaited->captured];)
        if (command_covers(&removal->pass, waits[i].command, awaited->captured) &&
            (awaited->queries_count ||
             !(removal->pass.graph->commands.items[waits[i].command].flags & COMMAND_POLLED)))
            return waits[i].command;
    return NONE;
}

void wait_removal_require_awaited(struct wait_removal *removal, uint32_t captured,
                                  int64_t deadline_ns, bool queries_count)
{
    const struct host_wait *waits = removal->host_waits.items;
    struct required_wait awaited = {
        .captured = captured,
        .queries_count = queries_count,
        .waits = LEADING(removal->host_waits.count, waits[at].end_ns <= deadline_ns)};
    uint32_t wait = covering_wait_find(removal, &awaited);

    assert(wait != NONE);
    awaited.next = removal->states[wait].awaited;
    removal->states[wait].awaited = removal->awaited.count;
    array_push(&removal->awaited, awaited);
}

/* Moves the ops that rely on command INDEX, and that it no longer covers, to other waits. Returns
 * false if one has none. The other wait may be stale, and will then come here in its turn. */
static bool awaited_ops_move(struct wait_removal *removal, uint32_t index)
{
    for (uint32_t *link = &removal->states[index].awaited; *link != NONE;) {
        uint32_t number = *link;
        struct required_wait *awaited = &removal->awaited.items[number];

        if (command_covers(&removal->pass, index, awaited->captured)) {
            link = &awaited->next;
            continue;
        }

        uint32_t wait = covering_wait_find(removal, awaited);

        if (wait == NONE)
            return false;
        *link = awaited->next;
        awaited->next = removal->states[wait].awaited;
        removal->states[wait].awaited = number;
    }
    return true;
}

static bool requirements_hold(struct wait_removal *removal, uint32_t index)
{
    const struct clock_pass *pass = &removal->pass;
    uint32_t captured = clock_pass_launched(pass, index);

    for (size_t chain = 0; captured != NONE && chain < pass->width; chain++)
        if (pass->rows[index][chain] < removal->required[captured * pass->width + chain])
            return false;
    return awaited_ops_move(removal, index);
}

static void stale_mark(struct wait_removal *removal, uint32_t index)
{
    if (index != NONE && !removal->stale[index]) {
        removal->stale[index] = true;
        removal->stale_count++;
    }
}

/* Keeps the old row for an undo. Edges from a dropped wait stand for others, so what follows one is
 * stale even if its own row is the same. */
static void row_refresh(struct wait_removal *removal, uint32_t index)
{
    const struct clock_pass *pass = &removal->pass;
    const uint32_t *row = pass->rows[index];
    size_t row_bytes = pass->row_length * sizeof *row, clock_bytes = pass->width * sizeof *row;

    array_push(&removal->visited, index);
    array_reserve(&removal->old_rows, pass->row_length);

    uint32_t *old = memcpy(removal->old_rows.items + removal->old_rows.count, row, row_bytes);

    removal->old_rows.count += pass->row_length;
    row_compute(removal, index);
    if (memcmp(old + pass->width, row + pass->width, row_bytes - clock_bytes) != 0)
        stale_mark(removal, removal->states[index].next);
    if (pass->dropped[index] || memcmp(old, row, row_bytes) != 0)
        array_each (follower, &removal->states[index].followers)
            stale_mark(removal, *follower);
}

static void trial_undo(struct wait_removal *removal, const index_array *waits)
{
    struct clock_pass *pass = &removal->pass;

    for (uint32_t i = 0; i < removal->visited.count; i++)
        memcpy(pass->rows[removal->visited.items[i]],
               removal->old_rows.items + i * pass->row_length, pass->row_length * sizeof(uint32_t));
    array_each (wait, waits)
        pass->dropped[*wait] = false;
}

bool wait_removal_try(struct wait_removal *removal, const index_array *waits)
{
    struct clock_pass *pass = &removal->pass;
    bool holds = true;

    removal->visited.count = removal->old_rows.count = 0;
    array_each (wait, waits) {
        assert(!pass->dropped[*wait]);
        pass->dropped[*wait] = true;
        if (*wait >= pass->begin && *wait < pass->end)
            stale_mark(removal, *wait);
    }
    for (uint32_t i = pass->begin; removal->stale_count; removal->stale_count--) {
        i = (bool *)memchr(removal->stale + i, true, pass->end - i) - removal->stale;
        removal->stale[i] = false;
        if (holds) {
            row_refresh(removal, i);
            holds = requirements_hold(removal, i);
        }
    }
    if (!holds)
        trial_undo(removal, waits);
    return holds;
}
