//! The few files that an update reads. A file is parsed, given its resolution and marked only when a step
//! asks.

use super::database::Database;
use crate::base::id::{FileId, Rank, SymbolId, SymbolRefIndex};
use crate::base::id_vec::IdSlice;
use crate::base::key::Key;
use crate::base::parallel::in_order;
use crate::base::threads::Threads;
use crate::base::timing::Timed;
use crate::config::LinkConfig;
use crate::config::linker_symbols::is_bounded;
use crate::incremental::state::State;
use crate::incremental::state::records::{record_order, symbol_ref_records};
use crate::input::Source;
use crate::model::object::{Object, SymbolRef};
use crate::model::symbol::Needs;
use crate::stages::gc::{Liveness, MarkContext};
use crate::stages::layout::chunks::ObjectView;
use crate::stages::merge::Strings;
use crate::stages::resolve::object_resolution::ObjectResolution;
use crate::stages::resolve::winner::Claim;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use std::collections::BTreeMap;

/// A parsed file, with what has been worked out about it so far.
pub struct OpenFile {
    pub object: Object,
    /// The indexes of its `SymbolRef`s, sorted as its stored records are: by symbol id.
    pub order: Vec<SymbolRefIndex>,
    /// It is an unchanged shared library, of which only some symbols were read. It keeps its stored records.
    pub is_partial: bool,
    has_sections: bool,
    pub object_resolution: ObjectResolution,
    pub liveness: Option<Liveness>,
}

impl OpenFile {
    pub fn symbol_refs_of(&self, symbol_id: SymbolId) -> impl Iterator<Item = SymbolRefIndex> {
        let id_of = |index: SymbolRefIndex| self.object.symbol_refs[index].symbol_id;
        let from_first = self.order[self.order.partition_point(|&index| id_of(index) < symbol_id)..].iter();
        from_first.take_while(move |&&index| id_of(index) == symbol_id).copied()
    }

    pub fn liveness(&self) -> &Liveness {
        self.liveness.as_ref().expect("a file is marked before it is checked or placed")
    }

    pub fn view<'a>(&'a self, strings: &'a Strings) -> ObjectView<'a> {
        ObjectView {
            object: &self.object,
            object_resolution: &self.object_resolution,
            liveness: self.liveness(),
            strings,
        }
    }
}

pub struct OpenFiles<'a> {
    threads: &'a mut Threads,
    /// Boxed, since parallel work takes files out and puts them back.
    opened: BTreeMap<FileId, Box<OpenFile>>,
}

impl std::ops::Index<&FileId> for OpenFiles<'_> {
    type Output = OpenFile;

    fn index(&self, file: &FileId) -> &OpenFile {
        &self.opened[file]
    }
}

/// Whether a file is a shared library whose symbol ids are stored, and so can be read in part. The ids of a
/// changed library have been cleared.
fn is_partial(state: &State, file: FileId) -> bool {
    state.file(file).library_symbol_ids.len() > 0
}

impl<'a> OpenFiles<'a> {
    pub fn new(threads: &'a mut Threads) -> Self {
        Self { threads, opened: BTreeMap::new() }
    }

    pub fn get(&self, file: &FileId) -> Option<&OpenFile> {
        self.opened.get(file).map(|opened| &**opened)
    }

    fn get_mut(&mut self, file: FileId) -> Option<&mut OpenFile> {
        self.opened.get_mut(&file).map(|opened| &mut **opened)
    }

    pub fn is_marked(&self, file: FileId) -> bool {
        self.get(&file).is_some_and(|opened| opened.liveness.is_some())
    }

    pub fn marked(&self) -> impl Iterator<Item = (FileId, &OpenFile)> {
        self.opened
            .iter()
            .filter(|(_, opened)| opened.liveness.is_some())
            .map(|(&file, opened)| (file, &**opened))
    }

    /// Parsing one object keeps only one thread busy, so a second thread takes the page faults for the memory
    /// that the first will need.
    pub fn expect_single_object(&self, source: &Source) {
        self.threads.ready_memory(source.bytes.len());
    }

