//! Recognises the intermediate code that compilers emit for link-time optimization.

use super::{Format, Source};
use relink_elf::widen::Headers;
use relink_elf::{self as elf, LE};

/// The common symbol that gcc puts in an object with intermediate code and no machine code.
pub const SLIM_MARKER: &[u8] = b"__gnu_lto_slim";

/// Whether a section holds gcc's or LLVM's intermediate code.
pub fn is_intermediate_section(name: &[u8]) -> bool {
    name.starts_with(b".gnu.lto_") || name == b".llvm.lto"
}

/// Whether a file holds intermediate code, alone or beside machine code.
pub fn has_intermediate_code(source: &Source) -> bool {
    let state = source.input.state;
    match Format::of(source.bytes) {
        _ if state.binary || state.just_symbols => false,
        Format::Object => Headers::parse(source.bytes).is_ok_and(|file| {
            let mut excluded = file
                .sections
                .iter()
                .filter(|header| header.sh_flags.get(LE) & u64::from(elf::SHF_EXCLUDE) != 0);
            excluded.any(|header| is_intermediate_section(elf::string_at(file.names, header.sh_name.get(LE))))
        }),
        format => format == Format::Bitcode,
    }
}

/// Whether a member has intermediate code, so that its archive's index lists only what a plugin told `ar`.
/// Ordinary links ask this of members that they would not otherwise read, so it looks only at the first few
/// section names, which is where gcc puts its own.
pub fn is_indexed_by_plugin(bytes: &[u8]) -> bool {
    let starts_as_gcc = |file: Headers| {
        let mut first = file.names.split(|&byte| byte == 0).take(12);
        first.any(|name| name.starts_with(b".gnu.lto_") || name.starts_with(b".gnu.debuglto_"))
    };
    Format::of(bytes) == Format::Bitcode || Headers::parse(bytes).is_ok_and(starts_as_gcc)
}
