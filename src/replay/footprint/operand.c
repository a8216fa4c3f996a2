#include "replay/footprint/operand.h"

#include "base/text.h"
#include "replay/footprint/code.h"

bool kernel_is_dense(const char *name)
{
    return text_starts(name, "nvjet_") || text_matches("sm*_xmma_gemm_*", name);
}

struct mem_access operand_judge(const struct operand *operand, struct evidence evidence)
{
    bool exact = evidence.dense && operand->whole && evidence.influenced;
    bool stores = evidence.uses & (USES_MAP_STORES | USES_UNKNOWN);
    bool reduces = evidence.uses & USES_MAP_REDUCTIONS;
    uint8_t any = ACCESS_READ | (stores ? ACCESS_WRITE : 0) | (reduces ? ACCESS_ATOMIC : 0);

    if (!evidence.probed)
        return (struct mem_access){.access = any};
    /* A product that is split has a descriptor for its output, and leaves that to a later kernel.
     */
    if (evidence.dense && evidence.sensitive && !evidence.influenced)
        return (struct mem_access){0};
    if (!evidence.written)
        return (struct mem_access){.access = ACCESS_READ, .exact = exact};
    if (!evidence.influenced)
        return (struct mem_access){0};
    if (reduces)
        return (struct mem_access){.access = stores ? any : ACCESS_ATOMIC};
    return (struct mem_access){.access = ACCESS_READ | ACCESS_WRITE, .exact = exact};
}
