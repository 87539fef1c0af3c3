//! What makes a link fail or warn once its symbols are resolved. Full links and updates run this one list.

pub mod gnu_warnings;
pub mod relocations;
pub mod source_locator;
pub mod symbols;

use crate::base::id::{FileId, ObjectIndex, SymbolId, SymbolRefId};
use crate::base::id_vec::IdVec;
use crate::base::key::Key;
use crate::config::LinkConfig;
use crate::input::Source;
use crate::model::object::Object;
use crate::model::symbol::{Needs, ResolvedSymbol};
use crate::model::symbol_ref::{RefInfo, ReferenceFlags};
use crate::options::warnings::Warnings;
use crate::stages::gc::Liveness;
use crate::stages::resolve::libraries::{self, LibrarySummary};
use crate::stages::resolve::members::ExtractReason;
use crate::stages::resolve::object_resolution::ObjectResolution;
use gnu_warnings::GnuWarning;
use relink_diagnostic::{Diagnostic, Result};

#[derive(Clone, Copy)]
pub struct CheckedFile<'a> {
    pub object: &'a Object,
    pub object_resolution: &'a ObjectResolution,
    pub liveness: &'a Liveness,
}

/// What the checks need to know of a link. The full link and the update each implement it.
pub trait CheckedLink: Sync {
    /// The files to check, in link order. An update leaves out those that have not changed and are not
    /// [watched](is_watched).
    fn files(&self) -> IdVec<ObjectIndex, CheckedFile<'_>>;
    fn find(&self, key: Key) -> Option<SymbolId>;
    fn resolved(&self, symbol_id: SymbolId) -> ResolvedSymbol;
    fn reference_flags(&self, symbol_id: SymbolId) -> ReferenceFlags;
    fn winning_file(&self, symbol_id: SymbolId) -> Option<FileId>;
    /// The winner, if its file is among [`CheckedLink::files`].
    fn winner(&self, symbol_id: SymbolId) -> Option<SymbolRefId>;
    /// Every loaded file that defines or refers to a symbol, in link order. It may be slow, and is only for
    /// diagnostics.
    fn users(&self, symbol_id: SymbolId) -> Vec<(FileId, RefInfo, Needs)>;
    /// Every file, loaded or not, in link order.
    fn all_files(&self) -> Vec<FileId>;
    fn source(&self, file: FileId) -> Source;
    fn extract_reason(&self, file: FileId) -> ExtractReason;
    fn libraries(&self) -> &[LibrarySummary];
    fn gnu_warnings(&self) -> Vec<GnuWarning>;

    fn resolved_of(&self, key: Key) -> Option<ResolvedSymbol> {
        self.find(key).map(|symbol_id| self.resolved(symbol_id))
    }

    /// The libraries for `DT_NEEDED`.
    fn needed_libraries(&self, config: &LinkConfig) -> Vec<&LibrarySummary> {
        libraries::needed(config, self.libraries(), |key| {
            self.find(key).map_or(ReferenceFlags::empty(), |symbol_id| self.reference_flags(symbol_id))
        })
    }
}

pub fn run(config: &LinkConfig, link: &dyn CheckedLink, diagnostics: &mut Warnings) -> Result<()> {
    let files = link.files();
    let mut found = symbols::duplicates(config, link, &files);
    // Under `-r`, what is undefined and what cannot be relocated are for the final link to judge.
    if config.settings.is_relocatable() {
        found.extend(symbols::required(config, link));
        return diagnostics.add(found);
    }
    found.extend(symbols::undefined(config, link, &files));
    found.extend(symbols::required(config, link));
    found.extend(libraries::check_references(config, link.libraries(), &link.needed_libraries(config)));
    // An undefined symbol can make its relocations fail too, which would report one mistake twice.
    if !found.iter().any(Diagnostic::is_error) {
        found
            .extend(files.iter().flat_map(|file| relocations::of_object(config, file.object, file.liveness)));
    }
    diagnostics.add(found)?;
    diagnostics.advise(gnu_warnings::warnings(link));
    Ok(())
}

/// Whether updates must check a file even when it has not changed. Either it has a warning, which every link
/// repeats, or it has a losing strong definition, which a change to the winner can turn into a duplicate. Or it
/// has versioned definitions, which a change elsewhere can [join](crate::stages::resolve::second_names) to others.
pub fn is_watched(config: &LinkConfig, file: &CheckedFile) -> bool {
    config.mode.is_dynamic && !file.object.versioned.is_empty()
        || symbols::undefined_refs(config, file).next().is_some()
        || symbols::losing_definitions(config, file).next().is_some()
        || !relocations::of_object(config, file.object, file.liveness).is_empty()
}
