//! Finds the list entries that another linker left out of a program, and that Relink would have kept.

use memchr::memmem;
use object::{Object, ObjectKind, ObjectSection};
use relink_catalog::{Entry, Problem, Role, Unit};
use relink_sys::mapping::View;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub enum Loss {
    /// `holder` is an archive member or a shared library.
    Entries { list: String, count: usize, holder: String },
    /// This archive uses lists, but holds intermediate code, whose entries cannot be read.
    Unknown { archive: String },
}

/// What `output` lacks of the entries in the `libraries` that it was linked from.
pub fn in_link(output: &Path, libraries: &[PathBuf]) -> Vec<Loss> {
    Output::read(output, libraries).map(|output| output.losses(libraries)).unwrap_or_default()
}

/// Whether a linked file walks a list. Only its notes are read.
pub fn walks_lists(path: &Path) -> bool {
    map(path).is_some_and(|bytes| walked_by(&bytes).next().is_some())
}

struct Output {
    bytes: View,
    unit: Unit,
    /// The lists that it or one of its libraries walks.
    walked: BTreeSet<String>,
    /// A shared library keeps all entries, for whichever program walks them.
    keeps_all: bool,
}

impl Output {
    fn read(path: &Path, libraries: &[PathBuf]) -> Option<Self> {
        let bytes = map(path)?;
        let file = object::File::parse(&*bytes).ok().filter(|file| file.kind() != ObjectKind::Relocatable)?;
        let keeps_all = file.kind() == ObjectKind::Dynamic && file.entry() == 0;
        let unit = relink_catalog::read("", &bytes).ok()?;
        let own = unit.lists.iter().filter(|(_, list)| list.is_walked).map(|(name, _)| name.clone());
        let mut walked = BTreeSet::from_iter(own);
        libraries.iter().filter_map(|path| map(path)).for_each(|library| walked.extend(walked_by(&library)));
        drop(file);
        (keeps_all || !walked.is_empty()).then_some(Self { bytes, unit, walked, keeps_all })
    }

    fn losses(&self, libraries: &[PathBuf]) -> Vec<Loss> {
        let mut losses = Vec::new();
        for path in libraries.iter().filter(|path| may_hold_entries(path)) {
            match relink_catalog::read_path(path) {
                Ok(units) => {
                    let is_droppable = |unit: &&Unit| unit.is_member || unit.is_linked && !self.needs(path);
                    units.iter().filter(is_droppable).for_each(|unit| losses.extend(self.lacks_of(unit)));
                }
                Err(error) if matches!(error.problem, Problem::NeedsLto) => {
                    losses.push(Loss::Unknown { archive: path.display().to_string() });
                }
                Err(_) => {}
            }
        }
        losses
    }

    /// A member is loaded whole or not at all, so one entry from the same source file clears it.
    fn lacks_of(&self, holder: &Unit) -> Vec<Loss> {
        let is_present = |list: &String, entry: &Entry| {
            let mut own = self.unit.lists.get(list).into_iter().flat_map(|list| &list.entries);
            own.any(|own| own.file.as_ref().map_or(own.key == entry.key, |_| own.file == entry.file))
        };
        let wanted = holder.lists.iter().filter(|(name, list)| {
            (self.keeps_all || self.walked.contains(*name)) && !list.entries.is_empty() && !list.uses_table
        });
        wanted
            .filter(|(name, list)| !list.entries.iter().any(|entry| is_present(name, entry)))
            .map(|(name, list)| Loss::Entries {
                list: name.clone(),
                count: list.entries.len(),
                holder: holder.name.clone(),
            })
            .collect()
    }

    /// Whether it names the shared library, perhaps with a version after the name.
    fn needs(&self, library: &Path) -> bool {
        let name = library.file_name().unwrap_or_default().as_encoded_bytes();
        let stem = &name[..memmem::find(name, b".so").map_or(name.len(), |at| at + 3)];
        let strings = || object::File::parse(&*self.bytes).ok()?.section_by_name(".dynstr")?.data().ok();
        strings().is_some_and(|strings| memmem::find(strings, stem).is_some())
    }
}

fn map(path: &Path) -> Option<View> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    View::new(&file, file.metadata().ok()?.len().try_into().ok()?).ok()
}

fn walked_by(linked: &[u8]) -> impl Iterator<Item = String> {
    let uses = relink_catalog::uses(linked).unwrap_or_default().into_iter();
    uses.filter(|found| found.role == Role::Walks)
        .map(|found| String::from_utf8_lossy(found.list).into_owned())
}

/// Most libraries hold none, and this is much quicker than reading their members.
fn may_hold_entries(path: &Path) -> bool {
    map(path).is_some_and(|bytes| match relink_catalog::uses(&bytes) {
        Ok(uses) => uses.iter().any(|found| found.role == Role::Holds),
        Err(_) => {
            bytes.starts_with(&object::archive::THIN_MAGIC) || memmem::find(&bytes, b"relink_").is_some()
        }
    })
}
