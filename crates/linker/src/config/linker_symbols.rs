//! The symbols that the linker defines if nothing else does: the ends of sections and tables.

use super::Rules;
use super::parts::is_c_identifier;
use crate::base::key::Key;
use crate::model::symbol_ref::Facts;
use crate::model::synthetic_section::Table;

/// A symbol of the linker's or a script's, before it has a value.
#[derive(Clone, Copy)]
pub struct LinkerSymbol {
    pub visibility: u8,
    pub is_absolute: bool,
    pub is_thread_local: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Boundary<'a> {
    Start(&'a [u8]),
    Stop(&'a [u8]),
    ArrayStart(&'a [u8]),
    ArrayEnd(&'a [u8]),
    /// The relocations that a static program applies to itself.
    IndirectStart,
    IndirectEnd,
    FileHeader,
    GotTable,
    Table(Table),
    /// The start of this module's thread-locals, for descriptors.
    ModuleBase,
    TextEnd,
    DataEnd,
    BssStart,
    End,
}

/// The keys of a section's `__start_` and `__stop_` symbols.
pub fn bound_keys(section: &[u8]) -> [Key; 2] {
    [&b"__start_"[..], b"__stop_"].map(|prefix| Key::of(&[prefix, section].concat()))
}

/// Whether anything refers to either.
pub fn is_bounded(section: &[u8], facts_of: impl Fn(Key) -> Facts) -> bool {
    bound_keys(section).into_iter().any(|key| facts_of(key).contains(Facts::REFERENCED))
}

impl<'a> Boundary<'a> {
    pub fn named(rules: &Rules, name: &'a [u8]) -> Option<Self> {
        let section = |prefix: &[u8]| name.strip_prefix(prefix).filter(|section| is_c_identifier(section));
        Some(match name {
            b"__preinit_array_start" => Self::ArrayStart(b".preinit_array"),
            b"__preinit_array_end" => Self::ArrayEnd(b".preinit_array"),
            b"__init_array_start" => Self::ArrayStart(b".init_array"),
            b"__init_array_end" => Self::ArrayEnd(b".init_array"),
            b"__fini_array_start" => Self::ArrayStart(b".fini_array"),
            b"__fini_array_end" => Self::ArrayEnd(b".fini_array"),
            b"__rela_iplt_start" => Self::IndirectStart,
            b"__rela_iplt_end" => Self::IndirectEnd,
            b"__ehdr_start" | b"__executable_start" | b"__dso_handle" => Self::FileHeader,
            b"_GLOBAL_OFFSET_TABLE_" => Self::GotTable,
            b"_DYNAMIC" if rules.mode.is_dynamic => Self::Table(Table::Dynamic),
            b"__GNU_EH_FRAME_HDR" if rules.settings.eh_frame_hdr => Self::Table(Table::FrameIndex),
            b"_TLS_MODULE_BASE_" => Self::ModuleBase,
            b"etext" | b"_etext" | b"__etext" => Self::TextEnd,
            b"edata" | b"_edata" => Self::DataEnd,
            b"__bss_start" => Self::BssStart,
            b"end" | b"_end" => Self::End,
            _ => {
                return section(b"__start_").map(Self::Start).or_else(|| section(b"__stop_").map(Self::Stop));
            }
        })
    }
}
