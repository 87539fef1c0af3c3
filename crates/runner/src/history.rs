//! Remembers which tests failed and which were slow when they last ran: one file in the user's state folder for
//! each tested path.

use crate::outcome::{Record, Verdict};
use anyhow::{Context, Result};
use relink_sys::cache;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

/// Starting a faster test early would gain too little to be worth a record.
const SLOW: Duration = Duration::from_millis(250);

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct History {
    pub failed: BTreeSet<String>,
    /// How long each slow test took.
    pub slow: BTreeMap<String, Duration>,
}

impl History {
    /// A record that is missing or damaged is an empty one.
    pub fn of(tested: &Path) -> Self {
        let bytes = cache::state_dir_path()
            .and_then(|state| fs::read(state.join(cache::TEST_RECORDS).join(file_name(tested))));
        serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default()
    }

    /// A test that did not run keeps its standing, so a filtered or interrupted run forgets nothing.
    fn update(&mut self, records: &[&Record]) {
        for Record { test, .. } in records {
            self.failed.remove(&test.name);
            self.slow.remove(&test.name);
        }
        for Record { test, outcome, .. } in records {
            self.failed.extend(outcome.verdict.is_failure().then(|| test.name.clone()));
            self.slow.extend((outcome.duration >= SLOW).then(|| (test.name.clone(), outcome.duration)));
        }
    }

    fn write(&self, tested: &Path) -> Result<()> {
        let folder = cache::state_dir()?.join(cache::TEST_RECORDS);
        cache::make_private_dir(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(&serde_json::to_vec(self)?)?;
        draft.persist(folder.join(file_name(tested)))?;
        Ok(())
    }
}

/// The same for every spelling of the path.
fn file_name(tested: &Path) -> String {
    let path = tested.canonicalize().unwrap_or_else(|_| tested.to_owned());
    format!("{:032x}.json", xxhash_rust::xxh3::xxh3_128(path.as_os_str().as_bytes()))
}

/// Fails only if `--rerun-failed` would now choose wrongly. Lost times cost nothing but speed.
pub fn remember(records: &[Record]) -> Result<()> {
    let mut by_path = BTreeMap::<&Path, Vec<&Record>>::new();
    for record in
        records.iter().filter(|record| record.is_of_test && record.outcome.verdict != Verdict::Disabled)
    {
        by_path.entry(&record.module.path).or_default().push(record);
    }
    let mut has_written = false;
    for (tested, records) in by_path {
        let before = History::of(tested);
        let mut after = before.clone();
        after.update(&records);
        // Writing an unchanged record keeps it from being pruned.
        if before != History::default() || after != before {
            match after.write(tested) {
                Err(_) if after.failed == before.failed => {}
                written => {
                    written.context("cannot record the failures for --rerun-failed")?;
                    has_written = true;
                }
            }
        }
    }
    if has_written {
        cache::prune_test_records()?;
    }
    Ok(())
}
