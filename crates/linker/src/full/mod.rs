//! The full link: every stage, over every file, in parallel.

pub mod analysis;
pub mod build_attributes;
pub mod cross_references;
pub mod gc;
pub mod gdb_index;
pub mod icf;
pub mod link;
pub mod lto;
pub mod mode_bit;
pub mod postlink;
pub mod range_thunks;
pub mod relocatable;
pub mod reports;
pub mod resolve;
pub mod resolve_only;
pub mod secure_gateways;
pub mod shared_cies;
pub mod shared_islands;
pub mod shrink;
pub mod spill;
mod split_stack;
pub mod tables;
pub mod unwind_index;
pub mod write;
pub mod writer;

use crate::base::id::{Id, ObjectIndex, SymbolId, SymbolRefId};
use crate::base::id_vec::IdVec;
use crate::base::output::{PendingOutput, cannot_write};
use crate::base::parallel::in_order;
use crate::base::timing::{self, Timed};
use crate::checks::{self, CheckedLink};
use crate::config::{LinkConfig, constraints};
use crate::input::InputFile;
use crate::input::locate::Inputs;
use crate::model::naming::key_of;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::warnings::Warnings;
use crate::stages::layout::chunks::{FileLayout, ObjectView, SectionAddresses};
use crate::stages::layout::thunks::{Islands, list_islands};
use crate::stages::layout::{Layout, LayoutInputs};
use crate::stages::resolve::libraries::LibrarySummary;
use crate::stages::synthetic::{ProgramInfo, sframe};
use analysis::{Analysis, merge_strings};
use link::Link;
use range_thunks::TrialLayout;
use rayon::prelude::*;
use relink_diagnostic::Result;
use resolve::Resolution;
use secure_gateways::Gateways;
use shrink::Shrinker;
use tables::Tables;
use unwind_index::UnwindTables;

