#include "base/cubin.h"

#include <elf.h>
#include <stdint.h>
#include <string.h>

#include "base/text.h"

enum {
    OTHER_ENTRY = 0x10,   /* in a function's st_other: it is a kernel */
    TYPE_CUDA_OBJECT = 13 /* a variable, in relocatable code */
};

struct cubin_image {
    const char *bytes;
    size_t size;
    Elf64_Ehdr header;
};

/* Nothing in the image need be aligned. */
static bool image_read(const struct cubin_image *image, uint64_t offset, void *out, size_t size)
{
    if (offset > image->size || size > image->size - offset)
        return false;
    memcpy(out, image->bytes + offset, size);
    return true;
}

static bool section_read(const struct cubin_image *image, size_t index, Elf64_Shdr *section)
{
    return index < image->header.e_shnum &&
           image_read(image, image->header.e_shoff + index * sizeof *section, section,
                      sizeof *section);
}

/* NULL if the text does not end within the image. */
static const char *text_at(const struct cubin_image *image, const Elf64_Shdr *texts,
                           uint32_t offset)
{
    uint64_t at = texts->sh_offset + offset;

    return at < image->size && memchr(image->bytes + at, 0, image->size - at) ? image->bytes + at
                                                                              : NULL;
}

/* The sections that say where addresses go, in the section that was last asked about. A cubin has
 * thousands of sections, and its variables lie in few. */
struct fixups {
    size_t target, count;
    Elf64_Shdr sections[2]; /* with and without addends */
};

static bool holds_address(const struct cubin_image *image, const Elf64_Sym *symbol,
                          struct fixups *fixups)
{
    Elf64_Shdr section;

    if (fixups->target != symbol->st_shndx) {
        *fixups = (struct fixups){.target = symbol->st_shndx};
        for (size_t i = 0; fixups->count < 2 && section_read(image, i, &section); i++)
            if ((section.sh_type == SHT_REL || section.sh_type == SHT_RELA) &&
                section.sh_info == symbol->st_shndx)
                fixups->sections[fixups->count++] = section;
    }
    for (const Elf64_Shdr *list = fixups->sections; list < fixups->sections + fixups->count;
         list++) {
        size_t stride = list->sh_type == SHT_REL ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela);
        Elf64_Rel fixup;

        for (uint64_t at = 0;
             at < list->sh_size && image_read(image, list->sh_offset + at, &fixup, sizeof fixup);
             at += stride)
            if (fixup.r_offset - symbol->st_value < symbol->st_size)
                return true;
    }
    return false;
}

static bool is_variable(const Elf64_Sym *symbol, const char *name)
{
    int type = ELF64_ST_TYPE(symbol->st_info);

    return (type == STT_OBJECT || type == TYPE_CUDA_OBJECT) && symbol->st_size && *name != '$' &&
           *name != '.' && !text_starts(name, "__unnamed_");
}

/* False for a SYMBOL of no interest. */
static bool symbol_describe(struct symbol *found, const struct cubin_image *image,
                            const Elf64_Sym *symbol, struct fixups *fixups)
{
    Elf64_Shdr home = {0}, texts;

    section_read(image, symbol->st_shndx, &home);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) {
        found->kind = symbol->st_other & OTHER_ENTRY ? SYMBOL_KERNEL : SYMBOL_ROUTINE;
        if (home.sh_offset <= image->size && home.sh_size <= image->size - home.sh_offset) {
            found->code = (const uint8_t *)image->bytes + home.sh_offset;
            found->code_bytes = home.sh_size;
        }
        return found->kind == SYMBOL_KERNEL || !symbol->st_value;
    }
    if (!is_variable(symbol, found->name) || holds_address(image, symbol, fixups))
        return false;

    const char *home_name = section_read(image, image->header.e_shstrndx, &texts)
                                ? text_at(image, &texts, home.sh_name)
                                : NULL;

    found->kind = SYMBOL_VARIABLE;
    found->constant = home_name && text_starts(home_name, ".nv.constant");
    return true;
}

static bool symbols_visit(const struct cubin_image *image, const Elf64_Shdr *table,
                          symbol_visitor *visit, void *context)
{
    struct fixups fixups = {0};
    Elf64_Shdr texts;
    Elf64_Sym symbol;

    if (!section_read(image, table->sh_link, &texts))
        return false;
    for (uint64_t at = 0; at < table->sh_size; at += sizeof symbol) {
        if (!image_read(image, table->sh_offset + at, &symbol, sizeof symbol))
            return false;

        const char *name = text_at(image, &texts, symbol.st_name);

        if (!name || symbol.st_shndx == SHN_UNDEF)
            continue;

        struct symbol found = {.name = name};

        if (symbol_describe(&found, image, &symbol, &fixups) && !visit(context, &found))
            return false;
    }
    return true;
}

bool cubin_visit(const void *bytes, size_t size, symbol_visitor *visit, void *context)
{
    struct cubin_image image = {.bytes = bytes, .size = size};
    Elf64_Shdr section;

    if (!image_read(&image, 0, &image.header, sizeof image.header) ||
        memcmp(image.header.e_ident, ELFMAG, SELFMAG) != 0 ||
        image.header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    for (size_t i = 0; section_read(&image, i, &section); i++)
        if (section.sh_type == SHT_SYMTAB)
            return symbols_visit(&image, &section, visit, context);
    return false;
}
