//! `.sframe` under `-r`: one table of the live functions, whose addresses are left to relocations.

use super::Joined;
use super::sections::{Chunk, ChunkKind, Sections, too_large};
use crate::base::id::ObjectIndex;
use crate::config::LinkConfig;
use crate::full::analysis::Analysis;
use crate::model::attributes::SectionAttributes;
use crate::model::object::sframe::Described;
use crate::model::properties::ObjectProperties;
use crate::model::synthetic_section::SyntheticSection;
use relink_diagnostic::Result;
use relink_elf as elf;

fn functions(analysis: &Analysis) -> impl Iterator<Item = (ObjectIndex, &Described)> {
    analysis.resolution.objects.enumerated().flat_map(|(file, object)| {
        object.live_sframe(&analysis.liveness[file].live).map(move |described| (file, described))
    })
}

impl Sections<'_> {
    /// The table, if the output has one.
    pub(super) fn sframe(
        &mut self,
        config: &LinkConfig,
        analysis: &Analysis,
        properties: &ObjectProperties,
    ) -> Result<Option<Chunk>> {
        let Some((format, abi)) = properties.sframe.zip(config.arch.sframe_abi()) else { return Ok(None) };
        let table = SyntheticSection::SFrame;
        let attributes =
            SectionAttributes { kind: format.section_type(), ..table.attributes(config.arch.encoding()) };
        let Some(destination) =
            config.parts.destination(table.section_name().as_bytes(), attributes.flags, None)
        else {
            return Ok(None);
        };
        let all: Vec<_> = functions(analysis).map(|(_, described)| (0, described.function)).collect();
        let bytes = format.encode(abi, &all, false).ok_or_else(too_large)?;
        let kind = ChunkKind::SFrame(self.literals.len() as u32);
        let chunk = Chunk::new(ObjectIndex::INTERNAL, kind, attributes, bytes.len() as u64);
        self.literals.push(bytes);
        Ok(Some(Chunk { part: destination.part, relocation_count: all.len() as u32, ..chunk }))
    }
}

impl Joined<'_> {
    pub(super) fn render_sframe_relocations(&self, chunk: &Chunk, out: &mut Vec<u8>) {
        let Some((format, abi)) = self.properties.sframe.zip(self.config.arch.sframe_abi()) else { return };
        for (index, (file, described)) in functions(self.analysis).enumerate() {
            let code = self.sections.file_locations[file].sections[described.section].expect("it is live");
            let (field, kind) = format.relocation(abi, index);
            let (symbol, addend) =
                (self.sections.outputs[code.output].symbol, code.offset.wrapping_add(described.offset));
            self.config
                .arch
                .encoding()
                .push(&elf::relocation(chunk.offset + field, kind, symbol, addend), out);
        }
    }
}
