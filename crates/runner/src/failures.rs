//! Remembers which of a module's tests failed when they last ran, in the `.relink` folder beside it.

use crate::{Module, Record, Verdict};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

fn folder(module: &Module) -> PathBuf {
    module.path.with_file_name(".relink")
}

fn file(module: &Module) -> PathBuf {
    folder(module).join(module.path.file_name().unwrap_or_default()).with_added_extension("failed-tests")
}

pub(crate) fn last_failures(module: &Module) -> Result<BTreeSet<String>> {
    match fs::read(file(module)) {
        Ok(names) => Ok(String::from_utf8_lossy(&names).lines().map(str::to_owned).collect()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeSet::new()),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", file(module).display())),
    }
}

/// A test that did not run keeps its standing, so a filtered or interrupted run forgets nothing.
pub fn remember_failures(records: &[Record]) -> Result<()> {
    for records in records.chunk_by(|one, next| std::ptr::eq(one.module, next.module)) {
        let module = records[0].module;
        let before = last_failures(module)?;
        let mut after = before.clone();
        for record in records.iter().filter(|record| record.outcome.verdict != Verdict::Disabled) {
            after.remove(&record.test.name);
        }
        let failed =
            records.iter().filter(|record| record.outcome.verdict.is_failure() && record.is_of_test());
        after.extend(failed.map(|record| record.test.name.clone()));
        if after != before {
            write(module, &after).with_context(|| format!("cannot write {}", file(module).display()))?;
        }
    }
    Ok(())
}

fn write(module: &Module, names: &BTreeSet<String>) -> Result<()> {
    let folder = folder(module);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join(".gitignore"), "*\n")?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(names.iter().flat_map(|name| [name, "\n"]).collect::<String>().as_bytes())?;
    draft.persist(file(module))?;
    Ok(())
}
