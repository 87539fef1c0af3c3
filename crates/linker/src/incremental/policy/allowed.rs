//! Which options and script commands an update can honour.
//!
//! The patterns here name every field and variant. So a new option does not compile until it is either listed as
//! allowed, with `_`, or tested for.

use crate::base::output::is_special;
use crate::config::constraints;
use crate::config::script_symbols::ScriptSymbols;
use crate::incremental::reason::FullLinkReason;
use crate::options::{Compression, Icf, InputState, Options, OutputKind, Paging, Reports, Settings};
use relink_elf::arch::settings::CpuSettings;
use relink_script::{Command, Statement};

/// The feature that rules updates out, if the link uses one.
#[rustfmt::skip]
pub fn unsupported_feature(options: &Options, commands: &[Command]) -> Option<FullLinkReason> {
    let Options {
        inputs, settings, reports, retain_symbols_file, symbol_ordering_file,
        section_ordering_file, error_handling_script, is_replay,
        remaps: _, remap_files: _, keeps_plugin_files: _, force_exe_suffix: _, reproduce: _, arguments: _,
        groups: _, ends_keeping_initializers: _, asks_for_separate_code: _, search_paths: _, only_given_search_paths: _,
        rpath_links: _, sysroot: _, output: _, version_scripts: _, dynamic_lists: _,
        export_dynamic_symbol_lists: _, default_script: _, plugin: _, plugin_options: _, incremental: _,
        verify_update: _, threads: _, no_fork: _, renderer: _, no_demangle: _, no_warnings: _, warnings: _,
        inherits_run_path: _, llvm_options: _, in_implib: _, out_implib,
    } = options;
    let in_options = first_used([
        ("--symbol-ordering-file", symbol_ordering_file.is_some()),
        ("--section-ordering-file", section_ordering_file.is_some()),
        ("--error-handling-script", error_handling_script.is_some()),
        ("--out-implib", out_implib.is_some()),
        ("--replay", *is_replay),
        ("--retain-symbols-file", retain_symbols_file.is_some()),
        ("an output that is not a file", is_special(options.output_path())),
    ]);
    let feature = in_settings(settings)
        .or_else(|| commands.iter().find_map(in_command))
        .or_else(|| in_statements(settings, commands))
        .or_else(|| in_reports(reports))
        .or_else(|| inputs.iter().find_map(|input| in_input(input.state)))
        .or(in_options);
    feature.map(|feature| FullLinkReason::Unsupported(feature.into()))
}

