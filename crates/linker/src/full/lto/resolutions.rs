//! Tells the plugin how each of its symbols was resolved (`LDPR_*` in the plugin API). From that the compiler
//! knows what it may drop, inline or make local.

use super::Claims;
use super::compiled::Repairs;
use crate::base::id::{FileId, SymbolId};
use crate::base::id_vec::IdVec;
use crate::config::LinkConfig;
use crate::full::analysis::Analysis;
use crate::full::resolve::Resolution;
use crate::model::naming::key_of;
use crate::model::object::{Object, SymbolRef, SymbolSection};
use crate::model::symbol::SymbolFlags;
use crate::model::symbol_ref::SymbolKind;
use crate::options::OutputKind;
use crate::stages::gc::is_root;
use foldhash::HashMap;
use rayon::prelude::*;
use relink_elf::{self as elf, LE};
use relink_sys::plugin::{Kind, Verdict};

pub struct Resolutions<'a> {
    config: &'a LinkConfig,
    analysis: &'a Analysis,
    claims: &'a Claims,
    /// Whether anything but intermediate code uses the symbol, so that the compiler has to keep it.
    is_used_outside: IdVec<SymbolId, bool>,
    /// The size and file of each symbol's largest common definition. That one must prevail, or its size is
    /// lost.
    commons: HashMap<SymbolId, (u64, FileId)>,
}

/// The symbols that an unloaded member would silently do without if the compiler made them local: those that it
/// refers to weakly, or has a weak or common definition of. A call that only code generation makes, such as to
/// `memcpy`, may yet load it. Inline functions and constants are left out, since any copy of those will do.
fn shared_with_unloaded(config: &LinkConfig, resolution: &Resolution, claims: &Claims) -> Vec<SymbolId> {
    let files = resolution.candidates.par_iter().zip(&resolution.extract_reasons);
    let unloaded =
        files.filter(|(file, reason)| !reason.is_loaded() && claims.behind(&file.source).is_none());
    let parsed = unloaded.filter_map(|(file, _)| Object::parse(file.source, &config.naming).ok());
    let shared = parsed.flat_map_iter(|(mut object, keys)| {
        let symbol_refs = std::mem::take(&mut object.symbol_refs);
        let is_shared = move |symbol_ref: &SymbolRef| match (
            symbol_ref.ref_info.kind(),
            object.symbol_section(symbol_ref.symbol),
        ) {
            (SymbolKind::Weak, SymbolSection::Section(section))
                if object.has_flag(section, elf::SHF_GROUP) =>
            {
                object.has_flag(section, elf::SHF_WRITE)
                    && !object.section_name(section).starts_with(b".data.rel.ro")
            }
            (symbol_kind, _) => {
                matches!(symbol_kind, SymbolKind::Weak | SymbolKind::Common | SymbolKind::WeakUndefined)
            }
        };
        let keys = symbol_refs.into_iter().zip(keys).filter(move |(symbol_ref, _)| is_shared(symbol_ref));
        keys.filter_map(|(_, key)| resolution.find(key))
    });
    shared.collect()
}

impl<'a> Resolutions<'a> {
    pub fn new(config: &'a LinkConfig, analysis: &'a Analysis, claims: &'a Claims) -> Self {
        let resolution = &analysis.resolution;
        let mut is_used_outside =
            analysis.resolved_symbols.map_to(config.settings.output_kind == OutputKind::Relocatable);
        let mut commons = HashMap::default();
        for object in &resolution.objects {
            let is_native = claims.behind(&object.source).is_none();
            for (index, symbol_ref) in object.symbol_refs.enumerated() {
                let is_seen = object.library.is_none()
                    || analysis.resolved_symbols[symbol_ref.symbol_id].flags.contains(SymbolFlags::EXPORTED);
                is_used_outside[symbol_ref.symbol_id] |= is_native && is_seen;
                if symbol_ref.ref_info.kind() == SymbolKind::Common
                    && resolution.winning_kind(symbol_ref.symbol_id) == Some(SymbolKind::Common)
                {
                    // LLVM gives no size, and compiles a common symbol to one that is merged as usual.
                    let size = object.elf_symbol(index).st_size.get(LE);
                    let ours = (if size == 0 && !is_native { u64::MAX } else { size }, object.id);
                    let largest = commons.entry(symbol_ref.symbol_id).or_insert(ours);
                    *largest = if ours.0 > largest.0 { ours } else { *largest };
                }
            }
        }
        for symbol_id in shared_with_unloaded(config, resolution, claims) {
            is_used_outside[symbol_id] = true;
        }
        // The compiler does not know that references will be redirected to these.
        for name in config.settings.wrap.iter().flat_map(|name| [name.clone(), format!("__wrap_{name}")]) {
            resolution.find(key_of(name.as_bytes())).inspect(|&symbol_id| is_used_outside[symbol_id] = true);
        }
        Self { config, analysis, claims, is_used_outside, commons }
    }

