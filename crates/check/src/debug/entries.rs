//! A DWARF unit's types and declarations, as an array that can be walked in any direction.

use gimli::{Abbreviation, AttributeSpecification, AttributeValue, DwAt, DwTag, constants as dw};
use relink_elf::dwarf::Reader;
use relink_elf::dwarf::walker::{Selection, Value, Walker, local_reference};

/// A reference to an entry in another unit, or to one that was skipped.
const ELSEWHERE: usize = usize::MAX;

/// The attributes of a debugging information entry that the checks use.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    offset: usize,
    pub tag: DwTag,
    pub parent: usize,
    /// The index after the last descendant.
    end: usize,
    pub name: &'a [u8],
    pub linkage_name: &'a [u8],
    pub type_offset: Option<usize>,
    /// The declaration or abstract instance that this entry completes.
    origin: Option<usize>,
    pub size: Option<u64>,
    /// A member's offset in bits, a virtual function's slot, an array's length, a base type's
    /// encoding or a constant's value.
    pub number: Option<i64>,
    pub bit_size: u32,
    pub file: Option<u32>,
    pub line: u32,
    pub is_declaration: bool,
    pub is_external: bool,
    pub is_artificial: bool,
    pub is_prototyped: bool,
    /// A function with code, here or inlined into its callers.
    pub has_code: bool,
}

pub struct Entries<'a> {
    pub all: Vec<Entry<'a>>,
    pub language: Option<gimli::DwLang>,
    pub producer: &'a [u8],
    /// clang describes call sites only in optimised code.
    pub describes_calls: bool,
}

/// Selects all attributes but some frequent ones that no check uses.
#[derive(Clone, Copy)]
struct Checked;

impl Selection for Checked {
    fn of(_: &Abbreviation) -> Self {
        Self
    }

    fn wants(self, attribute: AttributeSpecification) -> bool {
        !matches!(
            attribute.name(),
            dw::DW_AT_decl_column
                | dw::DW_AT_accessibility
                | dw::DW_AT_object_pointer
                | dw::DW_AT_import
                | dw::DW_AT_high_pc
                | dw::DW_AT_frame_base
                | dw::DW_AT_location
        )
    }
}

impl<'a> Entries<'a> {
    pub fn read(dwarf: &gimli::Dwarf<Reader<'a>>, unit: &gimli::Unit<Reader<'a>>) -> gimli::Result<Self> {
        let mut entries = Self { all: Vec::new(), language: None, producer: b"", describes_calls: false };
        let mut walker = Walker::<Checked>::new(unit)?;
        // The entries whose children are being read.
        let mut open: Vec<usize> = Vec::new();
        loop {
            let index = entries.all.len();
            let (mut entry, mut bits_from_top) = (Entry::new(index + 1), None);
            let die = walker.next(|name, value| {
                let text = || dwarf.attr_string(unit, value).map(|text| text.slice());
                match name {
                    dw::DW_AT_name => entry.name = text()?,
                    dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name => entry.linkage_name = text()?,
                    dw::DW_AT_producer => entries.producer = text()?,
                    dw::DW_AT_language => entries.language = value.u16_value().map(gimli::DwLang),
                    dw::DW_AT_call_all_calls | dw::DW_AT_GNU_all_call_sites => entries.describes_calls = true,
                    dw::DW_AT_bit_offset => bits_from_top = number(value),
                    _ => entry.set(name, value),
                }
                Ok(())
            })?;
            let depth = die.map_or(walker.depth(), |die| die.depth);
            while open.len() > depth
                && let Some(closed) = open.pop()
            {
                entries.all[closed].end = index;
            }
            let Some(die) = die else { break };
            (entry.offset, entry.tag, entry.parent) =
                (die.offset, die.tag, open.last().copied().unwrap_or(0));
            // DWARF 4 counts a bit field from the top of its storage unit.
            if let (Some(from_top), Some(start), Some(size)) = (bits_from_top, entry.number, entry.size) {
                let above = from_top.wrapping_add(i64::from(entry.bit_size));
                entry.number = Some(start.wrapping_add(size.wrapping_mul(8) as i64).wrapping_sub(above));
            }
            entries.all.push(entry);
            if index == 0 && !entries.is_c() && !entries.is_cxx() {
                break;
            }
            // A mangled name already spells the parameters, and these children are half of a unit.
            if entry.tag == dw::DW_TAG_subprogram && entry.linkage_name.starts_with(b"_Z") {
                walker.skip_children(&die)?;
            } else if die.has_children {
                open.push(index);
            }
        }
        Ok(entries)
    }

    pub fn is_c(&self) -> bool {
        // 0x2c is C17 and 0x3e is C23.
        matches!(
            self.language,
            Some(
                dw::DW_LANG_C
                    | dw::DW_LANG_C89
                    | dw::DW_LANG_C99
                    | dw::DW_LANG_C11
                    | gimli::DwLang(0x2c | 0x3e)
            )
        )
    }

    pub fn is_cxx(&self) -> bool {
        // 0x2a is C++17, 0x2b is C++20 and 0x3a is C++23.
        matches!(
            self.language,
            Some(
                dw::DW_LANG_C_plus_plus
                    | dw::DW_LANG_C_plus_plus_03
                    | dw::DW_LANG_C_plus_plus_11
                    | dw::DW_LANG_C_plus_plus_14
                    | gimli::DwLang(0x2a | 0x2b | 0x3a)
            )
        )
    }

