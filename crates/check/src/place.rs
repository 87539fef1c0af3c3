//! Places in source files.

use relink_elf::source_line::SourceLine;
use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

#[derive(Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Place {
    pub path: Arc<Path>,
    pub line: u32,
}

impl Place {
    /// Removes `.` and `..` without asking the file system, where the sources may no longer be.
    pub fn tidy(path: &Path) -> Arc<Path> {
        let mut tidy = PathBuf::new();
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
                _ => tidy.push(component),
            }
        }
        tidy.into()
    }

    pub(crate) fn of_entry(entry: &relink_catalog::Entry) -> Option<Self> {
        Some(Self { path: Self::tidy(entry.file.as_ref()?.as_ref()), line: entry.line? })
    }

    /// Relative to the working folder, if it is inside it.
    pub fn short_path(&self) -> &Path {
        static HERE: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_dir().unwrap_or_default());
        self.path.strip_prefix(&*HERE).unwrap_or(&self.path)
    }

    /// Whether these may be one line of one header: builds copy headers and rewrite their folders.
    pub fn resembles(&self, other: &Self) -> bool {
        self.line == other.line && self.path.file_name() == other.path.file_name()
    }
}

impl From<SourceLine> for Place {
    fn from(source: SourceLine) -> Self {
        Self { path: Self::tidy(&source.file), line: source.line as u32 }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.short_path().display(), self.line)
    }
}
