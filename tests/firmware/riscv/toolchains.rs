//! C libraries, compilers and build systems.

use super::{RV32, RV64, on_both};
use crate::board::Firmware;
use crate::programs::{INCLUDE, PRINTS, RUST, write_list_program};
use relink_testbed::Suite;

const PICOLIBC: &str = "/usr/lib/picolibc/riscv64-unknown-elf";
const MEMORY: &str = "-Wl,--defsym=__flash=0x80000000,--defsym=__ram=0x80200000";
const HOSTED: &str = "--specs=picolibc.specs --oslib=semihost";

const THROWS: &str = r#"#include <cstdio>
    #include <stdexcept>
    thread_local int depth;
    struct Guard { ~Guard() { std::printf("%d ", depth--); } };
    [[gnu::noinline]] void dive(int more) {
        Guard guard; depth++;
        if (more == 0) throw std::runtime_error("caught");
        dive(more - 1); std::puts("missed");
    }
    static int answer() { return 42; }
    extern "C" auto choose() { return answer; }
    int chosen() __attribute__((ifunc("choose")));
    int main() { try { dive(2); } catch (const std::exception &error) { std::printf("%s %d\n", error.what(), chosen()); } }"#;

/// `say`, and a start that sets `gp`, for programs with no C library.
fn write_support(firmware: &Firmware) {
    firmware.write("board.h", "void say(const char *text);\n").write_checks(
        "start.S",
        "start; call main; exit
        function say; mv a1, a0; li a2, -1
        1: addi a2, a2, 1; add a0, a1, a2; lb a0, 0(a0); bnez a0, 1b
        li a0, 1; li a7, 64; ecall; ret",
    );
    firmware.run("cc -c start.S");
}

pub fn add(suite: &mut Suite) {
    on_both(suite, "toolchains::picolibc", &[PICOLIBC], |firmware| {
        firmware.write("main.c", PRINTS).run(&format!("cc -Os {HOSTED} -c main.c"));
        firmware.boots_as_with_gnu_ld(&format!("cc {MEMORY} {HOSTED} main.o -lm"), "errno is 1\n");
    });
    RV32.test(suite, "riscv::toolchains::a_members_entries_are_kept", &["qemu-riscv32"], |firmware| {
        write_support(firmware);
        write_list_program(firmware);
        for flags in ["-g", "-flto"] {
            firmware.run(&format!(
                "cc -Os -ffreestanding {flags} {INCLUDE} -c main.c blink.c; gnu gcc-ar rc libblink.a blink.o"
            ));
            let link = format!("riscv64-unknown-elf-gcc {} -nostdlib start.o main.o libblink.a", RV32.flags);
            assert_eq!(firmware.run(&format!("relink build -- {link}; qemu-riscv32 a.out")), "blink\n");
            if flags == "-g" {
                firmware.shows("relink lists a.out", &["names", "blink.c"]);
                firmware.shows(
                    "relink check start.o main.o libblink.a 2>&1 || true",
                    &["libblink.a(blink.o)", "names"],
                );
            }
        }
    });
    RV32.test(suite, "riscv::toolchains::marks_are_no_work_of_a_constructor", &[], |firmware| {
        let constructor = |name: &str, callee: &str| {
            format!(
                "function {name}; .type _GLOBAL__sub_I_x, @function
                _GLOBAL__sub_I_x: lla a0, __dso_handle; tail {callee}; end _GLOBAL__sub_I_x
                .section .init_array, \"aw\"; POINTER _GLOBAL__sub_I_x"
            )
        };
        firmware
            .write_checks("idle.S", &constructor("idle", "atexit"))
            .write_checks("busy.S", &constructor("busy", "work"));
        firmware.write_checks("a.S", "function _start; function atexit; function work; ret");
        let symbols = firmware
            .run("cc -c *.S; gnu ar rc lib.a idle.o busy.o; ld --keep-initializers a.o lib.a; gnu nm a.out");
        assert!(symbols.contains("busy") && !symbols.contains("idle"), "{symbols}");
    });
    on_both(suite, "toolchains::check_reads_debug_info", &[], |firmware| {
        let user = "extern char limit; void f(void) {}\nint _start(void) {\nf();\nreturn limit + missing; }";
        firmware
            .write("a.c", format!("extern int missing; {user}"))
            .write("b.c", "int missing;\n\nint limit = 300;");
        firmware.shows("cc -g -c a.c b.c; relink check a.o b.o 2>&1 || true", &["limit", "a.c:1", "b.c:3"]);
        firmware.fails("ld a.o", &["missing", "a.c:4"]);
    });
    RV64.test(
        suite,
        "riscv::toolchains::lto_with_clang",
        &["clang-22", "ld.lld-22", "llvm-ar-22", "qemu-riscv64"],
        |firmware| {
            write_support(firmware);
            write_list_program(firmware);
            let clang = format!("{} -Os -flto", firmware.clang());
            firmware.run(&format!(
                "{clang} -ffreestanding {INCLUDE} -c main.c blink.c; llvm-ar-22 rc libblink.a blink.o"
            ));
            let link = format!("relink build -- {clang} -nostdlib start.o main.o libblink.a");
            assert_eq!(firmware.run(&format!("{link}; qemu-riscv64 a.out")), "blink\n");
        },
    );
    RV32.test(suite, "riscv::toolchains::rustc", &["rustc", "qemu-riscv32"], |firmware| {
        write_support(firmware);
        let rustc = "rustc --edition=2024 --target=riscv32imac-unknown-none-elf -O app.rs -Clink-arg=start.o";
        let script = format!(
            "RUSTC_BOOTSTRAP=1 relink build -- {rustc}; grep -q 'Linker: Relink' app; qemu-riscv32 app"
        );
        assert_eq!(firmware.write("app.rs", RUST).run(&script), "Rust\n");
    });
    RV64.test(suite, "riscv::toolchains::linux", &["riscv64-linux-gnu-g++", "qemu-riscv64"], |firmware| {
        firmware.write("a.cpp", THROWS).run("riscv64-linux-gnu-g++ -O2 -fPIC -c a.cpp");
        let link = "relink build -- riscv64-linux-gnu-g++ a.o";
        let run = "qemu-riscv64 -L /usr/riscv64-linux-gnu a.out";
        let own = firmware.run(&format!("{link} -static; grep -q 'Linker: Relink' a.out; {run}"));
        assert_eq!(own, "3 2 1 caught 42\n");
        firmware.shows("gnu readelf -l a.out", &["GNU_RELRO"]);
        let cies: u32 = firmware.run("gnu readelf -wf a.out | grep -c ' CIE$'").trim().parse().unwrap();
        assert!(cies < 10, "{cies} CIEs, of which most must be equal");
        firmware.shows(&format!("{link} 2>&1; {run}"), &["dynamic linking is not supported for RV64", &own]);
    });
}
