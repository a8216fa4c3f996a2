#include "trace/stacks.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

/* Code that only passes the program's work on. PyTorch's profiler cuts the folders of sys.path off
 * its paths, so a package may also start one. */
static const char *const framework_packages[] = {
    "torch/", "triton/", "jax/", "jaxlib/", "cupy/", "cupyx/", "numba/", "cuda/",
};
static const char *const generated_files[] = {
    "<frozen *",
    "<eval_with_key>*",
    "*/torchinductor_*",
    "*/torch_compile_cache/*",
};
static const char *const installed_files[] = {"*/site-packages/*", "*/dist-packages/*"};
static const char *const standard_files[] = {"*/lib/python3.*/*", "*/lib64/python3.*/*"};

/* With no folder to go by, these well-known names tell a library from the user's own code. */
static const char *const library_packages[] = {
    "PIL/*",
    "accelerate/*",
    "deepspeed/*",
    "diffusers/*",
    "einops/*",
    "flash_attn/*",
    "flashinfer/*",
    "lightning/*",
    "lightning_fabric/*",
    "numpy/*",
    "peft/*",
    "pytorch_lightning/*",
    "sglang/*",
    "timm/*",
    "torchaudio/*",
    "torchrec/*",
    "torchvision/*",
    "tqdm/*",
    "transformers/*",
    "typing_extensions.py",
    "vllm/*",
    "xformers/*",
};
static const char *const standard_modules[] = {
    "_*_abc.py",         "abc.py",      "asyncio/*",    "collections/*",  "concurrent/*",
    "contextlib.py",     "copy.py",     "copyreg.py",   "dataclasses.py", "enum.py",
    "functools.py",      "importlib/*", "inspect.py",   "json/*",         "logging/*",
    "multiprocessing/*", "os.py",       "queue.py",     "random.py",      "runpy.py",
    "selectors.py",      "socket.py",   "threading.py", "types.py",       "typing.py",
    "warnings.py",       "weakref.py",
};

/* Their frames say nothing of the program, and addr2line would take long over them. */
static const char *const omitted_modules[] = {
    "*/libc.so*",   "*/libcuda.so*",       "*/libcudart*",   "*/libcupti*",   "*/libcublas*",
    "*/libcudnn*",  "*/libnccl*",          "*/libtorch*",    "*/libc10*",     "*/libstdc++*",
    "*-packages/*", "*/libweir-record.so", "*/weir-spool-*", "*/libasan.so*",
};
/* CUDA's runtime, where it is linked into the program, and the program's entry. */
static const char *const runtime_functions[] = {"__cuda*", "libcudart_static*", "*__device_stub_*",
                                                "_start"};
static const char *const runtime_files[] = {"*.cudafe1.*", "*/cuda_runtime.h"};
static const char *const library_files[] = {"/usr/include/*",  "*/include/thrust/*",
                                            "*/include/cub/*", "*/include/cccl/*",
                                            "/usr/lib*/*.so*", "/lib*/*.so*"};

bool name_is_listed(const char *const *patterns, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (text_matches(patterns[i], name))
            return true;
    return false;
}

uint32_t trace_add_frame(struct trace *trace, struct stack_frame frame)
{
    uint64_t high = (uint64_t)frame.caller << 32 | frame.file;
    uint64_t low = hash_mix((uint64_t)frame.function << 32 | frame.line) + frame.kind;
    uint32_t index = map_get(&trace->frame_index, high, low);

    if (index != NONE)
        return index;
    map_put(&trace->frame_index, high, low, trace->frames.count);
    array_push(&trace->frames, frame);
    return trace->frames.count - 1;
}

uint32_t trace_add_stack(struct trace *trace, const struct stack_frame *frames, uint32_t count)
{
    uint32_t index = NONE;

    while (count--) {
        struct stack_frame frame = frames[count];

        frame.caller = index;
        index = trace_add_frame(trace, frame);
    }
    return index;
}

static bool is_of_framework(const char *file)
{
    const char *installed = strstr(file, "-packages/");
    const char *package = installed ? installed + strlen("-packages/") : file;

    for (size_t i = 0; i < LENGTH(framework_packages); i++)
        if (text_starts(package, framework_packages[i]))
            return true;
    return false;
}

/* Such as bin/torchrun, which pip writes. */
static bool is_entry_point(const char *file)
{
    const char *folder = strstr(file, "/bin/");

    return folder && !strpbrk(folder + strlen("/bin/"), "/.");
}

enum frame_kind python_frame_kind(const struct trace *trace, const char *file, uint32_t caller)
{
    if (IS_LISTED(generated_files, file) || is_entry_point(file))
        return FRAME_SYSTEM;
    if (is_of_framework(file))
        return FRAME_FRAMEWORK;
    if (IS_LISTED(installed_files, file) || IS_LISTED(library_packages, file))
        return FRAME_LIBRARY;
    if (IS_LISTED(standard_files, file) || IS_LISTED(standard_modules, file))
        return FRAME_SYSTEM;
    if (*file == '<' && !text_starts(file, "<ipython") && caller != NONE &&
        trace->frames.items[caller].kind != FRAME_USER)
        return FRAME_SYSTEM;
    return FRAME_USER;
}

bool module_is_omitted(const char *path)
{
    return IS_LISTED(omitted_modules, path);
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

enum frame_kind native_frame_kind(const char *file, const char *function, const char **stub)
{
    bool is_runtime = text_starts(function, "cuda") && isupper((unsigned char)function[4]);

    if (text_starts(function, "__device_stub_"))
        *stub = function;
    if (is_runtime || IS_LISTED(runtime_files, file) || IS_LISTED(runtime_functions, function) ||
        stub_is_of(*stub, function))
        return FRAME_SYSTEM;
    return IS_LISTED(library_files, file) ? FRAME_LIBRARY : FRAME_USER;
}

static uint8_t kind_of(const struct trace *trace, uint32_t frame)
{
    return frame == NONE ? FRAME_KINDS : trace->frames.items[frame].kind;
}

struct site *sites_find(const struct trace *trace)
{
    struct site *sites = zeroed_new(trace->frames.count, sizeof *sites);
    struct map firsts = {0}; /* each place in the source, to its first frame */

    array_each (frame, &trace->frames) {
        uint64_t line = (uint64_t)frame->file << 32 | frame->line;
        uint64_t function = (uint64_t)frame->function << 8 | frame->kind;
        uint32_t index = MIN(map_get(&firsts, line, function), array_index(&trace->frames, frame));
        struct site site = site_of(sites, frame->caller);

        map_put(&firsts, line, function, index);
        if (frame->kind == FRAME_OPERATOR)
            site.operation = site.operation == NONE ? index : site.operation;
        else if (frame->file && frame->kind <= kind_of(trace, site.frame))
            site = (struct site){index, NONE, NONE};
        else if (frame->kind != FRAME_SYSTEM && frame->kind <= kind_of(trace, site.library))
            site = (struct site){site.frame, index, NONE};
        sites[array_index(&trace->frames, frame)] = site;
    }
    map_free(&firsts);
    return sites;
}

uint32_t frame_shown_next(const struct trace *trace, uint32_t shown)
{
    const struct stack_frame *frames = trace->frames.items;

    for (uint32_t at = frames[shown].caller; at != NONE; at = frames[at].caller)
        if (frames[at].kind == FRAME_USER)
            return at;
    return frames[shown].kind == FRAME_USER ? NONE : frame_shown(trace, frames[shown].caller);
}
