//! The SFrame table and the PLT's unwind records, through edits.

use crate::build::Build;
use crate::harness::stack_traces::{STEPS_THROUGH_PLT, function};
use crate::harness::*;

const FORMS: &[Variant] =
    &[("lazy", "cc -Wl,--gc-sections"), ("ibt", "cc -Wl,--gc-sections,-z,ibtplt,-z,mark-plt")];

pub fn add(cases: &mut Cases) {
    cases.only_on("x86_64").needs("as-2.46.1").unlike(&["bfd", "lld"]).each("sframe", FORMS, |case| {
        let mut build = Build::new(case, "a.o b.o");
        let edit = |build: &mut Build, name: &str, assembler: &str, functions: &[String]| {
            build
                .write(&format!("{name}.s"), functions.concat())
                .then(&format!("{assembler} {name}.s -o {name}.o"));
        };
        let (old, new, inline) =
            ("as --gsframe", "as-2.46.1 --gsframe", || function("inline", 56, &[], "inline"));
        let b = [inline(), function("f", 24, &["inline"], ""), function("g", 40, &["getpid"], "")];
        edit(&mut build, "a", "as", &[function("value", 8, &["f"], "")]);
        edit(&mut build, "b", "as", &b);
        build.links_first("0");
        edit(&mut build, "b", old, &b);
        build.starts_over("the section .sframe is new", "0");
        case.assert_sframe("readelf", "out/app", &[("f", 24), ("inline", 56)]);

        // `value` grows and moves, `g` comes alive, and `inline` changes hands.
        edit(&mut build, "a", old, &[inline(), function("value", 1000, &["f", "g", "g", "g", "g"], "")]);
        build.updates("0");
        case.assert_sframe("readelf", "out/app", &[("value", 1000), ("f", 24), ("g", 40), ("inline", 56)]);
        edit(&mut build, "a", new, &[function("value", 8, &["g"], "")]);
        build.updates("0");
        case.assert_sframe("readelf-2.46.1", "out/app", &[("value", 8), ("g", 40)]);
        edit(&mut build, "a", "as", &[function("value", 8, &["f"], "")]);
        build.updates("0");
        case.assert_sframe("readelf", "out/app", &[("f", 24), ("inline", 56)]);
        edit(&mut build, "b", "as", &b);
        build.starts_over("the section .sframe is gone", "0");
    });
    cases.only_on("x86_64").native().unlike(&["lld"]).each("the_plt_grows", FORMS, |case| {
        let mut build = Build::new(case, "a.o");
        let ifunc = "static int one(void) { return 1; } static void *choose(void) { return one; }
            __attribute__((ifunc(\"choose\"))) static int chosen(void);";
        build.write("a.c", format!("{ifunc} int value(void) {{ return chosen(); }}")).links_first("1");
        build.write(
            "a.c",
            format!("{ifunc} {STEPS_THROUGH_PLT} int value(void) {{ return chosen() * steps_unwound(); }}"),
        );
        build.updates(if case.flags.contains("ibtplt") { "7" } else { "5" });
        // The ifunc's entry stays last, as its relocation does.
        build.shows("objdump -d out/app | grep '@plt>:' | tail -n 1", &["*ABS*"]);
    });
}
