//! Link-time optimization, through the compilers' plugins.

use crate::harness::*;

const COMPILERS: &[Variant] =
    &[("gcc", "cc -O2 -flto"), ("clang", "clang -O2 -flto"), ("thin", "clang -O2 -flto=thin")];

pub fn add(cases: &mut Cases) {
    cases.native().needs("clang-22").unlike(&["lld"]).each("archives_and_mixed_inputs", COMPILERS, |case| {
        case.write(
            "a.c",
            "int f(void); int for_native(void) { return 40; } int main(void) { return f() != 42; }",
        );
        case.write(
            "f.c",
            "int native(void); int f(void) { return native() + 2; } int unused(void) { return 1; }",
        );
        case.write("n.c", "int for_native(void); int native(void) { return for_native(); }");
        case.run(
            "$FLAGS -c a.c f.c; cc -c n.c; case $FLAGS in cc*) gcc-ar rc lib.a f.o n.o;; \
            *) llvm-ar-22 rc lib.a f.o n.o;; esac
            $FLAGS a.o lib.a; run ./a.out",
        );
        assert_eq!(["unused", "native"].map(|name| case.elf("a.out").defines(name)), [false, true]);
    });
    cases.native().needs("clang-22").unlike(&["lld"]).each(
        "exports_and_registrations_survive",
        COMPILERS,
        |case| {
            case.write(
                "r.c",
                r#"int set; __attribute__((constructor)) static void start(void) { set = 2; }
            __attribute__((used, section("list"))) static const int entry = 40;"#,
            );
            case.write(
                "f.c",
                "extern int set; extern const int __start_list[];
            int f(void) { return __start_list[0] + set; }",
            )
            .write("a.c", CALLS_F);
            case.run(
                "$FLAGS -shared -fPIC f.c r.c -Wl,--gc-sections -o libf.so; cc a.c -L. -lf; run ./a.out",
            );
        },
    );
}
