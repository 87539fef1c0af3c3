//! Recognises the intermediate code that compilers emit for link-time optimization.

use super::{Format, Source};
use relink_elf::reader::File;
use relink_elf::{self as elf, LE};

/// The common symbol of an object in which gcc has put intermediate code and no machine code.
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
        Format::Object => File::parse(source.bytes).is_ok_and(|file| {
            let mut excluded = file
                .headers
                .iter()
                .filter(|header| header.sh_flags.get(LE) & u64::from(elf::SHF_EXCLUDE) != 0);
            excluded.any(|header| is_intermediate_section(file.name_of(header)))
        }),
        format => format == Format::Bitcode,
    }
}

/// Whether an archive's index may have got a member's symbols from a plugin. Ordinary links ask this
/// of members that they would not read, so it looks only at the first section names, where gcc's are.
pub fn is_indexed_by_plugin(bytes: &[u8]) -> bool {
    let starts_as_gcc = |file: File| {
        let mut first = file.section_names.split(|&byte| byte == 0).take(12);
        first.any(|name| name.starts_with(b".gnu.lto_") || name.starts_with(b".gnu.debuglto_"))
    };
    Format::of(bytes) == Format::Bitcode || File::parse(bytes).is_ok_and(starts_as_gcc)
}
