//! One enum with two sets of values.

use crate::case::{Case, Cases};

const TRACE: &str = "\n#ifdef OTHER\nTrace,\n#endif\n";

/// Compiles one source with and without `-DOTHER`, as a.o and other.o, and again as b.o.
fn compile(case: &Case, compiler: &str, header: &str, user: &str) {
    case.write("mode.h", header).write("user.c", format!("#include \"mode.h\"\n{user}"));
    case.build(&format!(
        "for name in a b; do {compiler} -g -DUSER=$name -c user.c -o $name.o; done
         {compiler} -g -DUSER=other -DOTHER -c user.c -o other.o"
    ));
    case.is_quiet("a.o b.o");
}

pub fn add(cases: &mut Cases) {
    cases.test("enums::renumbered", |case| {
        let header = format!(
            "namespace app {{ enum class Mode {{ Off, {TRACE} On }}; }}
             inline bool is_on(app::Mode mode) {{ return mode == app::Mode::On; }}"
        );
        for compiler in ["$CXX -xc++", "$CXX -xc++ -O2 -gdwarf-4 -fdebug-types-section"] {
            compile(case, compiler, &header, "bool USER(app::Mode mode) { return is_on(mode); }");
            let phrases = ["`app::Mode`", "mode.h:1 in a.o has `On` = 1", "mode.h:1 in other.o has `On` = 2"];
            case.finds("a.o other.o", "enum-values", &phrases);
        }
    });
    cases.test("enums::suppressed_with_its_inline_function", |case| {
        let header =
            format!("enum Mode {{ Off, {TRACE} On }}; inline bool is_on(Mode mode) {{ return mode == On; }}");
        compile(case, "$CXX -xc++", &header, "bool USER(Mode mode) { return is_on(mode); }");
        for rule in ["inline-clash is_on(Mode)", "enum-values Mode"] {
            let report = case.write("rules", rule).run("relink check --suppressions rules a.o other.o");
            assert!(report.ends_with("no findings, 1 suppressed\n"), "{report}");
        }
    });
    cases.test("enums::in_c", |case| {
        for header in [
            format!("enum mode {{ Off, {TRACE} On }};\n#define MODE enum mode"),
            format!("typedef enum {{ Off, {TRACE} On }} mode;\n#define MODE mode"),
            format!("struct port {{ enum {{ Off, {TRACE} On }} mode; }};\nstatic struct port port;\n#define MODE __typeof__(port.mode)"),
        ] {
            compile(case, "$CC", &header, "int USER(MODE mode) { return mode == On; }");
            case.finds("a.o other.o", "enum-values", &["`On` = 1", "`On` = 2"]);
        }
    });
    cases.test("enums::between_c_and_cxx", |case| {
        case.write("mode.h", "enum mode { Off = -1,\n#ifdef __cplusplus\nTrace,\n#endif\nOn }; enum mask { All = 0xffffffff };")
            .write("a.c", "#include \"mode.h\"\nint a(enum mode mode, enum mask mask) { return mode + mask; }")
            .write("b.cpp", "#include \"mode.h\"\nint b(mode mode, mask mask) { return mode == On && mask; }");
        case.build("$CC -g -c a.c; $CXX -g -c b.cpp").finds("a.o b.o", "enum-values", &["`mode`", "`On` = 0"]);
    });
    cases.test("enums::size_and_class_constant", |case| {
        let header = "#ifdef OTHER\n#define WIDTH long\n#define SIZE 2\n#else\n#define WIDTH char\n#define SIZE 1\n#endif
                      enum class Mode : WIDTH { Off, On }; struct Pool { enum { Size = SIZE } size; };";
        compile(case, "$CXX -xc++", header, "int USER(Mode mode) { return int(mode); }");
        case.finds("a.o other.o", "enum-values", &["has 1-byte values", "has 8-byte values"]);
        compile(case, "$CXX -xc++", header, "int USER(Pool pool) { return pool.size == Pool::Size; }");
        case.finds("a.o other.o", "enum-values", &["`Pool::Size`"]);
    });
    cases.test("enums::sound_differences", |case| {
        let header = format!(
            "#ifdef OTHER\n#define LEVEL 2\n#else\n#define LEVEL 1\n#endif
             enum Appended {{ First, {TRACE} }};
             namespace {{ enum class Private {{ Off, {TRACE} On }}; }}
             static enum {{ Level = LEVEL }} level;
             template <int N> struct Number {{ enum Digit {{ Value = N }} digit; }};"
        );
        let user = "int USER(Appended a) { static enum Local { Value = LEVEL } local; static Private p; Number<LEVEL> n{};
                                           return a + ++*(char *)&p + local + level + n.digit; }";
        compile(case, "$CXX -xc++", &header, user);
        case.is_quiet("a.o other.o");
        case.write("a.c", "enum state { Idle, Busy }; int a(enum state state) { return state; }")
            .write("b.c", "enum state { Busy, Idle }; int b(enum state state) { return state; }");
        case.build("$CC -g -c a.c b.c").is_quiet("a.o b.o");
    });
    cases.test("enums::c_function_with_two_headers", |case| {
        case.write(
            "a.c",
            "enum state { Idle, Busy }; int set(enum state); int a(void) { return 1 + set(Busy); }",
        )
        .write("b.c", "enum state { Busy, Idle }; int set(enum state state) { return state; }");
        case.build("$CC -g -O2 -c a.c b.c");
        case.finds(
            "a.o b.o",
            "type-mismatch",
            &["declares `state` with `Idle` = 0", "defines `state` with `Idle` = 1"],
        );
    });
    cases.test("enums::a_library_may_add_values", |case| {
        let user = "int USER(Mode mode) { return mode; }";
        compile(case, "$CXX -xc++ -fPIC", &format!("enum Mode {{ Off, {TRACE} Count }};"), user);
        case.build("$CC -shared other.o -o libother.so").is_quiet("a.o libother.so");
        case.finds("a.o other.o", "enum-values", &["`Count` = 1"]);
        compile(case, "$CXX -xc++ -fPIC", &format!("enum Mode {{ Off, {TRACE} On, Count }};"), user);
        case.build("$CC -shared other.o -o libother.so").finds(
            "a.o libother.so",
            "enum-values",
            &["`On` = 1"],
        );
    });
}
