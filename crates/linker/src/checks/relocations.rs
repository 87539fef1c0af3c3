//! Reports on relocations that cannot be carried out.

use super::source_locator::Places;
use crate::config::Rules;
use crate::model::object::Object;
use crate::stages::gc::{Marks, Problem};
use crate::stages::reloc::plan::Refusal;
use relink_diagnostic::{Diagnostic, Report};
use relink_elf::{LE, Relocation};

/// One object with more than this many is wrong throughout, and the rest add nothing.
const MOST_PER_OBJECT: usize = 20;

fn subject(rules: &Rules, object: &Object, relocation: &Relocation) -> String {
    let symbol = relocation.r_sym(LE, false) as usize;
    let name = (symbol < object.symbols.len()).then(|| rules.show(object.symbol_or_section_text(symbol)));
    let against =
        name.filter(|name| !name.is_empty()).map(|name| format!(" against {name}")).unwrap_or_default();
    format!("relocation {}{against}", rules.arch.relocation_name(relocation.r_type(LE, false)))
}

pub fn refusals(rules: &Rules, object: &Object, problems: &[Problem]) -> Vec<Diagnostic> {
    if problems.is_empty() {
        return Vec::new();
    }
    let mut problems = problems.to_vec();
    problems.sort_by_key(|problem| (problem.section, problem.relocation.r_offset.get(LE)));
    let places = Places::new(rules, object);
    let (output, flag) =
        if rules.mode.is_shared { ("a shared library", "-fPIC") } else { ("a PIE", "-fPIE or -fPIC") };
    let recompile = Some(format!("recompile with {flag}"));
    let report = |problem: &Problem| {
        let relocation_type = problem.relocation.r_type(LE, false);
        let alignment = rules
            .arch
            .classify(relocation_type)
            .map_or(1, |formula| rules.arch.field_alignment(formula.field));
        let (cause, hint) = match problem.refusal {
            Refusal::UnknownType => ("is not supported here".to_owned(), None),
            Refusal::Damaged => ("is damaged: its symbol or its offset is out of bounds".to_owned(), None),
            Refusal::NotPositionIndependent => (format!("cannot be used in {output}"), recompile.clone()),
            Refusal::AbsoluteTarget => (format!("cannot reach an absolute symbol from {output}"), None),
            Refusal::NoCopy => (
                "needs a copy relocation, which -z nocopyreloc forbids".to_owned(),
                Some("recompile with -fPIC".to_owned()),
            ),
            Refusal::ThreadLocalMismatch => (
                "mixes up a thread-local (TLS) and an ordinary symbol".to_owned(),
                Some("declare it the same way everywhere".to_owned()),
            ),
            Refusal::LocalExecOutsideExecutable => (
                "can only reach an executable's own thread-locals".to_owned(),
                Some("recompile with -fPIC, and without -ftls-model=local-exec".to_owned()),
            ),
            Refusal::UnknownSequence => ("is not in the instruction that the ABI requires".to_owned(), None),
            Refusal::DiscardedTarget => ("refers to a discarded section".to_owned(), None),
            Refusal::GotAddend => ("has an addend, which a GOT entry cannot hold".to_owned(), None),
            Refusal::NoVeneer => (
                "needs a veneer against a processor erratum, and none is within reach".to_owned(),
                Some("split the section, as -ffunction-sections does".to_owned()),
            ),
            Refusal::OutOfRange(value) if !value.is_multiple_of(alignment) => (
                format!("is misaligned: the instruction needs a multiple of {alignment}"),
                Some("align the symbol's definition as its declaration says".to_owned()),
            ),
            Refusal::OutOfRange(value) => (
                format!("is out of range: {} does not fit", value as i64),
                Some(rules.arch.range_hint(relocation_type).to_owned()),
            ),
        };
        let note =
            places.note("referenced by", problem.section as usize, problem.relocation.r_offset.get(LE));
        let subject = match problem.refusal {
            Refusal::NoVeneer => "an instruction".to_owned(),
            _ => subject(rules, object, &problem.relocation),
        };
        let headline = format!("{}: {subject} {cause}", object.source);
        Diagnostic { hint, ..Diagnostic::error(headline).with_note(note) }
    };
    problems.iter().take(MOST_PER_OBJECT).map(report).collect()
}

/// All that marking has found wrong with an object's relocations.
pub fn of_marks(rules: &Rules, object: &Object, marks: &Marks) -> Vec<Diagnostic> {
    let mut diagnostics = refusals(rules, object, &marks.problems);
    if let Some((section, relocation)) = &marks.text_relocation {
        let report = rules.settings.text_relocations.unwrap_or(Report::Warning).diagnostic(|| {
            let name = object.section_name(*section as usize).escape_ascii();
            format!(
                "{}: {} in the read-only section {name} needs DT_TEXTREL",
                object.source,
                subject(rules, object, relocation)
            )
        });
        diagnostics.extend(
            report.map(|report| report.with_hint("recompile with -fPIC, or allow it with -z notext")),
        );
    }
    let lack = (!object.sections.is_empty())
        .then(|| rules.arch.report_properties(&rules.settings.cpu, &object.traits.properties))
        .flatten();
    diagnostics.extend(
        lack.map(|report| Diagnostic {
            headline: format!("{}: {}", object.source, report.headline),
            ..report
        }),
    );
    if rules.settings.warn_execstack && object.traits.executable_stack {
        diagnostics.push(Diagnostic::warning(format!("{}: it requires an executable stack", object.source)));
    }
    diagnostics
}
