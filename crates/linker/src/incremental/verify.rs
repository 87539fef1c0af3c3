//! `--verify-update`: works everything out again from nothing, and compares it with the state and
//! with the output's bytes. Only the kept addresses are taken on trust, once they are seen not to overlap.

use super::update::changes::Roster;
use super::update::draft::mirror;
use super::update::{scripts, strings::claim};
use crate::base::id::{FileId, NameId, PartId};
use crate::checks::{self, Subject};
use crate::config::Rules;
use crate::full::analysis::Analysis;
use crate::full::resolve::resolve_with;
use crate::incremental::state::State;
use crate::incremental::state::arrays::{self, Entry};
use crate::incremental::state::records::{FileRecord, library_names, piece_records};
use crate::incremental::state::strings::StringUses;
use crate::incremental::state::units::UnitParts;
use crate::input::InputFile;
use crate::model::naming::key_of;
use crate::model::symbol::{Needs, Target};
use crate::model::synthetic_section::Table;
use crate::options::warnings::Diagnostics;
use crate::stages::emit::render::{Renderer, Rendering};
use crate::stages::emit::sink::Sink;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{Content, Contributor, Placement, Share};
use crate::stages::layout::fillers::{self, Filler};
use crate::stages::layout::reserve::Policy;
use crate::stages::merge::StringCell;
use crate::stages::synthetic::dynamic_symbols::{DynamicSymbol, DynamicTables};
use crate::stages::synthetic::eh_frame_hdr::{self, HEADER_SIZE, Row};
use crate::stages::synthetic::got::{Got, SCRATCH_SLOTS};
use crate::stages::synthetic::symbol_table::global_entry;
use crate::stages::synthetic::{Program, dynamic_section, headers, plt};
use relink_diagnostic::{Error, Result};
use relink_elf::{ADDRESS_SIZE, SYMBOL_SIZE};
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
    let fresh = Analysis::new(rules, resolve_with(rules, inputs, state.root.restore_orphans(rules))?);
    let error = checks::run(rules, &fresh, &mut Diagnostics::new(rules.options)).err();
    ensure!(
        error.is_none(),
        "a fresh link fails: {}",
        error.map(|error| error.to_string()).unwrap_or_default()
    );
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
    let (strings, cells) = claim(state, &live)?;
    ensure!(cells.entries().next().is_none(), "{} merged strings are missing", cells.entries().count());
    let contributors = fresh.contributors(&strings);
    verifier.compare_string_uses(&contributors)?;
    let shares = contributors.iter().map(|&file| verifier.kept_share(file)).collect::<Result<Vec<_>>>()?;
    verifier.compare_parts(&shares)?;
    verifier.compare_units(&contributors, &shares)?;
    verifier.compare_arrays(&contributors, &shares)?;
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

    fn kept_file(&self, file: Contributor) -> &FileRecord {
        self.state.file(self.files[file.object.id.index()])
    }

    /// The output holds the strings that are in use, and no others.
    fn compare_string_uses(&self, files: &[Contributor]) -> Result<()> {
        let mut counts: BTreeMap<(u32, PartId), u32> = BTreeMap::new();
        for &file in files {
            let uses = StringUses::new(file.strings, None);
            let kept = StringUses::decode(self.state.store.slice(self.kept_file(file).string_uses));
            ensure!(uses == kept, "{}: its kept strings differ", file.object.source);
            for kind in uses.kinds() {
                uses.addresses(kind)
                    .iter()
                    .for_each(|&address| *counts.entry((address, kind.part)).or_default() += 1);
            }
        }
        let mut fresh: Vec<_> = counts.into_iter().map(|((address, _), uses)| (address, uses)).collect();
        let kept = self.state.root.string_keys.entries(&self.state.store);
        let mut kept: Vec<_> = kept.map(|(_, record)| (record.address, record.uses)).collect();
        [&mut fresh, &mut kept].into_iter().for_each(|records| records.sort_unstable());
        ensure!(fresh == kept, "the counts of the strings' uses differ");
        Ok(())
    }

    /// The file's fresh pieces, at their kept offsets.
    fn kept_share(&self, file: Contributor) -> Result<Share> {
        let mut share =
            Share::new(self.rules, &self.fresh.resolution.orphans, file, |name| self.targets[name.index()])?;
        let kept = self.state.store.slice(self.state.file(self.files[file.object.id.index()]).pieces);
        let fresh = piece_records(self.layout, file, &share.pieces);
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

    /// Pieces, GOT slots and holes do not overlap, and holes hold fillers.
    fn compare_parts(&self, shares: &[Share]) -> Result<()> {
        let (layout, root) = (self.layout, &self.state.root);
        let mut used: BTreeMap<PartId, Vec<Range<u64>>> = BTreeMap::new();
        let mut add = |part: PartId, start: u64, size: u64| {
            used.entry(part).or_default().extend((size > 0).then_some(start..start + size))
        };
        for piece in shares.iter().flat_map(|share| &share.pieces) {
            add(piece.part, piece.offset, layout.place(piece.part).room.extent(piece.size));
        }
        let slot = |index: u32| layout.place(Table::Got.part()).start + u64::from(index) * ADDRESS_SIZE;
        add(Table::Got.part(), slot(0), u64::from(SCRATCH_SLOTS) * ADDRESS_SIZE);
        add(
            Table::Locals.part(),
            layout.place(Table::Locals.part()).used().start,
            layout.table_size(Table::Locals).min(SYMBOL_SIZE),
        );
        for (target, &name) in
            self.targets.iter().zip(&self.names).filter(|(target, _)| target.needs.got_slots() > 0)
        {
            add(Table::Got.part(), slot(target.got), u64::from(target.needs.got_slots()) * ADDRESS_SIZE);
            let (table, size) = Got::relocations_of(self.rules.mode, target);
            add(table.part(), self.state.name(name).got_relocations.into(), size);
        }
        for (&part, &holes) in &root.holes {
            let filler = Filler::of(layout, part);
            for &[start, end] in self.state.store.slice(holes) {
                let hole = mirror(&layout.place(part), start..end);
                add(part, hole.start, end - start);
                let Some(offset) = layout.file_offset(part, hole.start) else { continue };
                // Padding may also be the zeros of the reserve.
                let bytes = &self.image[offset as usize..][..(end - start) as usize];
                if filler != Filler::Padding
                    || bytes.iter().any(|&byte| byte != 0 && byte != self.rules.arch.abi().trap)
                {
                    self.expect("a hole", Some(offset), &filler.render(self.rules, layout, part, hole))?;
                }
            }
        }
        for (part, mut ranges) in used {
            let (place, name) =
                (layout.place(part), layout.section_of(part).map_or(&[][..], |section| &section.name));
            ranges.sort_unstable_by_key(|range| range.start);
            let is_apart = ranges.array_windows().all(|[a, b]| a.end <= b.start);
            let is_inside =
                ranges.iter().all(|range| place.used().start <= range.start && range.end <= place.used().end);
            ensure!(
                is_apart && is_inside && place.end <= place.limit,
                "pieces overlap in {}",
                name.escape_ascii()
            );
            let covered: u64 = ranges.iter().map(|range| range.end - range.start).sum();
            let is_table = matches!(Table::of(part), Some(Table::Relative | Table::Symbolic | Table::Locals));
            ensure!(!is_table || covered == place.size(), "{} has stale entries", name.escape_ascii());
        }
        Ok(())
    }

    /// The slots and the gaps follow each other through all the unit sections.
    fn compare_units(&self, files: &[Contributor], shares: &[Share]) -> Result<()> {
        let (layout, store, parts) = (self.layout, &self.state.store, UnitParts::new(self.layout));
        let mut slots = store.slice(self.state.root.unit_gaps).to_vec();
        for gap in &slots {
            let holds = |has_offsets| {
                let fillers = parts.0.iter().zip(gap.start).zip(fillers::render_unit(
                    gap.start,
                    gap.sizes(),
                    has_offsets,
                ));
                fillers.into_iter().try_for_each(|((part, start), bytes)| {
                    self.expect(
                        "a gap between units",
                        part.and_then(|part| layout.file_offset(part, start.into())),
                        &bytes,
                    )
                })
            };
            holds(false).or_else(|_| holds(true))?;
        }
        for (&file, share) in files.iter().zip(shares) {
            let kept = store.slice(self.kept_file(file).unit_slot).first().copied();
            let fresh = parts.slot(kept.map(|slot| slot.start).unwrap_or_default(), &share.pieces);
            ensure!(fresh == kept, "{}: its debug units are not in their slot", file.object.source);
            slots.extend(kept);
        }
        slots.sort_unstable();
        let end =
            slots.iter().try_fold(Default::default(), |end, slot| (slot.start == end).then_some(slot.end));
        let used = parts.0.map(|part| part.map_or(0, |part| layout.place(part).end as u32));
        ensure!(end == Some(used), "the debug units are out of order");
        Ok(())
    }

    /// Arrays are in order with no gaps, and the scripts give what they gave.
    fn compare_arrays(&self, files: &[Contributor], shares: &[Share]) -> Result<()> {
        let (rules, layout) = (self.rules, self.layout);
        let packed =
            (0..).map(PartId).zip(&layout.places).filter(|(_, place)| place.room.policy == Policy::Packed);
        let mut all: BTreeMap<PartId, Vec<Entry>> = packed.map(|(part, _)| (part, Vec::new())).collect();
        for (file, share) in files.iter().zip(shares) {
            for piece in share.pieces.iter().filter(|piece| piece.content == Content::Section) {
                let entry = || Entry::new(file.object, piece.index as usize, piece.offset);
                all.get_mut(&piece.part).into_iter().for_each(|entries| entries.push(entry()));
            }
        }
        let (mut scripted_parts, mut scripted) = (Vec::new(), Share::default());
        for (part, mut entries) in all {
            arrays::sort(
                rules,
                layout,
                part,
                &mut entries,
                |file| file.0,
                |file| Some(self.fresh.source(file)),
            );
            let pieces = entries.iter().map(|entry| entry.piece(part));
            if layout.section_of(part).is_some_and(|section| section.is_from_script) {
                scripted_parts.push(part);
                scripted.pieces.extend(pieces);
                continue;
            }
            let mut end = layout.place(part).start;
            for piece in pieces {
                ensure!(
                    piece.offset == end.next_multiple_of(piece.alignment()),
                    "an array is out of order or has a gap"
                );
                end = piece.offset + piece.size;
            }
            ensure!(end == layout.place(part).end, "an array has stale entries");
        }

        let (mut fresh, kept) = (layout.clone(), scripted.pieces.clone());
        let fillings = scripts::replay(rules, self.state, &mut fresh, (&scripted_parts, &mut scripted), true);
        let fillings = fillings.map_err(|reason| Error::new(format!("--verify-update: {reason}")))?;
        ensure!(
            kept.iter().zip(&scripted.pieces).all(|(kept, fresh)| kept.offset == fresh.offset)
                && (&fresh.script_symbols, &fresh.sections) == (&layout.script_symbols, &layout.sections),
            "the scripts give another layout"
        );
        let mut bytes = fillings.iter().flat_map(|filling| filling.render(&layout.sections));
        bytes.try_for_each(|(offset, bytes)| self.expect("what a script writes", Some(offset), &bytes))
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
        self.expect("the unwind index", Some(offset), &eh_frame_hdr::header(layout, rows.len()))?;
        rows.dedup();
        rendering.frame_rows.sort_unstable();
        ensure!(rows == rendering.frame_rows, "the unwind index differs");
        Ok(())
    }

    fn compare_tables(&self) -> Result<()> {
        let (rules, layout, fresh) = (self.rules, self.layout, self.fresh);
        for (target, &name) in
            self.targets.iter().zip(&self.names).filter(|(target, _)| target.needs.got_slots() > 0)
        {
            let got = Got::new(rules.mode, &layout.anchors, std::iter::once(*target));
            let slots =
                layout.table_offset(Table::Got).map(|table| table + u64::from(target.got) * ADDRESS_SIZE);
            self.expect("a GOT slot", slots, &got.slots)?;
            let relocations =
                layout.file_offset(Table::Symbolic.part(), self.state.name(name).got_relocations.into());
            self.expect("a GOT slot's relocation", relocations, &[got.relative, got.other].concat())?;
        }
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
        let needed = fresh.needed_libraries(rules);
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
