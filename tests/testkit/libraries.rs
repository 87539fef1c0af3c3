//! `relink test` on test libraries, and under gdb.

use crate::{INCLUDE, expect, library, program, source};
use relink_testbed::Suite;

const USES_ANSWER: &str = "
int answer(int);
UTEST(code, answers) { ASSERT_EQ(answer(1), 42); }
UTEST(code, throws) { throw 1; }
struct row { size_t index; };
UTEST_I_SETUP(row) { utest_fixture->index = utest_index; }
UTEST_I_TEARDOWN(row) {}
UTEST_I(row, each, 3) { ASSERT_NE(utest_fixture->index, 1); }";

/// Its own test must not run again with every library.
const ANSWER: &str = "\nint answer(int) { return 42; }\nUTEST(not, mine) { abort(); }";

const RESULTS: [&str; 3] = ["3 passed, 2 failed", "uncaught exception", "row.each/1: a check failed"];

const FAULTS: &str = "
UTEST(memory, is_fine) { free(malloc(1)); }
UTEST(memory, overflows) { char *volatile block = (char *)malloc(1); block[1] = 0; }
UTEST(memory, leaks) { for (int i = 0; i < 9; i++) { void *volatile block = malloc(77); (void)block; } }
UTEST(memory, throws) { ASSERT_EXCEPTION(throw 1, int); }";

pub fn add(suite: &mut Suite) {
    suite.test("libraries::with_supplies_the_code", &["g++"], |project| {
        library(project, "t.cc", USES_ANSWER, "-O2 -fvisibility=hidden -Wl,--gc-sections -s");
        library(project, "code.cc", ANSWER, "");
        expect(project, "relink test --with code.so .", 1, &RESULTS);
        expect(project, "relink test t.so", 2, &["undefined symbol: answer(int)"]);
        expect(project, "relink test --with nowhere.so t.so", 2, &["nowhere.so"]);
    });

    suite.test("libraries::a_driver_supplies_the_code", &["g++"], |project| {
        library(project, "t.cc", USES_ANSWER, "");
        program(project, "closed.cc", ANSWER);
        project.run(&format!("g++ {INCLUDE} -rdynamic closed.cc -o driver"));
        expect(project, "mkdir d; cp driver t.so d; relink test --driver d/driver d", 1, &RESULTS);
        expect(project, "relink test --driver closed t.so", 2, &["undefined symbol", "-rdynamic"]);
        expect(project, "relink test --driver /bin/true t.so", 2, &["before it offered any test"]);
    });

    suite.test("libraries::loaded_once_and_forked", &["gcc"], |project| {
        let text = "\n__attribute__((constructor)) void load(void) { system(\"echo loaded >> log\"); }\nUTEST(a, b) {}";
        library(project, "t.c", text, "");
        let printed = project.run("relink test -j1 --repeat 50 t.so; cat log");
        assert_eq!(printed, "50 passed, 0 failed, 0 skipped\nloaded\n");
    });

    suite.test("libraries::a_program_runs_its_libraries_tests", &["gcc"], |project| {
        library(project, "part.c", "\nUTEST(part, fails) { ASSERT_EQ(1, 2); }", "-fvisibility=hidden");
        source(project, "t.c", "\nUTEST(own, passes) {}\nUTEST_MAIN()");
        project.run(&format!("gcc {INCLUDE} t.c -Wl,--no-as-needed $PWD/part.so -o t"));
        expect(project, "./t --output=r.xml", 1, &["1 passed, 1 failed"]);
        assert!(project.read("r.xml").contains("ASSERT_EQ(1, 2)"));
        expect(project, "relink test t", 1, &["1 passed, 1 failed"]);
    });

    for compiler in ["g++", "clang++-22"] {
        suite.test(format!("libraries::sanitized::{compiler}"), &[compiler], move |project| {
            source(project, "t.cc", FAULTS);
            project.run(&format!("{compiler} -fsanitize=address {INCLUDE} -shared -fPIC t.cc -o t.so"));
            let parts = [
                "2 passed, 2 failed",
                "heap-buffer-overflow",
                "memory.leaks: exited with code 1 after its end",
            ];
            expect(project, "ASAN_OPTIONS=symbolize=0 relink test t.so", 1, &parts);
        });
    }

    suite.test("libraries::sanitized::leaks_alone", &["g++"], |project| {
        library(project, "t.cc", FAULTS, "-fsanitize=leak");
        let script = "LSAN_OPTIONS=symbolize=0 relink test t.so -f -memory.overflows";
        expect(
            project,
            script,
            1,
            &["2 passed, 1 failed", "memory.leaks: exited with code 23 after its end"],
        );
    });

    for (name, arguments) in [("program", "t"), ("library", "t.so"), ("driver", "--driver driver t.so")] {
        suite.test(format!("libraries::debug_stops_at_the_test::{name}"), &["gcc", "gdb"], move |project| {
            let text = "
struct row { size_t index; };
UTEST_I_SETUP(row) { utest_fixture->index = utest_index * 11; }
UTEST_I_TEARDOWN(row) {}
UTEST_I(row, each, 3) {
    int doubled = utest_fixture->index * 2;
    printf(\"<%d>\", doubled);
}";
            library(project, "t.c", text, "-g");
            source(project, "main.c", "\nUTEST_MAIN()");
            project.run(&format!("gcc {INCLUDE} -c main.c; gcc main.o -o driver; gcc -g {INCLUDE} main.o t.c -o t"));
            let script = format!("printf 'break t.c:7\\ncontinue\\nprint doubled\\ncontinue\\n' | relink test --debug row.each/2 {arguments}");
            let printed = expect(project, &script, 0, &["utest_row_x_each", "t.c:6", "$1 = 44", "<44>", "exited normally"]);
            assert!(!printed.contains("<22>"), "{printed}");
        });
    }
}
