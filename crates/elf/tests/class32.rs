//! 32-bit files from cross compilers, once widened, say what readelf says of the originals.

use relink_elf::encoding::{Class, Encoding, Record, RelocationFormat};
use relink_elf::inspect::ElfFile;
use relink_elf::widen::widen;
use relink_elf::{self as elf, LE};
use relink_testbed::{Project, Suite};
use std::process::ExitCode;

const ARM: &str = "arm-none-eabi-gcc -mcpu=cortex-m4";
const RISC_V: &str = "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32";
const SOURCE: &str = "extern int table[]; void other(int *); int common; __thread int local;
    int *before = table - 3;
    __attribute__((constructor)) static void start(void) { other(&local); other(table + 5); }";

fn main() -> ExitCode {
    // No test here runs the command.
    let mut suite = Suite::new("relink");
    for (cpu, compiler) in [("arm", ARM), ("risc_v", RISC_V)] {
        let needs = [compiler.split(' ').next().unwrap(), "readelf"];
        suite.test(format!("{cpu}::an_object_reads_as_readelf_reads_it"), &needs, move |project| {
            compile(project, compiler, "");
            agrees_with_readelf(project, "a.o");
        });
    }
    let needs = ["arm-none-eabi-gcc", "readelf"];
    suite.test("arm::addends_are_read_from_the_code", &needs, addends_are_read_from_the_code);
    suite.test("arm::compressed_sections_have_their_addends", &needs, compressed_sections_have_their_addends);
    suite.test("arm::a_library_reads_and_encodes_again", &needs, a_library_reads_and_encodes_again);
    suite.test("arm::damaged_objects_never_panic", &needs, damaged_objects_never_panic);
    suite.run()
}

fn compile(project: &Project, compiler: &str, flags: &str) -> Vec<u8> {
    project.write("a.c", SOURCE);
    project
        .run(&format!("{compiler} -c -O2 -g -gno-record-gcc-switches -fcommon -funwind-tables {flags} a.c"));
    std::fs::read(project.path("a.o")).unwrap()
}

/// The words of each row of the tables that readelf prints.
fn rows(project: &Project, arguments: &str, is_row: impl Fn(&str) -> bool) -> Vec<Vec<String>> {
    let text = project.run(&format!("readelf -W {arguments}")).replace(['[', ']'], " ");
    let rows = text.lines().map(|line| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>());
    let rows: Vec<_> = rows.filter(|row| row.first().is_some_and(|first| is_row(first))).collect();
    assert!(rows.len() > 3, "{text}");
    rows
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap()
}

fn agrees_with_readelf(project: &Project, name: &str) {
    let narrow = std::fs::read(project.path(name)).unwrap();
    assert!(elf::reader::File::parse(&narrow).is_err());
    let wide = widen(&narrow).unwrap();
    let file = ElfFile::parse(&wide).unwrap();

    // Number, name, type, address, offset, size, …, alignment.
    let sections = rows(project, &format!("-S {name}"), |first| first.parse::<u32>().is_ok());
    assert_eq!(sections.len(), file.sections.len());
    for (row, section) in sections.iter().zip(&file.sections).skip(1) {
        assert_eq!((row[1].as_bytes(), hex(&row[3])), (section.name, section.address));
        assert_eq!(row[row.len() - 1], section.alignment.to_string());
        if !["REL", "RELA", "SYMTAB", "DYNSYM", "DYNAMIC"].contains(&&*row[2]) {
            assert_eq!(hex(&row[5]), section.size, "{row:?}");
            assert!(narrow[hex(&row[4]) as usize..].starts_with(section.data), "{row:?}");
        }
    }

    // Number, value, size, type, binding, visibility, section and name.
    let symbols =
        rows(project, &format!("-s {name}"), |first| first.trim_end_matches(':').parse::<u32>().is_ok());
    assert_eq!(symbols.len(), file.dynamic_symbols.len() + file.symbols.len());
    for (row, symbol) in symbols.iter().zip(file.dynamic_symbols.iter().chain(&file.symbols)) {
        let thumb_bit = u64::from(file.machine == elf::EM_ARM && symbol.is_function() && symbol.is_defined);
        assert_eq!((hex(&row[1]), row[2].parse().unwrap()), (symbol.value + thumb_bit, symbol.size));
        assert_eq!(
            row[3],
            ["NOTYPE", "OBJECT", "FUNC", "SECTION", "FILE", "", "TLS"][usize::from(symbol.kind)]
        );
        assert_eq!(row[4], ["LOCAL", "GLOBAL", "WEAK"][usize::from(symbol.binding)]);
        assert_eq!((row[6].parse().ok(), row[6] != "UND"), (symbol.section, symbol.is_defined));
        if symbol.kind != elf::STT_SECTION {
            assert_eq!(row.get(7).map_or(&[][..], String::as_bytes), symbol.name.trim_ascii_end());
        }
    }
    if !file.is_relocatable {
        return;
    }

    // Offset, info, type and symbol. Only for RELA does readelf show an addend.
    let relocations =
        rows(project, &format!("-r {name}"), |first| first.len() == 8 && first.starts_with('0'));
    let read: Vec<_> = file.sections.iter().flat_map(|section| section.relocations()).collect();
    assert_eq!(relocations.len(), read.len());
    for (row, relocation) in relocations.iter().zip(read) {
        let info = u64::from(relocation.symbol << 8 | relocation.kind);
        assert_eq!((hex(&row[0]), hex(&row[1])), (relocation.offset, info));
        match [&*row[row.len() - 2], &*row[row.len() - 1]] {
            ["+", addend] => assert_eq!(hex(addend) as i64, relocation.addend),
            ["-", addend] => assert_eq!(hex(addend) as i64, -relocation.addend),
            _ => {}
        }
    }
}

