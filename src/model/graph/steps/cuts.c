/* A step ends with its optimiser or its sampling, and with the host's wait for the result; the next
 * begins with its input. Those signs are the same in every run, so they come first. Only a loop
 * that has none of them is cut by the clock, where the host pauses longest. */
#include "model/graph/steps/cuts.h"

#include "base/number.h"
#include "base/time.h"

enum {
    EPILOGUE_LAUNCHES = 64, /* after the optimiser or the sampling, at most */
    UNANCHORED_STEPS = 2,   /* the first, and the second if the first lacks the anchor */
    OPENING_LAUNCHES = 3,   /* by which the start of the first step is recognised */
};

#define LEAST_RESEMBLANCE 0.6

/* The time between two launches includes the first call, which can take this long by itself. */
#define LAUNCH_CALL_NS (10 * NS_PER_US)

enum sign {
    SIGN_NONE,
    SIGN_READ_BACK, /* the host has just read something */
    SIGN_BOUNDARY,  /* it has just synchronised, or uploads something */
};

/* Waits and downloads belong to the step before them. */
static bool can_begin(const struct history_entry *entry)
{
    return entry->kind != LAUNCH_HOST_WAIT && entry->kind != LAUNCH_DOWNLOAD;
}

static enum sign sign_before(const struct launch_history *history, uint32_t position)
{
    const struct history_entry *entries = history->entries.items;
    uint32_t first = position; /* of the waits and downloads before it */

    while (first && !can_begin(&entries[first - 1]))
        first--;
    if (first && entries[first - 1].kind == LAUNCH_UPLOAD)
        return SIGN_NONE;
    if (entries[position].kind == LAUNCH_UPLOAD)
        return SIGN_BOUNDARY;
    if (first == position)
        return SIGN_NONE;
    return first && entries[first].kind == LAUNCH_HOST_WAIT && entry_computes(&entries[first - 1])
               ? SIGN_BOUNDARY
               : SIGN_READ_BACK;
}

static bool is_landmark(const struct launch_history *history, uint32_t entry, uint32_t feature)
{
    return feature == HAS_BACKWARD ? history->entries.items[entry].after_backward
                                   : history_name(history, entry)->hints & feature;
}

/* The longest stretch from an entry of SAMPLE that has FEATURE to the next that has it. */
static struct segment longest_without(const struct launch_history *history, struct segment sample,
                                      uint32_t feature)
{
    struct segment longest = {0};
    uint32_t first = NONE, latest = NONE, length = sample.end - sample.first;

    for (uint32_t i = sample.first; i < sample.end; i++) {
        if (!is_landmark(history, i, feature))
            continue;
        if (latest != NONE && i - latest > longest.end - longest.first)
            longest = (struct segment){latest, i};
        first = MIN(first, i);
        latest = i;
    }
    if (first != NONE && first + length - latest > longest.end - longest.first)
        longest = (struct segment){latest, first + length};
    return longest;
}

static int64_t pause_before_ns(const struct launch_history *history, uint32_t position)
{
    const struct history_entry *entry = &history->entries.items[position];
    int64_t gap_ns = entry->time_ns - entry[-1].time_ns;

    /* Much of the time since the start of a graph launch is that call's own. */
    return entry[-1].kind == LAUNCH_GRAPH ? gap_ns / 2 : gap_ns;
}

/* The entry of SAMPLE, or its end, that is at the place where the exact repetition begins. */
static uint32_t repetition_start(const struct launch_history *history, const struct loop *loop,
                                 struct segment sample)
{
    uint32_t length = sample.end - sample.first, begin = loop->extent.first;

    while (begin && history_name(history, begin - 1) == history_name(history, begin - 1 + length))
        begin--;
    return sample.end - (loop->extent.first - begin) % length;
}

/* The entry in WINDOW with the clearest sign: the first such one, or that after the longest pause.
 * NONE if there is no sign, and no pause stands out or BY_ORDER is set. */
static uint32_t sign_find(const struct launch_history *history, struct segment window,
                          bool by_order)
{
    uint32_t best = NONE;
    enum sign best_sign = SIGN_NONE;
    int64_t longest_ns = -1, second_ns = LAUNCH_CALL_NS;

    for (uint32_t i = window.first; i < MIN(window.end, history->entries.count); i++) {
        if (!can_begin(&history->entries.items[i]))
            continue;

        enum sign sign = sign_before(history, i);
        int64_t pause_ns = by_order ? 0 : pause_before_ns(history, i);

        if (sign > best_sign || (sign == best_sign && pause_ns > longest_ns)) {
            second_ns = MAX(second_ns, longest_ns);
            best = i;
            best_sign = sign;
            longest_ns = pause_ns;
        } else {
            second_ns = MAX(second_ns, pause_ns);
        }
    }
    return best_sign || 2 * longest_ns > 3 * second_ns ? best : NONE;
}

