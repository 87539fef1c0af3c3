//! Finds the calls that cannot reach their destinations, and gives each a thunk within its reach.
//!
//! Thunks move the code after them, which can put more calls out of reach. So each round plans them
//! all afresh for the current addresses, and layout is repeated until they fit the room that they have.

use crate::config::Rules;
use crate::model::symbol::{Class, Target};
use crate::stages::emit::render::Renderer;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{Contributor, Placement, Share};
use crate::stages::layout::thunks::{Island, Islands, code_section};
use crate::stages::merge::StringCell;
use rayon::prelude::*;
use relink_elf::arch::Stubs;

/// A program with a first or a further guess at its addresses.
pub struct Draft<'a> {
    pub rules: &'a Rules,
    pub layout: &'a Layout,
    pub files: &'a [Contributor<'a>],
    pub shares: &'a [Share],
    pub placements: &'a [Placement],
    pub cells: &'a [StringCell],
    /// By name.
    pub targets: &'a [Target],
}

/// A placed section of code.
struct Host {
    output_section: u32,
    start: u64,
    /// The end of its piece, and so of its island.
    end: u64,
    /// Its file's position, and its index there.
    key: (usize, usize),
}

struct FarCall {
    host: usize,
    place: u64,
    destination: u64,
}

impl Draft<'_> {
    /// Fills the islands. Returns whether they have grown, so that layout has to be repeated.
    pub fn plan_thunks(&self, islands: &mut Islands) -> bool {
        let Some(stubs) = self.rules.arch.abi().stubs.as_ref().filter(|stubs| self.may_exceed(stubs.reach))
        else {
            return false;
        };
        let mut hosts: Vec<_> =
            (0..self.files.len()).into_par_iter().flat_map_iter(|at| self.hosts(at)).collect();
        hosts.par_sort_unstable_by_key(|host| (host.output_section, host.start));
        let mut calls: Vec<_> =
            (0..self.files.len()).into_par_iter().flat_map_iter(|at| self.far_calls(at, &hosts)).collect();
        calls.par_sort_by_key(|call| (call.host, call.place));

        for host in &hosts {
            if let Some(island) = islands.get_mut(&host.key) {
                *island = Island { lister: island.lister, ..new_island(host, island.capacity) };
            }
        }
        for call in calls {
            self.add_thunk(stubs, &hosts, &call, islands);
        }
        let mut has_grown = false;
        for island in islands.values_mut().filter(|island| island.code.len() as u64 > island.capacity) {
            // The spare room saves rounds.
            let size = island.code.len() as u64;
            island.capacity =
                size + (size / 16).next_multiple_of(stubs.instruction_size) * u64::from(size > 256);
            has_grown = true;
        }
        has_grown
    }

    /// Whether two addresses could be this far apart. Most programs are spared the search.
    fn may_exceed(&self, reach: u64) -> bool {
        let loaded = self.layout.sections.iter().filter(|section| section.occupies_memory());
        let ends =
            loaded.flat_map(|section| [section.address, section.address.wrapping_add(section.capacity)]);
        let given = self.targets.iter().filter(|target| {
            target.class.intersects(Class::ABSOLUTE | Class::LINKER) && !target.needs.is_empty()
        });
        let (least, most) = ends
            .chain(given.map(|target| target.address))
            .fold((u64::MAX, 0), |(least, most), address| (least.min(address), most.max(address)));
        !self.rules.parts.is_default || most.saturating_sub(least) >= reach
    }

    fn hosts(&self, file: usize) -> impl Iterator<Item = Host> {
        self.shares[file].pieces.iter().filter_map(move |piece| {
            let section = code_section(self.files[file].object, piece)?;
            self.layout.file_offset(piece.part, piece.offset)?;
            let start = self.layout.address(piece.part, piece.offset);
            let output_section = self.layout.place(piece.part).section?;
            Some(Host { output_section, start, end: start.wrapping_add(piece.size), key: (file, section) })
        })
    }

    fn far_calls(&self, position: usize, hosts: &[Host]) -> Vec<FarCall> {
        let Self { rules, layout, cells, .. } = *self;
        let (file, share, placement) =
            (self.files[position], &self.shares[position], &self.placements[position]);
        let (mut targets, mut calls) = (Vec::new(), Vec::new());
        Renderer { rules, layout, cells, file, share, placement }
            .gather_targets(|name| self.targets[name.index()], &mut targets);
        for own in self.hosts(position) {
            let host = hosts
                .partition_point(|host| (host.output_section, host.start) < (own.output_section, own.start));
            file.object.subject(own.key.1).for_each_plan(rules.mode, &file.binding.classes, |_, plan| {
                let Ok(plan) = plan else { return };
                let Some(reach) = rules.arch.branch_reach(plan.formula.field) else { return };
                let place = own.start.wrapping_add(plan.offset as u64);
                let distance = layout.anchors.value(plan.formula, &targets[plan.symbol], plan.addend, place);
                if distance.wrapping_add(reach) >= 2 * reach {
                    calls.push(FarCall { host, place, destination: place.wrapping_add(distance) });
                }
            });
        }
        calls
    }

    /// A call that is left without one is reported when it is rendered.
    fn add_thunk(&self, stubs: &Stubs, hosts: &[Host], call: &FarCall, islands: &mut Islands) {
        if island_near(stubs, hosts, call.host, call.place, islands).thunks.contains_key(&call.destination) {
            return;
        }
        let destination = self.landing_pad(stubs, hosts, call.destination, islands);
        let island = island_near(stubs, hosts, call.host, call.place, islands);
        let address = island.address.wrapping_add(island.code.len() as u64);
        let is_fixed = !self.rules.mode.is_position_independent && !self.rules.settings.cpu.relative_thunks;
        if (stubs.write_thunk)(address, destination, is_fixed, &mut island.code).is_ok() {
            island.thunks.insert(call.destination, address);
        }
    }

    /// Where a thunk's indirect branch may land. Compilers leave the mark off functions that they only
    /// call directly, so those get one nearby, with a jump after it.
    fn landing_pad(&self, stubs: &Stubs, hosts: &[Host], destination: u64, islands: &mut Islands) -> u64 {
        if !self.layout.anchors.plt_style.has_landing_pads {
            return destination;
        }
        let mut sections = (0..).zip(&self.layout.sections).filter(|(_, section)| {
            section.occupies_memory() && destination.wrapping_sub(section.address) < section.size
        });
        let unmarked = sections.find_map(|(index, _)| {
            let after =
                hosts.partition_point(|host| (host.output_section, host.start) <= (index, destination));
            let host = hosts[..after].last().filter(|host| host.output_section == index)?;
            let code = self.files[host.key.0].object.contents(host.key.1);
            let code = code.get((destination - host.start) as usize..).filter(|code| !code.is_empty())?;
            (!(stubs.has_landing_pad)(code)).then_some(after - 1)
        });
        let Some(host) = unmarked else { return destination };
        let Island { address, code, landing_pads, .. } =
            island_near(stubs, hosts, host, destination, islands);
        *landing_pads.entry(destination).or_insert_with(|| {
            let pad = address.wrapping_add(code.len() as u64);
            let mut jump = vec![0; stubs.instruction_size as usize];
            let distance = destination.wrapping_sub(pad).wrapping_sub(stubs.landing_pad.len() as u64);
            if (stubs.write_jump)(distance, &mut jump).is_err() {
                return destination;
            }
            code.extend(stubs.landing_pad.iter().chain(&jump));
            pad
        })
    }
}

