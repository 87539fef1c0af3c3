//! What goes into each part, and in which order.

use super::array_order::{self, SortFacts};
use super::chunks::{Content, Contributor, Share};
use super::reserve::{self, Exposure, Room, Scale};
use crate::base::id::PartId;
use crate::config::Rules;
use crate::config::parts::{Description, init_priority, is_c_identifier};
use crate::input::Source;
use crate::model::attributes::Shape;
use crate::model::synthetic_section::Table;
use crate::options::DynamicLinker;
use crate::stages::orphans::Orphans;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use relink_elf as elf;
use relink_script::SortKey;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::ops::Range;
use std::path::Path;

/// Pieces of one file that follow each other in the output.
#[derive(Clone)]
pub struct Run {
    pub file: u32,
    pub pieces: Range<u32>,
}

impl Run {
    pub fn indexes(&self) -> Range<usize> {
        self.pieces.start as usize..self.pieces.end as usize
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PartContents {
    /// Bytes of the linker's own, which come before the pieces.
    pub head: u64,
    #[serde(skip)]
    pub runs: Vec<Run>,
    /// `None` if there is nothing in the part at all.
    pub shape: Option<Shape>,
    /// Whether it has any size, reserve aside.
    pub has_bytes: bool,
    /// Whether it holds merged strings or common symbols.
    is_mixed: bool,
    pub scale: Scale,
    pub is_sorted: bool,
    /// Whether it is laid out, and gets a reserve, even if it has no size.
    pub is_expected: bool,
    pub room: Room,
    /// When scripts are run again: the size of the pieces that stay where they are, and the size with the reserve.
    pub settled: u64,
    pub capacity: Option<u64>,
}

impl PartContents {
    fn add_shape(&mut self, shape: Shape) {
        self.shape = Some(self.shape.map_or(shape, |all| all.combine(shape)));
    }

    /// Its runs, cut into single pieces.
    pub fn singles(&self) -> impl Iterator<Item = Run> {
        let cut = |run: &Run| {
            let file = run.file;
            run.pieces.clone().map(move |piece| Run { file, pieces: piece..piece + 1 })
        };
        self.runs.iter().flat_map(cut)
    }

    pub fn takes_room(&self) -> bool {
        self.has_bytes || self.is_expected
    }
}

/// By part. `heads` gives the size of each table that the output has, if only in reserve.
pub fn gather(
    rules: &Rules,
    orphans: &Orphans,
    files: &[Contributor],
    shares: &[Share],
    heads: &[(Table, u64)],
) -> Result<Vec<PartContents>> {
    let mut expected = Vec::new();
    if rules.keeps_state {
        let is_static = !rules.mode.is_dynamic || rules.settings.dynamic_linker == DynamicLinker::None;
        let of_static = if is_static { reserve::EXPECTED_STATIC } else { &[] };
        let has_debug_info = orphans.has_section(rules, b".debug_info");
        let debug = reserve::EXPECTED_DEBUG
            .iter()
            .filter(|_| has_debug_info)
            .map(|&name| (name, elf::SHT_PROGBITS, 0, 1));
        for (name, kind, flags, alignment) in reserve::EXPECTED.iter().chain(of_static).copied().chain(debug)
        {
            let destination =
                orphans.destination(rules, name.as_bytes(), flags.into(), None).map_err(Error::new)?;
            // A library's thread-locals have no reserve, and extra alignment would cost room as well.
            if rules.mode.is_shared && flags & elf::SHF_TLS != 0 {
                continue;
            }
            let part = destination.map(|to| to.part).filter(|&part| !rules.parts.is_from_script(part));
            expected.extend(
                part.map(|part| (part, name, Shape { kind, flags: flags.into(), alignment, entry_size: 0 })),
            );
        }
    }

    let summarise = |(file, share): (&Contributor, &Share)| {
        let mut start = 0;
        let runs = share.pieces.chunk_by(|a, b| a.part == b.part).map(|pieces| {
            let shape = pieces.iter().map(|piece| piece.shape(*file)).reduce(Shape::combine);
            let size = pieces.iter().fold(0, |size: u64, piece| size.saturating_add(piece.size));
            let is_mixed =
                pieces.iter().any(|piece| matches!(piece.content, Content::Strings | Content::Reserved));
            start += pieces.len() as u32;
            (pieces[0].part, start - pieces.len() as u32..start, shape, size, is_mixed)
        });
        runs.collect::<Vec<_>>()
    };
    let summaries: Vec<_> = files.par_iter().zip(shares).map(summarise).collect();
    let mut parts = vec![PartContents::default(); orphans.part_count()];
    let mut output_size: u64 = 0;
    for (file, runs) in (0..).zip(summaries) {
        for (part, pieces, shape, size, is_mixed) in runs {
            let part = &mut parts[part.index()];
            part.runs.push(Run { file, pieces });
            shape.inspect(|&shape| part.add_shape(shape));
            part.has_bytes |= size > 0;
            part.is_mixed |= is_mixed;
            part.scale.largest_file = part.scale.largest_file.max(size);
            output_size = output_size.saturating_add(size);
        }
    }
    parts.iter_mut().for_each(|part| part.scale.output = output_size);
    for &(table, head) in heads {
        let part = &mut parts[table.part().index()];
        part.head = head;
        part.has_bytes |= head > 0;
        part.is_expected = rules.keeps_state;
        if part.takes_room() {
            part.add_shape(table.shape());
        }
    }
    for (part, name, shape) in expected {
        let part = &mut parts[part.index()];
        part.is_expected = true;
        // An edit may add anything to a loaded section, so its header must not promise entries of one size.
        part.shape = Some(match part.shape {
            Some(found) if !found.has(elf::SHF_ALLOC) => found,
            found => found.map_or(shape, |found| found.combine(shape)),
        });
        part.head = crate::stages::layout::fillers::head_size(name);
    }

    for (part, description) in rules.parts.descriptions() {
        if description.is_sorted() {
            sort(&mut parts[part.index()], description, files, shares);
        }
    }
    let keeps_dynamic = rules.parts.hosts[Table::Dynamic.part().index()].is_some();
    for (&table, host) in Table::ALL.iter().zip(&rules.parts.hosts) {
        let part = &mut parts[table.part().index()];
        if host.is_none() && part.has_bytes && !table.is_optional(keeps_dynamic) {
            return Err(Error::new(format!(
                "a script discards {}, which the output needs",
                table.section_name()
            )));
        }
    }
    Ok(parts)
}

fn sort(part: &mut PartContents, description: &Description, files: &[Contributor], shares: &[Share]) {
    part.runs = part.singles().collect();
    array_order::sort(&mut part.runs, description, |run| {
        let (file, piece) =
            (files[run.file as usize], shares[run.file as usize].pieces[run.pieces.start as usize]);
        let name = piece.section(file.strings).map_or(&[][..], |section| file.object.section_name(section));
        SortFacts::new(description, || Some(file.object.source), name, piece.alignment())
    });
    part.is_sorted = true;
}

impl PartContents {
    /// Gives a part of the output section `section` its reserve.
    pub fn make_room(&mut self, rules: &Rules, part: PartId, section: &[u8], is_from_script: bool) {
        let room = match (Table::of(part), self.shape) {
            (Some(Table::DynamicStrings), Some(_))
                if crate::config::default_layout::leads_with_dynstr(rules.settings) =>
            {
                Room { exposure: Exposure::Shown, ..Room::for_table(Table::DynamicStrings) }
            }
            (Some(table), Some(_)) => Room::for_table(table),
            (None, _) if is_from_script => Room::for_scripted_part(!self.is_mixed),
            (None, Some(shape)) => Room::for_inputs(section, shape, !self.is_mixed, rules.mode.is_shared),
            (_, None) => return,
        };
        self.room = room.scaled(self.scale);
        // A list may be empty at first. Any other empty section is only there for the symbols in it.
        self.is_expected |= room.capacity(0) > 0 && is_c_identifier(section);
        self.room = if self.takes_room() || is_from_script { self.room } else { Room::default() };
    }
}
