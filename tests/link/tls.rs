//! Thread-local storage: each model, in each kind of output.

use crate::harness::*;

/// Checks initial values, zeroes, alignment and each thread's having its own copy.
const VARIABLES: &str = r#"#include <assert.h>
    __thread int initialized = 7;
    __thread _Alignas(128) char zeros[300];
    static __thread long first = 11, second;
    void *check(void *unused) {
        char *volatile address = zeros;
        assert(initialized == 7 && first == 11 && second == 0);
        assert(address[299] == 0 && (long)address % 128 == 0);
        initialized++, first++, second++, address[299]++;
        return &initialized;
    }"#;

const USER: &str = r#"#include <assert.h>
    #include <pthread.h>
    extern __thread int initialized;
    __thread char own = 3;
    void *check(void *);
    int main(void) {
        pthread_t thread;
        assert(check(0) == &initialized);
        assert(!pthread_create(&thread, 0, check, 0) && !pthread_join(thread, 0));
        assert(initialized == 8 && own == 3);
    }"#;

const MODELS: &[Variant] = &[
    ("dynamic", "-O1 -fPIC"),
    ("dynamic_without_plt", "-O1 -fPIC -fno-plt"),
    ("initial_exec", "-O1 -fPIC -ftls-model=initial-exec"),
];

fn in_programs(case: &Case) {
    case.write("a.c", USER).write("v.c", VARIABLES).run("cc $FLAGS -c a.c v.c");
    for kind in ["-pie", "-no-pie", "-static", "-static-pie"] {
        case.run(&format!("cc {kind} a.o v.o; run ./a.out"));
    }
}

fn in_a_library(case: &Case) {
    case.write("a.c", USER).write("v.c", VARIABLES).run("library v $FLAGS v.c");
    case.works("a.c -L. -lv");
    case.run("cc -fno-PIE -no-pie a.c -L. -lv; run ./a.out");
}

pub fn add(cases: &mut Cases) {
    const OTHER_X86: &[Variant] =
        &[("descriptors", "-O1 -fPIC -mtls-dialect=gnu2"), ("large", "-O1 -fPIC -mcmodel=large")];
    const OTHER_ARM: &[Variant] = &[("traditional", "-O1 -fPIC -mtls-dialect=trad")];
    cases.each("in_programs", MODELS, in_programs);
    cases.each("in_programs", &[("local_exec", "-O1 -fPIE -ftls-model=local-exec")], in_programs);
    cases.only_on("x86_64").each("in_programs", &OTHER_X86[..1], in_programs);
    // lld cannot relax the large model's sequences.
    cases.only_on("x86_64").unlike(&["lld"]).each("in_programs", &OTHER_X86[1..], in_programs);
    cases.each("in_a_library", MODELS, in_a_library);
    cases.only_on("x86_64").each("in_a_library", &OTHER_X86[..1], in_a_library);
    cases.only_on("x86_64").unlike(&["lld"]).each("in_a_library", &OTHER_X86[1..], in_a_library);
    cases.only_on("aarch64").unlike(&["lld"]).each("in_a_library", OTHER_ARM, in_a_library);
    cases.add("without_relaxation", |case| {
        case.write("a.c", USER).write("v.c", VARIABLES).works("-O1 -fPIC a.c v.c -Wl,--no-relax");
    });
    cases.needs("clang-22").add("by_clang", |case| {
        case.write("a.c", USER).write("v.c", VARIABLES);
        case.run(
            "clang -O1 -fPIC -c a.c v.c; clang a.o v.o; run ./a.out; clang -shared v.o -o libv.so; \
            clang a.o -L. -lv; run ./a.out",
        );
    });
    cases.add("in_a_plugin", |case| {
        case.write("v.c", VARIABLES).write(
            "a.c",
            r#"#include <dlfcn.h>
            int main(void) {
                return *((int *(*)(void *))dlsym(dlopen("libv.so", RTLD_LAZY), "check"))(0) != 8;
            }"#,
        );
        case.run("library v -O1 v.c; cc a.c; run ./a.out");
    });
    cases.each("hidden_in_a_library", MODELS, |case| {
        case.write("a.c", CALLS_F).write(
            "f.c",
            r#"__attribute__((visibility("hidden"))) __thread int pad = 1, value = 41;
            int f(void) { return pad + value; }"#,
        );
        case.run("library f $FLAGS f.c; cc a.c -L. -lf; run ./a.out");
    });
    cases.add("a_library_uses_the_programs_variable", |case| {
        case.write("a.c", format!("__thread int pad = 1, value = 42; {CALLS_F}"))
            .write("f.c", "extern __thread int value; int f(void) { return value; }");
        case.run("library f f.c; cc a.c -L. -lf; run ./a.out");
    });
    cases.each("only_zeroes", PROGRAMS, |case| {
        case.write(
            "a.c",
            "__thread _Alignas(64) char zeros[100001]; int data = 5;
            int main(void) { char *volatile p = zeros; \
            return p[0] || p[100000] || (long)p % 64 || data != 5; }",
        )
        .works("-fdata-sections a.c");
        let loads = case.elf("a.out").segments(object::elf::PT_LOAD);
        assert!(loads.iter().all(|segment| segment.memory_size > 0), "{loads:#x?}");
    });
    cases.only_on("x86_64").add("initial_exec_marks_a_library", |case| {
        case.write("v.c", VARIABLES)
            .shows("library v -ftls-model=initial-exec v.c; readelf -d libv.so", &["STATIC_TLS"]);
    });
}
