//! What one file adds to the output, as pieces that are placed independently.

use super::Layout;
use super::listing::Entry;
use super::listing::is_listed;
use crate::base::id::{NameId, PartId};
use crate::config::Rules;
use crate::model::attributes::Shape;
use crate::model::object::sections::Kind;
use crate::model::object::{Home, Object};
use crate::model::symbol::{Class, Needs, Target};
use crate::model::symbol_ref::Standing;
use crate::model::synthetic_section::Table;
use crate::stages::gc::Marks;
use crate::stages::layout::listing::for_each_entry;
use crate::stages::merge::{StringCell, Strings};
use crate::stages::orphans::Orphans;
use crate::stages::resolve::object_resolution::Binding;
use relink_diagnostic::Result;
use relink_elf::{self as elf, LE};
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// The input section of this index.
    Section,
    /// The strings that the merged section of this index in [`Strings::sections`] owns.
    Strings,
    /// Zeros for the mention of this index: a common symbol, or a copy of a library's variable.
    Reserved,
    /// The file's share of a table.
    Table,
}

#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// From the start of its output section.
    pub offset: u64,
    pub size: u64,
    pub index: u32,
    pub part: PartId,
    pub content: Content,
    pub alignment_log: u8,
}

/// A file with all that has been worked out about it before layout.
#[derive(Clone, Copy)]
pub struct Contributor<'a> {
    pub object: &'a Object,
    pub binding: &'a Binding,
    pub marks: &'a Marks,
    pub strings: &'a Strings,
}

#[derive(Default)]
pub struct Share {
    /// Sorted by part.
    pub pieces: Vec<Piece>,
    /// Its FDEs, and its entries among the global symbols.
    pub frame_count: u32,
    pub global_count: u32,
}

/// The mentions of a library whose variables the executable holds copies of, with their aliases:
/// `environ` and `__environ` have to stay one variable.
pub fn copied_mentions(
    object: &Object,
    binding: &Binding,
    target_of: impl Fn(NameId) -> Target,
) -> Vec<usize> {
    let Some(library) = &object.library else { return Vec::new() };
    let value = |mention| object.mention_symbol(mention).st_value.get(LE);
    let target = |mention: usize| target_of(object.mentions[mention].name);
    let imports =
        || binding.won().filter(|&mention| object.mentions[mention].role.standing() == Standing::Shared);
    let mut values: Vec<u64> =
        imports().filter(|&mention| target(mention).needs.contains(Needs::COPY)).map(value).collect();
    values.sort_unstable();
    let is_alias = |&mention: &usize| {
        values.binary_search(&value(mention)).is_ok() && {
            let Target { class, needs, .. } = target(mention);
            let is_variable =
                class.contains(Class::IMPORTED) && !class.intersects(Class::FUNCTION | Class::THREAD_LOCAL);
            is_variable && (mention < library.first_alias || !needs.is_empty())
        }
    };
    if values.is_empty() { Vec::new() } else { imports().filter(is_alias).collect() }
}

/// What the chunks of the file that has won a symbol depend on, of that symbol.
#[derive(PartialEq)]
pub struct Dependencies {
    description: Target,
    /// An import or a common symbol is listed, or takes room, according to its use. Other definitions always are.
    usage: Option<(Needs, bool)>,
}

/// `None` if the winner has nothing for the symbol: no definition, no copy and no entry in `.symtab`. In a library
/// that `has_copies`, any symbol may be an alias of one: see [`copied_mentions`].
pub fn dependencies(
    rules: &Rules,
    standing: Standing,
    target: &Target,
    has_copies: bool,
) -> Option<Dependencies> {
    let is_plain_definition =
        standing.is_own_definition() && !matches!(standing, Standing::Assigned | Standing::Common);
    let needs = target.needs & (Needs::USED | Needs::COPY | Needs::CANONICAL | Needs::PLT);
    (standing.is_own_definition() || has_copies || is_listed(rules, standing, target)).then(|| Dependencies {
        description: target.description(),
        usage: (!is_plain_definition).then(|| (needs, target.is_dynamic())),
    })
}