    /// Works on each of these open files, in parallel. Its cost owes nothing to how many others are open.
    fn map_each<Item: Send, Output: Send>(
        &mut self,
        items: impl IntoIterator<Item = (FileId, Item)>,
        work: impl Fn(&mut OpenFile, Item) -> Output + Sync,
    ) -> Vec<Output> {
        let (mut taken, items): (Vec<_>, Vec<_>) =
            items.into_iter().filter_map(|(file, item)| Some((self.opened.remove(&file)?, item))).unzip();
        let outputs =
            taken.par_iter_mut().zip(items).timed().map(|(opened, item)| work(opened, item)).collect();
        self.opened.extend(taken.into_iter().map(|opened| (opened.object.id, opened)));
        outputs
    }

    fn pending(&self, files: &[FileId], is_pending: impl Fn(&OpenFile) -> bool) -> Vec<(FileId, ())> {
        files.iter().filter(|file| is_pending(&self[file])).map(|&file| (file, ())).collect()
    }

    /// Parses those of the files that are not open yet, and gives each symbol its id.
    pub fn open(&mut self, db: &mut Database, files: impl IntoIterator<Item = FileId>) -> Result<()> {
        let mut files: Vec<FileId> =
            files.into_iter().filter(|file| !self.opened.contains_key(file)).collect();
        files.sort_unstable();
        files.dedup();
        let bytes = files.iter().map(|&file| db.state.file(file).size.min(4 << 20)).sum();
        relink_sys::allocator::expect_input(bytes);
        self.threads.start_for(bytes);
        let mut parsed = in_order(files.par_iter().timed().map(|&file| parse(db, file)))?;
        for (object, keys) in &mut parsed {
            for (symbol_ref, &mut key) in object
                .symbol_refs
                .iter_mut()
                .zip(keys)
                .filter(|(symbol_ref, _)| symbol_ref.symbol_id == SymbolId::NONE)
            {
                symbol_ref.symbol_id = db.state.find_or_add(key);
            }
        }
        let opened = parsed.into_par_iter().timed().map(|(object, _)| {
            let opened = OpenFile {
                order: record_order(&object),
                is_partial: is_partial(db.state, object.id),
                has_sections: false,
                object_resolution: ObjectResolution::default(),
                liveness: None,
                object,
            };
            (opened.object.id, Box::new(opened))
        });
        self.opened.extend(opened.collect::<Vec<_>>());
        Ok(())
    }

    /// Opens loaded files and reads their sections. The owners of their COMDAT groups must have been chosen.
    pub fn open_sections(&mut self, db: &mut Database, files: &[FileId]) -> Result<()> {
        self.open(db, files.iter().copied())?;
        let outcomes = self.map_each(self.pending(files, |opened| !opened.has_sections), |opened, ()| {
            opened.has_sections = true;
            let file = opened.object.id;
            opened.object.read_sections(db.config, &db.orphans, |signature| {
                db.state.symbol(signature).group_owner == file
            })
        });
        outcomes.into_iter().collect()
    }

    /// Gives each file an [`ObjectResolution`] from the symbols as they now are. A marked file keeps the one
    /// that it has.
    pub fn refresh_resolutions(&mut self, db: &mut Database, files: &[FileId]) -> Result<()> {
        self.open_sections(db, files)?;
        let state = &*db.state;
        self.map_each(
            self.pending(files, |opened| opened.liveness.is_none()),
            |OpenFile { object, order, object_resolution, .. }, ()| {
                let mut wins = object.symbol_refs.map_to(false);
                let id_of = |index: SymbolRefIndex| object.symbol_refs[index].symbol_id;
                for namesakes in order.chunk_by(|&a, &b| id_of(a) == id_of(b)) {
                    if state.symbol(id_of(namesakes[0])).winner == object.id {
                        let claims = namesakes.iter().filter_map(|&index| {
                            Claim::new(object.symbol_refs[index].ref_info, Rank(0), index)
                        });
                        claims.min().inspect(|claim| wins[claim.symbol_ref()] = true);
                    }
                }
                *object_resolution =
                    ObjectResolution::new(object, wins, |symbol_id| state.symbol(symbol_id).resolved.flags);
            },
        );
        Ok(())
    }

    /// Marks the sections that are live whatever refers to them. Without `--gc-sections`, that is all of them.
    pub fn mark_roots(&mut self, db: &mut Database, files: &[FileId]) -> Result<()> {
        self.refresh_resolutions(db, files)?;
        self.map_each(self.pending(files, |_| true), |opened, ()| {
            let context = MarkContext {
                config: db.config,
                object: &opened.object,
                object_resolution: &opened.object_resolution,
            };
            opened.liveness = Some(Liveness::from_roots(context, |name| {
                is_bounded(name, |key| db.state.reference_flags_of(key))
            }));
        });
        Ok(())
    }

