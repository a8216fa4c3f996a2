#include "record/inject/capture/code.h"

#include <pthread.h>
#include <string.h>

#include "base/cubin.h"
#include "kernels/driver.h"

enum {
    INSTRUCTION_BYTES = 16
};

/* The driver holds its own locks around the resource callbacks, so it is never called under this
 * one. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    ARRAY(struct cubin *) cubins;
    struct map by_kernel; /* (a name's hash, n) to the nth cubin that has it */
    struct map by_module; /* where the call that loaded it told */
    struct error failure;
} code;
static _Atomic uint32_t epoch;

/* 1 + the cubin that this thread's call in progress has loaded, or 0. */
static _Thread_local uint32_t loaded;

static uint64_t name_hash(const char *name)
{
    return hash_bytes(name, strlen(name));
}

/* Whether an instruction may add floating-point numbers in global memory atomically. Its low nine
 * bits name its operation. Integer atomics give the same sum in any order, and are left out. */
static bool instruction_varies(const uint8_t *instruction)
{
    enum {
        FIRST_FLOAT_TYPE = 3,
        SIGNED_64_TYPE = 5
    };
    unsigned type = instruction[9] >> 1 & 7;

    switch ((instruction[1] & 1) << 8 | instruction[0]) {
    case 0x18a: /* ATOM, RED and ATOMG, which have floating-point types before Hopper */
    case 0x18e:
    case 0x1a8:
        return type >= FIRST_FLOAT_TYPE && type != SIGNED_64_TYPE;
    case 0x1a2: /* their floating-point forms from Hopper on */
    case 0x1a3:
    case 0x1a6:
    case 0x18b: /* compare-and-swap, of which the other types' atomics are made */
    case 0x1a9:
    case 0x1b6: /* reductions through a tensor map, and in bulk */
    case 0x1bb:
        return true;
    default:
        return false;
    }
}

static bool symbol_varies(const struct symbol *symbol)
{
    for (size_t at = 0; at + INSTRUCTION_BYTES <= symbol->code_bytes; at += INSTRUCTION_BYTES)
        if (instruction_varies(symbol->code + at))
            return true;
    return false;
}

bool code_varies(const struct cubin *cubin, const char *name)
{
    return map_get(&cubin->varying, name_hash(name), 0) != NONE;
}

static bool symbol_note(void *context, const struct symbol *symbol)
{
    struct cubin *cubin = context;
    uint64_t hash = name_hash(symbol->name), n = 0;

    if (symbol->kind == SYMBOL_ROUTINE)
        return true;
    if (symbol->kind == SYMBOL_VARIABLE)
        return names_try_add(&cubin->variables, symbol->name) != NONE ||
               !error_memory(&code.failure);
    if (symbol_varies(symbol) && map_try_put(&cubin->varying, hash, 0, 0))
        return !error_memory(&code.failure);
    cubin->kernels += hash;
    while (map_get(&code.by_kernel, hash, n) != NONE)
        n++;
    return !map_try_put(&code.by_kernel, hash, n, code.cubins.count - 1) ||
           !error_memory(&code.failure);
}

void code_loaded(const CUpti_ModuleResourceData *module)
{
    struct cubin *cubin = calloc(1, sizeof *cubin);

    pthread_mutex_lock(&mutex);
    if (!cubin || array_try_push(&code.cubins, cubin)) {
        error_memory(&code.failure);
        free(cubin);
    } else if (module->pCubin &&
               cubin_visit(module->pCubin, module->cubinSize, symbol_note, cubin) &&
               !chunk_writer_add(&cubin->code, module->pCubin, module->cubinSize, &code.failure)) {
        cubin->id = module->moduleId;
        loaded = code.cubins.count;
    } else {
        cubin->unloaded = true;
    }
    pthread_mutex_unlock(&mutex);
}

