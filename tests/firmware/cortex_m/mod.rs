//! Cortex-M.

mod attributes;
mod relocations;
mod thunks;
mod toolchains;
mod trust_zone;
mod unwinding;

use crate::board::{Board, Firmware};
use relink_testbed::Suite;

const fn board(flags: &'static str, qemu: &'static str) -> Board {
    Board { triple: "arm-none-eabi", flags, qemu }
}

/// An STM32F405, whose flash is too far from its RAM for a branch.
pub const M4: Board = board("-mcpu=cortex-m4", "qemu-system-arm -M netduinoplus2");
const M0: Board = board("-mcpu=cortex-m0", "qemu-system-arm -M microbit");
/// Its flash is at zero, and it has RAM wherever the default layout needs some.
const M3: Board = board("-mcpu=cortex-m3", "qemu-system-arm -M mps2-an385");

/// Writes `board.ld`, `start.c` and `board.h`.
pub fn write_support(firmware: &Firmware) {
    let flash = if firmware.board.qemu == M4.qemu { "0x08000000" } else { "0" };
    firmware.write("board.ld", include_str!("board.ld").replace("FLASH_START", flash));
    firmware.write("start.c", include_str!("start.c")).write("board.h", include_str!("board.h"));
}

/// What every assembly file starts with. `function NAME` starts a global Thumb function.
const THUMB: &str = r".syntax unified; .thumb
    .macro function name; .globl \name; .type \name, %function; \name:; .endm
";

pub fn add(suite: &mut Suite) {
    attributes::add(suite);
    relocations::add(suite);
    thunks::add(suite);
    toolchains::add(suite);
    trust_zone::add(suite);
    unwinding::add(suite);
    for (name, board) in [("v6_m", M0), ("v7_m", M4)] {
        board.test(suite, &format!("cortex_m::boots::{name}"), &[], |firmware| {
            write_support(firmware);
            firmware.write(
                "main.c",
                r#"#include "board.h"
                const char *greeting = "data\n";
                int zero;
                void absent(void) __attribute__((weak));
                __attribute__((constructor)) static void first(void) { say("constructor\n"); }
                int main(void) { absent(); say(greeting); return zero; }"#,
            );
            firmware.run("cc -Os -g -c start.c main.c; gnu ar rc libmain.a main.o");
            firmware
                .boots_as_with_gnu_ld("cc -nostdlib -T board.ld start.o libmain.a", "constructor\ndata\n");
        });
    }
}
