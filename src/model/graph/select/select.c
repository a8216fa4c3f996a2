/* Each term filters out the ops or the calls that it does not match. What is left of the one is
 * then carried over to the other, along the launches. */
#include "model/graph/select.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "model/graph/gaps.h"
#include "model/graph/select/stacks.h"
#include "model/graph/select/terms.h"
#include "trace/callname.h"

struct selector_search {
    const struct trace *trace;
    struct terms terms;
    bool wants_calls;
    bool *ops, *calls; /* what no term has filtered out */
    float *gap_shares; /* as in the selection */
    enum pause_reading reading;
    bool *stacks;  /* for each frame: no term has filtered its stack out */
    bool *scratch; /* room for each name, stream, op or call */
    size_t scratch_size;
    struct error *err;
};

static bool *scratch_clear(struct selector_search *search)
{
    return memset(search->scratch, 0, search->scratch_size);
}

/* Whether each name matches TERM, in the scratch space. */
static const bool *names_match(struct selector_search *search, const struct term *term)
{
    bool *matched = scratch_clear(search);
    bool spelled_out = term->kind == TERM_CALL && !strpbrk(term->text, "*?\\");
    struct call_name canonical = call_name_canonical(term->text);

    for (uint32_t i = 0; i < names_count(&search->trace->names); i++) {
        const char *name = trace_name(search->trace, i);

        matched[i] =
            text_matches(term->text, name) || (spelled_out && !strcmp(name, canonical.text));
    }
    return matched;
}

static void ranges_match(index_array *ranges, struct selector_search *search,
                         const struct term *term)
{
    const bool *named = names_match(search, term);

    array_each (range, &search->trace->annotations)
        if (named[range->name])
            array_push(ranges, array_index(&search->trace->annotations, range));
}

uint32_t *ranges_of_calls(const struct trace *trace, const index_array *ranges)
{
    const struct annotation *all = trace->annotations.items;
    uint32_t *open = indexes_new(trace->threads.count); /* the range that ends last */
    uint32_t *enclosing = indexes_new(trace->calls.count);
    uint32_t next = 0;

    for (uint32_t i = 0; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];

        for (; next < ranges->count && all[ranges->items[next]].start_ns <= call->start_ns;
             next++) {
            const struct annotation *range = &all[ranges->items[next]];

            if (open[range->thread] == NONE || all[open[range->thread]].end_ns < range->end_ns)
                open[range->thread] = ranges->items[next];
        }

        uint32_t own = open[call->thread];
        uint32_t inherited = call->owner == NONE ? NONE : open[call->owner];

        if (inherited != NONE && annotation_holds(&all[inherited], call))
            enclosing[i] = inherited;
        else if (own != NONE && annotation_holds(&all[own], call))
            enclosing[i] = own;
    }
    free(open);
    return enclosing;
}

static bool terms_have_stacks(const struct terms *terms)
{
    return terms->has[TERM_AT] || terms->has[TERM_FUNC] || terms->has[TERM_OPERATOR];
}

/* Whether they name a part of the program, which the host may spend time in. */
static bool terms_have_code(const struct terms *terms)
{
    return terms->has[TERM_RANGE] || terms_have_stacks(terms);
}

/* Whether the selector names the host's time in ranges or stacks, and picks no calls out of them.
 */
static bool names_time_in_code(const struct terms *terms)
{
    array_each (term, &terms->list)
        if (term->kind != TERM_HOST && term->kind != TERM_RANGE && term->kind != TERM_RANK &&
            !term_is_of_stacks(term->kind))
            return false;
    return terms->has[TERM_HOST] && terms_have_code(terms);
}

/* Of several range terms, the one that covers least of a gap is the innermost. */
static void gaps_narrow(struct selector_search *search, const index_array *ranges)
{
    float *shares = gap_shares_new(search->trace, ranges, search->reading);

    for (uint32_t i = 0; i < search->trace->calls.count; i++)
        search->gap_shares[i] = MIN(search->gap_shares[i], shares[i]);
    free(shares);
}

