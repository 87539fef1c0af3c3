//! Gives the rendered files' pieces their places: the old one if it still fits, or else a free one.

use super::arrays::Packed;
use super::database::Database;
use super::draft::Draft;
use super::files::{OpenFiles, Opened};
use super::worklist::Worklist;
use super::{renumber, strings, units};
use crate::base::id::{FileId, PartId};
use crate::base::intern::Interned;
use crate::base::parallel::in_order;
use crate::config::parts::is_c_identifier;
use crate::incremental::reason::Reason;
use crate::incremental::state::records::{PieceRecord, piece_records};
use crate::model::attributes::Shape;
use crate::model::object::{Home, Object};
use crate::model::synthetic_section::Table;
use crate::stages::layout::chunks::{Content, Piece, Placement, Share};
use crate::stages::layout::reserve::Policy;
use crate::stages::layout::thunks::{code_section, is_safe_at, safe_address};
use crate::stages::merge::{LiveObject, StringCell, Strings};
use rayon::prelude::*;
use relink_elf as elf;
use relink_elf::arch::formula::PAGE_SIZE;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A piece that needs a place, with the one that it had.
struct Request {
    file: FileId,
    piece: usize,
    old: Option<PieceRecord>,
}

pub struct PlacedFile {
    pub strings: Strings,
    pub share: Share,
    pub placement: Placement,
}

pub struct Placed {
    /// The rewritten files.
    pub files: BTreeMap<FileId, PlacedFile>,
    /// The addresses of the new strings.
    pub cells: Interned<StringCell>,
    /// Where the replaced files' loaded sections were, and so what they could have unwind records for.
    pub old_code: Vec<Range<u64>>,
    /// Whether section headers have changed their indexes.
    pub is_renumbered: bool,
}

/// Pairs two lists of records that are sorted by part and key.
fn continuations(
    old: &[PieceRecord],
    new: &[(PieceRecord, u32)],
) -> (Vec<Option<PieceRecord>>, Vec<PieceRecord>) {
    let key = |record: &PieceRecord| (record.part, record.key);
    let mut old = old.iter().copied().peekable();
    let mut gone = Vec::new();
    let continued = new.iter().map(|(record, _)| {
        gone.extend(std::iter::from_fn(|| old.next_if(|old| key(old) < key(record))));
        old.next_if(|old| key(old) == key(record))
    });
    let continued = continued.collect();
    (continued, gone.into_iter().chain(old).collect())
}

/// Also gives the symbols that the rewritten files have won their addresses.
pub fn run(
    db: &mut Database,
    open_files: &OpenFiles,
    worklist: &Worklist,
    draft: &mut Draft,
    packed: &Packed,
) -> Result<Placed, Reason> {
    let opened: Vec<&Opened> = worklist.rewritten().iter().map(|file| &open_files[file]).collect();
    let live: Vec<LiveObject> =
        opened.iter().map(|opened| (&opened.object, &opened.marks().live[..])).collect();
    let (strings, cells) = strings::claim(db.state, &live)?;
    let sized = in_order(opened.par_iter().zip(strings).map(|(opened, strings)| {
        let file = opened.contributor(&strings);
        let share = Share::new(db.rules, &db.orphans, file, |name| db.state.name(name).target)?;
        let records = piece_records(&db.state.root.layout, file, &share.pieces);
        Ok(((opened.object.id, PlacedFile { strings, share, placement: Placement::default() }), records))
    }))?;
    let (mut files, records): (BTreeMap<_, _>, Vec<_>) = sized.into_iter().unzip();
    strings::erase(db, worklist, draft, |file| Some(&files.get(&file)?.strings))?;

    let mut placer =
        Placer { db, open_files, draft, files: &mut files, requests: Vec::new(), units: BTreeSet::new() };
    for &file in worklist.dropped() {
        db.stored_pieces(file).iter().try_for_each(|piece| placer.release(file, piece))?;
    }
    for (&file, records) in worklist.rewritten().iter().zip(&records) {
        placer.compare_pieces(file, records, packed)?;
    }
    placer.grant()?;
    let moved_units = placer.units;
    let mut units: BTreeMap<_, &mut [Piece]> = moved_units.iter().map(|&file| (file, &mut [][..])).collect();
    for (&file, placed) in files.iter_mut().filter(|(file, _)| moved_units.contains(file)) {
        units.insert(file, &mut placed.share.pieces);
    }
    units::place(db, draft, units)?;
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
    let (rules, state) = (db.rules, &*db.state);
    let layout = &state.root.layout;
    let mut files: Vec<_> = files.iter_mut().map(|(file, placed)| (&open_files[file], placed)).collect();
    // A symbol may be in a string that another file owns, so all strings get their addresses first.
    files.par_iter_mut().for_each(|(opened, placed)| {
        placed.placement = Placement::new(layout, opened.contributor(&placed.strings), &placed.share, cells)
    });
    let moved = files.par_iter().map(|(opened, placed)| {
        let file = opened.contributor(&placed.strings);
        let located = file.binding.won().map(|mention| {
            let name = file.object.mentions[mention].name;
            let mut target = state.name(name).target;
            placed.placement.locate_winner(rules, layout, file, cells, mention, &mut target);
            (name, target)
        });
        located.filter(|(name, target)| *target != state.name(*name).target).collect::<Vec<_>>()
    });
    for (name, target) in moved.collect::<Vec<_>>().into_iter().flatten() {
        db.change_name(name, |record| record.target = target);
    }
}

