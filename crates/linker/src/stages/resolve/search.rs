//! Searches the archives from left to right as GNU ld does, for the few links in which that order matters.
//!
//! An archive is gone over again and again, until it has nothing more to give. So is a group, at its end.
//! Where GNU ld would then leave a symbol undefined, one last search goes over all archives as a group.

use super::members::{Demand, UndefinedRef};
use crate::base::id::{FileId, Id, SymbolId};
use crate::input::InputFile;
use crate::model::symbol_ref::{RefInfo, SymbolKind};
use crate::options::Settings;
use foldhash::{HashMap, HashSet};
use relink_diagnostic::Result;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct SearchedFile {
    pub id: FileId,
    pub input: &'static InputFile,
    /// It is loaded only on demand.
    pub is_member: bool,
}

/// A member that would meet a reference.
#[derive(Clone, Copy)]
pub struct Supplier {
    pub member: FileId,
    /// It is passed over if a shared library has defined the symbol by then.
    pub yields_to_library: bool,
}

pub trait SearchSource {
    /// The `SymbolRef`s of a file that is now loaded.
    fn symbols(&mut self, file: FileId) -> Result<Vec<(SymbolId, RefInfo)>>;
    fn suppliers(&mut self, reference: UndefinedRef) -> Result<Vec<Supplier>>;
}

#[derive(Default)]
pub struct Found {
    /// In the order of loading, each with the reference that has loaded it.
    pub files: Vec<(FileId, UndefinedRef)>,
    pub walks: Vec<UndefinedRef>,
}

// What has defined a symbol so far.
const IN_LIBRARY: u8 = 1;
const IN_OBJECT: u8 = 2;
const WITH_VALUE: u8 = 4;

struct Search<'a, Source> {
    settings: &'a Settings,
    source: &'a mut Source,
    files: &'a [SearchedFile],
    /// Where in `files` each member is, until it is loaded.
    unloaded: HashMap<FileId, usize>,
    /// By symbol id.
    defined: Vec<u8>,
    /// By place in `files`: the references that a member would meet, each with the definitions that would
    /// make it needless.
    wanted: BTreeMap<usize, Vec<(UndefinedRef, u8)>>,
    found: Found,
}

/// `files` are in link order.
pub fn search(settings: &Settings, source: &mut impl SearchSource, files: &[SearchedFile]) -> Result<Found> {
    let members = files.iter().enumerate().filter(|(_, file)| file.is_member);
    let unloaded = members.map(|(place, file)| (file.id, place)).collect();
    let (defined, wanted, found) = Default::default();
    let mut search = Search { settings, source, files, unloaded, defined, wanted, found };

    // The archives that are yet to be searched again, by turn.
    let mut turns: BTreeMap<u32, Vec<Range<usize>>> = BTreeMap::new();
    let (mut archives, mut start) = (Vec::new(), 0);
    for run in
        files.chunk_by(|one, next| one.is_member && next.is_member && one.input.turn == next.input.turn)
    {
        let (SearchedFile { id, input, is_member }, places) = (run[0], start..start + run.len());
        start = places.end;
        while let Some(earlier) = turns.first_entry().filter(|entry| *entry.key() < input.turn) {
            search.exhaust(&earlier.remove())?;
        }
        if is_member {
            search.exhaust(std::slice::from_ref(&places))?;
            input.later_turns.iter().for_each(|&turn| turns.entry(turn).or_default().push(places.clone()));
            archives.push(places);
        } else {
            search.load(id, UndefinedRef::unprompted(id))?;
        }
    }
    turns.values().try_for_each(|archives| search.exhaust(archives))?;
    // A common symbol is defined already, so it has no need of the last search.
    for references in search.wanted.values_mut() {
        references.retain(|(reference, _)| reference.demand != Demand::InitialValue);
    }
    search.exhaust(&archives)?;
    Ok(search.found)
}

