//! Marks the live sections of one object, and gathers what their relocations need.

use super::reloc::plan::{Access, Dynamic, Refusal, Subject};
use super::reloc::relr;
use super::resolve::object_resolution::Binding;
use crate::base::id::{FileId, NameId, SectionId};
use crate::config::Rules;
use crate::model::object::eh_frame::Record;
use crate::model::object::sections::{Kind, Retention};
use crate::model::object::{AHEAD, Object};
use crate::model::properties::Traits;
use crate::model::symbol::{Class, Needs};
use crate::model::symbol_ref::{Role, Standing};
use rayon::prelude::*;
use relink_elf::{self as elf, Relocation};
use relink_sys::processor::prefetch;
use std::collections::VecDeque;

/// A relocation that cannot be carried out.
#[derive(Clone, Copy)]
pub struct Problem {
    pub section: u32,
    pub relocation: Relocation,
    pub refusal: Refusal,
}

#[derive(Default)]
pub struct Marks {
    /// By section.
    pub live: Vec<bool>,
    /// `--icf`: a section that is no longer live, and the one that stands in for it. Sorted.
    pub folded: Vec<(u32, SectionId)>,
    /// By mention. Empty for a shared library.
    pub needs: Vec<Needs>,
    /// By mention: the name through which marking had entered this object when it first came to a
    /// reference to the mention. That name being live proves this one live.
    pub entries: Vec<NameId>,
    /// Local symbols that need table entries.
    local_needs: Vec<(u32, Needs)>,
    pub relative_relocations: u32,
    pub symbolic_relocations: u32,
    pub packed_words: u32,
    /// A dynamic relocation in a read-only section, and that section.
    pub text_relocation: Option<(u32, Relocation)>,
    pub problems: Vec<Problem>,
    /// The mentions that have come into use since the driver last emptied this.
    pub reached: Vec<u32>,
    /// The sections that are live but not yet scanned, each with the name through which it was reached.
    pending: VecDeque<(u32, NameId)>,
}

/// An object with what marking reads.
#[derive(Clone, Copy)]
pub struct Marker<'a> {
    pub rules: &'a Rules,
    pub object: &'a Object,
    pub binding: &'a Binding,
}

impl Object {
    /// A loaded section, as its relocations see it.
    #[inline]
    pub fn subject(&self, section: usize) -> Subject {
        let relocations = self.relocations(section);
        let access = if self.has_flag(section, elf::SHF_WRITE) { Access::Writable } else { Access::ReadOnly };
        let is_aligned = self.headers[section].sh_addralign.get(elf::LE) >= elf::ADDRESS_SIZE
            && !(access == Access::Writable && self.is_old_style_array(section));
        Subject { code: self.contents(section), relocations, start: 0, access, is_aligned }
    }

    /// An unwind record. An FDE's first relocation, to its own function, is left out.
    #[inline]
    pub fn frame_subject(&self, record: &Record) -> Subject {
        let (code, relocations) = self.frame(record);
        let relocations = &relocations[usize::from(!record.is_cie())..];
        Subject {
            code,
            relocations,
            start: record.bytes.start.into(),
            access: Access::Fixed,
            is_aligned: false,
        }
    }

    /// Whether a reference to a discarded section is harmless here: compilers leave the tables of
    /// discarded functions in sections that they share with others.
    pub fn tolerates_discarded(&self, section: usize) -> bool {
        self.sections[section].kind == Kind::Frames || self.section_name(section) == b".gcc_except_table"
    }
}

