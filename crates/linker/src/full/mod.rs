//! The full link: every stage, over every file, in parallel.

pub mod analysis;
pub mod cross_references;
pub mod gc;
pub mod icf;
pub mod lto;
pub mod postlink;
pub mod program;
pub mod range_thunks;
pub mod relocatable;
pub mod reports;
pub mod resolve;
pub mod resolve_only;
pub mod tables;
pub mod write;
pub mod writer;

use crate::base::id::NameId;
use crate::base::output::{PendingOutput, cannot_write};
use crate::base::parallel::in_order;
use crate::base::timing;
use crate::checks::{self, Subject};
use crate::config::Rules;
use crate::input::InputFile;
use crate::model::naming::key_of;
use crate::options::warnings::Diagnostics;
use crate::stages::layout::chunks::{Contributor, Placement, Share};
use crate::stages::layout::thunks::{Islands, list_islands};
use crate::stages::layout::{Demands, Layout};
use crate::stages::resolve::libraries::LibrarySummary;
use crate::stages::synthetic::Program;
use analysis::{Analysis, merge_strings};
use program::Link;
use range_thunks::Draft;
use rayon::prelude::*;
use relink_diagnostic::Result;
use resolve::Resolution;
use tables::Tables;

#[must_use]
pub enum Outcome {
    Published,
    /// Nothing has been written: [`lto::compile`] has to come first.
    NeedsPlugin,
}

/// A plain link, from the located inputs to the published output.
pub fn link(rules: &Rules, inputs: &[&'static InputFile], diagnostics: &mut Diagnostics) -> Result<Outcome> {
    if rules.settings.is_relocatable() {
        relocatable::check_request(rules, inputs)?;
    }
    let resolution = resolve::resolve(rules, inputs)?;
    if lto::is_needed(rules, &resolution) {
        return Ok(Outcome::NeedsPlugin);
    }
    if rules.settings.is_relocatable() {
        return relocatable::link(rules, resolution, diagnostics).map(|()| Outcome::Published);
    }
    let analysis = analyse(rules, resolution, diagnostics)?;
    let link = lay_out(rules, analysis, diagnostics)?;

    let path = rules.options.output_path();
    let output = PendingOutput::create_or_recycle(path).map_err(|cause| cannot_write(path, cause))?;
    write::emit(rules, &link, &output.file)?;
    postlink::finish(rules, Some(&link), &output.file)?;
    output.publish().map_err(|cause| cannot_write(path, cause))?;
    timing::mark("write");
    // The process is about to end, which frees it all at once.
    std::mem::forget(link);
    Ok(Outcome::Published)
}

/// The stages after resolution that do not depend on addresses.
pub fn analyse(rules: &Rules, resolution: Resolution, diagnostics: &mut Diagnostics) -> Result<Analysis> {
    let mut analysis = Analysis::new(rules, resolution);
    checks::run(rules, &analysis, diagnostics)?;
    diagnostics.add(reports::on_analysis(rules, &analysis)?)?;

    timing::mark("check symbols");
    diagnostics.add(icf::fold(rules, &mut analysis))?;
    postlink::prepare(rules, &mut analysis)?;
    Ok(analysis)
}

pub fn lay_out(rules: &Rules, mut analysis: Analysis, diagnostics: &mut Diagnostics) -> Result<Link> {
    let (strings, string_cells) = merge_strings(&analysis)?;
    timing::mark("merge strings");

    let traits = analysis.traits(rules);
    let needed: Vec<LibrarySummary> = analysis.needed_libraries(rules).into_iter().cloned().collect();
    let needed: Vec<_> = needed.iter().collect();
    let Analysis { resolution, targets, bindings, .. } = &mut analysis;
    let tables = Tables::new(rules, &resolution.objects, bindings, targets, &needed, &traits)?;
    let files = analysis.contributors(&strings);
    let orphans = &analysis.resolution.orphans;
    let mut shares = in_order(
        files.par_iter().map(|&file| Share::new(rules, orphans, file, |name| analysis.targets[name.index()])),
    )?;
    timing::mark("size pieces and tables");

    let known_symbols = analysis.script_inputs(rules, &files, &shares, &string_cells.values);
    let input_symbol = |name: &str| known_symbols.get(name).copied();
    let asked_for = rules.script_symbols.asked_for(|key| analysis.resolution.facts_of(key));
    let heads = tables.heads(rules, &analysis.targets, &shares);
    drop(files);
    let cells = &string_cells.values;
    let mut islands = Islands::new();
    // Only a program that needs range thunks goes round again.
    let (layout, placements, mut reports) = loop {
        let mut reports = Vec::new();
        let files = analysis.contributors(&strings);
        let demands = Demands {
            heads: heads.clone(),
            orphans: &analysis.resolution.orphans,
            traits: &traits,
            plt_style: tables.plt_style,
            input_symbol: &input_symbol,
            asked_for: &asked_for,
            islands: &islands,
        };
        let mut layout = Layout::new(rules, &files, &mut shares, demands, &mut reports)?;
        timing::mark("lay out");

        let mut placements: Vec<_> = files
            .par_iter()
            .zip(&shares)
            .map(|(&file, share)| Placement::new(&layout, file, share, cells))
            .collect();
        drop(files);
        icf::place(&analysis.marks, &mut placements);
        let Analysis { resolution, targets, bindings, marks, .. } = &mut analysis;
        targets.par_iter_mut().enumerate().for_each(|(name, target)| {
            if let Some((at, mention)) = resolution.winner(NameId(name as u32)) {
                let file = Contributor {
                    object: &resolution.objects[at],
                    binding: &bindings[at],
                    marks: &marks[at],
                    strings: &strings[at],
                };
                placements[at].locate_winner(rules, &layout, file, cells, mention, target);
            }
        });
        let files = &analysis.contributors(&strings);
        let draft = Draft {
            rules,
            layout: &layout,
            files,
            shares: &shares,
            placements: &placements,
            cells,
            targets: &analysis.targets,
        };
        if !draft.plan_thunks(&mut islands) {
            layout.islands = islands;
            break (layout, placements, reports);
        }
        list_islands(rules, files, &mut shares, &mut islands);
    };
    let find = |name: &str| analysis.target_of(key_of(name.as_bytes()));
    let program = Program::new(rules, &layout, traits, tables.dynamic.summary.clone(), find, &mut reports);
    diagnostics.add(reports)?;
    timing::mark("place symbols");
    let link = Link { analysis, strings, string_cells, shares, tables, layout, placements, program };
    diagnostics.add(cross_references::check(rules, &link))?;
    reports::on_layout(rules, &link)?;
    Ok(link)
}
