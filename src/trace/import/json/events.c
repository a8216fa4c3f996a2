/* Profilers put names between quotes without escaping them. An event is first read as JSON, then
 * with strings that end only where the event can go on, and at last skipped. */
#include "trace/import/json/events.h"

#include <inttypes.h>

#include "base/text.h"
#include "trace/import/limits.h"

static char previous_token(const char *at, const char *start)
{
    while (--at > start && is_space(*at))
        continue;
    return *at;
}

/* Where the event after the one at START begins, judged without trusting any quote; or NULL. */
static const char *next_event_find(const char *start, const char *end)
{
    static const char *const keys[] = {"\"ph\"",  "\"name\"", "\"cat\"", "\"ts\"",
                                       "\"pid\"", "\"tid\"",  "\"dur\"", "\"args\""};

    for (const char *at = start + 1; (at = memchr(at, '{', end - at)); at++) {
        const char *key = space_end(at + 1);

        for (size_t i = 0; i < LENGTH(keys); i++)
            if (text_starts(key, keys[i]) && previous_token(at, start) == ',')
                return at;
    }
    return NULL;
}

/* The bracket that closes the array after its last event, which starts at START; or NULL. */
static const char *array_end_find(const char *start, const char *end)
{
    for (const char *at = start + 1; (at = memchr(at, ']', end - at)); at++)
        if (previous_token(at, start) == '}')
            return at;
    return NULL;
}

static bool attempt(struct lexer *lexer, event_reader *read, void *event, const char *fence)
{
    const char *start = lexer->at;

    lexer->held = true;
    lexer->fence = fence;
    lexer->after_string = false;
    if (lexer_expect(lexer, '{'))
        read(lexer, event);
    if (!lexer->fault && lexer->at - start > LIMIT_EVENT_BYTES) {
        lexer->fault = FAULT_TOO_LONG;
        lexer->at = start;
    }
    lexer->held = false;
    lexer->fence = NULL;
    return !lexer->fault;
}

enum event_outcome event_read(struct lexer *lexer, event_reader *read, void *event)
{
    const struct lexer before = *lexer;

    if (attempt(lexer, read, event, NULL))
        return EVENT_READ;
    if (lexer->fault != FAULT_SYNTAX || !lexer->after_string)
        return EVENT_FAULT;

    const struct lexer failed = *lexer;
    const char *next = next_event_find(before.at, before.end);

    if (!next)
        next = array_end_find(before.at, before.end);
    *lexer = before;
    if (attempt(lexer, read, event, next ? next : before.end) && (!next || lexer->at <= next))
        return EVENT_READ;
    if (next) {
        *lexer = before;
        lexer->at = next;
        return EVENT_LOST;
    }
    *lexer = failed;
    if (lexer->ended)
        lexer->fault = FAULT_CUT;
    return EVENT_FAULT;
}

void events_count_repairs(const struct lexer *lexer, struct anomaly_counts *anomalies,
                          struct trace *trace)
{
    anomalies->counts[ANOMALY_BAD_TEXT] += lexer->repairs.bad_texts;
    anomalies->counts[ANOMALY_BARE_BACKSLASH] += lexer->repairs.bare_backslashes;
    anomalies->counts[ANOMALY_BARE_QUOTE] += lexer->repairs.bare_quotes;
    anomalies->counts[ANOMALY_BAD_NUMBER] += lexer->repairs.bad_numbers;
    if (lexer->fault != FAULT_CUT && !byte_reader_is_cut(lexer->input))
        return;
    anomalies->counts[ANOMALY_CUT]++;
    trace_set_meta(trace, META_CUT,
                   "the profile ends early, at line %" PRId64 "; the events before that were read",
                   lexer_line(lexer));
}
