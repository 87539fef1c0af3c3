//! The addresses of the symbols that the linker and scripts define.

use super::{Layout, OutputSection};
use crate::base::id::OutputSectionIndex;
use crate::config::LinkConfig;
use crate::config::linker_symbols::BuiltinSymbol;
use crate::model::synthetic_section::SyntheticSection;
use foldhash::HashMap;
use relink_elf as elf;
use relink_script::{SectionStart, Value};

impl Layout {
    /// The last section of that name, preferring those that have any size.
    fn section_named(&self, name: &[u8]) -> Option<&OutputSection> {
        let section = |&index: &OutputSectionIndex| &self.sections[index];
        let sorted = self.by_name.get_or_init(|| {
            let mut indexes: Vec<_> = self.sections.indexes().collect();
            indexes.sort_by_key(|index| &section(index).name);
            indexes
        });
        let first = sorted.partition_point(|index| *section(index).name < *name);
        let namesakes = sorted[first..].iter().map(section).take_while(|section| section.name == name);
        namesakes.max_by_key(|section| section.capacity > 0)
    }

    /// Where a section's header says that it starts. One that holds only reserve has no header, and takes the
    /// start of the neighbour that its symbols are assigned to.
    fn visible_start(&self, section: &OutputSection) -> u64 {
        let is_reserve = section.capacity > 0 && !section.has_header();
        let neighbour = || {
            self.sections
                .iter()
                .find(|other| other.has_header() && other.header_index == section.header_index)
        };
        let shown = is_reserve.then(neighbour).flatten().unwrap_or(section);
        shown.address + shown.lead
    }

    /// The address and section that a script gave a symbol.
    pub fn script_symbol(&self, name: &[u8]) -> Option<(u64, Option<OutputSectionIndex>)> {
        let found = self.script_symbols.binary_search_by(|(other, ..)| other.as_bytes().cmp(name)).ok()?;
        let (_, address, section) = self.script_symbols[found];
        Some((address, section))
    }

    /// The address of a symbol with the flag `LINKER`, and the header index of its section.
    pub fn linker_symbol(&self, config: &LinkConfig, name: &[u8]) -> (u64, u32) {
        if let Some((address, section)) = self.script_symbol(name) {
            return (address, section.map_or(elf::ABSOLUTE, |section| self.sections[section].header_index));
        }
        self.builtin_symbol(config, name)
    }

    /// The values of the linker's own symbols that scripts read.
    pub fn values_for_scripts<'a>(&self, config: &'a LinkConfig) -> HashMap<&'a str, Value> {
        let value = |name: &'a str| {
            if let Some(BuiltinSymbol::Start(section) | BuiltinSymbol::Stop(section)) =
                BuiltinSymbol::named(config, name.as_bytes())
            {
                self.section_named(section)?;
            }
            let (address, header) = self.builtin_symbol(config, name.as_bytes());
            let section =
                self.sections.find_index(|section| section.has_header() && section.header_index == header);
            let start =
                section.map(|index| SectionStart { id: index.0, address: self.sections[index].address });
            Some((name, start.map_or(Value::absolute(address), |start| Value::in_section(start, address))))
        };
        BuiltinSymbol::read_by_scripts(config).filter_map(value).collect()
    }

    fn builtin_symbol(&self, config: &LinkConfig, name: &[u8]) -> (u64, u32) {
        let named = |name: &[u8]| self.section_named(name);
        let start = |section: &OutputSection| (self.visible_start(section), section.header_index);
        let end = |section: &OutputSection| {
            (self.visible_start(section).wrapping_add(section.size), section.header_index)
        };
        let last = |wanted: fn(&OutputSection) -> bool| {
            let shown =
                self.sections.iter().filter(|section| section.occupies_memory() && section.has_header());
            shown.filter(|section| wanted(section)).map(end).max()
        };
        // A section that is all reserve may lie beyond what is mapped.
        let bss = named(b".bss").filter(|section| section.has_header() || section.capacity == 0);
        let header =
            |table: SyntheticSection| self.section_of(table.part()).map_or(1, |section| section.header_index);
        let in_table = |table: SyntheticSection, offset: u64| match self.section_of(table.part()) {
            Some(section) => Some((self.visible_start(section).wrapping_add(offset), section.header_index)),
            None => Some((self.base.wrapping_add(offset), 1)),
        };
        let unwind_index = || self.sections.iter().find(|section| section.is_unwind_index(config.arch));
        let indirect = self.part_extent(SyntheticSection::RelaPlt.part());
        let found = BuiltinSymbol::named(config, name).and_then(|builtin| match builtin {
            BuiltinSymbol::Start(section) | BuiltinSymbol::ArrayStart(section) => named(section).map(start),
            BuiltinSymbol::Stop(section) | BuiltinSymbol::ArrayEnd(section) => named(section).map(end),
            // The dynamic linker, or a static PIE's start-up code, finds them through `.dynamic`. The range
            // stays empty, so that they are not applied twice.
            BuiltinSymbol::IrelativeStart | BuiltinSymbol::IrelativeEnd if config.mode.is_dynamic => None,
            BuiltinSymbol::IrelativeStart => in_table(SyntheticSection::RelaPlt, indirect.start),
            BuiltinSymbol::IrelativeEnd => in_table(SyntheticSection::RelaPlt, indirect.end),
            BuiltinSymbol::UnwindIndexStart => unwind_index().map(start),
            BuiltinSymbol::UnwindIndexEnd => unwind_index().map(end),
            BuiltinSymbol::FileHeader => None,
            BuiltinSymbol::GotTable => Some((self.bases.got_table, header(self.got_table(config)))),
            BuiltinSymbol::Synthetic(table) => in_table(table, self.part_extent(table.part()).start),
            BuiltinSymbol::ModuleBase => {
                let address =
                    if config.mode.is_shared { self.bases.tls_start } else { self.bases.thread_pointer };
                self.sections
                    .iter()
                    .find(|section| section.attributes.has(elf::SHF_TLS))
                    .map(|section| (address, section.header_index))
            }
            BuiltinSymbol::TextEnd => last(|section| section.attributes.has(elf::SHF_EXECINSTR)),
            BuiltinSymbol::BssStart if bss.is_some() => bss.map(start),
            BuiltinSymbol::BssEnd if bss.is_some() => bss.map(end),
            BuiltinSymbol::DataEnd | BuiltinSymbol::BssStart | BuiltinSymbol::BssEnd => {
                last(|section| section.attributes.has_bytes())
            }
            // Firmware's heap starts here, and must not follow a section that an option has put elsewhere.
            BuiltinSymbol::End if config.arch.is_firmware() => {
                last(|section| !section.is_placed || matches!(&*section.name, b".text" | b".data" | b".bss"))
            }
            BuiltinSymbol::End => last(|_| true),
        });
        found.unwrap_or((self.base, 1))
    }
}
