//! `--enable-non-contiguous-regions`: a section that does not fit in its memory region moves on to the next output
//! section that matches it.
//!
//! What fits depends on thunks and on shrunken code, and those depend on where the sections are. So the program is
//! laid out on trial, as often as it takes. Sections only ever move on, so that ends.

use super::analysis::Analysis;
use super::link::Link;
use super::resolve::Resolution;
use super::{icf, place};
use crate::base::id::{FileId, PartId, SectionIndex, SymbolRefIndex};
use crate::checks;
use crate::config::LinkConfig;
use crate::options::warnings::Warnings;
use crate::stages::layout::chunks::{ChunkKind, common_section_name};
use crate::stages::layout::regions::Usage;
use relink_diagnostic::{Diagnostic, Result};
use relink_script::Statement;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Movable {
    Section(SectionIndex),
    Common(SymbolRefIndex),
}

/// A chunk in a region, and the part that it could move to.
struct Candidate {
    what: (FileId, Movable),
    /// The address of its output section.
    from: u64,
    to: PartId,
    /// Where it ends, counted from the region's origin.
    end: u64,
    size: u64,
}

type Moves = BTreeMap<(FileId, Movable), PartId>;

/// Gives the sections of `resolution` the parts in which they fit, and returns the warnings. `resolve` makes another
/// resolution like it. A section that fits nowhere stays in its last match, and the link then reports the overflow.
pub fn settle(
    config: &LinkConfig,
    resolution: &mut Resolution,
    resolve: impl Fn() -> Result<Resolution>,
) -> Result<Vec<Diagnostic>> {
    let mut moves = Moves::new();
    loop {
        let mut trial = resolve()?;
        apply(&moves, &mut trial);
        // The real link reports any error.
        let Ok(link) = try_out(config, trial) else { break };
        let mut further = link.layout.regions.iter().map(|region| overflow(config, &link, region));
        let Some(further) = further.find(|further| !further.is_empty()) else { break };
        moves.extend(further.into_iter().map(|candidate| (candidate.what, candidate.to)));
    }
    apply(&moves, resolution);
    let warned = moves.iter().filter(|_| config.settings.warn_non_contiguous_regions);
    Ok(warned.filter_map(|(&what, &part)| warning(config, resolution, what, part)).collect())
}

fn try_out(config: &LinkConfig, resolution: Resolution) -> Result<Link> {
    let (mut analysis, mut ignored) = (Analysis::new(config, resolution), Warnings::new(config.options));
    checks::run(config, &analysis, &mut ignored)?;
    icf::fold(config, &mut analysis, false);
    place(config, analysis, &mut ignored)
}

fn apply(moves: &Moves, resolution: &mut Resolution) {
    for (&(file, movable), &part) in moves {
        let object = resolution.object_indexes[file].expect("every trial loads the same files");
        match movable {
            Movable::Section(section) => resolution.objects[object].sections[section].part = part,
            Movable::Common(symbol_ref) => {
                _ = resolution.orphans.moved_commons.insert((file, symbol_ref), part)
            }
        }
    }
}

/// What has to leave a region next.
fn overflow(config: &LinkConfig, link: &Link, region: &Usage) -> Vec<Candidate> {
    let mut excess = region.used.saturating_sub(region.length);
    if excess == 0 {
        return Vec::new();
    }
    let mut candidates = candidates(config, link, region);
    // The first section that does not fit takes the rest of its output section along, which keeps their order.
    if let Some(first) = candidates.iter().position(|candidate| candidate.end > region.length) {
        let output = candidates[first].from;
        return candidates.drain(first..).filter(|candidate| candidate.from == output).collect();
    }
    // What does not fit has nowhere else to go, so the sections before it make room.
    let makes_room = |candidate: &Candidate| {
        let rest = excess.saturating_sub(candidate.size);
        std::mem::replace(&mut excess, rest) > 0
    };
    candidates.into_iter().rev().take_while(makes_room).collect()
}

/// In the order of their addresses.
fn candidates(config: &LinkConfig, link: &Link, region: &Usage) -> Vec<Candidate> {
    let layout = &link.layout;
    let mut all = Vec::new();
    for (index, file_layout) in link.file_layouts.enumerated() {
        let file = link.view(index);
        let object = file.object;
        all.extend(file_layout.chunks.iter().filter_map(|chunk| {
            let output = layout.part_extent(chunk.part).section?;
            let member = region.members.iter().find(|member| member.section == output)?;
            let (movable, name) = match (chunk.section(file.strings), chunk.kind) {
                (Some(section), _) => (Movable::Section(section), object.section_name(section)),
                (None, ChunkKind::CommonOrCopy(symbol_ref)) if object.library.is_none() => {
                    let flags =
                        link.analysis.resolved_symbols[object.symbol_refs[symbol_ref].symbol_id].flags;
                    (Movable::Common(symbol_ref), common_section_name(flags).as_bytes())
                }
                _ => return None,
            };
            let flags = chunk.attributes(file, config.arch.encoding()).flags;
            let to = config.parts.next_match(chunk.part, name, flags, &object.source)?;
            let output = &layout.sections[output];
            let start = if member.runs_here { output.address } else { output.load_address };
            let end = start.wrapping_sub(region.origin).wrapping_add(chunk.offset).wrapping_add(chunk.size);
            Some(Candidate { what: (object.id, movable), from: start, to, end, size: chunk.size })
        }));
    }
    all.sort_by_key(|candidate| candidate.end);
    all
}

fn warning(
    config: &LinkConfig,
    resolution: &Resolution,
    what: (FileId, Movable),
    part: PartId,
) -> Option<Diagnostic> {
    let object = &resolution.objects[resolution.object_indexes[what.0]?];
    let moved = match what.1 {
        Movable::Section(section) => format!("section {}", object.section_name(section).escape_ascii()),
        Movable::Common(symbol_ref) => {
            format!("common symbol {}", config.show(object.symbol_ref_name(symbol_ref)))
        }
    };
    let Statement::Section(output) = &config.parts.statements[config.parts.description(part)?.statement]
    else {
        return None;
    };
    Some(Diagnostic::warning(format!(
        "{}: {moved} does not fit in its first match, and goes in {}",
        object.source, output.name
    )))
}
