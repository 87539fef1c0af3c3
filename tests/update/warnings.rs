//! An update, and a link that finds nothing changed, warn as a full link does.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;

/// Links, which must take the path `mode` and print what a plain link prints. Returns that.
#[track_caller]
fn warnings(build: &mut Build, mode: Mode) -> String {
    let (link, plain) = (build.link(), build.plain_link());
    let printed = build.run(&format!("sleep 0.02; {{ {link}; }} 2>&1"));
    build.case.assert_linked(&[mode]);
    assert_eq!(printed, build.run(&format!("{plain} -o fresh 2>&1")));
    printed
}

#[track_caller]
fn repeats(case: &Case, source: &str, option: &str, warning: &str) {
    let noted = r#"int risky(void) { return 0; }
        __asm__(".section .gnu.warning.risky; .string \"risky is risky\"; .text");"#;
    let mut build = Build::new(case, &format!("a.o b.o noted.o {option}"));
    build.version(1).write("b.c", source).write("noted.c", noted);
    check(&warnings(&mut build, FIRST_LINK), &[warning]);
    check(&warnings(&mut build, Unchanged), &[warning]);
    check(&warnings(build.version(2), Update), &[warning]);
    assert_eq!(warnings(build.write("b.c", ""), Update), "");
    check(&warnings(build.write("b.c", source), Update), &[warning]);
}

pub fn add(cases: &mut Cases) {
    cases.with("an_undefined_symbol", &[GCC], |case| {
        let source = "int absent(void); volatile int no; __attribute__((constructor)) void f(void) { if (no) absent(); }";
        repeats(case, source, "-Wl,--warn-unresolved-symbols", "undefined symbol: absent");
    });
    cases.with("an_input_carries_one", &[GCC], |case| {
        let source = "int risky(void); __attribute__((constructor)) void f(void) { risky(); }";
        repeats(case, source, "", "b.o: risky is risky");
    });
    cases.only_on("x86_64").with("a_text_relocation", &[GCC], |case| {
        repeats(case, r#"__asm__(".section .text.x,\"axR\"; .quad value; .text");"#, "", "DT_TEXTREL");
    });
}
