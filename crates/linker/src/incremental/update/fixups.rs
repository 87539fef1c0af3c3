//! Patches the references to what has moved, in the files that are not written again. It opens none of them.

use super::database::Database;
use super::draft::Draft;
use super::worklist::Worklist;
use crate::base::id::{FileId, NameId};
use crate::incremental::reason::Reason;
use crate::model::symbol::Target;
use crate::stages::reloc::value;
use relink_elf::arch::formula::Origin;

/// Returns how many there were.
pub fn run(db: &Database, worklist: &Worklist, draft: &mut Draft) -> Result<usize, Reason> {
    let mut moved: Vec<(FileId, NameId, Target)> = Vec::new();
    for (name, old) in db.changed_names().into_iter().filter(|(name, old)| {
        value::dependencies(&old.target) != value::dependencies(&db.state.name(*name).target)
    }) {
        let referrers =
            db.state.mentioners(name).iter().filter(|entry| entry.role().standing().is_in_object());
        moved.extend(
            referrers
                .filter(|entry| !worklist.rewritten().contains(&entry.file()))
                .map(|entry| (entry.file(), name, old.target)),
        );
    }
    moved.sort_unstable_by_key(|&(file, name, _)| (file, name));
    moved.dedup_by_key(|&mut (file, name, _)| (file, name));

    let (arch, layout) = (db.rules.arch, &db.state.root.layout);
    let loaded: Vec<_> =
        layout.sections.iter().filter(|section| section.capacity > 0 && section.shape.has_bytes()).collect();
    let mut section = loaded[0];
    let mut fields = Vec::new();
    for (file, name, old) in moved {
        let (stored, new) = (db.state.file(file), &db.state.name(name).target);
        for (index, record) in db.records_of(file, name) {
            let start = index
                .checked_sub(1)
                .map_or(0, |before| db.state.store.get(stored.mentions, before).sites_end);
            for site in db.state.store.range(stored.sites, start as usize..record.sites_end as usize) {
                let (offset, formula) = (site.offset(), site.formula());
                let holds = |section: &&crate::stages::layout::OutputSection| {
                    offset.wrapping_sub(section.offset) < section.capacity
                };
                if formula.origin != Origin::Zero && !holds(&section) {
                    section = loaded.iter().copied().find(holds).expect("a site is in a section");
                }
                let place = section.address.wrapping_add(offset).wrapping_sub(section.offset);
                let addend = site.addend().ok_or(Reason::WideAddend)?;
                let value = layout.anchors.value(formula, new, addend, place);
                if value != layout.anchors.value(formula, &old, addend, place) {
                    fields.push((offset, formula.field, value));
                }
            }
        }
    }

    fields.sort_unstable_by_key(|&(offset, ..)| offset);
    for &(offset, field, value) in &fields {
        let mut bytes = [0; 8];
        let bytes = &mut bytes[..field.size()];
        bytes.copy_from_slice(&draft.image[offset as usize..][..field.size()]);
        field.store(arch, value, bytes).map_err(|_| Reason::Errors)?;
        draft.patch.write_field(offset, bytes);
    }
    Ok(fields.len())
}
