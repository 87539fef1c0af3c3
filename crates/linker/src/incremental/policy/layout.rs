//! What rules updates out, but shows only once the output is laid out.

use crate::config::Rules;
use crate::full::program::Link;
use crate::incremental::reason::Reason;
use crate::model::synthetic_section::Table;
use crate::stages::emit::relocate::Site;
use crate::stages::layout::segments;
use crate::stages::layout::thunks::has_veneers;
use rayon::prelude::*;

/// Why a link that was laid out for updates cannot have any after all.
pub fn obstacle(rules: &Rules, link: &Link) -> Option<Reason> {
    let layout = &link.layout;
    if !layout.islands.is_empty() {
        return Some(Reason::Thunks);
    }
    if has_veneers(rules, &link.analysis.resolution.objects, &link.shares) {
        return Some(Reason::Veneers);
    }
    if crate::full::postlink::extended_indexes::are_needed(layout) {
        return Some(Reason::Obstacle("an output with over 65,279 sections".into()));
    }
    let hosts = Table::ALL.iter().zip(&rules.parts.hosts).filter(|&(&table, _)| layout.has(table));
    if hosts.filter_map(|(_, &host)| layout.section_of(host?)).any(|section| section.is_from_script) {
        return Some(Reason::Obstacle("a script that places one of the linker's tables".into()));
    }
    if segments::share_a_page(rules, &layout.segments, &layout.sections) {
        return Some(Reason::NoRoomForReserves);
    }
    // Records hold offsets into sections, and strings' addresses, in 32 bits.
    let is_too_far =
        layout.sections.iter().any(|section| section.address.saturating_add(section.capacity) >> 32 != 0);
    (is_too_far || layout.file_size >= Site::MOST_OFFSET)
        .then(|| Reason::Obstacle("a section or an address past 4 GiB".into()))
}
