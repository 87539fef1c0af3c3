//! Saves room in firmware: of the CIEs in `.eh_frame` that are equal, only the first is kept.

use super::analysis::Analysis;
use crate::base::id::{SymbolId, SymbolIndex};
use crate::config::LinkConfig;
use crate::model::object::Object;
use crate::model::object::eh_frame::Record;
use foldhash::HashMap;
use relink_elf::{LE, Relocation};

/// A CIE's bytes, and the offset, type, symbol and addend of each of its relocations.
type Identity = (&'static [u8], Vec<(u64, u32, SymbolId, i64)>);

/// Fills in each object's `borrowed_cies`. Their records will follow each other in link order.
pub fn share(config: &LinkConfig, analysis: &mut Analysis) {
    if !config.arch.is_firmware() {
        return;
    }
    let mut known: HashMap<Identity, u64> = HashMap::default();
    let mut end: u64 = 0;
    for (object, liveness) in analysis.resolution.objects.iter_mut().zip(&analysis.liveness) {
        let (start, mut borrowed) = (end, Vec::new());
        for (index, record) in object.live_frames(&liveness.live) {
            let identity = record.is_cie().then(|| identify(object, record)).flatten();
            match identity.map(|identity| *known.entry(identity).or_insert(end)) {
                Some(first) if first < start => borrowed.push((index as u32, (start - first) as u32)),
                _ => end += record.bytes.len() as u64,
            }
        }
        object.frames.borrowed_cies = borrowed;
        // A gap would end the section, so only damaged input has one. No later record may count across it.
        if !end.is_multiple_of(4) {
            return;
        }
    }
}

/// `None` if it refers to something that only its own object can name.
fn identify(object: &Object, record: &Record) -> Option<Identity> {
    let (bytes, relocations) = object.frame(record);
    let describe = |relocation: &Relocation| {
        let symbol_ref = object.global_refs().get(object.symbol_ref_of(SymbolIndex::of(relocation))?)?;
        let offset = relocation.r_offset.get(LE).wrapping_sub(record.bytes.start.into());
        Some((offset, relocation.r_type(LE, false), symbol_ref.symbol_id, relocation.r_addend.get(LE)))
    };
    Some((bytes, relocations.iter().map(describe).collect::<Option<_>>()?))
}
