//! Words the errors and warnings about an object's relocations and GNU properties.

use super::source_locator::SourceLocator;
use crate::base::id::SymbolIndex;
use crate::config::LinkConfig;
use crate::model::object::Object;
use crate::stages::gc::{FailedReloc, Liveness};
use crate::stages::reloc::plan::RelocError;
use relink_diagnostic::{Diagnostic, Report};
use relink_elf::{LE, Relocation};

/// One object with more than this many is wrong throughout, and the rest add nothing.
const MAX_PER_OBJECT: usize = 20;

fn subject(config: &LinkConfig, object: &Object, relocation: &Relocation) -> String {
    let symbol = SymbolIndex::of(relocation);
    let name = object.symbols.has_index(symbol).then(|| config.show(object.symbol_or_section_name(symbol)));
    let against =
        name.filter(|name| !name.is_empty()).map(|name| format!(" against {name}")).unwrap_or_default();
    format!("relocation {}{against}", config.arch.relocation_name(relocation.r_type(LE, false)))
}

pub fn failures(config: &LinkConfig, object: &Object, failures: &[FailedReloc]) -> Vec<Diagnostic> {
    if failures.is_empty() {
        return Vec::new();
    }
    let mut failures = failures.to_vec();
    failures.sort_by_key(|failure| (failure.section, failure.relocation.r_offset.get(LE)));
    let locator = SourceLocator::new(config, object);
    let (output, flag) =
        if config.mode.is_shared { ("a shared library", "-fPIC") } else { ("a PIE", "-fPIE or -fPIC") };
    let recompile = Some(format!("recompile with {flag}"));
    let report = |failure: &FailedReloc| {
        let relocation_type = failure.relocation.r_type(LE, false);
        let alignment =
            config.arch.classify(relocation_type).map_or(1, |expr| config.arch.field_alignment(expr.field));
        let (cause, hint) = match failure.error {
            // The relocations of the instruction set that such a CPU lacks are unknown.
            RelocError::UnknownType if config.arch.mode_bit() != 0 => (
                format!("is not supported for {}", config.arch.name()),
                Some("compile or assemble it with the same -mcpu as the other files".to_owned()),
            ),
            RelocError::UnknownType => ("is not supported here".to_owned(), None),
            RelocError::Damaged => ("is damaged: its symbol or its offset is out of bounds".to_owned(), None),
            RelocError::NotPositionIndependent => (format!("cannot be used in {output}"), recompile.clone()),
            RelocError::AbsoluteSymbol => (format!("cannot reach an absolute symbol from {output}"), None),
            RelocError::NoCopy => (
                "needs a copy relocation, which -z nocopyreloc forbids".to_owned(),
                Some("recompile with -fPIC".to_owned()),
            ),
            RelocError::ThreadLocalMismatch => (
                "mixes up a thread-local (TLS) and an ordinary symbol".to_owned(),
                Some("declare it the same way everywhere".to_owned()),
            ),
            RelocError::LocalExecOutsideExecutable => (
                "can only reach an executable's own thread-locals".to_owned(),
                Some("recompile with -fPIC, and without -ftls-model=local-exec".to_owned()),
            ),
            RelocError::UnknownSequence => {
                ("is not in the instruction that the ABI requires".to_owned(), None)
            }
            RelocError::DiscardedSymbol => ("refers to a discarded section".to_owned(), None),
            RelocError::NoHighPart => (
                "names no instruction with the high part of its value".to_owned(),
                Some("it needs the label of that instruction, in the same section".to_owned()),
            ),
            RelocError::GotAddend => ("has an addend, which a GOT entry cannot hold".to_owned(), None),
            RelocError::NoVeneer => (
                "needs a veneer against a processor erratum, and none is within reach".to_owned(),
                Some("split the section, as -ffunction-sections does".to_owned()),
            ),
            RelocError::OutOfRange(value) if !value.is_multiple_of(alignment) => (
                format!("is misaligned: the instruction needs a multiple of {alignment}"),
                Some("align the symbol's definition as its declaration says".to_owned()),
            ),
            RelocError::OutOfRange(value) => (
                format!("is out of range: {} does not fit", config.arch.wrap(value) as i64),
                Some(config.arch.range_hint(relocation_type).to_owned()),
            ),
        };
        let note = locator.note("referenced by", failure.section, failure.relocation.r_offset.get(LE));
        let subject = match failure.error {
            RelocError::NoVeneer => "an instruction".to_owned(),
            _ => subject(config, object, &failure.relocation),
        };
        let headline = format!("{}: {subject} {cause}", object.source);
        Diagnostic { hint, ..Diagnostic::error(headline).with_note(note) }
    };
    failures.iter().take(MAX_PER_OBJECT).map(report).collect()
}

/// The relocations that failed when the object was scanned, and its warnings: text relocations, missing GNU
/// properties and an executable stack.
pub fn of_object(config: &LinkConfig, object: &Object, liveness: &Liveness) -> Vec<Diagnostic> {
    let mut diagnostics = failures(config, object, &liveness.failures);
    if let Some((section, relocation)) = &liveness.text_relocation {
        let report = config.settings.text_relocations.unwrap_or(Report::Warning).diagnostic(|| {
            let name = object.section_name(*section).escape_ascii();
            format!(
                "{}: {} in the read-only section {name} needs DT_TEXTREL",
                object.source,
                subject(config, object, relocation)
            )
        });
        diagnostics.extend(
            report.map(|report| report.with_hint("recompile with -fPIC, or allow it with -z notext")),
        );
    }
    let lack = (!object.sections.is_empty())
        .then(|| config.arch.report_properties(&config.settings.cpu, &object.properties.gnu))
        .into_iter()
        .flatten();
    diagnostics.extend(
        lack.map(|report| Diagnostic {
            headline: format!("{}: {}", object.source, report.headline),
            ..report
        }),
    );
    if object.properties.executable_stack && config.settings.executable_stack.is_none() {
        let report = config.settings.executable_stack_report();
        diagnostics
            .extend(report.diagnostic(|| format!("{}: it requires an executable stack", object.source)));
    }
    diagnostics
}
