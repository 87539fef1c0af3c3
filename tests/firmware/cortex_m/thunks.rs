//! Calls between flash and RAM, which are further apart than a branch reaches.

use super::{M0, M3, M4, THUMB, board, write_support};
use crate::board::Board;
use relink_testbed::Suite;

/// All four argument registers must survive each thunk, in a call and in a tail call.
const MAIN: &str = r#"#include "board.h"
    #define APART __attribute__((noipa))
    APART int in_flash(int a, int b, int c, int d) { return a * 1000 + b * 100 + c * 10 + d; }
    APART __attribute__((section(".ram_code"))) int in_ram(int a, int b, int c, int d) {
        say("in RAM\n");
        return in_flash(d, c, b, a);
    }
    int main(void) { return in_ram(1, 2, 3, 4) != 4321; }"#;

pub fn add(suite: &mut Suite) {
    let pure = |flags, plain: Board| board(flags, plain.qemu);
    let boards = [
        ("v6_m", M0),
        ("v7_m", M4),
        ("v6_m_pure_code", pure("-mcpu=cortex-m0 -mpure-code", M0)),
        ("v7_m_pure_code", pure("-mcpu=cortex-m4 -mpure-code", M4)),
        ("v8_m_baseline", board("-mcpu=cortex-m23", M3.qemu)),
    ];
    for (name, board) in boards {
        board.test(suite, &format!("cortex_m::thunks::{name}"), &[], move |firmware| {
            write_support(firmware);
            let link = "cc -nostdlib -T board.ld start.o main.o";
            firmware.write("main.c", MAIN).run("cc -O2 -c start.c main.c");
            if name == "v6_m_pure_code" {
                // GNU ld has no such thunk.
                assert_eq!(
                    firmware.run(&format!("{link} $RELINK -o relink.elf; boot relink.elf")),
                    "in RAM\n"
                );
            } else {
                firmware.boots_as_with_gnu_ld(link, "in RAM\n");
            }
            // Each thunk is in its caller's section, and a disassembler can tell its data from its code.
            let section = |name| firmware.run(&format!("gnu objdump -d -j {name} relink.elf"));
            assert!(
                section(".text").contains("<__in_ram_veneer>:")
                    && section(".data").contains("<__say_veneer>:")
            );
            assert_eq!(section(".text").contains(".word"), !name.contains("pure"));
            assert_eq!(firmware.run(&format!("{link} $RELINK -Wl,--pic-veneer; boot a.out")), "in RAM\n");
        });
    }
    // Where every indirect jump must land on a `bti`, only a return can reach a function that has none.
    M3.test(suite, "cortex_m::thunks::with_branch_protection", &[], |firmware| {
        let code =
            ".eabi_attribute 52, 1; function _start; bl far; .section .far, \"ax\"; function far; bx lr";
        firmware.write("a.s", format!("{THUMB}{code}\n"));
        let listing =
            "cc -c a.s; ld a.o --section-start=.far=0x20000000 -Map=map; gnu objdump -d a.out; cat map";
        firmware
            .shows(listing, &["pop\t{r0, pc}", ".word\t0x20000001", "0x0000000020000000                far"]);
    });
    // The first thunk is too far from the end of the code to go there, so it lies where one section runs into the next.
    M3.test(suite, "cortex_m::thunks::among_the_code", &[], |firmware| {
        write_support(firmware);
        let code = ".section .text.a, \"ax\"; function main; push {r4, lr}; movs r0, #1; beq.w away; nop
            .section .text.b, \"ax\"; cmp r0, r0; beq.w away; udf
            .section .text.c, \"ax\"; .space 0x110000
            .section .text.d, \"ax\"; function away; subs r0, #1; pop {r4, pc}";
        firmware.write("main.s", format!("{THUMB}{code}\n"));
        firmware.run(
            "sed -i s/256K/2M/ board.ld; cc -O1 -c start.c main.s; ld -T board.ld start.o main.o; boot a.out",
        );
    });
}
