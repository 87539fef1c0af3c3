//! Gives every chunk, output section and segment its address and its offset in the file.
//!
//! The steps are: gather the chunks by part ([`contents`]), order the output sections ([`output_order`]), run
//! the script's statements ([`addresses`]), and group the sections into [`segments`]. The default layout is a
//! script like any other.

pub mod addresses;
pub mod array_order;
pub mod chunks;
pub mod contents;
pub mod filler_abbreviations;
pub mod linker_symbols;
pub mod listing;
pub mod offset_map;
pub mod ordering;
pub mod orphan_placement;
pub mod output_order;
pub mod recipe;
pub mod regions;
pub mod reserve;
pub mod sections;
pub mod segments;
pub mod shared_islands;
pub mod thunks;

pub use sections::{OutputSection, PartExtent};

use super::reloc::value::BaseAddresses;
use crate::base::id::{ObjectIndex, OutputSectionIndex, PartId};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::config::LinkConfig;
use crate::config::linker_symbols::BuiltinSymbol;
use crate::config::script_symbols::Provisions;
use crate::model::properties::ObjectProperties;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::orphans::Orphans;
use addresses::{Addresses, Assigner, FillBytes, InputSymbol};
use chunks::{FileLayout, ObjectView};
use output_order::Step;
use recipe::Recipe;
use relink_diagnostic::{Diagnostic, Error, Result};
use relink_elf as elf;
use relink_elf::arch::PltStyle;
use relink_elf::encoding::Class;
use relink_script::Value;
use segments::Segment;
use serde::{Deserialize, Serialize};
use thunks::{Islands, ThunkSizer};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    pub sections: IdVec<OutputSectionIndex, OutputSection>,
    pub part_extents: IdVec<PartId, PartExtent>,
    pub segments: Vec<Segment>,
    /// The symbols that scripts assign, each with its address and its section. Sorted by name.
    pub script_symbols: Vec<(String, u64, Option<OutputSectionIndex>)>,
    #[serde(skip)]
    pub fills: Vec<FillBytes>,
    #[serde(skip)]
    pub islands: Islands,
    pub shared_islands: shared_islands::SharedIslands,
    #[serde(skip)]
    pub regions: Vec<regions::Usage>,
    /// Why the link must fail, once its reports are written: a region overflowed, or an assertion does not hold.
    #[serde(skip)]
    pub failure: Option<Error>,
    /// The sections' indexes, sorted by name.
    #[serde(skip)]
    by_name: std::sync::OnceLock<Vec<OutputSectionIndex>>,
    /// What an update needs to run the scripts again. Only for an output that has both scripts and reserves.
    pub recipe: Option<Recipe>,
    /// The output sections that start with an `SHF_LINK_ORDER` section, each with the part of the one that it describes.
    pub link_order: Vec<(OutputSectionIndex, PartId)>,
    pub bases: BaseAddresses,
    /// The address of the file header.
    pub base: u64,
    pub section_headers_offset: u64,
    pub file_size: u64,
}

/// What layout needs to know of the link besides its chunks.
pub struct LayoutInputs<'a> {
    /// The size of each synthetic section that the output has, not counting the files' chunks in it.
    pub own_sizes: Vec<(SyntheticSection, u64)>,
    pub orphans: &'a Orphans,
    pub properties: &'a ObjectProperties,
    pub plt_style: PltStyle,
    pub islands: &'a Islands,
    pub input_symbol: &'a dyn Fn(&str) -> Option<InputSymbol>,
    /// See [`Assigner::functions`].
    pub functions: &'a foldhash::HashSet<&'a str>,
    /// Code is still shrinking, so it need not fit yet, and only the addresses are wanted.
    pub is_trial: bool,
    pub provisions: &'a Provisions<'a>,
}

