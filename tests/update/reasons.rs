//! The reasons for a full link that no other topic meets, and a check that each reason has a test somewhere.

use crate::build::{Build, STATE, under};
use crate::faults::mounting;
use crate::harness::*;
use crate::toolchains::*;

const PEERS: &[&str] = &["bfd", "lld"];

pub const DAMAGED: Mode = Full("the state is damaged");
pub const INTERRUPTED: Mode = Full("the last link was interrupted");

/// Each reason, and the arguments that give it, one link for each. [`is_plain`] writes the files that they name.
const UNSUPPORTED: &[(&str, &[&str])] = &[
    ("-r cannot be updated", &["-r"]),
    ("--icf cannot be updated", &["--icf=all", "--icf=safe"]),
    ("--emit-relocs cannot be updated", &["--emit-relocs"]),
    ("--compress-debug-sections cannot be updated", &["--compress-debug-sections=zlib"]),
    ("a memory image (--oformat) cannot be updated", &["--oformat binary", "--oformat ihex"]),
    ("-z nosectionheader cannot be updated", &["-z nosectionheader"]),
    ("-n or -N cannot be updated", &["-n", "-N"]),
    ("a sorted layout cannot be updated", &["--sort-section=name", "--sort-common"]),
    ("--undefined-glob cannot be updated", &["--undefined-glob='f*'"]),
    ("--unique cannot be updated", &["--unique", "--unique=.data"]),
    ("-z unique-symbol cannot be updated", &["-z unique-symbol"]),
    ("-z noreloc-overflow cannot be updated", &["-z noreloc-overflow"]),
    ("--warn-backrefs cannot be updated", &["--warn-backrefs"]),
    ("--section-ordering-file cannot be updated", &["--section-ordering-file=/dev/null"]),
    ("--error-handling-script cannot be updated", &["--error-handling-script=true"]),
    ("--out-implib cannot be updated", &["--out-implib=imports"]),
    ("--replay cannot be updated", &["--replay=/"]),
    ("--warn-common cannot be updated", &["--warn-common"]),
    ("--no-check-sections cannot be updated", &["--no-check-sections"]),
    ("--symbol-ordering-file cannot be updated", &["--symbol-ordering-file=names"]),
    ("--retain-symbols-file cannot be updated", &["--retain-symbols-file=names"]),
    ("--override cannot be updated", &["--override=f.o"]),
    ("a raw or symbols-only input cannot be updated", &["-b binary names", "--just-symbols=far"]),
    ("a script that replaces the layout cannot be updated", &["-T layout.ld"]),
    ("ONLY_IF_RO or ONLY_IF_RW cannot be updated", &["-T constraint.ld"]),
    ("a symbol whose first assignment reads it cannot be updated", &["--defsym=f=f+1"]),
    (
        "a PROVIDE that reads an input's symbol under --gc-sections cannot be updated",
        &["--gc-sections provide.ld"],
    ),
    ("NOCROSSREFS cannot be updated", &["references.ld"]),
    ("a script that places one of the linker's tables cannot be updated", &["-pie -T table.ld"]),
    ("a debug section or table past 4 GiB, or a file past 1 TiB, cannot be updated", &["huge.o"]),
    (
        "a link that prints a trace or a table cannot be updated",
        &[
            "--trace",
            "--verbose",
            "--trace-symbol=f",
            "--gc-sections --print-gc-sections",
            "--cref",
            "--why-live=f",
            "-z report-relative-reloc",
            "-z isa-level-report=all",
            "--why-extract=why",
            "--print-memory-usage",
        ],
    ),
];

pub fn add(cases: &mut Cases) {
    cases.unlike(PEERS).add("each_one_has_a_test", each_one_has_a_test);
    cases.unlike(PEERS).add("a_link_with_an_unsupported_feature_is_plain", is_plain);
    add_states(cases);
    add_edits(cases);
}

/// The text between quotes, outside comments.
fn literals(source: &str) -> impl Iterator<Item = &str> {
    let lines = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    lines.flat_map(|line| line.split('"').skip(1).step_by(2))
}

/// What follows `start`, up to the end of that item.
fn item<'a>(source: &'a str, start: &str) -> &'a str {
    source.split_once(start).unwrap().1.split_once("\n}").unwrap().0
}

