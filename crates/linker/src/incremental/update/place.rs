//! Gives the rewritten files' chunks and symbols their addresses.
//!
//! It takes the finished worklist, and gives [`Placed`]. Each new chunk is paired by name with one of the
//! file's old chunks, and keeps that place if it still fits, so that few symbols move. Otherwise it gets a
//! hole, or room in the reserve. Room that is left free is overwritten with fillers. No output section moves,
//! so the other files' addresses stay valid. If a chunk does not fit, the link is a full one.

use super::arrays::ArrayOffsets;
use super::database::Database;
use super::draft::Draft;
use super::files::{OpenFile, OpenFiles};
use super::worklist::Worklist;
use super::{renumber, strings, units};
use crate::base::id::{FileId, PartId};
use crate::base::intern::Interned;
use crate::base::parallel::in_order;
use crate::base::timing::Timed;
use crate::config::parts::is_c_identifier;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::records::{ChunkRecord, chunk_records};
use crate::model::attributes::SectionAttributes;
use crate::model::object::Object;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::chunks::{Chunk, ChunkKind, FileLayout, SectionAddresses};
use crate::stages::layout::reserve::Policy;
use crate::stages::layout::thunks::{add_veneer_room, code_section, is_safe_at, safe_address};
use crate::stages::merge::{LiveObject, StringCell, Strings};
use rayon::prelude::*;
use relink_elf as elf;
use relink_elf::arch::expr::PAGE_SIZE;
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A chunk that needs a place.
struct Request {
    file: FileId,
    chunk: usize,
    old: Option<ChunkRecord>,
}

pub struct PlacedFile {
    pub strings: Strings,
    pub file_layout: FileLayout,
    pub section_addresses: SectionAddresses,
}

pub struct Placed {
    /// The rewritten files.
    pub files: BTreeMap<FileId, PlacedFile>,
    /// The addresses of the new strings.
    pub cells: Interned<StringCell>,
    /// The address ranges of the replaced files' old chunks. Their entries in `.eh_frame_hdr` have to go.
    pub old_code: Vec<Range<u64>>,
    /// Whether section headers have changed their indexes.
    pub is_renumbered: bool,
}

/// Pairs a file's new chunks with its old ones. Both are sorted by part and key. Returns the old record of
/// each new chunk, if it has one, and the old records that are left over.
fn continuations(
    old: &[ChunkRecord],
    new: &[(ChunkRecord, u32)],
) -> (Vec<Option<ChunkRecord>>, Vec<ChunkRecord>) {
    let key = |record: &ChunkRecord| (record.part, record.key);
    let mut old = old.iter().copied().peekable();
    let mut gone = Vec::new();
    let continued = new.iter().map(|(record, _)| {
        gone.extend(std::iter::from_fn(|| old.next_if(|old| key(old) < key(record))));
        old.next_if(|old| key(old) == key(record))
    });
    let continued = continued.collect();
    (continued, gone.into_iter().chain(old).collect())
}

pub fn run(
    db: &mut Database,
    open_files: &OpenFiles,
    worklist: &Worklist,
    draft: &mut Draft,
    array_offsets: &ArrayOffsets,
) -> Result<Placed, FullLinkReason> {
    let opened: Vec<&OpenFile> = worklist.rewritten().iter().map(|file| &open_files[file]).collect();
    let live: Vec<LiveObject> =
        opened.iter().map(|opened| (&opened.object, &*opened.liveness().live)).collect();
    let (strings, cells) = strings::claim(db.state, &live)?;
    let sized = in_order(opened.par_iter().zip(strings).timed().map(|(opened, strings)| {
        let file = opened.view(&strings);
        let mut file_layout =
            FileLayout::new(db.config, &db.orphans, file, |symbol_id| db.state.symbol(symbol_id).resolved)?;
        add_veneer_room(db.config, &db.state.root.layout, file.object, &mut file_layout.chunks);
        let records = chunk_records(&db.state.root.layout, file, &file_layout.chunks);
        Ok((
            (
                opened.object.id,
                PlacedFile { strings, file_layout, section_addresses: SectionAddresses::default() },
            ),
            records,
        ))
    }))?;
    let (mut files, records): (BTreeMap<_, _>, Vec<_>) = sized.into_iter().unzip();
    strings::erase(db, worklist, draft, |file| Some(&files.get(&file)?.strings))?;

    let mut placer =
        Placer { db, open_files, draft, files: &mut files, requests: Vec::new(), units: BTreeSet::new() };
    for &file in worklist.dropped() {
        db.stored_chunks(file).iter().try_for_each(|chunk| placer.release(file, chunk))?;
    }
    for (&file, records) in worklist.rewritten().iter().zip(&records) {
        placer.compare_chunks(file, records, array_offsets)?;
    }
    placer.grant()?;
    let moved_units = placer.units;
    let mut units: BTreeMap<_, &mut [Chunk]> = moved_units.iter().map(|&file| (file, &mut [][..])).collect();
    for (&file, placed) in files.iter_mut().filter(|(file, _)| moved_units.contains(file)) {
        units.insert(file, &mut placed.file_layout.chunks);
    }
    units::place(db, open_files, draft, units)?;
    draft.fill_holes(db)?;
    let is_renumbered = renumber::run(db, draft);
    locate_symbols(db, open_files, &mut files, &cells.values);

    let placed = Placed { files, cells, old_code: old_code(db, worklist), is_renumbered };
    store(db, worklist, &placed, records);
    Ok(placed)
}

