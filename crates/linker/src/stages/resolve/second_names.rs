//! Finds the symbols that `.symver` ties together, and that only resolution shows to be one.
//!
//! `NAME` and `NAME@VERSION` are resolved apart. Nearly always that is the end of it. The [`Join`]s are the
//! exceptions, which only a plain link carries out.

use crate::base::id::{SymbolId, SymbolRefIndex};
use crate::base::key::Key;
use crate::config::LinkConfig;
use crate::model::naming::Spelling;
use crate::model::object::Object;
use crate::model::symbol_ref::{ReferenceFlags, SymbolKind};
use foldhash::HashSet;
use relink_script::SymbolScope;

pub enum Join {
    /// The uses of one symbol become uses of another, which is the one to export. The two are one definition, or
    /// else a version script has given the plain one the version that the other has.
    Merge { from: SymbolId, to: SymbolId },
    /// `model/object/symver.rs` has made one symbol of `NAME` and `NAME@VERSION`, but other files have their own
    /// plans for `NAME`. No other kind of join is reported together with this one.
    Undo { object: usize, plain: SymbolRefIndex, twin: SymbolRefIndex },
    /// A plain definition has beaten a weak `NAME@@VERSION`, and takes its version.
    Inherit { symbol_id: SymbolId, spelling: &'static [u8] },
    /// A version script keeps a plain definition away from the version of a later `NAME@@VERSION`. That one is
    /// then no duplicate, and wins `NAME@VERSION` in its own right. It is in the object with this index.
    Part { object: usize, symbol_ref: SymbolRefIndex, versioned: SymbolId, is_hidden: bool },
}

/// What the rule reads of the resolved symbols.
pub struct Standings<'a> {
    pub find: &'a dyn Fn(Key) -> Option<SymbolId>,
    pub wins: &'a dyn Fn(&Object, SymbolRefIndex) -> bool,
    pub winning_kind: &'a dyn Fn(SymbolId) -> Option<SymbolKind>,
    pub reference_flags: &'a dyn Fn(SymbolId) -> ReferenceFlags,
}

/// `objects` has to include all that have versioned definitions.
pub fn joins(config: &LinkConfig, objects: &[&Object], standings: &Standings) -> Vec<Join> {
    let mut joins = Vec::new();
    if !config.mode.is_dynamic || config.settings.is_relocatable() {
        return joins;
    }
    let Standings { find, wins, winning_kind, reference_flags } = standings;
    let is_referenced = |symbol_id| reference_flags(symbol_id).contains(ReferenceFlags::REFERENCED);
    let defaults: HashSet<SymbolId> = (objects.iter())
        .flat_map(|object| {
            let defaults = object
                .versioned
                .iter()
                .filter(|&&index| Spelling::new(object.symbol_ref_name(index)).is_default);
            defaults.map(|&index| object.symbol_refs[index].symbol_id)
        })
        .collect();
    for (index, object) in objects.iter().enumerate() {
        for &(plain, twin) in object
            .twins
            .iter()
            .filter(|&&(_, twin)| object.symbol_refs[twin].ref_info.kind() == SymbolKind::Alias)
        {
            let symbol_id = object.symbol_refs[plain].symbol_id;
            if !wins(object, plain)
                || defaults.contains(&symbol_id)
                || reference_flags(symbol_id).visibility() != object.elf_symbol(plain).st_visibility()
            {
                joins.push(Join::Undo { object: index, plain, twin });
            }
        }
    }
    if !joins.is_empty() {
        return joins;
    }

    // The symbols whose winners have versions.
    let mut versioned = HashSet::default();
    for object in objects {
        let symbol_id = |symbol_ref: SymbolRefIndex| object.symbol_refs[symbol_ref].symbol_id;
        let definitions = object.versioned.iter().chain(object.twins.iter().map(|(plain, _)| plain));
        versioned.extend(definitions.filter(|&&index| wins(object, index)).map(|&index| symbol_id(index)));
        for &(plain, twin) in
            object.twins.iter().filter(|&&(plain, twin)| symbol_id(plain) != symbol_id(twin))
        {
            match object.symbol_refs[twin].ref_info.kind() {
                SymbolKind::Alias if wins(object, twin) && is_referenced(symbol_id(twin)) => {
                    joins.push(Join::Merge { from: symbol_id(twin), to: symbol_id(plain) })
                }
                SymbolKind::Weak if wins(object, plain) => {
                    joins.push(Join::Merge { from: symbol_id(plain), to: symbol_id(twin) })
                }
                _ => {}
            }
        }
    }

    let script = &config.exports.versions;
    for (index, object) in objects.iter().enumerate() {
        for &symbol_ref in &object.versioned {
            let full_name = object.symbol_ref_name(symbol_ref);
            let spelling = Spelling::new(full_name);
            let symbol_kind = object.symbol_refs[symbol_ref].ref_info.final_kind();
            let Some(plain) = find(Key::of(spelling.name)).filter(|_| symbol_kind.defines()) else {
                continue;
            };
            let is_plainly_defined =
                !versioned.contains(&plain) && winning_kind(plain).is_some_and(SymbolKind::is_own_definition);
            let own_scope = || script.version_index(spelling.version?).map(SymbolScope::Global);
            let plain_scope = || script.lookup(spelling.name);
            let Some(second) = spelling.keys().1.and_then(find) else {
                if is_plainly_defined
                    && !reference_flags(plain).contains(ReferenceFlags::HIDDEN)
                    && own_scope().is_some()
                    && plain_scope() == own_scope()
                {
                    joins.extend(find(spelling.keys().0).map(|to| Join::Merge { from: plain, to }));
                }
                continue;
            };
            if is_plainly_defined && symbol_kind == SymbolKind::Weak {
                joins.push(Join::Inherit { symbol_id: plain, spelling: full_name });
            } else if is_plainly_defined && plain_scope().is_some_and(|scope| Some(scope) != own_scope()) {
                // Only GNU ld links this, so its reading of `local: *` holds.
                let is_hidden = script.hides(spelling.name, spelling.version.unwrap_or_default(), false);
                joins.push(Join::Part { object: index, symbol_ref, versioned: second, is_hidden });
                continue;
            }
            if is_referenced(second) && winning_kind(second) == Some(SymbolKind::Alias) {
                joins.push(Join::Merge { from: second, to: plain });
            }
        }
    }
    joins
}
