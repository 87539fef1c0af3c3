//! The test programs of a Cargo project.
//!
//! Cargo's messages name the programs, but not the variables that it runs them with, which depend on build
//! scripts, configuration and its version. So `relink` poses as the target's runner: Cargo starts it in place of
//! each program, and it prints the folder and the environment that it was given.

use super::{Description, ask, module};
use crate::module::{Module, Setting, Whole};
use crate::outcome::make_unique;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::{self, Command};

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
    let words = Vec::from_iter(arguments.iter().flat_map(|argument| argument.splitn(2, '=')));
    if words.contains(&"--doc") {
        return Ok(Description { modules: vec![doctests(folder, arguments)], mentioned: HashSet::new() });
    }
    let chooses_targets = words.iter().any(|word| TARGET_OPTIONS.contains(word));
    let mut command = Command::new(cargo_program());
    command.current_dir(folder).args(["test", "--message-format=json-render-diagnostics"]);
    // A variable replaces the project's own runner, whereas `--config` is merged with it, which may fail. Cargo
    // splits the variable at spaces, which this spelling of our path cannot hold.
    let runner = OsString::from(format!("/proc/{}/exe {DESCRIBE_SUBCOMMAND}", process::id()));
    command.envs(runner_variables(&words).map(|name| (name, &runner)));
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
                let changed = environment
                    .into_iter()
                    .filter(|(name, value)| inherited.get(name) != Some(value) && *value != runner);
                let environment = changed.map(|(name, value)| (name, Some(value))).collect();
                let setting = Setting { folder: working_folder.into(), environment, ..Setting::default() };
                let program = setting.folder.join(program);
                let whole = Whole {
                    name: crate_name(&program),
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
        modules.insert(0, doctests(folder, arguments));
    }
    // Packages may have targets of the same name.
    let wholes = modules.iter_mut().filter(|module| module.path == folder);
    make_unique(wholes.filter_map(|module| Some(&mut module.whole.as_mut()?.name)));
    Ok(Description { modules, mentioned: HashSet::new() })
}

/// The crate that a test program was made from. Cargo adds a hash of 16 digits to its name.
pub fn crate_name(program: &Path) -> String {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    name.rsplit_once('-')
        .filter(|(_, hash)| hash.len() == 16)
        .map_or(&*name, |(name, _)| name)
        .replace('-', "_")
}

fn cargo_program() -> OsString {
    env::var_os("CARGO").unwrap_or_else(|| "cargo".into())
}

/// One test for all: rustdoc compiles each example as it runs it, so there is no program to take apart.
fn doctests(folder: &Path, arguments: &[String]) -> Module {
    // Giving an option twice is an error.
    let own = ["--doc", "--no-fail-fast"];
    let given = arguments.iter().map(String::as_str).filter(|word| !own.contains(word));
    let words = ["test"].into_iter().chain(own).chain(given).map(OsString::from);
    let command = [cargo_program()].into_iter().chain(words).collect();
    let setting = Setting { folder: folder.to_owned(), ..Setting::default() };
    module(folder, None, setting, Whole { name: "doctests".into(), command, ..Whole::default() })
}

/// For each target that Cargo may build for, this machine's or one that the user names, the variable that sets
/// its runner.
fn runner_variables(words: &[&str]) -> impl Iterator<Item = String> {
    let own = ["gnu", "musl"].map(|libc| format!("{}-unknown-linux-{libc}", env::consts::ARCH));
    let named = words.windows(2).filter(|pair| pair[0] == "--target").map(|pair| pair[1].to_owned());
    let targets = own.into_iter().chain(named).chain(env::var("CARGO_BUILD_TARGET"));
    targets.map(|target| format!("CARGO_TARGET_{}_RUNNER", target.to_uppercase().replace(['-', '.'], "_")))
}