/// A test has to spell out the reason that it expects. So each message, and each feature that rules updates out,
/// must stand in some test's source.
fn each_one_has_a_test(case: &Case) {
    let read = |path| case.run(&format!("find \"$RELINK_SOURCE/{path}\" -name '*.rs' -exec cat {{}} +"));
    let reasons = read("crates/linker/src/incremental/reason.rs");
    let pattern = |message: &str| match (message.split_once('{'), message.split_once('}')) {
        (Some((start, _)), Some((_, end))) => format!("{start}*{end}"),
        _ => message.to_owned(),
    };
    let mut patterns: Vec<_> = literals(item(&reasons, "Display for FullLinkReason")).map(pattern).collect();
    let variants = item(&reasons, "enum FullLinkReason").lines().filter(|line| line.ends_with(','));
    assert_eq!(patterns.len(), variants.filter(|line| !line.contains("//")).count(), "{patterns:#?}");

    let (listed, linker) =
        (read("crates/linker/src/incremental/policy/allowed.rs"), read("crates/linker/src"));
    let unlisted = linker.split("Reason::Unsupported(\"").skip(1).filter_map(|rest| rest.split('"').next());
    let features: Vec<_> = literals(&listed).chain(unlisted).collect();
    assert!(features.contains(&"--icf") && features.contains(&"intermediate code"), "{features:#?}");
    patterns.extend(features.iter().map(|feature| format!("{feature} cannot be updated")));

    let tests = read("tests");
    let expected: Vec<_> = literals(&tests).collect();
    patterns.retain(|pattern| !expected.iter().any(|reason| matches(pattern, reason)));
    assert!(patterns.is_empty(), "no test expects these reasons: {patterns:#?}");
}

