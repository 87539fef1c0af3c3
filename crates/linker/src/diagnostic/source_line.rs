//! Finds the source line of a place in a relocatable object, from its DWARF.
//!
//! Every section of an object starts at address zero. To tell them apart, relocations are applied as
//! if section N were at `N << 40`.

use gimli::{AttributeValue, EndianSlice, LittleEndian, Reader as _, RelocateReader, SectionId};
use object::elf;
use object::read::elf::{ElfFile64, SectionHeader, Sym};
use object::{Object, ObjectSection, SymbolIndex};
use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

const ENDIAN: object::LittleEndian = object::LittleEndian;

type Elf<'data> = ElfFile64<'data, object::LittleEndian>;
type Reader<'a> = RelocateReader<EndianSlice<'a, LittleEndian>, &'a Relocations>;
type Unit<'a, 'u> = gimli::UnitRef<'u, Reader<'a>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// As the compiler was given it, so perhaps relative to where that ran.
    pub file: Arc<Path>,
    pub line: u64,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file.display(), self.line)
    }
}

/// Make one for an object, and ask it many times. Each table is built when it is first needed.
/// Missing or damaged DWARF gives no answer, never an error: the caller has one to report already.
pub struct SourceLines<'data> {
    object: Option<Elf<'data>>,
    code: OnceLock<Vec<Span>>,
    variables: OnceLock<Vec<Span>>,
}

struct Span {
    addresses: Range<u64>,
    source: SourceLine,
}

impl<'data> SourceLines<'data> {
    pub fn new(object: &'data [u8]) -> Self {
        Self { object: Elf::parse(object).ok(), code: OnceLock::new(), variables: OnceLock::new() }
    }

    /// The source files that the debug info names, with the folder in which the compiler ran.
    pub fn files(&self) -> Vec<PathBuf> {
        let add = |unit: Unit, _: &Relocations, paths: &mut Vec<PathBuf>| {
            let folder = unit.comp_dir.as_ref()?.to_slice().ok()?;
            let folder = Path::new(OsStr::from_bytes(&folder));
            paths.extend(files(unit)?.iter().flatten().map(|file| folder.join(file)));
            Some(())
        };
        self.object.as_ref().map(|object| gather(object, add)).unwrap_or_default()
    }

    /// The line of the instruction, or the definition of the variable, that holds this byte.
    pub fn find(&self, section: usize, offset: u64) -> Option<SourceLine> {
        let object = self.object.as_ref()?;
        let header = object.elf_section_table().section(object::SectionIndex(section)).ok()?;
        let spans = if header.sh_flags(ENDIAN) & u64::from(elf::SHF_EXECINSTR) != 0 {
            self.code.get_or_init(|| collect(object, add_code))
        } else {
            self.variables.get_or_init(|| widen_to_symbols(object, collect(object, add_variables)))
        };
        let address = address(section, offset);
        let span = spans[..spans.partition_point(|span| span.addresses.start <= address)].last()?;
        span.addresses.contains(&address).then(|| span.source.clone())
    }
}

fn address(section: usize, offset: u64) -> u64 {
    ((section as u64) << 40).wrapping_add(offset)
}

/// What each relocated field of a debug section becomes, sorted by offset. The reader knows the
/// field's width, so relocation types, and with them the processor, do not matter.
#[derive(Debug, Default)]
struct Relocations(Vec<(usize, u64)>);

impl Relocations {
    fn at(&self, offset: usize) -> Option<u64> {
        self.0.binary_search_by_key(&offset, |&(site, _)| site).ok().map(|index| self.0[index].1)
    }
}

impl gimli::Relocate for &Relocations {
    fn relocate_address(&self, offset: usize, value: u64) -> gimli::Result<u64> {
        Ok(self.at(offset).unwrap_or(value))
    }

    fn relocate_offset(&self, offset: usize, value: usize) -> gimli::Result<usize> {
        Ok(self.at(offset).map_or(value, |target| (target % address(1, 0)) as usize))
    }
}

fn symbol_address(object: &Elf, index: SymbolIndex) -> Option<u64> {
    let symbols = object.elf_symbol_table();
    let symbol = symbols.symbol(index).ok()?;
    Some(address(symbols.symbol_section(ENDIAN, symbol, index).ok()??.0, symbol.st_value(ENDIAN)))
}

