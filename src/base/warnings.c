#include "base/warnings.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

enum {
    MESSAGE_BYTES = 4096
};

bool verbose_output;

static void line_print(FILE *out, const char *text)
{
    fputs("weir: ", out);
    text_print_lines(out, text);
    fputc('\n', out);
}

/* The line is gathered first, since stderr has no buffer and other processes may share it. */
void diagnostic_print(const char *format, ...)
{
    char text[MESSAGE_BYTES], *line = NULL;
    size_t size = 0;
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    FILE *memory = open_memstream(&line, &size);

    if (memory)
        line_print(memory, text);
    if (memory && !fclose(memory) && line)
        fwrite(line, 1, size, stderr);
    else
        line_print(stderr, text);
    free(line);
}

__attribute__((format(printf, 2, 0))) static void sentence_keep(text_array *texts,
                                                                const char *format, va_list args)
{
    char text[MESSAGE_BYTES];

    vsnprintf(text, sizeof text, format, args);
    array_each (known, texts)
        if (!strcmp(*known, text))
            return;

    char *copy = strdup(text);

    if (!copy || array_try_push(texts, copy)) {
        free(copy);
        diagnostic_print("warning: %s", text);
    }
}

void warnings_add(struct warnings *warnings, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (warnings)
        sentence_keep(&warnings->texts, format, args);
    va_end(args);
}

void warnings_note(struct warnings *warnings, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (warnings)
        sentence_keep(&warnings->notes, format, args);
    va_end(args);
}

void warnings_merge(struct warnings *warnings, const struct warnings *others, const char *prefix)
{
    array_each (text, &others->texts)
        warnings_add(warnings, "%s%s", prefix, *text);
    array_each (text, &others->notes)
        warnings_note(warnings, "%s%s", prefix, *text);
}

void warnings_print(const struct warnings *warnings)
{
    if (verbose_output)
        array_each (text, &warnings->notes)
            diagnostic_print("note: %s", *text);
    array_each (text, &warnings->texts)
        diagnostic_print("warning: %s", *text);
}

static void texts_free(text_array *texts)
{
    array_each (text, texts)
        free(*text);
    array_free(texts);
}

void warnings_free(struct warnings *warnings)
{
    texts_free(&warnings->texts);
    texts_free(&warnings->notes);
}
