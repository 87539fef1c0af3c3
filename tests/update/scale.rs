//! Links of enough inputs to fork and use threads, which keep part of their state after the build goes on.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::{GCC, Toolchains};

/// `units SIZE NUMBER FIRST LAST` assembles objects whose constants start with that number.
const UNITS: &str = r#"units() {
    for unit in $(seq $3 $4); do
        printf '.section .note.GNU-stack\n.section .rodata\n.globl unit%d\nunit%d: .long %d\n.zero %d\n' \
            $unit $unit $2 $1 | $triple-as -o unit$unit.o
    done
}"#;

/// A program that prints the sum of the first and last units' numbers.
fn started<'a>(case: &'a Case) -> Build<'a> {
    let mut build = Build::new(case, "a.o $(seq -f unit%g.o 200)");
    build.write("a.c", "extern const int unit1, unit200; int value(void) { return unit1 + unit200; }");
    build.then(UNITS).then("units 8000 1 1 200").links_first("2");
    build
}

/// Verifying would have the link do all its chores at once.
fn unverified_link(build: &Build) -> String {
    build.link().replace(" -Wl,--verify-update", "")
}

#[track_caller]
fn links_unverified(build: &mut Build, edit: &str, mode: Mode, expected: &str) {
    let link = unverified_link(build);
    // Only an input that is older than the link can be hashed afterwards.
    build.then(UNITS).then(edit).then("sleep 0.02").then(&link).prints(expected);
    build.case.assert_linked(&[mode]);
}

pub fn add(cases: &mut Cases) {
    cases.with("neighbours_grow_by_more_than_the_reserve_could_move", &[GCC], |case| {
        started(case).then(UNITS).then("units 8100 2 1 200").updates("4");
    });
    cases.with("an_input_is_emptied_while_the_chores_are_done", &[GCC], |case| {
        let mut build = started(case);
        // A large section that is left out of the link, and that takes a while to hash.
        let pad = "truncate -s 32M zeros; $triple-objcopy --add-section .note.GNU-padding=zeros unit1.o; sleep 0.02";
        let link = unverified_link(&build);
        build.then(UNITS).then("units 9000 2 1 1").then(pad).then(&link).then(": > unit1.o").prints("3");
        build.then(UNITS).then("units 9000 3 1 1").updates("4");
    });
    cases.unlike(&["bfd", "lld"]).with("a_script_names_the_output_format", &[GCC], |case| {
        let mut build = started(case);
        build.write("raw.ld", "OUTPUT_FORMAT(binary)");
        let link = "RELINK_LOG=log timeout 60 $RELINK_LD/ld --incremental unit*.o raw.ld -e0 -o out/app";
        build.settle().then(link).shows("stat -c %s out/app", &["1600800"]);
        case.assert_linked(&[Full("a memory image (--oformat) cannot be updated")]);
    });
    cases.with("chores_are_done_after_the_link", &[GCC], |case| {
        let mut build = started(case);
        links_unverified(&mut build, "units 9000 2 1 1", Update, "3");
        links_unverified(&mut build, "units 9000 2 1 1", Unchanged, "3");
        links_unverified(&mut build, "units 9000 3 1 1", Update, "4");
        for (number, text) in [(5, "one"), (6, "another"), (7, "one")] {
            let source = format!(r#"extern const int unit1; int value(void) {{ return unit1 * !printf("%.0s", "{text}") + {number}; }}"#);
            links_unverified(build.write("a.c", source), "", Update, &(3 + number).to_string());
        }
        build.then(UNITS).then("units 20000 4 1 1").updates("11");
    });
}
