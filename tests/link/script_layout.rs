//! Linker scripts: addresses, regions and segments.

use crate::harness::*;
use object::elf;

/// Four bytes of code, eight of constants, four of data and 16 of zeroes.
const PARTS: &str = ".globl _start, data, zero
    .text\n_start: .long 1
    .section .rodata,\"a\"\n.quad 2
    .data\ndata: .long 3
    .bss\nzero: .zero 16\n";

fn link(case: &Case, script: &str) -> Elf {
    case.write("a.s", PARTS).write("s.ld", script).run("cc -c a.s; ld -T s.ld a.o");
    case.elf("a.out")
}

fn addresses<const N: usize>(output: &Elf, sections: [&str; N]) -> [u64; N] {
    sections.map(|name| output.section(name).address)
}

fn symbols<const N: usize>(output: &Elf, names: [&str; N]) -> [u64; N] {
    names.map(|name| output.symbol(name))
}

pub fn add(cases: &mut Cases) {
    // lld takes `. = 0x20` for an address, where the manual makes it an offset.
    cases.unlike(&["lld"]).add("location_counter", |case| {
        let output = link(
            case,
            "ENTRY(data) SECTIONS { . = 0x10000; .text : { *(.text) } . += 0x10; \
            .rodata : { *(.rodata) }
            .data 0x30000 : { *(.data) . = 0x20; inside = .; . = ALIGN(0x40); } \
            .bss : ALIGN(0x100) { *(.bss) } after = .; }",
        );
        assert_eq!(
            addresses(&output, [".text", ".rodata", ".data", ".bss"]),
            [0x10000, 0x10014, 0x30000, 0x30100]
        );
        assert_eq!(symbols(&output, ["inside", "after"]), [0x30020, 0x30110]);
        assert_eq!((output.section(".data").size, output.entry()), (0x40, 0x30000));
    });
    cases.add("expressions", |case| {
        let output = link(
            case,
            "early = ADDR(.data) + SIZEOF(.data); a = 1 + 2 * 3 << 4; a |= 1; \
            b = DEFINED(none) ? none : 2K;
            SECTIONS { .text 0x1000 : { *(.text) } \
            .data 0x20000 : ALIGN(32) { *(.data) here = ABSOLUTE(.); } }
            c = MAX(data, 5) - MIN(_start, 0x9000); d = ALIGNOF(.data) + LOG2CEIL(9); e = ALIGN(0x11, 8); \
            ASSERT(a == 113, \"a\")",
        );
        assert_eq!(
            symbols(&output, ["early", "a", "b", "c", "d", "e", "here"]),
            [0x20004, 113, 2048, 0x1f000, 36, 0x18, 0x20004]
        );
    });
    cases.add("a_hidden_symbol_stays_hidden_for_a_protected_reference", |case| {
        case.write("a.s", ".protected secret, shown\n.data\n.quad secret, shown").write(
            "s.ld",
            "SECTIONS { .data : { HIDDEN(secret = .); shown = .; *(.data) } } INSERT BEFORE .bss;",
        );
        let exported = case.run("cc -c a.s; ld -shared -T s.ld a.o -o a.so; nm -D a.so");
        assert!(exported.contains("shown") && !exported.contains("secret"), "{exported}");
    });
    cases.unlike(&["lld"]).add("symbols_between_sections_add_up_as_addresses", |case| {
        let output = link(
            case,
            "SECTIONS { . = 0x4000; .text : { *(.text) } .bss 0x9000 : { *(.bss) }
            low = .; . += 0x60; high = .; middle = (low + high) >> 1; .data : { *(.data) } }",
        );
        assert_eq!(symbols(&output, ["low", "middle", "high"]), [0x9010, 0x9040, 0x9070]);
    });
    cases.unlike(&["lld"]).add("a_script_needs_no_entry_symbol", |case| {
        case.write("a.s", "reset: .long 1").write("s.ld", "SECTIONS { .text 0x4000 : { *(.text) } }");
        case.run("cc -c a.s; ld --fatal-warnings -T s.ld a.o");
        assert_eq!(case.elf("a.out").entry(), 0x4000);
    });
    cases.add("data_after_an_empty_section_keeps_its_load_offset", |case| {
        case.write("a.s", ".globl _start\n_start: .long 1\n.data\n.section .table,\"aw\"\n.long 2").write(
            "s.ld",
            "MEMORY { rom : o = 0x4000, l = 4K  ram : o = 0x90000, l = 4K }
            SECTIONS { .text : { *(.text) } >rom .data : AT(0x4100) { *(.data) } >ram
            .table : { *(.table) } >ram loaded_at = LOADADDR(.table); }",
        );
        case.run("cc -c a.s; ld -T s.ld a.o");
        assert_eq!(case.elf("a.out").symbol("loaded_at"), 0x4100);
    });
    cases.unlike(&["lld"]).add("data_commands_can_make_a_note", |case| {
        let note =
            "SECTIONS { .note.origin (READONLY) : ALIGN(4) { LONG(4) LONG(0) LONG(9) LONG(0x6d6361) } }
            INSERT AFTER .note.gnu.build-id;";
        case.write("a.s", PARTS).write("s.ld", note).run("cc -c a.s; ld --build-id -T s.ld a.o");
        let output = case.elf("a.out");
        assert_eq!(output.section(".note.origin").kind, elf::SHT_NOTE);
    });
    cases.unlike(&["lld"]).add("code_may_start_too_low_for_the_headers", |case| {
        case.write("a.s", ".globl _start\n_start: .long 1").run("cc -c a.s; ld -Ttext=0x80 a.o");
        assert_eq!(case.elf("a.out").entry(), 0x80);
    });
    cases.add("a_number_outside_a_section_is_an_address", |case| {
        let output = link(
            case,
            "SECTIONS { .data 0x20000 : { *(.data) } } a = data > 5; b = data & 0xff; c = data * 2;",
        );
        assert_eq!(symbols(&output, ["a", "b", "c"]), [1, 0, 0x40000]);
    });
    cases.unlike(&["lld"]).add("a_number_in_a_section_is_an_offset", |case| {
        let output = link(case, "SECTIONS { .text 0x1000 : { *(.text) offset = 2; fixed = ABSOLUTE(2); } }");
        assert_eq!(symbols(&output, ["offset", "fixed"]), [0x1002, 2]);
    });
    cases.add("data_and_fill", |case| {
        let output = link(
            case,
            "SECTIONS { .text 0x1000 : { *(.text) }
            .table : { BYTE(1) SHORT(0x302) LONG(_start) QUAD(-2) FILL(0xaaaaaaaa) . += 2; BYTE(9) }
            .padded 0x2000 : { *(.data) . += 8; } =0x11223344 }",
        );
        assert_eq!(
            output.section(".table").data,
            [1, 2, 3, 0, 0x10, 0, 0, 254, 255, 255, 255, 255, 255, 255, 255, 0xaa, 0xaa, 9]
        );
        assert_eq!(
            output.section(".padded").data,
            [3, 0, 0, 0, 0x11, 0x22, 0x33, 0x44, 0x11, 0x22, 0x33, 0x44]
        );
    });
    cases.add("regions_and_load_addresses", |case| {
        let output = link(
            case,
            "MEMORY { ROM (rx) : ORIGIN = 0x10000, LENGTH = 4K  RAM (rw) : ORIGIN = 0x80000, LENGTH = \
            1M }
            REGION_ALIAS(\"CODE\", ROM)
            SECTIONS { .text : { *(.text) } >CODE  .data : { *(.data) } >RAM AT>ROM  .bss : { *(.bss) } \
            >RAM  .rodata : { *(.rodata) } >ROM }
            load = LOADADDR(.data); top = ORIGIN(RAM) + LENGTH(RAM);",
        );
        assert_eq!(
            addresses(&output, [".text", ".data", ".bss", ".rodata"]),
            [0x10000, 0x80000, 0x80004, 0x10008]
        );
        assert_eq!(symbols(&output, ["load", "top"]), [0x10004, 0x180000]);
        assert_eq!(output.segment_at(0x80000).load_address, 0x10004);
    });
    cases.add("regions_use_what_comes_before_them", |case| {
        case.write("a.s", PARTS).write(
            "s.ld",
            "base = 0x10000;
            MEMORY { ROM : ORIGIN = DEFINED(base) ? base : 0, LENGTH = DEFINED(size) ? size : 4K
            RAM : ORIGIN = ORIGIN(ROM) + LENGTH(ROM), LENGTH = 4K }
            SECTIONS { .text : { *(.text .rodata) } >ROM  .data : { *(.data .bss) } >RAM }",
        );
        for (option, data) in [("", 0x11000), ("--defsym=size=0x3000", 0x13000)] {
            case.run(&format!("cc -c a.s; ld {option} -T s.ld a.o"));
            assert_eq!(case.elf("a.out").symbol("data"), data);
        }
    });
    cases.unlike(&["lld"]).add("only_a_given_alignment_moves_a_load_address", |case| {
        case.write("a.s", ".text\n.byte 1\n.data\n.balign 16\n.byte 2\n.section .more,\"aw\"\n.byte 3\n")
            .write(
                "s.ld",
                "MEMORY { ROM : ORIGIN = 0x10000, LENGTH = 4K  RAM : ORIGIN = 0x80000, LENGTH = 4K }
            SECTIONS { .text : { *(.text) end = .; } >ROM  .data : { *(.data) } >RAM AT>ROM
            .more : ALIGN(32) { *(.more) } >RAM AT>ROM } data = LOADADDR(.data); more = LOADADDR(.more);",
            );
        case.run("cc -c a.s; ld -e 0 -T s.ld a.o");
        let [end, data, more] = symbols(&case.elf("a.out"), ["end", "data", "more"]);
        assert_eq!([data, more], [end, 0x10020]);
    });
    cases.unlike(&["lld"]).add("a_given_address_keeps_the_load_offset_going_forward", |case| {
        let output = link(
            case,
            "SECTIONS { .text 0x100000 : AT(0x900000) { *(.text) } .rodata ALIGN(0x1000) : { *(.rodata) }
            .data 0x1000 : { *(.data) } } forward = LOADADDR(.rodata); backward = LOADADDR(.data);",
        );
        assert_eq!(symbols(&output, ["forward", "backward"]), [0x901000, 0x1000]);
    });
    cases.unlike(&["lld"]).add("unloaded_sections_have_addresses", |case| {
        case.write("a.s", format!("{PARTS}.section .names\n.byte 1\n")).write(
            "s.ld",
            "SECTIONS { .all 0x1000 : { *(.text .rodata .data .bss) } .heap (COPY) : { . += 0x100; } top = .;
            .names 0x40 : { *(.names) } }",
        );
        case.run("cc -c a.s; ld -T s.ld a.o");
        let output = case.elf("a.out");
        assert_eq!([output.symbol("top"), output.section(".names").address], [0x1120, 0x40]);
    });
    cases.add("program_headers_take_expressions", |case| {
        let output = link(
            case,
            "MEMORY { ROM : ORIGIN = 0x10000, LENGTH = 4K }
            PHDRS { all PT_LOAD AT(ORIGIN(ROM) * 2) FLAGS(7 & ~2); }
            SECTIONS { .all : { *(.text .rodata .data .bss) } >ROM :all }",
        );
        let segment = output.segment_at(0x10000);
        assert_eq!((segment.load_address, segment.flags), (0x20000, 5));
    });
    cases.add("a_kernel_keeps_only_its_relocations", |case| {
        case.write("a.s", ".globl pointer\n.data\npointer: .quad pointer\n").write(
            "s.ld",
            "SECTIONS { /DISCARD/ : { *(.interp .dynamic .dynsym .dynstr .hash .gnu.hash .gnu.version*) }
            .data 0x10000 : { *(.data) } .rela.dyn : { *(.rela*) } }",
        );
        case.run("cc -c a.s; ld -shared -Bsymbolic -T s.ld a.o");
        let output = case.elf("a.out");
        assert!(!output.has_section(".dynsym") && output.segments(elf::PT_DYNAMIC).is_empty());
        let relocation = output.section(".rela.dyn").data;
        assert_eq!([&relocation[..8], &relocation[16..]], [0x10000u64.to_le_bytes(); 2]);
    });
    cases.add("orphans_keep_their_order", |case| {
        case.write("o.s", ".section .z,\"aw\"\nz: .long 1\n.section .a,\"aw\"\na: .long 1\n");
        link(case, "SECTIONS { .text 0x1000 : { *(.text) } .data : { *(.data) } }");
        case.run("cc -c o.s; ld -T s.ld a.o o.o");
        assert_eq!(case.elf("a.out").in_order("a z"), "z a");
    });
    cases.add("region_attributes_place_sections", |case| {
        let output = link(
            case,
            "MEMORY { ROM (rx) : ORIGIN = 0x10000, LENGTH = 4K  RAM (w) : ORIGIN = 0x80000, LENGTH = \
            4K }
            SECTIONS { .text : { *(.text) } .rodata : { *(.rodata) } .data : { *(.data) } }",
        );
        assert_eq!(addresses(&output, [".text", ".rodata", ".data"]), [0x10000, 0x10004, 0x80000]);
    });
    cases.add("later_sections_keep_the_load_offset", |case| {
        let output = link(
            case,
            "SECTIONS { .text 0xffff800000100000 : AT(0x100000) { *(.text) } .rodata : { *(.rodata) } \
            load = LOADADDR(.rodata); }",
        );
        assert_eq!(
            (output.symbol("load"), output.segment_at(output.entry()).load_address),
            (0x100004, 0x100000)
        );
    });
    cases.add("program_headers", |case| {
        let output = link(
            case,
            "PHDRS { headers PT_PHDR PHDRS; code PT_LOAD FILEHDR PHDRS; data PT_LOAD FLAGS(7); \
            mine 0x60000001; }
            SECTIONS { . = 0x400000 + SIZEOF_HEADERS; .text : { *(.text) } :code  .rodata : { *(.rodata) }
            . = 0x600000; .data : { *(.data) } :data :mine  .bss : { *(.bss) } :data }",
        );
        let [code, data] = &output.segments(elf::PT_LOAD)[..] else { panic!("not two segments") };
        assert_eq!((code.address, code.flags, code.memory_size), (0x400000, 5, 64 + 4 * 56 + 12));
        assert_eq!((data.address, data.flags, data.file_size, data.memory_size), (0x600000, 7, 4, 20));
        assert_eq!(
            (output.segments(0x60000001)[0].memory_size, output.segments(elf::PT_PHDR)[0].address),
            (4, 0x400040)
        );
    });
    cases.add("section_types", |case| {
        let output = link(
            case,
            "SECTIONS { .text 0x1000 : { *(.text) } .kept (NOLOAD) : { *(.data) } .stack : { . += 0x100; \
            } .info 0 (INFO) : { *(.rodata) } }",
        );
        assert_eq!((output.section(".kept").kind, output.section(".stack").size), (elf::SHT_NOBITS, 0x100));
        assert_eq!(output.section(".info").flags & elf::SHF_ALLOC, 0);
    });
    cases.unlike(&["lld"]).add("read_only", |case| {
        let output = link(case, "SECTIONS { .text 0x1000 : { *(.text) } .frozen (READONLY) : { *(.data) } }");
        assert_eq!(output.section(".frozen").flags, elf::SHF_ALLOC);
    });
    cases.add("overlay", |case| {
        let output = link(
            case,
            "SECTIONS { .text 0x1000 : { *(.text) }
            OVERLAY 0x20000 : AT(0x40000) { .one { *(.rodata) } .two { *(.data) } } \
            /DISCARD/ : { *(.got* .igot* .iplt .rela*) } after = .; load = LOADADDR(.two); \
            .bss 0x60000 : AT(0x60000) { *(.bss) } }",
        );
        assert_eq!(addresses(&output, [".one", ".two"]), [0x20000; 2]);
        assert_eq!(symbols(&output, ["after", "load"]), [0x20008, 0x40008]);
    });
    cases.unlike(&["lld"]).add("scripts_see_what_objects_define", |case| {
        case.write("a.s", format!("{PARTS}.globl base, flag, stack\nbase = 0x4000\nflag = 0\nstack = 7\n"))
            .write(
                "s.ld",
                "MEMORY { ROM : ORIGIN = base, LENGTH = 4K }
            SECTIONS { .all : { *(.text .rodata .data .bss) } >ROM }
            seen = DEFINED(flag); unseen = DEFINED(other); stack = !DEFINED(stack) ? 0x100 : stack;",
            );
        case.run("cc -c a.s; ld -T s.ld a.o");
        assert_eq!(symbols(&case.elf("a.out"), ["_start", "seen", "unseen", "stack"]), [0x4000, 1, 0, 7]);
    });
    cases.add("scripts_read_symbols_in_merged_sections", |case| {
        let strings = ".section .rodata.str1.1,\"aMS\",@progbits,1\n";
        case.write("a.s", format!("{strings}.asciz \"first\"\n.asciz \"shared\"\n"));
        case.write("b.s", format!("{strings}.globl text\n.ascii \"sh\"\ntext: .asciz \"ared\"\n"));
        case.run("cc -c a.s b.s; ld -e 0 --defsym=alias=text a.o b.o");
        let output = case.elf("a.out");
        assert_eq!(output.symbol("alias"), output.symbol("text"));
    });
    cases.add("only_a_provide_in_use_needs_a_value", |case| {
        link(case, "PROVIDE(one = missing); PROVIDE(two = one); SECTIONS { .text 0x1000 : { *(.text) } }");
        for used in ["one", "two"] {
            case.write("o.s", format!(".quad {used}\n")).fails("cc -c o.s; ld -T s.ld a.o o.o", &["symbol"]);
        }
    });
    cases.unlike(&["lld"]).each("a_script_among_the_inputs_adds_to_the_layout", DYNAMIC_PROGRAMS, |case| {
        case.write("s.ld", "SECTIONS { .table : { first = .; KEEP(*(.table)) last = .; } }").write(
            "a.c",
            "extern int first[], last[]; __attribute__((section(\".table\"))) int entry = 7;
            int main(void) { return *first != 7 || last - first != 1; }",
        );
        case.works("a.c s.ld");
    });
    cases.unlike(&["lld"]).add("a_dynamic_program_keeps_its_tables", |case| {
        case.write("s.ld", "SECTIONS { /DISCARD/ : { *(.gnu.version*) } } INSERT AFTER .text;");
        case.write("a.c", MAIN).fails("cc a.c -T s.ld", &[".gnu.version"]);
    });
    cases.unlike(&["lld"]).add("a_warning_of_writable_code", |case| {
        link(case, "SECTIONS { .all 0x1000 : { *(.text .rodata .data .bss) } }");
        case.shows("ld --warn-rwx-segments -T s.ld a.o", &["warning", "RWX"]);
        case.shows("ld --warn-rwx-segments a.o", &["!RWX"]);
    });
    cases.unlike(&["lld"]).add("a_warning_of_a_moved_start", |case| {
        link(case, "SECTIONS { .text 0x1000 : { *(.text) } .data : ALIGN(16) { *(.data .bss .rodata) } }");
        case.shows(
            "ld --warn-section-align -T s.ld a.o",
            &["warning", "section .data", "by 12", "!section .text"],
        );
    });
    cases.add("orphans_follow_their_like", |case| {
        case.write(
            "o.s",
            ".section .more_data,\"aw\"\nmore_data: .long 1\n.section .more_code,\"ax\"\n\
            more_code: .long 1
            .section .more_zeros,\"aw\",@nobits\nmore_zeros: .zero 4\n",
        );
        link(
            case,
            "SECTIONS { .text 0x1000 : { *(.text) } . = 0x20000; .data : { *(.data) } .bss : { *(.bss) } \
            }",
        );
        case.run("cc -c o.s; ld -T s.ld a.o o.o");
        let order = "_start more_code data more_data zero more_zeros";
        assert_eq!(case.elf("a.out").in_order(order), order);
        assert_eq!(case.elf("a.out").symbol("data"), 0x20000);
    });
    cases.add("empty_sections_vanish", |case| {
        let output = link(
            case,
            "SECTIONS { .text 0x1000 : { *(.text) } .none : { *(.none) } size = SIZEOF(.none); \
            .rodata : { *(.rodata) } }",
        );
        assert!(!output.has_section(".none") && output.symbol("size") == 0);
    });
    cases.add("include_with_crlf", |case| {
        case.write("inc/body.ld", "/* Größe */\r\n\t*(\".text\")\r\n\t\"a name\" = .;\r\n");
        let output =
            link(case, "SEARCH_DIR(inc)\r\nSECTIONS {\r\n.text 0x1000 : { INCLUDE body.ld\r\n}\r\n}\r\n");
        assert_eq!(output.symbol("a name"), 0x1004);
    });
    const KINDS: &[Variant] = &[PIE, FIXED, STATIC];
    cases.unlike(&["lld"]).each("gnu_lds_default_script", KINDS, |case| {
        case.write(
            "a.cc",
            "#include <stdio.h>
            thread_local int local = 40; struct Start { int n; Start() : n(2) {} } start;
            int main() { try { throw local + start.n; } catch (int n) { printf(\"%d\", n); } }",
        );
        let kind = if case.flags.contains("-pie") && !case.flags.contains("-no-pie") { "-pie" } else { "" };
        case.run(&format!(
            "$triple-ld.bfd {kind} --verbose | sed -n '/^=====/,/^=====/{{/^=====/!p}}' > s.ld"
        ));
        assert_eq!(case.run("cxx $FLAGS a.cc -T s.ld; run ./a.out"), "42");
    });
    cases.on("aarch64").needs("qemu-system-aarch64").add("firmware_boots", |case| {
        case.write(
            "s.ld",
            "ENTRY(reset) MEMORY { ROM (rx) : ORIGIN = 0x40100000, LENGTH = 64K  RAM (rw) : ORIGIN = \
            0x40200000, LENGTH = 64K }
            SECTIONS { .text : { *(.text*) *(.rodata*) } >ROM
              .steps : { steps = .; KEEP(*(SORT(.step.*))) steps_end = .; } >ROM
              .data : { data = .; *(.data*) data_end = .; } >RAM AT>ROM
              data_load = LOADADDR(.data); stack = ORIGIN(RAM) + LENGTH(RAM); }",
        );
        case.write(
            "a.c",
            r#"extern char data[], data_end[], data_load[];
            extern void (*const steps[])(void), (*const steps_end[])(void);
            __asm__(".globl reset; reset: ldr x0, =stack; mov sp, x0; bl start; ldr x0, =0x84000008; hvc 0");
            char letters[] = "ok";
            static void first(void) { *(volatile char *)0x9000000 = letters[0]; }
            static void second(void) { *(volatile char *)0x9000000 = letters[1]; }
            __attribute__((used, section(".step.2"))) static void (*const b)(void) = second;
            __attribute__((used, section(".step.1"))) static void (*const a)(void) = first;
            void start(void) {
                for (long i = 0; i < data_end - data; i++) data[i] = data_load[i];
                for (long i = 0; i < steps_end - steps; i++) steps[i]();
            }"#,
        );
        let printed = case.run(
            "cc -fno-PIE -ffreestanding -mgeneral-regs-only -c a.c; ld -T s.ld --gc-sections a.o
            timeout 60 qemu-system-aarch64 -M virt -cpu cortex-a53 -nographic -nic none -kernel a.out",
        );
        assert_eq!(printed, "ok");
    });
}
