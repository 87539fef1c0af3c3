//! The last link's files and symbols, as the state holds them and as this update has changed them so far.
//!
//! It remembers the old record of each symbol that changes. Later steps find their work by comparing the two.

use super::changes::LinkOrder;
use crate::base::id::{FileId, Id, PartId, Rank, SymbolId};
use crate::config::LinkConfig;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::State;
use crate::incremental::state::records::{ChunkRecord, FileFlags, SymbolRecord, SymbolRefRecord};
use crate::input::{InputFile, Source};
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::SymbolKind;
use crate::stages::orphans::Orphans;
use crate::stages::reloc::plan;
use foldhash::HashMap;

/// An update that rewrites less input than this never gives way to a full link because of its size.
const MIN_BYTES_TO_GIVE_UP: u64 = 64 << 20;
/// Nor does one that reaches fewer `SymbolRef`s than this in unchanged files.
const MIN_REACH_TO_GIVE_UP: usize = 20_000;

pub struct Database<'a> {
    pub config: &'a LinkConfig,
    pub state: &'a mut State,
    pub link_order: LinkOrder,
    pub orphans: Orphans,
    inputs: &'a [&'static InputFile],
    /// Each symbol that has changed, as it was before.
    originals: HashMap<SymbolId, SymbolRecord>,
    /// The new records of the files whose references have changed. The stored ones are still the old ones.
    records: FileRecords,
    /// See [`Database::reach`].
    reached: usize,
}

pub type FileRecords = HashMap<FileId, Vec<SymbolRefRecord>>;

impl<'a> Database<'a> {
    pub fn new(config: &'a LinkConfig, inputs: &'a [&'static InputFile], state: &'a mut State) -> Self {
        let (link_order, orphans) = (LinkOrder::new(state), state.root.restore_orphans(config));
        Self {
            config,
            state,
            link_order,
            orphans,
            inputs,
            originals: HashMap::default(),
            records: HashMap::default(),
            reached: 0,
        }
    }

    /// Later steps find the change in [`Database::changed_symbols`].
    #[inline]
    pub fn change_symbol(&mut self, symbol_id: SymbolId, change: impl FnOnce(&mut SymbolRecord)) {
        let old = *self.state.symbol(symbol_id);
        let mut new = old;
        change(&mut new);
        if new != old {
            self.originals.entry(symbol_id).or_insert(old);
            self.state.store.set(self.state.root.symbols.span, symbol_id.index(), &new);
        }
    }

    /// Changes a symbol without listing it as changed. Only for changes that no later step has to follow up.
    #[inline]
    pub fn change_symbol_quietly(&mut self, symbol_id: SymbolId, change: impl FnOnce(&mut SymbolRecord)) {
        let mut record = *self.state.symbol(symbol_id);
        change(&mut record);
        self.state.store.set(self.state.root.symbols.span, symbol_id.index(), &record);
    }

    /// Forces the symbol's entries in the symbol tables to be written again, by giving its old record a
    /// section index that matches none.
    pub fn forget_section(&mut self, symbol_id: SymbolId) {
        self.originals.entry(symbol_id).or_insert(*self.state.symbol(symbol_id)).resolved.section = u32::MAX;
    }

    /// In no order.
    pub fn changed_ids(&self) -> impl Iterator<Item = SymbolId> {
        self.originals.keys().copied()
    }

    /// `None` if the symbol has not changed.
    pub fn original(&self, symbol_id: SymbolId) -> Option<&SymbolRecord> {
        self.originals.get(&symbol_id)
    }

    /// The changed symbols with their old records. They are sorted by id, so the stored records are read in
    /// order.
    pub fn changed_symbols(&self) -> Vec<(SymbolId, SymbolRecord)> {
        let mut changed: Vec<_> = self.originals.iter().map(|(&symbol_id, old)| (symbol_id, old)).collect();
        changed.sort_unstable_by_key(|&(symbol_id, _)| symbol_id);
        changed.into_iter().map(|(symbol_id, &old)| (symbol_id, old)).collect()
    }

    /// Replaces what resolution says of a symbol: its size, type, binding and flags. Its needs and table
    /// entries stay until later steps revise them, and so does its address if it is still the same kind of
    /// symbol.
    pub fn redescribe(&mut self, symbol_id: SymbolId, description: ResolvedSymbol) {
        let old = self.state.symbol(symbol_id).resolved;
        if old.flags.contains(SymbolFlags::LINKER) && !description.flags.contains(SymbolFlags::LINKER) {
            self.state.root.linker_symbols.retain(|&(other, _)| other != symbol_id);
        }
        let is_same_kind =
            plan::dependencies(old.flags) == plan::dependencies(description.flags) && description.info != 0;
        let ResolvedSymbol { size, flags, info, other, common_alignment_log, .. } = description;
        let mut resolved = ResolvedSymbol { size, flags, info, other, common_alignment_log, ..old };
        if is_same_kind {
            resolved.flags |= old.flags & SymbolFlags::LATE;
        } else {
            (resolved.address, resolved.section) = (0, 0);
        }
        self.change_symbol(symbol_id, |record| record.resolved = resolved);
    }

    /// A file's place in link order.
    pub fn rank(&self, file: FileId) -> Rank {
        self.link_order.ranks[file]
    }

    pub fn input(&self, file: FileId) -> &'static InputFile {
        self.inputs[self.link_order.inputs[file] as usize]
    }

