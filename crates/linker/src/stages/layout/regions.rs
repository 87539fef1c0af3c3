//! Tracks a script's `MEMORY` regions: where each section runs (its VMA), where it is loaded (its LMA), and
//! whether it fits.

use crate::base::id::OutputSectionIndex;
use crate::model::attributes::SectionAttributes;
use relink_diagnostic::{Diagnostic, Error, Result};
use relink_elf as elf;
use relink_script::{Environment, Location, MemoryRegion, OutputSection, RegionAttributes, align_up};

#[derive(Default)]
pub struct Regions {
    regions: Vec<Region>,
    /// Like [`Region::last_load`], for the sections outside any region.
    last_outside: Option<Load>,
    /// The load address of the previous section, even an empty one.
    previous: Option<Load>,
}

pub struct Region {
    names: Vec<String>,
    accepted: RegionAttributes,
    rejected: RegionAttributes,
    origin: u64,
    length: u64,
    cursor: u64,
    /// The load address of the last section in this region that had no `AT>` region.
    last_load: Option<Load>,
    /// The first section that did not fit.
    overflow: Option<Vec<u8>>,
    members: Vec<Member>,
}

/// How full a region is.
#[derive(Clone, PartialEq, Eq)]
pub struct Usage {
    pub name: String,
    pub origin: u64,
    pub length: u64,
    pub used: u64,
    /// Whether it has attributes, and `w` is not among them.
    pub is_read_only: bool,
    pub members: Vec<Member>,
    /// The first section that did not fit.
    overflow: Option<Vec<u8>>,
}

/// A section that takes room in a region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Member {
    pub section: OutputSectionIndex,
    /// False if the region only holds the bytes that are copied to where it runs.
    pub runs_here: bool,
    /// Whether the script gives it an `AT`.
    pub has_given_load: bool,
}

/// A section's run-time address, and how it was chosen.
#[derive(Clone, Copy)]
pub struct Start {
    pub region: Option<usize>,
    pub address: u64,
    pub is_given: bool,
    /// Its size in the pass before.
    pub size: u64,
    /// How far the address was moved to meet `alignment`.
    pub padding: u64,
    pub alignment: u64,
    /// The script's own `ALIGN`.
    pub asked_alignment: u64,
}

/// A section's load address, and the region that it is in.
#[derive(Clone, Copy)]
pub struct Load {
    pub address: u64,
    region: Option<usize>,
    pub start: Start,
}

fn has_any(region: RegionAttributes, attributes: SectionAttributes) -> bool {
    region.allocated
        || region.read_only && !attributes.has(elf::SHF_WRITE)
        || region.writable && attributes.has(elf::SHF_WRITE)
        || region.executable && attributes.has(elf::SHF_EXECINSTR)
        || region.initialized && attributes.has_bytes()
}

impl Region {
    pub fn evaluate(region: &MemoryRegion, environment: &mut dyn Environment) -> Result<Self> {
        let origin = region.origin.evaluate(environment, &region.location)?.address;
        Ok(Self {
            names: vec![region.name.clone()],
            accepted: region.accepted,
            rejected: region.rejected,
            origin,
            length: region.length.evaluate(environment, &region.location)?.address,
            cursor: origin,
            last_load: None,
            overflow: None,
            members: Vec::new(),
        })
    }
}

impl Regions {
    pub fn add(&mut self, region: Region) {
        self.regions.push(region);
    }

    pub fn add_alias(&mut self, alias: &str, name: &str) -> Result<()> {
        let region = self
            .find(name)
            .ok_or_else(|| Error::new(format!("REGION_ALIAS: undefined memory region: {name}")))?;
        self.regions[region].names.push(alias.to_owned());
        Ok(())
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.regions.iter().position(|region| region.names.iter().any(|other| other == name))
    }

    fn named(&self, name: &Option<String>, location: &Location) -> Result<Option<usize>> {
        let find = |name: &String| {
            self.find(name).ok_or_else(|| location.error(format!("undefined memory region: {name}")))
        };
        name.as_ref().map(find).transpose()
    }

    pub fn extent(&self, name: &str) -> Option<(u64, u64)> {
        self.find(name).map(|index| (self.regions[index].origin, self.regions[index].length))
    }

    pub fn cursor(&self, region: usize) -> u64 {
        self.regions[region].cursor
    }

    /// The region that a section runs in. If the script gives it no address and no region, that is its `AT>`
    /// region, or else the first whose attributes, such as `(rx)`, accept it.
    pub fn choose(
        &self,
        section: &OutputSection,
        kind: Option<SectionAttributes>,
        is_placed: bool,
    ) -> Result<Option<usize>> {
        let named = self.named(&section.region, &section.location)?;
        if named.is_some() || is_placed {
            return Ok(named);
        }
        let by_kind = kind.and_then(|attributes| {
            self.regions.iter().position(|region| {
                has_any(region.accepted, attributes) && !has_any(region.rejected, attributes)
            })
        });
        Ok(self.named(&section.load_region, &section.location)?.or(by_kind))
    }

