/* Modules and their functions; libraries, which become a module in a context at their first use. */
#include <string.h>
#include <sys/mman.h>

#include "fake.h"

struct CUlib_st {
    const void *image;
    struct CUmod_st kernels;
    CUmodule modules[FAKE_MOST_GPUS];
};

static CUresult module_load(CUmodule *module, const void *image)
{
    static uint32_t latest_id;
    CUpti_ModuleResourceData cubin = {.moduleId = ++latest_id};
    CUmodule loaded = fake_new(sizeof *loaded);

    loaded->id = cubin.moduleId;
    if (!(loaded->context = fake_current))
        return CUDA_ERROR_INVALID_CONTEXT;

    CUresult result = fake_cubin_read(loaded, image, &cubin);

    if (result)
        return result;

    /* The subscriber may read it only during the call. */
    char *lent = malloc(cubin.cubinSize);

    must(lent);
    cubin.pCubin = memcpy(lent, cubin.pCubin, cubin.cubinSize);
    fake_cupti_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, &cubin);
    explicit_bzero(lent, cubin.cubinSize);
    free(lent);
    *module = loaded;
    return CUDA_SUCCESS;
}

static CUresult library_module(CUmodule *module, CUlibrary library)
{
    if (!fake_current)
        return CUDA_ERROR_INVALID_CONTEXT;

    CUmodule *own = &library->modules[fake_gpu_of(fake_current)];
    CUresult result = *own ? CUDA_SUCCESS : module_load(own, library->image);

    *module = *own;
    return result;
}

