//! The test programs of a Cargo project.
//!
//! Cargo's messages name the programs, but not the variables that it runs them with, which depend on build
//! scripts, configuration and its version. So `relink` poses as the target's runner: Cargo starts it in place of
//! each program, and it prints the folder and the environment that it was given.

use super::{Description, ask, module};
use crate::module::{Setting, Whole};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The hidden subcommand that calls [`describe_for_cargo`].
pub const DESCRIBE_SUBCOMMAND: &str = "test-describe";

/// The options by which a user chooses targets, and so leaves out the documentation's tests.
const TARGET_OPTIONS: [&str; 10] = [
    "--lib",
    "--bin",
    "--bins",
    "--example",
    "--examples",
    "--test",
    "--tests",
    "--bench",
    "--benches",
    "--all-targets",
];

/// A line of Cargo's standard output.
#[derive(Deserialize, Serialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
enum Message {
    CompilerArtifact {
        package_id: String,
        target: Target,
        profile: Profile,
    },
    /// Our own.
    Started {
        program: OsString,
        folder: OsString,
        environment: Vec<(OsString, OsString)>,
    },
}

#[derive(Deserialize, Serialize)]
struct Target {
    doctest: bool,
}

#[derive(Deserialize, Serialize)]
struct Profile {
    test: bool,
}

/// Prints how Cargo would have run `program`.
pub fn describe_for_cargo(program: OsString) -> Result<()> {
    let folder = env::current_dir()?.into();
    let message = Message::Started { program, folder, environment: env::vars_os().collect() };
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&message)?)?)
}

/// Builds the tests, and describes them. `arguments` go to `cargo test`.
pub fn cargo(folder: &Path, arguments: &[String]) -> Result<Description> {
    let cargo = env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    let words = Vec::from_iter(arguments.iter().flat_map(|argument| argument.splitn(2, '=')));
    let chooses_targets = words.iter().any(|word| TARGET_OPTIONS.contains(word));
    let mut command = Command::new(&cargo);
    command.current_dir(folder).args(["test", "--message-format=json-render-diagnostics"]);
    // JSON's strings and arrays are also TOML's.
    let runner = serde_json::to_string(&(env::current_exe()?, DESCRIBE_SUBCOMMAND))?;
    for target in targets(&words) {
        command.arg(format!("--config=target.{}.runner={runner}", serde_json::to_string(&target)?));
    }
    // With `--list`, no test runs even if the target is another.
    command.args((!chooses_targets).then_some("--tests")).args(arguments).args(["--", "--list"]);
    let output = ask(&mut command)?;

    let inherited = HashMap::<_, _>::from_iter(env::vars_os());
    let (mut modules, mut built) = (Vec::new(), 0);
    let (mut tested, mut documented) = (HashSet::new(), HashSet::new());
    for message in output.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
        match message {
            Message::CompilerArtifact { package_id, target, profile } => {
                built += usize::from(profile.test);
                documented.extend(target.doctest.then(|| package_id.clone()));
                tested.extend(profile.test.then_some(package_id));
            }
            Message::Started { program, folder: working_folder, environment } => {
                let changed =
                    environment.into_iter().filter(|(name, value)| inherited.get(name) != Some(value));
                let environment = changed.map(|(name, value)| (name, Some(value))).collect();
                let setting = Setting { folder: working_folder.into(), environment, ..Setting::default() };
                let program = setting.folder.join(program);
                let name =
                    program.file_name().context("Cargo named no program")?.to_string_lossy().into_owned();
                let whole = Whole {
                    name,
                    command: vec![program.clone().into()],
                    is_own_program: true,
                    ..Whole::default()
                };
                modules.push(module(folder, Some(&program), setting, whole));
            }
        }
    }
    ensure!(
        modules.len() >= built,
        "Cargo builds for another target: pass it as --cargo-args '--target TRIPLE'"
    );

    if !chooses_targets && (tested.is_empty() || !tested.is_disjoint(&documented)) {
        // rustdoc compiles each example as it runs it, so there is no program to take apart.
        let words =
            ["test", "--doc", "--no-fail-fast"].into_iter().chain(arguments.iter().map(String::as_str));
        let command = [cargo].into_iter().chain(words.map(OsString::from)).collect();
        let setting = Setting { folder: PathBuf::from(folder), ..Setting::default() };
        let whole = Whole { name: "doctests".into(), command, ..Whole::default() };
        modules.insert(0, module(folder, None, setting, whole));
    }
    Ok(Description { modules, mentioned: HashSet::new() })
}

/// The targets that Cargo may build for: this machine's, and those that the user names.
fn targets(words: &[&str]) -> Vec<String> {
    let own = ["gnu", "musl"].map(|libc| format!("{}-unknown-linux-{libc}", env::consts::ARCH));
    let named = words.windows(2).filter(|pair| pair[0] == "--target").map(|pair| pair[1].to_owned());
    let mut targets = Vec::from_iter(own.into_iter().chain(named).chain(env::var("CARGO_BUILD_TARGET")));
    targets.sort();
    targets.dedup();
    targets
}
