//! `-r`: joins objects into one that can be linked again.
//!
//! Names are resolved and COMDAT groups chosen as in any link. But nothing gets an address, so there
//! is no layout, no table for the dynamic linker, and relocations are renumbered instead of applied.

pub mod relocations;
pub mod script;
pub mod sections;
pub mod symbols;
pub mod write;

use super::analysis::Analysis;
use super::resolve::Resolution;
use super::{gc, postlink, reports, resolve};
use crate::base::output::{self, PendingOutput};
use crate::base::timing;
use crate::checks;
use crate::checks::{Subject, symbols as symbol_checks};
use crate::config::Rules;
use crate::input::{Format, InputFile};
use crate::model::properties::Traits;
use crate::options::Icf;
use crate::options::warnings::Diagnostics;
use crate::stages::gc::Marks;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use sections::Sections;
use std::mem::ManuallyDrop;
use symbols::Symbols;

/// The output, ready to be written.
struct Joined<'a> {
    rules: &'a Rules,
    analysis: &'a Analysis,
    traits: Traits,
    sections: Sections<'a>,
    symbols: Symbols,
}

pub fn link(rules: &Rules, resolution: Resolution, diagnostics: &mut Diagnostics) -> Result<()> {
    let analysis = &*Box::leak(Box::new(analyse(rules, resolution)));
    checks::run(rules, analysis, diagnostics)?;
    diagnostics.add(reports::on_analysis(rules, analysis)?)?;
    timing::mark("resolve");

    let traits = analysis.traits(rules);
    let sections = Sections::new(rules, analysis, &traits)?;
    timing::mark("join sections");
    let symbols = Symbols::new(rules, analysis, &sections)?;
    timing::mark("number symbols");
    // The process is about to end, which frees it all at once.
    let joined = ManuallyDrop::new(Joined { rules, analysis, traits, sections, symbols });
    let cannot_write = |cause| output::cannot_write(rules.options.output_path(), cause);
    let output = PendingOutput::create(rules.options.output_path(), false).map_err(cannot_write)?;
    joined.write(&output.file)?;
    postlink::finish(rules, None, &output.file)?;
    timing::mark("write");
    output.publish().map_err(cannot_write)
}

pub fn check_request(rules: &Rules, inputs: &[&'static InputFile]) -> Result<()> {
    let settings = rules.settings;
    let reports = &rules.options.reports;
    let needing_addresses = [
        ("--icf", settings.icf != Icf::None),
        ("--gdb-index", settings.gdb_index),
        ("--oformat binary", settings.binary_output),
        ("-Map", reports.map.is_some()),
        ("--print-memory-usage", reports.memory_usage),
        ("--symbol-ordering-file", rules.symbol_order.is_some()),
    ];
    if let Some((option, _)) = needing_addresses.iter().find(|(_, is_given)| *is_given) {
        return Err(Error::new(format!("-r and {option} cannot be used together")));
    }
    let has_roots = rules.given_entry().is_some()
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

/// Relocations are read only if there is garbage to collect: the final link judges them.
fn analyse(rules: &Rules, resolution: Resolution) -> Analysis {
    let targets = resolution.targets(rules);
    let bindings = resolution.bindings(&targets);
    let marks = if rules.settings.gc_sections {
        gc::mark(rules, &resolution, &targets, &bindings)
    } else {
        let keep_all = |object: &crate::model::object::Object| {
            let mut marks = Marks::default();
            marks.live = object.sections.iter().map(|section| section.kind.is_copied()).collect();
            marks
        };
        resolution.objects.par_iter().map(keep_all).collect()
    };
    Analysis { resolution, targets, bindings, marks, libraries: Vec::new() }
}
