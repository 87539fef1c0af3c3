//! Gives each piece its library and object. The clues are tried from the surest to the weakest, and the first
//! that fits decides.

use crate::dwarf::CompilationUnit;
use crate::graph::Graph;
use crate::image::Image;
use crate::kind::Kind;
use crate::map::Map;
use crate::names::{LINKER, Name, Origin, Owner, Owners, PADDING, UNKNOWN};
use crate::pieces::Pieces;
use foldhash::HashMap;
use object::elf;
use std::ops::Range;

pub struct Ownership<'a> {
    image: &'a Image<'a>,
    pieces: &'a Pieces,
    owners: Owners,
    of_piece: Vec<Owner>,
    /// What a vague origin says, for when nothing better turns up.
    fallbacks: Vec<Owner>,
    /// Some linkers give symbols to their own PLT entries and GOT slots.
    is_in_table: Vec<bool>,
}

impl<'a> Ownership<'a> {
    pub fn new(image: &'a Image<'a>, pieces: &'a Pieces) -> Self {
        let unknown = vec![UNKNOWN; pieces.len()];
        let mut is_in_table = vec![false; pieces.len()];
        for section in image.sections.iter().filter(|section| section.table == Some(Kind::DynamicLinking)) {
            is_in_table[pieces.starting_in(&(section.start..section.end()))].fill(true);
        }
        Self {
            image,
            pieces,
            owners: Owners::new(),
            of_piece: unknown.clone(),
            fallbacks: unknown,
            is_in_table,
        }
    }

    /// Returns the owners' names, and each piece's owner.
    pub fn decide(
        mut self,
        names: &[Name],
        map: Option<&Map>,
        units: &[CompilationUnit],
        graph: &Graph,
    ) -> (Owners, Vec<Owner>) {
        self.by_rust_names(names);
        map.inspect(|map| self.by_map(map));
        self.by_debug_info(units);
        self.by_file_symbols();
        self.by_neighbours();
        self.fall_back(Kind::is_named);
        self.by_referrers(graph);
        self.fall_back(Kind::is_unnamed);
        self.by_what_is_served(graph);
        self.fall_back(|_| true);
        for (index, owner) in self.of_piece.iter_mut().enumerate().filter(|(_, owner)| **owner == UNKNOWN) {
            let piece = &self.pieces[index];
            *owner = match piece.kind {
                Kind::Function | Kind::Variable if self.is_in_table[index] => LINKER,
                Kind::Padding => PADDING,
                _ if piece.serves.is_some() => UNKNOWN,
                Kind::Reserved
                | Kind::Unwinding
                | Kind::Relocations
                | Kind::Symbols
                | Kind::DynamicLinking
                | Kind::Notes
                | Kind::Headers => LINKER,
                _ => UNKNOWN,
            };
        }
        (self.owners, self.of_piece)
    }

    fn give(&mut self, piece: usize, origin: Origin) {
        let owner = &mut if origin.is_vague { &mut self.fallbacks } else { &mut self.of_piece }[piece];
        if *owner == UNKNOWN {
            *owner = origin.owner;
        }
    }

    fn give_all(&mut self, positions: &Range<u64>, origin: Origin) {
        self.pieces.starting_in(positions).for_each(|piece| self.give(piece, origin));
    }

    /// A generic function counts for the crate that defines it, wherever it was instantiated.
    fn by_rust_names(&mut self, names: &[Name]) {
        let mut known = HashMap::default();
        for (piece, owner) in self.pieces.iter().zip(&mut self.of_piece) {
            if let Some((name, module)) = piece.name.and_then(|name| names[name as usize].crate_and_module())
            {
                *owner = *known.entry(module).or_insert_with(|| self.owners.get(name, module));
            }
        }
    }

    fn by_map(&mut self, map: &Map) {
        let mut known = HashMap::default();
        for input in &map.input_sections {
            let kind = self.pieces[self.pieces.at(input.positions.start)].kind;
            // GNU ld lists the tables that it makes under the first object.
            let is_linkers = matches!(kind, Kind::DynamicLinking | Kind::Relocations | Kind::Symbols)
                || [".eh_frame_hdr", ".dynbss", ".note.gnu.build-id", ".note.gnu.property"]
                    .contains(&input.name);
            let origin = match input.file.filter(|_| !is_linkers) {
                Some(file) => *known.entry(file).or_insert_with(|| self.owners.of_linked_file(file)),
                None if input.is_merged() => continue,
                None => Origin { owner: LINKER, is_vague: !kind.is_named() },
            };
            if !input.is_merged() || kind != Kind::DebugInfo {
                self.give_all(
                    &input.positions,
                    Origin { is_vague: origin.is_vague || input.is_merged(), ..origin },
                );
            }
        }
    }

    fn by_debug_info(&mut self, units: &[CompilationUnit]) {
        let origins: Vec<_> = units.iter().map(|unit| self.owners.of_source(&unit.source)).collect();
        for (unit, &origin) in units.iter().zip(&origins) {
            for &(position, first_entry) in &unit.definitions {
                let first_unit = first_entry
                    .and_then(|entry| units.partition_point(|unit| unit.offset <= entry).checked_sub(1));
                self.give(self.pieces.at(position), first_unit.map_or(origin, |index| origins[index]));
            }
            unit.ranges.iter().for_each(|range| self.give_all(range, origin));
        }
    }

