//! Archive members and `--as-needed` libraries that are dropped although they register something.
//!
//! Most dropped members with constructors are dropped rightly: the constructor sets up a variable
//! for code that nobody calls. A registration is a constructor that exists for its effect on the
//! rest of the program.

use super::arrays::walker_of;
use crate::code::compare::is_constant;
use crate::code::linked::symbols_used_at_start_up;
use crate::code::uses::{reach, uses};
use crate::finding::{Finding, Kind, Site};
use crate::link::{Entity, File, Link, Presence};
use crate::names::{self, starts_with_any};
use crate::place::Place;
use foldhash::{HashMap, HashSet};
use object::elf;
use rayon::prelude::*;
use relink_linker::diagnostic::demangle;
use relink_linker::initializers::{is_generated, is_instrumentation, own_initializers};
use relink_linker::inspect::{ElfFile, Symbol};

/// What a file would add to the program.
struct Registration {
    what: String,
    place: Option<Place>,
    /// The part of the program that it would be added to.
    registry: Option<Site>,
}

pub fn check(link: &Link) -> Vec<Finding> {
    let dropped = link
        .files
        .par_iter()
        .enumerate()
        .filter(|(_, file)| file.presence != Presence::Linked && !file.is_runtime);
    let statics = statics(link);
    dropped.filter_map(|(rank, file)| check_file(link, &statics, rank, file)).collect()
}

fn check_file(link: &Link, statics: &Statics, rank: usize, file: &File) -> Option<Finding> {
    let registration = if file.presence == Presence::KeptForList {
        list_entries(link, file)
    } else {
        array_entries(link, file).or_else(|| {
            if file.is_shared() {
                library_constructors(link, file)
            } else {
                member_constructors(link, statics, rank, file)
            }
        })
    }?;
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
    Some(finding.outcome(outcome).remedy(remedy))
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

/// The definition of a name, if it is the program's own and using it can leave a mark there.
fn in_program<'l>(link: &'l Link, name: &[u8]) -> Option<Entity<'l>> {
    let winner = link.winner_of(name).filter(|winner| winner.file.is_checked() && !is_inert(name))?;
    let is_inline_code = winner.symbol.is_function() && winner.is_comdat();
    (!is_inline_code && !is_constant(&winner.file.elf, winner.symbol)).then_some(winner)
}

/// Whether using this can do no more than build a value.
fn is_inert(name: &[u8]) -> bool {
    const C_LIBRARY: &str = "abort atexit bcmp calloc free getenv malloc memchr memcmp memcpy memmove memset realloc \
                             strchr strcmp strcpy strdup strlen strncmp";
    let is_output =
        matches!(name, b"_ZSt4cout" | b"_ZSt4cerr" | b"_ZSt4clog") || name.ends_with(b"printf_chk");
    let is_library = names::is_standard(name) || names::is_reserved(name) || is_instrumentation(name);
    is_library && !is_output
        || starts_with_any(name, &["_Unwind_", "_ITM_", "_ZT", "_ZG", "pthread_"])
        || C_LIBRARY.split(' ').any(|function| function.as_bytes() == name)
}

fn constructor_registration(name: &[u8], place: Option<Place>, registry: Option<Entity>) -> Registration {
    Registration {
        what: format!("has a static constructor that uses `{}`", demangle(name)),
        place,
        registry: registry.map(|registry| site(registry, "defines that")),
    }
}

fn library_constructors(link: &Link, library: &File) -> Option<Registration> {
    let used: Vec<_> =
        symbols_used_at_start_up(&library.elf).into_iter().map(|index| &library.globals()[index]).collect();
    if let Some(registry) = used.iter().find_map(|symbol| in_program(link, symbol.name)) {
        return Some(constructor_registration(registry.symbol.name, None, Some(registry)));
    }
    let is_export = |symbol: &Symbol| {
        symbol.is_defined && symbol.binding == elf::STB_GLOBAL && !names::is_reserved(symbol.name)
    };
    let effect = used.iter().find(|symbol| !symbol.is_defined && !is_inert(symbol.name))?;
    (!library.globals().iter().any(is_export)).then(|| constructor_registration(effect.name, None, None))
}

/// The `static` variables of the program's objects, one for each name.
type Statics<'l> = HashMap<&'l [u8], Entity<'l>>;

fn statics<'l>(link: &'l Link) -> Statics<'l> {
    let in_file = |(rank, file): (usize, &'l File)| {
        let variables = file.elf.symbols.iter().filter(|symbol| symbol.is_local() && symbol.is_variable());
        variables.map(move |symbol| (symbol.name, Entity { file, rank, symbol }))
    };
    link.checked_files().flat_map(in_file).collect()
}

