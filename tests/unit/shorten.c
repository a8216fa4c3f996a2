#include "report/format/shorten.h"
#include "base/array.h"
#include "base/text.h"
#include "support/unit.h"

static void names_keep_what_tells_them_apart(void **state)
{
    static const char *const cases[][2] = {
        {"void at::native::vectorized_elementwise_kernel<8, at::native::BinaryFunctor<c10::Half, "
         "c10::Half, c10::Half, at::native::binary_internal::MulFunctor<float> >, "
         "std::array<char*, 3ul> >(int, std::array<char*, 3ul>)",
         "vectorized_elementwise_kernel<MulFunctor, Half>"},
        {"void at::native::vectorized_elementwise_kernel<(int)4, at::native::CUDAFunctor_add<float>"
         ", std::array<char *, (unsigned long)2>>(int, T2, T3)",
         "vectorized_elementwise_kernel<CUDAFunctor_add, float>"},
        {"void at::native::unrolled_elementwise_kernel<at::native::direct_copy_kernel_cuda(at::"
         "TensorIteratorBase&)::{lambda()#3}::operator()() const::{lambda(c10::BFloat16)#1}>(int)",
         "elementwise<direct_copy_kernel_cuda, BFloat16>"},
        {"void (anonymous namespace)::softmax<float, 10, true>(float*)",
         "softmax<float, 10, true>"},
        {"std::enable_if<((8)>(0)), void>::type lib::norm<float>(float*)", "norm<float>"},
        {"update(const float *, int)", "update"},
        {"Memcpy HtoD (Pinned -> Device)", "Memcpy HtoD (Pinned -> Device)"},
        {"ampere_sgemm_32x32_tn", "ampere_sgemm_32x32_tn"},
        {"encoder:0", "encoder:0"},
        {"broken<{lambda(", "broken<{lambda("},
        {"", ""},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_string_equal(name_shorten(cases[i][0], SHORT_NAME_WIDTH).text, cases[i][1]);
}

static void cuts_fall_between_characters(void **state)
{
    char huge[4000] = {0};

    (void)state;
    assert_string_equal(name_shorten("ééééééééé", 8).text, "ééééé...");
    assert_string_equal(name_shorten("éééééééé", 8).text, "éééééééé");
    for (size_t i = 0; i + 1 < sizeof huge; i++)
        huge[i] = i % 300 == 299 ? '<' : (char)('a' + i / 300);
    assert_int_equal(text_width(name_shorten(huge, SIZE_MAX).text), SHORT_NAME_WIDTH_LIMIT);
}

static void names_that_are_shown_together_differ(void **state)
{
    static const char *const names[] = {
        "void attend<Traits<128, 64>, float>(Params)",
        "void attend<Traits<256, 64>, float>(Params)",
        "void attend<Traits<256, 32>, float>(Params)",
        "softmax(float*)",
        "norm(float*)",
        "norm(float&)",
    };
    static const char *const expected[] = {
        "attend<Traits, float> [128]",
        "attend<Traits, float> [256, 64]",
        "attend<Traits, float> [256, 32]",
        "softmax",
        "norm [#5]",
        "norm [#6]",
    };
    struct short_name *shorts = names_shorten(names, LENGTH(names), SHORT_NAME_WIDTH, name_shorten);

    (void)state;
    for (size_t i = 0; i < LENGTH(names); i++)
        assert_string_equal(shorts[i].text, expected[i]);
    free(shorts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_keep_what_tells_them_apart),
        cmocka_unit_test(names_that_are_shown_together_differ),
        cmocka_unit_test(cuts_fall_between_characters),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
