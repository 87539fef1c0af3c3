//! What one object or linked file says about lists, and the opening of files and archives.

use crate::memory::Memory;
use crate::{Error, FORMAT, Problem, elf, nodes};
use object::read::archive::ArchiveFile;
use object::{BinaryFormat, File, FileKind, Object, ObjectSymbol, SymbolKind};
use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub size: u32,
    pub alignment: u32,
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "size {} and alignment {}", self.size, self.alignment)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub key: i32,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Known once linked.
    pub address: Option<u64>,
    /// Copies of an inline entry agree in this, and count once.
    pub identity: Option<String>,
    /// Under `RELINK_LIST_USE_TABLE`, what follows `relink_entry_` in the entry's name.
    pub table_name: Option<String>,
}

impl Entry {
    /// `FILE:LINE`, or as much of it as is known.
    pub fn source(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(self.line.map_or(file.clone(), |line| format!("{file}:{line}")))
    }
}

#[derive(Clone, Debug, Default)]
pub struct List {
    pub shape: Option<Shape>,
    /// COFF and Mach-O files record this only under `RELINK_LIST_USE_TABLE`.
    pub is_walked: bool,
    pub uses_table: bool,
    /// In the order of a walk.
    pub entries: Vec<Entry>,
    /// If all of a file's Rust entries come through one `list!`, that declaration's own list.
    pub(crate) declaration: Option<String>,
    /// A second shape in the same file, which is an error unless crates have separate copies of the list.
    other_shape: Option<Shape>,
}

/// An object, an archive member or a linked file.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// A path, or `ARCHIVE(MEMBER)`.
    pub name: String,
    pub is_member: bool,
    pub is_linked: bool,
    pub lists: BTreeMap<String, List>,
    /// An object's external definitions, and whether each is strong.
    pub(crate) definitions: Vec<(String, bool)>,
}

impl Unit {
    pub(crate) fn list(&mut self, name: &str) -> &mut List {
        self.lists.entry(name.to_owned()).or_default()
    }

    /// The list of this name, which was seen with this shape.
    pub(crate) fn shaped(&mut self, name: &str, format: u32, shape: Shape) -> Result<&mut List, Problem> {
        if format != FORMAT {
            return Err(Problem::OtherFormat(format));
        }
        let list = self.list(name);
        if *list.shape.get_or_insert(shape) != shape {
            list.other_shape = Some(shape);
        }
        Ok(list)
    }

    /// A Rust entry is in the list `NAME`, and again in its declaring crate's own `NAME__crate_ID`. The
    /// crates' copies are walked if there are several, and `NAME` otherwise.
    fn keep_walked_copies(&mut self) {
        let mut copies = BTreeMap::<String, Vec<String>>::new();
        for name in self.lists.keys() {
            if let Some((shared, id)) = name.rsplit_once("__crate_")
                && id.len() == 10
                && id.parse::<u32>().is_ok()
            {
                copies.entry(shared.into()).or_default().push(name.clone());
            }
        }
        for (shared, copies) in copies {
            let count = |name| self.lists.get(name).map_or(0, |list| list.entries.len());
            if let [only] = &*copies {
                self.lists.remove(only);
                self.list(&shared).declaration = Some(only.clone());
            } else if count(&shared) == copies.iter().map(count).sum() {
                self.lists.remove(&shared);
            }
        }
    }
}

/// Reads one object or linked file. `name` is only for messages.
pub fn read(name: &str, data: &[u8]) -> Result<Unit, Error> {
    let mut unit = Unit { name: name.to_owned(), ..Unit::default() };
    fill(&mut unit, data).map_err(|problem| problem.of(name))?;
    Ok(unit)
}

/// Reads an object, a linked file, or each member of an archive.
pub fn read_path(path: &Path) -> Result<Vec<Unit>, Error> {
    let name = path.display().to_string();
    let data = load(path).map_err(|problem| problem.of(&name))?;
    if FileKind::parse(&*data) != Ok(FileKind::Archive) && data != object::archive::MAGIC {
        return Ok(vec![read(&name, &data)?]);
    }
    let malformed = |error| Problem::Malformed(error).of(&name);
    let mut units = Vec::new();
    for member in ArchiveFile::parse(&*data).map_err(malformed)?.members() {
        let member = member.map_err(malformed)?;
        let member_name = String::from_utf8_lossy(member.name());
        let full_name = format!("{name}({member_name})");
        let unit = if member.is_thin() {
            let path = path.parent().unwrap_or(path).join(&*member_name);
            read(&full_name, &load(&path).map_err(|problem| problem.of(&full_name))?)
        } else {
            read(&full_name, member.data(&*data).map_err(malformed)?)
        };
        match unit {
            Ok(unit) => units.push(Unit { is_member: true, ..unit }),
            // Archives also carry metadata and import stubs, which hold no entries.
            Err(Error { problem: Problem::NotAnObject, .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(units)
}

fn load(path: &Path) -> Result<Vec<u8>, Problem> {
    // A device or a pipe might never end.
    if !fs::metadata(path).map_err(Problem::Io)?.is_file() {
        return Err(Problem::NotAnObject);
    }
    fs::read(path).map_err(Problem::Io)
}

fn fill(unit: &mut Unit, data: &[u8]) -> Result<(), Problem> {
    const BITCODE: [&[u8]; 2] = [b"BC\xc0\xde", b"\xde\xc0\x17\x0b"];
    if BITCODE.iter().any(|magic| data.starts_with(magic)) {
        return Err(Problem::NeedsLto);
    }
    if matches!(FileKind::parse(data), Err(_) | Ok(FileKind::CoffImport)) {
        return Err(Problem::NotAnObject);
    }
    let file = File::parse(data)?;
    let mut memory = Memory::new(&file);
    unit.is_linked = memory.is_linked();
    for symbol in file.symbols().filter(|symbol| !unit.is_linked && symbol.is_global()) {
        if memory.c_name(&symbol) == "__gnu_lto_slim" {
            return Err(Problem::NeedsLto);
        }
        if symbol.section_index().is_some() && symbol.kind() != SymbolKind::Tls {
            unit.definitions.push((symbol.name().unwrap_or_default().to_owned(), !symbol.is_weak()));
        }
    }
    if file.format() == BinaryFormat::Elf {
        elf::read(unit, &mut memory, data)?;
    } else {
        nodes::read_pool(unit, &mut memory)?;
    }
    nodes::read_tabled(unit, &memory)?;
    unit.keep_walked_copies();
    for (name, list) in &mut unit.lists {
        if let Some((other_shape, shape)) = list.shape.zip(list.other_shape) {
            let other = "the same file".into();
            return Err(Problem::OtherShape { list: name.clone(), shape, other, other_shape });
        }
        list.entries.sort_by_key(|entry| entry.key);
    }
    Ok(())
}
