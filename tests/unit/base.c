#include "support/unit.h"

#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/names.h"
#include "base/number.h"
#include "base/outfile.h"
#include "base/parallel.h"
#include "base/stats.h"
#include "base/text.h"
#include "base/time.h"

static void map_finds_what_was_put(void **state)
{
    struct map map = {0};

    (void)state;
    assert_int_equal(map_get(&map, 0, 0), NONE);
    for (uint32_t i = 0; i < 10000; i++)
        map_put(&map, i % 100, i / 100, i);
    map_put(&map, 7, 0, NONE);
    for (uint32_t i = 0; i < 10000; i++)
        assert_int_equal(map_get(&map, i % 100, i / 100), i == 7 ? NONE : i);
    assert_int_equal(map_get(&map, 100, 0), NONE);
    map_free(&map);
}

static void names_are_distinct_and_valid_utf8(void **state)
{
    struct names names = {0};
    uint32_t bad = names_add(&names, "a\xff\xc0\x80z");

    (void)state;
    assert_int_equal(names_add(&names, ""), 0);
    assert_string_equal(names_get(&names, bad), "a\uFFFD\uFFFD\uFFFDz");
    assert_int_equal(names_add_bytes(&names, "a\0\xed\xa0z", 5), bad);
    assert_int_equal(names_find(&names, "é"), NONE);
    assert_int_equal(names_add(&names, "é"), bad + 1);
    assert_int_equal(names_find(&names, "é"), bad + 1);
    names_free(&names);
}

static void assert_printed(void (*print)(FILE *, const char *), const char *text, const char *want)
{
    char got[64] = "";
    FILE *out = fmemopen(got, sizeof got, "w");

    require(out);
    print(out, text);
    fclose(out);
    assert_string_equal(got, want);
}

static void text_stays_text(void **state)
{
    (void)state;
    assert_printed(text_print, "é\x1b[2J\n\xff", "é\\x1b[2J\\x0a\\xff");
    assert_printed(text_print_lines, "a\nb\r\xc2\x9b", "a\nb\\x0d\\u009b");
    assert_int_equal(text_width("é\t"), 5);
    assert_printed(text_print_quoted, "range:a=1ms", "range:a=1ms");
    assert_printed(text_print_quoted, "it's $x", "'it'\\''s $x'");
    assert_printed(text_print_quoted, "", "''");
}

static void globs_match_whole_names(void **state)
{
    (void)state;
    assert_true(text_matches("*gemm*<?>", "sm90_gemm_gemm<é>"));
    assert_true(text_matches("a[2]\\*", "a[2]*"));
    assert_true(text_matches("**", ""));
    assert_false(text_matches("a\\*", "ab"));
    assert_false(text_matches("gemm", "gemm2"));
    assert_false(text_matches("?", ""));
    assert_int_equal(text_distance("Backward", "bakcwards"), 3);
}

static void ratios_are_read_as_people_write_them(void **state)
{
    static const char *const halves[] = {"0.5", ".5x", "0.5X", "50%", "50 %", "0.5\u00d7"};
    static const char *const refused[] = {"", "x", "%", "0,5", "0.5xx", "50%x", "101%", "nan"};
    double ratio;

    (void)state;
    for (size_t i = 0; i < LENGTH(halves); i++)
        assert_true(ratio_parse(halves[i], 0, 1, &ratio) && ratio == 0.5);
    for (size_t i = 0; i < LENGTH(refused); i++)
        assert_false(ratio_parse(refused[i], 0, 1, &ratio));
}

static void durations_need_a_unit(void **state)
{
    static const char *const refused[] = {"",         "5",    "-1ms", "ms",
                                          "1 parsec", "infs", "nans", "1e9h"};
    struct error err = {0};
    int64_t ns;

    (void)state;
    assert_true(!duration_parse("0", &ns, &err) && ns == 0);
    assert_true(!duration_parse("1.5ms", &ns, &err) && ns == 1500000);
    assert_true(!duration_parse("1\u03bcs", &ns, &err) && ns == 1000);
    assert_true(!duration_parse("1MS", &ns, &err) && ns == 1000000);
    assert_true(!duration_parse("2 sec", &ns, &err) && ns == 2000000000);
    for (size_t i = 0; i < LENGTH(refused); i++)
        assert_int_equal(duration_parse(refused[i], &ns, &err), -1);
    assert_string_equal(duration_show(999).text, "999 ns");
    assert_string_equal(duration_show(999700).text, "1.00 ms");
    assert_string_equal(size_show(3 << 19).text, "1.50 MiB");
}

