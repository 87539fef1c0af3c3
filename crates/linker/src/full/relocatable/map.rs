//! The output sections in the map of `-r`, where an address is an offset in its section.

use super::Joined;
use super::sections::ChunkKind;
use crate::full::reports::map::{push_heading, push_section, push_symbol};
use relink_elf::LE;

impl Joined<'_> {
    pub(super) fn map(&self) -> Vec<u8> {
        let objects = &self.analysis.resolution.objects;
        let mut symbols = Vec::new();
        for (file, listing) in self.symbols.listings.enumerated() {
            let (object, show) = (&objects[file], |name| self.config.show(name));
            let globals = listing
                .globals
                .iter()
                .map(|&own| (self.global_entry(file, own), show(object.symbol_ref_name(own))));
            let locals = listing.locals.iter().filter(|_| self.config.options.reports.map_locals);
            let locals = locals.map(|&own| {
                (self.local_entry(file, own), format!("(local) {}", show(object.symbol_name(own))))
            });
            let placed = globals
                .chain(locals)
                .filter_map(|((symbol, header), name)| Some((header?, symbol.st_value.get(LE), name)));
            symbols.extend(placed);
        }
        symbols.sort_unstable();
        let mut text = Vec::new();
        for output in self.sections.outputs.iter().filter(|output| !output.is_dropped) {
            let first = symbols.partition_point(|&(header, ..)| header < output.header_index);
            let mut symbols =
                symbols[first..].iter().take_while(|(header, ..)| *header == output.header_index).peekable();
            push_heading(output.name, 0, output.size, &mut text);
            text.push(b'\n');
            for chunk in self.sections.chunks[output.chunks.clone()].iter().filter(|chunk| chunk.size > 0) {
                let object = &objects[chunk.file];
                let name = match chunk.kind {
                    ChunkKind::Section(section) => object.section_name(section),
                    ChunkKind::Common(_) => b"COMMON",
                    _ => output.name,
                };
                push_section(name, chunk.offset, chunk.size, &object.source.to_string(), &mut text);
                while let Some((_, offset, name)) =
                    symbols.next_if(|(_, offset, _)| *offset < chunk.offset + chunk.size)
                {
                    push_symbol(*offset, name.as_bytes(), &mut text);
                }
            }
            symbols.for_each(|(_, offset, name)| push_symbol(*offset, name.as_bytes(), &mut text));
        }
        text
    }
}