impl Marks {
    /// Marks what is live whatever refers to it. `is_bounded` tells whether anything refers to the
    /// `__start_` or `__stop_` symbol of a section name.
    pub fn from_roots(marker: Marker, is_bounded: impl Fn(&[u8]) -> bool) -> Self {
        let object = marker.object;
        let mentions = if object.library.is_some() { 0 } else { object.mentions.len() };
        let mut marks = Self {
            live: vec![false; object.sections.len()],
            needs: vec![Needs::empty(); mentions],
            entries: vec![NameId::NONE; mentions],
            ..Self::default()
        };
        let mut last_asked: (&[u8], bool) = (&[], false);
        for (index, section) in object.sections.iter().enumerate() {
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
                marks.enqueue(object, index, NameId::ROOT);
            }
        }
        if marker.rules.settings.gc_sections {
            // Nothing could reach a group of debug sections.
            for group in &object.groups {
                let members = group.members.iter().map(|member| member.get(elf::LE) as usize);
                if !members.clone().any(|member| object.sections[member].kind.is_allocated()) {
                    members.for_each(|member| marks.enqueue(object, member, NameId::ROOT));
                }
            }
        }
        if object.id == FileId::INTERNAL {
            (0..mentions).for_each(|mention| marks.use_mention(marker, mention, Needs::USED, NameId::ROOT));
        }
        marks.drain(marker);
        marks
    }

    /// Whether the section is live, or was until it was folded.
    #[inline]
    pub fn has_address(&self, section: usize) -> bool {
        self.live.get(section) == Some(&true)
            || self.folded.binary_search_by_key(&section, |&(folded, _)| folded as usize).is_ok()
    }

    /// Marks from definitions that this object has won, and whose names are live.
    pub fn enter(&mut self, marker: Marker, mentions: impl Iterator<Item = usize>) {
        for mention in mentions.map(|mention| &marker.object.mentions[mention]) {
            self.enqueue_home(marker, mention.symbol as usize, mention.name);
        }
        self.drain(marker);
    }

    #[inline]
    fn enqueue_home(&mut self, marker: Marker, symbol: usize, entry: NameId) {
        if let Some(&section @ 1..) = marker.binding.homes.get(symbol) {
            self.enqueue_copied(section, entry);
        }
    }

    #[inline]
    fn enqueue(&mut self, object: &Object, section: usize, entry: NameId) {
        if object.sections.get(section).is_some_and(|section| section.kind.is_copied()) {
            self.enqueue_copied(section as u32, entry);
        }
    }

    #[inline]
    fn enqueue_copied(&mut self, section: u32, entry: NameId) {
        if !std::mem::replace(&mut self.live[section as usize], true) {
            self.pending.push_back((section, entry));
        }
    }

    /// Marking is all cache misses, each found through the one before. So the queue is a pipeline, in
    /// which each section passes these stages on its way to the front.
    #[inline]
    fn prefetch_pending(&self, object: &Object, is_first: bool) {
        let stage = |distance: usize| {
            let places = if is_first { 0 } else { distance }..self.pending.len().min(distance + 1);
            places.map(|place| self.pending[place].0 as usize)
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

    fn drain(&mut self, marker: Marker) {
        let object = marker.object;
        // How many sections at the front of the queue have been through the pipeline.
        let mut ready = 0;
        while !self.pending.is_empty() {
            self.prefetch_pending(object, ready == 0);
            ready = self.pending.len().min(2 * AHEAD) - 1;
            let Some((index, entry)) = self.pending.pop_front() else { break };
            let section = object.sections[index as usize];
            if section.kind == Kind::Allocated && section.relocations != 0 {
                self.scan(marker, index, &object.subject(index as usize), entry);
            }
            let mut frame = section.last_frame;
            while let Some(record) = object.frames.records.get((frame as usize).wrapping_sub(1)) {
                for record in [record, &object.frames.records[record.cie as usize]] {
                    if record.relocations.len() > usize::from(!record.is_cie()) {
                        self.scan(marker, record.source, &object.frame_subject(record), entry);
                    }
                }
                frame = record.previous;
            }
            if section.group != 0 && marker.rules.settings.gc_sections {
                let members = object.groups[section.group as usize - 1].members;
                members.iter().for_each(|member| self.enqueue(object, member.get(elf::LE) as usize, entry));
            }
            let first = object.dependents.partition_point(|&(parent, _)| parent < index);
            for &(_, dependent) in
                object.dependents[first..].iter().take_while(|&&(parent, _)| parent == index)
            {
                self.enqueue(object, dependent as usize, entry);
            }
        }
    }

    #[inline]
    fn scan(&mut self, marker: Marker, section: u32, subject: &Subject, entry: NameId) {
        let object = marker.object;
        let mut packed = Vec::new();
        subject.for_each_plan(marker.rules.mode, &marker.binding.classes, |relocation, plan| {
            let plan = match plan {
                Ok(plan) => plan,
                Err(refusal) => {
                    return self.refuse(marker, Problem { section, relocation: *relocation, refusal }, entry);
                }
            };
            match plan.symbol.checked_sub(object.first_global) {
                Some(mention) => self.use_mention(marker, mention, plan.needs, entry),
                None => {
                    self.enqueue_home(marker, plan.symbol, entry);
                    if plan.needs.has_entries() {
                        self.local_needs.push((plan.symbol as u32, plan.needs));
                    }
                }
            }
            match plan.dynamic {
                Dynamic::None => return,
                Dynamic::Relative => self.relative_relocations += 1,
                Dynamic::Symbolic => self.symbolic_relocations += 1,
                Dynamic::Packed => packed.push(plan.offset as u64),
            }
            if subject.access != Access::Writable {
                self.text_relocation.get_or_insert((section, *relocation));
            }
        });
        if !packed.is_empty() {
            relr::encode(&mut packed, |_| self.packed_words += 1);
        }
    }

    #[cold]
    fn refuse(&mut self, marker: Marker, problem: Problem, entry: NameId) {
        if problem.refusal == Refusal::DiscardedTarget
            && marker.object.tolerates_discarded(problem.section as usize)
        {
            return;
        }
        self.problems.push(problem);
        // If the symbol is undefined too, that is the better thing to report.
        let mention =
            (problem.relocation.r_sym(elf::LE, false) as usize).wrapping_sub(marker.object.first_global);
        if mention < marker.object.global_count() {
            self.use_mention(marker, mention, Needs::USED, entry);
        }
    }

    #[inline]
    fn use_mention(&mut self, marker: Marker, mention: usize, needs: Needs, entry: NameId) {
        let before = self.needs[mention];
        self.needs[mention] = before | needs;
        if before.is_empty() {
            self.entries[mention] = entry;
            self.reached.push(mention as u32);
            if marker.binding.wins[mention] {
                self.enqueue_home(marker, marker.object.mentions[mention].symbol as usize, entry);
            }
        }
    }

    /// Gives each local symbol that needs a GOT or PLT entry a mention and a name of its own, so that
    /// those tables deal only in names. Call once, when marking is over.
    pub fn name_locals(
        &mut self,
        object: &mut Object,
        binding: &mut Binding,
        mut new_name: impl FnMut(&Object, usize, Needs) -> NameId,
    ) {
        let mut locals = std::mem::take(&mut self.local_needs);
        locals.sort_unstable_by_key(|&(symbol, _)| symbol);
        for uses in locals.chunk_by(|a, b| a.0 == b.0) {
            let needs = uses.iter().fold(Needs::empty(), |all, &(_, needs)| all | needs);
            let mention = object.mentions.len();
            object.mention(uses[0].0 as usize, 0, Role::new(Standing::Alias, elf::STV_HIDDEN));
            object.mentions[mention].name = new_name(object, mention, needs);
            binding.wins.push(true);
            self.needs.push(needs);
            self.entries.push(NameId::NONE);
        }
    }

    /// What the object asks of the program, now that its relocations are known.
    pub fn traits(&self, rules: &Rules, object: &Object) -> Option<Traits> {
        let static_tls =
            rules.mode.is_shared && self.needs.iter().any(|needs| needs.contains(Needs::GOT_THREAD_OFFSET));
        let traits = || Traits {
            text_relocations: self.text_relocation.is_some(),
            static_tls,
            ..object.traits.clone()
        };
        (!object.sections.is_empty()).then(traits)
    }
}

/// Whether a name is live although nothing in the link refers to it.
#[inline]
pub fn is_root(rules: &Rules, class: Class) -> bool {
    let is_visible = !class.intersects(Class::LOCAL | Class::UNDEFINED | Class::IMPORTED);
    class.contains(Class::EXPORTED) || rules.settings.gc_keep_exported && is_visible
}
