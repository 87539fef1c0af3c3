//! Reads and writes SFrame, a table from which a profiler or a kernel takes stack traces without interpreting DWARF.
//!
//! A table is a header, an index of functions, and then each function's *rows*, which say where the caller's frame
//! is at each of its instructions. Rows are the same in all versions of the format. The index is not.

use crate::reader::{Error, Result};
use crate::records::{SHT_GNU_SFRAME, SHT_PROGBITS, read_word};
use serde::{Deserialize, Serialize};

const MAGIC: [u8; 2] = [0xe2, 0xde];
const HEADER_SIZE: usize = 28;
/// The size of the attributes that precede a function's rows in version 3.
const ATTRIBUTES_SIZE: usize = 5;

const SORTED: u8 = 1;
/// A function's address counts from the field that holds it, and not from the start of the table.
const FROM_FIELD: u8 = 4;
/// In a function's info: its rows hold for each block of a repeated sequence.
const REPEATS: u8 = 1 << 4;

/// What SFrame needs to know of a CPU.
#[derive(Clone, Copy)]
pub struct Abi {
    /// The header's number for the CPU, and the offsets of the frame pointer and return address, where fixed.
    pub identity: [u8; 3],
    /// The relocations for a distance of 32 and of 64 bits.
    pub relocations: [u32; 2],
}

/// Each can express all that the earlier ones can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Format {
    /// binutils 2.40.
    Version1,
    /// binutils 2.41 to 2.44.
    Version2,
    /// binutils 2.45.
    Version2FromField,
    Version3,
}

/// A function, apart from its address.
#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub size: u32,
    row_count: u32,
    /// How the rows are encoded. Only version 3 has the second byte.
    info: [u8; 2],
    /// The size of the repeated block, if the rows describe one.
    block_size: u8,
    rows: &'a [u8],
}

/// Encodes rows for [`Function::generated`]. Each is an offset in the code, and the distance from the stack
/// pointer to the caller's.
pub fn stack_rows(rows: &[(u8, u8)]) -> Vec<u8> {
    const ONE_BYTE_FROM_STACK_POINTER: u8 = 3;
    rows.iter().flat_map(|&(offset, distance)| [offset, ONE_BYTE_FROM_STACK_POINTER, distance]).collect()
}

impl<'a> Function<'a> {
    /// Code that the linker has written. Unless `block_size` is zero, the rows repeat at that interval.
    pub fn generated(size: u32, block_size: u8, rows: &'a [u8]) -> Self {
        let info = [if block_size == 0 { 0 } else { REPEATS }, 0];
        Self { size, row_count: rows.len() as u32 / 3, info, block_size, rows }
    }
}

/// One table of a section.
pub struct Table<'a> {
    pub format: Format,
    pub identity: [u8; 3],
    pub count: usize,
    section: &'a [u8],
    /// Offsets in the section.
    index: usize,
    end: usize,
    rows: &'a [u8],
}

fn cut_short() -> Error {
    Error::damaged("an SFrame table is cut short")
}

/// The tables in a section. There are several if a linker that does not know the format has joined objects.
/// Reading stops at a version from the future.
pub fn tables(section: &[u8]) -> Result<Vec<Table<'_>>> {
    let mut tables: Vec<Table> = Vec::new();
    loop {
        let end = tables.last().map_or(0, |table| table.end);
        let Some(padding) = section[end..].iter().position(|&byte| byte != 0) else { return Ok(tables) };
        let Some(table) = Table::parse(section, end + padding)? else { return Ok(tables) };
        tables.push(table);
    }
}

impl<'a> Table<'a> {
    fn parse(section: &'a [u8], start: usize) -> Result<Option<Self>> {
        let header: &[u8; HEADER_SIZE] = section[start..].first_chunk().ok_or_else(cut_short)?;
        if header[..2] != MAGIC {
            return Err(Error::damaged("an SFrame table lacks its magic number"));
        }
        let format = match header[2] {
            1 => Format::Version1,
            2 if header[3] & FROM_FIELD == 0 => Format::Version2,
            2 => Format::Version2FromField,
            3 => Format::Version3,
            _ => return Ok(None),
        };
        let [count, rows_size, index, rows] =
            [8, 16, 20, 24].map(|field| read_word(header, field).unwrap_or(0) as usize);
        let body = start + HEADER_SIZE + usize::from(header[7]);
        let (index, rows) = (body + index, body + rows);
        let end = (index + count * format.entry_size()).max(rows + rows_size);
        let rows = &section.get(..end).ok_or_else(cut_short)?[rows..rows + rows_size];
        Ok(Some(Self {
            format,
            identity: [header[4], header[5], header[6]],
            count,
            section,
            index,
            end,
            rows,
        }))
    }

    /// The offset in the section of the field that holds a function's address.
    pub fn field(&self, function: usize) -> usize {
        self.index + function * self.format.entry_size()
    }

    /// In a linked file, the distance from the start of the section to a function.
    pub fn distance(&self, function: usize) -> i64 {
        let field = self.field(function);
        let word = |offset| read_word(self.section, field + offset).unwrap_or(0);
        let high = if self.format == Format::Version3 { word(4) as i32 } else { word(0) as i32 >> 31 };
        (i64::from(high) << 32 | i64::from(word(0))).wrapping_add(self.format.origin(field))
    }

