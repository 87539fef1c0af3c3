//! `--why-live`: for each symbol, a shortest chain of references from a root of `--gc-sections`.

use crate::base::id::{ObjectIndex, SectionId, SectionIndex, SymbolIndex, SymbolRefId};
use crate::config::LinkConfig;
use crate::full::analysis::Analysis;
use crate::model::object::sections::Retention;
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol::SymbolFlags;
use crate::stages::gc::is_root;
use foldhash::HashMap;
use relink_elf as elf;
use std::collections::VecDeque;
use std::fmt::Write as _;

#[derive(Clone, Copy)]
enum Cause {
    Root(&'static str),
    /// What the other section does, and which it is.
    Section(&'static str, SectionId),
}

struct Tracer<'a> {
    analysis: &'a Analysis,
    causes: HashMap<SectionId, Cause>,
    pending: VecDeque<SectionId>,
}

impl Tracer<'_> {
    fn reach(&mut self, section: Option<SectionId>, cause: Cause) {
        let is_live = |id: &SectionId| self.analysis.liveness[id.object].live.get(id.section) == Some(&true);
        if let Some(section) = section.filter(is_live).filter(|section| !self.causes.contains_key(section)) {
            self.causes.insert(section, cause);
            self.pending.push_back(section);
        }
    }

    /// The section of the definition that a symbol of this object stands for.
    fn target(&self, mut object: ObjectIndex, mut symbol: SymbolIndex) -> Option<SectionId> {
        let resolution = &self.analysis.resolution;
        resolution.objects[object].symbols.get(symbol)?;
        if let Some(symbol_ref) = resolution.objects[object].symbol_ref_of(symbol) {
            let winner = resolution.winner(resolution.objects[object].symbol_refs[symbol_ref].symbol_id)?;
            (object, symbol) =
                (winner.object, resolution.objects[winner.object].symbol_refs[winner.symbol_ref].symbol);
        }
        let SymbolSection::Section(section) = resolution.objects[object].symbol_section(symbol) else {
            return None;
        };
        Some(SectionId { object, section })
    }

    fn follow(&mut self) {
        while let Some(from) = self.pending.pop_front() {
            let object = &self.analysis.resolution.objects[from.object];
            let section = object.sections[from.section];
            let mut tables =
                vec![if section.kind.is_allocated() { object.relocations(from.section) } else { &[] }];
            let mut frame = section.last_frame;
            while let Some(record) = object.frames.records.get((frame as usize).wrapping_sub(1)) {
                tables.extend(
                    [record, &object.frames.records[record.cie as usize]]
                        .map(|record| object.frame(record).1),
                );
                frame = record.previous;
            }
            for relocation in tables.into_iter().flatten() {
                self.reach(
                    self.target(from.object, SymbolIndex::of(relocation)),
                    Cause::Section("referenced by", from),
                );
            }
            let group = object
                .groups
                .get((section.group as usize).wrapping_sub(1))
                .into_iter()
                .flat_map(|group| group.members());
            let first = object.dependents.partition_point(|&(parent, _)| parent < from.section);
            let dependents =
                object.dependents[first..].iter().take_while(|&&(parent, _)| parent == from.section);
            for section in group.chain(dependents.map(|&(_, dependent)| dependent)) {
                self.reach(Some(SectionId { section, ..from }), Cause::Section("kept together with", from));
            }
        }
    }

    fn trace(&mut self, config: &LinkConfig) {
        let Analysis { resolution, resolved_symbols, object_resolutions, liveness, .. } = self.analysis;
        let objects = || resolution.objects.enumerated().filter(|(_, object)| object.library.is_none());
        let internal = &resolution.objects[ObjectIndex::INTERNAL];
        for (index, symbol_ref) in internal.global_refs().enumerated() {
            let is_entry = internal.symbol_ref_name(index) == config.entry().as_bytes();
            let cause =
                Cause::Root(if is_entry { "the entry point" } else { "named by an option or a script" });
            if liveness[ObjectIndex::INTERNAL].needs.get(index).is_some_and(|needs| !needs.is_empty()) {
                self.reach(self.target(ObjectIndex::INTERNAL, symbol_ref.symbol), cause);
            }
        }
        for (index, object) in objects() {
            for symbol_ref in object_resolutions[index].won().map(|won| object.symbol_refs[won]) {
                if is_root(config, resolved_symbols[symbol_ref.symbol_id].flags) {
                    self.reach(self.target(index, symbol_ref.symbol), Cause::Root("exported"));
                }
            }
        }
        // What the first roots do not reach is live for a reason that no relocation shows.
        for (retention, reason) in [
            (Retention::Always, "kept by KEEP, or for its type, flags or name"),
            (Retention::IfBounded, "kept by a __start_ or __stop_ symbol"),
            (Retention::IfReferenced, "kept by a probe or a script"),
        ] {
            for (index, object) in objects() {
                for (section, _) in
                    object.sections.enumerated().filter(|(_, section)| section.retention == retention)
                {
                    self.reach(Some(SectionId { object: index, section }), Cause::Root(reason));
                }
            }
            self.follow();
        }
    }
}

/// A section's only function or variable, or else its own name.
fn label(config: &LinkConfig, object: &Object, section: SectionIndex) -> String {
    let mut inside = object.symbols.indexes().filter(|&symbol| {
        matches!(object.symbols[symbol].st_type(), elf::STT_FUNC | elf::STT_OBJECT)
            && object.symbol_section(symbol) == SymbolSection::Section(section)
    });
    let only = inside.next().filter(|_| inside.next().is_none());
    format!(
        "{}:({})",
        object.source,
        config.show(only.map_or(object.section_name(section), |only| object.symbol_name(only)))
    )
}

pub fn report(config: &LinkConfig, analysis: &Analysis) -> String {
    let (resolution, collects) = (&analysis.resolution, config.settings.gc_sections);
    let mut tracer = Tracer { analysis, causes: HashMap::default(), pending: VecDeque::new() };
    tracer.trace(config);
    let mut labels = HashMap::default();
    let mut text = String::new();
    for (index, object) in resolution.objects.enumerated().filter(|(_, object)| object.library.is_none()) {
        for symbol in object.symbols.indexes() {
            let name = object.symbol_name(symbol);
            if name.is_empty() || !config.options.reports.why_live.iter().any(|pattern| pattern.matches(name))
            {
                continue;
            }
            let is_own = object.symbol_ref_of(symbol).is_none_or(|symbol_ref| {
                let symbol_id = object.symbol_refs[symbol_ref].symbol_id;
                resolution.winner(symbol_id) == Some(SymbolRefId { object: index, symbol_ref })
                    && !analysis.resolved_symbols[symbol_id].flags.contains(SymbolFlags::LINKER)
            });
            let section = tracer.target(index, symbol).filter(|_| is_own);
            let Some(mut cause) = section.and_then(|section| tracer.causes.get(&section).copied()) else {
                continue;
            };
            cause = if collects { cause } else { Cause::Root("no --gc-sections") };
            _ = write!(text, "live symbol: {}:({})", object.source, config.show(name));
            while let Cause::Section(relation, from) = cause {
                let label = labels
                    .entry(from)
                    .or_insert_with(|| label(config, &resolution.objects[from.object], from.section));
                _ = write!(text, "\n>>> {relation}: {label}");
                cause = tracer.causes[&from];
            }
            if let Cause::Root(reason) = cause {
                _ = writeln!(text, " ({reason})");
            }
        }
    }
    text
}
