//! Follows Cargo's renames. Cargo puts a hash into each output's path, which changes with the package's
//! version, dependencies and features.
//!
//! An output that has no state takes that of a *relative*: the same target of the same package, under another
//! hash. A link cannot tell whether the relative is obsolete, as after a version bump, or still in use, as with
//! two feature sets. So the state remembers its former outputs, and one that comes back gets a copy.

use super::folder::{Folder, Location, is_hash};
use super::records::{hash_of, is_rustc_unit};
use crate::input::InputFile;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs, io};

const MAX_FORMER_OUTPUTS: usize = 64;

/// All fields are hashes.
#[derive(Serialize, Deserialize)]
pub struct Lineage {
    /// The same for all relatives.
    family: u64,
    version: u64,
    /// Of the names of the crates that it links.
    crates: u64,
    /// The outputs that this state belonged to before, the latest first.
    former_outputs: Vec<u64>,
}

pub fn is_rustc_link(inputs: &[&InputFile]) -> bool {
    inputs.iter().any(|input| is_rustc_unit(input.path.as_os_str().as_bytes()))
}

/// The words of a path, apart from Cargo's hashes.
fn without_hashes(path: &str) -> Vec<&str> {
    path.split(['/', '-', '.']).filter(|word| !is_hash(word)).collect()
}

impl Lineage {
    /// `output` is a real path. `None` unless Cargo has put a hash in it.
    pub fn of(output: &Path, inputs: &[&InputFile]) -> Option<Self> {
        let package = env::var_os("CARGO_PKG_NAME").filter(|_| is_rustc_link(inputs))?;
        let path = output.to_string_lossy();
        path.split(['/', '-', '.']).find(|word| is_hash(word))?;
        let names = inputs.iter().filter_map(|input| input.path.file_name()?.to_str()?.strip_suffix(".rlib"));
        let crates: BTreeSet<_> = names.map(without_hashes).collect();
        // A binary, its unit tests, the library's unit tests and an integration test can all have the same
        // name.
        let target = (
            crates.contains(&vec!["libtest"]),
            env::var_os("CARGO_BIN_NAME"),
            env::var_os("CARGO_TARGET_TMPDIR").is_some(),
        );
        Some(Self {
            family: hash_of((without_hashes(&path), package, target)),
            version: hash_of(env::var_os("CARGO_PKG_VERSION")),
            crates: hash_of(crates),
            former_outputs: Vec::new(),
        })
    }

    fn read(location: &Location) -> Option<Self> {
        serde_json::from_slice(&fs::read(location.lineage()).ok()?).ok()
    }

    pub fn write(&self, folder: &Folder) -> io::Result<()> {
        folder.write(&folder.location.lineage(), &serde_json::to_vec(self)?)
    }

    /// Moves the closest relative's state to `output`, which has none. But if that relative once took its
    /// state from `output`, both are in use: then the state stays, and its folder is returned for copying.
    pub fn inherit(&mut self, output: &Path) -> Option<Folder> {
        let name = hash_of(output);
        let relatives = Location::all().ok()?.into_iter().filter_map(|location| {
            let lineage = Self::read(&location).filter(|other| other.family == self.family)?;
            Some((location.local_output()?, location, lineage))
        });
        let (former, location, relative) = relatives.max_by_key(|(_, location, other)| {
            // Another version is the likeliest to be obsolete.
            let closeness = (other.version != self.version, other.crates == self.crates);
            (other.former_outputs.contains(&name), closeness, location.last_use().ok())
        })?;
        let folder = location.lock().ok()?;
        if relative.former_outputs.contains(&name) {
            return Some(folder);
        }
        fs::rename(&location.0, Location::of(output).ok()?.0).ok()?;
        let formers = std::iter::once(hash_of(former)).chain(relative.former_outputs);
        self.former_outputs = formers.take(MAX_FORMER_OUTPUTS).collect();
        None
    }
}
