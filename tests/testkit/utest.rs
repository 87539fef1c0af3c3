//! What suites for utest.h rely on, beyond the checks themselves.

use crate::{INCLUDE, expect, source, xpath};
use relink_testbed::Suite;

/// A check of a suite's own, and names from headers that the suite never includes.
const OWN_CHECK: &str = r#"
#define EXPECT_EVEN(number)                                             \
    UTEST_SURPRESS_WARNING_BEGIN do {                                   \
        if ((number) % 2) {                                             \
            UTEST_PRINTF("%s: <odd> ", #number);                        \
            utest_type_printer(number);                                 \
            UTEST_PRINTF("\n");                                         \
            *utest_result = UTEST_TEST_FAILURE;                         \
        }                                                               \
    } while (0) UTEST_SURPRESS_WARNING_END
UTEST_C_FUNC int twice(int);
UTEST(own, fails) { EXPECT_EVEN(INT_MAX); EXPECT_MEMEQ("abcd", "abxy", 4); }
UTEST(own, passes) {
    char text[32];
    sprintf(text, "%" PRIu64 " %" UTEST_PRId64, UINT64_C(1), UTEST_CAST(utest_int64_t, -2));
    ASSERT_STREQ(text, "1 -2");
    ASSERT_NE(UTEST_PTR_CAST(void *, text), UTEST_NULL);
    EXPECT_EVEN(twice(3));
}
UTEST_MAIN()"#;

const CPP: &str = r#"
namespace shapes {
struct square { int side; bool operator==(const square &other) const { return side == other.side; } };
void utest_type_printer(const square &it) { UTEST_PRINTF("a square of %d", it.side); }
}
enum { unnamed = 1 };
struct limits { static const int most = 3; };
UTEST(cpp, passes) {
    int array[2], *none = NULL;
    ASSERT_EXCEPTION(throw std::out_of_range("far"), std::logic_error);
    ASSERT_STREQ(std::string(99, 'x').c_str(), std::string(99, 'x').c_str());
    ASSERT_EQ(unnamed, unnamed); ASSERT_EQ(limits::most, 3); ASSERT_EQ(array, array); ASSERT_EQ(none, NULL);
#if __cplusplus >= 201103L
    auto null = nullptr;
    ASSERT_EQ(null, nullptr); ASSERT_EQ(nullptr, null); ASSERT_EQ(NULL, nullptr); ASSERT_EQ(null, 0);
    ASSERT_EQ(none, null); ASSERT_NE(nullptr, array); ASSERT_STREQ(nullptr, nullptr);
    EXPECT_NE(nullptr, nullptr);
    *utest_result = *utest_result == UTEST_TEST_PASSED;
#endif
}
UTEST(cpp, fails) {
    shapes::square small = {1}, large = {2};
    EXPECT_EQ(small, large); EXPECT_EQ(std::string("ab"), "c");
}
UTEST_MAIN()"#;

pub fn add(suite: &mut Suite) {
    for (standard, language) in [("c89", "c"), ("c11", "c"), ("c++98", "c++"), ("c++17", "c++")] {
        suite.test(format!("utest::a_check_of_ones_own::{standard}"), &["g++", "xmllint"], move |project| {
            source(project, "t.txt", OWN_CHECK);
            project.write("twice.c", "int twice(int number) { return 2 * number; }").run(&format!(
                "gcc twice.c -c; gcc -std={standard} -Wall -Wextra -Werror {INCLUDE} twice.o -x {language} t.txt -lstdc++ -o t"
            ));
            let parts = ["1 passed, 1 failed", "left: 63 64 (2 bytes)\n  right: 78 79 (2 bytes)\n  offset: 2\n"];
            expect(project, "./t --output=r.xml", 1, &parts);
            assert_eq!(xpath(project, "r.xml", "string(//failure/@message)"), "INT_MAX: <odd> 2147483647");
        });
    }

    for (compiler, standard) in
        [("g++", "c++98"), ("g++", "c++11"), ("clang++-22", "c++98"), ("clang++-22", "c++17")]
    {
        suite.test(format!("utest::operands::{compiler}::{standard}"), &[compiler], move |project| {
            source(project, "t.cc", CPP);
            project.run(&format!("{compiler} -std={standard} {INCLUDE} t.cc -o t"));
            expect(project, "./t", 1, &["1 passed, 1 failed", "left: a square of 1\n", "left: \"ab\"\n"]);
        });
    }
}
