//! The names of the symbols that the linker defines if no object does, such as `_end` and `__start_SECTION`.

use super::LinkConfig;
use super::parts::is_c_identifier;
use crate::base::key::Key;
use crate::model::symbol_ref::ReferenceFlags;
use crate::model::synthetic_section::SyntheticSection;

/// A dynamic program has these even if no object refers to them. A library finds the program's variables by
/// them, as a garbage collector does: its own symbols of these names are preempted if the program exports them.
pub const DATA_BOUNDS: [&str; 3] = ["__bss_start", "_edata", "_end"];

/// A symbol that the linker or a script defines, before layout gives it a value.
#[derive(Clone, Copy)]
pub struct LinkerSymbol {
    pub visibility: u8,
    pub is_absolute: bool,
    pub is_thread_local: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BuiltinSymbol<'a> {
    Start(&'a [u8]),
    Stop(&'a [u8]),
    ArrayStart(&'a [u8]),
    ArrayEnd(&'a [u8]),
    /// The bounds of the `IRELATIVE` relocations. A static program has no dynamic linker, so its start-up
    /// code applies them.
    IrelativeStart,
    IrelativeEnd,
    UnwindIndexStart,
    UnwindIndexEnd,
    FileHeader,
    GotTable,
    Synthetic(SyntheticSection),
    /// `_TLS_MODULE_BASE_`, through which code that uses TLS descriptors finds its module's TLS block.
    ModuleBase,
    TextEnd,
    DataEnd,
    BssStart,
    BssEnd,
    End,
}

/// The keys of a section's `__start_` and `__stop_` symbols.
pub fn bound_keys(section: &[u8]) -> [Key; 2] {
    [&b"__start_"[..], b"__stop_"].map(|prefix| Key::of(&[prefix, section].concat()))
}

/// Whether any object or library refers to the section's `__start_` or `__stop_` symbol.
pub fn is_bounded(section: &[u8], reference_flags_of: impl Fn(Key) -> ReferenceFlags) -> bool {
    let referenced = ReferenceFlags::REFERENCED | ReferenceFlags::REFERENCED_BY_LIBRARY;
    bound_keys(section).into_iter().any(|key| reference_flags_of(key).intersects(referenced))
}

impl<'a> BuiltinSymbol<'a> {
    /// The names of those that scripts mention, and do not replace with values of their own.
    pub fn read_by_scripts(config: &LinkConfig) -> impl Iterator<Item = &str> {
        let symbols = &config.script_symbols;
        let unassigned = symbols.names().filter(|name| symbols.definition(name.as_bytes()).is_none());
        let names = unassigned.chain(symbols.amended.iter().map(String::as_str));
        names.filter(|name| BuiltinSymbol::named(config, name.as_bytes()).is_some())
    }

    pub fn named(config: &LinkConfig, name: &'a [u8]) -> Option<Self> {
        let section = |prefix: &[u8]| name.strip_prefix(prefix).filter(|section| is_c_identifier(section));
        let unwind_bounds = config.arch.unwind_index().map(|index| index.bounds);
        Some(match name {
            _ if unwind_bounds.is_some_and(|[start, _]| name == start) => Self::UnwindIndexStart,
            _ if unwind_bounds.is_some_and(|[_, end]| name == end) => Self::UnwindIndexEnd,
            b"__preinit_array_start" => Self::ArrayStart(b".preinit_array"),
            b"__preinit_array_end" => Self::ArrayEnd(b".preinit_array"),
            b"__init_array_start" => Self::ArrayStart(b".init_array"),
            b"__init_array_end" => Self::ArrayEnd(b".init_array"),
            b"__fini_array_start" => Self::ArrayStart(b".fini_array"),
            b"__fini_array_end" => Self::ArrayEnd(b".fini_array"),
            b"__rela_iplt_start" => Self::IrelativeStart,
            b"__rela_iplt_end" => Self::IrelativeEnd,
            b"__ehdr_start" | b"__executable_start" | b"__dso_handle" => Self::FileHeader,
            b"_GLOBAL_OFFSET_TABLE_" => Self::GotTable,
            b"_DYNAMIC" if config.mode.is_dynamic => Self::Synthetic(SyntheticSection::Dynamic),
            b"__GNU_EH_FRAME_HDR" if config.settings.eh_frame_hdr => {
                Self::Synthetic(SyntheticSection::EhFrameHdr)
            }
            b"_TLS_MODULE_BASE_" => Self::ModuleBase,
            b"etext" | b"_etext" | b"__etext" => Self::TextEnd,
            b"edata" | b"_edata" => Self::DataEnd,
            b"__bss_start" => Self::BssStart,
            b"end" | b"_end" => Self::End,
            // newlib's start-up code and heap use these.
            b"__bss_start__" if config.arch.is_firmware() => Self::BssStart,
            b"__bss_end__" | b"_bss_end__" if config.arch.is_firmware() => Self::BssEnd,
            b"__end__" if config.arch.is_firmware() => Self::End,
            _ => {
                return section(b"__start_").map(Self::Start).or_else(|| section(b"__stop_").map(Self::Stop));
            }
        })
    }
}
