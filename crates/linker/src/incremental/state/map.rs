//! Keeps each file's lines of the map, so that an update can write it without opening the other objects.

use super::State;
use super::store::{Span, Store};
use crate::base::id::{FileId, PartId, SymbolId};
use crate::full::link::Link;
use crate::full::reports::WrittenMap;
use crate::full::reports::map_lines::{FileLines, Line};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Default, Serialize, Deserialize)]
pub struct StoredMap {
    /// The loaded files.
    pub files: BTreeMap<FileId, StoredLines>,
    /// The sorted ranges of merged strings whose owners have been rewritten or dropped since. Strings never move, so
    /// those that are still in use stay there.
    pub left_strings: BTreeMap<PartId, Span<[u64; 2]>>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct StoredLines {
    lines: Span<Line>,
    names: Span<u8>,
    /// For an archive member: the symbol for which it was loaded when it was last read, and that one's name.
    pub loading_symbol: (SymbolId, Span<u8>),
}

impl StoredLines {
    pub fn get<'a>(&self, store: &'a Store) -> FileLines<'a> {
        FileLines { lines: store.slice(self.lines).into(), names: store.slice(self.names).into() }
    }

    pub fn replace(&mut self, store: &mut Store, new: &FileLines, (symbol_id, name): (SymbolId, &str)) {
        (self.lines, self.names) =
            (store.replace(self.lines, &new.lines), store.replace(self.names, &new.names));
        self.loading_symbol = (symbol_id, store.replace(self.loading_symbol.1, name.as_bytes()));
    }
}

impl State {
    pub fn keep_map(&mut self, link: &Link, WrittenMap { files, extractions }: WrittenMap) {
        let (resolution, map) = (&link.analysis.resolution, self.root.map.insert(StoredMap::default()));
        let mut extractions = extractions.iter();
        for (object, (_, lines)) in resolution.objects.iter().zip(&files) {
            let extraction = object.source.is_lazy().then(|| extractions.next()).flatten();
            let symbol_id = resolution.extract_reasons[object.id].symbol_id;
            let symbol = (symbol_id, extraction.map_or("", |extraction| &extraction.symbol));
            map.files.entry(object.id).or_default().replace(&mut self.store, lines, symbol);
        }
    }
}