/* Each *_filter function sets *ANY if its term matches something on its own. */
static void range_filter(struct selector_search *search, const struct term *term, bool *any)
{
    index_array ranges = {0};

    ranges_match(&ranges, search, term);

    uint32_t *enclosing = ranges_of_calls(search->trace, &ranges);

    for (uint32_t i = 0; i < search->trace->calls.count; i++)
        search->calls[i] &= enclosing[i] != NONE;
    if (search->gap_shares)
        gaps_narrow(search, &ranges);
    *any = ranges.count;
    array_free(&ranges);
    free(enclosing);
}

static void name_filter(struct selector_search *search, const struct term *term, bool *any)
{
    const struct trace *trace = search->trace;
    const bool *named = names_match(search, term);
    bool of_calls = term->kind == TERM_CALL;
    bool *left = of_calls ? search->calls : search->ops;

    for (uint32_t i = 0; i < (of_calls ? trace->calls.count : trace->ops.count); i++) {
        bool matches = named[of_calls ? trace->calls.items[i].name : trace->ops.items[i].name];

        left[i] &= matches;
        *any |= matches;
    }
}

static void communication_filter(struct selector_search *search, bool *any)
{
    for (uint32_t i = 0; i < search->trace->ops.count; i++) {
        bool matches = op_communicates(&search->trace->ops.items[i]);

        search->ops[i] &= matches;
        *any |= matches;
    }
}

static int condition_filter(struct selector_search *search, const struct term *term, bool *any)
{
    bool *matched = scratch_clear(search);

    if (condition_match(matched, search->trace, term->text, search->err))
        return -1;
    for (uint32_t i = 0; i < search->trace->ops.count; i++) {
        search->ops[i] &= matched[i];
        *any |= matched[i];
    }
    return 0;
}

static bool place_matches(const struct term *term, const struct trace *trace, uint32_t stream)
{
    const struct device *device = trace_stream_device(trace, stream);

    if (term->kind == TERM_STREAM)
        return stream_name_matches(&term->stream, trace, stream);
    return term->number == (term->kind == TERM_DEVICE
                                ? device->ordinal
                                : trace->processes.items[device->process].rank);
}

static int place_filter(struct selector_search *search, const struct term *term, bool *any)
{
    const struct trace *trace = search->trace;
    bool narrowed = search->terms.has[TERM_RANK] || search->terms.has[TERM_DEVICE];
    bool *streams = scratch_clear(search);

    if (term->kind == TERM_STREAM && !narrowed &&
        stream_name_check(&term->stream, trace, search->err))
        return -1;
    for (uint32_t i = 0; i < trace->streams.count; i++)
        *any |= streams[i] = place_matches(term, trace, i);
    for (uint32_t i = 0; !search->wants_calls && i < trace->ops.count; i++)
        search->ops[i] &= streams[trace->ops.items[i].stream];
    for (uint32_t i = 0; search->wants_calls && i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];
        uint32_t process = trace->threads.items[call->thread].process;
        uint32_t stream = call->stream == NONE && call->record != NONE
                              ? trace->calls.items[call->record].stream
                              : call->stream;
        bool matches = term->kind == TERM_RANK
                           ? trace->processes.items[process].rank == term->number
                           : stream != NONE && streams[stream];

        search->calls[i] &= matches;
        if (search->gap_shares && !matches)
            search->gap_shares[i] = 0;
    }
    return 0;
}

static int term_filter(struct selector_search *search, const struct term *term)
{
    bool any = term->kind == TERM_HOST;
    int rc = 0;

    if (term->kind == TERM_KERNEL || term->kind == TERM_CALL)
        name_filter(search, term, &any);
    else if (term->kind == TERM_RANGE)
        range_filter(search, term, &any);
    else if (term->kind == TERM_COMM)
        communication_filter(search, &any);
    else if (term_is_of_stacks(term->kind))
        any = stacks_filter(search->stacks, search->trace, term);
    else if (term->kind == TERM_SQL)
        rc = condition_filter(search, term, &any);
    else if (term->kind != TERM_HOST)
        rc = place_filter(search, term, &any);
    return rc || any ? rc : term_fail(term, search->trace, search->err);
}

