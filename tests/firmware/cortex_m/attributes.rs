//! `.ARM.attributes` and `e_flags`.

use super::M4;
use relink_testbed::Suite;

const HARD: &str = "-mfloat-abi=hard -mfpu=fpv4-sp-d16";

pub fn add(suite: &mut Suite) {
    M4.test(suite, "cortex_m::attributes::are_merged_as_by_gnu_ld", &[], |firmware| {
        firmware.write("a.c", "float NAME(float x) { return x; }");
        let hard = [format!("-mcpu=cortex-m4 {HARD}"), "-mcpu=cortex-m7 -mfloat-abi=hard".into()];
        let pairs = [
            ["-mcpu=cortex-m0", "-mcpu=cortex-m3"],
            ["-mcpu=cortex-m33", "-mcpu=cortex-m23"],
            [&hard[0], &hard[1]],
        ];
        for [first, second] in pairs {
            firmware.run(&format!(
                "gnu gcc -c a.c {first} -DNAME=_start -o a.o; gnu gcc -c a.c {second} -DNAME=f -o b.o
                ld a.o b.o -o own; gnu ld a.o b.o -o peer"
            ));
            let describe = |file| firmware.run(&format!("gnu readelf -hA {file} | grep -E 'Flags|Tag_'"));
            assert_eq!(describe("own"), describe("peer"), "{first} and {second}");
        }
    });
    M4.test(suite, "cortex_m::attributes::float_abis_must_agree", &[], |firmware| {
        firmware.write("a.c", "float NAME(float x) { return x; }").write("plain.s", ".data; .word 1");
        firmware.run(&format!(
            "cc -c a.c {HARD} -DNAME=_start -o hard.o; cc -c a.c -DNAME=f -o soft.o; cc -c plain.s"
        ));
        let said =
            ["hard.o and soft.o have different float ABIs", "soft.o passes floats in integer registers"];
        firmware.fails("ld plain.o hard.o soft.o", &said);
        firmware.shows("ld plain.o hard.o; gnu readelf -h a.out", &["hard-float ABI"]);
        firmware.run("ld --no-warn-mismatch hard.o soft.o");
    });
    M4.test(suite, "cortex_m::attributes::other_arm_cpus_are_left_to_another_linker", &[], |firmware| {
        firmware.write("a.c", "void _start(void) {}");
        for cpu in ["cortex-a9 -mthumb", "arm7tdmi"] {
            let link = format!("arm-none-eabi-gcc -mcpu={cpu} -nostdlib a.o");
            firmware.run(&format!("gnu gcc -mcpu={cpu} -c a.c"));
            firmware.fails(&format!("{link} $RELINK"), &["a.o: it is not for Cortex-M"]);
            firmware.shows(&format!("relink build -- {link} 2>&1"), &["1 delegated"]);
        }
        // Without -mcpu, the assembler makes code for the Arm instruction set.
        firmware.write("old.s", ".globl f; .type f, %function; f: bx lr");
        let link = "cc -c a.c; gnu as old.s -o old.o; ld a.o old.o 2>&1";
        firmware.shows(link, &["old.o: f is in an instruction set that Cortex-M cannot run"]);
        firmware.write("call.s", ".globl f; .type f, %function; f: b _start");
        firmware.fails("gnu as call.s -o call.o; ld a.o call.o", &["call.o: relocation", "the same -mcpu"]);
    });
}
