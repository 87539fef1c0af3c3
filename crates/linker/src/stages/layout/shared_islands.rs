//! The range thunks of an output with reserves.
//!
//! A plain link's islands are part of the chunks that they follow, and are planned for the final addresses. In an
//! updatable output any chunk may move, so its islands belong to no file. They are gaps in `.text`, spread so that
//! all code can reach one, with slots to spare. A far call goes through the thunk for its destination in the
//! island nearest to it, and a thunk is erased when its last call has gone.

use super::Layout;
use crate::base::id::{FileId, PartId};
use crate::config::LinkConfig;
use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use relink_elf::arch::expr::Field;
use relink_elf::arch::{Arch, Stubs, ThunkStyle};
use serde::{Deserialize, Serialize};

/// Any thunk fits, and none starts at the end of a page, where it could set off an erratum.
pub const SLOT_SIZE: u64 = 32;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SharedIslands {
    /// In the order of their addresses.
    pub islands: Vec<SharedIsland>,
    /// A call was found that no island can serve.
    #[serde(skip)]
    pub falls_short: bool,
    /// After a full link all thunks, and in an update those that it has met.
    #[serde(skip)]
    pub thunks: HashMap<ThunkId, Thunk>,
    /// Only after a full link.
    #[serde(skip)]
    pub calls: Vec<(FileId, FarCall)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SharedIsland {
    pub part: PartId,
    pub address: u64,
    pub file_offset: u64,
    pub slot_count: u32,
    /// The slots from this one on have never been used.
    pub fresh: u32,
    pub freed: Vec<u32>,
}

/// A branch that cannot reach its destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct FarCall {
    pub place: u64,
    pub destination: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct ThunkId {
    destination: u64,
    island: u32,
    /// One for a landing pad and a direct jump, by which thunks enter code under branch protection. They always go
    /// through one, since an edit may take a function's own away.
    is_landing_pad: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Thunk {
    pub id: ThunkId,
    pub slot: u32,
    /// How many calls go through it.
    pub uses: u32,
}

/// Finds a thunk that an earlier link made.
pub type Earlier<'a> = &'a dyn Fn(ThunkId) -> Option<Thunk>;

impl FarCall {
    /// `None` unless the field is a branch that may go through a thunk, and `distance` is beyond its reach.
    #[inline]
    pub fn of(arch: Arch, field: Field, place: u64, distance: u64) -> Option<Self> {
        let (reach, stubs) = (arch.branch_reach(field)?, arch.abi().stubs.as_ref()?);
        let is_far = arch.wrap(distance).wrapping_add(reach) >= 2 * reach;
        let destination = arch.wrap(place.wrapping_add(distance).wrapping_add(stubs.pc_bias));
        (is_far && distance.is_multiple_of(arch.field_alignment(field)))
            .then_some(Self { place, destination })
    }
}

impl SharedIsland {
    pub fn size(&self) -> u64 {
        u64::from(self.slot_count) * SLOT_SIZE
    }
}

impl SharedIslands {
    /// The nearest island, if all of it is within a branch's reach.
    fn island_for(&self, stubs: &Stubs, address: u64) -> Option<u32> {
        let after = self.islands.partition_point(|island| island.address < address);
        let distance = |&index: &usize| {
            let island = &self.islands[index];
            address.abs_diff(island.address).max(address.abs_diff(island.address + island.size()))
        };
        let nearest = (after.saturating_sub(1)..self.islands.len().min(after + 1)).min_by_key(distance)?;
        (distance(&nearest) < stubs.reach).then_some(nearest as u32)
    }

    fn id(&self, stubs: &Stubs, near: u64, destination: u64, is_landing_pad: bool) -> Option<ThunkId> {
        Some(ThunkId {
            destination,
            island: self.island_for(stubs, near)?,
            is_landing_pad: is_landing_pad.into(),
        })
    }

    fn landing_pad(&self, stubs: &Stubs, layout: &Layout, destination: u64) -> Option<ThunkId> {
        self.id(stubs, destination, destination, true).filter(|_| layout.bases.plt_style.has_landing_pads)
    }

    fn address(&self, thunk: &Thunk) -> u64 {
        self.islands[thunk.id.island as usize].address + u64::from(thunk.slot) * SLOT_SIZE
    }

    pub fn file_offset(&self, thunk: &Thunk) -> u64 {
        self.islands[thunk.id.island as usize].file_offset + u64::from(thunk.slot) * SLOT_SIZE
    }

    /// The address of the thunk of a call that has been counted.
    pub fn thunk_for(&self, stubs: &Stubs, call: FarCall) -> Option<u64> {
        Some(self.address(self.thunks.get(&self.id(stubs, call.place, call.destination, false)?)?))
    }

    /// Counts a call in or out, and gives it a thunk if it has none. `None` if no island is within its reach. An
    /// island may be left [`Self::is_overfull`].
    pub fn count(
        &mut self,
        stubs: &Stubs,
        layout: &Layout,
        earlier: Earlier,
        call: FarCall,
        change: i32,
    ) -> Option<()> {
        let own = self.id(stubs, call.place, call.destination, false)?;
        for id in self.landing_pad(stubs, layout, call.destination).into_iter().chain([own]) {
            let island = &mut self.islands[id.island as usize];
            let thunk = self.thunks.entry(id).or_insert_with(|| {
                earlier(id).unwrap_or_else(|| {
                    let slot = island.freed.pop().unwrap_or(island.fresh);
                    island.fresh = island.fresh.max(slot + 1);
                    Thunk { id, slot, uses: 0 }
                })
            });
            thunk.uses = thunk.uses.strict_add_signed(change);
        }
        Some(())
    }

    pub fn is_overfull(&self) -> bool {
        self.islands.iter().any(|island| island.fresh > island.slot_count)
    }

    /// Frees the slots of the thunks that have lost their last call.
    pub fn free_unused(&mut self) {
        let mut unused: Vec<_> = self.thunks.values().filter(|thunk| thunk.uses == 0).collect();
        unused.sort_unstable_by_key(|thunk| thunk.slot);
        unused.into_iter().for_each(|thunk| self.islands[thunk.id.island as usize].freed.push(thunk.slot));
    }

    /// The bytes of a thunk's slot, which are zeros if it has no use. `None` if even a thunk cannot go so far.
    pub fn render(&self, config: &LinkConfig, layout: &Layout, thunk: &Thunk) -> Option<Vec<u8>> {
        let (stubs, mut code) = (config.arch.abi().stubs.as_ref()?, Vec::with_capacity(SLOT_SIZE as usize));
        let (address, destination) = (self.address(thunk), thunk.id.destination);
        if thunk.uses > 0 && thunk.id.is_landing_pad != 0 {
            let jump = stubs.landing_pad.len();
            code.extend(stubs.landing_pad);
            code.resize(jump + stubs.instruction_size as usize, 0);
            (stubs.write_jump)(destination.wrapping_sub(address + jump as u64), &mut code[jump..]).ok()?;
        } else if thunk.uses > 0 {
            let pad =
                self.landing_pad(stubs, layout, destination).map(|pad| self.address(&self.thunks[&pad]));
            let is_fixed = config.has_fixed_thunks();
            let style = ThunkStyle { is_fixed, is_execute_only: false, attributes: &Default::default() };
            (stubs.write_thunk)(address, pad.unwrap_or(destination), style, &mut code).ok()?;
        }
        code.resize(SLOT_SIZE as usize, 0);
        Some(code)
    }

    /// The used slots of each island with their file offset, if `thunks` has all thunks.
    pub fn render_all(&self, config: &LinkConfig, layout: &Layout) -> Vec<(u64, Vec<u8>)> {
        let zeros = |island: &SharedIsland| vec![0; island.fresh as usize * SLOT_SIZE as usize];
        let mut all: Vec<_> = self.islands.iter().map(|island| (island.file_offset, zeros(island))).collect();
        for thunk in self.thunks.values() {
            let code = self.render(config, layout, thunk).unwrap_or_default();
            all[thunk.id.island as usize].1[thunk.slot as usize * SLOT_SIZE as usize..][..code.len()]
                .copy_from_slice(&code);
        }
        all.retain(|(_, bytes)| !bytes.is_empty());
        all
    }
}
