/* The buffer always holds LIMIT_EVENT_BYTES ahead of a key or item, or the input's end, and zeros
 * after that. So no loop here has to refill it, and most need not test for its end. */
#include "trace/import/json/lexer.h"

#include <endian.h>
#include <inttypes.h>
#include <strings.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/import/limits.h"

enum {
    BUFFER_BYTES = 3 * LIMIT_EVENT_BYTES,
    PADDING_BYTES = 16,
    KEY_BYTES = 64 /* no key that profilers write is longer */
};

static bool fault_set(struct lexer *lexer, enum lexer_fault fault)
{
    if (!lexer->fault)
        lexer->fault = fault;
    return false;
}

/* The byte at the lexer's place is wrong, or there is none. */
static bool expect(struct lexer *lexer, const char *expected)
{
    if (lexer->at >= lexer->end)
        return fault_set(lexer, lexer->ended ? FAULT_CUT : FAULT_TOO_LONG);
    if (!lexer->fault)
        lexer->expected = expected;
    return fault_set(lexer, FAULT_SYNTAX);
}

static int64_t lines_count(const char *at, const char *end)
{
    int64_t lines = 0;

    for (; (at = memchr(at, '\n', end - at)); at++)
        lines++;
    return lines;
}

static void refill(struct lexer *lexer)
{
    size_t kept = lexer->end - lexer->at;

    lexer->dropped_bytes += lexer->at - lexer->buffer;
    lexer->dropped_lines += lines_count(lexer->buffer, lexer->at);
    memmove(lexer->buffer, lexer->at, kept);

    ssize_t count =
        byte_reader_read(lexer->input, lexer->buffer + kept, BUFFER_BYTES - kept, lexer->err);
    size_t size = kept + MAX(count, 0);

    if (count < 0)
        fault_set(lexer, FAULT_INPUT);
    memset(lexer->buffer + size, 0, PADDING_BYTES);
    lexer->at = lexer->buffer;
    lexer->end = lexer->buffer + size;
    lexer->ended = size < BUFFER_BYTES;
}

/* Steps to the next token, with room ahead. False after a fault. */
static inline bool advance(struct lexer *lexer)
{
    while (!lexer->fault) {
        lexer->at = space_end(lexer->at);
        if (lexer->held || lexer->ended || lexer->end - lexer->at >= LIMIT_EVENT_BYTES)
            return true;
        refill(lexer);
    }
    return false;
}

int lexer_start(struct lexer *lexer, struct byte_reader *input, struct error *err)
{
    char *buffer = memory_need(malloc(BUFFER_BYTES + PADDING_BYTES));

    *lexer =
        (struct lexer){.input = input, .err = err, .buffer = buffer, .at = buffer, .end = buffer};
    refill(lexer);
    if (text_starts(lexer->at, "\xef\xbb\xbf"))
        lexer->at += 3;
    return lexer->fault ? -1 : 0;
}

void lexer_free(struct lexer *lexer)
{
    free(lexer->buffer);
    lexer->buffer = NULL;
}

/* The first quote, backslash, control character or byte beyond ASCII, eight bytes at a time. */
static inline const char *plain_end(const char *at)
{
    const uint64_t ones = UINT64_MAX / 0xff;

    for (;; at += sizeof ones) {
        uint64_t word;

        memcpy(&word, at, sizeof word);
        word = le64toh(word);

        /* A borrow may mark bytes wrongly, but only after one that is rightly marked. */
        uint64_t marks = (word | (word - ones * ' ') | ((word ^ ones * '"') - ones) |
                          ((word ^ ones * '\\') - ones)) &
                         ones * 0x80;

        if (marks)
            return at + __builtin_ctzll(marks) / 8;
    }
}

/* Counts what is wrong with a string, and notes whether its backslashes are escapes. One that is
 * not shows that the writer escaped nothing, as in C:\users\name. */
static void string_inspect(struct lexer *lexer, struct token *string)
{
    bool bad_text = false, bare_backslash = false, bare_quote = false;

    for (const char *at = string->text, *end = at + string->size; at < end;) {
        uint32_t code;
        size_t length;

        if (*at == '\\') {
            length = escape_length(at, end - at);
            bare_backslash |= !length;
            string->escaped = true;
        } else {
            length = utf8_decode(at, end - at, &code);
            bad_text |= !length || code < ' ';
            bare_quote |= *at == '"';
        }
        at += MAX(length, 1);
    }
    string->escaped &= !bare_backslash;
    lexer->repairs.bad_texts += bad_text;
    lexer->repairs.bare_backslashes += bare_backslash;
    lexer->repairs.bare_quotes += bare_quote;
}

