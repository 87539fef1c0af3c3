//! Build attributes: the section in which an Arm or RISC-V object says which CPU and calling convention it is for.
//!
//! The section is the letter `A`, and then a subsection for each *vendor*: a length, a name, and blocks. A block is
//! a scope, a length, and pairs of a tag and a value. Only the ABI's own vendor and the scope of the whole file
//! bear on a link, so only those are read and written.

use crate::records::read_word;
use gimli::{EndianSlice, LittleEndian, Reader};
use relink_diagnostic::Diagnostic;
use std::collections::BTreeMap;
use std::fmt::Display;

const VERSION: u8 = b'A';
const FILE_SCOPE: u8 = 1;

/// What a file says of the CPU that it is for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BuildAttributes {
    /// `e_flags`.
    pub flags: u32,
    /// Empty if the file has no section of attributes.
    pub tags: BTreeMap<u64, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Number(u64),
    /// Without its terminator.
    Text(Vec<u8>),
}

/// How a tag's value is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Number,
    Text,
    /// A one-byte number and then text, which are read as one [`Value::Text`].
    FlaggedText,
}

/// One loaded object's attributes.
pub struct AttributedFile<'a> {
    pub name: &'a dyn Display,
    pub attributes: BuildAttributes,
    /// Files without code, such as those that `objcopy` makes of raw data, often have no flags set.
    pub has_code: bool,
}

/// The attributes of a link's output.
#[derive(Default)]
pub struct Merged {
    pub attributes: BuildAttributes,
    /// The ways in which the objects disagree. `--no-warn-mismatch` drops these.
    pub mismatches: Vec<Diagnostic>,
}

/// What a CPU's ABI says of its attributes.
pub struct AttributeRules {
    pub section_type: u32,
    /// The type of the program header that points at the section, if there is one.
    pub segment_type: Option<u32>,
    pub vendor: &'static [u8],
    pub form: fn(tag: u64) -> Form,
    /// Gets the objects in link order. The error says why Relink cannot link them.
    pub merge: fn(&[AttributedFile]) -> Result<Merged, Diagnostic>,
}

impl BuildAttributes {
    /// A tag that is left out has the value zero.
    pub fn number(&self, tag: u64) -> u64 {
        match self.tags.get(&tag) {
            Some(Value::Number(number)) => *number,
            _ => 0,
        }
    }

    pub fn text(&self, tag: u64) -> Option<&[u8]> {
        match self.tags.get(&tag)? {
            Value::Text(text) => Some(text),
            Value::Number(_) => None,
        }
    }

    /// Adds the tags of a section. `None` if it is damaged.
    pub fn read(&mut self, rules: &AttributeRules, section: &[u8]) -> Option<()> {
        for_each_subsection(section, rules.vendor, |mut blocks| {
            while let Some(&scope) = blocks.first() {
                let block;
                (block, blocks) = blocks.split_at_checked(read_word(blocks, 1)? as usize)?;
                let pairs = block.get(5..)?;
                if scope == FILE_SCOPE {
                    self.read_pairs(rules, EndianSlice::new(pairs, LittleEndian)).ok()?;
                }
            }
            Some(())
        })
    }

    fn read_pairs(
        &mut self,
        rules: &AttributeRules,
        mut pairs: EndianSlice<LittleEndian>,
    ) -> gimli::Result<()> {
        while !pairs.is_empty() {
            let tag = pairs.read_uleb128()?;
            let value = match (rules.form)(tag) {
                Form::Number => Value::Number(pairs.read_uleb128()?),
                Form::Text => Value::Text(pairs.read_null_terminated_slice()?.to_vec()),
                Form::FlaggedText => {
                    Value::Text([&[pairs.read_u8()?], pairs.read_null_terminated_slice()?.slice()].concat())
                }
            };
            self.tags.insert(tag, value);
        }
        Ok(())
    }

    /// The section that holds these tags.
    pub fn write(&self, rules: &AttributeRules) -> Vec<u8> {
        let mut pairs = Vec::new();
        for (&tag, value) in &self.tags {
            push_uleb128(tag, &mut pairs);
            match value {
                Value::Number(number) => push_uleb128(*number, &mut pairs),
                Value::Text(text) => pairs.extend(text.iter().chain(&[0])),
            }
        }
        // Each length counts from the start of what it measures.
        let block = [&[FILE_SCOPE][..], &(5 + pairs.len() as u32).to_le_bytes(), &pairs].concat();
        let length = (5 + rules.vendor.len() + block.len()) as u32;
        [&[VERSION][..], &length.to_le_bytes(), rules.vendor, &[0], &block].concat()
    }
}

/// Calls `visit` with what follows the name in each of a vendor's subsections. `None` if the section is damaged.
pub fn for_each_subsection(
    section: &[u8],
    vendor: &[u8],
    mut visit: impl FnMut(&[u8]) -> Option<()>,
) -> Option<()> {
    let mut rest = section.strip_prefix(&[VERSION]).unwrap_or_default();
    while !rest.is_empty() {
        let subsection;
        (subsection, rest) = rest.split_at_checked(read_word(rest, 0)? as usize)?;
        if let Some([0, body @ ..]) = subsection.get(4..)?.strip_prefix(vendor) {
            visit(body)?;
        }
    }
    Some(())
}

fn push_uleb128(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
