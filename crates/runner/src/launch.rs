//! The command that starts a module.

use crate::discover::{Kind, Module};
use crate::{host, protocol};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, io};

/// The runner picks the tests and writes the reports, so a module must not act on these too.
const OVERRIDDEN_VARIABLES: [&str; 10] = [
    "GTEST_FILTER",
    "GTEST_OUTPUT",
    "GTEST_REPEAT",
    "GTEST_SHUFFLE",
    "GTEST_SHARD_INDEX",
    "GTEST_SHARD_STATUS_FILE",
    "GTEST_TOTAL_SHARDS",
    "TESTBRIDGE_TEST_ONLY",
    "TEST_PREMATURE_EXIT_FILE",
    "XML_OUTPUT_FILE",
];

pub struct Launcher {
    /// Loaded before each test library.
    pub with: Vec<PathBuf>,
    /// Loads test libraries in place of `relink` itself.
    pub driver: Option<PathBuf>,
    /// For the `main` of each program.
    pub arguments: Vec<OsString>,
}

impl Launcher {
    pub(crate) fn command(&self, module: &Module) -> io::Result<Command> {
        // A bare name would be looked for on the PATH.
        let path = std::path::absolute(&module.path)?;
        let mut command;
        match (module.kind, &self.driver) {
            (Kind::Library, None) => {
                command = Command::new(env::current_exe()?);
                command.args([host::SUBCOMMAND, "--"]).arg(path).args(&self.with);
            }
            (Kind::Library, Some(driver)) => {
                command = Command::new(std::path::absolute(driver)?);
                command.args(&self.arguments).env(protocol::LIBRARY_VARIABLE, path);
            }
            (Kind::Program | Kind::GoogleTest, _) => {
                command = Command::new(path);
                command.args(&self.arguments);
            }
        }
        for variable in OVERRIDDEN_VARIABLES {
            command.env_remove(variable);
        }
        Ok(command)
    }

    /// The files that give test libraries their code.
    pub(crate) fn suppliers(&self) -> impl Iterator<Item = &PathBuf> {
        self.with.iter().chain(&self.driver)
    }
}

/// The flags that make a program run one test.
pub(crate) fn flags_for(test: &str) -> [String; 2] {
    [format!("--gtest_filter={test}"), "--gtest_also_run_disabled_tests".to_owned()]
}
