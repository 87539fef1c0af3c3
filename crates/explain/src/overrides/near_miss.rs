//! Suggests what an override that matches no symbol was meant to replace.

use super::File;
use relink_diagnostic::demangle;
use relink_elf::inspect::ElfFile;
use std::collections::BTreeMap;

const MAX_SHOWN: usize = 5;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    Signature,
    Scope,
    Spelling,
}

/// A note for each of the closest definitions in `files`.
pub fn find(name: &[u8], files: &[File]) -> Vec<String> {
    let demangled = demangle(name);
    let wanted = qualified_name(&demangled);
    let wanted_last = wanted.rsplit("::").next().unwrap_or_default();
    // A mangled name holds its identifiers as they are, so most names need no demangling.
    let mut words = wanted.rsplit(|character: char| !character.is_alphanumeric() && character != '_');
    let identifier = words.find(|word| !word.is_empty() && *word != "operator").unwrap_or_default();
    let identifier = memchr::memmem::Finder::new(identifier);
    let most_slips = if wanted_last.len() < 8 { 1 } else { 2 };
    let text = String::from_utf8_lossy(name);

    let difference = |other: &[u8]| {
        if identifier.find(other).is_some() {
            let demangled = demangle(other);
            let other = qualified_name(&demangled);
            if other == wanted {
                return Some(Difference::Signature);
            } else if other.rsplit("::").next() == Some(wanted_last) {
                return Some(Difference::Scope);
            }
        }
        // A mangled identifier follows its length, so a letter more or less changes a digit too.
        let slips = most_slips + usize::from(name.starts_with(b"_Z") && other.len() != name.len());
        let is_close = other.len().abs_diff(name.len()) <= slips
            && strsim::osa_distance(&text, &String::from_utf8_lossy(other)) <= slips;
        is_close.then_some(Difference::Spelling)
    };
    let mut found = BTreeMap::new();
    for file in files {
        let Ok(elf) = ElfFile::parse(file.bytes) else { continue };
        for symbol in elf.symbols.iter().chain(&elf.dynamic_symbols) {
            if symbol.is_defined
                && (symbol.is_function() || symbol.is_variable())
                && let Some(difference) = difference(symbol.name)
            {
                found.entry((difference, demangle(symbol.name))).or_insert(file.name);
            }
        }
    }
    found.iter().take(MAX_SHOWN).map(|((_, name), file)| format!("did you mean {name}, in {file}?")).collect()
}

/// `ns::f` of `int ns::f<char>(char) const`.
fn qualified_name(demangled: &str) -> &str {
    let end = demangled.find("operator").map_or_else(
        || demangled.find(['(', '<', '[']),
        |at| demangled[at..].rfind('(').map(|length| at + length),
    );
    let name = &demangled[..end.unwrap_or(demangled.len())];
    if name.contains("operator") { name } else { name.rsplit(' ').next().unwrap_or_default() }
}
