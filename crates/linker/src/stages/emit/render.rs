//! Renders every piece of one file. Full links, updates and verification all write through here.

use super::relocate::{Position, Relocator, Site};
use super::sink::{self, Sink};
use crate::base::id::NameId;
use crate::config::Rules;
use crate::model::object::eh_frame::FUNCTION_FIELD;
use crate::model::object::sections::Kind;
use crate::model::object::{AHEAD, Home};
use crate::model::symbol::{Class, Target};
use crate::model::synthetic_section::Table;
use crate::stages::gc::Problem;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{Content, Contributor, Piece, Placement, Share};
use crate::stages::layout::listing::Entry;
use crate::stages::layout::listing::for_each_entry;
use crate::stages::merge::StringCell;
use crate::stages::reloc::plan::Refusal;
use crate::stages::synthetic::eh_frame_hdr::Row;
use crate::stages::synthetic::symbol_table;
use relink_elf::{self as elf, LE, Relocation};

/// What rendering a file yields besides its pieces. Its buffers are reused from file to file.
#[derive(Default)]
pub struct Rendering {
    pub frame_rows: Vec<Row>,
    /// The names to list among the global symbols, each with its offset in `.strtab`.
    pub globals: Vec<(NameId, u32)>,
    /// Each with its mention. Only for an output that can be updated.
    pub sites: Vec<(u32, Site)>,
    pub problems: Vec<Problem>,
    pub relative: Vec<Relocation>,
    pub symbolic: Vec<Relocation>,
    pub packed: Vec<u8>,
    targets: Vec<Target>,
    string_addresses: Vec<u64>,
    locals: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Renderer<'a> {
    pub rules: &'a Rules,
    pub layout: &'a Layout,
    pub cells: &'a [StringCell],
    pub file: Contributor<'a>,
    pub share: &'a Share,
    pub placement: &'a Placement,
}

