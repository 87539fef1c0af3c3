//! The default layout, as the script that it is.

use crate::options::{Options, Paging, Settings};
use relink_diagnostic::{Error, Result};
use relink_elf::arch::Arch;
use relink_script::{self as script, Command, Statement};
use std::path::Path;

/// What `--verbose` prints. Build systems cut the script and its folders out from between the rules.
pub fn describe(options: &Options, arch: Arch) -> String {
    let (rule, abi) = ("=".repeat(50), arch.abi());
    let folders: String =
        arch.library_folders().map(|folder| format!("SEARCH_DIR(\"={}\"); ", folder.display())).collect();
    let (format, cpu) = (abi.output_format, abi.output_arch);
    let script = text(&options.settings, arch, false).replace("\n        ", "\n  ");
    format!(
        "using internal linker script:\n{rule}\nOUTPUT_FORMAT(\"{format}\")\nOUTPUT_ARCH({cpu})\n\
         {folders}\n{script}\n{rule}\n"
    )
}

/// Whether `.dynstr` is the first table of an updatable output, and shows its reserve. patchelf moves `.dynamic` of
/// a program with a fixed address into any spare room up to the end of `.dynstr`, although that is read-only.
pub fn leads_with_dynstr(settings: &Settings) -> bool {
    !settings.is_position_independent()
}

fn text(settings: &Settings, arch: Arch, has_reserves: bool) -> String {
    let abi = arch.abi();
    let base =
        settings.image_base.unwrap_or(if settings.is_position_independent() { 0 } else { abi.image_base });
    // Code gets pages of its own, so that no data can be run.
    let new_page = if settings.separates_code() { ". = ALIGN(CONSTANT(MAXPAGESIZE));" } else { "" };
    let data_start = match settings.paging {
        Paging::UnpagedWritable => "",
        _ => ". = DATA_SEGMENT_ALIGN(CONSTANT(MAXPAGESIZE), CONSTANT(COMMONPAGESIZE));",
    };
    let nop: String = abi.no_operation.iter().map(|byte| format!("{byte:02x}")).collect();
    let slots = ".got.plt : { *(.got.plt) }";
    let (bound_slots, lazy_slots) = if settings.bind_now { (slots, "") } else { ("", slots) };
    let dynstr = ".dynstr : { *(.dynstr) }";
    let (early_dynstr, dynstr) =
        if has_reserves && leads_with_dynstr(settings) { (dynstr, "") } else { ("", dynstr) };
    let far = abi.large_sections;
    // Old start files hold the ends of the `.ctors` list. All other entries join `.init_array`.
    let ends = "EXCLUDE_FILE(*crtbegin.o *crtbegin?.o *crtend.o *crtend?.o)";
    format!(
        "SECTIONS {{
        . = {base} + SIZEOF_HEADERS;
        .interp : {{ *(.interp) }}
        {early_dynstr}
        .hash : {{ *(.hash) }}
        .gnu.hash : {{ *(.gnu.hash) }}
        .dynsym : {{ *(.dynsym) }}
        {dynstr}
        .gnu.version : {{ *(.gnu.version) }}
        .gnu.version_d : {{ *(.gnu.version_d) }}
        .gnu.version_r : {{ *(.gnu.version_r) }}
        .rela.dyn : {{ *(.rela.dyn) }}
        .rela.plt : {{ *(.rela.plt .rela.iplt) }}
        .relr.dyn : {{ *(.relr.dyn) }}
        {new_page}
        .init : {{ *(SORT_NONE(.init)) }} =0x{nop}
        .plt : {{ *(.plt) }}
        .text : {{ *(.text.* .text .gnu.linkonce.t.*) }}
        .fini : {{ *(SORT_NONE(.fini)) }} =0x{nop}
        {new_page}
        .rodata : {{ *(.rodata.* .rodata .gnu.linkonce.r.*) }}
        .eh_frame_hdr : {{ *(.eh_frame_hdr) }}
        .eh_frame : {{ *(.eh_frame) }}
        .gcc_except_table : {{ *(.gcc_except_table .gcc_except_table.*) }}
        {data_start}
        .tdata : {{ *(.tdata .tdata.*) }}
        .tbss : {{ *(.tbss .tbss.*) }}
        .preinit_array : {{ *(.preinit_array) }}
        .init_array : {{ *(SORT_BY_INIT_PRIORITY(.init_array*) SORT_BY_INIT_PRIORITY({ends} .ctors*)) }}
        .fini_array : {{ *(SORT_BY_INIT_PRIORITY(.fini_array*) SORT_BY_INIT_PRIORITY({ends} .dtors*)) }}
        .data.rel.ro : {{ *(.data.rel.ro .data.rel.ro.*) }}
        .dynamic : {{ *(.dynamic) }}
        .got : {{ *(.got) }}
        {bound_slots}
        . = DATA_SEGMENT_RELRO_END(0, .);
        {lazy_slots}
        .data : {{ *(.data .data.* .gnu.linkonce.d.*) }}
        .bss : {{ *(.bss .bss.* .gnu.linkonce.b.* COMMON) }}
        {far}
        }}"
    )
}

/// For a section that GNU ld's layout names and this one leaves to be an orphan: the section that it
/// follows, or an empty name if it comes last. Scripts count on them for `INSERT`.
pub fn predecessor(name: &str) -> Option<&'static str> {
    match name {
        _ if name.starts_with(".note.") => Some(".interp"),
        ".rodata1" => Some(".rodata"),
        ".sframe" => Some(".eh_frame"),
        ".gnu_extab" | ".exception_ranges" => Some(".gcc_except_table"),
        ".ctors" | ".dtors" | ".jcr" => Some(".fini_array"),
        ".data1" => Some(".data"),
        ".plt.got" | ".plt.sec" => Some(".plt"),
        _ => describes_the_file(name.as_bytes()).then_some(""),
    }
}

/// Whether a section of this name is for tools, and never part of the running program.
pub fn describes_the_file(name: &[u8]) -> bool {
    matches!(name, b".comment" | b".line" | b".gnu.attributes" | b".gnu.build.attributes")
        || name.starts_with(b".debug")
        || name.starts_with(b".stab")
}

pub fn statements(settings: &Settings, arch: Arch, has_reserves: bool) -> Result<Vec<Statement>> {
    let text = text(settings, arch, has_reserves);
    let script = script::parse(Path::new("the default layout"), text.as_bytes(), &mut |_| {
        Err(Error::new("it includes nothing"))
    })?;
    let statements = script.commands.into_iter().flat_map(|command| match command {
        Command::Sections { statements, .. } => statements,
        _ => Vec::new(),
    });
    Ok(statements.collect())
}
