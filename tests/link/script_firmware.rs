//! Linker scripts as firmware has them: regions, load addresses, overlays, heaps and stacks.

use crate::harness::*;
use object::elf;

pub const MEMORY: &str = "MEMORY { ROM (rx) : ORIGIN = 0x10000, LENGTH = 64K
    RAM (rw) : ORIGIN = 0x80000, LENGTH = 64K  FAST : ORIGIN = 0x40000, LENGTH = 64K }";

/// Four bytes of code, eight of constants, four of data and 16 of zeroes.
const PARTS: &str = ".globl _start\n.text\n_start: .long 1\n.section .rodata,\"a\"\n.quad 2
    .data\n.long 3\n.bss\n.zero 16\n";

fn write(case: &Case, source: &str, sections: &str) {
    case.write("a.s", source).write("s.ld", format!("{MEMORY}\nSECTIONS {{\n{sections} }}"));
    case.run("cc -c a.s");
}

fn addresses<const N: usize>(case: &Case, arguments: &str, sections: [&str; N]) -> [u64; N] {
    case.run(&format!("ld -T s.ld a.o {arguments}"));
    sections.map(|name| case.elf("a.out").section(name).address)
}

pub fn add(cases: &mut Cases) {
    cases.unlike(&["lld"]).add("text_stays_read_only", |case| {
        let source = format!("{PARTS}.section .init_array,\"aw\"\n.quad _start\n");
        write(case, &source, ".text : { *(.text .rodata .init_array) } >ROM  .data : { *(.data .bss) } >RAM");
        let [text] = addresses(case, "", [".text"]);
        let output = case.elf("a.out");
        assert_eq!(output.section(".text").flags, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        assert_eq!(output.segment_at(text).flags, elf::PF_R | elf::PF_X);
    });
    cases.unlike(&["lld"]).add("the_heap_starts_after_the_orphans", |case| {
        let sections = ".text : { *(.text .rodata) } >ROM  .data : { *(.data) } >RAM  .bss : { *(.bss) } >RAM
            . = ALIGN(8); heap = .; /DISCARD/ : { *(.comment) }";
        write(case, &format!("{PARTS}.section .pool,\"aw\",@nobits\n.zero 0x20\n"), sections);
        assert_eq!(addresses(case, "", [".pool"]), [0x80014]);
        assert_eq!(case.elf("a.out").symbol("heap"), 0x80038);
    });
    cases.unlike(&["bfd", "lld"]).add("no_orphan_displaces_the_vectors", |case| {
        write(case, PARTS, ".vectors : { KEEP(*(.rodata)) } >ROM  .data : { *(.data .bss) } >RAM");
        assert_eq!(addresses(case, "--build-id", [".vectors"]), [0x10000]);
    });
    cases.unlike(&["bfd", "lld"]).add("an_overlay_is_loaded_whole_from_an_inherited_region", |case| {
        let sections =
            ".first : { LONG(1) } >RAM AT>ROM  OVERLAY : { .big { *(.rodata) } .small { *(.data) } } >RAM
            .text : { *(.text .bss) } >ROM";
        write(case, PARTS, sections);
        assert_eq!(addresses(case, "", [".text"]), [0x10010]);
    });
    cases.unlike(&["lld"]).add("an_overlay_takes_the_room_of_its_largest_member", |case| {
        let sections = ".text : { *(.text) } >ROM
            OVERLAY : { .big { *(.rodata) } .small { *(.data) } } >RAM AT>ROM  .bss : { *(.bss) } >RAM";
        write(case, PARTS, sections);
        assert_eq!(addresses(case, "", [".big", ".small", ".bss"]), [0x80000, 0x80000, 0x80008]);
    });
    cases.unlike(&["lld"]).add("sections_that_start_together_are_overlays", |case| {
        let sections = ".text : { *(.text .bss) } >ROM
            .one 0x8000 : AT(0x4000) { *(.rodata) } .two 0x8000 : AT(0x5000) { *(.data) }";
        write(case, PARTS, sections);
        assert_eq!(addresses(case, "", [".one", ".two"]), [0x8000; 2]);
        write(case, PARTS, &sections.replace(".two 0x8000", ".two 0x8004"));
        case.fails("ld -T s.ld a.o", &["overlaps"]);
    });
    cases.unlike(&["lld"]).add("an_address_reads_the_location_counter", |case| {
        write(case, PARTS, ". = ORIGIN(ROM) + 0x4000; .text . : { *(.text .rodata .data .bss) } >ROM");
        assert_eq!(addresses(case, "", [".text"]), [0x14000]);
    });
    cases.unlike(&["lld"]).add("sections_without_flags", |case| {
        let source =
            ".globl _start, top\n.text\n_start: .long 1\n.section .text.handler,\"ax\"\nhandler: .long 2
            .section .vectors\n.quad handler\n.section .stack\n.zero 0x100\ntop:\n";
        let sections = ".vectors : { KEEP(*(.vectors)) . = ALIGN(0x80); } >ROM  .text : { *(.text*) } >ROM
            .stack (NOLOAD) : { KEEP(*(.stack)) } >RAM";
        write(case, source, sections);
        assert_eq!(addresses(case, "--gc-sections -e _start", [".vectors"]), [0x10000]);
        let output = case.elf("a.out");
        assert_eq!([output.symbol("handler"), output.symbol("top")], [0x10084, 0x80100]);
        assert_eq!(output.section(".vectors").data[..8], 0x10084u64.to_le_bytes());
        assert!(output.segment_at(0x10000).file_size >= 0x80);
    });
    cases.unlike(&["lld"]).add("a_section_start_leaves_the_regions", |case| {
        let sections = ".text : { *(.text .rodata) } >ROM  .data : { *(.data .bss) } >RAM";
        write(case, &format!("{PARTS}.section .config,\"aw\"\n.long 1\n"), sections);
        assert_eq!(
            addresses(case, "--section-start=.config=0x900000", [".config", ".data"]),
            [0x900000, 0x80000]
        );
    });
}
