//! Connects the script interpreter to a layout in progress: answers its queries, and takes its symbols and
//! bytes.

use super::FillBytes;
use super::{InputSymbol, Pass};
use crate::base::id::OutputSectionIndex;
use crate::options::Paging;
use relink_script::{Environment, NEXT_SECTION, SectionPlacement, Value, align_up};
use relink_script::{Interpreter, Provision, Registers};

impl Pass<'_, '_> {
    fn fill_with(&mut self, pattern: Vec<u8>, size: u64) {
        if let Some(section) = self.registers.current {
            let offset = self.registers.dot.wrapping_sub(section.address);
            self.assigner.addresses.fills.push(FillBytes {
                section: OutputSectionIndex(section.id),
                offset,
                size,
                pattern,
            });
        }
    }
}

impl<'a> Interpreter<'a> for Pass<'a, '_> {
    fn registers_mut(&mut self) -> &mut Registers<'a> {
        &mut self.registers
    }

    fn provision(&self, name: &str) -> Provision {
        self.assigner.provisions.get(name.as_bytes()).copied().unwrap_or(Provision::Unwanted)
    }

    fn set_symbol(&mut self, name: &str, value: Option<Value>) {
        match value {
            Some(value) => self.assigner.addresses.symbols.insert(name.to_owned(), value),
            None => self.assigner.addresses.symbols.remove(name),
        };
    }

    fn put(&mut self, bytes: Vec<u8>) {
        let size = bytes.len() as u64;
        self.fill_with(bytes, size);
    }

    fn leave_gap(&mut self, size: u64) {
        if let Some(pattern) = self.registers.fill.clone() {
            self.fill_with(pattern, size);
        }
    }
}

impl Environment for Pass<'_, '_> {
    fn registers(&self) -> &Registers<'_> {
        &self.registers
    }

    fn script_symbol(&self, name: &str) -> Option<Value> {
        self.assigner.addresses.symbols.get(name).copied()
    }

    fn input_symbol(&self, name: &str) -> Option<Value> {
        Some(match (self.assigner.input_symbol)(name)? {
            InputSymbol::Absolute(value) => Value::absolute(value),
            InputSymbol::InSection(section, address) => Value::in_section(self.start_of(section), address),
            InputSymbol::InChunk(file, chunk, offset) => {
                let chunk = self.assigner.file_layouts[file].chunks[chunk];
                // The first pass may not have come to its section yet.
                let section = self.assigner.addresses.part_extents[chunk.part].section;
                section.map(|section| self.start_of(section)).map_or(Value::absolute(0), |start| {
                    Value::in_section(start, start.address.wrapping_add(chunk.offset).wrapping_add(offset))
                })
            }
        })
    }

    fn has_mode_bit(&self, name: &str) -> bool {
        self.assigner.functions.contains(name)
            && self
                .script_symbol(name)
                .or_else(|| self.input_symbol(name))
                .is_some_and(|value| value.address & 1 != 0)
    }

    fn linker_symbol(&self, name: &str) -> Option<Value> {
        self.assigner.linker_symbols.get(name).copied()
    }

    fn section(&self, name: &str) -> Option<SectionPlacement> {
        let sections = self.assigner.addresses.sections.enumerated();
        let (index, section) = if name == NEXT_SECTION {
            sections.skip(self.begun).find(|(_, section)| section.is_loaded())?
        } else {
            let namesakes = sections.filter(|(_, section)| section.name == name.as_bytes());
            namesakes.min_by_key(|(_, section)| section.capacity == 0)?
        };
        Some(SectionPlacement {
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
        self.assigner.header_size
    }

    fn segment_start(&self, name: &str) -> Option<u64> {
        self.assigner.config.settings.segment_start(name)
    }

    /// `DATA_SEGMENT_ALIGN`: moves on by one page and keeps the offset within the page, so that the data gets
    /// its own permissions in memory but needs no padding in the file. RELRO starts here.
    fn data_segment_align(&mut self, max_page_size: u64, _common_page_size: u64) -> u64 {
        let address = align_up(self.registers.dot, max_page_size)
            .wrapping_add(self.registers.dot & max_page_size.wrapping_sub(1));
        self.assigner.addresses.relro_start = Some(address);
        address
    }

    fn data_segment_relro_end(&mut self, _offset: u64, address: u64) -> u64 {
        let settings = self.assigner.config.settings;
        if settings.no_relro || settings.paging != Paging::Paged {
            return address;
        }
        // Protection is by page. Ending on a boundary of the largest page size protects all of RELRO, and
        // nothing after it, whichever size the kernel uses.
        let end = align_up(address, self.registers.max_page_size);
        self.assigner.addresses.relro_end = Some(end);
        end
    }
}
