//! Works out what a global symbol is from its winner.

use crate::base::id::{FileId, SymbolIndex, SymbolRefIndex};
use crate::config::LinkConfig;
use crate::model::naming::Spelling;
use crate::model::object::sections::{InputSection, SectionKind};
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol::Needs;
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::{ReferenceFlags, SymbolKind};
use crate::options::DynamicLinker;
use crate::stages::orphans::Orphans;
use relink_elf::{self as elf, LE};

impl ResolvedSymbol {
    /// Describes the symbol that `symbol_ref` has won. Its address and needs come later.
    pub fn describe(
        config: &LinkConfig,
        orphans: &Orphans,
        object: &Object,
        symbol_ref: SymbolRefIndex,
        reference_flags: ReferenceFlags,
    ) -> Self {
        let symbol = object.elf_symbol(symbol_ref);
        let symbol_kind = object.symbol_refs[symbol_ref].ref_info.final_kind();
        let visibility = reference_flags.visibility();
        let mut resolved = Self {
            size: symbol.st_size.get(LE),
            info: symbol.st_info,
            other: symbol.st_other & !3 | visibility,
            ..Self::default()
        };
        let is_open = !symbol_kind.is_own_definition()
            && reference_flags.intersects(ReferenceFlags::REFERENCED | ReferenceFlags::REFERENCED_BY_LIBRARY)
            && object.library.as_ref().is_none_or(|library| !library.names_version(object, symbol_ref));
        let linker_symbol = (is_open || symbol_kind == SymbolKind::Assigned).then(|| {
            let name = object.symbol_ref_name(symbol_ref);
            // A hidden symbol is of no use to a library.
            config.linker_symbol(name, |name| orphans.has_section(config, name)).filter(|definition| {
                definition.visibility != elf::STV_HIDDEN
                    || reference_flags.contains(ReferenceFlags::REFERENCED)
                    || symbol_kind == SymbolKind::Assigned
            })
        });

        if let Some(definition) = linker_symbol.flatten() {
            resolved.flags = SymbolFlags::LINKER | SymbolFlags::PLACED;
            resolved.flags.set(SymbolFlags::ABSOLUTE, definition.is_absolute);
            resolved.info = elf::symbol_info(
                elf::STB_GLOBAL,
                if definition.is_thread_local { elf::STT_TLS } else { elf::STT_NOTYPE },
            );
            resolved.other = if [visibility, definition.visibility].contains(&elf::STV_HIDDEN) {
                elf::STV_HIDDEN
            } else {
                definition.visibility.max(visibility)
            };
            resolved.size = 0;
        } else if symbol_kind.is_own_definition() {
            resolved.flags = flags_in_object(object, object.symbol_refs[symbol_ref].symbol);
            if symbol.st_type() == elf::STT_COMMON {
                resolved.info = elf::symbol_info(symbol.st_bind(), elf::STT_OBJECT);
            }
        } else {
            resolved = resolved.outside(config, symbol_kind == SymbolKind::Shared, reference_flags);
            // The dynamic linker can look for a version only in a library that is known to have it.
            if !config.mode.is_shared
                && !reference_flags.contains(ReferenceFlags::STRONGLY_REFERENCED)
                && resolved.flags.contains(SymbolFlags::UNDEFINED)
                && object.symbol_ref_name(symbol_ref).contains(&b'@')
            {
                resolved.flags -= SymbolFlags::PREEMPTIBLE;
            }
            let is_strong = reference_flags.contains(ReferenceFlags::STRONGLY_REFERENCED)
                && object.id != FileId::INTERNAL;
            resolved
                .flags
                .set(SymbolFlags::REQUIRED, is_strong && resolved.flags.contains(SymbolFlags::UNDEFINED));
            return resolved;
        }
        resolved.flags |= config.exports.scope(config, object, symbol_ref, &resolved, reference_flags);
        resolved
    }

