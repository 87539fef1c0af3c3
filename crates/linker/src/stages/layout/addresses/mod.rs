//! Runs the layout's statements, which gives every section, piece and script symbol its address.

pub mod environment;

use super::chunks::Share;
use super::contents::PartContents;
use super::output_order::{Item, SectionOutline, Step};
use super::regions::{Load, Region, Regions, Start, Usage};
use super::thunks::Fitter;
use super::{OutputSection, Place};
use crate::base::id::PartId;
use crate::config::Rules;
use crate::config::script_symbols::is_fallback;
use crate::model::attributes::Shape;
use crate::model::synthetic_section::Table;
use crate::options::Paging;
use foldhash::{HashMap, HashSet};
use relink_diagnostic::{Error, Result};
use relink_elf as elf;
use relink_script::{
    Assignment, Command, Content, Environment, Expression, Location, SectionStart, Statement, Value, align_up,
};

/// Where an input defines a symbol that a script reads.
#[derive(Clone, Copy)]
pub enum InputSymbol {
    Absolute(u64),
    /// A file's position, one of its pieces, and an offset into that.
    InPiece(usize, usize, u64),
    /// An output section, and an address that an earlier layout has settled.
    InSection(usize, u64),
}

/// Bytes that a script puts in a section: `pattern`, repeated.
#[derive(Clone, PartialEq, Eq)]
pub struct Filling {
    pub section: usize,
    pub offset: u64,
    pub size: u64,
    pub pattern: Vec<u8>,
}

impl Filling {
    /// Its bytes in portions, each with its file offset.
    pub fn render(&self, sections: &[OutputSection]) -> impl Iterator<Item = (u64, Vec<u8>)> {
        let section = &sections[self.section];
        let size = if section.shape.has_bytes() { self.size } else { 0 };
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
    pub sections: Vec<OutputSection>,
    pub places: Vec<Place>,
    pub symbols: HashMap<String, Value>,
    pub fillings: Vec<Filling>,
    pub regions: Vec<Usage>,
    /// The `FLAGS` and the `AT` of each header in `PHDRS`.
    pub segment_values: Vec<(Option<u64>, Option<u64>)>,
    /// For `--warn-section-align`: sections, each with how far alignment moved it.
    pub moved: Vec<(usize, u64)>,
    pub relro_start: Option<u64>,
    pub relro_end: Option<u64>,
    pub reads_header_size: bool,
}

pub struct Assigner<'a> {
    pub rules: &'a Rules,
    pub steps: &'a [Step<'a>],
    pub contents: &'a [PartContents],
    pub shares: &'a mut [Share],
    pub input_symbol: &'a dyn Fn(&str) -> Option<InputSymbol>,
    pub asked_for: &'a HashSet<&'a [u8]>,
    pub fitter: Option<Fitter<'a>>,
    pub header_size: u64,
    pub addresses: Addresses,
}

struct Pass<'a, 'b> {
    link: &'b mut Assigner<'a>,
    is_final: bool,
    dot: u64,
    /// Where the sections that only moved the location counter began. The next one may start there.
    unused_from: Option<u64>,
    regions: Regions,
    assigned: HashSet<&'a str>,
    current: Option<SectionStart>,
    nearby: Option<SectionStart>,
    fill: Option<Vec<u8>>,
    reads_header_size: std::cell::Cell<bool>,
}

