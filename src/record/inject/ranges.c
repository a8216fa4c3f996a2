/* NVTX ranges. NVTX calls us directly, and may do so before CUDA starts. Pushed ranges are kept
 * while no window is open too, so that one which opens inside them has them. */
#include "record/inject/ranges.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <string.h>

#include "base/time.h"
#include "record/inject/local.h"
#include "record/inject/matcher.h"
#include "record/inject/nccl.h"
#include "record/inject/step_trigger.h"
#include "record/inject/window.h"

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table_get);
int InitializeInjectionNvtxExtension(struct nvtx_extension *extension);

enum {
    DEPTH_LIMIT = 1024, /* for a program that pushes and never pops */
    WIDE_TEXT_BYTES = 1024,
};

struct narrowed {
    char text[WIDE_TEXT_BYTES];
};

static _Atomic uint64_t latest_id;
static _Atomic uint64_t written_id; /* the latest when a beginning was last written */
static _Thread_local bool nccl_muted;

/* To UTF-8, whatever the program's locale. */
static const char *narrow(struct narrowed *out, const wchar_t *wide)
{
    char *at = out->text;

    for (; wide && *wide && at + 5 <= out->text + sizeof out->text; wide++) {
        uint32_t code = *wide & 0x1fffff;
        int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

        *at++ = (char)((trailing ? 0xff80 >> trailing : 0) | code >> 6 * trailing);
        while (trailing--)
            *at++ = (char)(0x80 | (code >> 6 * trailing & 0x3f));
    }
    *at = '\0';
    return out->text;
}

static const char *message_of(struct narrowed *room, const nvtxEventAttributes_t *attributes)
{
    switch (attributes ? attributes->messageType : NVTX_MESSAGE_UNKNOWN) {
    case NVTX_MESSAGE_TYPE_ASCII:
        return attributes->message.ascii;
    case NVTX_MESSAGE_TYPE_UNICODE:
        return narrow(room, attributes->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
        return (const char *)attributes->message.registered;
    default:
        return NULL;
    }
}

/* Writes a beginning, with its TEXT, or an end. Returns its time. */
static int64_t mark(struct local *local, uint64_t id, const char *text)
{
    if (text) {
        step_trigger_range(text);
        matcher_range_begin(local, id, text);
    } else {
        matcher_range_end(id);
    }

    uint32_t window = window_current();
    struct spool_range range = {.record.type = text ? SPOOL_RANGE_BEGIN : SPOOL_RANGE_END,
                                .id = id,
                                .time_ns = time_wall_ns()};

    if (window) {
        local_enter(local, window);
        local_put(local, &range, sizeof range, text);
        if (text) {
            local->written_range = id;
            written_id = latest_id;
        }
        local_charge(local, time_wall_ns() - range.time_ns);
    } else if (!text && id <= MAX(written_id, local->written_range) && control && local->window &&
               local->window == control->wanted) {
        range.time_ns = window_closed_ns;
        local_put(local, &range, sizeof range, NULL);
    }
    return range.time_ns;
}

static nvtxRangeId_t start_text(const char *text)
{
    struct local *local = local_get();
    uint64_t id = ++latest_id;

    if (local)
        mark(local, id, text ? text : "");
    return id;
}

static void end(nvtxRangeId_t id)
{
    struct local *local = local_get();

    if (local)
        mark(local, id, NULL);
}

int ranges_push(const void *domain, const char *text)
{
    struct local *local = local_get();

    text = text ? text : "";

    size_t size = strnlen(text, SPOOL_TEXT_BYTES) + 1;

    if (!local || array_try_reserve(&local->ranges, 1) ||
        array_try_reserve(&local->range_texts, size))
        return NVTX_NO_PUSH_POP_TRACKING;
    if (local->ranges.count == DEPTH_LIMIT)
        local->range_texts.count = local->ranges.items[--local->ranges.count].text;

    struct open_range range = {.id = ++latest_id, .domain = domain};

    range.start_ns = mark(local, range.id, text);
    range.text = local->range_texts.count;
    memcpy(local->range_texts.items + range.text, text, size - 1);
    local->range_texts.count += size;
    local->range_texts.items[local->range_texts.count - 1] = '\0';
    local->ranges.items[local->ranges.count] = range;
    return (int)local->ranges.count++;
}

static void range_remove(struct local *local, uint32_t depth)
{
    struct open_range *ranges = local->ranges.items;
    char *texts = local->range_texts.items;
    uint32_t at = ranges[depth].text, size = (uint32_t)strlen(texts + at) + 1;

    local->range_texts.count -= size;
    memmove(texts + at, texts + at + size, local->range_texts.count - at);
    for (local->ranges.count--; depth < local->ranges.count; depth++) {
        ranges[depth] = ranges[depth + 1];
        ranges[depth].text -= size;
    }
}

/* Each domain nests apart, so the range need not be the thread's innermost. */
int ranges_pop(const void *domain)
{
    struct local *local = local_get();

    for (uint32_t depth = local ? local->ranges.count : 0; depth--;) {
        const struct open_range *range = &local->ranges.items[depth];

        if (range->domain != domain)
            continue;
        mark(local, range->id, NULL);
        range_remove(local, depth);
        return (int)depth;
    }
    return -1;
}

void ranges_mute(bool muted)
{
    nccl_muted = muted;
}

/* See domain_create(). */
static bool is_nccls(nvtxDomainHandle_t domain)
{
    return domain && !strcmp((const char *)domain, "NCCL");
}

static int payload_pop(nvtxDomainHandle_t domain, const struct payload_data *data, size_t count)
{
    if (is_nccls(domain) && nccl_muted)
        return NVTX_NO_PUSH_POP_TRACKING;
    if (is_nccls(domain))
        nccl_range_end(count ? data : NULL);
    return ranges_pop(domain);
}

/* Its name would be in a payload. It is kept so that its pop ends no other range. */
static int payload_push(nvtxDomainHandle_t domain, const struct payload_data *data, size_t count)
{
    if (is_nccls(domain))
        nccl_range_begin(NULL, count ? data : NULL);
    return ranges_push(domain, NULL);
}

static uint64_t schema_register(nvtxDomainHandle_t domain, const struct payload_schema *schema)
{
    if (schema && is_nccls(domain))
        nccl_schema_add(schema);
    return schema ? schema->id : 0;
}

static int domain_pop(nvtxDomainHandle_t domain)
{
    return payload_pop(domain, NULL, 0);
}

/* The count of extended payloads stands in a field that is otherwise unused. */
static const struct payload_data *payload_of(const nvtxEventAttributes_t *attributes)
{
    return attributes && attributes->payloadType == PAYLOAD_TYPE_EXTENDED && attributes->reserved0
               ? (const struct payload_data *)(uintptr_t)attributes->payload.ullValue
               : NULL;
}

static int pop(void)
{
    return ranges_pop(NULL);
}

static int domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    struct narrowed room;
    const char *text = message_of(&room, attributes);

    if (is_nccls(domain) && nccl_muted)
        return NVTX_NO_PUSH_POP_TRACKING;
    if (is_nccls(domain))
        nccl_range_begin(text, payload_of(attributes));
    return ranges_push(domain, text);
}

