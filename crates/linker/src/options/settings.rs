//! The options that decide the output's bytes, or whether the link succeeds.

use relink_diagnostic::Report;
use relink_elf::arch::settings::CpuSettings;
use relink_script::{Assignment, Glob};
use std::ffi::OsString;

/// An update needs these to equal the last link's, so they hold no path of a file that is read: rustc puts
/// those in a new folder each time. The defaults are GNU ld's on Debian.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    pub output_kind: OutputKind,
    /// `-m`, such as `elf_x86_64`.
    pub emulation: Option<String>,
    /// `--oformat binary`, `ihex` or `srec`.
    pub image_format: Option<ImageFormat>,
    /// Any other `--oformat`, such as `elf64-x86-64`.
    pub output_format: Option<String>,
    pub accepts_unknown_cpu: bool,
    /// `-O`.
    pub optimization: u8,

    // Symbols.
    pub entry: Option<String>,
    pub init: Option<String>,
    pub fini: Option<String>,
    /// `-u`.
    pub undefined: Vec<String>,
    pub undefined_globs: Vec<Glob>,
    pub require_defined: Vec<String>,
    pub wrap: Vec<String>,
    pub defsyms: Vec<Assignment>,
    pub allow_multiple_definition: bool,
    /// `-d`: give common symbols space even under `-r`.
    pub define_common: bool,
    /// A common symbol loads no archive member.
    pub no_fortran_common: bool,
    pub no_dependent_libraries: bool,
    /// Dissolve section groups even under `-r`.
    pub force_group_allocation: bool,
    pub sort_common: Option<SortCommon>,
    /// `-z start-stop-visibility`, as an `STV_` value. Protected if not given.
    pub start_stop_visibility: Option<u8>,

    /// `--no-define-common`: a shared library leaves its common symbols to the program.
    pub inhibits_common: bool,
    /// The `STT_` value of common symbols under `-r`, if `-z common` or `-z nocommon` gives one.
    pub common_type: Option<u8>,
    /// `-z unique-symbol`.
    pub numbers_local_symbols: bool,
    /// `--disable-multiple-abs-defs`.
    pub checks_just_symbols: bool,

    // Checks.
    pub warn_backrefs: bool,
    /// `--warn-backrefs-exclude`.
    pub excused_archives: Vec<Glob>,
    /// `-z noreloc-overflow`.
    pub narrow_dynamic_relocations: bool,
    /// Undefined symbols in objects. See [`Settings::undefined_in_objects`].
    pub no_undefined: Option<bool>,
    /// Undefined symbols in shared libraries. See [`Settings::undefined_in_libraries`].
    pub no_shlib_undefined: Option<bool>,
    pub warn_unresolved_symbols: bool,
    /// A version script's exact global name must be defined.
    pub no_undefined_version: bool,
    pub warn_common: bool,
    pub warn_execstack: Option<bool>,
    pub error_execstack: bool,
    pub warn_rwx_segments: Option<bool>,
    pub error_rwx_segments: bool,
    pub warn_section_align: bool,
    pub ignored_unresolved: Vec<String>,
    pub no_warn_symbol_ordering: bool,
    pub fatal_warnings: bool,
    pub noinhibit_exec: bool,
    pub no_check_sections: bool,
    /// `-z text` makes them errors, and `-z notext` ignores them. They are warnings if not given.
    pub text_relocations: Option<Report>,

    // Dynamic linking.
    pub dynamic_linker: DynamicLinker,
    pub soname: Option<OsString>,
    /// In order, without repeats. Join them with `:`.
    pub rpaths: Vec<OsString>,
    /// `DT_RPATH` in place of `DT_RUNPATH`.
    pub disable_new_dtags: bool,
    pub auxiliary: Vec<OsString>,
    pub filters: Vec<OsString>,
    pub audit: Vec<OsString>,
    pub dependency_audit: Vec<OsString>,
    pub export_dynamic: bool,
    pub export_dynamic_symbols: Vec<Glob>,
    pub dynamic_list_data: bool,
    /// Archives' file names, or `ALL`.
    pub exclude_libs: Vec<OsString>,
    pub symbolic: Symbolic,
    pub hash_style: HashStyle,
    pub default_symver: bool,
    pub default_imported_symver: bool,
    /// An option has made a dynamic list, although it may name no file.
    pub has_dynamic_list: bool,
    /// `-z unique`.
    pub is_loaded_once: bool,
    /// `-z now`. Also recorded in the two flag words.
    pub bind_now: bool,
    /// The `DF_` bits that `-z` keywords ask for in `DT_FLAGS`.
    pub dynamic_flags: u32,
    /// The `DF_1_` bits that `-z` keywords ask for in `DT_FLAGS_1`.
    pub dynamic_flags_1: u32,
    pub no_copy_relocations: bool,
    /// `-z [no]dynamic-undefined-weak`.
    pub dynamic_undefined_weak: Option<bool>,
    pub pack_relative_relocs: bool,
    /// Also store each dynamic relocation's addend in the field that it relocates.
    pub apply_dynamic_relocs: bool,
    /// Spare `DT_NULL` entries, if asked for.
    pub spare_dynamic_tags: u32,

    // Sections.
    pub gc_sections: bool,
    pub gc_keep_exported: bool,
    /// `-z start-stop-gc`: `__start_NAME` does not keep `NAME` alive.
    pub start_stop_gc: bool,
    pub icf: Icf,
    pub keep_unique: Vec<String>,
    pub strip: Strip,
    pub discard: Discard,
    pub emit_relocs: bool,
    pub no_relax: bool,
    pub eh_frame_hdr: bool,
    pub discard_sframe: bool,
    pub no_generated_unwind_info: bool,
    pub build_id: BuildId,
    pub package_metadata: Option<String>,
    pub gdb_index: Option<bool>,
    pub compress_debug_sections: Compression,
    pub sort_section: Option<SortSection>,
    pub orphan_handling: OrphanHandling,
    /// `--unique` without a pattern, and the patterns.
    pub unique_orphans: bool,
    pub unique_sections: Vec<Glob>,
    /// `--split-by-file` and `--split-by-reloc`.
    pub split_size: Option<u64>,
    pub split_relocations: Option<u64>,
    pub non_contiguous_regions: bool,
    pub warn_non_contiguous_regions: bool,
    /// `--enable-linker-version`.
    pub writes_linker_version: bool,

    // Segments.
    pub no_relro: bool,
    pub no_separate_code: bool,
    /// `-z separate-loadable-segments`.
    pub separate_segments: bool,
    pub memory_seal: bool,
    pub no_section_headers: bool,
    /// `--no-rosegment`: read-only data shares the code's segment.
    pub no_rosegment: bool,
    /// `--rosegment`: it shares the segment of the headers.
    pub one_rosegment: bool,
    pub rodata_segment: Option<u64>,
    pub ldata_segment: Option<u64>,
    /// `-z [no]execstack`. Objects' `.note.GNU-stack` sections decide if not given.
    pub executable_stack: Option<bool>,
    pub stack_size: Option<u64>,
    pub max_page_size: Option<u64>,
    pub common_page_size: Option<u64>,
    /// `--image-base` or `-Ttext-segment`.
    pub image_base: Option<u64>,
    /// `--section-start`, `-Ttext`, `-Tdata` and `-Tbss`; one entry a name.
    pub section_starts: Vec<(String, u64)>,
    pub paging: Paging,

    pub cpu: CpuSettings,
}