impl Assigner<'_> {
    pub fn assign(&mut self) -> Result<()> {
        self.draft()?;
        self.run(true)
    }

    /// Works the addresses out as far as a script needs, without checking them or its assertions.
    pub fn draft(&mut self) -> Result<()> {
        let makes_code_writable = self.rules.settings.paging == Paging::UnpagedWritable;
        let section = |outline: &SectionOutline| {
            let mut shape = outline.shape.unwrap_or_default();
            if makes_code_writable && shape.has(elf::SHF_EXECINSTR) {
                shape.flags |= u64::from(elf::SHF_WRITE);
            }
            OutputSection {
                name: outline.name.to_vec(),
                shape,
                is_from_script: outline.is_from_script,
                ..Default::default()
            }
        };
        self.addresses.sections = self.steps.iter().filter_map(Step::section).map(section).collect();
        self.addresses.places = vec![Place::default(); self.contents.len()];
        // The default layout refers to nothing ahead.
        if self.rules.parts.is_scripted { self.settle() } else { Ok(()) }
    }

    /// Runs the statements until what they read ahead is what they yield.
    fn settle(&mut self) -> Result<()> {
        const MOST_PASSES: usize = 16;
        for _ in 0..=MOST_PASSES {
            let before = self.addresses.clone();
            self.run(false)?;
            if self.addresses == before {
                return Ok(());
            }
        }
        Err(Error::new("the script's addresses do not settle: an expression depends on its own value"))
    }

    fn run(&mut self, is_final: bool) -> Result<()> {
        self.addresses.fillings.clear();
        self.addresses.moved.clear();
        let steps = self.steps;
        let mut pass = Pass {
            link: self,
            is_final,
            dot: 0,
            unused_from: None,
            regions: Regions::default(),
            assigned: HashSet::default(),
            current: None,
            nearby: None,
            fill: None,
            reads_header_size: false.into(),
        };
        pass.declare_regions()?;
        let first = pass.link.addresses.sections.iter().position(|section| section.shape.has(elf::SHF_ALLOC));
        pass.nearby = first.map(|first| pass.start_of(first));
        let mut index = 0;
        for step in steps {
            match step {
                Step::Statement(Statement::Assignment(assignment)) => {
                    pass.assign(assignment)?;
                    pass.unused_from = None;
                }
                Step::Statement(Statement::Assert(assertion)) => _ = assertion.check(&mut pass)?,
                Step::Statement(Statement::Section(_)) => {}
                Step::Section(outline) => {
                    pass.lay_out(index, outline)?;
                    index += 1;
                }
            }
        }
        pass.link.addresses.segment_values = pass.segment_values()?;
        pass.link.addresses.reads_header_size = pass.reads_header_size.get();
        pass.link.addresses.regions = pass.regions.usage();
        if is_final { pass.regions.check() } else { Ok(()) }
    }
}

