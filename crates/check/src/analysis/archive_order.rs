//! A library order that means something else to GNU ld than to lld.
//!
//! lld remembers every library, so the first that defines a name supplies it. GNU ld searches an archive or an
//! `--as-needed` library only for what is undefined when it gets there, and then takes the name from a later
//! library, or fails. Relink takes a later archive's too, and otherwise looks back. This replays Relink's choices
//! in GNU ld's order, and reports each name whose first library has been left behind.

use super::hidden::is_same_code;
use crate::finding::{Finding, Kind};
use crate::link::{Entity, File, Link};
use foldhash::{HashMap, HashSet};
use object::elf;
use relink_diagnostic::Report;
use relink_linker::options::InputSource;
use relink_linker::resolve_only::FileKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// A reference to a library that GNU ld has already left behind.
struct Late<'l> {
    user: Entity<'l>,
    /// What lld takes.
    winner: Entity<'l>,
    /// What GNU ld takes instead.
    rival: Option<Entity<'l>>,
}

pub fn check(link: &Link) -> Vec<Finding> {
    let visits = visits(link);
    let mut findings = Vec::new();
    let mut used_names = HashMap::default();
    // One finding for each pair of libraries, since one move mends all their names.
    let mut pairs = HashSet::default();
    for Late { user, winner, rival } in replay(link, &visits) {
        let pair = (user.file.library, winner.file.library);
        match rival {
            Some(rival) if !winner.file.is_runtime && !is_same_code(winner, rival) => {
                findings.push(other_definition(user.file, winner, rival));
            }
            None if visits[winner.rank].are_known
                && !pairs.contains(&pair)
                && is_error(link, user, winner) =>
            {
                let used = || HashSet::from_iter((link.used_names)(user.rank));
                // Nothing is known of what `--gc-sections` would keep of a member that only GNU ld loads.
                let is_rival = !user.file.is_linked() && !link.options.settings.gc_sections;
                if user.file.is_shared()
                    || is_rival
                    || used_names.entry(user.rank).or_insert_with(used).contains(user.symbol.name)
                {
                    pairs.insert(pair);
                    findings.push(refusal(user, winner));
                }
            }
            _ => {}
        }
    }
    findings
}

/// Whether GNU ld takes the file only for a name that is undefined when it gets there.
fn is_lazy(file: &File) -> bool {
    file.kind == FileKind::Member && !file.state.whole_archive || file.is_shared() && file.state.as_needed
}

fn replay<'l>(link: &'l Link, visits: &[Visits]) -> Vec<Late<'l>> {
    let next_visit = |rank: usize, now| visits[rank].positions.iter().copied().find(|&visit| visit >= now);
    // The files to load at each position of the command line.
    let mut agenda = vec![Vec::new(); link.options.inputs.len() + 1];
    let given = link.files.iter().enumerate().filter(|(_, file)| file.is_linked() && !is_lazy(file));
    let settings = &link.options.settings;
    let demanded = settings.undefined.iter().chain(&settings.require_defined).map(String::as_str);
    let demanded = demanded.chain([settings.entry.as_deref().unwrap_or("_start")]);
    let demanded = demanded.filter_map(|name| Some(link.winner_of(name.as_bytes())?.rank));
    for rank in given.map(|(rank, _)| rank).chain(demanded) {
        agenda[visits[rank].positions[0]].push(rank);
    }
    let mut is_loaded = vec![false; link.files.len()];
    let mut late = Vec::new();
    for now in 0..agenda.len() {
        while let Some(rank) = agenda[now].pop() {
            if std::mem::replace(&mut is_loaded[rank], true) {
                continue;
            }
            let file = &link.files[rank];
            for symbol in
                file.globals().iter().filter(|symbol| !symbol.is_defined && symbol.binding == elf::STB_GLOBAL)
            {
                let mentions = link.names.mentions(symbol.name);
                let Some(winner) = link
                    .winner_among(mentions)
                    .filter(|winner| is_lazy(winner.file) && !is_loaded[winner.rank])
                else {
                    continue;
                };
                let user = Entity { file, rank, symbol };
                let visit = next_visit(winner.rank, now);
                // Inline functions are the same wherever they come from.
                let is_inline = winner.is_comdat();
                let rivals = link.definitions(if is_inline && visit.is_some() { &[] } else { mentions });
                let rivals = rivals.filter(|rival| rival.file.kind != FileKind::Object);
                let rival = rivals
                    .filter_map(|rival| Some((next_visit(rival.rank, now)?, rival)))
                    .min_by_key(|found| found.0);
                let is_defined = || {
                    let is_present = |other: Entity| {
                        is_loaded[other.rank] || other.file.is_shared() && !is_lazy(other.file)
                    };
                    link.definitions(mentions).any(is_present)
                };
                match (visit, rival) {
                    (_, Some((sooner, rival))) if visit.is_none_or(|visit| sooner < visit) => {
                        late.extend((!is_inline).then_some(Late { user, winner, rival: Some(rival) }));
                        agenda[sooner].push(rival.rank);
                    }
                    (Some(visit), _) => {
                        let is_left_behind = |other: &Entity| {
                            other.file.kind == FileKind::Member
                                && !other.file.is_linked()
                                && next_visit(other.rank, now).is_none()
                        };
                        let first = link
                            .definitions(if is_inline { &[] } else { mentions })
                            .min_by_key(|other| other.rank);
                        let first = first.filter(is_left_behind);
                        late.extend(first.map(|first| Late { user, winner: first, rival: Some(winner) }));
                        agenda[visit].push(winner.rank);
                    }
                    (None, _) if is_defined() => {}
                    (None, _) => {
                        late.push(Late { user, winner, rival: None });
                        // What a script names may be visited again, for all that is known.
                        agenda[now].extend((!visits[winner.rank].are_known).then_some(winner.rank));
                    }
                }
            }
        }
    }
    late
}

