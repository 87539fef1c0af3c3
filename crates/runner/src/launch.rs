//! The command that starts a module.

use crate::module::{Framework, Kind, Module, Whole};
use crate::{protocol, scratch};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

/// The runner picks the tests and writes the reports, so a module must not act on these too.
pub(crate) const OVERRIDDEN_VARIABLES: [&str; 13] = [
    "GTEST_FILTER",
    "GTEST_OUTPUT",
    "GTEST_REPEAT",
    "GTEST_SHUFFLE",
    "GTEST_SHARD_INDEX",
    "GTEST_SHARD_STATUS_FILE",
    "GTEST_TOTAL_SHARDS",
    "TESTBRIDGE_TEST_ONLY",
    "TEST_PREMATURE_EXIT_FILE",
    "TEST_SHARD_INDEX",
    "TEST_SHARD_STATUS_FILE",
    "TEST_TOTAL_SHARDS",
    "XML_OUTPUT_FILE",
];

/// Stands for the program in the words of a runner.
const PLACEHOLDER: &str = "{}";

pub struct Launcher {
    /// Loaded before each test library.
    pub with: Vec<PathBuf>,
    /// Loads test libraries in place of `relink` itself.
    pub driver: Option<PathBuf>,
    /// The emulator, probe or other tool that starts each program, with its arguments. Empty for none.
    pub runner: Vec<String>,
    /// For the `main` of each program.
    pub arguments: Vec<OsString>,
}

impl Launcher {
    /// How the module is driven. A runner may not pass descriptors on, so flags take the socket's place.
    pub(crate) fn kind(&self, module: &Module) -> Kind {
        match module.kind {
            Kind::Program if !self.runner.is_empty() => Kind::Framework(Framework::GoogleTest),
            kind => kind,
        }
    }

    /// `temporary` is the folder for the process's temporary files.
    pub(crate) fn command(&self, module: &Module, temporary: Option<&Path>) -> io::Result<Command> {
        // A bare name would be looked for on the PATH.
        let path = std::path::absolute(&module.path)?;
        let mut command;
        match (module.kind, &self.driver) {
            (Kind::Library, None) => {
                command = self.under_runner(&env::current_exe()?)?;
                command.args([protocol::HOST_SUBCOMMAND, "--"]).arg(path);
                for library in &self.with {
                    // The module may run in another folder. A name that is no file is the loader's to find.
                    command.arg(if library.exists() {
                        std::path::absolute(library)?
                    } else {
                        library.clone()
                    });
                }
            }
            (Kind::Library, Some(driver)) => {
                command = self.program(&std::path::absolute(driver)?)?;
                command.env(protocol::LIBRARY_VARIABLE, path);
            }
            _ => command = self.program(&path)?,
        }
        Ok(prepare(command, module, temporary))
    }

    /// The command that runs the module as a single test.
    pub(crate) fn whole(
        &self,
        module: &Module,
        whole: &Whole,
        temporary: Option<&Path>,
    ) -> io::Result<Command> {
        let Some((program, arguments)) = whole.command.split_first() else {
            return Err(io::Error::other("its program is missing, or is not built"));
        };
        let mut command =
            if whole.is_own_program { self.under_runner(program.as_ref())? } else { Command::new(program) };
        command.args(arguments).args(self.arguments.iter().filter(|_| whole.is_own_program));
        Ok(prepare(command, module, temporary))
    }

    /// The command that runs `copy` in place of the module's own file.
    pub(crate) fn image(&self, module: &Module, copy: &Path, temporary: &Path) -> io::Result<Command> {
        Ok(prepare(self.program(copy)?, module, Some(temporary)))
    }

    /// The files that give test libraries their code.
    pub(crate) fn suppliers(&self) -> impl Iterator<Item = &PathBuf> {
        self.with.iter().chain(&self.driver)
    }

    fn program(&self, path: &Path) -> io::Result<Command> {
        let mut command = self.under_runner(path)?;
        command.args(&self.arguments);
        Ok(command)
    }

    fn under_runner(&self, program: &Path) -> io::Result<Command> {
        let Some((tool, words)) = self.runner.split_first() else { return Ok(Command::new(program)) };
        // The module may run in another folder.
        let mut command =
            Command::new(if tool.contains('/') { std::path::absolute(tool)? } else { tool.into() });
        for word in words {
            command
                .arg(Vec::from_iter(word.split(PLACEHOLDER).map(OsString::from)).join(program.as_os_str()));
        }
        if !words.iter().any(|word| word.contains(PLACEHOLDER)) {
            command.arg(program);
        }
        Ok(command)
    }
}

/// Gives the command its folder and environment. What the project says comes last, and so wins.
fn prepare(mut command: Command, module: &Module, temporary: Option<&Path>) -> Command {
    for variable in OVERRIDDEN_VARIABLES {
        command.env_remove(variable);
    }
    if let Some(folder) = temporary {
        command.envs(scratch::VARIABLES.map(|variable| (variable, folder)));
    }
    if let Some(setting) = &module.setting {
        command.current_dir(&setting.folder);
        for (name, value) in &setting.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }
    command
}
