//! `relink test` on the programs of doctest, Catch2 and Rust.

use crate::{expect, verdicts};
use relink_testbed::{Project, Suite};

/// Written in the macros that doctest and Catch2 share. Each name troubles some framework's filters.
const AWKWARD: &str = r##"
#include <cstdio>
#include <cstdlib>
static int greeting = puts("<starting up>");
TEST_CASE("a, [b] ~\"c\" \\ <é>") { puts("said"); CHECK(1 == 2); }
TEST_CASE("twin") {}
TEST_CASE("TWIN") { CHECK(false); }
TEST_CASE("operator*") {}
TEST_CASE("operator*=") { abort(); }
TEST_CASE("*it") {}
TEST_CASE("exit") { exit(0); }
TEST_CASE("-x: (y)") {}
TEST_CASE("#1") {}
TEST_CASE("exclude:twin") {}
TEST_CASE("(ends in a bracket]") {
    CHECK(greeting > 0);
}
"##;

const AWKWARD_VERDICTS: &str = r#"a, [b] ~"c" \ <é>: assertion
twin: passed
TWIN: assertion
operator*: passed
operator*=: signal
*it: passed
exit: exit
-x: (y): passed
#1: passed
exclude:twin: passed
(ends in a bracket]: passed
"#;

const DOCTEST: &str = r#"
TEST_CASE("twin") { CHECK(false); }
TEST_CASE("hidden" * doctest::skip()) { CHECK(false); }
TEST_CASE("should fail" * doctest::should_fail()) { CHECK(false); }
TEST_CASE("should have failed" * doctest::should_fail()) {}
TEST_CASE_TEMPLATE("sized", T, int, char) { CHECK(sizeof(T) == 1); }
int main(int argc, char **argv) {
    doctest::Context context(argc, argv);
    context.run();
    if (!context.shouldExit()) abort();
}
"#;

const CATCH2: &str = r#"
TEST_CASE("hidden", "[.][slow]") { CHECK(false); }
TEST_CASE("should fail", "[!shouldfail]") { CHECK(false); }
TEST_CASE("should have failed", "[!shouldfail]") { CHECK(true); }
"#;

const MARKED_VERDICTS: &str = "hidden: disabled\nshould fail: passed\nshould have failed: assertion\n";

const RUST: &str = r#"
#[test] fn a() { print!("no line end") }
#[test] fn aborts() { println!("last words"); std::process::abort() }
#[test] fn exits() { std::process::exit(0) }
#[test] #[ignore] fn ignored() { panic!() }
mod inner {
    #[test] fn a() { assert_eq!(1, 2) }
    #[test] #[should_panic] fn panics() { panic!() }
    #[test] #[should_panic] fn should_have_panicked() {}
}"#;

/// What holds for every C++ framework, given the stripped program `d/t` and `t`, which has debug info.
fn check_awkward(project: &Project, more_verdicts: &str) {
    assert_eq!(verdicts(project, "d", 1), [AWKWARD_VERDICTS, more_verdicts].concat());
    let printed = expect(
        project,
        "relink test d -f 'a, *' --junit r.xml",
        1,
        &["said", "1 == 2", "0 passed, 1 failed"],
    );
    assert!(!printed.contains("test cases: 1") || !printed.contains("doctest"), "{printed}");
    assert_eq!(
        crate::xpath(project, "r.xml", "concat(//@classname, //@line, //testcase/@name)"),
        r#"t5a, [b] ~"c" \ <é>"#
    );
    assert_eq!(verdicts(project, "d -f '-x: (y)' -f 'operator*'", 0), "operator*: passed\n-x: (y): passed\n");
    assert_eq!(verdicts(project, "d -f hidden --run-disabled", 1), "hidden: assertion\n");
    let script = "echo backtrace | relink test t --debug '(ends in a bracket]'";
    let printed = expect(project, script, 0, &["Temporary breakpoint", "#2 "]);
    assert!(!printed.contains("_GLOBAL__sub_I") && !printed.contains("exited"), "{printed}");
}

fn build(project: &Project, header: &str, tests: &str, flags: &str) {
    project.write("t.cc", format!("#include <{header}>{AWKWARD}{tests}"));
    project.run(&format!("g++ -g1 t.cc {flags} -o t; mkdir d; strip t -o d/t"));
}

pub fn add(suite: &mut Suite) {
    suite.test(
        "frameworks::doctest",
        &["g++", "gdb", "xmllint", "/usr/include/doctest/doctest.h"],
        |project| {
            build(project, "doctest/doctest.h", DOCTEST, "-DDOCTEST_CONFIG_IMPLEMENT");
            let sized = "sized<int>: assertion\nsized<char>: passed\n";
            check_awkward(project, &["twin #2: assertion\n", MARKED_VERDICTS, sized].concat());
        },
    );

    suite.test(
        "frameworks::catch2_version_2",
        &["g++", "gdb", "xmllint", "/usr/include/catch2/catch.hpp"],
        |project| {
            build(project, "catch2/catch.hpp", CATCH2, "-lCatch2WithMain");
            check_awkward(project, MARKED_VERDICTS);
        },
    );

    // Debian 12 has only version 2, so `.ci/run` installs version 3 in a prefix of its own.
    let prefix = std::env::var("RELINK_TEST_CATCH2").unwrap_or_else(|_| "/usr".into());
    let header = format!("{prefix}/include/catch2/catch_test_macros.hpp");
    suite.test("frameworks::catch2_version_3", &["g++", "gdb", "xmllint", &header], move |project| {
        let tests = format!("{CATCH2}TEST_CASE(\"skips\") {{ SKIP(\"not today\"); }}");
        let flags =
            format!("-I{prefix}/include -L{prefix}/lib -Wl,-rpath,{prefix}/lib -lCatch2Main -lCatch2");
        build(project, "catch2/catch_test_macros.hpp", &tests, &flags);
        check_awkward(project, &format!("{MARKED_VERDICTS}skips: skipped\n"));
    });

    suite.test("frameworks::rust", &["rustc", "gdb"], |project| {
        project.write("t.rs", RUST).run("rustc --test -g t.rs");
        let expected = "a: passed\naborts: signal\nexits: exit\nignored: disabled\ninner::a: assertion\n\
                        inner::panics: passed\ninner::should_have_panicked: assertion\n";
        assert_eq!(verdicts(project, ".", 1), expected);
        assert_eq!(verdicts(project, ". -- --color=always", 1), expected);
        let parts = ["aborts: killed by SIGABRT\n    last words\n", "left: 1", "did not panic"];
        expect(project, "relink test t -- --nocapture", 1, &parts);
        assert_eq!(
            verdicts(project, "t -f 'inner::p*:ign*' --run-disabled", 1),
            "ignored: assertion\ninner::panics: passed\n"
        );
        expect(project, "relink test t --debug inner::a", 0, &["t::inner::a () at t.rs:7"]);
    });
}
