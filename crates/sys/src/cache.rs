//! Finds the user's state folder, where links and `relink test` keep what they can make again.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The subfolder for the records of `relink test`. Each is named by a hash in hexadecimal, and `.json`.
pub const TEST_RECORDS: &str = "tests";

/// The state folder: `RELINK_STATE_DIR`, or else `relink` in `XDG_CACHE_HOME` or `~/.cache`.
///
/// It is made with mode 0700 if it is missing, and refused if it belongs to another user. A folder that the
/// user made keeps its mode, so anything private belongs in a subfolder from [`make_private_dir`].
pub fn state_dir() -> io::Result<PathBuf> {
    let path = state_dir_path()?;
    make_private_dir(&path)?;
    Ok(path)
}

/// Where [`state_dir`] is or would be. Nothing is made.
pub fn state_dir_path() -> io::Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(chosen) = variable("RELINK_STATE_DIR") {
        return std::path::absolute(chosen);
    }
    // The XDG Base Directory Specification says to ignore a relative path.
    if let Some(cache) = variable("XDG_CACHE_HOME").filter(|cache| cache.is_absolute()) {
        return Ok(cache.join("relink"));
    }
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    let home = home.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "there is no home folder"))?;
    // Under `sudo -E`, making `.cache` would leave the user a folder that only root can write to.
    let owner = fs::metadata(&home).map_err(|cause| about(&home, cause))?.uid();
    if owner != 0 && !is_user(owner) {
        return Err(foreign(&home));
    }
    Ok(home.join(".cache/relink"))
}

/// Makes a folder and its parents with mode 0700, unless it exists. Fails if it belongs to another user.
pub fn make_private_dir(path: &Path) -> io::Result<()> {
    let status = fs::metadata(path)
        .or_else(|_| {
            DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| fs::metadata(path))
        })
        .map_err(|cause| about(path, cause))?;
    if !status.is_dir() {
        return Err(about(path, io::ErrorKind::NotADirectory.into()));
    }
    if is_user(status.uid()) { Ok(()) } else { Err(foreign(path)) }
}

/// Removes the test records that no run has written for 30 days. Any other file stays: `RELINK_STATE_DIR`
/// may name a folder that had a `tests` of its own.
pub fn prune_test_records() -> io::Result<()> {
    const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
    let is_hash = |text: &str| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    for entry in fs::read_dir(state_dir_path()?.join(TEST_RECORDS))?.flatten() {
        let is_record = entry.file_name().to_string_lossy().strip_suffix(".json").is_some_and(is_hash);
        let age = entry.metadata().ok().and_then(|status| status.modified().ok()?.elapsed().ok());
        if is_record && age.is_some_and(|age| age > LIFETIME) {
            // Another process may have removed it first.
            _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

fn is_user(owner: u32) -> bool {
    owner == rustix::process::geteuid().as_raw()
}

fn foreign(path: &Path) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, format!("{} belongs to another user", path.display()))
}

fn about(path: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
}
