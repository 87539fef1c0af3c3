//! Keeps an override from silently doing nothing.
//!
//! An override replaces a definition only for the callers that leave the choice to the linker or the
//! loader. This finds the others, and the overriding symbols that match nothing.

pub mod callers;
pub mod evidence;
pub mod inlining;
pub mod near_miss;

use evidence::Evidence;
use object::elf;
use relink_diagnostic::{Diagnostic, Error, Result, Severity, demangle};
use relink_elf::inspect::{ElfFile, Symbol};

#[derive(Clone, Copy)]
pub struct File<'a> {
    pub name: &'a str,
    pub bytes: &'a [u8],
}

/// How the overrides are made to come before the other files.
#[derive(Clone, Copy)]
pub enum Method<'a> {
    /// `--override`, in a link. A library will also have callers that are not among the files.
    Linked { is_library: bool },
    /// As shared libraries that are loaded first, so that only the program's own definitions come before them.
    /// When a module is run, there is no `program`.
    Loaded { program: Option<File<'a>> },
}

/// How many notes one diagnostic shows.
const MAX_NOTES: usize = 10;

/// Reports on `overrides` (objects or shared libraries), given all the `others` that are linked or
/// loaded with them. It is an error for an override to have no effect at all, and a warning for it to
/// miss some callers. Files that are not 64-bit ELF are passed over.
pub fn check(overrides: &[File], others: &[File], method: Method) -> Result<Vec<Diagnostic>> {
    let mut diagnostics = Vec::new();
    let mut parsed = Vec::new();
    for file in overrides {
        match ElfFile::parse(file.bytes) {
            Ok(elf) if !elf.symbols.iter().any(|symbol| symbol.name == b"__gnu_lto_slim") => {
                parsed.push((file.name, definitions(&elf)));
            }
            _ => diagnostics.push(
                Diagnostic::warning(format!("cannot check override {}: it holds no 64-bit code", file.name))
                    .with_hint("if it was compiled with -flto, compile it without"),
            ),
        }
    }
    let symbols: Vec<_> = parsed.iter().flat_map(|(_, symbols)| symbols).copied().collect();
    let mut evidence = evidence::gather(&symbols, others, method).into_iter();
    for (index, (name, symbols)) in parsed.iter().enumerate() {
        if symbols.is_empty() {
            diagnostics.push(
                Diagnostic::error(format!("override {name} defines no global symbol"))
                    .with_hint("a static or hidden function replaces nothing"),
            );
        }
        let mut reports = Vec::new();
        let mut may_have_effect = false;
        for (symbol, mut evidence) in symbols.iter().zip(&mut evidence) {
            let defines_it = |others: &[Symbol]| others.iter().any(|other| other.name == symbol.name);
            if let Some((earlier, _)) = parsed[..index].iter().find(|(_, others)| defines_it(others)) {
                evidence.lose_to(format!("override {earlier} defines it first"));
            }
            // A symbol that none of the files uses may still be used by a plug-in.
            may_have_effect |= evidence.is_reached
                || evidence.is_known && !evidence.is_used_by_override && evidence.missed.is_empty();
            reports.extend(report(name, symbol, evidence, others, method));
        }
        let severity = if may_have_effect { Severity::Warning } else { Severity::Error };
        diagnostics.extend(reports.into_iter().map(|report| Diagnostic { severity, ..report }));
    }
    if diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
        return Err(Error::from(diagnostics));
    }
    Ok(diagnostics)
}

/// What an override means to replace. Copies of inline functions and templates come with any C++
/// header, so they count only if there is nothing else.
fn definitions<'a>(file: &ElfFile<'a>) -> Vec<Symbol<'a>> {
    const COMPILERS_OWN: [&[u8]; 4] = [b"DW.ref.", b"__odr_asan", b"__relink_", b"__clang_"];
    let table = if file.is_relocatable { &file.symbols } else { &file.dynamic_symbols };
    let (copies, own): (Vec<_>, Vec<_>) = table
        .iter()
        .filter(|symbol| symbol.is_defined && !symbol.is_local())
        // In a library, the symbols without a type are the linker's markers.
        .filter(|symbol| file.is_relocatable || symbol.kind != elf::STT_NOTYPE && symbol.section.is_some())
        .filter(|symbol| !COMPILERS_OWN.iter().any(|prefix| symbol.name.starts_with(prefix)))
        .partition(|symbol| symbol.binding != elf::STB_GLOBAL && symbol.name.starts_with(b"_Z"));
    if own.is_empty() { copies } else { own }
}

fn report(
    file: &str,
    symbol: &Symbol,
    evidence: Evidence,
    others: &[File],
    method: Method,
) -> Option<Diagnostic> {
    let subject = format!("override of {} in {file}", demangle(symbol.name));
    if !evidence.is_known {
        let mut files = others.to_vec();
        if let Method::Loaded { program: Some(program) } = method {
            files.push(program);
        }
        let notes = near_miss::find(symbol.name, &files);
        let hint = if notes.is_empty() {
            "if it is only a helper, make it static"
        } else {
            "the name, scope, parameter types and language linkage must all be the same"
        };
        return Some(Diagnostic {
            notes,
            ..Diagnostic::warning(subject + " matches no symbol").with_hint(hint)
        });
    }
    let mut notes = evidence.missed;
    if notes.is_empty() {
        let is_used = evidence.is_reached || evidence.is_used_by_override;
        return (!is_used).then(|| Diagnostic::warning(subject + " is used by nothing"));
    }
    if notes.len() > MAX_NOTES {
        let more = notes.drain(MAX_NOTES..).len();
        notes.push(format!("and {more} more"));
    }
    let outcome = if evidence.is_reached { " misses some callers" } else { " reaches no caller" };
    let hint = match method {
        Method::Loaded { .. } if evidence.is_in_program => {
            "link the program again with -Wl,--override=FILE.o"
        }
        _ => "override those callers too, or rebuild the file that holds them",
    };
    Some(Diagnostic { notes, ..Diagnostic::warning(subject + outcome).with_hint(hint) })
}
