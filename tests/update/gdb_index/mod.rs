//! Updates keep `.gdb_index` current: gdb finds through it what it finds without it.
//!
//! To try another version of gdb, put it first on `PATH`.

use crate::build::{Build, update_options};
use crate::harness::*;
use crate::toolchains::*;

const PEERS: &[&str] = &["bfd", "lld"];
const FOLDER: &str = "$RELINK_SOURCE/tests/update/gdb_index";

const TOOLCHAINS: &[Variant] = &[
    ("gcc", "cc -g"),
    ("gcc_dwarf4_pubnames", "cc -gdwarf-4 -O2 -ggnu-pubnames -ffunction-sections -Wl,--gc-sections"),
    ("gcc_type_units", "cc -gdwarf-4 -fdebug-types-section"),
    ("clang_pubnames", "clang -g -O2 -ggnu-pubnames -ffunction-sections -Wl,--gc-sections"),
    ("clang_dwarf4", "clang -gdwarf-4"),
    ("clang_type_units", "clang -g -fdebug-types-section"),
];

/// Compares the answers with and without the index, and checks that they are not all failures.
#[track_caller]
fn ask(case: &Case, arguments: &str, expected: &[&str]) {
    case.run(&format!("{FOLDER}/ask.sh {arguments}; diff -U2 -F '^>>>' without with >&2"));
    case.shows("cat with", expected);
}

pub fn add(cases: &mut Cases) {
    for &toolchain in TOOLCHAINS {
        cases.unlike(PEERS).native().needs("gdb").with("same_answers", &[toolchain], c_and_cplusplus);
    }
    const RUST: &[Variant] = &[("program", ""), ("optimized_library", "-Copt-level=1 --crate-type=cdylib")];
    cases.unlike(PEERS).native().needs("gdb").needs("rustc").each("same_answers_in_rust", RUST, rust);
    cases.unlike(PEERS).native().needs("gdb").needs("clang-22").needs("llvm-link-22").each(
        "units_that_refer_to_each_other",
        &[("clang", "clang -g -O1")],
        cross_references,
    );
    cases.unlike(PEERS).each("names_come_and_go", &[GCC], names_come_and_go);
    cases.unlike(PEERS).each("a_skeleton_without_names_drops_the_index", &[SPLIT_DWARF], |case| {
        let mut build = Build::new(case, "a.o -Wl,--gdb-index");
        build.version(1).links_first("1").version(2).updates("2");
        build.shows("readelf --debug-dump=gdb_index out/app", &["value: 1 [global, function]"]);
        build.version(3).then("objcopy -R .debug_gnu_pubnames -R .debug_gnu_pubtypes a.o");
        build.starts_over("the section .gdb_index is gone", "3");
        assert!(!case.elf("out/app").has_section(".gdb_index"));
    });
    cases.unlike(PEERS).native().add("relink_build_indexes_updatable_outputs", |case| {
        case.write("a.c", MAIN).run(
            "cc -g -c a.c; relink build --gdb-index -- sh -ec 'gcc a.o -o plain
                gcc a.o -Wl,--incremental -o updatable; gcc a.o -Wl,--incremental,--no-gdb-index -o declined'",
        );
        let has_index = ["plain", "updatable", "declined"].map(|file| case.elf(file).has_section(".gdb_index"));
        assert_eq!(has_index, [false, true, false]);
    });
}

fn c_and_cplusplus(case: &Case) {
    let inputs = |more| format!("edited.o {more} lasting.o plain.o bare.o -lstdc++ -Wl,--gdb-index");
    let mut build = Build::new(case, &inputs(""));
    build.then(&format!("cp {FOLDER}/* .")).compile("-DVERSION=1 lasting.cc edited.cc coming.cc plain.c");
    build.compile("-g0 bare.cc").links_first("1");
    build.compile("-DVERSION=2 edited.cc").inputs(&inputs("coming.o")).updates("2");
    build.inputs(&inputs("")).updates("2");
    build.compile("-DVERSION=3 edited.cc plain.c").updates("3");
    build.inputs(&inputs("coming.o")).updates("3");
    build.shows("gdb -nx -batch -ex 'maint print objfiles' out/app", &[".gdb_index"]);
    assert_eq!(
        ["outdated", "Outdated", "OUTDATED"].map(|name| case.elf("out/app").occurrences(name)),
        [0; 3]
    );
    // Which of the type units' names gdb completes depends on the order in which it reads them.
    if case.flags.contains("-fdebug-types-section") {
        build.run("sed -i /^complete/d questions.gdb");
    }
    let expected = ["type = union space::Added {", "type = struct point {", "in value ()"];
    ask(case, "questions.gdb out/app 'break edited' run backtrace", &expected);
}

