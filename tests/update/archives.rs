//! Archives that are rebuilt, and members that come and go.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;

const USES_F: &str = "int f(void); int value(void) { return f(); }";

pub fn add(cases: &mut Cases) {
    cases.sampled("a_member_changes", &[], |case| {
        let mut build = Build::new(case, "a.o -lparts");
        build.write("a.c", USES_F).write("f.c", F).write("g.c", "int g(void) { return 5; }");
        build.archive("parts", "f.o g.o").links_first("42");
        build
            .write("f.c", "int g(void); int f(void) { return g() + 1; }")
            .archive("parts", "f.o g.o")
            .updates("6");
        build.archive("parts", "f.o g.o").links(&[Unchanged], "6");
    });
    cases.with("members_share_a_name", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -lparts");
        build.write("a.c", USES_F).write("part.c", "int g(void); int f(void) { return g(); }");
        build.then("mkdir one; mv part.o one").run("");
        build
            .write("part.c", "int g(void) { return 1; }")
            .archive("parts", "one/part.o part.o")
            .links_first("1");
        build.write("part.c", "int g(void) { return 2; }").archive("parts", "one/part.o part.o").updates("2");
    });
    cases.with("a_thin_archive_stays_as_its_member_changes", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -lparts");
        build.write("a.c", USES_F).write("f.c", F).then("ar rcT libparts.a f.o").links_first("42");
        build.write("f.c", "int f(void) { return 43; }").updates("43");
    });
    cases.with("a_thin_archive_stays_as_an_archive_in_it_changes", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -lparts");
        build.write("a.c", USES_F).write("f.c", F).archive("inner", "f.o");
        build.then("ar rcT libparts.a libinner.a").links_first("42");
        build.write("f.c", "int f(void) { return 43; }").archive("inner", "f.o").updates("43");
    });
    // The two members need each other, and only one weak reference can see them.
    cases.sampled("a_member_brings_all_that_follows", &[], |case| {
        let user = |call| format!("int probe(void), f(void); int value(void) {{ return {call} + probe(); }}");
        let mut build = Build::new(case, "a.o probe.o -lparts");
        build.write("probe.c", "WEAK int extra(void); int probe(void) { return extra ? extra() : 0; }");
        build.write("f.c", "int g(int); int f(void) { return g(0); }");
        build.write(
            "g.c",
            r#"int f(void); int g(int n) { return n ? f() : 40; } int extra(void) { return 2; }
            __attribute__((constructor)) static void start(void) { printf("g "); }"#,
        );
        build.write("a.c", user("1")).archive("parts", "f.o g.o").links_first("1");
        build.write("a.c", user("f()")).updates("g 42");
        build.write("a.c", user("3")).updates("3").defines(&["! extra"]);
    });
    cases.with("dead_code_still_loads_a_member", &[GCC], |case| {
        let mut build = Build::new(case, "a.o b.o -lparts");
        build.write(
            "f.c",
            format!(r#"{F} __attribute__((constructor)) void start(void) {{ printf("f "); }}"#),
        );
        build.version(1).write("b.c", "").archive("parts", "f.o").links_first("1");
        build.write("b.c", "int f(void); int dead(void) { return f(); }").updates("f 1");
        build.write("b.c", "").updates("1");
    });
    cases.sampled("an_object_takes_over_from_a_member", &[], |case| {
        let mut build = Build::new(case, "a.o b.o -lparts");
        build.write("a.c", USES_F).write("b.c", "").write("f.c", F).archive("parts", "f.o").links_first("42");
        build.write("b.c", "int f(void) { return 1; }").updates("1").write("b.c", "").updates("42");
    });
    cases.sampled("members_join_and_leave_an_archive", &[], |case| {
        let mut build = Build::new(case, "a.o -lparts");
        build.write("a.c", USES_F).write("f.c", F).archive("parts", "f.o").links_first("42");
        build.write("e.c", "int f(void) { return 1; }").archive("parts", "e.o f.o").updates("1");
        build.archive("parts", "f.o").updates("42");
    });
    cases.sampled("an_archive_joins_and_leaves", &[], |case| {
        let mut build = Build::new(case, "a.o -llate");
        build.write("a.c", USES_F).write("f.c", F).archive("late", "f.o").links_first("42");
        build.write("e.c", "int f(void) { return 1; }").archive("early", "e.o");
        build.inputs("a.o -learly -llate").updates("1").inputs("a.o -llate").updates("42");
    });
    cases.with("a_new_file_shadows_a_library", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -Lfar -lparts");
        build.write("a.c", USES_F).write("f.c", F).archive("parts", "f.o");
        build.then("mkdir far; mv libparts.a far").links_first("42");
        build.write("f.c", "int f(void) { return 1; }").archive("parts", "f.o").updates("1");
    });
    cases.with("a_whole_archive_gains_a_member", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -Wl,--whole-archive -lparts -Wl,--no-whole-archive");
        build.version(1).write("f.c", F).archive("parts", "f.o").links_first("1");
        build.write("g.c", r#"__attribute__((constructor)) static void start(void) { printf("g "); }"#);
        build.archive("parts", "f.o g.o").updates("g 1").archive("parts", "f.o").updates("1");
    });
    cases.with("more_of_the_static_c_library", &[GCC_STATIC], |case| {
        let mut build = Build::started(case);
        build.write(
            "a.c",
            r#"char *volatile text = "17 or so"; char *strpbrk(const char *, const char *); long a64l(const char *);
            int value(void) { return (strpbrk(text, "os") - text) * 10 + a64l("1"); }"#,
        );
        build.updates("33").version(2).updates("2").defines(&["! a64l"]);
    });
    cases.with("a_common_symbol_gains_and_loses_its_value", &[GCC], |case| {
        let mut build = Build::new(case, "a.o b.o -lparts");
        build.write("a.c", "int level; int value(void) { return level; }").write("b.c", "");
        build.write("data.c", "int level;").archive("parts", "data.o").links_first("0");
        build.write("data.c", "int level = 4;").archive("parts", "data.o").updates("4");
        build.write("b.c", "int level = 5;").updates("5").write("b.c", "").updates("4");
        build.write("data.c", "void level(void) {}").archive("parts", "data.o").updates("0");
    });
    cases.with("a_weak_reference_outlives_its_library", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -no-pie -Wl,--as-needed -lother");
        let user = |rest| {
            format!("int f(void) __attribute__((weak)), g(void); int value(void) {{ return !!f{rest}; }}")
        };
        build.library("other", &format!("{F} int g(void) {{ return 1; }}"), "");
        build.write("a.c", user(" + g()")).then("cc -g -fno-pic -c a.c").links_first("2");
        build.write("a.c", user("")).then("cc -g -fno-pic -c a.c");
        build.starts_over("a direct weak reference to a library that is not needed cannot be updated", "0");
    });
    cases.with("the_order_of_loading_changes", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -lparts");
        let user =
            |call| format!("int inner(void), outer(void), f(void); int value(void) {{ return {call}; }}");
        let weak = |value| format!("__attribute__((weak)) int f(void) {{ return {value}; }}");
        build.write("inner.c", weak(1) + "int inner(void) { return 0; }");
        build.write("outer.c", weak(2) + "int inner(void); int outer(void) { return inner() + f(); }");
        build.write("a.c", user("outer()")).archive("parts", "inner.o outer.o").links_first("2");
        build.write("a.c", user("outer() + inner()")).updates("1").write("a.c", user("outer()")).updates("2");

        // Now `f.o` is loaded only if `inner.o` comes before `outer.o`.
        build.write("inner.c", "int f(void); int inner(void) { return f(); }").write("f.c", F);
        build.archive("parts", "inner.o f.o outer.o").updates("4");
        build
            .write("a.c", user("outer() + inner()"))
            .updates("126")
            .write("a.c", user("outer()"))
            .updates("4");
    });
    cases.with("archives_become_a_group", &[GCC], |case| {
        let mut build = Build::new(case, "-learly a.o -llate");
        build.write("a.c", USES_F).write("f.c", F).write("e.c", "int f(void) { return 1; }");
        build.archive("early", "e.o").archive("late", "f.o").links_first("42");
        build.inputs("-Wl,--start-group -learly a.o -Wl,--end-group -llate").updates("1");
    });
    cases.with("a_versioned_name_comes_into_use", &[GCC], |case| {
        let mut build = Build::new(case, "a.o f.o");
        build
            .version(1)
            .write("f.c", r#"int g(void) { return 42; } __asm__(".symver g, f@@V1");"#)
            .links_first("1");
        build
            .write("a.c", USES_F)
            .updates("42")
            .write("a.c", format!(r#"__asm__(".symver f, f@V1"); {USES_F}"#));
        build.starts_over("a plain and a versioned name that have to be joined cannot be updated", "42");
    });
    cases.with("a_reference_becomes_hidden", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -lother -lparts");
        build.library("other", "int f(void) { return 1; }", "").write("f.c", F).archive("parts", "f.o");
        build.write("a.c", USES_F).links_first("1");
        build.write("a.c", format!("__attribute__((visibility(\"hidden\"))) {USES_F}")).updates("42");
        build.write("a.c", USES_F).updates("1");
    });
}