/// The assembler puts each addend into its instruction.
fn addends_are_read_from_the_code(project: &Project) {
    // A branch counts from four bytes past its own start, which its addend makes up for.
    let cases = [
        ("bl x", -4),
        ("bl x + 0xabcdee", 0xab_cdea),
        ("bl x - 0x876540", -0x87_6544),
        ("b.w x + 0x432100", 0x43_20fc),
        ("movw r0, #:lower16:x + 0x5a96", 0x5a96),
        ("movt r9, #:upper16:x - 0x1234", -0x1234),
        (".word x - 12", -12),
        (".word x + 20 - .", 20),
        (".word x(target1) + 8", 8),
        (".word x(target2) + 12", 12),
        (".word y(tpoff) + 16", 16),
        (".word y(tlsldo) + 24", 24),
        (".reloc ., R_ARM_PREL31, x; .word 0x7ffffff8", -8),
        (".reloc ., R_ARM_PREL31, x; .word 0x80000008", 8),
        (".reloc ., R_ARM_NONE, x; .word 5", 0),
    ];
    let assemble = |code: &str| {
        project.write("a.s", format!(".syntax unified\n.thumb\n{code}\n")).run(&format!("{ARM} -c a.s"));
        widen(&std::fs::read(project.path("a.o")).unwrap()).map(|wide| wide.into_owned())
    };
    let wide = assemble(&cases.map(|(code, _)| code).join("\n")).unwrap();
    let file = ElfFile::parse(&wide).unwrap();
    let relocations = file.section_named(".text").unwrap().relocations_in(0, u64::MAX);
    assert_eq!(Vec::from_iter(relocations.iter().map(|found| found.addend)), cases.map(|(_, addend)| addend));

    let error = assemble("nop; .reloc ., R_ARM_ABS32, x; .short 0").unwrap_err();
    assert_eq!(error.to_string(), "cannot read the addend of relocation type 2 (ELF machine 40) at 0x2");
}

fn compressed_sections_have_their_addends(project: &Project) {
    let debug_info = |flags| {
        let wide = widen(&compile(project, ARM, flags)).unwrap().into_owned();
        let file = ElfFile::parse(&wide).unwrap();
        let section = file.section_named(".debug_info").unwrap();
        (section.data.to_vec(), Vec::from_iter(section.relocations().map(|relocation| relocation.addend)))
    };
    let (plain, compressed) = (debug_info(""), debug_info("-Wa,--compress-debug-sections=zlib"));
    assert!(project.run("readelf -t a.o").contains("COMPRESSED"));
    assert!(plain.1.iter().any(|&addend| addend != 0));
    assert_eq!(plain, compressed);
}

fn a_library_reads_and_encodes_again(project: &Project) {
    const ENCODING: Encoding = Encoding { class: Class::Elf32, relocations: RelocationFormat::Rel };
    fn decode<T: Record>(bytes: &[u8], offset: u64, count: u64) -> Vec<T> {
        let stored = &bytes[offset as usize..][..(count * ENCODING.size_of::<T>()) as usize];
        let records = ENCODING.decode::<T>(stored).into_owned();
        assert_eq!(ENCODING.encode(&records), stored);
        records
    }
    project.write("a.c", "extern int x; int *p = &x; int *f(void) { return p; }");
    project.run(&format!("{ARM} -fPIC -shared -nostdlib -Wl,-soname,own a.c -o a.so"));
    agrees_with_readelf(project, "a.so");
    let bytes = std::fs::read(project.path("a.so")).unwrap();
    let wide = widen(&bytes).unwrap();
    let file = elf::reader::File::parse(&wide).unwrap();
    let dynamic = file.dynamic_info(file.section_of_type(elf::SHT_DYNAMIC).unwrap()).unwrap();
    assert_eq!(dynamic.soname, Some(&b"own"[..]));

    let header: elf::FileHeader = decode(&bytes, 0, 1)[0];
    decode::<elf::SectionHeader>(&bytes, header.e_shoff.get(LE), header.e_shnum.get(LE).into());
    let segments: Vec<elf::ProgramHeader> =
        decode(&bytes, header.e_phoff.get(LE), header.e_phnum.get(LE).into());
    let loads = project.run("readelf -lW a.so | awk '$1 == \"LOAD\" { print $3, $6 }'");
    let segments = segments.iter().filter(|segment| segment.p_type.get(LE) == elf::PT_LOAD);
    let read = segments.map(|load| format!("{:#010x} {:#07x}\n", load.p_vaddr.get(LE), load.p_memsz.get(LE)));
    assert_eq!(read.collect::<String>(), loads);
}

fn damaged_objects_never_panic(project: &Project) {
    let intact = compile(project, ARM, "-Wa,--compress-debug-sections=zlib");
    let mut random = fastrand::Rng::with_seed(5);
    let is_read = |_: &u32| {
        let mut bytes = intact.clone();
        (0..3).for_each(|_| bytes[random.usize(..intact.len())] = random.u8(..));
        widen(&bytes).is_ok_and(|wide| ElfFile::parse(&wide).is_ok())
    };
    let read = (0..500).filter(is_read).count();
    assert!((20..480).contains(&read), "{read}");
}
