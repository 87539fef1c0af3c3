//! Runs the layout's statements, which gives every section, chunk and script symbol its address.

pub mod environment;

use super::chunks::FileLayout;
use super::contents::PartContents;
use super::output_order::{Item, OrderedSection, Step};
use super::regions::{Load, Region, Regions, Start, Usage};
use super::thunks::ThunkSizer;
use super::{OutputSection, PartExtent};
use crate::base::id::{Id, ObjectIndex, OutputSectionIndex, PartId};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::config::LinkConfig;
use crate::config::script_symbols::Provisions;
use crate::model::attributes::SectionAttributes;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::Paging;
use foldhash::{HashMap, HashSet};
use relink_diagnostic::{Error, Result};
use relink_elf as elf;
use relink_script::{Command, Content, SectionStart, Statement, Value, align_up};
use relink_script::{Environment, Interpreter, Provision, Registers};

/// Where an input defines a symbol that a script reads.
#[derive(Clone, Copy)]
pub enum InputSymbol {
    Absolute(u64),
    /// An object, one of its chunks, and an offset into that.
    InChunk(ObjectIndex, usize, u64),
    /// An output section, and an address in it that an earlier link has fixed.
    InSection(OutputSectionIndex, u64),
}

/// Bytes that a script puts in a section: `pattern`, repeated.
#[derive(Clone, PartialEq, Eq)]
pub struct FillBytes {
    pub section: OutputSectionIndex,
    pub offset: u64,
    pub size: u64,
    pub pattern: Vec<u8>,
}

impl FillBytes {
    /// The bytes in blocks of about 1 MiB at most, each with its file offset.
    pub fn render(
        &self,
        sections: &IdSlice<OutputSectionIndex, OutputSection>,
    ) -> impl Iterator<Item = (u64, Vec<u8>)> {
        let section = &sections[self.section];
        let size = if section.attributes.has_bytes() { self.size } else { 0 };
        let portion = self.pattern.repeat((size as usize).min(1 << 20).div_ceil(self.pattern.len().max(1)));
        (0..size).step_by(portion.len().max(1)).map(move |start| {
            (
                section.offset + self.offset + start,
                portion[..portion.len().min((size - start) as usize)].to_vec(),
            )
        })
    }
}

/// What one run of the statements yields. The next run reads forward references from it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Addresses {
    pub sections: IdVec<OutputSectionIndex, OutputSection>,
    pub part_extents: IdVec<PartId, PartExtent>,
    pub symbols: HashMap<String, Value>,
    pub fills: Vec<FillBytes>,
    pub regions: Vec<Usage>,
    /// The `FLAGS` and the `AT` of each header in `PHDRS`.
    pub segment_values: Vec<(Option<u64>, Option<u64>)>,
    /// For `--warn-section-align`: sections, each with how far alignment moved it.
    pub moved: Vec<(OutputSectionIndex, u64)>,
    /// The sections in which the script itself has taken room, in this run or an earlier one.
    padded: HashSet<OutputSectionIndex>,
    pub relro_start: Option<u64>,
    pub relro_end: Option<u64>,
    /// A script used `SIZEOF_HEADERS`, so the addresses depend on the number of segments.
    pub reads_header_size: bool,
}

/// Assigns addresses, by running the statements as many times as forward references require.
pub struct Assigner<'a> {
    pub config: &'a LinkConfig,
    pub steps: &'a [Step<'a>],
    pub contents: &'a IdSlice<PartId, PartContents>,
    pub file_layouts: &'a mut IdSlice<ObjectIndex, FileLayout>,
    pub input_symbol: &'a dyn Fn(&str) -> Option<InputSymbol>,
    /// The functions that scripts name, on a CPU whose functions' addresses have a mode bit.
    pub functions: &'a HashSet<&'a str>,
    pub provisions: &'a Provisions<'a>,
    /// The values of those of the linker's own symbols that scripts read.
    pub linker_symbols: HashMap<&'a str, Value>,
    pub thunk_sizer: Option<ThunkSizer<'a>>,
    pub header_size: u64,
    pub addresses: Addresses,
}

