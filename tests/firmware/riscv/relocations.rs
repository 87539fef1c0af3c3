//! Each static relocation of the psABI, in a program that checks its own values.

use super::{RV64, on_both};
use relink_testbed::Suite;

const LINK: &str = "cc $RELINK -nostdlib";

const DATA: &str = r#"start
    begin: auipc s0, 0; call nothing; lla a0, small
    finish: auipc s1, 0; sub s1, s1, s0
    .macro holds load, offset, expected
        lla a0, table; \load a0, \offset(a0); same a0, \expected
    .endm
    holds lbu, 0, s1; holds lhu, 2, s1; holds lw, 4, s1; holds lw, 8, s1
    holds lbu, 16, s1; holds lhu, 18, s1; holds lw, 20, s1
    addi a1, s1, 0x40; holds lbu, 24, a1
    addi a1, s1, 0x80; holds lhu, 26, a1
    .macro leads offset
        lla a0, table + \offset; lw a1, 0(a0); add a0, a0, a1
    .endm
    leads 28; points a0, small + 1
    leads 32; points a0, nothing
    leads 36; LOAD a0, 0(a0); points a0, small
    leads 40; points a0, finish
    pass
    nothing: ret
    .data; .globl small; small: .4byte 1
    .macro pair first, second, directive, old=0
        .reloc ., R_RISCV_\first, finish; .reloc ., R_RISCV_\second, begin; \directive \old
    .endm
    .data; .balign 8; table:
    pair ADD8, SUB8, .2byte; pair ADD16, SUB16, .2byte; pair ADD32, SUB32, .4byte; pair ADD64, SUB64, .8byte
    pair SET8, SUB8, .2byte, 0xff; pair SET16, SUB16, .2byte, 0xffff; pair SET32, SUB32, .4byte, -1
    pair SET6, SUB6, .2byte, 0x7f; pair SET_ULEB128, SUB_ULEB128, .2byte, 0x7fff
    .reloc ., R_RISCV_32_PCREL, small + 1; .4byte 0
    .reloc ., R_RISCV_PLT32, nothing; .4byte 0
    .reloc ., R_RISCV_GOT32_PCREL, small; .4byte 0
    .reloc ., R_RISCV_32_PCREL, .text + FINISH; .4byte 0"#;

const THREAD_LOCALS: &str = r#"start; exact tp, block
    .macro reaches name, value
        lui a0, %tprel_hi(\name); add a0, a0, tp, %tprel_add(\name)
        li a1, \value; sw a1, %tprel_lo(\name)(a0); lw a0, %tprel_lo(\name)(a0); equals a0, \value
        la.tls.ie a0, \name; add a0, a0, tp; lw a0, 0(a0); equals a0, \value
        /* What `__tls_get_addr` does. */
        la.tls.gd a0, \name; LOAD a1, 0(a0); equals a1, 1
        LOAD a0, __riscv_xlen / 8(a0); add a0, a0, tp; addi a0, a0, 0x400; lw a0, 0x400(a0); equals a0, \value
        1: auipc a2, %tlsdesc_hi(\name); LOAD a3, %tlsdesc_load_lo(1b)(a2); addi a0, a2, %tlsdesc_add_lo(1b)
        jalr t0, 0(a3), %tlsdesc_call(1b); add a0, a0, tp; lw a0, 0(a0); equals a0, \value
    .endm
    reaches near, 5; reaches far, 6
    lla a0, block; lw a0, 4(a0); equals a0, 5
    pass
    .section .tdata, "awT"; .4byte 0; near: .skip 0x1800; far: .4byte 0"#;

/// It runs above 2 GiB, from where `auipc` cannot reach address zero on RV64.
const ABSENT: &str = r#"start; .weak absent
    lla a0, absent; equals a0, 0
    lla a0, absent + 0x1234; equals a0, 0x1234
    lui a0, %hi(absent); addi a0, a0, %lo(absent); equals a0, 0
    1: auipc a0, %got_pcrel_hi(absent); LOAD a0, %pcrel_lo(1b)(a0); equals a0, 0
    1: auipc a0, %pcrel_hi(pair); lw a1, %pcrel_lo(1b + 4)(a0); equals a1, 2
    pass
    call absent; tail absent; jal absent
    .data; .balign 8; pair: .4byte 1, 2"#;

