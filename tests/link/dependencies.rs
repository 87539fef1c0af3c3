//! The libraries that only other shared libraries name.

use crate::harness::*;

/// `libf.so` needs `deep/libg.so`, which needs `deep/libi.so`, which calls `h`.
fn chain(case: &Case, flags: &str) {
    case.write("f.c", "int g(void); int f(void) { return g(); }");
    case.write("g.c", "int i(void); int g(void) { return i(); }");
    case.write("i.c", "int h(void); int i(void) { return h(); }");
    case.write("a.c", CALLS_F).write("h.c", "int h(void) { return 42; }");
    case.run(&format!(
        "library i i.c; library g g.c -L. -li '-Wl,-rpath,$ORIGIN'; mkdir deep; mv libg.so libi.so deep
        library f f.c -Ldeep -lg {flags}"
    ));
}

pub fn add(cases: &mut Cases) {
    let options = [("rpath_link", "-Wl,-rpath-link,none:deep"), ("rpath", "-Wl,-rpath,$ORIGIN/deep")];
    cases.unlike(&["lld"]).each("found_by_an_option", &options, |case| {
        chain(case, "");
        case.run("cc a.c h.c -L. -lf -Wl,--gc-sections $FLAGS; LIBRARIES=.:deep run ./a.out");
        case.shows("readelf -d a.out", &["libf.so", "!libg.so", "!libi.so"]);
    });
    cases.unlike(&["lld"]).add("found_by_the_librarys_own_path", |case| {
        chain(case, "'-Wl,-rpath,${ORIGIN}/deep'");
        case.works("a.c h.c -L. -lf");
    });
    cases.native().unlike(&["lld"]).add("found_by_the_environment", |case| {
        chain(case, "");
        case.run("LD_LIBRARY_PATH=deep cc a.c h.c -L. -lf; LIBRARIES=.:deep run ./a.out");
    });
    cases.unlike(&["lld", "bfd"]).add("found_by_the_configuration_of_a_sysroot", |case| {
        chain(case, "");
        case.write("etc/ld.so.conf", "# Folders\ninclude ld.so.conf.d/*.conf\n");
        case.write("etc/ld.so.conf.d/deep.conf", "/deep # Ours\r\n");
        case.run("cc -c a.c h.c; ld --sysroot=. -e main a.o h.o libf.so");
        assert_eq!(case.exports("a.out"), ["h"]);
    });
    cases.unlike(&["lld"]).add("their_references_are_checked", |case| {
        chain(case, "");
        case.fails("cc a.c -L. -lf -Wl,-rpath-link,deep", &["undefined", "libi.so"]);
        case.run("cc a.c -L. -lf -Wl,-rpath-link,deep,--allow-shlib-undefined");
    });
    cases.unlike(&["lld"]).add("objects_cannot_use_their_definitions", |case| {
        chain(case, "");
        case.write("b.c", "int f(void), g(void); int main(void) { return f() + g(); }");
        case.fails("cc b.c h.c -L. -lf -Wl,-rpath-link,deep", &["undefined", "libg.so", "command line"]);
    });
    cases.unlike(&["lld"]).add("an_option_lends_their_definitions", |case| {
        chain(case, "");
        case.write("b.c", "int f(void), i(void); int main(void) { return f() + i() != 84; }");
        case.run(
            "cc b.c h.c -L. -Wl,--copy-dt-needed-entries,-rpath-link,deep -lf; LIBRARIES=.:deep run ./a.out",
        );
        case.shows("readelf -d a.out", &["libf.so", "libi.so"]);
        if is_relink() {
            case.run("cc b.c h.c -L. -lf -Wl,--copy-dt-needed-entries,-rpath-link,deep -lf");
            case.run("LIBRARIES=.:deep run ./a.out");
        }
    });
    cases.unlike(&["lld", "bfd"]).add("a_missing_one_is_a_warning", |case| {
        chain(case, "");
        case.shows("cc a.c h.c -L. -lf", &["warning", "cannot find libg.so", "libf.so", "-rpath-link"]);
    });
    cases.unlike(&["lld", "bfd"]).add("updates_notice_changes_to_them", |case| {
        chain(case, "");
        let link =
            "rm -f log; RELINK_LOG=log cc a.o h.o -L. -lf -Wl,-rpath-link,deep,--incremental,--verify-update";
        let works = format!("{link}; LIBRARIES=.:deep run ./a.out; cat log");
        case.run(&format!("cc -c a.c h.c; {works}"));
        case.write("h.c", "int h(void) { return 1; } int other(void) { return 42; }");
        case.shows(&format!("cc -c h.c; {link}; cat log"), &["\"update\""]);
        case.run(&format!("library i -Dh=other i.c; mv libi.so deep; {works}"));
        assert_eq!(case.exports("a.out"), ["other"]);
        case.fails(
            &format!("library i -Dh=missing i.c; mv libi.so deep; {link}"),
            &["undefined symbol: missing"],
        );
        // Once it is named, objects can use it.
        case.write("a.c", "int i(void); int f(void); int main(void) { return f() + i() != 84; }");
        case.run(&format!("library i -Dh=other i.c; mv libi.so deep; {works}"));
        case.fails(&format!("cc -c a.c; {link}"), &["undefined symbol: i"]);
        case.run(&format!("{link} deep/libi.so; LIBRARIES=.:deep run ./a.out"));
    });
    cases.unlike(&["bfd"]).add("a_library_that_only_dead_code_uses_is_not_needed", |case| {
        case.write("f.c", F).write("a.c", format!("int f(void); int dead(void) {{ return f(); }} {MAIN}"));
        case.run("library f f.c; cc -ffunction-sections -c a.c");
        case.shows("cc a.o -Wl,--as-needed libf.so; readelf -d a.out", &["libf.so"]);
        case.shows("cc a.o -Wl,--as-needed,--gc-sections libf.so; readelf -d a.out", &["!libf.so"]);
    });
    cases.unlike(&["bfd", "lld"]).add("a_hidden_symbol_leaves_a_library_to_another", |case| {
        case.write("f.c", F).write("g.c", "int f(void); int g(void) { return f(); }");
        case.write("a.c", "int g(void); int f(void) { return 1; } int main(void) { return g() != 42; }");
        case.run("library f f.c; library g g.c; cc -fvisibility=hidden -c a.c");
        case.works("a.o -Wl,--as-needed libg.so libf.so");
        case.fails("cc a.o libg.so", &["undefined symbol: f"]);
    });
    cases.add("a_library_finds_the_programs_section", |case| {
        let entry = |value| format!(r#"__attribute__((used, section("hooks"))) static int entry = {value};"#);
        let first =
            |name| format!("extern int __start_hooks[]; int {name}(void) {{ return __start_hooks[0]; }}");
        case.write("f.c", first("f")).write("g.c", first("g") + &entry(2));
        case.write("a.c", entry(1) + "int f(void), g(void); int main(void) { return f() != 1 || g() != 2; }");
        case.run("library f f.c; library g g.c");
        case.works("a.c libf.so libg.so");
        if is_relink() {
            case.works("a.c libf.so libg.so -Wl,--gc-sections");
        }
    });
    cases.only_on("x86_64").unlike(&["lld"]).add("the_size_of_another_librarys_variable", |case| {
        case.write("t.c", "char table[SIZE];").write(
            "s.s",
            ".data; .globl size; size: .quad table@SIZE + 2; .size size, 8; .section .note.GNU-stack",
        );
        case.write("a.c", "extern long size; int main(void) { return size != 42; }");
        case.run("library s s.s; library t t.c -DSIZE=8; cc a.c -Wl,--no-as-needed libs.so libt.so");
        case.run("library t t.c -DSIZE=40; run ./a.out");
    });
    cases.add("a_library_imports_what_it_only_declares", |case| {
        case.write("f.c", r#"__asm__(".globl wanted");"#).run("library f f.c");
        case.shows("nm -D libf.so", &["U wanted"]);
    });
    cases.add("they_may_need_each_other", |case| {
        chain(case, "");
        case.run(
            "cc -shared -fPIC i.c h.c -Wl,--no-as-needed -Ldeep -lg -L. -lf -o i.so; mv i.so deep/libi.so",
        );
        case.run("cc a.c -L. -lf -Wl,-rpath-link,deep,--fatal-warnings; LIBRARIES=.:deep run ./a.out");
    });
}