fn new_island(host: &Host, capacity: u64) -> Island {
    let address = host.end.wrapping_sub(capacity);
    Island { output_section: host.output_section, capacity, address, ..Island::default() }
}

/// An island for an address in `hosts[at]`. It is in the same output section, because firmware may not
/// have loaded the others yet, and within half of a branch's reach, which leaves it room to grow.
fn island_near<'a>(
    stubs: &Stubs,
    hosts: &[Host],
    at: usize,
    address: u64,
    islands: &'a mut Islands,
) -> &'a mut Island {
    let own = &hosts[at];
    let is_near = |other: u64| other.abs_diff(address) < stubs.reach / 2;
    let known = islands
        .iter()
        .find(|(_, island)| island.output_section == own.output_section && is_near(island.address));
    if let Some((&key, _)) = known {
        return islands.get_mut(&key).expect("it was just found");
    }
    let previous = hosts[..at].last().filter(|previous| {
        previous.output_section == own.output_section
            && !is_near(own.end)
            && previous.end.abs_diff(address) < own.end.abs_diff(address)
    });
    let host = previous.unwrap_or(own);
    islands.entry(host.key).or_insert_with(|| Island {
        address: host.end.next_multiple_of(stubs.instruction_size),
        ..new_island(host, 0)
    })
}
