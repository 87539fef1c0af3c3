//! Why a symbol is undefined.

use super::inline_bodies::InlineBodies;
use super::near_miss::{Candidate, NearMisses, Parts, identifier};
use super::source_definitions::{Definition, Kind, Outlines};
use super::{HintFile, Problem};
use relink_diagnostic::demangle;
use std::cell::LazyCell;

/// A hint, or none, for each undefined symbol. `Problem::files` are those that refer to it.
pub fn for_undefined(problems: &[Problem], files: &[HintFile]) -> Vec<Option<String>> {
    let misses = NearMisses::find(problems.iter().map(|problem| problem.name), files);
    let mut outlines = Outlines::default();
    let bodies = LazyCell::new(|| InlineBodies::new(problems, files));
    let hint = |problem: &Problem| {
        let mut definitions = || match problem.files.first() {
            Some(&file) => outlines.find(file, files[file].bytes, identifier(problem.name)),
            None => Vec::new(),
        };
        let name = demangle(problem.name);
        match problem.name {
            [b'_', b'Z', b'T', b'V' | b'I' | b'T', ..] => {
                missing_table(&name, &definitions(), &misses, files)
            }
            [b'_', b'Z', ..] => missing_in_cxx(&name, &misses, files),
            _ => c99_inline(&name, &definitions())
                .or_else(|| missing_in_c(&name, &misses, files))
                .or_else(|| Some(inline_elsewhere(&name, &bodies.find(problem.name, &mut outlines)?))),
        }
    };
    problems.iter().map(hint).collect()
}

fn c99_inline(name: &str, definitions: &[Definition]) -> Option<String> {
    let inline = definitions.iter().find(|found| found.is_inline_function())?;
    Some(if inline.is_extern {
        format!(
            "{inline} defines `{name}` as `extern inline`, which under GNU89 rules emits no code; \
             define it in one C file too, or make it `static inline`"
        )
    } else {
        format!(
            "{inline} defines `{name}` as `inline`, which in C99 and later is not an external definition; \
             declare it `extern inline` in one C file, or make it `static inline`"
        )
    })
}

/// For a body in another file than the caller's. The caller cannot see it, so `static inline` would not help.
fn inline_elsewhere(name: &str, inline: &Definition) -> String {
    if inline.is_extern {
        format!(
            "{inline} defines `{name}` as `extern inline`, which under GNU89 rules emits no code; \
             remove both words there, or compile that file as C99 or later"
        )
    } else {
        format!(
            "{inline} defines `{name}` as `inline`, which in C99 and later is not an external definition; \
             remove `inline` there, or compile old code that relies on it with -fgnu89-inline"
        )
    }
}

fn only_static(name: &str, misses: &NearMisses, files: &[HintFile]) -> Option<String> {
    let found = misses.named(name).filter(|found| found.is_static)?;
    Some(format!("{} defines `{name}`, but as `static`", files[found.file].name))
}

fn missing_in_c(name: &str, misses: &NearMisses, files: &[HintFile]) -> Option<String> {
    let at_top = Parts { scope: "", name, parameters: "" };
    let Some(found) = misses.overload(&at_top).or_else(|| misses.in_any_scope(name)) else {
        return only_static(name, misses, files);
    };
    let (file, defined) = (&files[found.file].name, &found.demangled);
    Some(format!("{file} defines `{defined}` with C++ linkage; declare it `extern \"C\"` there"))
}

fn missing_in_cxx(name: &str, misses: &NearMisses, files: &[HintFile]) -> Option<String> {
    let parts = Parts::of(name);
    let describe = |found: &Candidate| format!("{} defines `{}`", files[found.file].name, found.demangled);
    let in_c = || {
        let found = misses.named(parts.name).filter(|found| !found.is_mangled && !found.is_static)?;
        Some(format!(
            "{} with C linkage; put the declaration that C++ sees in `extern \"C\"`",
            describe(found)
        ))
    };
    let overload = || {
        let found = misses.overload(&parts).filter(|found| found.demangled != name)?;
        let remedy = if found.demangled.contains("cxx11") == name.contains("cxx11")
            || !differ_by_abi(name, &found.demangled)
        {
            "make the declaration and the definition agree"
        } else {
            "compile both with the same _GLIBCXX_USE_CXX11_ABI"
        };
        Some(format!("{}, with another signature; {remedy}", describe(found)))
    };
    let elsewhere = || {
        // Many classes have a `size()`. So suggest only a name with a scope missing or added.
        let is_near = |found: &&Candidate| {
            let scope = Parts::of(&found.demangled).scope;
            scope != parts.scope && (scope.ends_with(parts.scope) || parts.scope.ends_with(scope))
        };
        let found = misses.in_other_scope(&parts).filter(is_near)?;
        Some(format!("{}, in another scope; check the namespace or class of the definition", describe(found)))
    };
    // `Socket::close()` is not the C library's `close`.
    let in_c_at_top = || parts.scope.is_empty().then(in_c).flatten();
    only_static(name, misses, files).or_else(overload).or_else(in_c_at_top).or_else(elsewhere)
}

/// libstdc++ has two ABIs, and the newer puts `std::string` and `std::list` in the namespace `__cxx11`. This tells
/// whether two signatures differ for that reason, rather than because only one has a string parameter.
fn differ_by_abi(a: &str, b: &str) -> bool {
    let (new, old) = if a.contains("cxx11") { (a, b) } else { (b, a) };
    old.contains("std::string")
        || old.contains("std::basic_string")
        || new.replace("[abi:cxx11]", "").replace("__cxx11::", "") == old
}

fn missing_table(
    name: &str,
    definitions: &[Definition],
    misses: &NearMisses,
    files: &[HintFile],
) -> Option<String> {
    let (table, class) = name.split_once(" for ")?;
    if let Some(vtable) = misses.named(&format!("vtable for {class}")).filter(|_| table == "typeinfo") {
        return Some(format!(
            "{} defines the vtable without it, so was compiled with -fno-rtti",
            files[vtable.file].name
        ));
    }
    let key = definitions.iter().find_map(|found| match &found.kind {
        Kind::Class(Some((function, line))) => Some(format!(
            ": here `{class}::{function}`, declared at {}",
            Definition { line: *line, ..found.clone() }
        )),
        _ => None,
    });
    Some(format!(
        "it is emitted with the class's key function, its first virtual function that is neither inline nor pure{}; \
         define that function, and link its file",
        key.unwrap_or_default()
    ))
}
