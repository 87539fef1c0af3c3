//! Patches the references to symbols that have moved, in the files that are not rewritten.
//!
//! It takes the symbols whose address, size or table entries have changed, and computes each of their stored
//! fixups again. No object is opened: a fixup holds all that the value needs. The instructions around it stay
//! valid, since a file whose relocations would be planned differently has been rewritten instead.

use super::database::Database;
use super::draft::Draft;
use super::thunks::Thunks;
use super::worklist::Worklist;
use crate::base::id::{FileId, SymbolId};
use crate::incremental::reason::FullLinkReason;
use crate::model::symbol::ResolvedSymbol;
use crate::stages::reloc::value;
use relink_elf::arch::expr::Origin;

/// Returns how many references were patched.
pub fn run(
    db: &Database,
    worklist: &Worklist,
    draft: &mut Draft,
    thunks: &mut Thunks,
) -> Result<usize, FullLinkReason> {
    let mut moved: Vec<(FileId, SymbolId, ResolvedSymbol)> = Vec::new();
    for (symbol_id, old) in db.changed_symbols().into_iter().filter(|(symbol_id, old)| {
        value::dependencies(&old.resolved) != value::dependencies(&db.state.symbol(*symbol_id).resolved)
    }) {
        let referrers =
            db.state.users(symbol_id).iter().filter(|entry| entry.ref_info().kind().is_in_object());
        moved.extend(
            referrers
                .filter(|entry| !worklist.rewritten().contains(&entry.file()))
                .map(|entry| (entry.file(), symbol_id, old.resolved)),
        );
    }
    moved.sort_unstable_by_key(|&(file, symbol_id, _)| (file, symbol_id));
    moved.dedup_by_key(|&mut (file, symbol_id, _)| (file, symbol_id));

    let (arch, layout) = (db.config.arch, &db.state.root.layout);
    let in_file: Vec<_> = layout
        .sections
        .iter()
        .filter(|section| section.capacity > 0 && section.attributes.has_bytes())
        .collect();
    let mut section = in_file[0];
    let mut fields = Vec::new();
    for (file, symbol_id, old) in moved {
        let (stored, new) = (db.state.file(file), &db.state.symbol(symbol_id).resolved);
        for (index, record) in db.records_of(file, symbol_id) {
            let start = index
                .checked_sub(1)
                .map_or(0, |before| db.state.store.get(stored.symbol_refs, before).fixups_end);
            for fixup in db.state.store.range(stored.fixups, start as usize..record.fixups_end as usize) {
                let (offset, expr) = (fixup.offset(), fixup.expr());
                let holds = |section: &&crate::stages::layout::OutputSection| {
                    offset.wrapping_sub(section.offset) < section.capacity
                };
                if expr.origin != Origin::Zero && !holds(&section) {
                    section = in_file.iter().copied().find(holds).expect("a fixup is in a section");
                }
                let pc = section.address.wrapping_add(offset).wrapping_sub(section.offset);
                let addend = fixup.addend().ok_or(FullLinkReason::WideAddend)?;
                let values = [&old, new].map(|resolved| layout.bases.value(expr, resolved, addend, pc));
                if values[0] != values[1] {
                    fields.push((offset, expr.field, thunks.redirect(db, file, expr.field, pc, values)?));
                }
            }
        }
    }

    fields.sort_unstable_by_key(|&(offset, ..)| offset);
    for &(offset, field, value) in &fields {
        let mut bytes = [0; 8];
        let bytes = &mut bytes[..field.size()];
        bytes.copy_from_slice(&draft.image[offset as usize..][..field.size()]);
        field.store(arch, value, bytes).map_err(|_| FullLinkReason::Errors)?;
        draft.patch.write_field(offset, bytes);
    }
    Ok(fields.len())
}
