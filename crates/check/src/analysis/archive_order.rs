//! A name that GNU ld and lld take from different libraries.
//!
//! lld, like Relink, remembers every archive, so the first that defines a name supplies it. GNU ld
//! searches an archive only for what is undefined when it gets there. This replays the linker's own
//! choices in GNU ld's order, and reports those that come too late.

use super::hidden::is_same_code;
use crate::finding::{Finding, Kind};
use crate::link::{Entity, File, Link};
use foldhash::HashMap;
use object::elf;
use relink_linker::options::InputSource;
use relink_linker::survey::FileKind;
use std::path::PathBuf;
use std::rc::Rc;

pub fn check(link: &Link) -> Vec<Finding> {
    let is_lazy = |file: &File| file.kind == FileKind::Member && !file.state.whole_archive;
    let visits = visits(link);
    let next_visit = |rank: usize, now| visits[rank].iter().copied().find(|&visit| visit >= now);
    // The files to load at each position of the command line.
    let mut agenda = vec![Vec::new(); link.options.inputs.len() + 1];
    for (rank, _) in link.files.iter().enumerate().filter(|(_, file)| file.is_linked() && !is_lazy(file)) {
        agenda[visits[rank][0]].push(rank);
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
                let visit = next_visit(winner.rank, now);
                // Inline functions are the same wherever they come from.
                let rivals = link.definitions(if winner.is_comdat() { &[] } else { mentions });
                let rivals = rivals.filter(|rival| rival.file.kind != FileKind::Object);
                let rival = rivals
                    .filter_map(|rival| Some((next_visit(rival.rank, now)?, rival)))
                    .min_by_key(|found| found.0);
                match (visit, rival) {
                    (_, Some((sooner, rival))) if visit.is_none_or(|visit| sooner < visit) => {
                        late.push((file, winner, rival))
                    }
                    (Some(visit), _) => agenda[visit].push(winner.rank),
                    (None, _) => {}
                }
            }
        }
    }
    late.retain(|&(_, winner, rival)| !winner.file.is_runtime && !is_same_code(winner, rival));
    late.into_iter().map(|(user, winner, rival)| finding(user, winner, rival)).collect()
}

/// For each file, the positions of the command line at which GNU ld looks at it. A group counts as
/// one position, its first.
fn visits(link: &Link) -> Vec<Rc<[usize]>> {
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
    let mut visits: Vec<Rc<[usize]>> = Vec::new();
    for files in link.files.chunk_by(|a, b| a.library == b.library) {
        let names = [files[0].library.canonicalize().ok(), files[0].library.file_name().map(PathBuf::from)];
        let mut found: Vec<_> =
            names.iter().flatten().filter_map(|name| named.get(name)).flatten().copied().collect();
        found.sort_unstable();
        // What a script names is not on the command line. It follows the file before it.
        if found.is_empty() {
            found.push(visits.last().map_or(0, |before| before[0]));
        }
        visits.extend(std::iter::repeat_n(Rc::from(found), files.len()));
    }
    visits
}

fn finding(user: &File, winner: Entity, rival: Entity) -> Finding {
    Finding::of_symbol(Kind::ArchiveOrder, winner.symbol.name)
        .site(&winner.file.name, winner.place(), "is what lld and Relink take")
        .site(&rival.file.name, rival.place(), "is what GNU ld takes")
        .outcome(format!(
            "the linker decides, because {} comes before {}, which needs it",
            winner.file.library.display(),
            user.name
        ))
        .remedy("remove one definition, or name the library that you mean after the files that need it")
}
