//! Finds what rules updates out, but shows only once the output is laid out.

use crate::config::LinkConfig;
use crate::full::link::Link;
use crate::incremental::reason::FullLinkReason;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::emit::relocate::Fixup;
use crate::stages::layout::segments;
use crate::stages::layout::thunks::has_fixed_veneers;

/// Why a link that was laid out with reserves has to be a plain one after all.
pub fn unsupported_feature(config: &LinkConfig, link: &Link) -> Option<FullLinkReason> {
    let layout = &link.layout;
    if !layout.islands.is_empty() || layout.shared_islands.falls_short {
        return Some(FullLinkReason::Thunks);
    }
    if has_fixed_veneers(config, layout, &link.analysis.resolution.objects, &link.file_layouts) {
        return Some(FullLinkReason::Veneers);
    }
    if crate::full::postlink::extended_indexes::are_needed(layout) {
        return Some(FullLinkReason::Unsupported("an output with over 65,279 sections".into()));
    }
    if !link.analysis.resolution.withdrawn_libraries.is_empty() {
        return Some(FullLinkReason::DroppedLibrary);
    }
    if link.analysis.resolution.has_joins {
        return Some(FullLinkReason::JoinedNames);
    }
    if !link.tables.named_ifuncs.is_empty() {
        return Some(FullLinkReason::IfuncAddress);
    }
    let hosts =
        SyntheticSection::ALL.iter().zip(&config.parts.hosts).filter(|&(&table, _)| layout.has(table));
    if hosts.filter_map(|(_, &host)| layout.section_of(host?)).any(|section| section.is_from_script) {
        return Some(FullLinkReason::Unsupported("a script that places one of the linker's tables".into()));
    }
    if segments::share_a_page(config, &layout.segments, &layout.sections) {
        return Some(FullLinkReason::NoRoomForReserves);
    }
    // Records hold offsets into sections, and strings' addresses, in 32 bits.
    let is_too_far =
        layout.sections.iter().any(|section| section.address.saturating_add(section.capacity) >> 32 != 0);
    (is_too_far || layout.file_size >= Fixup::MAX_OFFSET)
        .then(|| FullLinkReason::Unsupported("a section or an address past 4 GiB".into()))
}
