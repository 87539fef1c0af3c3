//! `--why`: the chain of references that keeps a symbol in a program, and what would go if it were cut.

mod search;

use crate::account::Account;
use crate::kind::Kind;
use crate::report::Row;
use foldhash::{HashMap, HashSet};
use object::elf;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result, demangle};
use search::{Search, Step};

/// What cutting a link frees takes a search of the whole program, so only the last links of a chain get one.
const MAX_MEASURED: usize = 32;

pub struct Why<'a> {
    pub symbol: &'a str,
    /// The names of the regions, which the sizes follow.
    pub columns: Vec<&'a str>,
    /// From a root to the symbol.
    pub chain: Vec<Link<'a>>,
    /// Everything that refers to the symbol.
    pub referrers: Vec<Place<'a>>,
    /// What nothing would keep once every reference to the symbol is gone, largest first.
    pub freed: Vec<Row<'a>>,
    pub notes: Vec<String>,
}

pub struct Place<'a> {
    pub name: String,
    pub library: &'a str,
    pub object: &'a str,
    pub address: u64,
}

pub struct Link<'a> {
    pub place: Place<'a>,
    /// Why it is kept, unless the link before it simply refers to it.
    pub reason: Option<&'static str>,
    /// What cutting every reference to it would free.
    pub frees: Option<Vec<u64>>,
}

impl<'a> Why<'a> {
    pub fn new(account: &'a Account, symbol: &'a str) -> Result<Self> {
        let input = account.input;
        if input.image.kind == elf::ET_REL {
            return Err(Error::in_file(&input.path, "--why needs a linked file, and this is an object"));
        }
        let wanted = find(account, symbol)?;
        let search = Search::new(account);
        let steps = search.run(&[]);
        let regions = &account.columns[..account.columns.len() - 1];
        // The pieces that a cut leaves unreached are those that it dominates.
        let freed_by = |cut: &[usize]| {
            let after = search.run(cut);
            let mut freed = Vec::new();
            for (column, region) in regions.iter().enumerate() {
                let shares = region.stretches.iter().flat_map(|(_, stretch)| account.shares(stretch));
                let lost = shares
                    .filter(|&(piece, _)| steps[piece] != Step::Unreached && after[piece] == Step::Unreached);
                freed.extend(lost.map(|(piece, size)| (piece, column, size)));
            }
            (freed, after)
        };
        let sum = |freed: &[(usize, usize, u64)]| {
            let mut sizes = vec![0; regions.len()];
            freed.iter().for_each(|&(_, column, size)| sizes[column] += size);
            sizes
        };

        let (freed, after) = freed_by(&wanted);
        let path: Vec<_> =
            std::iter::successors(Some(wanted[0]), |&piece| search.parent(piece, steps[piece])).collect();
        let link = |(distance, &piece): (usize, &usize)| Link {
            place: place(account, piece),
            reason: search.reason(piece, steps[piece]),
            frees: match distance {
                0 => Some(sum(&freed)),
                1..MAX_MEASURED => Some(sum(&freed_by(&[piece]).0)),
                _ => None,
            },
        };
        let mut chain: Vec<_> = path.par_iter().enumerate().map(link).collect();
        if account.pieces[wanted[0]].kind == Kind::DynamicLinking {
            chain[0].place.name = format!("the slot for {symbol}");
        }
        chain.reverse();
        let is_wanted = HashSet::from_iter(wanted.iter().copied());
        let refers = |&piece: &usize| {
            !is_wanted.contains(&piece)
                && account.graph.targets(piece).any(|target| is_wanted.contains(&target))
        };
        let referrers = (0..account.pieces.len()).filter(refers).map(|piece| place(account, piece)).collect();

        let mut notes = input.notes.clone();
        if wanted.len() > 1 {
            notes.push(format!(
                "{} symbols have this name. The chain leads to the first, and all are cut together.",
                wanted.len()
            ));
        }
        if wanted.iter().any(|&piece| after[piece] != Step::Unreached) {
            notes.push(format!("{symbol} itself would stay, since its input section holds something else that is kept. -ffunction-sections and -fdata-sections prevent that."));
        }
        notes.extend(limits(account));
        let columns = regions.iter().map(|region| &*region.name).collect();
        Ok(Self { symbol, columns, chain, referrers, freed: rows(account, &freed), notes })
    }
}