fn locate_symbols(
    db: &mut Database,
    open_files: &OpenFiles,
    files: &mut BTreeMap<FileId, PlacedFile>,
    cells: &[StringCell],
) {
    let (config, state) = (db.config, &*db.state);
    let layout = &state.root.layout;
    let mut files: Vec<_> = files.iter_mut().map(|(file, placed)| (&open_files[file], placed)).collect();
    // A symbol may be in a string that another file owns, so all strings get their addresses first.
    files.par_iter_mut().for_each(|(opened, placed)| {
        placed.section_addresses =
            SectionAddresses::new(layout, opened.view(&placed.strings), &placed.file_layout, cells)
    });
    let moved = files.par_iter().map(|(opened, placed)| {
        let file = opened.view(&placed.strings);
        let located = file.object_resolution.won().map(|symbol_ref| {
            let symbol_id = file.object.symbol_refs[symbol_ref].symbol_id;
            let mut resolved = state.symbol(symbol_id).resolved;
            placed.section_addresses.locate_winner(config, layout, file, cells, symbol_ref, &mut resolved);
            (symbol_id, resolved)
        });
        located
            .filter(|(symbol_id, resolved)| *resolved != state.symbol(*symbol_id).resolved)
            .collect::<Vec<_>>()
    });
    for (symbol_id, resolved) in moved.collect::<Vec<_>>().into_iter().flatten() {
        db.change_symbol(symbol_id, |record| record.resolved = resolved);
    }
}

fn old_code(db: &Database, worklist: &Worklist) -> Vec<Range<u64>> {
    let layout = &db.state.root.layout;
    let loaded = worklist.replaced().flat_map(|file| db.stored_chunks(file)).filter(|chunk| {
        SyntheticSection::of(chunk.part).is_none()
            && layout.section_of(chunk.part).is_some_and(|section| section.occupies_memory())
    });
    loaded
        .map(|chunk| {
            layout.address(chunk.part, chunk.range().start)..layout.address(chunk.part, chunk.range().end)
        })
        .collect()
}

/// Stores the new chunk records. Only the next link needs them, so the write is deferred.
fn store(db: &mut Database, worklist: &Worklist, placed: &Placed, records: Vec<Vec<(ChunkRecord, u32)>>) {
    let with_offsets = placed.files.iter().zip(records).map(|((&file, placed), records)| {
        let offset = |chunk: u32| placed.file_layout.chunks[chunk as usize].offset;
        (
            file,
            records
                .into_iter()
                .map(|(record, chunk)| ChunkRecord { offset: offset(chunk), ..record })
                .collect(),
        )
    });
    let all: Vec<(FileId, Vec<_>)> =
        worklist.dropped().iter().map(|&file| (file, Vec::new())).chain(with_offsets).collect();
    db.state.defer(move |state| {
        for (file, records) in all {
            state.change_file(file, |file, store| file.chunks = store.replace(file.chunks, &records));
        }
    });
    db.state.root.orphans = db.orphans.names().into_iter().map(<[u8]>::to_vec).collect();
}

struct Placer<'a, 'b> {
    db: &'a Database<'a>,
    open_files: &'a OpenFiles<'a>,
    draft: &'a mut Draft<'b>,
    files: &'a mut BTreeMap<FileId, PlacedFile>,
    requests: Vec<Request>,
    /// The files whose debug units need a new slot.
    units: BTreeSet<FileId>,
}

