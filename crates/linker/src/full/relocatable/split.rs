//! `--split-by-file` and `--split-by-reloc`: where `-r` starts another output section for one name.

use super::sections::Chunk;
use crate::base::id::ObjectIndex;
use crate::options::Settings;
use foldhash::HashMap;

/// What the latest output section of a name holds.
#[derive(Default)]
struct Piece {
    /// How many came before it.
    number: u32,
    last_file: Option<ObjectIndex>,
    size: u64,
    relocations: u64,
}

#[derive(Default)]
pub struct Splitter(HashMap<&'static [u8], Piece>);

impl Splitter {
    /// Counts a chunk. If it is to start a new output section, returns the name of that, such as `.text.0`.
    pub fn add(&mut self, settings: &Settings, name: &'static [u8], chunk: &Chunk) -> Option<&'static [u8]> {
        settings.split_size.or(settings.split_relocations)?;
        // A final link joins these again. For any other section, the new name would have another meaning.
        let is_joined =
            |stem: &[u8]| name.strip_prefix(stem).is_some_and(|rest| matches!(rest, [] | [b'.', ..]));
        if ![&b".text"[..], b".rodata", b".data", b".bss"].into_iter().any(is_joined) {
            return None;
        }
        let piece = self.0.entry(name).or_default();
        let relocations = u64::from(chunk.relocation_count);
        let is_full =
            settings.split_size.is_some_and(|size| piece.size >= size && piece.last_file != Some(chunk.file))
                || settings.split_relocations.is_some_and(|most| piece.relocations + relocations > most);
        let starts = is_full && piece.size > 0 && chunk.size > 0;
        if starts {
            *piece = Piece { number: piece.number + 1, ..Piece::default() };
        }
        piece.last_file = Some(chunk.file);
        piece.size = piece.size.saturating_add(chunk.size);
        piece.relocations += relocations;
        starts.then(|| &*[name, format!(".{}", piece.number - 1).as_bytes()].concat().leak())
    }
}
