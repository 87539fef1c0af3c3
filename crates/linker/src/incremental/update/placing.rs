//! Gives the rendered files' pieces their places: the old one if it still fits, or else a free one.

use super::packing::Packed;
use super::{Opened, Update};
use crate::base::id::{FileId, PartId};
use crate::base::intern::{Interned, Interner};
use crate::base::key::Key;
use crate::base::parallel::in_order;
use crate::config::parts::is_c_identifier;
use crate::incremental::reason::Reason;
use crate::incremental::state::State;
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
use std::collections::BTreeSet;
use std::ops::Range;

/// A piece that needs a place, with the one that it had.
struct Request {
    file: FileId,
    piece: usize,
    old: Option<PieceRecord>,
}

/// Claims the files' strings, except those that the output holds.
pub(super) fn merge_strings(
    state: &State,
    files: &[LiveObject],
) -> relink_diagnostic::Result<(Vec<Strings>, Interned<StringCell>)> {
    // Most of an edited object's strings were in its last version too.
    let cells = Interner::new(Strings::expected_count(files) / 32);
    let finder = |keys: &[Key], addresses: &mut Vec<Option<u32>>| {
        let records = state.root.string_keys.find_all(&state.store, keys);
        addresses.extend(records.map(|record| record.map(|record| record.address)));
    };
    let mut strings = Strings::claim_all(files, &cells, Some(&finder))?;
    let cells = cells.finish();
    Strings::settle_all(&mut strings, files, &cells.values);
    Ok((strings, cells))
}

/// What is still to be placed.
#[derive(Default)]
struct Pending {
    requests: Vec<Request>,
    /// The files whose debug units need a new slot.
    units: BTreeSet<FileId>,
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

impl Update<'_> {
    pub(super) fn rendered_mut(&mut self) -> (Vec<&mut Opened>, &State) {
        let rendered = self.opened.iter_mut().filter(|(file, _)| self.rendered.contains(file));
        (rendered.map(|(_, opened)| opened).collect(), self.state)
    }

    /// Returns the addresses of the rendered files' strings.
    pub(super) fn place(&mut self, packed: &Packed, image: &[u8]) -> Result<Interned<StringCell>, Reason> {
        let rules = self.rules;
        let (mut files, state) = self.rendered_mut();
        let live: Vec<LiveObject> =
            files.iter().map(|opened| (&opened.object, &opened.contributor().marks.live[..])).collect();
        let (strings, cells) = merge_strings(state, &live)?;
        let mut records = in_order(files.par_iter_mut().zip(strings).map(|(opened, strings)| {
            opened.strings = strings;
            opened.share = Share::new(rules, opened.contributor(), |name| state.name(name).target)?;
            Ok(piece_records(&state.root.layout, opened.contributor(), &opened.share.pieces))
        }))?;

        self.erase_strings(image)?;
        let mut pending = Pending::default();
        for file in self.dropped.clone() {
            self.stored_pieces(file)
                .into_iter()
                .try_for_each(|piece| self.release(file, &piece, &mut pending))?;
        }
        for (file, records) in self.rendered.clone().into_iter().zip(&records) {
            self.compare_pieces(file, records, packed, &mut pending)?;
        }
        self.grant(pending.requests)?;
        self.place_units(&pending.units, image)?;
        self.fill_holes()?;
        self.renumber_sections(image);

        let (mut files, state) = self.rendered_mut();
        let layout = &state.root.layout;
        files.par_iter_mut().for_each(|opened| {
            opened.placement = Placement::new(layout, opened.contributor(), &opened.share, &cells.values)
        });
        let locate = |opened: &&mut Opened| {
            let located = opened.binding.won().map(|mention| {
                let name = opened.object.mentions[mention].name;
                let mut target = state.name(name).target;
                opened.placement.locate_winner(
                    rules,
                    layout,
                    opened.contributor(),
                    &cells.values,
                    mention,
                    &mut target,
                );
                (name, target)
            });
            located.filter(|(name, target)| *target != state.name(*name).target).collect::<Vec<_>>()
        };
        let moved: Vec<_> = files.par_iter().map(locate).collect();
        for (opened, records) in files.iter().zip(&mut records) {
            records.iter_mut().for_each(|(record, piece)| {
                record.offset = opened.share.pieces[*piece as usize].offset as u32
            });
        }
        moved
            .into_iter()
            .flatten()
            .for_each(|(name, target)| self.change_name(name, |record| record.target = target));

        self.old_code = self.code_ranges();
        let dropped = self.dropped.iter().map(|&file| (file, Vec::new()));
        let all: Vec<_> = dropped.chain(self.rendered.iter().copied().zip(records)).collect();
        self.state.postpone(move |state| {
            for (file, records) in all {
                let records: Vec<PieceRecord> = records.into_iter().map(|(record, _)| record).collect();
                state.change_file(file, |file, store| file.pieces = store.replace(file.pieces, &records));
            }
        });
        self.state.root.orphans = rules.parts.orphan_names().into_iter().map(<[u8]>::to_vec).collect();
        Ok(cells)
    }

