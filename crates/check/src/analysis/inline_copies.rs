//! Compares the copies that objects hold of one inline function, inline variable or vtable.

use crate::code::compare::{Body, Flags, is_constant, is_destructor};
use crate::code::referent::{Referent, describe_bytes, fingerprint};
use crate::debug::Difference;
use crate::finding::{Finding, Kind};
use crate::link::name_index::Mention;
use crate::link::{Entity, Link};
use crate::names::{self, NameId, starts_with_any};
use foldhash::HashSet;
use rayon::iter::Either;
use rayon::prelude::*;
use relink_elf::inspect::Pointee;

/// The names whose copies are all alike, wherever they were written.
pub type Identical = HashSet<NameId>;

pub const SAME_PLACE: &str =
    "compile both files with the same macros, or make it `static` so that each keeps its own";
pub const TWO_PLACES: &str = "keep one definition in a header that both include; if they mean different things, \
                              rename one or put it in an anonymous namespace";

pub fn check(link: &Link) -> (Vec<Finding>, Identical) {
    link.names.shared().filter_map(|mentions| check_name(link, mentions)).partition_map(|verdict| verdict)
}

/// The definitions of a name in the user's objects, if there are several and one is inline.
/// Definitions that are merely weak are meant to be replaced.
pub fn copies<'l>(link: &'l Link, mentions: &'l [Mention]) -> Option<Vec<Entity<'l>>> {
    let is_copy = |copy: &Entity| {
        copy.file.is_checked() && !copy.file.is_shared() && (copy.is_comdat() || copy.is_strong())
    };
    let copies: Vec<_> = link.definitions(mentions).filter(is_copy).collect();
    (copies.len() > 1 && copies.iter().any(Entity::is_comdat)).then_some(copies)
}

pub fn is_comparable_name(name: &[u8]) -> bool {
    // Type information, guards and thunks only follow from a class or variable that is checked itself.
    let is_derived = starts_with_any(name, &["_ZT", "_ZG"]) && !name.starts_with(b"_ZTV");
    !(names::is_standard(name) || names::is_reserved(name) || is_derived)
}

fn check_name(link: &Link, mentions: &[Mention]) -> Option<Either<Finding, NameId>> {
    let name = link.entities(mentions).next()?.symbol.name;
    if !is_comparable_name(name) {
        return None;
    }
    let mut copies = copies(link, mentions)?;
    let mut seen = HashSet::default();
    copies.retain(|copy| seen.insert(fingerprint(&copy.file.elf, copy.symbol)));
    if copies.len() == 1 {
        return Some(Either::Right(mentions[0].id));
    }
    // C against C++ is another check's.
    copies.retain(|copy| name.starts_with(b"_Z") || !copy.file.is_c());
    let (a, b, difference) = if copies.first()?.symbol.is_function() {
        differing_functions(link, &copies)?
    } else {
        copies[1..]
            .iter()
            .find_map(|&copy| Some((copies[0], copy, data_difference(link, copies[0], copy)?)))?
    };
    Some(Either::Left(finding(link, name, [a, b], difference)))
}

pub fn finding(link: &Link, name: &[u8], [a, b]: [Entity; 2], (a_has, b_has): Difference) -> Finding {
    let (a_place, b_place) = (a.place(), b.place());
    let remedy = match a_place.as_ref().zip(b_place.as_ref()) {
        _ if name.starts_with(b"_ZTV") => {
            "make every file see one definition of the class, or rename one of the classes"
        }
        Some((a, b)) if a.path == b.path => SAME_PLACE,
        Some(_) => TWO_PLACES,
        None => {
            "compile both files with the same macros and headers; if they mean different things, rename one"
        }
    };
    let finding = Finding::of_symbol(Kind::InlineClash, name).site(&a.file.name, a_place, a_has).site(
        &b.file.name,
        b_place,
        b_has,
    );
    finding.outcome(outcome(link, name)).remedy(remedy)
}

pub fn outcome(link: &Link, name: &[u8]) -> String {
    match link.winner_of(name) {
        Some(winner) => {
            format!("the copy in {} wins, wherever the compiler did not inline another", winner.file.name)
        }
        None => "every use was inlined, so each file has its own version until a compiler decides otherwise"
            .into(),
    }
}

/// Compares each unoptimised copy with the first from the same compiler.
fn differing_functions<'l>(
    link: &Link,
    copies: &[Entity<'l>],
) -> Option<(Entity<'l>, Entity<'l>, Difference)> {
    let mut firsts: Vec<(Entity, Body)> = Vec::new();
    for &copy in copies.iter().filter(|copy| copy.file.compiler().is_some() && copy.file.is_unoptimized()) {
        let body = Body::read(&copy.file.elf, copy.symbol);
        let Some((first, first_body)) =
            firsts.iter().find(|(first, _)| first.file.compiler() == copy.file.compiler())
        else {
            firsts.push((copy, body));
            continue;
        };
        if let Some(difference) = body_difference(link, (*first, first_body), (copy, &body)) {
            return Some((*first, copy, difference));
        }
    }
    None
}

