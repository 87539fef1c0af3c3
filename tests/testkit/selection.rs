//! `relink test`: which modules and tests run, and in what order.

use crate::options::{FILTERS, SETS};
use crate::{expect, library, program, verdicts};
use relink_testbed::{Project, Suite};

fn passed(project: &Project, arguments: &str) -> String {
    let printed = project.run(&format!("relink test -v -j1 {arguments}"));
    let lines = printed.lines().filter(|line| line.starts_with("PASS"));
    Vec::from_iter(lines.filter_map(|line| line.rsplit(' ').next())).join(" ")
}

pub fn add(suite: &mut Suite) {
    suite.test("selection::filters_shards_and_order", &["gcc"], |project| {
        program(project, "t.c", SETS);
        for (filter, names) in FILTERS {
            assert_eq!(passed(project, &format!("t --filter '{filter}'")), *names, "{filter}");
        }
        assert_eq!(project.run("relink test t --list -f io.slow -f math.adds"), "math.adds\nio.slow\n");
        expect(
            project,
            "GTEST_FILTER=x GTEST_SHARD_INDEX=5 relink test t",
            0,
            &["4 passed, 0 failed, 2 skipped"],
        );
        expect(project, "relink test t --run-disabled", 1, &["5 passed, 1 failed, 0 skipped"]);
        let shards =
            [1, 2, 3].map(|number| passed(project, &format!("t -f '-*DISABLED*' --shard {number}/3")));
        assert_eq!(shards, ["math.adds io.slow", "math.slow", "io.reads"]);
        assert_eq!(passed(project, "t -f 'io.*' --repeat 2"), "io.reads io.slow io.reads io.slow");
        let orders = Vec::from_iter((0..5).map(|seed| passed(project, &format!("t --shuffle={seed}"))));
        assert!(
            orders.iter().all(|order| order.len() == FILTERS[0].1.len())
                && orders.iter().any(|order| *order != orders[0])
        );
        assert_eq!(passed(project, "t --shuffle=3"), orders[3]);
        expect(project, "relink test --shuffle t", 0, &["Shuffled with --shuffle="]);
    });

    suite.test("selection::fail_fast_and_rerun", &["gcc"], |project| {
        let text = "\nUTEST(a, ok) {}\nUTEST(a, x) { ASSERT_TRUE(getenv(\"X\")); }\nUTEST(a, y) { ASSERT_TRUE(getenv(\"Y\")); }";
        program(project, "t.c", text);
        expect(project, "relink test t -j1 --fail-fast", 1, &["1 not run\n1 passed, 1 failed"]);
        expect(project, "relink test t -f a.y", 1, &["0 passed, 1 failed"]);
        expect(project, "X=1 relink test t --rerun-failed", 1, &["1 passed, 1 failed"]);
        expect(project, "Y=1 relink test . --rerun-failed", 0, &["1 passed, 0 failed"]);
        expect(project, "relink test t --rerun-failed", 2, &["none of these tests failed"]);
    });

    suite.test("selection::what_was_slow_starts_first", &["gcc"], |project| {
        // With two jobs, the slow test starts after the others unless it is among the first two.
        let text = r#"
static void wait_for_slow(void) { while (getenv("AGAIN") && access("started", F_OK)) usleep(1000); }
UTEST(a, one) { wait_for_slow(); }
UTEST(a, two) { wait_for_slow(); }
UTEST(a, slow) { fclose(fopen("started", "w")); if (!getenv("AGAIN")) sleep(1); }"#;
        program(project, "t.c", text);
        project.run("relink test t -f a.slow; rm started");
        expect(project, "AGAIN=1 relink test -j2 t --json r.json", 0, &["3 passed"]);
        assert_eq!(project.run("grep -o '\"a\\.[a-z]*' r.json"), "\"a.one\n\"a.two\n\"a.slow\n");
    });

    suite.test("selection::the_record_is_a_private_cache", &["gcc"], |project| {
        program(project, "t.c", "\nUTEST(a, ok) {}\nUTEST(a, x) { ASSERT_TRUE(getenv(\"X\")); }");
        let with_state = |script: &str| format!("export RELINK_STATE_DIR=../state; {script}");
        expect(project, &with_state("relink test t"), 1, &[]);
        assert_eq!(
            project.run("ls -A; stat -c %a ../state/tests; ls ../state/tests | wc -l"),
            "t\nt.c\n700\n1\n"
        );
        assert_eq!(project.run(&with_state("relink test $PWD/t --rerun-failed --list")), "a.x\n");

        let damage =
            "for file in ../state/tests/*; do echo '[\"a' > $file; done; relink test t --rerun-failed";
        expect(project, &with_state(damage), 2, &["none of these tests failed"]);
        expect(
            project,
            &with_state("touch -d '-31 days' ../state/tests/$(printf %032d.json 0); relink test t"),
            1,
            &[],
        );
        assert_eq!(project.run("ls ../state/tests | wc -l"), "1\n");

        expect(
            project,
            "RELINK_STATE_DIR=t.c/state relink test t",
            1,
            &["warning: cannot record", "1 failed"],
        );
        let printed = expect(project, "X=1 RELINK_STATE_DIR=t.c/state relink test t", 0, &[]);
        assert_eq!(printed, "2 passed, 0 failed, 0 skipped\n");
    });

    suite.test("selection::a_folder_runs_only_what_holds_tests", &["gcc"], |project| {
        program(project, "one.c", "\nUTEST(in, program) {}");
        library(project, "two.c", "\nUTEST(in, library) {}", "-s");
        project.write("tool.c", "#include <stdio.h>\nint main(void) { fopen(\"ran\", \"w\"); }");
        project.run(
            "mkdir -p d/deep d/.hidden; mv one d/deep; mv two.so d; cp d/two.so d/.hidden; ln -s two.so d/zwei.so
             ln -s .. d/deep/loop; ln -s nowhere d/broken; mkfifo -m 755 d/pipe; ln -s $(which relink) d/relink
             objcopy --only-keep-debug d/two.so d/two.debug; objcopy --only-keep-debug d/deep/one d/one.debug
             gcc tool.c -o d/tool; gcc -shared -fPIC tool.c -o d/plain.so
             printf '#!/bin/sh\\ntouch ran' > d/script; chmod +x d/script",
        );
        assert_eq!(project.run("relink test d d/two.so --list"), "d/deep/one\tin.program\nd/two.so\tin.library\n");
        expect(project, "relink test d", 0, &["2 passed, 0 failed, 0 skipped", "of tests: d/script, d/tool\n"]);
        assert!(!project.path("ran").exists());
    });

    suite.test("selection::a_test_program_is_never_passed_over_in_silence", &["gcc"], |project| {
        program(project, "t.c", "\nUTEST(a, b) {}");
        project.write("other.c", "#include <stdio.h>\nint main(void) { puts(\"[==========] Running\"); return 3; }");
        project.run("gcc other.c -o other; for name in io_test IoTests latest run_tests.sh; do cp /bin/true $name; done");
        let parts = [
            "./IoTests was not run, but looks like a test program: it is named like one",
            "./io_test was not run",
            "./other was not run, but looks like a test program: it uses a framework",
            "hint: --whole",
            "of tests: ./latest, ./run_tests.sh\n",
            "1 passed, 0 failed",
        ];
        expect(project, "relink test .", 2, &parts);
        let expected = "io_test: passed\nother: unmet\na.b: passed\n";
        assert_eq!(verdicts(project, ". --whole '*_test' --whole other --exclude 'Io*'", 1), expected);
        assert_eq!(verdicts(project, "t --whole t", 0), "t: passed\n");
    });

    suite.test("selection::could_not_run", &["gcc"], |project| {
        program(project, "t.c", SETS);
        program(project, "empty.c", "");
        program(project, "early.c", "\n__attribute__((constructor)) void early(void) { fputs(\"no config\", stderr); abort(); }");
        project.run("mkdir none; head -c 200 t > cut; chmod +x cut; printf '#!/bin/sh\\nsleep 99' > hangs; chmod +x hangs");
        for (arguments, part) in [
            ("missing", "cannot read missing: No such file"),
            ("t.c", "t.c is not a program or a shared library"),
            ("cut", "cannot read cut"),
            ("none", "none holds no test program"),
            ("empty", "empty: it holds no tests"),
            ("hangs --timeout 0.1", "hangs: timed out"),
            ("early t", "early: killed by SIGABRT before it offered any test\n    no config"),
            ("early t", "4 passed, 1 failed"),
            ("t -f maths", "none of the 6 tests matches maths"),
            ("t -f '*dials'", "all are disabled"),
            ("t --shard 7/7", "shard 7/7 gets none"),
            ("t --shard 0/2", "N from 1 to TOTAL"),
            ("t --timeout=-1", "negative"),
            ("t --junit t.c/r.xml", "cannot create t.c/r.xml"),
            ("t --debug a.b", "no test is named a.b"),
        ] {
            expect(project, &format!("relink test {arguments}"), 2, &[part]);
        }
    });
}
