//! `relink build --check`: each link records its findings, and the build prints them when it ends.
//!
//! A link cannot print them itself: rustc and configure scripts swallow a linker's output, and many
//! links share one fault.

use crate::check::{COULD_NOT_CHECK, Output};
use crate::report;
use anyhow::{Context, Result, anyhow};
use relink_check::{Report, Suppressions};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::BufWriter;
use std::process::{Command, ExitCode};
use std::{env, fs};
use tempfile::{NamedTempFile, TempDir};

/// Names the folder in which each link leaves a record.
const FOLDER_VARIABLE: &str = "RELINK_BUILD_CHECKS";

/// The output's name, and what came of checking it.
type Record = (String, Outcome);

#[derive(Serialize, Deserialize)]
enum Outcome {
    Checked(Report),
    /// Why another linker did the link.
    Delegated(String),
    Failed(String),
}

pub struct Checks {
    folder: TempDir,
    output: Output,
    suppressions: Suppressions,
}

/// Whether this link is part of a `relink build --check`.
pub fn are_wanted() -> bool {
    env::var_os(FOLDER_VARIABLE).is_some()
}

/// Checks a link that has succeeded, while its inputs still exist.
pub fn record(words: Vec<OsString>) -> Result<()> {
    let cause =
        |error| Vec::from_iter(report::diagnostics(&error).into_iter().map(|each| each.headline)).join("\n");
    let options = relink_linker::options::parse(words);
    let record: Record = match options {
        // Build systems run the linker just to ask its version.
        Ok(options) if options.inputs.is_empty() || options.reports.version_only || options.reports.help => {
            return Ok(());
        }
        Ok(options) => (
            options.output_path().display().to_string(),
            relink_check::check(&options, &|_, _| {})
                .map_or_else(|error| Outcome::Failed(cause(error)), Outcome::Checked),
        ),
        Err(error) => ("a link".into(), Outcome::Failed(cause(error.into()))),
    };
    write(&record)
}

pub fn record_delegated(output: &str, reason: &str) -> Result<()> {
    write(&(output.into(), Outcome::Delegated(reason.into())))
}

fn write(record: &Record) -> Result<()> {
    let folder = env::var_os(FOLDER_VARIABLE).unwrap_or_default();
    let (file, _) = NamedTempFile::new_in(folder).context("cannot record the check")?.keep()?;
    Ok(serde_json::to_writer(BufWriter::new(file), record)?)
}

impl Checks {
    pub fn start(build: &mut Command, output: Output) -> Result<Self> {
        let folder = TempDir::with_prefix("relink-checks-").context("cannot make a temporary folder")?;
        build.env(FOLDER_VARIABLE, folder.path());
        Ok(Self { folder, suppressions: output.suppressions()?, output })
    }

    pub fn finish(self, has_build_succeeded: bool) -> ExitCode {
        self.print(has_build_succeeded).unwrap_or_else(|error| report::failure(&error, COULD_NOT_CHECK))
    }

    fn print(&self, has_build_succeeded: bool) -> Result<ExitCode> {
        let read = |entry: std::io::Result<fs::DirEntry>| {
            anyhow::Ok(serde_json::from_slice(&fs::read(entry?.path())?)?)
        };
        let mut records: Vec<Record> = fs::read_dir(&self.folder)?.map(read).collect::<Result<_>>()?;
        anyhow::ensure!(
            !records.is_empty() || !has_build_succeeded,
            "nothing was checked, because the build linked nothing; remove its outputs and run it again"
        );
        records.sort_by(|a, b| a.0.cmp(&b.0));
        let (mut reports, mut failure) = (Vec::new(), None);
        for (output, record) in records {
            match record {
                Outcome::Checked(report) => reports.push(report),
                Outcome::Delegated(reason) => {
                    let gap = format!("{output} was not checked, because another linker made it: {reason}");
                    reports.push(Report { gaps: vec![gap], ..Report::default() });
                }
                Outcome::Failed(cause) => {
                    failure =
                        Some(report::failure(&anyhow!("cannot check {output}: {cause}"), COULD_NOT_CHECK))
                }
            }
        }
        let code = if reports.is_empty() {
            ExitCode::SUCCESS
        } else {
            self.output.print(Report::merge(reports), &self.suppressions)?
        };
        Ok(failure.filter(|_| code == ExitCode::SUCCESS).unwrap_or(code))
    }
}
