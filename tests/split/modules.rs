//! `relink run` on modules and programs.

use crate::assert_says;
use relink_testbed::Suite;

pub fn add(suite: &mut Suite) {
    suite.test("run::arguments_streams_and_exit_code", &["gcc"], |project| {
        project.write(
            "tool.c",
            r#"#include <stdio.h>
            int main(int count, char **words) {
                for (int i = 0; i < count; i++) printf("[%s]", words[i]);
                fputc(getchar(), stderr);
                return 42;
            }"#,
        );
        project
            .run("gcc -shared -fPIC tool.c -o tool.so; gcc tool.c -o tool; gcc -static-pie tool.c -o alone");
        for target in ["tool.so", "tool", "alone"] {
            let outcome = project.attempt(&format!("relink run {target} --with 'a b' -- --help <<< x"));
            assert_eq!(outcome.stdout, format!("[{target}][--with][a b][--][--help]"));
            assert_eq!((outcome.code, &*outcome.stderr), (Some(42), "x"));
        }
    });

    suite.test("run::signals_act_as_in_a_program", &["gcc"], |project| {
        project.write(
            "tool.c",
            "#include <signal.h>\n#include <stdlib.h>\nint main(int n, char **words) { raise(atoi(words[1])); }",
        );
        project.run("gcc -shared -fPIC tool.c -o tool.so");
        for signal in [11, 13, 15] {
            assert_eq!(project.run(&format!("relink run tool.so {signal} || echo $?")), format!("{}\n", 128 + signal));
        }
    });

    suite.test("run::libraries_refer_to_each_other_and_to_the_module", &["gcc"], |project| {
        project.write("a.c", "extern int b, hook; int a = 1; int sum(void) { return b + hook; }");
        project.write("b.c", "extern int a; int b = 20; int more(void) { return a; }");
        project
            .write("tool.c", "int hook = 100, sum(void), more(void); int main() { return sum() + more(); }");
        project.run("for n in a b tool; do gcc -shared -fPIC $n.c -o \"my $n.so\"; done");
        let outcome = project.attempt("relink run --with 'my a.so' --with 'my b.so' 'my tool.so'");
        assert_eq!(outcome.code, Some(121), "{outcome:?}");
    });

    suite.test("run::a_modules_definition_wins_over_the_c_library", &["gcc"], |project| {
        project.write("tool.c", "int error(int code) { return code; } int main() { return error(0) + 7; }");
        let outcome = project.attempt("gcc -w -shared -fPIC tool.c -o tool.so; relink run tool.so");
        assert_eq!((outcome.code, &*outcome.stderr), (Some(7), ""));
    });

    suite.test("run::unresolved_symbols_are_named_before_anything_runs", &["g++"], |project| {
        project.write("loud.cc", r#"extern "C" int puts(const char *); int loud = puts("ran");"#);
        project.write(
            "tool.cc",
            "namespace ui { void draw(int); extern int depth; }
             int main(int count, char **) { if (count > 9) ui::draw(ui::depth); }",
        );
        project.run("for n in loud tool; do g++ -shared -fPIC $n.cc -o $n.so; done");
        let outcome = project.attempt("relink run --with loud.so tool.so");
        assert_eq!((outcome.code, &*outcome.stdout), (Some(1), ""));
        assert_says(&outcome.stderr, &["symbol: ui::draw(int)", "symbol: ui::depth", "tool.so"]);
    });

    suite.test("run::bad_input_is_named", &["gcc"], |project| {
        project.write("a.c", "int f(void) { return 0; }").write("b.c", "int main() {}");
        project.run("gcc -shared -fPIC a.c -o a.so; gcc -c a.c; gcc b.c -o b; gcc -shared -fPIC b.c -o b.so");
        project.run("head -c 3000 a.so > cut.so");
        for (arguments, message) in [
            ("a.so", "a.so exports no `main`"),
            ("a.c", "a.c: not a complete 64-bit ELF file"),
            ("a.o", "a.o: neither a program nor"),
            ("gone.so", "gone.so: No such file"),
            ("--with libgone.so b.so", "libgone.so"),
            ("--with libgone.so b", "libgone.so"),
            ("--with a.c b.so", "a.c"),
            ("--with cut.so b", "cut.so: not a complete"),
        ] {
            assert_says(&project.fail(&format!("relink run {arguments}")), &["relink: error: ", message]);
        }
    });

    for compiler in ["g++", "clang++-22"] {
        suite.test(format!("run::address_sanitizer::{compiler}"), &[compiler], move |project| {
            project.write("bug.cc", "int peek(int at) { int *p = new int[1]{}, v = p[at]; delete[] p; return v; }");
            project.write(
                "tool.cc",
                "int peek(int); int main(int count, char **) { try { throw count; } catch (int n) { return peek(n - 1); } }",
            );
            project.run(&format!(
                "{compiler} -fsanitize=address -shared -fPIC bug.cc -o libbug.so
                 {compiler} -shared -fPIC tool.cc -o tool.so -L. -lbug -Wl,-rpath,$PWD
                 relink run tool.so"
            ));
            assert_says(&project.fail("relink run tool.so past"), &["heap-buffer-overflow"]);
        });
    }
}
