//! A test program on its own: its options, exit code and report.

use crate::{INCLUDE, expect, program, source, xpath};
use relink_testbed::{Project, Suite};

pub const SETS: &str = r#"
UTEST(math, adds) {}
UTEST(math, slow) {}
UTEST(math, DISABLED_broken) { ASSERT_TRUE(0); }
UTEST(io, reads) {}
UTEST(io, slow) {}
UTEST(DISABLED_net, dials) {}"#;

/// Filters, and which of the enabled tests of [`SETS`] they leave.
pub const FILTERS: &[(&str, &str)] = &[
    ("*", "math.adds math.slow io.reads io.slow"),
    ("math.adds", "math.adds"),
    ("*.slow", "math.slow io.slow"),
    ("*s", "math.adds io.reads"),
    ("??.*:*a*d*s*", "math.adds io.reads io.slow"),
    ("-*.slow", "math.adds io.reads"),
    ("math.*:io.*-io.slow:*adds", "math.slow io.reads"),
];

/// Markup, control characters, malformed and forbidden UTF-8, and good UTF-8.
pub const AWKWARD: &str = r#"
UTEST(xml, passes) {}
UTEST(xml, fails) { ASSERT_TRUE_MSG(1 < 0, "<a b=\"&\">]]>\1\33\r\xff\xc0\x80\xed\xa0\x80\xef\xbf\xbf\xf4\x90\x80\x80 é😀\xe2\x82"); }
UTEST(xml, skips) { UTEST_SKIP("<later>"); }"#;

fn ran(project: &Project, script: &str) -> String {
    let printed = project.run(script);
    Vec::from_iter(printed.lines().filter_map(|line| line.strip_prefix("[ RUN      ] "))).join(" ")
}

