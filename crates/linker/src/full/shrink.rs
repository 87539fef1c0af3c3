//! Shrinks code whose instructions have shorter forms for targets that are near, as RISC-V's do.
//!
//! Shrinking moves things, which brings some targets within reach and, through alignment and fixed addresses, takes
//! others out of it. So layout is repeated. Each round chooses every form afresh from the addresses of the round
//! before, which makes the result independent of threads. It ends with a round that changes no size: then every form
//! was chosen for the final addresses.

use super::analysis::Analysis;
use super::range_thunks::TrialLayout;
use crate::base::id::{ObjectIndex, SectionIndex, SymbolId, SymbolIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::base::parallel::in_order;
use crate::checks::relocations;
use crate::config::LinkConfig;
use crate::config::default_layout::describes_the_file;
use crate::model::naming::key_of;
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::ReferenceFlags;
use crate::stages::gc::FailedReloc;
use crate::stages::layout::addresses::InputSymbol;
use crate::stages::layout::chunks::{FileLayout, ObjectView};
use crate::stages::reloc::plan::RelocError;
use foldhash::HashMap;
use rayon::prelude::*;
use relink_diagnostic::Result;
use relink_elf::arch::shrinking::{Code, Fault, Freedom, LowParts, Round, Shifts, Shrinking};
use relink_elf::{self as elf, LE, Relocation};

/// After this many rounds, an instruction that has to grow back stays long, so that none flips forever.
const FREE_ROUNDS: u32 = 3;
/// After this many, nothing shrinks any more, and instructions that are close to their limits grow with those that
/// have to. That margin doubles in each round, so the number of rounds is bounded whatever the input.
const SHRINKING_ROUNDS: u32 = 16;

pub struct Shrinker {
    files: IdVec<ObjectIndex, File>,
    rounds: u32,
    /// The sizes are final.
    pub is_settled: bool,
    global_pointer: Option<SymbolId>,
}

#[derive(Default)]
struct File {
    sections: Vec<Section>,
    low_parts: LowParts,
}

struct Section {
    index: SectionIndex,
    chunk: usize,
    code: Code,
    has_changed: bool,
}

impl Shrinker {
    /// Reads the code, and trims its padding. For most CPUs there is nothing to do, and it is settled at once.
    pub fn new(
        config: &LinkConfig,
        analysis: &mut Analysis,
        file_layouts: &mut IdSlice<ObjectIndex, FileLayout>,
    ) -> Result<Self> {
        let mut shrinker =
            Self { files: IdVec::default(), rounds: 0, is_settled: true, global_pointer: None };
        let Some(shrinking) = &config.arch.abi().shrinking else { return Ok(shrinker) };
        let files = analysis.resolution.objects.par_iter().zip(file_layouts.par_iter_mut());
        shrinker.files =
            in_order(files.map(|(object, file_layout)| File::read(config, object, file_layout)))?.into();
        shrinker.global_pointer = usable_global_pointer(config, analysis, shrinking);
        shrinker.is_settled =
            !shrinker.files.iter().flat_map(|file| &file.sections).any(|section| section.code.has_choices());
        shrinker.apply(analysis, file_layouts);
        Ok(shrinker)
    }

    pub fn global_pointer(&self, resolved_symbols: &IdSlice<SymbolId, ResolvedSymbol>) -> Option<u64> {
        self.global_pointer.map(|symbol_id| resolved_symbols[symbol_id].address)
    }

    /// Chooses the forms for the addresses of a trial. [`Shrinker::apply`] must follow.
    pub fn choose(&mut self, trial: &TrialLayout) {
        self.rounds += 1;
        let round = Round {
            global_pointer: self.global_pointer(trial.resolved_symbols),
            is_last: false,
            may_shrink: self.rounds <= SHRINKING_ROUNDS,
            is_growth_final: self.rounds > FREE_ROUNDS,
            margin: 0,
        };
        self.is_settled = !self.choose_for(trial, &round);
        if self.is_settled {
            self.choose_for(trial, &Round { is_last: true, ..round });
        } else if !round.may_shrink {
            self.choose_for(trial, &Round { margin: 1 << (self.rounds - SHRINKING_ROUNDS).min(30), ..round });
        }
    }

    fn choose_for(&mut self, trial: &TrialLayout, round: &Round) -> bool {
        let indexes = self.files.par_indexes();
        let changes = indexes.zip(&mut self.files).map(|(index, file)| file.choose(trial, round, index));
        changes.reduce(|| false, |a, b| a | b)
    }

    /// Gives the chunks their new sizes, and tells the objects how their bytes have moved.
    pub fn apply(&mut self, analysis: &mut Analysis, file_layouts: &mut IdSlice<ObjectIndex, FileLayout>) {
        let (objects, is_settled) = (&mut analysis.resolution.objects, self.is_settled);
        let files = self.files.par_iter_mut().zip(&mut *objects).zip(file_layouts.par_iter_mut());
        files.for_each(|((file, object), file_layout)| file.apply(object, file_layout, is_settled));
        // The symbols of a folded section are now in the one that stayed.
        for (object_index, liveness) in analysis.liveness.enumerated() {
            for &(section, kept) in &liveness.folded {
                if let Some(shifts) = objects[kept.object].shrunk.shifts.get(kept.section).cloned() {
                    *shifts_of(&mut objects[object_index], section) = shifts;
                }
            }
        }
    }
}

/// The symbols that scripts read, with the offsets that they have now.
pub fn moved_symbols<'a>(
    symbols: &HashMap<&'a str, InputSymbol>,
    files: &IdSlice<ObjectIndex, ObjectView>,
    file_layouts: &IdSlice<ObjectIndex, FileLayout>,
) -> HashMap<&'a str, InputSymbol> {
    let mut moved = symbols.clone();
    for symbol in moved.values_mut() {
        if let InputSymbol::InChunk(file, chunk, offset) = symbol
            && let Some(section) = file_layouts[*file].chunks[*chunk].plain_section()
        {
            *offset = files[*file].object.shrunk.offset(section, *offset);
        }
    }
    moved
}

