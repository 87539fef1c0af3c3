//! `relink test` on GoogleTest programs.

use crate::{expect, program};
use relink_testbed::Suite;

const TESTS: &str = r#"#include <gtest/gtest.h>
TEST(Plain, Passes) {}
TEST(Plain, Fails) { EXPECT_EQ(1, 2) << "<skipped>"; }
TEST(Plain, Skips) { GTEST_SKIP(); }
TEST(Plain, Exits) { exit(0); }
TEST(Plain, Aborts) { abort(); }
TEST(Plain, DISABLED_Fails) { FAIL(); }
TEST(PlainDeathTest, Dies) { EXPECT_DEATH(abort(), ""); }
struct Value : testing::TestWithParam<const char *> {};
TEST_P(Value, IsShort) { EXPECT_LT(strlen(GetParam()), 2u); }
INSTANTIATE_TEST_SUITE_P(Some, Value, testing::Values("a", "b  # c."));
template <class T> struct Typed : testing::Test {};
TYPED_TEST_SUITE(Typed, int);
TYPED_TEST(Typed, Passes) {}
"#;

pub fn add(suite: &mut Suite) {
    suite.test("googletest::runs_beside_our_own", &["g++", "gdb", "/usr/include/gtest/gtest.h"], |project| {
        project.write("old.cc", TESTS).run("g++ old.cc -lgtest_main -lgtest -o old");
        program(project, "new.c", "\nUTEST(moved, over) {}");
        let parts = [
            "./old Plain.Fails: a check failed",
            "Expected equality",
            "Plain.Exits: exited with code 0 before its end",
            "Plain.Aborts: killed by SIGABRT",
            "Some/Value.IsShort/1: a check failed",
            "5 passed, 4 failed, 2 skipped",
        ];
        expect(project, "GTEST_FILTER=none relink test .", 1, &parts);
        for (name, place) in [
            ("Some/Value.IsShort/0", "Value_IsShort_Test::TestBody"),
            ("Typed/0.Passes", "Test<int>::TestBody"),
        ] {
            expect(project, &format!("relink test --debug {name} old"), 0, &["Temporary breakpoint", place]);
        }
    });

    suite.test("googletest::a_script_may_wrap_a_program", &["gcc"], |project| {
        program(project, "t.c", crate::options::AWKWARD);
        project.write("wrapper", "#!/bin/sh\necho Starting up.\nexec ./t \"$@\"");
        expect(project, "chmod +x wrapper; relink test wrapper", 1, &["1 passed, 1 failed, 1 skipped"]);
    });
}
