//! `.riscv.attributes` and `e_flags`.

use super::RV32;
use relink_testbed::Suite;

pub fn add(suite: &mut Suite) {
    RV32.test(suite, "riscv::attributes::are_merged", &[], |firmware| {
        firmware.write("a.s", ".attribute stack_align, 16\n.attribute 14, 2\n.globl _start\n_start: nop");
        firmware.write("b.s", ".attribute unaligned_access, 1\n.attribute 14, 3\nnop").write("blob", "data");
        firmware.run("cc -march=rv32im_zbb -c a.s; cc -march=rv32iac_zicsr -c b.s; gnu objcopy -I binary -O elf32-littleriscv blob c.o");
        let show = "gnu readelf -hA a.out | grep 'Flags\\|Tag_'";
        let expected = firmware.run(&format!("ld a.o b.o c.o; {show}"));
        let isa = "\"rv32i2p1_m2p0_a2p1_c2p0_zicsr2p0_zmmul1p0_zbb1p0\"";
        firmware.shows(show, &["0x1, RVC, soft-float", isa, "16-bytes", "Unaligned access", "14: 3"]);
        firmware.shows("gnu readelf -l a.out", &["RISCV_ATTRIBUT", ".riscv.attributes"]);
        assert_eq!(firmware.run(&format!("ld -r b.o a.o -o both.o; ld both.o; {show}")), expected);
    });
    RV32.test(suite, "riscv::attributes::mismatches", &[], |firmware| {
        firmware.write("a.s", ".attribute stack_align, 16\n.attribute 14, 1\n.globl _start\n_start: nop");
        firmware.run("cc -march=rv32if -c a.s");
        for (flags, attribute, expected) in [
            (
                "-march=rv32if -mabi=ilp32f",
                "",
                "b.o: it uses the single-float ABI, but a.o uses the soft-float ABI",
            ),
            ("-march=rv32e -mabi=ilp32e", "", "b.o: it uses the ABI for 16 registers (RVE)"),
            (
                "-march=rv64i -mabi=lp64",
                "",
                "b.o: it is for another CPU (ELF machine 243, 64-bit), not for RV32",
            ),
            ("-march=rv32i_zfinx", "", "f in a.o, zfinx in b.o"),
            ("", ".attribute stack_align, 4", "a stack alignment of 4 bytes"),
            ("", ".attribute 14, 3", "the atomics ABI A7, but a.o uses the atomics ABI A6C"),
            ("", ".attribute 16, 3", "x3 as a temporary"),
            ("", ".attribute 18, 1", "b.o: its attribute 18 is not supported"),
        ] {
            firmware.write("b.s", format!("{attribute}\nnop"));
            firmware.fails(&format!("cc {flags} -c b.s; ld a.o b.o"), &[expected]);
        }
        firmware
            .write("b.s", "nop")
            .run("cc -march=rv32if -mabi=ilp32f -c b.s; ld a.o b.o --no-warn-mismatch");
    });
}
