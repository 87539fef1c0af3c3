//! Rust, musl, sanitizers and coverage.

use crate::harness::*;

const PANICS: &str = r#"thread_local!(static LOCAL: u32 = const { 40 });
    #[inline(never)]
    fn explode() { panic!("boom") }
    fn main() {
        assert!(std::thread::spawn(explode).join().is_err());
        assert!(std::panic::catch_unwind(explode).is_err());
        print!("{}", LOCAL.with(|n| n + 2));
    }"#;

pub fn add(cases: &mut Cases) {
    cases.native().needs("rustc").unlike(&["bfd", "lld"]).add("rustc_runs_relink", |case| {
        case.write("a.rs", "fn main() {}")
            .fails("rustc a.rs -Clink-arg=-Wl,--frobnicate", &["relink: error"]);
    });
    const RUST: &[Variant] =
        &[("pie", ""), ("static", "-Ctarget-feature=+crt-static"), ("fixed", "-Crelocation-model=static")];
    cases.native().needs("rustc").each("rust_panics", RUST, |case| {
        case.write("a.rs", PANICS)
            .shows("rustc -g $FLAGS a.rs; RUST_BACKTRACE=1 run ./a", &["42", "a::explode", "at ./a.rs:3"]);
    });
    cases.native().needs("rustc").add("rust_library_for_c", |case| {
        case.write(
            "f.rs",
            "#[no_mangle] pub extern \"C\" fn f() -> i32 { std::panic::catch_unwind(|| \
            panic!()).unwrap_or(42) }",
        );
        case.write("a.c", CALLS_F).run(
            "rustc --crate-type=cdylib,staticlib f.rs; cc a.c -L. -lf; run ./a.out; cc a.c libf.a; \
            run ./a.out",
        );
        assert_eq!(case.exports("libf.so"), ["f"]);
    });
    // rustc reads both of these back, for their metadata.
    cases.native().needs("rustc").add("rust_macros_and_dynamic_crates", |case| {
        case.write(
            "m.rs",
            "extern crate proc_macro; use proc_macro::TokenStream;
            #[proc_macro] pub fn forty(_: TokenStream) -> TokenStream { \"40\".parse().unwrap() }",
        );
        case.write("d.rs", "pub fn two() -> u32 { 2 }")
            .write("a.rs", "fn main() { assert_eq!(m::forty!() + d::two(), 42) }");
        case.run(
            "rustc --crate-type=proc-macro m.rs; rustc --crate-type=dylib -Cprefer-dynamic d.rs
            rustc -Cprefer-dynamic a.rs --extern m=libm.so --extern d=libd.so; rm libm.so
            LIBRARIES=.:$(rustc --print target-libdir) run ./a",
        );
    });
    // The driver names a loader even with -static, and a static program must not get one.
    cases.native().needs("musl-gcc").unlike(&["lld"]).each(
        "musl",
        &[("dynamic", ""), ("static", "-static")],
        |case| {
            case.write(
                "a.c",
                r#"#include <pthread.h>
            #include <stdio.h>
            __thread int local = 40; int set;
            __attribute__((constructor)) static void start(void) { set = 2; }
            static void *work(void *unused) { fprintf(stdout, "%d", local + set); return 0; }
            int main(void) { pthread_t thread; local = 0; pthread_create(&thread, 0, work, 0);
            return pthread_join(thread, 0); }"#,
            );
            assert_eq!(case.run("musl-gcc -B$RELINK_LD $FLAGS a.c -Wl,--gc-sections; run ./a.out"), "42");
        },
    );
    const COMPILERS: &[Variant] = &[("gcc", "cc"), ("clang", "clang")];
    cases.native().needs("clang-22").each("address_sanitizer", COMPILERS, |case| {
        case.write("a.c", "int table[4]; int main(int count, char **unused) { return table[count + 3]; }");
        case.run("$FLAGS -g -fsanitize=address -fdata-sections a.c -Wl,--gc-sections");
        case.fails("ASAN_OPTIONS=symbolize=0 run ./a.out", &["global-buffer-overflow", "'table'"]);
    });
    cases.native().needs("clang-22").each("undefined_behavior_sanitizer", COMPILERS, |case| {
        case.write("a.c", "int main(int count, char **unused) { volatile int sum = count + 0x7fffffff; }");
        case.shows("$FLAGS -fsanitize=undefined a.c; run ./a.out", &["signed integer overflow"]);
    });
    cases.native().needs("gcov").add("gcov", |case| {
        case.write("a.c", CALLS_F)
            .write("f.c", F)
            .run("cc --coverage -c a.c f.c; cc --coverage a.o f.o; run ./a.out");
        case.shows("gcov -n f.c", &["Lines executed:100.00% of 1"]);
    });
    cases.native().needs("clang-22").needs("llvm-cov-22").add("clang_coverage", |case| {
        case.write(
            "a.cc",
            "inline int f() { return 0; }\nint g();\nint main() { return f() + f() + g(); }\n",
        );
        case.write("b.cc", "inline int f() { return 0; }\nint g() { return f(); }\n");
        case.shows(
            "clang -fprofile-instr-generate -fcoverage-mapping -ffunction-sections a.cc b.cc \
            -Wl,--gc-sections; run ./a.out
            llvm-profdata-22 merge default.profraw -o data; llvm-cov-22 show a.out -instr-profile=data",
            &["3|inline int f()", "1|int g() {"],
        );
    });
    cases.native().add("gprof", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).works("-pg a.c f.c");
        case.shows("gprof -b -q a.out", &["1/1", " f ["]);
    });
}
