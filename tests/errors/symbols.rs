//! Undefined and duplicate symbols.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.unlike(&["bfd"]).each(
        "undefined",
        &[
            ("dwarf_4", "-gdwarf-4"),
            ("dwarf_5", "-gdwarf-5 -ffunction-sections"),
            ("compressed", "-g -Wa,--compress-debug-sections=zlib"),
        ],
        |case| {
            case.write("a.c", CALLS_F).write(
                "f.cc",
                "namespace ns { int missing(int); }\nextern \"C\" int f() {\n  return ns::missing(1);\n}\n",
            );
            case.run("cc $FLAGS -c f.cc; ar rc libf.a f.o");
            case.fails(
                "cc a.c libf.a",
                &["error: undefined symbol: ns::missing(int)", ">>> referenced by f.cc:3", "f.o", "libf.a"],
            );
            assert!(!case.project.path("a.out").exists());
        },
    );
    cases.add("undefined_without_debug_info", |case| {
        case.write("a.c", "int missing(void); int caller(void) { return missing(); }").run("cc -c a.c");
        case.fails("ld -e caller a.o", &["undefined", "missing", "a.o", "caller"]);
    });
    cases.unlike(&["bfd"]).add("undefined_in_data", |case| {
        case.write("a.c", "extern int missing;\nint *pointer = &missing;\n")
            .fails("cc -g -c a.c; ld -e 0 a.o", &["undefined symbol: missing", "a.c:2"]);
    });
    cases.unlike(&["bfd", "lld"]).add("rust_names_are_demangled", |case| {
        case.write("a.s", ".data\n.quad _ZN4core3fmt5write17h0123456789abcdefE, _RNvCs1234_5hello4main\n");
        case.fails(
            "cc -c a.s; ld -e 0 a.o",
            &["undefined symbol: core::fmt::write\n", "undefined symbol: hello::main\n"],
        );
    });
    cases.add("no_demangle", |case| {
        case.write("a.cc", "int f(int); int main() { return f(1); }")
            .fails("cc a.cc -Wl,--no-demangle", &["_Z1fi", "!f(int)"]);
    });
    cases.unlike(&["bfd"]).add("each_symbol_once_up_to_the_limit", |case| {
        case.write("a.s", (0..100).map(|n| format!(".data\n.quad s{n}, s{n}\n")).collect::<String>())
            .run("cc -c a.s");
        for (option, expected) in [("", 20), ("--error-limit=3", 3), ("--error-limit=0", 100)] {
            assert_eq!(
                case.fails(&format!("ld -e 0 a.o {option}"), &[]).matches("undefined symbol: ").count(),
                expected
            );
        }
        assert_eq!(case.fails("ld -e 0 a.o --threads=1", &[]), case.fails("ld -e 0 a.o --threads=4", &[]));
    });
    cases.unlike(&["bfd"]).add("duplicate", |case| {
        case.write("a.cc", "int twice(int) { return 1; }\nint count = 1;\nint main() {}\n")
            .write("b.cc", "\n\nint twice(int) { return 2; }\nint count = 2;\n");
        case.run("cc -g -c a.cc b.cc; ar rc libb.a b.o");
        case.fails(
            "cc a.o -Wl,--whole-archive libb.a -Wl,--no-whole-archive",
            &[
                "duplicate symbol: twice(int)",
                "a.cc:1",
                "b.cc:3",
                "duplicate symbol: count",
                "a.cc:2",
                "b.cc:4",
                "a.o",
                "libb.a",
            ],
        );
    });
    cases.add("no_undefined_in_a_library", |case| {
        case.write("a.c", "int missing(void); int f(void) { return missing(); }");
        for option in ["--no-undefined", "-z,defs"] {
            case.fails(&format!("library a a.c -Wl,{option}"), &["undefined", "missing"]);
        }
    });
    cases.add("a_hidden_reference_cannot_be_imported", |case| {
        case.write("f.c", F).write(
            "a.c",
            r#"__attribute__((visibility("hidden"))) int f(void); int g(void) { return f(); }"#,
        );
        case.fails("library f f.c; library a a.c -L. -lf", &["hidden symbol"]);
    });
    cases.add("a_librarys_own_undefined_symbol", |case| {
        case.write("f.c", "int missing(void); int f(void) { return missing(); }")
            .write("a.c", CALLS_F)
            .run("library f f.c");
        case.fails("cc a.c -L. -lf", &["missing", "libf.so"]);
        case.fails("library a a.c -L. -lf -Wl,--no-allow-shlib-undefined", &["missing", "libf.so"]);
    });
    cases.add("an_indirect_dependency_satisfies_nothing", |case| {
        case.write("f.c", F).write("g.c", "int f(void); int g(void) { return f(); }").write("a.c", CALLS_F);
        case.fails(
            "library f f.c; library g g.c -L. -lf; cc a.c -Wl,--no-as-needed,-rpath-link,. -L. -lg",
            &["undefined"],
        );
    });
    cases.add("only_the_default_version_is_found", |case| {
        case.write("f.c", r#"int old(void) { return 1; } __asm__(".symver old, f@V1");"#)
            .write("f.map", "V1 { f; };")
            .write("a.c", CALLS_F);
        case.run("library f f.c -Wl,--version-script=f.map");
        case.fails("cc a.c -L. -lf", &["undefined"]);
    });
    cases.add("an_undefined_version", |case| {
        case.write("f.c", r#"int old(void) { return 1; } __asm__(".symver old, f@NOWHERE");"#)
            .write("f.map", "V1 { old; };");
        case.fails("library f f.c -Wl,--version-script=f.map", &["NOWHERE"]);
    });
    cases.add("no_undefined_version", |case| {
        case.write("f.c", F).write("f.map", "V1 { f; absent; };");
        case.fails("library f f.c -Wl,--version-script=f.map,--no-undefined-version", &["absent"]);
    });
    cases.unlike(&["lld"]).add("require_defined", |case| {
        case.write("a.c", MAIN).fails("cc a.c -Wl,--require-defined=absent", &["absent"]);
    });
    cases.add("a_missing_entry_point_is_a_warning", |case| {
        case.write("f.c", F).shows("cc -c f.c; ld f.o", &["warning", "_start"]);
        case.fails("ld --fatal-warnings f.o", &["_start"]);
    });
    cases.unlike(&["bfd"]).add("color", |case| {
        case.write("a.c", CALLS_F).fails("cc a.c", &["!\x1b["]);
        case.fails("cc a.c -Wl,--color-diagnostics=always", &["\x1b["]);
    });
    cases.add("a_failed_link_leaves_the_old_program_or_none", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).run("cc a.c f.c; cp a.out old");
        case.fails("cc a.c", &["undefined"]);
        case.run("test ! -e a.out || cmp a.out old");
    });
}
