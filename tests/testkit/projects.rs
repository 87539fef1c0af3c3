//! `relink test` on CMake build folders and Cargo projects. CTest and Cargo are the judges.

use crate::{expect, program, source, verdicts};
use relink_testbed::{Project, Suite};
use std::collections::BTreeMap;

/// Each is a name, a shell command and properties.
const JUDGED: &[(&str, &str, &str)] = &[
    ("passes", "true", ""),
    ("fails", "exit 3", ""),
    ("crashes", "kill -SEGV $$", "WILL_FAIL ON"),
    ("fails as it will", "exit 3", "WILL_FAIL ON"),
    ("will not fail", "true", "WILL_FAIL ON"),
    ("disabled", "false", "DISABLED ON"),
    ("skips by code", "exit 77", "SKIP_RETURN_CODE 77"),
    ("skips by text", "echo [ SKIPPED ]; false", r"SKIP_REGULAR_EXPRESSION [=[\[ SKIPPED \]]=]"),
    ("matches", "echo 'a{1}'; echo 'd\\'; false", r"PASS_REGULAR_EXPRESSION [=[no;^a{1}.\d[]\x-]]=]"),
    ("does not match", "echo b; echo a", "PASS_REGULAR_EXPRESSION ^a"),
    ("matches lines", r"printf 'a\r\nb'", r#"PASS_REGULAR_EXPRESSION "^a\nb\n$""#),
    ("matches bytes", "echo éà", "PASS_REGULAR_EXPRESSION ^..à"),
    ("knows of CTest", "test $CTEST_INTERACTIVE_DEBUG_MODE$CMAKE_CONFIG_TYPE = 1Debug", ""),
    ("matches amid much", "seq 99999; echo bad >&2; seq 99999", "FAIL_REGULAR_EXPRESSION [=[b[a-c]+d]=]"),
    ("times out", "sleep 50", "TIMEOUT 0.3"),
    ("times out later", "echo go; sleep 50", r#"TIMEOUT_AFTER_MATCH "0.3;go""#),
    ("lacks a file", "true", "REQUIRED_FILES absent"),
    ("has its folder", "test -e marker", "WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/data"),
    ("lacks its folder", "true", "WORKING_DIRECTORY /absent/folder/of/tests"),
    (
        "has its variables",
        "test \"$A $B ${HOME-none} $C\" = 'x:1= 2! none 3'",
        r#"ENVIRONMENT "A=1=;B=2;C=3" ENVIRONMENT_MODIFICATION
           "A=path_list_prepend:x;B=string_append:!;HOME=unset:;C=set:4;C=reset:""#,
    ),
    ("bad set-up", "false", "FIXTURES_SETUP broken"),
    ("needs the bad set-up", "true", "FIXTURES_REQUIRED broken"),
    ("cleans up all the same", "true", "FIXTURES_CLEANUP broken"),
];

fn add_tests(tests: &[(&str, &str, &str)]) -> String {
    let add = |(name, script, properties): &(&str, &str, &str)| {
        format!(
            "add_test(NAME [[{name}]] COMMAND sh -c [=[{script} ]=])
             set_tests_properties([[{name}]] PROPERTIES LABELS all {properties})\n"
        )
    };
    tests.iter().map(add).collect()
}

fn configure(project: &Project, languages: &str, text: &str) {
    let start = format!("cmake_minimum_required(VERSION 3.22)\nproject(t {languages})\nenable_testing()");
    project
        .write("CMakeLists.txt", format!("{start}\n{text}"))
        .run("cmake -B build -G Ninja; ninja -C build");
}

/// Each test's name, and whether it `passed`, was `skipped` or `failed`.
fn by_name<'a>(verdicts: impl Iterator<Item = (&'a str, &'a str)>) -> BTreeMap<&'a str, &'static str> {
    let status = |word: &str| match word.to_lowercase() {
        word if word.contains("passed") || word == "ok" => "passed",
        word if ["skipped", "disabled", "ignored"].iter().any(|skip| word.contains(skip)) => "skipped",
        _ => "failed",
    };
    verdicts.map(|(name, word)| (name.trim(), status(word))).collect()
}

fn ours(verdicts: &str) -> BTreeMap<&str, &'static str> {
    by_name(verdicts.lines().filter_map(|line| line.rsplit_once(": ")))
}

