//! Makes room for the code that the linker adds after an input section: veneers and thunks.
//!
//! A veneer holds one instruction that would set off a processor erratum in its original place. A thunk
//! carries a call further than a branch can reach. Both make the section's chunk longer, so they are in no
//! synthetic section, and no script has to place them:
//!
//! ```text
//! the section | a jump over the rest | veneers | thunks
//! ```
//!
//! In firmware the thunks follow an output section's last code if that is within reach, and then need no jump.
//! Most erratum sites never get a veneer: they depend on the address, so the section is moved a little.

use super::Layout;
use super::chunks::{Chunk, FileLayout, ObjectView};
use super::reserve::Policy;
use crate::base::id::{FileId, ObjectIndex, OutputSectionIndex, SectionId, SectionIndex, SymbolIndex};
use crate::base::id_vec::IdSlice;
use crate::config::LinkConfig;
use crate::model::object::{Object, SymbolSection};
use crate::model::synthetic_section::SyntheticSection;
use foldhash::HashMap;
use rayon::prelude::*;
use relink_elf::arch::Stubs;
use relink_elf::arch::expr::PAGE_SIZE;
use relink_elf::{self as elf, LE};

/// The thunks after one section.
#[derive(Clone, Default)]
pub struct Island {
    pub output_section: OutputSectionIndex,
    /// The file among whose local symbols the island's symbols are listed, if any.
    pub lister: Option<FileId>,
    /// How many symbols, and bytes of their names, layout has allowed for.
    pub listed: (u64, u64),
    pub symbols: Vec<IslandSymbol>,
    /// No code follows it in its output section, so there is no jump over it.
    pub is_last: bool,
    /// It only asks for a gap after the chunk: see [`super::shared_islands`].
    pub is_shared: bool,
    /// The room that it was given, which never shrinks, and where that starts.
    pub capacity: u64,
    pub address: u64,
    pub code: Vec<u8>,
    /// The address of the thunk for each destination.
    pub thunks: HashMap<u64, u64>,
    /// The same for landing pads, through which a thunk's indirect branch enters code that does not accept
    /// one.
    pub landing_pads: HashMap<u64, u64>,
}

/// A local symbol for disassemblers and profilers.
#[derive(Clone)]
pub struct IslandSymbol {
    pub name: Vec<u8>,
    pub kind: u8,
    /// From the start of the island.
    pub offset: u64,
    pub size: u64,
}

/// By the section that each follows. There is about one for each 64 MiB of code.
pub type Islands = std::collections::BTreeMap<SectionId, Island>;

/// The input section of a chunk, if it is loaded code.
#[inline]
pub fn code_section(object: &Object, chunk: &Chunk) -> Option<SectionIndex> {
    let section = chunk.plain_section()?;
    (object.has_flag(section, elf::SHF_EXECINSTR)
        && object.has_flag(section, elf::SHF_ALLOC)
        && !object.contents(section).is_empty())
    .then_some(section)
}

/// The offsets of the instructions that need veneers if the section is at `address`.
pub fn erratum_sites(
    config: &LinkConfig,
    object: &Object,
    section: SectionIndex,
    address: u64,
) -> Vec<usize> {
    let mut offsets = Vec::new();
    config.arch.find_erratum_sites(&config.settings.cpu, object.contents(section), address, |offset| {
        offsets.push(offset)
    });
    if offsets.is_empty() {
        return offsets;
    }
    let marker = |index: SymbolIndex| {
        let is_data = (object.symbol_section(index) == SymbolSection::Section(section))
            .then(|| config.arch.data_marker(object.symbol_name(index)))??;
        Some((object.symbols[index].st_value.get(LE) as usize, is_data))
    };
    let mut markers: Vec<_> = object.local_symbols().indexes().skip(1).filter_map(marker).collect();
    markers.sort_by_key(|&(start, _)| start);
    // Mapping symbols (`$x`, `$d`) tell code from data. Data must never be rewritten, so a site is left alone
    // unless one marks it as code.
    offsets.retain(|&offset| {
        let before = &markers[..markers.partition_point(|&(start, _)| start <= offset)];
        before.last().is_some_and(|&(_, is_data)| !is_data)
    });
    offsets
}

/// The first address from `address` on, in steps of `step`, at which no erratum that depends on the
/// address affects the code.
#[inline]
pub fn safe_address(config: &LinkConfig, code: &[u8], address: u64, step: u64) -> Option<u64> {
    (0..PAGE_SIZE)
        .step_by(step as usize)
        .map(|shift| address.wrapping_add(shift))
        .find(|&address| is_safe_at(config, code, address))
}

#[inline]
pub fn is_safe_at(config: &LinkConfig, code: &[u8], address: u64) -> bool {
    let mut is_safe = true;
    let settings = config.arch.without_fixed_errata(&config.settings.cpu);
    config.arch.find_erratum_sites(&settings, code, address, |_| is_safe = false);
    is_safe
}

/// Whether a section outside a heap has a veneer. An update cannot give it room, since it cannot choose its address.
/// Only for an output with reserves, where nothing else makes a chunk longer than its section.
pub fn has_fixed_veneers(
    config: &LinkConfig,
    layout: &Layout,
    objects: &[Object],
    file_layouts: &IdSlice<ObjectIndex, FileLayout>,
) -> bool {
    let is_longer = |object: &Object, chunk: &Chunk| {
        layout.part_extent(chunk.part).reserve.policy != Policy::Heap
            && code_section(object, chunk)
                .is_some_and(|section| chunk.size > object.contents(section).len() as u64)
    };
    config.arch.has_errata(&config.settings.cpu)
        && objects
            .par_iter()
            .zip(file_layouts)
            .any(|(object, file_layout)| file_layout.chunks.iter().any(|chunk| is_longer(object, chunk)))
}

