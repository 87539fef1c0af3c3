//! The hashes that tell whether a file has changed, when its input's stamp leaves that in doubt.

use super::State;
use crate::base::id::FileId;
use crate::base::key::{bulk_hash, bulk_seed};
use crate::input::{Format, InputFile, Source, Stamp};
use crate::model::object::library::interface_hash;
use rayon::prelude::*;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use twox_hash::XxHash3_128;

pub type ContentHash = [u64; 2];

pub fn content_hash(source: &Source) -> ContentHash {
    let interface = (source.input.format == Format::Shared).then(|| interface_hash(source.bytes));
    bytemuck::cast(interface.flatten().unwrap_or_else(|| bulk_hash(source.bytes, bulk_seed())))
}

/// Whether an input's files can be hashed after the output is published. The input must be old enough for any
/// later change to show in its stamp. A shared library never waits: only its interface is hashed, which is
/// quick.
pub fn can_wait(input: &InputFile, clock: i64) -> bool {
    input.stamp.is_before(clock) && input.format != Format::Shared
}

/// Hashes some files of one input, or none if it has changed. They are read rather than mapped: the build may
/// be rewriting the input by now, and a truncated mapping raises SIGBUS.
fn read_hashes(state: &State, files: &[(FileId, &InputFile)]) -> io::Result<Vec<(FileId, ContentHash)>> {
    const BUFFER_SIZE: u64 = 128 << 10;
    let input = files[0].1;
    let reader = File::open(&input.path)?;
    let hash = |buffer: &mut Vec<u8>, &(file, _): &(FileId, _)| {
        let (record, mut hasher) = (state.file(file), XxHash3_128::with_seed(bulk_seed()));
        for start in (0..record.size).step_by(BUFFER_SIZE as usize) {
            buffer.resize(BUFFER_SIZE.min(record.size - start) as usize, 0);
            reader.read_exact_at(buffer, record.offset + start)?;
            hasher.write(buffer);
        }
        Ok((file, bytemuck::cast(hasher.finish_128())))
    };
    let hashes = files.par_iter().map_init(Vec::new, hash).collect::<io::Result<_>>()?;
    let is_what_was_linked = Stamp::new(&reader.metadata()?) == input.stamp;
    Ok(if is_what_was_linked { hashes } else { Vec::new() })
}

impl State {
    /// Hashes `files`, which are in link order, once the output is published. One whose input has changed by
    /// then gets no hash, so the next link counts it as changed.
    pub fn hash_later(&mut self, files: Vec<(FileId, &'static InputFile)>) {
        self.defer(move |state| {
            let inputs = files.par_chunk_by(|a, b| std::ptr::eq(a.1, b.1));
            let hashed: Vec<_> =
                inputs.flat_map_iter(|files| read_hashes(state, files).unwrap_or_default()).collect();
            hashed
                .into_iter()
                .for_each(|(file, hash)| state.change_file(file, |record, _| record.hash = hash));
        });
    }
}
