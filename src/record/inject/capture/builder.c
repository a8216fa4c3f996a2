#include "record/inject/capture/builder.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "record/inject/capture/collectives.h"
#include "record/inject/capture/snapshot.h"
#include "record/inject/delays.h"
#include "record/inject/streams.h"

#define OPAQUE_COLLECTIVE "collectives"
#define OPAQUE_CODE "kernels whose code was not seen"
#define OPAQUE_FOREIGN "ops on managed memory, or on that of another process or GPU"
#define OPAQUE_UNSEEN "copies and sets of memory whose allocation was not seen"

static int captured_op_obscure(struct capture *capture, struct captured_op *captured_op,
                               const char *reason, struct error *err)
{
    captured_op->kind = CAPTURED_OP_OPAQUE;
    captured_op->reason = names_try_add(&capture->names, reason);
    return captured_op->reason == NONE ? error_memory(err) : 0;
}

/* No kernel of the module has run in the capture yet, so its variables are as they were before. */
static int variables_add(struct capture_builder *builder, CUmodule handle,
                         const struct cubin *cubin, bool fresh, struct error *err)
{
    struct capture *capture = builder->manifest.capture;

    if (cubin->variables.texts.count && !fresh)
        device_drain();
    array_each (name, &cubin->variables.texts) {
        struct allocation variable = {.context = builder->context,
                                      .kind = REGION_GLOBAL,
                                      .module = capture->modules.count - 1,
                                      .unloaded = &cubin->unloaded};
        CUdeviceptr address;
        size_t size;

        if (cu.cuModuleGetGlobal(&address, &size, handle, *name) || !size)
            continue;
        variable.address = address;
        variable.size_bytes = (int64_t)size;
        variable.name = names_try_add(&capture->names, *name);
        if (variable.name == NONE || array_try_push(&builder->memory->others, variable))
            return error_memory(err);
        if (!fresh &&
            snapshot_one(&builder->memory->others.items[builder->memory->others.count - 1],
                         SNAPSHOT_BEFORE, builder->context, err))
            return -1;
    }
    return 0;
}

/* Leaves *MODULE NONE if the code was not seen. */
static int module_find(struct capture_builder *builder, CUmodule handle, const char *name,
                       bool fresh, uint32_t *module, struct error *err)
{
    struct capture *capture = builder->manifest.capture;
    const struct cubin *cubin;
    struct module added;

    *module = map_get(&builder->modules, (uintptr_t)handle, 0);
    /* The handle of one that was unloaded may be another's now. */
    if (*module != NONE && builder->cubins.items[*module]->unloaded)
        *module = NONE;
    if (*module != NONE || !(cubin = code_find(handle, name)))
        return 0;
    *module = capture->modules.count;
    if (chunk_writer_export(&cubin->code, capture, &builder->chunks, &added.code) ||
        array_try_push(&capture->modules, added) || array_try_push(&builder->cubins, cubin) ||
        map_try_put(&builder->modules, (uintptr_t)handle, 0, *module))
        return error_memory(err);
    return variables_add(builder, handle, cubin, fresh, err);
}

static int32_t attribute_of(CUfunction function, CUfunction_attribute attribute, int32_t absent)
{
    int value;

    return cu.cuFuncGetAttribute(&value, attribute, function) ? absent : value;
}

/* Leaves *INDEX NONE if the code was not seen. */
static int function_find(struct capture_builder *builder, CUfunction kernel, const char *name,
                         bool fresh, uint32_t *index, struct error *err)
{
    struct capture *capture = builder->manifest.capture;
    struct function added = {0};
    CUfunction function;
    CUmodule module;

    *index = map_get(&builder->functions, (uintptr_t)kernel, code_epoch());
    if (*index != NONE || !kernel_resolve(kernel, &function, &module))
        return 0;
    if (module_find(builder, module, name, fresh, &added.module, err))
        return -1;
    if (added.module == NONE)
        return 0;
    added.name = names_try_add(&capture->names, name);
    added.shared_limit_bytes =
        attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 0);
    added.carveout = attribute_of(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, -1);
    added.large_clusters =
        attribute_of(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 0) != 0;
    *index = capture->functions.count;
    if (added.name == NONE || array_try_push(&capture->functions, added) ||
        map_try_put(&builder->functions, (uintptr_t)kernel, code_epoch(), *index))
        return error_memory(err);
    return 0;
}