fn member_constructors(link: &Link, statics: &Statics, rank: usize, member: &File) -> Option<Registration> {
    let elf = &member.elf;
    let mut constructors = own_initializers(elf);
    // clang gives each inline variable a constructor of its own, in the variable's group.
    constructors.retain(|&index| {
        let Some(constructor) = elf.symbols.get(index) else { return false };
        let is_in_group = elf.section_of(constructor).is_some_and(|section| section.has(elf::SHF_GROUP));
        !is_in_group || !uses(elf, constructor).any(|used| is_shared_guard(link, &elf.symbols[used.symbol]))
    });
    let first = &elf.symbols[*constructors.first()?];
    // What a constructor hands over by address does not run with it.
    let run = reach(elf, &constructors, |used| used.is_call);
    let touched: Vec<_> = run
        .iter()
        .flat_map(|&index| uses(elf, &elf.symbols[index]))
        .map(|used| &elf.symbols[used.symbol])
        .collect();
    let globals = || touched.iter().copied().filter(|symbol| !symbol.is_local());
    let registry = globals().find_map(|symbol| in_program(link, symbol.name));
    let is_effect = |symbol: &&Symbol| {
        // What only another dropped member defines has no effect on this program.
        let is_dropped = || {
            link.winner_of(symbol.name).is_none()
                && link.definitions(link.names.mentions(symbol.name)).next().is_some()
        };
        !symbol.is_defined && !is_inert(symbol.name) && !is_dropped()
    };
    let used = registry.map(|registry| registry.symbol).or_else(|| globals().find(is_effect))?.name;

    let interface = interface(link, rank, &constructors)?;
    let (from_headers, own): (Vec<_>, Vec<_>) =
        constructed(elf, &constructors).into_iter().partition(|&index| {
            let symbol = &elf.symbols[index];
            statics.get(symbol.name).filter(|_| symbol.is_local()).is_some_and(|twin| {
                twin.place()
                    .zip(member.place_of(symbol))
                    .map_or(!interface.is_empty(), |(a, b)| a.resembles(&b))
            })
        });
    // A header's variables are constructed by every file that includes it, so the program has them already.
    let runs_header_code = !from_headers.is_empty() || globals().any(|symbol| is_shared_guard(link, symbol));
    let has_own_cause = !own.is_empty()
        || constructors.iter().any(|&index| !is_generated(elf.symbols[index].name))
        || globals().any(|symbol| is_guard(symbol) && !is_shared_guard(link, symbol))
        || touched
            .iter()
            .any(|symbol| symbol.is_function() && symbol.is_local() && !is_generated(symbol.name))
            && interface.is_empty();
    let serves_interface = || {
        let used: HashSet<_> = reach(elf, &interface, |_| true).into_iter().collect();
        own.iter().any(|variable| used.contains(variable))
    };
    if runs_header_code && !has_own_cause
        || !interface.is_empty() && (registry.is_none() || serves_interface())
    {
        return None;
    }
    let variable = own.iter().find_map(|&index| member.place_of(&elf.symbols[index]));
    let place = variable.filter(|_| is_generated(first.name)).or_else(|| member.place_of(first));
    Some(constructor_registration(used, place, registry))
}

/// Whether a symbol guards the construction of an inline variable or a template's static member.
fn is_guard(symbol: &Symbol) -> bool {
    symbol.name.starts_with(b"_ZGV") && !symbol.name.starts_with(b"_ZGVZ") && !names::is_standard(symbol.name)
}

fn is_shared_guard(link: &Link, symbol: &Symbol) -> bool {
    is_guard(symbol) && link.winner_of(symbol.name).is_some()
}

/// The symbols that a member could be there for, other than its constructors: tests and plug-ins define
/// only what those hand over. `None` if the program has its own, so that the member is replaced, not lost.
fn interface(link: &Link, rank: usize, constructors: &[usize]) -> Option<Vec<usize>> {
    let elf = &link.files[rank].elf;
    // Aliases, such as a constructor's two symbols, have one address.
    let address = |index: usize| (elf.symbols[index].section, elf.symbols[index].value);
    let handed_over: HashSet<_> = reach(elf, constructors, |_| true).into_iter().map(address).collect();
    let mut interface = Vec::new();
    for (index, symbol) in elf
        .symbols
        .iter()
        .enumerate()
        .filter(|(_, symbol)| symbol.is_defined && symbol.binding == elf::STB_GLOBAL)
    {
        let mentions = link.names.mentions(symbol.name);
        if link.winner_among(mentions).is_some_and(|winner| winner.is_strong() && winner.rank != rank) {
            return None;
        }
        if !handed_over.contains(&address(index))
            || link.entities(mentions).any(|other| !other.symbol.is_defined)
        {
            interface.push(index);
        }
    }
    Some(interface)
}

/// The member's own variables that its constructors refer to directly.
fn constructed(file: &ElfFile, constructors: &[usize]) -> Vec<usize> {
    let is_variable = |&index: &usize| {
        let symbol = &file.symbols[index];
        symbol.is_variable()
            && symbol.section.is_some()
            && !file.is_comdat(symbol)
            && !is_inert(symbol.name)
            && !is_constant(file, symbol)
    };
    constructors
        .iter()
        .flat_map(|&index| uses(file, &file.symbols[index]))
        .map(|used| used.symbol)
        .filter(is_variable)
        .collect()
}
