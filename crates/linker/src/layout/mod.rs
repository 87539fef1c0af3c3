//! Where everything goes. The default layout is a script like any other.

pub mod addresses;
pub mod boundary;
pub mod contents;
pub mod cross_references;
pub mod default;
pub mod detours;
mod ordering;
mod outline;
pub mod parts;
pub mod pieces;
pub mod regions;
pub mod reserve;
pub mod script_symbols;
pub mod segments;
pub mod tables;
pub mod thunks;

use crate::arch::{Arch, PltStyle};
use crate::diagnostic::{Diagnostic, Error, Result};
use crate::elf::{self, LE};
use crate::id::PartId;
use crate::input::traits::Traits;
use crate::reloc::formula::Anchors;
use crate::rules::Rules;
use crate::script;
use addresses::{Addresses, Assigner, Filling, InputSymbol};
use detours::{Fitter, Islands};
use outline::Step;
use pieces::{Contributor, Share};
use reserve::Room;
use segments::Segment;
use serde::{Deserialize, Serialize};
use tables::Table;

/// The fields of a section header that follow from a section's contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub kind: u32,
    pub flags: u64,
    pub alignment: u64,
    pub entry_size: u64,
}

impl Shape {
    #[inline]
    pub fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    /// Whether it takes room in the file.
    #[inline]
    pub fn has_bytes(&self) -> bool {
        self.kind != elf::SHT_NOBITS
    }

    /// Of the bytes that a script itself puts in a section.
    pub const DATA: Self = Self { kind: elf::SHT_PROGBITS, flags: 0, alignment: 1, entry_size: 0 };

    /// What a script makes of an output section, whose inputs together have a shape if there are any.
    pub fn scripted(script: &script::OutputSection, of_inputs: Option<Self>) -> Self {
        let mut shape = match (of_inputs, script.contents.iter().any(script::Content::is_data)) {
            (Some(shape), true) => shape.combine(Self::DATA),
            (Some(shape), false) => shape,
            (None, true) => Self { flags: elf::SHF_ALLOC.into(), ..Self::DATA },
            (None, false) => {
                Self { kind: elf::SHT_NOBITS, flags: (elf::SHF_ALLOC | elf::SHF_WRITE).into(), ..Self::DATA }
            }
        };
        shape.kind = if script.no_load { elf::SHT_NOBITS } else { script.section_type.unwrap_or(shape.kind) };
        shape.flags &= !u64::from(if script.read_only { elf::SHF_WRITE } else { 0 });
        shape.flags &= !u64::from(if script.not_allocated { elf::SHF_ALLOC } else { 0 });
        shape
    }

    /// The header of a section with no address. Its name is left to the caller.
    pub fn header(&self, offset: u64, size: u64, link: u32, info: u32) -> elf::SectionHeader {
        let mut header = elf::null_section_header();
        header.sh_type.set(LE, self.kind);
        header.sh_flags.set(LE, self.flags);
        header.sh_offset.set(LE, offset);
        header.sh_size.set(LE, size);
        header.sh_link.set(LE, link);
        header.sh_info.set(LE, info);
        header.sh_addralign.set(LE, self.alignment.max(1));
        header.sh_entsize.set(LE, self.entry_size);
        header
    }

