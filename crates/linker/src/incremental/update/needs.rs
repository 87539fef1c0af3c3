//! Brings up to date what each symbol needs: a GOT slot, a PLT entry or a copy.
//!
//! A symbol's needs are the union of what all live relocations ask of it. This step compares the old and new
//! records of the files that were marked again. A need that one of them has gained is added. One that it has
//! lost is removed only if no other user of the symbol still has it.

use super::database::{Database, for_each_difference};
use super::files::OpenFiles;
use crate::incremental::state::records::SymbolRefRecord;
use crate::model::symbol::Needs;

pub fn run(db: &mut Database, open_files: &OpenFiles) {
    open_files.record_liveness(db);
    let (mut gained, mut lost) = (Vec::new(), Vec::new());
    for (&file, records) in db.changed_records() {
        let used = |records: &[SymbolRefRecord]| {
            records.iter().filter(|record| !record.needs.is_empty()).copied().collect::<Vec<_>>()
        };
        let key = |record: &SymbolRefRecord| (record.key(), record.needs.0);
        for_each_difference(&used(db.stored_records(file)), &used(records), key, |record, is_new| {
            if is_new { &mut gained } else { &mut lost }.push((record.symbol_id, record.needs));
        });
    }
    lost.sort_unstable_by_key(|&(symbol_id, _)| symbol_id);
    for losses in lost.chunk_by(|a, b| a.0 == b.0) {
        let symbol_id = losses[0].0;
        let mut missing = losses.iter().fold(Needs::empty(), |all, &(_, needs)| all | needs);
        for entry in db.state.users(symbol_id).iter().filter(|entry| entry.ref_info().kind().is_in_object()) {
            db.records_of(entry.file(), symbol_id).for_each(|(_, record)| missing -= record.needs);
            if missing.is_empty() {
                break;
            }
        }
        db.change_symbol(symbol_id, |record| record.resolved.needs -= missing);
    }
    gained
        .into_iter()
        .for_each(|(symbol_id, needs)| db.change_symbol(symbol_id, |record| record.resolved.needs |= needs));
}