/// What the answer rests on.
fn limits(account: &Account) -> Vec<String> {
    let references = &account.references;
    let mut limits = match (references.are_from_relocations, references.can_decode) {
        (true, _) => vec!["References come from the relocations that the link kept."],
        (false, true) => vec![
            "References were read from the linked code and data. Link with --emit-relocs to be sure of them.",
            "A number may pass for an address. Computed addresses, relative pointers and thread-locals are missed.",
        ],
        (false, false) => {
            vec!["This CPU's instructions cannot be read, so calls are missed. Link with --emit-relocs."]
        }
    };
    if account.input.map.is_none() {
        limits.push(
            "Without a map, it is a guess which symbols share an input section, and so stay or go together.",
        );
    }
    limits.push("The bytes freed assume --gc-sections, and leave out the padding between input sections.");
    limits.into_iter().map(str::to_owned).collect()
}

fn place<'a>(account: &'a Account, piece: usize) -> Place<'a> {
    let position = account.pieces[piece].positions.start;
    let section = account.input.image.section_at(position);
    let [library, object] = &account.owners.names[account.owner_of[piece] as usize];
    let address = section.address_of(position);
    let name = match account.pieces[piece].name {
        Some(_) => demangle(account.name(piece).as_bytes()),
        None => format!("{} at {address:#x} in {}", account.name(piece), section.name),
    };
    Place { name, library, object, address }
}

fn rows<'a>(account: &'a Account, freed: &[(usize, usize, u64)]) -> Vec<Row<'a>> {
    let mut rows = HashMap::default();
    for &(piece, column, size) in freed {
        let (name, owner) = (account.name(piece), account.owner_of[piece]);
        let [library, object] = &account.owners.names[owner as usize];
        let new = || Row { name, library, object, sizes: vec![0; account.columns.len()], old: Vec::new() };
        rows.entry((name, owner)).or_insert_with(new).sizes[column] += size;
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    Row::sort(&mut rows, 0);
    rows
}

/// The pieces that go by a name: as the file has it, demangled, or demangled and without parameters. An import is
/// the slots that hold its address, and an address names the piece that it is in.
fn find(account: &Account, wanted: &str) -> Result<Vec<usize>> {
    let (image, pieces) = (&account.input.image, &account.pieces);
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    // Demangling is slow, but a mangled name holds its identifiers as they are.
    let first_words = wanted.split(['(', '<']).find(|part| !part.is_empty()).unwrap_or(wanted);
    let stem = first_words
        .rsplit(|letter| !is_in_word(letter))
        .find(|word| !word.is_empty() && !wanted.contains("operator") && !wanted.contains("std::"));
    let may_match = |name: &str| stem.is_none_or(|stem| name.contains(stem));
    let matches = |name: &str| {
        let is_whole = |name: &str| {
            name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['(', '@']))
        };
        may_match(name) && (is_whole(name) || is_whole(&demangle(name.as_bytes())))
    };
    let symbols = image
        .symbols
        .par_iter()
        .chain(&image.dynamic_symbols)
        .filter(|symbol| symbol.kind != elf::STT_SECTION);
    let symbols =
        symbols.filter(|symbol| symbol.position.is_some() && matches(&String::from_utf8_lossy(symbol.name)));
    let mut positions: Vec<_> = symbols.filter_map(|symbol| symbol.position).collect();
    if positions.is_empty() {
        let named =
            (0..pieces.len()).filter(|&piece| pieces[piece].name.is_some() && matches(account.name(piece)));
        positions.extend(named.map(|piece| pieces[piece].positions.start));
    }
    if positions.is_empty() {
        let is_import: Vec<_> = image
            .dynamic_symbols
            .iter()
            .map(|symbol| matches(&String::from_utf8_lossy(symbol.name)))
            .collect();
        let dynamic = image
            .sections
            .iter()
            .filter(|section| section.takes_memory())
            .flat_map(|section| image.relocations(section));
        let slots = dynamic.filter(|relocation| is_import.get(relocation.symbol) == Some(&true));
        positions.extend(slots.filter_map(|relocation| image.position_of(relocation.address)));
    }
    let address = wanted.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    positions.extend(address.and_then(|address| image.position_of(address)));
    let mut found: Vec<_> = positions.into_iter().map(|position| pieces.at(position)).collect();
    found.sort_unstable();
    found.dedup();
    if !found.is_empty() {
        return Ok(found);
    }

    let named = (0..pieces.len()).filter(|&piece| pieces[piece].name.is_some());
    let similar = named.map(|piece| account.name(piece)).filter(|name| stem.is_some() && may_match(name));
    let similar: Vec<_> = similar.take(5).map(|name| demangle(name.as_bytes())).collect();
    let error = Error::in_file(&account.input.path, format!("no function or variable is named {wanted}"));
    Err(error.with_hint(match &similar[..] {
        [] if image.symbols.is_empty() => "the file is stripped: give an address, or pass --map".to_owned(),
        [] => "it may have been inlined, or removed as unused".to_owned(),
        _ => format!("similar names: {}", similar.join(", ")),
    }))
}