impl Placer<'_, '_> {
    fn release(&mut self, file: FileId, chunk: &ChunkRecord) -> Result<(), FullLinkReason> {
        let reserve = self.db.state.root.layout.part_extent(chunk.part).reserve;
        let start = chunk.offset;
        match reserve.policy {
            _ if chunk.size == 0 => {}
            Policy::Heap => self.draft.free(self.db, chunk.part, start..start + reserve.extent(chunk.size)),
            Policy::Units => _ = self.units.insert(file),
            Policy::Array => {}
            Policy::Frozen | Policy::Whole => {
                return Err(FullLinkReason::SectionChanged(self.db.section_name(chunk.part)));
            }
        }
        Ok(())
    }

    /// Checks that a chunk's flags and alignment suit its output section, whose own cannot change.
    fn admit(&self, part: PartId, attributes: SectionAttributes, size: u64) -> Result<(), FullLinkReason> {
        let section = self.db.state.root.layout.section_of(part).filter(|section| section.capacity > 0);
        let Some(section) = section else {
            let is_unseen = size == 0 && !is_c_identifier(self.db.section_name(part).as_bytes());
            return if is_unseen {
                Ok(())
            } else {
                Err(FullLinkReason::NewSection(self.db.section_name(part)))
            };
        };
        let significant = u64::from(elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR | elf::SHF_TLS);
        // Aligning an address helps only up to the alignment that holds at run time: that of the segments for
        // a PIE, and that of the TLS block for a thread's variables.
        let max_alignment = section.attributes.alignment.max(if section.attributes.has(elf::SHF_TLS) {
            1
        } else {
            self.db.config.common_page_size()
        });
        let fits = attributes.flags & significant & !section.attributes.flags == 0
            && (section.attributes.has_bytes() || !attributes.has_bytes())
            && attributes.alignment <= max_alignment;
        if fits { Ok(()) } else { Err(FullLinkReason::SectionChanged(self.db.section_name(part))) }
    }

    /// Keeps in place the chunks that take the same room as before. Frees the old room of the others, and
    /// requests new.
    fn compare_chunks(
        &mut self,
        file: FileId,
        records: &[(ChunkRecord, u32)],
        array_offsets: &ArrayOffsets,
    ) -> Result<(), FullLinkReason> {
        let (continued, gone) = continuations(self.db.stored_chunks(file), records);
        gone.iter().try_for_each(|chunk| self.release(file, chunk))?;
        let (opened, mut placed) =
            (&self.open_files[&file], self.files.remove(&file).expect("a rewritten file has chunks"));
        let has_symbols = LazyCell::new(|| opened.object.sections_with_symbols());
        let mut olds = vec![None; placed.file_layout.chunks.len()];
        records.iter().zip(continued).for_each(|(&(_, chunk), old)| olds[chunk as usize] = old);

        for (index, old) in olds.into_iter().enumerate() {
            let chunk = placed.file_layout.chunks[index];
            self.admit(
                chunk.part,
                chunk.attributes(opened.view(&placed.strings), self.db.config.arch.encoding()),
                chunk.size,
            )?;
            let layout = &self.db.state.root.layout;
            let place = layout.part_extent(chunk.part);
            let stays = |old: &ChunkRecord| {
                place.reserve.extent(old.size) == place.reserve.extent(chunk.size)
                    && self.suits(&opened.object, &chunk, old.offset)
            };
            placed.file_layout.chunks[index].offset = match (place.reserve.policy, old.filter(stays)) {
                // An array that was not laid out again is missing from `array_offsets`, and its chunks stay.
                (Policy::Array, _)
                    if let ChunkKind::Section(section) = chunk.kind
                        && let Some(&offset) = array_offsets.get(&(file, section)) =>
                {
                    offset
                }
                (_, Some(old)) => old.offset,
                (policy, None) => {
                    old.iter().try_for_each(|old| self.release(file, old))?;
                    // An empty section needs no room, but in a frozen part a symbol in it may mark a
                    // position.
                    let is_marker = || {
                        place.reserve.policy == Policy::Frozen
                            && place.section.is_some()
                            && chunk.plain_section().is_some_and(|section| has_symbols[section])
                    };
                    match policy {
                        _ if chunk.size == 0 && !is_marker() => {}
                        Policy::Heap => self.requests.push(Request {
                            file,
                            chunk: index,
                            old: old.filter(|old| old.size > 0),
                        }),
                        Policy::Units => _ = self.units.insert(file),
                        _ => return Err(FullLinkReason::SectionChanged(self.db.section_name(chunk.part))),
                    }
                    place.start
                }
            };
        }
        self.files.insert(file, placed);
        Ok(())
    }

