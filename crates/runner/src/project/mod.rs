//! Takes a project's tests from the description that its own tool gives.

mod cargo;
mod ctest;
mod environment;

pub use cargo::{DESCRIBE_SUBCOMMAND, cargo, crate_name, describe_for_cargo};
pub use ctest::ctest;

use crate::module::{Kind, Module, Setting, Whole};
use crate::traits::Traits;
use anyhow::{Context, Result, ensure};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const CTEST_FILE: &str = "CTestTestfile.cmake";
pub const CARGO_FILE: &str = "Cargo.toml";

pub struct Description {
    pub modules: Vec<Module>,
    /// The names of the files that the tests' commands mention. Their running is up to those tests.
    pub mentioned: HashSet<OsString>,
}

/// The tool's standard output. Its progress and its errors go to the user.
fn ask(tool: &mut Command) -> Result<Vec<u8>> {
    let name = tool.get_program().display().to_string();
    let output = tool.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed");
    Ok(output.stdout)
}

/// The module of one described test. It is run test by test if `file` is given and is of a known kind.
fn module(folder: &Path, file: Option<&Path>, setting: Setting, whole: Whole) -> Module {
    let split = file.and_then(|file| {
        let traits = Traits::of(file).ok()?;
        Some(traits.module(shown(folder, file), traits.kind?))
    });
    let module = split.unwrap_or_else(|| Module::new(folder.to_owned(), Kind::Whole));
    Module { setting: Some(setting), whole: Some(whole), ..module }
}

/// Spells a file within the project's folder as the user spelled the folder.
fn shown(folder: &Path, file: &Path) -> PathBuf {
    within(folder, file).map_or_else(|| file.to_owned(), |rest| folder.join(rest))
}

fn within<'a>(folder: &Path, file: &'a Path) -> Option<&'a Path> {
    let spellings = [std::path::absolute(folder), folder.canonicalize()];
    spellings.into_iter().flatten().find_map(|folder| file.strip_prefix(folder).ok())
}
