//! `extern "C"` inline functions, under C's rules and C++'s.

use crate::case::{Case, Cases};

fn write_sources(case: &Case) {
    case.write(
        "twice.h",
        "#ifdef __cplusplus\nextern \"C\"\n#endif\ninline int twice(int x) { return x + 20; }",
    )
    .write("cxx.cpp", "#include \"twice.h\"\nint cxx(int x) { return twice(x); }")
    .write("caller.c", "#include \"twice.h\"\nint caller(int x) { return twice(x); }")
    .write("external.c", "#include \"twice.h\"\nextern inline int twice(int);")
    .write("rival.c", "int twice(int x) { return x + 30; }");
}

pub fn add(cases: &mut Cases) {
    cases.test("languages::displaced", |case| {
        write_sources(case);
        case.build("$CXX -g -c cxx.cpp; $CC -g -O2 -c *.c").is_quiet("cxx.o external.o");
        case.finds(
            "cxx.o rival.o",
            "displaced-inline",
            &["rival.c:1 in rival.o", "twice.h:4 in cxx.o", "rival.o wins"],
        );
        case.build("$CXX -g -O2 -c cxx.cpp").is_quiet("cxx.o external.o").finds(
            "cxx.o rival.o",
            "displaced-inline",
            &[],
        );
        case.build("$CXX -c cxx.cpp; $CC -c *.c").is_quiet("cxx.o external.o");
        case.finds("cxx.o rival.o", "displaced-inline", &["constant 30", "constant 20"]);
    });
    cases.test("languages::borrowed", |case| {
        write_sources(case);
        for flags in ["-g", ""] {
            case.build(&format!("$CXX {flags} -c cxx.cpp; $CC {flags} -c *.c"))
                .is_quiet("caller.o cxx.o external.o");
            case.finds(
                "caller.o cxx.o",
                "borrowed-inline",
                &["`twice`", "caller.o calls it from C", "extern inline"],
            );
        }
    });
}
