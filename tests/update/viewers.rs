//! No file that someone else can see ever changes.
//!
//! Each test makes several updates, since a file that is passed over once might be reused later.

use crate::build::Build;
use crate::cache::state_elsewhere;
use crate::faults::mounting;
use crate::harness::*;
use crate::toolchains::*;

/// Starts `watcher` on each new output. All of them must still see their own at the end.
fn watch(build: &mut Build, watcher: &str) {
    build.version(1).links_first("1");
    let mut watchers = Vec::new();
    for version in 2..=4 {
        watchers.push(build.settle().start(watcher));
        build.version(version).updates(&version.to_string());
    }
    let seen: Vec<_> = watchers.into_iter().map(|watcher| watcher.finish().trim().to_owned()).collect();
    assert_eq!(seen, ["1", "2", "3"]);
    build.version(5).updates("5");
}

fn running(build: &mut Build) {
    watch(build, &format!("run {} wait", build.program()));
}

fn hard_linked(build: &mut Build) {
    watch(build, r#"ln out/app out/$$; cp out/app $$; echo ready; cat; cmp out/$$ $$; run out/$$"#);
}

fn in_a_debugger(build: &mut Build) {
    watch(build, "gdb -nx -batch out/app -ex 'shell echo ready; cat' -ex 'output version'");
}

fn on_overlay<'a>(case: &'a Case) -> Build<'a> {
    let mut build = Build::new(case, "a.o");
    // The layers are on a tmpfs, since the test's folder may itself be on an overlay.
    build.mount(
        "-t tmpfs tmpfs out; mkdir out/lower out/upper out/work
        mount -t overlay overlay -o lowerdir=out/lower,upperdir=out/upper,workdir=out/work",
    );
    build.shows("stat -f -c %T out", &["overlay"]);
    build
}

pub fn add(cases: &mut Cases) {
    cases.each("running", &[GCC, GCC_SHARED], |case| running(&mut Build::new(case, "a.o")));
    cases.each("hard_linked", &[GCC], |case| hard_linked(&mut Build::new(case, "a.o")));
    cases
        .native()
        .needs("gdb")
        .each("in_a_debugger", &[GCC], |case| in_a_debugger(&mut Build::new(case, "a.o")));
    cases.each("running_with_the_state_elsewhere", &[GCC, GCC_SHARED], |case| {
        let _state = state_elsewhere(case);
        running(&mut Build::new(case, "a.o"));
    });
    cases.each("an_unchanged_link_leaves_the_old_file_alone", &[GCC], |case| {
        let mut build = Build::started(case);
        for keep in ["mv", "ln"] {
            let describe = "stat -c '%i %y' kept; cksum kept";
            let before = build.run(&format!("rm -f kept; {keep} out/app kept; {describe}"));
            assert_eq!(build.links(&[Unchanged], "1").then("$triple-strip out/app").run(describe), before);
            build.links(&[Unchanged], "1");
        }
    });
    mounting(cases).each("running_on_overlayfs", &[GCC, GCC_SHARED], |case| running(&mut on_overlay(case)));
    mounting(cases).each("hard_linked_on_overlayfs", &[GCC], |case| hard_linked(&mut on_overlay(case)));
    mounting(cases).native().needs("gdb").each("in_a_debugger_on_overlayfs", &[GCC], |case| {
        in_a_debugger(&mut on_overlay(case));
    });
}