const CRATE: &str = r#"
//! ```
//! assert!(std::env::var("BREAK_DOCS").is_err());
//! ```
#[test] fn has_folder() { assert!(std::path::Path::new("build.rs").exists()) }
#[test] fn has_variables() {
    let read = |name| std::env::var(name).unwrap();
    assert_eq!(["CARGO_PKG_NAME", "FROM_SCRIPT", "FROM_CONFIG"].map(read), ["inner", "1", "2"]);
    assert!(!std::env::vars().any(|(name, _)| name.starts_with("CARGO_TARGET_") && name.ends_with("_RUNNER")));
}
#[test] fn fails() { panic!() }
#[test] #[ignore] fn ignored() {}
#[cfg(feature = "more")] #[test] fn more() {}
"#;

pub fn add(suite: &mut Suite) {
    suite.test("projects::verdicts_are_ctests", &["cmake", "ninja"], |project| {
        project.write("data/marker", "");
        configure(project, "NONE", &(add_tests(JUDGED) + "add_test(NAME unbuilt COMMAND ./absent)"));
        let printed = project.attempt("ctest --test-dir build -j4 -C Debug").stdout;
        let rows = printed.lines().filter(|line| line.contains(" Test "));
        let theirs = by_name(rows.filter_map(|row| row.split_once(": ")?.1.split_once(" ..")));
        assert_eq!(theirs.len(), JUDGED.len() + 1, "{printed}");
        let log = project.read("build/Testing/Temporary/LastTest.log");
        assert_eq!(ours(&verdicts(project, "build -j4 --ctest-args '-C Debug'", 2)), theirs);
        assert_eq!(project.read("build/Testing/Temporary/LastTest.log"), log);
        assert_eq!(theirs.values().filter(|&&status| status == "passed").count(), 9, "{theirs:?}");

        let failed = project.run("relink test build --rerun-failed --list");
        assert!(failed.contains("will not fail\n") && !failed.contains("passes"), "{failed}");
        assert_eq!(verdicts(project, "build --ctest-args '-R ^pass'", 0), "passes: passed\n");
    });

    suite.test("projects::settings_of_the_whole_build", &["cmake", "ninja"], |project| {
        let tests = [
            ("cheap", "rm dear", ""),
            ("dear", "touch dear", "COST 2"),
            ("hangs", "sleep 50", ""),
            ("ignored", "false", ""),
        ];
        let patient = "\nset_tests_properties(cheap dear PROPERTIES TIMEOUT 50)";
        configure(
            project,
            "NONE",
            &format!("set(DART_TESTING_TIMEOUT 1)\ninclude(CTest)\n{}{patient}", add_tests(&tests)),
        );
        project.write("build/CTestCustom.cmake", "set(CTEST_CUSTOM_TESTS_IGNORE ignored)");
        project.run(r#"mv build 'a "${b}" c'"#);
        assert_eq!(
            verdicts(project, r#"-j1 'a "${b}" c'"#, 1),
            "cheap: passed\ndear: passed\nhangs: timeout\n"
        );
    });

    suite.test("projects::locks_order_and_fixtures", &["cmake", "ninja"], |project| {
        let alone = "mkdir held && sleep 0.1 && rmdir held";
        let among_others = "touch busy.$$ && test ! -e serial && sleep 0.1 && rm busy.$$";
        let serial = "mkdir serial && sleep 0.1 && ! ls | grep -e busy -e held && rmdir serial";
        let tests = [
            ("stop", "kill $(cat $TMPDIR/server) && rm used", "FIXTURES_CLEANUP server"),
            ("use", "kill -0 $(cat $TMPDIR/server) && sleep 0.1 && touch used", "FIXTURES_REQUIRED server"),
            ("start", "sleep 50 & sleep 0.1; echo $! > $TMPDIR/server", "FIXTURES_SETUP server"),
            ("second", "rm first", "DEPENDS first"),
            ("first", "sleep 0.1; touch first", ""),
            ("lock 1", alone, "RESOURCE_LOCK x"),
            ("lock 2", alone, r#"RESOURCE_LOCK "y;x""#),
            ("other 1", among_others, ""),
            ("serial", serial, "RUN_SERIAL ON"),
            ("wide", serial, "PROCESSORS 99"),
            ("other 2", among_others, ""),
            // Opening a named pipe waits for its other end, so these pass only if they run at once.
            ("reads", "cat ../pipe", "RESOURCE_LOCK r TIMEOUT 40"),
            ("writes", "echo > ../pipe", "RESOURCE_LOCK w TIMEOUT 40"),
        ];
        configure(project, "NONE", &add_tests(&tests));
        expect(project, "mkfifo pipe; relink test build -j8", 0, &["13 passed, 0 failed"]);
        assert_eq!(verdicts(project, "build -f use", 0), "stop: passed\nuse: passed\nstart: passed\n");
        configure(project, "NONE", &add_tests(&[("a", "true", "DEPENDS b"), ("b", "true", "DEPENDS a")]));
        expect(project, "relink test build", 1, &["wait for each other"]);
    });

    suite.test("projects::registered_programs_run_test_by_test", &["gcc", "cmake", "ninja"], |project| {
        let text = "\nUTEST(a, folder) { ASSERT_EQ(access(\"t.c\", R_OK), 0); }\nUTEST(a, variable) { ASSERT_TRUE(getenv(\"V\")); }";
        source(project, "t.c", &format!("{text}\nUTEST_MAIN()"));
        source(project, "library.c", "\nUTEST(in, library) {}");
        project.write("plain.c", "int main(void) {}");
        let text = "include_directories($ENV{RELINK_SOURCE}/include)
            find_program(relink relink)
            foreach(name split filtered)
              add_executable(${name} t.c)
            endforeach()
            add_executable(test_helper plain.c)
            add_library(library SHARED library.c)
            add_test(NAME split COMMAND split WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
            set_tests_properties(split PROPERTIES ENVIRONMENT V=1)
            add_test(NAME filtered COMMAND filtered --filter=a.folder WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
            add_test(NAME library COMMAND ${relink} test $<TARGET_FILE:library>)";
        configure(project, "C", text);
        let described = "a.folder: passed\na.variable: passed\nfiltered: passed\nin.library: passed\n";
        assert_eq!(verdicts(project, "build", 0), described);
        expect(project, "cd build; relink test .", 0, &["of tests: ./test_helper\n", "4 passed"]);

        program(project, "forgotten.c", "\nUTEST(not, registered) { ASSERT_TRUE(0); }");
        project.run("mv forgotten build");
        assert_eq!(verdicts(project, ".", 1), format!("{described}not.registered: assertion\n"));
        assert_eq!(verdicts(project, "build/CTestTestfile.cmake", 0), described);
        assert_eq!(verdicts(project, "build --ctest-args '-R filtered'", 0), "filtered: passed\n");
        expect(project, "echo 'oops(' > build/CTestTestfile.cmake; relink test build", 2, &["cannot read the tests of"]);
    });

    suite.test("projects::verdicts_are_cargos", &["cargo"], |project| {
        let manifest = "[package]\nname = 'inner'\nedition = '2021'\n[features]\nmore = []\n\
                        [[test]]\nname = 'own_main'\nharness = false";
        let runner = format!("[target.{}-unknown-linux-gnu]\nrunner = 'env'", std::env::consts::ARCH);
        project
            .write("a b/Cargo.toml", "[workspace]\nmembers = ['inner']\nresolver = '2'")
            .write("a b/.cargo/config.toml", format!("[env]\nFROM_CONFIG = '2'\n{runner}"))
            .write("a b/inner/Cargo.toml", manifest)
            .write("a b/inner/build.rs", r#"fn main() { println!("cargo:rustc-env=FROM_SCRIPT=1") }"#)
            .write("a b/inner/src/lib.rs", CRATE)
            .write("a b/inner/src/main.rs", "fn main() {}")
            .write("a b/inner/tests/own_main.rs", "fn main() { assert_eq!(std::env::args().count(), 1) }");
        let verdicts_of_all = verdicts(project, "'a b'", 1);
        let printed = project.attempt("cd 'a b'; cargo test --lib").stdout;
        let mut theirs =
            by_name(printed.lines().filter_map(|line| line.strip_prefix("test ")?.split_once(" ... ")));
        assert_eq!(theirs.values().filter(|&&status| status == "passed").count(), 2, "{printed}");
        theirs.extend([("doctests", "passed"), ("own_main", "passed")]);
        assert_eq!(ours(&verdicts_of_all), theirs);

        expect(
            project,
            "cd 'a b'; BREAK_DOCS=1 relink test . --cargo-args --doc",
            1,
            &["inner/src/lib.rs", "1 failed"],
        );
        let chosen = "'a b/Cargo.toml' --cargo-args '--lib --features more' -f 'm*:d*'";
        assert_eq!(verdicts(project, chosen, 0), "more: passed\n");
        expect(
            project,
            "echo oops > 'a b/inner/src/lib.rs'; relink test 'a b'",
            2,
            &["oops", "cargo failed"],
        );
    });
}