impl Settings {
    pub fn is_shared(&self) -> bool {
        self.output_kind == OutputKind::Shared
    }

    /// The address that the command line gives an output section.
    pub fn section_start(&self, section: &[u8]) -> Option<u64> {
        self.section_starts.iter().find(|(name, _)| name.as_bytes() == section).map(|&(_, address)| address)
    }

    /// The address that the command line gives a segment, by its name in `SEGMENT_START`.
    pub fn segment_start(&self, name: &str) -> Option<u64> {
        match name {
            "text-segment" => self.image_base,
            "rodata-segment" => self.rodata_segment,
            "ldata-segment" => self.ldata_segment,
            "text" | "data" | "bss" => self.section_start(format!(".{name}").as_bytes()),
            _ => None,
        }
    }

    pub fn is_relocatable(&self) -> bool {
        self.output_kind == OutputKind::Relocatable
    }

    pub fn is_position_independent(&self) -> bool {
        matches!(self.output_kind, OutputKind::Pie | OutputKind::Shared)
    }

    /// Whether code shares no segment with read-only data.
    pub fn separates_code(&self) -> bool {
        !self.no_separate_code && !self.no_rosegment && self.paging == Paging::Paged
    }

    /// What to do about a stack that ends up executable.
    pub fn executable_stack_report(&self) -> Report {
        escalated(self.warn_execstack, self.error_execstack)
    }