    fn stored_pieces(&self, file: FileId) -> Vec<PieceRecord> {
        self.state.store.slice(self.state.file(file).pieces).to_vec()
    }

    /// The addresses of what the rendered and dropped files had loaded, and so could have unwind records for.
    fn code_ranges(&self) -> Vec<Range<u64>> {
        let layout = &self.state.root.layout;
        let pieces = self
            .rendered
            .union(&self.dropped)
            .flat_map(|&file| self.state.store.slice(self.state.file(file).pieces));
        let loaded = pieces.filter(|piece| {
            Table::of(piece.part).is_none()
                && layout.section_of(piece.part).is_some_and(|section| section.occupies_memory())
        });
        loaded
            .map(|piece| {
                layout.address(piece.part, piece.range().start)..layout.address(piece.part, piece.range().end)
            })
            .collect()
    }

    fn release(&mut self, file: FileId, piece: &PieceRecord, pending: &mut Pending) -> Result<(), Reason> {
        let room = self.state.root.layout.place(piece.part).room;
        let start = u64::from(piece.offset);
        match room.policy {
            _ if piece.size == 0 => {}
            Policy::Heap => self.free(piece.part, start..start + room.extent(piece.size.into())),
            Policy::Units => _ = pending.units.insert(file),
            Policy::Packed => {}
            Policy::Frozen | Policy::Whole => {
                return Err(Reason::SectionChanged(self.section_name(piece.part)));
            }
        }
        Ok(())
    }

    /// Whether a piece can go in its part's output section as that was laid out.
    fn admit(&self, part: PartId, shape: Shape, size: u64) -> Result<(), Reason> {
        let section = self.state.root.layout.section_of(part).filter(|section| section.capacity > 0);
        let Some(section) = section else {
            let is_unseen = size == 0 && !is_c_identifier(self.section_name(part).as_bytes());
            return if is_unseen { Ok(()) } else { Err(Reason::NewSection(self.section_name(part))) };
        };
        let significant = u64::from(elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR | elf::SHF_TLS);
        // A PIE is only loaded at a multiple of its segments' alignment, and each thread's block of that of TLS.
        let most_alignment = section.shape.alignment.max(if section.shape.has(elf::SHF_TLS) {
            1
        } else {
            self.rules.common_page_size()
        });
        let fits = shape.flags & significant & !section.shape.flags == 0
            && (section.shape.has_bytes() || !shape.has_bytes())
            && shape.alignment <= most_alignment;
        if fits && size >> 32 == 0 { Ok(()) } else { Err(Reason::SectionChanged(self.section_name(part))) }
    }