fn load<'data>(object: &Elf<'data>, id: SectionId) -> Option<(Cow<'data, [u8]>, Relocations)> {
    // Type units have sections of the same names, in groups.
    let section = object.sections().find(|section| {
        section.elf_section_header().sh_flags(ENDIAN) & u64::from(elf::SHF_GROUP) == 0
            && section.name_bytes() == Ok(id.name().as_bytes())
    })?;
    let tables = object.elf_section_table().iter().filter(|table| table.info_link(ENDIAN) == section.index());
    let records =
        tables.filter_map(|table| table.rela(ENDIAN, object.data()).ok()?).flat_map(|(records, _)| records);
    let mut relocations: Vec<_> = records
        .filter_map(|record| {
            let target = symbol_address(object, SymbolIndex(record.r_sym(ENDIAN, false) as usize))?;
            Some((
                record.r_offset.get(ENDIAN) as usize,
                target.wrapping_add_signed(record.r_addend.get(ENDIAN)),
            ))
        })
        .collect();
    relocations.sort_unstable();
    Some((section.uncompressed_data().ok()?, Relocations(relocations)))
}

fn collect(object: &Elf, add: fn(Unit, &Relocations, &mut Vec<Span>) -> Option<()>) -> Vec<Span> {
    let mut spans = gather(object, add);
    spans.sort_by_key(|span| span.addresses.start);
    spans
}

/// `add` gets a unit, and the relocations of `.debug_info`.
fn gather<T>(object: &Elf, add: fn(Unit, &Relocations, &mut Vec<T>) -> Option<()>) -> Vec<T> {
    let load = |id| {
        use SectionId::*;
        let is_needed = matches!(
            id,
            DebugInfo | DebugAbbrev | DebugAddr | DebugLine | DebugLineStr | DebugStr | DebugStrOffsets
        );
        is_needed.then(|| load(object, id)).flatten().unwrap_or_default()
    };
    let Ok(sections) = gimli::DwarfSections::load(|id| Ok::<_, std::convert::Infallible>((id, load(id))));
    let mut info_relocations = &Relocations::default();
    let dwarf = sections.borrow(|(id, (bytes, relocations))| {
        if *id == SectionId::DebugInfo {
            info_relocations = relocations;
        }
        RelocateReader::new(EndianSlice::new(bytes, LittleEndian), relocations)
    });
    let mut found = Vec::new();
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        if let Ok(unit) = dwarf.unit(header) {
            add(unit.unit_ref(&dwarf), info_relocations, &mut found);
        }
    }
    found
}

/// A unit's file names, by the numbers that its DWARF uses.
fn files(unit: Unit) -> Option<Vec<Option<Arc<Path>>>> {
    let header = unit.line_program.as_ref()?.header();
    let path =
        |value| Some(PathBuf::from(OsStr::from_bytes(&unit.attr_string(value).ok()?.to_slice().ok()?)));
    let file = |index| {
        let file = header.file(index)?;
        // Folder 0 is where the compiler ran.
        let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(path);
        Some(folder.unwrap_or_default().join(path(file.path_name())?).into())
    };
    Some((0..=header.file_names().len() as u64).map(file).collect())
}

fn add_code(unit: Unit, _: &Relocations, spans: &mut Vec<Span>) -> Option<()> {
    let files = files(unit)?;
    let mut rows = unit.line_program.clone()?.rows();
    let mut open: Option<(u64, SourceLine)> = None;
    while let Some((_, row)) = rows.next_row().ok()? {
        if let Some((start, source)) = open.take().filter(|(start, _)| *start < row.address()) {
            spans.push(Span { addresses: start..row.address(), source });
        }
        if let (false, Some(Some(file)), Some(line)) =
            (row.end_sequence(), files.get(row.file_index() as usize), row.line())
        {
            open = Some((row.address(), SourceLine { file: file.clone(), line: line.get() }));
        }
    }
    Some(())
}

