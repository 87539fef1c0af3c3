//! `NOCROSSREFS` and `NOCROSSREFS_TO`: output sections that must not refer to each other.

use super::link::Link;
use crate::base::id::{SectionIndex, SymbolIndex};
use crate::config::LinkConfig;
use crate::model::object::{Object, SymbolSection};
use relink_diagnostic::Diagnostic;
use relink_script::Command;

pub fn check(config: &LinkConfig, link: &Link) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    for command in &config.commands {
        let Command::NoCrossReferences { to, sections } = command else { continue };
        let protected = to.as_ref().map_or(&sections[..], std::slice::from_ref);
        for (object, liveness) in link.analysis.resolution.objects.iter().zip(&link.analysis.liveness) {
            for section in object.sections.indexes().filter(|&section| liveness.live[section]) {
                let Some(from) = output_among(link, object, section, sections) else { continue };
                diagnostics.extend(object.relocations(section).iter().filter_map(|relocation| {
                    let symbol = SymbolIndex::of(relocation);
                    let (owner, symbol_section) = definition(link, object, symbol)?;
                    let to = output_among(link, owner, symbol_section, protected).filter(|&to| to != from)?;
                    let (source, name) = (object.source, config.show(object.symbol_or_section_name(symbol)));
                    let cause = format!("prohibited cross reference from {from} to {name} in {to}");
                    Some(Diagnostic::error(format!("{source}: {cause}")))
                }));
            }
        }
    }
    diagnostics.dedup();
    diagnostics
}

/// The object and section that hold what a symbol has resolved to.
fn definition<'a>(
    link: &'a Link,
    object: &'a Object,
    symbol: SymbolIndex,
) -> Option<(&'a Object, SectionIndex)> {
    let resolution = &link.analysis.resolution;
    object.symbols.get(symbol)?;
    let (owner, symbol) = match object.symbol_ref_of(symbol) {
        None => (object, symbol),
        Some(symbol_ref) => {
            let winner = resolution.winner(object.symbol_refs[symbol_ref].symbol_id)?;
            let owner = &resolution.objects[winner.object];
            (owner, owner.symbol_refs[winner.symbol_ref].symbol)
        }
    };
    let SymbolSection::Section(section) = owner.symbol_section(symbol) else { return None };
    Some((owner, section))
}

/// The one of `names` that is an input section's output section.
fn output_among<'a>(
    link: &Link,
    object: &Object,
    section: SectionIndex,
    names: &'a [String],
) -> Option<&'a String> {
    let section = object.sections.get(section).filter(|section| section.kind.is_copied())?;
    let output = link.layout.section_of(section.part)?;
    names.iter().find(|name| name.as_bytes() == output.name)
}
