//! Collects tests together with the tools that they need.

use crate::Project;
use libtest_mimic::{Arguments, Trial};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub struct Suite {
    relink: PathBuf,
    trials: Vec<Trial>,
}

impl Suite {
    /// `relink` is the binary under test: `env!("CARGO_BIN_EXE_relink")`.
    pub fn new(relink: impl Into<PathBuf>) -> Self {
        Self { relink: relink.into(), trials: Vec::new() }
    }

    /// Adds a test. `needs` holds program names and absolute paths. If one is missing the test
    /// shows as ignored, except in CI, where it fails.
    pub fn test(
        &mut self,
        name: impl Into<String>,
        needs: &[&str],
        body: impl FnOnce(&Project) + Send + 'static,
    ) {
        let is_present = |tool: &&str| {
            if tool.starts_with('/') { Path::new(tool).exists() } else { which::which(tool).is_ok() }
        };
        let missing = needs.iter().copied().find(|tool| !is_present(tool)).map(str::to_owned);
        let ignored = missing.is_some() && std::env::var_os("CI").is_none();
        let relink = self.relink.clone();
        let trial = Trial::test(name, move || {
            if let Some(tool) = missing {
                return Err(format!("{tool} is not installed").into());
            }
            body(&Project::new(&relink));
            Ok(())
        });
        self.trials.push(trial.with_ignored_flag(ignored));
    }

    /// Shows the test that was added last as ignored, in CI too.
    pub fn ignore_last(&mut self) {
        let trial = self.trials.pop().map(|trial| trial.with_ignored_flag(true));
        self.trials.extend(trial);
    }

    pub fn run(self) -> ExitCode {
        libtest_mimic::run(&Arguments::from_args(), self.trials).exit_code()
    }
}