/// Whether GNU ld fails if it does not find the name.
fn is_error(link: &Link, user: Entity, winner: Entity) -> bool {
    let (settings, name) = (&link.options.settings, user.symbol.name);
    let report = if user.file.is_shared() {
        settings.undefined_in_libraries()
    } else {
        settings.undefined_in_objects()
    };
    // A shared library may be found again through the `DT_NEEDED` of another.
    let lends = |file: &File| file.is_shared() && file.state.lends_dependencies;
    let is_found_again = winner.file.is_shared() && (user.file.is_shared() || link.files.iter().any(lends));
    report == Report::Error
        && !is_found_again
        && !settings.may_be_undefined(name)
        && !settings.wrap.iter().any(|wrapped| wrapped.as_bytes() == name)
}

#[derive(Clone)]
struct Visits {
    /// The positions of the command line at which GNU ld looks at a file. A group counts as one, its first.
    positions: Rc<[usize]>,
    /// False if only a script names the file. It is then taken to follow the file before it.
    are_known: bool,
}

/// By file.
fn visits(link: &Link) -> Vec<Visits> {
    let mut positions: Vec<_> = (0..link.options.inputs.len()).collect();
    for group in &link.options.groups {
        positions[group.clone()].fill(group.start);
    }
    // By real path, or for `-l` by file name.
    let mut named: HashMap<PathBuf, Vec<usize>> = HashMap::default();
    for (input, position) in link.options.inputs.iter().zip(positions) {
        let names = match &input.source {
            InputSource::Path(path) | InputSource::Script(path) => path.canonicalize().into_iter().collect(),
            InputSource::Library(name) => match name.to_string_lossy().strip_prefix(':') {
                Some(whole) => vec![whole.into()],
                None => [".a", ".so"].map(|ending| format!("lib{}{ending}", name.display()).into()).into(),
            },
        };
        names.into_iter().for_each(|name| named.entry(name).or_default().push(position));
    }
    let mut visits: Vec<Visits> = Vec::new();
    for files in link.files.chunk_by(|a, b| a.library == b.library) {
        let library = files[0].library;
        let names =
            [library.canonicalize().ok(), library.file_name().map(PathBuf::from), script_for(library)];
        let mut found: Vec<_> =
            names.iter().flatten().filter_map(|name| named.get(name)).flatten().copied().collect();
        found.sort_unstable();
        let are_known = !found.is_empty();
        if !are_known {
            found.push(visits.last().map_or(0, |before| before.positions[0]));
        }
        visits.extend(std::iter::repeat_n(Visits { positions: found.into(), are_known }, files.len()));
    }
    visits
}

/// `libm.so` for `libm.so.6`: `-lm` finds a script of that name, which names the library.
fn script_for(library: &Path) -> Option<PathBuf> {
    let (stem, _) = library.file_name()?.to_str()?.split_once(".so.")?;
    Some(format!("{stem}.so").into())
}

fn refusal(user: Entity, winner: Entity) -> Finding {
    let (library, needer) = (winner.file.library.display(), user.file.library.display());
    Finding::of_symbol(Kind::LibraryOrder, winner.symbol.name)
        .site(&user.file.name, None, "needs it")
        .site(&winner.file.name, winner.place(), "defines it")
        .outcome(format!("GNU ld reports an undefined reference, because {library} comes before {needer}"))
        .remedy(format!("name {library} after {needer}, or put both between --start-group and --end-group"))
}

fn other_definition(user: &File, winner: Entity, rival: Entity) -> Finding {
    let (first, later) = match winner.file.is_linked() {
        true => ("is what lld and Relink take", "is what GNU ld takes"),
        false => ("is what lld takes", "is what GNU ld takes, as Relink does"),
    };
    Finding::of_symbol(Kind::ArchiveOrder, winner.symbol.name)
        .site(&winner.file.name, winner.place(), first)
        .site(&rival.file.name, rival.place(), later)
        .outcome(format!(
            "the linker decides, because {} comes before {}, which needs it",
            winner.file.library.display(),
            user.name
        ))
        .remedy("remove one definition, or name the library that you mean after the files that need it")
}