    /// Gives up if the link now needs a library that an object names.
    pub fn check_named_libraries(&self) -> Result<(), FullLinkReason> {
        let is_lacking = |key| {
            self.state
                .find(key)
                .is_some_and(|symbol_id| self.state.symbol(symbol_id).kind() == SymbolKind::Undefined)
        };
        let names = &self.state.root.program.properties.libraries;
        let needed = self.config.library_search(self.inputs).needed(names, is_lacking)?;
        if needed.is_empty() { Ok(()) } else { Err(FullLinkReason::named_library()) }
    }

    pub fn is_loaded(&self, file: FileId) -> bool {
        file != FileId::NONE && self.state.file(file).extract_reason.is_loaded()
    }

    /// `None` if its input has changed since it was examined.
    pub fn source(&self, file: FileId) -> Option<Source> {
        self.state.file(file).source(self.input(file))
    }

    pub fn is_library(&self, file: FileId) -> bool {
        self.state.file(file).flags.contains(FileFlags::SHARED)
    }

    pub fn stored_records(&self, file: FileId) -> &[SymbolRefRecord] {
        self.state.store.slice(self.state.file(file).symbol_refs)
    }

    pub fn records(&self, file: FileId) -> &[SymbolRefRecord] {
        self.records.get(&file).map_or_else(|| self.stored_records(file), Vec::as_slice)
    }

    /// A file's records of one symbol, each with its index.
    pub fn records_of(
        &self,
        file: FileId,
        symbol_id: SymbolId,
    ) -> impl Iterator<Item = (usize, SymbolRefRecord)> {
        let (current, stored) = (self.records.get(&file), self.state.file(file).symbol_refs);
        let get = move |index: usize| {
            current.map_or_else(|| *self.state.store.get(stored, index), |records| records[index])
        };
        let count = current.map_or(stored.len(), Vec::len);
        let is_before = |record: &SymbolRefRecord| record.symbol_id < symbol_id;
        let low = current.map_or_else(
            || self.state.store.partition_point(stored, is_before),
            |records| records.partition_point(is_before),
        );
        (low..count)
            .map(move |index| (index, get(index)))
            .take_while(move |(_, record)| record.symbol_id == symbol_id)
    }

    pub fn set_records(&mut self, file: FileId, records: Vec<SymbolRefRecord>) {
        self.records.insert(file, records);
    }

    pub fn changed_records(&self) -> &FileRecords {
        &self.records
    }

    /// Hands over the new records, for storing. From here on, [`Database::records`] gives the stored ones.
    pub fn take_changed_records(&mut self) -> FileRecords {
        std::mem::take(&mut self.records)
    }

    pub fn stored_chunks(&self, file: FileId) -> &[ChunkRecord] {
        self.state.store.slice(self.state.file(file).chunks)
    }

    /// Sets how much of a part is in use.
    pub fn resize(&mut self, part: PartId, size: u64) -> Result<(), FullLinkReason> {
        let extent = self.state.root.layout.part_extent(part);
        if extent.start + size > extent.limit {
            return Err(FullLinkReason::ReserveUsedUp(self.section_name(part)));
        }
        self.state.root.layout.part_extents[part].end = extent.start + size;
        Ok(())
    }

    /// The name of a part's output section, for a [`FullLinkReason`].
    pub fn section_name(&self, part: PartId) -> String {
        let placed = self.state.root.layout.section_of(part).map(|section| &section.name[..]);
        placed.or_else(|| self.orphans.name(part)).unwrap_or_default().escape_ascii().to_string()
    }

    /// Counts unchanged files that come, go or are marked again, and gives up at about a tenth of the program.
    /// They are found a few at a time, which costs several times what a full link would pay for them.
    pub fn reach(&mut self, files: &[FileId]) -> Result<(), FullLinkReason> {
        let symbol_refs = |&file: &FileId| self.state.file(file).symbol_refs.len().max(1);
        self.reached += files.iter().map(symbol_refs).sum::<usize>();
        if self.reached > MIN_REACH_TO_GIVE_UP.max(self.state.root.symbols.length as usize / 5) {
            return Err(FullLinkReason::MostChanged);
        }
        Ok(())
    }

    /// Gives up if `files` are more than half of a large program. A full link is then faster, since more of
    /// it runs in parallel.
    pub fn check_size(&self, files: impl Iterator<Item = FileId>) -> Result<(), FullLinkReason> {
        let objects = files.filter(|&file| !self.is_library(file)).map(|file| self.state.file(file));
        let bytes: u64 = objects.map(|file| file.size).sum();
        if bytes > MIN_BYTES_TO_GIVE_UP.max(self.state.root.loaded_bytes / 2) {
            Err(FullLinkReason::MostChanged)
        } else {
            Ok(())
        }
    }
}

/// Calls `visit` with each item that only one of two sorted lists has, and with `true` if that list is `new`.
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