static bool stack_is_left(const struct selector_search *search, uint32_t stack)
{
    return stack != NONE && search->stacks[stack];
}

/* A node of a graph is both where it was captured and where the graph was launched. */
static void stacks_apply(struct selector_search *search)
{
    const struct trace *trace = search->trace;

    for (uint32_t i = 0; search->wants_calls && i < trace->calls.count; i++)
        search->calls[i] &= stack_is_left(search, trace->calls.items[i].stack);
    array_each (op, &trace->ops)
        search->ops[array_index(&trace->ops, op)] &=
            stack_is_left(search, op->stack) ||
            (op->call != NONE && stack_is_left(search, trace->calls.items[op->call].stack));
    if (search->gap_shares)
        gap_shares_in_stacks(search->gap_shares, trace, search->stacks, search->reading);
}

static bool terms_pick_ops(const struct terms *terms)
{
    return terms->has[TERM_KERNEL] || terms->has[TERM_COMM] || terms->has[TERM_SQL];
}

/* Leaves the matches in `ops` or `calls`; and in `calls`, when ops are wanted, their launches. */
static void sides_join(struct selector_search *search)
{
    const struct trace *trace = search->trace;
    bool *launching = scratch_clear(search);

    if (search->wants_calls && !terms_pick_ops(&search->terms))
        return;
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        uint32_t call = trace->ops.items[i].call;

        search->ops[i] &= call == NONE ? !terms_have_code(&search->terms) : search->calls[call];
        if (search->ops[i] && call != NONE)
            launching[call] = true;
    }
    memcpy(search->calls, launching, trace->calls.count);
}

/* Drops those of FOUND's ranges that hold no match, and finds the first in each of the others. */
static void ranges_narrow(struct selection *found, const struct selector_search *search)
{
    const struct trace *trace = search->trace;
    uint32_t *upcoming = indexes_new(trace->threads.count); /* the next match, for each thread */
    uint32_t call = trace->calls.count, kept = 0;

    array_reserve(&found->first_calls, found->ranges.count);
    for (uint32_t i = found->ranges.count; i--;) {
        const struct annotation *range = &trace->annotations.items[found->ranges.items[i]];

        while (call && trace->calls.items[call - 1].start_ns >= range->start_ns) {
            const struct call *passed = &trace->calls.items[--call];

            if (search->calls[call])
                upcoming[passed->thread] = upcoming[call_worker(passed)] = call;
        }

        uint32_t first = upcoming[range->thread];

        found->first_calls.items[i] =
            first != NONE && annotation_holds(range, &trace->calls.items[first]) ? first : NONE;
    }
    for (uint32_t i = 0; i < found->ranges.count; i++) {
        if (found->first_calls.items[i] != NONE) {
            found->ranges.items[kept] = found->ranges.items[i];
            found->first_calls.items[kept++] = found->first_calls.items[i];
        }
    }
    found->ranges.count = found->first_calls.count = kept;
    free(upcoming);
}

static double ranges_time_ns(const struct trace *trace, const index_array *ranges)
{
    double sum_ns = 0;

    array_each (index, ranges)
        sum_ns +=
            trace->annotations.items[*index].end_ns - trace->annotations.items[*index].start_ns;
    return sum_ns;
}

/* Of several range terms the innermost counts, whatever their order. */
static void ranges_find(struct selection *selection, struct selector_search *search)
{
    array_each (term, &search->terms.list) {
        struct selection found = {0};

        if (term->kind != TERM_RANGE)
            continue;
        ranges_match(&found.ranges, search, term);
        ranges_narrow(&found, search);
        if (!selection->ranges.count || ranges_time_ns(search->trace, &found.ranges) <
                                            ranges_time_ns(search->trace, &selection->ranges)) {
            selection->ranges.count = selection->first_calls.count = 0;
            array_append(&selection->ranges, &found.ranges);
            array_append(&selection->first_calls, &found.first_calls);
        }
        selection_free(&found);
    }
}

