//! `relink table`: generates the C file that names every list entry of its inputs.

use anyhow::{Context, bail};
use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// The link's objects and archives, in link order
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Write to FILE, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Name only this list's entries. May be repeated
    #[arg(long = "list", value_name = "NAME")]
    lists: Vec<String>,
}

pub fn run(Arguments { inputs, output, lists }: Arguments) -> anyhow::Result<ExitCode> {
    let (mut seen, mut units) = (HashSet::new(), Vec::new());
    for input in &inputs {
        // An archive named twice counts once.
        if seen.insert(fs::canonicalize(input).with_context(|| input.display().to_string())?) {
            units.extend(relink_catalog::read_path(input)?);
        }
    }
    if let Some(name) = lists.iter().find(|&name| !units.iter().any(|unit| unit.lists.contains_key(name))) {
        bail!("no input holds or walks a list named `{name}`");
    }
    let text =
        relink_catalog::table(&units, |name| lists.is_empty() || lists.iter().any(|list| list == name))?;
    match output {
        Some(path) if fs::canonicalize(&path).is_ok_and(|path| seen.contains(&path)) => {
            bail!("{}: the output is also an input", path.display())
        }
        Some(path) => fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?,
        None => io::stdout().write_all(text.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}
