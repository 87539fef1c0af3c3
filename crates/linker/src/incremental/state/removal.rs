//! Removes states, for `relink clean` or to keep the state folder small. A file that Relink did not make stays.

use super::folder::{FILE_NAMES, Folder, LINKS, Location, PRUNED_MARK, touch};
use relink_sys::cache;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// State is removed once it has not been used for this long, or sooner if its output is gone.
const MAX_AGE: Duration = DAY.saturating_mul(14);
const MAX_AGE_WITHOUT_OUTPUT: Duration = DAY;
/// All states together may take this much, or a quarter of their file system if that is less.
const MAX_BYTES: u64 = 20 << 30;

/// What `relink clean` removed.
#[derive(Default)]
pub struct Removed {
    pub states: usize,
    pub bytes: u64,
}

fn files(state: &Location) -> impl Iterator<Item = (PathBuf, u64)> {
    let paths = FILE_NAMES.map(|name| state.0.join(name)).into_iter();
    paths.filter_map(|path| fs::symlink_metadata(&path).ok().map(|status| (path, status.blocks() * 512)))
}

fn size(state: &Location) -> u64 {
    files(state).map(|(_, bytes)| bytes).sum()
}

/// Returns the bytes freed.
fn remove(folder: Folder) -> io::Result<u64> {
    let location = folder.location.clone();
    let freed = files(&location).map(|(path, bytes)| fs::remove_file(path).map(|()| bytes)).sum();
    // On NFS, a removed file that is still open lingers as `.nfsXXXX`, and would keep the folder from being
    // removed.
    drop(folder);
    // This fails if it holds other files, or if a new link has moved in.
    _ = fs::remove_dir(location.0);
    freed
}

/// Removes the state of every output at or below `tree`, waiting for any link that is using it.
pub fn clean(tree: &Path) -> io::Result<Removed> {
    let tree = fs::canonicalize(tree)?;
    let mut removed = Removed::default();
    // A user who has no state folder has no state.
    if cache::state_dir_path().is_ok_and(|folder| folder.is_dir()) {
        let is_inside = |state: &Location| state.output().is_some_and(|output| output.starts_with(&tree));
        for state in Location::all()?.into_iter().filter(is_inside) {
            match state.lock() {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                folder => removed.bytes += remove(folder?)?,
            }
            removed.states += 1;
        }
    }
    Ok(removed)
}

impl Folder {
    /// Removes other states that are old, or too large together. Unless this state `has_grown`, as by a full
    /// link, that is done at most once a day.
    pub fn prune_others(&self, has_grown: bool) -> io::Result<()> {
        let links = cache::state_dir()?.join(LINKS);
        let age = |time: SystemTime| time.elapsed().unwrap_or_default();
        let since_last = fs::metadata(links.join(PRUNED_MARK))?.modified().map(age)?;
        if !has_grown && since_last < DAY {
            return Ok(());
        }
        let states = Location::all()?;
        // With many states, prune less often. Otherwise a build of many outputs would take quadratic time.
        if since_last.as_secs() < states.len() as u64 / 100 {
            return Ok(());
        }
        touch(&self.open(&links.join(PRUNED_MARK))?)?;
        // This fails if no tests have been run, which does no harm.
        _ = cache::prune_test_records();

        let others = states.into_iter().filter(|state| *state != self.location).filter_map(|state| {
            // Another machine's outputs cannot be seen from here.
            let is_orphan = state.local_output().is_some_and(|output| !output.exists());
            Some((is_orphan, age(state.last_use().ok()?), state))
        });
        let mut others: Vec<_> = others.collect();
        others.sort_by_key(|&(is_orphan, age, _)| (is_orphan, age));
        let (mut total, limit) = (size(&self.location), size_limit(&links)?);
        for (is_orphan, age, state) in others {
            let bytes = size(&state);
            let is_old = age > if is_orphan { MAX_AGE_WITHOUT_OUTPUT } else { MAX_AGE };
            // One that is locked is in use.
            if !(is_old || total + bytes > limit) || state.try_lock().and_then(remove).is_err() {
                total += bytes;
            }
        }
        Ok(())
    }

    /// Frees the room of a state that is of no use.
    pub fn discard(&self) {
        for path in [self.root(), self.state(), self.checksums(), self.image(), self.spare()] {
            _ = fs::remove_file(path);
        }
    }
}

fn size_limit(folder: &Path) -> io::Result<u64> {
    let space = rustix::fs::statvfs(folder)?;
    let whole = space.f_blocks.saturating_mul(space.f_frsize);
    Ok(if whole == 0 { MAX_BYTES } else { MAX_BYTES.min(whole / 4) })
}
