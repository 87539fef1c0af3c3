//! Keeps a summary of each function and variable in the program, so that an update can tell which ones its edit
//! has changed. [`relink_compare`] says what counts as a change.

use super::State;
use super::records::FileFlags;
use crate::base::id::{FileId, SectionIndex};
use crate::base::id_vec::IdVec;
use crate::input::origin::is_own;
use crate::input::{Format, Source, Stamp};
use crate::model::object::Object;
use rayon::prelude::*;
use relink_compare::{Definition, Summary};
use std::fs::File;
use std::os::unix::fs::FileExt;

/// One of the build's own objects, and which of its sections the program holds. The system's objects are left
/// out, since they are many and nobody edits them.
pub struct LinkedObject {
    pub file: FileId,
    source: Source,
    live: IdVec<SectionIndex, bool>,
}

impl LinkedObject {
    pub fn new(object: &Object, live: &IdVec<SectionIndex, bool>) -> Option<Self> {
        let is_summarized = object.id != FileId::INTERNAL && is_own(object.source.input);
        is_summarized.then(|| Self { file: object.id, source: object.source, live: live.clone() })
    }

    /// Gives the object's definitions to `use_them`. `None` if its file has been written to since it was linked.
    pub fn definitions<T>(
        &self,
        buffer: &mut Vec<u8>,
        use_them: impl FnOnce(Vec<Definition>) -> T,
    ) -> Option<T> {
        let is_live = |section| self.live.get(SectionIndex(section)) == Some(&true);
        relink_compare::definitions(self.read_again(buffer)?, is_live).ok().map(use_them)
    }

    /// The build has gone on, and a mapping raises SIGBUS if its file is cut short. So the mapping is used only
    /// if the file has lost its name, as rustc's units do.
    fn read_again<'a>(&self, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let Source { input, bytes, .. } = self.source;
        let stamp = |file: &File| file.metadata().ok().map(|status| Stamp::new(&status));
        let is_same = |file: &File| stamp(file).is_some_and(|now| now.identity() == input.stamp.identity());
        let Some(file) = File::open(&input.path).ok().filter(is_same) else { return Some(bytes) };
        let origin = if input.format == Format::Archive { input.bytes().ok()? } else { bytes };
        buffer.resize(buffer.len().max(bytes.len()), 0);
        let copy = &mut buffer[..bytes.len()];
        file.read_exact_at(copy, (bytes.as_ptr().addr() - origin.as_ptr().addr()) as u64).ok()?;
        (Stamp { changed: input.stamp.changed, ..stamp(&file)? } == input.stamp).then_some(copy)
    }
}

impl State {
    /// `None` if the file has some that are not known.
    pub fn summaries(&self, file: FileId) -> Option<&[Summary]> {
        let record = self.file(file);
        (!record.flags.contains(FileFlags::UNSUMMARIZED)).then(|| self.store.slice(record.summaries))
    }

    pub fn set_summaries(&mut self, file: FileId, summaries: Option<&[Summary]>) {
        self.change_file(file, |record, store| {
            record.summaries = store.replace(record.summaries, summaries.unwrap_or_default());
            record.flags.set(FileFlags::UNSUMMARIZED, summaries.is_none());
        });
    }

    pub fn summarize(&mut self, objects: &[LinkedObject]) {
        let summarize = |buffer: &mut Vec<u8>, object: &LinkedObject| {
            object.definitions(buffer, |all| all.iter().map(Definition::summary).collect::<Vec<_>>())
        };
        let summaries: Vec<_> = objects.par_iter().map_init(Vec::new, summarize).collect();
        objects
            .iter()
            .zip(summaries)
            .for_each(|(object, all)| self.set_summaries(object.file, all.as_deref()));
    }
}