    /// Keeps in place the pieces whose room is the same, and frees the room of the others.
    fn compare_pieces(
        &mut self,
        file: FileId,
        records: &[(PieceRecord, u32)],
        packed: &Packed,
        pending: &mut Pending,
    ) -> Result<(), Reason> {
        let (continued, gone) = continuations(self.state.store.slice(self.state.file(file).pieces), records);
        gone.iter().try_for_each(|piece| self.release(file, piece, pending))?;
        let mut opened = self.opened.remove(&file).expect("a rendered file is open");
        let mut olds = vec![None; opened.share.pieces.len()];
        records.iter().zip(continued).for_each(|(&(_, piece), old)| olds[piece as usize] = old);

        for (index, old) in olds.into_iter().enumerate() {
            let piece = opened.share.pieces[index];
            self.admit(piece.part, piece.shape(opened.contributor()), piece.size)?;
            let layout = &self.state.root.layout;
            let place = layout.place(piece.part);
            let stays = |old: &PieceRecord| {
                place.room.extent(old.size.into()) == place.room.extent(piece.size)
                    && self.suits(&opened.object, &piece, old.offset.into())
            };
            opened.share.pieces[index].offset = match (place.room.policy, old.filter(stays)) {
                // If nothing in a packed part has changed, it has not been laid out again.
                (Policy::Packed, _)
                    if piece.content == Content::Section && packed.contains_key(&(file, piece.index)) =>
                {
                    packed[&(file, piece.index)]
                }
                (_, Some(old)) => old.offset.into(),
                (policy, None) => {
                    old.iter().try_for_each(|old| self.release(file, old, pending))?;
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
                        Policy::Heap => pending.requests.push(Request {
                            file,
                            piece: index,
                            old: old.filter(|old| old.size > 0),
                        }),
                        Policy::Units => _ = pending.units.insert(file),
                        _ => return Err(Reason::SectionChanged(self.section_name(piece.part))),
                    }
                    place.start
                }
            };
        }
        self.opened.insert(file, opened);
        Ok(())
    }

    /// Each piece first tries its old place, so that the symbols in it do not move. But when many
    /// neighbours grow, that can leave holes too small for the rest, and then all are placed afresh.
    fn grant(&mut self, mut requests: Vec<Request>) -> Result<(), Reason> {
        let heaps = self.heaps.clone();
        self.grant_once(&requests).or_else(|_| {
            self.heaps = heaps;
            requests.iter_mut().for_each(|request| request.old = None);
            self.grant_once(&requests)
        })
    }

    fn grant_once(&mut self, requests: &[Request]) -> Result<(), Reason> {
        let mut homeless = Vec::new();
        for request in requests {
            let piece = self.opened[&request.file].share.pieces[request.piece];
            let layout = &self.state.root.layout;
            let size = layout.place(piece.part).room.extent(piece.size);
            let old = request
                .old
                .map(|old| u64::from(old.offset))
                .filter(|&offset| self.suits(&self.opened[&request.file].object, &piece, offset));
            match old.filter(|&offset| self.heap(piece.part).take_at(offset, size)) {
                Some(offset) => self.set_offset(request, offset),
                None => homeless.push((request, piece, size)),
            }
        }
        // Large pieces have the least choice.
        homeless.sort_by_key(|&(.., size)| std::cmp::Reverse(size.ilog2().max(10)));
        for (request, piece, size) in homeless {
            let mut offset = self.allocate(piece.part, size, piece.alignment())?;
            if !self.suits(&self.opened[&request.file].object, &piece, offset) {
                offset = self.avoid_errata(request.file, &piece, offset..offset + size)?;
            }
            self.set_offset(request, offset);
        }
        Ok(())
    }

    /// Whether a piece would be aligned there, and clear of the errata that moving it could avoid.
    fn suits(&self, object: &Object, piece: &Piece, offset: u64) -> bool {
        let layout = &self.state.root.layout;
        let address = layout.address(piece.part, offset);
        let is_movable = || {
            self.rules.arch.has_errata(&self.rules.settings.cpu)
                && layout.place(piece.part).room.policy == Policy::Heap
        };
        address.is_multiple_of(piece.alignment())
            && (!is_movable()
                || code_section(object, piece)
                    .is_none_or(|section| is_safe_at(self.rules, object.contents(section), address)))
    }

    /// Exchanges the room that a piece of code was given for some that suits it, if any does.
    fn avoid_errata(&mut self, file: FileId, piece: &Piece, given: Range<u64>) -> Result<u64, Reason> {
        let size = given.end - given.start;
        self.heap(piece.part).give_back(given);
        // A page more holds every address that is worth trying.
        let start = self.allocate(piece.part, size + PAGE_SIZE, piece.alignment())?;
        let layout = &self.state.root.layout;
        let (address, step) =
            (layout.address(piece.part, start), piece.alignment().max(layout.place(piece.part).room.granule));
        let code = self.opened[&file].object.contents(piece.index as usize);
        let offset = start + safe_address(self.rules, code, address, step).map_or(0, |safe| safe - address);
        let heap = self.heap(piece.part);
        heap.give_back(start..offset);
        heap.give_back(offset + size..start + size + PAGE_SIZE);
        Ok(offset)
    }

    fn set_offset(&mut self, request: &Request, offset: u64) {
        self.opened
            .entry(request.file)
            .and_modify(|opened| opened.share.pieces[request.piece].offset = offset);
    }
}