impl Layout {
    /// Also sets the offset of every chunk in `file_layouts`.
    pub fn new(
        config: &LinkConfig,
        files: &IdSlice<ObjectIndex, ObjectView>,
        file_layouts: &mut IdSlice<ObjectIndex, FileLayout>,
        inputs: LayoutInputs,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let encoding = config.arch.encoding();
        /// The first guess at the number of segments, which is right for most programs. TLS adds one.
        const USUAL_SEGMENTS: usize = 13;
        let mut contents = contents::gather(config, inputs.orphans, files, file_layouts, &inputs.own_sizes)?;
        let names = &mut contents[SyntheticSection::Shstrtab.part()];
        (names.has_bytes, names.attributes) = (true, Some(SyntheticSection::Shstrtab.attributes(encoding)));
        let orphans = output_order::orphans(&config.parts, inputs.orphans, files, file_layouts, &contents);
        let steps = output_order::order_sections(config, &orphans, &mut contents, diagnostics);
        ordering::Orderer { config, files, file_layouts, steps: &steps }.apply(&mut contents, diagnostics);
        let link_order = ordering::linked_parts(&steps, &contents, files, file_layouts);
        let named = steps.iter().filter_map(Step::section).filter(|section| section.attributes.is_some());
        contents[SyntheticSection::Shstrtab.part()].own_size =
            1 + named.map(|section| section.name.len() as u64 + 1).sum::<u64>();

        let has_tls = contents
            .iter()
            .any(|part| part.attributes.is_some_and(|attributes| attributes.has(elf::SHF_TLS)));
        let guess = if config.parts.is_default { USUAL_SEGMENTS + usize::from(has_tls) } else { 0 };
        let header_size = segments::header_size(encoding, guess);
        let mut assigner = Assigner {
            config,
            steps: &steps,
            contents: &contents,
            file_layouts,
            input_symbol: inputs.input_symbol,
            functions: inputs.functions,
            provisions: inputs.provisions,
            linker_symbols: Default::default(),
            thunk_sizer: ThunkSizer::new(config, files, inputs.islands),
            header_size,
            addresses: Addresses::default(),
        };
        // The addresses depend on the size of the program headers, and the number of segments on the
        // addresses, so this repeats until they agree. Spare room will not do, since `objcopy
        // --only-keep-debug` fails on a gap after the headers. The size may shrink only once, so that the
        // loop ends.
        let mut may_shrink = true;
        let mut failure;
        let segments = loop {
            Self::settle_linker_symbols(&mut assigner, &inputs)?;
            let outcome = if inputs.is_trial { assigner.try_out() } else { assigner.assign() };
            failure = outcome.err().map(|error| assigner.despite(error)).transpose()?;
            let segments = segments::plan(config, &steps, &assigner.addresses, inputs.properties)?;
            let needed = segments::header_size(encoding, segments.len());
            let shrinks = needed < assigner.header_size && std::mem::take(&mut may_shrink);
            if needed <= assigner.header_size && !shrinks || !assigner.addresses.reads_header_size {
                break segments;
            }
            assigner.header_size = needed;
        };
        let recipe = (config.has_reserves && config.parts.is_scripted)
            .then(|| Recipe::new(&contents, &orphans, assigner.header_size));
        let Addresses { mut sections, part_extents, symbols, fills, regions, moved, .. } = assigner.addresses;
        diagnostics.extend(moved.into_iter().map(|(section, distance)| {
            let name = sections[section].name.escape_ascii();
            Diagnostic::warning(format!("alignment moves the start of section {name} by {distance}"))
        }));
        if !config.settings.no_check_sections && failure.is_none() && !inputs.is_trial {
            segments::check_overlaps(&sections)?;
        }
        diagnostics.extend(segments::warn_of_writable_code(config, &segments, &sections));
        let (base, end) = segments::assign_offsets(config, &segments, &mut sections)
            .or_else(|error| if inputs.is_trial { Ok((0, 0)) } else { Err(error) })
            .map_err(|error| failure.clone().unwrap_or(error))?;
        let section_headers_offset = end.next_multiple_of(encoding.address_size());
        let max_headers = 1 + sections.iter().filter(|section| section.capacity > 0).count();
        let file_size =
            section_headers_offset + max_headers as u64 * encoding.size_of::<elf::SectionHeader>();
        let mut layout = Self {
            sections,
            part_extents,
            segments,
            script_symbols: sorted_symbols(symbols),
            recipe,
            link_order,
            fills,
            regions,
            failure,
            islands: Islands::new(),
            shared_islands: Default::default(),
            by_name: Default::default(),
            bases: BaseAddresses::before_layout(encoding),
            base,
            section_headers_offset,
            file_size,
        };
        layout.complete(config, inputs.plt_style);
        layout.check_plt_reach(config)?;
        layout.check_address_space(config)?;
        Ok(layout)
    }

    /// Works out what follows from the addresses of the sections and parts.
    fn complete(&mut self, config: &LinkConfig, plt_style: PltStyle) {
        if config.has_reserves {
            self.measure_sections();
            self.anchor_empty_sections();
        }
        self.number_sections();
        self.bases = self.find_bases(config, plt_style);
    }

