/* Tensor maps: the descriptors through which a kernel reaches memory unseen by the Sanitizer API.
 * Their layout is not documented, so it is learnt from what the driver makes of known tensors. */
#pragma once

#include "replay/footprint/tensor.h"

enum {
    DESCRIPTOR_BYTES = 64, /* that matter here, of 128 */
    FIELD_VALUES = 32,
};

/* Some bits of a descriptor's third word, and what each of their values means; 0 if unknown. */
struct field {
    uint32_t mask;
    uint8_t meanings[FIELD_VALUES];
};

/* With a zeroed one, no descriptor is found. */
struct descriptor_layout {
    struct field rank, element_bytes;
    uint32_t interleave_mask; /* in the same word */
    uint32_t box_at;          /* the byte that has a box's width, less one */
};

/* A tensor to describe. `type` and `interleave` are the driver's numbers. */
struct sample_tensor {
    uint64_t address;
    uint32_t type, rank, interleave;
    uint32_t box_width; /* in elements; a box has one row */
    uint64_t counts[TENSOR_AXES + 1], strides_bytes[TENSOR_AXES];
};

/* False if the driver refuses. */
typedef bool descriptor_encoder(const struct sample_tensor *sample,
                                uint8_t bytes[DESCRIPTOR_BYTES]);

/* Fills LAYOUT from descriptors of tensors at ADDRESS. Zeroes it, and is false, unless each of them
 * then reads as its tensor. */
bool descriptor_learn(struct descriptor_layout *layout, descriptor_encoder *encode,
                      uint64_t address);

/* A tensor that a kernel has a descriptor for. */
struct operand {
    struct tensor tensor; /* simplified, and within the capture's regions */
    bool whole;           /* else the descriptor's bounds were of no use: the regions' stand in */
};
typedef ARRAY(struct operand) operand_array;

/* Appends the distinct operands of the descriptors in BYTES. */
void operands_find(operand_array *operands, const struct descriptor_layout *layout,
                   const struct capture *capture, const uint8_t *bytes, size_t size_bytes);
