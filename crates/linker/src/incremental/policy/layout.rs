//! Finds what rules updates out, but shows only once the output is laid out.

use crate::base::id::PartId;
use crate::config::LinkConfig;
use crate::full::link::Link;
use crate::incremental::reason::FullLinkReason;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::emit::relocate::Fixup;
use crate::stages::layout::reserve::Policy;
use crate::stages::layout::thunks::has_fixed_veneers;
use crate::stages::layout::{PartExtent, segments};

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
    // Fillers of debug info are 32-bit DWARF, and records hold positions in the linker's tables in 32 bits.
    let is_too_large = |(part, extent): (PartId, &PartExtent)| match extent.reserve.policy {
        Policy::Units => extent.end >= u64::from(u32::MAX),
        _ => SyntheticSection::of(part).is_some() && extent.limit > u64::from(u32::MAX),
    };
    (layout.part_extents.enumerated().any(is_too_large) || layout.file_size >= Fixup::MAX_OFFSET).then(|| {
        FullLinkReason::Unsupported("a debug section or table past 4 GiB, or a file past 1 TiB,".into())
    })
}
