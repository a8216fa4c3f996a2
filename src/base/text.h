/* Text that comes from users and traces, and may hold anything. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* strdup(), strndup(), asprintf() and vasprintf() that cannot fail. The caller frees the result. */
char *text_copy(const char *text);
char *text_copy_bytes(const char *text, size_t size);
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
char *text_vformat(const char *format, va_list args) __attribute__((format(printf, 1, 0)));

/* A string that is written through a stream. It must not move while it is open. */
struct text_buffer {
    FILE *stream;
    char *text;
    size_t size;
};

FILE *text_buffer_open(struct text_buffer *buffer);

/* Returns what was written, for the caller to free. BUFFER->size stays valid. */
char *text_buffer_close(struct text_buffer *buffer);

/* Decodes the character that the SIZE > 0 bytes at TEXT start with. Returns its length, or 0 if
 * they start with no valid one. */
size_t utf8_decode(const char *text, size_t size, uint32_t *code);

/* A terminated copy for the caller to free, with U+FFFD for each NUL and each byte that is not
 * UTF-8. The second returns NULL when out of memory. */
char *utf8_repair(const char *text, size_t size);
char *utf8_try_repair(const char *text, size_t size);

/* Whether a terminal might obey the character CODE in place of showing it. */
bool text_is_control(uint32_t code);

/* Writes TEXT so that a terminal shows it and obeys none of it: control characters, direction
 * overrides and bad bytes come out as escapes. text_print_lines() lets line feeds through. */
void text_print(FILE *out, const char *text);
void text_print_lines(FILE *out, const char *text);

/* The same for a file format. ESCAPE gives what stands for a character there, or NULL to leave it
 * to text_print()'s rule. */
typedef const char *text_escape(uint32_t code);
void text_print_escaped(FILE *out, const char *text, text_escape *escape);

/* The number of characters that text_print() writes. */
size_t text_width(const char *text);

/* Writes TEXT as one word for a POSIX shell, in quotes if it needs them. */
void text_print_quoted(FILE *out, const char *text);

/* The ending of a noun that follows COUNT. */
static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);

/* Whether PATTERN matches all of TEXT. `*` matches any run and `?` one character; a backslash
 * makes the next character plain. Brackets are plain, as kernel names are full of them. */
bool text_matches(const char *pattern, const char *text);

/* The edit distance between the first 256 bytes of A and of B, ignoring case. */
size_t text_distance(const char *a, const char *b);