/* Notes that a captured op names ADDRESS, and perhaps writes SIZE_BYTES there; 0 for anywhere near.
 * Returns its allocation, or NULL. */
static const struct allocation *address_use(struct capture_builder *builder, uint64_t address,
                                            bool writes, int64_t size_bytes)
{
    struct allocation *allocation = memory_find(builder->memory, address);

    if (!allocation)
        return NULL;
    allocation->used = true;
    allocation->written |= writes;
    if (writes && allocation->kind == REGION_PINNED)
        uploads_forget(&builder->uploads, size_bytes ? address : allocation->address,
                       size_bytes ? size_bytes : allocation->size_bytes);
    return allocation;
}

static bool is_foreign(const struct capture_builder *builder, const struct allocation *allocation)
{
    return allocation && !allocation_is_ours(allocation, builder->context);
}

static int kernel_add(struct capture_builder *builder, const struct launch_params *params,
                      struct captured_op *captured_op, CUstream stream, bool run, struct error *err)
{
    struct capture *capture = builder->manifest.capture;
    const char *name = kernel_name(params->kernel);
    size_t size = params->argument_bytes + (size_t)params->attribute_count * ATTRIBUTE_BYTES;
    bool foreign = false;

    if (array_try_reserve(&capture->bytes, size))
        return error_memory(err);
    memcpy(capture->bytes.items + capture->bytes.count, params->bytes, size);
    captured_op->arguments = capture->bytes.count;
    captured_op->argument_bytes = params->argument_bytes;
    captured_op->attribute_count = params->attribute_count;
    captured_op->dynamic_shared_bytes = params->shared_bytes;
    capture->bytes.count += (uint32_t)size;
    for (uint64_t word, at = 0; at + sizeof word <= params->argument_bytes; at += sizeof word) {
        memcpy(&word, params->bytes + at, sizeof word);
        foreign |= is_foreign(builder, address_use(builder, word, true, 0));
    }
    if (name && (text_matches("*nccl*Kernel*", name) || strstr(name, "nvshmem"))) {
        builder->has_collectives = true;
        if (collective_note(builder, captured_op->serial, stream, err))
            return -1;
        return captured_op_obscure(capture, captured_op, OPAQUE_COLLECTIVE, err);
    }
    if (foreign)
        return captured_op_obscure(capture, captured_op, OPAQUE_FOREIGN, err);
    if (name && function_find(builder, params->kernel, name, run, &captured_op->function, err))
        return -1;
    if (captured_op->function == NONE)
        return captured_op_obscure(capture, captured_op, OPAQUE_CODE, err);

    int32_t *limit_bytes = &capture->functions.items[captured_op->function].shared_limit_bytes;

    *limit_bytes = MAX(*limit_bytes, (int32_t)params->shared_bytes);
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

static struct place place_of(struct end end, const struct captured_op *captured_op)
{
    size_t slice_bytes = end.pitch * end.height;

