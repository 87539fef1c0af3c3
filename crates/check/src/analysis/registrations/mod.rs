//! Archive members and `--as-needed` libraries that are dropped although they register something.
//!
//! Most dropped members with constructors are dropped rightly: the constructor sets up a variable
//! for code that nobody calls. A registration is a constructor that exists for its effect on the
//! rest of the program.

mod effects;
mod library;
mod member;

use super::arrays::walker_of;
use crate::finding::{Finding, Kind, Site};
use crate::link::{Entity, File, Link, Presence};
use crate::place::Place;
use effects::{Effects, Purpose, StartUp};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use relink_diagnostic::demangle;
use relink_elf::inspect::Symbol;

/// What a file would add to the program.
struct Registration {
    what: String,
    place: Option<Place>,
    /// The part of the program that it would be added to.
    registry: Option<Site>,
}

/// A registry is taken to be for options once this many files add to it for their own use.
const MIN_OWN_USES: usize = 10;

pub fn check(link: &Link) -> Vec<Finding> {
    let (effects, statics) = (Effects::new(link), member::statics(link));
    let dropped = link.files.par_iter().enumerate().filter(|(_, file)| {
        matches!(file.presence, Presence::Dropped | Presence::KeptForList) && !file.is_runtime
    });
    let dropped: Vec<_> = dropped
        .map(|(rank, file)| match file.presence {
            Presence::KeptForList => (file, Vec::new()),
            _ if file.is_shared() => (file, library::start_ups(&effects, file)),
            _ => (file, Vec::from_iter(member::start_up(&effects, &statics, rank))),
        })
        .collect();
    let for_options = option_registries(dropped.iter().flat_map(|(_, start_ups)| start_ups));
    let check_file = |(file, start_ups): &(&File, Vec<StartUp>)| {
        let registration = match file.presence {
            Presence::KeptForList => list_entries(link, file),
            _ => array_entries(link, file)
                .or_else(|| start_ups.iter().find_map(|start_up| by_constructor(start_up, &for_options))),
        };
        Some(finding(file, registration?))
    };
    dropped.par_iter().filter_map(check_file).collect()
}

/// The ranks of the files whose registries are mostly fed by files for their own use, as those of
/// command-line options are. Such an option may also be unused, or be read only through a pointer.
fn option_registries<'s>(start_ups: impl Iterator<Item = &'s StartUp<'s>>) -> HashSet<usize> {
    let mut counts: HashMap<usize, [usize; 2]> = HashMap::default();
    for start_up in start_ups {
        for registry in &start_up.registries {
            counts.entry(registry.rank).or_default()[usize::from(start_up.purpose != Purpose::OwnUse)] += 1;
        }
    }
    let is_for_options = |&[own_uses, others]: &[usize; 2]| own_uses >= MIN_OWN_USES && own_uses > others;
    counts.into_iter().filter(|(_, counts)| is_for_options(counts)).map(|(rank, _)| rank).collect()
}

fn finding(file: &File, registration: Registration) -> Finding {
    let mut finding = Finding::new(Kind::LostRegistration, &file.name).site(
        &file.name,
        registration.place,
        registration.what,
    );
    finding.sites.extend(registration.registry);
    let outcome = match (file.presence, file.is_shared()) {
        (Presence::KeptForList, _) => {
            "Relink keeps it; any other linker drops it, since nothing refers to it by name"
        }
        (_, true) => "--as-needed leaves the library out, since nothing refers to it by name",
        (_, false) => "the member is not loaded, since nothing refers to it by name",
    };
    let remedy = match (file.presence, file.is_shared()) {
        (_, true) => "put --no-as-needed before the library",
        (Presence::KeptForList, _) => {
            "link with Relink, put the archive under --whole-archive, or add the file that `relink table` writes"
        }
        _ => {
            "link the object itself, or put the archive under --whole-archive (or Relink's --keep-initializers, for constructors)"
        }
    };
    finding.outcome(outcome).remedy(remedy)
}

fn site(entity: Entity, detail: &str) -> Site {
    Site { file: entity.file.name.clone(), place: entity.place(), detail: detail.into() }
}

/// The linker has already worked out whether the program walks a list that the file adds to.
fn list_entries(link: &Link, file: &File) -> Option<Registration> {
    let lists = relink_catalog::read(&file.name, file.bytes).ok()?.lists;
    let held = lists.iter().filter_map(|(name, list)| {
        let mut walkers = link.entities(link.names.mentions(format!("__relink_walks_{name}").as_bytes()));
        Some((name, list.entries.first()?, walkers.find(|walker| walker.file.is_linked())))
    });
    let (name, entry, walker) = held.min_by_key(|(_, _, walker)| walker.is_none())?;
    Some(Registration {
        what: format!("holds entries of the list `{name}`"),
        place: Place::of_entry(entry),
        registry: walker.map(|walker| Site {
            file: walker.file.name.clone(),
            place: None,
            detail: "walks that list".into(),
        }),
    })
}

fn array_entries(link: &Link, file: &File) -> Option<Registration> {
    file.elf.sections.iter().enumerate().find_map(|(index, section)| {
        let walker = walker_of(link, section)?;
        // A library that walks an array of this name has one of its own.
        let is_bound = |symbol: &Symbol| symbol.name.strip_prefix(b"__start_") == Some(section.name);
        if file.is_shared() && file.elf.symbols.iter().chain(file.globals()).any(is_bound) {
            return None;
        }
        Some(Registration {
            what: format!("holds entries of the section array `{}`", String::from_utf8_lossy(section.name)),
            place: file.place_at(index, 0),
            registry: Some(site(walker, "walks that array")),
        })
    })
}

fn by_constructor(start_up: &StartUp, for_options: &HashSet<usize>) -> Option<Registration> {
    let registry = match start_up.purpose {
        Purpose::OwnUse => return None,
        Purpose::Registration => start_up.registries.first(),
        Purpose::Unclear => start_up.registries.iter().find(|registry| !for_options.contains(&registry.rank)),
    };
    let name = registry.map(|registry| registry.symbol.name).or(start_up.outside)?;
    Some(Registration {
        what: format!("has a static constructor that uses `{}`", demangle(name)),
        place: start_up.place.clone(),
        registry: registry.map(|&registry| site(registry, "defines that")),
    })
}