static int push(const nvtxEventAttributes_t *attributes)
{
    return domain_push(NULL, attributes);
}

static int push_text(const char *text)
{
    return ranges_push(NULL, text);
}

static int push_wide(const wchar_t *text)
{
    struct narrowed room;

    return ranges_push(NULL, narrow(&room, text));
}

static nvtxRangeId_t start(const nvtxEventAttributes_t *attributes)
{
    struct narrowed room;

    return start_text(message_of(&room, attributes));
}

static nvtxRangeId_t start_wide(const wchar_t *text)
{
    struct narrowed room;

    return start_text(narrow(&room, text));
}

static nvtxRangeId_t domain_start(nvtxDomainHandle_t domain,
                                  const nvtxEventAttributes_t *attributes)
{
    (void)domain;
    return start(attributes);
}

static void domain_end(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
    (void)domain;
    end(id);
}

/* A handle is a copy of the text, and lives as long as the process. The list of them keeps a
 * program's LeakSanitizer from failing it for ours. */
static void *domain_create(const char *text)
{
    struct handle {
        struct handle *earlier;
        char text[];
    };
    static _Atomic(struct handle *) latest;
    size_t size = text ? strlen(text) : 0;
    struct handle *handle = calloc(1, sizeof *handle + size + 1);

    if (!handle)
        return NULL;
    handle->earlier = atomic_exchange(&latest, handle);
    return memcpy(handle->text, text ? text : "", size);
}

static void *domain_create_wide(const wchar_t *text)
{
    struct narrowed room;

    return domain_create(narrow(&room, text));
}

static void *string_register(nvtxDomainHandle_t domain, const char *text)
{
    (void)domain;
    return domain_create(text);
}

static void *string_register_wide(nvtxDomainHandle_t domain, const wchar_t *text)
{
    (void)domain;
    return domain_create_wide(text);
}

#define CORE(id, function) NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_##id, (NvtxFunctionPointer)(function)
#define DOMAIN(id, function)                                                                       \
    NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_Domain##id, (NvtxFunctionPointer)(function)

/* Called once for each library of the program that uses NVTX. */
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table_get)
{
    static const struct {
        NvtxCallbackModule module;
        unsigned id;
        NvtxFunctionPointer function;
    } hooks[] = {
        {CORE(RangeStartEx, start)},
        {CORE(RangeStartA, start_text)},
        {CORE(RangeStartW, start_wide)},
        {CORE(RangeEnd, end)},
        {CORE(RangePushEx, push)},
        {CORE(RangePushA, push_text)},
        {CORE(RangePushW, push_wide)},
        {CORE(RangePop, pop)},
        {DOMAIN(RangeStartEx, domain_start)},
        {DOMAIN(RangeEnd, domain_end)},
        {DOMAIN(RangePushEx, domain_push)},
        {DOMAIN(RangePop, domain_pop)},
        {DOMAIN(RegisterStringA, string_register)},
        {DOMAIN(RegisterStringW, string_register_wide)},
        {DOMAIN(CreateA, domain_create)},
        {DOMAIN(CreateW, domain_create_wide)},
    };
    const NvtxExportTableCallbacks *callbacks = export_table_get(NVTX_ETID_CALLBACKS);

    for (size_t i = 0; callbacks && i < LENGTH(hooks); i++) {
        NvtxFunctionTable table;
        unsigned size;

        if (callbacks->GetModuleFunctionTable(hooks[i].module, &table, &size) && hooks[i].id < size)
            *table[hooks[i].id] = hooks[i].function;
    }
    return callbacks != NULL;
}

/* The same for each extension that a library uses. NVTX disables the functions that are not set. */
int InitializeInjectionNvtxExtension(struct nvtx_extension *extension)
{
    if (extension->module == EXTENSION_PAYLOADS && extension->segment_count &&
        extension->segments->slot_count > SLOT_RANGE_POP) {
        extension->segments->slots[SLOT_SCHEMA_REGISTER] = (intptr_t)schema_register;
        extension->segments->slots[SLOT_RANGE_PUSH] = (intptr_t)payload_push;
        extension->segments->slots[SLOT_RANGE_POP] = (intptr_t)payload_pop;
    }
    return 1;
}
