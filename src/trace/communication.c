/* Kernels are listed by library. A rule such as "has all_reduce in its name" would also take
 * reductions within a block, and the compute that torch.compile fuses next to a collective. */
#include "trace/communication.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum {
    FUNCTION_BYTES = 256,
    MEETS = OP_COMMUNICATION | OP_MEETS_PEERS,
};

/* Patterns over a function's qualified name. The first that matches holds. */
static const struct {
    const char *pattern;
    uint8_t flags;
    uint8_t kind; /* where the name mentions none, or a wrong one */
} kernels[] = {
    /* NCCL and RCCL */
    {"ncclKernel*", MEETS, COLLECTIVE_UNKNOWN},
    {"nccl*DevKernel*", MEETS, COLLECTIVE_UNKNOWN},
    {"nccl*RingLLKernel*", MEETS, COLLECTIVE_UNKNOWN},
    {"rcclGenericKernel*", MEETS, COLLECTIVE_UNKNOWN},
    {"nccl*", OP_COMMUNICATION, COLLECTIVE_UNKNOWN},
    {"rccl*", OP_COMMUNICATION, COLLECTIVE_UNKNOWN},
    /* MSCCL and MSCCL++ */
    {"mscclKernel*", MEETS, COLLECTIVE_UNKNOWN},
    {"*mscclpp::*", MEETS, COLLECTIVE_UNKNOWN},
    /* vLLM, SGLang and AITER */
    {"*cross_device_reduce*", MEETS, COLLECTIVE_ALL_REDUCE},
    {"*quickreduce::allreduce*", MEETS, COLLECTIVE_ALL_REDUCE},
    /* TensorRT-LLM and FlashInfer */
    {"*ShotAllReduceKernel*", MEETS, COLLECTIVE_ALL_REDUCE},
    {"*allreduce_fusion_kernel*", MEETS, COLLECTIVE_ALL_REDUCE},
    /* PyTorch's symmetric memory */
    {"*multimem_*", MEETS, COLLECTIVE_UNKNOWN},
    {"*_shot_all_reduce_kernel*", MEETS, COLLECTIVE_ALL_REDUCE},
    {"c10d::symmetric_memory::barrier_kernel", MEETS, COLLECTIVE_BARRIER},
    {"c10d::symmetric_memory::*signal_kernel", OP_COMMUNICATION, COLLECTIVE_UNKNOWN},
    {"c10d::nvshmem_extension::allToAll*", MEETS, COLLECTIVE_ALL_TO_ALL},
    /* DeepEP, whose low-latency kernels send and go on */
    {"deep_ep::internode_ll::*", OP_COMMUNICATION, COLLECTIVE_UNKNOWN},
    {"deep_ep::*dispatch", MEETS, COLLECTIVE_ALL_TO_ALL},
    {"deep_ep::*combine", MEETS, COLLECTIVE_ALL_TO_ALL},
    {"deep_ep::*notify", MEETS, COLLECTIVE_BARRIER},
    {"deep_ep::*barrier", MEETS, COLLECTIVE_BARRIER},
    /* NVSHMEM, whose puts and signals need no peer */
    {"*_on_stream_kernel*", MEETS, COLLECTIVE_UNKNOWN},
    {"*nvshmem*", OP_COMMUNICATION, COLLECTIVE_UNKNOWN},
    /* Transformer Engine */
    {"userbuffers_*", MEETS, COLLECTIVE_UNKNOWN},
    {"kuserbuffers_*", OP_COMMUNICATION, COLLECTIVE_UNKNOWN},
};

struct function_name {
    char text[FUNCTION_BYTES];
};

/* NAME without its result, its template arguments and its parameters. */
static struct function_name function_name_of(const char *name)
{
    static const char anonymous[] = "(anonymous namespace)";
    struct function_name function;
    const char *start = name + (text_starts(name, "void ") ? strlen("void ") : 0), *end = start;

    while (end += strcspn(end, "<("), text_starts(end, anonymous))
        end += strlen(anonymous);
    snprintf(function.text, sizeof function.text, "%.*s", (int)(end - start), start);
    return function;
}

/* The row of `kernels` for FUNCTION, or their count. */
static size_t kernel_find(const struct function_name *function)
{
    size_t row = 0;

    while (row < LENGTH(kernels) && !text_matches(kernels[row].pattern, function->text))
        row++;
    return row;
}

enum collective_kind collective_kind_find(const char *name, size_t size)
{
    /* A word comes before those that it contains. */
    static const struct {
        const char *word;
        enum collective_kind kind;
    } words[] = {
        {"allreduce", COLLECTIVE_ALL_REDUCE}, {"reducescatter", COLLECTIVE_REDUCE_SCATTER},
        {"reduce", COLLECTIVE_REDUCE},        {"allgather", COLLECTIVE_ALL_GATHER},
        {"alltoall", COLLECTIVE_ALL_TO_ALL},  {"broadcast", COLLECTIVE_BROADCAST},
        {"send", COLLECTIVE_SEND_RECV},       {"recv", COLLECTIVE_SEND_RECV},
        {"barrier", COLLECTIVE_BARRIER},
    };
    char letters[FUNCTION_BYTES];
    size_t count = 0;

    for (size_t i = 0; i < size && count + 1 < sizeof letters; i++)
        if (name[i] != '_')
            letters[count++] = (char)tolower((unsigned char)name[i]);
    letters[count] = '\0';
    for (size_t i = 0; i < LENGTH(words); i++)
        if (strstr(letters, words[i].word))
            return words[i].kind;
    return COLLECTIVE_UNKNOWN;
}

enum collective_kind kernel_collective_kind(const char *name)
{
    struct function_name function = function_name_of(name);
    size_t row = kernel_find(&function);

    return row < LENGTH(kernels) && kernels[row].kind
               ? kernels[row].kind
               : collective_kind_find(function.text, strlen(function.text));
}

static uint8_t kernel_flags(const char *name)
{
    struct function_name function = function_name_of(name);
    size_t row = kernel_find(&function);

    return row < LENGTH(kernels) ? kernels[row].flags : 0;
}

bool kernel_meets_peers(const char *name)
{
    return kernel_flags(name) & OP_MEETS_PEERS;
}

void trace_mark_communication(struct trace *trace)
{
    uint32_t *flags = indexes_new(names_count(&trace->names));

    array_each (op, &trace->ops) {
        if (op->kind != OP_KERNEL)
            continue;
        if (flags[op->name] == NONE)
            flags[op->name] = kernel_flags(trace_name(trace, op->name));
        op->flags |= flags[op->name];
    }
    free(flags);
}
