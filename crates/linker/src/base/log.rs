//! The link log: one line of JSON for each link that succeeds.

use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// The environment variable that names the user's log.
pub const USER_VARIABLE: &str = "RELINK_LOG";
/// The environment variable that names the log from which `relink build` makes its summary.
pub const BUILD_VARIABLE: &str = "RELINK_BUILD_LOG";
/// The line that each link adds to the build's log as it starts, so that links that fail or are killed are
/// counted.
pub const START_MARK: &str = "started";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Full,
    Update,
    Unchanged,
    Delegated,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub output: String,
    pub mode: Mode,
    /// Why the link took this mode. `relink build` groups links by it.
    pub reason: String,
    pub ms: f64,
}

pub fn mark_start() {
    if let Some(path) = std::env::var_os(BUILD_VARIABLE) {
        // `append` reports a log that cannot be written.
        _ = append_line(path.as_ref(), START_MARK);
    }
}

/// Adds the record to each log that the environment names. An error names the log.
pub fn append(record: &Record) -> io::Result<()> {
    let logs = [BUILD_VARIABLE, USER_VARIABLE].into_iter().filter_map(std::env::var_os);
    for path in logs.filter(|path| !path.is_empty()) {
        let path = Path::new(&path);
        append_line(path, &serde_json::to_string(record)?).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write the log {}: {error}", path.display()))
        })?;
    }
    Ok(())
}

fn append_line(path: &Path, line: &str) -> io::Result<()> {
    // One write to a file opened for appending, so that the lines of parallel links stay whole.
    File::options().append(true).create(true).open(path)?.write_all(format!("{line}\n").as_bytes())
}
