//! Edits whose effects cross from one table or step of an update into another.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;

fn constructor(letter: &str) -> String {
    format!(r#"__attribute__((constructor)) static void start(void) {{ printf("{letter}"); }}"#)
}

pub fn add(cases: &mut Cases) {
    cases.with("a_new_import_takes_the_number_of_the_old", &[GCC], |case| {
        let source = |name| {
            format!("int {name}(void); int (*call)(void) = {name}; int value(void) {{ return call() >= 0; }}")
        };
        let mut build = Build::new(case, "a.o");
        build.write("a.c", source("getpid")).links_first("1");
        for name in ["getuid", "getgid", "getpid"] {
            build.write("a.c", source(name)).updates("1");
        }
    });
    cases.with("removing_a_file_is_all_that_happens", &[GCC, GCC_STATIC], |case| {
        let entry = |number| format!(r#"__attribute__((used, section("numbers"))) static int entry = {number};"#);
        let mut build = Build::new(case, "a.o b.o");
        let walk = "extern int __start_numbers[], __stop_numbers[]; int value(void) { return __stop_numbers - __start_numbers; }";
        let caller = "int getppid(void); __attribute__((constructor)) static void call(void) { getppid(); }";
        build.write("a.c", entry(1) + walk).write("b.c", entry(2) + &constructor("b") + caller).links_first("b2");
        build.inputs("a.o").updates("1");
        build.inputs("a.o b.o").updates("b2");
    });
    cases.with("an_array_loses_its_last_entry_and_gets_one_again", &[GCC, GCC_STATIC], |case| {
        let entry = r#"__attribute__((used, section("numbers"))) static int entry = 1;"#;
        let walk = "extern WEAK int __start_numbers[], __stop_numbers[];
            int value(void) { return __start_numbers ? __stop_numbers - __start_numbers : -1; }";
        let mut build = Build::new(case, "a.o b.o");
        build.write("a.c", walk).write("b.c", entry).links_first("1");
        build.write("b.c", "").updates("-1").write("b.c", entry).updates("1");
    });
    cases.with("a_reference_looks_back_only_if_no_later_library_serves", &[GCC], |case| {
        let mut build = Build::new(case, "-lparts a.o -lf");
        build
            .write("a.c", "int f(void); int value(void) { return f(); }")
            .write("f.c", F)
            .archive("parts", "f.o");
        build.library("f", "int f(void) { return 7; }", "").links_first("7");
        build.inputs("-lparts a.o").updates("42").inputs("-lparts -lf a.o").updates("7");
    });
    cases.with("another_file_starts_to_mention_an_absent_name", &[GCC, GCC_STATIC], |case| {
        let mut build = Build::new(case, "a.o b.o");
        build.write(
            "b.c",
            "WEAK int absent(void); int (*hook)(void) = absent; int value(void) { return !hook; }",
        );
        build.write("a.c", "").links_first("1");
        build.write("a.c", "WEAK int absent(void); int unused(void) { return absent(); }").updates("1");
        build
            .write("a.c", "int absent(void); int unused(void) { return absent(); }")
            .fails(&["undefined symbol: absent"]);
        build.write("a.c", "").updates("1");
    });
    cases.with("one_edit_loads_members_of_an_earlier_and_a_later_archive", &[GCC], |case| {
        let defining = |name, number| format!("int {name}(void) {{ return {number}; }}");
        let mut build = Build::new(case, "-lfirst a.o -lsecond");
        build.write("f.c", defining("f", 1)).write("g.c", defining("g", 20)).write("h.c", defining("h", 300));
        build.write("other.c", defining("g", 0)).archive("first", "f.o g.o h.o").archive("second", "other.o");
        build.version(1).links_first("1");
        build
            .write("a.c", "int f(void), g(void), h(void); int value(void) { return f() + g() + h(); }")
            .updates("301");
    });
    cases.with("a_script_that_only_inserts_keeps_updates", &[GCC], |case| {
        case.write("s.ld", "SECTIONS { .mine : { KEEP(*(.mine)) } } INSERT AFTER .data;");
        let source = |n| {
            format!("__attribute__((section(\".mine\"))) int mine = {n}; int value(void) {{ return mine; }}")
        };
        let mut build = Build::new(case, "a.o -T s.ld");
        build.write("a.c", source(1)).links_first("1").write("a.c", source(2)).updates("2");
    });
    cases.with("a_symbol_that_defsym_reads_moves", &[GCC], |case| {
        let mut build = Build::new(case, "a.o f.o g.o -Wl,--defsym=alias=f,-u,g");
        build.write("g.c", "int g(void) { return 0; }");
        build
            .write("a.c", "int alias(void); int value(void) { return alias(); }")
            .write("f.c", F)
            .links_first("42");
        build.write("a.c", "int alias(void); int value(void) { return alias() + 1; }").updates("43");
        let grown = format!("volatile int sink; int f(void) {{ {} return 5; }}", "sink++;".repeat(50));
        build.write("f.c", grown).updates("6");
    });
    cases.with("a_tagged_pointer_follows_its_target", &[GCC], |case| {
        let mut build = Build::new(case, "a.o f.o");
        let table =
            |size| format!("char table[{size}] = {{{size} % 7}}; char *real(void) {{ return table; }}");
        build.write(
            "a.c",
            "extern char table[]; char *real(void); char *tagged = table + (1L << 40);
            int value(void) { return tagged - (1L << 40) == real(); }",
        );
        build.write("f.c", table(8)).links_first("1").write("f.c", table(4000));
        build.starts_over("a symbol moved that is used with an addend of over 32 bits", "1");
    });
    cases.with("a_script_tests_and_provides_symbols", &[("all_sections", "cc -g")], |case| {
        case.write("s.ld", "PROVIDE(spare = missing); has_flag = DEFINED(flag) ? one : zero;");
        let source =
            |more: &str| format!("int has_flag(void); int value(void) {{ return has_flag(); }} {more}");
        let mut build = Build::new(case, "a.o f.o s.ld");
        build.write("f.c", "int one(void) { return 1; } int zero(void) { return 0; }");
        build.write("a.c", source("")).links_first("0").write("a.c", source("int flag = 1;")).updates("1");
        build.write("a.c", source("int flag = 1; extern int spare; int *user = &spare;")).fails(&["missing"]);
    });
    cases.only_on("x86_64").with("a_member_with_text_relocations_comes_back", &[GCC], |case| {
        let user = "extern int *const pointer; int number = 7; int value(void) { return *pointer; }";
        let mut build = Build::new(case, "a.o -lparts -Wl,-z,notext");
        build.write("m.c", r#"asm(".text; .globl pointer; pointer: .quad number");"#).archive("parts", "m.o");
        build.write("a.c", user).links_first("7");
        build.write("a.c", "int value(void) { return 1; }").updates("1");
        build.write("a.c", user).updates("7");
    });
    cases.with("a_library_without_a_soname_moves", &[GCC], |case| {
        let mut build = Build::new(case, "a.o old/libf.so");
        build.write("a.c", "int f(void); int value(void) { return f(); }").library("f", F, "");
        build.then("mkdir old; mv libf.so old").links_first("42");
        build.then("mv old new").inputs("a.o new/libf.so").updates("42");
    });
    cases.with("a_stripped_program_stops_copying_a_variable", &[GCC_FIXED], |case| {
        let mut build = Build::new(case, "a.o -lv -s");
        build
            .write("a.c", "extern int v; int value(void) { return v; }")
            .library("v", "int v = 1;", "")
            .links_first("1");
        build.write("v.c", "int v = 2;").inputs("a.o v.o -lv -s").updates("2");
    });
    cases.with("only_the_version_script_changes", &[GCC_SHARED], |case| {
        let script = |more| format!("{{ global: main; {more} local: *; }};");
        let mut build = Build::new(case, "a.o f.o -Wl,--version-script=names.map");
        build.write("names.map", script("")).write("f.c", F).version(1).links_first("1").defines(&["! f\n"]);
        build.write("names.map", script("f;")).updates("1").shows("nm -D out/app", &["T f\n"]);
        build.write("names.map", script("")).updates("1").defines(&["! f\n"]);
    });
    cases.with("an_emptied_hard_link_stays_empty", &[GCC], |case| {
        let mut build = Build::started(case);
        build.settle().then("ln out/app kept; : > kept").version(2).updates("2");
        assert_eq!(build.settle().run("stat -c %s kept"), "0\n");
    });
    cases.with("a_warning_does_not_stop_an_update", &[GCC], |case| {
        let source = |number| format!("int absent(void); volatile int never; int value(void) {{ return never ? absent() : {number}; }}");
        let mut build = Build::new(case, "a.o -Wl,--warn-unresolved-symbols");
        build.write("a.c", source(1)).links_first("1");
        let link = build.link();
        build.write("a.c", source(2)).shows(&link, &["warning: undefined symbol: absent"]).prints("2");
        case.assert_linked(&[Update]);
    });
    cases.with("a_new_constructor_only_shifts_the_others", &[GCC, GCC_FIXED, GCC_SHARED], |case| {
        let value = "int value(void) { return 0; }";
        let global = r#"void late(void) { printf("c"); }"#;
        let mut build = Build::new(case, "a.o b.o c.o d.o");
        build.write("a.c", value).write("b.c", constructor("b")).write("d.c", global);
        build
            .write("c.c", r#"asm(".section .init_array, \"aw\"; .balign 8; .quad late");"#)
            .links_first("bc0");
        build.write("a.c", constructor("a") + value).updates("abc0");
        // On AArch64, each entry has a mapping symbol, which has to move with it.
        if case.cpu == "x86_64" {
            build.shows("relink explain out/app", &["a.o", "!b.o", "!c.o"]);
        }
        build
            .write("d.c", r#"void late(void) { for (int i = 0; i < 2; i++) printf("c%d", i); }"#)
            .updates("abc0c10");
        build.write("a.c", value).updates("bc0c10");
    });
}
