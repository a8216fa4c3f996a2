/* The parts of finding footprints that need no GPU. */
#include "base/random.h"
#include "replay/footprint/code.h"
#include "replay/footprint/footprint.h"
#include "replay/footprint/operand.h"
#include "support/unit.h"

enum {
    ROUNDS = 500,
    SPAN = 2048,
    CAPTURED_OPS = 3,
    BASE = 1 << 20,
    REGION_BYTES = 1 << 16,
};

/* What is said of each byte: that it may be, and that it is, accessed in some ways. */
struct picture {
    uint8_t may[CAPTURED_OPS][SPAN], is[CAPTURED_OPS][SPAN];
};

static struct picture picture_of(const mem_access_array *mem_accesses)
{
    struct picture picture = {0};

    array_each (mem_access, mem_accesses) {
        require(mem_access->size_bytes > 0 && mem_access_end(mem_access) <= SPAN);
        for (uint64_t at = mem_access->address; at < mem_access_end(mem_access); at++) {
            picture.may[mem_access->captured_op][at] |= mem_access->access;
            picture.is[mem_access->captured_op][at] |= mem_access->exact ? mem_access->access : 0;
        }
    }
    return picture;
}

static void settling_keeps_what_is_said_of_each_byte(void **state)
{
    struct random random = {1};

    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        mem_access_array mem_accesses = {0};

        for (uint32_t left = random_below(&random, 30); left; left--)
            array_push(&mem_accesses,
                       (struct mem_access){random_below(&random, 60), 1 + random_below(&random, 20),
                                           random_below(&random, CAPTURED_OPS),
                                           1 + random_below(&random, ACCESS_ALL),
                                           random_below(&random, 2)});

        struct picture before = picture_of(&mem_accesses);

        mem_accesses_settle(&mem_accesses);

        struct picture after = picture_of(&mem_accesses);

        assert_memory_equal(before.may, after.may, sizeof before.may);
        array_each (mem_access, &mem_accesses) {
            for (uint64_t at = mem_access->address; at < mem_access_end(mem_access); at++)
                assert_int_equal(mem_access->exact,
                                 before.is[mem_access->captured_op][at] == mem_access->access);
            if (mem_access == mem_accesses.items ||
                mem_access[-1].captured_op < mem_access->captured_op)
                continue;
            require(mem_access[-1].captured_op == mem_access->captured_op &&
                    mem_access_end(mem_access - 1) <= mem_access->address);
            require(mem_access_end(mem_access - 1) < mem_access->address ||
                    mem_access[-1].access != mem_access->access ||
                    mem_access[-1].exact != mem_access->exact);
        }
        array_free(&mem_accesses);
    }
}

static void thinning_bridges_only_the_narrowest_gaps_of_a_crowded_access(void **state)
{
    mem_access_array mem_accesses = {0};

    (void)state;
    for (uint64_t i = RANGE_LIMIT; i--;)
        array_push(&mem_accesses, (struct mem_access){BASE + 8 * i, 4, 0, ACCESS_WRITE, true});
    array_push(&mem_accesses, (struct mem_access){100, 4, 0, ACCESS_READ, true});
    array_push(&mem_accesses, (struct mem_access){105, 4, 0, ACCESS_READ, true});
    mem_accesses_thin(&mem_accesses);
    assert_int_equal(mem_accesses.count, RANGE_LIMIT + 2);

    array_push(&mem_accesses, (struct mem_access){BASE - 512, 4, 0, ACCESS_WRITE, true});
    mem_accesses_thin(&mem_accesses);
    assert_int_equal(mem_accesses.count, 4);
    require(mem_accesses.items[0].exact && mem_accesses.items[1].exact &&
            mem_accesses.items[2].exact);
    require(mem_accesses.items[3].address == BASE && !mem_accesses.items[3].exact);
    assert_int_equal(mem_accesses.items[3].size_bytes, 8 * RANGE_LIMIT - 4);
    array_free(&mem_accesses);
}

static void a_tensor_gives_the_bytes_of_its_elements(void **state)
{
    struct random random = {2};

    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct tensor tensor = {.address = 7, .row_bytes = 1 + random_below(&random, 8)};
        uint8_t expected[SPAN] = {0};
        mem_access_array mem_accesses = {0};

        for (int i = 0; i < TENSOR_AXES; i++)
            tensor.axes[i] = (struct axis){1 + random_below(&random, 4),
                                           random_below(&random, 4 << random_below(&random, 6))};
        for (int indexes = 0; indexes < 1 << 2 * TENSOR_AXES; indexes++) {
            uint64_t at = tensor.address;

            for (int i = 0; i < TENSOR_AXES; i++)
                at += (indexes >> 2 * i & 3) % tensor.axes[i].count * tensor.axes[i].stride_bytes;
            memset(expected + at, ACCESS_READ, tensor.row_bytes);
        }
        mem_accesses_add_tensor(&mem_accesses, tensor,
                                (struct mem_access){.access = ACCESS_READ, .exact = true});

        struct picture picture = picture_of(&mem_accesses);

        assert_memory_equal(picture.is[0], expected, SPAN);
        array_free(&mem_accesses);
    }
}