pub fn add(suite: &mut Suite) {
    suite.test("options::filters_and_lists", &["gcc"], |project| {
        program(project, "t.c", SETS);
        for (filter, names) in FILTERS {
            for script in ["./t '--filter=@'", "./t '--gtest_filter=@'", "GTEST_FILTER='@' ./t"] {
                assert_eq!(ran(project, &script.replace('@', filter)), *names, "{script} {filter}");
            }
        }
        assert_eq!(project.run("./t --list-tests --filter='io.*'"), "io.reads\nio.slow\n");
        let listing =
            "math.\n  adds\n  slow\n  DISABLED_broken\nio.\n  reads\n  slow\nDISABLED_net.\n  dials\n";
        assert_eq!(project.run("./t --gtest_list_tests"), listing);
        expect(project, "./t --gtest_also_run_disabled_tests", 1, &["5 passed, 1 failed"]);
        assert!(!expect(project, "./t --help", 0, &["--random-order"]).contains("RUN"));
    });

    suite.test("options::shards_shuffles_and_repeats", &["gcc"], |project| {
        program(project, "t.c", SETS);
        let shard = |index| {
            format!("GTEST_SHARD_STATUS_FILE=status GTEST_TOTAL_SHARDS=3 GTEST_SHARD_INDEX={index} ./t")
        };
        assert_eq!(
            [0, 1, 2].map(|index| ran(project, &shard(index))),
            ["math.adds io.slow", "math.slow", "io.reads"]
        );
        assert!(project.path("status").exists());
        expect(project, &shard(3), 2, &["GTEST_SHARD_INDEX below it"]);
        let orders = Vec::from_iter((0..5).map(|seed| ran(project, &format!("./t --random-order={seed}"))));
        assert!(
            orders.iter().all(|order| order.len() == FILTERS[0].1.len())
                && orders.iter().any(|order| *order != orders[0])
        );
        assert_eq!(ran(project, "./t --gtest_shuffle --gtest_random_seed=3"), orders[3]);
        let replayed =
            ran(project, "./t --random-order > first; ./t $(grep -o -e '--random-order=.*' first)");
        assert_eq!(replayed, ran(project, "cat first"));
        expect(project, "./t --random-order=x", 2, &["not a seed: x"]);
        assert_eq!(ran(project, "./t --filter=io.slow --gtest_repeat=2"), "io.slow io.slow");
        expect(project, "./t --gtest_also_run_disabled_tests --gtest_fail_fast", 1, &["2 passed, 1 failed"]);
    });

    suite.test("options::what_ci_systems_set", &["gcc"], |project| {
        program(project, "t.c", "\nUTEST(a, passes) {}\nUTEST(a, aborts) { abort(); }");
        project.run("TEST_PREMATURE_EXIT_FILE=early TESTBRIDGE_TEST_ONLY=a.passes XML_OUTPUT_FILE=r.xml ./t");
        assert!(!project.path("early").exists() && project.read("r.xml").contains("name=\"passes\""));
        expect(project, "TEST_PREMATURE_EXIT_FILE=early ./t || test -e early", 0, &["RUN      ] a.aborts"]);
        expect(project, "GTEST_COLOR=yes ./t --filter=a.passes", 0, &["\x1b[32m[       OK ]"]);
        assert!(!project.run("./t --filter=a.passes --gtest_brief=1").contains("a.passes"));
        expect(project, "./t --gtest_output=json", 2, &["can only be xml"]);
    });

    suite.test("options::mixed_units", &["gcc"], |project| {
        program(project, "t.c", "\nUTEST(a, sleeps) { usleep(11000); }");
        expect(project, "./t", 0, &["ns)"]);
        assert!(!expect(project, "./t --enable-mixed-units", 0, &["s)"]).contains("ns)"));
    });

    suite.test("options::failure_never_exits_zero", &["gcc"], |project| {
        let text = "
struct many { int unused; };
UTEST_I_SETUP(many) {}
UTEST_I_TEARDOWN(many) {}
UTEST_I(many, fail, 256) { ASSERT_TRUE(0); }
UTEST(process, forks) { if (!fork()) exit(0); int status; wait(&status); ASSERT_EQ(status, 0); }
UTEST(process, exits) { exit(0); }";
        program(project, "t.c", &format!("\n#include <sys/wait.h>{text}"));
        expect(project, "./t '--filter=many.*'", 1, &["256 failed"]);
        expect(
            project,
            "./t '--filter=process.*'",
            1,
            &["OK ] process.forks", "process.exits ended the program"],
        );
    });

    suite.test("options::running_nothing_fails_and_says_why", &["gcc"], |project| {
        program(project, "empty.c", "");
        expect(project, "./empty", 1, &["no test ran: this program holds none"]);
        program(project, "t.c", SETS);
        expect(project, "./t --filter=maths", 1, &["none of the 6 matches maths"]);
        expect(project, "./t '--filter=*dials'", 1, &["all are disabled"]);
        expect(project, "GTEST_TOTAL_SHARDS=9 GTEST_SHARD_INDEX=8 ./t", 1, &["shard 8 gets none of the 4"]);
        expect(project, "./t --gtest_repeat=0", 1, &["repeats is 0"]);
    });

    suite.test("options::junit_holds_any_bytes", &["gcc", "xmllint"], |project| {
        let long = r#"UTEST(xml, long) { for (int i = 0; i < 2000; i++) EXPECT_STREQ("😀", "é"); }"#;
        source(project, "t.c", &format!("{AWKWARD}\n{long}\nUTEST_MAIN()"));
        project.run(&format!("gcc -fsanitize=address,undefined {INCLUDE} t.c -o t"));
        assert!(!expect(project, "./t --output=new/r.xml", 1, &[]).contains("Sanitizer"));
        let query = |query| xpath(project, "new/r.xml", query);
        assert_eq!(
            query(
                r#"concat(//testsuite/@tests, //testsuite/@failures, //testsuite/@skipped, count(//failure))"#
            ),
            "4212"
        );
        let failure = query(r#"string(//testcase[@classname="xml"][@name="fails"][@line=3]/failure)"#);
        assert!(
            failure.contains("<a b=\"&\">]]>\\x01\\x1b\r\\xff") && failure.ends_with("é😀\\xe2\\x82"),
            "{failure}"
        );
        assert_eq!(query("string(//skipped/@message)"), "skipped: <later>");
        project
            .run("./t --filter=xml.passes --gtest_output=xml:out/; GTEST_OUTPUT=xml ./t --filter=xml.passes");
        for file in ["out/t.xml", "test_detail.xml"] {
            assert_eq!(xpath(project, file, "count(//testcase)"), "1");
        }
        expect(project, "./t --output=t.c/r.xml", 2, &["cannot create t.c/r.xml"]);
        expect(project, "./t --filter=xml.passes --output=/dev/full", 2, &["cannot write /dev/full"]);
    });

    suite.test("options::ctest_discovers_tests", &["gcc", "cmake", "ninja"], |project| {
        source(project, "t.c", &format!("{SETS}{AWKWARD}\nUTEST_MAIN()"));
        project.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(t C)\nenable_testing()\ninclude(GoogleTest)
             add_executable(t t.c)\ntarget_include_directories(t PRIVATE $ENV{RELINK_SOURCE}/include)
             gtest_discover_tests(t XML_OUTPUT_DIR reports)",
        );
        project.run("cmake -B build -G Ninja; ninja -C build");
        let parts = [
            "1 tests failed out of 7",
            "xml.fails (Failed)",
            "xml.skips (Skipped)",
            "math.broken (Disabled)",
        ];
        expect(project, "ctest --test-dir build", 8, &parts);
        assert!(project.read("build/reports/xml.fails.xml").contains("<failure"));
    });
}
