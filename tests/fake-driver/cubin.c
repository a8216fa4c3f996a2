/* Reading the kernels and variables of a cubin. It trusts all but the header. */
#include <dlfcn.h>
#include <elf.h>
#include <string.h>

#include "fake.h"

enum {
    FATBIN_HEADER_BYTES = 16,
    SYMBOL_IS_ENTRY = 0x10,
    INFO_SIZED = 4, /* the format of an entry in .nv.info that has more than a header */
    INFO_PARAMETER = 0x17,
};

/* The first file in a fatbin, which in ours is the cubin. */
struct fatbin_entry {
    uint16_t kind, version;
    uint32_t header_bytes;
};

struct info {
    uint8_t format, attribute;
    uint16_t size_bytes;
    uint32_t index;
    uint16_t ordinal, offset;
    uint32_t : 18, parameter_bytes : 14;
};

static const void *cubin_at(const Elf64_Ehdr *cubin, size_t offset)
{
    return (const char *)cubin + offset;
}

static const Elf64_Shdr *section_at(const Elf64_Ehdr *cubin, size_t index)
{
    return cubin_at(cubin, cubin->e_shoff + index * sizeof(Elf64_Shdr));
}

static const char *text_at(const Elf64_Ehdr *cubin, size_t table, size_t offset)
{
    return cubin_at(cubin, section_at(cubin, table)->sh_offset + offset);
}

static const Elf64_Shdr *section_find(const Elf64_Ehdr *cubin, const char *prefix, const char *name)
{
    for (size_t i = 0; i < cubin->e_shnum; i++) {
        const char *its = text_at(cubin, cubin->e_shstrndx, section_at(cubin, i)->sh_name);

        if (!strncmp(its, prefix, strlen(prefix)) && !strcmp(its + strlen(prefix), name))
            return section_at(cubin, i);
    }
    abort();
}

static void parameters_read(CUfunction function, const Elf64_Ehdr *cubin)
{
    const Elf64_Shdr *section = section_find(cubin, ".nv.info.", function->name);

    for (size_t at = 0; at < section->sh_size;) {
        const struct info *info = cubin_at(cubin, section->sh_offset + at);

        at += offsetof(struct info, index) + (info->format == INFO_SIZED ? info->size_bytes : 0);
        if (info->attribute != INFO_PARAMETER)
            continue;
        must(info->ordinal < FAKE_MOST_PARAMETERS);
        function->parameters[info->ordinal].offset = info->offset;
        function->parameters[info->ordinal].size_bytes = info->parameter_bytes;
        function->parameter_count++;
        function->argument_bytes =
            MAX(function->argument_bytes, (size_t)info->offset + info->parameter_bytes);
    }
    must(function->argument_bytes <= FAKE_ARGUMENT_BYTES);
}

static const char *text_keep(const char *text)
{
    return memcpy(fake_new(strlen(text) + 1), text, strlen(text) + 1);
}

/* NULL unless NAME is one of the workloads' kernels. Only then is their library loaded, because it
 * may need a sanitizer's runtime, which other programs lack. */
static fake_code *workload_code_find(const char *name)
{
    static const char norm[] = "norm_";
    static const char *const names[] = {
#define KERNEL(kernel) #kernel,
#include "kernels/workloads/workload.def"
    };
    bool known = !strncmp(name, norm, strlen(norm));

    for (size_t i = 0; i < LENGTH(names); i++)
        known |= !strcmp(name, names[i]);

    void *library = known ? dlopen("libfake-workloads.so", RTLD_NOW) : NULL;
    __typeof__(fake_workload_code_find) *find =
        library ? dlsym(library, "fake_workload_code_find") : NULL;

    return find ? find(name) : NULL;
}

static void function_add(CUmodule module, const CUpti_ModuleResourceData *cubin, const char *name)
{
    static const char stand_in[] = "weir_stand_in_";
    CUfunction function = fake_new(sizeof *function);

    function->module = module->context ? module : NULL;
    function->name = text_keep(name);
    function->code = fake_code_find(name, cubin->pCubin, cubin->cubinSize);
    function->fiber_code = workload_code_find(name);
    if (!strncmp(name, stand_in, strlen(stand_in)))
        function->registers = (int)strtol(name + strlen(stand_in), NULL, 10);
    function->attributes[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024;
    function->attributes[CU_FUNC_ATTRIBUTE_NUM_REGS] = MAX(function->registers, 32);
    function->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = 48 << 10;
    function->attributes[CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = -1;
    parameters_read(function, (const Elf64_Ehdr *)cubin->pCubin);
    fake_push(&module->functions, function);
}

static void global_add(CUmodule module, const Elf64_Ehdr *cubin, const Elf64_Sym *symbol,
                       const char *name)
{
    const Elf64_Shdr *section = section_at(cubin, symbol->st_shndx);
    /* On pages of its own, which go with its module. */
    CUdeviceptr address = fake_space_reserve(0, symbol->st_size);

    fake_space_open(address, symbol->st_size);

    struct allocation *allocation =
        fake_allocation_add((struct allocation){.address = address,
                                                .size_bytes = symbol->st_size,
                                                .memory = MEMORY_DEVICE,
                                                .source = SOURCE_MODULE});

    memset((void *)allocation->address, 0, symbol->st_size);
    if (section->sh_type != SHT_NOBITS)
        memcpy((void *)allocation->address, cubin_at(cubin, section->sh_offset + symbol->st_value),
               symbol->st_size);
    fake_push(&module->globals, (struct global){text_keep(name), allocation});
}

CUresult fake_cubin_read(CUmodule module, const void *image, CUpti_ModuleResourceData *cubin)
{
    bool fat = !memcmp(image, "\x50\xed\x55\xba", 4);
    const struct fatbin_entry *entry = (const void *)((const char *)image + FATBIN_HEADER_BYTES);
    const Elf64_Ehdr *elf = fat ? (const void *)((const char *)entry + entry->header_bytes) : image;

    if (memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0 || elf->e_machine != EM_CUDA)
        return CUDA_ERROR_INVALID_IMAGE;

    int architecture = (uint8_t)(elf->e_flags >> (elf->e_ident[EI_ABIVERSION] < 8 ? 0 : 8));
    const Elf64_Shdr *table = section_find(elf, ".symtab", "");
    const Elf64_Sym *symbols = cubin_at(elf, table->sh_offset);

    /* A fatbin has PTX for the others. */
    if (!fat && architecture != fake_architecture())
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    cubin->pCubin = (const char *)elf;
    cubin->cubinSize = MAX(elf->e_shoff + (size_t)elf->e_shnum * elf->e_shentsize,
                           elf->e_phoff + (size_t)elf->e_phnum * elf->e_phentsize);
    for (const Elf64_Sym *one = symbols; one < symbols + table->sh_size / sizeof *one; one++) {
        const char *name = text_at(elf, table->sh_link, one->st_name);

        if (ELF64_ST_TYPE(one->st_info) == STT_FUNC && one->st_other & SYMBOL_IS_ENTRY)
            function_add(module, cubin, name);
        if (ELF64_ST_TYPE(one->st_info) == STT_OBJECT && one->st_shndx && module->context)
            global_add(module, elf, one, name);
    }
    return CUDA_SUCCESS;
}
