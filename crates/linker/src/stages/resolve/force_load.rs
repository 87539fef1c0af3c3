//! Which files are force-loaded for their list entries or constructors, and how `relink explain` says so.

use crate::config::LinkConfig;
use crate::input::Source;
use crate::model::list_markers::held_list;
use crate::model::naming::Naming;
use crate::model::object::Object;
use relink_elf::initializers::has_own_initializers;
use std::fmt::Display;

/// A line for `relink explain` on a file that a stock linker would have dropped.
pub fn describe_forced(file: impl Display, lists: &[impl AsRef<[u8]>]) -> String {
    let names: Vec<_> = lists.iter().map(|list| list.as_ref().escape_ascii().to_string()).collect();
    if names.is_empty() {
        format!("{file}: constructors")
    } else {
        format!("{file}: entries of {}", names.join(", "))
    }
}

pub fn describe_forced_member(source: Source, naming: &Naming) -> String {
    let lists = Object::parse(source, naming).map(|(object, _)| {
        object
            .global_refs()
            .indexes()
            .filter_map(|symbol_ref| held_list(object.symbol_ref_name(symbol_ref)))
            .collect::<Vec<_>>()
    });
    describe_forced(source, &lists.unwrap_or_default())
}

/// Whether an archive member is loaded even if nothing refers to it or walks its lists. A shared library
/// keeps all list entries, since another module may walk them.
pub fn is_forced(config: &LinkConfig, source: &Source, holds_list_entries: bool) -> bool {
    holds_list_entries && config.mode.is_shared
        || source.input.state.keep_initializers && has_own_initializers(source.bytes)
}