    /// What to do about a segment that is both writable and executable.
    pub fn writable_code_report(&self) -> Report {
        escalated(self.warn_rwx_segments, self.error_rwx_segments)
    }

    pub fn may_be_undefined(&self, symbol: &[u8]) -> bool {
        self.ignored_unresolved.iter().any(|name| name.as_bytes() == symbol)
    }

    /// What to do about an object's strong reference that nothing defines.
    pub fn undefined_in_objects(&self) -> Report {
        self.unresolved(self.no_undefined)
    }

    /// The same for the references of shared libraries that are linked against.
    pub fn undefined_in_libraries(&self) -> Report {
        self.unresolved(self.no_shlib_undefined)
    }

    fn unresolved(&self, is_checked: Option<bool>) -> Report {
        if self.output_kind == OutputKind::Relocatable || !is_checked.unwrap_or(!self.is_shared()) {
            Report::Ignore
        } else if self.warn_unresolved_symbols || self.noinhibit_exec {
            Report::Warning
        } else {
            Report::Error
        }
    }
}

/// An `--error-` option turns its warning on, since GNU ld has that on by default.
fn escalated(warns: Option<bool>, is_error: bool) -> Report {
    match (warns, is_error) {
        (Some(false), _) | (None, false) => Report::Ignore,
        (_, true) => Report::Error,
        (Some(true), false) => Report::Warning,
    }
}

/// Defines an option's choices. The first is the default.
macro_rules! choices {
    ($($(#[$meta:meta])* $name:ident { $($variants:tt)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name { #[default] $($variants)* }
    )*};
}

choices! {
    /// Whether an executable is static depends on its inputs. A static PIE is `Pie` with
    /// [`DynamicLinker::None`].
    OutputKind { Executable, Pie, Shared, Relocatable }
    /// `-Bsymbolic` and its variants: which of its own definitions a shared library uses without
    /// interposition.
    Symbolic { None, All, NonWeak, Functions, NonWeakFunctions }
    HashStyle { Both, Gnu, Sysv }
    Icf { None, Safe, All }
    Strip { None, Debug, All }
    /// Which local symbols to leave out. By default, `.L` names in merged sections; `Temporary` is `-X`.
    Discard { Default, None, Temporary, All }
    Compression { None, Zlib, Zstd }
    SortCommon { Descending, Ascending }
    SortSection { Name, Alignment }
    OrphanHandling { Place, Warn, Error, Discard }
    /// `Unpaged` is `-n`, and `UnpagedWritable` is `-N`.
    Paging { Paged, Unpaged, UnpagedWritable }
    /// The forms of an output that holds only what is loaded.
    ImageFormat { Binary, IntelHex, SRecords }
}

impl ImageFormat {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Binary, Self::IntelHex, Self::SRecords].into_iter().find(|format| format.name() == name)
    }

    pub fn name(self) -> &'static str {
        ["binary", "ihex", "srec"][self as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum DynamicLinker {
    /// The CPU's usual one, if the program needs any.
    #[default]
    Default,
    None,
    Path(OsString),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum BuildId {
    #[default]
    None,
    /// A hash of the output, this many bytes long: 8, 16, 20 or 32.
    Hash(usize),
    /// 16 random bytes.
    Uuid,
    Fixed(Vec<u8>),
}
