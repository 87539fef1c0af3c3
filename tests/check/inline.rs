//! Inline functions, templates and inline variables with two definitions, or too new a CPU.

use crate::case::{Case, Cases};

/// Two files that include `header` and evaluate `expression`.
fn two_users(case: &Case, header: &str, expression: &str) {
    case.write("shared.h", header);
    for name in ["a", "b"] {
        case.write(
            &format!("{name}.cpp"),
            format!("#include \"shared.h\"\nauto {name}(int x) {{ return {expression}; }}"),
        );
    }
}

/// A header that `-DN=1` and `-DN=2` give different meanings.
fn differs_by_macro(case: &Case, flags: &str, header: &str, expression: &str, phrases: &[&str]) {
    two_users(case, header, expression);
    case.build(&format!("$CXX {flags} -DN=1 -c a.cpp b.cpp; $CXX {flags} -DN=2 -c b.cpp -o other.o"));
    case.is_quiet("a.o b.o").finds("a.o other.o", "inline-clash", phrases);
}

pub fn add(cases: &mut Cases) {
    bodies(cases);
    variables(cases);
    places(cases);
    sound_differences(cases);
    cpu_features(cases);
}

fn bodies(cases: &mut Cases) {
    cases.test("inline::constant", |case| {
        let phrases = [
            "`limit()`",
            "shared.h:1 in a.o uses the constant 100",
            "shared.h:1 in other.o uses the constant 200",
            "a.o wins",
        ];
        differs_by_macro(case, "-g", "inline int limit() { return N * 100; }", "limit()", &phrases);
        case.finds("other.o a.o", "inline-clash", &["other.o wins"]);
    });
    cases.test("inline::compact_relocations_and_macros", |case| {
        let flags = if case.is_clang() { "-g -Wa,--crel,--allow-experimental-crel" } else { "-g3" };
        let header = "int slow(), fast(); inline int limit() { return N == 1 ? slow() : fast(); }";
        differs_by_macro(case, flags, header, "limit()", &["shared.h:1 in a.o", "`slow()`"]);
    });
    cases.test("inline::without_debug_info", |case| {
        differs_by_macro(
            case,
            "",
            "inline int limit() { return N; }",
            "limit()",
            &["no debug info in a.o and 1 other file"],
        );
    });
    cases.test("inline::template", |case| {
        differs_by_macro(
            case,
            "-g",
            "template <class T> T scale(T x) { return x * (N + 0.5); }",
            "scale(1.0)",
            &["scale<double>", "1.5", "2.5"],
        );
    });
    cases.test("inline::string", |case| {
        let header =
            "inline const char *mode() {\n#if N == 1\nreturn \"debug\";\n#else\nreturn \"final\";\n#endif\n}";
        differs_by_macro(case, "-g", header, "mode()", &["\"debug\"", "\"final\""]);
    });
    cases.test("inline::callee", |case| {
        let header = "void trace();\ninline int step(int x) {\n#if N == 2\ntrace();\n#endif\nreturn x; }";
        differs_by_macro(case, "-g", header, "step(x)", &["a.o never uses `trace()`"]);
    });
    cases.test("inline::standard_callee", |case| {
        let header = "namespace std { template <class T> struct list { void sort(); void reverse(); }; }
                      inline void order(std::list<int> items) { items.sort();\n#if N == 2\nitems.reverse();\n#endif\n}";
        differs_by_macro(case, "-g", header, "order({})", &["other.o calls the standard library's `reverse`"]);
    });
    cases.test("inline::operands", |case| {
        let header =
            "inline int gap(int a, int b) {\n#if N == 1\nreturn a - b;\n#else\nreturn b - a;\n#endif\n}";
        differs_by_macro(case, "-g", header, "gap(x, 1)", &["local variable"]);
    });
    cases.test("inline::in_a_shared_library", |case| {
        for (header, phrase) in [
            (
                "extern int level; inline int limit() { return level + N * 100; }",
                "libother.so uses the constant 200",
            ),
            ("inline int most = N;\n#define limit() most", "libother.so holds 2"),
        ] {
            two_users(case, header, "limit()");
            case.build(
                "$CXX -g -fPIC -DN=1 -c a.cpp; $CXX -shared -fPIC -DN=1 b.cpp -o libsame.so
                        $CXX -shared -fPIC -DN=2 b.cpp -o libother.so",
            );
            case.is_quiet("a.o libsame.so").finds("a.o libother.so", "inline-clash", &[phrase]);
        }
    });
    cases.test("inline::constant_under_other_code_options", |case| {
        two_users(case, "extern int level; inline bool loud() { return level > N; }", "loud()");
        case.build("$CXX -g -DN=3 -fno-pie -c a.cpp; $CXX -g -DN=7 -fPIC -fstack-protector-all -c b.cpp");
        case.finds("a.o b.o", "inline-clash", &["a.o uses the constant 3", "b.o uses the constant"]);
        case.build("$CXX -g -DN=3 -fPIC -fstack-protector-all -c b.cpp").is_quiet("a.o b.o");
    });
}

fn variables(cases: &mut Cases) {
    cases.test("inline::variable", |case| {
        differs_by_macro(
            case,
            "-O2",
            "inline int retries = N;",
            "retries",
            &["`retries`", "holds 1", "holds 2"],
        );
    });
    cases.test("inline::static_local", |case| {
        differs_by_macro(
            case,
            "-O2",
            "inline char *pool() { static char bytes[N * 64]; return bytes; }",
            "pool()",
            &["64 bytes", "128 bytes"],
        );
    });
    cases.test("inline::folded_constant", |case| {
        differs_by_macro(
            case,
            "-g -O2",
            "struct Limits { static constexpr int depth = N; int used; };",
            "Limits{x + Limits::depth}",
            &["`Limits::depth`", "value 2"],
        );
    });
}

fn places(cases: &mut Cases) {
    cases.test("inline::two_places_optimised", |case| {
        case.write("a.cpp", "inline int helper(int x) { return x * 3; }\nint a(int x) { return helper(x); }")
            .write("b.cpp", "\ninline int helper(int x) { return x * 5; }\nint b(int x) { return helper(x); }")
            .write("same.cpp", "\n\ninline int helper(int x) {\n  return x * 3; // as in a.cpp\n}\nint c(int x) { return helper(x); }")
            .write("local.cpp", "static inline int helper(int x) { return x * 7; }\nint d(int x) { return helper(x); }");
        case.build("$CXX -g -O2 -c *.cpp").is_quiet("a.o same.o local.o");
        case.build("rm *.cpp").finds("a.o b.o", "inline-clash", &["`helper(int)`", "a.cpp:1 in a.o", "b.cpp:2 in b.o"]);
    });
    cases.test("inline::undeclared_specialisation", |case| {
        two_users(case, "template <class T> int code(T x) { return x + 1; }", "code(x)");
        case.write("special.cpp", "#include \"shared.h\"\ntemplate <> int code(int) { return 0; }");
        case.build("$CXX -g -O2 -c *.cpp").is_quiet("a.o b.o").finds(
            "a.o special.o",
            "inline-clash",
            &["special.o wins"],
        );
    });
    cases.test("inline::weak_default", |case| {
        case.write("a.cpp", "__attribute__((weak)) int hook() { return 1; }")
            .write("b.cpp", "int hook() { return 2; }");
        case.build("$CXX -g -c *.cpp").is_quiet("a.o b.o");
    });
}

fn sound_differences(cases: &mut Cases) {
    cases.test("inline::one_source_under_many_options", |case| {
        let header = "#include <assert.h>
            extern int table[8]; extern const int bound; extern thread_local int depth; void work(int);
            struct Guard { Guard(); ~Guard(); static void operator delete(void *); };
            struct Shape { virtual ~Shape() {} virtual int sides() const { return 3; } };
            inline int counter() { static int next = table[1]; return next++; }
            struct Size { int n; }; int take(Size); constexpr Size small{2};
            inline int sized() { new Guard; return take(small); }
            inline int clamp(int x) { return x < bound ? x : bound; }
            template <class T> T mix(T x) { char buffer[40] = {}; assert(x); Guard guard; work(x); return x * 2.5 + buffer[x]; }
            inline int pick(int x) { switch (x) { case 1: return 4; case 2: return depth; case 3: return table[3];
                                                  case 4: return 9; case 5: return 2; } return Shape().sides(); }";
        two_users(case, header, "counter() + sized() + clamp(x) + mix(x) + pick(x)");
        case.write("sub/c.cpp", "#include \"../shared.h\"\nconst int bound = 7; thread_local int depth; void work(int) {}
                                 int c(int x) { return clamp(x) + mix(x) + pick(x); }");
        case.build("$CXX -g -c a.cpp sub/c.cpp").is_quiet("a.o c.o");
        for flags in ["-g -fPIC -fno-plt", "-fno-pie -fstack-protector-all -fcf-protection", "-g -O2 -fno-inline -fno-omit-frame-pointer",
            "-O1 -fno-inline -fno-omit-frame-pointer", "-g -fno-exceptions -fno-rtti -std=c++14", "-g -fsanitize=address,undefined",
            "-gdwarf-4 --coverage -mavx2", "-g -fvisibility=hidden -ftrapv -std=c++20"] {
            let object = format!("b{}.o", flags.replace(' ', ""));
case.build(&format!("$CXX {flags} -c b.cpp -o {object}")).is_quiet(&format!("a.o {object}"));
        }
    });
    cases.test_with("inline::two_compilers", &["g++", "clang++-22"], |case| {
        let header = "#include <stddef.h>
            struct Base { max_align_t room; virtual ~Base() {} virtual int f() = 0; long n : 3; bool on; };
            struct Left : virtual Base { int f() override { return 1; } union { int i; float r; }; };
            template <class T> struct Box { T value[2]; T first(); };
            template <class T> T
            Box<T>::first() { return value[0]; }";
        two_users(case, header, "(new Left)->f() + Box<int>{{x, x}}.first()");
        case.build("g++ -gdwarf-4 -c a.cpp; clang++-22 -g -c b.cpp; $CXX -g -O2 -c b.cpp -Db=c -o c.o")
            .is_quiet("a.o b.o c.o");
    });
}

fn cpu_features(cases: &mut Cases) {
    const SUM: &str = "__attribute__((noinline)) inline void add(int *__restrict to, const int *from) {
                           for (int i = 0; i < 64; i++) to[i] += from[i]; }
                       extern int to[64], from[64];";
    cases.test("cpu_features::winner_needs_avx2", |case| {
        two_users(case, SUM, "add(to + x, from + x)");
        case.build("$CXX -O3 -mavx2 -c a.cpp; $CXX -O3 -c b.cpp; $CXX -O3 -mavx2 -c b.cpp -o wide.o");
        case.finds(
            "a.o b.o",
            "cpu-features",
            &["`add(int*, int const*)`", "a.o needs AVX, AVX2", "b.o was built without"],
        );
        case.is_quiet("b.o a.o").is_quiet("a.o wide.o");
    });
    cases.test("cpu_features::unoptimised", |case| {
        two_users(case, "inline float half(float x) { return x / 2; }", "half(x)");
        case.build("$CXX -g -mavx2 -c a.cpp; $CXX -g -c b.cpp").finds(
            "a.o b.o",
            "cpu-features",
            &["shared.h:1 in a.o needs AVX"],
        );
    });
    cases.test("cpu_features::asked_for_by_attribute", |case| {
        two_users(case, &format!("__attribute__((target(\"avx2\"))) {SUM}"), "add(to + x, from + x)");
        case.build("$CXX -g -O3 -c a.cpp; $CXX -g -c b.cpp").is_quiet("a.o b.o");
    });
}