impl Share {
    pub fn new(
        rules: &Rules,
        orphans: &Orphans,
        file: Contributor,
        target_of: impl Fn(NameId) -> Target,
    ) -> Result<Self> {
        let Contributor { object, binding, marks, strings } = file;
        let mut share = Self::default();
        let is_plain = |index: usize| {
            marks.live[index] && matches!(object.sections[index].kind, Kind::Allocated | Kind::Unallocated)
        };
        share.pieces.reserve_exact(marks.live.iter().filter(|&&is_live| is_live).count() + 6);
        for index in (0..object.sections.len()).filter(|&index| is_plain(index)) {
            share.add(Content::Section, index, object.sections[index].part, object.extent(index));
        }
        for (index, merged) in strings.sections.iter().enumerate() {
            let section = merged.section as usize;
            share.add(
                Content::Strings,
                index,
                object.sections[section].part,
                (merged.size, object.extent(section).1),
            );
        }
        let copies = share.reserve(rules, orphans, object, binding, &target_of)?;

        let mut frame_bytes = 0;
        for (_, record) in object.live_frames(&marks.live) {
            frame_bytes += record.bytes.len() as u64;
            share.frame_count += u32::from(!record.is_cie());
        }
        let (mut locals, mut name_bytes) = (0, 0);
        for_each_entry(
            rules,
            file,
            |mention| target_of(object.mentions[mention].name),
            |text, entry| {
                name_bytes += text.len() as u64 + 1;
                match entry {
                    Entry::Local(_) | Entry::Hidden(_) => locals += 1,
                    Entry::Global(_) => share.global_count += 1,
                }
            },
        );
        for (table, size, alignment) in [
            (Table::Frames, frame_bytes, 4),
            (Table::Relative, u64::from(marks.relative_relocations) * elf::RELOCATION_SIZE, 8),
            (Table::Symbolic, (u64::from(marks.symbolic_relocations) + copies) * elf::RELOCATION_SIZE, 8),
            (Table::Packed, u64::from(marks.packed_words) * elf::ADDRESS_SIZE, 8),
            (Table::Locals, locals * elf::SYMBOL_SIZE, 8),
            (Table::SymbolNames, name_bytes, 1),
        ] {
            if size > 0 {
                share.add(Content::Table, 0, table.part(), (size, alignment));
            }
        }
        share.pieces.sort_by_key(|piece| piece.part);
        Ok(share)
    }

    #[inline]
    fn add(&mut self, content: Content, index: usize, part: PartId, (size, alignment): (u64, u64)) {
        self.pieces.push(Piece {
            offset: 0,
            size,
            index: index as u32,
            part,
            content,
            alignment_log: alignment.ilog2() as u8,
        });
    }

