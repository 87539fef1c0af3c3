//! Which instructions are chosen, and what else has to follow when code shrinks.

use super::{RV32, on_both};
use crate::board::Firmware;
use relink_testbed::Suite;

const LINK: &str = "cc $RELINK -nostdlib";

/// Each function is one sequence. `big` is too far from `gp`, and `local` is thread-local.
const FORMS: &str = r#"start
    pass
    .macro sequence name, first, second=, third=
        function \name
        \first; \second; \third
        end \name
    .endm
    sequence near_call, "call _start"
    sequence near_tail, "tail _start"
    sequence other_link, "call t0, _start"
    sequence absolute, "lui a0, %hi(small)", "sw a1, %lo(small)(a0)"
    sequence relative, "lw a0, small"
    sequence zero_page, "lui a0, %hi(port)", "lw a0, %lo(port)(a0)"
    sequence relative_zero_page, "lla a0, port"
    sequence short_high, "lui a0, %hi(big)", "lw a0, %lo(big)(a0)"
    sequence into_sp, "lui sp, %hi(big)", "addi sp, sp, %lo(big)"
    sequence sets_gp, "lla gp, __global_pointer$"
    sequence thread, "lui a0, %tprel_hi(local)", "add a0, a0, tp, %tprel_add(local)", "lw a0, %tprel_lo(local)(a0)"
    .section .sdata, "aw"; small: .4byte 1
    .section .tbss, "awT", @nobits; local: .skip 4
    .bss; .skip 0x2000; big: .skip 4"#;

fn forms(firmware: &Firmware) {
    firmware.write_checks("a.S", FORMS).run("cc -c a.S");
    let check = |options: &str, expected: &[(&str, &str)]| {
        firmware.run(&format!("{LINK} a.o -Wl,--defsym=port=0x7fc {options}"));
        for (function, instructions) in expected {
            assert_eq!(
                firmware.instructions("a.out", function),
                *instructions,
                "{function} with `{options}`"
            );
        }
    };
    let relaxed = [
        ("near_call", if firmware.bits() == 32 { "c.jal" } else { "jal" }),
        ("near_tail", "c.j"),
        ("other_link", "jal"),
        ("absolute", "sw"),
        ("relative", "lw"),
        ("zero_page", "lw"),
        ("relative_zero_page", "addi"),
        ("short_high", "c.lui lw"),
        ("into_sp", "lui addi"),
        ("sets_gp", "auipc addi"),
        ("thread", "lw"),
    ];
    check("-Wl,--emit-relocs", &relaxed);
    firmware.shows(
        "gnu objdump -dr a.out | grep -A5 '<near_tail>:\\|<relative>:'",
        &["R_RISCV_RVC_JUMP\t_start", "R_RISCV_GPREL_I\tsmall"],
    );
    check("-Wl,--no-relax-gp", &[("absolute", "c.lui sw"), ("relative", "auipc lw"), ("zero_page", "lw")]);
    check(
        "-Wl,--no-relax",
        &[("near_tail", "auipc jalr"), ("zero_page", "lui lw"), ("thread", "lui add lw")],
    );
}

/// A script puts `f` at each end of each form's reach, and just beyond.
fn limits(firmware: &Firmware) {
    let source = ".section .a, \"ax\"; function _start; tail f; end _start\n.section .b, \"ax\"; f: pass";
    firmware.write_checks("a.S", source).run("cc -c a.S");
    for (distance, expected) in [
        (2046, "c.j"),
        (2048, "jal"),
        (-2048, "c.j"),
        (-2050, "jal"),
        (0xffffe, "jal"),
        (0x100000, "auipc jalr"),
        (-0x100000, "jal"),
        (-0x100002, "auipc jalr"),
    ] {
        let mut sections = [(0x400000, ".a"), (0x400000 + distance, ".b")];
        sections.sort();
        let statements =
            sections.map(|(address, name)| format!("{name} {address} : {{ *({name}) }}")).join("\n");
        firmware.write("a.ld", format!("SECTIONS {{ {statements} }}")).run(&format!("{LINK} -T a.ld a.o"));
        assert_eq!(firmware.instructions("a.out", "_start"), expected, "at {distance}");
        firmware.passes_checks("a.out");
    }
}

