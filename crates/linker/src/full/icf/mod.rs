//! `--icf`: identical code folding.
//!
//! Two sections are identical if their bytes are, and their relocations refer to the same places or to
//! sections that are identical in turn. Calls form cycles, so this is solved by refinement: sections that
//! look alike start in one class, and a class is split for as long as its members refer to different classes.

pub mod candidates;
pub mod fingerprint;

use super::analysis::Analysis;
use super::reports;
use crate::base::id::{ObjectIndex, SectionId};
use crate::base::id_vec::IdSlice;
use crate::base::key::Key;
use crate::base::timing;
use crate::config::LinkConfig;
use crate::options::Icf;
use crate::stages::gc::Liveness;
use crate::stages::layout::chunks::SectionAddresses;
use candidates::Candidates;
use fingerprint::Fingerprints;
use rayon::prelude::*;
use relink_diagnostic::Diagnostic;
use std::fmt::Write as _;

/// Keeps one section of each class. The others cease to be live, and are listed in `Liveness::folded`.
pub fn fold(config: &LinkConfig, analysis: &mut Analysis, prints: bool) -> Vec<Diagnostic> {
    if config.settings.icf == Icf::None {
        return Vec::new();
    }
    let mut diagnostics = Vec::new();
    let candidates = Candidates::new(config, analysis, &mut diagnostics);
    timing::mark("find sections to fold");
    let fingerprints = Fingerprints::new(config, analysis, &candidates);
    timing::mark("hash sections");
    let classes = partition(&fingerprints);

    let mut text = String::new();
    let objects = &analysis.resolution.objects;
    for class in classes.chunk_by(|a, b| a.0 == b.0) {
        let members = class.iter().map(|&(_, member)| candidates.all[member as usize]);
        // The one that stays has to be aligned for all of them.
        let alignment = |id: &SectionId| objects[id.object].extent(id.section).1;
        let Some(kept) = members.clone().rev().max_by_key(alignment) else { continue };
        let mut report = |verb: &str, id: SectionId| {
            if prints {
                let object = &objects[id.object];
                let name = object.section_name(id.section).escape_ascii();
                _ = writeln!(text, "{verb} section {}:({name})", object.source);
            }
        };
        report("selected", kept);
        for member in members.filter(|&member| member != kept) {
            report("  removing identical", member);
            let liveness = &mut analysis.liveness[member.object];
            liveness.live[member.section] = false;
            liveness.folded.push((member.section, kept));
        }
    }
    analysis.liveness.par_iter_mut().for_each(|liveness| liveness.folded.sort_unstable());
    reports::print(&text);
    timing::mark("fold");
    diagnostics
}

/// Gives each folded section the address of the one that stayed.
pub fn place(
    liveness: &IdSlice<ObjectIndex, Liveness>,
    addresses_by_file: &mut IdSlice<ObjectIndex, SectionAddresses>,
) {
    for (object_index, liveness) in liveness.enumerated() {
        for &(section, kept) in &liveness.folded {
            if let Some(address) = addresses_by_file[kept.object].section(kept.section) {
                addresses_by_file[object_index].set_section(section, address);
            }
        }
    }
}

/// Returns a sorted pair for each candidate in a class of several: the first member of its class, and itself.
///
/// The hashes include ids that depend on thread timing, so the result must not follow their order.
fn partition(fingerprints: &Fingerprints) -> Vec<(u32, u32)> {
    let mut classes = vec![u32::MAX; fingerprints.hashes.len()];
    let mut keyed: Vec<([u64; 2], u32)> = fingerprints.hashes.iter().copied().zip(0..).collect();
    // Only these can still be split: their class has several members, and they refer to other candidates.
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
            seen.extend(fingerprints.edges(member).iter().map(|&successor| classes[successor as usize]));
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