fn old_code(db: &Database, worklist: &Worklist) -> Vec<Range<u64>> {
    let layout = &db.state.root.layout;
    let loaded = worklist.replaced().flat_map(|file| db.stored_pieces(file)).filter(|piece| {
        Table::of(piece.part).is_none()
            && layout.section_of(piece.part).is_some_and(|section| section.occupies_memory())
    });
    loaded
        .map(|piece| {
            layout.address(piece.part, piece.range().start)..layout.address(piece.part, piece.range().end)
        })
        .collect()
}

/// Has the new records replace the stored ones, once the build has gone on.
fn store(db: &mut Database, worklist: &Worklist, placed: &Placed, records: Vec<Vec<(PieceRecord, u32)>>) {
    let with_offsets = placed.files.iter().zip(records).map(|((&file, placed), records)| {
        let offset = |piece: u32| placed.share.pieces[piece as usize].offset as u32;
        (
            file,
            records
                .into_iter()
                .map(|(record, piece)| PieceRecord { offset: offset(piece), ..record })
                .collect(),
        )
    });
    let all: Vec<(FileId, Vec<_>)> =
        worklist.dropped().iter().map(|&file| (file, Vec::new())).chain(with_offsets).collect();
    db.state.postpone(move |state| {
        for (file, records) in all {
            state.change_file(file, |file, store| file.pieces = store.replace(file.pieces, &records));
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
    fn release(&mut self, file: FileId, piece: &PieceRecord) -> Result<(), Reason> {
        let room = self.db.state.root.layout.place(piece.part).room;
        let start = u64::from(piece.offset);
        match room.policy {
            _ if piece.size == 0 => {}
            Policy::Heap => {
                self.draft.free(self.db, piece.part, start..start + room.extent(piece.size.into()))
            }
            Policy::Units => _ = self.units.insert(file),
            Policy::Packed => {}
            Policy::Frozen | Policy::Whole => {
                return Err(Reason::SectionChanged(self.db.section_name(piece.part)));
            }
        }
        Ok(())
    }

    /// Whether a piece can go in its part's output section as that was laid out.
    fn admit(&self, part: PartId, shape: Shape, size: u64) -> Result<(), Reason> {
        let section = self.db.state.root.layout.section_of(part).filter(|section| section.capacity > 0);
        let Some(section) = section else {
            let is_unseen = size == 0 && !is_c_identifier(self.db.section_name(part).as_bytes());
            return if is_unseen { Ok(()) } else { Err(Reason::NewSection(self.db.section_name(part))) };
        };
        let significant = u64::from(elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR | elf::SHF_TLS);
        // A PIE is only loaded at a multiple of its segments' alignment, and each thread's block of that of TLS.
        let most_alignment = section.shape.alignment.max(if section.shape.has(elf::SHF_TLS) {
            1
        } else {
            self.db.rules.common_page_size()
        });
        let fits = shape.flags & significant & !section.shape.flags == 0
            && (section.shape.has_bytes() || !shape.has_bytes())
            && shape.alignment <= most_alignment;
        if fits && size >> 32 == 0 { Ok(()) } else { Err(Reason::SectionChanged(self.db.section_name(part))) }
    }

    /// Keeps in place the pieces whose room is the same, and frees the room of the others.
    fn compare_pieces(
        &mut self,
        file: FileId,
        records: &[(PieceRecord, u32)],
        packed: &Packed,
    ) -> Result<(), Reason> {
        let (continued, gone) = continuations(self.db.stored_pieces(file), records);
        gone.iter().try_for_each(|piece| self.release(file, piece))?;
        let (opened, mut placed) =
            (&self.open_files[&file], self.files.remove(&file).expect("a rewritten file has chunks"));
        let mut olds = vec![None; placed.share.pieces.len()];
        records.iter().zip(continued).for_each(|(&(_, piece), old)| olds[piece as usize] = old);

        for (index, old) in olds.into_iter().enumerate() {
            let piece = placed.share.pieces[index];
            self.admit(piece.part, piece.shape(opened.contributor(&placed.strings)), piece.size)?;
            let layout = &self.db.state.root.layout;
            let place = layout.place(piece.part);
            let stays = |old: &PieceRecord| {
                place.room.extent(old.size.into()) == place.room.extent(piece.size)
                    && self.suits(&opened.object, &piece, old.offset.into())
            };
            placed.share.pieces[index].offset = match (place.room.policy, old.filter(stays)) {
                // If nothing in a packed part has changed, it has not been laid out again.
                (Policy::Packed, _)
                    if piece.content == Content::Section && packed.contains_key(&(file, piece.index)) =>
                {
                    packed[&(file, piece.index)]
                }
                (_, Some(old)) => old.offset.into(),
                (policy, None) => {
                    old.iter().try_for_each(|old| self.release(file, old))?;
                    // An empty section matters where its order does, if a symbol in it marks its place.
                    let is_marker = || {
                        let (object, section) = (&opened.object, piece.index as usize);
                        place.room.policy == Policy::Frozen
                            && place.section.is_some()
                            && piece.content == Content::Section
                            && (0..object.symbols.len())
                                .any(|symbol| object.home(symbol) == Home::Section(section))
                    };
                    match policy {
                        _ if piece.size == 0 && !is_marker() => {}
                        Policy::Heap => self.requests.push(Request {
                            file,
                            piece: index,
                            old: old.filter(|old| old.size > 0),
                        }),
                        Policy::Units => _ = self.units.insert(file),
                        _ => return Err(Reason::SectionChanged(self.db.section_name(piece.part))),
                    }
                    place.start
                }
            };
        }
        self.files.insert(file, placed);
        Ok(())
    }

    /// Each piece first tries its old place, so that the symbols in it do not move. But when many
    /// neighbours grow, that can leave holes too small for the rest, and then all are placed afresh.
    fn grant(&mut self) -> Result<(), Reason> {
        let mut requests = std::mem::take(&mut self.requests);
        let heaps = self.draft.heaps.clone();
        self.grant_once(&requests).or_else(|_| {
            self.draft.heaps = heaps;
            requests.iter_mut().for_each(|request| request.old = None);
            self.grant_once(&requests)
        })
    }

    fn grant_once(&mut self, requests: &[Request]) -> Result<(), Reason> {
        let mut homeless = Vec::new();
        for request in requests {
            let piece = self.files[&request.file].share.pieces[request.piece];
            let layout = &self.db.state.root.layout;
            let size = layout.place(piece.part).room.extent(piece.size);
            let old = request
                .old
                .map(|old| u64::from(old.offset))
                .filter(|&offset| self.suits(&self.open_files[&request.file].object, &piece, offset));
            match old.filter(|&offset| self.draft.heap(self.db, piece.part).take_at(offset, size)) {
                Some(offset) => self.set_offset(request, offset),
                None => homeless.push((request, piece, size)),
            }
        }
        // Large pieces have the least choice.
        homeless.sort_by_key(|&(.., size)| std::cmp::Reverse(size.ilog2().max(10)));
        for (request, piece, size) in homeless {
            let mut offset = self.draft.allocate(self.db, piece.part, size, piece.alignment())?;
            if !self.suits(&self.open_files[&request.file].object, &piece, offset) {
                offset = self.avoid_errata(request.file, &piece, offset..offset + size)?;
            }
            self.set_offset(request, offset);
        }
        Ok(())
    }

    /// Whether a piece would be aligned there, and clear of the errata that moving it could avoid.
    fn suits(&self, object: &Object, piece: &Piece, offset: u64) -> bool {
        let layout = &self.db.state.root.layout;
        let address = layout.address(piece.part, offset);
        let is_movable = || {
            self.db.rules.arch.has_errata(&self.db.rules.settings.cpu)
                && layout.place(piece.part).room.policy == Policy::Heap
        };
        address.is_multiple_of(piece.alignment())
            && (!is_movable()
                || code_section(object, piece)
                    .is_none_or(|section| is_safe_at(self.db.rules, object.contents(section), address)))
    }

    /// Exchanges the room that a piece of code was given for some that suits it, if any does.
    fn avoid_errata(&mut self, file: FileId, piece: &Piece, given: Range<u64>) -> Result<u64, Reason> {
        let size = given.end - given.start;
        self.draft.heap(self.db, piece.part).give_back(given);
        // A page more holds every address that is worth trying.
        let start = self.draft.allocate(self.db, piece.part, size + PAGE_SIZE, piece.alignment())?;
        let layout = &self.db.state.root.layout;
        let (address, step) =
            (layout.address(piece.part, start), piece.alignment().max(layout.place(piece.part).room.granule));
        let code = self.open_files[&file].object.contents(piece.index as usize);
        let offset =
            start + safe_address(self.db.rules, code, address, step).map_or(0, |safe| safe - address);
        let heap = self.draft.heap(self.db, piece.part);
        heap.give_back(start..offset);
        heap.give_back(offset + size..start + size + PAGE_SIZE);
        Ok(offset)
    }

    fn set_offset(&mut self, request: &Request, offset: u64) {
        self.files
            .entry(request.file)
            .and_modify(|placed| placed.share.pieces[request.piece].offset = offset);
    }
}
