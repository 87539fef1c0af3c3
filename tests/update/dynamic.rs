//! Imports, exports and the shared libraries that a program links against.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;

const STATIC_OUTPUT: &[&str] = &["-static"];
const USES_F: &str = "int f(void); int value(void) { return f(); }";

pub fn add(cases: &mut Cases) {
    cases.sampled("imports_come_and_go", STATIC_OUTPUT, |case| {
        let mut build = Build::new(case, "a.o -Wl,--as-needed -lf");
        build.library("f", &format!("{F} int g(void) {{ return 1; }}"), "").version(1).links_first("1");
        build.write("a.c", USES_F).updates("42").shows("readelf -d out/app", &["libf.so"]);
        build.write("a.c", "int f(void), g(void), (*p)(void) = g; int value(void) { return f() + p(); }");
        build.updates("43").version(2).updates("2");
        build.shows("readelf -d out/app; nm -D out/app", &["!libf.so", "! U f\n", "! U g\n"]);
    });
    cases.sampled("symbol_versions", STATIC_OUTPUT, |case| {
        let mut build = Build::new(case, "a.o -Wl,--no-as-needed -lf");
        build.write("f.map", "ONE { f; }; TWO { g; } ONE;");
        build.library("f", &format!("{F} int g(void) {{ return 1; }}"), "-Wl,--version-script=f.map");
        build.version(1).links_first("1");
        build.write("a.c", USES_F).updates("42").shows("nm -D out/app", &["f@ONE"]);
        build.write("a.c", "int g(void); int value(void) { return g(); }").updates("1");
        build.shows("nm -D out/app; readelf -V out/app", &["g@TWO", "!ONE"]);
    });
    cases.with("copy_relocations", &[GCC_FIXED, GCC, CLANG_DWARF4], |case| {
        let library = |size| {
            format!(
                "int first = 1, table[{size}] = {{[{size} - 1] = 5}}; const int constant = 30;
                int sum(void) {{ return first + table[0] + table[{size} - 1]; }}"
            )
        };
        let user = |body| {
            format!("extern int first, table[], constant; int sum(void); int value(void) {{ {body} }}")
        };
        let mut build = Build::new(case, "a.o -lf");
        build.library("f", &library(2), "").write("a.c", user("return sum();")).links_first("6");
        build.write("a.c", user("first++; return sum();")).updates("7");
        build.write("a.c", user("first++; table[0] = constant; return sum();")).updates("37");
        build.library("f", &library(300), "").updates("37");
        build.write("a.c", user("return sum();")).updates("6").shows("readelf -rW out/app", &["!_COPY"]);
    });
    cases.sampled("an_imported_thread_local", STATIC_OUTPUT, |case| {
        let mut build = Build::new(case, "a.o -lf");
        build.library("f", "__thread int local = 8;", "").version(1).links_first("1");
        build.write("a.c", "extern __thread int local; int value(void) { return local; }").updates("8");
    });
    cases.sampled("a_definition_displaces_an_import", STATIC_OUTPUT, |case| {
        let mut build = Build::new(case, "a.o b.o -lf");
        build.library("f", F, "").write("a.c", USES_F).write("b.c", "").links_first("42");
        build.write("b.c", "int f(void) { return 1; }").updates("1").write("b.c", "").updates("42");
    });
    cases.sampled("a_program_has_its_own_malloc", &["-static", "-fsanitize", "-shared"], |case| {
        let mut build = Build::new(case, "a.o b.o");
        build.write(
            "a.c",
            r#"char *strdup(const char *), *volatile text = "x", *volatile copy; int calls;
            int value(void) { copy = strdup(text); return calls > 0; }"#,
        );
        build.write("b.c", "").links_first("0");
        build.write(
            "b.c",
            "extern int calls; void *__libc_malloc(unsigned long);
            void *malloc(unsigned long size) { calls++; return __libc_malloc(size); }",
        );
        build.updates("1").write("b.c", "").updates("0");
    });
    cases.sampled("exports_come_and_go", STATIC_OUTPUT, |case| {
        let mut build = Build::new(case, "a.o b.o -rdynamic");
        build.write(
            "a.c",
            r#"void *dlsym(void *, const char *);
            static int find(const char *name) { int *n = dlsym(0, name); return n ? *n : 0; }
            int value(void) { return find("exported1") + find("exported40"); }"#,
        );
        let exports = |count| (1..=count).map(|n| format!("int exported{n} = {n};")).collect::<String>();
        build.write("b.c", "").links_first("0");
        build.write("b.c", exports(1)).updates("1").write("b.c", exports(40)).updates("41");
        build.write("b.c", "").updates("0");
    });
    cases.sampled("a_library_is_rebuilt", STATIC_OUTPUT, |case| {
        let mut build = Build::new(case, "a.o b.o -lf");
        build.write("a.c", USES_F).write("b.c", "int exported(void) { return 7; }");
        build.library("f", F, "").links_first("42");
        build.library("f", "int f(void) { return 43; }", "").links(&[Update, Unchanged], "43");
        // The program must now keep and export what was dead.
        build.library("f", "int exported(void); int f(void) { return exported(); }", "").updates("7");
    });
    cases.with("a_library_loses_a_symbol", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -lf");
        build.write("a.c", USES_F).library("f", F, "").links_first("42");
        build
            .library("f", "int g;", "")
            .fails(&["undefined"])
            .library("f", F, "")
            .links(&[Update, Unchanged], "42");
    });
    cases.sampled("a_library_joins_and_leaves", STATIC_OUTPUT, |case| {
        let mut build = Build::new(case, "a.o -lf");
        build.write("a.c", USES_F).library("f", F, "").links_first("42");
        build.library("early", "int f(void) { return 1; }", "").inputs("a.o -learly -lf").updates("1");
        build.inputs("a.o -lf").updates("42").shows("readelf -d out/app", &["!libearly"]);
    });
    cases.with("a_library_changes_behind_its_interface", &[GCC], |case| {
        let source = |value| format!("int f(void) {{ return {value}; }}");
        let mut build = Build::new(case, "a.o -lf");
        build.write("a.c", USES_F).library("f", &source(1), "").links_first("1");
        build.library("f", &source(2), "-g").links(&[Update], "2");
        build.library("f", &source(3), "-g").links(&[Unchanged], "3");
        build.library("f", &source(4), "-g -Wl,-soname,libg.so").then("cp libf.so libg.so").updates("4");
        build.shows("readelf -d out/app", &["libg.so"]);
    });
    cases.with("an_earlier_library_has_a_copied_variables_other_name", &[GCC_FIXED], |case| {
        let mut build = Build::new(case, "a.o -Wl,--no-as-needed -learly -lf");
        build.library("early", "int other = 1;", "");
        build.library("f", r#"int own = 2; extern int other __attribute__((alias("own")));"#, "");
        build.version(1).links_first("1");
        build.write("a.c", "extern int own; int value(void) { return own; }").updates("2");
        let names = |file| format!("nm -D --format=just-symbols {file}");
        let plain = build.plain_link();
        build.run(&format!("{plain} -o plain; diff <({}) <({})", names("plain"), names("out/app")));
        build.library("early", "int unrelated;", "").updates("2").shows("nm -D out/app", &[" other"]);
        build.library("early", "int other = 1;", "").updates("2").shows("nm -D out/app", &["! other"]);
        build.inputs("a.o -lf").updates("2").shows("nm -D out/app", &[" other"]);
    });
    cases.with("a_version_script_changes", &[GCC_SHARED], |case| {
        let mut build = Build::new(case, "a.o -Wl,--version-script=exports.map");
        build.version(1).links_first("1").shows("nm -D out/app", &["! version"]);
        build.write("exports.map", "APP { global: main; version; local: *; };");
        // A pattern has gone, which is more than a change of plain names.
        build.starts_over("the options or scripts changed", "1").shows("nm -D out/app", &[" version@@APP"]);
    });
    cases.with("a_function_is_retired", &[GCC_SHARED], |case| {
        let source = |symver: &str| format!(r#"{F} int value(void) {{ return f(); }} __asm__("{symver}");"#);
        let script = |names: &str| format!("APP {{ global: main; {names} local: *; }};");
        let mut build = Build::new(case, "a.o -Wl,--version-script=exports.map");
        build.write("exports.map", script("f; old;")).write("a.c", source("")).links_first("42");
        build.write("a.c", source(".symver f, f@APP; .symver value, old@APP")).updates("42");
        build.shows("nm -D out/app", &[" f@APP", "! f@@APP", " old@APP", " A APP"]);
        build.write("exports.map", script("f;")).updates("42").shows("nm -D out/app", &["! old@APP"]);
        build.write("a.c", source("")).updates("42").shows("nm -D out/app", &[" f@@APP", "! f@APP"]);
    });
    cases.with("a_version_gains_a_second_definition", &[GCC_SHARED], |case| {
        let mut build = Build::new(case, "a.o f.o -Wl,--version-script=exports.map");
        build
            .write("f.c", format!(r#"{F} __asm__(".symver f, exported@@APP");"#))
            .version(1)
            .links_first("1");
        build.write("a.c", r#"int value(void) { return 2; } __asm__(".symver value, exported@APP");"#);
        build.fails(&["exported@"]);
    });
    cases.with("a_library_loses_a_version_that_another_needs", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -Wl,--no-as-needed -lg -lf");
        build.write("old.map", "V1 { f; };").write("new.map", "V2 { f; };");
        build.library("f", F, "-Wl,--version-script=new.map");
        build.library("g", "int f(void); int g(void) { return f(); }", "-L. -lf").version(1).links_first("1");
        build.library("f", F, "-Wl,--version-script=old.map").fails(&["f@V2"]);
    });
    cases.with("an_alias_follows_the_type_of_its_target", &[GCC_SHARED], |case| {
        let types = "readelf -sW out/app | awk '$8 == \"alias\" { print $4 }'";
        let mut build = Build::new(case, "a.o f.o -Wl,--defsym=alias=f");
        build.write("f.c", F).version(1).links_first("1").shows(types, &["FUNC", "!NOTYPE"]);
        build.write("f.c", "int f = 1;").updates("1").shows(types, &["OBJECT", "!FUNC"]);
    });
    cases.sampled("indirect_functions", &["-fsanitize", "--coverage"], |case| {
        let mut build = Build::started(case);
        build.write(
            "a.c",
            r#"static int chosen(void) { return 5; } static void *choose(void) { return chosen; }
            static int f(void) __attribute__((ifunc("choose"))); int value(void) { return f(); }"#,
        );
        build.updates("5").version(2).updates("2");
    });
    cases.with("a_library_takes_the_address_of_its_ifunc", &[GCC_SHARED], |case| {
        let mut build = Build::started(case);
        build.write(
            "a.c",
            r#"static int two(void) { return 2; } int (*choice)(void) = two;
            static void *choose(void) { return choice; }
            int f(void) __attribute__((ifunc("choose")));
            int value(void) { int (*volatile loaded)(void) = f; return loaded(); }"#,
        );
        build.starts_over(
            "a library that takes the address of an ifunc that it exports cannot be updated",
            "2",
        );
    });
}
