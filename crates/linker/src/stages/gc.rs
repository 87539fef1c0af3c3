//! Marks the live sections of one object (`--gc-sections`), and scans their relocations for what they need:
//! GOT slots, PLT entries, copies and dynamic relocations.
//!
//! Without `--gc-sections` nearly every section is a root, so the same pass does the scanning. Marking stops
//! at the edge of the object: the driver carries each symbol in [`Liveness::reached`] to the file that won
//! it.

use super::reloc::plan::{Access, DynamicReloc, RelocError, RelocatedBytes};
use super::reloc::relr;
use super::resolve::object_resolution::ObjectResolution;
use crate::base::id::{FileId, Id, SectionId, SectionIndex, SymbolId, SymbolIndex, SymbolRefIndex};
use crate::base::id_vec::IdVec;
use crate::base::key::Key;
use crate::config::LinkConfig;
use crate::model::object::eh_frame::Record;
use crate::model::object::sections::{Retention, SectionKind};
use crate::model::object::{AHEAD, Object};
use crate::model::properties::ObjectProperties;
use crate::model::symbol::{Needs, SymbolFlags};
use crate::model::symbol_ref::{RefInfo, SymbolKind};
use foldhash::HashSet;
use relink_elf::encoding::Encoding;
use relink_elf::{self as elf, Relocation};
use relink_sys::processor::prefetch;
use std::collections::VecDeque;

/// A relocation that cannot be carried out.
#[derive(Clone, Copy)]
pub struct FailedReloc {
    pub section: SectionIndex,
    pub relocation: Relocation,
    pub error: RelocError,
}

#[derive(Default)]
pub struct Liveness {
    pub live: IdVec<SectionIndex, bool>,
    /// `--icf`: each section that was folded, and so is no longer live, with the identical one that replaces
    /// it. Sorted.
    pub folded: Vec<(SectionIndex, SectionId)>,
    /// What this object's live relocations need of each global symbol. Empty for a shared library.
    pub needs: IdVec<SymbolRefIndex, Needs>,
    /// For each `SymbolRef` in use, why it is: the global symbol through which marking had entered this
    /// object when it first met a reference to it, or `SymbolId::ROOT`. While that parent stays live, so does
    /// the reference, which spares an update from marking the whole program again.
    pub gc_parents: IdVec<SymbolRefIndex, SymbolId>,
    /// Local symbols that need a GOT slot or a PLT entry.
    local_needs: Vec<(SymbolIndex, Needs)>,
    pub relative_relocations: u32,
    pub symbol_relocations: u32,
    pub relr_words: u32,
    /// The first relocation that needs a dynamic relocation in a read-only section (`DT_TEXTREL`), with that
    /// section.
    pub text_relocation: Option<(SectionIndex, Relocation)>,
    pub failures: Vec<FailedReloc>,
    /// The `SymbolRef`s that have come into use since the driver last emptied this.
    pub reached: Vec<SymbolRefIndex>,
    /// The sections that are live but not yet scanned, each with the global symbol through which it was
    /// reached.
    pending: VecDeque<(SectionIndex, SymbolId)>,
}

/// What marking reads of one object.
#[derive(Clone, Copy)]
pub struct MarkContext<'a> {
    pub config: &'a LinkConfig,
    pub object: &'a Object,
    pub object_resolution: &'a ObjectResolution,
}

impl Object {
    /// A loaded section with its relocations, ready for planning.
    #[inline]
    pub fn relocated(&self, section: SectionIndex, encoding: Encoding) -> RelocatedBytes {
        let relocations = self.relocations(section);
        let access = if self.has_flag(section, elf::SHF_WRITE) { Access::Writable } else { Access::ReadOnly };
        let is_aligned = self.headers[section].sh_addralign.get(elf::LE) >= encoding.address_size()
            && !(access == Access::Writable && self.is_old_style_array(section));
        RelocatedBytes { code: self.contents(section), relocations, start: 0, access, is_aligned }
    }

    /// The same for an unwind record. An FDE's first relocation points at its own function, and is left out:
    /// the function keeps the FDE alive, and not the reverse.
    #[inline]
    pub fn relocated_frame(&self, record: &Record) -> RelocatedBytes {
        let (code, relocations) = self.frame(record);
        let relocations = &relocations[usize::from(!record.is_cie())..];
        RelocatedBytes {
            code,
            relocations,
            start: record.bytes.start.into(),
            access: Access::Fixed,
            is_aligned: false,
        }
    }

    /// Whether a reference from this section to a discarded one is harmless. Compilers put the unwind and
    /// exception tables of a COMDAT function outside its group, so they remain when the group is discarded.
    pub fn tolerates_discarded(&self, section: SectionIndex) -> bool {
        self.sections[section].kind == SectionKind::EhFrame
            || self.section_name(section) == b".gcc_except_table"
    }
}

