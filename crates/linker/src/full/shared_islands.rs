//! Plans the islands of an output with reserves: see [`crate::stages::layout::shared_islands`].

use super::range_thunks::{Host, TrialLayout};
use crate::base::id::FileId;
use crate::stages::layout::shared_islands::{FarCall, SLOT_SIZE, SharedIsland, SharedIslands};
use crate::stages::layout::thunks::{Island, Islands};
use relink_elf as elf;
use relink_elf::arch::Stubs;

/// An island has room for a quarter more thunks than it starts with, and for this many besides.
const SPARE_SLOTS: u64 = 8192;

impl TrialLayout<'_> {
    /// Gives each call its thunk in `shared`. `gaps` are the rooms that layout leaves for the islands. Returns
    /// whether they have grown, so that layout has to be repeated.
    pub(super) fn plan_shared_islands(
        &self,
        stubs: &Stubs,
        hosts: &[Host],
        calls: Vec<(FileId, FarCall)>,
        gaps: &mut Islands,
        shared: &mut SharedIslands,
    ) -> bool {
        let layout = self.layout;
        if gaps.is_empty() && (!calls.is_empty() || self.code_span() >= stubs.reach) {
            let gap = Island { is_shared: true, capacity: SPARE_SLOTS * SLOT_SIZE, ..Island::default() };
            gaps.extend(self.choose_hosts(stubs, hosts).into_iter().map(|host| (host.id, gap.clone())));
            if !gaps.is_empty() {
                return true;
            }
        }
        let hosts: Vec<&Host> = hosts.iter().filter(|host| gaps.contains_key(&host.id)).collect();
        let islands = hosts.iter().map(|host| {
            let (address, section) =
                (host.end.next_multiple_of(SLOT_SIZE), &layout.sections[host.output_section]);
            SharedIsland {
                part: self.files[host.id.object].object.sections[host.id.section].part,
                address,
                file_offset: section.offset + (address - section.address),
                // Aligning the start takes up to one slot.
                slot_count: (gaps[&host.id].capacity / SLOT_SIZE - 1) as u32,
                fresh: 0,
                freed: Vec::new(),
            }
        });
        *shared = SharedIslands { islands: islands.collect(), ..SharedIslands::default() };
        shared.falls_short =
            !calls.iter().all(|&(_, call)| shared.count(stubs, layout, &|_| None, call, 1).is_some())
                || shared.thunks.values().any(|thunk| shared.render(self.config, layout, thunk).is_none());
        shared.calls = calls;
        let mut has_grown = false;
        for (host, island) in hosts.iter().zip(&shared.islands).filter(|_| !shared.falls_short) {
            let used = u64::from(island.fresh);
            if u64::from(island.slot_count) < used + used / 8 + SPARE_SLOTS / 2 {
                gaps.entry(host.id).or_default().capacity = (used + used / 4 + SPARE_SLOTS) * SLOT_SIZE;
                has_grown = true;
            }
        }
        if !has_grown {
            gaps.clear();
        }
        has_grown
    }

    /// How far apart two instructions can come to be.
    fn code_span(&self) -> u64 {
        let code = self.layout.sections.iter();
        let code = code.filter(|section| section.is_loaded() && section.attributes.has(elf::SHF_EXECINSTR));
        let ends = code.flat_map(|section| [section.address, section.address.wrapping_add(section.capacity)]);
        ends.clone().max().zip(ends.min()).map_or(0, |(max, min)| max - min)
    }

    /// The sections that islands follow: one for each half of a branch's reach, and the last, for the reserve.
    /// Only `.text` can have gaps.
    fn choose_hosts<'a>(&self, stubs: &Stubs, hosts: &'a [Host]) -> Vec<&'a Host> {
        let text = hosts.iter().filter(|host| {
            let section = &self.layout.sections[host.output_section];
            section.name == b".text" && !section.is_from_script
        });
        let mut chosen: Vec<&Host> = Vec::new();
        for host in text.clone() {
            if chosen.last().is_none_or(|last| host.end.abs_diff(last.end) >= stubs.reach / 2) {
                chosen.push(host);
            }
        }
        chosen.extend(text.last());
        chosen
    }
}