static CUresult function_find(CUfunction *function, CUmodule module, const char *name)
{
    array_each (one, &module->functions) {
        if (!strcmp((*one)->name, name)) {
            *function = *one;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult fake_function_resolve(CUfunction *function, CUfunction handle)
{
    CUmodule module = handle->module;
    CUresult result = module ? CUDA_SUCCESS : library_module(&module, handle->library);

    if (result || !fake_current || module->context != fake_current)
        return result ? result : CUDA_ERROR_INVALID_HANDLE;
    *function = handle;
    return handle->module ? CUDA_SUCCESS : function_find(function, module, handle->name);
}

const struct allocation *fake_global_find(CUmodule module, const char *name)
{
    array_each (global, &module->globals) {
        if (!strcmp(global->name, name))
            return global->allocation;
    }
    return NULL;
}

static CUresult global_get(CUdeviceptr *address, size_t *size_bytes, CUmodule module,
                           const char *name)
{
    const struct allocation *global = fake_global_find(module, name);

    if (!fake_current || module->context != fake_current)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (global && address)
        *address = global->address;
    if (global && size_bytes)
        *size_bytes = global->size_bytes;
    return global ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

DRIVER(cuModuleLoadData, module, image)
{
    return module_load(p->module, p->image);
}

DRIVER(cuModuleUnload, hmod)
{
    CUresult result =
        p->hmod->context ? fake_context_drain(fake_current) : CUDA_ERROR_INVALID_HANDLE;

    fake_cupti_resource(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
                        &(CUpti_ModuleResourceData){.moduleId = p->hmod->id});
    array_each (global, &p->hmod->globals) {
        const struct allocation *gone = global->allocation;

        must(!mprotect((void *)gone->address, gone->size_bytes, PROT_NONE));
        fake_allocation_remove(gone);
    }
    p->hmod->context = NULL;
    return result;
}

DRIVER(cuModuleGetFunction, hfunc, hmod, name)
{
    return p->hmod->context ? function_find(p->hfunc, p->hmod, p->name) : CUDA_ERROR_INVALID_HANDLE;
}

DRIVER(cuModuleGetGlobal, dptr, bytes, hmod, name)
{
    return global_get(p->dptr, p->bytes, p->hmod, p->name);
}

DRIVER(cuModuleGetFunctionCount, count, mod)
{
    *p->count = p->mod->functions.count;
    return CUDA_SUCCESS;
}

DRIVER(cuModuleEnumerateFunctions, functions, numFunctions, mod)
{
    for (unsigned i = 0; i < MIN(p->numFunctions, p->mod->functions.count); i++)
        p->functions[i] = p->mod->functions.items[i];
    return CUDA_SUCCESS;
}

DRIVER(cuLibraryLoadData, library, code, jitOptions, jitOptionsValues, numJitOptions,
       libraryOptions, libraryOptionValues, numLibraryOptions)
{
    CUlibrary library = *p->library = fake_new(sizeof *library);
    CUresult result = fake_cubin_read(&library->kernels, p->code, &(CUpti_ModuleResourceData){0});

    library->image = p->code;
    array_each (kernel, &library->kernels.functions)
        (*kernel)->library = library;
    return result;
}

DRIVER(cuLibraryGetKernel, pKernel, library, name)
{
    return function_find((CUfunction *)p->pKernel, &p->library->kernels, p->name);
}

DRIVER(cuLibraryGetModule, pMod, library)
{
    return library_module(p->pMod, p->library);
}

DRIVER(cuLibraryGetGlobal, dptr, bytes, library, name)
{
    CUmodule module;
    CUresult result = library_module(&module, p->library);

    return result ? result : global_get(p->dptr, p->bytes, module, p->name);
}

/* A launch takes either kind of handle, but these take only their own. */
static CUresult function_check(CUfunction function)
{
    return function && function->module && function->module->context ? CUDA_SUCCESS
                                                                     : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult kernel_check(CUkernel kernel)
{
    return kernel && ((CUfunction)kernel)->library ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

DRIVER(cuKernelGetFunction, pFunc, kernel)
{
    CUresult result = kernel_check(p->kernel);

    return result ? result : fake_function_resolve(p->pFunc, (CUfunction)p->kernel);
}

DRIVER(cuKernelGetName, name, hfunc)
{
    if (!kernel_check(p->hfunc))
        *p->name = ((CUfunction)p->hfunc)->name;
    return kernel_check(p->hfunc);
}

DRIVER(cuFuncLoad, function)
{
    return function_check(p->function);
}

DRIVER(cuFuncGetName, name, hfunc)
{
    if (!function_check(p->hfunc))
        *p->name = p->hfunc->name;
    return function_check(p->hfunc);
}

DRIVER(cuFuncGetModule, hmod, hfunc)
{
    *p->hmod = p->hfunc->module;
    return function_check(p->hfunc);
}

static CUresult parameter_get(CUfunction function, size_t index, size_t *offset, size_t *size_bytes)
{
    if (index >= function->parameter_count)
        return CUDA_ERROR_INVALID_VALUE;
    *offset = function->parameters[index].offset;
    if (size_bytes)
        *size_bytes = function->parameters[index].size_bytes;
    return CUDA_SUCCESS;
}

DRIVER(cuFuncGetParamInfo, func, paramIndex, paramOffset, paramSize)
{
    CUresult result = function_check(p->func);

    return result ? result : parameter_get(p->func, p->paramIndex, p->paramOffset, p->paramSize);
}

DRIVER(cuKernelGetParamInfo, kernel, paramIndex, paramOffset, paramSize)
{
    CUresult result = kernel_check(p->kernel);

    return result
               ? result
               : parameter_get((CUfunction)p->kernel, p->paramIndex, p->paramOffset, p->paramSize);
}

DRIVER(cuFuncGetAttribute, pi, attrib, hfunc)
{
    *p->pi = p->hfunc->attributes[p->attrib];
    return function_check(p->hfunc);
}

DRIVER(cuFuncSetAttribute, hfunc, attrib, value)
{
    static const int limits[CU_FUNC_ATTRIBUTE_MAX] = {
        [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = FAKE_SHARED_BYTES,
        [CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = 100,
        [CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED] = 1,
    };

    if (!limits[p->attrib] || p->value < -1 || p->value > limits[p->attrib])
        return CUDA_ERROR_INVALID_VALUE;
    p->hfunc->attributes[p->attrib] = p->value;
    return function_check(p->hfunc);
}