impl Liveness {
    /// Marks from the object's roots, the sections that are live even if nothing refers to them. `is_bounded`
    /// tells whether anything refers to the `__start_` or `__stop_` symbol of a section name.
    pub fn from_roots(context: MarkContext, is_bounded: impl Fn(&[u8]) -> bool) -> Self {
        let object = context.object;
        let symbol_refs = if object.library.is_some() { 0 } else { object.symbol_refs.len() };
        let mut liveness = Self {
            live: object.sections.map_to(false),
            needs: vec![Needs::empty(); symbol_refs].into(),
            gc_parents: vec![SymbolId::NONE; symbol_refs].into(),
            ..Self::default()
        };
        let mut last_asked: (&[u8], bool) = (&[], false);
        for (index, section) in object.sections.enumerated() {
            let is_root = match section.retention {
                Retention::IfReferenced => false,
                Retention::Always => true,
                Retention::IfBounded => {
                    let name = object.section_name(index);
                    if name != last_asked.0 {
                        last_asked = (name, is_bounded(name));
                    }
                    last_asked.1
                }
            };
            if is_root {
                liveness.enqueue(object, index, SymbolId::ROOT);
            }
        }
        if context.config.settings.gc_sections {
            // A group with no loaded section holds debug info. No live relocation could reach it, so it is a
            // root.
            for group in &object.groups {
                if !group.members().any(|member| object.sections[member].kind.is_allocated()) {
                    group.members().for_each(|member| liveness.enqueue(object, member, SymbolId::ROOT));
                }
            }
        }
        if object.id == FileId::INTERNAL {
            let waiting: HashSet<_> = waiting_reads(context.config, object).map(|(read, _)| read).collect();
            for symbol_ref in object.symbol_refs.indexes().filter(|read| !waiting.contains(read)) {
                liveness.use_from_script(context, symbol_ref);
            }
        }
        liveness.drain(context);
        if imports_unused(context.config) && object.id != FileId::INTERNAL {
            liveness.import_unused(context);
        }
        liveness
    }

    /// Makes one of the internal file's references live.
    pub fn use_from_script(&mut self, context: MarkContext, symbol_ref: SymbolRefIndex) {
        self.use_symbol_ref(context, symbol_ref, Needs::USED, SymbolId::ROOT);
    }

    /// Lists in `.dynsym` the symbols that the object declares but never uses, as other linkers do. A library
    /// can thus ask that the programs which use it supply a symbol.
    fn import_unused(&mut self, MarkContext { config, object, object_resolution }: MarkContext) {
        let is_open = config.mode.is_shared || config.settings.export_dynamic;
        let imported = if is_open { SymbolFlags::PREEMPTIBLE } else { SymbolFlags::IMPORTED };
        let flags = object_resolution.symbol_flags.iter().skip(object.first_global.index());
        for ((needs, flags), symbol_ref) in self.needs.iter_mut().zip(flags).zip(&object.symbol_refs) {
            if needs.is_empty()
                && flags.contains(imported)
                && flags.intersects(SymbolFlags::IMPORTED | SymbolFlags::UNDEFINED)
                && !symbol_ref.ref_info.is_discarded()
            {
                *needs = Needs::DYNAMIC_RELOC;
            }
        }
    }

    /// Whether the section is live, or was until it was folded.
    #[inline]
    pub fn has_address(&self, section: SectionIndex) -> bool {
        self.live.get(section) == Some(&true)
            || self.folded.binary_search_by_key(&section, |&(folded, _)| folded).is_ok()
    }

    /// Continues marking from definitions that this object has won, and that have turned out to be live.
    pub fn enter(&mut self, context: MarkContext, symbol_refs: impl Iterator<Item = SymbolRefIndex>) {
        for symbol_ref in symbol_refs.map(|symbol_ref| &context.object.symbol_refs[symbol_ref]) {
            self.enqueue_definition(context, symbol_ref.symbol, symbol_ref.symbol_id);
        }
        self.drain(context);
    }

    #[inline]
    fn enqueue_definition(&mut self, context: MarkContext, symbol: SymbolIndex, parent: SymbolId) {
        if let Some(&section @ SectionIndex(1..)) = context.object_resolution.defining_sections.get(symbol) {
            self.enqueue_copied(section, parent);
        }
    }

    #[inline]
    fn enqueue(&mut self, object: &Object, section: SectionIndex, parent: SymbolId) {
        if object.sections.get(section).is_some_and(|section| section.kind.is_copied()) {
            self.enqueue_copied(section, parent);
        }
    }