    /// Symbols such as `_end` follow from a whole layout. So if a script reads one, drafts are made until its value
    /// stops changing.
    fn settle_linker_symbols(assigner: &mut Assigner, inputs: &LayoutInputs) -> Result<()> {
        let config = assigner.config;
        if BuiltinSymbol::read_by_scripts(config).next().is_none() {
            return Ok(());
        }
        relink_script::settle(|| {
            assigner.draft()?;
            let segments = segments::plan(config, assigner.steps, &assigner.addresses, inputs.properties)?;
            let Addresses { mut sections, part_extents, .. } = assigner.addresses.clone();
            let base = segments::assign_offsets(config, &segments, &mut sections).map_or(0, |(base, _)| base);
            let bases = BaseAddresses::before_layout(config.arch.encoding());
            let mut draft = Self { sections, part_extents, base, bases, ..Self::default() };
            draft.complete(config, inputs.plt_style);
            let before = std::mem::replace(&mut assigner.linker_symbols, draft.values_for_scripts(config));
            Ok(assigner.linker_symbols != before)
        })
    }

    pub fn has_scripts(&self) -> bool {
        self.recipe.is_some()
    }

    /// A 32-bit file has no room for the high bits of an address or an offset.
    fn check_address_space(&self, config: &LinkConfig) -> Result<()> {
        if config.arch.encoding().class == Class::Elf64 {
            return Ok(());
        }
        for section in self.sections.iter().filter(|section| section.capacity > 0) {
            let load_address = if section.attributes.has_bytes() { section.load_address } else { 0 };
            let start = section.address.max(load_address);
            if start.saturating_add(section.capacity) > 1 << 32 {
                let (name, size) = (section.name.escape_ascii(), section.capacity);
                let error = Error::new(format!("section {name} does not fit in the 4 GiB address space"));
                return Err(error.with_note(format!("it starts at {start:#x}, and has {size} bytes")));
            }
        }
        check_file_size(config, self.file_size)
    }

    fn check_plt_reach(&self, config: &LinkConfig) -> Result<()> {
        for table in
            [SyntheticSection::Plt, SyntheticSection::PltSec].into_iter().filter(|&table| self.has(table))
        {
            let [code, slots] = [table, SyntheticSection::GotPlt].map(|table| self.table_address(table));
            let later = if code < slots { SyntheticSection::GotPlt } else { table };
            if code.abs_diff(slots).saturating_add(self.table_size(later)) >= config.arch.abi().plt_reach {
                let name = table.section_name();
                return Err(Error::new(format!("{name} at {code:#x} cannot reach .got.plt at {slots:#x}")));
            }
        }
        Ok(())
    }

    /// Brings the sections' sizes in line with what their parts use.
    pub fn measure_sections(&mut self) {
        let mut parts = self.sections.map_to(Vec::new());
        for (part, extent) in self.part_extents.enumerated() {
            extent.section.inspect(|&section| parts[section].push(part));
        }
        for (section, parts) in self.sections.iter_mut().zip(parts) {
            section.measure(self.bases.encoding, &self.part_extents, parts.into_iter());
        }
    }

    /// Gives each section its header's index. One that has no header takes that of the loaded section before
    /// it, or of its anchor.
    pub fn number_sections(&mut self) {
        let (mut count, mut neighbour) = (0, 1);
        for section in &mut self.sections {
            count += u32::from(section.has_header());
            neighbour = if section.is_loaded() && section.has_header() { count } else { neighbour };
            section.header_index = if section.has_header() { count } else { neighbour };
        }
        for index in self.sections.indexes() {
            if let Some(anchor) = self.sections[index].anchor {
                self.sections[index].header_index = self.sections[anchor].header_index;
            }
        }
    }

    /// Moves each empty section to the start of the loaded section before it. Its symbols are assigned to
    /// that section, so their addresses must lie within it, and not beyond its reserve.
    fn anchor_empty_sections(&mut self) {
        let mut neighbour = None;
        for (section, index) in self
            .sections
            .iter_mut()
            .zip((0..).map(OutputSectionIndex))
            .filter(|(section, _)| !section.is_from_script)
        {
            if section.is_loaded() && section.has_header() {
                neighbour = Some((index, section.address + section.lead));
            } else if let Some((index, address)) = neighbour.filter(|_| section.capacity == 0) {
                (section.anchor, section.address) = (Some(index), address);
            }
        }
    }

    /// The section at whose start `_GLOBAL_OFFSET_TABLE_` is, which the CPU's ABI decides.
    pub fn got_table(&self, config: &LinkConfig) -> SyntheticSection {
        if config.arch.abi().got_symbol_is_in_got_plt && self.has(SyntheticSection::GotPlt) {
            SyntheticSection::GotPlt
        } else {
            SyntheticSection::Got
        }
    }

