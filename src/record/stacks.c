#include "record/stacks.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "record/lines.h"
#include "trace/capture/capture.h"

enum {
    KEPT_FRAMES = 6
};

/* The files whose frames say nothing of the program. */
static const char *const framework_files[] = {
    "*-packages/torch/*",
    "*-packages/triton/*",
    "*-packages/jax*",
    "*-packages/cupy*",
    "*-packages/numba/*",
    "*/torchinductor_*",
    "<*",
    "*/contextlib.py",
    "*/threading.py",
    "*/runpy.py",
    "*.cudafe1.*",
    "*/cuda_runtime.h",
};
static const char *const framework_modules[] = {
    "*/libc.so*",   "*/libcuda.so*",       "*/libcudart*",   "*/libcupti*",   "*/libcublas*",
    "*/libcudnn*",  "*/libnccl*",          "*/libtorch*",    "*/libc10*",     "*/libstdc++*",
    "*-packages/*", "*/libweir-record.so", "*/weir-spool-*", "*/libasan.so*",
};
/* CUDA's runtime, where it is linked into the program, and the program's entry. */
static const char *const framework_functions[] = {
    "cudaLaunch*",       "cudaMem*",         "cudaGraphLaunch*", "__cuda*",
    "libcudart_static*", "*__device_stub_*", "_start",
};

/* A frame of a launch's stack. */
struct link {
    uint32_t line;
    bool last;
};

struct stacks {
    struct names names;
    source_line_array lines;
    struct map addresses; /* (module, address) to its line */
    ARRAY(struct link) links;
    struct map launches; /* (pid, correlation) to its first link */
};

#define LISTED(patterns, text) patterns_match(patterns, LENGTH(patterns), text)

static bool patterns_match(const char *const *patterns, size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++)
        if (text_matches(patterns[i], text))
            return true;
    return false;
}

/* The index of the line for a frame's NUMBER, FUNCTION and FILE; NONE when out of memory. */
static uint32_t line_add(struct stacks *stacks, uint64_t number, const char *function,
                         const char *file)
{
    uint32_t name = names_add(&stacks->names, file), index = stacks->lines.count;
    struct source_line line = {.address = number, .module = name};

    if (*function)
        line = (struct source_line){.function = names_add(&stacks->names, function),
                                    .file = name,
                                    .line = (uint32_t)number};
    else if (map_get(&stacks->addresses, name, number) != NONE)
        return map_get(&stacks->addresses, name, number);
    else if (map_put(&stacks->addresses, name, number, index))
        return NONE;
    return name == NONE || line.function == NONE || array_push(&stacks->lines, line) ? NONE : index;
}

static int frame_add(struct stacks *stacks, const char *numbers, const char *function,
                     const char *file)
{
    char *rest;
    uint64_t pid = strtoull(numbers, &rest, 10), correlation = strtoull(rest, &rest, 10);

    if (!*function && LISTED(framework_modules, file))
        return 0;

    uint32_t line = line_add(stacks, strtoull(rest, NULL, 10), function, file);

    if (map_get(&stacks->launches, pid, correlation) != NONE)
        stacks->links.items[stacks->links.count - 1].last = false;
    else if (map_put(&stacks->launches, pid, correlation, stacks->links.count))
        return -1;
    return line == NONE ? -1 : array_push(&stacks->links, (struct link){line, true});
}

static int stacks_read(struct stacks *stacks, FILE *in)
{
    char *numbers = NULL, *function = NULL, *file = NULL;
    size_t rooms[3];
    int rc = 0;

    while (!rc && getdelim(&numbers, &rooms[0], '\0', in) > 0 &&
           getdelim(&function, &rooms[1], '\0', in) > 0 && getdelim(&file, &rooms[2], '\0', in) > 0)
        rc = frame_add(stacks, numbers, function, file);
    free(numbers);
    free(function);
    free(file);
    return rc;
}

static int modules_resolve(struct stacks *stacks, struct warnings *warnings)
{
    bool *done = zeroed_new(names_count(&stacks->names), sizeof *done);
    int failure = done ? 0 : ENOMEM;

    for (uint32_t i = 0; !failure && i < stacks->lines.count; i++) {
        uint32_t module = stacks->lines.items[i].module;

        if (module && !done[module])
            failure = lines_resolve(&stacks->lines, module, &stacks->names);
        done[module] = true;
    }
    free(done);
    if (failure && failure != ENOMEM)
        warnings_add(warnings,
                     "launch sites stay addresses, as addr2line could not be run (%s): it comes "
                     "with binutils",
                     strerror(failure));
    return failure == ENOMEM ? -1 : 0;
}