/// Only newer versions of gdb use the index of the program, which names its main function.
fn rust(case: &Case) {
    let options = update_options().join(",");
    let is_library = case.flags.contains("cdylib");
    for (version, mode) in [("first", FIRST_LINK), ("second", Update)] {
        case.run(&format!(
            "cp {FOLDER}/program.rs .; RELINK_LOG=$PWD/log rustc -Awarnings -g -Cincremental=cache --cfg {version} \
             $FLAGS -Clink-arg=-Wl,--gdb-index,{options} program.rs -o program"
        ));
        case.assert_linked(&[mode]);
    }
    assert_eq!(case.elf("program").occurrences("Outdated"), 0);
    case.shows(
        "readelf -x .gdb_index program | sed -n 3p",
        &[if is_library { "08000000" } else { "09000000" }],
    );
    let (commands, expected) = match is_library {
        true => ("", "struct program::added::Added"),
        false => ("start 'break program::added::edited' continue backtrace", "in program::value"),
    };
    ask(case, &format!("{FOLDER}/rust.gdb program {commands}"), &[expected]);
}

/// gdb follows a reference into another unit by a binary search of the index's list.
fn cross_references(case: &Case) {
    let mut build = Build::new(case, "b.o c.o joined.o d.o e.o -Wl,--gdb-index");
    case.write("inner.c", "extern volatile int sink;\nint inner(int number) {\nreturn sink = number;\n}");
    case.write("outer.c", "volatile int sink; int inner(int); int value(void) { return inner(7); }");
    build.then(
        "$FLAGS -emit-llvm -c inner.c outer.c; llvm-link-22 inner.bc outer.bc -o joined.bc; $FLAGS -c joined.bc
        readelf --debug-dump=abbrev joined.o | grep DW_FORM_ref_addr >&2",
    );
    let source = |name: &str, count: usize| -> String {
        (0..count).map(|n| format!("struct {name}{n} {{ long field; }} {name}_variable{n};")).collect()
    };
    for name in ["b", "c", "d", "e"] {
        build.write(&format!("{name}.c"), source(name, 8));
    }
    build.links_first("7");
    // Units leave gaps, return to them, and share them.
    for (name, count) in [("b", 20), ("c", 21), ("d", 2), ("e", 12), ("b", 22), ("c", 3), ("e", 1), ("d", 30)]
    {
        build.write(&format!("{name}.c"), source(name, count)).updates("7");
    }
    build.inputs("c.o joined.o d.o e.o -Wl,--gdb-index").updates("7");
    case.write(
        "questions",
        "break inner.c:3\nptype struct b0\nptype struct c2\nprint d_variable29\ninfo types .\n",
    );
    ask(
        case,
        "questions out/app 'break inner.c:3' run backtrace",
        &["inner (number=7)", "No struct type named b0"],
    );
}

/// More names pass through the hash table than it has slots, and then more than it can hold stay.
fn names_come_and_go(case: &Case) {
    let source = |round: usize, count: usize| {
        let names: String = (0..count).map(|n| format!("r{round}_{n},")).collect();
        format!("enum {{ {names} }} choice; int value(void) {{ return choice + {round}; }}")
    };
    // The other unit makes the reserves large enough for all but the hash table.
    let mut build = Build::new(case, "a.o large.o -Wl,--gdb-index,-u,large");
    build.write("large.c", "char large[16 << 20];").write("a.c", source(0, 1200)).links_first("0");
    for round in 1..9 {
        build.write("a.c", source(round, 1200)).updates(&round.to_string());
    }
    assert_eq!(case.elf("out/app").occurrences("r7_"), 0);
    build.write("a.c", source(9, 7000)).starts_over("the reserve of .gdb_index is used up", "9");
}
