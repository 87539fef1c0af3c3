//! The default layout, as the script that it is.

use crate::diagnostic::{Error, Result};
use crate::options::Settings;
use crate::reloc::plan::Mode;
use crate::script::{self, Command, Statement};
use std::path::Path;

pub fn statements(settings: &Settings, mode: Mode) -> Result<Vec<Statement>> {
    let abi = mode.arch.abi();
    let base = settings.image_base.unwrap_or(if mode.is_position_independent { 0 } else { abi.image_base });
    // Code gets pages of its own, so that no data can be run.
    let new_page = if settings.no_separate_code || settings.no_rosegment {
        ""
    } else {
        ". = ALIGN(CONSTANT(MAXPAGESIZE));"
    };
    let nop: String = abi.no_operation.iter().map(|byte| format!("{byte:02x}")).collect();
    let slots = ".got.plt : { *(.got.plt) }";
    let (bound_slots, lazy_slots) = if settings.bind_now { (slots, "") } else { ("", slots) };
    let far = abi.far_sections;
    // Old start files hold the ends of the `.ctors` list. All other entries join `.init_array`.
    let ends = "EXCLUDE_FILE(*crtbegin.o *crtbegin?.o *crtend.o *crtend?.o)";
    let text = format!(
        "SECTIONS {{
        . = {base} + SIZEOF_HEADERS;
        .interp : {{ *(.interp) }}
        .hash : {{ *(.hash) }}
        .gnu.hash : {{ *(.gnu.hash) }}
        .dynsym : {{ *(.dynsym) }}
        .dynstr : {{ *(.dynstr) }}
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
        . = DATA_SEGMENT_ALIGN(CONSTANT(MAXPAGESIZE), CONSTANT(COMMONPAGESIZE));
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
    );
    let script = script::parse(Path::new("the default layout"), text.as_bytes(), &mut |_| {
        Err(Error::new("it includes nothing"))
    })?;
    let statements = script.commands.into_iter().flat_map(|command| match command {
        Command::Sections { statements, .. } => statements,
        _ => Vec::new(),
    });
    Ok(statements.collect())
}