    /// In a symbol table, a file's local symbols follow its `STT_FILE` symbol. They include the mapping symbols of
    /// Arm and RISC-V, which start each input section, and so give away the global functions too.
    fn by_file_symbols(&mut self) {
        let symbols = &self.image.symbols;
        for group in symbols
            .chunk_by(|_, next| next.kind != elf::STT_FILE)
            .filter(|group| group[0].kind == elf::STT_FILE)
        {
            // A hidden symbol was global, and linkers list those anywhere. In one object, all are the file's.
            let locals = group.iter().filter(|symbol| {
                symbol.binding == elf::STB_LOCAL
                    && symbol.visibility == elf::STV_DEFAULT
                    && symbol.kind != elf::STT_SECTION
                    || self.image.kind == elf::ET_REL
            });
            let pieces = locals.filter_map(|symbol| symbol.position).map(|position| self.pieces.at(position));
            // Merged strings are shared, so the symbols of any file may point at them.
            let pieces: Vec<_> = pieces
                .filter(|&piece| self.is_programs(piece) && self.pieces[piece].kind != Kind::Strings)
                .collect();
            let vague = pieces.first().map_or(UNKNOWN, |&piece| self.fallbacks[piece]);
            let named = self.owners.of_file_symbol(&String::from_utf8_lossy(group[0].name), vague);
            // Debug info or a map may know the same file by a better name.
            let better = pieces
                .iter()
                .map(|&piece| self.of_piece[piece])
                .find(|&owner| owner != UNKNOWN && owner != LINKER);
            let origin =
                better.filter(|_| !named.is_vague).map_or(named, |owner| Origin { owner, is_vague: false });
            pieces.into_iter().for_each(|piece| self.give(piece, origin));
        }
    }

    fn is_programs(&self, piece: usize) -> bool {
        let kind = self.pieces[piece].kind;
        (kind.is_named() || kind.is_unnamed()) && !self.is_in_table[piece]
    }

    /// Linkers keep an object's sections together, so what lies between two of its pieces is its own too. Where
    /// mapping symbols start every input section, a function without one is in the section of the one before.
    fn by_neighbours(&mut self) {
        let mapped = self.image.symbols.iter().filter(|symbol| symbol.starts_code());
        let mut is_mapped = vec![false; self.pieces.len()];
        mapped
            .filter_map(|symbol| symbol.position)
            .for_each(|position| is_mapped[self.pieces.at(position)] = true);
        for section in self.image.sections.iter().filter(|section| section.table.is_none()) {
            let (mut last_owned, mut is_in_mapped): (Option<usize>, _) = (None, false);
            for index in self.pieces.starting_in(&(section.start..section.end())) {
                let (kind, owner) = (self.pieces[index].kind, self.of_piece[index]);
                if let Some(last) = last_owned {
                    if owner == UNKNOWN && is_in_mapped && !is_mapped[index] && kind == Kind::Function {
                        self.of_piece[index] = self.of_piece[last];
                    } else if owner == self.of_piece[last] {
                        for between in
                            (last + 1..index).filter(|&between| self.pieces[between].kind.is_named())
                        {
                            self.of_piece[between] = owner;
                        }
                    }
                }
                if is_mapped[index] {
                    is_in_mapped = owner != UNKNOWN;
                }
                if self.of_piece[index] != UNKNOWN {
                    last_owned = Some(index);
                }
            }
        }
    }

    /// Strings, unnamed constants and exception tables belong to the first piece that refers to them.
    fn by_referrers(&mut self, graph: &Graph) {
        let mut pending = Vec::new();
        for first in 0..self.pieces.len() {
            pending.extend(Some(first).filter(|&first| ![UNKNOWN, LINKER].contains(&self.of_piece[first])));
            while let Some(piece) = pending.pop() {
                for target in graph.targets(piece) {
                    let kind = self.pieces[target].kind;
                    if self.of_piece[target] == UNKNOWN && (kind.is_unnamed() || kind == Kind::Unwinding) {
                        self.of_piece[target] = self.of_piece[piece];
                        pending.push(target);
                    }
                }
            }
        }
    }

    /// A record belongs with what it describes, and a GOT slot with what it points at.
    fn by_what_is_served(&mut self, graph: &Graph) {
        for index in 0..self.pieces.len() {
            let is_slot = self.is_in_table[index]
                && self.pieces[index].positions.end - self.pieces[index].positions.start <= 8;
            if let Some(target) = graph.targets(index).find(|&target| is_slot && self.is_programs(target)) {
                self.of_piece[index] = self.of_piece[target];
            }
        }
        for (index, piece) in self.pieces.iter().enumerate() {
            if let Some(served) = piece.serves.map(|position| self.pieces.at(position))
                && self.of_piece[index] == UNKNOWN
            {
                let is_linkers = self.of_piece[served] == UNKNOWN && !self.is_programs(served);
                self.of_piece[index] = if is_linkers { LINKER } else { self.of_piece[served] };
            }
        }
    }

    fn fall_back(&mut self, applies: fn(Kind) -> bool) {
        for ((piece, owner), &fallback) in self.pieces.iter().zip(&mut self.of_piece).zip(&self.fallbacks) {
            if *owner == UNKNOWN && applies(piece.kind) {
                *owner = fallback;
            }
        }
    }
}
