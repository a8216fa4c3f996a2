#include "record/inject/capture/ledger.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "record/inject/capture/snapshot.h"
#include "record/inject/delays.h"
#include "record/inject/streams.h"

#define OPAQUE_COLLECTIVE "collectives"
#define OPAQUE_CODE "kernels whose code was not seen"
#define OPAQUE_FOREIGN "ops on managed memory, or on that of another process or GPU"
#define OPAQUE_UNSEEN "copies and sets of memory whose allocation was not seen"

static int deed_obscure(struct capture *capture, struct deed *deed, const char *reason,
                        struct error *err)
{
    deed->kind = DEED_OPAQUE;
    deed->reason = names_add(&capture->names, reason);
    return deed->reason == NONE ? error_memory(err) : 0;
}

/* No kernel of the module has run in the capture yet, so its variables are as they were before. */
static int variables_add(struct ledger *ledger, CUmodule handle, const struct cubin *cubin,
                         bool fresh, struct error *err)
{
    struct capture *capture = ledger->manifest.capture;

    if (cubin->variables.texts.count && !fresh)
        device_drain();
    array_each (name, &cubin->variables.texts) {
        struct allocation variable = {.context = ledger->context,
                                      .kind = REGION_GLOBAL,
                                      .module = capture->modules.count - 1,
                                      .unloaded = &cubin->unloaded};
        CUdeviceptr address;
        size_t size;

        if (cu.cuModuleGetGlobal(&address, &size, handle, *name) || !size)
            continue;
        variable.address = address;
        variable.size_bytes = (int64_t)size;
        variable.name = names_add(&capture->names, *name);
        if (variable.name == NONE || array_push(&ledger->memory->others, variable))
            return error_memory(err);
        if (!fresh && snapshot_one(&ledger->memory->others.items[ledger->memory->others.count - 1],
                                   MOMENT_BEFORE, ledger->context, err))
            return -1;
    }
    return 0;
}

/* Leaves *MODULE NONE if the code was not seen. */
static int module_find(struct ledger *ledger, CUmodule handle, const char *name, bool fresh,
                       uint32_t *module, struct error *err)
{
    struct capture *capture = ledger->manifest.capture;
    const struct cubin *cubin;
    struct module added;

    *module = map_get(&ledger->modules, (uintptr_t)handle, 0);
    /* The handle of one that was unloaded may be another's now. */
    if (*module != NONE && ledger->cubins.items[*module]->unloaded)
        *module = NONE;
    if (*module != NONE || !(cubin = code_find(handle, name)))
        return 0;
    *module = capture->modules.count;
    if (hoard_lend(&cubin->code, capture, &ledger->chunks, &added.code) ||
        array_push(&capture->modules, added) || array_push(&ledger->cubins, cubin) ||
        map_put(&ledger->modules, (uintptr_t)handle, 0, *module))
        return error_memory(err);
    return variables_add(ledger, handle, cubin, fresh, err);
}

static int32_t attribute_of(CUfunction function, CUfunction_attribute attribute, int32_t absent)
{
    int value;

    return cu.cuFuncGetAttribute(&value, attribute, function) ? absent : value;
}

/* Leaves *INDEX NONE if the code was not seen. */
static int function_find(struct ledger *ledger, CUfunction kernel, const char *name, bool fresh,
                         uint32_t *index, struct error *err)
{
    struct capture *capture = ledger->manifest.capture;
    struct function added = {0};
    CUfunction function;
    CUmodule module;

    *index = map_get(&ledger->functions, (uintptr_t)kernel, code_epoch());
    if (*index != NONE || !kernel_resolve(kernel, &function, &module))
        return 0;
    if (module_find(ledger, module, name, fresh, &added.module, err))
        return -1;
    if (added.module == NONE)
        return 0;
    added.name = names_add(&capture->names, name);
    added.shared_limit_bytes =
        attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 0);
    added.carveout = attribute_of(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, -1);
    added.large_clusters =
        attribute_of(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 0) != 0;
    *index = capture->functions.count;
    if (added.name == NONE || array_push(&capture->functions, added) ||
        map_put(&ledger->functions, (uintptr_t)kernel, code_epoch(), *index))
        return error_memory(err);
    return 0;
}

