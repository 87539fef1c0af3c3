//! Tells which functions and variables an edit has really changed.
//!
//! An edit moves all that follows it in an object's one `.text` or `.rodata`, and so changes the bytes of
//! functions that it did not touch. So each definition gets a *fingerprint* that owes nothing to where anything
//! lies. It covers the definition's bytes, and for each reference what is referred to: the name of a function
//! or variable, or the contents of what has no name, such as a literal or a jump table. A function's also covers
//! its unwind record and its exception table. Debug info has no part in it.
//!
//! [`definitions`] reads one object, and knows of no link. [`compare`] sets the result against [`Summary`]s that
//! were kept from earlier objects.

mod extents;
mod fingerprint;
mod operands;
mod references;

use bytemuck::{Pod, Zeroable};
use foldhash::{HashMap, HashSet};
use relink_elf::reader::Result;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Function,
    Variable,
}

/// A function or variable of an object.
#[derive(Clone, Debug)]
pub struct Definition<'a> {
    /// As [`stable_name`] gives it.
    pub name: &'a [u8],
    pub kind: Kind,
    /// Its index in the object's symbol table.
    pub symbol: usize,
    /// Its section's index, which is 0 for a common symbol, and its bytes there.
    pub section: u32,
    pub range: Range<u64>,
    pub fingerprint: u64,
}

/// What has to be kept of a definition in order to compare it later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    /// See [`name_hash`].
    pub name: u64,
    pub fingerprint: u64,
}

impl Definition<'_> {
    pub fn summary(&self) -> Summary {
        Summary { name: name_hash(self.name), fingerprint: self.fingerprint }
    }
}

/// The definitions in those sections of a relocatable object that `is_kept` accepts. Equal input gives equal
/// fingerprints in every process.
pub fn definitions(object: &[u8], is_kept: impl Fn(u32) -> bool) -> Result<Vec<Definition<'_>>> {
    let extents = extents::Extents::read(object)?;
    let references = references::References::read(&extents, &is_kept)?;
    Ok(fingerprint::all(&extents, &references, &is_kept))
}

/// A symbol's name without the number that compilers give out in order of appearance: gcc's for a static
/// variable in a function (`count.3`), and LLVM's for a symbol that another unit needs (`f.llvm.81723`).
pub fn stable_name(name: &[u8]) -> &[u8] {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let Some(stem) = name[..name.len() - digits].strip_suffix(b".").filter(|_| digits > 0) else {
        return name;
    };
    // In `f.part.0` and the like, the number counts the copies of one function.
    stem.strip_suffix(b".llvm").unwrap_or(if stem.contains(&b'.') { name } else { stem })
}

pub fn name_hash(name: &[u8]) -> u64 {
    xxh3_64(name)
}

/// What differs between two sets of definitions.
#[derive(Debug, Default)]
pub struct Difference {
    /// Indexes of new definitions.
    pub changed: Vec<usize>,
    pub added: Vec<usize>,
    /// The [`name_hash`] of each old definition whose name no new one has.
    pub removed: HashSet<u64>,
}

/// Each side may come from several objects, so a definition that has only moved to another is unchanged.
pub fn compare(old: &[Summary], new: &[Summary]) -> Difference {
    let names = |summaries: &[Summary]| summaries.iter().map(|summary| summary.name).collect::<HashSet<_>>();
    let (old_names, mut unpaired) = (names(old), HashMap::<Summary, usize>::default());
    old.iter().for_each(|&summary| *unpaired.entry(summary).or_default() += 1);
    let mut differing = Vec::from_iter(0..new.len());
    differing.retain(|&index| match unpaired.get_mut(&new[index]) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    });
    // Static names recur. One more copy of a definition is a change only if a namesake has gone.
    let lost: HashSet<_> =
        unpaired.iter().filter(|(_, count)| **count > 0).map(|(old, _)| old.name).collect();
    differing.retain(|&index| !unpaired.contains_key(&new[index]) || lost.contains(&new[index].name));
    let (changed, added) = differing.into_iter().partition(|&index| old_names.contains(&new[index].name));
    Difference { changed, added, removed: &old_names - &names(new) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_definition_that_becomes_like_its_namesake_has_changed() {
        let [four, nine] = [4, 9].map(|fingerprint| super::Summary { name: 1, fingerprint });
        assert_eq!(super::compare(&[four, nine], &[nine, nine]).changed, [1]);
        assert!(super::compare(&[four, nine], &[nine, four, nine]).changed.is_empty());
    }

    #[test]
    fn only_numbers_that_follow_the_order_of_the_source_are_dropped() {
        let names =
            [("n.12", "n"), ("f.llvm.99", "f"), ("f.part.0", "f.part.0"), ("x86", "x86"), ("a.", "a.")];
        for (name, stable) in names {
            assert_eq!(super::stable_name(name.as_bytes()), stable.as_bytes());
        }
    }
}
