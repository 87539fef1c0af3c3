//! The addresses of the symbols that the linker and scripts define.

use super::{Layout, OutputSection};
use crate::config::Rules;
use crate::config::linker_symbols::Boundary;
use crate::model::synthetic_section::Table;
use relink_elf as elf;

impl Layout {
    /// The last section of that name, preferring those that have any size.
    fn section_named(&self, name: &[u8]) -> Option<&OutputSection> {
        let section = |&position: &u32| &self.sections[position as usize];
        let sorted = self.by_name.get_or_init(|| {
            let mut positions: Vec<u32> = (0..self.sections.len() as u32).collect();
            positions.sort_by_key(|position| &section(position).name);
            positions
        });
        let first = sorted.partition_point(|position| *section(position).name < *name);
        let namesakes = sorted[first..].iter().map(section).take_while(|section| section.name == name);
        namesakes.max_by_key(|section| section.capacity > 0)
    }

    /// A section that is all reserve has its bounds in the neighbour whose header it goes by.
    fn visible_start(&self, section: &OutputSection) -> u64 {
        let is_reserve = section.capacity > 0 && !section.has_header();
        let neighbour =
            || self.sections.iter().find(|other| other.has_header() && other.header == section.header);
        let shown = is_reserve.then(neighbour).flatten().unwrap_or(section);
        shown.address + shown.lead
    }

    /// The address and section that a script gave a symbol.
    pub fn script_symbol(&self, name: &[u8]) -> Option<(u64, Option<usize>)> {
        let found = self.script_symbols.binary_search_by(|(other, ..)| other.as_bytes().cmp(name)).ok()?;
        let (_, address, section) = self.script_symbols[found];
        Some((address, section))
    }

    /// The address of a symbol of class `LINKER`, and the header index of its section.
    pub fn linker_symbol(&self, rules: &Rules, name: &[u8]) -> (u64, u32) {
        if let Some((address, section)) = self.script_symbol(name) {
            return (address, section.map_or(elf::ABSOLUTE, |section| self.sections[section].header));
        }
        let named = |name: &[u8]| self.section_named(name);
        let start = |section: &OutputSection| (self.visible_start(section), section.header);
        let end = |section: &OutputSection| {
            (self.visible_start(section).wrapping_add(section.size), section.header)
        };
        let last = |wanted: fn(&OutputSection) -> bool| {
            let shown =
                self.sections.iter().filter(|section| section.occupies_memory() && section.has_header());
            shown.filter(|section| wanted(section)).map(end).max()
        };
        // A section that is all reserve may lie beyond what is mapped.
        let bss = named(b".bss").filter(|section| section.has_header() || section.capacity == 0);
        let header = |table: Table| self.section_of(table.part()).map_or(1, |section| section.header);
        let in_table = |table: Table, offset: u64| match self.section_of(table.part()) {
            Some(section) => Some((self.visible_start(section).wrapping_add(offset), section.header)),
            None => Some((self.base.wrapping_add(offset), 1)),
        };
        let indirect = self.place(Table::PltRelocations.part());
        let found = Boundary::named(rules, name).and_then(|boundary| match boundary {
            Boundary::Start(section) | Boundary::ArrayStart(section) => named(section).map(start),
            Boundary::Stop(section) | Boundary::ArrayEnd(section) => named(section).map(end),
            // Where there is a `.dynamic`, they are found through that.
            Boundary::IndirectStart | Boundary::IndirectEnd if rules.mode.is_dynamic => None,
            Boundary::IndirectStart => in_table(Table::PltRelocations, indirect.start),
            Boundary::IndirectEnd => in_table(Table::PltRelocations, indirect.end),
            Boundary::FileHeader => None,
            Boundary::GotTable => Some((self.anchors.got_table, header(self.got_table(rules)))),
            Boundary::Table(table) => in_table(table, self.place(table.part()).start),
            Boundary::ModuleBase => {
                let address =
                    if rules.mode.is_shared { self.anchors.tls_start } else { self.anchors.thread_pointer };
                self.sections
                    .iter()
                    .find(|section| section.shape.has(elf::SHF_TLS))
                    .map(|section| (address, section.header))
            }
            Boundary::TextEnd => last(|section| section.shape.has(elf::SHF_EXECINSTR)),
            Boundary::BssStart if bss.is_some() => bss.map(start),
            Boundary::DataEnd | Boundary::BssStart => last(|section| section.shape.has_bytes()),
            Boundary::End => last(|_| true),
        });
        found.unwrap_or((self.base, 1))
    }
}
