//! What a name has resolved to: all that a relocation or a symbol table needs to know of it.

use super::naming::Spelling;
use super::role::{Facts, Standing};
use crate::elf::{self, LE};
use crate::id::FileId;
use crate::input::object::{Home, Object};
use crate::input::sections::{InputSection, Kind};
use crate::options::DynamicLinker;
use crate::rules::Rules;
use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Target {
    pub address: u64,
    pub size: u64,
    /// Its first GOT slot, if it needs any.
    pub got: u32,
    /// Its PLT entry, if it needs one.
    pub plt: u32,
    /// Its index in `.dynsym`, or zero.
    pub dynamic: u32,
    /// The output section's header index, or `elf::ABSOLUTE`.
    pub section: u32,
    pub class: Class,
    pub needs: Needs,
    /// `st_info` and `st_other`.
    pub info: u8,
    pub other: u8,
    pub common_alignment_log: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Class(pub u16);

bitflags! {
    impl Class: u16 {
        /// The dynamic linker decides what it means.
        const PREEMPTIBLE = 1;
        const UNDEFINED = 1 << 1;
        /// Defined by a shared library.
        const IMPORTED = 1 << 2;
        /// An imported function.
        const FUNCTION = 1 << 3;
        const ABSOLUTE = 1 << 4;
        /// An ifunc: its address is that of a resolver.
        const INDIRECT = 1 << 5;
        const THREAD_LOCAL = 1 << 6;
        /// In a section that 32-bit offsets need not reach.
        const FAR = 1 << 7;
        /// A local symbol whose section was discarded.
        const DISCARDED = 1 << 8;
        /// Its value comes from the layout or a script.
        const LINKER = 1 << 9;

        // The rest never change the plan of a relocation.
        const EXPORTED = 1 << 10;
        /// It is a local symbol in the output.
        const LOCAL = 1 << 11;
        /// It has an address: its section is live.
        const PLACED = 1 << 12;
        /// Imported data that the executable holds a copy of.
        const COPIED = 1 << 13;
        /// The symbol of a merged section, whose addend chooses the string.
        const MERGED = 1 << 14;
        /// Undefined, and some object needs it: then a weak reference to it is an error too.
        const DEMANDED = 1 << 15;
    }
}

impl Class {
    /// The part that relocation plans, and the checks of references, depend on.
    pub fn for_plans(self) -> Self {
        Self(self.0 & (Self::EXPORTED.0 - 1)) | self & Self::DEMANDED
    }
}

/// What live relocations ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Needs(pub u16);

bitflags! {
    impl Needs: u16 {
        // A name's GOT slots are adjacent, in this order. The last three take two each.
        const GOT = 1;
        const GOT_THREAD_OFFSET = 1 << 1;
        const GOT_GENERAL = 1 << 2;
        const GOT_DESCRIPTOR = 1 << 3;
        const GOT_MODULE = 1 << 4;
        const PLT = 1 << 5;
        /// Its PLT entry is its address.
        const CANONICAL = 1 << 6;
        const COPY = 1 << 7;
        /// A dynamic relocation names it.
        const LOOKUP = 1 << 8;
        /// Something live refers to it.
        const USED = 1 << 9;
    }
}

impl Needs {
    #[inline]
    pub fn got_slots(self) -> u32 {
        const SLOTS: [u8; 32] = {
            let mut slots = [0; 32];
            let mut needs = 0;
            while needs < 32 {
                slots[needs] = ((needs & 3).count_ones() + 2 * (needs >> 2).count_ones()) as u8;
                needs += 1;
            }
            slots
        };
        SLOTS[usize::from(self.0 & 31)].into()
    }

    #[inline]
    pub fn got_slots_before(self, need: Self) -> u32 {
        Self(self.0 & need.0.wrapping_sub(1)).got_slots()
    }

    /// Whether it asks for an entry in any table.
    #[inline]
    pub fn has_entries(self) -> bool {
        self.0 & !Self::USED.0 != 0
    }
}

impl Target {
    /// What is known of a name once `mention` has won it: all but addresses and needs.
    pub fn describe(rules: &Rules, object: &Object, mention: usize, facts: Facts) -> Self {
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
        let linker_symbol = (is_open || standing == Standing::Assigned)
            .then(|| rules.linker_symbol(object.mention_text(mention)));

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

    /// A common symbol is as large and as aligned as any file asks.
    pub fn absorb_common(&mut self, symbol: &elf::Symbol) {
        self.size = self.size.max(symbol.st_size.get(LE));
        self.common_alignment_log =
            self.common_alignment_log.max(symbol.st_value.get(LE).max(1).ilog2() as u16);
    }

    /// Whether it belongs in `.dynsym`.
    #[inline]
    pub fn is_dynamic(&self) -> bool {
        self.class.intersects(Class::EXPORTED | Class::COPIED)
            || self.class.contains(Class::PREEMPTIBLE) && self.needs.has_entries()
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