/// Code may use the register only if start-up code has set it, which it cannot have done without naming the symbol.
fn usable_global_pointer(
    config: &LinkConfig,
    analysis: &Analysis,
    shrinking: &Shrinking,
) -> Option<SymbolId> {
    let symbol_id = analysis.resolution.find(key_of(shrinking.global_pointer.as_bytes()))?;
    let ResolvedSymbol { flags, needs, .. } = analysis.resolved_symbols[symbol_id];
    let is_named = !flags.contains(SymbolFlags::LINKER)
        || analysis.resolution.slot(symbol_id).reference_flags().contains(ReferenceFlags::REFERENCED);
    let is_wanted = config.settings.cpu.relax_global_pointer.unwrap_or(is_named)
        && (shrinking.allows_global_pointer)(&analysis.resolution.attributes);
    (is_wanted && !needs.is_empty() && !flags.contains(SymbolFlags::UNDEFINED)).then_some(symbol_id)
}

fn shifts_of(object: &mut Object, section: SectionIndex) -> &mut Shifts {
    if object.shrunk.is_empty() {
        object.shrunk.shifts = object.sections.map_to(Shifts::default());
    }
    &mut object.shrunk.shifts[section]
}

/// The symbol of a relocation, if the object defines it in `section`.
fn label_in(object: &Object, section: SectionIndex, relocation: &Relocation) -> Option<&'static elf::Symbol> {
    let index = SymbolIndex::of(relocation);
    object.symbols.get(index).filter(|_| object.symbol_section(index) == SymbolSection::Section(section))
}

