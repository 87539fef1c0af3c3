//! Renders the files that have changed, and patches the references of all others to what has moved.

use super::Update;
use super::eh_frame_hdr::splice;
use crate::base::id::{FileId, NameId};
use crate::incremental::reason::Reason;
use crate::incremental::state::records::arrange_sites;
use crate::model::symbol::{Class, Needs, Target};
use crate::model::symbol_ref::Standing;
use crate::model::synthetic_section::Table;
use crate::stages::emit::render::{Renderer, Rendering};
use crate::stages::emit::sink::Sink;
use crate::stages::merge::StringCell;
use crate::stages::reloc::plan::Refusal;
use crate::stages::synthetic::eh_frame_hdr::{self, HEADER_SIZE, ROW_SIZE, Row};
use foldhash::HashMap;
use rayon::prelude::*;
use relink_elf::arch::formula::Origin;

impl Update<'_> {
    pub(super) fn render(&mut self, image: &[u8], cells: &[StringCell]) -> Result<(), Reason> {
        let (rules, state) = (self.rules, &*self.state);
        let layout = &state.root.layout;
        let mut records: HashMap<FileId, _> =
            self.records.iter_mut().map(|(&file, records)| (file, records)).collect();
        let files: Vec<_> =
            self.rendered.iter().map(|file| (&self.opened[file], records.remove(file))).collect();
        let patch = &self.patch;
        let rendered = files.into_par_iter().with_max_len(1).map(|(opened, records)| {
            let mut runs = Vec::new();
            // A run that the image already holds is dropped at once, and its buffer serves again.
            let mut keep = |offset: u64, bytes: &mut Vec<u8>| {
                if !image[offset as usize..].starts_with(bytes) || patch.is_underlaid(offset) {
                    runs.push((offset, std::mem::take(bytes)));
                }
            };
            let mut sink = Sink::new(rules, layout, false, &mut keep);
            let mut rendering = Rendering::default();
            let renderer = Renderer {
                rules,
                layout,
                cells,
                file: opened.contributor(),
                share: &opened.share,
                placement: &opened.placement,
            };
            renderer.render(|name| state.name(name).target, &mut sink, &mut rendering);
            sink.flush();
            drop(sink);
            let sites = records.map(|records| arrange_sites(records, &opened.order, &rendering.sites));
            (opened.object.id, runs, sites, rendering)
        });
        let mut rendered: Vec<_> = rendered.collect();
        rendered.sort_unstable_by_key(|&(file, ..)| file);

        let (mut rows, mut globals) = (Vec::new(), Vec::new());
        for (file, runs, sites, mut rendering) in rendered {
            if rendering.problems.iter().any(|problem| problem.refusal == Refusal::NoVeneer) {
                return Err(Reason::NoRoomForVeneer);
            }
            if !rendering.problems.is_empty() {
                return Err(Reason::Errors);
            }
            runs.into_iter().for_each(|(offset, bytes)| self.patch.write(offset, bytes));
            rows.append(&mut rendering.frame_rows);
            globals.append(&mut rendering.globals);
            self.sites.extend(sites.map(|sites| (file, sites)));
        }
        self.write_global_symbols(image, globals)?;
        self.write_frame_index(image, rows)
    }

    fn write_frame_index(&mut self, image: &[u8], mut added: Vec<Row>) -> Result<(), Reason> {
        let layout = &self.state.root.layout;
        let Some(offset) = layout.table_offset(Table::FrameIndex) else { return Ok(()) };
        let table = layout.table_address(Table::FrameIndex);
        let old: &[Row] = bytemuck::cast_slice(
            &image[(offset + HEADER_SIZE) as usize..(offset + layout.table_size(Table::FrameIndex)) as usize],
        );
        let mut removed: Vec<_> = self
            .old_code
            .iter()
            .map(|range| range.start.wrapping_sub(table) as i64..range.end.wrapping_sub(table) as i64)
            .collect();
        removed.sort_unstable_by_key(|range| range.start);
        added.sort_unstable();
        let splice = splice(old, &removed, &added);

        let place = layout.place(Table::FrameIndex.part());
        let size = HEADER_SIZE + splice.length as u64 * ROW_SIZE;
        if size > place.limit - place.start {
            return self
                .write_whole(Table::FrameIndex, eh_frame_hdr::render(layout, splice.compacted(old), true));
        }
        self.patch.write(offset, eh_frame_hdr::header(layout, splice.length));
        for (start, rows) in splice.runs {
            self.patch
                .write_field(offset + HEADER_SIZE + start as u64 * ROW_SIZE, bytemuck::cast_slice(&rows));
        }
        if splice.length < old.len() {
            self.patch.write(offset + size, vec![0; (old.len() - splice.length) * ROW_SIZE as usize]);
        }
        self.resize(Table::FrameIndex.part(), size)
    }

    pub(super) fn patch_references(&mut self, image: &[u8]) -> Result<(), Reason> {
        let value = |target: &Target| {
            (
                target.address,
                target.size,
                target.got,
                target.plt,
                target.needs - Needs::USED - Needs::LOOKUP,
                target.class & Class::PLACED,
            )
        };
        let mut moved: Vec<(FileId, NameId, Target)> = Vec::new();
        for (name, old) in self
            .changed_names()
            .into_iter()
            .filter(|(name, old)| value(&old.target) != value(&self.state.name(*name).target))
        {
            let referrers = self.state.mentioners(name).iter().filter(|entry| {
                entry.role().standing() <= Standing::Wanted && entry.role().standing() != Standing::Shared
            });
            moved.extend(
                referrers
                    .filter(|entry| !self.rendered.contains(&entry.file()))
                    .map(|entry| (entry.file(), name, old.target)),
            );
        }
        moved.sort_unstable_by_key(|&(file, name, _)| (file, name));
        moved.dedup_by_key(|&mut (file, name, _)| (file, name));

        let (arch, layout) = (self.rules.arch, &self.state.root.layout);
        let loaded: Vec<_> = layout
            .sections
            .iter()
            .filter(|section| section.capacity > 0 && section.shape.has_bytes())
            .collect();
        let mut section = loaded[0];
        let mut fields = Vec::new();
        for (file, name, old) in moved {
            let (stored, new) = (self.state.file(file), &self.state.name(name).target);
            for (index, record) in self.records_of(file, name) {
                let start = index
                    .checked_sub(1)
                    .map_or(0, |before| self.state.store.get(stored.mentions, before).sites_end);
                for site in self.state.store.range(stored.sites, start as usize..record.sites_end as usize) {
                    let (offset, formula) = (site.offset(), site.formula());
                    let holds = |section: &&crate::stages::layout::OutputSection| {
                        offset.wrapping_sub(section.offset) < section.capacity
                    };
                    if formula.origin != Origin::Zero && !holds(&section) {
                        section = loaded.iter().copied().find(holds).expect("a site is in a section");
                    }
                    let place = section.address.wrapping_add(offset).wrapping_sub(section.offset);
                    let addend = site.addend().ok_or(Reason::WideAddend)?;
                    let value = layout.anchors.value(formula, new, addend, place);
                    if value != layout.anchors.value(formula, &old, addend, place) {
                        fields.push((offset, formula.field, value));
                    }
                }
            }
        }
        self.work.patched_references = fields.len();
        fields.sort_unstable_by_key(|&(offset, ..)| offset);
        for (offset, field, value) in fields {
            let mut bytes = [0; 8];
            let bytes = &mut bytes[..field.size()];
            bytes.copy_from_slice(&image[offset as usize..][..field.size()]);
            field.store(arch, value, bytes).map_err(|_| Reason::Errors)?;
            self.patch.write_field(offset, bytes);
        }
        Ok(())
    }

    /// Stores the new records. The old ones have been read for the last time.
    pub(super) fn keep_records(&mut self) {
        let dropped: Vec<_> = self.dropped.iter().map(|&file| (file, Vec::new())).collect();
        let (sites, records) = (std::mem::take(&mut self.sites), std::mem::take(&mut self.records));
        self.state.postpone(move |state| {
            for (file, sites) in dropped.into_iter().chain(sites) {
                state.change_file(file, |record, store| record.sites = store.replace(record.sites, &sites));
            }
            for (file, records) in records {
                state.change_file(file, |record, store| {
                    record.mentions = store.replace(record.mentions, &records)
                });
            }
        });
    }
}