/// One run of the statements.
struct Pass<'a, 'b> {
    assigner: &'b mut Assigner<'a>,
    registers: Registers<'a>,
    /// Where the location counter stood before the latest stretch of sections that take no memory. The next
    /// section may start there.
    unused_from: Option<u64>,
    regions: Regions,
    /// Where a section goes that takes no memory and is in no region: the location counter at the latest
    /// assignment between sections, or the end of the latest loaded section in no region.
    outside_regions: u64,
    /// How many sections the pass has come to.
    begun: usize,
    reads_header_size: std::cell::Cell<bool>,
}

impl Assigner<'_> {
    pub fn assign(&mut self) -> Result<()> {
        self.draft()?;
        self.run(true)
    }

    /// After [`Assigner::assign`] has failed: lays firmware out anyway, so that reports can show what did not fit.
    /// Returns the error that is then still to be raised.
    pub fn despite(&mut self, error: Error) -> Result<Error> {
        let is_usable = !self.addresses.regions.is_empty()
            && self.draft().is_ok()
            && self.addresses.sections.iter().all(|section| section.capacity >> 47 == 0);
        if is_usable { Ok(error) } else { Err(error) }
    }

    /// The same with no checks, for sizes that are not final yet.
    pub fn try_out(&mut self) -> Result<()> {
        self.draft()?;
        if self.config.parts.is_scripted { Ok(()) } else { self.run(false) }
    }

    /// Resolves forward references, without checking that sections fit or that assertions hold.
    pub fn draft(&mut self) -> Result<()> {
        let makes_code_writable = self.config.settings.paging == Paging::UnpagedWritable;
        let section = |ordered: &OrderedSection| {
            let mut attributes = ordered.attributes.unwrap_or_default();
            if makes_code_writable && attributes.has(elf::SHF_EXECINSTR) {
                attributes.flags |= u64::from(elf::SHF_WRITE);
            }
            OutputSection {
                name: ordered.name.to_vec(),
                attributes,
                is_from_script: ordered.is_from_script,
                ..Default::default()
            }
        };
        self.addresses.sections = self.steps.iter().filter_map(Step::section).map(section).collect();
        self.addresses.padded.clear();
        self.addresses.part_extents = self.contents.map_to(PartExtent::default());
        // The default layout has no forward references.
        if self.config.parts.is_scripted { self.settle() } else { Ok(()) }
    }

    /// Runs the statements until the addresses stop changing.
    fn settle(&mut self) -> Result<()> {
        relink_script::settle(|| {
            let before = self.addresses.clone();
            self.run(false)?;
            Ok(self.addresses != before)
        })
    }

    fn run(&mut self, is_final: bool) -> Result<()> {
        self.addresses.fills.clear();
        self.addresses.moved.clear();
        let steps = self.steps;
        let mut pass = Pass {
            registers: self.config.registers(is_final),
            assigner: self,
            unused_from: None,
            regions: Regions::default(),
            outside_regions: 0,
            begun: 0,
            reads_header_size: false.into(),
        };
        pass.declare_regions()?;
        let first =
            pass.assigner.addresses.sections.find_index(|section| section.attributes.has(elf::SHF_ALLOC));
        pass.registers.nearby = first.map(|first| pass.start_of(first));
        let mut index = OutputSectionIndex(0);
        for step in steps {
            match step {
                Step::Statement(Statement::Section(_)) => {}
                Step::Statement(statement) => {
                    pass.run_statement(statement)?;
                    (pass.unused_from, pass.outside_regions) = (None, pass.registers.dot);
                }
                Step::Section(ordered) => {
                    pass.begun += 1;
                    pass.lay_out(index, ordered)?;
                    index.0 += 1;
                }
            }
        }
        pass.assigner.addresses.segment_values = pass.segment_values()?;
        pass.assigner.addresses.reads_header_size = pass.reads_header_size.get();
        pass.assigner.addresses.regions = pass.regions.usage();
        let overflows: Vec<_> =
            self.addresses.regions.iter().filter(|_| is_final).filter_map(Usage::error).collect();
        if overflows.is_empty() { Ok(()) } else { Err(overflows.into()) }
    }
}

