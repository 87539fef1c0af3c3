//! Writing into the user's configuration.

use anyhow::{Context, Result, ensure};
use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// A path as one word of a script.
pub fn quote(path: &Path) -> Result<String> {
    let text = path.to_str().with_context(|| format!("{}: the path is not UTF-8", path.display()))?;
    Ok(shlex::try_quote(text)?.into_owned())
}

/// A missing file is empty.
pub fn read(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        text => text.with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Replaces a file whole, so that a full disk loses nothing. It keeps its mode, and a symbolic link stays one.
pub fn write(path: &Path, text: &str, new_mode: u32) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mode = fs::metadata(&path).map_or(Permissions::from_mode(new_mode), |old| old.permissions());
    ensure!(!mode.readonly(), "cannot write {}: it is read-only", path.display());
    let folder = path.parent().expect("the path is absolute");
    let replace = || {
        fs::create_dir_all(folder)?;
        let mut scratch = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        scratch.write_all(text.as_bytes())?;
        anyhow::Ok(scratch.persist(&path)?)
    };
    replace().map(drop).with_context(|| format!("cannot write {}", path.display()))
}