/* Notes that a deed names ADDRESS, and perhaps writes SIZE_BYTES there; 0 for anywhere near.
 * Returns its allocation, or NULL. */
static const struct allocation *address_use(struct ledger *ledger, uint64_t address, bool writes,
                                            int64_t size_bytes)
{
    struct allocation *allocation = memory_find(ledger->memory, address);

    if (!allocation)
        return NULL;
    allocation->used = true;
    allocation->written |= writes;
    if (writes && allocation->kind == REGION_PINNED)
        uploads_forget(&ledger->uploads, size_bytes ? address : allocation->address,
                       size_bytes ? size_bytes : allocation->size_bytes);
    return allocation;
}

static bool is_foreign(const struct ledger *ledger, const struct allocation *allocation)
{
    return allocation && !allocation_is_ours(allocation, ledger->context);
}

static int kernel_add(struct ledger *ledger, const struct intent *intent, struct deed *deed,
                      bool run, struct error *err)
{
    struct capture *capture = ledger->manifest.capture;
    const char *name = kernel_name(intent->kernel);
    size_t size = intent->argument_bytes + (size_t)intent->attribute_count * ATTRIBUTE_BYTES;
    bool foreign = false;

    if (array_reserve(&capture->bytes, size))
        return error_memory(err);
    memcpy(capture->bytes.items + capture->bytes.count, intent->bytes, size);
    deed->arguments = capture->bytes.count;
    deed->argument_bytes = intent->argument_bytes;
    deed->attribute_count = intent->attribute_count;
    deed->dynamic_shared_bytes = intent->shared_bytes;
    capture->bytes.count += (uint32_t)size;
    for (uint64_t word, at = 0; at + sizeof word <= intent->argument_bytes; at += sizeof word) {
        memcpy(&word, intent->bytes + at, sizeof word);
        foreign |= is_foreign(ledger, address_use(ledger, word, true, 0));
    }
    if (name && (text_matches("*nccl*Kernel*", name) || strstr(name, "nvshmem")))
        return deed_obscure(capture, deed, OPAQUE_COLLECTIVE, err);
    if (foreign)
        return deed_obscure(capture, deed, OPAQUE_FOREIGN, err);
    if (name && function_find(ledger, intent->kernel, name, run, &deed->function, err))
        return -1;
    if (deed->function == NONE)
        return deed_obscure(capture, deed, OPAQUE_CODE, err);

    int32_t *limit_bytes = &capture->functions.items[deed->function].shared_limit_bytes;

    *limit_bytes = MAX(*limit_bytes, (int32_t)intent->shared_bytes);
    return 0;
}

/* One end of a copy, as its structure has them. */
struct end {
    CUmemorytype type;
    uint64_t base;
    size_t x_bytes, y, z, pitch, height;
};

