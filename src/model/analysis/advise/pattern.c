#include "model/analysis/advise/pattern.h"

#include <ctype.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "model/graph/ranges.h"
#include "trace/paths.h"

enum {
    WHOLE_BYTES = 72, /* a name up to this long is not cut */
    HEAD_BYTES = 40,
    WORDS_LIMIT = 16, /* beyond which the whole name is no worse */
};

static bool in_word(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

/* Keeps the word of NAME at AT, or the next word and what leads to it. False if it was kept. */
static bool word_keep(bool *kept, const char *name, size_t at)
{
    size_t first = at, end = at;
    bool changed = false;

    while (first && in_word(name[first - 1]))
        first--;
    while (name[end] && !in_word(name[end]))
        end++;
    while (in_word(name[end]))
        end++;
    for (size_t i = first; i < end; i++) {
        changed = changed || !kept[i];
        kept[i] = true;
    }
    return changed;
}

/* PATTERN has room for twice SIZE bytes, and a NUL. */
static void pattern_write(char *pattern, const char *name, size_t size, const bool *kept)
{
    for (size_t at = 0, length; at < size; at += length) {
        uint32_t code = 0;

        length = utf8_decode(name + at, size - at, &code);
        length = MAX(length, 1);
        if (!kept[at]) {
            if (!at || kept[at - 1])
                *pattern++ = '*';
        } else if (text_is_control(code) || code == '&' || (code == ' ' && at + 1 == size)) {
            *pattern++ = '?';
        } else {
            if (strchr("*?\\", name[at]))
                *pattern++ = '\\';
            pattern = mempcpy(pattern, name + at, length);
        }
    }
    *pattern = '\0';
}

static const char *other_match_find(const struct trace *trace, uint32_t name, const bool *others,
                                    const char *pattern)
{
    for (uint32_t i = 0; others && i < names_count(&trace->names); i++)
        if (others[i] && i != name && text_matches(pattern, trace_name(trace, i)))
            return trace_name(trace, i);
    return NULL;
}

/* Whether a few words were enough. */
static bool pattern_narrow(char *pattern, bool *kept, const struct trace *trace, uint32_t name,
                           const bool *others)
{
    const char *text = trace_name(trace, name);
    size_t size = strlen(text);

    memset(kept, true, HEAD_BYTES);
    word_keep(kept, text, HEAD_BYTES - 1);
    for (int words = 0; words < WORDS_LIMIT; words++) {
        size_t at = 0;

        pattern_write(pattern, text, size, kept);

        const char *other = other_match_find(trace, name, others, pattern);

        if (!other)
            return true;
        while (at + 1 < size && text[at] == other[at])
            at++;
        /* The other may have that word elsewhere, and then the following ones have to tell. */
        while (at < size && !word_keep(kept, text, at))
            at++;
    }
    return false;
}

char *pattern_for_name(const struct trace *trace, uint32_t name, const bool *others)
{
    const char *text = trace_name(trace, name);
    size_t size = strlen(text);
    bool *kept = zeroed_new(size, sizeof *kept);
    char *pattern = zeroed_new(2 * size + 1, 1);

    if (size <= WHOLE_BYTES || !others || !pattern_narrow(pattern, kept, trace, name, others)) {
        memset(kept, true, size);
        pattern_write(pattern, text, size, kept);
    }
    free(kept);
    return pattern;
}

static char *pattern_spell(const char *text, bool numbered)
{
    size_t size = strlen(text);
    bool *kept = zeroed_new(size, sizeof *kept);
    char *pattern = zeroed_new(2 * size + 1, 1);

    for (size_t i = 0; i < size; i++)
        kept[i] = !numbered || !label_number_length(text + i);
    pattern_write(pattern, text, size, kept);
    free(kept);
    return pattern;
}

char *pattern_for_range(const struct trace *trace, uint32_t name, bool numbered)
{
    return pattern_spell(trace_name(trace, name), numbered);
}

char *pattern_for_text(const char *text)
{
    return pattern_spell(text, false);
}

char *terms_for_site(const struct trace *trace, struct site site)
{
    const uint32_t indexes[] = {site.frame, site.library};
    struct text_buffer buffer;
    FILE *out = text_buffer_open(&buffer);

    for (size_t i = 0; i < LENGTH(indexes) && indexes[i] != NONE; i++) {
        const struct stack_frame *frame = &trace->frames.items[indexes[i]];
        char *file = pattern_for_text(file_tail(trace, frame->file));

        fprintf(out, "&at:%s:%u", file, frame->line);
        free(file);
    }
    return text_buffer_close(&buffer);
}
