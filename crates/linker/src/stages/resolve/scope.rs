//! Decides which definitions are exported, and which of those are preemptible.

use crate::base::id::SymbolRefIndex;
use crate::config::LinkConfig;
use crate::config::exports::Exports;
use crate::model::naming::Spelling;
use crate::model::object::Object;
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::{ReferenceFlags, SymbolKind};
use crate::options::Symbolic;
use relink_elf as elf;
use relink_script::{SymbolScope, VersionScript};
use std::path::Path;

impl Exports {
    /// Whether `--exclude-libs` names the object's archive.
    pub fn excludes(&self, config: &LinkConfig, object: &Object) -> bool {
        let archive = object.source.archive().and_then(Path::file_name);
        archive.is_some_and(|archive| {
            let short = archive.as_encoded_bytes().strip_suffix(b".a");
            config.settings.exclude_libs.iter().any(|excluded| {
                excluded == "ALL" || excluded == archive || Some(excluded.as_encoded_bytes()) == short
            })
        })
    }

    /// Which of `LOCAL`, `EXPORTED` and `PREEMPTIBLE` apply to a symbol that the output defines.
    pub fn scope(
        &self,
        config: &LinkConfig,
        object: &Object,
        symbol_ref: SymbolRefIndex,
        resolved: &ResolvedSymbol,
        reference_flags: ReferenceFlags,
    ) -> SymbolFlags {
        let settings = config.settings;
        let visibility = resolved.other & 3;
        let name = object.symbol_ref_name(symbol_ref);
        let is_made_local = || match Spelling::new(name) {
            Spelling { version: None, .. } => self.versions.lookup(name) == Some(SymbolScope::Local),
            // A library gives a name the base version in order to export it. If the object has the plain name
            // too, the script applies to that.
            Spelling { version: Some([]), .. }
                if config.mode.is_shared
                    && object.symbol_name(object.symbol_refs[symbol_ref].symbol) == name =>
            {
                false
            }
            // The base version has no node of its own, and neither has one that the script does not define.
            Spelling { name: plain, version: Some(version), is_default }
                if self.versions.version_index(version).is_none() && !(is_default && version.is_empty()) =>
            {
                [plain, name].iter().all(|name| self.versions.lookup(name) == Some(SymbolScope::Local))
            }
            Spelling { name, version: Some(version), is_default } => {
                self.versions.hides(name, version, is_default)
            }
        };
        if visibility == elf::STV_HIDDEN
            || object.symbol_refs[symbol_ref].ref_info.kind() == SymbolKind::Alias
            || !settings.exclude_libs.is_empty() && self.excludes(config, object)
            || !self.versions.is_empty() && is_made_local()
        {
            return SymbolFlags::LOCAL;
        }
        if !config.mode.is_dynamic {
            return SymbolFlags::empty();
        }

        let is_function = matches!(resolved.info & 15, elf::STT_FUNC | elf::STT_GNU_IFUNC);
        // A list names a symbol without its version. One that the object calls only `NAME@VERSION` is on none.
        let listed_name = || {
            let own = || Spelling::new(object.symbol_name(object.symbol_refs[symbol_ref].symbol));
            let spelling = Spelling::new(name);
            if spelling.is_default || own().is_default { spelling.name } else { name }
        };
        let is_in = |list: &VersionScript| {
            !list.is_empty() && matches!(list.lookup(listed_name()), Some(SymbolScope::Global(_)))
        };
        let is_listed = || {
            self.dynamic_list.as_ref().is_some_and(is_in)
                || is_in(&self.further_list)
                || !self.further_globs.is_empty() && self.further_globs.first_match(listed_name()).is_some()
                || settings.dynamic_list_data && !is_function
        };
        // An executable comes first in the dynamic linker's search, so nothing can preempt its definitions.
        if !config.mode.is_shared {
            let known = match resolved.info & 15 {
                elf::STT_NOTYPE => ReferenceFlags::KNOWN_TO_LIBRARY,
                _ if is_function => ReferenceFlags::KNOWN_AS_FUNCTION,
                _ => ReferenceFlags::KNOWN_AS_VARIABLE,
            };
            let is_exported = settings.export_dynamic || reference_flags.intersects(known) || is_listed();
            return if is_exported { SymbolFlags::EXPORTED } else { SymbolFlags::empty() };
        }
        // A library's exports are preemptible, unless protected visibility, `-Bsymbolic` or a dynamic list
        // binds its own references to them.
        let is_weak = resolved.info >> 4 == elf::STB_WEAK;
        let is_symbolic = self.dynamic_list.is_some()
            || settings.dynamic_list_data
            || match settings.symbolic {
                Symbolic::None => false,
                Symbolic::All => true,
                Symbolic::NonWeak => !is_weak,
                Symbolic::Functions => is_function,
                Symbolic::NonWeakFunctions => is_function && !is_weak,
            };
        let is_preemptible = visibility == elf::STV_DEFAULT && (!is_symbolic || is_listed());
        if is_preemptible { SymbolFlags::EXPORTED | SymbolFlags::PREEMPTIBLE } else { SymbolFlags::EXPORTED }
    }
}
