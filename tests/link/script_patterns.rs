//! Linker scripts: which input sections go where, and scripts that add to the default layout.

use crate::harness::*;

/// Assembles `NAME.o` with one byte in each section. `sections` is as `.a=1 .b=2`, and
/// an alignment may follow: `.c=3/8`.
fn object(case: &Case, name: &str, sections: &str) {
    let section = |text: &str| {
        let (name, rest) = text.split_once('=').unwrap();
        let (byte, alignment) = rest.split_once('/').unwrap_or((rest, "1"));
        format!(".section {name},\"a\"\n.balign {alignment}\n.byte {byte}\n")
    };
    case.write(&format!("{name}.s"), sections.split(' ').map(section).collect::<String>())
        .run(&format!("cc -c {name}.s"));
}

/// The nonzero bytes that `patterns` gather.
fn gather(case: &Case, patterns: &str, arguments: &str) -> Vec<u8> {
    case.write("s.ld", format!("SECTIONS {{ .out 0x1000 : {{ {patterns} }} .rest : {{ *(.x*) }} }}"));
    case.run(&format!("ld -e 0 -T s.ld {arguments}"));
    case.elf("a.out").section(".out").data.into_iter().filter(|&byte| byte != 0).collect()
}

pub fn add(cases: &mut Cases) {
    // lld extends EXCLUDE_FILE to the patterns after the next.
    cases.unlike(&["lld"]).add("order_of_patterns", |case| {
        object(case, "a", ".x1=1 .x2=2");
        object(case, "b", ".x1=3 .x2=4");
        assert_eq!(gather(case, "*(.x2 .x1)", "a.o b.o"), [1, 2, 3, 4]);
        assert_eq!(gather(case, "*(.x2) *(.x?)", "a.o b.o"), [2, 4, 1, 3]);
        assert_eq!(gather(case, "b.o(.x[0-1]) *a.o(.x*)", "a.o b.o"), [3, 1, 2]);
        assert_eq!(gather(case, "*(EXCLUDE_FILE(*a.o) .x1 .x2)", "a.o b.o"), [2, 3, 4]);
        assert_eq!(gather(case, "EXCLUDE_FILE(*a.o) *(.x1 .x2)", "a.o b.o"), [3, 4]);
    });
    cases.add("archive_members", |case| {
        (1..=3).for_each(|n| object(case, &format!("m{n}"), &format!(".x={n}")));
        case.run("ar rc lib.a m2.o m3.o");
        let inputs = "m1.o --whole-archive lib.a";
        assert_eq!(gather(case, "*lib.a:m3.o(.x) :m*.o(.x) *lib.a:(.x)", inputs), [3, 1, 2]);
    });
    cases.add("sorting", |case| {
        object(case, "a", ".x.9=1/2 .x.100=2/8 .x.20=3/2 .x.3=4/4");
        assert_eq!(gather(case, "*(SORT(.x.*))", "a.o"), [2, 3, 4, 1]);
        assert_eq!(gather(case, "*(SORT_BY_ALIGNMENT(.x.*))", "a.o"), [2, 4, 1, 3]);
        assert_eq!(gather(case, "*(SORT_BY_ALIGNMENT(SORT_BY_NAME(.x.*)))", "a.o"), [2, 4, 3, 1]);
        assert_eq!(gather(case, "*(SORT_BY_INIT_PRIORITY(.x.*))", "a.o"), [4, 1, 3, 2]);
        assert_eq!(gather(case, "*(.x.*)", "--sort-section=name a.o"), [2, 3, 4, 1]);
        assert_eq!(gather(case, "*(SORT_NONE(.x.*))", "--sort-section=name a.o"), [1, 2, 3, 4]);
    });
    cases.unlike(&["lld"]).add("sorting_files", |case| {
        object(case, "a", ".x=1");
        object(case, "b", ".x=2");
        assert_eq!(gather(case, "SORT(*)(.x)", "b.o a.o"), [1, 2]);
    });
    cases.add("keep", |case| {
        object(case, "a", ".x1=1 .x2=2");
        assert_eq!(gather(case, "*(.x1) KEEP(*(.x2))", "--gc-sections a.o"), [2]);
    });
    cases.add("flags_discard_and_subalign", |case| {
        case.write(
            "a.s",
            ".section .x1,\"aw\"\n.byte 1\n.section .x2,\"a\"\n.byte 2\n.section .x3,\"a\"\n.byte 3\n\
            .section .gone,\"a\"\n.ascii \"GONE\"\n",
        );
        case.write(
            "s.ld",
            "SECTIONS { /DISCARD/ : { *(.gone) } \
            .out 0x1000 : SUBALIGN(4) { INPUT_SECTION_FLAGS(!SHF_WRITE) *(.x*) } }",
        );
        case.run("cc -c a.s; ld -e 0 -T s.ld a.o");
        let output = case.elf("a.out");
        assert_eq!((output.section(".out").data, output.occurrences("GONE")), (vec![2, 0, 0, 0, 3], 0));
    });
    cases.add("constraints", |case| {
        case.write("a.s", ".section .x,\"aw\"\n.byte 1\n");
        case.write("s.ld", "SECTIONS { . = 0x1000; .ro : ONLY_IF_RO { *(.x) } .rw : ONLY_IF_RW { *(.x) } }")
            .run("cc -c a.s; ld -e 0 -T s.ld a.o");
        assert_eq!([".ro", ".rw"].map(|name| case.elf("a.out").has_section(name)), [false, true]);
    });
    cases.add("a_constraint_judges_the_whole_output_section", |case| {
        object(case, "a", ".x=1");
        case.write("b.s", ".section .x,\"aw\"\n.byte 2\n").write(
            "s.ld",
            "SECTIONS { . = 0x1000; .ro : ONLY_IF_RO { which = ABSOLUTE(1); *(.x) }
            .rw : ONLY_IF_RW { which = ABSOLUTE(2); *(.x) } }",
        );
        case.run("cc -c b.s; ar rc b.a b.o");
        for (inputs, section, bytes) in [("a.o b.a", ".ro", &[1][..]), ("a.o b.o", ".rw", &[1, 2])] {
            case.run(&format!("ld -e 0 -T s.ld {inputs}"));
            let output = case.elf("a.out");
            assert_eq!(
                (&output.section(section).data[..], output.symbol("which")),
                (bytes, bytes.len() as u64)
            );
        }
    });
    cases.unlike(&["bfd", "lld"]).add("an_archive_without_a_colon", |case| {
        (1..=2).for_each(|n| object(case, &format!("m{n}"), &format!(".x={n}")));
        case.run("ar rc lib.a m2.o");
        let inputs = "--whole-archive lib.a m1.o";
        assert_eq!(gather(case, "*lib.a(.x) m1.o(.x)", inputs), [1]);
        assert_eq!(gather(case, "lib.a(.x)", inputs), [2]);
        assert_eq!(gather(case, "EXCLUDE_FILE(*lib.a) *(.x)", inputs), [1]);
    });
    cases.unlike(&["lld"]).add("a_file_that_only_a_pattern_names", |case| {
        object(case, "a", ".x1=1 .x2=2");
        object(case, "b", ".x1=3 .x2=4");
        object(case, "c", ".x1=5");
        case.run("mkdir far; mv c.o far");
        assert_eq!(gather(case, "b.o(.x1) c.o(.x1) *(.x2)", "-Lfar a.o"), [3, 5, 4, 2]);
    });
    cases.add("common_symbols", |case| {
        case.write("a.s", ".comm block, 32, 8\n")
            .write("s.ld", "SECTIONS { .pool 0x5000 : { *(COMMON) } }")
            .run("cc -c a.s; ld -e 0 -T s.ld a.o");
        assert_eq!(case.elf("a.out").symbol("block"), 0x5000);
    });
    cases.add("provide", |case| {
        case.write("a.s", ".data\n.globl own\nown: .quad wanted, secret\n");
        case.write(
            "s.ld",
            "SECTIONS { .data 0x1000 : { *(.data) } } PROVIDE(wanted = 1); PROVIDE(own = 2); \
            PROVIDE(unused = 3); PROVIDE_HIDDEN(secret = 4);",
        );
        case.run("cc -c a.s; ld -e 0 -T s.ld a.o");
        let output = case.elf("a.out");
        assert_eq!(["wanted", "own", "secret"].map(|name| output.symbol(name)), [1, 0x1000, 4]);
        assert!(!output.defines("unused"));
    });
    cases.add("inputs_named_by_a_script", |case| {
        case.write("a.c", "void _start(void) {}")
            .write("f.c", F)
            .write("s.ld", "SEARCH_DIR(sub) INPUT(a.o) EXTERN(f) GROUP(-lf) OUTPUT(named)");
        case.run("cc -c a.c f.c; mkdir sub; ar rc sub/libf.a f.o; ld -T s.ld");
        assert!(case.elf("named").defines("f"));
    });
    cases.each("an_implicit_script_adds_symbols", DYNAMIC_PROGRAMS, |case| {
        case.write("a.c", CALLS_F)
            .write("g.c", "int g(void) { return 42; }")
            .write("s.ld", "f = g;")
            .works("a.c g.c s.ld");
    });
    cases.unlike(&["lld"]).add("insert_beside_what_gnu_lds_layout_names", |case| {
        case.write("a.c", MAIN).write(
            "s.ld",
            "SECTIONS { .note.mine (READONLY) : ALIGN(4) { LONG(0) LONG(0) LONG(1) } } INSERT AFTER .note.gnu.build-id;
            SECTIONS { .mine : { LONG(1) } } INSERT BEFORE .data1;
            SECTIONS { .remark 0 (INFO) : { BYTE(1) } } INSERT AFTER .debug_info;",
        );
        case.works("-g a.c -T s.ld -Wl,--build-id");
        let output = case.elf("a.out");
        let [id, note] = [".note.gnu.build-id", ".note.mine"].map(|name| output.section(name));
        assert_eq!(note.address, id.address + id.size);
        assert!(output.section(".mine").address > output.section(".data").address);
        assert!(output.has_section(".remark"));
    });
    cases.each("insert", &[PIE, FIXED, STATIC], |case| {
        case.write(
            "s.ld",
            "SECTIONS { .list : { first = .; KEEP(*(SORT(.list.*))) last = .; } } INSERT AFTER .data;
            SECTIONS { .early : { *(.early) } } INSERT BEFORE .text;",
        );
        case.write(
            "a.c",
            r#"#include <stdio.h>
            __attribute__((used, section(".list.b"))) static int b = 2;
            __attribute__((used, section(".list.a"))) static int a = 1;
            __attribute__((section(".early"))) int early(void) { return 0; }
            extern int first[], last[]; int one = 1, nothing;
            int main(void) { for (int *p = first; p < last; p++) printf("%d", *p * one + nothing);
            return early(); }"#,
        );
        assert_eq!(case.works("a.c -T s.ld -Wl,--gc-sections"), "12");
        let order = "early main one first nothing";
        assert_eq!(case.elf("a.out").in_order(order), order);
    });
}
