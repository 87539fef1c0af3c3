//! The order of the input sections within a part. It is link order, unless one of the rules here applies.
//!
//! It depends on every section in the part, so an update that changes one sorts them all again.

use crate::config::parts::{Description, init_priority};
use crate::input::Source;
use rayon::prelude::*;
use relink_script::SortKey;
use std::cmp::Ordering;
use std::path::Path;

/// What a description may sort an input section by.
pub struct SortKeys {
    file: Option<(Option<&'static Path>, &'static [u8])>,
    name: &'static [u8],
    priority: u32,
    alignment: u64,
}

impl SortKeys {
    pub fn new(
        description: &Description,
        source: impl FnOnce() -> Option<Source>,
        name: &'static [u8],
        alignment: u64,
    ) -> Self {
        let source = description.input.sort_files.then(source).flatten();
        let file = source.map(|source| (source.archive(), source.name()));
        Self { file, name, priority: init_priority(name), alignment }
    }

    pub fn compare(&self, other: &Self, description: &Description) -> Ordering {
        let by_keys = description.sort.iter().fold(Ordering::Equal, |order, key| {
            order.then_with(|| match key {
                SortKey::Name => self.name.cmp(other.name),
                SortKey::InitPriority => self.priority.cmp(&other.priority),
                SortKey::Alignment => other.alignment.cmp(&self.alignment),
                SortKey::None => Ordering::Equal,
            })
        });
        let is_reversed = description.input.patterns.iter().any(|pattern| pattern.reverse);
        self.file.cmp(&other.file).then(if is_reversed { by_keys.reverse() } else { by_keys })
    }
}

/// Sorts `items`, which are in link order, as a script's `SORT` says.
pub fn sort<T: Send>(items: &mut Vec<T>, description: &Description, sort_keys: impl Fn(&T) -> SortKeys) {
    let mut keyed: Vec<_> = items.drain(..).map(|item| (sort_keys(&item), item)).collect();
    keyed.par_sort_by(|a, b| a.0.compare(&b.0, description));
    items.extend(keyed.into_iter().map(|(_, item)| item));
}

/// Sorts the items that have a key among their own positions, as `SHF_LINK_ORDER` requires. The others stay
/// where they are. Returns whether any has moved.
pub fn sort_some<T: Clone, K: Ord>(items: &mut [T], key: impl Fn(&T) -> Option<K>) -> bool {
    let keyed =
        items.iter().enumerate().filter_map(|(place, item)| Some((place, (key(item)?, item.clone()))));
    let (places, mut keyed): (Vec<_>, Vec<_>) = keyed.unzip();
    if keyed.is_sorted_by(|a, b| a.0 <= b.0) {
        return false;
    }
    keyed.sort_by(|a, b| a.0.cmp(&b.0));
    places.into_iter().zip(keyed).for_each(|(place, (_, item))| items[place] = item);
    true
}