fn add_variables(unit: Unit, relocations: &Relocations, spans: &mut Vec<Span>) -> Option<()> {
    let files = files(unit)?;
    let mut entries = unit.entries();
    while let Some((_, entry)) = entries.next_dfs().ok()? {
        let own = |name| entry.attr_value(name).ok()?;
        // A definition repeats only what differs from its declaration.
        let inherited = |name| match own(gimli::DW_AT_specification)? {
            AttributeValue::UnitRef(declaration) => unit.entry(declaration).ok()?.attr_value(name).ok()?,
            _ => None,
        };
        let span = || {
            let start = variable_address(unit, relocations, own(gimli::DW_AT_location)?.exprloc_value()?.0)?;
            let [file, line] = [gimli::DW_AT_decl_file, gimli::DW_AT_decl_line]
                .map(|name| own(name).or_else(|| inherited(name)));
            let AttributeValue::FileIndex(file) = file? else { return None };
            let source = SourceLine { file: files.get(file as usize)?.clone()?, line: line?.udata_value()? };
            Some(Span { addresses: start..start.saturating_add(1), source })
        };
        if entry.tag() == gimli::DW_TAG_variable {
            spans.extend(span());
        }
    }
    Some(())
}

fn variable_address(unit: Unit, relocations: &Relocations, mut location: Reader) -> Option<u64> {
    match gimli::DwOp(location.read_u8().ok()?) {
        gimli::DW_OP_addrx | gimli::DW_OP_constx => {
            unit.address(gimli::DebugAddrIndex(location.read_uleb128().ok()? as usize)).ok()
        }
        // An address, or a constant that is a thread-local variable's offset.
        _ => relocations.at(location.offset_from(gimli::Section::reader(&unit.dwarf.debug_info))),
    }
}

/// A variable's size is easier had from its symbol than from its type.
fn widen_to_symbols(object: &Elf, mut spans: Vec<Span>) -> Vec<Span> {
    for (index, symbol) in object.elf_symbol_table().enumerate() {
        let Some(start) = symbol_address(object, index) else { continue };
        let after = spans.partition_point(|span| span.addresses.start <= start);
        if let Some(span) = spans[..after].last_mut().filter(|span| span.addresses.start == start) {
            span.addresses.end = span.addresses.end.max(start.saturating_add(symbol.st_size(ENDIAN)));
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;
    use object::ObjectSymbol;

    const SOURCE: &str = "struct S { static int member; };
        int table[4] = {1};
        __thread int local = 2;
        int S::member = 3;
        extern \"C\" int first() { return 1; }
        extern \"C\" int second() { return table[0]; }";

    fn compile(flags: &str) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("src")).unwrap();
        std::fs::write(folder.path().join("src/a.cc"), SOURCE).unwrap();
        let mut compiler = std::process::Command::new("c++");
        assert!(
            compiler
                .current_dir(&folder)
                .args(["-c", "src/a.cc"])
                .args(flags.split(' '))
                .status()
                .unwrap()
                .success()
        );
        std::fs::read(folder.path().join("a.o")).unwrap()
    }

    /// The lines of the last byte of each symbol, looked up in `bytes`.
    fn lines(intact: &[u8], bytes: &[u8]) -> Vec<String> {
        let (object, lines) = (Elf::parse(intact).unwrap(), SourceLines::new(bytes));
        let symbols = ["table", "local", "_ZN1S6memberE", "first", "second"]
            .map(|name| object.symbol_by_name(name).unwrap());
        let line = |symbol: &object::read::elf::ElfSymbol64<_>| {
            lines.find(symbol.section_index()?.0, symbol.address() + symbol.size() - 1)
        };
        symbols.iter().filter_map(line).map(|line| line.to_string()).collect()
    }

    #[test]
    fn code_and_variables() {
        for flags in ["-gdwarf-4 -fdebug-types-section", "-gdwarf-5 -O2 -ffunction-sections -fdata-sections"]
        {
            let object = compile(flags);
            assert_eq!(
                lines(&object, &object),
                [2, 3, 4, 5, 6].map(|line| format!("src/a.cc:{line}")),
                "{flags}"
            );
        }
        let object = compile("-g0");
        assert!(lines(&object, &object).is_empty());
    }

    #[test]
    fn damaged_objects_never_panic() {
        let intact = compile("-g");
        let mut random = fastrand::Rng::with_seed(5);
        let mut answers = 0;
        for _ in 0..2000 {
            let mut bytes = intact.clone();
            (0..4).for_each(|_| bytes[random.usize(..intact.len())] = random.u8(..));
            answers += lines(&intact, &bytes).len();
        }
        assert!((1000..10_000).contains(&answers), "{answers}");
    }
}