    /// Makes room for common symbols and copies. Returns the number of copies.
    fn reserve(
        &mut self,
        rules: &Rules,
        orphans: &Orphans,
        object: &Object,
        binding: &Binding,
        target_of: impl Fn(NameId) -> Target,
    ) -> Result<u64> {
        let mut add = |mention: usize, name: &'static str, extent: (u64, u64)| {
            let destination =
                orphans.destination(rules, name.as_bytes(), RESERVED.flags, Some(&object.source));
            let destination =
                destination.ok().flatten().filter(|_| extent.0 < 1 << 46 && extent.1 <= 1 << 30);
            let symbol = || rules.show(object.mention_text(mention));
            let part = destination
                .ok_or_else(|| object.source.error(format!("there is no room for {} in {name}", symbol())))?
                .part;
            self.add(Content::Reserved, mention, part, extent);
            Ok::<_, relink_diagnostic::Error>(())
        };
        if object.has_commons {
            for mention in object.commons().filter(|&mention| binding.wins[mention]) {
                let target = target_of(object.mentions[mention].name);
                let name = if target.class.contains(Class::FAR) { "LARGE_COMMON" } else { "COMMON" };
                if !rules.settings.gc_sections
                    || !target.needs.is_empty()
                    || crate::stages::gc::is_root(rules, target.class)
                {
                    add(mention, name, (target.size, 1 << target.common_alignment_log))?;
                }
            }
        }
        let mut copied = copied_mentions(object, binding, target_of);
        let symbol = |mention| object.mention_symbol(mention);
        // The library would go on using its own variable, and not the copy.
        let is_protected = |&&mention: &&usize| symbol(mention).st_visibility() == elf::STV_PROTECTED;
        if let Some(&mention) = copied.iter().find(is_protected) {
            let name = rules.show(object.mention_text(mention));
            let error = object.source.error(format!("the protected variable {name} cannot be copied"));
            return Err(error.with_hint("compile the code that uses it with -fPIC"));
        }
        copied.sort_by_key(|&mention| (symbol(mention).st_value.get(LE), !symbol(mention).st_size.get(LE)));
        copied.dedup_by_key(|mention| symbol(*mention).st_value.get(LE));
        for &mention in &copied {
            let symbol = symbol(mention);
            let header = object.headers.get(usize::from(symbol.st_shndx.get(LE)));
            // Nothing states the variable's alignment, but it cannot exceed either of these.
            let alignment = 1
                << (symbol.st_value.get(LE) | header.map_or(8, |header| header.sh_addralign.get(LE).max(1)))
                    .trailing_zeros();
            let is_constant = header.is_some_and(|header| {
                header.sh_flags.get(LE) & u64::from(elf::SHF_WRITE) == 0
                    || object.section_name(symbol.st_shndx.get(LE).into()) == b".data.rel.ro"
            });
            add(
                mention,
                if is_constant { ".data.rel.ro" } else { ".bss" },
                (symbol.st_size.get(LE), alignment),
            )?;
        }
        Ok(copied.len() as u64)
    }

    pub fn table(&self, table: Table) -> Option<&Piece> {
        self.pieces
            .iter()
            .take_while(|piece| piece.part <= table.part())
            .find(|piece| piece.part == table.part())
    }
}

const RESERVED: Shape = Shape {
    kind: elf::SHT_NOBITS,
    flags: (elf::SHF_ALLOC | elf::SHF_WRITE) as u64,
    alignment: 1,
    entry_size: 0,
};

impl Piece {
    #[inline]
    pub fn alignment(&self) -> u64 {
        1 << self.alignment_log
    }

    /// The input section that it comes from.
    #[inline]
    pub fn section(&self, strings: &Strings) -> Option<usize> {
        match self.content {
            Content::Section => Some(self.index as usize),
            Content::Strings => Some(strings.sections[self.index as usize].section as usize),
            Content::Reserved | Content::Table => None,
        }
    }

    #[inline]
    pub fn shape(&self, file: Contributor) -> Shape {
        let Some(section) = self.section(file.strings) else {
            return Table::of(self.part)
                .map_or(Shape { alignment: self.alignment(), ..RESERVED }, Table::shape);
        };
        let header = &file.object.headers[section];
        let dropped = elf::SHF_GROUP
            | elf::SHF_COMPRESSED
            | elf::SHF_LINK_ORDER
            | elf::SHF_INFO_LINK
            | elf::SHF_GNU_RETAIN;
        let merging = if self.content == Content::Strings { 0 } else { elf::SHF_MERGE | elf::SHF_STRINGS };
        let flags = header.sh_flags.get(LE) & !u64::from(dropped | merging);
        Shape {
            kind: header.sh_type.get(LE),
            flags,
            alignment: self.alignment(),
            entry_size: header.sh_entsize.get(LE),
        }
    }
}

/// Where one file's sections and reserved symbols have come to be.
#[derive(Default)]
pub struct Placement {
    /// By section: its address; or if it is merged, its index in [`Strings::sections`].
    addresses: Vec<u64>,
    /// A common symbol's index or a copied symbol's value, with its address and part. Sorted.
    reserved: Vec<(u64, u64, PartId)>,
}