    #[inline]
    pub fn combine(self, other: Self) -> Self {
        let merging = u64::from(elf::SHF_MERGE | elf::SHF_STRINGS);
        let is_uniform = self.entry_size == other.entry_size && self.flags & merging == other.flags & merging;
        Self {
            kind: if self.kind == other.kind { self.kind } else { elf::SHT_PROGBITS },
            flags: (self.flags | other.flags) & if is_uniform { !0 } else { !merging },
            alignment: self.alignment.max(other.alignment),
            entry_size: if is_uniform { self.entry_size } else { 0 },
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputSection {
    pub name: Vec<u8>,
    pub shape: Shape,
    pub address: u64,
    pub load_address: u64,
    pub offset: u64,
    pub size: u64,
    /// The size with the reserve.
    pub capacity: u64,
    /// Its header's index. An empty section has no header, and its symbols go to a neighbour's.
    pub header: u32,
    /// The command line gave its address.
    pub is_placed: bool,
}

impl OutputSection {
    fn new(name: &[u8], shape: Shape) -> Self {
        Self { name: name.to_vec(), shape, ..Self::default() }
    }

    /// The byte between pieces.
    #[inline]
    pub fn padding(&self, arch: Arch) -> u8 {
        if self.shape.has(elf::SHF_EXECINSTR) { arch.abi().trap } else { 0 }
    }

    pub fn is_loaded(&self) -> bool {
        self.capacity > 0 && self.shape.has(elf::SHF_ALLOC)
    }

    /// `.tbss` is loaded, but only as a description of each thread's copy.
    pub fn occupies_memory(&self) -> bool {
        self.is_loaded() && (self.shape.has_bytes() || !self.shape.has(elf::SHF_TLS))
    }

    /// A debug section that is all reserve has none until something is put in it.
    pub fn has_header(&self) -> bool {
        self.capacity > 0
            && (self.size > 0 || self.shape.has(elf::SHF_ALLOC) || !self.name.starts_with(b".debug_"))
    }
}

/// Where a part is in its output section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// `None` for a part that is discarded or was never used.
    pub section: Option<u32>,
    pub start: u64,
    /// The size of the linker's own bytes, which come before the pieces.
    pub head: u64,
    /// The end of what is in use, and of the reserve.
    pub end: u64,
    pub limit: u64,
    pub room: Room,
    /// Its pieces are in link order, with nothing but padding between them.
    pub is_sequential: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    pub sections: Vec<OutputSection>,
    /// By part.
    pub places: Vec<Place>,
    pub segments: Vec<Segment>,
    /// Each with its address and its section. Sorted.
    pub script_symbols: Vec<(String, u64, Option<usize>)>,
    #[serde(skip)]
    pub fillings: Vec<Filling>,
    #[serde(skip)]
    pub islands: Islands,
    #[serde(skip)]
    pub regions: Vec<regions::Usage>,
    /// The sections' positions, sorted by name.
    #[serde(skip)]
    by_name: std::sync::OnceLock<Vec<u32>>,
    pub anchors: Anchors,
    /// The address of the file header.
    pub base: u64,
    pub section_headers_offset: u64,
    pub file_size: u64,
}

/// What layout needs to know of the link besides its pieces.
pub struct Demands<'a> {
    /// The size of each table that the output has, not counting the files' shares of it.
    pub heads: Vec<(Table, u64)>,
    pub traits: &'a Traits,
    pub plt_style: PltStyle,
    pub islands: &'a Islands,
    pub input_symbol: &'a dyn Fn(&str) -> Option<InputSymbol>,
    pub asked_for: &'a foldhash::HashSet<&'a [u8]>,
}

impl Layout {
    /// Also sets the offset of every piece in `shares`.
    pub fn new(
        rules: &Rules,
        files: &[Contributor],
        shares: &mut [Share],
        demands: Demands,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        /// Right for most programs, which then need no second attempt. Thread-local data takes one more.
        const USUAL_SEGMENTS: usize = 13;
        let mut contents = contents::gather(rules, files, shares, &demands.heads)?;
        let names = &mut contents[Table::SectionNames.part().index()];
        (names.has_bytes, names.shape) = (true, Some(Table::SectionNames.shape()));
        let steps = outline::outline(rules, files, shares, &mut contents, diagnostics);
        ordering::Orderer { rules, files, shares, steps: &steps }.apply(&mut contents, diagnostics);
        let named = steps.iter().filter_map(Step::section).filter(|section| section.shape.is_some());
        contents[Table::SectionNames.part().index()].head =
            1 + named.map(|section| section.name.len() as u64 + 1).sum::<u64>();

        let has_tls = contents.iter().any(|part| part.shape.is_some_and(|shape| shape.has(elf::SHF_TLS)));
        let guess = if rules.parts.is_default { USUAL_SEGMENTS + usize::from(has_tls) } else { 0 };
        let header_size = segments::header_size(guess);
        let mut assigner = Assigner {
            rules,
            steps: &steps,
            contents: &contents,
            shares,
            input_symbol: demands.input_symbol,
            asked_for: demands.asked_for,
            fitter: Fitter::new(rules, files, demands.islands),
            header_size,
            addresses: Addresses::default(),
        };
        // `objcopy --only-keep-debug` fails on a gap after the headers. To be sure to end, shrink only once.
        let mut may_shrink = true;
        let segments = loop {
            assigner.assign()?;
            let segments = segments::plan(rules, &steps, &assigner.addresses, demands.traits)?;
            let needed = segments::header_size(segments.len());
            let shrinks = needed < assigner.header_size && std::mem::take(&mut may_shrink);
            if needed <= assigner.header_size && !shrinks || !assigner.addresses.reads_header_size {
                break segments;
            }
            assigner.header_size = needed;
        };
        let Addresses { mut sections, places, symbols, fillings, regions, moved, .. } = assigner.addresses;
        diagnostics.extend(moved.into_iter().map(|(section, distance)| {
            let name = sections[section].name.escape_ascii();
            Diagnostic::warning(format!("alignment moves the start of section {name} by {distance}"))
        }));
        if !rules.settings.no_check_sections {
            segments::check_overlaps(&sections)?;
        }
        if rules.settings.warn_rwx_segments {
            diagnostics.extend(segments::warn_of_writable_code(&segments, &sections));
        }
        let (base, end) = segments::assign_offsets(rules, &segments, &mut sections)?;
        let symbols = symbols
            .into_iter()
            .map(|(name, value)| (name, value.address, value.section().map(|section| section.id as usize)));
        let mut script_symbols: Vec<_> = symbols.collect();
        script_symbols.sort_unstable();

        let section_headers_offset = end.next_multiple_of(8);
        let most_headers = 1 + sections.iter().filter(|section| section.capacity > 0).count();
        let file_size = section_headers_offset + (most_headers * size_of::<elf::SectionHeader>()) as u64;
        let mut layout = Self {
            sections,
            places,
            segments,
            script_symbols,
            fillings,
            regions,
            islands: Islands::new(),
            by_name: Default::default(),
            anchors: Anchors::default(),
            base,
            section_headers_offset,
            file_size,
        };
        layout.number_sections();
        layout.anchors = layout.find_anchors(rules, demands.plt_style);
        layout.check_plt_reach(rules)?;
        Ok(layout)
    }

