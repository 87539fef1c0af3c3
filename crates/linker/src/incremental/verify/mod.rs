//! `--verify-update`: works the link out afresh, and compares it with the state and with the output's bytes.
//! Only the stored addresses and table indexes are taken on trust, once they are seen not to overlap.

use crate::base::id::{FileId, ObjectIndex, SymbolId, SymbolRefId};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::checks;
use crate::config::LinkConfig;
use crate::full::analysis::Analysis;
use crate::full::resolve::resolve_with;
use crate::incremental::state::State;
use crate::incremental::state::records::{FileRecord, library_symbol_ids};
use crate::incremental::update::changes::LinkOrder;
use crate::incremental::update::strings::claim;
use crate::input::InputFile;
use crate::model::symbol::ResolvedSymbol;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::warnings::Warnings;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{ObjectView, SectionAddresses};
use crate::stages::merge::StringCell;
use relink_diagnostic::{Error, Result};
use std::sync::atomic::Ordering::Relaxed;

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(Error::new(format!("--verify-update: {}", format!($($message)*))));
        }
    };
}

mod bytes;
mod gdb_index;
mod layout;
mod map;
mod thunks;

struct Verifier<'a> {
    config: &'a LinkConfig,
    state: &'a State,
    layout: &'a Layout,
    image: &'a [u8],
    fresh: &'a Analysis,
    /// From the fresh link's ids of files and symbols to the state's.
    files: IdVec<FileId, FileId>,
    symbol_ids: IdVec<SymbolId, SymbolId>,
    /// The fresh link's symbols, with the GOT, PLT and `.dynsym` indexes that the state has for them.
    resolved_symbols: IdVec<SymbolId, ResolvedSymbol>,
}

