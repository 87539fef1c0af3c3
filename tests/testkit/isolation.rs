//! `relink test`: whatever one test does, the others run, and nothing is left behind.

use crate::options::AWKWARD;
use crate::{INCLUDE, expect, library, program, source, xpath};
use relink_testbed::Suite;

const MISHAPS: &str = r#"
#include <signal.h>
static int shared;
UTEST(bad, crashes) { shared = 1; printf("last words"); raise(SIGSEGV); }
UTEST(bad, exits) { exit(0); }
UTEST(bad, fails) { shared = 1; fputs("to stderr\n", stderr); ASSERT_EQ(1, 2); }
UTEST(bad, breaks_pipe) { raise(SIGPIPE); }
UTEST(bad, kills_group) { kill(0, SIGKILL); }
UTEST(bad, closes_all) { closefrom(3); }
UTEST(good, is_alone) { puts("quiet"); ASSERT_EQ(shared, 0); ASSERT_EQ(getchar(), EOF); ASSERT_FALSE(getenv("RELINK_TEST_CHANNEL")); }
UTEST(good, skips) { UTEST_SKIP("no"); }
UTEST(slow, hangs) { puts("waiting"); signal(SIGTERM, SIG_IGN); for (;;) pause(); }
UTEST(slow, floods) { for (;;) printf("%9999d\n", 1); }"#;

/// Each process holds a lock on the file `alive` for as long as it lives.
const LINGERS: &str = r#"
#include <fcntl.h>
#include <sys/file.h>
UTEST(a, passes) {}
UTEST(a, lingers) {
    flock(open("alive", O_CREAT | O_RDONLY, 0666), LOCK_SH);
    if (!fork()) {
        if (getenv("DAEMON")) setsid();
        fclose(fopen("started", "w"));
    }
    sleep(100);
}"#;

const TEMPORARY: &str = r#"
static void litter(int *utest_result) {
    ASSERT_STREQ(getenv("TMPDIR"), getenv("TEST_TMPDIR"));
    ASSERT_EQ(system("echo $TMPDIR >> folders && cd $TMPDIR && ! ls -A | grep . && mkdir -p a/b && chmod 0 a"), 0);
}
UTEST(a, passes) { litter(utest_result); }
UTEST(a, crashes) { litter(utest_result); if (!*utest_result) abort(); }"#;

