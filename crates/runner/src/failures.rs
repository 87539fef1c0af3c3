//! Remembers which tests failed when they last ran: one file in the user's state folder for each tested path.

use crate::outcome::{Record, Verdict};
use anyhow::{Context, Result};
use relink_sys::cache;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The same for every spelling of the path.
fn file_name(tested: &Path) -> String {
    let path = tested.canonicalize().unwrap_or_else(|_| tested.to_owned());
    format!("{:032x}.json", xxhash_rust::xxh3::xxh3_128(path.as_os_str().as_bytes()))
}

/// A record that is missing or damaged holds no failures.
pub(crate) fn last_failures(tested: &Path) -> BTreeSet<String> {
    let bytes = cache::state_dir_path()
        .and_then(|state| fs::read(state.join(cache::TEST_RECORDS).join(file_name(tested))));
    serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default()
}

/// A test that did not run keeps its standing, so a filtered or interrupted run forgets nothing.
pub fn remember_failures(records: &[Record]) -> Result<()> {
    let mut by_path = BTreeMap::<&Path, Vec<&Record>>::new();
    for record in records.iter().filter(|record| record.is_of_test) {
        by_path.entry(&record.module.path).or_default().push(record);
    }
    let mut changes = Vec::new();
    for (tested, records) in by_path {
        let mut names = last_failures(tested);
        let had_failures = !names.is_empty();
        for record in records.iter().filter(|record| record.outcome.verdict != Verdict::Disabled) {
            names.remove(&record.test.name);
        }
        let failed = records.iter().filter(|record| record.outcome.verdict.is_failure());
        names.extend(failed.map(|record| record.test.name.clone()));
        if had_failures || !names.is_empty() {
            changes.push((file_name(tested), names));
        }
    }
    if changes.is_empty() {
        return Ok(());
    }
    write(changes).context("cannot record the failures for --rerun-failed")
}

fn write(changes: Vec<(String, BTreeSet<String>)>) -> Result<()> {
    let folder = cache::state_dir()?.join(cache::TEST_RECORDS);
    cache::make_private_dir(&folder)?;
    for (name, failures) in changes {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(&serde_json::to_vec(&failures)?)?;
        draft.persist(folder.join(name))?;
    }
    Ok(cache::prune_test_records()?)
}
