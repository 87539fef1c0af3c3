//! Inline functions, templates, classes and exceptions.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;

/// These need a runtime that only the C++ driver links.
const C_ONLY: &[&str] = &["clang -g -fsanitize"];

pub fn add(cases: &mut Cases) {
    // The copies differ, against the language's rule, to show which of them won.
    cases.sampled("the_winning_copy_of_an_inline_function", &["-fprofile"], |case| {
        let user = |name, result| {
            format!(
                "inline NOINLINE int shared() {{ static volatile int calls; return {result} + 100 * calls++; }}
                int {name}() {{ return shared(); }}"
            )
        };
        let mut build = Build::new(case, "a.o b.o c.o");
        build.write("a.cc", "int b(), c(); int value() { b(); return c(); }");
        build.write("b.cc", user("b", "1")).write("c.cc", user("c", "2")).links_first("101");
        build.write("b.cc", user("b", "3")).updates("103");
        build.write("b.cc", "int b() { return 0; }").updates("2");
        build.write("b.cc", user("b", "4")).updates("104");
    });
    cases.sampled("template_instances_come_move_and_go", &[], |case| {
        let size = "template <class T> NOINLINE int size() { volatile T t{}; return sizeof t; }";
        let user = |name, sum| format!("{size} int {name}() {{ return {sum}; }}");
        let mut build = Build::new(case, "a.o b.o c.o");
        build.write("a.cc", "int b(), c(); int value() { return b() * 100 + c(); }");
        build.write("b.cc", user("b", "size<int>()")).write("c.cc", user("c", "0")).links_first("400");
        build.write("c.cc", user("c", "size<int>() + size<long>()")).updates("412");
        build.write("b.cc", user("b", "0")).updates("12").defines(&["size<int>", "size<long>"]);
        build.write("c.cc", user("c", "size<char>()")).updates("1").defines(&["!size<int>", "!size<long>"]);
    });
    cases.sampled("a_class_changes_layout_and_vtable", C_ONLY, |case| {
        let shape =
            |more| format!("struct Shape {{ {more} int sides = 4; virtual int area() {{ return 0; }} }};");
        case.write(
            "a.cc",
            "#include \"shape.h\"\nShape *make(); int value() { return make()->area() + sizeof(Shape); }",
        );
        case.write(
            "b.cc",
            "#include \"shape.h\"\nstruct Square : Shape { int area() override { return sides * 100; } };
            Shape *make() { static Square square; return &square; }",
        );
        let mut build = Build::new(case, "a.o b.o -lstdc++");
        build.write("shape.h", shape("")).compile("a.cc b.cc").links_first("416");
        build.write("shape.h", shape("long id[2]; virtual int name() { return 9; } virtual ~Shape() {}"));
        build.compile("a.cc b.cc").updates("432");
        build.write("shape.h", shape("")).compile("a.cc b.cc").updates("416").defines(&["!Shape::name"]);
    });
    let exceptions = |case: &Case| {
        let mut build = Build::new(case, "a.o b.o -lstdc++");
        build.write("a.cc", "int value() { return 1; }").write("b.cc", "").links_first("1");
        build.write(
            "a.cc",
            "void deep(); int value() { try { deep(); } catch (int n) { return n; } return 0; }",
        );
        build.write("b.cc", "void deep() { throw 2; }").updates("2");
        build.write(
            "b.cc",
            r#"struct Guard { ~Guard() { printf("~"); } }; struct Error {};
            NOINLINE void deeper() { Guard guard; throw Error(); }
            void deep() { Guard guard; try { deeper(); } catch (Error) { throw 3; } }"#,
        );
        build.updates("~~3").write("b.cc", "void deep() { throw 4; }").updates("4");
    };
    cases.sampled("exception_tables", &["-static", C_ONLY[0]], exceptions);
    // Without a search table, the unwinder walks through every record and every hole.
    cases.with("exception_tables", &[GCC_STATIC], exceptions);
    cases.sampled("objects_with_constructors", C_ONLY, |case| {
        let noisy = r#"struct Noisy { int n; Noisy(int n) : n(n) { printf("+%d", n); } ~Noisy() { printf("-%d", n); } };"#;
        let mut build = Build::new(case, "a.o b.o -lstdc++");
        build.write("a.cc", "int value() { return 0; }").write("b.cc", "").links_first("0");
        build.write("b.cc", format!("{noisy} Noisy global(1);")).updates("+10-1");
        build.write("a.cc", format!("{noisy} thread_local Noisy local(2); int value() {{ return local.n; }}"));
        build.updates("+1+22-2-1").write("b.cc", "").updates("+22-2");
    });
}