/// Lengthens the chunks of code that an update places in a heap by the veneers that they will need there. It puts a
/// chunk at a safe address if there is one, and otherwise anywhere.
pub fn add_veneer_room(config: &LinkConfig, layout: &Layout, object: &Object, chunks: &mut [Chunk]) {
    let Some(stubs) =
        config.arch.abi().stubs.as_ref().filter(|_| config.arch.has_errata(&config.settings.cpu))
    else {
        return;
    };
    for chunk in chunks {
        let reserve = layout.part_extent(chunk.part).reserve;
        let Some(section) = code_section(object, chunk).filter(|_| reserve.policy == Policy::Heap) else {
            continue;
        };
        let step = chunk.alignment().max(reserve.granule);
        let count = |address| erratum_sites(config, object, section, address).len() as u64;
        let veneers = match safe_address(config, object.contents(section), 0, step) {
            Some(address) => count(address),
            None => (0..PAGE_SIZE).step_by(step as usize).map(count).max().unwrap_or(0),
        };
        if veneers > 0 {
            chunk.size = stubs.first_veneer(chunk.size) + veneers * stubs.veneer_size();
        }
    }
}

/// Makes room for the islands' symbols, with the local symbols of the files that they follow.
pub fn list_islands(
    config: &LinkConfig,
    files: &IdSlice<ObjectIndex, ObjectView>,
    file_layouts: &mut IdSlice<ObjectIndex, FileLayout>,
    islands: &mut Islands,
) {
    for (&SectionId { object: file, .. }, island) in islands {
        let (new, old) = (island.symbol_room(), island.listed);
        island.listed = new;
        if file_layouts[file].table(SyntheticSection::LocalSymbols).is_none() {
            continue;
        }
        island.lister = Some(files[file].object.id);
        let symbol_size = config.arch.encoding().symbol_size();
        for chunk in &mut file_layouts[file].chunks {
            chunk.size = match SyntheticSection::of(chunk.part) {
                Some(SyntheticSection::LocalSymbols) => {
                    chunk.size + new.0 * symbol_size - old.0 * symbol_size
                }
                Some(SyntheticSection::Strtab) => chunk.size + new.1 - old.1,
                _ => chunk.size,
            };
        }
    }
}

impl Island {
    pub fn add_symbol(&mut self, name: &[u8], kind: u8, offset: u64, size: u64) {
        self.symbols.push(IslandSymbol { name: name.to_vec(), kind, offset, size });
    }

    /// What [`Island::listed`] has to be.
    pub fn symbol_room(&self) -> (u64, u64) {
        (self.symbols.len() as u64, self.symbols.iter().map(|symbol| symbol.name.len() as u64 + 1).sum())
    }
}

/// Gives chunks of code the addresses and sizes that errata and thunks call for.
#[derive(Clone, Copy)]
pub struct ThunkSizer<'a> {
    config: &'a LinkConfig,
    stubs: &'a Stubs,
    files: &'a IdSlice<ObjectIndex, ObjectView<'a>>,
    islands: &'a Islands,
}

impl<'a> ThunkSizer<'a> {
    /// `None` if every chunk can stay as it is.
    pub fn new(
        config: &'a LinkConfig,
        files: &'a IdSlice<ObjectIndex, ObjectView<'a>>,
        islands: &'a Islands,
    ) -> Option<Self> {
        let stubs = config.arch.abi().stubs.as_ref()?;
        (config.arch.has_errata(&config.settings.cpu) || !islands.is_empty()).then_some(Self {
            config,
            stubs,
            files,
            islands,
        })
    }

    /// The room that a shared island takes after a chunk.
    pub fn gap_after(&self, file: ObjectIndex, chunk: &Chunk) -> u64 {
        let island =
            chunk.plain_section().and_then(|section| self.islands.get(&SectionId { object: file, section }));
        island.filter(|island| island.is_shared).map_or(0, |island| island.capacity)
    }

    /// Sets the chunk's size and returns its address. With a `granule`, it may move up from `address` in such
    /// steps to avoid an erratum.
    pub fn fit(&self, file: ObjectIndex, chunk: &mut Chunk, mut address: u64, granule: Option<u64>) -> u64 {
        let Self { config, stubs, .. } = *self;
        let object = self.files[file].object;
        let Some(section) = code_section(object, chunk) else { return address };
        let code = object.contents(section);
        let mut veneers = erratum_sites(config, object, section, address).len();
        if let Some(granule) = granule.filter(|_| veneers > 0) {
            let step = chunk.alignment().max(granule).max(stubs.instruction_size);
            address = safe_address(config, code, address, step).unwrap_or(address);
            veneers = erratum_sites(config, object, section, address).len();
        }
        let island =
            self.islands.get(&SectionId { object: file, section }).filter(|island| !island.is_shared);
        let size = code.len() as u64;
        // Thumb code need not start at a multiple of the thunks' alignment.
        let misalignment = if veneers == 0 { address % stubs.instruction_size } else { 0 };
        chunk.size = match veneers as u64 * stubs.veneer_size() + island.map_or(0, |island| island.capacity) {
            0 => size,
            extra => {
                let spared =
                    if island.is_some_and(|island| island.is_last) { stubs.instruction_size } else { 0 };
                stubs.first_veneer(misalignment + size) - misalignment - spared + extra
            }
        };
        address
    }
}