#[must_use]
pub enum Outcome {
    Published,
    /// Nothing has been written: [`lto::compile`] has to come first.
    NeedsPlugin,
    /// Nothing has been written: these libraries, which objects name, have to join the inputs.
    NeedsLibraries(Vec<&'static InputFile>),
}

/// A plain link, from the located inputs to the published output.
pub fn link(
    config: &LinkConfig,
    inputs: &[&'static InputFile],
    diagnostics: &mut Warnings,
) -> Result<Outcome> {
    if config.settings.is_relocatable() {
        relocatable::check_request(config, inputs)?;
    }
    let mut resolution = resolve::resolve(config, inputs)?;
    if constraints::are_used(&config.commands)
        && let Some(commands) = constraints::settle(&config.commands, resolution.writable_sections(config))
    {
        let settled = Inputs {
            files: inputs.to_vec(),
            commands,
            followed: Vec::new(),
            replaced_groups: config.replaced_groups.clone(),
        };
        return link(&LinkConfig::new(config.options, config.arch, &settled, false)?, inputs, diagnostics);
    }
    let mismatches = build_attributes::merge(config, &mut resolution)?;
    if lto::is_needed(config, &resolution) {
        return Ok(Outcome::NeedsPlugin);
    }
    let libraries = resolution.named_libraries(config, inputs)?;
    if !libraries.is_empty() {
        return Ok(Outcome::NeedsLibraries(libraries));
    }
    diagnostics.add(mismatches)?;
    let gateways = Gateways::find(config, &resolution)?;
    let gateway_object = gateways.object(config)?;
    let resolve_again = || {
        let mut resolution = resolve::resolve(config, &[inputs, gateway_object.as_slice()].concat())?;
        build_attributes::merge(config, &mut resolution).map(|_| resolution)
    };
    if gateway_object.is_some() {
        resolution = resolve_again()?;
    }
    if config.settings.is_relocatable() {
        return relocatable::link(config, resolution, diagnostics).map(|()| Outcome::Published);
    }
    mode_bit::settle_relocations(config, &mut resolution);
    split_stack::widen_checks(config, &mut resolution);
    if config.settings.non_contiguous_regions {
        let trial = || {
            let mut resolution = resolve_again()?;
            mode_bit::settle_relocations(config, &mut resolution);
            Ok(resolution)
        };
        diagnostics.add(spill::settle(config, &mut resolution, trial)?)?;
    }
    let analysis = analyse(config, resolution, diagnostics)?;
    let link = lay_out(config, analysis, diagnostics)?;
    diagnostics.add(gateways.check(config, &link))?;

    let path = config.options.output_path();
    let output = PendingOutput::create_or_recycle(path).map_err(|cause| cannot_write(path, cause))?;
    write::emit(config, &link, &output.file)?;
    if config.options.reports.relative_relocations {
        reports::relative_relocations::print(config, &link, &output.file)
            .map_err(|cause| cannot_write(path, cause))?;
    }
    postlink::finish(config, Some(&link), &output.file)?;
    gateways.write_import_library(config, &link)?;
    output.publish().map_err(|cause| cannot_write(path, cause))?;
    timing::mark("write");
    // The process is about to end, which frees it all at once.
    std::mem::forget(link);
    Ok(Outcome::Published)
}

/// The stages after resolution that do not depend on addresses.
pub fn analyse(config: &LinkConfig, resolution: Resolution, diagnostics: &mut Warnings) -> Result<Analysis> {
    let mut analysis = Analysis::new(config, resolution);
    checks::run(config, &analysis, diagnostics)?;
    diagnostics.add(mode_bit::check_functions(config, &analysis))?;
    diagnostics.add(reports::on_analysis(config, &analysis)?)?;

    timing::mark("check symbols");
    diagnostics.add(icf::fold(config, &mut analysis, config.options.reports.icf_sections))?;
    postlink::check_request(config)?;
    Ok(analysis)
}

pub fn lay_out(config: &LinkConfig, analysis: Analysis, diagnostics: &mut Warnings) -> Result<Link> {
    let link = place(config, analysis, diagnostics)?;
    reports::on_layout(config, &link)?;
    diagnostics.add(cross_references::check(config, &link))?;
    diagnostics.advise(reports::uncopied::check(&link.layout));
    Ok(link)
}

/// Gives everything its address. The layout may still have a [`Layout::failure`].
fn place(config: &LinkConfig, mut analysis: Analysis, diagnostics: &mut Warnings) -> Result<Link> {
    let mut unwind_tables = UnwindTables::take(config, &mut analysis)?;
    shared_cies::share(config, &mut analysis);
    let (strings, string_cells) = merge_strings(config, &analysis)?;
    timing::mark("merge strings");
    let gdb_index = gdb_index::Index::new(config, &analysis)?;

    let properties = analysis.properties(config);
    let needed: Vec<LibrarySummary> = analysis.needed_libraries(config).into_iter().cloned().collect();
    let needed: Vec<_> = needed.iter().collect();
    let Analysis { resolution, resolved_symbols, object_resolutions, .. } = &mut analysis;
    let tables =
        Tables::new(config, &resolution.objects, object_resolutions, resolved_symbols, &needed, &properties)?;
    let files = analysis.views(&strings);
    let orphans = &analysis.resolution.orphans;
    let mut file_layouts: IdVec<ObjectIndex, _> = in_order(files.par_iter().timed().map(|&file| {
        FileLayout::new(config, orphans, file, |symbol_id| analysis.resolved_symbols[symbol_id])
    }))?
    .into();
    timing::mark("size chunks and tables");

    let known_symbols = analysis.script_inputs(config, &files, &file_layouts, &string_cells.values);
    let provisions = config.script_symbols.provisions(|key| analysis.resolution.reference_flags_of(key));
    let mut own_sizes = tables.own_sizes(config, &analysis.resolved_symbols, &file_layouts);
    own_sizes.extend(properties.sframe.map(|format| {
        (SyntheticSection::SFrame, sframe::size(config, format, &files, tables.plt_style, tables.plt.len()))
    }));
    let functions = mode_bit::functions_in_scripts(config, &analysis);
    own_sizes.extend(gdb_index.iter().flat_map(gdb_index::Index::sizes));
    drop(files);
    let cells = &string_cells.values;
    let mut islands = Islands::new();
    let mut shrinker = Shrinker::new(config, &mut analysis, &mut file_layouts)?;
    // Only a program that shrinks, or needs range thunks or an unwind index, is laid out more than once.
    let (layout, addresses_by_file, mut reports) = loop {
        let mut reports = Vec::new();
        let files = analysis.views(&strings);
        let known_symbols = shrink::moved_symbols(&known_symbols, &files, &file_layouts);
        let input_symbol = |name: &str| known_symbols.get(name).copied();
        let inputs = LayoutInputs {
            own_sizes: own_sizes.clone(),
            orphans: &analysis.resolution.orphans,
            properties: &properties,
            plt_style: tables.plt_style,
            input_symbol: &input_symbol,
            functions: &functions,
            provisions: &provisions,
            islands: &islands,
            is_trial: !shrinker.is_settled,
        };
        let mut layout = Layout::new(config, &files, &mut file_layouts, inputs, &mut reports)?;
        timing::mark("lay out");

        let mut addresses_by_file: IdVec<ObjectIndex, _> = files
            .par_iter()
            .zip(&file_layouts)
            .timed()
            .map(|(&file, file_layout)| SectionAddresses::new(&layout, file, file_layout, cells))
            .collect();
        drop(files);
        icf::place(&analysis.liveness, &mut addresses_by_file);
        let Analysis { resolution, resolved_symbols, object_resolutions, liveness, .. } = &mut analysis;
        let symbols = resolved_symbols.par_iter_mut().enumerate();
        timing::divisible(|| {
            symbols.for_each(|(index, resolved)| {
                if let Some(SymbolRefId { object, symbol_ref }) = resolution.winner(SymbolId::new(index)) {
                    let file = ObjectView {
                        object: &resolution.objects[object],
                        object_resolution: &object_resolutions[object],
                        liveness: &liveness[object],
                        strings: &strings[object],
                    };
                    addresses_by_file[object]
                        .locate_winner(config, &layout, file, cells, symbol_ref, resolved);
                }
            })
        });
        layout.bases.global_pointer = shrinker.global_pointer(resolved_symbols).unwrap_or(0);
        let files = &analysis.views(&strings);
        let trial = TrialLayout {
            config,
            layout: &layout,
            resolution: &analysis.resolution,
            files,
            file_layouts: &file_layouts,
            addresses_by_file: &addresses_by_file,
            cells,
            resolved_symbols: &analysis.resolved_symbols,
        };
        if !shrinker.is_settled {
            shrinker.choose(&trial);
            shrinker.apply(&mut analysis, &mut file_layouts);
            timing::mark("shrink code");
            continue;
        }
        let has_grown = unwind_tables.plan(&trial)?;
        let mut shared_islands = Default::default();
        if !trial.plan_thunks(&mut islands, &mut shared_islands) && !has_grown {
            (layout.islands, layout.shared_islands) = (islands, shared_islands);
            break (layout, addresses_by_file, reports);
        }
        list_islands(config, files, &mut file_layouts, &mut islands);
        unwind_tables.resize(&mut file_layouts);
    };
    unwind_tables.store(&mut analysis);
    let find = |name: &str| analysis.resolved_of(key_of(name.as_bytes()));
    let program =
        ProgramInfo::new(config, &layout, properties, tables.dynamic.summary.clone(), find, &mut reports);
    // What is wrong besides may only follow from a layout that does not fit.
    diagnostics.add(if layout.failure.is_some() { Vec::new() } else { reports })?;
    timing::mark("place symbols");
    Ok(Link {
        analysis,
        strings,
        string_cells,
        file_layouts,
        tables,
        layout,
        addresses_by_file,
        program,
        gdb_index,
    })
}