pub fn verify(config: &LinkConfig, inputs: &[&'static InputFile], state: &State, image: &[u8]) -> Result<()> {
    let fresh = Analysis::new(config, resolve_with(config, inputs, state.root.restore_orphans(config))?);
    let error = checks::run(config, &fresh, &mut Warnings::new(config.options)).err();
    ensure!(
        error.is_none(),
        "a fresh link fails: {}",
        error.map(|error| error.to_string()).unwrap_or_default()
    );
    let (files, resolved_symbols) =
        (LinkOrder::new(state).order.into_iter().collect(), fresh.resolved_symbols.clone());
    let mut verifier = Verifier {
        config,
        state,
        layout: &thunks::layout_with_thunks(state),
        image,
        fresh: &fresh,
        files,
        symbol_ids: IdVec::default(),
        resolved_symbols,
    };
    verifier.compare_resolution()?;

    let live: Vec<_> = fresh
        .resolution
        .objects
        .iter()
        .zip(&fresh.liveness)
        .map(|(object, liveness)| (object, &*liveness.live))
        .collect();
    let (strings, cells) = claim(state, &live)?;
    ensure!(cells.entries().next().is_none(), "{} merged strings are missing", cells.entries().count());
    let views = fresh.views(&strings);
    verifier.compare_string_uses(&views)?;
    let file_layouts =
        views.iter().map(|&file| verifier.kept_file_layout(file)).collect::<Result<Vec<_>>>()?;
    verifier.compare_parts(&file_layouts)?;
    verifier.compare_units(&views, &file_layouts)?;
    verifier.compare_arrays(&views, &file_layouts)?;
    let addresses_by_file: IdVec<ObjectIndex, _> = views
        .iter()
        .zip(&file_layouts)
        .map(|(&file, file_layout)| SectionAddresses::new(verifier.layout, file, file_layout, &cells.values))
        .collect();
    verifier.compare_symbols(&views, &addresses_by_file, &cells.values)?;
    verifier.compare_files(&views, &file_layouts, &addresses_by_file, &cells.values)?;
    verifier.compare_thunks(&views, &file_layouts, &addresses_by_file, &cells.values)?;
    verifier.compare_map(&views, &file_layouts)?;
    verifier.compare_gdb_index(&views, &addresses_by_file)?;
    verifier.compare_tables()
}

impl Verifier<'_> {
    fn show(&self, symbol_id: SymbolId) -> String {
        let resolution = &self.fresh.resolution;
        resolution
            .winner(symbol_id)
            .map(|winner| self.config.show(resolution.name(winner)))
            .unwrap_or_default()
    }

    fn expect(&self, what: impl std::fmt::Display, offset: Option<u64>, bytes: &[u8]) -> Result<()> {
        let Some(offset) = offset else { return Ok(()) };
        let held = &self.image[offset as usize..][..bytes.len()];
        let first = (held != bytes)
            .then(|| held.iter().zip(bytes).take_while(|(a, b)| a == b).count() as u64 + offset);
        let section = |first: u64| {
            self.layout.sections.iter().find(|section| {
                section.attributes.has_bytes() && first.wrapping_sub(section.offset) < section.capacity
            })
        };
        let place = first.map(|first| {
            format!(
                "{first:#x}, in {}",
                section(first).map_or(&b"a header"[..], |section| &section.name).escape_ascii()
            )
        });
        ensure!(place.is_none(), "{what} differs at file offset {}", place.unwrap_or_default());
        Ok(())
    }

    fn expect_table(&self, table: SyntheticSection, bytes: &[u8]) -> Result<()> {
        ensure!(self.layout.table_size(table) == bytes.len() as u64, "the size of {table:?} differs");
        self.expect(format_args!("{table:?}"), self.layout.table_offset(table), bytes)
    }

    fn compare_resolution(&mut self) -> Result<()> {
        let (resolution, state) = (&self.fresh.resolution, self.state);
        ensure!(self.files.len() == resolution.candidates.len(), "the number of files differs");
        for ((&file, extract_reason), candidate) in
            self.files.iter().zip(&resolution.extract_reasons).zip(&resolution.candidates)
        {
            ensure!(
                state.file(file).extract_reason.stage == extract_reason.stage,
                "{} is loaded differently",
                candidate.source
            );
        }
        self.symbol_ids = self.resolved_symbols.map_to(SymbolId::NONE);
        resolution
            .slots
            .entries()
            .for_each(|(key, id)| self.symbol_ids[SymbolId(id)] = state.find(key).unwrap_or_default());
        for object in &resolution.objects {
            let kept = state.store.slice(state.file(self.files[object.id]).local_symbol_ids);
            let local: Vec<_> =
                object.symbol_refs.iter().filter(|symbol_ref| object.is_local_with_id(symbol_ref)).collect();
            ensure!(local.len() == kept.len(), "{}: other local symbols have table entries", object.source);
            local
                .iter()
                .zip(kept)
                .for_each(|(symbol_ref, &symbol_id)| self.symbol_ids[symbol_ref.symbol_id] = symbol_id);
        }
        for object in &resolution.objects {
            let kept = state.store.slice(state.file(self.files[object.id]).library_symbol_ids);
            let fresh = library_symbol_ids(object).into_iter().map(|symbol_id| self.symbol_ids[symbol_id]);
            ensure!(fresh.eq(kept.iter().copied()), "{}: its kept symbols differ", object.source);
        }
        for (symbol_id, slot) in (0..).map(SymbolId).zip(&resolution.slots.values) {
            let Some((winner, _)) = slot.winner() else { continue };
            let kept = state.symbol(self.symbol_ids[symbol_id]);
            ensure!(
                self.symbol_ids[symbol_id] != SymbolId::NONE && kept.winner == self.files[winner],
                "the winner of {} differs",
                self.show(symbol_id)
            );
            ensure!(
                kept.reference_flags == slot.reference_flags(),
                "the reference flags of {} differ",
                self.show(symbol_id)
            );
            ensure!(
                (kept.parent != SymbolId::NONE) == (slot.supporter.load(Relaxed) != 0),
                "the liveness of {} differs",
                self.show(symbol_id)
            );
            ensure!(
                kept.parent == SymbolId::NONE || state.symbol(kept.parent).depth <= kept.depth,
                "{} is above its parent",
                self.show(symbol_id)
            );
            let resolved = &mut self.resolved_symbols[symbol_id];
            (resolved.got, resolved.plt, resolved.dynamic) =
                (kept.resolved.got, kept.resolved.plt, kept.resolved.dynamic);
        }
        Ok(())
    }

    fn kept_file(&self, file: ObjectView) -> &FileRecord {
        self.state.file(self.files[file.object.id])
    }

    fn compare_symbols(
        &mut self,
        files: &IdSlice<ObjectIndex, ObjectView>,
        addresses_by_file: &IdSlice<ObjectIndex, SectionAddresses>,
        cells: &[StringCell],
    ) -> Result<()> {
        for symbol_id in self.resolved_symbols.indexes() {
            let Some(SymbolRefId { object, symbol_ref }) = self.fresh.resolution.winner(symbol_id) else {
                continue;
            };
            addresses_by_file[object].locate_winner(
                self.config,
                self.layout,
                files[object],
                cells,
                symbol_ref,
                &mut self.resolved_symbols[symbol_id],
            );
            let (fresh, kept) =
                (self.resolved_symbols[symbol_id], self.state.symbol(self.symbol_ids[symbol_id]).resolved);
            ensure!(
                fresh == kept,
                "the resolution of {} differs: {kept:?}, not {fresh:?}",
                self.show(symbol_id)
            );
            ensure!(
                fresh.is_dynamic() == (fresh.dynamic != 0),
                "{} is wrongly in or out of .dynsym",
                self.show(symbol_id)
            );
        }
        Ok(())
    }
}
