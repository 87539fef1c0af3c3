//! Finds the definitions that an undefined name nearly matches.

use super::HintFile;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use relink_diagnostic::demangle;
use relink_elf::inspect::ElfFile;

/// The innermost identifier of a mangled name, found without demangling it: `add` for `_ZN2ns3addEii`. For a
/// constructor, an operator, a vtable or a template's member, it is the name of the class.
pub fn identifier(name: &[u8]) -> &[u8] {
    let Some(mut rest) = name.strip_prefix(b"_Z") else { return name };
    for prefix in ["TV", "TI", "TT"] {
        rest = rest.strip_prefix(prefix.as_bytes()).unwrap_or(rest);
    }
    let is_nested = rest.starts_with(b"N");
    for prefix in ["N", "V", "K", "R", "O", "St"] {
        rest = rest.strip_prefix(prefix.as_bytes()).unwrap_or(rest);
    }
    let mut last = None;
    while last.is_none() || is_nested {
        let is_abi_tag = rest.starts_with(b"B");
        rest = rest.strip_prefix(b"L").or(rest.strip_prefix(b"B")).unwrap_or(rest);
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let length = str::from_utf8(&rest[..digits]).ok().and_then(|digits| digits.parse().ok());
        let Some((word, after)) = length.and_then(|length| rest[digits..].split_at_checked(length)) else {
            break;
        };
        (last, rest) = (if is_abi_tag { last } else { Some(word) }, after);
    }
    // What is left is an operator outside a class, such as `ls` for `<<`.
    last.unwrap_or(&rest[..rest.len().min(2)])
}

pub struct Candidate {
    pub file: usize,
    pub demangled: String,
    pub is_mangled: bool,
    pub is_static: bool,
}

/// A demangled name in parts: `ns::`, `add` and `(int, int) const`.
pub struct Parts<'n> {
    pub scope: &'n str,
    pub name: &'n str,
    pub parameters: &'n str,
}

impl<'n> Parts<'n> {
    pub fn of(demangled: &'n str) -> Self {
        // The start of the brackets that end `text`, looking past trailing qualifiers.
        let opening = |text: &str| {
            let mut depth = 0;
            text.rfind(|c| {
                depth += i32::from(c == ')') - i32::from(c == '(');
                c == '(' && depth == 0
            })
        };
        let (qualified, parameters) = demangled.split_at(opening(demangled).unwrap_or(demangled.len()));
        let plain = qualified.split_once("operator").map_or(qualified, |(before, _)| before);
        let mut depth = 0;
        let colon = plain.rfind(|c| {
            depth += i32::from("]>".contains(c)) - i32::from("[<".contains(c));
            c == ':' && depth == 0
        });
        let (scope, name) = qualified.split_at(colon.map_or(0, |colon| colon + 1));
        Self { scope, name: name.split_once("[abi:").map_or(name, |(name, _)| name), parameters }
    }
}

/// The definitions that share an identifier with some undefined name.
#[derive(Default)]
pub struct NearMisses {
    all: Vec<Candidate>,
    by_scope_and_name: HashMap<(String, String), usize>,
    by_name_and_parameters: HashMap<(String, String), usize>,
    cxx_by_name: HashMap<String, usize>,
    by_whole: HashMap<String, usize>,
}

impl NearMisses {
    pub fn find<'n>(undefined: impl Iterator<Item = &'n [u8]>, files: &[HintFile]) -> Self {
        let wanted: HashSet<_> = undefined.map(identifier).collect();
        let in_file = |(file, contents): (usize, &HintFile)| {
            let Ok(elf) = ElfFile::parse(contents.bytes) else { return Vec::new() };
            let symbols = if elf.is_relocatable { &elf.symbols } else { &elf.dynamic_symbols };
            let defined = symbols
                .iter()
                .filter(|symbol| symbol.is_defined && (symbol.is_function() || symbol.is_variable()));
            let near = defined.filter(|symbol| wanted.contains(identifier(symbol.name)));
            near.map(|symbol| (file, symbol.name.to_vec(), symbol.is_local())).collect()
        };
        let mut found: Vec<_> = files.par_iter().enumerate().flat_map_iter(in_file).collect();
        // External definitions come first, as the better guesses. An inline function is in many files, but
        // counts once.
        found.sort_by_key(|&(_, _, is_static)| is_static);
        let mut seen = HashSet::default();
        let mut misses = Self::default();
        for (file, name, is_static) in found.iter().filter(|(_, name, _)| seen.insert(name)) {
            let is_mangled = name.starts_with(b"_Z");
            misses.add(Candidate {
                file: *file,
                demangled: demangle(name),
                is_mangled,
                is_static: *is_static,
            });
        }
        misses
    }

    fn add(&mut self, candidate: Candidate) {
        let (index, Parts { scope, name, parameters }) = (self.all.len(), Parts::of(&candidate.demangled));
        self.by_whole.entry(candidate.demangled.clone()).or_insert(index);
        if candidate.is_mangled && !candidate.is_static {
            self.by_scope_and_name.entry((scope.into(), name.into())).or_insert(index);
            if !scope.starts_with("std::") {
                self.by_name_and_parameters.entry((name.into(), parameters.into())).or_insert(index);
                self.cxx_by_name.entry(name.into()).or_insert(index);
            }
        }
        self.all.push(candidate);
    }

    pub fn named(&self, demangled: &str) -> Option<&Candidate> {
        self.by_whole.get(demangled).map(|&index| &self.all[index])
    }

    pub fn overload(&self, parts: &Parts) -> Option<&Candidate> {
        self.by_scope_and_name.get(&(parts.scope.into(), parts.name.into())).map(|&index| &self.all[index])
    }

    pub fn in_other_scope(&self, parts: &Parts) -> Option<&Candidate> {
        self.by_name_and_parameters
            .get(&(parts.name.into(), parts.parameters.into()))
            .map(|&index| &self.all[index])
    }

    pub fn in_any_scope(&self, name: &str) -> Option<&Candidate> {
        self.cxx_by_name.get(name).map(|&index| &self.all[index])
    }
}

#[cfg(test)]
mod tests {
    use super::{Parts, identifier};

    #[test]
    fn identifiers() {
        for (name, expected) in [
            ("add", "add"),
            ("_Z3add5Shape", "add"),
            ("_ZL3addi", "add"),
            ("_ZNK2ns5Shape4nameB5cxx11Ev", "name"),
            ("_ZN5ShapeC1Ei", "Shape"),
            ("_ZTVN2ns5ShapeE", "Shape"),
            ("_ZlsRSo5Shape", "ls"),
            ("_Z99", "99"),
        ] {
            assert_eq!(identifier(name.as_bytes()), expected.as_bytes(), "{name}");
        }
    }

    #[test]
    fn parts() {
        for (whole, expected) in [
            ("ns::count", ["ns::", "count", ""]),
            ("A<b::C>::f[abi:cxx11](int (*)(d::E)) const", ["A<b::C>::", "f", "(int (*)(d::E)) const"]),
            ("A::operator<(A const&)", ["A::", "operator<", "(A const&)"]),
        ] {
            let Parts { scope, name, parameters } = Parts::of(whole);
            assert_eq!([scope, name, parameters], expected);
        }
    }
}