/// Branches over each distance that has one bit set, forwards and back, onto code that counts the landings.
fn branches() -> String {
    let mut text = String::from("start; li a0, 0; li a1, 0; .option norelax\n");
    let mut landings = 0;
    // The assembler leaves these to the linker only if it is told to.
    for (name, instruction, bits) in [
        ("BRANCH", ".4byte 0x63", 12),
        ("JAL", ".4byte 0x6f", 20),
        ("RVC_BRANCH", ".2byte 0xc181", 8),
        ("RVC_JUMP", ".2byte 0xa001", 11),
    ] {
        let branch = |to: &str| format!(".reloc ., R_RISCV_{name}, {to}; {instruction}");
        for distance in (4..bits).map(|bit| 1 << bit).chain([18, 20, 24]) {
            let (forth, back) = (branch("2f"), branch("1b"));
            text += &format!("1: {forth}; .org 1b + {distance}; 2: addi a0, a0, 1\n");
            text += &format!("tail 2f; 1: addi a0, a0, 1; tail 3f; .org 1b + {distance}; 2: {back}; 3:\n");
            landings += 2;
        }
    }
    format!("{text}equals a0, {landings}; pass")
}

pub fn add(suite: &mut Suite) {
    on_both(suite, "relocations::data", &["clang-22"], |firmware| {
        let clang = firmware.clang();
        firmware.write_checks("a.S", DATA).run(&format!(
            "{clang} -DFINISH=0 -c a.S; {clang} -DFINISH=0x$(gnu nm a.o | grep -w finish | cut -d' ' -f1) -c a.S; {LINK} a.o"
        ));
        firmware.passes_checks("a.out");
    });
    on_both(suite, "relocations::thread_locals", &["clang-22"], |firmware| {
        firmware.write_checks("a.S", THREAD_LOCALS).run(&format!("{} -c a.S", firmware.clang()));
        for option in ["--relax", "--no-relax"] {
            firmware.run(&format!("{LINK} a.o -Wl,{option},--defsym,'block=ADDR(.tdata)',-z,norelro"));
            firmware.passes_checks("a.out");
        }
    });
    on_both(suite, "relocations::absent_symbols", &[], |firmware| {
        firmware.write_checks("a.S", ABSENT).run("cc -c a.S");
        for option in ["--relax", "--no-relax"] {
            firmware.run(&format!("{LINK} a.o -Wl,{option},-Ttext=0x90000000"));
            firmware.passes_checks("a.out");
        }
    });
    on_both(suite, "relocations::branches", &[], |firmware| {
        firmware.write_checks("a.S", &branches()).run(&format!("{LINK} a.S"));
        firmware.passes_checks("a.out");
    });
    RV64.test(suite, "riscv::relocations::errors", &["clang-22"], |firmware| {
        for (code, expected) in [
            ("lui a0, %hi(_start)", "-mcmodel=medany"),
            ("jal far", "R_RISCV_JAL against far is out of range"),
            ("call too_far", "R_RISCV_CALL_PLT against too_far is out of range"),
            ("jal odd", "is misaligned"),
            (
                ".reloc ., R_RISCV_PCREL_LO12_I, _start; .4byte 0x13",
                "names no instruction with the high part",
            ),
            (".reloc ., R_RISCV_CALL_PLT, _start; .4byte 0x17", "is damaged"),
            (".reloc ., R_RISCV_ALIGN, 0x7ffe; nop", "is damaged"),
            (
                ".reloc ., R_RISCV_SET_ULEB128, far; .reloc ., R_RISCV_SUB_ULEB128, _start; .2byte 0",
                "too few bytes",
            ),
            (".reloc ., R_RISCV_VENDOR, _start; nop", "is not supported"),
        ] {
            firmware
                .write_checks("a.S", &format!("function _start; {code}"))
                .run(&format!("{} -c a.S", firmware.clang()));
            let symbols = "--defsym=far=0x80100000 --defsym=too_far=0x180000000 --defsym=odd=0x80000001";
            firmware.fails(&format!("ld a.o -Ttext=0x80000000 {symbols}"), &["a.o: relocation", expected]);
        }
    });
}
