//! Which linker made a file, as its `.comment` section tells.

use object::{Object, ObjectKind, ObjectSection, ReadCache};
use std::fs::File;
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub enum Maker {
    Relink,
    Another,
    /// Relink always writes the section, but distributions strip it.
    Unknown,
}

pub struct LinkedFile {
    pub maker: Maker,
    pub has_symbols: bool,
    pub has_debug_info: bool,
}

impl LinkedFile {
    /// `None` unless it is an ELF program or shared library.
    pub fn read(path: &Path) -> Option<Self> {
        let cache = ReadCache::new(File::open(path).ok()?);
        let file = object::File::parse(&cache).ok().filter(|file| file.kind() != ObjectKind::Relocatable)?;
        let maker = match file.section_by_name(".comment").and_then(|section| section.data().ok()) {
            Some(comment) if String::from_utf8_lossy(comment).contains("Linker: Relink") => Maker::Relink,
            Some(_) => Maker::Another,
            None => Maker::Unknown,
        };
        let has = |name| file.section_by_name(name).is_some();
        Some(Self { maker, has_symbols: has(".symtab"), has_debug_info: has(".debug_info") })
    }
}