fn first_used<const COUNT: usize>(features: [(&'static str, bool); COUNT]) -> Option<&'static str> {
    features.into_iter().find_map(|(feature, is_used)| is_used.then_some(feature))
}

#[rustfmt::skip]
fn in_settings(settings: &Settings) -> Option<&'static str> {
    let Settings {
        output_kind, icf, emit_relocs, gdb_index: _, compress_debug_sections, image_format, paging,
        sort_section, sort_common, undefined_globs, warn_common, no_check_sections, no_section_headers, cpu,
        emulation: _, output_format: _, optimization: _, entry: _, init: _, fini: _, undefined: _,
        require_defined: _, wrap: _, defsyms: _, allow_multiple_definition: _, define_common: _,
        no_fortran_common: _,
        force_group_allocation: _, start_stop_visibility: _, no_undefined: _, no_shlib_undefined: _,
        warn_unresolved_symbols: _, no_undefined_version: _, warn_execstack: _, warn_rwx_segments: _,
        warn_section_align: _, ignored_unresolved: _, no_warn_symbol_ordering: _, fatal_warnings: _,
        noinhibit_exec: _, text_relocations: _, dynamic_linker: _, soname: _, rpaths: _,
        disable_new_dtags: _, auxiliary: _, filters: _, audit: _, dependency_audit: _, export_dynamic: _,
        export_dynamic_symbols: _, dynamic_list_data: _, exclude_libs: _, symbolic: _, hash_style: _,
        default_symver: _, bind_now: _, dynamic_flags: _, dynamic_flags_1: _, no_copy_relocations: _,
        dynamic_undefined_weak: _, pack_relative_relocs: _, apply_dynamic_relocs: _, spare_dynamic_tags: _,
        gc_sections: _, gc_keep_exported: _, start_stop_gc: _, keep_unique: _, strip: _, discard: _,
        no_relax: _, eh_frame_hdr: _, build_id: _, package_metadata: _, orphan_handling: _, no_relro: _,
        no_separate_code: _, no_rosegment: _, executable_stack: _, stack_size: _, max_page_size: _,
        common_page_size: _, image_base: _, section_starts: _, separate_segments: _, memory_seal: _,
        no_dependent_libraries: _, discard_sframe: _, no_generated_unwind_info: _,
        error_execstack: _, error_rwx_segments: _,
        unique_orphans, unique_sections, numbers_local_symbols, warn_backrefs, narrow_dynamic_relocations,
        inhibits_common: _, common_type: _, checks_just_symbols: _, excused_archives: _, default_imported_symver: _,
        has_dynamic_list: _, is_loaded_once: _, split_size: _, split_relocations: _, non_contiguous_regions: _,
        warn_non_contiguous_regions: _, writes_linker_version: _, one_rosegment: _, rodata_segment: _,
        ldata_segment: _, accepts_unknown_cpu: _,
    } = settings;
    let CpuSettings {
        force_ibt: _, force_shadow_stack: _, ibt_plt: _, cet_report: _, isa_level: _, force_bti: _,
        bti_report: _, pac_plt: _, relative_thunks: _, fix_erratum_843419: _, fix_erratum_835769: _,
        mark_plt: _, gnu2_tls_tag: _,
        lam_u48: _, lam_u57: _, indirect_extern_access: _, allows_mismatch: _, relax_global_pointer: _,
        relative_constructors: _, type_references: _, keeps_unwind_entries: _, lists_only_gateways: _,
        lam_reports: _, call_padding: _, guarded_stack: _, guarded_stack_report: _,
    } = cpu;
    first_used([
        ("-r", *output_kind == OutputKind::Relocatable),
        ("--icf", *icf != Icf::None),
        ("--emit-relocs", *emit_relocs),
        ("--compress-debug-sections", *compress_debug_sections != Compression::None),
        ("a memory image (--oformat)", image_format.is_some()),
        ("-z nosectionheader", *no_section_headers),
        ("-n or -N", *paging != Paging::Paged),
        ("a sorted layout", sort_section.is_some() || sort_common.is_some()),
        ("--undefined-glob", !undefined_globs.is_empty()),
        ("--unique", *unique_orphans || !unique_sections.is_empty()),
        ("-z unique-symbol", *numbers_local_symbols),
        ("-z noreloc-overflow", *narrow_dynamic_relocations),
        ("--warn-backrefs", *warn_backrefs),
        ("--warn-common", *warn_common),
        // A reserve could run into a section with a fixed address unnoticed.
        ("--no-check-sections", *no_check_sections),
    ])
}

#[rustfmt::skip]
fn in_reports(reports: &Reports) -> Option<&'static str> {
    let Reports {
        trace_files, verbose, trace_symbols, gc_sections, map: _, cross_references, why_extract, memory_usage,
        help: _, output_format: _, version_only: _, version: _, time: _, icf_sections: _,
        dependency_file: _, map_discarded: _,
        why_live, relative_relocations, isa_levels, map_locals, sysroot: _,
    } = reports;
    let is_explained = !why_live.is_empty() || *relative_relocations || *isa_levels != (false, false);
    let is_traced = *trace_files || *verbose || !trace_symbols.is_empty() || *gc_sections;
    let is_listed = *cross_references || why_extract.is_some() || *memory_usage || *map_locals;
    (is_traced || is_listed || is_explained).then_some("a link that prints a trace or a table")
}

#[rustfmt::skip]
fn in_input(state: InputState) -> Option<&'static str> {
    let InputState {
        overrides, binary, just_symbols,
        static_only: _, as_needed: _, whole_archive: _, keep_initializers: _, lazy: _, indirect: _,
        lends_dependencies: _,
    } = state;
    first_used([("--override", overrides), ("a raw or symbols-only input", binary || just_symbols)])
}

/// What scripts decide from all the objects at once.
fn in_statements(settings: &Settings, commands: &[Command]) -> Option<&'static str> {
    let mut statements: Vec<_> = settings.defsyms.iter().cloned().map(Statement::Assignment).collect();
    for command in commands {
        match command {
            Command::Assignment(assignment) => statements.push(Statement::Assignment(assignment.clone())),
            Command::Sections { statements: more, .. } => statements.extend_from_slice(more),
            _ => {}
        }
    }
    let symbols = ScriptSymbols::new(&statements, &[]);
    first_used([
        ("ONLY_IF_RO or ONLY_IF_RW", constraints::are_used(commands)),
        ("a symbol whose first assignment reads it", !symbols.amended.is_empty()),
        (
            "a PROVIDE that reads an input's symbol under --gc-sections",
            settings.gc_sections && symbols.provides_from_inputs(),
        ),
    ])
}

fn in_command(command: &Command) -> Option<&'static str> {
    use Command::*;
    match command {
        Sections { insert: None, .. } | Memory(_) | RegionAlias { .. } | ProgramHeaders(_) => {
            Some("a script that replaces the layout")
        }
        NoCrossReferences { .. } => Some("NOCROSSREFS"),
        Sections { insert: Some(_), .. }
        | Inputs(_)
        | Startup(_)
        | SearchDir(_)
        | Output(_)
        | OutputFormat(_)
        | OutputArch(_)
        | Entry(_)
        | Extern(_)
        | Assignment(_)
        | Assert(_)
        | Versions(_)
        | ForceCommonAllocation
        | InhibitCommonAllocation
        | SectionOrder(_)
        | ForceGroupAllocation
        | SaneExpressions => None,
    }
}
