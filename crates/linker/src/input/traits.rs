//! What an object asks of the program as a whole.

use crate::arch::Arch;
use crate::elf::{self, LE};
use crate::rules::Rules;
use object::read::elf::NoteIterator;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traits {
    /// GNU properties, sorted by type.
    pub properties: Vec<(u32, u32)>,
    pub executable_stack: bool,
    /// Ifuncs or unique symbols.
    pub uses_gnu_extensions: bool,
    pub text_relocations: bool,
    /// It reaches thread-locals by their offset from the thread pointer.
    pub static_tls: bool,
}

/// How the objects' values of a GNU property combine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Combination {
    And,
    Or,
    /// Combined by or, but only if every object has the property.
    OrIfAll,
}

fn combination(arch: Arch, property: u32) -> Option<Combination> {
    match property {
        elf::GNU_PROPERTY_UINT32_AND_LO..=elf::GNU_PROPERTY_UINT32_AND_HI => Some(Combination::And),
        elf::GNU_PROPERTY_UINT32_OR_LO..=elf::GNU_PROPERTY_UINT32_OR_HI => Some(Combination::Or),
        _ => arch.property_combination(property),
    }
}

impl Traits {
    pub(super) fn read_properties(&mut self, arch: Arch, section: &[u8]) -> object::Result<()> {
        let mut notes = NoteIterator::<elf::FileHeader>::new(LE, 8, section)?;
        while let Some(note) = notes.next()? {
            for property in note.gnu_properties(LE).into_iter().flatten() {
                let property = property?;
                if combination(arch, property.pr_type()).is_some() {
                    self.add_property(property.pr_type(), property.data_u32(LE)?);
                }
            }
        }
        Ok(())
    }

    pub fn property(&self, kind: u32) -> Option<u32> {
        self.properties.iter().find_map(|&(other, value)| (other == kind).then_some(value))
    }

    pub fn add_property(&mut self, kind: u32, bits: u32) {
        match self.properties.binary_search_by_key(&kind, |&(other, _)| other) {
            Ok(found) => self.properties[found].1 |= bits,
            Err(place) => self.properties.insert(place, (kind, bits)),
        }
    }

    /// The traits of a program made of these objects.
    pub fn combine<'a>(rules: &Rules, mut objects: impl Iterator<Item = &'a Self>) -> Self {
        let arch = rules.arch;
        let mut all = objects.next().cloned().unwrap_or_default();
        for object in objects {
            all.executable_stack |= object.executable_stack;
            all.uses_gnu_extensions |= object.uses_gnu_extensions;
            all.text_relocations |= object.text_relocations;
            all.static_tls |= object.static_tls;
            all.properties.retain_mut(|(kind, value)| {
                let (how, other) = (combination(arch, *kind), object.property(*kind));
                let bits = other.unwrap_or(0);
                *value = if how == Some(Combination::And) { *value & bits } else { *value | bits };
                other.is_some() || how == Some(Combination::Or)
            });
            for &(kind, value) in &object.properties {
                if combination(arch, kind) == Some(Combination::Or) {
                    all.add_property(kind, value);
                }
            }
        }
        arch.force_properties(&rules.settings.cpu, &mut all);
        all.properties.retain(|&(_, value)| value != 0);
        all
    }
}
