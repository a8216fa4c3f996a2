/* Uses libiberty's cp-demangle.c alone, whose licence permits linking it into any program. */
#include "trace/demangle.h"

#include <libiberty/demangle.h>
#include <string.h>

#include "base/text.h"

/* Kernel names pass the demangler's own recursion limit, so the input's length bounds its stack.
 * Substitutions can make the output far longer than the input. */
enum {
    SYMBOL_LIMIT_BYTES = 16 << 10,
    NAME_LIMIT_BYTES = 256 << 10
};

struct demangled_text {
    ARRAY(char) text;
    bool failed;
};

static void output_append(const char *piece, size_t size, void *context)
{
    struct demangled_text *output = context;

    if (output->text.count + size > NAME_LIMIT_BYTES || array_try_reserve(&output->text, size)) {
        output->failed = true;
        return;
    }
    memcpy(output->text.items + output->text.count, piece, size);
    output->text.count += size;
}

uint32_t names_add_demangled(struct names *names, const char *symbol)
{
    const int options = DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT;
    struct demangled_text output = {0};
    bool demangled = text_starts(symbol, "_Z") && strlen(symbol) <= SYMBOL_LIMIT_BYTES &&
                     cplus_demangle_v3_callback(symbol, options, output_append, &output) &&
                     !output.failed;
    uint32_t name = demangled ? names_try_add_bytes(names, output.text.items, output.text.count)
                              : names_try_add(names, symbol);

    array_free(&output.text);
    return name;
}