/* Code without lines is shown as its module and the address in that. */
static int frame_keep(struct capture *capture, const struct stacks *stacks, uint32_t deed,
                      const struct source_line *line)
{
    const char *file = names_get(&stacks->names, line->file);
    char address[PATH_MAX];

    snprintf(address, sizeof address, "%s+%#" PRIx64, names_get(&stacks->names, line->module),
             line->address);

    struct frame frame = {
        .deed = deed,
        .function = names_add(&capture->names, names_get(&stacks->names, line->function)),
        .file = names_add(&capture->names, *file ? file : address),
        .line = line->line,
    };

    return frame.function == NONE || frame.file == NONE ? -1 : array_push(&capture->frames, frame);
}

/* nvcc launches a kernel through a host function of the same name. That calls a stub, which has the
 * name in its mangled form. */
static bool stub_is_of(const char *stub, const char *function)
{
    const char *end = function + strcspn(function, "<("), *name = end;
    char mangled[256];

    while (name > function && name[-1] != ' ' && name[-1] != ':')
        name--;
    snprintf(mangled, sizeof mangled, "%d%.*s", (int)(end - name), (int)(end - name), name);
    return name < end && strstr(stub, mangled);
}

/* STUB is the one that the frames so far have passed through, or "". */
static bool line_is_framework(const struct stacks *stacks, const struct source_line *line,
                              const char **stub)
{
    const char *function = names_get(&stacks->names, line->function);

    if (text_starts(function, "__device_stub_"))
        *stub = function;
    return LISTED(framework_files, names_get(&stacks->names, line->file)) ||
           (line->module && (LISTED(framework_functions, function) || stub_is_of(*stub, function)));
}

static int stack_keep(struct capture *capture, const struct stacks *stacks, uint32_t deed,
                      const struct link *link)
{
    const struct source_line *lines = stacks->lines.items, *line = &lines[link->line];
    const char *stub = "";

    for (uint32_t first = capture->frames.count; capture->frames.count - first < KEPT_FRAMES;) {
        if (!line_is_framework(stacks, line, &stub) && frame_keep(capture, stacks, deed, line))
            return -1;
        if (!line->inlined_at && link->last)
            break;
        line = &lines[line->inlined_at ? line->inlined_at : (++link)->line];
    }
    return 0;
}

static int stacks_deal(struct trace *trace, const struct stacks *stacks, struct warnings *warnings)
{
    struct capture *capture = trace->capture;
    uint32_t siteless = 0, lineless = 0;

    array_each (deed, &capture->deeds) {
        const struct call *call = &trace->calls.items[trace->ops.items[deed->op].call];
        int64_t pid = trace->processes.items[trace->threads.items[call->thread].process].pid;
        uint32_t link = map_get(&stacks->launches, (uint64_t)pid, (uint64_t)call->correlation);
        uint32_t first = capture->frames.count;

        if (link < stacks->links.count &&
            stack_keep(capture, stacks, array_index(&capture->deeds, deed),
                       &stacks->links.items[link]))
            return -1;
        siteless += first == capture->frames.count;
        lineless += first < capture->frames.count && !capture->frames.items[first].line;
    }
    if (siteless)
        warnings_add(warnings, "%u captured ops have no launch site outside libraries", siteless);
    if (lineless)
        warnings_add(warnings, "%u launch sites have no line: build the program with -g", lineless);
    return 0;
}

int stacks_attach(struct trace *trace, const char *folder, struct warnings *warnings)
{
    struct stacks stacks = {0};
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/" STACKS_FILE, folder);

    FILE *in = trace->capture ? fopen(path, "re") : NULL;
    bool failed = in && (stacks_read(&stacks, in) || modules_resolve(&stacks, warnings) ||
                         stacks_deal(trace, &stacks, warnings));

    if (in)
        fclose(in);
    names_free(&stacks.names);
    array_free(&stacks.lines);
    map_free(&stacks.addresses);
    array_free(&stacks.links);
    map_free(&stacks.launches);
    return failed ? -1 : 0;
}
