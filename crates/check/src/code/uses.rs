//! What the functions and variables of one object refer to.

use foldhash::HashSet;
use relink_linker::initializers::{Use, unrelocated_uses};
use relink_linker::inspect::{ElfFile, Symbol, Target};

pub fn uses(file: &ElfFile, symbol: &Symbol) -> impl Iterator<Item = Use> {
    let relocated = file.relocations_of(symbol).iter().filter_map(|relocation| {
        let section = file.section_of(symbol)?;
        let symbol = match file.target(section, relocation)? {
            Target::Symbol { index, .. } => index,
            // An instruction with an immediate seems to point a little before its variable.
            Target::Anonymous { section, offset } => {
                [1, 4].iter().find_map(|&size| file.symbol_at(section, offset.wrapping_add(size)))?
            }
        };
        Some(Use { symbol, is_call: file.is_call(section, relocation) })
    });
    relocated.chain(symbol.is_function().then(|| unrelocated_uses(file, symbol)).into_iter().flatten())
}

/// The symbols that `roots` lead to within a file, nearest first, through the uses that pass `follow`.
pub fn reach(file: &ElfFile, roots: &[usize], follow: impl Fn(Use) -> bool) -> Vec<usize> {
    let (mut found, mut next) = (roots.to_vec(), 0);
    let mut seen: HashSet<_> = roots.iter().copied().collect();
    while let Some(symbol) = found.get(next).map(|&index| &file.symbols[index]) {
        next += 1;
        let followed = uses(file, symbol).filter(|&used| follow(used)).map(|used| used.symbol);
        found.extend(followed.filter(|&index| seen.insert(index)));
    }
    found
}