static int search_run(struct selection *selection, struct selector_search *search,
                      const char *selector)
{
    const struct trace *trace = search->trace;
    const bool *has = search->terms.has;

    memset(search->ops, true, trace->ops.count);
    memset(search->calls, true, trace->calls.count);
    memset(search->stacks, true, trace->frames.count);
    if (names_time_in_code(&search->terms)) {
        selection->gap_shares = search->gap_shares = zeroed_new(trace->calls.count, sizeof(float));
        for (uint32_t i = 0; i < trace->calls.count; i++)
            search->gap_shares[i] = 1;
    }
    array_each (term, &search->terms.list)
        if (term_filter(search, term))
            return -1;
    if (terms_have_stacks(&search->terms))
        stacks_apply(search);
    sides_join(search);
    /* A range with no call in it, such as a data loader's, goes by the call that follows it. */
    if (search->gap_shares && !memchr(search->calls, true, trace->calls.count))
        for (uint32_t i = 0; i < trace->calls.count; i++)
            search->calls[i] = search->gap_shares[i] > 0;
    if (!(search->wants_calls ? memchr(search->calls, true, trace->calls.count)
                              : memchr(search->ops, true, trace->ops.count)))
        return error_set(search->err, STATUS_INPUT, "'%.500s' matches no %s%s", selector,
                         search->wants_calls ? "call" : "op",
                         search->terms.list.count > 1 ? ", though each of its terms is in the trace"
                         : terms_have_code(&search->terms) && !search->wants_calls
                             ? "; for the host's time there, add &host"
                             : "");
    ranges_find(selection, search);
    selection->gaps = has[TERM_HOST];
    selection->whole_ranges = has[TERM_RANGE] && !terms_have_stacks(&search->terms) &&
                              !terms_pick_ops(&search->terms) && !has[TERM_CALL] && !has[TERM_HOST];
    if (terms_have_stacks(&search->terms) && !terms_pick_ops(&search->terms) &&
        !search->wants_calls)
        selection->entries = entries_find(trace, search->calls, search->stacks);
    if (search->wants_calls) {
        selection->calls = search->calls;
        search->calls = NULL;
    } else {
        selection->ops = search->ops;
        search->ops = NULL;
    }
    return 0;
}

static bool terms_name_host(const struct terms *terms)
{
    return terms->has[TERM_CALL] || terms->has[TERM_HOST];
}

int selection_find_as(struct selection *selection, const struct trace *trace, const char *selector,
                      bool wants_calls, enum pause_reading reading, struct error *err)
{
    size_t scratch_size = (size_t)names_count(&trace->names) + trace->streams.count +
                          trace->ops.count + trace->calls.count;
    struct selector_search search = {
        .trace = trace,
        .ops = zeroed_new(trace->ops.count, sizeof(bool)),
        .calls = zeroed_new(trace->calls.count, sizeof(bool)),
        .stacks = zeroed_new(trace->frames.count, sizeof(bool)),
        .scratch = zeroed_new(scratch_size, sizeof(bool)),
        .scratch_size = scratch_size,
        .reading = reading,
        .err = err,
    };
    int rc = terms_parse(&search.terms, selector, err);

    *selection = (struct selection){0};
    search.wants_calls = wants_calls || terms_name_host(&search.terms);
    if (!rc)
        rc = search_run(selection, &search, selector);
    terms_free(&search.terms);
    free(search.ops);
    free(search.calls);
    free(search.stacks);
    free(search.scratch);
    return rc;
}

int selection_find(struct selection *selection, const struct trace *trace, const char *selector,
                   struct error *err)
{
    return selection_find_as(selection, trace, selector, false, PAUSES_LIKELY, err);
}

void selection_free(struct selection *selection)
{
    free(selection->ops);
    free(selection->calls);
    free(selection->entries);
    free(selection->gap_shares);
    array_free(&selection->ranges);
    array_free(&selection->first_calls);
    *selection = (struct selection){0};
}

int selector_check(const char *selector, bool *names_host, struct error *err)
{
    struct terms terms = {0};
    int rc = terms_parse(&terms, selector, err);

    *names_host = terms_name_host(&terms);
    terms_free(&terms);
    return rc;
}
