//! Finds the calls that cannot reach their destinations, and gives each a thunk within its reach.
//!
//! A direct branch has a limited reach, 128 MiB on AArch64 and 16 MiB on Cortex-M. A call to anything further goes to a *thunk*, a
//! few instructions that can jump anywhere. Thunks are gathered in *islands*, each after an input section of
//! code.
//!
//! Islands move the code after them, which can put more calls out of reach. So each round plans all thunks
//! afresh for the current addresses, and layout is repeated until they fit the room that the islands have.

use super::resolve::Resolution;
use crate::base::id::{ObjectIndex, OutputSectionIndex, SectionId, SymbolId, SymbolIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::config::LinkConfig;
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::stages::emit::render::ObjectWriter;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{FileLayout, ObjectView, SectionAddresses};
use crate::stages::layout::shared_islands::{FarCall, SharedIslands};
use crate::stages::layout::thunks::{Island, Islands, code_section};
use crate::stages::merge::StringCell;
use foldhash::HashSet;
use rayon::prelude::*;
use relink_elf as elf;
use relink_elf::arch::{Stubs, ThunkStyle};

/// A program with the addresses of the current round.
pub struct TrialLayout<'a> {
    pub config: &'a LinkConfig,
    pub layout: &'a Layout,
    pub resolution: &'a Resolution,
    pub files: &'a IdSlice<ObjectIndex, ObjectView<'a>>,
    pub file_layouts: &'a IdSlice<ObjectIndex, FileLayout>,
    pub addresses_by_file: &'a IdSlice<ObjectIndex, SectionAddresses>,
    pub cells: &'a [StringCell],
    pub resolved_symbols: &'a IdSlice<SymbolId, ResolvedSymbol>,
}

/// An input section of code, after which an island can go.
pub struct Host {
    pub output_section: OutputSectionIndex,
    pub start: u64,
    /// The end of its chunk, and so of its island.
    pub end: u64,
    pub id: SectionId,
}

struct HostedCall {
    host: usize,
    place: u64,
    destination: u64,
    reach: u64,
    /// The symbol that it names.
    name: &'static [u8],
}

