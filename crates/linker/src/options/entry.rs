//! The types of the option table, and the lookup of an option by name.

use super::parser::{Parser, Value};
use super::table::GROUPS;
use relink_diagnostic::Result;

pub struct Group {
    pub title: &'static str,
    pub entries: &'static [Entry],
}

pub struct Entry {
    /// As the manual spells them: `-o`, `--output`, `-z now`.
    pub names: &'static [&'static str],
    /// The value's name. Empty if there is none, and in brackets if it may be left out.
    pub value: &'static str,
    pub help: &'static str,
    pub action: fn(&mut Parser, Value) -> Result<()>,
}

impl Entry {
    pub fn needs_value(&self) -> bool {
        !self.value.is_empty() && !self.value.starts_with('[')
    }
}

/// Makes a [`Group`] from rows of `NAMES [= VALUE], HELP => ACTION;`. The `|parser, value|` in front names
/// the two variables that actions can use.
macro_rules! group {
    ($title:literal, |$parser:ident, $given:ident| $($($name:literal)+ $(= $value:literal)?, $help:literal => $action:expr;)*) => {
        $crate::options::entry::Group {
            title: $title,
            entries: &[$($crate::options::entry::Entry {
                names: &[$($name),+],
                value: concat!($($value)?),
                help: $help,
                action: |$parser, $given| {
                    let _ = (&$parser, &$given);
                    let () = $action;
                    Ok(())
                },
            }),*],
        }
    };
}
pub(super) use group;

/// Finds the option that is spelled `name` after its dashes.
pub fn find(name: &[u8]) -> Option<&'static Entry> {
    let mut slot = first_slot(name);
    loop {
        let [group, entry] = INDEX[slot]?;
        let entry = &GROUPS[usize::from(group)].entries[usize::from(entry)];
        if entry.names.iter().any(|known| without_dashes(known) == name) {
            return Some(entry);
        }
        slot = (slot + 1) % SLOTS;
    }
}

const SLOTS: usize = 1024;

/// A hash table of (group, entry) indexes, built at compile time so that it costs nothing at start-up.
static INDEX: [Option<[u8; 2]>; SLOTS] = {
    let mut index = [None; SLOTS];
    let (mut group, mut entry, mut name) = (0, 0, 0);
    while group < GROUPS.len() {
        let entries = GROUPS[group].entries;
        if entry == entries.len() {
            (group, entry) = (group + 1, 0);
        } else if name == entries[entry].names.len() {
            (entry, name) = (entry + 1, 0);
        } else {
            let mut slot = first_slot(without_dashes(entries[entry].names[name]));
            while index[slot].is_some() {
                slot = (slot + 1) % SLOTS;
            }
            index[slot] = Some([group as u8, entry as u8]);
            name += 1;
        }
    }
    index
};

const fn first_slot(mut name: &[u8]) -> usize {
    let mut hash = 0usize;
    while let [byte, rest @ ..] = name {
        hash = hash.wrapping_mul(131).wrapping_add(*byte as usize);
        name = rest;
    }
    hash % SLOTS
}

pub const fn without_dashes(name: &str) -> &[u8] {
    match name.as_bytes() {
        [b'-', b'-', rest @ ..] | [b'-', rest @ ..] | rest => rest,
    }
}
