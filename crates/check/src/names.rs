//! Every global name with the files that define and use it, and which names are the toolchain's.

pub use relink_elf::initializers::starts_with_any;

use crate::link::File;
use rayon::prelude::*;

/// A hash of a symbol's name, wide enough to stand for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NameId(u64);

impl NameId {
    pub fn of(name: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(name))
    }
}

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

pub fn is_standard_namespace(name: &[u8]) -> bool {
    matches!(name, b"std" | b"__gnu_cxx" | b"__gnu_debug" | b"__cxxabiv1" | b"__pstl")
}

/// Whether a class is the toolchain's. Those vary with the compiler and the language standard, and soundly.
pub fn is_standard_class(name: &str) -> bool {
    name.starts_with("std::") || name.starts_with("__") || name == "max_align_t"
}

/// Whether a mangled name belongs to the C++ library, whose headers vary with the language standard
/// and with hardening macros, and are written so that the variants can be mixed.
pub fn is_standard(name: &[u8]) -> bool {
    let Some(mut rest) = name.strip_prefix(b"_Z") else { return false };
    // Tables, guards and thread-local helpers; then a function's local names; then a member's.
    for prefix in ["TV", "TT", "TC", "TI", "TS", "TW", "TH", "GV", "GR", "Z", "N", "V", "K", "R", "O"] {
        rest = rest.strip_prefix(prefix.as_bytes()).unwrap_or(rest);
    }
    let scopes =
        ["St", "Sa", "Sb", "Ss", "Si", "So", "Sd", "9__gnu_cxx", "11__gnu_debug", "10__cxxabiv1", "6__pstl"];
    starts_with_any(rest, &scopes) || starts_with_any(name, &["_Znw", "_Zna", "_Zdl", "_Zda"])
}

/// Whether a compiler or linker made up this name.
pub fn is_reserved(name: &[u8]) -> bool {
    starts_with_any(name, &["__", "DW.ref.", "_GLOBAL_", "."])
        || matches!(name, b"_init" | b"_fini" | b"_end" | b"_edata" | b"_DYNAMIC")
}