impl TrialLayout<'_> {
    pub fn writer(&self, object_index: ObjectIndex) -> ObjectWriter<'_> {
        ObjectWriter {
            config: self.config,
            layout: self.layout,
            cells: self.cells,
            file: self.files[object_index],
            file_layout: &self.file_layouts[object_index],
            section_addresses: &self.addresses_by_file[object_index],
        }
    }

    /// Fills the islands, or for an output with reserves `shared`. Returns whether they have grown, so that layout has
    /// to be repeated.
    pub fn plan_thunks(&self, islands: &mut Islands, shared: &mut SharedIslands) -> bool {
        let Some(stubs) = self.config.arch.abi().stubs.as_ref().filter(|stubs| self.may_exceed(stubs.reach))
        else {
            return false;
        };
        let mut hosts: Vec<_> = self.files.par_indexes().flat_map_iter(|file| self.hosts(file)).collect();
        hosts.par_sort_unstable_by_key(|host| (host.output_section, host.start));
        let mut calls: Vec<_> =
            self.files.par_indexes().flat_map_iter(|file| self.far_calls(file, &hosts)).collect();
        calls.par_sort_by_key(|call| (call.host, call.place));
        if self.config.has_reserves && !self.config.arch.is_firmware() {
            let calls = calls.iter().map(|&HostedCall { host, place, destination, .. }| {
                (self.files[hosts[host].id.object].object.id, FarCall { place, destination })
            });
            return self.plan_shared_islands(stubs, &hosts, calls.collect(), islands, shared);
        }

        for host in &hosts {
            if let Some(island) = islands.get_mut(&host.id) {
                *island = Island {
                    lister: island.lister,
                    listed: island.listed,
                    is_last: island.is_last,
                    ..new_island(host, island.capacity)
                };
            }
        }
        let is_pure =
            |host: &&Host| self.files[host.id.object].object.has_flag(host.id.section, elf::SHF_PURE_CODE);
        let callers = calls.iter().map(|call| &hosts[call.host]);
        let execute_only: HashSet<_> = callers.filter(is_pure).map(|host| host.output_section).collect();
        for call in calls {
            let style = ThunkStyle {
                is_fixed: self.config.has_fixed_thunks(),
                is_execute_only: execute_only.contains(&hosts[call.host].output_section),
                attributes: &self.resolution.attributes,
            };
            self.add_thunk(stubs, &hosts, &call, style, islands);
        }
        let is_firmware = self.config.arch.is_firmware();
        for island in islands.values_mut().filter(|_| !is_firmware) {
            island.add_symbol(stubs.code_marker, elf::STT_NOTYPE, 0, 0);
            island.add_symbol(b"__range_thunks", elf::STT_FUNC, 0, island.code.len() as u64);
        }
        let mut has_grown = islands.values().any(|island| island.symbol_room() != island.listed);
        for island in islands.values_mut().filter(|island| island.code.len() as u64 > island.capacity) {
            // Some spare room makes a further round less likely.
            let size = island.code.len() as u64;
            island.capacity = size
                + (size / 16).next_multiple_of(stubs.instruction_size)
                    * u64::from(size > 256 && !is_firmware);
            has_grown = true;
        }
        has_grown
    }

    /// Whether any two addresses could be `reach` apart. If not, as in most programs, no call needs to be
    /// looked at.
    fn may_exceed(&self, reach: u64) -> bool {
        let loaded = self.layout.sections.iter().filter(|section| section.occupies_memory());
        let ends =
            loaded.flat_map(|section| [section.address, section.address.wrapping_add(section.capacity)]);
        let given = self.resolved_symbols.iter().filter(|resolved| {
            resolved.flags.intersects(SymbolFlags::ABSOLUTE | SymbolFlags::LINKER)
                && !resolved.needs.is_empty()
        });
        let (min, max) = ends
            .chain(given.map(|resolved| resolved.address))
            .fold((u64::MAX, 0), |(min, max), address| (min.min(address), max.max(address)));
        !self.config.parts.is_default || max.saturating_sub(min) >= reach
    }

    pub fn hosts(&self, file: ObjectIndex) -> impl Iterator<Item = Host> {
        self.file_layouts[file].chunks.iter().filter_map(move |chunk| {
            let section = code_section(self.files[file].object, chunk)?;
            self.layout.file_offset(chunk.part, chunk.offset)?;
            let start = self.layout.address(chunk.part, chunk.offset);
            let output_section = self.layout.part_extent(chunk.part).section?;
            Some(Host {
                output_section,
                start,
                end: start.wrapping_add(chunk.size),
                id: SectionId { object: file, section },
            })
        })
    }

    /// Fills `resolved_symbols` with what each of a file's symbols is in this layout.
    pub fn gather_symbols(
        &self,
        file: ObjectIndex,
        resolved_symbols: &mut IdVec<SymbolIndex, ResolvedSymbol>,
    ) {
        self.writer(file).gather_symbols(|symbol_id| self.resolved_symbols[symbol_id], resolved_symbols);
    }

    fn far_calls(&self, object_index: ObjectIndex, hosts: &[Host]) -> Vec<HostedCall> {
        let (layout, object, mut calls) = (self.layout, self.files[object_index].object, Vec::new());
        let resolved_of = |symbol_id| self.resolved_symbols[symbol_id];
        self.writer(object_index).for_each_far_call(
            resolved_of,
            |chunk, plan, FarCall { place, destination }| {
                let own = (layout.part_extent(chunk.part).section, layout.address(chunk.part, chunk.offset));
                let host = hosts.partition_point(|host| (Some(host.output_section), host.start) < own);
                let reach = self.config.arch.branch_reach(plan.expr.field).unwrap_or_default();
                calls.push(HostedCall {
                    host,
                    place,
                    destination,
                    reach,
                    name: object.symbol_or_section_name(plan.symbol),
                });
            },
        );
        calls
    }

    /// Makes sure that a thunk for `call` is within its reach. If none can be made, the relocation fails
    /// later with a range error.
    fn add_thunk(
        &self,
        stubs: &Stubs,
        hosts: &[Host],
        call: &HostedCall,
        style: ThunkStyle,
        islands: &mut Islands,
    ) {
        let id = self.island_near(stubs, hosts, call.host, (call.place, call.reach), islands);
        if islands[&id].thunks.contains_key(&call.destination) {
            return;
        }
        let destination = self.landing_pad(stubs, hosts, call.destination, islands);
        let island = islands.entry(id).or_default();
        let offset = island.code.len() as u64;
        let address = island.address.wrapping_add(offset);
        let Ok(code_size) = (stubs.write_thunk)(address, destination, style, &mut island.code) else {
            return;
        };
        island.thunks.insert(call.destination, address);
        // Firmware has few thunks, so each gets a name, which is the one that GNU ld gives.
        if self.config.arch.is_firmware() {
            let (name, size) = ([b"__", call.name, b"_veneer"].concat(), island.code.len() as u64 - offset);
            island.add_symbol(&name, elf::STT_FUNC, offset | self.config.arch.mode_bit(), size);
            island.add_symbol(stubs.code_marker, elf::STT_NOTYPE, offset, 0);
            if code_size < size {
                island.add_symbol(b"$d", elf::STT_NOTYPE, offset + code_size, 0);
            }
        }
    }

    /// Finds or makes an island for a branch in `hosts[at]`. It is in the same output section, because firmware
    /// may not have loaded the others yet. It is within half of the branch's reach, which leaves room for later
    /// growth.
    fn island_near(
        &self,
        stubs: &Stubs,
        hosts: &[Host],
        at: usize,
        (address, reach): (u64, u64),
        islands: &mut Islands,
    ) -> SectionId {
        let own = &hosts[at];
        let is_near = |other: u64| other.abs_diff(address) < reach / 2;
        let known = islands
            .iter()
            .find(|(_, island)| island.output_section == own.output_section && is_near(island.address));
        if let Some((&id, _)) = known {
            return id;
        }
        let previous = hosts[..at].last().filter(|previous| {
            previous.output_section == own.output_section
                && !is_near(own.end)
                && previous.end.abs_diff(address) < own.end.abs_diff(address)
        });
        let fellows = &hosts[at..hosts.partition_point(|host| host.output_section <= own.output_section)];
        let last = fellows.last().filter(|last| self.config.arch.is_firmware() && is_near(last.end));
        let host = last.or(previous).unwrap_or(own);
        islands.entry(host.id).or_insert_with(|| Island {
            address: host.end.next_multiple_of(stubs.instruction_size),
            is_last: last.is_some(),
            ..new_island(host, 0)
        });
        host.id
    }

    /// Where a thunk should jump to reach `destination`. With branch protection, an indirect branch must land
    /// on a landing pad instruction, which compilers omit from functions that are only called directly. Such
    /// a function gets a pad in a nearby island, followed by a direct jump to it.
    fn landing_pad(&self, stubs: &Stubs, hosts: &[Host], destination: u64, islands: &mut Islands) -> u64 {
        if !self.layout.bases.plt_style.has_landing_pads {
            return destination;
        }
        let mut sections = self.layout.sections.enumerated().filter(|(_, section)| {
            section.occupies_memory() && destination.wrapping_sub(section.address) < section.size
        });
        let unmarked = sections.find_map(|(index, _)| {
            let after =
                hosts.partition_point(|host| (host.output_section, host.start) <= (index, destination));
            let host = hosts[..after].last().filter(|host| host.output_section == index)?;
            let code = self.files[host.id.object].object.contents(host.id.section);
            let code = code.get((destination - host.start) as usize..).filter(|code| !code.is_empty())?;
            (!(stubs.has_landing_pad)(code)).then_some(after - 1)
        });
        let Some(host) = unmarked else { return destination };
        let id = self.island_near(stubs, hosts, host, (destination, stubs.reach), islands);
        let Island { address, code, landing_pads, .. } = islands.entry(id).or_default();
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