    return (struct place){end.base + end.x_bytes + end.y * end.pitch + end.z * slice_bytes,
                          captured_op->rows > 1 || captured_op->slices > 1 ? (int64_t)end.pitch : 0,
                          captured_op->slices > 1 ? (int64_t)slice_bytes : 0};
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
static int source_save(struct capture_builder *builder, struct captured_op *captured_op,
                       bool pinned, CUstream stream, struct error *err)
{
    struct spooled_blob data = {0};

    if (pinned && stream && !captures_any())
        cu.cuStreamSynchronize(stream);

    int rc = upload_save(&data, captured_op, (const char *)captured_op->from.address, err);

    if (!rc &&
        chunk_writer_export(&data, builder->manifest.capture, &builder->chunks, &captured_op->data))
        rc = error_memory(err);
    spooled_blob_free(&data);
    return rc;
}

/* A kernel is taken to write where its arguments point. */
static bool captured_op_writes(const struct capture *capture, const struct captured_op *captured_op,
                               uint64_t start, uint64_t end)
{
    if (captured_op->kind == CAPTURED_OP_COPY || captured_op->kind == CAPTURED_OP_SET)
        return captured_op->to.address && captured_op->to.address < end &&
               start < captured_op->to.address +
                           (uint64_t)captured_op_extent_bytes(captured_op, &captured_op->to);
    for (uint64_t word, at = 0;
         captured_op->kind == CAPTURED_OP_KERNEL && at + sizeof word <= captured_op->argument_bytes;
         at += sizeof word) {
        memcpy(&word, captured_op_arguments(capture, captured_op) + at, sizeof word);
        if (start <= word && word < end)
            return true;
    }
    return false;
}

/* Whether an earlier node of the graph launch with CORRELATION writes the source of UPLOAD. */
static bool is_relayed(const struct capture_builder *builder, const struct captured_op *upload,
                       uint32_t correlation)
{
    const struct capture *capture = builder->manifest.capture;
    const struct tag *tags = builder->manifest.tags.items;
    uint64_t start = upload->from.address;
    uint64_t end = start + (uint64_t)captured_op_extent_bytes(upload, &upload->from);

    for (uint32_t i = builder->manifest.tags.count; i-- && tags[i].correlation == correlation;)
        if (captured_op_writes(capture, &capture->captured_ops.items[i], start, end))
            return true;
    return false;
}

/* What a graph is yet to write cannot be saved, so an upload of it reads the memory itself. */
static int copy_add(struct capture_builder *builder, const CUDA_MEMCPY3D *copy,
                    struct captured_op *captured_op, uint32_t correlation, CUstream stream,
                    struct error *err)
{
    struct capture *capture = builder->manifest.capture;
    struct end from = END_OF(copy, src), to = END_OF(copy, dst);

    captured_op->width_bytes = (int64_t)copy->WidthInBytes;
    captured_op->rows = (int64_t)copy->Height;
    captured_op->slices = (int64_t)copy->Depth;
    if (from.type == CU_MEMORYTYPE_ARRAY || to.type == CU_MEMORYTYPE_ARRAY || !from.base ||
        !to.base || captured_op->width_bytes <= 0 || captured_op->rows <= 0 ||
        captured_op->slices <= 0)
        return captured_op_obscure(capture, captured_op, OPAQUE_UNREAD, err);
    captured_op->from = place_of(from, captured_op);
    captured_op->to = place_of(to, captured_op);

    const struct allocation *source = address_use(builder, captured_op->from.address, false, 0);
    const struct allocation *target =
        address_use(builder, captured_op->to.address, true,
                    captured_op_extent_bytes(captured_op, &captured_op->to));
    bool pinned = source && source->kind == REGION_PINNED, pageable = !source && is_pageable(from);

