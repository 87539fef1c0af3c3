//! Each relocation must give the bytes that another linker gives, also after `-r`.

use super::{M4, THUMB, write_support};
use crate::board::Firmware;
use relink_testbed::Suite;

/// `f` and `far` are functions, `x` is in flash, `v` is in RAM, `tls` is a thread-local, and `small` is a number.
const DEFINITIONS: &str = "
    .section .before, \"ax\"; .globl early; function back; early: nop; nop
    .section .after, \"ax\"; .balign 4; .globl x; x: .word 0; function f; nop
    .section .far, \"ax\"; function far; nop
    .data; .word 0; .globl v; v: .word 0
    .section .tdata, \"awT\"; .balign 16; .word 0; .globl tls; .type tls, %tls_object; tls: .word 0
    .globl small; .set small, 0x34";

const SCRIPT: &str = "SECTIONS {
    .text 0x8a1234 : { *(.before) *(.text) *(.after) }
    .far 0xe56788 : { *(.far) }
    .data 0x2000fff8 : { *(.data) }
    .tdata : { *(.tdata) }
}";

const SHARED_WITH_GNU_LD: &str = "
    bl f; bl back; bl far; bl far + 0x1234; b.w back; b.w far - 0x400000; bne.w f; bne.w back; bl x
    movw r0, #:lower16:v; movt r0, #:upper16:v + 8; movw r1, #:lower16:f; movt r1, #:upper16:v - 0x1234
    movw r2, #:lower16:(v - .); movt r2, #:upper16:(v - .)
    movs r0, #:upper8_15:v; adds r0, #:upper0_7:v; adds r0, #:lower8_15:v; adds r0, #:lower0_7:f
    .balign 4
    .word v + 3, v - ., f, f - ., f + 1, f + 2, f - 1, v(target1), v(target2), tls(tpoff) + 4
    .reloc ., R_ARM_PREL31, f; .word 0x80000000
    .reloc ., R_ARM_PREL31, back; .word 0x7ffffff8
    .reloc ., R_ARM_ABS32_NOI, f; .word 4
    .reloc ., R_ARM_REL32_NOI, f; .word 4
    .short small + 0x1000; .byte small, small - 60
    .reloc ., R_ARM_THM_JUMP11, back; b.n .
    .reloc ., R_ARM_THM_JUMP8, f; beq.n .
    .reloc ., R_ARM_NONE, f; .word 5
    .weak absent; .word absent, absent - .; movw r0, #:lower16:absent";

