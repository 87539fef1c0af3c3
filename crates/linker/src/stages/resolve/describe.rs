//! Works out what a symbol is from the reference that won it.

use crate::base::id::FileId;
use crate::config::Rules;
use crate::model::naming::Spelling;
use crate::model::object::sections::{InputSection, Kind};
use crate::model::object::{Home, Object};
use crate::model::symbol::Needs;
use crate::model::symbol::{Class, Target};
use crate::model::symbol_ref::{Facts, Standing};
use crate::options::DynamicLinker;
use crate::stages::orphans::Orphans;
use relink_elf::{self as elf, LE};

impl Target {
    /// What is known of a name once `mention` has won it: all but addresses and needs.
    pub fn describe(rules: &Rules, orphans: &Orphans, object: &Object, mention: usize, facts: Facts) -> Self {
        let symbol = object.mention_symbol(mention);
        let standing = object.mentions[mention].role.final_standing();
        let visibility = facts.visibility();
        let mut target = Self {
            size: symbol.st_size.get(LE),
            info: symbol.st_info,
            other: symbol.st_other & !3 | visibility,
            ..Self::default()
        };
        let is_open = !standing.is_own_definition()
            && (facts.contains(Facts::REFERENCED) || standing == Standing::NeededByLibrary);
        let linker_symbol = (is_open || standing == Standing::Assigned).then(|| {
            rules.linker_symbol(object.mention_text(mention), |name| orphans.has_section(rules, name))
        });

        if let Some(definition) = linker_symbol.flatten() {
            target.class = Class::LINKER | Class::PLACED;
            target.class.set(Class::ABSOLUTE, definition.is_absolute);
            target.info = elf::symbol_info(
                elf::STB_GLOBAL,
                if definition.is_thread_local { elf::STT_TLS } else { elf::STT_NOTYPE },
            );
            target.other = if visibility == elf::STV_HIDDEN {
                visibility
            } else {
                definition.visibility.max(visibility)
            };
            target.size = 0;
        } else if standing.is_own_definition() {
            target.class = class_in_object(object, object.mentions[mention].symbol as usize);
            if symbol.st_type() == elf::STT_COMMON {
                target.info = elf::symbol_info(symbol.st_bind(), elf::STT_OBJECT);
            }
        } else {
            target = target.outside(rules, standing == Standing::Shared, facts);
            let is_needed = facts.contains(Facts::NEEDED) && object.id != FileId::INTERNAL;
            target.class.set(Class::DEMANDED, is_needed && target.class.contains(Class::UNDEFINED));
            return target;
        }
        target.class |= rules.exports.scope(rules, object, mention, &target, facts);
        target
    }

    /// The same for a local symbol that has been given an id, because it needs a GOT or PLT entry.
    pub fn describe_local(object: &Object, mention: usize, needs: Needs) -> Self {
        let symbol = object.mention_symbol(mention);
        Self {
            size: symbol.st_size.get(LE),
            info: symbol.st_info,
            other: symbol.st_other & !3 | elf::STV_HIDDEN,
            class: class_in_object(object, object.mentions[mention].symbol as usize) | Class::LOCAL,
            needs,
            ..Self::default()
        }
    }

    /// A name that the output does not define.
    fn outside(mut self, rules: &Rules, is_in_library: bool, facts: Facts) -> Self {
        let is_visible = self.other & 3 == elf::STV_DEFAULT;
        let kind = match self.info & 15 {
            elf::STT_GNU_IFUNC => elf::STT_FUNC,
            kind => kind,
        };
        let is_needed = facts.contains(Facts::NEEDED);
        self.info = elf::symbol_info(if is_needed { elf::STB_GLOBAL } else { elf::STB_WEAK }, kind);
        self.class.set(Class::THREAD_LOCAL, kind == elf::STT_TLS);
        if is_in_library && is_visible {
            self.class |= Class::IMPORTED | Class::PREEMPTIBLE;
            self.class.set(Class::FUNCTION, kind == elf::STT_FUNC);
            return self;
        }
        let settings = rules.settings;
        let has_loader =
            rules.mode.is_shared || rules.mode.is_dynamic && settings.dynamic_linker != DynamicLinker::None;
        self.class |= Class::UNDEFINED;
        self.class.set(
            Class::PREEMPTIBLE,
            is_visible && has_loader && (is_needed || settings.dynamic_undefined_weak != Some(false)),
        );
        self.class.set(Class::LOCAL, !is_visible);
        self.size = 0;
        self
    }
}

/// The class of a symbol as its own object defines it, which is all there is to a local one.
#[inline]
pub fn class_in_object(object: &Object, symbol: usize) -> Class {
    let mut class = match object.symbols[symbol].st_type() {
        elf::STT_TLS => Class::THREAD_LOCAL,
        elf::STT_GNU_IFUNC => Class::INDIRECT,
        _ => Class::empty(),
    };
    match object.home(symbol) {
        Home::Absolute | Home::Undefined => class |= Class::ABSOLUTE,
        Home::Common => class.set(Class::FAR, object.symbols[symbol].st_shndx.get(LE) != elf::SHN_COMMON),
        Home::Section(section) => match object.sections.get(section) {
            None | Some(InputSection { kind: Kind::Discarded | Kind::Ignored, .. }) => {
                class |= Class::DISCARDED
            }
            Some(section) => class = (class - Class::THREAD_LOCAL) | section.class,
        },
    }
    class
}

/// The name without its version.
pub fn bare_name(object: &Object, mention: usize) -> &'static [u8] {
    let text = object.mention_text(mention);
    if object.library.is_some() { text } else { Spelling::new(text).name }
}
