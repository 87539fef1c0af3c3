//! Link-time optimization, through the compilers' plugins.

use crate::harness::*;

const COMPILERS: &[Variant] =
    &[("gcc", "cc -O2 -flto"), ("clang", "clang -O2 -flto"), ("thin", "clang -O2 -flto=thin")];

const FAT: &[Variant] =
    &[("gcc", "cc -O2 -flto -ffat-lto-objects"), ("clang", "clang -O2 -flto -ffat-lto-objects")];

/// Defines `pack ARCHIVE OBJECTS...`, whose index has the symbols of intermediate code.
const PACK: &str = "pack() { case $FLAGS in cc*) gcc-ar rc \"$@\";; *) llvm-ar-22 rc \"$@\";; esac; }";

const OPTIMIZED: Mode = Full("a link with link-time optimization cannot be updated");

fn each(cases: &mut Cases, name: &str, variants: &[Variant], body: fn(&Case)) {
    cases.native().needs("clang-22").unlike(&["lld"]).each(name, variants, body);
}

fn run(case: &Case, script: &str) -> String {
    case.run(&format!("{PACK}; {script}"))
}

pub fn add(cases: &mut Cases) {
    cases.native().needs("clang-22").unlike(&["lld"]).each("archives_and_mixed_inputs", COMPILERS, |case| {
        case.write(
            "a.c",
            "int f(void); int for_native(void) { return 40; } int main(void) { return f() != 42; }",
        );
        case.write(
            "f.c",
            "int native(void); int f(void) { return native() + 2; } int unused(void) { return 1; }",
        );
        case.write("n.c", "int for_native(void); int native(void) { return for_native(); }");
        case.run(
            "$FLAGS -c a.c f.c; cc -c n.c; case $FLAGS in cc*) gcc-ar rc lib.a f.o n.o;; \
            *) llvm-ar-22 rc lib.a f.o n.o;; esac
            $FLAGS a.o lib.a; run ./a.out",
        );
        assert_eq!(["unused", "native"].map(|name| case.elf("a.out").defines(name)), [false, true]);
    });
    cases.native().needs("clang-22").unlike(&["lld"]).each(
        "exports_and_registrations_survive",
        COMPILERS,
        |case| {
            case.write(
                "r.c",
                r#"int set; __attribute__((constructor)) static void start(void) { set = 2; }
            __attribute__((used, section("list"))) static const int entry = 40;"#,
            );
            case.write(
                "f.c",
                "extern int set; extern const int __start_list[];
            int f(void) { return __start_list[0] + set; }",
            )
            .write("a.c", CALLS_F);
            case.run(
                "$FLAGS -shared -fPIC f.c r.c -Wl,--gc-sections -o libf.so; cc a.c -L. -lf; run ./a.out",
            );
        },
    );
    inputs(cases);
    symbols(cases);
    registrations(cases);
    errors(cases);
}

