//! What the members of an archive define, known without loading them.

use super::list_markers;
use super::naming::IntermediateCode;
use super::naming::{Naming, definition_keys};
use super::object::Object;
use crate::base::key::Key;
use crate::input::archive::{damaged, parse};
use crate::input::intermediate_code::SLIM_MARKER;
use crate::input::{Format, InputFile, Source};
use relink_diagnostic::Result;

/// The symbols that the members of one archive, or other lazily loaded objects, define.
#[derive(Default)]
pub struct LazySymbols {
    pub keys: Vec<Key>,
    /// For each key, the index among the input's members of the one that defines it.
    pub files: Vec<u32>,
    /// The positions in `keys` of the markers of link-time lists.
    pub list_markers: Vec<u32>,
    /// Some members hold LTO intermediate code, whose definitions only the plugin can list.
    pub is_incomplete: bool,
}

impl LazySymbols {
    /// Reads the archive's index if it has one, and the files' symbol tables if not.
    pub fn new(input: &InputFile, sources: &[Source], naming: &Naming) -> Result<Self> {
        let mut lazy_symbols = Self::default();
        let index = match input.format {
            Format::Archive => parse(input)?.symbols().map_err(|cause| damaged(input, cause))?,
            _ => None,
        };
        let Some(index) = index else {
            for (position, source) in sources.iter().enumerate() {
                lazy_symbols.read_symbols(position, source, naming)?;
            }
            return Ok(lazy_symbols);
        };

        // The index gives the offsets of members' headers, which come just before their bytes.
        let archive = input.bytes()?.as_ptr().addr();
        let starts: Vec<u64> =
            sources.iter().map(|source| (source.bytes.as_ptr().addr() - archive) as u64).collect();
        lazy_symbols.keys.reserve(index.size_hint().0);
        lazy_symbols.files.reserve(index.size_hint().0);
        let mut last = (u64::MAX, 0);
        for symbol in index {
            let symbol = symbol.map_err(|cause| damaged(input, cause))?;
            let header = symbol.offset().0;
            if header != last.0 {
                last = (header, starts.partition_point(|&start| start <= header));
                if last.1 == starts.len() {
                    return Err(damaged(input, "its index names a member that is not there"));
                }
            }
            lazy_symbols.is_incomplete |= symbol.name() == SLIM_MARKER;
            let (key, alias) = definition_keys(symbol.name());
            lazy_symbols.add(last.1, key, symbol.name());
            alias.inspect(|&alias| lazy_symbols.add(last.1, alias, b""));
        }
        if naming.intermediate_code == IntermediateCode::ForPlugin {
            let mut is_indexed = vec![false; sources.len()];
            lazy_symbols.files.iter().for_each(|&position| is_indexed[position as usize] = true);
            let mut unindexed = sources.iter().zip(is_indexed).filter(|(_, is_indexed)| !is_indexed);
            lazy_symbols.is_incomplete |=
                unindexed.any(|(source, _)| Format::of(source.bytes) == Format::Bitcode);
        }
        Ok(lazy_symbols)
    }

    fn read_symbols(&mut self, position: usize, source: &Source, naming: &Naming) -> Result<()> {
        // Archives may hold anything. What is not an object defines nothing.
        if source.member.is_some() && !matches!(Format::of(source.bytes), Format::Object | Format::Bitcode) {
            return Ok(());
        }
        let (object, keys) = Object::parse(*source, naming)?;
        self.is_incomplete |= object.has_intermediate_code;
        for ((index, symbol_ref), key) in object.symbol_refs.enumerated().zip(keys) {
            if symbol_ref.ref_info.kind().defines() {
                self.add(position, key, object.symbol_ref_name(index));
            }
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, position: usize, key: Key, name: &[u8]) {
        if list_markers::held_list(name).is_some() {
            self.list_markers.push(self.keys.len() as u32);
        }
        self.keys.push(key);
        self.files.push(position as u32);
    }
}
