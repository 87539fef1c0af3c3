//! Which objects have static constructors of their own.

use crate::case::{Case, Cases};
use relink_elf::initializers::has_own_initializers;

/// What `<iostream>` holds before gcc 13, which compiles far faster than the header.
pub const IOSTREAM: &str = "namespace std {
    struct ios_base { struct Init { Init(); ~Init(); }; };
    static ios_base::Init __ioinit;
}
";

fn has_own(case: &Case, flags: &str, source: &str) -> bool {
    case.write("a.cpp", source);
    case.build(&format!("$CXX {flags} -c a.cpp"));
    has_own_initializers(&std::fs::read(case.path("a.o")).unwrap())
}

pub fn add(cases: &mut Cases) {
    cases.test("initializers::standard_library", |case| {
        let source = "#include <iostream>\nvoid greet() { std::cout << 1; }";
        assert!(!has_own(case, "", source));
        for flags in
            ["-O2", "-O2 -fno-pie", "-O2 -fPIC -ffunction-sections", "-fsanitize=address", "--coverage"]
        {
            assert!(!has_own(case, flags, IOSTREAM), "{flags}");
        }
    });
    cases.test("initializers::own", |case| {
        for own in [
            "int add(int); static int unused = add(1);",
            "extern int counter; static int unused = ++counter;",
            "static struct Flag { bool set; Flag() { set = true; } } flag; bool *p() { return &flag.set; }
             int zero(); int first = zero();",
            "extern int counter; __attribute__((constructor)) static void start() { counter++; }",
            "extern int counter; __attribute__((noinline)) static int add() { return ++counter; }
             static int unused = add();",
        ] {
            for level in ["-O0", "-O1", "-O2"] {
                assert!(has_own(case, level, &format!("{IOSTREAM}{own}")), "{level} {own}");
            }
        }
    });
}