fn inputs(cases: &mut Cases) {
    each(cases, "a_compiled_inline_function_replaces_other_copies", &COMPILERS[..2], |case| {
        let inline = "void never(); inline int checked() { if (CHECKS) never(); return 0; }";
        case.write("a.cc", format!("{inline} int (*other())(); int main() {{ return checked != other(); }}"));
        case.write("b.cc", format!("{inline} int (*other())() {{ return checked; }}"));
        run(case, "$FLAGS -DCHECKS=0 -c a.cc; cc -DCHECKS=1 -c b.cc; $FLAGS a.o b.o; run ./a.out");
    });
    cases.only_on("x86_64").unlike(&["bfd", "lld"]).add("a_late_member_shares_a_static_variable", |case| {
        let inline = "inline int &uses() { static int count; return count; }";
        case.write("late.cc", format!(r#"{inline} extern "C" int __popcountdi2(long) {{ return uses(); }}"#));
        case.write("a.cc", format!(r#"{inline} volatile long bits = 1;
            int main() {{ uses() = 42; asm volatile("" ::: "memory"); return __builtin_popcountl(bits) != 42; }}"#));
        case.run("cc -O2 -c late.cc; ar rc late.a late.o");
        case.works("-O2 -flto a.cc late.a");
    });
    each(cases, "unneeded_members_stay_out", COMPILERS, |case| {
        case.write("a.c", CALLS_F).write("f.c", F).write(
            "x.c",
            "#include <stdlib.h>
            int main(void) { return 1; } __attribute__((constructor)) static void stop(void) { exit(1); }",
        );
        run(case, "$FLAGS -c f.c x.c; cc -c a.c; pack lib.a x.o f.o; $FLAGS a.o lib.a; run ./a.out");
    });
    cases.unlike(&["bfd"]);
    each(cases, "thin_and_unindexed_archives_and_members_of_one_name", COMPILERS, |case| {
        case.write("a.c", CALLS_F).write("one/f.c", "int g(void); int f(void) { return g(); }");
        case.write("two/f.c", "int g(void) { return 42; }");
        case.run(
            "$FLAGS -c a.c; for d in one two; do $FLAGS -c $d/f.c -o $d/f.o; done
            ar qcS plain.a one/f.o two/f.o; llvm-ar-22 qcST thin.a one/f.o two/f.o
            for archive in plain.a thin.a; do $FLAGS a.o $archive; run ./a.out; done",
        );
    });
    // No file that is sure to be loaded has intermediate code, and most of these indexes hide what it defines.
    cases.unlike(&["bfd"]);
    each(cases, "only_a_member_has_intermediate_code", COMPILERS, |case| {
        case.write("a.c", CALLS_F).write("f.c", "int g(void); int f(void) { return g(); }");
        case.write("g.c", "int g(void) { return 42; }").write("unused.c", "int main(void) { return 1; }");
        run(
            case,
            "cc -c a.c g.c; $FLAGS -c f.c unused.c; members='unused.o f.o g.o'
            ar --plugin /dev/null rcS unindexed.a $members; ar --plugin /dev/null rcST thin_unindexed.a $members
            ar --plugin /dev/null rcs no_plugin.a $members; ar --plugin /dev/null rcsT thin_no_plugin.a $members
            pack --thin thin.a $members",
        );
        let index = |archive| format!("llvm-nm-22 --print-armap {archive}");
        for archive in ["no_plugin.a", "thin_no_plugin.a"] {
            case.shows(&index(archive), &["\ng in ", "!\nf in "]);
        }
        case.shows(&(index("thin.a") + "; head -c 8 thin.a"), &["\nf in ", "!!<arch>"]);
        for library in [
            "unindexed.a",
            "no_plugin.a",
            "thin.a",
            "thin_unindexed.a",
            "thin_no_plugin.a",
            "-Wl,--start-lib unused.o f.o g.o -Wl,--end-lib",
        ] {
            case.run(&format!("RELINK_LOG=log $FLAGS a.o {library}; run ./a.out"));
            case.assert_linked(&[OPTIMIZED]);
        }
    });
    each(cases, "fat_objects_are_optimized_only_with_the_plugin", FAT, |case| {
        case.write("a.c", CALLS_F).write("f.c", F);
        run(case, "$FLAGS -c a.c f.c; pack lib.a f.o; $FLAGS a.o lib.a -o optimized; run ./optimized");
        case.run("$FLAGS -fno-lto a.o lib.a -o plain; run ./plain");
        assert_eq!(["optimized", "plain"].map(|file| case.elf(file).defines("f")), [false, true]);
    });
    each(cases, "static_programs_with_calls_that_only_code_generation_makes", COMPILERS, |case| {
        case.write("a.c", "volatile __int128 a = 126, b = 3; int f(void) { return a / b; }")
            .write("b.c", CALLS_F);
        case.run("$FLAGS -static a.c b.c; run ./a.out");
    });
    cases.unlike(&["bfd"]);
    each(cases, "libraries_that_the_plugin_adds", &COMPILERS[..1], |case| {
        case.write("a.c", CALLS_F).write("f.c", F);
        case.run(
            "cc -c f.c; ar rc libf.a f.o; $FLAGS a.c -L. -Wl,-plugin-opt=-pass-through=-lf; run ./a.out
            $FLAGS a.c -Wl,-plugin-opt=-pass-through=libf.a; run ./a.out",
        );
    });
    each(
        cases,
        "partitions_keep_debug_info_and_leave_no_files",
        &[("", "cc -O1 -g -flto -flto-partition=max")],
        |case| {
            case.write("a.c", CALLS_F).write("f.c", format!("__attribute__((noipa)) {F}"));
            let script = "mkdir tmp; export TMPDIR=tmp; $FLAGS a.c f.c; run ./a.out; rmdir tmp
            llvm-addr2line-22 -e a.out $(nm a.out | awk '$3 == \"f\" { print $1 }')";
            case.shows(script, &["f.c:1"]);
        },
    );
    cases.unlike(&["bfd"]);
    each(cases, "the_link_is_plain_and_says_why", COMPILERS, |case| {
        case.write("a.c", CALLS_F).write("f.c", F);
        case.run(
            "$FLAGS -c a.c f.c; $FLAGS a.o f.o -o plain; RELINK_LOG=log $FLAGS a.o f.o -Wl,--incremental
            cmp plain a.out",
        );
        case.assert_linked(&[OPTIMIZED]);
    });
    each(cases, "partial_links", COMPILERS, |case| {
        case.write("a.c", CALLS_F).write("f.c", "int g(void); int f(void) { return g(); }");
        case.write("g.c", "int g(void) { return 42; }");
        case.run("$FLAGS -c f.c g.c; $FLAGS -r -nostdlib f.o g.o -o both.o; $FLAGS a.c both.o; run ./a.out");
        case.run("$FLAGS -r f.o g.o -o both.o; $FLAGS a.c both.o; run ./a.out");
    });
    cases.unlike(&["bfd"]);
    each(cases, "an_updated_program_can_gain_and_lose_intermediate_code", COMPILERS, |case| {
        case.write("a.c", "int f(void); int main(void) { return f(); }")
            .write("f.c", "int f(void) { return N; }");
        case.run("cc -c a.c");
        let steps =
            [(1, "cc", FIRST_LINK), (2, "$FLAGS", OPTIMIZED), (3, "cc", Update), (4, "$FLAGS", OPTIMIZED)];
        for (number, compiler, mode) in steps {
            let build = format!("{compiler} -DN={number} -c f.c; rm -f lib.a; pack lib.a f.o");
            run(case, &format!("{build}; RELINK_LOG=log $FLAGS a.o lib.a -Wl,--incremental,--verify-update"));
            case.assert_linked(&[mode]);
            assert_eq!(case.attempt("run ./a.out").code, Some(number));
        }
    });
    cases.unlike(&["bfd", "lld"]).add("the_plugin_is_not_loaded_for_machine_code", |case| {
        case.write("a.c", MAIN).works("a.c -Wl,-plugin,missing.so");
    });
}

fn symbols(cases: &mut Cases) {
    each(cases, "only_exports_stay", COMPILERS, |case| {
        case.write(
            "f.c",
            "int g(void), h(void); int f(void) { return g() + h(); } int idle(void) { return 0; }",
        );
        case.write("g.c", "int g(void) { return 40; } int other(void) { return 0; }");
        case.write("n.c", "int g(void); int h(void) { return g() - 38; }").write("a.c", CALLS_F);
        case.write("map", "V1 { global: f; g; local: *; };");
        run(
            case,
            "$FLAGS -fPIC -c f.c g.c; cc -fPIC -c n.c; pack libx.a g.o
            $FLAGS -shared f.o n.o libx.a -Wl,--version-script=map,--exclude-libs=libx.a -o libf.so
            cc a.c -L. -lf; run ./a.out",
        );
        assert_eq!(case.exports("libf.so"), ["f@@V1"]);
        assert!(!case.elf("libf.so").defines("idle"));
    });
    each(cases, "what_libraries_and_options_name_stays", COMPILERS, |case| {
        case.write("f.c", "int back(void); int f(void) { return back(); }");
        let functions = ["back", "listed", "forced", "aliased", "idle"];
        case.write(
            "a.c",
            functions.map(|name| format!("int {name}(void) {{ return 42; }}")).concat() + CALLS_F,
        );
        case.run(
            "library f f.c
            $FLAGS a.c -L. -lf -Wl,--export-dynamic-symbol=listed,-u,forced,--defsym=alias=aliased; run ./a.out",
        );
        assert_eq!(functions.map(|name| case.elf("a.out").defines(name)), [true, true, true, true, false]);
    });
    each(cases, "wrapping", COMPILERS, |case| {
        case.write("a.c", CALLS_F).write("f.c", "int f(void) { return 40; }");
        case.write("w.c", "int __real_f(void); int __wrap_f(void) { return __real_f() + 2; }");
        case.run("cc -c a.c f.c; $FLAGS a.c w.c f.o -Wl,--wrap=f; run ./a.out; $FLAGS a.o w.c f.c -Wl,--wrap=f; run ./a.out");
    });
    cases.unlike(&["bfd"]);
    each(cases, "wrapping_within_intermediate_code", COMPILERS, |case| {
        let attribute = if case.flags.starts_with("cc") { "__attribute__((noipa))" } else { "" };
        case.write("a.c", CALLS_F).write("f.c", format!("{attribute} int f(void) {{ return 40; }}"));
        case.write("w.c", "int __real_f(void); int __wrap_f(void) { return __real_f() + 2; }");
        let warning = if attribute.is_empty() { "!warning" } else { "calls of f that the compiler inlines" };
        case.shows("$FLAGS a.c w.c f.c -Wl,--wrap=f; run ./a.out", &[warning]);
    });
    each(cases, "inline_functions_and_exceptions_are_shared_with_machine_code", COMPILERS, |case| {
        let shared = "inline int &count() { static int n; return n; } struct E { virtual ~E() {} };";
        case.write("a.cc", format!("{shared} void b(), c(); int main() {{ b(); try {{ c(); }} catch (E &) {{ return count() != 2; }} return 1; }}"));
        case.write("b.cc", format!("{shared} void b() {{ count()++; }}"));
        case.write("c.cc", format!("{shared} void c() {{ count()++; throw E(); }}"));
        case.run(
            "$FLAGS -c a.cc b.cc; cc -c c.cc
            for order in 'a.o b.o c.o' 'c.o b.o a.o'; do $FLAGS $order -lstdc++; run ./a.out; done",
        );
    });
    each(cases, "strong_definitions_beat_weak_ones_on_either_side", COMPILERS, |case| {
        // Without `noipa`, gcc 12 inlines the loser, whichever linker tells it that it lost.
        case.write("a.c", CALLS_F)
            .write("w.c", "__attribute__((weak, noipa)) int f(void) { return 1; }")
            .write("f.c", F);
        case.run("cc -c w.c f.c; $FLAGS a.c w.c f.o; run ./a.out; $FLAGS a.c w.o f.c; run ./a.out");
    });
    cases.unlike(&["bfd"]);
    each(cases, "a_common_symbol_is_as_large_as_any", COMPILERS, |case| {
        case.write("a.c", "char c[8]; int main(void) { return c[0]; }").write("b.c", "char c[4096];");
        for inputs in ["a.o b.c", "a.c b.o", "b.c a.o"] {
            let script =
                format!("cc -fcommon -c a.c b.c; $FLAGS -fcommon {inputs}; run ./a.out; nm -S a.out");
            case.shows(&script, &["0000000000001000 B c\n"]);
        }
    });
}

fn registrations(cases: &mut Cases) {
    each(cases, "a_member_stays_when_its_only_use_is_optimized_away", COMPILERS, |case| {
        case.write(
            "a.c",
            "int set; void g(void); void idle(void) { g(); } int main(void) { return set != 42; }",
        );
        case.write("g.c", "extern int set; void g(void) {} __attribute__((constructor)) static void start(void) { set = 42; }");
        case.run("cc -c g.c; ar rc lib.a g.o; $FLAGS a.c lib.a; run ./a.out");
    });
    cases.unlike(&["bfd"]);
    let debug = [
        ("gcc_debug", "cc -O0 -g3 -flto"),
        ("gcc_fat", "cc -O2 -g -flto -ffat-lto-objects"),
        ("clang_fat", FAT[1].1),
    ];
    each(cases, "list_entries_in_members", &[COMPILERS, &debug].concat(), |case| {
        case.write("l.h", "#include <relink/list.h>\nRELINK_LIST(n, int); RELINK_LIST(n_more, int);");
        let file = |name, text| case.write(name, format!("#include \"l.h\"\n{text}"));
        file("a.c", "int main(void) { int sum = 0; RELINK_FOR_EACH(n, it) sum += *it; return sum != 42; }");
        file("c.c", "RELINK_ENTRY(n, 30);");
        file("cxx.cc", "namespace { RELINK_ENTRY(n, 10); }");
        file("native.c", "RELINK_ENTRY(n, 2);");
        file("unwalked.c", "RELINK_ENTRY(n_more, 1); int main(void) { return 1; }");
        run(
            case,
            "export CPATH=$RELINK_SOURCE/include
            $FLAGS -fPIC -c a.c c.c cxx.cc unwalked.c; cc -fPIC -c native.c; cc -c a.c -o walker.o
            pack lib.a c.o cxx.o native.o unwalked.o; pack held.a c.o cxx.o
            $FLAGS a.o lib.a -Wl,--gc-sections; run ./a.out
            $FLAGS walker.o lib.a; run ./a.out
            $FLAGS -shared native.o held.a -o libheld.so; cc walker.o -L. -lheld; run ./a.out
            echo 'int unused1, unused2, unused3, unused4;' | cc -shared -fPIC a.c -xc - -o libwalk.so
            $FLAGS native.o held.a -L. -lwalk; run ./a.out",
        );
    });
    cases.unlike(&["bfd"]);
    each(cases, "keep_initializers", COMPILERS, |case| {
        case.write("a.c", "int set; int main(void) { return set; }").write("m.c", MAIN);
        case.write(
            "r.c",
            "extern int set; __attribute__((constructor)) static void start(void) { set = 42; }",
        );
        case.write("x.c", "void missing(void); void idle(void) { missing(); }");
        run(case, "$FLAGS -c m.c r.c x.c; cc -c a.c; pack lib.a m.o r.o x.o; $FLAGS a.o lib.a; run ./a.out");
        case.run("$FLAGS a.o -Wl,--keep-initializers lib.a -Wl,--no-keep-initializers");
        assert_eq!(case.attempt("run ./a.out").code, Some(42));
    });
}

fn errors(cases: &mut Cases) {
    cases.unlike(&["bfd"]);
    each(cases, "duplicate_and_undefined_symbols", COMPILERS, |case| {
        case.write("a.c", CALLS_F).write("f.c", F).write("g.c", F);
        run(case, "$FLAGS -g -c a.c f.c g.c; pack lib.a g.o");
        let whole = "$FLAGS a.o f.o -Wl,--whole-archive lib.a -Wl,--no-whole-archive";
        case.fails(whole, &["duplicate symbol: f", "f.o", "lib.a(g.o)"]);
        case.fails("$FLAGS a.o", &["undefined symbol: f", "a.c:1"]);
    });
    cases.unlike(&["bfd"]);
    each(cases, "the_wrong_plugin_or_none", &[("", "")], |case| {
        case.write("a.c", MAIN).run("clang -flto -c a.c -o llvm.o; cc -flto -c a.c -o gcc.o");
        case.fails("cc llvm.o", &["llvm.o", "clang -flto"]);
        case.fails("clang -flto gcc.o", &["gcc.o", "gcc -flto"]);
        case.fails("ld gcc.o", &["gcc.o", "gcc -flto"]);
        case.fails("ld -plugin missing.so gcc.o", &["cannot load the plugin missing.so"]);
        case.fails("head -c 100 llvm.o > cut.o; clang -flto cut.o", &["error", "cut.o", "!%s"]);
    });
    cases.unlike(&["bfd"]);
    each(cases, "a_failed_compilation_fails_the_link", COMPILERS, |case| {
        case.write("a.c", "int main(void) { __asm__(\"no_such_instruction\"); }");
        case.run("$FLAGS -c a.c");
        case.fails("$FLAGS a.o", &["no_such_instruction"]);
        case.run("test ! -e a.out");
    });
}
