//! Proves that symbols are live under `--gc-sections`, without following references through the program.
//!
//! References have cycles, so counting them would not do. Instead each live symbol stores one proof that it
//! is live. Its *supporter* is a file with a live reference to it, and its *parent* is the symbol that keeps
//! that reference live. A *suspect* is a symbol whose proof may no longer hold. A symbol is *reachable* if its
//! chain of parents leads to a root through no suspect.
//!
//! Each symbol also stores a *depth*, which is never less than its parent's. So a chain need only be followed
//! until it is above every suspect, and most are from the start.

use super::database::Database;
use crate::base::id::{FileId, SymbolId};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;

/// A live reference in `file`, which `parent` keeps live.
#[derive(Clone, Copy)]
pub struct Proof {
    pub parent: SymbolId,
    pub file: FileId,
}

impl Proof {
    pub const ROOT: Self = Self { parent: SymbolId::ROOT, file: FileId::INTERNAL };
}

#[derive(Default)]
pub struct Reachability {
    /// Once reachable, a symbol stays so.
    reachable: HashSet<SymbolId>,
    /// The symbols whose chains are known to end at a suspect or a dead symbol.
    cut_off: HashSet<SymbolId>,
    /// The children of a symbol that are in `cut_off`.
    cut_off_children: HashMap<SymbolId, Vec<SymbolId>>,
    /// Each suspect's depth, and how many suspects each depth has.
    suspects: HashMap<SymbolId, u16>,
    suspects_by_depth: BTreeMap<u16, u32>,
}

pub fn depth(db: &Database, symbol_id: SymbolId) -> u16 {
    if symbol_id == SymbolId::ROOT { 0 } else { db.state.symbol(symbol_id).depth }
}

impl Reachability {
    /// Returns `false` if it was a suspect already.
    pub fn suspect(&mut self, db: &Database, symbol_id: SymbolId) -> bool {
        let depth = depth(db, symbol_id);
        let is_new = self.suspects.insert(symbol_id, depth).is_none();
        *self.suspects_by_depth.entry(depth).or_default() += u32::from(is_new);
        is_new
    }

    pub fn is_suspect(&self, symbol_id: SymbolId) -> bool {
        self.suspects.contains_key(&symbol_id)
    }

    pub fn suspects(&self) -> Vec<SymbolId> {
        let mut suspects: Vec<_> = self.suspects.keys().copied().collect();
        suspects.sort_unstable();
        suspects
    }

    /// For a symbol that has a new proof, or that is dead and whose children are suspects by now.
    pub fn clear_suspect(&mut self, symbol_id: SymbolId) {
        let Some(depth) = self.suspects.remove(&symbol_id) else { return };
        let count = self.suspects_by_depth.entry(depth).or_default();
        *count -= 1;
        if *count == 0 {
            self.suspects_by_depth.remove(&depth);
        }
    }

    /// Whether this update has found the symbol to be reachable.
    pub fn is_known(&self, symbol_id: SymbolId) -> bool {
        symbol_id == SymbolId::ROOT || self.reachable.contains(&symbol_id)
    }

    fn is_above_suspects(&self, depth: u16) -> bool {
        self.suspects_by_depth.first_key_value().is_none_or(|(&least, _)| depth < least)
    }

    /// If not, [`Self::support`] reports when it becomes so.
    pub fn is_reachable(&mut self, db: &Database, symbol_id: SymbolId) -> bool {
        let (mut path, mut current) = (Vec::new(), symbol_id);
        let is_reachable = loop {
            if self.is_known(current) {
                break true;
            }
            let record = db.state.symbol(current);
            if record.parent == SymbolId::NONE || self.is_suspect(current) || self.cut_off.contains(&current)
            {
                break false;
            }
            if self.is_above_suspects(record.depth) {
                break true;
            }
            path.push(current);
            assert!(path.len() <= db.state.root.symbols.length as usize, "parents form no cycle");
            current = record.parent;
        };
        if is_reachable {
            self.reachable.extend(path);
            return true;
        }
        for child in path {
            self.cut_off.insert(child);
            self.cut_off_children.entry(db.state.symbol(child).parent).or_default().push(child);
        }
        false
    }

    /// Whether a symbol should take a proof with this reachable parent: it has none that holds, or the new
    /// one is much nearer to a root.
    pub fn is_improved_by(&mut self, db: &Database, symbol_id: SymbolId, parent: SymbolId) -> bool {
        let is_nearer = depth(db, parent).saturating_add(2) < depth(db, symbol_id);
        is_nearer && !self.is_known(symbol_id) || !self.is_reachable(db, symbol_id)
    }

    /// Gives a symbol a proof whose parent is reachable. Adds it to `arrived`, with the symbols that were cut
    /// off below it. `is_leaf` says that it can have no children.
    pub fn support(
        &mut self,
        db: &mut Database,
        symbol_id: SymbolId,
        proof: Proof,
        is_leaf: bool,
        arrived: &mut Vec<SymbolId>,
    ) {
        let (old, below_parent) = (db.state.symbol(symbol_id), depth(db, proof.parent).saturating_add(1));
        // It cannot sink below its children, of which there may be many. So its ancestors rise instead.
        let is_free = is_leaf || old.parent == SymbolId::NONE;
        let new_depth = if is_free { below_parent } else { below_parent.min(old.depth) };
        let mut ancestor = proof.parent;
        while depth(db, ancestor) > new_depth {
            db.change_symbol_quietly(ancestor, |record| record.depth = new_depth);
            ancestor = db.state.symbol(ancestor).parent;
        }
        db.change_symbol_quietly(symbol_id, |record| {
            (record.parent, record.supporter, record.depth) = (proof.parent, proof.file, new_depth)
        });
        self.clear_suspect(symbol_id);

        let mut next = arrived.len();
        arrived.push(symbol_id);
        while let Some(&parent) = arrived.get(next) {
            next += 1;
            self.cut_off.remove(&parent);
            self.reachable.insert(parent);
            let children = self.cut_off_children.remove(&parent).into_iter().flatten();
            arrived.extend(children.filter(|&child| {
                db.state.symbol(child).parent == parent && !self.is_suspect(child) && !self.is_known(child)
            }));
        }
    }
}
