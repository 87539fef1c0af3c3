//! Definitions that hide each other across libraries, and state in two modules.

use crate::case::{Case, Cases};

/// main.o needs `parse`, which libone and libtwo define differently, and libcopy as libone does.
fn two_libraries(case: &Case) {
    case.write("main.c", "int parse(void); int main(void) { return parse(); }")
        .write("one.c", "int parse(void) { return 1; }")
        .write("two.c", "int parse(void) { return 2; }")
        .write("weak.c", "__attribute__((weak)) int parse(void) { return 3; }");
    case.build("$CC -g -fPIC -c *.c; for name in one two weak main; do ar rc lib$name.a $name.o; done; cp libone.a libcopy.a");
}

pub fn add(cases: &mut Cases) {
    cases.test("libraries::hidden_in_archive", |case| {
        two_libraries(case);
        let phrases =
            ["`parse`", "one.c:1 in libone.a(one.o)", "two.c:1 in libtwo.a(two.o)", "libone.a(one.o) wins"];
        case.finds("main.o libone.a libtwo.a", "hidden-definition", &phrases);
        case.is_quiet("main.o libone.a libcopy.a libweak.a libone.a libmain.a");
    });
    cases.test("libraries::hidden_in_shared_library", |case| {
        two_libraries(case);
        case.build(
            "for name in one two; do $CC -shared -s $name.o -o lib$name.so; done; cp libone.so libcopy.so",
        );
        case.finds("main.o one.o libtwo.so", "hidden-definition", &["one.o wins"])
            .is_quiet("main.o one.o libone.so");
        case.finds("main.o libone.so libtwo.so", "hidden-definition", &[])
            .is_quiet("main.o libone.so libcopy.so");
    });
    cases.test_with("libraries::archive_order", &["ld.bfd", "ld.lld-22"], |case| {
        two_libraries(case);
        case.write("results", "for linker in bfd lld; do
                                   clang-22 -fuse-ld=$linker \"$@\" -o program; ./program || echo -n $?; done");
        assert_eq!(case.run("bash results libone.a main.o libtwo.a"), "21");
        case.finds("libone.a main.o libtwo.a", "archive-order", &["(one.o) is what lld", "(two.o) is what GNU ld takes"]);
        assert_eq!(case.run("bash results -Wl,--start-group libone.a main.o -Wl,--end-group libtwo.a"), "11");
        case.finds("--start-group libone.a main.o --end-group libtwo.a", "hidden-definition", &[]);
        case.finds("libone.a main.o libone.a libtwo.a", "hidden-definition", &[]).is_quiet("libone.a main.o libcopy.a");
    });
    cases.test_with("libraries::order_that_gnu_ld_refuses", &["ld.bfd"], |case| {
        case.write("main.c", "int a(void); int main(void) { return a(); }")
            .write("a.c", "int b(void), c(void); int a(void) { return b() + c(); }")
            .write("b.c", "int b(void) { return 0; } int c(void) { return 0; }")
            .write("idle.c", "int b(void); int unused(void) { return b(); } int main(void) { return 0; }")
            .write(
                "sine.c",
                "double sin(double); int main(int count, char **words) { return sin(count) > 1; }",
            );
        case.build(
            "$CC -g -fPIC -ffunction-sections -c *.c; ar rc liba.a a.o; ar rc libb.a b.o; ar rc libcopy.a a.o
                 $CC -shared b.o -o libshared.so; $CC -shared a.o -o libneedy.so",
        );
        let links = [
            ("main.o libb.a liba.a", true),
            ("main.o liba.a libb.a", false),
            ("main.o libb.a liba.a libb.a", false),
            ("main.o -Wl,--start-group libb.a liba.a -Wl,--end-group", false),
            ("main.o -Wl,--whole-archive libb.a -Wl,--no-whole-archive liba.a", false),
            ("main.o -u b libb.a liba.a", false),
            ("main.o libb.a libneedy.so", true),
            ("libb.a liba.a main.o libcopy.a", true),
            ("-shared libb.a a.o", false),
            ("-shared -Wl,-z,defs libb.a a.o", true),
            ("libb.a idle.o", true),
            ("libb.a idle.o -Wl,--gc-sections", false),
            ("-Wl,--as-needed libshared.so main.o a.o", true),
            ("-Wl,--no-as-needed libshared.so main.o a.o", false),
            ("-Wl,--as-needed -lm sine.o", true),
            ("-Wl,--as-needed -lm sine.o -lm", false),
            ("-static sine.o -lm", false),
        ];
        for (inputs, is_refused) in links {
            let gnu = case.attempt(&case.script(&format!("$CC -fuse-ld=bfd {inputs}")));
            assert_eq!(gnu.code != Some(0), is_refused, "{inputs}: {gnu:?}");
            let checked = case.attempt(&case.script(&format!("relink build --check -- $CC {inputs}")));
            assert_eq!(checked.code, Some(is_refused.into()), "{inputs}: {checked:?}");
        }
        case.finds(
            "main.o libb.a liba.a",
            "library-order",
            &["liba.a(a.o) needs it", "name libb.a after liba.a"],
        );
    });
    cases.test("libraries::singleton_in_two_modules", |case| {
        case.write("counter.h", "inline int &counter() { static int value; return value; }")
            .write("main.cpp", "#include \"counter.h\"\nint bump(); int main() { bump(); return counter(); }")
            .write("lib.cpp", "#include \"counter.h\"\n__attribute__((visibility(\"default\"))) int bump() { return ++counter(); }");
        case.build("$CXX -g -c main.cpp; $CXX -g -shared -fPIC lib.cpp -o libopen.so
                    $CXX -g -shared -fPIC -fvisibility=hidden lib.cpp -o libhidden.so");
        case.is_quiet("main.o libopen.so");
        case.finds("main.o libhidden.so", "duplicated-state", &["counter()::value", "libhidden.so keeps its own copy"]);
    });
    cases.test("libraries::registry_in_a_dependency", |case| {
        case.write("registry.c", "int count, limit = 9; int add(void) { return ++count; }")
            .write("plugin.c", "int add(void); int plugin(void) { return add(); }")
            .write("top.c", "int plugin(void); int top(void) { return plugin(); }")
            .write("own.c", "int add(void) { return 7; }")
            .write("main.c", "int add(void), top(void); int main(void) { return add() + top(); }");
        case.build(
            "mkdir lib; $CC -fPIC -c plugin.c top.c own.c main.c; $CC -O2 -c registry.c; ar rc lib/libregistry.a registry.o
             $CC -shared -fPIC registry.c -o lib/libregistry.so
             $CC -shared plugin.o -Llib -lregistry -Wl,-rpath,'$ORIGIN' -o lib/libplugin.so
             $CC -shared top.o -Llib -lplugin -o libtop.so",
        );
        let report = case.attempt("relink check main.o libtop.so lib/libregistry.a -rpath-link lib").stdout;
        for phrase in ["duplicated-state: `count`", "likewise: `limit`", "it is loaded for libtop.so", ": 2 findings"] {
            assert!(report.contains(phrase), "{phrase}: {report}");
        }
        case.is_quiet("main.o libtop.so lib/libregistry.so -rpath-link lib");
        case.is_quiet("own.o --as-needed libtop.so -rpath-link lib");
        case.finds("main.o own.o libtop.so -rpath-link lib", "hidden-definition", &["`add`", "libregistry.so"]);
        let report = case.run("relink check main.o libtop.so lib/libregistry.a");
        assert!(report.contains("note: cannot find libplugin.so, which libtop.so needs"), "{report}");
    });
    cases.test("libraries::global_in_two_modules", |case| {
        case.write(
            "state.c",
            "int state = 1; const int fixed = 2; static int own; int *mine(void) { return &own; }",
        )
        .write("private.c", "static int state = 1; int bump(void) { return ++state; }");
        case.build(
            "$CC -g -fPIC -c *.c; $CC -shared state.o -o libstate.so; $CC -shared private.o -o libprivate.so
                    $CC -shared -Wl,-Bsymbolic state.o -o libsymbolic.so",
        );
        case.finds("state.o libstate.so", "duplicated-state", &["`state`", "state.o wins"])
            .is_quiet("state.o libprivate.so");
        case.finds("private.o libstate.so libsymbolic.so", "duplicated-state", &["-Bsymbolic"]);
    });
}
