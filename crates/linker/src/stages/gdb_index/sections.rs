//! One object's debug sections, relocated so that they can be read before anything has an address.
//!
//! Sections of one name are joined end to end. Each loaded section is given a made-up address, which
//! [`Sections::code_at`] turns back into the section.

use crate::base::id::{SectionIndex, SymbolIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::model::object::sections::SectionKind;
use crate::model::object::sections::is_name_list;
use crate::model::object::{Object, SymbolSection};
use gimli::SectionId;
use relink_elf::arch::Arch;
use relink_elf::arch::expr::Field;
use relink_elf::dwarf::{Dwarf, Reader};
use relink_elf::{self as elf, LE};
use std::borrow::Cow;
use std::convert::Infallible;

const WANTED: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugTypes,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// Input sections with their starts, in ascending order.
#[derive(Default)]
struct Series {
    starts: Vec<(u64, SectionIndex)>,
    end: u64,
}

impl Series {
    fn push(&mut self, section: SectionIndex, size: u64) -> u64 {
        let start = self.end;
        self.starts.push((start, section));
        self.end = start.saturating_add(size);
        start
    }

    /// The section that a position is in, and the offset there.
    fn find(&self, position: u64) -> Option<(SectionIndex, u64)> {
        let after = self.starts.partition_point(|&(start, _)| start <= position);
        self.starts[..after].last().map(|&(start, section)| (section, position - start))
    }
}

pub struct Sections<'a> {
    pub object: &'a Object,
    /// By section: its made-up address, or its offset among its namesakes.
    bases: IdVec<SectionIndex, u64>,
    code: Series,
    /// These two are in the order of [`WANTED`].
    namesakes: [Series; WANTED.len()],
    joined: [Cow<'static, [u8]>; WANTED.len()],
    /// The compiler's own lists of names.
    pub name_lists: Vec<SectionIndex>,
}

fn position(id: SectionId) -> Option<usize> {
    WANTED.iter().position(|&other| other == id)
}

impl<'a> Sections<'a> {
    /// `None` if the object brings no units to the output.
    pub fn load(arch: Arch, object: &'a Object, live: &IdSlice<SectionIndex, bool>) -> Option<Self> {
        let mut sections = Self {
            object,
            bases: object.sections.map_to(0),
            // DWARF gives the lowest addresses other meanings.
            code: Series { starts: Vec::new(), end: 2 },
            namesakes: Default::default(),
            joined: Default::default(),
            name_lists: Vec::new(),
        };
        for (index, section) in object.sections.enumerated() {
            if object.has_flag(index, elf::SHF_ALLOC) {
                sections.bases[index] = sections.code.push(index, object.extent(index).0.saturating_add(1));
            } else if matches!(section.kind, SectionKind::Unallocated | SectionKind::UnallocatedMerged) {
                let name = object.section_name(index);
                if let Some(wanted) = WANTED.iter().position(|id| id.name().as_bytes() == name)
                    && live[index]
                {
                    let size = object.contents(index).len() as u64;
                    sections.bases[index] = sections.namesakes[wanted].push(index, size);
                }
            } else if section.kind == SectionKind::Ignored
                && object.headers[index].sh_type.get(LE) == elf::SHT_PROGBITS
                && is_name_list(object.section_name(index))
            {
                sections.name_lists.push(index);
            }
        }
        let [info, types, ..] = &sections.namesakes;
        if info.end == 0 && types.end == 0 {
            return None;
        }
        sections.joined = sections.namesakes.each_ref().map(|series| match series.starts[..] {
            [(_, section)] if !object.sections[section].has_relocations() => object.contents(section).into(),
            _ => {
                let mut bytes = Vec::with_capacity(series.end as usize);
                series.starts.iter().for_each(|&(_, section)| sections.relocate(arch, section, &mut bytes));
                bytes.into()
            }
        });
        Some(sections)
    }

    /// Appends a relocated copy of a section. A bad relocation is skipped, since writing the section reports it.
    pub fn relocate(&self, arch: Arch, section: SectionIndex, bytes: &mut Vec<u8>) {
        let (object, start) = (self.object, bytes.len());
        bytes.extend_from_slice(object.contents(section));
        let bytes = &mut bytes[start..];
        // Most relocations have the type and symbol of the one before.
        let (mut info, mut field, mut base) = (0, Field::NONE, 0);
        for relocation in object.relocations(section) {
            if relocation.r_info.get(LE) != info {
                info = relocation.r_info.get(LE);
                field = arch.classify(relocation.r_type(LE, false)).map_or(Field::NONE, |expr| expr.field);
                base = self.symbol_value(SymbolIndex::of(relocation)).unwrap_or(0);
            }
            if let Some(place) = bytes.get_mut(relocation.r_offset.get(LE) as usize..) {
                _ = field.store(arch, base.wrapping_add_signed(relocation.r_addend.get(LE)), place);
            }
        }
    }

    fn symbol_value(&self, symbol: SymbolIndex) -> Option<u64> {
        let value = self.object.symbols.get(symbol)?.st_value.get(LE);
        let SymbolSection::Section(section) = self.object.symbol_section(symbol) else { return None };
        Some(self.bases.get(section)?.wrapping_add(value))
    }

    pub fn dwarf(&self) -> Dwarf<'_> {
        let bytes = |id| position(id).map_or(&[][..], |wanted| &self.joined[wanted]);
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(Reader::new(bytes(id), gimli::LittleEndian)));
        dwarf
    }

    /// The input section that an offset into the joined sections is in, and the offset there.
    #[inline]
    pub fn origin(&self, id: SectionId, offset: usize) -> Option<(SectionIndex, u64)> {
        self.namesakes[position(id)?].find(offset as u64)
    }

    /// The input's own bytes from that offset on, which outlive the copy.
    #[inline]
    pub fn original(&self, id: SectionId, offset: usize) -> Option<&'static [u8]> {
        if let Cow::Borrowed(bytes) = self.joined[position(id)?] {
            return bytes.get(offset..);
        }
        let (section, offset) = self.origin(id, offset)?;
        self.object.contents(section).get(offset as usize..)
    }

    pub fn code_at(&self, address: u64) -> Option<(SectionIndex, u64)> {
        self.code.find(address)
    }
}
