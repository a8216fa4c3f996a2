#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"

char *text_copy(const char *text)
{
    return memory_need(strdup(text));
}

char *text_copy_bytes(const char *text, size_t size)
{
    return memory_need(strndup(text, size));
}

char *text_vformat(const char *format, va_list args)
{
    char *text;

    return memory_need(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    va_list args;

    va_start(args, format);

    char *text = text_vformat(format, args);

    va_end(args);
    return text;
}

FILE *text_buffer_open(struct text_buffer *buffer)
{
    return buffer->stream = memory_need(open_memstream(&buffer->text, &buffer->size));
}

char *text_buffer_close(struct text_buffer *buffer)
{
    memory_check(ferror(buffer->stream) || fclose(buffer->stream));
    return memory_need(buffer->text);
}

size_t utf8_decode(const char *text, size_t size, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;

    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
        return 0;
    *code &= 0x7f >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }

    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;

    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

/* Returns the repaired size, and writes the repaired bytes unless OUT is NULL. */
static size_t repair_into(char *out, const char *text, size_t size)
{
    static const char replacement[] = "\xef\xbf\xbd";
    size_t used = 0;

    for (size_t at = 0; at < size;) {
        uint32_t code;
        size_t length = utf8_decode(text + at, size - at, &code);
        bool sound = length && code;
        size_t written = sound ? length : sizeof replacement - 1;

        if (out)
            memcpy(out + used, sound ? text + at : replacement, written);
        used += written;
        at += sound ? length : 1;
    }
    return used;
}

char *utf8_try_repair(const char *text, size_t size)
{
    size_t ascii = 0;

    while (ascii < size && (signed char)text[ascii] > 0)
        ascii++;
    if (ascii == size)
        return strndup(size ? text : "", size);

    char *copy = malloc(repair_into(NULL, text, size) + 1);

    if (copy)
        copy[repair_into(copy, text, size)] = '\0';
    return copy;
}

char *utf8_repair(const char *text, size_t size)
{
    return memory_need(utf8_try_repair(text, size));
}

bool text_is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Returns the width, and writes the text unless OUT is NULL. */
static size_t show(FILE *out, const char *text, text_escape *escape)
{
    size_t width = 0;

    for (const char *end = text + strlen(text); text < end;) {
        uint32_t code;
        size_t length = utf8_decode(text, end - text, &code);
        const char *escaped = length && escape ? escape(code) : NULL;
        char shown[16] = "";

        if (escaped) {
            width += strlen(escaped);
        } else if (!length || (text_is_control(code) && code < 0x80)) {
            width += snprintf(shown, sizeof shown, "\\x%02x", (unsigned char)*text);
        } else if (text_is_control(code)) {
            width += snprintf(shown, sizeof shown, "\\u%04x", code);
        } else {
            memcpy(shown, text, length);
            width++;
        }
        if (out)
            fputs(escaped ? escaped : shown, out);
        text += length ? length : 1;
    }
    return width;
}

void text_print(FILE *out, const char *text)
{
    show(out, text, NULL);
}

static const char *line_feed_keep(uint32_t code)
{
    return code == '\n' ? "\n" : NULL;
}

void text_print_lines(FILE *out, const char *text)
{
    show(out, text, line_feed_keep);
}

void text_print_escaped(FILE *out, const char *text, text_escape *escape)
{
    show(out, text, escape);
}

size_t text_width(const char *text)
{
    return show(NULL, text, NULL);
}

void text_print_quoted(FILE *out, const char *text)
{
    bool plain = *text;

    for (const char *at = text; *at; at++)
        plain = plain && (isalnum((unsigned char)*at) || strchr("_-+=:,./@%", *at));
    if (plain) {
        fputs(text, out);
        return;
    }
    fputc('\'', out);
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", out);
        else
            fputc(*text, out);
    }
    fputc('\'', out);
}

bool text_starts(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

bool text_ends(const char *text, const char *suffix)
{
    size_t size = strlen(text), tail = strlen(suffix);

    return size >= tail && !strcmp(text + size - tail, suffix);
}

static const char *character_after(const char *text)
{
    do
        text++;
    while ((*text & 0xc0) == 0x80);
    return text;
}

/* Only the latest star ever needs to take more text, which keeps this quadratic at worst. */
bool text_matches(const char *pattern, const char *text)
{
    const char *after_star = NULL, *taken = NULL;

    while (*text) {
        const char *plain = pattern + (pattern[0] == '\\' && pattern[1]);

        if (*pattern == '*') {
            after_star = ++pattern;
            taken = text;
        } else if (*pattern == '?') {
            pattern++;
            text = character_after(text);
        } else if (*plain == *text) {
            pattern = plain + 1;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = taken = character_after(taken);
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

size_t text_distance(const char *a, const char *b)
{
    enum {
        LIMIT = 256
    };
    size_t rows = strnlen(a, LIMIT), columns = strnlen(b, LIMIT), row[LIMIT + 1] = {0};

    for (size_t j = 0; j <= columns; j++)
        row[j] = j;
    for (size_t i = 0; i < rows; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 0; j < columns; j++) {
            bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
            size_t replace = diagonal + differ, skip = MIN(row[j], row[j + 1]) + 1;

            diagonal = row[j + 1];
            row[j + 1] = MIN(replace, skip);
        }
    }
    return row[columns];
}
