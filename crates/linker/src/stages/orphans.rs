//! Gives a part to each orphan: a section name that no input description of the layout takes.

use crate::base::id::{FileId, Id, PartId, SymbolRefIndex};
use crate::config::LinkConfig;
use crate::config::parts::{Destination, MAX_PARTS, NO_PART, is_unique};
use crate::input::Source;
use foldhash::HashMap;
use std::sync::RwLock;

/// Threads add names as they meet them, so the parts' ids depend on timing, and no output may follow them.
pub struct Orphans {
    first_part: usize,
    table: RwLock<Names>,
    /// Orphans that have a part from an earlier link, but of which no loaded object has a section any more.
    pub emptied: Vec<Vec<u8>>,
    /// The parts that `--enable-non-contiguous-regions` has moved common symbols to.
    pub moved_commons: HashMap<(FileId, SymbolRefIndex), PartId>,
}

struct Names {
    names: Vec<&'static [u8]>,
    indexes: HashMap<&'static [u8], usize>,
}

impl Orphans {
    pub fn new(config: &LinkConfig) -> Self {
        Self::with_names(config, config.parts.synthetic_orphans.clone())
    }

    /// `names` are the [`Orphans::names`] of another link with the same configuration.
    pub fn with_names(config: &LinkConfig, names: Vec<&'static [u8]>) -> Self {
        let indexes = names.iter().copied().zip(0..).collect();
        Self {
            first_part: config.parts.first_orphan(),
            table: Names { names, indexes }.into(),
            emptied: Vec::new(),
            moved_commons: HashMap::default(),
        }
    }

    /// Where an input section goes. `None` if it is discarded. `-r` sorts orphans by more than their names, so
    /// there they keep [`NO_PART`].
    #[inline]
    pub fn destination(
        &self,
        config: &LinkConfig,
        name: &'static [u8],
        flags: u64,
        source: Option<&Source>,
    ) -> Result<Option<Destination>, String> {
        let mut destination = config.parts.destination(name, flags, source);
        if let Some(Destination { part, .. }) = &mut destination {
            // Common symbols are in no section that could be set apart.
            let is_apart = is_unique(config.settings, name, *part == NO_PART)
                && !matches!(name, b"COMMON" | b"LARGE_COMMON" | b".tcommon");
            if is_apart || *part == NO_PART {
                *part = if config.settings.is_relocatable() { NO_PART } else { self.part(name, is_apart)? };
            }
        }
        Ok(destination)
    }

    fn part(&self, name: &'static [u8], is_apart: bool) -> Result<PartId, String> {
        let known = self.table.read().unwrap().indexes.get(name).copied().filter(|_| !is_apart);
        let index = known.unwrap_or_else(|| {
            let Names { names, indexes } = &mut *self.table.write().unwrap();
            let first = *indexes.entry(name).or_insert(names.len());
            if !is_apart && first < names.len() {
                return first;
            }
            names.push(name);
            names.len() - 1
        });
        match self.first_part + index {
            part @ ..MAX_PARTS => Ok(PartId(part as u32)),
            _ => Err(format!("too many output sections: the limit is {MAX_PARTS}")),
        }
    }

    /// In the order of their parts.
    pub fn names(&self) -> Vec<&'static [u8]> {
        self.table.read().unwrap().names.clone()
    }

    pub fn name(&self, part: PartId) -> Option<&'static [u8]> {
        self.table.read().unwrap().names.get(part.index().checked_sub(self.first_part)?).copied()
    }

    /// The number of all parts, not only of the orphans'.
    pub fn part_count(&self) -> usize {
        self.first_part + self.table.read().unwrap().names.len()
    }

    /// Whether the layout or a loaded object names this output section.
    pub fn has_section(&self, config: &LinkConfig, name: &[u8]) -> bool {
        self.table.read().unwrap().indexes.contains_key(name)
            && !self.emptied.iter().any(|emptied| emptied == name)
            || config.parts.has_section(name)
    }
}