    fn check_plt_reach(&self, rules: &Rules) -> Result<()> {
        let [code, slots] = [Table::Plt, Table::PltSlots].map(|table| self.table_address(table));
        let span = code.abs_diff(slots).saturating_add(self.table_size(if code < slots {
            Table::PltSlots
        } else {
            Table::Plt
        }));
        if self.has(Table::Plt) && span >= rules.arch.abi().plt_reach {
            return Err(Error::new(format!(".plt at {code:#x} cannot reach .got.plt at {slots:#x}")));
        }
        Ok(())
    }

    /// Moves the end of what a part uses, and with it that of its section if it is the last.
    pub fn set_end(&mut self, part: PartId, end: u64) {
        let Some(place) = self.places.get_mut(part.index()) else { return };
        let old = std::mem::replace(&mut place.end, end);
        let trailer = Table::of(part).map_or(0, Table::trailer);
        let section = place.section.map(|section| &mut self.sections[section as usize]);
        if let Some(section) =
            section.filter(|section| !place.room.is_visible && place.limit + trailer == section.capacity)
        {
            section.size = section.size - old + end;
        }
    }

    pub fn number_sections(&mut self) {
        let (mut count, mut neighbour) = (0, 1);
        for section in &mut self.sections {
            count += u32::from(section.has_header());
            neighbour = if section.is_loaded() { count } else { neighbour };
            section.header = if section.has_header() { count } else { neighbour };
        }
    }

    /// The table that `_GLOBAL_OFFSET_TABLE_` is the start of.
    pub fn got_table(&self, rules: &Rules) -> Table {
        if rules.arch.abi().anchors_at_plt_slots && self.has(Table::PltSlots) {
            Table::PltSlots
        } else {
            Table::Got
        }
    }

    fn find_anchors(&self, rules: &Rules, plt_style: PltStyle) -> Anchors {
        let thread_local =
            || self.sections.iter().filter(|section| section.is_loaded() && section.shape.has(elf::SHF_TLS));
        let tls_start = thread_local().map(|section| section.address).min().unwrap_or(0);
        let tls_end = thread_local().map(|section| section.address + section.size).max().unwrap_or(0);
        let alignment = thread_local().fold(1, |most, section| section.shape.alignment.max(most));
        Anchors {
            got: self.table_address(Table::Got),
            got_table: self.table_address(self.got_table(rules)),
            plt: self.table_address(Table::Plt),
            plt_style,
            tls_start,
            thread_pointer: rules.arch.thread_pointer(tls_start, tls_end - tls_start, alignment),
        }
    }

    #[inline]
    pub fn place(&self, part: PartId) -> Place {
        self.places.get(part.index()).copied().unwrap_or_default()
    }

    #[inline]
    pub fn section_of(&self, part: PartId) -> Option<&OutputSection> {
        Some(&self.sections[self.places.get(part.index())?.section? as usize])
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
            .filter(|section| section.shape.has_bytes())
            .map(|section| section.offset + offset)
    }

    /// Where the file holds the byte that is loaded at an address.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let mut loaded =
            self.sections.iter().filter(|section| section.is_loaded() && section.shape.has_bytes());
        let section = loaded.find(|section| address.wrapping_sub(section.address) < section.capacity)?;
        Some(section.offset + address - section.address)
    }

    /// Whether the output has room for a table.
    pub fn has(&self, table: Table) -> bool {
        let place = self.place(table.part());
        place.limit > place.start
    }

    pub fn table_address(&self, table: Table) -> u64 {
        self.address(table.part(), self.place(table.part()).start)
    }

    pub fn table_offset(&self, table: Table) -> Option<u64> {
        self.file_offset(table.part(), self.place(table.part()).start).filter(|_| self.has(table))
    }

    /// As readers of the output see it.
    pub fn table_size(&self, table: Table) -> u64 {
        let place = self.place(table.part());
        (if place.room.is_visible { place.limit } else { place.end }) - place.start
    }
}