    #[inline]
    fn enqueue_copied(&mut self, section: SectionIndex, parent: SymbolId) {
        if !std::mem::replace(&mut self.live[section], true) {
            self.pending.push_back((section, parent));
        }
    }

    /// Marking is a chain of cache misses: a section's header leads to its relocations. So the header is
    /// prefetched while the section is far back in the queue, and the relocations when it is near the front.
    #[inline]
    fn prefetch_pending(&self, object: &Object, is_first: bool) {
        let stage = |distance: usize| {
            let places = if is_first { 0 } else { distance }..self.pending.len().min(distance + 1);
            places.map(|place| self.pending[place].0)
        };
        stage(2 * AHEAD).for_each(|section| object.prefetch_header(section));
        for section in stage(AHEAD / 2) {
            object.prefetch_contents(section, false);
            object
                .frames
                .records
                .get((object.sections[section].last_frame as usize).wrapping_sub(1))
                .inspect(|record| prefetch(*record));
        }
    }

    /// Scans the pending sections, and all that they keep alive: what their relocations name, what their FDEs
    /// name (exception tables and personality routines), the rest of their groups, and their `SHF_LINK_ORDER`
    /// dependents.
    fn drain(&mut self, context: MarkContext) {
        let object = context.object;
        // How many sections at the front of the queue have been prefetched.
        let mut ready = 0;
        while !self.pending.is_empty() {
            self.prefetch_pending(object, ready == 0);
            ready = self.pending.len().min(2 * AHEAD) - 1;
            let Some((index, parent)) = self.pending.pop_front() else { break };
            let section = object.sections[index];
            if section.kind == SectionKind::Allocated && section.has_relocations() {
                self.scan(context, index, &object.relocated(index, context.config.arch.encoding()), parent);
            }
            if section.kind == SectionKind::Unallocated && object.section_name(index) == b".note.stapsdt" {
                self.keep_probed(context, index, parent);
            }
            let mut frame = section.last_frame;
            while let Some(record) = object.frames.records.get((frame as usize).wrapping_sub(1)) {
                for record in [record, &object.frames.records[record.cie as usize]] {
                    if record.relocations.len() > usize::from(!record.is_cie()) {
                        self.scan(context, record.source, &object.relocated_frame(record), parent);
                    }
                }
                frame = record.previous;
            }
            if section.group != 0 && context.config.settings.gc_sections {
                let members = object.groups[section.group as usize - 1].members();
                members.for_each(|member| self.enqueue(object, member, parent));
            }
            let first = object.dependents.partition_point(|&(parent, _)| parent < index);
            for &(_, dependent) in
                object.dependents[first..].iter().take_while(|&&(parent, _)| parent == index)
            {
                self.enqueue(object, dependent, parent);
            }
        }
    }

    /// Keeps what the notes of SystemTap probes name: each probe's code and semaphore, and `.stapsdt.base`,
    /// without which tools find no probe. No other unloaded section keeps anything alive.
    fn keep_probed(&mut self, context: MarkContext, notes: SectionIndex, parent: SymbolId) {
        let object = context.object;
        let symbols = object.relocations(notes).iter().map(SymbolIndex::of);
        for symbol in symbols.filter(|&symbol| object.symbols.has_index(symbol)) {
            match object.symbol_ref_of(symbol) {
                Some(symbol_ref) => self.use_symbol_ref(context, symbol_ref, Needs::USED, parent),
                None => self.enqueue_definition(context, symbol, parent),
            }
        }
    }

    #[inline]
    fn scan(
        &mut self,
        context: MarkContext,
        section: SectionIndex,
        relocated: &RelocatedBytes,
        parent: SymbolId,
    ) {
        let object = context.object;
        let mut relr = Vec::new();
        relocated.for_each_plan(
            context.config.mode,
            &context.object_resolution.symbol_flags,
            |relocation, plan| {
                let plan = match plan {
                    Ok(plan) => plan,
                    Err(error) => {
                        return self.fail(
                            context,
                            FailedReloc { section, relocation: *relocation, error },
                            parent,
                        );
                    }
                };
                match object.symbol_ref_of(plan.symbol) {
                    Some(symbol_ref) => self.use_symbol_ref(context, symbol_ref, plan.needs, parent),
                    None => {
                        self.enqueue_definition(context, plan.symbol, parent);
                        if plan.needs.has_entries() {
                            self.local_needs.push((plan.symbol, plan.needs));
                        }
                    }
                }
                match plan.dynamic {
                    DynamicReloc::None => return,
                    DynamicReloc::Relative => self.relative_relocations += 1,
                    DynamicReloc::Symbol | DynamicReloc::Size | DynamicReloc::Narrow => {
                        self.symbol_relocations += 1
                    }
                    DynamicReloc::Relr => relr.push(plan.offset as u64),
                }
                if relocated.access != Access::Writable {
                    self.text_relocation.get_or_insert((section, *relocation));
                }
            },
        );
        if !relr.is_empty() {
            relr::encode(context.config.arch.encoding(), &mut relr, |_| self.relr_words += 1);
        }
    }

