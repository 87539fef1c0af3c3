//! Hashes of names, and which names are the toolchain's.

pub use relink_elf::initializers::starts_with_any;

/// A hash of a symbol's name, wide enough to stand for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NameId(u64);

impl NameId {
    pub fn of(name: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(name))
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
