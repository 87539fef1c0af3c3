//! The temporary folders of a run: one for each process that is started, and for each test that is forked.

use anyhow::{Context, Result};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, io};

/// The variables that name a test's folder. The second is Bazel's, which GoogleTest prefers.
pub const VARIABLES: [&str; 2] = ["TMPDIR", "TEST_TMPDIR"];

/// When dropped, removes all the folders.
pub struct Scratch {
    root: Folder,
    count: AtomicU64,
}

impl Scratch {
    pub fn create() -> Result<Self> {
        let chosen = VARIABLES.iter().rev().filter_map(env::var_os).find(|folder| !folder.is_empty());
        let parent = std::path::absolute(chosen.unwrap_or_else(|| "/tmp".into()))?;
        // Names are short because the path of a socket may have only 107 bytes.
        let root = tempfile::Builder::new()
            .prefix("relink-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&parent);
        let root = root
            .with_context(|| format!("cannot make the tests' temporary folders in {}", parent.display()))?;
        Ok(Self { root: Folder(root.keep()), count: AtomicU64::new(0) })
    }

    pub(crate) fn folder(&self) -> io::Result<Folder> {
        Folder::create(self.root.0.join(self.count.fetch_add(1, Ordering::Relaxed).to_string()))
    }

    /// A folder that lasts as long as the run, for tests that hand each other files.
    pub(crate) fn shared_folder(&self) -> io::Result<PathBuf> {
        let path = self.root.0.join("shared");
        fs::create_dir_all(&path).map(|()| path)
    }
}

/// When dropped, it is removed with all that it holds.
pub struct Folder(PathBuf);

impl Folder {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        match fs::create_dir(&path) {
            Ok(()) => Ok(Self(path)),
            Err(error) => {
                Err(io::Error::new(error.kind(), format!("cannot create {}: {error}", path.display())))
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A path for the runner's own use. It is beside the folder, so that a test finds its folder empty.
    pub fn side_file(&self) -> SideFile {
        SideFile(self.0.with_extension("out"))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if fs::remove_dir(&self.0).is_err() && fs::remove_dir_all(&self.0).is_err() {
            unlock(&self.0);
            // What still resists, such as a mount point, is no reason to fail a test.
            let _ = fs::remove_dir_all(&self.0);
        }
    }
}

/// Tests of error handling leave folders that their owner may not read or change.
fn unlock(top: &Path) {
    let mut paths = vec![top.to_owned()];
    while let Some(path) = paths.pop() {
        if fs::symlink_metadata(&path).is_ok_and(|metadata| metadata.is_dir()) {
            let _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
            paths.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
}

/// When dropped, the file is removed.
pub struct SideFile(pub PathBuf);

impl SideFile {
    /// Empty if the file was never written.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.0).unwrap_or_default()).into_owned()
    }
}

impl Drop for SideFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
