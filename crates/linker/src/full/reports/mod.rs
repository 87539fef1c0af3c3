//! The reports that options ask for, such as `--trace` and `--why-extract`, and the warnings of
//! `--warn-common` and `--override`.

mod back_references;
pub mod dependency_file;
pub mod map;
pub mod map_lines;
mod overflow;
pub mod relative_relocations;
pub mod reproduction;
pub mod uncopied;
mod why_live;

use super::analysis::Analysis;
use super::link::Link;
use crate::base::id::{FileId, SymbolId};
use crate::config::LinkConfig;
use crate::model::naming::key_of;
use crate::model::object::Object;
use crate::model::symbol_ref::SymbolKind;
use crate::stages::resolve::members::ExtractReason;
use relink_diagnostic::{Diagnostic, Error, Result};
use relink_explain::overrides::{self, Method};
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;

/// Prints to standard output. An error there, such as a closed pipe, is no reason to fail a link.
pub fn print(text: &str) {
    _ = std::io::stdout().write_all(text.as_bytes());
}

/// A path of `-` is standard output.
fn write(path: &Path, text: &[u8]) -> Result<()> {
    write_pieces(path, &[text])
}

pub fn write_pieces(path: &Path, pieces: &[impl AsRef<[u8]>]) -> Result<()> {
    let write = |file: &mut dyn std::io::Write| {
        let mut file = std::io::BufWriter::new(file);
        pieces.iter().try_for_each(|piece| file.write_all(piece.as_ref())).and_then(|()| file.flush())
    };
    if path == Path::new("-") {
        _ = write(&mut std::io::stdout());
        return Ok(());
    }
    std::fs::File::create(path)
        .and_then(|mut file| write(&mut file))
        .map_err(|reason| Error::new(format!("cannot write {}: {reason}", path.display())))
}

/// Why an archive member was loaded.
pub struct Extraction {
    referrer: String,
    member: String,
    pub symbol: String,
}

impl Extraction {
    /// `symbol` comes from [`map_lines::loading_symbol`].
    pub fn new(
        member: String,
        reason: ExtractReason,
        symbol: String,
        name_of: impl Fn(FileId) -> String,
    ) -> Self {
        let referrer =
            if reason.symbol_id == SymbolId::NONE { "the command line".into() } else { name_of(reason.by) };
        Self { referrer, member, symbol }
    }
}

/// For each loaded archive member.
fn extractions(config: &LinkConfig, analysis: &Analysis) -> impl Iterator<Item = Extraction> {
    let resolution = &analysis.resolution;
    resolution.objects.iter().filter(|object| object.source.is_lazy()).map(|member| {
        let reason = resolution.extract_reasons[member.id];
        let symbol = map_lines::loading_symbol(config, member, reason.symbol_id);
        Extraction::new(member.source.to_string(), reason, symbol, |by| {
            resolution.candidates[by].source.to_string()
        })
    })
}

/// A map that has been written, with what the state keeps of it.
pub struct WrittenMap {
    /// By object.
    pub files: Vec<map::MappedFile<'static>>,
    pub extractions: Vec<Extraction>,
}

/// Writes the map, if one is asked for.
pub fn write_map(config: &LinkConfig, link: &Link) -> Result<Option<WrittenMap>> {
    let Some(path) = config.options.map_path() else { return Ok(None) };
    let (files, extractions) =
        (map::mapped_files(config, link), Vec::from_iter(extractions(config, &link.analysis)));
    let mut pieces = map::map(config, &link.layout, &extractions, &files);
    if config.options.reports.cross_references {
        pieces.push(map::cross_references(config, &link.analysis).into_bytes());
    }
    write_pieces(&path, &pieces).map(|()| Some(WrittenMap { files, extractions }))
}

/// The map and the memory usage of `-r`. `sections` gives the map's list of output sections.
pub fn on_partial_link(
    config: &LinkConfig,
    analysis: &Analysis,
    sections: impl FnOnce() -> Vec<u8>,
) -> Result<()> {
    if config.options.reports.memory_usage {
        print(&map::memory_usage(&[]));
    }
    let Some(path) = config.options.map_path() else { return Ok(()) };
    let discarded = analysis.resolution.objects.iter().zip(&analysis.liveness).map(|(object, liveness)| {
        let mut lines = map_lines::FileLines::default();
        lines.add_discarded(config, object, liveness);
        (object.source.to_string(), lines)
    });
    let extractions = Vec::from_iter(extractions(config, analysis));
    let mut pieces =
        vec![map::introduction(config, &[], &extractions, &Vec::from_iter(discarded)), sections()];
    if config.options.reports.cross_references {
        pieces.push(map::cross_references(config, analysis).into_bytes());
    }
    write_pieces(&path, &pieces)
}

