//! What a script's expressions see of a layout in progress.

use super::{InputSymbol, Pass};
use crate::options::Paging;
use relink_script::{Environment, SectionFacts, SectionStart, Value, align_up};

impl Environment for Pass<'_, '_> {
    fn is_final(&self) -> bool {
        self.is_final
    }

    fn current_section(&self) -> Option<SectionStart> {
        self.current
    }

    fn nearby_section(&self) -> Option<SectionStart> {
        self.nearby
    }

    fn dot(&self) -> u64 {
        self.dot
    }

    fn symbol(&self, name: &str) -> Option<Value> {
        let of_input = || match (self.link.input_symbol)(name)? {
            InputSymbol::Absolute(value) => Some(Value::absolute(value)),
            InputSymbol::InSection(section, address) => {
                Some(Value::in_section(self.start_of(section), address))
            }
            InputSymbol::InChunk(file, chunk, offset) => {
                let chunk = self.link.file_layouts[file].chunks[chunk];
                let start =
                    self.start_of(self.link.addresses.part_extents[chunk.part.index()].section? as usize);
                Some(Value::in_section(start, start.address.wrapping_add(chunk.offset).wrapping_add(offset)))
            }
        };
        self.link.addresses.symbols.get(name).copied().or_else(of_input)
    }

    fn is_defined(&self, name: &str) -> bool {
        self.assigned.contains(name) || (self.link.input_symbol)(name).is_some()
    }

    fn section(&self, name: &str) -> Option<SectionFacts> {
        let namesakes = self
            .link
            .addresses
            .sections
            .iter()
            .enumerate()
            .filter(|(_, section)| section.name == name.as_bytes());
        let (index, section) = namesakes.min_by_key(|(_, section)| section.capacity == 0)?;
        Some(SectionFacts {
            start: self.start_of(index),
            load_address: section.load_address,
            size: section.size,
            alignment: section.attributes.alignment,
        })
    }

    fn region(&self, name: &str) -> Option<(u64, u64)> {
        self.regions.extent(name)
    }

    fn size_of_headers(&self) -> u64 {
        self.reads_header_size.set(true);
        self.link.header_size
    }

    fn max_page_size(&self) -> u64 {
        self.link.config.max_page_size()
    }

    fn common_page_size(&self) -> u64 {
        self.link.config.common_page_size()
    }

    fn segment_start(&self, name: &str) -> Option<u64> {
        self.link.config.settings.image_base.filter(|_| name == "text-segment")
    }

    fn has_sane_expressions(&self) -> bool {
        self.link.config.commands.contains(&relink_script::Command::SaneExpressions)
    }

    fn data_segment_align(&mut self, max_page_size: u64, _common_page_size: u64) -> u64 {
        let address =
            align_up(self.dot, max_page_size).wrapping_add(self.dot & max_page_size.wrapping_sub(1));
        self.link.addresses.relro_start = Some(address);
        address
    }

    fn data_segment_relro_end(&mut self, _offset: u64, address: u64) -> u64 {
        let settings = self.link.config.settings;
        if settings.no_relro || settings.paging != Paging::Paged {
            return address;
        }
        // Whatever the page size at run time, nothing writable shares a page with what is protected.
        let end = align_up(address, self.max_page_size());
        self.link.addresses.relro_end = Some(end);
        end
    }
}
