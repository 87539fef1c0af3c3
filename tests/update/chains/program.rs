//! A generated program, as data: which unit defines what, and what each definition uses.
//!
//! Names come from a small pool, so that definitions keep meeting each other.

use super::script::Script;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The one function that `main` calls.
    Root,
    Function,
    Data,
    /// An array of pointers to functions.
    Table,
    ThreadLocal,
    /// A variable whose weak form is a common symbol.
    Common,
    Thrower,
    Constructor,
    /// An element of the section array.
    Entry,
    /// An element of a section that a script lays out or measures.
    Step,
    /// A label that takes no room, among the steps.
    Marker,
    Inline,
    Template,
    Class,
}

impl Kind {
    /// Defined in the header, and so copied into each unit that uses it.
    pub fn is_in_header(self) -> bool {
        matches!(self, Self::Inline | Self::Template | Self::Class)
    }

    pub fn is_local(self) -> bool {
        matches!(self, Self::Constructor | Self::Entry | Self::Step)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub kind: Kind,
    pub number: u8,
}

pub const ROOT: Name = Name { kind: Kind::Root, number: 0 };

impl Name {
    /// The shared library defines only these. No reference to them is weak, since linkers disagree
    /// on a weak reference to what both an archive and a shared library define.
    pub fn is_importable(self) -> bool {
        self.number < 2 && matches!(self.kind, Kind::Function | Kind::Data | Kind::Table | Kind::ThreadLocal)
    }

    fn may_be_absent(self) -> bool {
        !self.is_importable() && matches!(self.kind, Kind::Function | Kind::Data | Kind::Table)
    }
}

/// Marks the symbols that came from the generator.
pub const PREFIX: &str = "zz_";

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{PREFIX}{:?}{}", self.kind, self.number)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    /// What it prints or holds, to tell it from other definitions and from its former self.
    pub stamp: u32,
    /// How much room it takes.
    pub bulk: usize,
    pub is_weak: bool,
    pub is_hidden: bool,
    pub uses: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Object,
    Member { archive: usize },
    SharedLibrary,
    Absent,
}

pub const ARCHIVES: usize = 2;
pub const FOLDERS: [&str; 2] = ["fast", "slow"];

#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    pub place: Place,
    /// Where its object is. Scripts have patterns that name a folder.
    pub folder: &'static str,
    pub is_cplusplus: bool,
    pub has_weak_references: bool,
    pub definitions: BTreeMap<Name, Definition>,
}

impl Unit {
    pub fn refers_weakly_to(&self, name: Name) -> bool {
        self.has_weak_references && name.may_be_absent() && !self.definitions.contains_key(&name)
    }

    pub fn can_define(&self, name: Name) -> bool {
        match name.kind {
            _ if self.place == Place::SharedLibrary => name.is_importable(),
            Kind::Common => !self.is_cplusplus,
            Kind::Thrower => self.is_cplusplus,
            kind => !kind.is_in_header(),
        }
    }

    pub fn can_use(&self, user: Name, name: Name) -> bool {
        match (user.kind, name.kind) {
            (Kind::Data | Kind::ThreadLocal | Kind::Common | Kind::Marker, _) => false,
            (Kind::Table | Kind::Constructor | Kind::Entry | Kind::Step, kind) if kind != Kind::Function => {
                false
            }
            (_, Kind::Root | Kind::Constructor | Kind::Entry | Kind::Step | Kind::Marker) => false,
            _ if self.place == Place::SharedLibrary => {
                self.definitions.contains_key(&name) || self.refers_weakly_to(name)
            }
            (_, kind) => self.is_cplusplus || !(kind.is_in_header() || kind == Kind::Thrower),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub units: Vec<Unit>,
    pub header: BTreeMap<Name, Definition>,
    pub script: Option<Script>,
}

impl Program {
    pub fn defined(&self) -> BTreeSet<Name> {
        let present = self.units.iter().filter(|unit| unit.place != Place::Absent);
        present.flat_map(|unit| unit.definitions.keys()).chain(self.header.keys()).copied().collect()
    }

    /// Drops what would not compile, and what linkers may rightly disagree on: when two members
    /// define a name, the result can depend on the order in which members are loaded.
    pub fn make_unambiguous(&mut self) {
        let mut in_members = BTreeSet::new();
        for unit in &mut self.units {
            if matches!(unit.place, Place::Member { .. }) {
                unit.definitions.retain(|&name, _| name.kind.is_local() || in_members.insert(name));
                // So can the place of a member's marker.
                unit.definitions.retain(|name, _| name.kind != Kind::Marker);
            }
            let before = unit.clone();
            for (&user, definition) in &mut unit.definitions {
                definition.uses.retain(|&name| before.can_use(user, name));
            }
        }
        // Every copy of a header's function must be the same, whatever its unit declares weak.
        for (&user, definition) in &mut self.header {
            definition.uses.retain(|&name| name.is_importable() || name.kind.is_in_header() && name < user);
        }
    }

    /// Makes the program link: weakens duplicates, and drops the uses of what nothing defines.
    pub fn mend(&mut self) {
        let defined = self.defined();
        let mut strong = BTreeSet::new();
        for unit in self.units.iter_mut().filter(|unit| unit.place != Place::Absent) {
            let before = unit.clone();
            for (&name, definition) in &mut unit.definitions {
                definition.uses.retain(|&name| defined.contains(&name) || before.refers_weakly_to(name));
                if !definition.is_weak && !name.kind.is_local() && unit.place != Place::SharedLibrary {
                    definition.is_weak = !strong.insert(name);
                }
            }
        }
        for definition in self.header.values_mut() {
            definition.uses.retain(|name| defined.contains(name));
        }
    }
}
