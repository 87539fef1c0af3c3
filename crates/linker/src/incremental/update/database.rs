//! The last link's files and symbols, as the state holds them and as this update has changed them so far.

use super::changes::Roster;
use crate::base::id::{FileId, NameId, PartId};
use crate::config::Rules;
use crate::incremental::reason::Reason;
use crate::incremental::state::State;
use crate::incremental::state::records::{FileFlags, MentionRecord, NameRecord, PieceRecord};
use crate::input::{InputFile, Source};
use crate::model::symbol::{Class, Target};
use crate::stages::orphans::Orphans;
use crate::stages::reloc::plan;
use foldhash::HashMap;

/// Below this much to write again, an update is never given up for its size.
const LEAST_BYTES_TO_GIVE_UP: u64 = 64 << 20;

pub struct Database<'a> {
    pub rules: &'a Rules,
    pub state: &'a mut State,
    pub roster: Roster,
    pub orphans: Orphans,
    inputs: &'a [&'static InputFile],
    /// Each symbol that has changed, as it was before.
    originals: HashMap<NameId, NameRecord>,
    /// The new records of the files whose references have changed. The stored ones are still the old ones.
    records: FileRecords,
}

pub type FileRecords = HashMap<FileId, Vec<MentionRecord>>;

impl<'a> Database<'a> {
    pub fn new(rules: &'a Rules, inputs: &'a [&'static InputFile], state: &'a mut State) -> Self {
        let (roster, orphans) = (Roster::new(state), state.root.restore_orphans(rules));
        Self {
            rules,
            state,
            roster,
            orphans,
            inputs,
            originals: HashMap::default(),
            records: HashMap::default(),
        }
    }

    /// Later steps find the change in [`Database::changed_names`].
    #[inline]
    pub fn change_name(&mut self, name: NameId, change: impl FnOnce(&mut NameRecord)) {
        let old = *self.state.name(name);
        let mut new = old;
        change(&mut new);
        if new != old {
            self.originals.entry(name).or_insert(old);
            self.state.store.set(self.state.root.names.room, name.index(), &new);
        }
    }

    /// For the fields that nothing else is derived from.
    #[inline]
    pub fn change_name_quietly(&mut self, name: NameId, change: impl FnOnce(&mut NameRecord)) {
        let mut record = *self.state.name(name);
        change(&mut record);
        self.state.store.set(self.state.root.names.room, name.index(), &record);
    }

    /// Has the symbol's entries in the symbol tables written again, as if its section had changed.
    pub fn forget_section(&mut self, name: NameId) {
        self.originals.entry(name).or_insert(*self.state.name(name)).target.section = u32::MAX;
    }

    /// In no order.
    pub fn changed_ids(&self) -> impl Iterator<Item = NameId> {
        self.originals.keys().copied()
    }

    /// `None` if the symbol has not changed.
    pub fn original(&self, name: NameId) -> Option<&NameRecord> {
        self.originals.get(&name)
    }

    /// The changed names in the order of their ids, which is that of their records, with their old records.
    pub fn changed_names(&self) -> Vec<(NameId, NameRecord)> {
        let mut changed: Vec<_> = self.originals.iter().map(|(&name, old)| (name, old)).collect();
        changed.sort_unstable_by_key(|&(name, _)| name);
        changed.into_iter().map(|(name, &old)| (name, old)).collect()
    }

    pub fn new_name(&mut self) -> NameId {
        NameId(self.state.store.push(&mut self.state.root.names, &NameRecord::unresolved()))
    }

    /// Replaces a target's description, and keeps its address and table entries until they are worked out again.
    pub fn redescribe(&mut self, name: NameId, description: Target) {
        let old = self.state.name(name).target;
        if old.class.contains(Class::LINKER) && !description.class.contains(Class::LINKER) {
            self.state.root.linker_names.retain(|&(other, _)| other != name);
        }
        let is_same_kind =
            plan::dependencies(old.class) == plan::dependencies(description.class) && description.info != 0;
        let Target { size, class, info, other, common_alignment_log, .. } = description;
        let mut target = Target { size, class, info, other, common_alignment_log, ..old };
        if is_same_kind {
            target.class |= old.class & Class::LATE;
        } else {
            (target.address, target.section) = (0, 0);
        }
        self.change_name(name, |record| record.target = target);
    }

    /// A file's place in link order.
    pub fn rank(&self, file: FileId) -> u32 {
        self.roster.ranks[file.index()]
    }

    pub fn input(&self, file: FileId) -> &'static InputFile {
        self.inputs[self.roster.inputs[file.index()] as usize]
    }

