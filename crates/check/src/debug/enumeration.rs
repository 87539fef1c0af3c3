//! The values of an enum, and how two sets of them disagree.

use super::Difference;
use foldhash::HashMap;

#[derive(PartialEq, Eq, Hash)]
pub struct Enumerators {
    pub size: u64,
    /// In the order of the source. Never empty.
    pub values: Vec<(Box<str>, i64)>,
}

/// Libraries add values to an enum from release to release, and that moves a closing `COUNT`.
#[derive(Clone, Copy, PartialEq)]
pub enum LastEnumerator {
    MustMatch,
    MayMove,
}

impl Enumerators {
    pub fn first_name(&self) -> &str {
        &self.values[0].0
    }

    pub fn has_names_of(&self, other: &Self) -> bool {
        self.values.iter().map(|value| &value.0).eq(other.values.iter().map(|value| &value.0))
    }

    /// An enumerator with two values. One that only one side has changes nothing for the other.
    pub fn renumbering(&self, other: &Self, last: LastEnumerator) -> Option<Difference> {
        let others: HashMap<_, _> = other.values.iter().map(|(name, value)| (name, *value)).collect();
        // Compilers differ in whether they extend the sign of a value that fills the type.
        let unused_bits = 64 - 8 * self.size.min(other.size).clamp(1, 8);
        let closes =
            |own: &Self, name: &str| own.values.len() > 1 && *own.values[own.values.len() - 1].0 == *name;
        let has_grown = self.values.len() != other.values.len();
        self.values.iter().find_map(|(name, value)| {
            let other_value = *others.get(name)?;
            let may_move =
                last == LastEnumerator::MayMove && has_grown && closes(self, name) && closes(other, name);
            ((value ^ other_value) << unused_bits != 0 && !may_move)
                .then(|| (format!("`{name}` = {value}"), format!("`{name}` = {other_value}")))
        })
    }
}
