//! `relink run --override`.

use crate::assert_says;
use relink_testbed::{Project, Suite};

/// `main` calls `price` itself, and through the library's `total`.
pub fn write_shop(project: &Project) {
    project
        .write("shop.cc", "volatile int rate = 3;\nint price(int n) { return n * rate; }\nint total(int n) { return price(n) + 100; }");
    project.write(
        "main.cc",
        r#"#include <stdio.h>
        int price(int), total(int);
        int main() { printf("%d %d\n", price(1), total(1)); }"#,
    );
    project.write("fix.cc", "int price(int n) { return n * 7; }");
}

fn build_shop(project: &Project, library_command: &str) {
    project.run(&format!(
        "{library_command} -shared -fPIC shop.cc -o libshop.so; g++ main.cc -o shop -L. -lshop -Wl,-rpath,$PWD"
    ));
}

pub fn add(suite: &mut Suite) {
    suite.test("override::from_a_source_an_object_or_a_library", &["g++"], |project| {
        write_shop(project);
        build_shop(project, "g++ -g -O2");
        project.run(
            "g++ -fPIC -c fix.cc; g++ -shared fix.o -o 'a fix.so'; g++ -shared -fPIC main.cc -o main.so",
        );
        for fix in ["fix.cc", "fix.o", "'a fix.so'"] {
            for target in ["shop", "--with libshop.so main.so"] {
                assert_eq!(project.run(&format!("relink run --override {fix} {target} 2>&1")), "7 107\n");
            }
        }
    });

    suite.test("override::is_not_passed_to_children", &["gcc"], |project| {
        project.write("lib.c", "int code = 3; int get(void) { return 0; }");
        project.write("fix.c", "extern int code; int get(void) { return code; }");
        project.write(
            "main.c",
            r#"int get(void), system(const char *); int main() { return system("echo ${LD_PRELOAD-none}") + get(); }"#,
        );
        project.run("gcc -shared -fPIC lib.c -o liba.so; gcc main.c -L. -la -Wl,-rpath,$PWD");
        for (prefix, seen) in [("env -u LD_PRELOAD", "none\n"), ("LD_PRELOAD=libm.so.6", "libm.so.6\n")] {
            let outcome = project.attempt(&format!("{prefix} relink run --override fix.c a.out"));
            assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (Some(3), seen, ""));
        }
    });

    suite.test("override::a_variable_that_the_program_copies", &["gcc"], |project| {
        project.write("lib.c", "int code = 3;").write("fix.c", "int code = 4;");
        project.write("main.c", "extern int code; int main() { return code; }");
        project.run("gcc -shared -fPIC lib.c -o liba.so; gcc main.c -L. -la -Wl,-rpath,$PWD");
        let outcome = project.attempt("relink run --override fix.c a.out");
        assert_eq!((outcome.code, &*outcome.stderr), (Some(4), ""));
    });

    suite.test("override::no_match_shows_the_near_misses", &["g++"], |project| {
        write_shop(project);
        build_shop(project, "g++");
        for (source, name) in [
            ("int price(long) { return 0; }", "price(long)"),
            ("namespace shop { int price(int) { return 0; } }", "shop::price(int)"),
            ("extern \"C\" int price(int) { return 0; }", "price"),
            ("int prices(int) { return 0; }", "prices(int)"),
        ] {
            let outcome = project.write("fix.cc", source).attempt("relink run --override fix.cc shop");
            assert_eq!((outcome.code, &*outcome.stdout), (Some(1), ""));
            let headline = format!("error: override of {name} in fix.cc matches no symbol");
            assert_says(&outcome.stderr, &[&headline, "did you mean price(int), in ", "libshop.so"]);
        }
    });

    suite.test("override::one_stray_symbol_is_a_warning", &["g++"], |project| {
        write_shop(project);
        build_shop(project, "g++");
        project.write("fix.cc", "int price(int) { return 7; } int total(long) { return 0; }");
        let output = project.run("relink run --override fix.cc shop 2>&1");
        assert_says(&output, &["warning: override of total(long)", "did you mean total(int)", "7 107"]);
    });

    for (name, command, note) in [
        ("symbolic", "g++ -Wl,-Bsymbolic", "bound within"),
        ("protected", "g++ -fvisibility=protected", "bound within"),
        ("local_alias", "g++ -O2 -fno-inline -fno-semantic-interposition", "bound within"),
        ("stripped", "g++ -s -Wl,-Bsymbolic-functions", "bound within"),
        ("inlined_by_gcc", "g++ -g -O2 -fno-semantic-interposition", "inlined in"),
        ("inlined_with_lto", "g++ -gdwarf-4 -O2 -flto -fno-semantic-interposition", "inlined in"),
        ("inlined_by_clang", "clang++-22 -g -O2", "inlined in"),
    ] {
        let compiler = command.split(' ').next().unwrap();
        suite.test(format!("override::missed_caller::{name}"), &["g++", compiler], move |project| {
            write_shop(project);
            build_shop(project, command);
            let outcome = project.attempt("relink run --override fix.cc shop");
            assert_eq!(outcome.stdout, "7 103\n");
            let headline = "warning: override of price(int) in fix.cc misses some callers";
            assert_says(&outcome.stderr, &[headline, note, "libshop.so: used by total(int)"]);
        });
    }

    suite.test("override::a_hidden_function_needs_its_callers_overridden", &["g++"], |project| {
        write_shop(project);
        project.write("main.cc", "int total(int); int main() { return total(1); }");
        project.write("exports", "{ global: _Z5totali; local: *; };");
        build_shop(project, "g++ -Wl,--version-script=exports");
        let error = project.fail("relink run --override fix.cc shop");
        assert_says(
            &error,
            &["error: override of price(int) in fix.cc reaches no caller", "hidden", "total(int)"],
        );
        project.run("echo 'int total(int n) { return price(n); }' >> fix.cc");
        let outcome = project.attempt("relink run --override fix.cc shop");
        assert_eq!((outcome.code, &*outcome.stderr), (Some(7), ""));
    });

    suite.test("override::a_bound_virtual_table_is_reported", &["g++"], |project| {
        project.write("shape.h", "struct Shape { virtual int sides(); }; Shape *make();");
        project.write(
            "shop.cc",
            "#include \"shape.h\"\nint Shape::sides() { return 3; } Shape *make() { return new Shape; }",
        );
        project.write("main.cc", "#include \"shape.h\"\nint main() { return make()->sides(); }");
        project.write("fix.cc", "#include \"shape.h\"\nint Shape::sides() { return 4; }");
        build_shop(project, "g++ -Wl,-Bsymbolic");
        assert_says(
            &project.fail("relink run --override fix.cc shop"),
            &["reaches no caller", "used by vtable for Shape"],
        );
    });

    suite.test("override::that_can_have_no_effect_is_refused", &["g++"], |project| {
        write_shop(project);
        build_shop(project, "g++");
        project.write("static.c", "static int price(void) { return 0; }").write("broken.c", "{");
        project.write("needy.cc", "int tax(); int price(int) { return tax(); }");
        project.run("g++ main.cc shop.cc -o whole; gcc -static main.cc shop.cc -o alone");
        project.run("g++ -fPIC -fvisibility=hidden -c fix.cc -o hidden.o");
        for (arguments, message) in [
            ("fix.cc whole", "the program whole has its own definition"),
            ("fix.cc alone", "statically linked"),
            ("hidden.o shop", "hidden in the override"),
            ("static.c shop", "defines no global symbol"),
            ("fix.cc --override fix.cc shop", "defines it first"),
            ("needy.cc shop", "undefined symbol: tax()\n>>> referenced by override needy.cc"),
            ("broken.c shop", "cannot compile override broken.c"),
            ("gone.o shop", "cannot read override gone.o"),
        ] {
            assert_says(
                &project.fail(&format!("relink run --override {arguments}")),
                &["relink: error: ", message],
            );
        }
    });
}
