//! A script's `MEMORY`: which region each section runs in and is loaded from, and whether it fits.

use super::Shape;
use crate::diagnostic::{Diagnostic, Error, Result};
use crate::elf;
use crate::script::{Environment, Location, MemoryRegion, OutputSection, RegionAttributes, align_up};

#[derive(Default)]
pub struct Regions {
    regions: Vec<Region>,
    /// How the last section outside any region was loaded.
    last_outside: Option<Load>,
}

pub struct Region {
    names: Vec<String>,
    accepted: RegionAttributes,
    rejected: RegionAttributes,
    origin: u64,
    length: u64,
    cursor: u64,
    last_load: Option<Load>,
    /// The first section that did not fit.
    overflow: Option<Vec<u8>>,
}

/// How full a region is.
#[derive(Clone, PartialEq, Eq)]
pub struct Usage {
    pub name: String,
    pub origin: u64,
    pub length: u64,
    pub used: u64,
}

#[derive(Clone, Copy)]
pub struct Load {
    pub address: u64,
    /// The load address less the address.
    shift: u64,
    region: Option<usize>,
}

fn has_any(attributes: RegionAttributes, shape: Shape) -> bool {
    attributes.allocated
        || attributes.read_only && !shape.has(elf::SHF_WRITE)
        || attributes.writable && shape.has(elf::SHF_WRITE)
        || attributes.executable && shape.has(elf::SHF_EXECINSTR)
        || attributes.initialized && shape.has_bytes()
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

    /// The region that a section runs in. One that has neither a region nor an address goes by its kind.
    pub fn choose(&self, section: &OutputSection, shape: Shape, is_placed: bool) -> Result<Option<usize>> {
        let by_kind = || {
            self.regions
                .iter()
                .position(|region| has_any(region.accepted, shape) && !has_any(region.rejected, shape))
        };
        Ok(self.named(&section.region, &section.location)?.or_else(|| by_kind().filter(|_| !is_placed)))
    }

    /// `alignment` is the script's own. That of the contents does not count, so that data can be copied from
    /// the symbol that ends the section before it.
    pub fn load_address(
        &self,
        section: &OutputSection,
        region: Option<usize>,
        address: u64,
        alignment: u64,
        given: Option<u64>,
        is_placed: bool,
    ) -> Result<Load> {
        let at = |load: u64, region| Load { address: load, shift: load.wrapping_sub(address), region };
        let previous = region.map_or(self.last_outside, |region| self.regions[region].last_load);
        Ok(match (given, self.named(&section.load_region, &section.location)?, previous) {
            (Some(load), ..) => at(load, None),
            // The padding before the section is the same where it is loaded as where it runs.
            (_, Some(from), _) if Some(from) != region && section.align_with_input => {
                let padding = region.map_or(0, |region| address.wrapping_sub(self.cursor(region)));
                at(self.cursor(from).wrapping_add(padding), Some(from))
            }
            (_, Some(from), _) if Some(from) != region => {
                at(align_up(self.cursor(from), alignment), Some(from))
            }
            // A section is loaded as far from where it runs as the one before it.
            (_, None, Some(previous)) if !is_placed => {
                at(address.wrapping_add(previous.shift), previous.region)
            }
            // Despite its manual, GNU ld does that for a given address too, if it is further on.
            (_, None, Some(previous @ Load { region: None, .. }))
                if region.is_none() && address >= previous.address.wrapping_sub(previous.shift) =>
            {
                at(address.wrapping_add(previous.shift), None)
            }
            _ => at(address, None),
        })
    }

    /// Records that a section of `size` bytes ends at `end`.
    pub fn fill(
        &mut self,
        region: Option<usize>,
        load: Load,
        name: &[u8],
        size: u64,
        end: u64,
        has_bytes: bool,
    ) {
        match region {
            Some(region) => self.regions[region].last_load = Some(load),
            None => self.last_outside = Some(load),
        }
        let loaded =
            load.region.filter(|_| has_bytes).map(|region| (region, load.address.wrapping_add(size)));
        for (region, end) in region.map(|region| (region, end)).into_iter().chain(loaded) {
            let region = &mut self.regions[region];
            region.cursor = end;
            if size > 0
                && (end.wrapping_sub(size) < region.origin || end.wrapping_sub(region.origin) > region.length)
            {
                region.overflow.get_or_insert_with(|| name.to_vec());
            }
        }
    }

    pub fn usage(&self) -> Vec<Usage> {
        let usage = |&Region { ref names, origin, length, cursor, .. }| Usage {
            name: names[0].clone(),
            origin,
            length,
            used: cursor.saturating_sub(origin),
        };
        self.regions.iter().map(usage).collect()
    }

    pub fn check(&self) -> Result<()> {
        let overflows = self.regions.iter().filter_map(|region| {
            let (section, name) = (region.overflow.as_ref()?.escape_ascii(), &region.names[0]);
            let excess = region.cursor.saturating_sub(region.origin).saturating_sub(region.length);
            let detail = if excess > 0 {
                format!("it overflowed by {excess} bytes")
            } else {
                "it lies outside".to_owned()
            };
            Some(Diagnostic::error(format!("section {section} will not fit in region {name}: {detail}")))
        });
        let overflows: Vec<_> = overflows.collect();
        if overflows.is_empty() { Ok(()) } else { Err(overflows.into()) }
    }
}
