//! Finds the COMDAT groups of machine code whose contents the compiler has supplied instead.
//!
//! gcc compiles a prevailing inline function to an ordinary one, in no group. The other copies have to be
//! discarded all the same, or what only they refer to would be needed.

use super::resolutions::Resolutions;
use crate::base::id::{SectionIndex, SymbolId};
use crate::base::key::Key;
use crate::config::LinkConfig;
use crate::full::resolve::Resolution;
use crate::input::{InputFile, Source};
use crate::model::object::{Group, Object, SymbolSection};
use foldhash::{HashMap, HashSet};
use relink_diagnostic::Result;

/// The signatures of the groups that define only what intermediate code has won, and that no compiled object has.
pub fn find(
    config: &LinkConfig,
    resolution: &Resolution,
    resolutions: &Resolutions,
    compiled: &[&'static InputFile],
) -> Result<Vec<Key>> {
    let signature = |object: &Object, group: &Group| {
        Some(Key::of(object.symbol_or_section_name(object.symbol_refs[group.signature?].symbol)))
    };
    let (mut replaced, mut kept) = (HashSet::default(), HashSet::default());
    for object in resolution.objects.iter().filter(|object| !object.groups.is_empty()) {
        let definitions = definitions_by_section(object);
        for (key, group) in object.groups.iter().filter_map(|group| Some((signature(object, group)?, group)))
        {
            for &symbol_id in group.members().filter_map(|section| definitions.get(&section)).flatten() {
                if resolutions.is_compiled(symbol_id) { &mut replaced } else { &mut kept }.insert(key);
            }
        }
    }
    if !replaced.is_empty() {
        for &file in compiled {
            let (object, _) = Object::parse(Source::whole(file)?, &config.naming)?;
            kept.extend(object.groups.iter().filter_map(|group| signature(&object, group)));
        }
    }
    Ok(replaced.difference(&kept).copied().collect())
}

fn definitions_by_section(object: &Object) -> HashMap<SectionIndex, Vec<SymbolId>> {
    let mut definitions: HashMap<_, Vec<_>> = HashMap::default();
    for symbol_ref in object.global_refs() {
        if let SymbolSection::Section(section) = object.symbol_section(symbol_ref.symbol) {
            definitions.entry(section).or_default().push(symbol_ref.symbol_id);
        }
    }
    definitions
}