    /// The same for a local symbol that has been given an id, because it needs a GOT or PLT entry.
    pub fn describe_local(object: &Object, symbol_ref: SymbolRefIndex, needs: Needs) -> Self {
        let symbol = object.elf_symbol(symbol_ref);
        Self {
            size: symbol.st_size.get(LE),
            info: symbol.st_info,
            other: symbol.st_other & !3 | elf::STV_HIDDEN,
            flags: flags_in_object(object, object.symbol_refs[symbol_ref].symbol) | SymbolFlags::LOCAL,
            needs,
            ..Self::default()
        }
    }

    /// Takes in one of [`Object::common_extents`] of this name. A common symbol, such as C's `int x;` under
    /// `-fcommon`, has no section: it only asks for zeroed space, with its alignment in `st_value`. All of
    /// one name become one variable, of the largest size and alignment.
    pub fn absorb_common(&mut self, object: &Object, symbol_ref: SymbolRefIndex) {
        let symbol = object.elf_symbol(symbol_ref);
        let alignment = match object.library {
            Some(_) => object.variable_alignment(symbol),
            None => symbol.st_value.get(LE).max(1),
        };
        self.size = self.size.max(symbol.st_size.get(LE));
        self.common_alignment_log = self.common_alignment_log.max(alignment.ilog2() as u16);
        // The alignment of an import is never read, so one that is not zero can tell that it has grown.
        self.common_alignment_log |= u16::from(self.flags.contains(SymbolFlags::IMPORTED));
    }

    /// Describes a symbol that the output does not define: an import, or an undefined one.
    fn outside(mut self, config: &LinkConfig, is_in_library: bool, reference_flags: ReferenceFlags) -> Self {
        let is_visible = self.other & 3 == elf::STV_DEFAULT;
        let kind = match self.info & 15 {
            elf::STT_GNU_IFUNC => elf::STT_FUNC,
            kind => kind,
        };
        let is_strong = reference_flags.contains(ReferenceFlags::STRONGLY_REFERENCED);
        self.info = elf::symbol_info(if is_strong { elf::STB_GLOBAL } else { elf::STB_WEAK }, kind);
        self.flags.set(SymbolFlags::THREAD_LOCAL, kind == elf::STT_TLS);
        if is_in_library && is_visible {
            self.flags |= SymbolFlags::IMPORTED | SymbolFlags::PREEMPTIBLE;
            self.flags.set(SymbolFlags::FUNCTION, kind == elf::STT_FUNC);
            return self;
        }
        let settings = config.settings;
        let has_loader =
            config.mode.is_shared || config.mode.is_dynamic && settings.dynamic_linker != DynamicLinker::None;
        self.flags |= SymbolFlags::UNDEFINED;
        self.flags.set(
            SymbolFlags::PREEMPTIBLE,
            is_visible && has_loader && (is_strong || settings.dynamic_undefined_weak != Some(false)),
        );
        self.flags.set(SymbolFlags::LOCAL, !is_visible);
        self.size = 0;
        self
    }
}

/// The flags that follow from a symbol's definition in its own object. A local symbol has no others.
#[inline]
pub fn flags_in_object(object: &Object, symbol: SymbolIndex) -> SymbolFlags {
    let mut flags = match object.symbols[symbol].st_type() {
        elf::STT_TLS => SymbolFlags::THREAD_LOCAL,
        elf::STT_GNU_IFUNC => SymbolFlags::IFUNC,
        _ => SymbolFlags::empty(),
    };
    match object.symbol_section(symbol) {
        SymbolSection::Absolute | SymbolSection::Undefined => flags |= SymbolFlags::ABSOLUTE,
        SymbolSection::Common => {
            flags.set(SymbolFlags::LARGE, object.symbols[symbol].st_shndx.get(LE) != elf::SHN_COMMON)
        }
        SymbolSection::Section(section) => match object.sections.get(section) {
            None | Some(InputSection { kind: SectionKind::Discarded | SectionKind::Ignored, .. }) => {
                flags |= SymbolFlags::DISCARDED
            }
            Some(section) => flags = (flags - SymbolFlags::THREAD_LOCAL) | section.flags,
        },
    }
    flags
}

/// The name without its version.
pub fn bare_name(object: &Object, symbol_ref: SymbolRefIndex) -> &'static [u8] {
    let spelling = object.symbol_ref_name(symbol_ref);
    if object.library.is_some() { spelling } else { Spelling::new(spelling).name }
}
