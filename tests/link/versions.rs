//! Version scripts and versioned symbols.

use crate::harness::*;

const TWO_VERSIONS: &str = r#"int old(void) { return 1; } int new(void) { return 42; }
    __asm__(".symver old, f@V1; .symver new, f@@V2");"#;

const NODES: &str = "V1 { global: f; local: *; }; V2 { global: f; } V1;";

/// What a library of these C variables exports under `script`.
fn exports(case: &Case, names: &str, script: &str) -> Vec<String> {
    case.write("v.c", format!("int {names};"))
        .write("v.map", script)
        .run("library v v.c -Wl,--version-script=v.map");
    case.exports("libv.so")
}

pub fn add(cases: &mut Cases) {
    cases.add("anonymous", |case| {
        assert_eq!(
            exports(
                case,
                "a1, a22, b, c, cx, d",
                "# Exports\r\n{ global:\ta?; [bc]; /* é */ missing*; local: *; };\r\n"
            ),
            ["a1", "b", "c"]
        );
    });
    cases.unlike(&["lld"]).add("each_version_has_a_symbol_and_an_empty_one_is_weak", |case| {
        case.write("f.c", TWO_VERSIONS).write("v.map", "V0 { local: old; new; }; V1 {}; V2 {} V1; V3 {} V2;");
        case.run("library f f.c -Wl,--version-script=v.map");
        let absolute = "objdump -T libf.so | awk '/ g +DO \\*ABS/ { print $(NF - 1), $NF }' | sort | xargs";
        assert_eq!(case.run(absolute).trim(), "V0 V0 V1 V1 V2 V2 V3 V3");
        assert_eq!(case.run("readelf -V libf.so | awk '/Rev.*WEAK/ { print $NF }'").trim(), "V3");
        case.shows("readelf --dyn-syms -W libf.so", &["ABS V1\n"]);
        case.write("a.c", "int f(void); int main(void) { return f() != 42; }").works("a.c -L. -lf");
    });
    cases.unlike(&["bfd"]).add("a_symbol_may_have_the_name_of_its_version", |case| {
        exports(case, "V1", "V1 { V1; };");
        case.shows("nm -D libv.so", &[" B V1", "! A "]);
    });
    cases.add("unmatched_symbols_stay_global", |case| {
        assert_eq!(exports(case, "a, b, c", "V1 { global: a; local: b; };"), ["a@@V1", "c"]);
    });
    cases.add("exact_names_beat_wildcards_which_beat_a_star", |case| {
        let script = "V1 { global: *; exact; local: hide*; abc; }; V2 { global: a*; e*; hide_not; };";
        assert_eq!(
            exports(case, "abc, ax, exact, hide, hide_not, z", script),
            ["ax@@V2", "exact@@V1", "hide_not@@V2", "z@@V1"]
        );
    });
    cases.unlike(&["lld"]).add("the_last_global_wildcard_wins", |case| {
        let script = "V1 { global: ab*; x*; }; V2 { global: a*; local: xy*; };";
        assert_eq!(exports(case, "abc, xyz", script), ["abc@@V2", "xyz@@V1"]);
    });
    cases.add("cxx_names", |case| {
        case.write(
            "v.cc",
            "namespace ns { int a(int) { return 1; } struct S { virtual void v(); }; void S::v() {} }
            int f(int, const char *) { return 2; } int f(long) { return 3; }",
        );
        case.write(
            "v.map",
            r#"{ global: extern "C++" { ns::a*; "f(int, char const*)"; "vtable for ns::S";
            typeinfo?for?ns::*; }; local: *; };"#,
        );
        case.run("library v v.cc -Wl,--version-script=v.map");
        assert_eq!(case.exports("libv.so"), ["_Z1fiPKc", "_ZN2ns1aEi", "_ZTIN2ns1SE", "_ZTVN2ns1SE"]);
    });
    cases.add("local_symbols_bind_locally_and_are_collected", |case| {
        case.write(
            "f.c",
            "int g(void) { return 42; } int f(void) { return g(); } int dead(void) { return 0; }",
        )
        .write("v.map", "{ global: f; local: *; };");
        case.write("a.c", format!("int g(void) {{ return 1; }} {CALLS_F}"));
        case.run(
            "library f f.c -ffunction-sections -Wl,--version-script=v.map,--gc-sections; \
            cc -rdynamic a.c -L. -lf; run ./a.out",
        );
        assert!(!case.elf("libf.so").defines("dead"));
    });
    cases.add("old_programs_keep_the_old_version", |case| {
        case.write("a.c", "#include <stdio.h>\nint f(void); int main(void) { printf(\"%d \", f()); }");
        case.write("old.c", "int f(void) { return 1; }")
            .write("old.map", "V1 { f; };")
            .write("new.c", TWO_VERSIONS)
            .write("new.map", NODES);
        let printed = case.run(
            "library f old.c -Wl,--version-script=old.map; cc a.c -L. -lf -o old
            library f new.c -Wl,--version-script=new.map; cc a.c -L. -lf -o new; run ./old; run ./new",
        );
        assert_eq!(printed, "1 42 ");
        let mut exports = case.exports("libf.so");
        exports.sort();
        assert_eq!(exports, ["f@@V2", "f@V1"]);
    });
    cases.add("a_reference_names_its_version", |case| {
        case.write("f.c", TWO_VERSIONS).write("f.map", NODES).run("library f f.c -Wl,--version-script=f.map");
        case.write(
            "a.c",
            r#"int f(void), old_f(void); __asm__(".symver old_f, f@V1");
            int main(void) { return old_f() != 1 || f() != 42; }"#,
        );
        case.works("a.c -L. -lf");
        case.shows("readelf -V a.out", &["File: libf.so", "Name: V1", "Name: V2", "GLIBC_2."]);
    });
    cases.add("the_default_version_defines_the_plain_name", |case| {
        case.write("f.c", TWO_VERSIONS)
            .write("g.c", "int f(void); int g(void) { return f(); }")
            .write("f.map", NODES.replace("f; } V1", "f; g; } V1"));
        case.write("a.c", "int g(void); int main(void) { return g() != 42; }");
        case.run(
            "cc -fPIC -c f.c; ar rc f.a f.o; library g g.c f.a -Wl,--version-script=f.map,-z,defs; \
            cc a.c -L. -lg; run ./a.out",
        );
    });
    cases.unlike(&["lld"]).add("parents_are_recorded", |case| {
        exports(case, "f", NODES);
        case.shows("readelf -V libv.so", &["Flags: BASE", "Parent 1: V1"]);
    });
    cases.add("in_a_linker_script", |case| {
        case.write("v.c", "int a, b;")
            .write("v.ld", "VERSION { V1 { global: a; local: *; }; }")
            .run("library v v.c v.ld");
        assert_eq!(case.exports("libv.so"), ["a@@V1"]);
    });
    // lld does not hide the base version, so the loader gives it to new programs too.
    cases.unlike(&["lld"]).add("the_base_version_serves_only_old_programs", |case| {
        case.write("a.c", "#include <stdio.h>\nint f(void); int main(void) { printf(\"%d \", f()); }");
        case.write("old.c", "int f(void) { return 0; }")
            .write("new.c", TWO_VERSIONS.replace("f@V1", "f@"))
            .write("new.map", "V2 { global: f; local: *; };");
        let printed = case.run(
            "cc -c a.c; library f old.c; cc a.o -L. -lf -o old
            library f new.c -Wl,--version-script=new.map; cc a.o -L. -lf -o new; run ./old; run ./new",
        );
        assert_eq!(printed, "1 42 ");
    });
    cases.unlike(&["lld"]).add("the_base_version_as_the_default", |case| {
        case.write("f.c", r#"int g(void) { return 42; } __asm__(".symver g, f@@");"#)
            .write("f.map", "V1 { local: *; };")
            .run("library f f.c -Wl,--version-script=f.map");
        assert_eq!(case.exports("libf.so"), ["f"]);
    });
    cases.unlike(&["lld"]).add("the_base_version_is_exported_despite_a_local_wildcard", |case| {
        case.write("f.c", r#"int g(void) { return 42; } __asm__(".symver g, f@");"#)
            .write("f.map", "V1 { local: *; };")
            .run("library f f.c -Wl,--version-script=f.map");
        assert_eq!(case.exports("libf.so"), ["f"]);
    });
    cases.add("a_function_takes_the_default_version_of_its_own_name", |case| {
        case.write("f.c", format!(r#"{F} __asm__(".symver f, f@@V2");"#))
            .write("f.map", "V1 { local: *; }; V2 {} V1;");
        case.run(
            "cc -fPIC -c f.c; ld -r f.o -o joined.o
            ld -shared --version-script=f.map f.o -o one.so; ld -shared --version-script=f.map joined.o -o two.so",
        );
        assert_eq!([case.exports("one.so"), case.exports("two.so")], [["f@@V2"]; 2]);
    });
    cases.add("a_retired_function_serves_only_its_own_library", |case| {
        case.write("f.c", format!(r#"{F} __asm__(".symver f, f@V1");"#))
            .write("g.c", "int f(void); int g(void) { return f(); }")
            .write("f.map", "V1 { global: f; g; local: *; };")
            .write("a.c", "int g(void); int main(void) { return g() != 42; }");
        case.run(
            "cc -fPIC -c f.c g.c; ld -r f.o -o joined.o
            ld -shared --version-script=f.map -z defs g.o joined.o -o libf.so",
        );
        let mut exports = case.exports("libf.so");
        exports.sort();
        assert_eq!(exports, ["f@V1", "g@@V1"]);
        case.works("a.c -L. -lf");
    });
    cases.add("a_weak_retired_function_is_exported_once", |case| {
        case.write(
            "f.c",
            format!(r#"__attribute__((weak)) {F} __asm__(".symver f, f@V1"); int g(void) {{ return f(); }}"#),
        )
        .write("strong.c", "int f(void) { return 1; }")
        .write("f.map", "V1 { g; };")
        .write("a.c", "int g(void); int main(void) { return g() != 42; }");
        case.run(
            "library f f.c -Wl,--version-script=f.map; library both f.c strong.c -Wl,--version-script=f.map",
        );
        assert_eq!(case.exports("libf.so"), ["f@V1", "g@@V1"]);
        case.works("a.c -L. -lf");
        case.shows("nm -D libboth.so", &["W f@V1", "T f\n"]);
    });
    cases.add("a_reference_to_the_librarys_own_version_sees_the_programs_copy", |case| {
        case.write("v.c", r#"int w = 1; __asm__(".symver w, v@@V1");"#)
            .write("f.c", r#"extern int old; __asm__(".symver old, v@V1"); int f(void) { return old; }"#)
            .write("f.map", "V1 { f; v; };")
            .write("a.c", "extern int v; int f(void); int main(void) { v = 42; return f() != 42; }");
        case.run("library f v.c f.c -Wl,--version-script=f.map");
        case.works("-fno-pie -no-pie a.c -L. -lf");
    });
    cases.unlike(&["lld"]).add("a_librarys_versioned_reference_loads_a_member", |case| {
        case.write("old.c", "int f(void) { return 1; }")
            .write("new.c", r#"int h(void) { return 42; } __asm__(".symver h, f@V1");"#)
            .write("g.c", "int f(void); int g(void) { return f(); }")
            .write("f.map", "V1 { f; };")
            .write("a.c", "int g(void); int main(void) { return g() != 42; }");
        case.run("library f old.c -Wl,--version-script=f.map; library g g.c -L. -lf; cc -c new.c; ar rc new.a new.o");
        case.works("a.c -L. -lg new.a -Wl,-rpath-link,.");
        assert_eq!(case.exports("a.out"), ["f@V1"]);
    });
    cases.unlike(&["lld"]).add("a_retired_function_yields_its_name", |case| {
        case.write("f.c", TWO_VERSIONS.replace("old", "f")).write("f.map", NODES).write("a.c", CALLS_F);
        case.run("library f f.c -Wl,--version-script=f.map");
        case.works("a.c -L. -lf");
    });
    cases.add("a_hidden_old_version_stays_live_for_its_own_file", |case| {
        let old = r#"__attribute__((weak)) int f(void) { return 42; } __asm__(".symver f, f@V1");"#;
        case.write("f.c", format!("{old} int g(void) {{ return f(); }}"))
            .write("f.map", "V1 { global: g; local: *; };");
        case.write("a.c", "int g(void); int main(void) { return g() != 42; }");
        case.run("library f f.c -ffunction-sections -Wl,--version-script=f.map,--gc-sections");
        case.works("a.c -L. -lf");
    });
    cases.add("only_its_own_node_hides_an_old_version", |case| {
        case.write("f.c", TWO_VERSIONS).write("f.map", "V1 { local: *; }; V2 { f; } V1;");
        case.run("library f f.c -Wl,--version-script=f.map");
        assert_eq!(case.exports("libf.so"), ["f@@V2"]);
    });
    cases.add("a_version_has_one_definition", |case| {
        case.write("f.c", TWO_VERSIONS.replace("V2", "V1")).write("f.map", NODES);
        case.fails("library f f.c -Wl,--version-script=f.map", &["f@"]);
    });
    cases.add("a_library_needs_a_version_that_is_gone", |case| {
        case.write("f.c", F)
            .write("g.c", "int f(void); int g(void) { return f(); }")
            .write("a.c", "int g(void); int main(void) { return g() != 42; }")
            .write("old.map", "V1 { f; };")
            .write("new.map", "V2 { f; };");
        case.run(
            "cc -fPIC -c a.c f.c g.c; library f f.o -Wl,--version-script=new.map; library g g.o -L. -lf
            cc a.o -L. -lg -Wl,-rpath-link,.; library f f.o -Wl,--version-script=old.map",
        );
        case.fails("cc a.o -L. -lg -Wl,--no-as-needed -lf", &["undefined", "f@V2"]);
    });
    cases.unlike(&["lld"]).add("only_a_symbol_of_the_same_type_interposes_a_version", |case| {
        case.write("f.c", "int v = 2, w; int f(void) { return 40; } int g(void) { return f() + v + w; }")
            .write("f.map", "V1 { *; };")
            .write(
                "a.c",
                "int f, w = 1, g(void); int v(void) { return 0; } int main(void) { return g() != 43; }",
            );
        case.run("library f f.c -Wl,--version-script=f.map");
        case.works("a.c -L. -lf");
    });
    cases.unlike(&["lld"]).add("a_listed_symbol_is_interposed_in_spite_of_symbolic", |case| {
        case.write(
            "f.c",
            "int a(void) { return 0; } int b(void) { return 2; } int f(void) { return a() + b(); }",
        )
        .write("a.c", format!("int a(void) {{ return 40; }} int b(void) {{ return 0; }} {CALLS_F}"));
        case.run("library f f.c -Wl,-Bsymbolic,--export-dynamic-symbol=a");
        case.works("a.c -L. -lf");
    });
    cases.add("an_alias_has_the_type_of_its_target", |case| {
        case.write("g.c", "int g(void) { return 42; }").write("g.ld", "h = g; f = h;");
        case.write("a.c", "int f(void); int main(void) { int (*volatile p)(void) = f; return p() != 42; }");
        case.run("library f g.c g.ld");
        case.works("-fno-pie -no-pie a.c -L. -lf");
    });
    cases.add("an_alias_of_an_ifunc_is_an_ifunc", |case| {
        case.write(
            "g.c",
            r#"static int h(void) { return 42; } static void *choose(void) { return h; }
            int g(void) __attribute__((ifunc("choose")));"#,
        );
        case.write("a.c", CALLS_F).run("library f g.c -Wl,--defsym,f=g");
        case.works("a.c -L. -lf");
        case.works("a.c g.c -Wl,--defsym,f=g");
    });
    // lld has a demangler of its own.
    cases.unlike(&["lld"]).add("cxx_names_are_spelled_as_binutils_does", |case| {
        let script = r#"LC_ALL=C nm -Dj --defined-only "$("$triple-g++" -print-file-name=libstdc++.so)" |
                sed -n 's/@.*//; /^_Z/p' | sort -u >names
            sed 's/.*/.globl &; &: .byte 0/' names >v.s
            { echo '{ global: extern "C++" {'; c++filt -i <names | sort -u | sed 's/.*/"&";/'; echo '}; local: *; };'; } >v.map
            cc -c v.s; ld -shared --version-script=v.map v.o -o libv.so; wc -l <names"#;
        let count: usize = case.run(script).trim().parse().unwrap();
        assert!(count > 5000);
        assert_eq!(case.exports("libv.so").len(), count);
    });
}
