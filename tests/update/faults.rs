//! Links that are killed, or that run out of space, at every step.

use crate::build::{Build, SETTLE, update_options};
use crate::harness::*;
use crate::reasons::INTERRUPTED;
use crate::toolchains::*;
use std::collections::BTreeMap;
use std::process::Command;

/// The calls that change a file or a folder. `?` lets strace pass over those that a processor lacks.
const WRITES: &str = "write,pwrite64,writev,pwritev,pwritev2,copy_file_range,sendfile,ftruncate,fallocate,\
    ?rename,renameat,renameat2,?link,linkat,?unlink,unlinkat,?mkdir,mkdirat,?chmod,fchmod,fchmodat,utimensat,\
    fsync,fdatasync,msync";

/// The next test is ignored where mounting is not allowed.
pub fn mounting(cases: &mut Cases) -> &mut Cases {
    let probe = Command::new("unshare").args(["--mount", "true"]).output();
    cases.ignored_unless(probe.is_ok_and(|probe| probe.status.success()))
}

/// A library so small that hundreds of links take little time. `link N` makes version N of it.
fn small_library(case: &Case) -> String {
    for version in 1..=4 {
        let filler = "sink++; ".repeat(version * 20);
        case.write(
            &format!("{version}.c"),
            format!("int sink; int value(void) {{ {filler} return {version}; }}"),
        );
    }
    case.write("main.c", "int value(void); int main(void) { return value(); }");
    case.run(
        "mkdir out; cc -g -fPIC -c [1-4].c; $triple-gcc -shared 1.o -o out/app; $triple-gcc main.c out/app -o launcher",
    );
    format!(
        r#"link() {{ cp $1.o a.o; RELINK_LOG=$LOG "${{@:2}}" $RELINK_LD/ld -shared --build-id --threads=1 {} a.o -o out/app; }}
        version() {{ if [[ -e out/app ]]; then run ./launcher || echo $?; else echo absent; fi; }}
        settle() {{ {SETTLE}; }}
        rm -rf out $RELINK_STATE_DIR; mkdir out
        "#,
        update_options().join(" ")
    )
}

/// Injects `fault` at each write of the link that follows `history`, in the linker or in its child.
fn at_every_write(case: &Case, history: &str, fault: &str) {
    let start = small_library(case) + history;
    let trace = case.run(&format!("{start}; link 3 strace -f -qq -y -o trace -e trace={WRITES}; cat trace"));
    // strace counts the calls of each process apart, and strikes in each that gets so far.
    let mut counts = BTreeMap::new();
    for line in trace.lines() {
        if let Some((process_and_call, _)) = line.split_once('(').filter(|_| !line.contains("resumed>")) {
            let (process, call) = process_and_call.split_once(' ').unwrap();
            *counts.entry((call.trim(), process)).or_insert(0) += 1;
        }
    }
    let mut steps: Vec<_> =
        counts.iter().flat_map(|((call, _), &count)| (1..=count).map(move |n| (*call, n))).collect();
    steps.sort_unstable();
    steps.dedup();
    assert!(steps.len() > 2, "{trace}");
    for (call, number) in steps {
        let result = case.run(&format!(
            "{start}; version
            link 3 strace -f -qq -o trace -e trace={call} -e inject={call}:{fault}:when={number} 2>errors \
            && echo linked || echo failed; version
            link 4; version; link 1; version; LOG=log link 2; version; ls -A out"
        ));
        let [old, ending, left, later @ ..] = &result.lines().collect::<Vec<_>>()[..] else {
            panic!("{result}")
        };
        let context = format!("{call} number {number}\n{}", case.project.read("errors"));
        assert!(
            *left == "3" || *ending == "failed" && [*old, "absent"].contains(left),
            "{left} after {context}"
        );
        assert_eq!(later, ["4", "1", "2", "app"], "after {context}");
        check(&context, &["!panicked"]);
        case.assert_linked(&[Update]);
    }
}

pub fn add(cases: &mut Cases) {
    const HISTORIES: &[Variant] = &[
        ("first_link", "true"),
        ("first_update", "link 1; settle"),
        ("later_update", "link 1; link 2; settle"),
        ("update_from_the_spare", "link 1; settle; rm out/app"),
    ];
    cases.unlike(&["bfd", "lld"]).needs("strace").each("killed", HISTORIES, |case| {
        at_every_write(case, case.flags, "signal=KILL");
    });
    cases.unlike(&["bfd", "lld"]).needs("strace").each("no_space", HISTORIES, |case| {
        at_every_write(case, case.flags, "error=ENOSPC");
    });
    mounting(cases).unlike(&["bfd", "lld"]).each("the_disk_fills", &[GCC], |case| {
        let mut build = Build::new(case, "a.o");
        build.mount("-t tmpfs -o size=32m tmpfs").version(1).links_first("1");
        let mut failures = 0;
        for (version, kilobytes_left) in (2..).step_by(2).zip([0, 16, 256, 2048]) {
            // With the old output in sight of others, the update needs room for a new one.
            build
                .then(&format!("ln out/app out/seen{version}"))
                .version(version)
                .updates(&version.to_string());
            build.settle().then(&format!("ln out/app out/also{version}")).version(version + 1);
            let result = build.run(&format!(
                "cat /dev/zero > out/ballast || truncate -s -{kilobytes_left}K out/ballast
                {} 2>&1 || echo failed; {SETTLE}; rm out/ballast
                if [[ -e out/app ]]; then run out/app; fi",
                build.link()
            ));
            if let Some((message, left)) = result.split_once("failed\n") {
                failures += 1;
                check(message, &["No space left", "!panicked", "!signal"]);
                assert!(["", &version.to_string()].contains(&left), "{result}");
            } else {
                assert!(result.ends_with(&(version + 1).to_string()), "{result}");
            }
            build.links(&[Update, Unchanged, INTERRUPTED], &(version + 1).to_string());
            build.then("rm out/seen* out/also*");
        }
        assert!(failures > 0, "the disk never filled");
    });
}
