/* GPU profiles and occupancy. */
#include <unistd.h>

#include "model/sim/gpu_profile.h"
#include "model/sim/occupancy.h"
#include "support/unit.h"

static const char H100[] = "NVIDIA H100 80GB HBM3";

static int profile_from(struct gpu_profile *profile, const char *text, struct error *err)
{
    char path[] = "/tmp/weir-profile-XXXXXX";
    int file = mkstemp(path);

    require(file >= 0 && write(file, text, strlen(text)) == (ssize_t)strlen(text) && !close(file));

    int rc = gpu_profile_read(profile, path, err);

    unlink(path);
    return rc;
}

static void test_a_written_profile_reads_back(void **state)
{
    struct gpu_profile written, read;
    struct error err = {0};
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    (void)state;
    require(out);
    gpu_profile_builtin(&written, "Some Card = 1", NULL);
    written.launch_ns = 1234;
    written.memory_bytes_per_s = INT64_C(5000000000000);
    gpu_profile_write(&written, out);
    require(!fclose(out));
    require_ok(!profile_from(&read, text, &err), &err);
    assert_string_equal(read.name, "Some Card = 1");
    assert_true(read.measured && !written.measured);
    assert_int_equal(read.launch_ns, 1234);
    assert_int_equal(read.memory_bytes_per_s, written.memory_bytes_per_s);
    free(text);
}

static void test_missing_costs_are_the_builtin_ones(void **state)
{
    struct gpu_profile builtin, read;
    struct error err = {0};

    (void)state;
    gpu_profile_builtin(&builtin, H100, NULL);
    assert_true(builtin.measured);
    require_ok(!profile_from(&read,
                             "\xef\xbb\xbf# mine\r\n HOP_NS=\"7\" # or 8\r\n\nname "
                             "=\u00a0NVIDIA\u00a0H100 80GB HBM3 # ours",
                             &err),
               &err);
    assert_int_equal(read.hop_ns, 7);
    assert_int_equal(read.launch_ns, builtin.launch_ns);
}

static void test_bad_profiles_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"", "names no GPU"},
        {"name = x\nlaunch_ns 3", "line 2: expected"},
        {"name = x\nlaunch_ns = -1", "launch_ns must be"},
        {"name = x\nupload_bytes_per_s = 0", "upload_bytes_per_s must be"},
        {"name = x\nlaunch_ns = 3us", "launch_ns must be"},
        {"name = x\nlunch_ns = 3", "unknown key `lunch_ns`"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct gpu_profile profile;
        struct error err = {0};

        assert_int_equal(profile_from(&profile, cases[i][0], &err), -1);
        assert_contains(err.text, cases[i][1]);
    }
}

static void test_an_unknown_card_gets_its_own_bandwidth(void **state)
{
    struct gpu_profile profile;

    (void)state;
    gpu_profile_builtin(&profile, "Other", &(struct device){.memory_bytes_per_s = 1000000000000});
    assert_false(profile.measured);
    assert_int_equal(profile.memory_bytes_per_s, 900000000000);
}

static void test_each_resource_limits_occupancy(void **state)
{
    static const struct {
        uint32_t threads, registers, shared_bytes, blocks_per_sm;
    } cases[] = {
        {32, 16, 0, 32},        /* blocks */
        {1024, 32, 0, 2},       /* threads */
        {128, 34, 0, 12},       /* registers, rounded up to 40 */
        {128, 32, 57 << 10, 3}, /* shared memory, with the reserved part */
        {1024, 255, 1 << 20, 1},
    };
    const struct device h100 = {.compute_major = 9, .sm_count = 132};

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct shape shape = {.grid = {1000, 1, 1},
                              .block = {cases[i].threads, 1, 1},
                              .registers = cases[i].registers,
                              .shared_bytes = cases[i].shared_bytes};
        struct occupancy occupancy = occupancy_of(&shape, &h100);
        uint32_t room = 132 * cases[i].blocks_per_sm;

        assert_int_equal(occupancy.blocks_per_sm, cases[i].blocks_per_sm);
        assert_int_equal(occupancy.waves, (1000 + room - 1) / room);
    }
}

static void test_absent_and_absurd_shapes_have_an_occupancy(void **state)
{
    const struct shape huge = {.grid = {UINT32_MAX, UINT32_MAX, UINT32_MAX},
                               .block = {UINT32_MAX, UINT32_MAX, 1},
                               .registers = UINT32_MAX,
                               .shared_bytes = UINT32_MAX};
    struct occupancy unknown = occupancy_of(&(struct shape){0}, &(struct device){0});

    (void)state;
    assert_true(!unknown.known && unknown.waves == 1 && unknown.share == 1);
    assert_int_equal(occupancy_of(&huge, &(struct device){.sm_count = 1}).blocks_per_sm, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_written_profile_reads_back),
        cmocka_unit_test(test_missing_costs_are_the_builtin_ones),
        cmocka_unit_test(test_bad_profiles_are_refused),
        cmocka_unit_test(test_an_unknown_card_gets_its_own_bandwidth),
        cmocka_unit_test(test_each_resource_limits_occupancy),
        cmocka_unit_test(test_absent_and_absurd_shapes_have_an_occupancy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
