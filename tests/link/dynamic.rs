//! Shared libraries: what is needed, found, exported and interposed.

use crate::harness::*;

/// `f` returns ten times `function()`, plus `data`, plus 100 times `weak()`.
const INTERPOSABLE: &str = "int data = 1; int function(void) { return 1; } \
            __attribute__((weak)) int weak(void) { return 1; }
    int f(void) { return 100 * weak() + 10 * function() + data; }";

const INTERPOSER: &str = "#include <stdio.h>
    int data = 2; int function(void) { return 2; } int weak(void) { return 2; }
    int f(void); int main(void) { printf(\"%d\", f()); }";

fn interposed(case: &Case, options: &str) -> String {
    case.write("f.c", INTERPOSABLE).write("a.c", INTERPOSER).run(&format!("library f f.c {options}"));
    case.works("a.c -L. -lf")
}

pub fn add(cases: &mut Cases) {
    cases.add("interposition", |case| assert_eq!(interposed(case, ""), "222"));
    cases.add("symbolic", |case| assert_eq!(interposed(case, "-Wl,-Bsymbolic"), "111"));
    cases.add("symbolic_functions", |case| assert_eq!(interposed(case, "-Wl,-Bsymbolic-functions"), "112"));
    cases.unlike(&["bfd"]).add("symbolic_non_weak", |case| {
        assert_eq!(interposed(case, "-Wl,-Bsymbolic-non-weak"), "211");
        assert_eq!(interposed(case, "-Wl,-Bsymbolic-non-weak-functions"), "212");
    });
    cases.add("protected_symbols", |case| assert_eq!(interposed(case, "-fvisibility=protected"), "111"));
    cases.add("dynamic_list_in_a_library", |case| {
        assert_eq!(interposed(case.write("list", "{ func*; };"), "-Wl,--dynamic-list=list"), "121");
    });
    cases.unlike(&["bfd"]).add("export_dynamic_symbol_in_a_library", |case| {
        assert_eq!(interposed(case, "-Wl,-Bsymbolic-functions,--export-dynamic-symbol=weak"), "212");
    });
    cases.add("what_a_program_exports", |case| {
        case.write(
            "a.cc",
            format!(
                "extern \"C\" {{ int one, two; }} namespace ns {{ int three(int) {{ return 3; }} }} {MAIN}"
            ),
        );
        case.write("list", "{ one; extern \"C++\" { ns::*; }; };").run("cc -c a.cc");
        let exported = |options| {
            case.works(&format!("a.o {options}"));
            ["one", "two", "_ZN2ns5threeEi"].map(|name| case.exports("a.out").contains(&name.into()))
        };
        assert_eq!(exported(""), [false; 3]);
        assert_eq!(exported("-rdynamic"), [true; 3]);
        assert_eq!(exported("-Wl,--dynamic-list=list,--gc-sections"), [true, false, true]);
        assert_eq!(exported("'-Wl,--export-dynamic-symbol=tw?'"), [false, true, false]);
    });
    cases.add("a_library_calls_back_into_an_archive", |case| {
        case.write("f.c", "int g(void); int f(void) { return g(); }")
            .write("g.c", "int g(void) { return 42; }")
            .write("a.c", CALLS_F);
        case.run(
            "library f f.c; cc -c g.c; ar rc libg.a g.o; cc a.c -L. -lf -lg -Wl,--gc-sections; \
            run ./a.out",
        );
    });
    cases.add("an_object_beats_a_library_and_order_decides_for_archives", |case| {
        case.write("a.c", CALLS_F)
            .write("good.c", F)
            .write("bad.c", "int f(void) { return 1; }")
            .write("weak.c", format!("__attribute__((weak)) {F}"));
        case.run(
            "cc -fPIC -c a.c good.c bad.c; library good good.o; library bad bad.o; ar rc good.a good.o; \
            ar rc bad.a bad.o",
        );
        for inputs in ["-lbad good.o", "-lbad weak.c", "-lgood bad.a", "good.a -lbad", "-lgood -lbad"] {
            case.works(&format!("a.o -L. {inputs}"));
        }
    });
    cases.add("needed_names", |case| {
        case.write("f.c", F).write("a.c", CALLS_F).run(
            "library named f.c -Wl,-soname,libnamed.so.1; library found f.c; mkdir sub; \
            cp libfound.so sub/libpath.so",
        );
        let dynamic = case.run(
            "cc a.c -Wl,--no-as-needed -L. -lnamed -lfound sub/libpath.so libnamed.so; readelf -d a.out",
        );
        let needed =
            dynamic.lines().filter_map(|line| line.split_once("Shared library: ")).map(|(_, name)| name);
        assert_eq!(
            needed.collect::<Vec<_>>(),
            ["[libnamed.so.1]", "[libfound.so]", "[sub/libpath.so]", "[libc.so.6]"]
        );
    });
    cases.add("as_needed", |case| {
        case.write("f.c", F)
            .write("w.c", "int w;")
            .write("u.c", "int u;")
            .run("library used f.c; library weak w.c; library unused u.c; library forced u.c");
        case.write("a.c", format!("__attribute__((weak)) extern int w; int *p = &w; {CALLS_F}"));
        case.works("a.c -L. -Wl,--as-needed -lused -lweak -lunused -Wl,--no-as-needed -lforced");
        case.shows("readelf -d a.out", &["libused", "libforced", "!libunused", "!libweak"]);
    });
    cases.unlike(&["lld"]).add("as_needed_keeps_what_an_underlinked_library_uses", |case| {
        case.write("f.c", "int g(void); int f(void) { return g(); }")
            .write("g.c", "int g(void) { return 42; }")
            .write("a.c", CALLS_F);
        case.run("library f f.c; library g g.c; cc a.c -L. -Wl,--as-needed -lf -lg; run ./a.out");
    });
    cases.add("a_weak_import_may_go_missing", |case| {
        case.write(
            "a.c",
            "#include <stdio.h>\n__attribute__((weak)) int f(void); \
            int main(void) { printf(\"%d\", f ? f() : 0); }",
        );
        case.write("f.c", F).write("u.c", "int u;").run("library f f.c");
        assert_eq!(case.works("a.c -L. -Wl,--no-as-needed -lf"), "42");
        assert_eq!(case.run("library f u.c; run ./a.out"), "0");
    });
    cases.add("rpath", |case| {
        case.write("f.c", F).write("a.c", CALLS_F).run("library f f.c; mkdir sub; mv libf.so sub");
        case.works("a.c -Lsub -lf '-Wl,-rpath,/nowhere,-rpath,$ORIGIN/sub'");
        case.shows("readelf -d a.out", &["(RUNPATH)", "[/nowhere:$ORIGIN/sub]"]);
        case.works("a.c -Lsub -lf -Wl,-rpath,sub,--disable-new-dtags");
        case.shows("readelf -d a.out", &["(RPATH)", "!RUNPATH"]);
    });
    cases.add("a_librarys_own_dependency", |case| {
        case.write("f.c", "int g(void); int f(void) { return g(); }")
            .write("g.c", "int g(void) { return 42; }")
            .write("a.c", CALLS_F);
        case.run(
            "library g g.c; mkdir sub; mv libg.so sub; library f f.c -Lsub -lg; \
            cc a.c -L. -lf -Wl,-rpath-link,sub; LIBRARIES=.:sub run ./a.out",
        );
        case.shows("readelf -d a.out", &["!libg.so"]);
    });
    cases.unlike(&["lld"]).add("an_indirect_dependency_calls_back", |case| {
        case.write("f.c", "int g(void); int f(void) { return g(); }")
            .write("g.c", "int h(void); int g(void) { return h(); }");
        case.write("a.c", format!("int h(void) {{ return 42; }} {CALLS_F}"));
        case.run("library g g.c; library f f.c -L. -lg; cc a.c -L. -lf -Wl,-rpath-link,.; run ./a.out");
    });
    cases.add("exclude_libs", |case| {
        case.write("a.c", "extern int x, y; int a(void) { return x + y; }")
            .write("x.c", "int x;")
            .write("y.c", "int y;");
        case.run("cc -fPIC -c a.c x.c y.c; ar rc libx.a x.o; ar rc liby.a y.o");
        for (archives, expected) in [("libx.a", &["a", "y"][..]), ("libx.a:liby.a", &["a"]), ("ALL", &["a"])]
        {
            case.run(&format!("library a a.o ./libx.a liby.a -Wl,--exclude-libs={archives}"));
            assert_eq!(case.exports("liba.so"), expected);
        }
    });
    cases.each("hash_styles", &[("gnu", "gnu"), ("sysv", "sysv"), ("both", "both")], |case| {
        case.write("v.c", (0..1000).map(|n| format!("int v{n} = {n};")).collect::<String>());
        case.write(
            "a.c",
            r#"#include <dlfcn.h>
            #include <stdio.h>
            int main(void) {
                void *library = dlopen("libv.so", RTLD_NOW);
                char name[16];
                for (int n = 0; n < 1000; n++) { sprintf(name, "v%d", n);
            if (*(int *)dlsym(library, name) != n) return 1; }
                return !library || dlsym(library, "v1000");
            }"#,
        );
        case.run("library v v.c -Wl,--hash-style=$FLAGS; cc a.c -Wl,--hash-style=$FLAGS; run ./a.out");
        let tables = [".gnu.hash", ".hash"].map(|name| case.elf("libv.so").has_section(name));
        assert_eq!(tables, [case.flags != "sysv", case.flags != "gnu"]);
    });
    cases.add("a_library_that_exports_nothing", |case| {
        case.write("e.c", "static int e;")
            .write("a.c", MAIN)
            .run("library e e.c; cc a.c -Wl,--no-as-needed -L. -le; run ./a.out");
    });
    cases.add("flags", |case| {
        case.write("f.c", F)
            .shows("library f f.c; readelf -d libf.so", &["!NOW", "!NODELETE", "!TEXTREL", "!(DEBUG)"]);
        case.shows(
            "library f f.c -z now -z nodelete -z nodlopen -z origin -z initfirst -z interpose -z \
            nodefaultlib -Wl,-f,libaux.so,-F,libfilter.so; readelf -d libf.so",
            &[
                "BIND_NOW",
                " NOW",
                "NODELETE",
                "NOOPEN",
                "ORIGIN",
                "INITFIRST",
                "INTERPOSE",
                "NODEFLIB",
                "[libaux.so]",
                "[libfilter.so]",
            ],
        );
        case.write("a.c", MAIN).shows("cc -pie a.c; readelf -d a.out", &["PIE", "(DEBUG)"]);
    });
    cases.add("dynamic_linker", |case| {
        case.write("a.c", MAIN)
            .shows("cc a.c -Wl,-dynamic-linker,/my/loader; readelf -l a.out", &["interpreter: /my/loader]"]);
    });
    cases.native().unlike(&["lld"]).add(
        "a_library_with_an_interpreter_keeps_its_notes_in_a_debug_file",
        |case| {
            case.write(
                "f.c",
                r#"const char path[] __attribute__((section(".interp"), aligned(1024))) = "/loader";"#,
            );
            case.shows("library f f.c -Wl,--build-id; readelf -l libf.so", &["interpreter: /loader]"]);
            assert_eq!(case.run("objcopy --only-keep-debug libf.so f.debug 2>&1"), "");
        },
    );
    cases.add("undefined_symbols_when_allowed", |case| {
        case.write("a.c", "int g(void); int main(int count, char **unused) { return count > 1 ? g() : 0; }");
        case.shows("library a a.c; nm -D liba.so", &["U g"]);
        case.run("cc a.c -Wl,--unresolved-symbols=ignore-all");
        case.shows("cc a.c -Wl,--warn-unresolved-symbols", &["warning"]);
    });
}
