#include "model/graph/host_order.h"

#include "base/number.h"

const struct mem_access *host_access_conflict(const struct capture *capture,
                                              const struct host_access *access)
{
    uint32_t first = capture_first_mem_access(capture, access->captured_op);
    uint32_t count = capture_first_mem_access(capture, access->captured_op + 1) - first;
    const struct mem_access *ranges = count ? &capture->mem_accesses.items[first] : NULL;

    for (uint32_t i = LEADING(count, mem_access_end(&ranges[at]) <= access->address);
         i < count && ranges[i].address < access->address + (uint64_t)access->size_bytes; i++)
        if (access->access == ACCESS_WRITE || mem_access_writes(&ranges[i]))
            return &ranges[i];
    return NULL;
}

int64_t *host_deadlines_new(const struct capture *capture, const struct happens_before *order,
                            bool queries_count)
{
    __auto_type covered_ns = queries_count ? happens_before_awaited_ns : happens_before_synced_ns;
    int64_t *deadlines_ns = zeroed_new(capture->captured_ops.count, sizeof *deadlines_ns);

    for (uint32_t i = 0; i < capture->captured_ops.count; i++) {
        const struct captured_op *op = &capture->captured_ops.items[i];
        bool unseen =
            op->kind == CAPTURED_OP_OPAQUE || (op->kind == CAPTURED_OP_COPY && !op->to.address);

        deadlines_ns[i] = unseen ? covered_ns(order, i) : INT64_MAX;
    }
    array_each (access, &capture->mem_accesses) {
        const struct captured_op *op = &capture->captured_ops.items[access->captured_op];
        uint32_t region = capture_region_at(capture, access->address);
        int64_t due_ns = covered_ns(order, access->captured_op);

        if (mem_access_is_pinned(capture, access))
            due_ns = MAX(due_ns, op->watched_ns);
        else if (region == NONE || capture->regions.items[region].after != NONE)
            continue;
        deadlines_ns[access->captured_op] = MIN(deadlines_ns[access->captured_op], due_ns);
    }
    return deadlines_ns;
}
