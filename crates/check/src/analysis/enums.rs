//! One enum with two sets of values, as debug info shows them.

use crate::debug::{Difference, Enum, EnumIdentity, LastEnumerator};
use crate::finding::{Finding, Kind};
use crate::link::{File, Link};
use foldhash::{HashMap, HashSet};
use std::ffi::OsStr;
use std::sync::Arc;

/// A file's version of an enum.
type Variant<'l> = (&'l File<'l>, &'l Enum);

/// What the variants of one enum have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'l> {
    Name(&'l str),
    /// With the name, if it has one. C and C++ files that share a header meet here.
    Line(&'l OsStr, u32, Option<&'l str>),
}

/// A macro can put any number of enums without names on one line, and each is compared with this many.
const MAX_COMPARISONS: usize = 64;

pub fn check(link: &Link) -> Vec<Finding> {
    let mut variants: HashMap<Key, Vec<Variant>> = HashMap::default();
    let (mut keys, mut seen) = (Vec::new(), HashSet::default());
    for (_, file) in link.checked_files() {
        for described in &file.debug().enums {
            for key in keys_of(described) {
                let path = described.place.as_ref().map(|place| &place.path);
                // Equal enumerators are stored once, so their address stands for them.
                if seen.insert((key, Arc::as_ptr(&described.enumerators), path, file.is_shared())) {
                    keys.extend((!variants.contains_key(&key)).then_some(key));
                    variants.entry(key).or_default().push((file, described));
                }
            }
        }
    }
    keys.iter().filter_map(|key| clash(&variants[key])).collect()
}

fn keys_of(described: &Enum) -> impl Iterator<Item = Key<'_>> {
    let name = (described.identity != EnumIdentity::Place).then_some(&*described.name);
    let line =
        described.place.as_ref().and_then(|place| Some(Key::Line(place.path.file_name()?, place.line, name)));
    (described.identity == EnumIdentity::Name).then_some(Key::Name(&described.name)).into_iter().chain(line)
}

fn clash(variants: &[Variant]) -> Option<Finding> {
    variants.iter().enumerate().find_map(|(index, &later)| {
        let mut earlier = variants[..index].iter().take(MAX_COMPARISONS);
        earlier.find_map(|&first| Some(finding(first, later, difference(first, later)?)))
    })
}

fn is_one_header(a: &Enum, b: &Enum) -> Option<bool> {
    Some(a.place.as_ref()?.path.file_name() == b.place.as_ref()?.path.file_name())
}

fn difference((a_file, a): Variant, (b_file, b): Variant) -> Option<Difference> {
    let crosses_modules = a_file.is_shared() || b_file.is_shared();
    // A library's private enums are its own affair.
    if crosses_modules && is_one_header(a, b) != Some(true) {
        return None;
    }
    let is_one_type = [a, b].iter().all(|described| described.identity == EnumIdentity::Name);
    let path = |described: &Enum| described.place.as_ref().map(|place| place.path.clone());
    // One generator or template can give two C files enums of their own, at the same line of a `parser.c`.
    if !is_one_type && path(a) != path(b) {
        return None;
    }
    // `enum { LOG_LEVEL = MY_LEVEL };` in a header is a way to give each file a constant of its own.
    if a.identity == EnumIdentity::Place && a.enumerators.has_names_of(&b.enumerators) {
        return None;
    }
    let last = if crosses_modules { LastEnumerator::MayMove } else { LastEnumerator::MustMatch };
    let sizes = [a, b].map(|described| described.enumerators.size);
    a.enumerators.renumbering(&b.enumerators, last).or_else(|| {
        (sizes[0] != sizes[1] && is_one_type).then(|| sizes.map(|size| format!("{size}-byte values")).into())
    })
}

fn finding((a_file, a): Variant, (b_file, b): Variant, (a_has, b_has): Difference) -> Finding {
    let remedy = if is_one_header(a, b) == Some(false) {
        "if these are different enums, rename one or put it in an anonymous namespace; otherwise share one definition"
    } else {
        "compile both files with the same macros and options, against the same version of the header"
    };
    Finding::new(Kind::EnumValues, &*a.name)
        .site(&a_file.name, a.place.clone(), format!("has {a_has}"))
        .site(&b_file.name, b.place.clone(), format!("has {b_has}"))
        .outcome("a value that passes from one file to the other, or through an inline function, changes its meaning")
        .remedy(remedy)
}