/* The hint of the kernels that end a step of LOOP, or 0. */
static uint32_t ending_hint(const struct loop *loop)
{
    return loop->features & (loop->features & HAS_BACKWARD ? HINT_OPTIMISER : HINT_SAMPLING);
}

/* The entry that begins a step in or just after SAMPLE; it may lie beyond the history. */
static uint32_t cut_choose(const struct launch_history *history, const struct loop *loop,
                           struct segment sample)
{

    struct segment window = longest_without(history, sample, ending_hint(loop));
    uint32_t cut;

    if (window.end) {
        window.end = MIN(window.end, window.first + EPILOGUE_LAUNCHES) + 1;
        window.first++;
        cut = sign_find(history, window, true);
        return cut == NONE ? window.first : cut;
    }
    window = longest_without(history, sample, HAS_BACKWARD);
    /* The entry that follows a backward pass cannot begin a step: that would cut off the pass. */
    window = window.end ? (struct segment){window.first, window.end - 1} : sample;
    cut = sign_find(history, (struct segment){window.first + 1, window.end + 1}, false);
    return cut == NONE ? repetition_start(history, loop, sample) : cut;
}

/* Whether ENTRY's marker of KIND comes once in each of the loop's iterations. */
static bool is_anchor(const struct launch_history *history, const struct loop *loop, uint32_t entry,
                      enum marker_kind kind)
{
    const struct history_entry *entries = history->entries.items;
    uint32_t marker = entries[entry].markers[kind];
    uint32_t previous = entries[entry].previous[kind];

    if (marker == loop->marker)
        return previous != NONE || entry == history->markers.items[marker].first;
    if (previous == NONE || entry - previous < (loop->usual.end - loop->usual.first) / 2 ||
        !entry_computes(&entries[entry]) || kind == MARKER_SIZE ||
        history->markers.items[marker].count + 1 < history->markers.items[loop->marker].count ||
        history->markers.items[marker].count > 2 * history->markers.items[loop->marker].count)
        return false;
    for (uint32_t i = 0; i < loop->sample_count; i++) {
        struct segment sample = loop->samples[loop->sample_count - 1 - i];
        uint32_t count = 0;

        for (uint32_t j = sample.first; j < sample.end && count < 2; j++)
            count += entries[j].markers[kind] == marker;
        if (count != 1)
            return false;
    }
    return true;
}

/* The entry of the optimiser or the sampling that is the anchor for CUE, or NONE. Such a kernel is
 * the least likely to serve anything else too. */
static uint32_t ending_anchor(const struct launch_history *history, const struct loop *loop,
                              uint32_t cue)
{
    for (uint32_t i = cue; i && cue - i <= EPILOGUE_LAUNCHES; i--)
        if (history_name(history, i)->hints & ending_hint(loop) &&
            is_anchor(history, loop, i, MARKER_NAME))
            return i;
    return NONE;
}

/* The rule that cuts at CUT, from the nearest anchor. A run of names that ends at the cut itself
 * would not do, as whatever comes between two steps breaks it. */
static struct cut_rule rule_make(const struct launch_history *history, const struct loop *loop,
                                 uint32_t cut)
{
    uint32_t cue = cut;

    while (history->entries.items[cut].kind != LAUNCH_UPLOAD && cue > loop->samples[0].first &&
           !can_begin(&history->entries.items[cue - 1]))
        cue--;

    struct cut_rule rule = {.cues = {[CUE_LAUNCH].key = history_name(history, cut)->key,
                                     [CUE_WAIT].key = history_name(history, cue)->key},
                            .least_kernels = loop->is_uneven ? 0 : loop->fewest_kernels / 2};

    uint32_t ending = ending_anchor(history, loop, cue);

    for (uint32_t i = cue;; i--) {
        const struct history_entry *entry = &history->entries.items[i];

        rule.cues[CUE_LAUNCH].skipped +=
            i < cut && history_name(history, i) == history_name(history, cut);
        rule.cues[CUE_WAIT].skipped +=
            i < cue && history_name(history, i) == history_name(history, cue);
        for (enum marker_kind kind = 0; i <= ending && kind < MARKER_KINDS; kind++) {
            bool is_tried = entry->markers[kind] == loop->marker ||
                            (cue - i <= EPILOGUE_LAUNCHES && (i < cut || kind == MARKER_NAME));

            if (is_tried && is_anchor(history, loop, i, kind)) {
                rule.anchor_key = history->markers.items[entry->markers[kind]].key;
                rule.anchor_kind = kind;
                return rule;
            }
        }
    }
}