static void statistics_match_known_values(void **state)
{
    int64_t times[] = {40, 10, 30, 20};
    struct moments moments = {0};

    (void)state;
    assert_int_equal(times_median(times, 4), 25);
    assert_int_equal(times_percentile(times, 4, 1), 40);
    for (int i = 0; i < 4; i++)
        moments_add(&moments, (double)times[i]);
    assert_true(fabs(moments_margin(&moments) - 20.54) < 0.01);
    assert_true(fabs(student_t95(5) / 2.571 - 1) < 0.01 && fabs(student_t95(30) - 2.042) < 0.001);
}

/* No array holds NONE items, so asking for that many fails on every machine. */
static int too_much_reserve(void *context, size_t index, struct error *err)
{
    index_array array = {0};

    (void)context, (void)index, (void)err;
    array_reserve(&array, NONE);
    array_free(&array);
    return 0;
}

static void try_forms_return_the_failure(void **state)
{
    index_array array = {0};

    (void)state;
    array_push(&array, 7);
    assert_int_equal(array_try_reserve(&array, NONE), -1);
    assert_true(array.count == 1 && array.items[0] == 7);
    array_free(&array);
}

static void exhaustion_on_any_thread_removes_outputs_and_exits(void **state)
{
    char *folder = text_format("%s/weir-test-XXXXXX", temporary_folder()), said[128] = "";
    int ends[2], status;

    (void)state;
    require(mkdtemp(folder) && !pipe(ends));

    pid_t pid = fork();

    if (!pid) {
        struct error err = {0};

        dup2(ends[1], STDERR_FILENO);
        if (outfile_open(text_format("%s/out", folder), NULL, &err))
            parallel_run(too_much_reserve, NULL, 4, 4, &err);
        _exit(0);
    }
    close(ends[1]);
    require(waitpid(pid, &status, 0) == pid && read(ends[0], said, sizeof said - 1) > 0);
    close(ends[0]);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == STATUS_MISSING);
    assert_string_equal(said, "unit-base: out of memory\n");
    assert_int_equal(rmdir(folder), 0); /* which fails unless it is empty */
    free(folder);
}

static int child_exhaust(void *context, uint8_t request, struct error *err)
{
    return too_much_reserve(context, request, err);
}

static void exhaustion_in_a_child_is_its_parents_error(void **state)
{
    struct error err = {0};
    char *path = text_format("%s/weir-test-%d", temporary_folder(), getpid());
    struct outfile *out = outfile_open(path, NULL, &err);

    (void)state;
    require_ok(out, &err);
    assert_int_equal(child_run(child_exhaust, NULL, "the test", &err), -1);
    assert_int_equal(err.status, STATUS_MISSING);
    assert_string_equal(err.text, "out of memory");
    assert_int_equal(access(outfile_temporary_path(out), F_OK), 0);
    outfile_close(out);
    free(path);
}

static int child_deadlock(void *context, uint8_t request, struct error *err)
{
    (void)context, (void)request;
    error_set_kind(err, STATUS_INPUT, ERROR_DEADLOCK, "first");
    error_set_kind(err, STATUS_MISSING, ERROR_CAPTURE, "second");
    error_prefix(err, "context");
    return -1;
}

static void an_error_keeps_its_first_kind_across_processes(void **state)
{
    struct error err = {0};

    (void)state;
    assert_int_equal(child_run(child_deadlock, NULL, "the test", &err), -1);
    assert_true(err.status == STATUS_INPUT && err.kind == ERROR_DEADLOCK);
    assert_string_equal(err.text, "context: first");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_finds_what_was_put),
        cmocka_unit_test(names_are_distinct_and_valid_utf8),
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(globs_match_whole_names),
        cmocka_unit_test(durations_need_a_unit),
        cmocka_unit_test(ratios_are_read_as_people_write_them),
        cmocka_unit_test(statistics_match_known_values),
        cmocka_unit_test(try_forms_return_the_failure),
        cmocka_unit_test(exhaustion_on_any_thread_removes_outputs_and_exits),
        cmocka_unit_test(exhaustion_in_a_child_is_its_parents_error),
        cmocka_unit_test(an_error_keeps_its_first_kind_across_processes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