/* The closing quote of a string that is not plain from AT on, or the buffer's end. */
static const char *string_end(const struct lexer *lexer, const char *at)
{
    for (; (at = plain_end(at)) < lexer->end && *at != '"'; at++)
        at += *at == '\\';
    return MIN(at, lexer->end);
}

/* Whether AT starts a key and its colon. */
static bool is_key(const char *at)
{
    if (*at != '"')
        return false;

    const char *end = plain_end(at + 1);

    return *end == '"' && end - at <= KEY_BYTES && *space_end(end + 1) == ':';
}

/* Whether what stands at AT could follow a member's value, or with IN_ARRAY an item. */
static bool may_follow_value(const char *at, bool in_array)
{
    at = space_end(at);
    if (*at == ',') {
        at = space_end(at + 1);
        if (in_array || is_key(at))
            return true;
    }
    if (*at != (in_array ? ']' : '}'))
        return false;
    at = space_end(at + 1);
    return *at == ',' || *at == '}' || *at == ']' || !*at;
}

/* The first quote that could close a string whose quotes and backslashes are not escaped. */
static const char *unescaped_string_end(const struct lexer *lexer, const char *open)
{
    const char *before = open - 1;

    while (is_space(*before))
        before--;
    for (const char *at = open + 1; at < lexer->fence; at++)
        if (*at == '"' && may_follow_value(at + 1, *before != ':'))
            return at;
    return lexer->end;
}

static inline bool string_read(struct lexer *lexer, struct token *string, bool unescaped)
{
    const char *text = lexer->at + 1, *end = plain_end(text);
    bool plain = *end == '"' && !unescaped;

    if (!plain)
        end = unescaped ? unescaped_string_end(lexer, lexer->at) : string_end(lexer, end);
    if (end - text > LIMIT_EVENT_BYTES)
        return fault_set(lexer, FAULT_TOO_LONG);
    if (end == lexer->end)
        return fault_set(lexer, lexer->ended ? FAULT_CUT : FAULT_TOO_LONG);
    *string = (struct token){.text = text, .size = end - text, .kind = TOKEN_STRING};
    if (!plain)
        string_inspect(lexer, string);
    lexer->at = end + 1;
    return true;
}

static inline bool is_in_number(char c)
{
    return (c >= '0' && c <= '9') || c == '.' || c == '-' || c == '+' || c == 'e' || c == 'E';
}

/* A value that is neither a string nor a container, and has more to it than a number has. */
static bool word_read(struct lexer *lexer, struct token *word)
{
    static const char *const literals[] = {"true", "false", "null"};
    /* The last stands for a value that the writer left out. */
    static const char *const non_finite[] = {"inf", "infinity", "nan", "nan(ind)", ""};
    size_t size = strcspn(lexer->at, " \t\r\n,:{}[]\"");
    size_t sign = size > 1 && (*lexer->at == '-' || *lexer->at == '+');
    bool known = false;

    for (size_t i = 0; i < LENGTH(literals); i++)
        known |= size == strlen(literals[i]) && !memcmp(lexer->at, literals[i], size);
    for (size_t i = 0; i < LENGTH(non_finite) && (size || *lexer->at == ','); i++) {
        if (size - sign == strlen(non_finite[i]) &&
            !strncasecmp(lexer->at + sign, non_finite[i], size - sign)) {
            lexer->repairs.bad_numbers++;
            known = true;
        }
    }
    if (!known && lexer->at + size < lexer->end)
        return expect(lexer, "a value");
    *word = (struct token){.text = lexer->at, .size = size, .kind = TOKEN_BARE};
    lexer->at += size;
    return true;
}

static inline bool bare_read(struct lexer *lexer, struct token *bare)
{
    const char *end = lexer->at;

    while (is_in_number(*end))
        end++;
    if (end > lexer->at && end[-1] >= '0' && end[-1] <= '9') {
        *bare = (struct token){.text = lexer->at, .size = end - lexer->at, .kind = TOKEN_BARE};
        lexer->at = end;
    } else if (!word_read(lexer, bare)) {
        return false;
    }
    /* Its last digits may be missing. */
    return lexer->at < lexer->end || expect(lexer, "a comma");
}