    /// Places the requested chunks. Each first tries its old place, so that the symbols in it do not move.
    /// When many neighbours grow, that can leave holes too small for the rest, and then all are placed
    /// afresh.
    fn grant(&mut self) -> Result<(), FullLinkReason> {
        let mut requests = std::mem::take(&mut self.requests);
        let heaps = self.draft.heaps.clone();
        self.grant_once(&requests).or_else(|_| {
            self.draft.heaps = heaps;
            requests.iter_mut().for_each(|request| request.old = None);
            self.grant_once(&requests)
        })
    }

    fn grant_once(&mut self, requests: &[Request]) -> Result<(), FullLinkReason> {
        let mut unplaced = Vec::new();
        for request in requests {
            let chunk = self.files[&request.file].file_layout.chunks[request.chunk];
            let layout = &self.db.state.root.layout;
            let size = layout.part_extent(chunk.part).reserve.extent(chunk.size);
            let old = request
                .old
                .map(|old| old.offset)
                .filter(|&offset| self.suits(&self.open_files[&request.file].object, &chunk, offset));
            match old.filter(|&offset| self.draft.heap(self.db, chunk.part).take_at(offset, size)) {
                Some(offset) => self.set_offset(request, offset),
                None => unplaced.push((request, chunk, size)),
            }
        }
        // Large chunks go first, since fewer holes can take them.
        unplaced.sort_by_key(|&(.., size)| std::cmp::Reverse(size.ilog2().max(10)));
        for (request, chunk, size) in unplaced {
            let mut offset = self.draft.allocate(self.db, chunk.part, size, chunk.alignment())?;
            if !self.suits(&self.open_files[&request.file].object, &chunk, offset) {
                offset = self.avoid_errata(request.file, &chunk, offset..offset + size)?;
            }
            self.set_offset(request, offset);
        }
        Ok(())
    }

    /// Whether a chunk would be aligned at `offset` and, if it is free to move, would trigger no CPU erratum
    /// there.
    fn suits(&self, object: &Object, chunk: &Chunk, offset: u64) -> bool {
        let layout = &self.db.state.root.layout;
        let address = layout.address(chunk.part, offset);
        let is_movable = || {
            self.db.config.arch.has_errata(&self.db.config.settings.cpu)
                && layout.part_extent(chunk.part).reserve.policy == Policy::Heap
        };
        address.is_multiple_of(chunk.alignment())
            && (!is_movable()
                || code_section(object, chunk)
                    .is_none_or(|section| is_safe_at(self.db.config, object.contents(section), address)))
    }

    /// Exchanges the room that a chunk of code was given for room where it triggers no erratum, if there is
    /// any.
    fn avoid_errata(
        &mut self,
        file: FileId,
        chunk: &Chunk,
        given: Range<u64>,
    ) -> Result<u64, FullLinkReason> {
        let size = given.end - given.start;
        self.draft.heap(self.db, chunk.part).give_back(given);
        // The erratum depends on the offset within a page, so one extra page offers every offset.
        let start = self.draft.allocate(self.db, chunk.part, size + PAGE_SIZE, chunk.alignment())?;
        let layout = &self.db.state.root.layout;
        let (address, step) = (
            layout.address(chunk.part, start),
            chunk.alignment().max(layout.part_extent(chunk.part).reserve.granule),
        );
        let object = &self.open_files[&file].object;
        let code = chunk.plain_section().map_or(&[][..], |section| object.contents(section));
        let offset =
            start + safe_address(self.db.config, code, address, step).map_or(0, |safe| safe - address);
        let heap = self.draft.heap(self.db, chunk.part);
        heap.give_back(start..offset);
        heap.give_back(offset + size..start + size + PAGE_SIZE);
        Ok(offset)
    }

    fn set_offset(&mut self, request: &Request, offset: u64) {
        self.files
            .entry(request.file)
            .and_modify(|placed| placed.file_layout.chunks[request.chunk].offset = offset);
    }
}