impl<Source: SearchSource> Search<'_, Source> {
    /// Searches these archives as a group.
    fn exhaust(&mut self, archives: &[Range<usize>]) -> Result<()> {
        while archives.iter().any(|places| self.wanted.range(places.clone()).next().is_some()) {
            for places in archives {
                let mut next = places.start;
                let first_from = |search: &Self, start| {
                    search.wanted.range(start..places.end).next().map(|(&place, _)| place)
                };
                while let Some(place) = first_from(self, next).or_else(|| first_from(self, places.start)) {
                    next = place + 1;
                    let references = self.wanted.remove(&place).unwrap_or_default();
                    let open = references
                        .into_iter()
                        .find(|&(reference, needless)| self.is_open(reference, needless));
                    if let Some((reference, _)) = open
                        && self.unloaded.remove(&self.files[place].id).is_some()
                    {
                        self.load(self.files[place].id, reference)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn is_open(&self, reference: UndefinedRef, needless: u8) -> bool {
        self.defined.get(reference.symbol_id.index()).is_none_or(|defined| defined & needless == 0)
    }

    fn load(&mut self, file: FileId, reason: UndefinedRef) -> Result<()> {
        self.found.files.push((file, reason));
        let symbols = self.source.symbols(file)?;
        for &(symbol_id, ref_info) in symbols.iter().filter(|(_, ref_info)| ref_info.kind().defines()) {
            if self.defined.len() <= symbol_id.index() {
                self.defined.resize(symbol_id.index() + 1, 0);
            }
            self.defined[symbol_id.index()] |= match ref_info.kind() {
                SymbolKind::Shared => IN_LIBRARY,
                symbol_kind if symbol_kind.beats_common() => IN_OBJECT | WITH_VALUE,
                _ => IN_OBJECT,
            };
        }
        for (symbol_id, ref_info) in symbols {
            let Some(demand) = Demand::of(self.settings, ref_info) else { continue };
            let reference = UndefinedRef { file, symbol_id, demand };
            let needless = if demand == Demand::InitialValue { WITH_VALUE } else { IN_OBJECT };
            if demand == Demand::ListEntries {
                self.found.walks.push(reference);
            } else if self.is_open(reference, needless) {
                for Supplier { member, yields_to_library } in self.source.suppliers(reference)? {
                    let needless = if yields_to_library { needless | IN_LIBRARY } else { needless };
                    let place = self.unloaded.get(&member);
                    place
                        .inspect(|&&place| self.wanted.entry(place).or_default().push((reference, needless)));
                }
            }
        }
        Ok(())
    }
}

/// The files of a link whose members have been chosen.
struct Chosen {
    symbols: HashMap<FileId, Vec<(SymbolId, RefInfo)>>,
    definers: HashMap<SymbolId, Vec<(FileId, SymbolKind)>>,
}

impl SearchSource for Chosen {
    fn symbols(&mut self, file: FileId) -> Result<Vec<(SymbolId, RefInfo)>> {
        Ok(self.symbols.remove(&file).unwrap_or_default())
    }

    fn suppliers(&mut self, UndefinedRef { symbol_id, demand, .. }: UndefinedRef) -> Result<Vec<Supplier>> {
        let definers = self.definers.get(&symbol_id).into_iter().flatten();
        let suitable =
            definers.filter(|(_, symbol_kind)| demand != Demand::InitialValue || symbol_kind.beats_common());
        Ok(suitable
            .map(|&(member, _)| Supplier { member, yields_to_library: demand == Demand::Definition })
            .collect())
    }
}

/// Numbers the loaded `files`, which are in link order, in the order in which the search loads them. The
/// force-loaded members, which it never reaches, come last.
pub fn load_order(
    settings: &Settings,
    files: &[SearchedFile],
    symbols_of: impl Fn(FileId) -> Vec<(SymbolId, RefInfo)>,
) -> HashMap<FileId, usize> {
    let symbols: HashMap<_, _> = files.iter().map(|file| (file.id, symbols_of(file.id))).collect();
    let demands =
        symbols.values().flatten().filter(|&&(_, ref_info)| Demand::of(settings, ref_info).is_some());
    let demanded: HashSet<SymbolId> = demands.map(|&(symbol_id, _)| symbol_id).collect();
    let mut definers: HashMap<SymbolId, Vec<_>> = HashMap::default();
    for file in files.iter().filter(|file| file.is_member) {
        for &(symbol_id, ref_info) in &symbols[&file.id] {
            if ref_info.kind().defines() && demanded.contains(&symbol_id) {
                definers.entry(symbol_id).or_default().push((file.id, ref_info.kind()));
            }
        }
    }
    let found = search(settings, &mut Chosen { symbols, definers }, files).expect("no file has to be read");
    let mut order = HashMap::default();
    for (number, file) in
        found.files.iter().map(|&(file, _)| file).chain(files.iter().map(|file| file.id)).enumerate()
    {
        order.entry(file).or_insert(number);
    }
    order
}
