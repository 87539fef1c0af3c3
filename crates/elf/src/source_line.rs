//! Finds the source line of a place in a relocatable object, from its DWARF.

use crate::dwarf::walker::{Selection, Walker, local_reference};
use crate::dwarf::{self, DebugSections, Reader, UnitRef, address};
use crate::inspect::ElfFile;
use gimli::{Abbreviation, AttributeSpecification, Reader as _, UnitOffset};
use object::elf;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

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

/// The source lines of one object. Each table is built when it is first needed.
/// Missing or damaged DWARF gives no answer, never an error: the caller has one to report already.
pub struct SourceLines<'data> {
    bytes: &'data [u8],
    object: OnceLock<Option<ElfFile<'data>>>,
    code: OnceLock<Vec<Span>>,
    variables: OnceLock<Vec<Span>>,
}

struct Span {
    addresses: Range<u64>,
    source: SourceLine,
}

impl<'data> SourceLines<'data> {
    pub fn new(bytes: &'data [u8]) -> Self {
        Self { bytes, object: OnceLock::new(), code: OnceLock::new(), variables: OnceLock::new() }
    }

    fn object(&self) -> Option<&ElfFile<'data>> {
        self.object.get_or_init(|| ElfFile::parse(self.bytes).ok()).as_ref()
    }

    /// The source files that the debug info names, with the folder in which the compiler ran.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        let add = |unit: UnitRef| {
            let folder = dwarf::compiler_folder(&unit);
            paths.extend(dwarf::source_files(unit).iter().flatten().map(|file| folder.join(file)));
        };
        if let Some(object) = self.object() {
            for_each_unit(object, add);
        }
        paths
    }

    /// The line of the instruction, or the definition of the variable, that holds this byte.
    pub fn find(&self, section: usize, offset: u64) -> Option<SourceLine> {
        let object = self.object()?;
        let spans = if object.sections.get(section)?.has(elf::SHF_EXECINSTR) {
            self.code.get_or_init(|| collect(object, add_code))
        } else {
            let add = |unit: UnitRef, spans: &mut _| add_variables(object, unit, spans);
            self.variables.get_or_init(|| widen_to_symbols(object, collect(object, add)))
        };
        let address = address(object, section, offset);
        let span = spans[..spans.partition_point(|span| span.addresses.start <= address)].last()?;
        span.addresses.contains(&address).then(|| span.source.clone())
    }
}

fn for_each_unit(object: &ElfFile, mut visit: impl FnMut(UnitRef)) {
    let Ok(sections) = DebugSections::load(object) else { return };
    let dwarf = sections.dwarf();
    dwarf::compilation_units(&dwarf).for_each(|unit| visit(unit.unit_ref(&dwarf)));
}

fn collect(object: &ElfFile, add: impl Fn(UnitRef, &mut Vec<Span>) -> Option<()>) -> Vec<Span> {
    let mut spans = Vec::new();
    for_each_unit(object, |unit| _ = add(unit, &mut spans));
    spans.sort_by_key(|span| span.addresses.start);
    spans
}

fn files(unit: UnitRef) -> Vec<Option<Arc<Path>>> {
    dwarf::source_files(unit).into_iter().map(|file| file.map(Arc::from)).collect()
}

fn add_code(unit: UnitRef, spans: &mut Vec<Span>) -> Option<()> {
    let files = files(unit);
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

/// Selects the attributes of variables that have a location.
#[derive(Clone, Copy)]
struct Variables {
    is_located: bool,
}

impl Selection for Variables {
    fn of(abbreviation: &Abbreviation) -> Self {
        let mut names = abbreviation.attributes().iter().map(AttributeSpecification::name);
        let is_variable = abbreviation.tag() == gimli::DW_TAG_variable;
        Self { is_located: is_variable && names.any(|name| name == gimli::DW_AT_location) }
    }

    fn wants(self, _: AttributeSpecification) -> bool {
        self.is_located
    }
}

fn add_variables(object: &ElfFile, unit: UnitRef, spans: &mut Vec<Span>) -> Option<()> {
    let files = files(unit);
    let info = object
        .sections
        .iter()
        .find(|section| section.name == b".debug_info" && !section.has(elf::SHF_GROUP))?;
    let address_of = |mut location: Reader| match gimli::DwOp(location.read_u8().ok()?) {
        gimli::DW_OP_addrx | gimli::DW_OP_constx => {
            unit.address(gimli::DebugAddrIndex(location.read_uleb128().ok()? as usize)).ok()
        }
        // Ask the relocation, because a thread-local's field is too short for an address that tells its section.
        _ => {
            let site = location.offset_from(*gimli::Section::reader(&unit.dwarf.debug_info));
            Some(dwarf::relocated_value(object, info.relocations_in(site as u64, 1).first()?))
        }
    };
    let mut walker = Walker::<Variables>::new(&unit).ok()?;
    loop {
        let (mut location, mut declaration, mut file, mut line) = (None, None, None, None);
        let read = walker.next(|name, value| {
            match name {
                gimli::DW_AT_location => location = value.exprloc_value(),
                gimli::DW_AT_specification => declaration = local_reference(value),
                gimli::DW_AT_decl_file => file = value.udata_value(),
                gimli::DW_AT_decl_line => line = value.udata_value(),
                _ => {}
            }
            Ok(())
        });
        read.ok()??;
        // A definition repeats only what differs from its declaration.
        let inherited = |name| unit.entry(UnitOffset(declaration?)).ok()?.attr(name).ok()??.udata_value();
        let span = || {
            let start = address_of(location?.0)?;
            let file = files.get(file.or_else(|| inherited(gimli::DW_AT_decl_file))? as usize)?.clone()?;
            let line = line.or_else(|| inherited(gimli::DW_AT_decl_line))?;
            Some(Span { addresses: start..start.saturating_add(1), source: SourceLine { file, line } })
        };
        spans.extend(span());
    }
}

/// Gives each variable's span the size of its symbol, which is simpler than working out that of its type.
fn widen_to_symbols(object: &ElfFile, mut spans: Vec<Span>) -> Vec<Span> {
    for symbol in &object.symbols {
        let Some(section) = symbol.section else { continue };
        let start = address(object, section as usize, symbol.value);
        let after = spans.partition_point(|span| span.addresses.start <= start);
        if let Some(span) = spans[..after].last_mut().filter(|span| span.addresses.start == start) {
            span.addresses.end = span.addresses.end.max(start.saturating_add(symbol.size));
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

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

    /// The line of each symbol's last byte. The symbols come from `intact`, and the lines from `bytes`.
    fn lines(intact: &[u8], bytes: &[u8]) -> Vec<String> {
        let (object, lines) = (ElfFile::parse(intact).unwrap(), SourceLines::new(bytes));
        let line = |name: &str| {
            let symbol = object.symbols.iter().find(|symbol| symbol.name == name.as_bytes()).unwrap();
            lines.find(symbol.section? as usize, symbol.value + symbol.size - 1)
        };
        let names = ["table", "local", "_ZN1S6memberE", "first", "second"];
        names.into_iter().filter_map(line).map(|line| line.to_string()).collect()
    }

    #[test]
    fn code_and_variables() {
        for flags in [
            "-gdwarf-4 -fdebug-types-section",
            "-gdwarf-5 -fdebug-types-section -gz",
            "-gdwarf-5 -O2 -ffunction-sections -fdata-sections",
        ] {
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