#define END_OF(copy, side)                                                                         \
    ((struct end){(copy)->side##MemoryType,                                                        \
                  (copy)->side##MemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)(copy)->side##Host   \
                                                                 : (copy)->side##Device,           \
                  (copy)->side##XInBytes, (copy)->side##Y, (copy)->side##Z, (copy)->side##Pitch,   \
                  (copy)->side##Height})

static struct place place_of(struct end end, const struct deed *deed)
{
    size_t slice_bytes = end.pitch * end.height;

    return (struct place){end.base + end.x_bytes + end.y * end.pitch + end.z * slice_bytes,
                          deed->rows > 1 || deed->slices > 1 ? (int64_t)end.pitch : 0,
                          deed->slices > 1 ? (int64_t)slice_bytes : 0};
}

/* For memory that is no known allocation: it is pageable, or else a module's variable. */
static bool is_pageable(struct end end)
{
    unsigned type = 0;

    if (end.type != CU_MEMORYTYPE_UNIFIED)
        return end.type == CU_MEMORYTYPE_HOST;
    return cu.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, end.base) ||
           type != CU_MEMORYTYPE_DEVICE;
}

/* Earlier work of the stream may be yet to fill a pinned source. */
static int source_save(struct ledger *ledger, struct deed *deed, bool pinned, CUstream stream,
                       struct error *err)
{
    struct bundle data = {0};

    if (pinned && stream && !captures_any())
        cu.cuStreamSynchronize(stream);

    int rc = upload_save(&data, deed, (const char *)deed->from.address, err);

    if (!rc && hoard_lend(&data, ledger->manifest.capture, &ledger->chunks, &deed->data))
        rc = error_memory(err);
    bundle_free(&data);
    return rc;
}

/* A kernel is taken to write where its arguments point. */
static bool deed_writes(const struct capture *capture, const struct deed *deed, uint64_t start,
                        uint64_t end)
{
    if (deed->kind == DEED_COPY || deed->kind == DEED_SET)
        return deed->to.address && deed->to.address < end &&
               start < deed->to.address + (uint64_t)deed_extent_bytes(deed, &deed->to);
    for (uint64_t word, at = 0;
         deed->kind == DEED_KERNEL && at + sizeof word <= deed->argument_bytes; at += sizeof word) {
        memcpy(&word, deed_arguments(capture, deed) + at, sizeof word);
        if (start <= word && word < end)
            return true;
    }
    return false;
}

/* Whether an earlier node of the graph launch with CORRELATION writes the source of UPLOAD. */
static bool is_relayed(const struct ledger *ledger, const struct deed *upload, uint32_t correlation)
{
    const struct capture *capture = ledger->manifest.capture;
    const struct tag *tags = ledger->manifest.tags.items;
    uint64_t start = upload->from.address;
    uint64_t end = start + (uint64_t)deed_extent_bytes(upload, &upload->from);

    for (uint32_t i = ledger->manifest.tags.count; i-- && tags[i].correlation == correlation;)
        if (deed_writes(capture, &capture->deeds.items[i], start, end))
            return true;
    return false;
}

/* What a graph is yet to write cannot be saved, so an upload of it reads the memory itself. */
static int copy_add(struct ledger *ledger, const CUDA_MEMCPY3D *copy, struct deed *deed,
                    uint32_t correlation, CUstream stream, struct error *err)
{
    struct capture *capture = ledger->manifest.capture;
    struct end from = END_OF(copy, src), to = END_OF(copy, dst);

    deed->width_bytes = (int64_t)copy->WidthInBytes;
    deed->rows = (int64_t)copy->Height;
    deed->slices = (int64_t)copy->Depth;
    if (from.type == CU_MEMORYTYPE_ARRAY || to.type == CU_MEMORYTYPE_ARRAY || !from.base ||
        !to.base || deed->width_bytes <= 0 || deed->rows <= 0 || deed->slices <= 0)
        return deed_obscure(capture, deed, OPAQUE_UNREAD, err);
    deed->from = place_of(from, deed);
    deed->to = place_of(to, deed);

    const struct allocation *source = address_use(ledger, deed->from.address, false, 0);
    const struct allocation *target =
        address_use(ledger, deed->to.address, true, deed_extent_bytes(deed, &deed->to));
    bool pinned = source && source->kind == REGION_PINNED, pageable = !source && is_pageable(from);

    if (!target && is_pageable(to))
        deed->to.address = 0;
    if (is_foreign(ledger, source) || is_foreign(ledger, target)) {
        if (deed_obscure(capture, deed, OPAQUE_FOREIGN, err))
            return -1;
    } else if ((pageable || (pinned && !is_relayed(ledger, deed, correlation))) &&
               source_save(ledger, deed, pinned, stream, err)) {
        return -1;
    }
    if (pageable)
        deed->from.address = 0;
    return 0;
}

static int set_add(struct ledger *ledger, const CUDA_MEMSET_NODE_PARAMS *set, struct deed *deed,
                   struct error *err)
{
    deed->width_bytes = (int64_t)(set->width * set->elementSize);
    deed->rows = (int64_t)MAX(set->height, 1);
    deed->slices = 1;
    deed->to = (struct place){set->dst, deed->rows > 1 ? (int64_t)set->pitch : 0, 0};
    deed->value = set->value;
    deed->value_bytes = set->elementSize;
    if (is_foreign(ledger, address_use(ledger, set->dst, true, deed_extent_bytes(deed, &deed->to))))
        return deed_obscure(ledger->manifest.capture, deed, OPAQUE_FOREIGN, err);
    return 0;
}

bool intent_is_ready(const struct intent *intent)
{
    const char *name = intent->kind == DEED_KERNEL ? kernel_name(intent->kernel) : NULL;

    return !name || code_has(name);
}

int ledger_add(struct ledger *ledger, const struct intent *intent, uint32_t correlation,
               CUstream stream, bool run, struct error *err)
{
    struct capture *capture = ledger->manifest.capture;
    struct deed deed = DEED_BLANK;
    struct tag tag = intent->tag;

    deed.kind = intent->kind;
    tag.correlation = correlation;
    if (deed.kind == DEED_KERNEL ? kernel_add(ledger, intent, &deed, run, err)
        : deed.kind == DEED_COPY ? copy_add(ledger, &intent->copy, &deed, correlation, stream, err)
        : deed.kind == DEED_SET  ? set_add(ledger, &intent->set, &deed, err)
                                 : deed_obscure(capture, &deed, OPAQUE_UNREAD, err))
        return -1;
    if (array_push(&capture->deeds, deed) || array_push(&ledger->manifest.tags, tag) ||
        (deed.data != NONE && deed.from.address &&
         uploads_watch(&ledger->uploads, capture, capture->deeds.count - 1)))
        return error_memory(err);
    return 0;
}

/* Pointers may hide in GPU memory, so all of that is kept. */
static int regions_add(struct ledger *ledger, const allocation_array *allocations)
{
    struct capture *capture = ledger->manifest.capture;

    array_each (allocation, allocations) {
        bool ours = allocation_is_ours(allocation, ledger->context);
        bool pinned = allocation->kind == REGION_PINNED, global = allocation->kind == REGION_GLOBAL;
        struct region region = {
            .address = allocation->address,
            .size_bytes = allocation->size_bytes,
            .before = NONE,
            .after = NONE,
            .module = global ? allocation->module : NONE,
            .name = allocation->name,
            .kind = ours ? allocation->kind : REGION_FOREIGN,
        };

        if ((pinned || !ours) && !allocation->used)
            continue;
        if ((!pinned || allocation->written) &&
            (hoard_lend(&allocation->before, capture, &ledger->chunks, &region.before) ||
             hoard_lend(&allocation->after, capture, &ledger->chunks, &region.after)))
            return -1;
        if (array_push(&capture->regions, region))
            return -1;
    }
    return 0;
}

static int region_compare(const void *left, const void *right)
{
    const struct region *a = left, *b = right;

    return a->address != b->address ? COMPARE(a->address, b->address)
                                    : COMPARE(b->size_bytes, a->size_bytes);
}

int ledger_close(struct ledger *ledger, const char *path, struct error *err)
{
    struct capture *capture = ledger->manifest.capture;

    if (regions_add(ledger, &ledger->memory->live) || regions_add(ledger, &ledger->memory->others))
        return error_memory(err);
    array_sort(&capture->regions, region_compare);
    capture_index_regions(capture);
    array_each (deed, &capture->deeds)
        if ((deed->kind == DEED_COPY || deed->kind == DEED_SET) &&
            !capture_transfer_is_sound(capture, deed) &&
            deed_obscure(capture, deed, OPAQUE_UNSEEN, err))
            return -1;
    return code_check(err) || manifest_write(&ledger->manifest, path, err) ? -1 : 0;
}

void ledger_free(struct ledger *ledger)
{
    manifest_free(&ledger->manifest);
    array_free(&ledger->uploads);
    map_free(&ledger->chunks);
    map_free(&ledger->functions);
    map_free(&ledger->modules);
    array_free(&ledger->cubins);
    *ledger = (struct ledger){0};
}
