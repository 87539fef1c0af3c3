//! GNU properties: the bit sets in `.note.gnu.property`, by which an object says what it supports and needs.
//!
//! The linker combines them into one note for the program. The loader then turns on a protection only if all of
//! the code supports it, and refuses a program that needs instructions which the CPU lacks.

use crate::encoding::Class;
use crate::records::{self as elf, LE};
use object::read::elf::{FileHeader, NoteIterator};
use serde::{Deserialize, Serialize};

/// Each property's type and bits, sorted by type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GnuProperties(pub Vec<(u32, u32)>);

/// How the objects' values of a property combine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Combination {
    /// For what code supports: the program has a bit only if every object does.
    And,
    /// For what code needs: the program has a bit if any object does.
    Or,
    /// For what code uses: like `Or`, but unknown, and so left out, unless every object has the property.
    OrIfAll,
}

impl Combination {
    /// For the types that mean the same on every CPU.
    pub fn generic(kind: u32) -> Option<Self> {
        match kind {
            elf::GNU_PROPERTY_UINT32_AND_LO..=elf::GNU_PROPERTY_UINT32_AND_HI => Some(Self::And),
            elf::GNU_PROPERTY_UINT32_OR_LO..=elf::GNU_PROPERTY_UINT32_OR_HI => Some(Self::Or),
            _ => None,
        }
    }
}

impl GnuProperties {
    /// Adds the properties in a section, apart from those whose types are not known.
    pub fn read(
        &mut self,
        class: Class,
        section: &[u8],
        is_known: impl Fn(u32) -> bool,
    ) -> object::Result<()> {
        // Each property is padded to the size of an address.
        match class {
            Class::Elf32 => {
                self.read_notes(NoteIterator::<elf::FileHeader32<LE>>::new(LE, 4, section)?, is_known)
            }
            Class::Elf64 => self.read_notes(NoteIterator::<elf::FileHeader>::new(LE, 8, section)?, is_known),
        }
    }

    fn read_notes(
        &mut self,
        mut notes: NoteIterator<impl FileHeader<Endian = LE>>,
        is_known: impl Fn(u32) -> bool,
    ) -> object::Result<()> {
        while let Some(note) = notes.next()? {
            for property in note.gnu_properties(LE).into_iter().flatten() {
                let property = property?;
                if is_known(property.pr_type()) {
                    self.add(property.pr_type(), property.data_u32(LE)?);
                }
            }
        }
        Ok(())
    }

    pub fn get(&self, kind: u32) -> Option<u32> {
        self.0.iter().find_map(|&(other, value)| (other == kind).then_some(value))
    }

    pub fn add(&mut self, kind: u32, bits: u32) {
        match self.0.binary_search_by_key(&kind, |&(other, _)| other) {
            Ok(found) => self.0[found].1 |= bits,
            Err(place) => self.0.insert(place, (kind, bits)),
        }
    }

    /// Combines the properties of one more object with these.
    pub fn combine(&mut self, object: &Self, combination: impl Fn(u32) -> Option<Combination>) {
        self.0.retain_mut(|(kind, value)| {
            let (how, other) = (combination(*kind), object.get(*kind));
            let bits = other.unwrap_or(0);
            *value = if how == Some(Combination::And) { *value & bits } else { *value | bits };
            other.is_some() || how == Some(Combination::Or)
        });
        for &(kind, value) in &object.0 {
            if combination(kind) == Some(Combination::Or) {
                self.add(kind, value);
            }
        }
    }
}
