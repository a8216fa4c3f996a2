#include "record/inject/host/redirect.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* How the page at ADDRESS in the shared LIBRARY is mapped; -1 if it is not. */
static int protection_at(const ElfW(Ehdr) * library, uintptr_t address)
{
    const ElfW(Phdr) *segment = (const void *)((const char *)library + library->e_phoff);

    for (int i = 0; i < library->e_phnum; i++, segment++)
        if (segment->p_type == PT_LOAD &&
            address - (uintptr_t)library - segment->p_vaddr < segment->p_memsz)
            return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                   (segment->p_flags & PF_X ? PROT_EXEC : 0);
    return -1;
}

int symbol_redirect(void *function, void *replacement)
{
    size_t page_bytes = (size_t)getpagesize();
    ElfW(Sym) * symbol;
    Dl_info found;

    /* Each turn finds another alias, as those that were changed are no longer at that address. */
    while (dladdr1(function, &found, (void **)&symbol, RTLD_DL_SYMENT) &&
           found.dli_saddr == function) {
        uintptr_t value = (uintptr_t)&symbol->st_value;
        void *page = (void *)(value / page_bytes * page_bytes);
        int protection = protection_at(found.dli_fbase, value);

        if (protection < 0 || mprotect(page, page_bytes, protection | PROT_WRITE))
            return -1;
        symbol->st_value += (uintptr_t)replacement - (uintptr_t)function;
        mprotect(page, page_bytes, protection);
    }
    return 0;
}