void code_unloading(const CUpti_ModuleResourceData *module)
{
    pthread_mutex_lock(&mutex);
    array_each (cubin, &code.cubins)
        if ((*cubin)->id == module->moduleId)
            (*cubin)->unloaded = true;
    pthread_mutex_unlock(&mutex);
    epoch++;
}

uint32_t code_epoch(void)
{
    return epoch;
}

int code_check(struct error *err)
{
    pthread_mutex_lock(&mutex);

    int rc = code.failure.status ? error_pass(err, &code.failure) : 0;

    pthread_mutex_unlock(&mutex);
    return rc;
}

void code_await(void)
{
    loaded = 0;
}

void code_tie_module(CUmodule module)
{
    if (!loaded)
        return;
    /* Without the tie, names may still tell. */
    pthread_mutex_lock(&mutex);
    map_try_put(&code.by_module, (uintptr_t)module, 0, loaded - 1);
    pthread_mutex_unlock(&mutex);
}

void code_tie_kernel(CUfunction kernel)
{
    CUfunction function;
    CUmodule module;

    if (loaded && kernel_resolve(kernel, &function, &module))
        code_tie_module(module);
}

const char *kernel_name(CUfunction kernel)
{
    const char *name = NULL;

    return !cu.cuFuncGetName(&name, kernel) || !cu.cuKernelGetName(&name, (CUkernel)kernel) ? name
                                                                                            : NULL;
}

bool kernel_resolve(CUfunction kernel, CUfunction *function, CUmodule *module)
{
    const char *name;

    *function = kernel;
    return (!cu.cuFuncGetName(&name, kernel) ||
            !cu.cuKernelGetFunction(function, (CUkernel)kernel)) &&
           !cu.cuFuncGetModule(module, *function);
}

/* As a cubin's `kernels`; 0 if the driver does not tell. */
static uint64_t module_kernels(CUmodule module)
{
    unsigned count = 0;
    uint64_t sum = 0;

    if (cu.cuModuleGetFunctionCount(&count, module))
        return 0;

    CUfunction *functions = zeroed_try_new(count, sizeof *functions);
    const char *name;

    if (functions && !cu.cuModuleEnumerateFunctions(functions, count, module))
        for (unsigned i = 0; i < count; i++)
            sum += (name = kernel_name(functions[i])) ? name_hash(name) : 0;
    free(functions);
    return sum;
}

static bool same_code(const struct cubin *a, const struct cubin *b)
{
    return a->code.size_bytes == b->code.size_bytes &&
           !memcmp(a->code.chunks.items, b->code.chunks.items,
                   a->code.chunks.count * sizeof *a->code.chunks.items);
}

/* The latest loaded cubin with a kernel NAME, and with KERNELS unless that is 0. The one that is
 * tied to MODULE goes before all. */
static const struct cubin *candidate_find(CUmodule module, const char *name, uint64_t kernels,
                                          bool *ambiguous)
{
    const struct cubin *found = NULL;
    uint64_t hash = name_hash(name);
    uint32_t index;

    *ambiguous = false;
    pthread_mutex_lock(&mutex);
    for (uint64_t n = 0; (index = map_get(&code.by_kernel, hash, n)) != NONE; n++) {
        const struct cubin *cubin = code.cubins.items[index];
        bool tied = map_get(&code.by_module, (uintptr_t)module, 0) == index;

        if (cubin->unloaded || (kernels && cubin->kernels != kernels))
            continue;
        *ambiguous = !tied && (*ambiguous || (found && !same_code(found, cubin)));
        found = cubin;
        if (tied)
            break;
    }
    pthread_mutex_unlock(&mutex);
    return found;
}

bool code_has(const char *name)
{
    bool ambiguous;

    return candidate_find(NULL, name, 0, &ambiguous);
}

const struct cubin *code_find(CUmodule module, const char *name)
{
    bool ambiguous;
    const struct cubin *cubin = candidate_find(module, name, 0, &ambiguous);

    if (ambiguous)
        cubin = candidate_find(module, name, module_kernels(module), &ambiguous);
    return ambiguous ? NULL : cubin;
}
