/* What to offer in place of a term that matches nothing. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "model/graph/select/stacks.h"
#include "model/graph/select/terms.h"
#include "trace/paths.h"

enum {
    NEAR_NAMES = 5,
    NEAR_NUMBERS = 24,
    SHOWN_BYTES = 120, /* of a name; C++ ones run to thousands */
};

struct near_name {
    const char *text;
    size_t distance;
};

static void names_mark(bool *used, const struct trace *trace, enum term_kind kind)
{
    if (kind == TERM_KERNEL)
        array_each (op, &trace->ops)
            used[op->name] = true;
    if (kind == TERM_RANGE)
        array_each (range, &trace->annotations)
            used[range->name] = true;
    if (kind == TERM_CALL)
        array_each (call, &trace->calls)
            used[call->name] = true;
    if (term_is_of_stacks(kind)) {
        array_each (frame, &trace->frames)
            used[frame_term_name(frame, kind)] = true;
        used[0] = false;
    }
}

/* The edits that turn WORD into NAME or into one of its identifiers; 0 if NAME contains it. */
static size_t name_distance(const char *word, const char *name)
{
    static const char separators[] = " :<>(),*&/";
    size_t best = strcasestr(name, word) ? 0 : text_distance(word, name);
    char head[2 * SHOWN_BYTES], *rest = head;

    snprintf(head, sizeof head, "%s", name);
    while (best && rest) {
        const char *part = strsep(&rest, separators);
        size_t distance = *part ? text_distance(word, part) : best;

        best = MIN(best, distance);
    }
    return best;
}

static void near_insert(struct near_name *nearest, struct near_name name)
{
    for (size_t i = 0; name.text && i < NEAR_NAMES; i++) {
        if (!nearest[i].text || name.distance < nearest[i].distance) {
            struct near_name displaced = nearest[i];

            nearest[i] = name;
            name = displaced;
        }
    }
}

/* A long name is cut to a pattern that still matches it. */
static void name_print(FILE *out, const char *name)
{
    size_t size = strnlen(name, SHOWN_BYTES);

    while (size && (name[size] & 0xc0) == 0x80)
        size--;
    fputs("\n  ", out);
    for (size_t i = 0; i < size; i++)
        fputc(name[i] == '\n' ? '?' : name[i], out);
    if (name[size])
        fputc('*', out);
}

static void names_offer(FILE *out, const struct term *term, const struct trace *trace)
{
    bool *used = zeroed_new(names_count(&trace->names), sizeof *used);
    struct near_name nearest[NEAR_NAMES] = {0};
    char word[SHOWN_BYTES] = "";
    size_t size = 0;

    for (const char *at = term->text; *at && size + 1 < sizeof word; at++)
        if (*at != '*')
            word[size++] = *at;
    names_mark(used, trace, term->kind);
    for (uint32_t i = 0; i < names_count(&trace->names); i++) {
        const char *name = trace_name(trace, i);

        if (used[i])
            near_insert(nearest, (struct near_name){name, name_distance(word, name)});
    }
    free(used);
    if (!nearest[0].text)
        fputs("; the trace has none of that kind", out);
    else if (!nearest[0].distance)
        fputs("; a pattern covers the whole name, so add * around a part. Near names:", out);
    else
        fputs("; near names:", out);
    for (size_t i = 0; i < NEAR_NAMES && nearest[i].text; i++)
        name_print(out, nearest[i].text);
}

/* A file that is there, with a line that is not. Returns false if TERM is no such thing. */
static bool lines_offer(FILE *out, const struct term *term, const struct trace *trace)
{
    const char *colon = term->kind == TERM_AT ? strrchr(term->text, ':') : NULL;
    char *file = colon ? text_copy_bytes(term->text, colon - term->text) : NULL;
    int64_t wanted = colon ? strtol(colon + 1, NULL, 10) : 0, before = 0, after = INT64_MAX;

    array_each (frame, &trace->frames) {
        if (!file || !frame->line || !path_matches(file, trace_name(trace, frame->file)))
            continue;
        if (frame->line < wanted)
            before = MAX(before, frame->line);
        else
            after = MIN(after, frame->line);
    }
    free(file);
    if (before && after != INT64_MAX)
        fprintf(out, "; the nearest lines in the trace are %" PRId64 " and %" PRId64, before,
                after);
    else if (before || after != INT64_MAX)
        fprintf(out, "; the nearest line in the trace is %" PRId64, before ?: after);
    return before || after != INT64_MAX;
}

static void numbers_offer(FILE *out, const struct term *term, const struct trace *trace)
{
    struct map listed = {0};

    for (uint32_t i = 0; i < trace->streams.count && listed.count <= NEAR_NUMBERS; i++) {
        const struct device *device = trace_stream_device(trace, i);
        const struct process *process = &trace->processes.items[device->process];
        bool qualified = term->kind == TERM_STREAM && !term->stream.bare;
        int64_t number = term->kind == TERM_STREAM   ? trace->streams.items[i].id
                         : term->kind == TERM_DEVICE ? device->ordinal
                                                     : process->rank;
        uint32_t scope = qualified ? trace->streams.items[i].device : 0;

        if ((term->kind == TERM_RANK && number < 0) || map_get(&listed, scope, number) != NONE)
            continue;
        fputs(listed.count ? ", " : "; the trace has ", out);
        if (listed.count == NEAR_NUMBERS)
            fputs("and more", out);
        else if (qualified)
            fprintf(out, "%" PRId64 "/%d/%" PRId64, process->pid, device->ordinal, number);
        else
            fprintf(out, "%" PRId64, number);
        map_put(&listed, scope, number, 0);
    }
    if (!listed.count)
        fputs("; the trace has none of that kind", out);
    map_free(&listed);
}

int term_fail(const struct term *term, const struct trace *trace, struct error *err)
{
    struct text_buffer buffer;
    FILE *out = text_buffer_open(&buffer);

    if (term->kind == TERM_KERNEL || term->kind == TERM_RANGE || term->kind == TERM_CALL ||
        (term_is_of_stacks(term->kind) && !lines_offer(out, term, trace)))
        names_offer(out, term, trace);
    if (term->kind == TERM_COMM)
        fputs("; the trace has no communication", out);
    if (term->kind == TERM_STREAM || term->kind == TERM_DEVICE || term->kind == TERM_RANK)
        numbers_offer(out, term, trace);

    char *offer = text_buffer_close(&buffer);

    error_set(err, STATUS_INPUT, "'%s%.500s' matches nothing%s", term_prefixes[term->kind],
              term->text, offer);
    free(offer);
    return -1;
}
