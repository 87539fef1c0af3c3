//! Renders a section whose code may have shrunk. It is in a static program, so it has no dynamic relocations.

use super::relocate::Relocator;
use super::render::ObjectWriter;
use crate::base::id::SectionIndex;
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::stages::layout::chunks::Chunk;
use crate::stages::reloc::plan::{Plan, RelocError};
use crate::stages::reloc::value::got_need;
use relink_elf::arch::expr::{Origin, RelocExpr};
use relink_elf::arch::shrinking::Code;
use relink_elf::{LE, Relocation};

impl ObjectWriter<'_> {
    /// A relocation's value before its own address is subtracted.
    #[inline]
    pub fn target(&self, plan: &Plan, resolved: &ResolvedSymbol) -> Option<u64> {
        if resolved.flags.contains(SymbolFlags::MERGED) {
            let offset = resolved.address.wrapping_add_signed(plan.addend);
            return self.file.strings.address(resolved.size as usize, offset, self.cells);
        }
        let addend = self.file.object.output_addend(plan.symbol, plan.addend);
        Some(self.layout.bases.value(RelocExpr { origin: Origin::Zero, ..plan.expr }, resolved, addend, 0))
    }

    pub(super) fn render_shrunk(
        &self,
        chunk: &Chunk,
        section: SectionIndex,
        code: &Code,
        relocator: &mut Relocator,
        out: &mut Vec<u8>,
    ) {
        let (object, mode) = (self.file.object, self.config.mode);
        let relocated = object.relocated(section, mode.arch.encoding());
        let (start, address) = (out.len(), self.layout.address(chunk.part, chunk.offset));
        let evaluate = |relocator: &mut Relocator, relocation: &Relocation| {
            let plan = relocated.plan_one(mode, &self.file.object_resolution.symbol_flags, relocation);
            let found = plan.and_then(|plan| {
                let resolved = &relocator.resolved_symbols[plan.symbol];
                // A section that is not loaded was never scanned, so it has asked for no GOT slot.
                if !resolved.needs.contains(got_need(plan.expr.base)) {
                    return Err(RelocError::UnknownType);
                }
                Ok((self.target(&plan, resolved).ok_or(RelocError::Damaged)?, plan))
            });
            found.map_err(|error| relocator.fail(section, relocation, error)).ok()
        };
        let target = |relocation: &Relocation| evaluate(relocator, relocation).map_or(0, |(value, _)| value);
        for (relocation, value) in code.write(address, self.layout.bases.global_pointer, target, out) {
            relocator.fail(section, &relocation, RelocError::OutOfRange(value));
        }
        for relocation in relocated.relocations {
            if !Code::applies(relocation.r_type(LE, false))
                && let Some((target, plan)) = evaluate(relocator, relocation)
            {
                let offset = object.shrunk.offset(section, plan.offset as u64);
                let origin = if plan.expr.origin == Origin::Pc { address.wrapping_add(offset) } else { 0 };
                let bytes = out.get_mut(start + offset as usize..).unwrap_or_default();
                relocator.store(section, relocation, plan.expr.field, target.wrapping_sub(origin), bytes);
            }
        }
    }
}
