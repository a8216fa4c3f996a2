#include "report/format/shorten.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"
#include "base/number.h"
#include "base/text.h"

enum {
    WORD_BYTES = 256,
    WORD_LIMIT = 6, /* of each sort */
    TAG_WORDS = 2,  /* that tell a name from its like, before a number has to */
    TAG_WORD_BYTES = 18,
};

struct word_list {
    char texts[WORD_LIMIT][WORD_BYTES];
    size_t count;
};

/* A function's own name, and the words of its template arguments by sort. */
struct function_signature {
    char function[WORD_BYTES];
    struct word_list names, types, constants;
};

static const char *const type_patterns[] = {
    "float", "double", "Half",  "__half", "half_t", "BFloat16", "*bfloat16*", "Float8_*", "*fp8_*",
    "long",  "int",    "short", "char",   "bool",   "complex",  "float?",     NULL};

/* The language's words, and the plumbing that PyTorch's kernels share. */
static const char *const noise_patterns[] = {"void",
                                             "const",
                                             "unsigned",
                                             "signed",
                                             "operator",
                                             "lambda",
                                             "instance",
                                             "T?",
                                             "array",
                                             "Array",
                                             "tuple",
                                             "gpu_kernel_*",
                                             "?UnaryFunctor",
                                             "BinaryFunctor",
                                             "*OffsetCalculator",
                                             "LoadWith*",
                                             "StoreWith*",
                                             "ReduceOp",
                                             "func_wrapper_t",
                                             "Tensor*Metadata",
                                             "OpaqueType",
                                             "NullType",
                                             "decltype",
                                             NULL};

static bool matches_any(const char *const *patterns, const char *word)
{
    for (; *patterns; patterns++)
        if (text_matches(*patterns, word))
            return true;
    return false;
}

static void words_add(struct word_list *words, const char *word)
{
    if (words->count < WORD_LIMIT)
        snprintf(words->texts[words->count++], WORD_BYTES, "%s", word);
}

static bool words_have(const struct word_list *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++)
        if (!strcmp(words->texts[i], word))
            return true;
    return false;
}

/* Copies the identifier or number that TEXT starts with, and returns its length in TEXT. */
static size_t word_read(char word[static WORD_BYTES], const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    snprintf(word, WORD_BYTES, "%.*s", (int)MIN(length, WORD_BYTES), text);
    return length;
}

static bool is_constant(const char *word)
{
    return isdigit((unsigned char)*word) || !strcmp(word, "true") || !strcmp(word, "false");
}

/* Only the first type is kept: later ones are those of accumulators and indexes. */
static void argument_add(struct function_signature *signature, const char *word, bool is_pointer)
{
    if (matches_any(type_patterns, word)) {
        if (!is_pointer && !signature->types.count)
            words_add(&signature->types, word);
    } else if (is_constant(word)) {
        words_add(&signature->constants, word);
    } else if (!matches_any(noise_patterns, word) && !words_have(&signature->names, word)) {
        words_add(&signature->names, word);
    }
}

/* Steps over a parameter list or a cast. */
static const char *parentheses_skip(const char *at)
{
    size_t depth = 0;

    do {
        depth += *at == '(';
        depth -= *at == ')';
        at++;
    } while (*at && depth);
    return at;
}

/* Steps over a lambda, from its PARAMETERS on. They are the one place that gives the type of many
 * elementwise kernels, unless they are an int, which is an index. */
static const char *lambda_read(struct function_signature *signature, const char *parameters)
{
    const char *type = parameters + (text_starts(parameters, "(c10::") ? strlen("(c10::") : 1);
    const char *end = parentheses_skip(parameters);
    char word[WORD_BYTES];

    word_read(word, type);
    if (strcmp(word, "int") != 0 && matches_any(type_patterns, word))
        argument_add(signature, word, false);
    return end + strcspn(end, "}]");
}

/* False unless NAME reads as a C++ function. */
static bool signature_parse(struct function_signature *signature, const char *name)
{
    static const char anonymous[] = "(anonymous namespace)::";
    size_t depth = 0;

    for (const char *at = text_starts(name, "void ") ? name + 5 : name; *at;) {
        char word[WORD_BYTES];
        size_t length = word_read(word, at);

        if (length) {
            at += length;
            if (!depth)
                memcpy(signature->function, word, sizeof word);
            else if (!text_starts(at, "::") && (depth == 1 || !is_constant(word)))
                argument_add(signature, word, *at == '*' || text_starts(at, " *"));
        } else if (text_starts(at, anonymous)) {
            at += strlen(anonymous);
        } else if (text_starts(at, "<unnamed>::")) {
            at += strlen("<unnamed>::");
        } else if (!depth && text_starts(at, "::type ")) { /* all so far was the return type */
            *signature = (struct function_signature){0};
            at += strlen("::type ");
        } else if (*at == '(') {
            if (!depth)
                return *signature->function && text_ends(name, ")");
            at = parentheses_skip(at);
        } else if (text_starts(at, "{lambda(") || text_starts(at, "[lambda(")) {
            at = lambda_read(signature, at + strlen("{lambda"));
        } else if (*at == '<' || (depth && *at == '>')) {
            depth += *at++ == '<' ? 1 : -1;
        } else if (depth || text_starts(at, "::")) {
            at += depth ? 1 : strlen("::");
        } else {
            return false;
        }
    }
    return *signature->function && !depth;
}

