/* Learning how a kernel uses a tensor, by poisoning that and running the kernel again.
 *
 * Its output ranges are all that it may write, in groups. They are saved before and after one true
 * run, so that each probe starts as that did, and can be compared with it. Addresses are those of
 * this process. The legal order is poison_probe_reset(), any poison_probe_add_group(),
 * poison_probe_fits(), poison_probe_begin(), any poison_probe_poison(), poison_probe_end(). */
#pragma once

#include "gpu/cuda/loaded_capture.h"
#include "replay/footprint/cuda/marker.h"

/* Start from one that has only its marker and loaded capture. */
struct poison_probe {
    struct access_marker *marker;
    const struct loaded_capture *loaded;
    uint32_t captured_op;
    ARRAY(struct output_range) outputs;
    index_array group_ends; /* in `outputs` */
    uint64_t copy_bytes;    /* that one copy of the output ranges takes */
    CUdeviceptr room;       /* for two copies, and the list */
    size_t room_bytes;
};

void poison_probe_reset(struct poison_probe *probe, uint32_t captured_op);

/* Adds the next group, counting from 0. Groups may overlap. */
void poison_probe_add_group(struct poison_probe *probe, const mem_access_array *ranges);

/* Makes room for the copies. False if the GPU has none: there is then no probe. */
bool poison_probe_fits(struct poison_probe *probe);

/* Makes the true run. */
int poison_probe_begin(struct poison_probe *probe, struct error *err);

/* Runs with poison in GROUP. Replaces WRITTEN by those of its bytes that the kernel wrote, and sets
 * INFLUENCED if the poison showed in any result. */
int poison_probe_poison(struct poison_probe *probe, uint32_t group, mem_access_array *written,
                        bool *influenced, struct error *err);

/* Leaves the memory as the true run did. */
int poison_probe_end(struct poison_probe *probe, struct error *err);
