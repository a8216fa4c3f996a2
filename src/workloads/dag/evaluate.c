/* What a graph computes, on the CPU. */
#include "kernels/workloads/workload_args.h"
#include "workloads/dag/dag.h"

uint32_t dag_salt(const struct dag *dag, uint32_t node, int step)
{
    return bits_mix(bits_mix(bits_mix(dag->options.seed) + step) + node);
}

int dag_memory_new(struct dag_memory *memory, const struct dag *dag, uint32_t words,
                   struct error *err)
{
    size_t length = (size_t)dag->buffer_devices.count * words;

    *memory = (struct dag_memory){zeroed_try_new(length + words, sizeof(uint32_t)), NULL, words};
    if (!memory->buffers)
        return error_memory(err);
    memory->result = memory->buffers + length;
    return 0;
}

void dag_upload_fill(const struct dag *dag, uint32_t node, int step, uint32_t *to, uint32_t words)
{
    uint32_t salt = dag_salt(dag, node, step);

    for (uint32_t i = 0; i < words; i++)
        to[i] = dag_word(salt, i, 0, 0);
}

static uint32_t word_read(const struct dag_memory *memory, uint32_t buffer, uint32_t index)
{
    return buffer == NONE ? 0 : memory->buffers[(size_t)buffer * memory->words + index];
}

void dag_node_apply(const struct dag *dag, uint32_t node, int step, struct dag_memory *memory)
{
    const struct dag_node *own = &dag->nodes.items[node];
    bool download = own->kind == DAG_DOWNLOAD, copies = download || own->kind == DAG_COPY;
    uint32_t *out =
        download ? memory->result : memory->buffers + (size_t)own->output * memory->words;
    uint32_t salt = dag_salt(dag, node, step);

    for (uint32_t i = 0; i < memory->words; i++) {
        uint32_t a = word_read(memory, own->inputs[0], i), b = word_read(memory, own->inputs[1], i);

        out[i] = copies ? a : dag_word(salt, i, a, b);
    }
}