    #[cold]
    fn fail(&mut self, context: MarkContext, failure: FailedReloc, parent: SymbolId) {
        if failure.error == RelocError::DiscardedSymbol && context.object.tolerates_discarded(failure.section)
        {
            return;
        }
        self.failures.push(failure);
        // If the symbol is undefined too, that is the better thing to report.
        let symbol = SymbolIndex::of(&failure.relocation);
        if let Some(symbol_ref) = context.object.symbol_ref_of(symbol)
            && context.object.symbols.has_index(symbol)
        {
            self.use_symbol_ref(context, symbol_ref, Needs::USED, parent);
        }
    }

    #[inline]
    fn use_symbol_ref(
        &mut self,
        context: MarkContext,
        symbol_ref: SymbolRefIndex,
        needs: Needs,
        parent: SymbolId,
    ) {
        let before = self.needs[symbol_ref];
        self.needs[symbol_ref] = before | needs;
        if before.is_empty() {
            self.gc_parents[symbol_ref] = parent;
            self.reached.push(symbol_ref);
            if context.object_resolution.wins[symbol_ref] {
                self.enqueue_definition(context, context.object.symbol_refs[symbol_ref].symbol, parent);
            }
        }
    }

    /// Gives a `SymbolRef` and a `SymbolId` to each local symbol that needs a GOT or PLT entry, so that those
    /// tables can treat it as they do a global one. Call once, when marking is over.
    pub fn assign_local_ids(
        &mut self,
        object: &mut Object,
        object_resolution: &mut ObjectResolution,
        mut new_symbol: impl FnMut(&Object, SymbolRefIndex, Needs) -> SymbolId,
    ) {
        let mut locals = std::mem::take(&mut self.local_needs);
        locals.sort_unstable_by_key(|&(symbol, _)| symbol);
        for uses in locals.chunk_by(|a, b| a.0 == b.0) {
            let needs = uses.iter().fold(Needs::empty(), |all, &(_, needs)| all | needs);
            let symbol_ref = object.symbol_refs.next_index();
            object.add_symbol_ref(uses[0].0, 0, RefInfo::new(SymbolKind::Alias, elf::STV_HIDDEN));
            object.symbol_refs[symbol_ref].symbol_id = new_symbol(object, symbol_ref, needs);
            object_resolution.wins.push(true);
            self.needs.push(needs);
            self.gc_parents.push(SymbolId::NONE);
        }
    }

    /// The object's properties, with those that follow from its relocations. `None` if it has no sections.
    pub fn properties(&self, config: &LinkConfig, object: &Object) -> Option<ObjectProperties> {
        let of_library = self.needs.iter().take_while(|_| config.mode.is_shared);
        let needs = of_library.fold(Needs::empty(), |all, &needs| all | needs);
        let properties = || ObjectProperties {
            text_relocations: self.text_relocation.is_some(),
            static_tls: needs.contains(Needs::GOT_TP_OFF),
            tls_descriptors: needs.contains(Needs::TLS_DESC),
            splits_stack: object.has_split_stack_code(),
            ..object.properties.clone()
        };
        (!object.sections.is_empty()).then(properties)
    }
}

/// The internal file's references that are no roots: `PROVIDE(a = b)` keeps `b` only if `a` is live. Each comes with
/// the provided symbol. Updates do not follow these, and are ruled out where it matters.
pub fn waiting_reads(config: &LinkConfig, internal: &Object) -> impl Iterator<Item = (SymbolRefIndex, Key)> {
    let reads = config.script_symbols.provided_reads(internal.global_refs().len());
    reads.filter(|_| config.settings.gc_sections && !config.has_reserves)
}

/// Whether a global symbol is live even if nothing in the link refers to it.
#[inline]
pub fn is_root(config: &LinkConfig, flags: SymbolFlags) -> bool {
    let is_visible = !flags.intersects(SymbolFlags::LOCAL | SymbolFlags::UNDEFINED | SymbolFlags::IMPORTED);
    flags.contains(SymbolFlags::EXPORTED) || config.settings.gc_keep_exported && is_visible
}

/// Whether a reference that no relocation uses can be in `.dynsym`.
pub fn imports_unused(config: &LinkConfig) -> bool {
    config.mode.is_dynamic && !config.settings.gc_sections
}