pub fn body_difference(
    link: &Link,
    (a, a_body): (Entity, &Body),
    (b, b_body): (Entity, &Body),
) -> Option<Difference> {
    let is_constant_in = |rank, name: &[u8]| {
        link.definition_in(link.names.mentions(name), rank)
            .is_some_and(|found| is_constant(&found.file.elf, found.symbol))
    };
    // Whether a constant is folded depends on the language standard, and on which file defines it.
    if a_body.loads_constant_beyond(b_body, |name| is_constant_in(b.rank, name))
        != b_body.loads_constant_beyond(a_body, |name| is_constant_in(a.rank, name))
    {
        return None;
    }
    let flags = match a.file.flags().zip(b.file.flags()) {
        Some((a, b)) if a == b => Flags::Same,
        Some(_) => Flags::Different,
        None => Flags::Unknown,
    };
    a_body.difference(b_body, flags)
}

pub fn size_difference(a: Entity, b: Entity) -> Option<Difference> {
    // AddressSanitizer counts a variable's red zone in its size.
    let is_instrumented =
        |copy: Entity| copy.file.globals().iter().any(|symbol| symbol.name == b"__asan_init");
    (a.symbol.size != b.symbol.size && is_instrumented(a) == is_instrumented(b))
        .then(|| (format!("has {} bytes", a.symbol.size), format!("has {} bytes", b.symbol.size)))
}

/// Whether two copies of a variable should hold the same. What one compiler initialises at run time,
/// under a guard, another may work out beforehand.
fn have_comparable_contents(link: &Link, a: Entity, b: Entity) -> bool {
    let name = a.symbol.name;
    let guard = match name.strip_prefix(b"_Z") {
        Some(encoding) => [b"_ZGV", encoding].concat(),
        None => [format!("_ZGV{}", name.len()).as_bytes(), name].concat(),
    };
    let is_guarded = |copy: Entity| link.definition_in(link.names.mentions(&guard), copy.rank).is_some();
    a.symbol.size == b.symbol.size && !is_guarded(a) && !is_guarded(b)
}

/// Data is not optimised, so any two copies can be compared.
fn data_difference(link: &Link, a: Entity, b: Entity) -> Option<Difference> {
    if !have_comparable_contents(link, a, b) {
        return size_difference(a, b);
    }
    let (a_pointers, b_pointers) = (pointers(a), pointers(b));
    // gcc and clang mangle some templates differently.
    let is_telling = |target: &Referent| match target {
        Referent::Name(name) if name.contains('<') || name.starts_with("_Z") => {
            a.file.compiler() == b.file.compiler()
        }
        _ => *target != Referent::Opaque,
    };
    for (offset, a_target) in &a_pointers {
        let Ok(index) = b_pointers.binary_search_by_key(offset, |pointer| pointer.0) else { continue };
        let b_target = &b_pointers[index].1;
        if a_target != b_target && is_telling(a_target) && is_telling(b_target) {
            return Some((
                format!("points to {a_target} at byte {offset}"),
                format!("points to {b_target} at byte {offset}"),
            ));
        }
    }
    // Vtables leave slots empty without RTTI, and for the destructors of an abstract class.
    if !a.symbol.name.starts_with(b"_ZTV") && a_pointers.len() != b_pointers.len() {
        return Some((
            format!("holds {} addresses", a_pointers.len()),
            format!("holds {} addresses", b_pointers.len()),
        ));
    }
    byte_difference(link, a, b)
}

pub fn byte_difference(link: &Link, a: Entity, b: Entity) -> Option<Difference> {
    if !have_comparable_contents(link, a, b) {
        return None;
    }
    let (a_bytes, b_bytes) = (a.file.elf.bytes_of(a.symbol), b.file.elf.bytes_of(b.symbol));
    let byte = |bytes: &[u8], at: usize| bytes.get(at).copied().unwrap_or(0);
    let at = (0..a_bytes.len().max(b_bytes.len())).find(|&at| byte(a_bytes, at) != byte(b_bytes, at))?;
    let size = a.symbol.size as usize;
    let (start, end) = if size <= 8 { (0, size) } else { (at & !3, size.min((at & !3) + 4)) };
    let describe = |bytes| {
        let value = describe_bytes(&(start..end).map(|at| byte(bytes, at)).collect::<Vec<_>>());
        if size <= 8 { format!("holds {value}") } else { format!("holds {value} at byte {start}") }
    };
    Some((describe(a_bytes), describe(b_bytes)))
}

/// The addresses in a variable, by their offsets in it.
fn pointers(variable: Entity) -> Vec<(u64, Referent)> {
    let elf = &variable.file.elf;
    let referent = |target| match target {
        // An optimiser puts a base's destructor in place of one that adds nothing to it.
        Pointee::Symbol { index, .. } if is_destructor(elf.symbols[index].name) => Referent::Opaque,
        Pointee::Symbol { index, .. } if elf.symbols[index].name.starts_with(b"__cxa_") => Referent::Opaque,
        target => Referent::of(elf, target, 0),
    };
    let pointers = elf.relocations_of(variable.symbol).iter().map(|relocation| {
        (
            relocation.offset - variable.symbol.value,
            elf.pointee_with_bias(relocation, 0).map_or(Referent::Opaque, referent),
        )
    });
    pointers.collect()
}
