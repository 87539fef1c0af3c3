//! Starts gdb on one test.

use crate::discover::Kind;
use crate::launch::flags_for;
use crate::{Launcher, Module, Test, host};
use anyhow::Result;
use relink_loader::Debugger;
use std::convert::Infallible;
use std::ffi::OsString;

/// Replaces this process with gdb, stopped at the start of `test`.
pub fn debug(launcher: &Launcher, module: &Module, test: &Test) -> Result<Infallible> {
    let command = launcher.command(module)?;
    let mut arguments: Vec<_> = command.get_args().map(OsString::from).collect();
    if module.kind == Kind::Library && launcher.driver.is_none() {
        arguments.insert(1, format!("--{}={}", host::ONLY_OPTION, test.name).into());
    } else {
        arguments.extend(flags_for(&test.name).map(OsString::from));
    }
    let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let debugger = Debugger {
        program: command.get_program().into(),
        arguments,
        stop_at: body(module.kind, test),
        modules: [&module.path].into_iter().chain(&launcher.with).cloned().collect(),
        environment: command
            .get_envs()
            .filter_map(|(name, value)| Some((text(name), text(value?))))
            .collect(),
    };
    Err(debugger.exec())
}

/// The function that holds the test's own code. A name finds it even without debug info.
fn body(kind: Kind, test: &Test) -> String {
    let (set, name) = test.set_and_name();
    let name = name.split('/').next().unwrap_or(name);
    if kind != Kind::GoogleTest {
        return format!("utest_{set}_x_{name}");
    }
    // A set is `Set`, `Prefix/Set`, `Set/0` or `Prefix/Set/0`, where the number stands for a type.
    let is_number = |part: &&str| part.starts_with(|first: char| first.is_ascii_digit());
    let set = set.rsplit('/').find(|part| !is_number(part)).unwrap_or(set);
    format!("{set}_{name}_Test::TestBody")
}