/// GNU ld has no `R_ARM_SBREL32`, and differs from the ABI on some of these.
const SHARED_WITH_LLD: &str = "
    ldr.w r0, x; nop; ldr.w r0, early; adr.w r0, x; nop; adr.w r0, early; adr.w r0, f
    .reloc ., R_ARM_THM_PC8, x; ldr r0, [pc, #0x3fc]
    .reloc ., R_ARM_THM_PC8, x; ldr r0, [pc, #0x3fc]
    .reloc ., R_ARM_THM_MOVW_BREL_NC, v; movw r0, #4
    .reloc ., R_ARM_THM_MOVT_BREL, v; movt r0, #4
    .word v(sbrel)";

const BRANCH_FUTURES: &str =
    "bf 1f, f; bfl 1f, back; bf 1f, back; bfcsel 1f, f, 2f, eq; nop; 1: b.n .; 2: nop";

/// Links `code` with `options`, and compares its bytes with those that `peer` makes.
#[track_caller]
fn agrees(firmware: &Firmware, assembler: &str, peer: &str, code: &str, options: &str) {
    firmware.write("a.s", format!("{THUMB}{code}\n")).write("b.s", format!("{THUMB}{DEFINITIONS}\n"));
    firmware.write("a.ld", SCRIPT).run(&format!("{assembler} -c a.s b.s; ld -r a.o b.o -o joined.o"));
    let bytes = |linker: &str, inputs: &str| {
        firmware.run(&format!("{linker} -e 0 -T a.ld {inputs} {options}; gnu objdump -s -j .text a.out"))
    };
    let expected = bytes(peer, "a.o b.o");
    assert_eq!(bytes("ld", "a.o b.o"), expected);
    assert_eq!(bytes(peer, "joined.o"), expected, "after -r");
}

pub fn add(suite: &mut Suite) {
    M4.test(suite, "cortex_m::relocations::agree_with_gnu_ld", &[], |firmware| {
        agrees(firmware, "cc", "gnu ld", SHARED_WITH_GNU_LD, "");
        agrees(firmware, "cc", "gnu ld", ".word f(target1), v(target2)", "--target1-rel --target2=abs");
        agrees(firmware, "gnu gcc -march=armv8.1-m.main", "gnu ld", BRANCH_FUTURES, "");
    });
    M4.test(suite, "cortex_m::relocations::agree_with_lld", &["clang-22", "ld.lld-22"], |firmware| {
        agrees(firmware, "clang-22 --target=thumbv7m-none-eabi", "ld.lld-22", SHARED_WITH_LLD, "");
        let compact =
            "clang-22 --target=thumbv7m-none-eabi -Wa,--crel,--allow-experimental-crel -c a.s; ld a.o b.o";
        firmware
            .fails(compact, &["a.o: section .crel.text: CREL relocations are not supported for Cortex-M"]);
    });
    // Neither peer does these two, so the assembler is the judge.
    M4.test(suite, "cortex_m::relocations::agree_with_the_assembler", &[], |firmware| {
        let relocated = ".reloc ., R_ARM_THM_JUMP6, next; .short 0xb3f0; .reloc ., R_ARM_THM_ABS5, offset; ldr r0, [r1, #4]";
        firmware.write("a.s", format!("{THUMB}{relocated}; .space 0x50; .section .text.b, \"ax\"; next: nop\n"));
        firmware.write("b.s", format!("{THUMB}cbz r0, next; ldr r0, [r1, #0x58]; .space 0x50; next: nop\n"));
        firmware.run("cc -c a.s b.s; for name in a b; do ld -e 0 $name.o --defsym offset=0x54 --oformat binary -o $name; done; cmp a b");
    });
    M4.test(suite, "cortex_m::relocations::out_of_range", &[], |firmware| {
        let code = ".reloc ., R_ARM_THM_JUMP11, far; b.n .";
        firmware.write("a.s", format!("{THUMB}{code}\n")).write("b.s", format!("{THUMB}{DEFINITIONS}\n"));
        firmware.write("a.ld", SCRIPT).run("cc -c a.s b.s");
        firmware
            .fails("ld -T a.ld a.o b.o", &["R_ARM_THM_JUMP11 against far is out of range", "use b.w or bl"]);
    });
    M4.test(suite, "cortex_m::relocations::scripts_may_add_the_thumb_bit", &[], |firmware| {
        firmware.write("a.s", format!("{THUMB}function f; nop\n"));
        firmware.write("a.ld", "g = f; SECTIONS { .text 0x100 : { *(.text) . = 4; LONG(f) LONG(f + 1) LONG(g + 1) LONG(f | 1) } }");
        let words = firmware.run("cc -c a.s; ld -T a.ld a.o --oformat binary; od -An -tx4 -j4 a.out");
        assert_eq!(words, " 00000101".repeat(4) + "\n");
    });
    // The variables' addresses come from the GOT, and those of the thread-locals by each of the four models.
    M4.test(suite, "cortex_m::relocations::got_and_thread_locals", &[], |firmware| {
        write_support(firmware);
        firmware.write(
            "main.c",
            r#"#include "board.h"
            #define MODEL(name) __attribute__((tls_model(name)))
            MODEL("global-dynamic") __thread int general = 1;
            MODEL("local-dynamic") static __thread volatile int local = 20, other = 300;
            MODEL("initial-exec") __thread int initial = 4000;
            MODEL("local-exec") __thread int exec = 50000;
            int shared = 600000;
            extern char tls_image[];
            __asm__(".thumb_func; __aeabi_read_tp: ldr r0, =tls_image - 8; bx lr; .ltorg");
            void *__tls_get_addr(int *index) { return tls_image + index[1]; }
            int main(void) { say(general + local + other + initial + exec + shared == 654321 ? "right\n" : "wrong\n"); return 0; }"#,
        );
        firmware.write("tls.ld", "SECTIONS { .tdata : { tls_image = .; *(.tdata) } >FLASH }");
        firmware.run("cc -O1 -c start.c; cc -O1 -fPIC -c main.c");
        firmware.shows("gnu readelf -r main.o", &["TLS_GD32", "TLS_LDM32", "TLS_LDO32", "TLS_IE32", "TLS_LE32", "GOT_BREL"]);
        firmware.boots_as_with_gnu_ld("cc -nostdlib -T board.ld -T tls.ld start.o main.o", "right\n");
    });
}
