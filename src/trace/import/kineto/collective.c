#include "trace/import/kineto/collective.h"

#include "base/digest.h"
#include "base/number.h"
#include "base/text.h"
#include "trace/communication.h"

/* The bytes of an element of one of PyTorch's scalar types, or 0. */
static int element_bytes(const struct token *type)
{
    static const struct {
        const char *prefix;
        int bytes;
    } types[] = {
        {"Float8", 1},       {"Float4", 1},         {"Float", 4},  {"BFloat16", 2},
        {"Half", 2},         {"Double", 8},         {"Long", 8},   {"Int", 4},
        {"Short", 2},        {"Char", 1},           {"Byte", 1},   {"Bool", 1},
        {"UInt16", 2},       {"UInt32", 4},         {"UInt64", 8}, {"ComplexHalf", 4},
        {"ComplexFloat", 8}, {"ComplexDouble", 16},
    };

    for (size_t i = 0; i < LENGTH(types); i++)
        if (type->size >= strlen(types[i].prefix) &&
            !memcmp(type->text, types[i].prefix, strlen(types[i].prefix)))
            return types[i].bytes;
    return 0;
}

static int64_t bytes_get(const struct kineto_event *event)
{
    const int64_t most = INT64_C(1) << 56;

    return MAX(token_integer(&event->args[ARG_INPUT_ELEMENTS], 0, most, 0),
               token_integer(&event->args[ARG_OUTPUT_ELEMENTS], 0, most, 0)) *
           element_bytes(&event->args[ARG_ELEMENT_TYPE]);
}

/* Groups of different ranks may share a name. */
static uint32_t group_get(struct trace *trace, const struct kineto_event *event)
{
    uint32_t name = token_name(&event->args[ARG_GROUP], &trace->names);
    uint32_t ranks = token_name(&event->args[ARG_GROUP_RANKS], &trace->names);

    if (!name || !ranks)
        return name ?: ranks;

    char *text = text_format("%s %s", trace_name(trace, name), trace_name(trace, ranks));
    uint32_t group = names_add(&trace->names, text);

    free(text);
    return group;
}

/* `Comms Id` is a hash of the group and of `Seq`, so it serves only where that is missing. */
static void number_set(struct collective *collective, const struct kineto_event *event)
{
    const struct token *id = &event->args[ARG_COLLECTIVE_ID];

    collective->sequence = token_integer(&event->args[ARG_SEQUENCE], 0, INT64_MAX, -1);
    if (collective->sequence < 0 && id->size && !token_is(id, "0"))
        collective->sequence = (int64_t)(digest_of(id->text, id->size).low >> 1);
    collective->flags = collective->sequence < 0 ? 0 : COLLECTIVE_NUMBERED;
}

void kineto_collective_add(struct trace *trace, const struct kineto_event *event, struct op *op,
                           transfer_array *transfers)
{
    struct collective collective = {.group = group_get(trace, event)};

    if (!collective.group)
        return;

    const struct token *kind = &event->args[ARG_COLLECTIVE];
    struct kineto_transfer transfer = {trace->collectives.count, op->stream,
                                       .sends = token_is(kind, "send")};

    collective.kind = collective_kind_find(kind->text, kind->size)
                          ?: kernel_collective_kind(trace_name(trace, op->name));
    collective.bytes = bytes_get(event);
    collective.ranks = token_integer(&event->args[ARG_GROUP_SIZE], 0, INT32_MAX, 0);
    /* Each rank counts its own sends and receives, whoever they are with. */
    if (collective.kind != COLLECTIVE_SEND_RECV)
        number_set(&collective, event);
    transfer.peer = token_integer(
        &event->args[transfer.sends ? ARG_DESTINATION_RANK : ARG_SOURCE_RANK], 0, INT32_MAX, -1);
    if (collective.kind == COLLECTIVE_SEND_RECV && transfer.peer >= 0) {
        array_push(transfers, transfer);
        op->flags |= transfer.sends ? OP_SENDS : 0;
    }
    op->collective = trace->collectives.count;
    array_push(&trace->collectives, collective);
}

void kineto_transfers_name(struct trace *trace, const transfer_array *transfers)
{
    array_each (transfer, transfers) {
        struct collective *collective = &trace->collectives.items[transfer->collective];
        int32_t own =
            trace->processes.items[trace_stream_device(trace, transfer->stream)->process].rank;

        if (own < 0)
            continue;

        char *group = text_format("%s %d->%d", trace_name(trace, collective->group),
                                  transfer->sends ? own : transfer->peer,
                                  transfer->sends ? transfer->peer : own);

        collective->group = names_add(&trace->names, group);
        collective->ranks = 2;
        free(group);
    }
}
