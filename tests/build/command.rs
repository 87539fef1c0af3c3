//! `relink build` as a wrapper: how it ends, and what it says.

use crate::projects::write_c_program;
use relink_testbed::Suite;
use std::os::unix::process::ExitStatusExt;

pub fn add(suite: &mut Suite) {
    suite.test("passes_on_the_exit_code", &[], |project| {
        assert_eq!(project.attempt("relink build -- sh -c 'exit 7'").code, Some(7));
    });

    suite.test("dies_of_the_signal_that_killed_the_build", &[], |project| {
        let ending = project.command("exec relink build -- sh -c 'kill -TERM $$'").output().unwrap();
        assert_eq!(ending.status.signal(), Some(15));
    });

    suite.test("relays_a_signal_and_waits_for_the_build", &[], |project| {
        let build = "trap 'kill $!; exit 9' TERM; sleep 20 & kill -TERM $PPID; wait";
        let outcome = project.write("build", build).attempt("relink build -- sh build");
        assert_eq!(outcome.code, Some(9));
        assert!(outcome.stderr.contains("stopped: 0 links"), "{outcome:?}");
    });

    suite.test("leaves_an_ignored_signal_ignored", &[], |project| {
        assert_eq!(project.run("trap '' HUP; relink build -- sh -c 'kill -HUP $$; echo alive'"), "alive\n");
    });

    suite.test("names_a_missing_command", &[], |project| {
        let outcome = project.attempt("relink build -- no-such-tool");
        assert_eq!(outcome.code, Some(127));
        assert!(outcome.stderr.starts_with("relink: error: cannot run no-such-tool: "), "{outcome:?}");
    });

    suite.test("ends_with_126_if_it_cannot_set_the_build_up", &[], |project| {
        let outcome = project.write("file", "").attempt("TMPDIR=$PWD/file relink build -- true");
        assert_eq!(outcome.code, Some(126), "{outcome:?}");
    });

    suite.test("counts_failed_links", &["gcc"], |project| {
        write_c_program(project);
        let said = project.fail("RELINK_LOG=log relink build -- gcc main.c");
        assert!(
            said.ends_with("relink: stopped: 1 link failed\n") && !project.path("log").exists(),
            "{said}"
        );
        let build =
            "gcc -Wl,--version; gcc main.c -Wl,--bogus; gcc -m32 -nostdlib answer.c -lmissing; gcc main.c answer.c";
        let said = project.run(&format!("relink build -- sh -c '{build}' 2>&1"));
        assert!(said.contains("finished: 3 links in") && said.ends_with(", 2 failed\n"), "{said}");
    });

    suite.test("counts_an_interrupted_link", &["gcc"], |project| {
        write_c_program(project);
        // Once the pipe opens, the link is waiting to read its script.
        let build = "ld -shared --version-script=pipe answer.o &
                     timeout 20 sh -c \"exec 3> pipe; kill $!\" || exit 0; wait $!";
        let said =
            project.write("build", build).fail("gcc -c answer.c; mkfifo pipe; relink build -- sh build");
        assert!(said.ends_with("relink: stopped: 1 link failed\n"), "{said}");
    });

    suite.test("sums_up_the_links_with_their_commonest_reasons", &[], |project| {
        let links =
            ["update:", "unchanged:", "full:a", "full:b", "full:b", "full:c", "full:d", "delegated:e"];
        let line = |link: &str| {
            let (mode, reason) = link.split_once(':').unwrap();
            format!("{{\"output\":\"x\",\"mode\":\"{mode}\",\"reason\":\"{reason}\",\"ms\":1.5}}\n")
        };
        project.write("log", links.map(line).concat());
        assert_eq!(
            project.run("relink build -- sh -c 'cat log >> $RELINK_BUILD_LOG' 2>&1"),
            "relink: finished: 8 links in 12.0 ms: 1 update, 1 unchanged, \
             5 full (2: b; 1: a; 1: c; 1: other reasons), 1 delegated (e)\n"
        );
    });

    suite.test("counts_the_links_of_a_nested_build", &["gcc"], |project| {
        write_c_program(project);
        let said = project.run("relink build -- relink build -- gcc main.c answer.c 2>&1");
        assert_eq!(said.matches("finished: 1 link in").count(), 2, "{said}");
    });

    suite.test("quiet_prints_only_warnings", &["gcc"], |project| {
        write_c_program(project);
        assert_eq!(project.run("relink build -q -- gcc main.c answer.c 2>&1; ./a.out"), "answer 41\n");
        let link = "relink build -q -- gcc main.c answer.c -Wl,--ctf-variables";
        assert_eq!(project.run(&format!("{link} 2>&1")).lines().count(), 1);
        let said = project.run(&format!("relink build -- {link} 2>&1"));
        assert!(said.matches("warning:").count() == 1 && said.contains("1 delegated"), "{said}");
    });
}
