//! A variable or function that is declared with one type and defined with another.
//!
//! gcc describes every declaration that a file uses. clang describes only those of functions, and
//! only when optimising. Where there is no description, the code itself may show the mistake.

use crate::code::access::{AccessKind, Value, accesses};
use crate::debug::{ScalarClass, Type};
use crate::finding::{Finding, Kind};
use crate::link::name_index::Mention;
use crate::link::{Entity, File, Link};
use crate::names::{self, NameId};
use foldhash::HashMap;
use object::elf;
use rayon::prelude::*;

pub fn check(link: &Link) -> Vec<Finding> {
    let mut findings: Vec<_> =
        link.names.shared().filter_map(|mentions| by_description(link, mentions)).collect();
    let objects = link.files.par_iter().filter(|file| file.is_checked() && !file.is_shared());
    findings.par_extend(objects.flat_map_iter(|file| by_use(link, file)));
    findings
}

fn by_description(link: &Link, mentions: &[Mention]) -> Option<Finding> {
    let id = mentions[0].id;
    let winner = link.winner_among(mentions).filter(|winner| !winner.file.is_runtime)?;
    let definition = winner.file.debug().declaration(id).filter(|found| found.is_definition)?;
    let is_user = |user: &Entity| {
        // A library's own definition is for the check on hidden definitions.
        user.rank != winner.rank
            && user.file.is_checked()
            && !(user.file.is_shared() && user.symbol.is_defined)
    };
    link.entities(mentions).filter(is_user).find_map(|user| {
        let declaration = user.file.debug().declaration(id)?;
        let (declared, defined) = declaration.r#type.difference(&definition.r#type)?;
        let verb = if declaration.is_definition { "defines" } else { "declares" };
        let finding = Finding::of_symbol(Kind::TypeMismatch, winner.symbol.name)
            .site(&user.file.name, declaration.place.clone(), format!("{verb} {declared}"))
            .site(&winner.file.name, definition.place.clone(), format!("defines {defined}"));
        Some(conclude(finding, user.file, winner))
    })
}

fn by_use(link: &Link, file: &File) -> Vec<Finding> {
    let undefined = file
        .elf
        .symbols
        .iter()
        .enumerate()
        .filter(|(_, symbol)| !symbol.is_defined && !names::is_reserved(symbol.name));
    let variables: HashMap<_, _> = undefined
        .filter_map(|(index, symbol)| Some((index, link.winner_of(symbol.name)?)))
        .filter(|(_, winner)| {
            winner.symbol.is_variable() && winner.symbol.size > 0 && !winner.symbol.name.starts_with(b"_ZT")
        })
        .collect();
    if variables.is_empty() {
        return Vec::new();
    }
    let mistakes =
        accesses(&file.elf, |index| variables.contains_key(&index)).into_iter().filter_map(|access| {
            let winner = variables[&access.symbol];
            let defined_size = winner.symbol.size;
            let is_code = winner
                .file
                .elf
                .section_of(winner.symbol)
                .is_some_and(|section| section.has(elf::SHF_EXECINSTR));
            let id = NameId::of(winner.symbol.name);
            let defined = winner.file.debug().declaration(id).map(|found| &found.r#type);
            let misuse = match access.kind {
                AccessKind::Call if !is_code => "calls it as a function".into(),
                AccessKind::Memory { offset: 0, size, .. } if size > defined_size => {
                    format!("accesses {size} bytes of it")
                }
                // An optimiser may unroll a loop past the end of an array whose length it is not told.
                AccessKind::Memory { offset, size, .. }
                    if offset.saturating_add(size) > defined_size && file.is_unoptimized() =>
                {
                    format!("accesses {size} bytes at offset {offset}")
                }
                // clang's unoptimised code moves each value with the instructions of its type.
                AccessKind::Memory { offset: 0, value, .. } if file.is_from_clang() => {
                    format!("uses it as {}", misreading(value, defined?).filter(|_| file.is_unoptimized())?)
                }
                _ => return None,
            };
            let definition = defined.map_or(format!("a variable of {defined_size} bytes"), |defined| {
                format!("`{defined}`, of {defined_size} bytes")
            });
            let finding = Finding::of_symbol(Kind::TypeMismatch, winner.symbol.name)
                .site(&file.name, file.place_at(access.site.0, access.site.1), misuse)
                .site(&winner.file.name, winner.place(), format!("defines {definition}"));
            Some(conclude(finding, file, winner))
        });
    mistakes.collect()
}

fn misreading(used_as: Value, defined: &Type) -> Option<&'static str> {
    match (used_as, defined) {
        (Value::Float, Type::Scalar { class, .. }) if *class != ScalarClass::Float => {
            Some("a floating-point number")
        }
        (Value::Integer, Type::Scalar { class: ScalarClass::Float, size: 4 | 8, .. }) => Some("an integer"),
        (Value::Pointer, Type::Array(element, _)) if matches!(**element, Type::Scalar { size: ..8, .. }) => {
            Some("a pointer")
        }
        _ => None,
    }
}

fn conclude(finding: Finding, user: &File, winner: Entity) -> Finding {
    finding
        .outcome(format!("the definition in {} wins, and {} misreads it", winner.file.name, user.name))
        .remedy("declare it once, in a header that the defining file includes too, and use the same macros for both")
}
