//! The hashes that tell whether a file has changed, when its input's stamp leaves that in doubt.
//!
//! A hash covers only what a link reads. Of a shared library that is its interface, and of an archive member that
//! is not loaded it is the section headers and the symbols.

use super::State;
use super::records::{FileFlags, FileRecord};
use crate::base::id::FileId;
use crate::base::key::{bulk_hash, bulk_seed};
use crate::input::{Format, InputFile, Source, Stamp};
use crate::model::object::library::interface_hash;
use rayon::prelude::*;
use relink_elf::{self as elf, LE, reader};
use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use twox_hash::XxHash3_128;

pub type ContentHash = [u64; 2];

pub fn content_hash(source: &Source, is_loaded: bool) -> ContentHash {
    let read =
        |offset: u64, size: u64| source.bytes.get(offset as usize..)?.get(..size as usize).map(Cow::from);
    let partial = match source.input.format {
        Format::Shared => interface_hash(source.bytes),
        _ => (!is_loaded).then(|| tables_hash(read)).flatten(),
    };
    bytemuck::cast(partial.unwrap_or_else(|| bulk_hash(source.bytes, bulk_seed())))
}

/// `read` takes an offset and a size. `None` for what is not an ordinary object, which is then hashed whole.
fn tables_hash<'a>(read: impl Fn(u64, u64) -> Option<Cow<'a, [u8]>>) -> Option<u128> {
    let header = *reader::file_header(&read(0, Format::HEAD as u64)?).ok()?;
    let size = u64::from(header.e_shnum.get(LE)) * size_of::<elf::SectionHeader>() as u64;
    let table = read(header.e_shoff.get(LE), size).filter(|table| !table.is_empty())?;
    let mut hasher = XxHash3_128::with_seed(!bulk_seed());
    hasher.write(elf::bytes_of(&header));
    hasher.write(&table);
    for section in elf::records::<elf::SectionHeader>(&table) {
        if matches!(section.sh_type.get(LE), elf::SHT_SYMTAB | elf::SHT_STRTAB) {
            hasher.write(&read(section.sh_offset.get(LE), section.sh_size.get(LE))?);
        }
    }
    Some(hasher.finish_128())
}

/// Whether an input's files can be hashed after the output is published. The input must be old enough for any
/// later change to show in its stamp. A shared library never waits: only its interface is hashed, which is
/// quick.
pub fn can_wait(input: &InputFile, clock: i64) -> bool {
    input.stamp.is_before(clock) && input.format != Format::Shared
}

impl FileRecord {
    /// `is_loaded` is what the hash was made for.
    pub fn set_hash(&mut self, hash: Option<ContentHash>, is_loaded: bool) {
        self.hash = hash.unwrap_or_default();
        self.flags.set(FileFlags::PARTLY_HASHED, !is_loaded);
    }
}

/// Hashes some files of one input, or none if it has changed. They are read rather than mapped: the build may
/// be rewriting the input by now, and a truncated mapping raises SIGBUS.
fn read_hashes(state: &State, files: &[(FileId, &InputFile)]) -> io::Result<Vec<(FileId, ContentHash)>> {
    const BUFFER_SIZE: u64 = 128 << 10;
    let input = files[0].1;
    let reader = File::open(&input.path)?;
    let hash = |buffer: &mut Vec<u8>, &(file, _): &(FileId, _)| {
        let (record, mut hasher) = (state.file(file), XxHash3_128::with_seed(bulk_seed()));
        let read = |offset: u64, size: u64| {
            let mut bytes = (offset.checked_add(size)? <= record.size).then(|| vec![0; size as usize])?;
            reader.read_exact_at(&mut bytes, record.offset + offset).ok().map(|()| bytes.into())
        };
        if let Some(hash) = (!record.extract_reason.is_loaded()).then(|| tables_hash(read)).flatten() {
            return Ok((file, bytemuck::cast(hash)));
        }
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
            for (file, hash) in hashed {
                state.change_file(file, |record, _| {
                    record.set_hash(Some(hash), record.extract_reason.is_loaded())
                });
            }
        });
    }

    /// For the members that an update has loaded or dropped, whose hashes now cover too little or too much.
    pub fn rehash(&mut self, files: impl Iterator<Item = (FileId, Source)>, clock: i64) {
        let mut waiting = Vec::new();
        for (file, source) in files {
            let (is_loaded, can_wait) =
                (self.file(file).extract_reason.is_loaded(), can_wait(source.input, clock));
            let hash = (!can_wait).then(|| content_hash(&source, is_loaded));
            self.change_file(file, |record, _| record.set_hash(hash, is_loaded));
            waiting.extend(can_wait.then_some((file, source.input)));
        }
        self.hash_later(waiting);
    }
}