/* Takes the comma after a value. If the input ends here, the next read will say so. */
static inline bool value_finish(struct lexer *lexer)
{
    lexer->at = space_end(lexer->at);
    if (!lexer->depth || *lexer->at == '}' || *lexer->at == ']')
        return true;
    if (*lexer->at == ',') {
        lexer->at++;
        return true;
    }
    return (lexer->at == lexer->end && lexer->ended) || expect(lexer, "a comma");
}

bool lexer_enter(struct lexer *lexer, char bracket)
{
    if (!advance(lexer) || *lexer->at != bracket)
        return false;
    if (lexer->depth == LIMIT_NESTING)
        return fault_set(lexer, FAULT_TOO_DEEP);
    lexer->depth++;
    lexer->at++;
    return true;
}

bool lexer_expect(struct lexer *lexer, char bracket)
{
    return lexer_enter(lexer, bracket) || expect(lexer, bracket == '{' ? "an object" : "an array");
}

/* Whether the container goes on. If not, leaves it. */
static inline bool continues(struct lexer *lexer, char bracket)
{
    if (!advance(lexer))
        return false;
    if (*lexer->at != bracket)
        return lexer->at < lexer->end || expect(lexer, "more");
    lexer->at++;
    lexer->depth--;
    value_finish(lexer);
    return false;
}

bool lexer_key(struct lexer *lexer, struct token *key)
{
    if (!continues(lexer, '}'))
        return false;
    if (*lexer->at != '"')
        return expect(lexer, "a key in quotes");
    if (!string_read(lexer, key, false))
        return false;
    lexer->at = space_end(lexer->at);
    if (*lexer->at != ':')
        return expect(lexer, "a colon");
    lexer->at++;
    lexer->after_string = false;
    return true;
}

bool lexer_item(struct lexer *lexer)
{
    return continues(lexer, ']');
}

static bool container_skip(struct lexer *lexer)
{
    struct token key;

    if (lexer_enter(lexer, '{'))
        while (lexer_key(lexer, &key))
            lexer_skip(lexer);
    else if (lexer_enter(lexer, '['))
        while (lexer_item(lexer))
            lexer_skip(lexer);
    return !lexer->fault;
}

bool lexer_value(struct lexer *lexer, struct token *value)
{
    *value = (struct token){0};
    if (lexer->fault)
        return false;
    lexer->at = space_end(lexer->at);

    char first = *lexer->at;

    if (first == '{' || first == '[') {
        value->kind = TOKEN_CONTAINER;
        return container_skip(lexer);
    }
    if (first == '"' ? string_read(lexer, value, lexer->fence) : bare_read(lexer, value)) {
        lexer->after_string = first == '"';
        return value_finish(lexer);
    }
    *value = (struct token){0};
    return false;
}

bool lexer_skip(struct lexer *lexer)
{
    struct token value;

    return lexer_value(lexer, &value);
}

void lexer_finish(struct lexer *lexer)
{
    if (advance(lexer) && lexer->at < lexer->end)
        expect(lexer, "the end of the file");
}

int64_t lexer_line(const struct lexer *lexer)
{
    return 1 + lexer->dropped_lines + lines_count(lexer->buffer, lexer->at);
}

int lexer_fail(const struct lexer *lexer)
{
    struct error *err = lexer->err;

    if (lexer->fault == FAULT_INPUT)
        return -1;
    if (lexer->fault == FAULT_TOO_DEEP)
        error_set(err, STATUS_INPUT, "the JSON nests deeper than the limit of %d", LIMIT_NESTING);
    else if (lexer->fault == FAULT_TOO_LONG)
        error_set(err, STATUS_INPUT, "an event or string is longer than the limit of %d MiB",
                  LIMIT_EVENT_BYTES >> 20);
    else if (lexer->fault == FAULT_CUT)
        error_set(err, STATUS_INPUT, "the file is cut short");
    else
        error_set(err, STATUS_INPUT, "bad JSON: expected %s, not '%.*s'", lexer->expected,
                  (int)MIN(strcspn(lexer->at, "\r\n"), 16), *lexer->at ? lexer->at : "\\0");
    error_prefix(err, "line %" PRId64 ", byte %" PRId64, lexer_line(lexer),
                 lexer->dropped_bytes + (lexer->at - lexer->buffer));
    return -1;
}
