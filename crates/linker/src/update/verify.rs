//! `--verify-update`: works everything out again from nothing, and compares it with the state and
//! with the output's bytes. Only the kept addresses are taken on trust, once they are seen not to overlap.

use super::changes::Roster;
use super::fillers::Filler;
use super::placing::{Merged, merge_strings};
use crate::diagnostic::{Diagnostic, Error, Result};
use crate::elf::{ADDRESS_SIZE, RELOCATION_SIZE, SYMBOL_SIZE};
use crate::emit::render::{Renderer, Rendering};
use crate::emit::sink::Sink;
use crate::id::{FileId, NameId, PartId};
use crate::input::InputFile;
use crate::layout::Layout;
use crate::layout::pieces::{Content, Contributor, Placement, Share};
use crate::layout::reserve::Policy;
use crate::layout::tables::Table;
use crate::link::Analysis;
use crate::resolve::libraries;
use crate::resolve::naming::key_of;
use crate::resolve::role::Facts;
use crate::resolve::target::{Needs, Target};
use crate::rules::Rules;
use crate::state::State;
use crate::state::literals;
use crate::state::records::{PackedRecord, library_names, piece_records};
use crate::strings::StringCell;
use crate::synthetic::dynamic_symbols::{DynamicSymbol, DynamicTables};
use crate::synthetic::frame_index::{self, HEADER_SIZE, Row};
use crate::synthetic::got::{Got, SCRATCH_SLOTS};
use crate::synthetic::{Program, dynamic_section, global_entry, headers, plt};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(Error::new(format!("--verify-update: {}", format!($($message)*))));
        }
    };
}

struct Verifier<'a> {
    rules: &'a Rules,
    state: &'a State,
    layout: &'a Layout,
    image: &'a [u8],
    fresh: &'a Analysis,
    /// The kept ids of the fresh link's files and names.
    files: Vec<FileId>,
    names: Vec<NameId>,
    /// By fresh name: the fresh target, with the kept table entries.
    targets: Vec<Target>,
}

