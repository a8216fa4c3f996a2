#include "trace/import/json/token.h"

#include <ctype.h>

#include "base/number.h"

static const char escape_letters[] = "\"\\/bfnrt", escape_meanings[] = "\"\\/\b\f\n\r\t";

enum {
    UNICODE_ESCAPE_BYTES = 6,
    EXPONENT_LIMIT = 1 << 24 /* beyond the digits that any token can have */
};

size_t escape_length(const char *text, size_t size)
{
    if (size < 2 || text[0] != '\\')
        return 0;
    if (text[1] != 'u')
        return text[1] && strchr(escape_letters, text[1]) ? 2 : 0;
    for (size_t i = 2; i < UNICODE_ESCAPE_BYTES; i++)
        if (i >= size || !isxdigit((unsigned char)text[i]))
            return 0;
    return UNICODE_ESCAPE_BYTES;
}

static const char *digits_end(const char *at, const char *end)
{
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at;
}

/* Reads all of an exponent such as "e+15", or of none. */
static bool exponent_parse(const char *at, const char *end, int *exponent)
{
    *exponent = 0;
    if (at == end)
        return true;
    if (*at != 'e' && *at != 'E')
        return false;
    at++;

    bool negative = at < end && *at == '-';

    at += at < end && (*at == '-' || *at == '+');
    if (at == end || digits_end(at, end) != end)
        return false;
    for (; at < end; at++)
        *exponent = MIN(*exponent * 10 + (*at - '0'), EXPONENT_LIMIT);
    *exponent = negative ? -*exponent : *exponent;
    return true;
}

bool token_scaled(const struct token *token, int decimals, int64_t *value)
{
    if (!token->size)
        return false;

    const char *end = token->text + token->size;
    bool negative = *token->text == '-';
    const char *at = token->text + (negative || *token->text == '+');
    const char *point = digits_end(at, end);
    bool has_point = point < end && *point == '.';
    const char *last = has_point ? digits_end(point + 1, end) : point;
    int64_t result = 0;
    int exponent;

    if (last - at == has_point || !exponent_parse(last, end, &exponent))
        return false;

    /* The digits that stand before the result's point; the one after them rounds. */
    int64_t whole = (point - at) + exponent + decimals;

    for (; at < last && whole >= 0; at++) {
        if (at == point)
            continue;
        if (whole-- ? __builtin_mul_overflow(result, 10, &result) ||
                          __builtin_add_overflow(result, *at - '0', &result)
                    : __builtin_add_overflow(result, *at >= '5', &result))
            return false;
    }
    for (; result && whole > 0; whole--)
        if (__builtin_mul_overflow(result, 10, &result))
            return false;
    *value = negative ? -result : result;
    return true;
}

int64_t token_integer(const struct token *token, int64_t low, int64_t high, int64_t otherwise)
{
    int64_t value;

    return token_scaled(token, 0, &value) && value >= low && value <= high ? value : otherwise;
}

static uint32_t escape_code(const char *escape)
{
    char digits[5] = "";

    memcpy(digits, escape + 2, 4);
    return strtoul(digits, NULL, 16);
}

static char *utf8_encode(char *out, uint32_t code)
{
    static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    *out++ = (char)(lead[more] | code >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

/* Decodes the \u escape at *AT, or the pair of them, and steps past it. */
static uint32_t unicode_decode(const char **at, const char *end)
{
    uint32_t code = escape_code(*at);

    *at += UNICODE_ESCAPE_BYTES;
    if (code < 0xd800 || code > 0xdfff)
        return code;

    uint32_t low = escape_length(*at, end - *at) == UNICODE_ESCAPE_BYTES ? escape_code(*at) : 0;

    if (code > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return 0xfffd;
    *at += UNICODE_ESCAPE_BYTES;
    return 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
}

uint32_t token_name(const struct token *token, struct names *names)
{
    if (!token->size)
        return 0;
    if (!token->escaped)
        return names_add_bytes(names, token->text, token->size);

    /* No escape is shorter than what it stands for. */
    char *plain = zeroed_new(token->size, 1), *out = plain;

    for (const char *at = token->text, *end = at + token->size; at < end;) {
        size_t length = escape_length(at, end - at);

        if (length == UNICODE_ESCAPE_BYTES) {
            out = utf8_encode(out, unicode_decode(&at, end));
        } else if (length) {
            *out++ = escape_meanings[strchr(escape_letters, at[1]) - escape_letters];
            at += length;
        } else {
            *out++ = *at++;
        }
    }

    uint32_t name = names_add_bytes(names, plain, out - plain);

    free(plain);
    return name;
}