    /// The file whose definition of a symbol prevails.
    fn definer(&self, symbol_id: SymbolId) -> Option<&Object> {
        let resolution = &self.analysis.resolution;
        resolution.winning_kind(symbol_id).filter(|symbol_kind| symbol_kind.defines())?;
        let file = self
            .commons
            .get(&symbol_id)
            .map(|&(_, file)| file)
            .or(Some(resolution.slot(symbol_id).winner()?.0))?;
        Some(&resolution.objects[resolution.object_indexes[file]?])
    }

    /// Whether a definition in intermediate code prevails.
    pub fn is_compiled(&self, symbol_id: SymbolId) -> bool {
        self.definer(symbol_id).is_some_and(|definer| self.is_claimed(definer))
    }

    fn is_claimed(&self, object: &Object) -> bool {
        self.claims.behind(&object.source).is_some()
    }

    /// The resolution of each symbol that the plugin listed for a claimed file. `object` is the file's
    /// stand-in.
    pub fn of(&self, object: &Object) -> Vec<Verdict> {
        let symbols = self.claims.behind(&object.source).map_or(&[][..], |claimed| &claimed.claim.symbols);
        let resolve = |(symbol, symbol_ref): (&relink_sys::plugin::Symbol, &SymbolRef)| {
            let flags = self.analysis.resolved_symbols[symbol_ref.symbol_id].flags;
            let Some(definer) = self.definer(symbol_ref.symbol_id) else { return Verdict::Undefined };
            let is_reference = matches!(symbol.kind, Kind::Undefined | Kind::WeakUndefined);
            match (is_reference, self.is_claimed(definer)) {
                (true, true) => Verdict::BoundToClaimed,
                (true, false) if definer.library.is_some() => Verdict::BoundToLibrary,
                // An absolute or linker-defined symbol may be zero, or far from the code. Calling it
                // undefined keeps the compiler from assuming otherwise.
                (true, false) if flags.intersects(SymbolFlags::ABSOLUTE | SymbolFlags::LINKER) => {
                    Verdict::Undefined
                }
                (true, false) => Verdict::BoundToObject,
                (false, false) => Verdict::PreemptedByObject,
                _ if definer.id != object.id => Verdict::PreemptedByClaimed,
                _ if self.is_used_outside[symbol_ref.symbol_id] || symbol.name.contains(&b'@') => {
                    Verdict::Prevails
                }
                _ if is_root(self.config, flags) => Verdict::PrevailsExported,
                _ => Verdict::PrevailsUnseen,
            }
        };
        symbols.iter().zip(&object.symbol_refs).map(resolve).collect()
    }

    /// The effects of `--exclude-libs` and `--wrap` that would be lost when the compiler merges the claimed
    /// files.
    pub fn repairs(&self) -> Repairs {
        let (resolution, settings) = (&self.analysis.resolution, self.config.settings);
        let mut repairs = Repairs::default();
        for object in &resolution.objects {
            let Some(claimed) = self.claims.behind(&object.source) else { continue };
            let is_excluded = self.config.exports.excludes(self.config, object);
            for symbol in claimed.claim.symbols.iter().filter(|_| is_excluded || !settings.wrap.is_empty()) {
                let definer =
                    resolution.find(key_of(&symbol.name)).and_then(|symbol_id| self.definer(symbol_id));
                if is_excluded && definer.is_some_and(|definer| definer.id == object.id) {
                    repairs.hidden.insert(symbol.name.clone());
                }
                if matches!(symbol.kind, Kind::Undefined | Kind::WeakUndefined)
                    && settings.wrap.iter().any(|name| name.as_bytes() == symbol.name)
                    && definer.is_some_and(|definer| self.is_claimed(definer))
                {
                    repairs.wrapped.insert(symbol.name.clone());
                }
            }
        }
        repairs
    }
}
