//! Linker scripts as firmware has them: regions, load addresses, overlays, heaps and stacks.

use crate::harness::*;
use fastrand::Rng;
use std::fmt::Write;

const MEMORY: &str = "MEMORY { ROM (rx) : ORIGIN = 0x10000, LENGTH = 64K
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

/// One of the choices, or more often nothing.
fn sometimes<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    if random.u8(..4) == 0 { random.choice(choices).unwrap() } else { "" }
}

/// Assembly, and the sections of a script that leaves some of it to be orphans.
fn generate(random: &mut Rng) -> (String, String) {
    const KINDS: [(&str, &str); 4] =
        [(".text", "\"ax\""), (".rodata", "\"a\""), (".data", "\"aw\""), (".bss", "\"aw\",@nobits")];
    let (mut source, mut sections, mut number) = (String::new(), String::new(), 0);
    for (usual_name, flags) in KINDS {
        for position in 0..random.usize(1..4) {
            number += 1;
            let name = if position == 0 { usual_name.to_owned() } else { format!(".more{number}") };
            let is_empty = position > 0 && random.u8(..4) == 0;
            if !is_empty {
                let (alignment, size) = (1 << random.u8(..5), random.u8(1..));
                writeln!(source, ".section {name},{flags}\n.balign {alignment}\n.globl in{number}").unwrap();
                writeln!(source, "in{number}: .zero {size}").unwrap();
            }
            if position > 0 && random.u8(..4) == 0 {
                continue;
            }
            let regions = match usual_name {
                ".data" => random.choice([">RAM AT>ROM", ">RAM AT>ROM", ">FAST AT>ROM", ">RAM"]).unwrap(),
                ".bss" => random.choice([">RAM", ">RAM", ">FAST"]).unwrap(),
                _ => ">ROM",
            };
            let kind = sometimes(random, if position > 0 { &["(NOLOAD)", "(COPY)"] } else { &[""] });
            let align = sometimes(random, &["ALIGN(4)", "ALIGN(64)"]);
            let before = sometimes(random, &[". = ALIGN(8);", ". = ALIGN(128);"]);
            let after = sometimes(random, &[". += 0x30;", ". = ALIGN(16);"]);
            let between = sometimes(random, &[". = ALIGN(0x40);"]);
            writeln!(
                sections,
                "{name} {kind} : {align} {{ {before} *({name}) {after} }} {regions} end{number} = .; {between}
                start{number} = ABSOLUTE(ADDR({name}));"
            )
            .unwrap();
            if kind.is_empty() && usual_name != ".bss" {
                writeln!(sections, "load{number} = LOADADDR({name});").unwrap();
            }
        }
    }
    (source, sections)
}

pub fn add(cases: &mut Cases) {
    cases.unlike(&["lld"]).add("generated_scripts_give_gnu_lds_addresses", |case| {
        for seed in 0..60 {
            let (source, sections) = generate(&mut Rng::with_seed(seed));
            write(case, &source, &sections);
            let [ours, theirs] = ["ld", "$triple-ld.bfd"].map(|linker| {
                case.run(&format!("{linker} -e 0 -T s.ld a.o; nm -gP a.out | cut -d' ' -f1,3"))
            });
            assert_eq!(ours, theirs, "seed {seed}:\n{sections}\n{source}");
        }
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
