//! Scripts that add to the default layout see what they see in a plain link, and updates obey them.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;

/// One `int` for each of `entries`, in a section of the given name.
fn entries(entries: &[(&str, u32)]) -> String {
    let entry = |&(section, value): &(&str, u32)| {
        format!(r#".section {section},\"awR\"; .balign 4; .long {value}\n"#)
    };
    format!(r#"__asm__("{} .text");"#, entries.iter().map(entry).collect::<String>())
}

/// Prints the `int`s from `first` to `last` as digits.
const WALK: &str = "extern int first[], last[];
    int value(void) { int n = 0; for (int *p = first; p < last; p++) n = n * 10 + *p; return n; }";

fn walker<'a>(case: &'a Case, script: &str, inputs: &str) -> Build<'a> {
    case.write("s.ld", script);
    let mut build = Build::new(case, &format!("a.o {inputs} -T s.ld"));
    build.write("a.c", WALK);
    build
}

pub fn add(cases: &mut Cases) {
    cases.each("sizeof_counts_no_reserve", &[GCC, GCC_FIXED], |case| {
        case.write("s.ld", "first = ADDR(tab); HIDDEN(last = ADDR(tab) + SIZEOF(tab));");
        let mut build = Build::new(case, "a.o b.o s.ld");
        build.write("a.c", WALK).write("b.c", entries(&[("tab", 1)])).links_first("1");
        build.write("b.c", entries(&[("tab", 1), ("tab", 2)])).updates("12");
        build.write("b.c", entries(&[("tab", 3)])).updates("3");
    });
    cases.each("a_section_is_laid_out_whole", &[GCC, GCC_FIXED], |case| {
        let script = "SECTIONS { .steps : { first = .; KEEP(*(.steps.*)) LONG(9) KEEP(*(SORT(.late.*)))
            PROVIDE_HIDDEN(last = .); } } INSERT AFTER .data;";
        let mut build = walker(case, script, "b.o c.o");
        build.write("c.c", entries(&[(".steps.c", 3), (".late.m", 5)]));
        build.write("b.c", entries(&[(".steps.a", 1), (".steps.b", 2)])).links_first("12395");
        build.write("b.c", entries(&[(".steps.b", 2), (".steps.a", 1)])).updates("21395");
        build.write("b.c", entries(&[(".late.z", 6), (".steps.a", 1), (".late.a", 4)])).updates("139456");
        build.write("b.c", "").updates("395").write("c.c", "").updates("9");
    });
    cases.with("an_empty_section_marks_the_end", &[GCC], |case| {
        let script = "SECTIONS { .steps : { first = .; KEEP(*(SORT(.steps.*))) } } INSERT AFTER .data;";
        let marker = |name| format!(r#"__asm__(".section .steps.{name},\"aw\"; .globl last; last: .text");"#);
        let mut build = walker(case, script, "b.o c.o");
        build
            .write("b.c", entries(&[(".steps.1", 1), (".steps.3", 3)]))
            .write("c.c", marker("z"))
            .links_first("13");
        build.write("b.c", entries(&[(".steps.1", 1), (".steps.3", 3), (".steps.4", 4)])).updates("134");
        build.write("c.c", marker("2")).updates("1");
    });
    cases.with("the_location_counter_between_sections", &[GCC], |case| {
        let script =
            "SECTIONS { . = ALIGN(4); first = .; .a : { KEEP(*(.a)) } .b : { KEEP(*(.b)) } last = .; }
            INSERT AFTER .data;";
        let mut build = walker(case, script, "b.o");
        build.write("b.c", entries(&[(".a", 1), (".b", 2)])).links_first("12");
        build.write("b.c", entries(&[(".a", 3), (".b", 4)]) + "int more[100] = {1};").updates("34");
        build
            .write("b.c", entries(&[(".a", 1), (".a", 2), (".b", 3)]))
            .starts_over("the reserve of .a is used up", "123");
        build
            .write("b.c", entries(&[(".a", 1), (".b", 3)]))
            .starts_over("the section .a changed in size or kind", "13");
    });
    cases.with("a_pattern_names_a_folder", &[GCC], |case| {
        let script = "SECTIONS { .fast : { first = .; LONG(1) KEEP(*fast/*(.cfg)) last = .; *(.cfg) } } INSERT AFTER .data;";
        let mut build = walker(case, script, "slow/b.o");
        build.write("b.c", entries(&[(".cfg", 2)])).then("mkdir slow fast; mv b.o slow").links_first("1");
        build.then("mv slow/b.o fast").inputs("a.o fast/b.o -T s.ld").updates("12");
    });
    cases.with("an_assertion_is_checked_again", &[GCC], |case| {
        case.write("s.ld", r#"ASSERT(SIZEOF(tab) <= 8, "too many entries");"#);
        let mut build = Build::new(case, "a.o b.o s.ld");
        build.version(1).write("b.c", entries(&[("tab", 1)])).links_first("1");
        build.write("b.c", entries(&[("tab", 1), ("tab", 2)])).updates("1");
        build.write("b.c", entries(&[("tab", 1), ("tab", 2), ("tab", 3)])).fails(&["too many entries"]);
    });
    cases.only_on("x86_64").with("reserves_give_way_to_a_fixed_address", &[GCC_FIXED], |case| {
        let mut build = Build::new(case, "a.o -Wl,--section-start=.mailbox=0x410000");
        build.write(
            "a.c",
            r#"__attribute__((section(".mailbox"))) int box = 5; int value(void) { return box; }"#,
        );
        build.starts_over("the layout has no room for reserves", "5");
    });
}
