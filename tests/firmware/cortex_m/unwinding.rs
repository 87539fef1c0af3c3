//! `.ARM.exidx`, and C++ exceptions.

use super::{M4, THUMB, write_support};
use relink_testbed::Suite;

const THROWS: &str = r#"#include "board.h"
    #define APART __attribute__((noipa))
    void *__dso_handle;
    struct Guard { const char *name; ~Guard() { say(name); } };
    struct Base { int code; };
    struct Failure : Base {};
    APART void deepest(int code) { throw Failure{{code}}; }
    APART __attribute__((section(".ram_code"))) void in_ram(int code) { Guard guard{"RAM\n"}; deepest(code); }
    APART void unused() { Guard guard{"unused\n"}; deepest(0); }
    int main() {
        try { Guard guard{"flash\n"}; in_ram(7); } catch (int) { say("int\n"); } catch (Base &base) { return base.code != 7; }
        return 1;
    }"#;

/// Sections in another order than their addresses, with and without entries.
const FUNCTIONS: &str = r#"
    .macro with name, directive; .section .text.\name, "ax"; function \name; .fnstart; \directive; nop; nop; .fnend; .endm
    .macro without name; .section .text.\name, "ax"; function \name; nop; nop; .endm
    with e, ".save {r5, lr}"; with b, ".save {r4, lr}"; without d; with c, ".save {r4, lr}"; with a, .cantunwind
    with dead, ".save {r6, lr}"
    .text; function __aeabi_unwind_cpp_pr0"#;

pub fn add(suite: &mut Suite) {
    let needs = ["/usr/lib/arm-none-eabi/lib/libstdc++.a"];
    M4.test(suite, "cortex_m::unwinding::exceptions", &needs, |firmware| {
        write_support(firmware);
        firmware.write("main.cc", THROWS).run("cc -Os -c start.c; cxx -Os -ffunction-sections -c main.cc");
        let link = "cxx -nostartfiles --specs=nosys.specs -T board.ld -Wl,--gc-sections start.o main.o";
        firmware.boots_as_with_gnu_ld(link, "RAM\nflash\n");
        firmware.shows("gnu readelf -l relink.elf", &["EXIDX"]);
        assert_eq!(firmware.run("gnu strip relink.elf 2>&1; boot relink.elf"), "RAM\nflash\n");
    });
    M4.test(suite, "cortex_m::unwinding::the_table", &[], |firmware| {
        firmware.write("a.s", format!("{THUMB}{FUNCTIONS}\n"));
        firmware.write(
            "a.ld",
            "EXTERN(a b c d e __exidx_start __exidx_end) SECTIONS { .text 0x100 : { *(SORT(.text.*)) } }",
        );
        let entries = |options: &str| {
            let link = format!("ld -T a.ld a.o --gc-sections {options}");
            firmware.run(&format!("{link}; gnu readelf -u a.out | awk '/^0x/ {{ print $1, $3 }}'"))
        };
        firmware.run("cc -c a.s");
        assert_eq!(entries(""), "0x104 0x80a8b0b0\n0x10c 0x1\n0x110 0x808402b0\n0x114 0x1\n");
        firmware.shows("gnu nm a.out", &["00000114 r __exidx_start", "00000134 r __exidx_end"]);
        assert_eq!(entries("--no-merge-exidx-entries").lines().count(), 6);
        firmware.write("discard.ld", "SECTIONS { /DISCARD/ : { *(.ARM.exidx*) } }");
        assert_eq!(entries("-T discard.ld"), "");
    });
}