static void a_tensor_of_too_many_rows_keeps_its_wide_gaps(void **state)
{
    struct tensor tensor = {BASE, 4, {{3, 1 << 30}, {RANGE_LIMIT, 8}}};
    mem_access_array mem_accesses = {0};

    (void)state;
    mem_accesses_add_tensor(&mem_accesses, tensor, (struct mem_access){.access = 1, .exact = true});
    assert_int_equal(mem_accesses.count, 3);
    array_each (mem_access, &mem_accesses)
        require(!mem_access->exact && mem_access->size_bytes == 8 * RANGE_LIMIT - 4);
    array_free(&mem_accesses);
}

static void shifts_move_what_they_cover_and_drop_the_rest(void **state)
{
    shift_array shifts = {0};
    mem_access_array mem_accesses = {0};

    (void)state;
    array_push(&shifts, (struct shift){300, 400, (uint64_t)-250});
    array_push(&shifts, (struct shift){100, 200, 1000});
    array_push(&shifts, (struct shift){120, 130, 1000});
    shifts_settle(&shifts);
    mem_accesses_add_shifted(&mem_accesses, (struct mem_access){.address = 90, .size_bytes = 220},
                             &shifts);
    mem_accesses_add_shifted(&mem_accesses, (struct mem_access){.address = 200, .size_bytes = 100},
                             &shifts);
    assert_int_equal(mem_accesses.count, 2);
    require(mem_accesses.items[0].address == 1100 && mem_accesses.items[0].size_bytes == 100);
    require(mem_accesses.items[1].address == 50 && mem_accesses.items[1].size_bytes == 10);
    array_free(&shifts);
    array_free(&mem_accesses);
}

static uint32_t stride_unit_bytes = 16;

/* As driver 580 does on an H100. */
static bool encode(const struct sample_tensor *sample, uint8_t bytes[DESCRIPTOR_BYTES])
{
    static const uint32_t types[] = {0,     0x80,  0x100, 0x180, 0x200,   0x280,  0x300,
                                     0x380, 0x480, 0x500, 0x400, 0x10380, 0x10400};
    uint32_t words[DESCRIPTOR_BYTES / 4] = {
        (uint32_t)sample->address,
        (uint32_t)(sample->address >> 32),
        (sample->rank - 1) << 4 | types[sample->type] | sample->interleave << 11,
        [13] = (sample->box_width - 1) << 24,
    };

    for (uint32_t i = 0; i < sample->rank; i++) {
        words[8 + i] = (uint32_t)sample->counts[i] - 1;
        if (i)
            words[2 + i] = (uint32_t)(sample->strides_bytes[i - 1] / stride_unit_bytes);
    }
    memcpy(bytes, words, sizeof words);
    return true;
}

/* The operands of arguments that hold DESCRIPTOR twice, among pointers into two adjacent regions.
 */
static operand_array operands_in(const void *descriptor)
{
    struct region regions[] = {{.address = BASE, .size_bytes = REGION_BYTES},
                               {.address = BASE + REGION_BYTES, .size_bytes = REGION_BYTES}};
    struct capture capture = {.regions = {regions, LENGTH(regions), 0}};
    uint64_t arguments[48] = {BASE + 256, BASE + 512, 1000, [40] = BASE};
    struct descriptor_layout layout;
    operand_array operands = {0};

    capture_index_regions(&capture);
    descriptor_learn(&layout, encode, BASE);
    memcpy(&arguments[6], descriptor, DESCRIPTOR_BYTES);
    memcpy(&arguments[22], descriptor, DESCRIPTOR_BYTES);
    operands_find(&operands, &layout, &capture, (uint8_t *)arguments, sizeof arguments);
    return operands;
}

static operand_array operands_of(const struct sample_tensor *sample)
{
    uint8_t descriptor[DESCRIPTOR_BYTES];

    encode(sample, descriptor);
    return operands_in(descriptor);
}

static void operand_check(const struct sample_tensor *sample, struct tensor expected, bool whole)
{
    operand_array operands = operands_of(sample);

    require(operands.count == 1);
    assert_memory_equal(&operands.items->tensor, &expected, sizeof expected);
    assert_int_equal(operands.items->whole, whole);
    array_free(&operands);
}

