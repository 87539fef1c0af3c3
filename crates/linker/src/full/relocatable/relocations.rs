//! Relocations under `-r`: the same ones, with new offsets and symbols.

use super::Joined;
use super::sections::{Chunk, ChunkKind};
use crate::base::id::{SectionIndex, SymbolIndex};
use crate::checks::relocations;
use crate::stages::emit::relocate::tombstone;
use crate::stages::gc::FailedReloc;
use crate::stages::reloc::plan::RelocError;
use relink_diagnostic::Result;
use relink_elf::encoding::RelocationFormat;
use relink_elf::{self as elf, LE, Relocation};

impl Joined<'_> {
    pub(super) fn render_relocations(&self, chunk: &Chunk, out: &mut Vec<u8>) -> Result<()> {
        if let ChunkKind::SFrame(_) = chunk.kind {
            self.render_sframe_relocations(chunk, out);
            return Ok(());
        }
        self.renumber(chunk, |_, relocation| {
            self.config.arch.encoding().push(relocation, out);
            Ok(())
        })
    }

    /// `REL` relocations have no addends of their own, so this puts the new ones in the chunk's `bytes`.
    pub(super) fn store_addends(&self, chunk: &Chunk, bytes: &mut [u8]) -> Result<()> {
        let arch = self.config.arch;
        if arch.encoding().relocations == RelocationFormat::Rela || chunk.relocation_count == 0 {
            return Ok(());
        }
        self.renumber(chunk, |old_type, relocation| {
            let field = arch.classify(old_type).ok_or(RelocError::UnknownType)?.field;
            let offset = relocation.r_offset.get(LE).wrapping_sub(chunk.offset);
            let bytes = bytes.get_mut(offset as usize..).ok_or(RelocError::Damaged)?;
            let addend = relocation.r_addend.get(LE);
            arch.store_addend(field, addend, bytes).map_err(|_| RelocError::OutOfRange(addend as u64))
        })
    }

    /// Calls `visit` with each relocation's type in the input, and its form in the output.
    fn renumber(
        &self,
        chunk: &Chunk,
        mut visit: impl FnMut(u32, &Relocation) -> Result<(), RelocError>,
    ) -> Result<()> {
        let object_index = chunk.file;
        let object = &self.analysis.resolution.objects[object_index];
        let renumbered = &self.symbols.renumbered[object_index];
        let mut failures = Vec::new();
        let mut copy = |section: SectionIndex, relocations: &[Relocation], shift: u64| {
            let size = object.extent(section).0;
            for relocation in relocations {
                let (offset, kind) = (relocation.r_offset.get(LE), relocation.r_type(LE, false));
                let place = offset.wrapping_add(shift);
                let renumbered = match renumbered.get(SymbolIndex::of(relocation)).filter(|_| offset <= size)
                {
                    Some(Some(symbol)) => {
                        let addend = symbol.shift.wrapping_add_signed(relocation.r_addend.get(LE));
                        Ok(elf::relocation(place, kind, symbol.index, addend))
                    }
                    Some(None)
                        if object.sections[section].kind.is_allocated()
                            && !object.tolerates_discarded(section) =>
                    {
                        Err(RelocError::DiscardedSymbol)
                    }
                    // The symbol was discarded, so the field gets a tombstone. It already holds zero; any
                    // other value takes a relocation with no symbol and that addend.
                    Some(None) => {
                        let value = tombstone(object.section_name(section));
                        Ok(elf::relocation(place, if value == 0 { 0 } else { kind }, 0, value))
                    }
                    None => Err(RelocError::Damaged),
                };
                if let Err(error) = renumbered.and_then(|renumbered| visit(kind, &renumbered)) {
                    failures.push(FailedReloc { section, relocation: *relocation, error });
                }
            }
        };
        if let ChunkKind::Section(section) = chunk.kind {
            copy(section, object.relocations(section), chunk.offset);
        } else {
            let mut offset = chunk.offset;
            for (_, record) in object.live_frames(&self.analysis.liveness[object_index].live) {
                copy(record.source, object.frame(record).1, offset.wrapping_sub(record.bytes.start.into()));
                offset += record.bytes.len() as u64;
            }
        }
        if failures.is_empty() {
            Ok(())
        } else {
            Err(relocations::failures(self.config, object, &failures).into())
        }
    }
}
