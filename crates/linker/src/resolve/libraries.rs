//! Which shared libraries the output needs, and whether their own references are met.

use super::binding::Binding;
use super::role::{Facts, Standing};
use super::target::Class;
use crate::diagnostic::Diagnostic;
use crate::id::{FileId, NameId};
use crate::input::object::Object;
use crate::intern::Key;
use crate::rules::Rules;
use serde::{Deserialize, Serialize};

/// All that is needed of a shared library, so that an update need not open the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LibrarySummary {
    pub file: FileId,
    pub path: String,
    pub soname: Vec<u8>,
    dependencies: Vec<Vec<u8>>,
    /// Named without `--as-needed`, or the source of something that an object needs.
    is_wanted: bool,
    held_lists: Vec<Key>,
    /// The other libraries that define what it needs.
    suppliers: Vec<FileId>,
    /// What it needs and nothing defines where it can see it.
    unresolved: Vec<Vec<u8>>,
}

/// A name's winning file, class and facts.
pub type Lookup<'a> = &'a dyn Fn(NameId) -> (FileId, Class, Facts);

impl LibrarySummary {
    pub fn new(object: &Object, binding: &Binding, lookup: Lookup) -> Option<Self> {
        let library = object.library.as_ref()?;
        let mut summary = Self {
            file: object.id,
            path: object.source.to_string(),
            soname: library.soname.to_vec(),
            dependencies: library.dependencies.iter().map(|name| name.to_vec()).collect(),
            is_wanted: !object.source.input.state.as_needed,
            held_lists: library.held_lists.clone(),
            suppliers: Vec::new(),
            unresolved: Vec::new(),
        };
        for (index, mention) in object.mentions.iter().enumerate() {
            match mention.role.standing() {
                Standing::Shared if binding.wins[index] && !summary.is_wanted => {
                    let (_, class, facts) = lookup(mention.name);
                    summary.is_wanted = class.contains(Class::IMPORTED) && facts.contains(Facts::NEEDED);
                }
                Standing::NeededByLibrary => match lookup(mention.name) {
                    (file, class, _) if class.contains(Class::IMPORTED) => summary.suppliers.push(file),
                    (_, class, _) if !class.contains(Class::EXPORTED) => {
                        summary.unresolved.push(object.mention_text(index).to_vec())
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        summary.suppliers.sort_unstable();
        summary.suppliers.dedup();
        Some(summary)
    }

    /// Whether only a list that the program walks keeps it.
    pub fn is_rescued(&self, rules: &Rules, is_walked: impl Fn(Key) -> bool) -> bool {
        !self.is_wanted && self.held_lists.iter().any(|&list| rules.mode.is_shared || is_walked(list))
    }
}

/// The libraries for `DT_NEEDED`. `libraries` and the result are in link order.
pub fn needed<'a>(
    rules: &Rules,
    libraries: &'a [LibrarySummary],
    is_walked: impl Fn(Key) -> bool,
) -> Vec<&'a LibrarySummary> {
    let mut is_needed: Vec<bool> =
        libraries.iter().map(|library| library.is_wanted || library.is_rescued(rules, &is_walked)).collect();
    // As in GNU ld, a library that forgot to name one of its own gets it through us.
    let mut pending: Vec<usize> = (0..libraries.len()).filter(|&index| is_needed[index]).collect();
    while let Some(user) = pending.pop() {
        let user = &libraries[user];
        for (index, library) in
            libraries.iter().enumerate().filter(|(_, library)| user.suppliers.contains(&library.file))
        {
            if !is_needed[index] && !user.dependencies.contains(&library.soname) {
                is_needed[index] = true;
                pending.push(index);
            }
        }
    }
    libraries.iter().zip(is_needed).filter_map(|(library, is_needed)| is_needed.then_some(library)).collect()
}

/// A library is checked only if all that it depends on is in the link: the rest may define anything.
pub fn check_references(
    rules: &Rules,
    libraries: &[LibrarySummary],
    needed: &[&LibrarySummary],
) -> Vec<Diagnostic> {
    let is_given = |soname: &Vec<u8>| libraries.iter().any(|library| library.soname == *soname);
    let checked = needed
        .iter()
        .filter(|library| !library.unresolved.is_empty() && library.dependencies.iter().all(is_given));
    let unresolved = checked.flat_map(|library| library.unresolved.iter().map(move |name| (library, name)));
    unresolved
        .filter_map(|(library, name)| {
            let report = rules
                .settings
                .undefined_in_libraries()
                .diagnostic(|| format!("undefined symbol: {}", rules.show(name)))?;
            let report = report.with_note(format!("referenced by {}", library.path));
            Some(report.with_hint(
                "define and export it, link the library that does, or pass --allow-shlib-undefined",
            ))
        })
        .collect()
}
