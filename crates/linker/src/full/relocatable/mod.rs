//! `-r`: joins objects into one that can be linked again.
//!
//! Symbols are resolved and COMDAT groups chosen as in any link. But nothing gets an address, so there is no
//! layout, no table for the dynamic linker, and relocations are renumbered instead of applied.

pub mod alignment;
mod map;
mod relocations;
pub mod script;
pub mod sections;
mod sframe;
mod split;
pub mod symbols;
pub mod write;

use super::analysis::Analysis;
use super::resolve::Resolution;
use super::{gc, postlink, reports};
use crate::base::output::{self, PendingOutput};
use crate::base::timing;
use crate::checks;
use crate::config::LinkConfig;
use crate::input::{Format, InputFile};
use crate::model::properties::ObjectProperties;
use crate::options::Icf;
use crate::options::warnings::Warnings;
use crate::stages::gc::Liveness;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use sections::Sections;
use std::mem::ManuallyDrop;
use symbols::Symbols;

/// The output, ready to be written.
struct Joined<'a> {
    config: &'a LinkConfig,
    analysis: &'a Analysis,
    properties: ObjectProperties,
    sections: Sections<'a>,
    symbols: Symbols,
}

pub fn link(config: &LinkConfig, resolution: Resolution, diagnostics: &mut Warnings) -> Result<()> {
    let analysis = &*Box::leak(Box::new(analyse(config, resolution)));
    checks::run(config, analysis, diagnostics)?;
    diagnostics.add(reports::on_analysis(config, analysis)?)?;
    timing::mark("resolve");

    let properties = analysis.properties(config);
    let sections = Sections::new(config, analysis, &properties)?;
    alignment::check(config, analysis, &sections)?;
    timing::mark("join sections");
    let symbols = Symbols::new(config, analysis, &sections)?;
    timing::mark("number symbols");
    // The process is about to end, which frees it all at once.
    let joined = ManuallyDrop::new(Joined { config, analysis, properties, sections, symbols });
    reports::on_partial_link(config, analysis, || joined.map())?;
    let cannot_write = |cause| output::cannot_write(config.options.output_path(), cause);
    let output = PendingOutput::create(config.options.output_path(), false).map_err(cannot_write)?;
    joined.write(&output.file)?;
    postlink::finish(config, None, &output.file)?;
    timing::mark("write");
    output.publish().map_err(cannot_write)
}

pub fn check_request(config: &LinkConfig, inputs: &[&'static InputFile]) -> Result<()> {
    let settings = config.settings;
    let needing_addresses = [
        ("--icf", settings.icf != Icf::None),
        ("--gdb-index", config.has_gdb_index),
        ("--oformat binary, ihex or srec", settings.image_format.is_some()),
        ("-z nosectionheader", settings.no_section_headers),
        ("--symbol-ordering-file", config.symbol_order.is_some()),
    ];
    if let Some((option, _)) = needing_addresses.iter().find(|(_, is_given)| *is_given) {
        return Err(Error::new(format!("-r and {option} cannot be used together")));
    }
    let has_roots = config.given_entry().is_some()
        || settings.gc_keep_exported
        || !settings.undefined.is_empty()
        || !settings.require_defined.is_empty();
    if settings.gc_sections && !has_roots {
        return Err(Error::new("-r with --gc-sections would keep nothing")
            .with_hint("name what to keep with -e, -u or --gc-keep-exported"));
    }
    match inputs.iter().find(|input| input.format == Format::Shared) {
        Some(library) => Err(Error::in_file(&library.path, "-r cannot take in a shared library")),
        None => Ok(()),
    }
}

/// Relocations are scanned only for `--gc-sections`. Whether they are valid is for the final link to say.
fn analyse(config: &LinkConfig, resolution: Resolution) -> Analysis {
    let resolved_symbols = resolution.resolved_symbols(config);
    let object_resolutions = resolution.object_resolutions(&resolved_symbols);
    let liveness = if config.settings.gc_sections {
        gc::mark(config, &resolution, &resolved_symbols, &object_resolutions)
    } else {
        let keep_all = |object: &crate::model::object::Object| {
            let mut liveness = Liveness::default();
            liveness.live = object.sections.iter().map(|section| section.kind.is_copied()).collect();
            liveness
        };
        resolution.objects.par_iter().map(keep_all).collect()
    };
    Analysis { resolution, resolved_symbols, object_resolutions, liveness, libraries: Vec::new() }
}