    /// The index of the entry at an offset, unless it was skipped or is in another unit.
    pub fn at(&self, offset: usize) -> Option<usize> {
        self.all.binary_search_by_key(&offset, |entry| entry.offset).ok()
    }

    pub fn index_of(&self, entry: &Entry) -> usize {
        self.all.partition_point(|other| other.offset < entry.offset)
    }

    /// The index of the namespace or class that an entry belongs to. gcc may define a class outside it.
    pub fn scope(&self, index: usize) -> usize {
        self.all[self.all[index].origin.and_then(|offset| self.at(offset)).unwrap_or(index)].parent
    }

    /// The index that follows an entry and its descendants.
    pub fn after(&self, index: usize) -> usize {
        self.all[index].end
    }

    pub fn children(&self, parent: usize) -> impl Iterator<Item = &Entry<'a>> {
        let mut next = parent + 1;
        std::iter::from_fn(move || {
            let child = self.all[..self.all[parent].end].get(next)?;
            next = child.end;
            Some(child)
        })
    }

    /// An entry with what it inherits from its declaration, and that declaration's index.
    pub fn completed(&self, index: usize) -> (Entry<'a>, usize) {
        let (mut entry, mut first) = (self.all[index], index);
        // Concrete instance, abstract instance, declaration: the bound also ends a damaged cycle.
        for _ in 0..3 {
            let Some(origin) = self.all[first].origin.and_then(|offset| self.at(offset)) else { break };
            first = origin;
            let origin = &self.all[origin];
            for (own, inherited) in
                [(&mut entry.name, origin.name), (&mut entry.linkage_name, origin.linkage_name)]
            {
                if own.is_empty() {
                    *own = inherited;
                }
            }
            entry.type_offset = entry.type_offset.or(origin.type_offset);
            entry.number = entry.number.or(origin.number);
            entry.file = entry.file.or(origin.file);
            entry.line = if entry.line == 0 { origin.line } else { entry.line };
            entry.is_external |= origin.is_external;
            entry.is_artificial |= origin.is_artificial;
            entry.is_prototyped |= origin.is_prototyped;
        }
        (entry, first)
    }
}

impl<'a> Entry<'a> {
    fn new(end: usize) -> Self {
        Self {
            offset: 0,
            tag: dw::DW_TAG_null,
            parent: 0,
            end,
            name: b"",
            linkage_name: b"",
            type_offset: None,
            origin: None,
            size: None,
            number: None,
            bit_size: 0,
            file: None,
            line: 0,
            is_declaration: false,
            is_external: false,
            is_artificial: false,
            is_prototyped: false,
            has_code: false,
        }
    }

    fn set(&mut self, name: DwAt, value: Value) {
        let is_set = || value == AttributeValue::Flag(true);
        let small = || value.udata_value().map(|value| value as u32);
        match name {
            dw::DW_AT_type => self.type_offset = Some(local_reference(value).unwrap_or(ELSEWHERE)),
            dw::DW_AT_specification | dw::DW_AT_abstract_origin => {
                self.origin = Some(local_reference(value).unwrap_or(ELSEWHERE))
            }
            dw::DW_AT_decl_file => self.file = small(),
            dw::DW_AT_decl_line => self.line = small().unwrap_or(0),
            dw::DW_AT_byte_size => self.size = value.udata_value(),
            dw::DW_AT_bit_size => self.bit_size = small().unwrap_or(0),
            dw::DW_AT_declaration => self.is_declaration = is_set(),
            dw::DW_AT_external => self.is_external = is_set(),
            dw::DW_AT_artificial => self.is_artificial = is_set(),
            dw::DW_AT_prototyped => self.is_prototyped = is_set(),
            dw::DW_AT_low_pc | dw::DW_AT_ranges | dw::DW_AT_inline => self.has_code = true,
            dw::DW_AT_data_member_location => self.number = number(value).map(|bytes| bytes.wrapping_mul(8)),
            dw::DW_AT_upper_bound => self.number = number(value).map(|last| last.wrapping_add(1)),
            dw::DW_AT_data_bit_offset | dw::DW_AT_count | dw::DW_AT_encoding | dw::DW_AT_const_value => {
                self.number = number(value);
            }
            dw::DW_AT_vtable_elem_location => self.number = vtable_slot(value),
            _ => {}
        }
    }

    pub fn is_record(&self) -> bool {
        matches!(self.tag, dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type)
    }

    pub fn symbol_name(&self) -> &'a [u8] {
        if self.linkage_name.is_empty() { self.name } else { self.linkage_name }
    }
}

fn number(value: Value) -> Option<i64> {
    value.udata_value().map(|value| value as i64).or_else(|| value.sdata_value())
}

/// The slot is an expression of one operation, `DW_OP_constu SLOT`.
fn vtable_slot(value: Value) -> Option<i64> {
    let expression = value.exprloc_value()?.0.slice();
    let mut operand = Reader::new(expression.strip_prefix(&[dw::DW_OP_constu.0])?, gimli::LittleEndian);
    gimli::leb128::read::unsigned(&mut operand).ok().map(|slot| slot as i64)
}
