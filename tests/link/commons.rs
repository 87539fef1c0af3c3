//! Common symbols that are thread-local, or that a library or an archive member defines too.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.only_on("x86_64").add("each_thread_has_its_own_thread_local_common", |case| {
        case.write(
            "a.c",
            r#"#include <pthread.h>
            __asm__(".tls_common counts, 32, 16");
            extern __thread int counts[8];
            __thread int neighbour = 3;
            static void *work(void *unused) { counts[7] += 10; return (void *)(long)counts[7]; }
            int main(void) {
                pthread_t thread;
                void *result;
                counts[7] = 1;
                pthread_create(&thread, 0, work, 0);
                pthread_join(thread, &result);
                return (long)result != 10 || counts[7] != 1 || neighbour != 3 || (long)counts % 16;
            }"#,
        );
        case.run("cc -c a.c; ld -r -d a.o -o placed.o");
        case.works("a.o");
        case.works("placed.o");
    });
    cases.add("a_common_has_room_for_a_librarys_variable", |case| {
        case.write("x.c", "_Alignas(64) long table[32];");
        case.write("a.c", "char before, table[1]; int main(void) { return table[0]; }");
        case.run("library x x.c");
        case.works("-fcommon a.c -Wl,--no-as-needed libx.so");
        case.shows("nm -S a.out", &["0000000000000100 B table"]);
        assert_eq!(case.elf("a.out").symbol("table") % 64, 0);
    });
    cases.unlike(&["lld"]).add("a_common_loads_the_member_that_gives_it_a_value", |case| {
        case.write("a.c", "int level; int main(void) { return level; }");
        case.write("tentative.c", "int level, from_tentative;").write("function.c", "void level(void) {}");
        case.write("weak.c", "__attribute__((weak)) int level = 1;");
        case.write("first.c", "int level = 2;").write("second.c", "int level = 3;");
        case.run("cc -fcommon -c *.c; ar rc x.a tentative.o function.o weak.o first.o second.o");
        let level = |inputs: &str| case.run(&format!("cc {inputs}; run ./a.out || echo -n $?"));
        assert_eq!(level("a.o x.a"), "2");
        assert!(!case.elf("a.out").defines("from_tentative"));
        assert_eq!(level("a.o second.o x.a"), "3");
        assert_eq!(level("x.a a.o"), "");
        if is_relink() {
            assert_eq!(level("a.o x.a -Wl,--no-fortran-common"), "");
        }
    });
    cases.unlike(&["lld"]).each("a_common_takes_a_librarys_value", DYNAMIC_PROGRAMS, |case| {
        case.write("x.c", "int level = 7;").run("library x x.c");
        case.write("a.c", "int level; int main(void) { return level != 7; }");
        case.works("-fcommon a.c -Wl,--as-needed libx.so");
        case.write("a.c", "int level[8]; int main(void) { return level[0] != 7; }");
        case.works("-fcommon a.c libx.so");
        if case.flags == FIXED.1 && is_relink() {
            case.shows("nm -DS a.out", &["0000000000000020 B level"]);
        }
    });
}