pub fn verify(rules: &Rules, inputs: &[&'static InputFile], state: &State, image: &[u8]) -> Result<()> {
    let fresh = Analysis::new(rules, inputs)?;
    let error = fresh.check(rules).into_iter().find(Diagnostic::is_error);
    ensure!(error.is_none(), "a fresh link fails: {}", error.map(|error| error.headline).unwrap_or_default());
    let (files, targets) = (Roster::new(state).order, fresh.targets.clone());
    let mut verifier = Verifier {
        rules,
        state,
        layout: &state.root.layout,
        image,
        fresh: &fresh,
        files,
        names: Vec::new(),
        targets,
    };
    verifier.compare_resolution()?;

    let live: Vec<_> = fresh
        .resolution
        .objects
        .iter()
        .zip(&fresh.marks)
        .map(|(object, marks)| (object, &marks.live[..]))
        .collect();
    let Merged { strings, cells, new: missing } = merge_strings(state, &live)?;
    ensure!(missing.is_empty(), "{} merged strings are missing", missing.len());
    let contributors = fresh.contributors(&strings);
    let used = contributors.iter().flat_map(|&file| literals::literals(file, &cells.values)).collect();
    for (address, users) in literals::count(used) {
        let kept = state.root.literal_users.get(&state.store, address);
        ensure!(kept == users, "the literal at {address:#x} has {users} users, not {kept}");
    }
    let shares = contributors.iter().map(|&file| verifier.kept_share(file)).collect::<Result<Vec<_>>>()?;
    verifier.compare_parts(&contributors, &shares)?;
    let placements: Vec<_> = contributors
        .iter()
        .zip(&shares)
        .map(|(&file, share)| Placement::new(verifier.layout, file, share, &cells.values))
        .collect();
    verifier.compare_targets(&contributors, &placements, &cells.values)?;
    verifier.compare_files(&contributors, &shares, &placements, &cells.values)?;
    verifier.compare_tables()
}

impl Verifier<'_> {
    fn show(&self, name: usize) -> String {
        let resolution = &self.fresh.resolution;
        resolution
            .winner(NameId(name as u32))
            .map(|(at, mention)| self.rules.show(resolution.objects[at].mention_text(mention)))
            .unwrap_or_default()
    }

    fn expect(&self, what: impl std::fmt::Display, offset: Option<u64>, bytes: &[u8]) -> Result<()> {
        let Some(offset) = offset else { return Ok(()) };
        let held = &self.image[offset as usize..][..bytes.len()];
        let first = (held != bytes)
            .then(|| held.iter().zip(bytes).take_while(|(a, b)| a == b).count() as u64 + offset);
        let section = |first: u64| {
            self.layout.sections.iter().find(|section| {
                section.shape.has_bytes() && first.wrapping_sub(section.offset) < section.capacity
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

    fn expect_table(&self, table: Table, bytes: &[u8]) -> Result<()> {
        ensure!(self.layout.table_size(table) == bytes.len() as u64, "the size of {table:?} differs");
        self.expect(format_args!("{table:?}"), self.layout.table_offset(table), bytes)
    }

    fn compare_resolution(&mut self) -> Result<()> {
        let (resolution, state) = (&self.fresh.resolution, self.state);
        ensure!(self.files.len() == resolution.candidates.len(), "the number of files differs");
        for ((&file, cause), candidate) in
            self.files.iter().zip(&resolution.causes).zip(&resolution.candidates)
        {
            ensure!(
                state.file(file).cause.stage == cause.stage,
                "{} is loaded differently",
                candidate.source
            );
        }
        self.names = vec![NameId::NONE; self.targets.len()];
        resolution
            .names
            .entries()
            .for_each(|(key, id)| self.names[id as usize] = state.find(key).unwrap_or_default());
        for object in &resolution.objects {
            let kept = state.store.slice(state.file(self.files[object.id.index()]).local_names);
            let local: Vec<_> =
                object.mentions.iter().filter(|mention| object.is_local_name(mention)).collect();
            ensure!(local.len() == kept.len(), "{}: other local symbols have table entries", object.source);
            local.iter().zip(kept).for_each(|(mention, &name)| self.names[mention.name.index()] = name);
        }
        for object in &resolution.objects {
            let kept = state.store.slice(state.file(self.files[object.id.index()]).library_names);
            let fresh = library_names(object).into_iter().map(|name| self.names[name.index()]);
            ensure!(fresh.eq(kept.iter().copied()), "{}: its kept names differ", object.source);
        }
        for (name, cell) in resolution.names.values.iter().enumerate() {
            let Some((winner, _)) = cell.winner() else { continue };
            let kept = state.name(self.names[name]);
            ensure!(
                self.names[name] != NameId::NONE && kept.winner == self.files[winner.index()],
                "the winner of {} differs",
                self.show(name)
            );
            ensure!(kept.facts == cell.facts(), "the facts of {} differ", self.show(name));
            ensure!(
                (kept.parent != NameId::NONE) == (cell.supporter.load(Relaxed) != 0),
                "the liveness of {} differs",
                self.show(name)
            );
            let target = &mut self.targets[name];
            (target.got, target.plt, target.dynamic) =
                (kept.target.got, kept.target.plt, kept.target.dynamic);
        }
        Ok(())
    }

    /// The file's fresh pieces, at their kept offsets.
    fn kept_share(&self, file: Contributor) -> Result<Share> {
        let mut share = Share::new(self.rules, file, |name| self.targets[name.index()])?;
        let kept = self.state.store.slice(self.state.file(self.files[file.object.id.index()]).pieces);
        let fresh = piece_records(file, &share.pieces);
        ensure!(
            kept.len() == fresh.len(),
            "{}: it has {} live pieces, not {}",
            file.object.source,
            fresh.len(),
            kept.len()
        );
        for (kept, (fresh, index)) in kept.iter().zip(fresh) {
            ensure!(
                (kept.part, kept.key, kept.size) == (fresh.part, fresh.key, fresh.size),
                "{}: its live pieces differ",
                file.object.source
            );
            let piece = &mut share.pieces[index as usize];
            piece.offset = kept.offset.into();
            let is_aligned = piece.size == 0
                || self.layout.address(piece.part, piece.offset).is_multiple_of(piece.alignment());
            ensure!(is_aligned, "{}: a piece is not aligned", file.object.source);
        }
        Ok(share)
    }

    /// Pieces, GOT slots and holes do not overlap, holes hold fillers, and arrays are in order with no gaps.
    fn compare_parts(&self, files: &[Contributor], shares: &[Share]) -> Result<()> {
        let (layout, root) = (self.layout, &self.state.root);
        let mut used: BTreeMap<PartId, Vec<Range<u64>>> = BTreeMap::new();
        let mut packed: BTreeMap<PartId, Vec<PackedRecord>> = BTreeMap::new();
        for (file, piece) in files
            .iter()
            .zip(shares)
            .flat_map(|(file, share)| share.pieces.iter().map(move |piece| (file, piece)))
        {
            let room = layout.place(piece.part).room;
            used.entry(piece.part)
                .or_default()
                .extend((piece.size > 0).then(|| piece.offset..piece.offset + room.extent(piece.size)));
            if room.policy == Policy::Packed && piece.content == Content::Section {
                packed.entry(piece.part).or_default().push(PackedRecord::new(
                    self.rules,
                    file.object,
                    piece.index as usize,
                    piece.offset,
                ));
            }
        }
        let slot = |index: u32| layout.place(Table::Got.part()).start + u64::from(index) * ADDRESS_SIZE;
        let slots = self
            .targets
            .iter()
            .filter(|target| target.needs.got_slots() > 0)
            .map(|target| slot(target.got)..slot(target.got + target.needs.got_slots()));
        used.entry(Table::Got.part())
            .or_default()
            .extend(slots.chain(std::iter::once(slot(0)..slot(SCRATCH_SLOTS))));
        for &(part, holes) in &root.holes {
            let filler = Filler::of(layout, part);
            for (index, &[start, end]) in self.state.store.slice(holes).iter().enumerate() {
                used.entry(part).or_default().push(start..end);
                let offset = layout.file_offset(part, start);
                // Padding may also be the zeros of the reserve.
                let is_blank = |offset: u64| {
                    self.image[offset as usize..][..(end - start) as usize]
                        .iter()
                        .all(|&byte| byte == 0 || byte == self.rules.arch.abi().trap)
                };
                if filler != Filler::Padding || !offset.is_some_and(is_blank) {
                    self.expect(
                        "a hole",
                        offset,
                        &filler.render_hole(
                            self.rules,
                            layout,
                            part,
                            offset.map_or(64, |_| end - start),
                            index,
                        ),
                    )?;
                }
            }
        }
        for (part, mut ranges) in used {
            let place = layout.place(part);
            ranges.sort_unstable_by_key(|range| range.start);
            let is_apart = ranges.array_windows().all(|[a, b]| a.end <= b.start);
            let is_inside = ranges.iter().all(|range| place.start <= range.start && range.end <= place.end);
            ensure!(
                is_apart && is_inside && place.end <= place.limit,
                "pieces overlap in {}",
                layout.section_of(part).map_or(&[][..], |section| &section.name).escape_ascii()
            );
        }
        for (part, mut records) in packed {
            records.sort_by_key(|record| record.priority);
            let mut end = layout.place(part).start;
            for record in records {
                ensure!(
                    u64::from(record.offset) == end.next_multiple_of(record.alignment.into()),
                    "an array is out of order or has a gap"
                );
                end = u64::from(record.offset) + u64::from(record.size);
            }
            ensure!(end == layout.place(part).end, "an array has stale entries");
        }
        Ok(())
    }

    fn compare_targets(
        &mut self,
        files: &[Contributor],
        placements: &[Placement],
        cells: &[StringCell],
    ) -> Result<()> {
        for name in 0..self.targets.len() {
            let Some((at, mention)) = self.fresh.resolution.winner(NameId(name as u32)) else { continue };
            placements[at].locate_winner(
                self.rules,
                self.layout,
                files[at],
                cells,
                mention,
                &mut self.targets[name],
            );
            let (fresh, kept) = (self.targets[name], self.state.name(self.names[name]).target);
            ensure!(fresh == kept, "the target of {} differs: {kept:?}, not {fresh:?}", self.show(name));
            ensure!(
                fresh.is_dynamic() == (fresh.dynamic != 0),
                "{} is wrongly in or out of .dynsym",
                self.show(name)
            );
        }
        Ok(())
    }

    fn compare_files(
        &self,
        files: &[Contributor],
        shares: &[Share],
        placements: &[Placement],
        cells: &[StringCell],
    ) -> Result<()> {
        let (rules, layout, state) = (self.rules, self.layout, self.state);
        let mut rendering = Rendering::default();
        let mut global_count = 0;
        for ((&file, share), placement) in files.iter().zip(shares).zip(placements) {
            let source = file.object.source;
            let mut outcome = Ok(());
            let mut compare = |offset, bytes: &mut Vec<u8>| {
                outcome = outcome.clone().and_then(|()| self.expect(source, Some(offset), bytes))
            };
            let mut sink = Sink::new(rules, layout, false, &mut compare);
            Renderer { rules, layout, cells, file, share, placement }.render(
                |name| self.targets[name.index()],
                &mut sink,
                &mut rendering,
            );
            sink.flush();
            drop(sink);
            outcome?;
            ensure!(rendering.problems.is_empty(), "{source}: a relocation is out of range");

            let mut fresh_sites: Vec<_> = rendering.sites.iter().map(|&(_, site)| site).collect();
            let mut kept_sites =
                state.store.slice(state.file(self.files[file.object.id.index()]).sites).to_vec();
            [&mut fresh_sites, &mut kept_sites]
                .into_iter()
                .for_each(|sites| sites.sort_unstable_by_key(|site| (site.offset(), site.addend())));
            ensure!(fresh_sites == kept_sites, "{source}: its kept references differ");
            for &(name, text) in &rendering.globals {
                let slot = state.name(self.names[name.index()]).symbol_slot;
                ensure!(
                    (1..=state.root.globals.length).contains(&slot),
                    "{} is missing from .symtab",
                    self.show(name.index())
                );
                let offset = layout
                    .table_offset(Table::Globals)
                    .map(|table| table + u64::from(slot - 1) * SYMBOL_SIZE);
                self.expect(
                    "a global symbol",
                    offset,
                    &global_entry(layout, &self.targets[name.index()], text),
                )?;
            }
            global_count += rendering.globals.len() as u64;
            for (index, merged) in file.strings.sections.iter().enumerate() {
                let (part, bytes) = (
                    file.object.sections[merged.section as usize].part,
                    file.object.contents(merged.section as usize),
                );
                let offset = |at: usize| {
                    layout.file_offset(
                        part,
                        file.strings.address(index, at as u64, cells)? - layout.address(part, 0),
                    )
                };
                // A sample, which has the first byte of most strings.
                let starts = (0..bytes.len()).filter(|&at| at == 0 || bytes[at - 1] == 0 || at % 16 == 0);
                starts
                    .into_iter()
                    .try_for_each(|at| self.expect("a merged string", offset(at), &bytes[at..=at]))?;
            }
        }
        ensure!(
            global_count * SYMBOL_SIZE == layout.table_size(Table::Globals),
            ".symtab has stale global symbols"
        );

        let Some(offset) = layout.table_offset(Table::FrameIndex) else { return Ok(()) };
        let bytes = &self.image[offset as usize..]
            [HEADER_SIZE as usize..layout.table_size(Table::FrameIndex) as usize];
        let mut rows: Vec<Row> = bytemuck::pod_collect_to_vec(bytes);
        self.expect("the unwind index", Some(offset), &frame_index::header(layout, rows.len()))?;
        rows.dedup();
        rendering.frame_rows.sort_unstable();
        ensure!(rows == rendering.frame_rows, "the unwind index differs");
        Ok(())
    }

    fn compare_tables(&self) -> Result<()> {
        let (rules, layout, fresh) = (self.rules, self.layout, self.fresh);
        let mut relocations = Filler::Relative.render(
            rules,
            layout,
            Table::Got.part(),
            layout.table_size(Table::GotRelocations),
        );
        for target in self.targets.iter().filter(|target| target.needs.got_slots() > 0) {
            let mut got = Got::default();
            got.push_in_step(rules.mode, &layout.anchors, target);
            self.expect(
                "a GOT slot",
                layout.table_offset(Table::Got).map(|table| table + u64::from(target.got) * ADDRESS_SIZE),
                &got.slots,
            )?;
            let room = relocations
                .get_mut(target.got as usize * RELOCATION_SIZE as usize..)
                .and_then(|rest| rest.get_mut(..got.other.len()));
            room.into_iter().for_each(|room| room.copy_from_slice(&got.other));
        }
        self.expect_table(Table::GotRelocations, &relocations)?;
        let mut entries: Vec<Target> =
            self.targets.iter().copied().filter(|target| target.needs.contains(Needs::PLT)).collect();
        entries.sort_by_key(|target| target.plt);
        ensure!(entries.iter().zip(0..).all(|(target, index)| target.plt == index), "the PLT has a gap");
        plt::render(rules, layout, &entries)
            .iter()
            .try_for_each(|(table, bytes)| self.expect_table(*table, bytes))?;

        let mut symbols = Vec::new();
        for (name, target) in self.targets.iter().enumerate().filter(|(_, target)| target.is_dynamic()) {
            let (at, mention) =
                fresh.resolution.winner(NameId(name as u32)).expect("a dynamic name has a winner");
            symbols.push(DynamicSymbol::new(rules, &fresh.resolution.objects[at], mention, target)?);
        }
        symbols.sort_by_key(|symbol| self.targets[symbol.name.index()].dynamic);
        let needed = libraries::needed(rules, &fresh.libraries, |list| {
            fresh.resolution.facts_of(list).contains(Facts::WALKED)
        });
        let tables = if rules.mode.is_dynamic {
            DynamicTables::new(rules, symbols, &needed)
        } else {
            DynamicTables::default()
        };
        let find = |name: &str| {
            fresh.resolution.find(key_of(name.as_bytes())).map(|name| self.targets[name.index()])
        };
        let program =
            Program::new(rules, layout, fresh.traits(rules), tables.summary.clone(), find, &mut Vec::new());
        if rules.mode.is_dynamic {
            tables.tables.iter().try_for_each(|(table, bytes)| self.expect_table(*table, bytes))?;
            self.expect_table(
                Table::DynamicSymbols,
                &tables.render_symbols(layout, |name| self.targets[name.index()]),
            )?;
            self.expect_table(Table::Dynamic, &dynamic_section::render(rules, layout, &program))?;
        }
        let end_of_frames = layout.file_offset(Table::Frames.part(), layout.place(Table::Frames.part()).end);
        self.expect("the end of the unwind records", end_of_frames, &[0; 4])?;
        headers::render(rules, layout, &program)
            .iter()
            .try_for_each(|(offset, bytes)| self.expect("a header", Some(*offset), bytes))
    }
}