static void signature_write(char *text, size_t size, const struct function_signature *signature,
                            const char *function)
{
    const struct word_list none = {0};
    const struct word_list *sorts[] = {&signature->names, &signature->types,
                                       signature->names.count ? &none : &signature->constants};
    size_t used = (size_t)snprintf(text, size, "%s", function);
    bool opened = false;

    for (size_t i = 0; i < LENGTH(sorts); i++)
        for (size_t j = 0; j < sorts[i]->count && used < size; j++) {
            used += (size_t)snprintf(text + used, size - used, "%s%s", opened ? ", " : "<",
                                     sorts[i]->texts[j]);
            opened = true;
        }
    if (opened && used < size)
        snprintf(text + used, size - used, ">");
}

/* The bytes that the first WIDTH characters of TEXT take. */
static size_t prefix_bytes(const char *text, size_t width)
{
    size_t bytes = 0, size = strnlen(text, 4 * width);

    for (; width && bytes < size; width--) {
        uint32_t code;
        size_t length = utf8_decode(text + bytes, size - bytes, &code);

        bytes += MAX(length, 1);
    }
    return bytes;
}

static size_t width_bound(size_t width)
{
    return CLAMP(width, 8, SHORT_NAME_WIDTH_LIMIT);
}

struct short_name name_cut(const char *name, size_t width)
{
    struct short_name result;
    bool fits = !name[prefix_bytes(name, width_bound(width))];

    snprintf(result.text, sizeof result.text, "%.*s%s",
             (int)prefix_bytes(name, width_bound(width) - (fits ? 0 : 3)), name, fits ? "" : "...");
    return result;
}

struct short_name name_shorten(const char *name, size_t width)
{
    struct function_signature signature = {0};
    char text[sizeof(struct short_name)];

    if (signature_parse(&signature, name)) {
        signature_write(text, sizeof text, &signature, signature.function);
        /* Where space is short, what such a kernel computes matters more than how it loops. */
        if (strlen(text) > width_bound(width) && signature.names.count &&
            strstr(signature.function, "elementwise_kernel"))
            signature_write(text, sizeof text, &signature, "elementwise");
        name = text;
    }
    return name_cut(name, width);
}

struct name_tag {
    char text[(TAG_WORDS + 1) * (TAG_WORD_BYTES + 2)];
};

/* Adds to TAG the word of NAME in or after which it first differs from OTHER. */
static void tag_add_word(struct name_tag *tag, const char *name, const char *other)
{
    size_t at = 0, used = strlen(tag->text);

    while (name[at] && name[at] == other[at])
        at++;
    while (name[at] && !isalnum((unsigned char)name[at]))
        at++;

    size_t first = at, end = at;

    while (name[at] && first && at - first < TAG_WORD_BYTES / 2 &&
           isalnum((unsigned char)name[first - 1]))
        first--;
    while (end - first < TAG_WORD_BYTES && isalnum((unsigned char)name[end]))
        end++;
    if (end > first)
        snprintf(tag->text + used, sizeof tag->text - used, "%s%.*s", used ? ", " : "",
                 (int)(end - first), name + first);
}

/* Gives each of COUNT SHORTS the index of another that looks the same, or NONE. */
static uint32_t *twins_new(const struct short_name *shorts, size_t count)
{
    uint32_t *twins = indexes_new(count), *firsts = indexes_new(count + 1);
    struct names seen = {0};

    for (uint32_t i = 0; i < count; i++) {
        uint32_t *first = &firsts[names_add(&seen, shorts[i].text)];

        if (*first == NONE) {
            *first = i;
            continue;
        }
        twins[i] = *first;
        twins[*first] = MIN(twins[*first], i);
    }
    names_free(&seen);
    free(firsts);
    return twins;
}

struct short_name *names_shorten(const char *const *names, size_t count, size_t width,
                                 name_shortener *shorten)
{
    struct short_name *shorts = zeroed_new(count, sizeof *shorts);
    struct name_tag *tags = zeroed_new(count, sizeof *tags);

    for (size_t i = 0; i < count; i++)
        shorts[i] = shorten(names[i], width);
    for (int round = 0; round <= TAG_WORDS; round++) {
        uint32_t *twins = twins_new(shorts, count);

        for (size_t i = 0; i < count; i++) {
            if (twins[i] == NONE)
                continue;
            if (round < TAG_WORDS)
                tag_add_word(&tags[i], names[i], names[twins[i]]);
            else
                snprintf(tags[i].text, sizeof tags[i].text, "#%zu", i + 1);
            if (!*tags[i].text)
                continue;

            size_t room = width_bound(width) - MIN(width_bound(width), strlen(tags[i].text) + 3);

            shorts[i] = shorten(names[i], room);

            size_t used = strlen(shorts[i].text);

            snprintf(shorts[i].text + used, sizeof shorts[i].text - used, " [%s]", tags[i].text);
        }
        free(twins);
    }
    free(tags);
    return shorts;
}
