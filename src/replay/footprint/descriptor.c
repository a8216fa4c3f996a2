#include "replay/footprint/descriptor.h"

#include <math.h>
#include <string.h>

enum {
    UNIT_BYTES = 16, /* of addresses, strides and boxes, and of a descriptor's place in arguments */
    RANKS = TENSOR_AXES + 1,
    BOX_WIDTH = 48,
};

/* Of the types of whole bytes, in the driver's order. */
static const uint8_t type_bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

struct descriptor {
    uint64_t address;
    uint32_t fields;
    uint32_t strides[TENSOR_AXES]; /* in units */
    uint32_t vast;                 /* set only with strides that no memory has */
    uint32_t last_column, last_indexes[TENSOR_AXES];
    uint8_t rest[12];
};

_Static_assert(sizeof(struct descriptor) == DESCRIPTOR_BYTES, "a descriptor has no padding");

static uint32_t field_value(const struct field *field, const struct descriptor *in)
{
    return field->mask ? ((in->fields & field->mask) >> __builtin_ctz(field->mask)) % FIELD_VALUES
                       : 0;
}

static uint8_t field_read(const struct field *field, const struct descriptor *in)
{
    return field->meanings[field_value(field, in)];
}

/* False if IN cannot be a descriptor. An element of an unknown type has a few bits. */
static bool tensor_read(struct tensor *tensor, const struct descriptor_layout *layout,
                        const struct descriptor *in)
{
    int rank = field_read(&layout->rank, in);
    int64_t element_bytes = field_read(&layout->element_bytes, in) ?: 1;

    if (!rank || in->address % UNIT_BYTES ||
        (in->rest[layout->box_at] + 1) * element_bytes % UNIT_BYTES)
        return false;
    *tensor = (struct tensor){.address = in->address,
                              .row_bytes = (in->last_column + INT64_C(1)) * element_bytes};
    for (int i = 0; i < TENSOR_AXES; i++) {
        if (i + 1 < rank)
            tensor->axes[i] = (struct axis){in->last_indexes[i] + INT64_C(1),
                                            (int64_t)in->strides[i] * UNIT_BYTES};
        else if (in->last_indexes[i])
            return false;
    }
    return true;
}

static struct sample_tensor sample_of(uint64_t address, uint32_t type, uint32_t rank)
{
    return (struct sample_tensor){
        .address = address,
        .type = type,
        .rank = rank,
        .box_width = BOX_WIDTH,
        .counts = {131168, 3, 5, 7, 2},
        .strides_bytes = {(1 << 21) + 32, (1 << 23) + 64, (1 << 26) + 96, (1 << 29) + 128},
    };
}

/* Further bits than a field's own may change with it. */
static uint32_t lowest_run(uint32_t bits)
{
    return bits & ~(bits + (bits & -bits));
}

static bool sample_learn(struct descriptor_layout *layout, const struct descriptor *encoded,
                         uint64_t address, uint32_t type, uint32_t rank)
{
    struct sample_tensor sample = sample_of(address, type, rank);
    struct tensor read,
        known = {.address = address, .row_bytes = (int64_t)sample.counts[0] * type_bytes[type]};
    uint8_t *its_rank = &layout->rank.meanings[field_value(&layout->rank, encoded)];
    uint8_t *size = &layout->element_bytes.meanings[field_value(&layout->element_bytes, encoded)];

    *its_rank = *its_rank ?: (uint8_t)rank;
    *size = *size ?: type_bytes[type];
    for (uint32_t i = 0; i + 1 < rank; i++)
        known.axes[i] =
            (struct axis){(int64_t)sample.counts[i + 1], (int64_t)sample.strides_bytes[i]};
    return tensor_read(&read, layout, encoded) && !memcmp(&read, &known, sizeof read);
}

static uint32_t interleave_learn(descriptor_encoder *encode, uint64_t address)
{
    struct sample_tensor sample = sample_of(address, 0, 3);
    struct descriptor plain, other;
    uint32_t differing = 0;

    sample.box_width = 32;
    if (!encode(&sample, (uint8_t *)&plain))
        return 0;
    for (sample.interleave = 1; sample.interleave <= 2; sample.interleave++)
        if (encode(&sample, (uint8_t *)&other))
            differing |= (plain.fields ^ other.fields) & -(plain.fields ^ other.fields);
    return differing;
}

bool descriptor_learn(struct descriptor_layout *layout, descriptor_encoder *encode,
                      uint64_t address)
{
    struct descriptor samples[LENGTH(type_bytes) * RANKS];
    struct descriptor_layout made = {0};
    uint32_t by_rank = 0, by_type = 0;

    *layout = made;
    for (uint32_t i = 0; i < LENGTH(samples); i++) {
        struct sample_tensor sample = sample_of(address, i / RANKS, i % RANKS + 1);

        if (!encode(&sample, (uint8_t *)&samples[i]))
            return false;
        by_rank |= samples[i].fields ^ samples[i - i % RANKS].fields;
        by_type |= samples[i].fields ^ samples[i % RANKS].fields;
    }

    const uint8_t *box = memchr(samples->rest, BOX_WIDTH - 1, sizeof samples->rest);

    if (!box)
        return false;
    made.box_at = (uint32_t)(box - samples->rest);
    made.rank.mask = lowest_run(by_rank);
    made.element_bytes.mask = lowest_run(by_type);
    made.interleave_mask = interleave_learn(encode, address);
    for (uint32_t i = 0; i < LENGTH(samples); i++)
        if (!sample_learn(&made, &samples[i], address, i / RANKS, i % RANKS + 1))
            return false;
    *layout = made;
    return true;
}

/* Where the regions that follow each other from ADDRESS on end, or some place beyond LIMIT. */
static uint64_t memory_end(const struct capture *capture, uint64_t address, double limit)
{
    const struct region *regions = capture->regions.items;

    for (uint32_t i; (double)address < limit && (i = capture_region_at(capture, address)) != NONE;)
        address = regions[i].address + (uint64_t)regions[i].size_bytes;
    return address;
}

static bool operand_read(struct operand *operand, const struct descriptor_layout *layout,
                         const struct capture *capture, const uint8_t *bytes)
{
    struct tensor *tensor = &operand->tensor;
    struct descriptor in;

    memcpy(&in, bytes, sizeof in);
    if (capture_region_at(capture, in.address) == NONE || !tensor_read(tensor, layout, &in))
        return false;

    bool plain = !(in.fields & layout->interleave_mask) && !in.vast;
    double wanted = plain ? (double)in.address + tensor_extent_bytes(tensor) : INFINITY;
    uint64_t end = memory_end(capture, in.address, wanted);

    operand->whole = (double)end >= wanted && field_read(&layout->element_bytes, &in);
    if ((double)end >= wanted)
        tensor_simplify(tensor);
    else
        *tensor = (struct tensor){.address = in.address, .row_bytes = (int64_t)(end - in.address)};
    return true;
}

static bool is_listed(const operand_array *operands, const struct tensor *tensor)
{
    array_each (operand, operands)
        if (!memcmp(&operand->tensor, tensor, sizeof *tensor))
            return true;
    return false;
}

void operands_find(operand_array *operands, const struct descriptor_layout *layout,
                   const struct capture *capture, const uint8_t *bytes, size_t size_bytes)
{
    struct operand operand;

    for (size_t at = 0; at + DESCRIPTOR_BYTES <= size_bytes; at += UNIT_BYTES)
        if (operand_read(&operand, layout, capture, bytes + at) &&
            !is_listed(operands, &operand.tensor))
            array_push(operands, operand);
}
