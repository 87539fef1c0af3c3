//! Recognises the intermediate code that compilers emit for link-time optimization.

use super::{Format, Source};
use object::read::elf::{FileHeader as _, SectionHeader as _};
use relink_elf::{self as elf, LE};

/// The common symbol of an object in which gcc has put intermediate code and no machine code.
pub const SLIM_MARKER: &[u8] = b"__gnu_lto_slim";

/// Whether a section holds gcc's or LLVM's intermediate code.
pub fn is_intermediate_section(name: &[u8]) -> bool {
    name.starts_with(b".gnu.lto_") || name == b".llvm.lto"
}

/// An ELF file's section headers, and their names.
pub fn section_table(bytes: &[u8]) -> Option<(&[elf::SectionHeader], &[u8])> {
    let header = elf::FileHeader::parse(bytes).ok()?;
    let headers = header.section_headers(LE, bytes).ok()?;
    Some((headers, headers.get(header.shstrndx(LE, bytes).ok()? as usize)?.data(LE, bytes).ok()?))
}

/// Whether a file holds intermediate code, alone or beside machine code.
pub fn has_intermediate_code(source: &Source) -> bool {
    let state = source.input.state;
    match Format::of(source.bytes) {
        _ if state.binary || state.just_symbols => false,
        Format::Object => section_table(source.bytes).is_some_and(|(headers, names)| {
            let mut excluded =
                headers.iter().filter(|header| header.sh_flags.get(LE) & u64::from(elf::SHF_EXCLUDE) != 0);
            excluded.any(|header| is_intermediate_section(elf::string_at(names, header.sh_name.get(LE))))
        }),
        format => format == Format::Bitcode,
    }
}

/// Whether an archive's index may have got a member's symbols from a plugin. Ordinary links ask this
/// of members that they would not read, so it looks only at the first section names, where gcc's are.
pub fn is_indexed_by_plugin(bytes: &[u8]) -> bool {
    let starts_as_gcc = |(_, names): (_, &[u8])| {
        let mut first = names.split(|&byte| byte == 0).take(12);
        first.any(|name| name.starts_with(b".gnu.lto_") || name.starts_with(b".gnu.debuglto_"))
    };
    Format::of(bytes) == Format::Bitcode || section_table(bytes).is_some_and(starts_as_gcc)
}
