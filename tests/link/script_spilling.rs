//! `--enable-non-contiguous-regions`: sections that move on to another memory region.

use crate::harness::*;

const MEMORY: &str =
    "MEMORY { A : o = 0x1000, l = 0x14  B : o = 0x2000, l = 0x40  C : o = 0x3000, l = 0x40 }";
const THREE: &str = "a : { *(.data.*) end = .; } >A  b : { *(.data.*) } >B  c : { *(.data.*) } >C";
const LINK: &str = "ld -e 0 -T s.ld a.o --enable-non-contiguous-regions";

/// Makes the sections `.data.0`, `.data.1` and so on, each with a symbol `dN`.
fn write(case: &Case, sizes: &[u32], sections: &str) {
    let section =
        |(size, number)| format!(".section .data.{number},\"aw\"\nd{number}: .fill {size}, 1, {number}\n");
    case.write("a.s", sizes.iter().zip(0..).map(section).collect::<String>());
    case.write("s.ld", format!("{MEMORY} SECTIONS {{ {sections} }}")).run("cc -c a.s");
}

fn addresses<const N: usize>(case: &Case, sizes: [u32; N], sections: &str) -> [u64; N] {
    write(case, &sizes, sections);
    case.run(LINK);
    std::array::from_fn(|number| case.elf("a.out").symbol(&format!("d{number}")))
}

pub fn add(cases: &mut Cases) {
    cases.add("sections_move_on_in_their_order", |case| {
        assert_eq!(addresses(case, [0x14, 1], THREE), [0x1000, 0x2000]);
        assert_eq!(addresses(case, [8, 16, 4, 0x38, 4], THREE), [0x1000, 0x2000, 0x2010, 0x3000, 0x3038]);
        let output = case.elf("a.out");
        assert_eq!(
            (output.symbol("end"), output.section("b").data),
            (0x1008, [&[1; 16][..], &[2; 4]].concat())
        );
        case.fails("ld -e 0 -T s.ld a.o", &["fit"]);
    });
    cases.unlike(&["bfd"]).add("sections_make_room_for_what_cannot_move", |case| {
        let sections = "a : { *(.data.[01]) *(.data.2) } >A  b : { *(.data.[01]) } >B";
        assert_eq!(addresses(case, [8, 8, 8], sections), [0x1000, 0x2000, 0x1008]);
        let sections = "b : { *(.data.*) } >B AT>A  c : { *(.data.*) } >C";
        assert_eq!(addresses(case, [16, 8], sections), [0x2000, 0x3000]);
    });
    cases.unlike(&["bfd", "lld"]).add("a_section_that_fits_nowhere_is_never_dropped", |case| {
        write(case, &[8, 0x50], THREE);
        case.fails(LINK, &["will not fit in region C"]);
        write(case, &[8, 16], "a : { *(.data.*) } >A  /DISCARD/ : { *(.data.*) }");
        case.fails(LINK, &["will not fit in region A"]);
    });
    cases.unlike(&["lld"]).add("warnings_name_what_has_moved", |case| {
        write(case, &[8, 16], THREE);
        case.shows(LINK, &["!warning"]);
        case.shows(
            &format!("{LINK} --enable-non-contiguous-regions-warnings"),
            &["warning", ".data.1", "!.data.0"],
        );
    });
    cases.unlike(&["bfd", "lld"]).add("common_symbols_move_too", |case| {
        write(case, &[16], "a : { *(.data.* COMMON) } >A  b : { *(COMMON) } >B");
        case.write("b.s", ".comm block, 32, 8\n").run(&format!("cc -c b.s; {LINK} b.o"));
        assert_eq!(case.elf("a.out").symbol("block"), 0x2000);
    });
    cases.on("aarch64").unlike(&["lld"]).add("code_that_moves_far_gets_thunks", |case| {
        case.write(
            "a.s",
            ".section .text.a,\"ax\"\n.globl _start\n_start: bl far\nmov x8, 93\nsvc 0
            .section .text.b,\"ax\"\n.zero 0x100\nfar: mov x0, 0\nret\n",
        );
        case.write(
            "s.ld",
            "MEMORY { A : o = 0x400000, l = 0x100  B : o = 0x20000000, l = 4K }
            SECTIONS { .near : { *(.text*) } >A  .far : { *(.text*) } >B }",
        );
        case.run("cc -c a.s; ld -T s.ld a.o --enable-non-contiguous-regions; run ./a.out");
        assert_eq!(case.elf("a.out").symbol("far"), 0x20000100);
    });
}
