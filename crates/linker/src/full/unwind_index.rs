//! Builds the [`UnwindIndex`], on a CPU that has one.
//!
//! Each section of code brings its entries in a section of their own. The unwinder does a binary search, so they
//! cannot just be joined: they are sorted by address, code that has none gets one that stops the unwinder, and an
//! entry that repeats the one before it is dropped. The first input section is given the whole table, and the
//! others are left out, so a script places the table as it does any section.

use super::analysis::Analysis;
use super::range_thunks::TrialLayout;
use crate::base::id::{ObjectIndex, SectionId, SectionIndex, SymbolIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::config::LinkConfig;
use crate::input::damaged;
use crate::model::object::Object;
use crate::model::object::sections::SectionKind;
use crate::stages::layout::chunks::FileLayout;
use rayon::prelude::*;
use relink_diagnostic::Result;
use relink_elf::arch::UnwindIndex;
use relink_elf::arch::expr::Field;
use relink_elf::{self as elf, LE, Relocation};
use std::collections::BTreeMap;

const ENTRY_SIZE: usize = UnwindIndex::ENTRY_SIZE;

/// The tables of a link. There is one for each output section that has entries, so nearly always one or none.
#[derive(Default)]
pub struct UnwindTables(Vec<Table>);

struct Table {
    /// The input section that stands for it.
    carrier: SectionId,
    /// Grouped by file.
    inputs: Vec<Input>,
    /// For the latest layout. The table never shrinks, so that layout settles.
    bytes: Vec<u8>,
}

struct Input {
    code: SectionId,
    contents: &'static [u8],
    relocations: &'static [Relocation],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Steps {
    Inline(u32),
    /// The address of a longer record.
    At(u64),
}

#[derive(Clone, Copy)]
struct Entry {
    function: u64,
    steps: Steps,
    /// `None` for an entry that the linker adds.
    file: Option<ObjectIndex>,
}

/// Whether a section has entries, all of which only say that its code cannot be unwound.
pub fn only_stops_unwinding(config: &LinkConfig, object: &Object, section: SectionIndex) -> bool {
    config.arch.unwind_index().is_some_and(|format| {
        let mut entries = object.contents(section).chunks(ENTRY_SIZE);
        object.headers[section].sh_type.get(LE) == format.section_type
            && entries.all(|entry| elf::read_word(entry, 4) == Some(format.cannot_unwind))
    })
}

impl UnwindTables {
    /// Takes the live input sections out of the link, apart from one for each table.
    pub fn take(config: &LinkConfig, analysis: &mut Analysis) -> Result<Self> {
        let Some(format) = config.arch.unwind_index() else { return Ok(Self::default()) };
        let mut tables = BTreeMap::new();
        for (file, object) in analysis.resolution.objects.enumerated() {
            let live = &mut analysis.liveness[file].live;
            for &(code, section) in &object.dependents {
                if !live[section]
                    || object.headers[section].sh_type.get(LE) != format.section_type
                    || object.sections[section].kind != SectionKind::Allocated
                {
                    continue;
                }
                live[section] = false;
                let (contents, relocations) = (object.contents(section), object.relocations(section));
                let is_inside = |relocation: &Relocation| {
                    relocation.r_offset.get(LE) < contents.len() as u64
                        && object.symbols.has_index(SymbolIndex::of(relocation))
                };
                if !contents.len().is_multiple_of(ENTRY_SIZE) || !relocations.iter().all(is_inside) {
                    let name = object.section_name(section).escape_ascii();
                    return Err(object
                        .source
                        .error(format!("section {name}: {}", damaged("it is cut short"))));
                }
                let (carrier, part) = (SectionId { object: file, section }, object.sections[section].part);
                let output = config.parts.description(part).map(|description| description.statement);
                let table = tables.entry(output.ok_or(part)).or_insert_with(|| Table {
                    carrier,
                    inputs: Vec::new(),
                    bytes: vec![0; ENTRY_SIZE],
                });
                if live[code] {
                    table.inputs.push(Input {
                        code: SectionId { object: file, section: code },
                        contents,
                        relocations,
                    });
                }
            }
        }
        let tables = Self(tables.into_values().collect());
        for &Table { carrier: SectionId { object, section }, .. } in &tables.0 {
            analysis.liveness[object].live[section] = true;
            analysis.resolution.objects[object].sections[section].relocations = SectionIndex::NONE;
        }
        tables.store(analysis);
        Ok(tables)
    }

    /// Makes the tables for a layout. Returns whether one has grown, so that layout has to be repeated.
    pub fn plan(&mut self, trial: &TrialLayout) -> Result<bool> {
        let mut has_grown = false;
        for table in &mut self.0 {
            let bytes = table.render(trial)?;
            has_grown |= bytes.len() > table.bytes.len();
            table.bytes = bytes;
        }
        Ok(has_grown)
    }

    /// Gives each table its room in the next layout.
    pub fn resize(&self, file_layouts: &mut IdSlice<ObjectIndex, FileLayout>) {
        for Table { carrier, bytes, .. } in &self.0 {
            let chunks = file_layouts[carrier.object].chunks.iter_mut();
            for chunk in chunks.filter(|chunk| chunk.plain_section() == Some(carrier.section)) {
                chunk.size = bytes.len() as u64;
            }
        }
    }

    /// Makes each table the contents of its input section.
    pub fn store(&self, analysis: &mut Analysis) {
        for Table { carrier, bytes, .. } in &self.0 {
            analysis.resolution.objects[carrier.object].replace_contents(carrier.section, bytes.clone());
        }
    }
}

impl Table {
    fn render(&self, trial: &TrialLayout) -> Result<Vec<u8>> {
        let arch = trial.config.arch;
        let format = arch.unwind_index().expect("only such a CPU has tables");
        let start = trial.addresses_by_file[self.carrier.object].section(self.carrier.section).unwrap_or(0);
        let mut bytes = Vec::new();
        let mut append = |entry: Entry| {
            let place = start.wrapping_add(bytes.len() as u64);
            let distance = |to: u64, offset: u64| {
                let mut word = [0; 4];
                let distance = to.wrapping_sub(place.wrapping_add(offset));
                format.distance.store(arch, distance, &mut word).ok().map(|()| word)
            };
            let steps = match entry.steps {
                Steps::Inline(word) => Some(word.to_le_bytes()),
                Steps::At(record) => distance(record, 4),
            };
            match (distance(entry.function, 0).zip(steps), entry.file) {
                (Some((function, steps)), _) => bytes.extend([function, steps].as_flattened()),
                (None, Some(file)) if entry.steps != Steps::Inline(format.cannot_unwind) => {
                    let (name, code) = (format.section_name.escape_ascii(), entry.function);
                    let cause =
                        format!("{name} at {start:#x} cannot reach the function at {code:#x} or its record");
                    let error = trial.files[file].object.source.error(cause);
                    return Err(error.with_hint("unwind tables must be within 1 GiB of their code"));
                }
                // Code that is so far away needs no entry to keep the unwinder from it.
                (None, _) => {}
            }
            Ok(bytes.len())
        };
        let entries = self.entries(format, trial);
        let mut size = entries.iter().try_fold(0, |_, &entry| append(entry))?;
        // Any room that is left repeats the last entry.
        let stop = Entry { function: start, steps: Steps::Inline(format.cannot_unwind), file: None };
        while size < self.bytes.len() {
            let longer = append(entries.last().copied().unwrap_or(stop))?;
            size = if longer > size { longer } else { append(stop)? };
        }
        Ok(bytes)
    }

    /// The entries in the order of their addresses.
    fn entries(&self, format: &UnwindIndex, trial: &TrialLayout) -> Vec<Entry> {
        let stop = Steps::Inline(format.cannot_unwind);
        let code = trial.files.indexes().flat_map(|file| trial.hosts(file));
        let code: Vec<_> = code.map(|host| (host.start, host.end)).collect();
        let end = code.iter().map(|&(_, end)| end).max();
        let starts = code.iter().map(|&(start, _)| start).chain(end);
        let mut all: Vec<_> = starts.map(|function| Entry { function, steps: stop, file: None }).collect();
        let files = self.inputs.par_chunk_by(|a, b| a.code.object == b.code.object);
        all.par_extend(files.flat_map_iter(|inputs| read_entries(format, trial, inputs)));
        all.sort_by_key(|entry| entry.function);

        let mut entries: Vec<Entry> = Vec::new();
        // Of the entries for one address the last counts, so an input's own beats the one that was added for it.
        for entry in all.chunk_by(|a, b| a.function == b.function).map(|same| same[same.len() - 1]) {
            // The unwinder stops at code before the first entry. A longer record counts from its own function.
            let is_implied = entries.last().map_or(stop, |last| last.steps) == entry.steps
                && matches!(entry.steps, Steps::Inline(_))
                && (entry.file.is_none() || !trial.config.settings.cpu.keeps_unwind_entries);
            if !is_implied {
                entries.push(entry);
            }
        }
        entries
    }
}

/// The entries of one file's inputs, with their relocations resolved.
fn read_entries(format: &UnwindIndex, trial: &TrialLayout, inputs: &[Input]) -> Vec<Entry> {
    let (file, arch) = (inputs[0].code.object, trial.config.arch);
    let mut symbols = IdVec::default();
    trial.gather_symbols(file, &mut symbols);
    let mut entries = Vec::new();
    // An empty section has the address of the next, whose entry it must not take.
    for input in inputs.iter().filter(|input| trial.files[file].object.extent(input.code.section).0 > 0) {
        let mut targets = vec![None; input.contents.len() / 4];
        for relocation in input.relocations {
            // The others only say which routine the steps are for, so that it is linked.
            if arch.classify(relocation.r_type(LE, false)).is_some_and(|expr| expr.field != Field::NONE) {
                let address = symbols[SymbolIndex::of(relocation)].address;
                targets[relocation.r_offset.get(LE) as usize / 4] =
                    Some(address.wrapping_add_signed(relocation.r_addend.get(LE)));
            }
        }
        for (bytes, targets) in input.contents.chunks(ENTRY_SIZE).zip(targets.chunks(2)) {
            let inline = Steps::Inline(elf::read_word(bytes, 4).unwrap_or(format.cannot_unwind));
            let steps = targets[1].map_or(inline, Steps::At);
            let function = targets[0].map(|address| address & !arch.mode_bit());
            entries.extend(function.map(|function| Entry { function, steps, file: Some(file) }));
        }
    }
    entries
}