impl Renderer<'_> {
    /// Adds to `out.frame_rows`, and replaces the rest of `out`.
    pub fn render(&self, target_of: impl Fn(NameId) -> Target, sink: &mut Sink, out: &mut Rendering) {
        let (object, layout) = (self.file.object, self.layout);
        out.globals.clear();
        out.sites.clear();
        out.problems.clear();
        let mut targets = std::mem::take(&mut out.targets);
        self.gather_targets(&target_of, &mut targets);
        let mut string_addresses = std::mem::take(&mut out.string_addresses);
        self.file.strings.gather_addresses(self.cells, &mut string_addresses);
        let relative =
            self.share.table(Table::Relative).and_then(|piece| layout.file_offset(piece.part, piece.offset));
        let mut relocator = Relocator {
            mode: self.rules.mode,
            anchors: &layout.anchors,
            file: self.file,
            string_addresses: &string_addresses,
            targets: &targets,
            relative_offset: relative.unwrap_or(0),
            records_sites: self.rules.keeps_state,
            out,
        };

        for (index, piece) in self.share.pieces.iter().enumerate() {
            let later =
                |distance: usize| self.share.pieces.get(index + distance).map(|piece| piece.index as usize);
            later(2 * AHEAD).inspect(|&section| object.prefetch_header(section));
            later(AHEAD / 2).inspect(|&section| object.prefetch_contents(section, true));
            match piece.content {
                Content::Section => self.render_section(piece, &mut relocator, sink),
                Content::Strings if piece.size == 0 => continue,
                Content::Strings => {
                    let bytes = sink.at(piece.part, piece.offset);
                    let start = bytes.len();
                    for (_, offset, string) in self.file.strings.owned(object, piece.index as usize) {
                        bytes.resize(start + offset as usize, 0);
                        bytes.extend_from_slice(string);
                    }
                }
                Content::Reserved => {
                    self.render_zeros(piece, sink);
                    if object.library.is_some() {
                        let target = target_of(object.mentions[piece.index as usize].name);
                        relocator.out.symbolic.push(elf::relocation(
                            target.address,
                            self.rules.arch.abi().dynamic.copy,
                            target.dynamic,
                            0,
                        ));
                    }
                }
                Content::Table if piece.part == Table::Frames.part() => {
                    self.render_frames(piece, &mut relocator, sink)
                }
                Content::Table => continue,
            }
            sink.pad(piece.part, piece.size);
        }
        if let Some(piece) = self.share.table(Table::SymbolNames) {
            self.render_symbols(piece, &targets, &target_of, sink, out);
        }

        let (relative, symbolic) =
            (object::bytes_of_slice(&out.relative), object::bytes_of_slice(&out.symbolic));
        for (table, bytes) in [
            (Table::Relative, relative),
            (Table::Symbolic, symbolic),
            (Table::Packed, &out.packed),
            (Table::Locals, &out.locals),
        ] {
            let piece = self.share.table(table);
            assert!(
                piece.map_or(0, |piece| piece.size) == bytes.len() as u64 || !out.problems.is_empty(),
                "{table:?} differs from its plan"
            );
            piece.inspect(|piece| sink.at(piece.part, piece.offset).extend_from_slice(bytes));
        }
        out.relative.clear();
        out.symbolic.clear();
        out.packed.clear();
        out.locals.clear();
        (out.targets, out.string_addresses) = (targets, string_addresses);
    }

    /// The target of each of the object's symbols.
    pub fn gather_targets(&self, target_of: impl Fn(NameId) -> Target, targets: &mut Vec<Target>) {
        let Contributor { object, binding, .. } = self.file;
        targets.clear();
        if object.library.is_some() {
            return;
        }
        targets.extend(object.symbols[..object.first_global].iter().enumerate().map(|(index, symbol)| {
            let class = binding.classes[index] | Class::LOCAL;
            let mut target = Target {
                class,
                size: symbol.st_size.get(LE),
                info: symbol.st_info,
                other: symbol.st_other,
                ..Target::default()
            };
            if symbol.st_type() == elf::STT_SECTION
                && let Home::Section(section) = object.home(index)
                && let Some(merged) =
                    self.placement.section(section).filter(|_| object.sections[section].kind.is_merged())
            {
                return Target {
                    class: class | Class::MERGED | Class::PLACED,
                    address: symbol.st_value.get(LE),
                    size: merged,
                    ..target
                };
            }
            self.placement.locate(self.layout, self.file, self.cells, index, &mut target);
            target
        }));
        let (globals, further) = object.mentions.split_at(object.global_count());
        targets.extend(globals.iter().map(|mention| target_of(mention.name)));
        for mention in further.iter().filter(|mention| object.is_local_name(mention)) {
            targets[mention.symbol as usize] = target_of(mention.name);
        }
    }

    fn render_zeros(&self, piece: &Piece, sink: &mut Sink) {
        // A new file reads as zeros already. Only an update has old bytes to cover.
        let is_left = piece.size > sink::MOST_PADDING && !self.rules.keeps_state;
        if !is_left && self.layout.file_offset(piece.part, piece.offset).is_some() {
            let bytes = sink.at(piece.part, piece.offset);
            bytes.resize(bytes.len() + piece.size as usize, 0);
        }
    }

    #[inline]
    fn render_section(&self, piece: &Piece, relocator: &mut Relocator, sink: &mut Sink) {
        let (object, section) = (self.file.object, piece.index as usize);
        let contents = object.contents(section);
        if contents.is_empty() {
            self.render_zeros(piece, sink);
            if object.sections[section].relocations == 0 {
                return;
            }
        }
        let bytes = sink.at(piece.part, piece.offset);
        let start = bytes.len();
        bytes.extend_from_slice(contents);
        let first_problem = relocator.out.problems.len();
        if object.sections[section].relocations != 0 {
            self.relocate_section(piece, relocator, &mut bytes[start..]);
        }
        if self.rules.arch.abi().stubs.is_some() {
            self.render_detours(piece, bytes, start, &mut relocator.out.problems, first_problem);
        }
    }

    #[inline]
    fn relocate_section(&self, piece: &Piece, relocator: &mut Relocator, bytes: &mut [u8]) {
        let (object, section) = (self.file.object, piece.index as usize);
        let is_array = |kind| matches!(kind, elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY);
        let is_reversed =
            self.layout.section_of(piece.part).is_some_and(|output| is_array(output.shape.kind))
                && object.is_old_style_array(section);
        let (address, file_offset) = (
            self.layout.address(piece.part, piece.offset),
            self.layout.file_offset(piece.part, piece.offset),
        );
        let position = Position { section, address, file_offset, is_reversed };
        if object.sections[section].kind == Kind::Unallocated {
            return relocator.relocate_unloaded(position, bytes);
        }
        if is_reversed {
            bytes.as_chunks_mut::<8>().0.reverse();
        }
        relocator.relocate(&object.subject(section), position, bytes);
    }

    fn render_frames(&self, piece: &Piece, relocator: &mut Relocator, sink: &mut Sink) {
        let (object, layout) = (self.file.object, self.layout);
        let index_address = layout.has(Table::FrameIndex).then(|| layout.table_address(Table::FrameIndex));
        let out = sink.at(piece.part, piece.offset);
        object.copy_frames(&self.file.marks.live, out, |record, distance, bytes| {
            let (relocations, offset) = (object.frame(record).1, piece.offset + distance);
            let (section, address) = (record.source as usize, layout.address(piece.part, offset));
            if relocations.len() > usize::from(!record.is_cie()) {
                let file_offset = layout.file_offset(piece.part, offset);
                let position = Position { section, address, file_offset, is_reversed: false };
                relocator.relocate(&object.frame_subject(record), position, bytes);
            }
            if !record.is_cie() {
                match self.point_at_function(&relocations[0], address, index_address, bytes) {
                    Ok(row) => relocator.out.frame_rows.extend(row),
                    Err(refusal) => relocator.refuse(section, &relocations[0], refusal),
                }
            }
        });
    }

    /// Applies the first relocation of the FDE at `address`. Returns its row, if there is an index.
    #[inline]
    fn point_at_function(
        &self,
        relocation: &Relocation,
        address: u64,
        index_address: Option<u64>,
        bytes: &mut [u8],
    ) -> Result<Option<Row>, Refusal> {
        let (arch, layout) = (self.rules.arch, self.layout);
        // The record describes this object's code, even if its symbol has lost to another's.
        let mut function = Target::default();
        self.placement.locate(
            layout,
            self.file,
            self.cells,
            relocation.r_sym(LE, false) as usize,
            &mut function,
        );
        let addend = relocation.r_addend.get(LE);
        let formula = arch.classify(relocation.r_type(LE, false)).ok_or(Refusal::UnknownType)?;
        let value = layout.anchors.value(formula, &function, addend, address.wrapping_add(FUNCTION_FIELD));
        let field = &mut bytes[FUNCTION_FIELD as usize..];
        formula.field.store(arch, value, field).map_err(|_| Refusal::OutOfRange(value))?;
        let function = function.address.wrapping_add_signed(addend);
        index_address
            .map(|table| Row::new(table, function, address).ok_or(Refusal::OutOfRange(function)))
            .transpose()
    }

    fn render_symbols(
        &self,
        names: &Piece,
        targets: &[Target],
        target_of: impl Fn(NameId) -> Target,
        sink: &mut Sink,
        out: &mut Rendering,
    ) {
        let object = self.file.object;
        let target = |mention: usize| match targets.get(object.first_global + mention) {
            Some(target) => *target,
            None => target_of(object.mentions[mention].name),
        };
        let bytes = sink.at(names.part, names.offset);
        let first = bytes.len();
        let mut add_name = |text: &[u8]| {
            let name = (names.offset + (bytes.len() - first) as u64) as u32;
            bytes.extend_from_slice(text);
            bytes.push(0);
            name
        };
        for_each_entry(self.rules, self.file, target, |text, entry| {
            let name = add_name(text);
            let local = match entry {
                Entry::Local(symbol) => targets[symbol],
                Entry::Hidden(mention) => target(mention),
                Entry::Global(mention) => return out.globals.push((object.mentions[mention].name, name)),
            };
            out.locals.extend_from_slice(elf::bytes_of(&symbol_table::entry(
                &local,
                name,
                &self.layout.anchors,
            )));
        });
        self.render_island_symbols(add_name, &mut out.locals);
    }
}