fn is_plain(case: &Case) {
    case.write("a.s", ".globl _start, f; .text; _start: nop; f: nop; .data; .byte 1").write("names", "f\n");
    case.write("f.s", ".globl f; f: nop").write("far.s", ".globl far; far: nop");
    case.write("layout.ld", "SECTIONS { .text : { *(.text) } }");
    case.write("constraint.ld", "SECTIONS { .mine : ONLY_IF_RW { *(.data) } } INSERT AFTER .data;");
    case.write("provide.ld", "PROVIDE(g = f);");
    case.write("references.ld", "NOCROSSREFS(.text .data)");
    case.write("table.ld", "SECTIONS { .mine : { *(.dynamic) } } INSERT AFTER .data;");
    case.write("huge.s", r#".section .debug_names, "", %nobits; .zero 1 << 32"#);
    case.run("cc -c huge.s; cc -g -c a.s f.s far.s; ld far.o -e far -o far");
    for &(reason, links) in UNSUPPORTED {
        for arguments in links {
            case.run(&format!(
                "ld a.o {arguments} -o plain; RELINK_LOG=log ld --incremental a.o {arguments}; cmp plain a.out"
            ));
            case.assert_linked(&[Full(reason)]);
        }
    }
    case.run(
        "mkfifo pipe; timeout 60 cat pipe > piped & RELINK_LOG=log ld --incremental a.o -o pipe; wait $!",
    );
    case.assert_linked(&[Full("an output that is not a file cannot be updated")]);
    case.run("ld a.o; cmp piped a.out");
}

/// Runs `link`, and injects `fault` at its first write to a file of the state.
fn with_fault(link: &str, file: &str, fault: &str) -> String {
    let strace = format!("strace -f -qq -o trace -P {STATE}/{file} -e trace=pwrite64");
    under(&format!("{strace} -e inject=pwrite64:{fault}:when=1"), link)
}

fn add_states(cases: &mut Cases) {
    cases.unlike(PEERS).each("the_state_is_damaged", &[GCC], |case| {
        let mut build = Build::started(case);
        for file in ["root", "state", "checksums", "image"] {
            build.settle().then(&format!("truncate -s 100 {STATE}/{file}"));
            build.version(2).links(&[DAMAGED], "2").version(3).updates("3");
        }
    });
    cases.unlike(PEERS).needs("strace").each("the_last_link_was_interrupted", &[GCC], |case| {
        let mut build = Build::started(case);
        let killed = with_fault(&build.link(), "image", "signal=KILL");
        build.settle().version(2).shows(&format!("{killed} || true"), &["signal 9"]);
        build.links(&[INTERRUPTED], "2").version(3).updates("3");
    });
    mounting(cases).unlike(PEERS).each("the_machine_was_rebooted", &[GCC], |case| {
        let mut build = Build::started(case);
        let script =
            format!("echo other > id; mount --bind id /proc/sys/kernel/random/boot_id; {}", build.link());
        build.version(2).then(&under("unshare --mount", &script)).prints("2");
        case.assert_linked(&[Full("the state is from before the last boot")]);
    });
    cases.unlike(PEERS).needs("strace").each("an_update_panics", &[GCC], |case| {
        const FAILED: &str = "the update failed: *";
        let mut build = Build::started(case);
        // Rust's library panics if a write claims to have taken more bytes than it was given.
        let [verified, unverified] = [build.link(), build.link().replace(" -Wl,--verify-update", "")]
            .map(|link| with_fault(&link, "root", "retval=1000"));
        let fails = |link: &str| {
            let outcome = case.attempt(link);
            assert_eq!(outcome.code, Some(1), "{outcome:?}");
            check(&outcome.stderr, &[FAILED.trim_end_matches('*'), "!terminated with signal"]);
        };
        build.settle().version(2).run("");
        fails(&verified);
        if is_debug_build() {
            fails(&unverified);
        } else {
            build.then(&unverified).prints("2");
            case.assert_linked(&[Full(FAILED)]);
        }
        build.version(3).updates("3");
    });
}

/// After the first link, `b.c` goes from `old` to `new`. That takes a full link, and the next edit does not.
#[track_caller]
fn edit_starts_over(case: &Case, inputs: &str, [old, new]: [&str; 2], reason: &str) {
    let mut build = Build::new(case, &format!("a.o b.o {inputs}"));
    build.version(1).write("b.c", old).links_first("1");
    build.write("b.c", new).starts_over(reason, "1").version(2).updates("2");
}

fn add_edits(cases: &mut Cases) {
    const ENTRY: &str = r#"__attribute__((used, section("numbers"))) static int entry = 1;"#;
    const WALK: &str = "extern int __start_numbers[]; __attribute__((retain)) int *walk = __start_numbers;";
    cases.with("an_array_gets_its_first_entry", &[GCC], |case| {
        edit_starts_over(case, "", ["", &format!("{ENTRY} {WALK}")], "the section numbers is new");
    });
    cases.with("an_array_gets_its_first_walk_and_loses_its_last", &[GCC], |case| {
        let mut build = Build::new(case, "a.o b.o entry.o");
        build.version(1).write("entry.c", ENTRY).write("b.c", "").links_first("1");
        build.write("b.c", WALK).starts_over("the section numbers is new", "1");
        assert!(case.elf("out/app").has_section("numbers"));
        build.write("b.c", "").starts_over("the section numbers is gone", "1");
        assert!(!case.elf("out/app").has_section("numbers"));
    });
    cases.with("a_note_grows", &[GCC], |case| {
        let note = |size| {
            format!(r#"__asm__(".section .note.mine,\"a\",@note; .balign 4; .long 0, {size}, 1; .zero {size}; .text");"#)
        };
        edit_starts_over(case, "", [&note(4), &note(64)], "the section .note.mine changed in size or kind");
    });
    cases.with("a_script_reads_the_size_of_the_unwind_index", &[GCC], |case| {
        case.write("s.ld", "index_size = SIZEOF(.eh_frame_hdr);");
        let reason = "index_size, which a script computes from a table's size, changed";
        edit_starts_over(case, "s.ld", ["", "__attribute__((retain)) void added(void) {}"], reason);
        let output = case.elf("out/app");
        assert_eq!(output.symbol("index_size"), output.section(".eh_frame_hdr").size);
    });
    cases.unlike(&["lld"]).with("the_stack_becomes_executable", &[GCC], |case| {
        let mut build = Build::new(case, "a.o b.o");
        build.version(1).write("b.c", "").links_first("1");
        build.write("b.s", r#".section .note.GNU-stack, "x""#).then("cc -c b.s");
        build.starts_over("the program's CPU or stack requirements changed", "1");
        build.shows("readelf -lW out/app | grep GNU_STACK", &["RWE"]);
    });
    cases.with("most_of_a_large_program_changes", &[GCC], |case| {
        let mut build = Build::started(case);
        build.version(2).then("truncate -s 65M a.o").starts_over("most of the program changed", "2");
        build.version(3).updates("3");
    });
    cases.with("an_edit_cuts_off_most_of_a_program", &[GCC], |case| {
        let mut build = Build::new(case, "a.o many.o");
        let names: String =
            (0..21_000).map(|number| format!(".globl v{number}\nv{number}: .long 1\n")).collect();
        build.write("many.s", format!(".section .note.GNU-stack\n.data\n{names}")).then("cc -c many.s");
        build.write("a.c", "extern int v0; int value(void) { return v0; }").links_first("1");
        build.version(2).starts_over("most of the program changed", "2");
    });
    cases.with("only_a_full_link_keeps_a_target_in_reach", &[GCC], |case| {
        // The table outgrows its place, and an update would move it past the wall.
        let table = |size| format!("char table[{size}] = {{7}};");
        let mut build = Build::new(case, "a.o table.o wall.o");
        build.write(
            "a.c",
            r#"__asm__(".data; .balign 2; distance: .short table - .; .text; .hidden table");
            extern short distance __attribute__((visibility("hidden")));
            int value(void) { return ((char *)&distance)[distance]; }"#,
        );
        build.write("wall.c", "__attribute__((retain)) char wall[1 << 16] = {1};");
        build.write("table.c", table(1)).links_first("7");
        build.write("table.c", table(1000)).starts_over("the update met an error", "7");
    });
    cases.native().unlike(PEERS).with("an_unused_member_becomes_intermediate_code", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -lparts");
        build.version(1).write("f.c", F).archive("parts", "f.o").links_first("1");
        build.then("cc -flto -c f.c; rm libparts.a; gcc-ar rc libparts.a f.o");
        build.starts_over("intermediate code cannot be updated", "1").version(2).updates("2");
    });
}
