//! Which symbols a file lists in `.symtab`.

use super::chunks::Contributor;
use crate::config::Rules;
use crate::model::object::{AHEAD, Home};
use crate::model::symbol::{Class, Target};
use crate::model::symbol_ref::Standing;
use crate::options::{Discard, Strip};
use relink_elf as elf;

#[derive(Clone, Copy)]
pub enum Entry {
    /// The local symbol of this index.
    Local(usize),
    /// The mention of this index, whose name has become local.
    Hidden(usize),
    Global(usize),
}

const NOT_IN_SECTION: Class = Class::LINKER.union(Class::UNDEFINED).union(Class::IMPORTED);

/// Whether the winner of a global symbol lists it, provided that its section is live. An update learns of a change
/// through [`super::chunks::dependencies`].
#[inline]
pub fn is_listed(rules: &Rules, standing: Standing, target: &Target) -> bool {
    let is_used = !target.needs.is_empty() || target.class.intersects(Class::EXPORTED | Class::COPIED);
    if target.class.contains(Class::LINKER) {
        is_used || standing == Standing::Assigned
    } else if target.class.intersects(Class::UNDEFINED | Class::IMPORTED) {
        target.is_dynamic() || rules.settings.emit_relocs && is_used
    } else {
        standing != Standing::Common || !rules.settings.gc_sections || is_used
    }
}

/// Whether the options drop a local symbol from `.symtab`. Assemblers keep a `.L` label only where it is in a merged
/// section, and a final link has no more use for it.
#[inline]
pub fn is_discarded(discard: Discard, name: &[u8], was_merged: bool) -> bool {
    match discard {
        Discard::None => false,
        Discard::Default => was_merged && name.starts_with(b".L"),
        Discard::Temporary => name.starts_with(b".L"),
        Discard::All => true,
    }
}

/// A name is listed by the file that won it, even if that only refers to it.
#[inline]
pub fn for_each_entry(
    rules: &Rules,
    file: Contributor,
    target_of: impl Fn(usize) -> Target,
    mut visit: impl FnMut(&'static [u8], Entry),
) {
    let Contributor { object, binding, marks, .. } = file;
    let Rules { settings, .. } = rules;
    if settings.strip == Strip::All {
        return;
    }
    let mut visit = |text: &'static [u8], entry| {
        if rules.retained_symbols.as_ref().is_none_or(|retained| retained.contains(text)) {
            visit(text, entry);
        }
    };
    if settings.discard != Discard::All && object.library.is_none() {
        for index in
            (1..object.first_global).filter(|&index| object.symbols[index].st_type() != elf::STT_SECTION)
        {
            object.prefetch_symbol_text(index + AHEAD);
            let kind = match object.home(index) {
                Home::Section(section) if marks.has_address(section) => Some(object.sections[section].kind),
                Home::Absolute => None,
                _ => continue,
            };
            let text = object.symbol_text(index);
            let is_dropped = is_discarded(settings.discard, text, kind.is_some_and(|kind| kind.is_merged()));
            if !text.is_empty() && !is_dropped && kind.is_none_or(|kind| kind.is_allocated()) {
                visit(text, Entry::Local(index));
            }
        }
    }
    for mention in
        binding.won().filter(|&mention| object.mentions[mention].role.standing() != Standing::Alias)
    {
        object.prefetch_symbol_text(object.first_global + mention + AHEAD);
        let target = target_of(mention);
        let has_section = match object.home(object.mentions[mention].symbol as usize) {
            Home::Section(section) if !target.class.intersects(NOT_IN_SECTION) => marks.has_address(section),
            _ => true,
        };
        if has_section && is_listed(rules, object.mentions[mention].role.final_standing(), &target) {
            visit(
                object.mention_text(mention),
                if target.class.contains(Class::LOCAL) {
                    Entry::Hidden(mention)
                } else {
                    Entry::Global(mention)
                },
            );
        }
    }
}
