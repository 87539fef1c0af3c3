//! Relocations under `-r`: the same ones, with new offsets and symbols.

use super::Joined;
use super::sections::{Chunk, ChunkKind};
use crate::base::id::{SectionIndex, SymbolIndex};
use crate::checks::relocations;
use crate::stages::emit::relocate::tombstone;
use crate::stages::gc::FailedReloc;
use crate::stages::reloc::plan::RelocError;
use relink_diagnostic::Result;
use relink_elf::{self as elf, LE, Relocation};

impl Joined<'_> {
    pub(super) fn render_relocations(&self, chunk: &Chunk, out: &mut Vec<u8>) -> Result<()> {
        let encoding = self.config.arch.encoding();
        let object_index = chunk.file;
        let object = &self.analysis.resolution.objects[object_index];
        let renumbered = &self.symbols.renumbered[object_index];
        let mut failures = Vec::new();
        let mut copy = |section: SectionIndex, relocations: &[Relocation], shift: u64| {
            let size = object.extent(section).0;
            let start = out.len();
            out.extend_from_slice(&encoding.encode(relocations));
            encoding.edit(&mut out[start..], |relocation: &mut Relocation| {
                let mut fail = |error| failures.push(FailedReloc { section, relocation: *relocation, error });
                let (offset, kind) = (relocation.r_offset.get(LE), relocation.r_type(LE, false));
                let place = offset.wrapping_add(shift);
                match renumbered.get(SymbolIndex::of(relocation)).filter(|_| offset <= size) {
                    Some(Some(symbol)) => {
                        let addend = symbol.shift.wrapping_add_signed(relocation.r_addend.get(LE));
                        *relocation = elf::relocation(place, kind, symbol.index, addend);
                    }
                    Some(None)
                        if object.sections[section].kind.is_allocated()
                            && !object.tolerates_discarded(section) =>
                    {
                        fail(RelocError::DiscardedSymbol)
                    }
                    // The symbol was discarded, so the field gets a tombstone. It already holds zero; any
                    // other value takes a relocation with no symbol and that addend.
                    Some(None) => {
                        let value = tombstone(object.section_name(section));
                        *relocation = elf::relocation(place, if value == 0 { 0 } else { kind }, 0, value);
                    }
                    None => fail(RelocError::Damaged),
                }
            });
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
