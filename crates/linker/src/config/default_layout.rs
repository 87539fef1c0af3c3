//! The default layout, written as a linker script, so that one interpreter serves it and users' scripts.

use crate::options::{Options, Paging, Settings};
use relink_diagnostic::{Error, Result};
use relink_elf::arch::Arch;
use relink_script::{self as script, Command, Statement};
use std::path::Path;

/// What `--verbose` prints. Build systems parse it: they take the script and its `SEARCH_DIR`s from between
/// the two lines of `=`.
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

/// Whether, in an output with reserves, `.dynstr` precedes the other dynamic tables and its size includes its
/// reserve. In a non-PIE, patchelf moves `.dynamic` into any gap that it finds before the end of `.dynstr`,
/// although that memory is read-only. So there must be no such gap.
pub fn leads_with_dynstr(settings: &Settings) -> bool {
    !settings.is_position_independent()
}

fn text(settings: &Settings, arch: Arch, has_reserves: bool) -> String {
    let abi = arch.abi();
    let base =
        settings.image_base.unwrap_or(if settings.is_position_independent() { 0 } else { abi.image_base });
    let headers = if arch.is_only_firmware() { "" } else { " + SIZEOF_HEADERS" };
    // Code gets pages of its own, so that no data is mapped executable.
    let new_page = if settings.separates_code() { ". = ALIGN(CONSTANT(MAXPAGESIZE));" } else { "" };
    let data_start = match settings.paging {
        Paging::Unpaged | Paging::UnpagedWritable => "",
        _ => ". = DATA_SEGMENT_ALIGN(CONSTANT(MAXPAGESIZE), CONSTANT(COMMONPAGESIZE));",
    };
    let nop: String = abi.no_operation.iter().map(|byte| format!("{byte:02x}")).collect();
    // Lazy binding writes to `.got.plt` while the program runs, so only `-z now` lets it be RELRO.
    let slots = ".got.plt : { *(.got.plt) }";
    let (bound_slots, lazy_slots) = if settings.bind_now { (slots, "") } else { ("", slots) };
    let dynstr = ".dynstr : { *(.dynstr) }";
    let (early_dynstr, dynstr) =
        if has_reserves && leads_with_dynstr(settings) { (dynstr, "") } else { ("", dynstr) };
    let unwind_index = arch.unwind_index().map_or("", |index| index.statements);
    // A library that can also be run brings its own `.interp`, aligned as C arrays are. If padding and then that
    // section start the file, `objcopy --only-keep-debug` misplaces the notes.
    let build_id = if settings.is_shared() { ".note.gnu.build-id : { *(.note.gnu.build-id) }" } else { "" };
    // In this order, as in GNU ld's, firmware has the same gaps for alignment.
    let grouped_code: String = ["unlikely", "exit", "startup", "hot"]
        .iter()
        .filter(|_| abi.is_firmware)
        .map(|group| format!("*(.text.{group} .text.{group}.*) "))
        .collect();
    let (data_symbols, small_data, after_data) =
        abi.shrinking.as_ref().map_or(("", "", ""), |cpu| (cpu.data_start, cpu.small_data, cpu.after_data));
    // Large code comes before all other code, and not after large data: `.eh_frame_hdr` has to reach it.
    let far_code = if abi.large_flag == 0 { "" } else { ".ltext : { *(.ltext .ltext.*) }" };
    // In old start files, `.ctors` and `.dtors` hold the sentinels at the ends of the lists. Only other
    // files' entries join `.init_array` and `.fini_array`.
    let ends = "EXCLUDE_FILE(*crtbegin.o *crtbegin?.o *crtend.o *crtend?.o)";
    let constants = format!(
        ".rodata : {{ *(.rodata.* .rodata .gnu.linkonce.r.*) }}
        {unwind_index}
        .eh_frame_hdr : {{ *(.eh_frame_hdr) }}
        .eh_frame : {{ *(.eh_frame) }}
        .sframe : {{ *(.sframe) }}
        .gcc_except_table : {{ *(.gcc_except_table .gcc_except_table.*) }}"
    );
    let (early_constants, late_constants) = match settings.rodata_segment {
        Some(address) => ("", format!(". = {address};\n        {constants}")),
        None if settings.one_rosegment => (&*constants, String::new()),
        None => ("", format!("{new_page}\n        {constants}")),
    };
    let far = match settings.ldata_segment {
        Some(address) => {
            abi.large_sections.replace(".lrodata ALIGN", &format!(". = {address}; .lrodata ALIGN"))
        }
        None => abi.large_sections.to_owned(),
    };
    format!(
        "SECTIONS {{
        . = {base}{headers};
        {build_id}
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
        {early_constants}
        {new_page}
        {far_code}
        .init : {{ *(SORT_NONE(.init)) }} =0x{nop}
        .plt : {{ *(.plt) }}
        .plt.sec : {{ *(.plt.sec) }}
        .text : {{ {grouped_code}*(.text.* .text .gnu.linkonce.t.*) }}
        .fini : {{ *(SORT_NONE(.fini)) }} =0x{nop}
        {late_constants}
        {data_start}
        .tdata : {{ *(.tdata .tdata.* .gnu.linkonce.td.*) }}
        .tbss : {{ *(.tbss .tbss.* .gnu.linkonce.tb.* .tcommon) }}
        .preinit_array : {{ *(.preinit_array) }}
        .init_array : {{ *(SORT_BY_INIT_PRIORITY(.init_array*) SORT_BY_INIT_PRIORITY({ends} .ctors*)) }}
        .fini_array : {{ *(SORT_BY_INIT_PRIORITY(.fini_array*) SORT_BY_INIT_PRIORITY({ends} .dtors*)) }}
        .data.rel.ro : {{ *(.data.rel.ro .data.rel.ro.*) }}
        .dynamic : {{ *(.dynamic) }}
        .got : {{ *(.got) }}
        {bound_slots}
        . = DATA_SEGMENT_RELRO_END(0, .);
        {lazy_slots}
        .data : {{ {data_symbols}*(.data .data.* .gnu.linkonce.d.*) }}
        {small_data}
        .bss : {{ *(.bss .bss.* .gnu.linkonce.b.* COMMON) }}
        {after_data}
        {far}
        }}"
    )
}

/// GNU ld's default script names some output sections that this one leaves as orphans, and a script may
/// `INSERT` relative to them. Returns the section that such a one follows, or an empty name if it comes last.
pub fn predecessor(name: &str) -> Option<&'static str> {
    match name {
        _ if name.starts_with(".note.") => Some(".interp"),
        ".rodata1" => Some(".rodata"),
        ".gnu_extab" | ".exception_ranges" => Some(".gcc_except_table"),
        ".ctors" | ".dtors" | ".jcr" => Some(".fini_array"),
        ".data1" => Some(".data"),
        ".plt.got" => Some(".plt"),
        _ => describes_the_file(name.as_bytes()).then_some(""),
    }
}

/// Whether GNU ld's default scripts name a section that is an orphan here, in a final link or under `-r`.
pub fn is_named_by_gnu_ld(name: &[u8]) -> bool {
    let usual: [&[u8]; 9] = [
        b".text",
        b".init",
        b".fini",
        b".rodata",
        b".gcc_except_table",
        b".data",
        b".bss",
        b".tdata",
        b".tbss",
    ];
    usual.contains(&name) || str::from_utf8(name).ok().and_then(predecessor).is_some()
}

/// Whether a section of this name is for tools, and never part of the running program.
pub fn describes_the_file(name: &[u8]) -> bool {
    matches!(name, b".comment" | b".gdb_index" | b".line")
        || name.ends_with(b".attributes")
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