uint32_t cut_rule_count(struct cut_rule rule, struct launch_history *history,
                        struct segment segment)
{
    uint32_t cuts = 0, first = segment.first - MIN(segment.first, segment.end - segment.first);

    rule.cues[CUE_LAUNCH].awaited = rule.cues[CUE_WAIT].awaited = rule.lacking = 0;
    rule.is_due = false;
    for (uint32_t i = first; i < segment.end; i++)
        cuts += cut_rule_advance(&rule, history, i) && i >= segment.first;
    history->work += segment.end - first;
    return cuts;
}

static bool rules_are_equal(const struct cut_rule *a, const struct cut_rule *b)
{
    for (int i = 0; i < CUES; i++)
        if (a->cues[i].key != b->cues[i].key || a->cues[i].skipped != b->cues[i].skipped)
            return false;
    return a->anchor_key == b->anchor_key;
}

/* Each sample proposes a rule. The one that works in most samples wins, so that waits which only
 * some steps have do not decide; then the one proposed most often; then the later, as first steps
 * differ. Returns a cut that it makes, or NONE. */
static uint32_t rule_choose(struct cut_rule *rule, struct launch_history *history,
                            const struct loop *loop)
{
    struct cut_rule rules[LOOP_SAMPLES];
    uint32_t cuts[LOOP_SAMPLES], count = 0, best = NONE, best_score = 0;

    for (uint32_t i = 0; i < loop->sample_count; i++) {
        struct segment sample = loop->samples[i];

        /* The signs of a step's end may lie up to one iteration beyond the sample. */
        if (count && 2 * (uint64_t)sample.end - sample.first > history->entries.count)
            break;

        uint32_t cut = cut_choose(history, loop, sample);

        while (cut < history->entries.count && !can_begin(&history->entries.items[cut]))
            cut++;
        if (cut < history->entries.count) {
            rules[count] = rule_make(history, loop, cut);
            cuts[count++] = cut;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t score = 0;
        bool comes_again = false;

        for (uint32_t j = 0; j < count; j++) {
            score += rules_are_equal(&rules[i], &rules[j]);
            comes_again |= j > i && rules_are_equal(&rules[i], &rules[j]);
        }
        for (uint32_t j = 0; !comes_again && j < loop->sample_count; j++)
            score += LOOP_SAMPLES * (cut_rule_count(rules[i], history, loop->samples[j]) == 1);
        if (!comes_again && score >= best_score) {
            *rule = rules[i];
            best = cuts[i];
            best_score = score;
        }
    }
    return best;
}

static bool is_at_anchor(const struct cut_rule *rule, const struct launch_history *history,
                         uint32_t position)
{
    const struct history_entry *entry = &history->entries.items[position];
    uint32_t marker = entry->markers[rule->anchor_kind];

    /* Of several waits in a row, only the first is an occurrence. */
    return marker != NONE && history->markers.items[marker].key == rule->anchor_key &&
           (entry->previous[rule->anchor_kind] != NONE ||
            history->markers.items[marker].first == position);
}

bool cut_rule_advance(struct cut_rule *rule, const struct launch_history *history, uint32_t entry)
{
    bool at_anchor = is_at_anchor(rule, history, entry), is_cued = false;
    uint64_t name = history_name(history, entry)->key;

    for (struct cue *cue = rule->cues; cue < rule->cues + CUES; cue++) {
        if (at_anchor)
            cue->awaited = cue->skipped + 1;
        if (cue->awaited && cue->key == name)
            is_cued |= !--cue->awaited;
    }
    if (is_cued)
        rule->cues[CUE_LAUNCH].awaited = rule->cues[CUE_WAIT].awaited = 0;
    rule->is_due |= is_cued;

    bool begins = rule->is_due && can_begin(&history->entries.items[entry]);

    rule->is_due &= !begins;
    begins &= !rule->lacking;
    if (begins) {
        rule->latest = entry;
        rule->lacking = rule->least_kernels;
    }
    rule->lacking -= rule->lacking && entry_computes(&history->entries.items[entry]);
    return begins;
}

/* Whether SEGMENT does much of what an iteration of LOOP does, as a first step or a prefill would.
 */
static bool resembles(struct launch_history *history, const struct loop *loop,
                      struct segment segment)
{
    struct kernel_overlap overlap = segments_compare(history, loop->usual, segment);

    uint32_t kernels = segment_kernels(history, segment);

    if (overlap.shared >= LEAST_RESEMBLANCE * loop->kernels)
        return true;
    if (loop->is_uneven || loop->drifts)
        return overlap.shared_kinds >= LEAST_RESEMBLANCE * loop->kinds;
    return overlap.single_kinds >= 2 && counts_are_near(kernels, loop->kernels);
}

/* The start of a step that ends at END and that no anchor precedes: about one iteration earlier,
 * and if possible with the same launches as the step at MODEL. */
static uint32_t earlier_step_start(const struct launch_history *history, const struct loop *loop,
                                   uint32_t end, uint32_t model)
{
    uint32_t length = loop->usual.end - loop->usual.first, expected = end - MIN(end, length);
    uint32_t opening = MIN(MIN(OPENING_LAUNCHES, length), history->entries.count - model);

    for (uint32_t distance = 0; distance <= length; distance++) {
        const uint32_t starts[] = {expected - MIN(expected, distance), expected + distance / 2};

        for (size_t i = 0; i < LENGTH(starts); i++) {
            uint32_t same = 0;

            while (same < opening && starts[i] + same < end &&
                   history_name(history, starts[i] + same) == history_name(history, model + same))
                same++;
            if (same == opening)
                return starts[i];
        }
    }
    return expected;
}

/* The last step has no more kernels than the one before, or than usual; where their number varies,
 * it goes on for as long as it launches what the loop does. */
static uint32_t last_step_end(struct launch_history *history, const struct loop *loop,
                              uint32_t start, uint32_t previous_kernels)
{
    const struct history_entry *entries = history->entries.items;
    uint32_t end = start, kernels = 0, most = loop->kernels;

    if (counts_are_near(previous_kernels, most))
        most = MAX(most, previous_kernels);
    for (; end < history->entries.count; end++) {
        uint32_t previous = entries[end].previous[MARKER_NAME];
        bool is_known = previous != NONE && previous >= loop->extent.first;

        if (kernels >= most && can_begin(&entries[end]) &&
            !((loop->varies || loop->is_uneven) && is_known))
            break;
        kernels += entry_computes(&entries[end]);
    }
    return end;
}

static struct segment step_at(const index_array *cuts, uint32_t index)
{
    return (struct segment){cuts->items[index], cuts->items[index + 1]};
}

/* Fills CUTS from ALL that the rule makes, which ends with the history's end. The anchor may also
 * serve before and after the loop. */
static void cuts_select(index_array *cuts, const index_array *all, struct launch_history *history,
                        const struct loop *loop, uint32_t model)
{
    uint32_t first = 0, last = all->count - 2, starts[UNANCHORED_STEPS], added = 0;

    while (first < last && all->items[first] < loop->usual.first &&
           !resembles(history, loop, step_at(all, first)))
        first++;
    while (last > first && all->items[last - 1] > loop->extent.end &&
           !resembles(history, loop, step_at(all, last - 1)))
        last--;
    for (uint32_t end = all->items[first]; added < UNANCHORED_STEPS; end = starts[added++]) {
        starts[added] = earlier_step_start(history, loop, end, model);
        if (!resembles(history, loop, (struct segment){starts[added], end}))
            break;
    }
    while (added)
        cuts->items[cuts->count++] = starts[--added];
    for (uint32_t i = first; i <= last; i++)
        cuts->items[cuts->count++] = all->items[i];

    struct segment closing = step_at(all, last);
    uint32_t previous_kernels = last ? segment_kernels(history, step_at(all, last - 1)) : 0;
    uint32_t end = last_step_end(history, loop, closing.first, previous_kernels);

    /* What follows the last cut may be something else, or the step that a window cut short. */
    closing.end = MIN(closing.end, end);
    if (2 * segments_compare(history, loop->usual, closing).shared >
            segment_kernels(history, closing) ||
        resembles(history, loop, closing))
        cuts->items[cuts->count++] = closing.end;
    if (cuts->count < 2)
        cuts->count = 0;
}

int cuts_find(index_array *cuts, struct cut_rule *rule, struct launch_history *history,
              const struct loop *loop)
{
    uint32_t model = rule_choose(rule, history, loop), count = history->entries.count;
    index_array all = {0};
    int rc = 0;

    for (uint32_t i = 0; model != NONE && !rc && i < count; i++)
        if (cut_rule_advance(rule, history, i))
            rc = array_try_push(&all, i);
    history->work += count;
    if (!rc && all.count) {
        rc = array_try_push(&all, count) || array_try_reserve(cuts, all.count + UNANCHORED_STEPS)
                 ? -1
                 : 0;
        if (!rc)
            cuts_select(cuts, &all, history, loop, model);
    }
    array_free(&all);
    return rc;
}
