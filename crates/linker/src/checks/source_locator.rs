//! Says where an offset in an object is: by source line if it can, and by object and function.

use crate::base::id::{Id, SectionIndex, SymbolIndex};
use crate::config::LinkConfig;
use crate::model::object::{Object, SymbolSection};
use relink_elf::source_line::SourceLines;
use relink_elf::{self as elf, LE};

pub struct SourceLocator<'a> {
    config: &'a LinkConfig,
    object: &'a Object,
    lines: SourceLines<'static>,
}

impl<'a> SourceLocator<'a> {
    pub fn new(config: &'a LinkConfig, object: &'a Object) -> Self {
        Self { config, object, lines: SourceLines::new(object.source.bytes) }
    }

    /// Such as "referenced by main.c:3", and under that "libx.a(main.o):(main)".
    pub fn note(&self, verb: &str, section: SectionIndex, offset: u64) -> String {
        let object = self.object;
        let encloses = |&index: &SymbolIndex| {
            let symbol = &object.symbols[index];
            offset.wrapping_sub(symbol.st_value.get(LE)) < symbol.st_size.get(LE)
                && symbol.st_type() != elf::STT_SECTION
                && object.symbol_section(index) == SymbolSection::Section(section)
        };
        let inside = match object.symbols.indexes().find(encloses) {
            Some(symbol) => self.config.show(object.symbol_name(symbol)),
            None => format!("{}+{offset:#x}", object.section_name(section).escape_ascii()),
        };
        let place = format!("{}:({inside})", object.source);
        match self.lines.find(section.index(), offset) {
            Some(line) => format!("{verb} {line}\n{:width$} {place}", "", width = verb.len()),
            None => format!("{verb} {place}"),
        }
    }

    pub fn definition(&self, symbol: SymbolIndex) -> String {
        match self.object.symbol_section(symbol) {
            SymbolSection::Section(section) => {
                self.note("defined at", section, self.object.symbols[symbol].st_value.get(LE))
            }
            _ => format!("defined in {}", self.object.source),
        }
    }
}
