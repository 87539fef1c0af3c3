//! Range thunks and the Cortex-A53's errata. These run whatever the host is.

use crate::aarch64_relocations::EXIT;
use crate::harness::*;

/// Two sections, the second at `address`.
fn apart(address: u64) -> String {
    format!("SECTIONS {{ . = 0x400000; .text : {{ *(.text*) }} .far {address:#x} : {{ *(.far*) }} }}")
}

/// Calls a global and a local function in `.far`, which come back by a call and by a jump.
fn calls_far(landing_pad: &str) -> String {
    format!(
        r#".globl _start, global, near
        _start: {landing_pad}; mov x0, 7; bl global; bl global; bl local; {EXIT}
        near: sub x0, x0, 1; ret
        .section .far, "ax"
        global: {landing_pad}; sub x0, x0, 1; b near
        local: mov x9, x30; sub x0, x0, 2; bl near; ret x9"#
    )
}

const HAS_BTI: &str = r#"
    .section .note.gnu.property, "a"; .balign 8; .word 4, 16, 5; .asciz "GNU"; .word 0xc0000000, 4, 1, 0"#;

/// Erratum 843419's sequence, which adds `one` to x0.
const SEQUENCE: &str = "adrp x1, one; str xzr, [sp, -8]; ldr x2, [x1, :lo12:one]; add x0, x0, x2";
const LONG_SEQUENCE: &str = "adrp x1, one; ldr x3, [sp]; nop; ldr x2, [x1, :lo12:one]; add x0, x0, x2";
const ONE: &str = ".data; .balign 8; .globl one; one: .quad 1";