impl File {
    fn read(config: &LinkConfig, object: &Object, file_layout: &mut FileLayout) -> Result<Self> {
        let mut file = Self::default();
        let flags = elf::reader::file_header(object.source.bytes).map_or(0, |header| header.e_flags.get(LE));
        for (position, chunk) in file_layout.chunks.iter_mut().enumerate() {
            let Some(index) = chunk.plain_section() else { continue };
            // Assembly that gives its section no flags is not allocated, but a script may still place it.
            let is_allocated = object.sections[index].kind.is_allocated();
            if !is_allocated && describes_the_file(object.section_name(index)) {
                continue;
            }
            let freedom = Freedom::new(config.arch, flags, config.mode.relaxes && is_allocated);
            let label = |relocation: &Relocation| label_in(object, index, relocation);
            let code = Code::read(object.contents(index), object.relocations(index), freedom, label);
            let code = code.map_err(|(relocation, fault)| {
                let error = match fault {
                    Fault::Outside => RelocError::Damaged,
                    Fault::NoHighPart => RelocError::NoHighPart,
                };
                relocations::failures(config, object, &[FailedReloc { section: index, relocation, error }])
            })?;
            let Some(code) = code else { continue };
            if let Some(alignment) = code.alignment() {
                chunk.alignment_log = chunk.alignment_log.max(alignment.ilog2() as u8);
                chunk.needs_alignment = true;
            }
            file.sections.push(Section { index, chunk: position, code, has_changed: true });
        }
        file.sections.sort_unstable_by_key(|section| section.index);
        file.low_parts = LowParts::new(file.sections.iter().map(|section| &section.code));
        Ok(file)
    }

    fn choose(&mut self, trial: &TrialLayout, round: &Round, object_index: ObjectIndex) -> bool {
        let writer = trial.writer(object_index);
        let (object, mode) = (writer.file.object, trial.config.mode);
        let mut has_changed = false;
        for section in &mut self.sections {
            let relocated = object.relocated(section.index, mode.arch.encoding());
            let target = |relocation: &Relocation| {
                let plan =
                    relocated.plan_one(mode, &writer.file.object_resolution.symbol_flags, relocation).ok()?;
                let resolved = match object.symbol_ref_of(plan.symbol) {
                    Some(symbol_ref) => trial.resolved_symbols[object.symbol_refs[symbol_ref].symbol_id],
                    // A local ifunc's PLT entry is not found this way, and is too rare to matter.
                    None if plan.needs.has_entries() => return None,
                    None => writer.local_symbol(plan.symbol),
                };
                writer.target(&plan, &resolved)
            };
            let address = writer.section_addresses.section(section.index).unwrap_or(0);
            let is_code = |relocation: &Relocation| is_code(trial, object_index, SymbolIndex::of(relocation));
            section.has_changed |= section.code.choose(round, &self.low_parts, address, target, is_code);
            has_changed |= section.has_changed;
        }
        has_changed
    }

    fn apply(&mut self, object: &mut Object, file_layout: &mut FileLayout, is_settled: bool) {
        for section in self.sections.iter_mut().filter(|section| section.has_changed) {
            section.has_changed = false;
            let size = object.contents(section.index).len() as u64;
            let shifts = shifts_of(object, section.index);
            section.code.measure(shifts);
            file_layout.chunks[section.chunk].size = shifts.apply(size);
        }
        if is_settled {
            object.shrunk.code =
                self.sections.drain(..).map(|section| (section.index, section.code)).collect();
        }
    }
}

/// Whether a symbol is a label in code. One that a script defines is, if its output section holds any.
fn is_code(trial: &TrialLayout, object_index: ObjectIndex, symbol: SymbolIndex) -> bool {
    let object = trial.files[object_index].object;
    let in_object = |object: &Object, symbol: SymbolIndex| matches!(object.symbol_section(symbol), SymbolSection::Section(section) if object.has_flag(section, elf::SHF_EXECINSTR));
    let Some(symbol_ref) = object.symbol_ref_of(symbol) else { return in_object(object, symbol) };
    let symbol_id = object.symbol_refs[symbol_ref].symbol_id;
    let resolved = &trial.resolved_symbols[symbol_id];
    if resolved.flags.contains(SymbolFlags::LINKER) {
        let mut sections =
            trial.layout.sections.iter().filter(|section| section.header_index == resolved.section);
        return sections.any(|section| section.attributes.has(elf::SHF_EXECINSTR));
    }
    trial.resolution.winner(symbol_id).is_some_and(|winner| {
        let object = trial.files[winner.object].object;
        in_object(object, object.symbol_refs[winner.symbol_ref].symbol)
    })
}