    /// The section of the PLT entries that calls go to.
    pub fn plt_entries(&self) -> SyntheticSection {
        if self.has(SyntheticSection::PltSec) { SyntheticSection::PltSec } else { SyntheticSection::Plt }
    }

    fn find_bases(&self, config: &LinkConfig, plt_style: PltStyle) -> BaseAddresses {
        let thread_local = || {
            self.sections.iter().filter(|section| section.is_loaded() && section.attributes.has(elf::SHF_TLS))
        };
        let tls_start = thread_local().map(|section| section.address).min().unwrap_or(0);
        let tls_end = thread_local().map(|section| section.address + section.capacity).max().unwrap_or(0);
        let alignment = thread_local().fold(1, |max, section| section.attributes.alignment.max(max));
        let is_data =
            |section: &&OutputSection| section.is_loaded() && matches!(&*section.name, b".data" | b".bss");
        BaseAddresses {
            static_base: self.sections.iter().find(is_data).map_or(0, |section| section.address),
            encoding: config.arch.encoding(),
            got: self.table_address(SyntheticSection::Got),
            got_table: self.table_address(self.got_table(config)),
            plt: self.table_address(SyntheticSection::Plt),
            first_plt_entry: match config.arch.splits_plt(plt_style) {
                true => self.table_address(SyntheticSection::PltSec),
                false => self.table_address(SyntheticSection::Plt).wrapping_add(plt_style.header_size),
            },
            plt_style,
            tls_start,
            module_origin: tls_start.wrapping_add(config.arch.abi().module_offset_bias),
            global_pointer: 0,
            thread_pointer: config.arch.thread_pointer(tls_start, tls_end - tls_start, alignment),
        }
    }

    #[inline]
    pub fn part_extent(&self, part: PartId) -> PartExtent {
        self.part_extents.get(part).copied().unwrap_or_default()
    }

    #[inline]
    pub fn section_of(&self, part: PartId) -> Option<&OutputSection> {
        Some(&self.sections[self.part_extents.get(part)?.section?])
    }

    /// The address of an offset into a part's output section.
    #[inline]
    pub fn address(&self, part: PartId, offset: u64) -> u64 {
        self.section_of(part).map_or(self.base, |section| section.address).wrapping_add(offset)
    }

    /// The same in the file; `None` if those bytes are not in it.
    #[inline]
    pub fn file_offset(&self, part: PartId, offset: u64) -> Option<u64> {
        self.section_of(part)
            .filter(|section| section.attributes.has_bytes())
            .map(|section| section.offset + offset)
    }

    /// Whether the output has a synthetic section, if only as a reserve.
    pub fn has(&self, table: SyntheticSection) -> bool {
        let extent = self.part_extent(table.part());
        extent.limit > extent.start
    }

    pub fn table_address(&self, table: SyntheticSection) -> u64 {
        self.address(table.part(), self.part_extent(table.part()).used().start)
    }

    pub fn table_offset(&self, table: SyntheticSection) -> Option<u64> {
        self.file_offset(table.part(), self.part_extent(table.part()).used().start)
            .filter(|_| self.has(table))
    }

    /// The size in use, without the reserve.
    pub fn table_size(&self, table: SyntheticSection) -> u64 {
        self.part_extent(table.part()).size()
    }

    /// The bytes in use, in a file that has this layout.
    pub fn table_bytes<'a>(&self, table: SyntheticSection, file: &'a [u8]) -> &'a [u8] {
        &file[self.table_offset(table).unwrap_or_default() as usize..][..self.table_size(table) as usize]
    }
}

pub fn check_file_size(config: &LinkConfig, size: u64) -> Result<()> {
    if config.arch.encoding().class == Class::Elf32 && size > u32::MAX.into() {
        return Err(Error::new("the output is larger than the 4 GiB that a 32-bit ELF file can have"));
    }
    Ok(())
}

/// Each symbol with its address and section, sorted by name.
pub fn sorted_symbols(
    symbols: foldhash::HashMap<String, Value>,
) -> Vec<(String, u64, Option<OutputSectionIndex>)> {
    let with_section = |(name, value): (String, Value)| {
        (name, value.address, value.section().map(|section| OutputSectionIndex(section.id)))
    };
    let mut symbols: Vec<_> = symbols.into_iter().map(with_section).collect();
    symbols.sort_unstable();
    symbols
}
