#include "trace/import/nsys/callchains.h"

#include "base/number.h"
#include "trace/stacks.h"

/* The profiler's own code, and the interpreter, whose C functions name no Python code. */
static const char *const omitted_modules[] = {"*/libToolsInjection*", "*/libpython*",
                                              "*/bin/python*"};

bool callchains_want(struct callchains *chains, const struct trace *trace, uint32_t module)
{
    uint32_t omitted = map_get(&chains->omitted, module, 0);

    if (omitted == NONE) {
        const char *path = trace_name(trace, module);

        /* What is no file has brackets, as "[kernel.kallsyms]" has. */
        omitted =
            !*path || *path == '[' || IS_LISTED(omitted_modules, path) || module_is_omitted(path);
        map_put(&chains->omitted, module, 0, omitted);
    }
    return !omitted;
}

static int row_compare(const void *left, const void *right)
{
    const struct callchain_row *a = left, *b = right;

    return a->id != b->id ? COMPARE(a->id, b->id) : COMPARE(a->depth, b->depth);
}

void callchains_build(struct callchains *chains, struct trace *trace)
{
    ARRAY(struct stack_frame) frames = {0};
    const char *stub = "";

    array_sort(&chains->rows, row_compare);
    array_each (row, &chains->rows) {
        struct stack_frame frame = {.file = row->module, .function = row->function};

        frame.kind = native_frame_kind(trace_name(trace, row->module),
                                       trace_name(trace, row->function), &stub);
        array_push(&frames, frame);
        if (array_index(&chains->rows, row) + 1 < chains->rows.count && row[1].id == row->id)
            continue;
        map_put(&chains->stacks, row->id, 0, trace_add_stack(trace, frames.items, frames.count));
        frames.count = 0;
        stub = "";
    }
    array_free(&frames);
    array_free(&chains->rows);
}

uint32_t callchains_find(const struct callchains *chains, int64_t id)
{
    return map_get(&chains->stacks, id, 0);
}

void callchains_free(struct callchains *chains)
{
    array_free(&chains->rows);
    map_free(&chains->omitted);
    map_free(&chains->stacks);
}
