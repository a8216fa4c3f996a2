/* One JSON value or key as it stands in the file, and what it means. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/names.h"

enum token_kind {
    TOKEN_ABSENT,
    TOKEN_STRING,    /* without its quotes, and with its escapes */
    TOKEN_BARE,      /* a number, true, false, null, inf or nan */
    TOKEN_CONTAINER, /* an object or array that was skipped; it has no text */
};

/* A zeroed token is absent. */
struct token {
    const char *text;
    uint32_t size;
    uint8_t kind; /* enum token_kind */
    bool escaped; /* it has backslashes, and all of them start valid escapes */
};

static inline bool token_is(const struct token *token, const char *text)
{
    return token->size == strlen(text) && !memcmp(token->text, text, token->size);
}

/* The length of the valid escape that the SIZE bytes at TEXT start with, or 0. */
size_t escape_length(const char *text, size_t size);

/* Reads a number, or a string that holds one, times 10 to the power of DECIMALS. Exact, but for
 * rounding to the nearest. False, with VALUE untouched, if it is none or does not fit. */
bool token_scaled(const struct token *token, int decimals, int64_t *value);

/* The token's number, or OTHERWISE unless it is one from LOW to HIGH. */
int64_t token_integer(const struct token *token, int64_t low, int64_t high, int64_t otherwise);

/* Adds the token's text to NAMES, with its escapes decoded. */
uint32_t token_name(const struct token *token, struct names *names);
