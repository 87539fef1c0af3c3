//! A secure and a non-secure program, and the import library between them.

use super::{THUMB, board, write_support};
use crate::board::Board;
use relink_testbed::Suite;

const M33: Board = board("-mcpu=cortex-m33", "qemu-system-arm -M mps2-an505");

/// Gives the memory from 2 MiB to 4 MiB to the non-secure program, and calls that.
const SECURE: &str = r#"#include <arm_cmse.h>
    #include "board.h"
    #define ENTRY __attribute__((cmse_nonsecure_entry))
    #define WORD(address) (*(volatile unsigned *)(address))
    typedef int __attribute__((cmse_nonsecure_call)) outside(void);
    ENTRY int twice(int x) { return 2 * x; }
    ENTRY void greet(void) { say(cmse_nonsecure_caller() ? "called from outside\n" : "called from inside\n"); }
    static void attribute(int region, unsigned start, unsigned limit) {
        WORD(0xe000edd8) = region, WORD(0xe000eddc) = start, WORD(0xe000ede0) = limit;
    }
    int main(void) {
        unsigned span = 32 << (WORD(0x58007014) + 5);
        for (unsigned address = 0x200000; address < 0x400000; address += span)
            WORD(0x58007018) = address / span, WORD(0x5800701c) = ~0u;
        attribute(0, 0x200000, 0x3fffe1);
        attribute(1, 0x10100000, 0x10100003);
        WORD(0x50080014) = 1, WORD(0xe000edd0) = 1;
        __asm__ volatile("msr msp_ns, %0; dsb; isb" : : "r"(0x400000));
        return ((outside *)0x200000)() != 42;
    }"#;

const NON_SECURE: &str =
    "int twice(int); void greet(void); int _start(void) { greet(); return twice(20) + 2; }";

pub fn add(suite: &mut Suite) {
    M33.test(suite, "cortex_m::trust_zone::a_pair_boots", &[], |firmware| {
        write_support(firmware);
        firmware.write("secure.c", SECURE).write("outside.c", NON_SECURE);
        firmware.run(
            "sed -i 's/ORIGIN = 0,/ORIGIN = 0x10000000,/; s/0x20000000/0x38000000/' board.ld
            cc -Os -mcmse -ffunction-sections -c start.c secure.c; cc -Os -c outside.c; gnu ar rc libsecure.a secure.o",
        );
        for (linker, name) in [("", "gnu"), ("$RELINK", "own")] {
            let said = firmware.run(&format!(
                "cc {linker} -nostdlib -T board.ld start.o libsecure.a -lgcc -o secure.{name} \
                    -Wl,--gc-sections,--section-start=.gnu.sgstubs=0x10100000,--cmse-implib,--out-implib=gateways.o
                cc {linker} -nostdlib -Ttext=0x200000 outside.o gateways.o -o outside.{name}
                boot secure.{name} -device loader,file=outside.{name}"
            ));
            assert_eq!(said, "called from outside\n", "{name}");
        }
        for image in ["secure", "outside"] {
            firmware.assert_no_larger(&format!("{image}.own"), &format!("{image}.gnu"));
        }
    });
    M33.test(suite, "cortex_m::trust_zone::gateways_keep_their_addresses", &[], |firmware| {
        let assemble = |names: &str| {
            let entries = format!(".irp name, {names}; function \\name; function __acle_se_\\name; bxns lr; .size \\name, 2; .size __acle_se_\\name, 2; .endr");
            firmware.write("a.s", format!("{THUMB}{entries}\n")).run("cc -c a.s");
        };
        let link = "ld -e 0 a.o --cmse-implib --section-start=.gnu.sgstubs=0x1000";
        assemble("b, c, d");
        let first = firmware.run(&format!("{link} --out-implib=first.o; gnu nm first.o"));
        assert_eq!(first, "00001000 A b\n00001008 A c\n00001010 A d\n");
        assemble("a, d, b");
        let second = format!("{link} --in-implib=first.o --out-implib=second.o 2>&1; gnu nm second.o");
        firmware.shows(&second, &["c is no longer an entry function", "00001018 A a\n00001000 A b\n00001010 A d\n"]);
        // GNU ld accepts the library too.
        firmware.run(&format!("gnu {link} --in-implib=second.o --out-implib=third.o"));
        let moved = "ld -e 0 a.o --in-implib=second.o --section-start=.gnu.sgstubs=0x2000";
        firmware.fails(moved, &["the gateway of b has moved from 0x1001 to 0x2001"]);
        firmware.fails("ld -e 0 a.o", &["the secure gateways in .gnu.sgstubs have no address"]);
    });
}