static void descriptors_are_bounded_or_get_their_allocation(void **state)
{
    struct sample_tensor halves = {BASE + 64, 6, 3, 0, 8, {40, 10, 100}, {80, 1024}};
    const struct tensor rest = {.address = BASE + 64, .row_bytes = 2 * REGION_BYTES - 64};

    (void)state;
    operand_check(&halves, (struct tensor){BASE + 64, 800, {{100, 1024}}}, true);
    halves.interleave = 2;
    operand_check(&halves, rest, false);
    halves.interleave = 0;
    halves.counts[2] = UINT32_MAX;
    operand_check(&halves, rest, false);
}

/* It sets bits that the driver does not, and a stride for an axis that the tensor lacks. */
static void a_descriptor_that_cublas_made_is_read(void **state)
{
    const uint32_t words[DESCRIPTOR_BYTES / 4] = {BASE,  0, 0x46322, 0x100, 0, 0x10000000, 0, 0,
                                                  0x7ff, 7, 0,       0,     0, 0x3f000000, 1};
    operand_array operands = operands_in(words);

    (void)state;
    require(operands.count == 1 && operands.items->whole);
    assert_int_equal(operands.items->tensor.row_bytes, 8 * 2048 * 2);
    array_free(&operands);
}

static void only_a_dense_product_that_shows_poison_loses_an_idle_operand(void **state)
{
    const struct operand operand = {.whole = true};

    (void)state;
    for (int dense = 0; dense < 2; dense++) {
        for (int sensitive = 0; sensitive < 2; sensitive++) {
            struct evidence evidence = {.uses = USES_MAP_LOADS | USES_MAP_STORES,
                                        .dense = dense,
                                        .probed = true,
                                        .sensitive = sensitive};
            struct mem_access mem_access = operand_judge(&operand, evidence);

            assert_int_equal(mem_access.access, dense && sensitive ? 0 : ACCESS_READ);
            assert_false(mem_access.exact);
        }
    }
}

static void another_layout_is_not_mistaken_for_the_known_one(void **state)
{
    struct descriptor_layout layout;

    (void)state;
    assert_true(descriptor_learn(&layout, encode, BASE));
    stride_unit_bytes = 32;
    assert_false(descriptor_learn(&layout, encode, BASE));
    assert_int_equal(operands_of(&(struct sample_tensor){BASE, 0, 2, 0, 16, {64, 2}, {128}}).count,
                     0);
    stride_unit_bytes = 16;
}

static void a_change_that_no_footprint_explains_is_told(void **state)
{
    struct piece pieces[] = {{NONE}, {0}, {1}, {2}, {0}, {NONE}};
    struct blob blobs[] = {{3L * CHUNK_BYTES, 0}, {3L * CHUNK_BYTES, 3}};
    struct region region = {.address = BASE, .size_bytes = blobs->size_bytes, .after = 1};
    struct mem_access mem_accesses[] = {{BASE + 9, 1, 0, ACCESS_ATOMIC, true},
                                        {BASE + 2 * CHUNK_BYTES, 8, 0, ACCESS_READ, true}};
    struct capture capture = {.pieces = {pieces, LENGTH(pieces), 0},
                              .blobs = {blobs, LENGTH(blobs), 0},
                              .regions = {&region, 1, 0},
                              .mem_accesses = {mem_accesses, LENGTH(mem_accesses), 0}};
    struct trace trace = {.capture = &capture};
    struct warnings warnings = {0};

    (void)state;
    footprints_warn(&trace, &warnings);
    require(warnings.texts.count == 1);
    assert_contains(warnings.texts.items[0], "in 1 block of 1 MiB");
    assert_contains(warnings.texts.items[0], "0x300000");
    warnings_free(&warnings);

    mem_accesses[1].access = ACCESS_WRITE;
    footprints_warn(&trace, &warnings);
    assert_int_equal(warnings.texts.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settling_keeps_what_is_said_of_each_byte),
        cmocka_unit_test(thinning_bridges_only_the_narrowest_gaps_of_a_crowded_access),
        cmocka_unit_test(a_tensor_gives_the_bytes_of_its_elements),
        cmocka_unit_test(a_tensor_of_too_many_rows_keeps_its_wide_gaps),
        cmocka_unit_test(shifts_move_what_they_cover_and_drop_the_rest),
        cmocka_unit_test(descriptors_are_bounded_or_get_their_allocation),
        cmocka_unit_test(a_descriptor_that_cublas_made_is_read),
        cmocka_unit_test(only_a_dense_product_that_shows_poison_loses_an_idle_operand),
        cmocka_unit_test(another_layout_is_not_mistaken_for_the_known_one),
        cmocka_unit_test(a_change_that_no_footprint_explains_is_told),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