/// The reports that need addresses. A layout that has failed gets them too, and then its error.
pub fn on_layout(config: &LinkConfig, link: &Link) -> Result<()> {
    let written = write_map_and_usage(config, link);
    link.layout.failure.as_ref().map_or(written, |failure| Err(overflow::explain(config, link, failure)))
}

fn write_map_and_usage(config: &LinkConfig, link: &Link) -> Result<()> {
    let reports = &config.options.reports;
    if reports.memory_usage {
        print(&map::memory_usage(&link.layout.regions));
    }
    // A link with reserves may yet turn out plain, so its driver writes the map once that is settled.
    if config.has_reserves { Ok(()) } else { write_map(config, link).map(drop) }
}

pub fn on_analysis(config: &LinkConfig, analysis: &Analysis) -> Result<Vec<Diagnostic>> {
    let reports = &config.options.reports;
    let objects = || analysis.resolution.objects.iter().filter(|object| object.id != FileId::INTERNAL);
    let mut text = String::new();
    if reports.trace_files || reports.verbose {
        objects().for_each(|object| _ = writeln!(text, "{}", object.source));
    }
    for symbol in &reports.trace_symbols {
        let symbol_id = analysis.resolution.find(key_of(symbol.as_bytes()));
        for object in objects() {
            for symbol_ref in object.symbol_refs.iter().filter(|symbol_ref| {
                Some(symbol_ref.symbol_id) == symbol_id && symbol_ref.ref_info.kind() < SymbolKind::Lazy
            }) {
                let role =
                    if symbol_ref.ref_info.kind().defines() { "definition of" } else { "reference to" };
                _ = writeln!(text, "{}: {role} {symbol}", object.source);
            }
        }
    }
    if reports.gc_sections {
        for (object, liveness) in analysis.resolution.objects.iter().zip(&analysis.liveness) {
            for section in object
                .sections
                .indexes()
                .filter(|&section| object.sections[section].kind.is_copied() && !liveness.live[section])
            {
                _ = writeln!(
                    text,
                    "removing unused section {}:({})",
                    object.source,
                    object.section_name(section).escape_ascii()
                );
            }
        }
    }
    if reports.cross_references && reports.map.is_none() {
        text += &map::cross_references(config, analysis);
    }
    if !reports.why_live.is_empty() {
        text += &why_live::report(config, analysis);
    }
    for object in objects().filter(|_| reports.isa_levels != (false, false)) {
        let kinds = [("needed", reports.isa_levels.0), ("used", reports.isa_levels.1)];
        for ((kind, is_wanted), levels) in
            kinds.into_iter().zip(config.arch.isa_levels(&object.properties.gnu))
        {
            if is_wanted && !levels.is_empty() {
                _ = writeln!(text, "{}: ISA {kind}: {}", object.source, levels.join(", "));
            }
        }
    }
    print(&text);
    if let Some(path) = &reports.why_extract {
        let rows = extractions(config, analysis)
            .map(|Extraction { referrer, member, symbol }| format!("{referrer}\t{member}\t{symbol}\n"));
        write(path, format!("reference\textracted\tsymbol\n{}", rows.collect::<String>()).as_bytes())?;
    }

    let mut diagnostics = Vec::new();
    if config.settings.warn_backrefs {
        diagnostics.extend(back_references::check(config, &analysis.resolution));
    }
    if config.settings.warn_common {
        for object in objects() {
            for index in object.commons() {
                let winner = analysis
                    .resolution
                    .winner(object.symbol_refs[index].symbol_id)
                    .map(|winner| &analysis.resolution.objects[winner.object]);
                if let Some(winner) = winner.filter(|winner| winner.id != object.id) {
                    let name = config.show(object.symbol_ref_name(index));
                    diagnostics.push(Diagnostic::warning(format!(
                        "{}: common symbol {name} is also defined in {}",
                        object.source, winner.source
                    )));
                }
            }
        }
    }
    if config.options.inputs.iter().any(|input| input.state.overrides) {
        diagnostics.extend(check_overrides(config, objects())?);
    }
    Ok(diagnostics)
}

fn check_overrides<'a>(
    config: &LinkConfig,
    objects: impl Iterator<Item = &'a Object>,
) -> Result<Vec<Diagnostic>> {
    let named: Vec<_> = objects.map(|object| (object.source.to_string(), object.source)).collect();
    let files = |overrides: bool| {
        let chosen = named.iter().filter(|(_, source)| source.input.state.overrides == overrides);
        chosen.map(|(name, source)| overrides::File { name, bytes: source.bytes }).collect::<Vec<_>>()
    };
    overrides::check(&files(true), &files(false), Method::Linked { is_library: config.mode.is_shared })
}