impl<'a> Pass<'a, '_> {
    fn start_of(&self, section: usize) -> SectionStart {
        SectionStart { id: section as u32, address: self.link.addresses.sections[section].address }
    }

    fn evaluate(&mut self, expression: &Option<Expression>, location: &Location) -> Result<Option<u64>> {
        expression.as_ref().map(|expression| Ok(expression.evaluate(self, location)?.address)).transpose()
    }

    /// A region can use those before it, and ask whether a symbol has been assigned by then.
    fn declare_regions(&mut self) -> Result<()> {
        let rules = self.link.rules;
        self.assigned.extend(rules.settings.defsyms.iter().map(|assignment| assignment.symbol.as_str()));
        for command in &rules.commands {
            match command {
                Command::Assignment(assignment) => _ = self.assigned.insert(&assignment.symbol),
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
        self.assigned.clear();
        Ok(())
    }

    fn segment_values(&mut self) -> Result<Vec<(Option<u64>, Option<u64>)>> {
        let values = crate::stages::layout::segments::given(self.link.rules).map(|header| {
            let flags = self.evaluate(&header.flags, &header.location)?;
            Ok((flags, self.evaluate(&header.load_address, &header.location)?))
        });
        values.collect()
    }

    fn assign(&mut self, assignment: &'a Assignment) -> Result<()> {
        let name = assignment.symbol.as_str();
        if is_fallback(assignment) && self.is_defined(name) {
            return Ok(());
        }
        let value = match assignment.evaluate(self) {
            // What nothing asks for may be provided from what is not there.
            Err(_) if assignment.provide && !self.link.asked_for.contains(name.as_bytes()) => {
                self.link.addresses.symbols.remove(name);
                return Ok(());
            }
            value => value?,
        };
        if !assignment.is_dot() {
            self.assigned.insert(name);
            self.link.addresses.symbols.insert(name.to_owned(), value);
        } else if self.current.is_none() {
            self.dot = value.address;
        } else if value.address >= self.dot {
            self.skip_to(value.address);
        } else if self.is_final {
            return Err(assignment.location.error(format!(
                "cannot move the location counter backwards, from {:#x} to {:#x}",
                self.dot, value.address
            )));
        }
        Ok(())
    }

    /// Moves on inside a section.
    fn skip_to(&mut self, address: u64) {
        match self.fill.clone() {
            Some(pattern) if address > self.dot => self.put(pattern, address - self.dot),
            _ => self.dot = address,
        }
    }

    fn put(&mut self, pattern: Vec<u8>, size: u64) {
        if let Some(section) = self.current {
            self.link.addresses.fillings.push(Filling {
                section: section.id as usize,
                offset: self.dot.wrapping_sub(section.address),
                size,
                pattern,
            });
        }
        self.dot = self.dot.wrapping_add(size);
    }

    /// The first thread-local section is aligned for them all.
    fn alignment(&mut self, index: usize, outline: &SectionOutline, subalign: Option<u64>) -> Result<u64> {
        let shape = outline.shape.unwrap_or_default();
        let asked = self.evaluate(&outline.script.align, &outline.script.location)?;
        let own = subalign.unwrap_or(shape.alignment).max(asked.unwrap_or(1));
        let shapes = self.link.addresses.sections.iter().map(|section| section.shape);
        let is_thread_local = |shape: &Shape| shape.has(elf::SHF_TLS);
        if !is_thread_local(&shape) || shapes.clone().take(index).any(|shape| is_thread_local(&shape)) {
            return Ok(own);
        }
        Ok(shapes.filter(is_thread_local).fold(own, |most, shape| most.max(shape.alignment)))
    }

    /// Moves the location counter to where a section starts.
    fn begin(&mut self, index: usize, outline: &SectionOutline, alignment: u64) -> Result<Load> {
        let script = &*outline.script;
        let location = &script.location;
        let shape = self.link.addresses.sections[index].shape;
        let by_option = self.link.rules.settings.section_start(outline.name);
        let asked = self.evaluate(&script.align, location)?.unwrap_or(1);
        let written = self.evaluate(&script.address, location)?;
        let given = by_option.or(written.map(|address| align_up(address, asked)));
        let kind = (shape.has(elf::SHF_ALLOC) || outline.withholds_bytes()).then_some(shape);
        let region = self.regions.choose(script, kind, given.is_some())?;
        let next_free =
            region.map_or(self.unused_from.unwrap_or(self.dot), |region| self.regions.cursor(region));
        let address = given.unwrap_or(if outline.has_address() { align_up(next_free, alignment) } else { 0 });
        let start = Start {
            region,
            address,
            is_given: given.is_some(),
            padding: given.map_or(address.wrapping_sub(next_free), |_| 0),
            alignment: if given.is_some() { asked } else { alignment },
            asked_alignment: asked,
        };
        let moved = address.wrapping_sub(by_option.or(written).unwrap_or(next_free));
        let warns = self.link.rules.settings.warn_section_align && !self.link.rules.parts.is_default;
        if warns && moved > 0 && shape.has(elf::SHF_ALLOC) {
            self.link.addresses.moved.push((index, moved));
        }
        self.dot = address;
        let given_load_address = self.evaluate(&script.load_address, location)?;
        let load = self.regions.load(script, shape, start, given_load_address)?;

        let section = &mut self.link.addresses.sections[index];
        (section.address, section.load_address, section.is_placed) =
            (address, load.address, by_option.is_some());
        section.shape.alignment = if alignment.is_power_of_two() {
            alignment.min(1 << address.trailing_zeros().min(32))
        } else {
            1
        };
        Ok(load)
    }

    fn lay_out(&mut self, index: usize, outline: &'a SectionOutline<'a>) -> Result<()> {
        let script = &*outline.script;
        let location = &script.location;
        let dot_before = self.dot;
        let subalign = self.evaluate(&script.subalign, location)?;
        let alignment = self.alignment(index, outline, subalign)?;
        let load = self.begin(index, outline, alignment)?;
        let address = self.dot;
        self.current = Some(self.start_of(index));
        self.fill = script.fill.as_ref().map(|fill| fill.pattern(self, location)).transpose()?;
        let mut script_takes_room = false;
        for item in &outline.items {
            let before = self.dot;
            match item {
                Item::Part(part) => self.place_part(*part, index, address, subalign),
                Item::Content(content) => {
                    self.run_content(content)?;
                    script_takes_room |= self.dot != before;
                }
            }
        }
        self.current = None;

        let size = self.dot.wrapping_sub(address);
        let with_reserve = if size == 0 { 0 } else { outline.room.capacity(size) };
        let capacity = outline.capacity.map_or(with_reserve, |settled| settled.max(size));
        self.dot = address.wrapping_add(capacity);
        let Addresses { sections, places, .. } = &mut self.link.addresses;
        let section = &mut sections[index];
        (section.size, section.capacity) = (size, capacity);
        if self.link.rules.keeps_state {
            section.measure(places, outline.parts());
        }
        if self.is_final && (self.dot < address || section.capacity >> 47 != 0) {
            return Err(Error::new(format!(
                "section {} does not fit in the address space",
                outline.name.escape_ascii()
            )));
        }
        if outline.shape.is_none() || !outline.has_address() {
            self.dot = dot_before;
            self.regions.pass_over(load);
            return Ok(());
        }
        // Start-up code that forgot its sections' flags counts on this.
        if script_takes_room && !script.not_allocated {
            section.shape.flags |= u64::from(elf::SHF_ALLOC);
        }
        let (shape, is_empty) = (section.shape, section.capacity == 0);
        // Each thread has its own zeros, so they take no room here.
        if shape.has(elf::SHF_TLS) && !shape.has_bytes() {
            let follows =
                self.link.addresses.sections.get(index + 1).is_some_and(|next| next.shape.has(elf::SHF_TLS));
            self.dot = if follows { self.dot } else { address };
        }
        if !is_empty && (shape.has(elf::SHF_ALLOC) || outline.withholds_bytes()) {
            self.regions.fill(load, script, outline.name, self.dot.wrapping_sub(address), shape);
            self.unused_from = None;
        } else {
            self.regions.pass_over(load);
            self.unused_from.get_or_insert(dot_before);
        }
        if script.joins_overlay {
            self.dot = self.dot.max(dot_before);
        }
        if shape.has(elf::SHF_ALLOC) {
            self.nearby = Some(self.start_of(index));
        }
        Ok(())
    }

    fn run_content(&mut self, content: &'a Content) -> Result<()> {
        match content {
            Content::Assignment(assignment) => self.assign(assignment)?,
            Content::Assert(assertion) => _ = assertion.check(self)?,
            Content::Data { size, value, location } => {
                let value = value.evaluate(self, location)?.address;
                self.put(value.to_le_bytes()[..usize::from(*size)].to_vec(), (*size).into());
            }
            Content::Bytes(bytes) => self.put(bytes.clone(), bytes.len() as u64),
            Content::Fill(fill) => self.fill = Some(fill.pattern(self, &Location::default())?),
            Content::Input(_) => {}
        }
        Ok(())
    }

    fn place_part(&mut self, part: PartId, section: usize, section_address: u64, subalign: Option<u64>) {
        let contents = &self.link.contents[part.index()];
        let (room, contents_head) = (contents.room, contents.head);
        let table = Table::of(part).filter(|_| contents.takes_room());
        if let Some(table) = table {
            self.skip_to(align_up(self.dot, table.shape().alignment));
        }
        let start = self.dot;
        let mut dot = start.wrapping_add(contents.head + contents.settled);
        let has_fill = self.fill.is_some();
        let mut gaps = Vec::new();
        let fitter =
            self.link.fitter.filter(|_| contents.shape.is_some_and(|shape| shape.has(elf::SHF_EXECINSTR)));
        // Where a script or an option has placed code, something may count on its exact address.
        let output = &self.link.addresses.sections[section];
        let may_move = output.name == b".text"
            && !output.is_placed
            && self.link.rules.parts.description(part).is_some_and(|description| !description.is_from_script);
        for run in &contents.runs {
            for piece in &mut self.link.shares[run.file as usize].pieces[run.indexes()] {
                let mut aligned = match subalign {
                    Some(alignment) if table.is_none() => align_up(dot, alignment),
                    // An empty piece of a section that is left out must not move what follows.
                    _ if !contents.takes_room() => dot,
                    _ => dot.wrapping_add(piece.alignment() - 1) & !(piece.alignment() - 1),
                };
                if let Some(fitter) = &fitter {
                    aligned = fitter.fit(run.file as usize, piece, aligned, may_move.then_some(room.granule));
                }
                if has_fill && aligned != dot {
                    gaps.push((dot, aligned));
                }
                piece.offset = aligned.wrapping_sub(section_address);
                dot = aligned.wrapping_add(room.extent(piece.size));
            }
        }
        for (from, to) in gaps {
            self.dot = from;
            self.skip_to(to);
        }
        let used = dot.wrapping_sub(start);
        let with_reserve = if contents.takes_room() { room.capacity(used) } else { used };
        let capacity = contents.capacity.unwrap_or(with_reserve);
        for run in contents.runs.iter().filter(|_| room.grows_down) {
            let pieces = &mut self.link.shares[run.file as usize].pieces;
            pieces[run.indexes()].iter_mut().for_each(|piece| piece.offset += capacity - used);
        }
        let offset = start.wrapping_sub(section_address);
        let is_sequential = !contents.is_sorted && !has_fill;
        self.link.addresses.places[part.index()] = Place {
            section: Some(section as u32),
            start: offset,
            head: contents_head,
            end: offset.wrapping_add(used),
            limit: offset.wrapping_add(capacity),
            room,
            is_sequential,
        };
        self.dot = start.wrapping_add(capacity).wrapping_add(table.map_or(0, Table::trailer));
    }
}