pub fn add(suite: &mut Suite) {
    on_both(suite, "relaxation::forms", &[], forms);
    RV32.test(suite, "riscv::relaxation::limits", &["qemu-riscv32"], limits);
    RV32.test(suite, "riscv::relaxation::a_chain_of_growth_ends", &["qemu-riscv32"], |firmware| {
        // Each jump reaches its fixed target only while the code before it is long, and the script moves all of them
        // back if `_start` is short.
        let jumps: String = (0..200).map(|index| format!("tail target + {}\n", 2 * index)).collect();
        let source = format!(
            "function _start; tail far\nafter: {jumps}\n.globl after\n.section .b, \"ax\"; far: pass"
        );
        firmware.write_checks("a.S", &source).write(
            "a.ld",
            "SECTIONS { .text 0x10000 : { *(.text) } target = 0x10802;
            .b after - _start == 2 ? 0x20000 : 0x10700 : { *(.b) } }",
        );
        firmware.run(&format!("{LINK} -T a.ld a.S"));
        firmware.passes_checks("a.out");
    });
    RV32.test(suite, "riscv::relaxation::gp_is_used_only_if_it_is_set", &[], |firmware| {
        let source = "function _start; lw a0, small; end _start\n.data; small: .4byte 1";
        firmware.write_checks("a.S", source).write_checks("start.S", "exact gp, __global_pointer$");
        firmware.write("shadow.s", ".attribute 16, 2").run("cc -c a.S start.S shadow.s");
        let set = "-Wl,--defsym,'__global_pointer$=ADDR(.data)'";
        for (arguments, expected) in [
            (set, "auipc lw"),
            (&format!("{set} -Wl,--relax-gp"), "lw"),
            ("start.o", "lw"),
            ("start.o shadow.o", "auipc lw"),
        ] {
            firmware.run(&format!("{LINK} a.o {arguments}"));
            assert_eq!(firmware.instructions("a.out", "_start"), expected, "{arguments}");
        }
    });
    RV32.test(suite, "riscv::relaxation::scripts_and_the_map_see_the_final_sizes", &[], |firmware| {
        let source = format!("function _start\n{}function last; ret; end _start", "call last\n".repeat(20));
        firmware.write_checks("a.S", &source).write(
            "a.ld",
            "MEMORY { flash : ORIGIN = 0, LENGTH = 64 }
            SECTIONS { .text : { *(.text) . = 48; LONG(last) } >flash }
            ASSERT(last == 40, \"last has not moved\")",
        );
        let script = format!(
            "cc -c a.S; {LINK} -T a.ld a.o -Wl,-Map=map; gnu nm -S a.out; gnu objdump -s a.out; cat map"
        );
        firmware
            .shows(&script, &["00000000 0000002a T _start", "00000028 T last", "0030 28000000", "0x2a a.o"]);
        firmware.fails(&format!("{LINK} -T a.ld a.o -Wl,--no-relax"), &["a.ld"]);
    });
    RV32.test(suite, "riscv::relaxation::small_data_follows_an_empty_data_section", &[], |firmware| {
        firmware.write("a.c", "int set = 1, clear; extern char __bss_start[], _end[]; char *const _start[] = {__bss_start, _end};");
        let script = format!("{LINK} -msmall-data-limit=4 a.c -Wl,-Ttext=0x1000,-Tdata=0x20000000; gnu nm a.out");
        firmware.shows(&script, &["20000000 D set", "20000004 B clear", " __bss_start", "20000008 B _end"]);
    });
    on_both(suite, "relaxation::padding", &[], |firmware| {
        // The assembler leaves too little padding after `norvc`, and none before the start of a section.
        let source = "start; tail 1f
            1: .option norvc; .balign 8; auipc a0, 0; andi a0, a0, 7; equals a0, 0
            .option rvc; tail 1f
            1: .balign 64; auipc a0, 0; andi a0, a0, 63; equals a0, 0
            lla a0, handler; andi a0, a0, 31; equals a0, 0; call last";
        let handler = ".option norelax; .balign 32; function handler; function last; pass";
        firmware.write_checks("a.S", source).write_checks("b.S", handler).write("odd.s", "nop");
        firmware.write("a.ld", "SECTIONS { .text 0x10000 : SUBALIGN(2) { odd.o(.text) a.o(.text) } .b : { *(.text) } __global_pointer$ = .; }");
        firmware.run("cc -c a.S b.S odd.s; ld -r a.o b.o -o both.o");
        for arguments in ["a.o b.o", "a.o b.o -Wl,--no-relax", "-T a.ld odd.o a.o b.o", "both.o"] {
            firmware.run(&format!("{LINK} {arguments}"));
            firmware.passes_checks("a.out");
        }
        firmware.write("join.ld", "SECTIONS { .text : { *(.text) } }");
        firmware.fails("ld -r -T join.ld a.o b.o", &["b.o: -r cannot keep section .text aligned"]);
    });
    on_both(suite, "relaxation::folding_and_collection", &[], |firmware| {
        let function = |name: &str| {
            format!(
                ".section .text.{name}, \"ax\"; function {name}; lw a0, small; tail 1f\n1:\n.globl in_{name}; in_{name}: ret; end {name}\n"
            )
        };
        let source =
            "start; call one; equals a0, 7; call two; equals a0, 7; li a0, 5; call in_two; equals a0, 5; pass
            .data; .globl small; small: .4byte 7\n";
        firmware.write_checks("a.S", &[source.into(), function("one"), function("unused")].concat());
        firmware.write_checks("b.S", &function("two"));
        let symbols = firmware.run(&format!("{LINK} a.S b.S -Wl,--icf=safe,--gc-sections; gnu nm -S a.out"));
        firmware.passes_checks("a.out");
        let line = |name: &str| symbols.lines().find_map(|line| line.strip_suffix(&format!(" T {name}")));
        assert_eq!((line("one"), line("in_one"), line("unused")), (line("two"), line("in_two"), None));
        assert!(line("two").unwrap().ends_with("0008"), "{symbols}");
    });
}
