//! `--icf`: identical code folding.
//!
//! Two sections are the same if their bytes are, and their relocations lead to the same places or to
//! sections that are the same. Calls form cycles, so all sections that look alike start in one
//! class, and classes are split until no member's relocations disagree with its fellows'.

pub mod candidates;
pub mod fingerprint;

use super::analysis::Analysis;
use super::reports;
use crate::base::id::SectionId;
use crate::base::key::Key;
use crate::base::timing;
use crate::config::Rules;
use crate::options::Icf;
use crate::stages::gc::Marks;
use crate::stages::layout::chunks::Placement;
use candidates::Candidates;
use fingerprint::Fingerprints;
use rayon::prelude::*;
use relink_diagnostic::Diagnostic;
use std::fmt::Write as _;

/// Takes the sections that others can stand in for out of the live ones, into [`Marks::folded`].
pub fn fold(rules: &Rules, analysis: &mut Analysis) -> Vec<Diagnostic> {
    if rules.settings.icf == Icf::None {
        return Vec::new();
    }
    let mut diagnostics = Vec::new();
    let candidates = Candidates::new(rules, analysis, &mut diagnostics);
    timing::mark("find sections to fold");
    let fingerprints = Fingerprints::new(rules, analysis, &candidates);
    timing::mark("hash sections");
    let classes = partition(&fingerprints);

    let mut text = String::new();
    let objects = &analysis.resolution.objects;
    for class in classes.chunk_by(|a, b| a.0 == b.0) {
        let members = class.iter().map(|&(_, member)| candidates.all[member as usize]);
        // The one that stays has to be aligned for all of them.
        let alignment = |&(file, section): &SectionId| objects[file as usize].extent(section as usize).1;
        let Some(kept) = members.clone().rev().max_by_key(alignment) else { continue };
        let mut report = |verb: &str, (file, section): SectionId| {
            if rules.options.reports.icf_sections {
                let object = &objects[file as usize];
                let name = object.section_name(section as usize).escape_ascii();
                _ = writeln!(text, "{verb} section {}:({name})", object.source);
            }
        };
        report("selected", kept);
        for (file, section) in members.filter(|&member| member != kept) {
            report("  removing identical", (file, section));
            let marks = &mut analysis.marks[file as usize];
            marks.live[section as usize] = false;
            marks.folded.push((section, kept));
        }
    }
    analysis.marks.par_iter_mut().for_each(|marks| marks.folded.sort_unstable());
    reports::print(&text);
    timing::mark("fold");
    diagnostics
}

/// Gives each folded section the address of the one that stayed.
pub fn place(marks: &[Marks], placements: &mut [Placement]) {
    for (position, marks) in marks.iter().enumerate() {
        for &(section, (file, kept)) in &marks.folded {
            if let Some(address) = placements[file as usize].section(kept as usize) {
                placements[position].set_section(section as usize, address);
            }
        }
    }
}

/// The candidates that have a twin, each after the first member of its class. Sorted.
///
/// Hashes hold ids that depend on thread timing, so nothing may follow their order.
fn partition(fingerprints: &Fingerprints) -> Vec<(u32, u32)> {
    let mut classes = vec![u32::MAX; fingerprints.hashes.len()];
    let mut keyed: Vec<([u64; 2], u32)> = fingerprints.hashes.iter().copied().zip(0..).collect();
    // Only these can still be split: they have a twin, and lead to other candidates.
    let mut open = Vec::new();
    loop {
        keyed.par_sort_unstable();
        let mut has_split = false;
        open.clear();
        for class in keyed.chunk_by(|a, b| a.0 == b.0) {
            let first = class[0].1;
            for &(_, member) in class {
                has_split |= std::mem::replace(&mut classes[member as usize], first) != first;
            }
            if class.len() > 1 && !fingerprints.edges(first).is_empty() {
                open.extend(class.iter().map(|&(_, member)| member));
            }
        }
        if !has_split {
            break;
        }
        let key = |seen: &mut Vec<u32>, &member: &u32| {
            seen.clear();
            seen.extend(fingerprints.edges(member).iter().map(|&target| classes[target as usize]));
            (Key::of(bytemuck::cast_slice(seen)).with(classes[member as usize]), member)
        };
        open.par_iter().map_init(Vec::new, key).collect_into_vec(&mut keyed);
    }
    let followers = classes.into_iter().zip(0..).filter(|(first, member)| first != member);
    let mut members: Vec<_> =
        followers.flat_map(|(first, member)| [(first, first), (first, member)]).collect();
    members.par_sort_unstable();
    members.dedup();
    members
}