pub fn add(suite: &mut Suite) {
    for (name, path) in [("program", "t"), ("library", "t.so"), ("no_fork", "t --no-fork")] {
        suite.test(format!("isolation::a_mishap_fails_one_test::{name}"), &["gcc"], move |project| {
            if name == "library" {
                library(project, "t.c", MISHAPS, "")
            } else {
                program(project, "t.c", MISHAPS)
            }
            let parts = [
                "bad.crashes: killed by SIGSEGV\n    last words\n",
                "bad.exits: exited with code 0 before its end\n",
                "bad.fails: a check failed\n    to stderr\n    t.c:6: failed: ASSERT_EQ(1, 2)\n",
                "bad.breaks_pipe: killed by SIGPIPE",
                "bad.kills_group: killed by SIGKILL",
                "the test closed the descriptor",
            ];
            let printed =
                expect(project, &format!("echo typed | relink test -j1 {path} -f '-slow.*'"), 1, &parts);
            assert!(
                printed.ends_with("\n1 passed, 6 failed, 1 skipped\n") && !printed.contains("quiet"),
                "{printed}"
            );
            let parts = [
                "slow.hangs: timed out after 1 s\n    waiting\n",
                "bytes of output left out",
                "0 passed, 2 failed",
            ];
            let printed =
                expect(project, &format!("relink test -j2 --timeout 1 {path} -f 'slow.*'"), 1, &parts);
            assert!(printed.len() < 1 << 20);
        });
    }

    for (name, arguments) in
        [("program", "t"), ("library", "t.so"), ("no_fork", "t --no-fork"), ("flags", "t --runner env")]
    {
        suite.test(
            format!("isolation::each_test_has_an_empty_temporary_folder::{name}"),
            &["gcc"],
            move |project| {
                program(project, "t.c", TEMPORARY);
                library(project, "t.c", TEMPORARY, "");
                let script = format!("mkdir tmp; TEST_TMPDIR=tmp/ relink test -j2 --repeat 3 {arguments}");
                expect(project, &script, 1, &["3 passed, 3 failed", "a.crashes: killed by SIGABRT"]);
                assert_eq!(project.run("sort -u folders | grep -c \"^$PWD/tmp/.\"; ls -A tmp"), "6\n");
            },
        );
    }

    suite.test("isolation::tests_run_at_once", &["gcc"], |project| {
        // Opening a named pipe waits for its other end.
        program(
            project,
            "t.c",
            "\nUTEST(a, reads) { fopen(\"pipe\", \"r\"); }\nUTEST(a, writes) { fopen(\"pipe\", \"w\"); }",
        );
        expect(project, "mkfifo pipe; relink test -j2 t", 0, &["2 passed, 0 failed, 0 skipped"]);
    });

    suite.test("isolation::main_runs_once_unless_it_starts_threads", &["gcc"], |project| {
        let text = r#"
#include <pthread.h>
static int requests[2], replies[2], has_worker;
static void *work(void *unused) { char c; while (read(requests[0], &c, 1)) write(replies[1], &c, 1); return 0; }
static pid_t owner;
static void ask(int *utest_result) {
    char c;
    ASSERT_EQ(getpid() == owner, has_worker);
    if (has_worker) write(requests[1], "x", 1), read(replies[0], &c, 1);
}
UTEST(a, one) { ask(utest_result); }
UTEST(a, two) { ask(utest_result); }
static void clean_up(void) { system("printf down, >> log"); }
int main(int argc, char **argv) {
    pthread_t thread;
    owner = getpid(); pipe(requests); pipe(replies); system("printf up, >> log"); atexit(clean_up);
    if ((has_worker = argc > 1)) pthread_create(&thread, 0, work, 0);
    return utest_main(argc, argv) + (getenv("BAD_END") ? 3 : 0);
}"#;
        source(project, "t.c", text);
        project.run(&format!("gcc {INCLUDE} t.c -o t"));
        assert_eq!(project.run("relink test -j1 t; cat log; rm log"), "2 passed, 0 failed, 0 skipped\nup,down,");
        assert_eq!(project.run("relink test -j1 t -- threads; cat log"), "2 passed, 0 failed, 0 skipped\nup,down,up,down,");
        expect(project, "BAD_END=1 relink test -j1 t", 1, &["t (shutdown): exited with code 3"]);
    });

    suite.test("isolation::each_job_takes_a_library_of_its_own", &["gcc"], |project| {
        // The last tests wait for each other, so both jobs stay busy until none is left to share.
        let text = r#"
__attribute__((constructor)) static void load(void) { system("echo loaded >> log"); }
UTEST(a, first) {}
UTEST(a, last) { fopen("pipe", MODE); }"#;
        library(project, "reads.c", text, r#"'-DMODE="r"'"#);
        library(project, "writes.c", text, r#"'-DMODE="w"'"#);
        let printed = project.run("mkfifo pipe; relink test -j2 .; cat log");
        assert_eq!(printed, "4 passed, 0 failed, 0 skipped\nloaded\nloaded\n");
    });

    suite.test("isolation::coverage_is_written", &["gcc", "gcov"], |project| {
        source(project, "t.c", "\nUTEST(a, b) {\nputs(\"reached\");\n}\nUTEST_MAIN()");
        project.run(&format!("gcc --coverage {INCLUDE} t.c -o t; relink test --repeat 3 t"));
        expect(project, "gcov -t t.c", 0, &[" 3:    3:puts(\"reached\")"]);
    });

    for (signal, code, variable) in [("INT", 130, "DAEMON=1"), ("TERM", 143, "DAEMON=1"), ("KILL", 137, "")] {
        suite.test(format!("isolation::no_process_outlives::{signal}"), &["gcc", "flock"], move |project| {
            program(project, "t.c", LINGERS);
            let script = format!(
                "{variable} relink test -j1 t > out & runner=$!
                 until test -e started; do kill -0 $runner; sleep 0.02; done
                 kill -{signal} $runner; wait $runner || echo code $?; flock --timeout 20 alive cat out"
            );
            let printed = expect(project, &script, 0, &[&format!("code {code}")]);
            assert_eq!(
                printed.contains("Interrupted: 1 not run\n1 passed, 0 failed"),
                signal != "KILL",
                "{printed}"
            );
        });
    }

    suite.test("isolation::reports", &["gcc", "xmllint", "python3"], |project| {
        program(project, "t.c", &format!("{AWKWARD}\nUTEST(xml, aborts) {{ putchar(0); abort(); }}"));
        expect(project, "mv t 'a&\"b'; relink test . --junit out/r.xml --json r.json", 1, &[]);
        let query = |query| xpath(project, "out/r.xml", query);
        let totals = "concat(//testsuite/@name, //testsuite/@tests, //@failures, //@errors, //@skipped)";
        assert_eq!(query(totals), "./a&\"b4111");
        assert_eq!(query(r#"concat(//testcase[@name="aborts"]/error/@message, //error)"#), "killed by SIGABRT\\x00");
        assert!(query("string(//failure)").contains("<a b=\"&\">]]>\\x01"));
        let read = r#"import json; r = json.load(open("r.json")); t = r["tests"]
print(r["passed"], r["failed"], r["skipped"], t[1]["file"], t[1]["line"], "\U0001f600" in t[1]["output"], *(x["cause"] for x in t))"#;
        assert_eq!(project.run(&format!("python3 -c '{read}'")), "1 2 1 t.c 3 True passed assertion skipped signal\n");
    });

    suite.test("isolation::progress_bar_only_on_a_terminal", &["gcc", "script"], |project| {
        program(project, "t.c", "\nUTEST(a, waits) { usleep(200000); }");
        expect(
            project,
            "TERM=xterm script -qec 'stty cols 80 rows 24; relink test t' /dev/null",
            0,
            &["Testing", " 0/1 "],
        );
        assert_eq!(expect(project, "relink test t", 0, &[]), "1 passed, 0 failed, 0 skipped\n");
    });
}