    /// Chooses a section's load address, by what GNU ld does, which differs from its manual. `given` is the
    /// value of `AT()`.
    pub fn load(
        &self,
        section: &OutputSection,
        is_allocated: bool,
        start: Start,
        given: Option<u64>,
    ) -> Result<Load> {
        // A section that runs in the same region as the previous one inherits that one's `AT>` region.
        let inherited = self
            .previous
            .filter(|previous| section.region.is_some() && previous.start.region == start.region)
            .and_then(|previous| previous.region)
            .filter(|_| section.joins_overlay || !start.is_given && given.is_none());
        let region = self.named(&section.load_region, &section.location)?.or(inherited);
        let last = start.region.map_or(self.last_outside, |region| self.regions[region].last_load);
        let address = match (given, region, last) {
            (Some(address), ..) => address,
            (_, Some(from), _) if section.align_with_input => self.cursor(from).wrapping_add(start.padding),
            (_, Some(from), _) if Some(from) == start.region => align_up(self.cursor(from), start.alignment),
            // The input sections' alignment is ignored, since start-up code copies `.data` from a symbol at
            // the end of the previous section.
            (_, Some(from), _) => align_up(self.cursor(from), start.asked_alignment),
            // Keep the last section's distance between load and run-time address, unless `.` has moved back
            // before that section.
            (_, None, Some(last))
                if is_allocated
                    && (start.size == 0 || start.address.saturating_add(start.size) > last.start.address) =>
            {
                let shift = last.address.wrapping_sub(last.start.address);
                align_up(start.address.wrapping_add(shift), start.alignment)
            }
            _ => start.address,
        };
        Ok(Load { address, region, start })
    }

    /// Records a section that takes no room.
    pub fn pass_over(&mut self, load: Load) {
        self.previous = Some(load);
    }

    /// Makes later sections keep the distance between the load and run-time addresses of this one, of `size` bytes.
    pub fn keep_load_offset(&mut self, load: Load, size: u64) {
        let last =
            load.start.region.map_or(&mut self.last_outside, |region| &mut self.regions[region].last_load);
        let is_onward =
            last.map_or(load.address != load.start.address, |last| load.start.address >= last.start.address);
        if load.region.is_none() && (size > 0 || is_onward) {
            *last = Some(load);
        }
    }

    /// Records that a section takes `size` bytes.
    pub fn fill(
        &mut self,
        load: Load,
        section: &OutputSection,
        (index, name): (OutputSectionIndex, &[u8]),
        size: u64,
        attributes: SectionAttributes,
    ) {
        self.previous = Some(load);
        let running = load.start.region;
        // `ALIGN_WITH_INPUT` keeps the two regions in step, so that one copy can fill several sections.
        let is_stored = attributes.has_bytes() || section.align_with_input;
        let loaded = load.region.filter(|&region| is_stored && Some(region) != running);
        let has_given_load = section.load_region.is_some() || section.load_address.is_some();
        for (region, start, runs_here) in [(running, load.start.address, true), (loaded, load.address, false)]
        {
            let Some(region) = region.map(|region| &mut self.regions[region]) else { continue };
            region.members.extend((size > 0).then_some(Member { section: index, runs_here, has_given_load }));
            let end = start.wrapping_add(size);
            // An overlay ends with its largest member.
            region.cursor = if section.joins_overlay { region.cursor.max(end) } else { end };
            if size > 0 && (start < region.origin || end.wrapping_sub(region.origin) > region.length) {
                region.overflow.get_or_insert_with(|| name.to_vec());
            }
        }
    }

    pub fn usage(self) -> Vec<Usage> {
        let usage = |Region { mut names, accepted, origin, length, cursor, members, overflow, .. }| Usage {
            name: names.swap_remove(0),
            origin,
            length,
            used: cursor.saturating_sub(origin),
            is_read_only: (accepted.read_only || accepted.executable) && !accepted.writable,
            members,
            overflow,
        };
        self.regions.into_iter().map(usage).collect()
    }
}

impl Usage {
    /// `None` if all its sections fit.
    pub fn error(&self) -> Option<Diagnostic> {
        let (section, name) = (self.overflow.as_ref()?.escape_ascii(), &self.name);
        let detail = match self.used.saturating_sub(self.length) {
            0 => "it lies outside".to_owned(),
            excess => format!("it overflowed by {excess} bytes"),
        };
        Some(Diagnostic::error(format!("section {section} will not fit in region {name}: {detail}")))
    }
}
