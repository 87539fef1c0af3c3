//! Every global name, with the files that define and use it.

use super::File;
use crate::names::NameId;
use rayon::prelude::*;

/// One file's symbol for a name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention {
    pub id: NameId,
    pub file: u32,
    pub symbol: u32,
}

/// Sorted by name, then by the file's rank. It decides nothing: the linker names the winners.
pub struct NameIndex(Vec<Mention>);

impl NameIndex {
    pub fn new(files: &[File], is_wanted: fn(&File) -> bool) -> Self {
        let of_file = |(file, contents): (usize, &File)| {
            let symbols = contents.globals().iter().zip(0..).filter(|(symbol, _)| !symbol.is_local());
            let mention = |name, symbol| Mention { id: NameId::of(name), file: file as u32, symbol };
            symbols.map(|(symbol, index)| mention(symbol.name, index)).collect::<Vec<_>>()
        };
        let wanted = files.par_iter().enumerate().filter(|(_, file)| is_wanted(file));
        let mut mentions: Vec<_> = wanted.flat_map_iter(of_file).collect();
        mentions.par_sort_unstable();
        Self(mentions)
    }

    pub fn mentions(&self, name: &[u8]) -> &[Mention] {
        let id = NameId::of(name);
        let rest = &self.0[self.0.partition_point(|mention| mention.id < id)..];
        &rest[..rest.partition_point(|mention| mention.id == id)]
    }

    /// The mentions of each name that has more than one.
    pub fn shared(&self) -> impl ParallelIterator<Item = &[Mention]> {
        self.0.par_chunk_by(|a, b| a.id == b.id).filter(|mentions| mentions.len() > 1)
    }
}
