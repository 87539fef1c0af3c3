//! `--replay`: reads inputs from the folder that `--reproduce` has packed, while the link still knows them by their
//! old paths. Scripts, thin archives and `DT_NEEDED` all go by those.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

/// The folder in which the first link ran.
static WORKING_FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// Only the first call counts.
pub fn start(working_folder: PathBuf) {
    _ = WORKING_FOLDER.set(working_folder);
}

/// Where an input is to be read from.
pub fn on_disk(path: &Path) -> Cow<'_, Path> {
    WORKING_FOLDER.get().map_or(Cow::Borrowed(path), |folder| packed(folder, path).into())
}

/// A file's place in the archive: its absolute path, without the root and with no `..`.
pub fn packed(working_folder: &Path, path: &Path) -> PathBuf {
    let mut place = PathBuf::new();
    for component in working_folder.join(path).components() {
        match component {
            Component::Normal(name) => place.push(name),
            Component::ParentDir => _ = place.pop(),
            _ => {}
        }
    }
    place
}