const UNPLACED: u64 = u64::MAX;

fn reservation_key(object: &Object, symbol: usize) -> u64 {
    if object.library.is_some() { object.symbols[symbol].st_value.get(LE) } else { symbol as u64 }
}

impl Placement {
    /// Also gives each string that the file owns its address.
    pub fn new(layout: &Layout, file: Contributor, share: &Share, cells: &[StringCell]) -> Self {
        let object = file.object;
        let mut placement = Self { addresses: vec![UNPLACED; object.sections.len()], reserved: Vec::new() };
        for piece in &share.pieces {
            let address = layout.address(piece.part, piece.offset);
            let index = piece.index as usize;
            match piece.content {
                Content::Section => placement.addresses[index] = address,
                Content::Strings => {
                    placement.addresses[file.strings.sections[index].section as usize] = index as u64;
                    file.strings
                        .owned(object, index)
                        .for_each(|(cell, offset, _)| cells[cell].store(address + offset, Relaxed));
                }
                Content::Reserved => {
                    placement.reserved.push((
                        reservation_key(object, object.mentions[index].symbol as usize),
                        address,
                        piece.part,
                    ));
                }
                Content::Table => {}
            }
        }
        placement.reserved.sort_unstable();
        placement
    }

    /// A placed section's address, or a merged one's index.
    #[inline]
    pub fn section(&self, section: usize) -> Option<u64> {
        self.addresses.get(section).copied().filter(|&address| address != UNPLACED)
    }

    pub fn set_section(&mut self, section: usize, address: u64) {
        self.addresses[section] = address;
    }

    /// Sets the address and section of a target that `symbol` of this file defines, if it is placed.
    #[inline]
    pub fn locate(
        &self,
        layout: &Layout,
        file: Contributor,
        cells: &[StringCell],
        symbol: usize,
        target: &mut Target,
    ) {
        let object = file.object;
        let value = object.symbols[symbol].st_value.get(LE);
        let header = |part| layout.section_of(part).map_or(elf::ABSOLUTE, |section| section.header);
        let reserved = || {
            let found = self
                .reserved
                .binary_search_by_key(&reservation_key(object, symbol), |&(key, ..)| key)
                .ok()?;
            Some((self.reserved[found].1, header(self.reserved[found].2)))
        };
        let place = match object.home(symbol) {
            _ if object.library.is_some() => reserved().filter(|_| target.class.contains(Class::COPIED)),
            Home::Common => reserved(),
            Home::Undefined if symbol != 0 => None,
            Home::Absolute | Home::Undefined => Some((value, elf::ABSOLUTE)),
            Home::Section(index) => {
                object.sections.get(index).and_then(|section| match (section.kind, self.section(index)) {
                    // Start files mark where the unwind records begin.
                    (Kind::Frames, _) => {
                        Some((layout.table_address(Table::Frames), header(Table::Frames.part())))
                    }
                    (_, None) => None,
                    (kind, Some(merged)) if kind.is_merged() => {
                        Some((file.strings.address(merged as usize, value, cells)?, header(section.part)))
                    }
                    (_, Some(address)) => Some((address.wrapping_add(value), header(section.part))),
                })
            }
        };
        target.class.set(Class::PLACED, place.is_some());
        (target.address, target.section) = place.unwrap_or_default();
    }

    /// The same for the mention that has won a name, whoever defines it.
    #[inline]
    pub fn locate_winner(
        &self,
        rules: &Rules,
        layout: &Layout,
        file: Contributor,
        cells: &[StringCell],
        mention: usize,
        target: &mut Target,
    ) {
        if target.class.contains(Class::LINKER) {
            (target.address, target.section) = layout.linker_symbol(rules, file.object.mention_text(mention));
        } else if !target.class.contains(Class::UNDEFINED) {
            self.locate(layout, file, cells, file.object.mentions[mention].symbol as usize, target);
        }
    }
}
