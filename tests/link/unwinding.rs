//! C++ exceptions, and other users of unwind tables.

use crate::harness::*;
use object::elf;

const THROWS: &str = "struct Guard { int &count; ~Guard() { count++; } };
    inline void raise(int value) { throw value; }
    void unused() { int n; Guard guard{n}; raise(0); }
    void deep(int &count) { Guard guard{count}; raise(41); }";

const CATCHES: &str = "inline void raise(int value) { throw value; }
    void deep(int &);
    int main() {
        int count = 0;
        try { raise(1); } catch (long) { return 1; } catch (int) {}
        try { deep(count); } catch (int value) { return value + count != 42; }
        return 1;
    }";

pub fn add(cases: &mut Cases) {
    cases.each("exceptions", PROGRAMS, |case| {
        case.write("a.cc", CATCHES).write("b.cc", THROWS).run(
            "cxx $FLAGS -ffunction-sections -c a.cc b.cc
            cxx $FLAGS a.o b.o; run ./a.out; cxx $FLAGS a.o b.o -Wl,--gc-sections; run ./a.out",
        );
        assert!(!case.elf("a.out").defines("_Z6unusedv"));
    });
    cases.needs("clang-22").each("exceptions_by_clang", &[PIE, STATIC], |case| {
        case.write("a.cc", CATCHES)
            .write("b.cc", THROWS)
            .run("clangxx $FLAGS -ffunction-sections a.cc b.cc -Wl,--gc-sections; run ./a.out");
    });
    cases.each("out_of_a_library", DYNAMIC_PROGRAMS, |case| {
        case.write("a.cc", CATCHES)
            .write("b.cc", THROWS)
            .run("cxx -O2 -shared -fPIC b.cc -o libb.so; cxx $FLAGS a.cc -L. -lb; run ./a.out");
    });
    cases.each(
        "the_standard_library",
        &[PIE, FIXED, ("static_runtime", "-static-libstdc++ -static-libgcc"), STATIC],
        |case| {
            case.write(
                "a.cc",
                r#"#include <ostream>
            #include <stdexcept>
            namespace std { extern ostream cout; }
            static std::ios_base::Init streams;
            thread_local struct Last { ~Last() { std::cout << "!"; } void use() {} } last;
            int main() {
                last.use();
                try { throw std::out_of_range("thrown"); }
                catch (const std::exception &error) {
                    std::cout << error.what() << !!dynamic_cast<const std::logic_error *>(&error);
                }
            }"#,
            );
            assert_eq!(case.run("cxx $FLAGS a.cc; run ./a.out"), "thrown1!");
        },
    );
    cases.each("thread_exit_runs_cleanups", &[PIE, STATIC], |case| {
        case.write(
            "a.c",
            "#include <pthread.h>
            static int cleaned;
            static void clean(int *unused) { cleaned = 1; }
            static void *work(void *unused) { __attribute__((cleanup(clean))) int guard; pthread_exit(0); \
            }
            int main(void) { pthread_t thread; pthread_create(&thread, 0, work, 0); \
            pthread_join(thread, 0); return !cleaned; }",
        );
        case.works("-fexceptions a.c");
    });
    cases.add("the_search_table_is_sorted", |case| {
        // These sections are placed in another order than their unwind records.
        case.write(
            "a.c",
            r#"__attribute__((section("late"))) void c(void) {} void b(void) {}
            __attribute__((section(".text.unlikely"))) void a(void) {} int main(void) { return 0; }"#,
        )
        .works("a.c");
        let output = case.elf("a.out");
        let header = output.section(".eh_frame_hdr");
        assert_eq!(output.segments(elf::PT_GNU_EH_FRAME)[0].address, header.address);
        let start = |row: &[u8]| {
            header.address.wrapping_add_signed(i32::from_le_bytes(row[..4].try_into().unwrap()).into())
        };
        let starts: Vec<_> = header.data[12..].chunks(8).map(start).collect();
        assert!(
            starts.is_sorted() && ["a", "b", "c"].iter().all(|name| starts.contains(&output.symbol(name)))
        );
    });
}