    /// Continues marking from the definitions of these live symbols, which are listed by the file that
    /// defines them.
    pub fn mark_from(&mut self, config: &LinkConfig, symbols: BTreeMap<FileId, Vec<SymbolId>>) {
        self.map_each(symbols, |opened, mut symbol_ids| {
            let OpenFile { object, order, object_resolution, liveness: Some(liveness), .. } = opened else {
                return;
            };
            symbol_ids.sort_unstable();
            let mut rest = &order[..];
            let symbol_refs = symbol_ids.iter().map(|&symbol_id| {
                rest =
                    &rest[rest.partition_point(|&index| object.symbol_refs[index].symbol_id < symbol_id)..];
                let won = rest.iter().copied().find(|&index| object_resolution.wins[index]);
                won.expect("the winner has a reference to its symbol")
            });
            liveness.enter(MarkContext { config, object, object_resolution }, symbol_refs);
        });
    }

    /// The symbols that a file's live sections have newly referred to since the last call, each with its GC
    /// parent.
    pub fn take_reached(&mut self, file: FileId) -> Vec<(SymbolId, SymbolId)> {
        let Some(OpenFile { object, liveness: Some(liveness), .. }) = self.get_mut(file) else {
            return Vec::new();
        };
        let with_parent = |symbol_ref: SymbolRefIndex| {
            (object.symbol_refs[symbol_ref].symbol_id, liveness.gc_parents[symbol_ref])
        };
        liveness.reached.drain(..).map(with_parent).collect()
    }

    /// See [`Liveness::assign_local_ids`].
    pub fn assign_local_ids(
        &mut self,
        file: FileId,
        new_symbol: impl FnMut(&Object, SymbolRefIndex, Needs) -> SymbolId,
    ) {
        if let Some(OpenFile { object, object_resolution, liveness: Some(liveness), .. }) = self.get_mut(file)
        {
            liveness.assign_local_ids(object, object_resolution, new_symbol);
        }
    }

    /// Copies the needs and GC parents that marking has found to the marked files' records.
    pub fn record_liveness(&self, db: &mut Database) {
        for (file, opened) in self.marked().filter(|(_, opened)| !opened.is_partial) {
            let mut records = symbol_ref_records(&opened.object, &opened.order, opened.liveness.as_ref());
            // A file that is not written again keeps its fixups.
            records
                .iter_mut()
                .zip(db.stored_records(file))
                .for_each(|(new, old)| new.fixups_end = old.fixups_end);
            db.set_records(file, records);
        }
    }
}

/// Returns the object, and the keys of its symbols. Those that the state does not know yet are left without
/// an id.
fn parse(db: &Database, file: FileId) -> Result<(Object, Vec<Key>)> {
    let state = &*db.state;
    let (mut object, keys) = if file == FileId::INTERNAL {
        db.config.internal_file()
    } else {
        let source = db
            .source(file)
            .ok_or_else(|| Error::in_file(&db.input(file).path, "it changed during the link"))?;
        // Of an unchanged library, read only the symbols that another file uses or that this update has
        // changed.
        let symbol_ids = IdSlice::new(state.store.slice(state.file(file).library_symbol_ids));
        let is_of_interest = |symbol_ref: SymbolRefIndex, _: &SymbolRef| {
            state.symbol(symbol_ids[symbol_ref]).users.len() > 1
                || db.original(symbol_ids[symbol_ref]).is_some()
        };
        Object::parse_chosen(source, &db.config.naming, is_partial(state, file).then_some(&is_of_interest))?
    };
    if object.library.is_some() && object.source.member.is_some() {
        return Err(object.source.error("only a full link can read a shared library in an archive"));
    }
    object.id = file;
    for (symbol_ref, symbol_id) in
        object.symbol_refs.iter_mut().zip(state.root.symbol_keys.find_all(&state.store, &keys))
    {
        symbol_ref.symbol_id = symbol_id.map_or(SymbolId::NONE, SymbolId);
    }
    Ok((object, keys))
}