    pub fn is_loaded(&self, file: FileId) -> bool {
        file != FileId::NONE && self.state.file(file).cause.is_loaded()
    }

    /// `None` if its input has changed since it was examined.
    pub fn source(&self, file: FileId) -> Option<Source> {
        self.state.file(file).source(self.input(file))
    }

    pub fn is_library(&self, file: FileId) -> bool {
        self.state.file(file).flags.contains(FileFlags::SHARED)
    }

    pub fn stored_records(&self, file: FileId) -> &[MentionRecord] {
        self.state.store.slice(self.state.file(file).mentions)
    }

    pub fn records(&self, file: FileId) -> &[MentionRecord] {
        self.records.get(&file).map_or_else(|| self.stored_records(file), Vec::as_slice)
    }

    /// A file's records of one name, each with its index. Of stored records, only those on the way are read.
    pub fn records_of(&self, file: FileId, name: NameId) -> impl Iterator<Item = (usize, MentionRecord)> {
        let (current, stored) = (self.records.get(&file), self.state.file(file).mentions);
        let get = move |index: usize| {
            current.map_or_else(|| *self.state.store.get(stored, index), |records| records[index])
        };
        let count = current.map_or(stored.len(), Vec::len);
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            if get(middle).name < name { low = middle + 1 } else { high = middle }
        }
        (low..count).map(move |index| (index, get(index))).take_while(move |(_, record)| record.name == name)
    }

    pub fn set_records(&mut self, file: FileId, records: Vec<MentionRecord>) {
        self.records.insert(file, records);
    }

    pub fn changed_records(&self) -> &FileRecords {
        &self.records
    }

    /// From here on, [`Database::records`] are the stored ones.
    pub fn take_changed_records(&mut self) -> FileRecords {
        std::mem::take(&mut self.records)
    }

    pub fn stored_pieces(&self, file: FileId) -> &[PieceRecord] {
        self.state.store.slice(self.state.file(file).pieces)
    }

    /// Sets how much of a part is in use.
    pub fn resize(&mut self, part: PartId, size: u64) -> Result<(), Reason> {
        let place = self.state.root.layout.place(part);
        if place.start + size > place.limit {
            return Err(Reason::ReserveUsedUp(self.section_name(part)));
        }
        self.state.root.layout.places[part.index()].end = place.start + size;
        Ok(())
    }

    /// The name of a part's output section, for a [`Reason`].
    pub fn section_name(&self, part: PartId) -> String {
        let placed = self.state.root.layout.section_of(part).map(|section| &section.name[..]);
        placed.or_else(|| self.orphans.name(part)).unwrap_or_default().escape_ascii().to_string()
    }

    /// Past half of a large program, the full link is faster: more of it runs in parallel.
    pub fn check_size(&self, files: impl Iterator<Item = FileId>) -> Result<(), Reason> {
        let objects = files.filter(|&file| !self.is_library(file)).map(|file| self.state.file(file));
        let bytes: u64 = objects.map(|file| file.size).sum();
        if bytes > LEAST_BYTES_TO_GIVE_UP.max(self.state.root.loaded_bytes / 2) {
            Err(Reason::MostChanged)
        } else {
            Ok(())
        }
    }
}

/// Calls `visit` with each item that only one of two sorted lists has, and whether that is the new one.
pub fn for_each_difference<T, K: Ord>(
    old: &[T],
    new: &[T],
    key: impl Fn(&T) -> K,
    mut visit: impl FnMut(&T, bool),
) {
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    loop {
        match (old.peek(), new.peek()) {
            (None, None) => return,
            (Some(a), Some(b)) if key(a) == key(b) => {
                old.next();
                new.next();
            }
            (Some(a), b) if b.is_none_or(|b| key(a) < key(b)) => {
                old.next().into_iter().for_each(|record| visit(record, false))
            }
            _ => new.next().into_iter().for_each(|record| visit(record, true)),
        }
    }
}