impl<'a> Pass<'a, '_> {
    fn start_of(&self, section: OutputSectionIndex) -> SectionStart {
        SectionStart { id: section.0, address: self.assigner.addresses.sections[section].address }
    }

    /// Evaluates `MEMORY`. A region's expressions may use earlier regions, and `DEFINED` there sees the
    /// assignments that precede it.
    fn declare_regions(&mut self) -> Result<()> {
        let config = self.assigner.config;
        self.registers
            .assigned
            .extend(config.settings.defsyms.iter().map(|assignment| assignment.symbol.as_str()));
        for command in &config.commands {
            match command {
                Command::Assignment(assignment) => _ = self.registers.assigned.insert(&assignment.symbol),
                Command::RegionAlias { alias, region } => self.regions.add_alias(alias, region)?,
                Command::Memory(regions) => {
                    for region in regions {
                        let region = Region::evaluate(region, self)?;
                        self.regions.add(region);
                    }
                }
                _ => {}
            }
        }
        self.registers.assigned.clear();
        Ok(())
    }

    fn segment_values(&mut self) -> Result<Vec<(Option<u64>, Option<u64>)>> {
        let values = crate::stages::layout::segments::given(self.assigner.config).map(|header| {
            let flags = self.evaluate(&header.flags, &header.location)?;
            Ok((flags, self.evaluate(&header.load_address, &header.location)?))
        });
        values.collect()
    }

    /// A section's alignment. The first TLS section starts the TLS block, so it takes the largest alignment
    /// of them all.
    fn alignment(
        &mut self,
        index: OutputSectionIndex,
        ordered: &OrderedSection,
        subalign: Option<u64>,
    ) -> Result<u64> {
        let attributes = ordered.attributes.or(ordered.of_inputs).unwrap_or_default();
        let asked = self.evaluate(&ordered.script.align, &ordered.script.location)?;
        let own = subalign
            .filter(|_| ordered.of_inputs.is_some())
            .unwrap_or(attributes.alignment)
            .max(asked.unwrap_or(1));
        let all_attributes = self.assigner.addresses.sections.iter().map(|section| section.attributes);
        let is_thread_local = |attributes: &SectionAttributes| attributes.has(elf::SHF_TLS);
        if !is_thread_local(&attributes)
            || all_attributes.clone().take(index.index()).any(|attributes| is_thread_local(&attributes))
        {
            return Ok(own);
        }
        Ok(all_attributes.filter(is_thread_local).fold(own, |max, attributes| max.max(attributes.alignment)))
    }

    /// Chooses a section's address and load address, and moves the location counter there.
    fn begin(&mut self, index: OutputSectionIndex, ordered: &OrderedSection, alignment: u64) -> Result<Load> {
        let script = &*ordered.script;
        let location = &script.location;
        let &OutputSection { attributes, capacity, .. } = &self.assigner.addresses.sections[index];
        let kind = ordered.in_memory(attributes, self.assigner.addresses.padded.contains(&index));
        let by_option = self.assigner.config.settings.section_start(ordered.name);
        let asked = self.evaluate(&script.align, location)?.unwrap_or(1);
        let written = self.evaluate(&script.address, location)?;
        let given = by_option.or(written.map(|address| align_up(address, asked)));
        let region = self.regions.choose(script, kind, given.is_some())?;
        let next_free = match region {
            Some(region) => self.regions.cursor(region),
            None if kind.is_none() => self.outside_regions,
            None => self.unused_from.unwrap_or(self.registers.dot),
        };
        let address = given.unwrap_or(if ordered.has_address() { align_up(next_free, alignment) } else { 0 });
        let start = Start {
            region,
            address,
            is_given: given.is_some(),
            size: capacity,
            padding: given.map_or(address.wrapping_sub(next_free), |_| 0),
            alignment: if given.is_some() { asked } else { alignment },
            asked_alignment: asked,
        };
        let moved = address.wrapping_sub(by_option.or(written).unwrap_or(next_free));
        let warns =
            self.assigner.config.settings.warn_section_align && !self.assigner.config.parts.is_default;
        if warns && moved > 0 && attributes.has(elf::SHF_ALLOC) {
            self.assigner.addresses.moved.push((index, moved));
        }
        self.registers.dot = address;
        let given_load_address = self.evaluate(&script.load_address, location)?;
        let load = self.regions.load(
            script,
            kind.is_some_and(|kind| kind.has(elf::SHF_ALLOC)),
            start,
            given_load_address,
        )?;

        let section = &mut self.assigner.addresses.sections[index];
        (section.address, section.load_address, section.is_placed) =
            (address, load.address, by_option.is_some());
        section.attributes.alignment = if alignment.is_power_of_two() {
            alignment.min(1 << address.trailing_zeros().min(32))
        } else {
            1
        };
        Ok(load)
    }

    fn lay_out(&mut self, index: OutputSectionIndex, ordered: &'a OrderedSection<'a>) -> Result<()> {
        let script = &*ordered.script;
        let location = &script.location;
        let dot_before = self.registers.dot;
        let subalign = self.evaluate(&script.subalign, location)?;
        let alignment = self.alignment(index, ordered, subalign)?;
        let load = self.begin(index, ordered, alignment)?;
        let address = self.registers.dot;
        self.registers.current = Some(self.start_of(index));
        self.registers.fill = script.fill.as_ref().map(|fill| fill.pattern(self, location)).transpose()?;
        let (mut script_takes_room, mut is_wanted) = (false, false);
        for item in &ordered.items {
            let before = self.registers.dot;
            match item {
                Item::Part(part) => self.place_part(*part, index, address, subalign),
                Item::Content(content) => {
                    is_wanted |= self.needs_address(content);
                    self.run_content(content)?;
                    script_takes_room |= self.registers.dot != before;
                }
            }
        }
        self.registers.current = None;

        let size = self.registers.dot.wrapping_sub(address);
        let with_reserve = if size == 0 { 0 } else { ordered.reserve.capacity(size) };
        let capacity = ordered.capacity.map_or(with_reserve, |settled| settled.max(size));
        self.registers.dot = address.wrapping_add(capacity);
        let Addresses { sections, part_extents, padded, .. } = &mut self.assigner.addresses;
        let section = &mut sections[index];
        (section.size, section.capacity) = (size, capacity);
        if self.assigner.config.has_reserves {
            section.measure(self.assigner.config.arch.encoding(), part_extents, ordered.parts());
        }
        if self.registers.is_final && (self.registers.dot < address || section.capacity >> 47 != 0) {
            return Err(Error::new(format!(
                "section {} does not fit in the address space",
                ordered.name.escape_ascii()
            )));
        }
        // A section in which the script itself takes room, as for a stack, is allocated even if its inputs
        // are not. Start-up code whose assembly gives its sections no flags relies on this.
        if script_takes_room && !script.not_allocated && ordered.has_address() {
            section.attributes.flags |= u64::from(elf::SHF_ALLOC);
            padded.insert(index);
        }
        let attributes = section.attributes;
        let in_memory = ordered.in_memory(attributes, padded.contains(&index));
        // Data that follows an empty `.data` must still be loaded from flash.
        let is_loaded = in_memory.is_some_and(|kind| kind.has(elf::SHF_ALLOC));
        if is_loaded
            || capacity == 0
                && script.load_address.is_some()
                && !script.joins_overlay
                && !script.not_allocated
        {
            self.regions.keep_load_offset(load, capacity);
        }
        if ordered.attributes.is_none() || !ordered.has_address() || capacity == 0 && !is_wanted {
            self.registers.dot = dot_before;
            self.regions.pass_over(load);
            return Ok(());
        }
        // `.tbss` exists only in each thread's copy of the TLS block, so the next section may reuse its
        // addresses.
        if attributes.has(elf::SHF_TLS) && !attributes.has_bytes() {
            let follows = self
                .assigner
                .addresses
                .sections
                .get(index + 1)
                .is_some_and(|next| next.attributes.has(elf::SHF_TLS));
            self.registers.dot = if follows { self.registers.dot } else { address };
        }
        if in_memory.is_some() {
            self.regions.fill(
                load,
                script,
                (index, ordered.name),
                self.registers.dot.wrapping_sub(address),
                attributes,
            );
            self.unused_from = None;
            if load.start.region.is_none() {
                self.outside_regions = self.registers.dot;
            }
        } else {
            self.regions.pass_over(load);
            self.unused_from.get_or_insert(dot_before);
        }
        // A vector table that only an option places must not draw the rest of the firmware after it.
        if self.assigner.config.arch.is_firmware()
            && self.assigner.addresses.sections[index].is_placed
            && !self.assigner.config.parts.has_section(ordered.name)
        {
            self.registers.dot = dot_before;
        }
        if script.joins_overlay {
            self.registers.dot = self.registers.dot.max(dot_before);
        }
        if attributes.has(elf::SHF_ALLOC) {
            self.registers.nearby = Some(self.start_of(index));
        }
        Ok(())
    }

    /// Whether this gives its output section an address, even if that is empty.
    fn needs_address(&self, content: &Content) -> bool {
        let Content::Assignment(assignment) = content else { return false };
        let name = &assignment.symbol;
        let is_idle =
            assignment.provide && (self.provision(name) == Provision::Unwanted || self.is_defined(name));
        if assignment.is_dot() { assignment.keeps_empty_section() } else { !is_idle }
    }

    fn place_part(
        &mut self,
        part: PartId,
        section: OutputSectionIndex,
        section_address: u64,
        subalign: Option<u64>,
    ) {
        let contents = &self.assigner.contents[part];
        let (reserve, own_size) = (contents.reserve, contents.own_size);
        let table = SyntheticSection::of(part).filter(|_| contents.takes_room());
        if let Some(table) = table {
            self.skip_to(align_up(
                self.registers.dot,
                table.attributes(self.assigner.config.arch.encoding()).alignment,
            ));
        }
        let start = self.registers.dot;
        let mut dot = start.wrapping_add(contents.own_size + contents.settled);
        let has_fill = self.registers.fill.is_some();
        let mut gaps = Vec::new();
        let thunk_sizer = self
            .assigner
            .thunk_sizer
            .filter(|_| contents.attributes.is_some_and(|attributes| attributes.has(elf::SHF_EXECINSTR)));
        // A section may be shifted to avoid an erratum, but not where a script or an option has placed code:
        // something may rely on its exact address.
        let output = &self.assigner.addresses.sections[section];
        let may_move = output.name == b".text"
            && !output.is_placed
            && self
                .assigner
                .config
                .parts
                .description(part)
                .is_some_and(|description| !description.is_from_script);
        let is_from_script = output.is_from_script;
        for run in &contents.runs {
            for chunk in &mut self.assigner.file_layouts[run.file].chunks[run.indexes()] {
                let mut aligned = match subalign {
                    Some(alignment) if chunk.needs_alignment => {
                        align_up(dot, alignment.max(chunk.alignment()))
                    }
                    Some(alignment) if table.is_none() => align_up(dot, alignment),
                    // The part is left out of the output, so its empty chunks must not align what follows.
                    _ if !contents.takes_room() && !is_from_script => dot,
                    _ => dot.wrapping_add(chunk.alignment() - 1) & !(chunk.alignment() - 1),
                };
                if let Some(thunk_sizer) = &thunk_sizer {
                    aligned = thunk_sizer.fit(run.file, chunk, aligned, may_move.then_some(reserve.granule));
                }
                if has_fill && aligned != dot {
                    gaps.push((dot, aligned));
                }
                chunk.offset = aligned.wrapping_sub(section_address);
                let gap = thunk_sizer.map_or(0, |thunk_sizer| thunk_sizer.gap_after(run.file, chunk));
                dot = aligned.wrapping_add(reserve.extent(chunk.size)).wrapping_add(gap);
            }
        }
        for (from, to) in gaps {
            self.registers.dot = from;
            self.skip_to(to);
        }
        let used = dot.wrapping_sub(start);
        let with_reserve = if contents.takes_room() { reserve.capacity(used) } else { used };
        let capacity = contents.capacity.unwrap_or(with_reserve);
        for run in contents.runs.iter().filter(|_| reserve.grows_down) {
            let chunks = &mut self.assigner.file_layouts[run.file].chunks;
            chunks[run.indexes()].iter_mut().for_each(|chunk| chunk.offset += capacity - used);
        }
        let offset = start.wrapping_sub(section_address);
        let is_sequential = !contents.is_sorted && !has_fill;
        self.assigner.addresses.part_extents[part] = PartExtent {
            section: Some(section),
            start: offset,
            own_size,
            end: offset.wrapping_add(used),
            limit: offset.wrapping_add(capacity),
            reserve,
            is_sequential,
        };
        // An `.eh_frame` with no records has its trailer as the linker's own bytes.
        let trailer =
            table.map(SyntheticSection::trailer).filter(|&trailer| trailer != own_size).unwrap_or(0);
        self.registers.dot = start.wrapping_add(capacity).wrapping_add(trailer);
    }
}