fn words(case: &Case, section: &str) -> (u64, Vec<u32>) {
    let section = case.elf("a.out").section(section);
    (section.address, section.data.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
}

fn is_jump(word: u32) -> bool {
    word >> 26 == 0b101
}

/// How many of the sequences above are whole, and start in the last two words of a page.
fn exposed_sequences(case: &Case) -> usize {
    let (address, words) = words(case, ".text");
    let is_exposed = |(index, [first, _, third, fourth]): &(usize, &[u32; 4])| {
        (address + 4 * *index as u64) % 4096 >= 4088
            && first & 0x9f00_001f == 0x9000_0001
            && !is_jump(*third)
            && !is_jump(*fourth)
    };
    words.array_windows().enumerate().filter(is_exposed).count()
}

/// Links `a.out` for updates, which must take the path `mode`, and runs it.
#[track_caller]
fn relink(case: &Case, inputs: &str, mode: Mode) {
    case.run(&format!(
        "RELINK_LOG=log ld --incremental --verify-update --fix-cortex-a53-843419 {inputs}; run ./a.out"
    ));
    case.assert_linked(&[mode]);
}

fn add_updates(cases: &mut Cases) {
    cases.on("aarch64").unlike(&["bfd", "lld"]).add("updates_avoid_erratum_843419", |case| {
        case.write("main.s", format!(".globl _start; _start: bl f; {EXIT}; {ONE}")).run("cc -c main.s");
        // Each edit would put the sequence at the end of a page if the function stayed where it is.
        let edit = |before: u64, size: u64, mode| {
            let nops = |bytes: u64| format!(".fill {}, 4, 0xd503201f", bytes / 4);
            let code = format!(
                ".globl f; f: mov x0, -1; {}; {SEQUENCE}; {}; ret",
                nops(before),
                nops(size - before)
            );
            case.write("f.s", code).run("cc -c f.s");
            relink(case, "main.o f.o", mode);
        };
        edit(0, 8192, FIRST_LINK);
        for (end, size) in [(4088, 8192), (4092, 8192), (4088, 8256), (4092, 8128)] {
            let old = case.elf("a.out").symbol("f");
            edit((end + 4096 - 4 - old % 4096) % 4096, size, Update);
            assert_eq!(exposed_sequences(case), 0);
            assert_ne!(case.elf("a.out").symbol("f"), old);
        }
    });
    cases.on("aarch64").unlike(&["bfd", "lld"]).add("an_output_with_veneers_outside_text_is_plain", |case| {
        case.write("main.s", format!(".globl _start; _start: bl f; {EXIT}; {ONE}")).run("cc -c main.s");
        let edit = |offset: u64, mode| {
            let code =
                format!(".balign 4096; f: mov x0, -1; b 1f; .org {offset}; 1: {SEQUENCE}; ret; .org 8192");
            case.write("f.s", format!(r#".section steps, "ax"; .globl f; {code}"#)).run("cc -c f.s");
            relink(case, "main.o f.o", mode);
        };
        edit(4000, FIRST_LINK);
        edit(4088, Full("code that needs erratum veneers outside .text cannot be updated"));
        // The state of the first link is still there.
        edit(4000, Unchanged);
        edit(4004, Update);
    });
    cases.on("aarch64").unlike(&["bfd", "lld"]).add("only_an_update_would_need_a_veneer", |case| {
        // An array's entries cannot be moved apart, so an update leaves `f` where it is. A full link moves the whole
        // section, since the code before it has grown.
        let edit = |offset: u64, growth: u64, mode| {
            case.write("main.s", format!(".globl _start; _start: bl f; {EXIT}; .zero {growth}; {ONE}"));
            let code = format!("f: mov x0, -1; b 1f; .org {offset}; 1: {SEQUENCE}; ret; .org 8192");
            case.write("f.s", format!(r#".section steps, "ax"; .globl f; {code}"#)).run("cc -c main.s f.s");
            relink(case, "main.o f.o", mode);
        };
        edit(8, 4, FIRST_LINK);
        let offset = 8 + (4096 + 4080 - case.elf("a.out").symbol("f") % 4096) % 4096;
        edit(offset, 1024, Full("the changed code would need an erratum veneer"));
        edit(offset, 1028, Update);
    });
    cases.on("aarch64").unlike(&["bfd", "lld"]).add("an_output_with_thunks_far_from_text_is_plain", |case| {
        case.write("a.s", calls_far("nop")).run("cc -c a.s");
        for _ in 0..2 {
            let mode = Full("code that needs range thunks far from .text cannot be updated");
            relink(case, "a.o --section-start=.far=0x40000000", mode);
        }
    });
}

pub fn add(cases: &mut Cases) {
    add_updates(cases);
    cases.on("aarch64").add("thunks_join_distant_sections", |case| {
        case.write("a.s", calls_far("nop")).run("cc -c a.s");
        for address in [0x840_0000 - 0x10, 0x840_0010, 0x4000_0000, 0x3_0000_0000] {
            case.write("s.ld", apart(address)).run("ld -T s.ld a.o; run ./a.out");
        }
        if is_relink() {
            case.fails("ld -T s.ld a.o --pic-veneer", &["CALL26", "out of range"]);
        }
    });
    cases.on("aarch64").unlike(&["bfd"]).add("thunks_keep_to_landing_pads", |case| {
        case.write("a.s", calls_far("bti c") + HAS_BTI).write("s.ld", apart(0x4000_0000));
        case.shows("cc -c a.s; ld -T s.ld a.o; run ./a.out; readelf -lW a.out", &["GNU_PROPERTY"]);
    });
    cases.on("aarch64").unlike(&["bfd", "lld"]).add("thunks_reach_absolute_addresses", |case| {
        case.write("a.s", ".globl _start\n_start: bl rom; .word 0").run("cc -c a.s");
        case.shows("ld a.o --defsym=rom=0x70000120; $triple-objdump -D a.out", &["x16, 70000000", "#0x120"]);
        case.if_plain("a shared island is in no file, and so has no symbols", || {
            case.shows("$triple-objdump -d a.out", &["<__range_thunks>:", "x16, 70000000"]);
        });
    });
    cases.on("aarch64").add("thunks_in_a_large_program", |case| {
        case.write("gap.s", ".text; .space 45 << 20");
        case.write(
            "a.c",
            "int far(void); int near(void) { return 40; } int main(void) { return far() != 42; }",
        );
        case.write(
            "b.c",
            "int near(void), puts(const char *); int far(void) { puts(\"far\"); return near() + 2; }",
        );
        assert_eq!(case.run("cc -c gap.s; cc a.c gap.o gap.o gap.o b.c; run ./a.out"), "far\n");
    });
    cases.on("aarch64").add("code_runs_on_past_its_thunks", |case| {
        case.write(
            "a.s",
            format!(
                r#".section .text.1, "ax"; .globl _start; _start: mov x0, 1; bl far
                .section .text.2, "ax"; {EXIT}
                .section .far, "ax"; far: mov x0, 0; ret"#
            ),
        );
        case.write("s.ld", apart(0x4000_0000)).run("cc -c a.s; ld -T s.ld a.o; run ./a.out");
    });

    // Aligned to pages, these cannot move.
    cases.on("aarch64").add("erratum_843419_gets_veneers", |case| {
        case.write(
            "a.s",
            format!(
                ".globl _start; .balign 4096; _start: mov x0, -2; b 1f
                .org 4088; 1: {SEQUENCE}; b 2f
                .org 8188; 2: {LONG_SEQUENCE}; {EXIT}; {ONE}"
            ),
        );
        case.run("cc -c a.s; ld a.o");
        assert_eq!(exposed_sequences(case), 2);
        // Far enough for the sequences to need `adrp`.
        case.run("ld --fix-cortex-a53-843419 -Tdata=0x1000000 a.o; run ./a.out");
        assert_eq!(exposed_sequences(case), 0);
    });
    cases.on("aarch64").unlike(&["bfd", "lld"]).add("erratum_843419_is_avoided_by_moving_sections", |case| {
        // Five words each, so that they come to every place in a page.
        let functions: String =
            (0..1100).map(|n| format!(".section .text.{n}, \"ax\"; f{n}: {SEQUENCE}; ret\n")).collect();
        let calls: String = (0..1100).map(|n| format!("bl f{n}\n")).collect();
        case.write("a.s", format!(".globl _start; _start: mov x0, -1100\n{calls}{EXIT}\n{functions}{ONE}"));
        case.run("cc -c a.s; ld a.o");
        case.if_plain("the room between functions can keep every sequence off the end of a page", || {
            assert!(exposed_sequences(case) > 0);
        });
        case.run("ld --fix-cortex-a53-843419 a.o; run ./a.out");
        assert_eq!(exposed_sequences(case), 0);
        assert!(!words(case, ".text").1.into_iter().any(is_jump));
    });
    cases.on("aarch64").add("data_that_looks_like_an_erratum_is_left_alone", |case| {
        let data = [0x9000_0001, 0xf81f_83ff, 0xf940_0022, 0x9b03_1040];
        let text = data.map(|word: u32| word.to_string()).join(",");
        case.write("a.s", format!(".globl _start; .balign 4096; _start: nop; .org 4088; .word {text}"));
        let more = if is_relink() { "--fix-cortex-a53-835769" } else { "" };
        case.run(&format!("cc -c a.s; ld --fix-cortex-a53-843419 {more} a.o"));
        assert_eq!(words(case, ".text").1[1022..1026], data);
    });
    cases.on("aarch64").unlike(&["lld"]).add("erratum_835769_gets_veneers", |case| {
        case.write(
            "a.s",
            format!(
                ".globl _start; _start: mov x1, 3; mov x0, -21; str x1, [sp, -16]!
                madd x0, x1, x1, x0
                ldr x2, [sp]; madd x0, x2, x1, x0
                ldr x3, [sp]; mul x4, x1, x1
                add x0, x0, 3; {EXIT}"
            ),
        );
        case.run("cc -c a.s; ld --fix-cortex-a53-835769 a.o; run ./a.out");
        let (address, words) = words(case, ".text");
        let code = &words[(case.elf("a.out").symbol("_start") - address) as usize / 4..];
        // The second waits for its load, and the third adds nothing.
        assert_eq!([3, 5, 7].map(|index| is_jump(code[index])), [true, false, false]);
    });
}
