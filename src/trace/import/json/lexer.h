/* Reads JSON in one pass and in constant memory, and puts up with what profilers really write: bad
 * bytes and bare backslashes in strings, inf and nan, trailing commas, a byte-order mark.
 *
 *     if (lexer_enter(lexer, '{'))
 *         while (lexer_key(lexer, &key))
 *             lexer_value(lexer, token_is(&key, "id") ? &id : &other);
 *
 * The first fault stays: from then on every function returns false, so loops end by themselves and
 * the caller asks lexer_fail() once. A token lasts until the next lexer_key(), lexer_item() or
 * skipped container, except within an event (events.h). */
#pragma once

#include "trace/import/byte_reader.h"
#include "trace/import/json/token.h"

enum lexer_fault {
    FAULT_NONE,
    FAULT_SYNTAX,
    FAULT_CUT, /* the input ended inside a value */
    FAULT_TOO_DEEP,
    FAULT_TOO_LONG,
    FAULT_INPUT, /* the error is filled in already */
};

/* What was put up with, as numbers of strings or values. */
struct repairs {
    int64_t bad_texts, bare_backslashes, bare_quotes, bad_numbers;
};

struct lexer {
    struct byte_reader *input;
    struct error *err;
    char *buffer;
    const char *at, *end;
    const char *fence; /* while an event's quotes are being repaired, where its strings must stop */
    const char *expected;                 /* at a syntax fault */
    int64_t dropped_bytes, dropped_lines; /* before the buffer */
    struct repairs repairs;
    enum lexer_fault fault;
    int depth;
    bool ended;        /* the buffer holds the input's last byte */
    bool held;         /* the buffer must not move */
    bool after_string; /* the latest value was a string, whose end may have been mistaken */
};

/* INPUT and ERR are borrowed. Free LEXER whether or not this fails. */
int lexer_start(struct lexer *lexer, struct byte_reader *input, struct error *err);
void lexer_free(struct lexer *lexer);

/* Steps into the next value if it starts with BRACKET; else leaves it to be read. */
bool lexer_enter(struct lexer *lexer, char bracket);

/* The same, but any other value is a fault. */
bool lexer_expect(struct lexer *lexer, char bracket);

/* Each is false after the last member or item, and has then left the container. Otherwise the
 * caller must read one value. */
bool lexer_key(struct lexer *lexer, struct token *key);
bool lexer_item(struct lexer *lexer);

/* Reads any value, skipping what a container holds. */
bool lexer_value(struct lexer *lexer, struct token *value);
bool lexer_skip(struct lexer *lexer);

/* Faults unless only white space is left. */
void lexer_finish(struct lexer *lexer);

/* The line of the next byte, from 1. Takes time in proportion to the buffer. */
int64_t lexer_line(const struct lexer *lexer);

/* Fills the error with the fault and its place. Returns -1. */
int lexer_fail(const struct lexer *lexer);

static inline bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

/* The first byte from AT on that is not JSON's white space. */
static inline const char *space_end(const char *at)
{
    while (is_space(*at))
        at++;
    return at;
}