    /// `None` for a function that a later format could not hold, or would take for the outermost frame.
    pub fn function(&self, function: usize) -> Result<Option<Function<'a>>> {
        let entry = &self.section[self.field(function)..][..self.format.entry_size()];
        let word = |offset| read_word(entry, offset).unwrap_or(0);
        let rows = |offset| self.rows.get(word(offset) as usize..).ok_or_else(cut_short);
        let mut function = if self.format == Format::Version3 {
            let (&[low, high, first, second, block_size], rows) =
                rows(12)?.split_first_chunk().ok_or_else(cut_short)?;
            let row_count = u16::from_le_bytes([low, high]).into();
            Function { size: word(8), row_count, info: [first, second], block_size, rows }
        } else if (1..=u16::MAX.into()).contains(&word(12)) {
            let block_size = entry.get(17).copied().unwrap_or(0);
            Function { size: word(4), row_count: word(12), info: [entry[16], 0], block_size, rows: rows(8)? }
        } else {
            return Ok(None);
        };
        // A row is an offset in the code, a byte that gives the size and number of its words, and the words.
        let mut end = 0;
        for _ in 0..function.row_count {
            end += 1 << (function.info[0] & 15);
            let info = *function.rows.get(end).ok_or_else(cut_short)?;
            end += 1 + (usize::from(info >> 1 & 15) << (info >> 5 & 3));
        }
        function.rows = function.rows.get(..end).ok_or_else(cut_short)?;
        Ok(Some(function))
    }
}

impl Format {
    fn entry_size(self) -> usize {
        match self {
            Self::Version1 => 17,
            Self::Version2 | Self::Version2FromField => 20,
            Self::Version3 => 16,
        }
    }

    /// What the address in the field at this offset counts from.
    fn origin(self, field: usize) -> i64 {
        if self >= Self::Version2FromField { field as i64 } else { 0 }
    }

    /// Tools that write the older formats do not know the section's own type.
    pub fn section_type(self) -> u32 {
        if self >= Self::Version2FromField { SHT_GNU_SFRAME } else { SHT_PROGBITS }
    }

    /// The size of a table with no functions.
    pub const EMPTY_SIZE: u64 = HEADER_SIZE as u64;

    /// What a function adds to the size of a table.
    pub fn size_of(self, function: &Function) -> u64 {
        let attributes = if self == Self::Version3 { ATTRIBUTES_SIZE } else { 0 };
        (self.entry_size() + attributes + function.rows.len()) as u64
    }

    /// For a table that [`Format::encode`] has made for an object: the offset and type of a function's relocation.
    pub fn relocation(self, abi: Abi, function: usize) -> (u64, u32) {
        (
            (HEADER_SIZE + function * self.entry_size()) as u64,
            abi.relocations[usize::from(self == Self::Version3)],
        )
    }

    /// A table of `functions`. In a linked file, each has its distance from the table, and they are sorted by it.
    /// In an object, the distances are left for relocations. `None` if a number is too large for the format.
    pub fn encode(self, abi: Abi, functions: &[(i64, Function)], is_linked: bool) -> Option<Vec<u8>> {
        let size =
            Self::EMPTY_SIZE + functions.iter().map(|(_, function)| self.size_of(function)).sum::<u64>();
        let index_size = functions.len() * self.entry_size();
        let rows_size = u32::try_from(size).ok()? - (HEADER_SIZE + index_size) as u32;
        let row_count =
            functions.iter().try_fold(0u32, |sum, (_, function)| sum.checked_add(function.row_count))?;
        let (version, flags) = match self {
            Self::Version1 => (1, 0),
            Self::Version2 => (2, 0),
            Self::Version2FromField => (2, FROM_FIELD),
            Self::Version3 => (3, FROM_FIELD),
        };
        let mut out = Vec::with_capacity(size as usize);
        out.extend(
            [&MAGIC[..], &[version, flags | if is_linked { SORTED } else { 0 }], &abi.identity, &[0]]
                .concat(),
        );
        out.extend(
            [functions.len() as u32, row_count, rows_size, 0, index_size as u32]
                .map(u32::to_le_bytes)
                .as_flattened(),
        );

        let mut first_row = 0u32;
        for (distance, function) in functions {
            let start = out.len();
            let address = if is_linked { distance.wrapping_sub(self.origin(start)) } else { 0 };
            if self == Self::Version3 {
                out.extend(address.to_le_bytes());
                out.extend([function.size, first_row].map(u32::to_le_bytes).as_flattened());
            } else {
                let words =
                    [i32::try_from(address).ok()? as u32, function.size, first_row, function.row_count];
                out.extend(words.map(u32::to_le_bytes).as_flattened());
                out.extend(&[function.info[0], function.block_size, 0, 0][..self.entry_size() - 16]);
            }
            first_row += (self.size_of(function) - self.entry_size() as u64) as u32;
        }
        for (_, function) in functions {
            if self == Self::Version3 {
                let [low, high] = (function.row_count as u16).to_le_bytes();
                out.extend([low, high, function.info[0], function.info[1], function.block_size]);
            }
            out.extend_from_slice(function.rows);
        }
        Some(out)
    }
}
