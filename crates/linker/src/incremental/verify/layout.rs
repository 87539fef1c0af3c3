//! Checks that the stored places of chunks, holes, debug units and arrays are consistent.

use super::Verifier;
use crate::base::id::{PartId, Rank};
use crate::checks::CheckedLink;
use crate::incremental::fillers::{self, Filler};
use crate::incremental::state::arrays::{self, Entry, EntryReader};
use crate::incremental::state::records::chunk_records;
use crate::incremental::state::strings::StringUses;
use crate::incremental::state::units::UnitParts;
use crate::incremental::update::draft::mirror;
use crate::incremental::update::scripts;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::chunks::{FileLayout, ObjectView};
use crate::stages::layout::reserve::Policy;
use crate::stages::layout::thunks::code_section;
use crate::stages::synthetic::got::{Got, SCRATCH_SLOTS};
use relink_diagnostic::{Error, Result};
use std::collections::BTreeMap;
use std::ops::Range;

impl Verifier<'_> {
    /// The output holds the strings that are in use, and no others.
    pub(super) fn compare_string_uses(&self, files: &[ObjectView]) -> Result<()> {
        let mut counts: BTreeMap<(u64, PartId), u32> = BTreeMap::new();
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

    /// The file's chunks as a fresh link makes them, at their stored offsets.
    pub(super) fn kept_file_layout(&self, file: ObjectView) -> Result<FileLayout> {
        let mut file_layout =
            FileLayout::new(self.config, &self.fresh.resolution.orphans, file, |symbol_id| {
                self.resolved_symbols[symbol_id]
            })?;
        let kept = self.state.store.slice(self.state.file(self.files[file.object.id]).chunks);
        let fresh = chunk_records(self.layout, file, &file_layout.chunks);
        ensure!(
            kept.len() == fresh.len(),
            "{}: it has {} live chunks, not {}",
            file.object.source,
            fresh.len(),
            kept.len()
        );
        for (kept, (fresh, index)) in kept.iter().zip(fresh) {
            let chunk = &mut file_layout.chunks[index as usize];
            // Code may have room for veneers. Rendering finds out whether that is enough.
            let has_veneers = kept.size > fresh.size
                && self.config.arch.has_errata(&self.config.settings.cpu)
                && code_section(file.object, chunk).is_some();
            ensure!(
                (kept.part, kept.key) == (fresh.part, fresh.key) && (kept.size == fresh.size || has_veneers),
                "{}: its live chunks differ",
                file.object.source
            );
            (chunk.offset, chunk.size) = (kept.offset, kept.size);
            let is_aligned = chunk.size == 0
                || self.layout.address(chunk.part, chunk.offset).is_multiple_of(chunk.alignment());
            ensure!(is_aligned, "{}: a chunk is not aligned", file.object.source);
        }
        Ok(file_layout)
    }

    /// Chunks, GOT slots and holes do not overlap, and holes hold fillers.
    pub(super) fn compare_parts(&self, file_layouts: &[FileLayout]) -> Result<()> {
        let encoding = self.config.arch.encoding();
        let (layout, root) = (self.layout, &self.state.root);
        let mut used: BTreeMap<PartId, Vec<Range<u64>>> = BTreeMap::new();
        let mut add = |part: PartId, start: u64, size: u64| {
            used.entry(part).or_default().extend((size > 0).then_some(start..start + size))
        };
        for chunk in file_layouts.iter().flat_map(|file_layout| &file_layout.chunks) {
            add(chunk.part, chunk.offset, layout.part_extent(chunk.part).reserve.extent(chunk.size));
        }
        let slot = |index: u32| {
            layout.part_extent(SyntheticSection::Got.part()).start
                + u64::from(index) * encoding.address_size()
        };
        add(SyntheticSection::Got.part(), slot(0), u64::from(SCRATCH_SLOTS) * encoding.address_size());
        add(
            SyntheticSection::LocalSymbols.part(),
            layout.part_extent(SyntheticSection::LocalSymbols.part()).used().start,
            layout.table_size(SyntheticSection::LocalSymbols).min(encoding.symbol_size()),
        );
        for (resolved, &symbol_id) in self
            .resolved_symbols
            .iter()
            .zip(&self.symbol_ids)
            .filter(|(resolved, _)| resolved.needs.got_slots() > 0)
        {
            add(
                SyntheticSection::Got.part(),
                slot(resolved.got),
                u64::from(resolved.needs.got_slots()) * encoding.address_size(),
            );
            let (table, size) = Got::relocations_of(self.config.mode, resolved);
            add(table.part(), self.state.symbol(symbol_id).got_relocations.into(), size);
        }
        for (&part, &holes) in &root.holes {
            let filler = Filler::of(layout, part);
            for &[start, end] in self.state.store.slice(holes) {
                let hole = mirror(&layout.part_extent(part), start..end);
                add(part, hole.start, end - start);
                let Some(offset) = layout.file_offset(part, hole.start) else { continue };
                // Padding may also be the zeros of the reserve.
                let bytes = &self.image[offset as usize..][..(end - start) as usize];
                if filler != Filler::Padding
                    || bytes.iter().any(|&byte| byte != 0 && byte != self.config.arch.abi().trap)
                {
                    self.expect("a hole", Some(offset), &filler.render(self.config, layout, part, hole))?;
                }
            }
        }
        for (part, mut ranges) in used {
            let (extent, name) =
                (layout.part_extent(part), layout.section_of(part).map_or(&[][..], |section| &section.name));
            ranges.sort_unstable_by_key(|range| range.start);
            let is_apart = ranges.array_windows().all(|[a, b]| a.end <= b.start);
            let is_inside = ranges
                .iter()
                .all(|range| extent.used().start <= range.start && range.end <= extent.used().end);
            ensure!(
                is_apart && is_inside && extent.end <= extent.limit,
                "chunks overlap in {}",
                name.escape_ascii()
            );
            let covered: u64 = ranges.iter().map(|range| range.end - range.start).sum();
            let is_table = matches!(
                SyntheticSection::of(part),
                Some(
                    SyntheticSection::RelaDynRelative
                        | SyntheticSection::RelaDynSymbol
                        | SyntheticSection::LocalSymbols
                )
            );
            ensure!(!is_table || covered == extent.size(), "{} has stale entries", name.escape_ascii());
        }
        Ok(())
    }

    /// The slots and gaps cover each unit section without overlap, in the same order in all of them.
    pub(super) fn compare_units(&self, files: &[ObjectView], file_layouts: &[FileLayout]) -> Result<()> {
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
        for (&file, file_layout) in files.iter().zip(file_layouts) {
            let kept = store.slice(self.kept_file(file).unit_slot).first().copied();
            let fresh = parts.slot(kept.map(|slot| slot.start).unwrap_or_default(), &file_layout.chunks);
            ensure!(fresh == kept, "{}: its debug units are not in their slot", file.object.source);
            slots.extend(kept);
        }
        slots.sort_unstable();
        let end =
            slots.iter().try_fold(Default::default(), |end, slot| (slot.start == end).then_some(slot.end));
        let used = parts.0.map(|part| part.map_or(0, |part| layout.part_extent(part).end as u32));
        ensure!(end == Some(used), "the debug units are out of order");
        Ok(())
    }

    /// Arrays are in order with no gaps, and running the scripts again gives the stored layout.
    pub(super) fn compare_arrays(&self, files: &[ObjectView], file_layouts: &[FileLayout]) -> Result<()> {
        let (config, layout) = (self.config, self.layout);
        let arrays =
            layout.part_extents.enumerated().filter(|(_, extent)| extent.reserve.policy == Policy::Array);
        let mut all: BTreeMap<PartId, Vec<Entry>> = arrays.map(|(part, _)| (part, Vec::new())).collect();
        for (file, file_layout) in files.iter().zip(file_layouts) {
            let reader = EntryReader::new(config.arch, file.object);
            for chunk in &file_layout.chunks {
                let Some(section) = chunk.plain_section() else { continue };
                let entry = || reader.entry(section, chunk.offset);
                all.get_mut(&chunk.part).into_iter().for_each(|entries| entries.push(entry()));
            }
        }
        let (mut scripted_parts, mut scripted) = (Vec::new(), FileLayout::default());
        for (part, mut entries) in all {
            arrays::sort(
                config,
                layout,
                part,
                &mut entries,
                |file| Rank(file.0),
                |file| Some(self.fresh.source(file)),
            );
            let chunks = entries.iter().map(|entry| entry.chunk(part));
            if layout.section_of(part).is_some_and(|section| section.is_from_script) {
                scripted_parts.push(part);
                scripted.chunks.extend(chunks);
                continue;
            }
            let mut end = layout.part_extent(part).start;
            for chunk in chunks {
                ensure!(
                    chunk.offset == end.next_multiple_of(chunk.alignment()),
                    "an array is out of order or has a gap"
                );
                end = chunk.offset + chunk.size;
            }
            ensure!(end == layout.part_extent(part).end, "an array has stale entries");
        }

        let (mut fresh, kept) = (layout.clone(), scripted.chunks.clone());
        let fills = scripts::replay(config, self.state, &mut fresh, (&scripted_parts, &mut scripted), true);
        let fills = fills.map_err(|reason| Error::new(format!("--verify-update: {reason}")))?;
        ensure!(
            kept.iter().zip(&scripted.chunks).all(|(kept, fresh)| kept.offset == fresh.offset)
                && (&fresh.script_symbols, &fresh.sections) == (&layout.script_symbols, &layout.sections),
            "the scripts give another layout"
        );
        let mut bytes = fills.iter().flat_map(|fill_bytes| fill_bytes.render(&layout.sections));
        bytes.try_for_each(|(offset, bytes)| self.expect("what a script writes", Some(offset), &bytes))
    }
}