    if (!target && is_pageable(to))
        captured_op->to.address = 0;
    if (is_foreign(builder, source) || is_foreign(builder, target)) {
        if (captured_op_obscure(capture, captured_op, OPAQUE_FOREIGN, err))
            return -1;
    } else if ((pageable || (pinned && !is_relayed(builder, captured_op, correlation))) &&
               source_save(builder, captured_op, pinned, stream, err)) {
        return -1;
    }
    if (pageable)
        captured_op->from.address = 0;
    return 0;
}

static int set_add(struct capture_builder *builder, const CUDA_MEMSET_NODE_PARAMS *set,
                   struct captured_op *captured_op, struct error *err)
{
    captured_op->width_bytes = (int64_t)(set->width * set->elementSize);
    captured_op->rows = (int64_t)MAX(set->height, 1);
    captured_op->slices = 1;
    captured_op->to = (struct place){set->dst, captured_op->rows > 1 ? (int64_t)set->pitch : 0, 0};
    captured_op->value = set->value;
    captured_op->value_bytes = set->elementSize;
    if (is_foreign(builder, address_use(builder, set->dst, true,
                                        captured_op_extent_bytes(captured_op, &captured_op->to))))
        return captured_op_obscure(builder->manifest.capture, captured_op, OPAQUE_FOREIGN, err);
    return 0;
}

bool launch_params_is_ready(const struct launch_params *params)
{
    const char *name = params->kind == CAPTURED_OP_KERNEL ? kernel_name(params->kernel) : NULL;

    return !name || code_has(name);
}

int capture_builder_add(struct capture_builder *builder, const struct launch_params *params,
                        uint32_t correlation, CUstream stream, bool run, struct error *err)
{
    struct capture *capture = builder->manifest.capture;
    struct captured_op captured_op = CAPTURED_OP_BLANK;
    struct tag tag = params->tag;

    captured_op.kind = params->kind;
    captured_op.serial = capture->captured_ops.count;
    tag.correlation = correlation;
    if (captured_op.kind == CAPTURED_OP_KERNEL
            ? kernel_add(builder, params, &captured_op, stream, run, err)
        : captured_op.kind == CAPTURED_OP_COPY
            ? copy_add(builder, &params->copy, &captured_op, correlation, stream, err)
        : captured_op.kind == CAPTURED_OP_SET
            ? set_add(builder, &params->set, &captured_op, err)
            : captured_op_obscure(capture, &captured_op, OPAQUE_UNREAD, err))
        return -1;
    if (array_try_push(&capture->captured_ops, captured_op) ||
        array_try_push(&builder->manifest.tags, tag) ||
        (captured_op.data != NONE && captured_op.from.address &&
         uploads_watch(&builder->uploads, capture, capture->captured_ops.count - 1)))
        return error_memory(err);
    return 0;
}

bool capture_builder_function_varies(const struct capture_builder *builder, uint32_t function)
{
    const struct capture *capture = builder->manifest.capture;
    const struct function *kernel = &capture->functions.items[function];

    return code_varies(builder->cubins.items[kernel->module], capture_name(capture, kernel->name));
}

/* Pointers may hide in GPU memory, so all of that is kept. */
static int regions_add(struct capture_builder *builder, const allocation_array *allocations)
{
    struct capture *capture = builder->manifest.capture;

    array_each (allocation, allocations) {
        bool ours = allocation_is_ours(allocation, builder->context);
        bool pinned = allocation->kind == REGION_PINNED, global = allocation->kind == REGION_GLOBAL;
        struct region region = {
            .address = allocation->address,
            .size_bytes = allocation->size_bytes,
            .before = NONE,
            .after = NONE,
            .module = global ? allocation->module : NONE,
            .name = allocation->name,
            .kind = ours ? allocation->kind : REGION_FOREIGN,
            .freed_ns = allocation->freed_ns,
            .at_free = NONE,
        };

        if ((pinned || !ours) && !allocation->used)
            continue;
        if ((!pinned || allocation->written) &&
            (chunk_writer_export(&allocation->before, capture, &builder->chunks, &region.before) ||
             (!allocation->nccls &&
              chunk_writer_export(&allocation->after, capture, &builder->chunks,
                                  region.freed_ns ? &region.at_free : &region.after))))
            return -1;
        if (array_try_push(&capture->regions, region))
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

int capture_builder_close(struct capture_builder *builder, const char *path, struct error *err)
{
    struct capture *capture = builder->manifest.capture;

    if (regions_add(builder, &builder->memory->live) ||
        regions_add(builder, &builder->memory->others))
        return error_memory(err);
    array_sort(&capture->regions, region_compare);
    capture_index_regions(capture);
    array_each (captured_op, &capture->captured_ops)
        if ((captured_op->kind == CAPTURED_OP_COPY || captured_op->kind == CAPTURED_OP_SET) &&
            !capture_transfer_is_sound(capture, captured_op) &&
            captured_op_obscure(capture, captured_op, OPAQUE_UNSEEN, err))
            return -1;
    return code_check(err) || manifest_write(&builder->manifest, path, err) ? -1 : 0;
}

void capture_builder_free(struct capture_builder *builder)
{
    manifest_free(&builder->manifest);
    array_free(&builder->uploads);
    map_free(&builder->chunks);
    map_free(&builder->functions);
    map_free(&builder->modules);
    array_free(&builder->cubins);
    *builder = (struct capture_builder){0};
}
