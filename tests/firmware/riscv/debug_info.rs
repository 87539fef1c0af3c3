//! Debug info and unwind tables describe the code as it is after it has shrunk.

use super::on_both;
use crate::board::Firmware;
use relink_testbed::Suite;

/// Each `mark` puts a label on an instruction of its own line.
const PROGRAM: &str = r#"#define mark(name) __asm__ volatile(".globl " #name "\n" #name ": nop" ::: "memory")
    int total; __attribute__((retain)) __thread int first_local = 1, second_local = 2;
    __attribute__((noinline)) int add(int value) { total += value; return total; }
    int unused(void) { return add(1) + add(2); }
    static inline __attribute__((always_inline)) void step(int amount) {
        add(amount); add(amount);
        mark(inside);
        add(amount);
    }
    __attribute__((noinline)) int work(int start) {
        int first = add(start) + add(start);
        step(first);
        int second = add(first);
        mark(after);
        return add(second) + first;
    }
    __attribute__((noinline)) void outer(void) { add(work(add(3)) + 1); mark(back); }
    __attribute__((naked)) void _start(void) {
        __asm__("lla gp, __global_pointer$; call outer; li a0, 0; li a7, 93; ecall");
    }"#;

fn is_right(firmware: &Firmware, compiler: &str) {
    firmware.write("a.c", PROGRAM).run(&format!(
        "{compiler} -O1 -g -ffunction-sections -fasynchronous-unwind-tables -c a.c
        cc $RELINK -nostdlib a.o -Wl,--gc-sections,--eh-frame-hdr"
    ));
    assert!(!firmware.instructions("a.out", "work").contains("auipc"));
    let place = |label: &str| {
        format!("llvm-addr2line-22 -fips -e a.out $(gnu nm a.out | grep -w {label} | cut -d' ' -f1)")
    };
    firmware.shows(&place("inside"), &["step at a.c:7", " at a.c:12"]);
    firmware.shows(&place("after"), &[" at a.c:14"]);
    firmware.shows(&place("back"), &[" at a.c:17"]);
    let commands = [
        "target remote socket",
        "break *inside",
        "break *after",
        "continue",
        "backtrace",
        "continue",
        "info locals",
        "kill",
    ];
    let commands: String = commands.map(|command| format!(" -ex '{command}'")).concat();
    let session = format!(
        "timeout 20 qemu-riscv{} -g socket a.out &
        for _ in $(seq 200); do [ -S socket ] || sleep 0.05; done
        timeout 20 gdb-multiarch -nx -batch {commands} a.out 2>&1; wait",
        firmware.bits()
    );
    firmware.shows(&session, &["step (amount=15) at a.c:7", "in outer () at a.c:17", "first = 15"]);
}

pub fn add(suite: &mut Suite) {
    let needs = ["gdb-multiarch", "llvm-addr2line-22", "llvm-dwarfdump-22", "clang-22"];
    on_both(suite, "debug_info", &needs, |firmware| {
        // gcc leaves pairs of ADD and SUB. clang also leaves LEB128 numbers.
        if firmware.bits() == 32 {
            return is_right(firmware, "cc -w");
        }
        is_right(firmware, &firmware.clang());
        firmware.shows("llvm-dwarfdump-22 --name=second_local a.out", &["DW_OP_const8u 0x4,"]);
        firmware.shows("cc $RELINK -nostdlib a.o; llvm-dwarfdump-22 --verify a.out", &["No errors"]);
    });
}
