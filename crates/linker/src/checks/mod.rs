//! What makes a link fail or warn once its symbols are resolved. Full links and updates run this one list.

pub mod notices;
pub mod relocations;
pub mod source_locator;
pub mod symbols;

use crate::base::id::{FileId, NameId};
use crate::base::key::Key;
use crate::config::Rules;
use crate::input::Source;
use crate::model::object::Object;
use crate::model::symbol::{Needs, Target};
use crate::model::symbol_ref::{Facts, Role};
use crate::options::warnings::Diagnostics;
use crate::stages::gc::Marks;
use crate::stages::resolve::libraries::{self, LibrarySummary};
use crate::stages::resolve::members::Cause;
use crate::stages::resolve::object_resolution::Binding;
use notices::Notice;
use relink_diagnostic::{Diagnostic, Result};

#[derive(Clone, Copy)]
pub struct CheckedFile<'a> {
    pub object: &'a Object,
    pub binding: &'a Binding,
    pub marks: &'a Marks,
}

/// A link, as one of the two drivers knows it.
pub trait Subject: Sync {
    /// The files to check, in link order. An update leaves out those that have not changed and are not
    /// [watched](is_watched).
    fn files(&self) -> Vec<CheckedFile<'_>>;
    fn find(&self, key: Key) -> Option<NameId>;
    fn target(&self, name: NameId) -> Target;
    fn facts(&self, name: NameId) -> Facts;
    fn winning_file(&self, name: NameId) -> Option<FileId>;
    /// The winner's position in [`Subject::files`], if it is there, and its mention.
    fn winner(&self, name: NameId) -> Option<(usize, usize)>;
    /// Each loaded file's mentions of a name, in link order. It may be slow.
    fn mentioners(&self, name: NameId) -> Vec<(FileId, Role, Needs)>;
    /// Every file, loaded or not, in link order.
    fn all_files(&self) -> Vec<FileId>;
    fn source(&self, file: FileId) -> Source;
    fn cause(&self, file: FileId) -> Cause;
    fn libraries(&self) -> &[LibrarySummary];
    fn notices(&self) -> Vec<Notice>;

    fn target_of(&self, key: Key) -> Option<Target> {
        self.find(key).map(|name| self.target(name))
    }

    /// The libraries for `DT_NEEDED`.
    fn needed_libraries(&self, rules: &Rules) -> Vec<&LibrarySummary> {
        libraries::needed(rules, self.libraries(), |key| {
            self.find(key).map_or(Facts::empty(), |name| self.facts(name))
        })
    }
}

pub fn run(rules: &Rules, link: &dyn Subject, diagnostics: &mut Diagnostics) -> Result<()> {
    let files = link.files();
    let mut found = symbols::duplicates(rules, link, &files);
    // Under `-r`, what is undefined and what cannot be relocated are for the final link to judge.
    if rules.settings.is_relocatable() {
        found.extend(symbols::required(rules, link));
        return diagnostics.add(found);
    }
    found.extend(symbols::undefined(rules, link, &files));
    found.extend(symbols::required(rules, link));
    found.extend(libraries::check_references(rules, link.libraries(), &link.needed_libraries(rules)));
    // Relocations against what is undefined would only repeat the news.
    if !found.iter().any(Diagnostic::is_error) {
        found.extend(files.iter().flat_map(|file| relocations::of_marks(rules, file.object, file.marks)));
    }
    diagnostics.add(found)?;
    diagnostics.advise(notices::warnings(link));
    Ok(())
}

/// Whether later links must check a file although it has not changed: it has a warning to repeat, or a second
/// definition that is only allowed while it equals the first.
pub fn is_watched(rules: &Rules, file: &CheckedFile) -> bool {
    symbols::undefined_mentions(rules, file).next().is_some()
        || symbols::losing_definitions(rules, file).next().is_some()
        || !relocations::of_marks(rules, file.object, file.marks).is_empty()
}
