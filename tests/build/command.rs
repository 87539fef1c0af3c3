//! `relink build` as a wrapper: how it ends, what it says, and what it hands to other linkers.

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
        let outcome = project.write("file", "").attempt("XDG_DATA_HOME=$PWD/file relink build -- true");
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

    suite.test("warns_when_the_build_chooses_another_linker", &["gcc", "ld.bfd"], |project| {
        write_c_program(project);
        let said = project.run("mkdir out; relink build -- gcc -fuse-ld=bfd main.c answer.c -o out/app 2>&1");
        assert!(said.contains("warning: no link came to Relink, yet ./out/app is new"), "{said}");
        let said = project.run("touch -d yesterday out/app; relink build -- gcc -c main.c 2>&1");
        assert!(said.contains("finished: 0 links"), "{said}");
    });

    suite.test("takes_no_copy_of_its_own_output_for_another_linkers", &["gcc"], |project| {
        write_c_program(project);
        project.run("relink build -- gcc main.c answer.c -o app");
        let said = project.run("relink build -- install -s -D app inst/bin/app 2>&1");
        assert!(said.contains("finished: 0 links"), "{said}");
    });

    suite.test("check_passes_over_a_delegated_link", &["gcc"], |project| {
        write_c_program(project.write("start.c", "void _start(void) {}\n"));
        let build = "gcc -m32 -nostdlib -static start.c -o start && gcc -g main.c answer.c";
        let said = project.run(&format!("relink build --check -- sh -c '{build}'"));
        assert!(said.contains("note: start was not checked") && said.contains("no findings"), "{said}");
    });

    suite.test("counts_the_links_of_a_nested_build", &["gcc"], |project| {
        write_c_program(project);
        let said = project.run("relink build -- relink build -- gcc main.c answer.c 2>&1");
        assert_eq!(said.matches("finished: 1 link in").count(), 2, "{said}");
    });

    suite.test("finds_another_linkers_output_in_a_large_tree", &["gcc", "ld.bfd"], |project| {
        write_c_program(project);
        project.run("mkdir -p src out/bin; touch src/{1..5000}.c; touch -d yesterday src");
        let said = project.run("relink build -- gcc -fuse-ld=bfd main.c answer.c -o out/bin/app 2>&1");
        // Not every file system counts a folder's subfolders, which lets the search pass over `src`.
        assert!(said.contains("./out/bin/app is new") || project.run("stat -c %h src") != "2\n", "{said}");
    });

    for compiler in ["gcc", "clang-22"] {
        suite.test(format!("delegates_another_cpu::{compiler}"), &[compiler], move |project| {
            project.write("start.c", "void _start(void) {}\n");
            let link = format!("{compiler} -m32 -nostdlib -static start.c -o start");
            let said = project.run(&format!("RELINK_LOG=log relink build -- {link} 2>&1"));
            assert!(said.contains("1 delegated"), "{said}");
            assert!(project.read("log").contains(r#""output":"start","mode":"delegated""#));
            assert!(project.run("readelf -h start").contains("80386"));
            assert!(project.fail(&format!("{link} -B$RELINK_LD")).contains("relink: error: "));
        });
    }

    suite.test(
        "delegates_to_the_linker_of_clangs_target",
        &["clang-22", "x86_64-w64-mingw32-gcc"],
        |project| {
            write_c_program(project);
            let link = "clang-22 --target=x86_64-w64-mingw32 main.c answer.c -o app.exe";
            assert!(project.run(&format!("relink build -- {link} 2>&1")).contains("1 delegated"));
            assert_eq!(project.run("head -c2 app.exe"), "MZ");
        },
    );

    suite.test("delegates_to_the_linker_that_rustc_was_given", &["rustc", "gcc"], |project| {
        project.write("own/ld.gold", "#!/bin/sh\ntouch chosen\n").write("main.rs", "fn main() {}");
        let flags = "-Clink-arg=-m32 -Clink-arg=-Bown -Clink-arg=-fuse-ld=gold";
        project
            .run(&format!("chmod +x own/*; RELINK_LOG=log relink build -- rustc {flags} main.rs; ls chosen"));
        assert!(project.read("log").contains("delegated"));
    });

    suite.test("lets_clang_take_files_after_two_dashes", &["clang-22", "clang-cl-22"], |project| {
        write_c_program(project);
        project.run("relink build -- clang-22 -Werror -c -- main.c");
        project.run("relink build -- clang-cl-22 /WX -Werror=unknown-argument /c -- answer.c");
        let said = project.run("relink build -- clang-22 -o app -- main.o answer.c 2>&1; ./app");
        assert!(said.contains("finished: 1 link in") && said.contains("answer 41"), "{said}");
    });

    suite.test("overrides_the_linker_that_rustc_gives_clang", &["rustc", "clang-22"], |project| {
        project.write("main.rs", "fn main() {}");
        for choice in ["-fuse-ld=bfd", "--ld-path=/bin/false"] {
            let build = format!("relink build -- rustc -Clinker=clang-22 -Clink-arg={choice} main.rs 2>&1");
            assert!(project.run(&build).contains("finished: 1 link in"));
        }
    });

    suite.test("adds_no_warning_to_clang", &["clang-22", "clang-cl-22"], |project| {
        project.write("a.c", "int a;\n").write("b.s", "nop\n");
        let compile = "clang-22 -Werror -c a.c b.s && clang-22 -Werror -E a.c && clang-cl-22 /WX /c a.c";
        project.run(&format!("relink build -- sh -c '{compile}'"));
    });
}
